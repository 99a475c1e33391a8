"""Makes a plain table partitioned, online and without copying its rows."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, count
from math import ceil
from typing import NamedTuple

from scheduler import text
from scheduler.ddl import citus, citus_conversion
from scheduler.ddl.attach import is_quick_to_scan
from scheduler.ddl.by_hand import Script
from scheduler.ddl.conversion import NEW_KEY, Carried, Conversion, Stage, remove_fence
from scheduler.ddl.fence import Fence, IndexedFence
from scheduler.ddl.locks import (
    CONFLICTS,
    WHOLE_TABLE,
    lock,
    on_targets,
    outlast_snapshots,
    slow_transaction,
    transaction,
)
from scheduler.ddl.move_rows import seconds_to_move
from scheduler.ddl.quoting import ident, oids
from scheduler.errors import LifecycleError
from scheduler.model.bounds import END
from scheduler.model.definitions import Definition, Index
from scheduler.model.phase import Alone, Lock, Mode, Phase, Record, Snapshots, Succession, Track, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Extension, Lane, Setback, Step, Way, as_script
from scheduler.model.tree import Partition
from scheduler.policy.names import Name, quoted
from scheduler.retention.age import expires_at
from scheduler.schemes.naming import with_suffix
from scheduler.schemes.time_ranges import grid_for, new_partitions
from scheduler.situation import Situation

_MARGIN = timedelta(minutes=5)
"""The first partition takes new rows for at least this long, so that the swap finds few beyond it."""


@dataclass(frozen=True)
class Keys:
    """What the time column holds."""

    rows: int
    nulls: int
    far: int
    """Rows dated before any real time, or beyond the horizon."""
    oldest: datetime | None
    newest: datetime | None


class Choices(NamedTuple):
    extend_keys: bool
    default: bool


class Unfinished(NamedTuple):
    """What an earlier try has left."""

    fence: bool
    indexes: list[Name]
    freed_sequences: list[tuple[Name, str]]


@dataclass(frozen=True)
class PlainTable:
    keys: Keys
    bytes: int | None
    shards: int
    definition: Definition
    grants: list[str]
    sequences: list[tuple[Name, str]]
    options: str
    carried: list[Carried]
    obstacles: list[str]
    by_hand: Script
    unsafe_by_hand: list[str]
    """Why that script must not be shown."""
    unfinished: Unfinished


def horizon(situation: Situation) -> datetime:
    policy = situation.policy
    return grid_for(policy, situation.observed).next(policy.lead.after(situation.now + _MARGIN, policy.timezone))


def first_partition(situation: Situation, keys: Keys) -> Partition:
    grid, now = grid_for(situation.policy, situation.observed), situation.now
    period = grid.floor(min(keys.oldest or now, now)), grid.next(max(keys.newest or now, now + _MARGIN))
    policy = situation.policy.model_copy(update={"partition_schema": None})  # The table is renamed where it is.
    return new_partitions(policy, situation.observed, [period], situation.taken)[0]


def plan(situation: Situation, first: Partition, plain: PlainTable, choices: Choices) -> tuple[Step, list[str]]:
    """The step, and what will change in words."""
    table, default = situation.table, _default_name(situation) if choices.default else None
    fence = _fence(situation, first, plain.bytes)
    conversion = Conversion(
        situation, first, default, plain.definition, plain.grants, plain.sequences, plain.carried, fence
    )
    emptied = [
        f"{what} reads it with ONLY, and would find no rows. Remove ONLY"
        for what in conversion.reading_only(plain.by_hand.after)
    ]
    if refusals := plain.obstacles + emptied + _key_refusals(conversion, plain.keys, choices.extend_keys):
        raise LifecycleError(_refusal(table.name, refusals, plain))
    swapping = _swapping(conversion)
    phases = (*_building_indexes(conversion), *_making_ready(conversion), swapping)
    way = Way(phases, tuple(_undoing(situation, bool(fence), plain.sequences)))
    reason = f"becomes partitioned by {quoted(table.column or '')}"
    step = situation.step(Action.CONVERT, "converted", None, reason, way, lane=Lane.CREATION)
    step = _with_pause(situation, step, citus_conversion.seconds_on_shards(swapping.change, plain.shards))
    return step, [*_changes(conversion, plain), _pause(conversion, step)]


def plan_abort(situation: Situation, left: Unfinished) -> Step | None:
    """None if there is nothing to take away."""
    phases: list[Phase] = [*_undoing(situation, left.fence, left.freed_sequences), *map(_dropping, left.indexes)]
    reason = "removes what an unfinished conversion left"
    way = Way(tuple(phases))
    return situation.step(Action.TIDY, "tidied", None, reason, way, lane=Lane.CREATION) if phases else None


def _default_name(situation: Situation) -> Name:
    name = situation.table.name
    suffixes = chain(["_default"], (f"_default_{number}" for number in count(2)))
    names = (name._replace(name=with_suffix(name.name, suffix)) for suffix in suffixes)
    return next(name for name in names if name not in situation.taken)


def _fence(situation: Situation, first: Partition, size: int | None) -> Fence | None:
    table = situation.table
    if size is not None and is_quick_to_scan(situation, 2 * size):
        return None
    kind = Fence if Fence.can_stand_on(table, table.kind) else IndexedFence
    return kind(table, table.relation, first.bound.values, keeps_range=True)


def _with_pause(situation: Situation, step: Step, expected: float) -> Step:
    """Agreeing to a conversion approves the pause that it was shown with, and no longer one."""
    if expected <= situation.policy.pause:
        return step._replace(extensions=())
    why = "a longer pause was agreed to"
    limit = Extension(ceil(4 * expected), situation.policy.lock_wait, why, (Setback.SLOW,), needs_approval=True)
    return step._replace(needs=expected, extensions=(limit,))


def _refusal(name: Name, refusals: list[str], plain: PlainTable) -> str:
    begun, script = any(plain.unfinished), plain.by_hand
    lines = [f"{name}: cannot be converted{'' if begun else ', and nothing was changed'}:"]
    lines += [f"  - {refusal}." for refusal in refusals]
    if begun:
        abort = text.command("convert", name, "--abort")
        lines.append(f"What an earlier try built stays for the next. To give up, run: {abort}")
    if plain.unsafe_by_hand:
        lines.append("No SQL is printed yet, since it could fail midway or do harm:")
        lines += [f"  - {why}." for why in dict.fromkeys(plain.unsafe_by_hand)]
    elif script.before:
        sql = f"-- Before converting:\n{as_script(script.before)}\n\n-- After converting:\n{as_script(script.after)}"
        lines += ["Save this SQL now: once its first part has run, it cannot be shown again.", *script.notes]
        if any(text.printable(line) != line for line in sql.split("\n")) or text.scrub(sql) != sql:
            lines.append("A control character or a password in it is not shown as it is. Take that from pg_dump -s.")
        lines += ["", sql]
    return "\n".join(lines)


def _dropping(index: Name) -> Alone:
    """A build that was cut short may have left it on only some of a table's shards."""
    record = Record(Action.TIDY, f"drop {index.name}, which an unfinished conversion left")
    return Alone(record, f"DROP INDEX CONCURRENTLY IF EXISTS {ident(index)}", WHOLE_TABLE)


