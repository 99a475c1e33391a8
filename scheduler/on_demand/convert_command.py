"""`convert`: reads a plain table, and plans to make it partitioned, or to take away what an unfinished try left."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from scheduler import planner
from scheduler.actions import convert
from scheduler.actions.convert import Choices
from scheduler.db import blueprints, catalog, measure, shards
from scheduler.db.connection import SLOW, Database
from scheduler.ddl import by_hand
from scheduler.ddl.plain_table import Keys, PlainTable, Unfinished, horizon
from scheduler.ddl.quoting import ident
from scheduler.ddl.ranges import between, key_column
from scheduler.engine import details
from scheduler.engine.dispatch import Control
from scheduler.engine.matching import policy_for
from scheduler.engine.reconcile import Only, Run, ready
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError, Rejected
from scheduler.model.encodings import Key
from scheduler.model.finding import FindingKind
from scheduler.model.observation import Needs, Observation
from scheduler.model.plan import TablePlan
from scheduler.model.results import Result, TableResult
from scheduler.model.tree import Kind, Strategy, Table
from scheduler.on_demand.one_table import carry_out, verified
from scheduler.policy.names import Name, Pattern, quoted
from scheduler.schemes import layout
from scheduler.schemes.time_ranges import grid_for
from scheduler.situation import Situation


@dataclass(frozen=True)
class Convert:
    target: Target
    table: Name
    column: str
    choices: Choices

    def plan(self, db: Database) -> TablePlan:
        """It has no steps when the table is partitioned by that column already."""
        server, policy, name = catalog.server(db), policy_for(self.target.policies, self.table), self.table
        assert policy, "the caller has checked that the table has a policy"
        table = catalog.tables(db, server, [name], self.column, only=True).get(name)
        if table and (table.kind, table.strategy, table.column) == (Kind.PARTITIONED, Strategy.RANGE, self.column):
            return TablePlan(name, policy, server.now, table.oid)
        if not table or (why := self._unfit(table)):
            raise LifecycleError(f"{name}: {why if table else 'does not exist.'}")
        if policy.by_ids:
            raise LifecycleError(f'{name}: has a policy with "key: id", and a table is converted only by time.')
        try:
            observed = Observation(table, layout.checked_key(table, policy, ()), [])
        except layout.Unmanageable as problem:
            raise LifecycleError(f"{name}: {problem}") from None
        situation = Situation(policy, observed, server, server.now)
        if details.read(db, [(situation, [Needs(tree=True, blueprint=True)])], {}):
            raise LifecycleError(f"{name}: changed while it was read. Try again.")
        on_shards, keys = shards.conversion_obstacles(db, table), _read_keys(db, situation)
        first, stored = convert.first_partition(situation, keys), measure.storage(db, [(table, table.oid)])
        size = stored.get(table.oid)
        views, on_views = blueprints.materialized_views(db, table)
        referrers = blueprints.referrers(db, table)
        plain = PlainTable(
            keys=keys,
            bytes=size.heap if size and not size.locked else None,
            shards=table.distribution.shards if table.distribution else 0,
            definition=blueprints.definition(db, table.oid),
            grants=blueprints.grants(db, table.oid),
            sequences=catalog.sequences_owned_by(db, table.oid),
            options=blueprints.storage_options(db, table.oid),
            carried=blueprints.carried_over(db, table, first.name),
            obstacles=[*on_shards, *blueprints.conversion_obstacles(db, table), *on_views],
            by_hand=by_hand.script(table, referrers, views, server.version),
            unsafe_by_hand=[why for one in referrers for why in _unsafe(db, situation, one, keys)],
            unfinished=_unfinished(db, table),
        )
        step, changes = convert.plan(situation, first, plain, self.choices)
        # Its pause is among the changes, and nothing runs before those are agreed to.
        return replace(planner.assemble(situation, [step], approval=True), remarks=tuple(changes))

    def run(self, db: Database, plan: TablePlan, control: Control) -> TableResult:
        """`plan` has been agreed to. A later one gets the pause that this one was shown with."""
        server, (agreed,) = ready(db), plan.steps

        def plan_again(connection: Database) -> TablePlan:
            fresh = self.plan(connection)
            steps = (step._replace(needs=agreed.needs, extensions=agreed.extensions) for step in fresh.steps)
            return replace(fresh, steps=tuple(steps))

        result = carry_out(db, server, plan, plan_again, True, control)
        if not result.done:
            return result
        if not self.choices.default:  # The scan can outlast the first partition, and then inserts would fail.
            result = self._create_ahead(db, result, control)
        return verified(db, server, self.target, self.table, result, control)[0]

    def _create_ahead(self, db: Database, result: TableResult, control: Control) -> TableResult:
        created = Run(db, self.target, control, only=Only.CREATE).routine([Pattern(self.table)])
        if created.errors:
            raise created.errors[0]
        for one in created.tables:
            # What its plan says of retention is no failure of the conversion.
            found = (f for f in one.findings if f.kind is FindingKind.CANNOT_CREATE or f not in one.plan.findings)
            done, missed = result.done + one.done, result.missed + one.missed
            result = replace(result, done=done, missed=missed, findings=(*result.findings, *found))
        return result

    def _unfit(self, table: Table) -> str | None:
        if table.kind is Kind.COLUMNAR and not table.parent:
            return "is columnar, and only a heap table can be converted. Change its access method to heap first."
        if table.kind in (Kind.FOREIGN, Kind.OTHER):
            return "is not a plain table. A view, a foreign table or the like cannot be converted."
        if table.kind is not Kind.PLAIN or table.parent:
            return "is not a plain table. Only a table that is neither partitioned nor a partition can be converted."
        return _not_ours(table) or (None if table.column else f"has no column {quoted(self.column)}. Check --by.")


@dataclass(frozen=True)
class Abort:
    target: Target
    table: Name

    def plan(self, db: Database) -> TablePlan:
        server, policy, name = catalog.server(db), policy_for(self.target.policies, self.table), self.table
        assert policy, "the caller has checked that the table has a policy"
        table = catalog.tables(db, server, [name], only=True).get(name)
        if not table:
            raise LifecycleError(f"{name}: does not exist.")
        if table.kind not in (Kind.PLAIN, Kind.COLUMNAR) or table.parent:
            raise LifecycleError(f"{name}: is not a plain table. A conversion that has finished cannot be aborted.")
        if why := _not_ours(table):
            raise LifecycleError(f"{name}: {why}")
        no_key = Key("timestamptz", policy.timezone)
        situation = Situation(policy, Observation(table, no_key, []), server, server.now)
        if details.read(db, [(situation, [Needs(tree=True)])], {}):
            raise LifecycleError(f"{name}: changed while it was read. Try again.")
        step = convert.plan_abort(situation, _unfinished(db, table))
        return planner.assemble(situation, [step] if step else [])

    def run(self, db: Database, approve: bool, control: Control) -> Result:
        plan = self.plan(db)
        return Result((carry_out(db, ready(db), plan, self.plan, approve, control),)) if plan.steps else Result()


def _not_ours(table: Table) -> str | None:
    return None if table.owned else f"belongs to {table.owner}. Connect as that role, or as a member of it."


def _unsafe(db: Database, situation: Situation, referrer: by_hand.Referrer, keys: Keys) -> Iterator[str]:
    """Why the SQL for this key could fail once the key is dropped, or do harm."""
    table = situation.table
    yield from by_hand.obstacles(table, referrer, situation.server.version)
    if not referrer.gains_time(table):
        return
    try:
        db.rows(by_hand.try_fill(referrer))
        if keys.nulls and db.rows(by_hand.referred_without_time(table, referrer.key), SLOW):
            yield f"{quoted(table.column or '')} is NULL in rows that {referrer.label} refers to. Give those a time"
    except Rejected as refusal:
        yield by_hand.cannot_fill(referrer, f"the server rejects that: {refusal}")


def _unfinished(db: Database, table: Table) -> Unfinished:
    sequences = catalog.sequences_owned_by(db, table.oid)
    freed = sequences if shards.has_freed_sequences(db, table, len(sequences)) else []
    return Unfinished(*blueprints.left_by_conversion(db, table), freed)


def _read_keys(db: Database, situation: Situation) -> Keys:
    observed, table, encode = situation.observed, situation.table, situation.observed.key.encode
    dawn, dusk = grid_for(situation.policy, observed).next(observed.key.earliest), horizon(situation)
    source, span = ident(table.name), ", ".join(measure.extreme(observed, function) for function in ("min", "max"))
    try:
        ((rows, dated, *ends),) = db.rows(f"SELECT count(*), count({key_column(table)}), {span} FROM {source}", SLOW)
        usual, (oldest, newest) = dated, (measure.as_time(observed, end) for end in ends)
        if dated and not (oldest and newest and dawn <= oldest and newest < dusk):
            plausible = between(key_column(table), encode(dawn), encode(dusk))
            ((usual, *ends),) = db.rows(f"SELECT count(*), {span} FROM {source} WHERE {plausible}", SLOW)
            oldest, newest = (measure.as_time(observed, end) for end in ends)
    except Rejected as refusal:
        advice = " Convert as a role with BYPASSRLS." if refusal.routine == "check_enable_rls" else ""
        raise LifecycleError(f"{table.name}: its keys could not be read: {refusal}.{advice}") from None
    if oldest and observed.key.encoding:  # Decoding rounds up, and the oldest row must not fall below the bound.
        oldest -= timedelta(milliseconds=1)
    return Keys(rows, rows - dated, max(dated - usual, 0), oldest, newest)
