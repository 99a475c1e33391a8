"""The health of each table. It needs no running service."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from scheduler.errors import LifecycleError
from scheduler.model import verdict
from scheduler.model.finding import Finding
from scheduler.model.plan import shown
from scheduler.model.remembered import RETIRED, Pause
from scheduler.model.verdict import Verdict
from scheduler.reports import timeline
from scheduler.reports.examination import Examination, Examined, with_advice
from scheduler.reports.past import Acknowledgement
from scheduler.retention.holds import pause_on
from scheduler.schemes import id_ranges
from scheduler.schemes.time_ranges import runway_end

_RECENT = timedelta(days=30)


@dataclass
class Status:
    database: str
    table: str
    now: datetime
    last_success: datetime | None
    findings: list[Finding]
    ledger_id: int | None = None
    acknowledgements: list[Acknowledgement] = field(default_factory=list)
    pause: Pause | None = None
    covered_until: datetime | None = None
    """None when the table cannot be managed. For ids it is at their recent rate, and None until that is known."""
    position: int | None = None
    """How far the ids have got."""
    runway_ids: int | None = None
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
    def verdict(self) -> Verdict:
        return verdict.of_table(self.findings)

    @property
    def needs_attention(self) -> bool:
        return self.verdict is not Verdict.MET

    @property
    def runway(self) -> timedelta:
        return self.covered_until - self.now if self.covered_until else timedelta()


@dataclass(frozen=True)
class StatusReport:
    tables: list[Status]
    """Worst first."""
    errors: tuple[LifecycleError, ...] = ()
    """One for each database that could not be read, where others could."""
    notices: list[Finding] = field(default_factory=list)
    """Of whole databases, and of tables whose policy was removed."""
    thorough: bool = False

    @property
    def findings(self) -> list[Finding]:
        return [replace(f, table=one.table, database=one.database) for one in self.tables for f in one.findings]

    @property
    def verdict(self) -> Verdict:
        return verdict.of_all((one.verdict for one in self.tables), self.errors)

    @property
    def ok(self) -> bool:
        return self.verdict is Verdict.MET


def report(
    examinations: list[Examination], errors: tuple[LifecycleError, ...], policy_file: str, thorough: bool
) -> StatusReport:
    statuses, notices = [], []
    for examination in examinations:
        database = examination.server.label
        notices += [replace(notice, database=database) for notice in examination.notices]
        listed = {plan.name for plan in shown([table.plan for table in examination.tables if table.plan])}
        for table in examination.tables:
            if table.plan and table.plan.name not in listed and not table.findings:
                continue
            if not table.plan and not _was_ours(table, policy_file):
                continue
            if table.plan or any(finding.attention for finding in table.findings):
                statuses.append(_status(database, table, examination.now))
            elif table.memory.name_now:
                notices += [replace(notice, table=table.name, database=database) for notice in table.findings]
    statuses.sort(key=lambda one: (list(Verdict).index(one.verdict), one.runway // timedelta(minutes=1), one.table))
    return StatusReport(statuses, errors, notices, thorough)


def _was_ours(table: Examined, policy_file: str) -> bool:
    """Another policy file may serve the same database."""
    known = table.memory
    if known.policy is None:  # No run has served it, but it may have had a hold.
        return any(finding.attention for finding in table.findings)
    return known.policy == RETIRED or known.policy_file in (None, policy_file)


def _status(database: str, table: Examined, now: datetime) -> Status:
    recent = [one.as_notice() for one in table.acknowledgements if now - one.at < _RECENT]
    known, plan = table.memory, table.plan
    status = Status(database, table.name, now, known.last_success, with_advice(table) + recent, known.id)
    status.acknowledgements = table.acknowledgements
    if not plan or not (observed := plan.observation):
        return status
    rows = observed.default_rows
    status.pause = pause_on(observed, now)
    status.has_default = bool(observed.table.default)
    if plan.policy.by_ids:
        status.covered_until = id_ranges.runway_end(plan.policy, observed, now)
        status.position, status.runway_ids = observed.ids.position, id_ranges.runway(plan.policy, observed)
    else:
        status.covered_until = runway_end(observed, now)
    status.partitions = len(observed.partitions)
    status.bytes = rows.bytes + sum(size.bytes for oid, size in observed.sizes.items() if oid not in observed.detached)
    status.default_rows = rows.count if status.has_default and not rows.unreadable else None
    status.missing, status.overdue, status.held = len(table.missing), len(table.overdue), len(plan.held)
    status.detached = [plan.label(partition.name) for partition in observed.detached.values()]
    status.timeline = timeline.as_text(timeline.stretches(plan, table.overdue), 8)
    return status