def _undoing(situation: Situation, fenced: bool, sequences: list[tuple[Name, str]]) -> list[Transaction]:
    """The indexes stay, since they are costly to build."""
    table, found = situation.table, []
    # The name is another table's once a swap has been made.
    expects = (situation.observed.node.fingerprint._replace(digest=None),)
    if fenced:
        record = Record(Action.TIDY, "take down the fence of an unfinished conversion")
        whole = lock(table.relation, Mode.EXCLUSIVE)
        found.append(transaction(situation, record, remove_fence(table, table.name), [whole], expects=expects))
    if tying := citus_conversion.tie_sequences_on_workers(table, sequences):
        record = Record(Action.TIDY, "tie its sequences to it again, after an unfinished conversion")
        found.append(transaction(situation, record, tying, [lock(table.relation, Mode.SHARE_UPDATE)], expects=expects))
    return found


def _building_key(conversion: Conversion, key: Index) -> Alone:
    table, reason = conversion.table, f"build {quoted(key.name)} again with the time column"
    if citus.abilities(table).building_keys_freely:
        return Alone(Record(Action.CONVERT, f"{reason}, blocking no one"), conversion.build(key), WHOLE_TABLE)
    wait = conversion.situation.policy.lock_wait
    # The limit also ends its wait for older transactions, and leaves an invalid index. So those are awaited first.
    checks = (
        outlast_snapshots(conversion.situation),
        f"SELECT lifecycle.await_quiet({oids([table.oid])}, ARRAY['{CONFLICTS[Mode.SHARE_ROW]}'], '{wait:.3f} s', 1)",
    )
    record = Record(Action.CONVERT, f"{reason}, blocking writers for a moment as it begins")
    return Alone(record, conversion.build(key), WHOLE_TABLE, checks=checks, lock_wait=wait)


