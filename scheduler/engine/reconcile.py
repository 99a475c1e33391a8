"""A run on one database: observe, plan, take the steps, and note how it went."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from scheduler import saved_plan
from scheduler.db import catalog
from scheduler.db.connection import QUICK, SLOW, Database
from scheduler.engine.dispatch import Control, Dispatcher
from scheduler.engine.job import Job
from scheduler.engine.observe import Depth, survey
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError
from scheduler.ledger import bookkeeping, schema, sources
from scheduler.ledger.bookkeeping import Conclusion
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Server
from scheduler.model.plan import TablePlan, shown
from scheduler.model.remembered import RETIRED, Memory
from scheduler.model.results import PlannedTable, Result, TableResult
from scheduler.model.step import Approval, Lane, Step, Wait
from scheduler.policy.names import Name, Pattern
from scheduler.saved_plan import SavedTable

_READ_TOGETHER = 64 << 20
"""A larger default partition is read apart, so that other tables need not wait for the scan."""


_UNTIL_LATER = (Wait.WINDOW, Wait.PAUSE)


class Only(StrEnum):
    CREATE = "create"
    EXPIRE = "expire"


_LEFT_OUT = {
    None: (),
    Only.CREATE: (FindingKind.APPROVAL, FindingKind.WINDOW, FindingKind.HELD),
    Only.EXPIRE: (FindingKind.GAP, FindingKind.RESCUE, FindingKind.CANNOT_CREATE, FindingKind.CANNOT_MOVE),
}


def ready(db: Database, approved: bool = False) -> Server:
    """For a command that writes: the ledger exists, is of today's version, and has this database's OIDs."""
    server = schema.migrate(db, catalog.server(db), approved)
    sources.settle(db, server)
    return server


def not_owner(plan: TablePlan, server: Server) -> Finding | None:
    if not plan.observation or plan.observed.table.owned:
        return None
    owner = plan.observed.table.owner
    message = f"belongs to {owner}, so {server.role} cannot maintain it. Connect as its owner, or as a member."
    return Finding(FindingKind.NOT_OWNER, message)


def result_of(job: Job, server: Server, only: Only | None = None, unfinished: bool = False) -> TableResult:
    planned = PlannedTable.of(job.plan, server)
    found = [finding for finding in planned.findings if finding.kind not in _LEFT_OUT[only]]
    found += [replace(finding, table=planned.table, database=server.label) for finding in job.findings]
    done, missed = tuple(step for step in job.done.values() if step.id not in job.needless), tuple(job.missed)
    return TableResult(planned, tuple(found), done, missed, job.rows_moved, job.retries, unfinished)


@dataclass
class Run:
    db: Database
    target: Target
    control: Control
    approval: Approval = False
    only: Only | None = None
    ignore_window: bool = False

    def routine(self, chosen: Sequence[Pattern]) -> Result:
        """Plans and takes steps until nothing is left."""
        server = ready(self.db, self.approval is True)
        depth = replace(self._depth, scan_for=QUICK, most_scanned=_READ_TOGETHER)
        found = survey(self.db, self.target, chosen, depth, server=server, approval=self._brake_approval)
        jobs = self._jobs(list(found.plans.values()))
        self._retire(found.unmanaged)
        above = {one.match.name for one in found.above}

        def afterwards() -> None:
            self._take_up_new_tables(jobs, above, depth)
            self._take_up_the_rest(jobs)

        return self._carry_out(server, jobs, afterwards)

    def _jobs(self, plans: list[TablePlan]) -> list[Job]:
        self._adopt(self.db, plans)
        jobs = [Job(plan, self._plan_again, self._wants, self.approval) for plan in plans]
        for job in jobs:
            job.outdated = bool(job.plan.observation and job.plan.observed.default_rows.deferred)
        return jobs

    def saved(self, tables: Sequence[SavedTable]) -> tuple[Result, list[SavedTable]]:
        """Runs today's plan of each table where it is the saved one. Also returns the tables of this database."""
        identity = catalog.server(self.db).identity
        here = {table.table: table for table in tables if table.database_identity == identity}
        if not here:
            return Result(), []
        server, chosen = ready(self.db, self.approval is True), [_pattern(name) for name in here]
        found = survey(self.db, self.target, chosen, self._depth, server=server, approval=self.approval)
        plans = [plan for plan in found.plans.values() if str(plan.name) in here]
        changes = [saved_plan.difference(here[str(plan.name)], PlannedTable.of(plan, server)) for plan in plans]
        bookkeeping.enrol(self.db, plans)
        bookkeeping.adopt_policies(self.db, [plan for plan, change in zip(plans, changes, strict=True) if not change])
        jobs = [
            self._saved_job(plan, here[str(plan.name)], change) for plan, change in zip(plans, changes, strict=True)
        ]
        return self._carry_out(server, jobs), [here[str(plan.name)] for plan in plans]

    def _saved_job(self, plan: TablePlan, saved: SavedTable, change: str | None) -> Job:
        if change:
            message = f"the saved plan no longer holds, because {change}. Nothing was changed. Make a new plan."
            job = Job(plan, None, lambda step: False)
            job.findings.append(Finding(FindingKind.PLAN_CHANGED, message))
            return job
        return Job(plan, None, lambda step: not step.optional or saved_plan.names(saved, step), self.approval)

    @property
    def _depth(self) -> Depth:
        return Depth(scan_for=SLOW, analyze_for=self.control.analyze_for, ignore_window=self.ignore_window)

    def _retire(self, unmanaged: Sequence[Memory]) -> None:
        """Another policy file may serve the same database, and its tables are none of this one's business."""
        source = self.target.policy_file
        ours = (known for known in unmanaged if known.name_now and known.policy_file in (None, source))
        bookkeeping.retire(self.db, [known for known in ours if known.policy not in (None, RETIRED)], source)

    @property
    def _brake_approval(self) -> Approval:
        return False if self.only is Only.CREATE else self.approval

    def _wants(self, step: Step) -> bool:
        return not self.only or step.lane.creates == (self.only is Only.CREATE)

    def _adopt(self, db: Database, plans: Sequence[TablePlan]) -> None:
        bookkeeping.enrol(db, plans)
        bookkeeping.adopt_policies(db, plans)

    def _plan_again(self, db: Database, plan: TablePlan) -> TablePlan:
        assert isinstance(plan.name, Name)
        found = survey(db, self.target, [Pattern(plan.name)], self._depth, approval=self._brake_approval)
        catalog.require_primary(found.server)
        again = found.plans.get(plan.name)
        if not again or again.oid != plan.oid:
            raise LifecycleError("it was renamed, replaced or dropped during the run.")
        if not again.observation:
            raise LifecycleError(again.findings[-1].message)
        self._adopt(db, [again])
        return again

    def _take_up_new_tables(self, jobs: list[Job], above: Container[Name | str], depth: Depth) -> None:
        """A new range of ids needs its periods at once. Their jobs are added to `jobs`."""
        grown = [Pattern(job.plan.observed.table.name) for job in jobs if job.done and job.plan.name in above]
        if grown:
            found = survey(self.db, self.target, grown, depth, approval=self._brake_approval)
            known = {job.plan.name for job in jobs}
            jobs += (new := self._jobs([plan for plan in found.plans.values() if plan.name not in known]))
            self._dispatch(found.server, new)

    def _take_up_the_rest(self, jobs: Sequence[Job]) -> None:
        """Ids that are slow to read wait until now. And the steps may have made a table's statistics stale."""
        for job in jobs if self.only is not Only.CREATE else ():
            job.outdated |= bool(job.plan.observation and job.plan.observed.ids.slow and job.plan.observed.table.owned)
        unanalyzed = (job for job in jobs if job.done and not any(step.optional for step in job.plan.steps))
        changed = {job.plan.oid: job for job in unanalyzed if any(map(_may_change_rows, job.done.values()))}
        for oid, listed in catalog.partitions(self.db, changed if self.only is not Only.CREATE else (), True).items():
            changed[oid].outdated |= listed.stale_statistics
        Dispatcher(self.db, jobs, self.control).run()

    def _dispatch(self, server: Server, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if finding := not_owner(job.plan, server):
                job.findings.append(finding)
                job.steps.clear()
                job.outdated = False
        Dispatcher(self.db, jobs, self.control).run()

    def _carry_out(self, server: Server, jobs: list[Job], afterwards: Callable[[], None] = lambda: None) -> Result:
        try:
            self._dispatch(server, jobs)
            afterwards()
            return self._conclude(server, jobs)
        except LifecycleError as error:
            return Result(tuple(result_of(job, server, self.only) for job in jobs), (error,))

    def _conclude(self, server: Server, jobs: list[Job]) -> Result:
        results, conclusions = [], []
        for job in jobs:
            left = [step for step in job.plan.steps if not self._wants(step) and step.waits not in _UNTIL_LATER]
            results.append(result := result_of(job, server, self.only, unfinished=bool(left)))
            with_another_run = any(f.kind is FindingKind.POSTPONED and not f.attention for f in job.findings)
            whole = all(step.optional for step in left) and not with_another_run
            removals = (step for step in job.plan.steps if step.removes and step.lane is Lane.EXPIRY)
            undone = any(step.id not in job.done for step in removals)
            conclusions.append(Conclusion(job.plan, [f for f in result.findings if f.attention], whole, undone))
        if conclusions:
            bookkeeping.conclude(self.db, conclusions, self.target.policy_file)
        listed = {str(plan.name) for plan in shown([job.plan for job in jobs])}
        return Result(tuple(result for result in results if result.plan.table in listed))


def _may_change_rows(step: Step) -> bool:
    return bool(step.moves) if step.lane is Lane.CREATION else not (step.size and step.size.empty)


def _pattern(name: str) -> Pattern:
    try:
        return Pattern.parse(name)
    except ValueError as problem:
        raise LifecycleError(f"the saved plan is damaged: {problem}") from None
