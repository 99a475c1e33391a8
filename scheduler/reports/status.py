"""The health of each table, from its plan. It needs no running service."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from scheduler import text
from scheduler.db.connection import Database
from scheduler.engine.observe import Depth, survey
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError
from scheduler.model.bounds import END
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.plan import TablePlan
from scheduler.policy.names import Pattern
from scheduler.policy.schedule import Schedule
from scheduler.reports import lateness, timeline
from scheduler.schemes.time_ranges import runway_end

_SILENCE = timedelta(hours=25)


@dataclass
class Status:
    database: str
    table: str
    now: datetime
    last_success: datetime | None
    findings: list[Finding]
    covered_until: datetime | None = None
    """None when the table cannot be managed."""
    has_default: bool = False
    partitions: int = 0
    bytes: int = 0
    default_rows: int | None = None
    missing: int = 0
    overdue: int = 0
    held: int = 0
    detached: list[str] = field(default_factory=list)
    timeline: str = ""

    @property
    def needs_attention(self) -> bool:
        return any(finding.attention for finding in self.findings)

    @property
    def runway(self) -> timedelta:
        return self.covered_until - self.now if self.covered_until else timedelta()


@dataclass(frozen=True)
class StatusReport:
    tables: list[Status]
    errors: tuple[LifecycleError, ...] = ()
    """One for each database that could not be read, where others could."""

    @property
    def findings(self) -> list[Finding]:
        return [replace(f, table=one.table, database=one.database) for one in self.tables for f in one.findings]

    @property
    def ok(self) -> bool:
        return not self.errors and not any(one.needs_attention for one in self.tables)


def worst_first(statuses: list[Status]) -> list[Status]:
    return sorted(
        statuses, key=lambda status: (not status.needs_attention, status.runway // timedelta(minutes=1), status.table)
    )


def read(
    db: Database,
    target: Target,
    schedule: Schedule,
    chosen: Sequence[Pattern] = (),
    at: datetime | None = None,
) -> list[Status]:
    found = survey(db, target, chosen, Depth(scan_for=5, everything=True), at=at)
    return [_status(db.label, plan, schedule) for plan in found.plans.values()]


def _status(database: str, plan: TablePlan, schedule: Schedule) -> Status:
    status = Status(database, str(plan.name), plan.now, plan.memory.last_success, list(plan.findings))
    if not (observed := plan.observation):
        return status
    missing, overdue, rows = (lateness.missing(plan, schedule), lateness.overdue(plan, schedule), observed.default_rows)
    status.covered_until, status.has_default = runway_end(observed, plan.now), bool(observed.table.default)
    status.partitions = len(observed.partitions)
    status.bytes = rows.bytes + sum(size.bytes for oid, size in observed.sizes.items() if oid not in observed.detached)
    status.default_rows = rows.count if status.has_default and not rows.unreadable else None
    status.missing, status.overdue, status.held = len(missing), len(overdue), len(plan.held)
    status.detached = [plan.label(partition.name) for partition in observed.detached.values()]
    status.timeline = timeline.as_text(timeline.stretches(plan, overdue), 8)
    if missing:
        fate = "go to the default partition" if status.has_default else "fail"
        when = (
            "now"
            if status.covered_until <= plan.now
            else f"from {text.moment(status.covered_until, plan.policy.timezone)}"
        )
        outlook = "" if status.covered_until == END else f" Inserts {fate} {when}."
        message = f"{text.plural(len(missing), 'partition')} missing.{outlook} Run: lifecycle run-now"
        status.findings.insert(0, Finding(FindingKind.MISSING, message))
    if overdue:
        names = text.some([step.label or "" for step in overdue], 3)
        status.findings.append(
            Finding(FindingKind.OVERDUE, f"{text.plural(len(overdue), 'partition')} past expiry: {names}")
        )
    if status.detached:
        status.findings.append(
            Finding(FindingKind.DETACHED, f"detached, and still on disk: {text.some(status.detached)}", False)
        )
    status.findings += _from_last_run(plan, schedule)
    return status


def _from_last_run(plan: TablePlan, schedule: Schedule) -> list[Finding]:
    known, findings = plan.memory, []
    if known.attention and not plan.problems and any(not step.waits for step in plan.steps):
        findings.append(Finding(FindingKind.LAST_RUN, f"in the last run, {known.attention}"))
    if known.last_run and plan.now - known.last_run > max(_SILENCE, 2 * lateness.allowance(plan, schedule)):
        findings.append(
            Finding(
                FindingKind.SILENT,
                f"the last run was {text.span(plan.now - known.last_run)} ago. Is the service running?",
            )
        )
    return findings
