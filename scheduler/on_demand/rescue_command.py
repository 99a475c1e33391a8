"""`rescue`: gives every period with rows in the default partition its own, and puts hidden rows in their place."""

from dataclasses import replace

from scheduler import notices, planner
from scheduler.actions import repair, rescue, tidy
from scheduler.actions.repair import Misplaced
from scheduler.db import defaults
from scheduler.db.connection import Database
from scheduler.ddl import new_partition
from scheduler.engine.dispatch import Control
from scheduler.engine.reconcile import ready
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.plan import TablePlan
from scheduler.model.results import TableResult
from scheduler.model.step import Approval
from scheduler.on_demand.one_table import carry_out, situation_of, verified
from scheduler.policy.names import Name
from scheduler.situation import Situation


def plan(db: Database, target: Target, name: Name, approval: Approval = False) -> TablePlan:
    misplaced: list[Misplaced] = []

    def needs(situation: Situation) -> list[Needs]:
        misplaced[:] = _misplaced(db, situation)
        involved = [
            partition for one in misplaced for partition in (one.source, one.target) if not partition.is_default
        ]
        return [
            tidy.needs(situation),
            Needs(sized=tuple(involved), nodes=tuple(partition.oid for partition in involved)),
        ]

    situation = situation_of(db, target, name, needs, everything=True)
    observed = situation.observed
    if not observed.default and not observed.hidden:
        raise LifecycleError(f"{name}: has no default partition, so there is nothing to rescue.")
    if why := observed.default_rows.unreadable or new_partition.obstacle(situation):
        raise LifecycleError(f"{name}: cannot be rescued: {why}")
    parts = [*tidy.plan(situation), *repair.plan(situation, misplaced), *_nowhere_to_go(situation, misplaced)]
    parts += rescue.plan(situation, defaults.to_rescue(db, situation))
    return planner.assemble(situation, parts, approval)


def run(db: Database, target: Target, name: Name, approval: Approval, control: Control) -> TableResult:
    server = ready(db)

    def plan_again(connection: Database) -> TablePlan:
        return plan(connection, target, name, approval)

    result = carry_out(db, server, plan_again(db), plan_again, approval, control)
    result, after = verified(db, server, target, name, result, control)
    left = [
        replace(f, table=str(name), database=db.label) for f in (*notices.hidden(after), *notices.in_default(after, []))
    ]
    return replace(result, findings=(*result.findings, *left))


def _misplaced(db: Database, situation: Situation) -> list[Misplaced]:
    observed, found = situation.observed, []
    everything = [*observed.partitions, *filter(None, [observed.default])]
    for source in (partition for partition in everything if isinstance(observed.hidden.get(partition.relation), int)):
        counts = defaults.count_by_partition(db, observed, source)
        found += [Misplaced(source, p, counts[p.oid]) for p in everything if p != source and counts.get(p.oid)]
    return found


def _nowhere_to_go(situation: Situation, misplaced: list[Misplaced]) -> list[Finding]:
    findings = []
    for relation, rows in situation.observed.hidden.items():
        if isinstance(rows, int) and rows > sum(one.rows for one in misplaced if one.source.oid == relation.oid):
            message = f"{relation.name.name} has rows that no partition can take. Add a default partition first."
            findings.append(Finding(FindingKind.CANNOT_MOVE, message))
    return findings
