"""Observes one table, and runs a plan for it through the same executor as any run."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from scheduler import planner, text
from scheduler.actions import verify
from scheduler.db.connection import SLOW, Database
from scheduler.ddl.quoting import ident
from scheduler.engine import details
from scheduler.engine.dispatch import Control, Dispatcher
from scheduler.engine.job import Job
from scheduler.engine.observe import Depth, looking_again, observe
from scheduler.engine.reconcile import not_owner, result_of
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError
from scheduler.ledger import bookkeeping
from scheduler.model.finding import FindingKind
from scheduler.model.observation import Needs, Server
from scheduler.model.plan import TablePlan
from scheduler.model.results import TableResult
from scheduler.model.step import Approval
from scheduler.policy.names import Name, Pattern
from scheduler.situation import Situation

_STOPS = (FindingKind.MISSING_TABLE, FindingKind.UNMANAGEABLE, FindingKind.PG_PARTMAN)


def is_called(partition: Name, written: str) -> bool:
    return written in (partition.name, str(partition), ident(partition.name))


def situation_of(
    db: Database, target: Target, name: Name, needs: Callable[[Situation], Sequence[Needs]], everything: bool = False
) -> Situation:
    for _ in looking_again(db):
        found = observe(db, target, [Pattern(name)], Depth(scan_for=SLOW, everything=everything))
        if name not in found.plans:
            raise LifecycleError(f"{name}: is not a partitioned table. Check its name.")
        plan = found.plans[name]
        if stop := next((f for f in plan.findings if f.kind in _STOPS), None) or not_owner(plan, found.server):
            raise LifecycleError(f"{name}: {stop.message}")
        if plan.is_above:
            below = text.some([str(other) for other in found.plans if other != name], 3)
            raise LifecycleError(f"{name}: its policy is for the tables below it. Name one of those: {below}")
        (situation,) = (one for one in found.situations if one.table.name == name)
        wanted = [Needs(tree=True, blueprint=True), *needs(situation)]
        if not details.read(db, [(situation, wanted)], found.tables):
            return situation
    raise LifecycleError(f"{name}: kept changing while it was read. Try again.")


def carry_out(
    db: Database,
    server: Server,
    plan: TablePlan,
    plan_again: Callable[[Database], TablePlan],
    approval: Approval,
    control: Control,
    by_command: bool = True,
) -> TableResult:
    def enrolled(connection: Database, fresh: TablePlan) -> TablePlan:
        bookkeeping.enrol(connection, [fresh])
        return replace(fresh, by_command=by_command)

    job = Job(enrolled(db, plan), lambda connection, _: enrolled(connection, plan_again(connection)), approval=approval)
    Dispatcher(db, [job], control).run()
    return result_of(job, server)


def verified(
    db: Database, server: Server, target: Target, name: Name, result: TableResult, control: Control
) -> tuple[TableResult, Situation]:
    """Scans what a fence has vouched for. Also returns the table as it was after the command's own steps."""

    def plan_of(situation: Situation) -> TablePlan:
        return planner.assemble(situation, verify.plan(situation))

    def look(connection: Database) -> Situation:
        return situation_of(connection, target, name, lambda _: [])

    after = look(db)
    more = carry_out(db, server, plan_of(after), lambda again: plan_of(look(again)), False, control, by_command=False)
    done, missed, findings = result.done + more.done, result.missed + more.missed, result.findings + more.findings
    return replace(result, done=done, missed=missed, findings=findings), after
