"""One run: survey each database, take the steps, and note how it went."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event
from typing import TypeVar

from scheduler.errors import LifecycleError
from scheduler.ledger import schema
from scheduler.maintenance import bookkeeping, statistics
from scheduler.maintenance.dispatch import Dispatcher
from scheduler.maintenance.job import Job
from scheduler.maintenance.survey import Survey, survey
from scheduler.planning.brake import Approval
from scheduler.planning.plan import Finding, Plan, Step
from scheduler.policy.model import Policy
from scheduler.policy.names import Name, Pattern
from scheduler.postgres import catalog
from scheduler.postgres.connection import QUICK, SLOW, Database

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    chosen: Sequence[Pattern] = ()
    only: str | None = None
    """`create` or `expire`."""
    approved: Approval = False
    analyze_budget: float = 0.2
    analyze_each: float = 10
    stop: Event = field(default_factory=Event)
    hurry: Event = field(default_factory=Event)
    """Set to end the retries early, because another run is due."""
    on_progress: Callable[[str, int, int], None] = lambda database, done, total: None

    def wants(self, step: Step) -> bool:
        return not self.only or (step.action == "create") == (self.only == "create")


@dataclass
class Result:
    database: str
    jobs: list[Job] = field(default_factory=list)
    changes: dict[str, str | None] = field(default_factory=dict)
    """Tables that started needing attention, with the reason, or that stopped."""
    unfinished: list[Plan] = field(default_factory=list)
    """Tables with work that `only` left out."""
    error: LifecycleError | None = None
    seconds: float = 0


def findings_of(job: Job, options: Options) -> list[Finding]:
    left_out = {"create": ("approval", "window", "held"), "expire": ("rescue", "cannot-create")}
    return [f for f in job.plan.findings if f.kind not in left_out.get(options.only or "", ())] + job.findings


def in_each(groups: Mapping[str, Sequence[Policy]], work: Callable[[str, Sequence[Policy]], T]) -> list[T]:
    """Works on the databases side by side, so that one that is down holds up no other."""
    if len(groups) == 1:
        return [work(*group) for group in groups.items()]
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(work, groups, groups.values()))


def run(dsn: str, policies: Sequence[Policy], options: Options) -> Result:
    with Database(dsn, options.stop) as db:
        result, began = Result(db.label), time.monotonic()
        try:
            _run(db, policies, options, result)
        except LifecycleError as error:
            result.error = error
        result.seconds = time.monotonic() - began
        return result


def prepared(
    db: Database,
    policies: Sequence[Policy],
    chosen: Sequence[Pattern],
    approved: Approval = False,
    thorough: bool = False,
) -> Survey:
    """A survey for a command that writes: the ledger exists, and has each table."""
    host = schema.migrate(db, catalog.server(db))
    found = survey(
        db, policies, chosen, host=host, approved=approved, thorough=thorough, seconds=SLOW if thorough else QUICK
    )
    bookkeeping.enrol(db, found.plans)
    return found


def one_table(db: Database, policies: Sequence[Policy], name: Name) -> tuple[Survey, Plan]:
    """For the commands that add partitions to one table."""
    found = prepared(db, policies, [Pattern(name)], thorough=True)
    if not found.plans:
        raise LifecycleError(f"{name}: is not a partitioned table. Check its name.")
    plan = found.plans[0]
    if not plan.snapshot or plan.state.table.partman:
        raise LifecycleError(f"{name}: {plan.findings[-1].message}")
    return found, plan


def _run(db: Database, policies: Sequence[Policy], options: Options, result: Result) -> None:
    approved = options.approved if options.only != "create" else False

    def look_again(connection: Database, plan: Plan) -> tuple[Survey, Plan]:
        assert isinstance(plan.name, Name)
        again = survey(connection, [plan.policy], [Pattern(plan.name)], approved=approved)
        again.host.require_primary(connection)
        if [other.oid for other in again.plans] != [plan.oid]:
            raise LifecycleError("it was renamed, replaced or dropped during the run.")
        bookkeeping.enrol(connection, again.plans)
        return again, again.plans[0]

    found = prepared(db, policies, options.chosen, approved=approved)
    bookkeeping.adopt_policies(db, found.plans, approved)
    jobs = result.jobs = [Job(found, plan, options.wants, look_again) for plan in found.plans]
    for job in jobs:
        if job.plan.snapshot and not job.plan.state.table.owned:
            owner = job.plan.state.table.owner
            message = (
                f"belongs to {owner}, so {found.host.role} cannot maintain it. Connect as its owner, or as a member."
            )
            job.findings.append(Finding("not-owner", message))
            job.steps.clear()
    busy = [job for job in jobs if job.steps]
    total = sum(len(job.steps) for job in busy)
    Dispatcher(db, busy, options.hurry, lambda taken: options.on_progress(db.label, taken, total)).run()
    stale = statistics.due(db, [job.plan for job in jobs]) if options.only != "expire" else []
    if not options.only:
        statistics.analyze(db, stale, found.host.version, options.analyze_budget, options.analyze_each)
    outcomes, unanalyzed = [], {plan.oid for plan in stale}
    for job in jobs:
        findings = findings_of(job, options)
        left = [step for step in job.plan.steps if not options.wants(step) and step.waits != "window"]
        if left or (options.only and job.plan.oid in unanalyzed):
            result.unfinished.append(job.plan)
        whole = not left and all(finding.attention for finding in job.findings)
        outcomes.append((job.plan, [finding for finding in findings if finding.attention], whole))
    changes = bookkeeping.conclude(db, outcomes) if outcomes else {}
    result.changes = {str(j.plan.name): changes[j.plan.memory.id] for j in jobs if j.plan.memory.id in changes}