def _building_indexes(conversion: Conversion) -> list[Phase]:
    wanted = {conversion.new_key(key): _building_key(conversion, key) for key in conversion.short_keys}
    if isinstance(fence := conversion.fence, IndexedFence):
        record = Record(Action.CONVERT, "index the rows outside the first partition, blocking no one")
        wanted[conversion.index_of(fence)] = Alone(record, conversion.build_index_of(fence), WHOLE_TABLE)
    dropping = []
    for index in conversion.definition.indexes:
        name = conversion.table.name._replace(name=index.name)
        if name in wanted and index.valid:
            del wanted[name]
        elif index.name.startswith(NEW_KEY):
            dropping.append(_dropping(name))
    return [*dropping, *wanted.values()]


def _making_ready(conversion: Conversion) -> list[Phase]:
    situation, fence, phases = conversion.situation, conversion.fence, list[Phase]()
    whole, steady = (lock(conversion.table.relation, mode) for mode in (Mode.EXCLUSIVE, Mode.SHARE_UPDATE))
    if fence:
        record = Record(Action.CONVERT, "put up a fence, which rejects no write")
        function = fence.create_function() if isinstance(fence, IndexedFence) else []
        phases.append(transaction(situation, record, fence.put_up(), [whole], prepare=tuple(function)))
    if isinstance(fence, IndexedFence):
        record = Record(Action.CONVERT, "validate the fence, blocking no one")
        phases.append(slow_transaction(situation, record, fence.validate(), early_locks=(steady,)))
    if statements := conversion.make_ready():
        record = Record(Action.CONVERT, "get its checks and sequences ready to be shared with a parent")
        phases.append(slow_transaction(situation, record, statements, early_locks=(steady,)))
    return phases


def _swapping(conversion: Conversion) -> Transaction:
    situation, table, fence, first = conversion.situation, conversion.table, conversion.fence, conversion.first
    prepare = []
    if isinstance(fence, IndexedFence):
        prepare.append(fence.expect_standing())
    elif fence:
        prepare += [*fence.validate(), fence.note_strays()]
    # Another run may have been aborted since, and only now does our lock keep that out.
    prepare += citus_conversion.free_sequences_on_workers(table, conversion.sequences)
    prepare += [*citus_conversion.expect_shards_alike(table), *conversion.build_parent()]
    prepare += citus.expect_no_snapshots_on_workers(table)
    # Queries lock a view before its table, so we must too.
    views = [Lock(table.relation, Mode.EXCLUSIVE, statement) for statement in conversion.stage(Stage.LOCKING)]
    slow = bool(fence) or not citus.abilities(table).quick_ddl
    return transaction(
        situation,
        situation.record(Action.CONVERT, "swap the tables, in one short transaction", first),
        [*conversion.swap(), *citus.ask_workers_again(table)],
        [*views, lock(table.relation, Mode.EXCLUSIVE), *on_targets(table, Mode.EXCLUSIVE)],
        prepare=tuple(prepare),
        early_locks=(lock(table.relation, Mode.SHARE_UPDATE),) if slow else (),
        time_limit=WHOLE_TABLE if slow else None,
        outlasts=Snapshots.ALL,
        notes=(Succession(table.oid, table.name), Track(first.name, first.bound, State.ATTACHED, bool(fence))),
    )


def _key_refusals(conversion: Conversion, keys: Keys, extend_keys: bool) -> list[str]:
    situation, refusals = conversion.situation, []
    column, strays = quoted(conversion.table.column or ""), keys.nulls + keys.far
    if not extend_keys:
        refusals += [
            f"the unique key {quoted(index.name)} lacks {column}, which every unique key of a partitioned table "
            f"must have. --extend-keys adds it, and then {_consequences(column, index)}"
            for index in conversion.short_keys
        ]
    nulls = f"{column} is NULL in {text.plural(keys.nulls, 'row')}"
    outliers = (
        f"{nulls}, and in {keys.far:,} it is far in the future (from {text.moment(horizon(situation))}) or the past"
    )
    most = int(situation.policy.pause / 2 / seconds_to_move(conversion.table, 1))
    if keys.nulls and any(index.primary for index in conversion.short_keys):
        refusals.append(f"{nulls}, and a primary key cannot be. Give those a time")
    elif strays and not conversion.move:
        refusals.append(f"{outliers}. Those need a default partition. Correct them, or leave out --no-default")
    elif strays > most:
        refusals.append(
            f"{outliers}. At most {most:,} can move to the default partition within max_pause. "
            "Correct the others, or the policy's key"
        )
    elif strays and conversion.move and conversion.move.obstacle and not conversion.table.incoming:
        refusals.append(f"{outliers}. Those cannot move to the default partition: {conversion.move.obstacle}")
    return refusals


