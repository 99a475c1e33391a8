"""`convert`: reads a plain table, and plans to make it partitioned."""

from dataclasses import dataclass, replace
from datetime import timedelta

from scheduler import planner
from scheduler.actions import convert
from scheduler.actions.convert import Keys, PlainTable
from scheduler.db import blueprints, catalog, measure
from scheduler.db.connection import SLOW, Database
from scheduler.ddl import citus
from scheduler.ddl.quoting import ident
from scheduler.ddl.ranges import between, key_column
from scheduler.engine import details
from scheduler.engine.dispatch import Control
from scheduler.engine.matching import policy_for
from scheduler.engine.reconcile import ready
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError, Rejected
from scheduler.model.observation import Needs, Observation
from scheduler.model.plan import TablePlan
from scheduler.model.results import TableResult
from scheduler.model.tree import Kind, Strategy, Table
from scheduler.on_demand.one_table import carry_out, verified
from scheduler.policy.names import Name, quoted
from scheduler.schemes import layout
from scheduler.schemes.time_ranges import grid_for
from scheduler.situation import Situation


@dataclass(frozen=True)
class Convert:
    target: Target
    table: Name
    column: str
    extend_keys: bool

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
        keys = _read_keys(db, situation)
        first, stored = convert.first_partition(situation, keys), measure.storage(db, [(table, table.oid)])
        plain = PlainTable(
            keys=keys,
            bytes=stored[table.oid].heap if stored else 0,
            definition=blueprints.definition(db, table.oid),
            grants=blueprints.grants(db, table.oid),
            options=blueprints.storage_options(db, table.oid),
            carried=blueprints.carried_over(db, table, first.name),
            obstacles=blueprints.conversion_obstacles(db, table),
        )
        step, changes = convert.plan(situation, first, plain, self.extend_keys)
        return replace(planner.assemble(situation, [step]), remarks=tuple(changes))

    def run(self, db: Database, plan: TablePlan, control: Control) -> TableResult:
        server = ready(db)
        result = carry_out(db, server, plan, self.plan, False, control)
        return verified(db, server, self.target, self.table, result, control)[0] if result.done else result

    def _unfit(self, table: Table) -> str | None:
        if table.kind is not Kind.PLAIN or table.parent:
            return "is not a plain table. Only a table that is neither partitioned nor a partition can be converted."
        if not citus.abilities(table).being_converted:
            return (
                "is distributed by Citus, where the swap would hold up writers while every shard is renamed and "
                "scanned. Create a partitioned, co-located twin and copy the rows, or convert before distributing."
            )
        if not table.owned:
            return f"belongs to {table.owner}. Connect as that role, or as a member of it."
        return None if table.column else f"has no column {quoted(self.column)}. Check --by."


def _read_keys(db: Database, situation: Situation) -> Keys:
    observed, table, encode = situation.observed, situation.table, situation.observed.key.encode
    dawn, horizon = grid_for(situation.policy, observed).next(observed.key.earliest), convert.horizon(situation)
    source, span = ident(table.name), ", ".join(measure.extreme(observed, function) for function in ("min", "max"))
    try:
        ((rows, dated, *ends),) = db.rows(f"SELECT count(*), count({key_column(table)}), {span} FROM {source}", SLOW)
        usual, (oldest, newest) = dated, (measure.as_time(observed, end) for end in ends)
        if dated and not (oldest and newest and dawn <= oldest and newest < horizon):
            plausible = between(key_column(table), encode(dawn), encode(horizon))
            ((usual, *ends),) = db.rows(f"SELECT count(*), {span} FROM {source} WHERE {plausible}", SLOW)
            oldest, newest = (measure.as_time(observed, end) for end in ends)
    except Rejected as refusal:
        advice = " Convert as a role with BYPASSRLS." if refusal.routine == "check_enable_rls" else ""
        raise LifecycleError(f"{table.name}: its keys could not be read: {refusal}.{advice}") from None
    if oldest and observed.key.encoding:  # Decoding rounds up, and the oldest row must not fall below the bound.
        oldest -= timedelta(milliseconds=1)
    return Keys(rows, rows - dated, max(dated - usual, 0), oldest, newest)
