"""The health of each table, from its plan. It needs no running service."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from scheduler import text
from scheduler.maintenance.survey import survey
from scheduler.planning.creation import runway_end
from scheduler.planning.periods import END
from scheduler.planning.plan import Finding, Plan
from scheduler.policy.model import Policy
from scheduler.policy.names import Pattern
from scheduler.policy.schedule import Schedule
from scheduler.postgres.connection import Database
from scheduler.reports import lateness, timeline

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


def worst_first(statuses: list[Status]) -> list[Status]:
    return sorted(
        statuses, key=lambda status: (not status.needs_attention, status.runway // timedelta(minutes=1), status.table)
    )


def read(
    db: Database,
    policies: Sequence[Policy],
    schedule: Schedule,
    chosen: Sequence[Pattern] = (),
    at: datetime | None = None,
) -> list[Status]:
    found = survey(db, policies, chosen, at=at, all_sizes=True, seconds=5)
    return [_status(found.database, plan, schedule) for plan in found.plans]


def _status(database: str, plan: Plan, schedule: Schedule) -> Status:
    status = Status(database, str(plan.name), plan.now, plan.memory.last_success, list(plan.findings))
    if not (snapshot := plan.snapshot):
        return status
    missing, overdue, rows = (lateness.missing(plan, schedule), lateness.overdue(plan, schedule), snapshot.default_rows)
    status.covered_until, status.has_default = runway_end(snapshot, plan.now), bool(snapshot.table.default)
    status.partitions = len(snapshot.partitions)
    status.bytes = rows.bytes + sum(size.bytes for oid, size in snapshot.sizes.items() if oid not in snapshot.detached)
    status.default_rows = rows.count if status.has_default and not rows.unreadable else None
    status.missing, status.overdue, status.held = len(missing), len(overdue), len(plan.held)
    status.detached = [plan.label(partition.name) for partition in snapshot.detached.values()]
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
        status.findings.insert(0, Finding("missing", message))
    if overdue:
        names = text.some([plan.label(step.partition.name) for step in overdue], 3)
        status.findings.append(Finding("overdue", f"{text.plural(len(overdue), 'partition')} past expiry: {names}"))
    if status.detached:
        status.findings.append(Finding("detached", f"detached, and still on disk: {text.some(status.detached)}", False))
    status.findings += _from_last_run(plan, schedule)
    return status


def _from_last_run(plan: Plan, schedule: Schedule) -> list[Finding]:
    known, findings = plan.memory, []
    if known.attention and not plan.problems and any(not step.waits for step in plan.steps):
        findings.append(Finding("last-run", f"in the last run, {known.attention}"))
    if known.last_run and plan.now - known.last_run > max(_SILENCE, 2 * lateness.allowance(plan, schedule)):
        findings.append(
            Finding("silent", f"the last run was {text.span(plan.now - known.last_run)} ago. Is the service running?")
        )
    return findings