def _consequences(column: str, index: Index) -> str:
    before = ", ".join(quoted(name) if name else "an expression" for name in index.columns)
    return (
        f"({before}) is unique only together with {column}: ON CONFLICT ({before}) fails "
        "until it names both, and a foreign key to this table must carry both"
    )


def _changes(conversion: Conversion, plain: PlainTable) -> list[str]:
    table, first, policy, keys = conversion.table, conversion.first, conversion.situation.policy, plain.keys
    column, zone = quoted(table.column or ""), policy.timezone
    changes = [
        f"{table.name} becomes partitioned by {column}, with a new partition every {policy.interval}.",
        f"Its {text.plural(keys.rows, 'row')} stay where they are, as the partition {first.name.name}, from "
        f"{text.moment(first.lower, zone)} to {text.moment(first.upper, zone)}.",
        _expiry(conversion.situation, first),
        *_about_default(conversion),
        *(f"The key {quoted(i.name)} gains {column}, so {_consequences(column, i)}." for i in conversion.short_keys),
    ]
    if keys.nulls:
        nulls = text.plural(keys.nulls, "row")
        changes.append(f"{nulls} where {column} is NULL move to the default partition, and never expire.")
    if keys.far:
        beyond = text.moment(horizon(conversion.situation), zone)
        changes.append(
            f"{text.plural(keys.far, 'row')} dated far in the future (from {beyond}) or the past "
            "move to the default partition."
        )
    nullable = any(own.name == table.column and not own.not_null for own in plain.definition.columns)
    if nullable and any(index.primary for index in conversion.short_keys):
        changes.append(f"{column} becomes NOT NULL, as part of the primary key.")
    if any(not publication.via_root for publication in conversion.situation.observed.node.publications):
        changes.append("Its publications get publish_via_partition_root, so subscribers still see one table.")
    if plain.options:
        changes.append(
            f"The storage options ({plain.options}) stay with the first partition, and new ones get them too."
        )
    return changes


def _expiry(situation: Situation, first: Partition) -> str:
    policy = situation.policy
    expiry, wide = expires_at(policy, first), grid_for(policy, situation.observed).next(first.lower) < first.upper
    command = text.command("split", situation.table.name)
    split = f" To cut it into periods afterwards, before any foreign key refers to it, run: {command}" if wide else ""
    if expiry == END:
        return f"That partition is kept for ever, as the policy says.{split}"
    when = text.moment(expiry, policy.timezone)
    return f"That partition expires whole on {when}. Until then its oldest rows stay too.{split}"


def _about_default(conversion: Conversion) -> list[str]:
    if not conversion.default:
        begins = text.moment(conversion.first.lower, conversion.situation.policy.timezone)
        return [
            f"There is no default partition. So a write fails if its time is NULL, before {begins}, "
            "or in a period that has expired or is yet to be created."
        ]
    able = citus.abilities(conversion.table)
    costs = ["creating a partition holds up writers for a moment"]
    if not able.watching_writes:
        costs.append("once it has grown large, that waits for rescue --yes")
    if able.detaching_concurrently:
        costs.append("expiry cannot detach concurrently, and so waits for a moment when no query uses the table")
    costs.append("rows in it do not expire until they are given a partition")
    return [
        f"A default partition, {conversion.default.name}, takes any row outside the periods, so that no write fails.",
        f"That has a cost: {'; '.join(costs)}. --no-default leaves it out.",
    ]


def _pause(conversion: Conversion, step: Step) -> str:
    table, pause = conversion.table, text.seconds(conversion.situation.policy.pause)
    names = dict.fromkeys(str(name) for name in (table.name, *(key.target.name for key in table.outgoing)))
    held = f"The swap holds up readers and writers of {', '.join(names)}"
    if not step.needs:
        return f"{held} for at most max_pause ({pause})."
    return (
        f"{held} for about {text.seconds(step.needs)}, which is over max_pause ({pause}). "
        f"Agreeing allows each step up to {text.seconds(step.extensions[-1].budget)}, and then the server ends it."
    )
