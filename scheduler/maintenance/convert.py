"""Makes a plain table partitioned, online and without copying its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, count

from scheduler import text
from scheduler.errors import LifecycleError, Rejected
from scheduler.ledger import memory, schema
from scheduler.ledger.history import Entry, Recorder
from scheduler.maintenance.matching import policy_for
from scheduler.maintenance.retry import persist
from scheduler.maintenance.transaction import put_up, transact
from scheduler.planning import layout
from scheduler.planning.creation import grid_for, new_partitions
from scheduler.planning.expiry import expires_at
from scheduler.planning.names import with_suffix
from scheduler.planning.periods import END
from scheduler.planning.snapshot import Snapshot, Table
from scheduler.policy.model import Policy
from scheduler.policy.names import Name, quoted
from scheduler.postgres import blueprint, catalog, converting, measure, moving
from scheduler.postgres.columns import columns_of
from scheduler.postgres.connection import SLOW, Database
from scheduler.postgres.converting import Swap
from scheduler.postgres.quoting import ident, regclass
from scheduler.postgres.ranges import between, key_column

_MARGIN = timedelta(minutes=5)
"""The first partition takes new rows for at least this long, so that the swap finds few beyond it."""


@dataclass(frozen=True)
class _Keys:
    rows: int
    nulls: int
    far: int
    oldest: datetime | None
    newest: datetime | None


@dataclass
class Conversion:
    """Everything that will be done, worked out without changing anything."""

    policy: Policy
    swap: Swap
    changes: list[str]

    @property
    def steps(self) -> list[tuple[str, list[str]]]:
        swap, timeout = self.swap, self.policy.lock_timeout.seconds
        return [
            *(
                (f"build {quoted(i.name)} again with the time column, blocking no one", [swap.build(i)])
                for i in swap.short_keys
            ),
            ("validate a CHECK on the keys, which rejects no write", [*swap.fence.put_up([]), *swap.fence.validate()]),
            ("swap the tables, in one short transaction", swap.script(timeout).statements),
        ]

    def carry_out(self, db: Database, on_step: Callable[[str], None]) -> None:
        swap, policy, table = self.swap, self.policy, self.swap.table
        schema.migrate(db, catalog.server(db))
        table_id = memory.enrol(db, {str(table.name): table.oid})[str(table.name)]
        history = Recorder(table_id, table.name, policy.recorded)
        *builds, fencing, swapping = [Entry("convert", what, sql=sql) for what, sql in self.steps]
        existing = {index.name: index for index in blueprint.indexes(db, [table.oid])[table.oid]}
        wanted = {swap.new_key(index).name for index in swap.short_keys}
        for name, index in list(existing.items()):
            if name.startswith(converting.NEW_KEY) and not (index.valid and name in wanted):  # From an earlier try.
                db.alone(f"DROP INDEX CONCURRENTLY IF EXISTS {ident(Name(table.name.schema, existing.pop(name).name))}")
        for index, entry in zip(swap.short_keys, builds, strict=True):
            if swap.new_key(index).name not in existing:
                on_step(entry.reason)
                history.write(db, entry)  # An index build cannot share a transaction with its record.
                db.alone(swap.build(index))
        on_step(fencing.reason)
        fence = partial(put_up, db, policy, swap.fence, swap.blueprint.fences, after=[history.statement(fencing)])
        persist(fence, policy.retry_for.seconds, db.stop)
        history.log(fencing)
        on_step(swapping.reason)
        first, parent = swap.first, regclass(table.name)
        entry = Entry("convert", swapping.reason, first.name.name, first.lower, first.upper, swapping.sql)
        after = [
            history.statement(entry),
            f"UPDATE lifecycle.tables SET relation = {parent} WHERE id = {table_id:d}",
            f"UPDATE lifecycle.holds SET relation = {parent} WHERE relation = {table.oid:d}::oid::regclass",
            memory.track(table_id, [first], "attached"),
        ]
        script, checks = swap.script(policy.lock_timeout.seconds), [swap.expect_unaltered()]
        persist(
            partial(transact, db, table, policy, script, checks=checks, after=after), policy.retry_for.seconds, db.stop
        )
        history.log(entry)


def prepare(db: Database, policies: Sequence[Policy], name: Name, column: str, extend_keys: bool) -> Conversion | None:
    """None when the table is partitioned by that column already."""
    host, policy = catalog.server(db), policy_for(policies, name)
    table = catalog.tables(db, host, [name], column).get(name)
    if table and table.kind == "p" and (table.strategy, table.column) == ("r", column):
        return None
    if not table or (why := _unfit(table, column)):
        raise LifecycleError(f"{name}: {why if table else 'does not exist.'}")
    try:
        snapshot = Snapshot(table, layout.checked_key(table, policy, ()), [])
    except layout.Unmanageable as problem:
        raise LifecycleError(f"{name}: {problem}") from None
    grid, zone = grid_for(policy, snapshot), policy.timezone
    horizon = grid.next(policy.lead.after(host.now + _MARGIN, zone))
    keys = _read_keys(db, snapshot, grid.next(snapshot.key.earliest), horizon)
    lower = grid.floor(min(keys.oldest or host.now, host.now))
    upper = grid.next(max(keys.newest or host.now, host.now + _MARGIN))
    taken = catalog.taken_names(db, [name.schema])
    (first,) = new_partitions(policy, snapshot, [(lower, upper)], taken)
    suffixes = chain(["_default"], (f"_default_{number}" for number in count(2)))
    default = next(n for suffix in suffixes if (n := name._replace(name=with_suffix(name.name, suffix))) not in taken)
    swap = Swap.read(db, table, first, default, bool(keys.nulls or keys.far))
    if refusals := converting.obstacles(db, table) + _key_refusals(swap, keys, horizon, extend_keys):
        listed = "".join(f"\n  - {refusal}." for refusal in refusals)
        raise LifecycleError(f"{name}: cannot be converted, and nothing was changed:{listed}")
    return Conversion(policy, swap, _changes(db, policy, swap, keys, horizon))


def _unfit(table: Table, column: str) -> str | None:
    if table.kind != "r" or table.parent:
        return "is not a plain table. Only a table that is neither partitioned nor a partition can be converted."
    if table.sharded:
        return (
            "is distributed by Citus, where the swap would hold up writers while every shard is renamed and "
            "scanned. Create a partitioned, co-located twin and copy the rows, or convert before distributing."
        )
    if not table.owned:
        return f"belongs to {table.owner}. Connect as that role, or as a member of it."
    return None if table.column else f"has no column {quoted(column)}. Check --by."


def _read_keys(db: Database, snapshot: Snapshot, dawn: datetime, horizon: datetime) -> _Keys:
    table, encode = snapshot.table, snapshot.key.encode
    source, span = ident(table.name), [measure.extreme(snapshot, function) for function in ("min", "max")]
    try:
        ((rows, dated, *ends),) = db.rows(
            f"SELECT count(*), count({key_column(table)}), {', '.join(span)} FROM {source}", SLOW
        )
        usual, (oldest, newest) = dated, (measure.as_time(snapshot, end) for end in ends)
        if dated and not (oldest and newest and dawn <= oldest and newest < horizon):
            plausible = between(table, encode(dawn), encode(horizon))
            ((usual, *ends),) = db.rows(f"SELECT count(*), {', '.join(span)} FROM {source} WHERE {plausible}", SLOW)
            oldest, newest = (measure.as_time(snapshot, end) for end in ends)
    except Rejected as refusal:
        advice = " Convert as a role with BYPASSRLS." * ("row-level" in str(refusal))
        raise LifecycleError(f"{table.name}: its keys could not be read: {refusal}.{advice}") from None
    # Decoding rounds up, and the oldest row must not fall below the bound.
    return _Keys(
        rows,
        rows - dated,
        dated - usual,
        oldest and oldest - timedelta(milliseconds=bool(snapshot.key.encoding)),
        newest,
    )


def _key_refusals(swap: Swap, keys: _Keys, horizon: datetime, extend_keys: bool) -> list[str]:
    column, refusals = quoted(swap.table.column or ""), []
    if swap.short_keys and not extend_keys:
        refusals += [
            f"the unique key {quoted(index.name)} lacks {column}, which every unique key of a partitioned table "
            f"must have. --extend-keys adds it, and then {_consequences(swap, index)}"
            for index in swap.short_keys
        ]
    if keys.nulls and any(index.primary for index in swap.short_keys):
        refusals.append(
            f"{column} is NULL in {text.plural(keys.nulls, 'row')}, and a primary key cannot be. Give those a time"
        )
    elif keys.nulls + keys.far > (most := moving.locked_rows(swap.table)):
        refusals.append(
            f"{column} is NULL in {text.plural(keys.nulls, 'row')}, and in {keys.far:,} it is far in the future (from "
            f"{text.moment(horizon)}) or the past. At most {most:,} can move to the default partition without holding "
            "up writers. Correct the others, or the policy's key"
        )
    return refusals


def _consequences(swap: Swap, index: blueprint.Index) -> str:
    before = ", ".join(quoted(column or "an expression") for column in index.columns)
    return (
        f"({before}) is unique only together with {quoted(swap.table.column or '')}: ON CONFLICT ({before}) fails "
        "until it names both, and a foreign key to this table must carry both"
    )


def _changes(db: Database, policy: Policy, swap: Swap, keys: _Keys, horizon: datetime) -> list[str]:
    table, first, zone = swap.table, swap.first, policy.timezone
    column, expiry = quoted(table.column or ""), expires_at(policy, first)
    changes = [
        f"{table.name} becomes partitioned by {column}, with a new partition every {policy.interval}.",
        f"Its {text.plural(keys.rows, 'row')} stay where they are, as the partition {first.name.name}, from "
        f"{text.moment(first.lower, zone)} to {text.moment(first.upper, zone)}.",
        "That partition is kept for ever, as the policy says."
        if expiry == END
        else f"That partition expires whole on {text.moment(expiry, zone)}. Until then its oldest rows stay too.",
        f"A default partition, {swap.default.name}, takes any row outside the periods, so that no write fails.",
        *(
            f"The key {quoted(index.name)} gains {column}, so {_consequences(swap, index)}."
            for index in swap.short_keys
        ),
    ]
    if keys.nulls:
        changes.append(
            f"{text.plural(keys.nulls, 'row')} where {column} is NULL move to the default partition, and never expire."
        )
    if keys.far:
        changes.append(
            f"{text.plural(keys.far, 'row')} dated far in the future (from {text.moment(horizon, zone)}) or the past "
            "move to the default partition."
        )
    nullable = any(c.name == table.column and not c.not_null for c in columns_of(db, table.oid))
    if nullable and any(index.primary for index in swap.short_keys):
        changes.append(f"{column} becomes NOT NULL, as part of the primary key.")
    if any("publish_via_partition_root" in statement for _, statement in swap.carried):
        changes.append("Its publications get publish_via_partition_root, so subscribers still see one table.")
    if options := blueprint.storage_options(db, table.oid):
        changes.append(f"The storage options ({options}) stay with the first partition. For new ones, set a template.")
    return changes
