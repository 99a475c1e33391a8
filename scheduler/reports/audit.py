"""The retention audit: policy, catalog and history, compared. It only reads."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from scheduler.db.connection import Database
from scheduler.errors import LifecycleError
from scheduler.ledger.evidence import Chain, Evidence, Removal, Totals
from scheduler.model import verdict
from scheduler.model.bounds import END
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Hold, Pause
from scheduler.model.step import Action, Wait
from scheduler.model.tree import Kind
from scheduler.model.verdict import Verdict
from scheduler.policy.fields import difference
from scheduler.policy.schedule import Schedule
from scheduler.reports import ages, archive_life, promise, timeline
from scheduler.reports.archive_life import Shelf
from scheduler.reports.examination import Examination, Examined, with_advice
from scheduler.reports.past import Acknowledgement
from scheduler.reports.timeline import Stretch
from scheduler.retention.age import drops_at, expires_at
from scheduler.retention.holds import hold_on, pause_on

LATEST = 12
_NOT_ABOUT_RETENTION = (
    *(FindingKind.MISSING, FindingKind.LAST_RUN, FindingKind.SILENT, FindingKind.RESCUE, FindingKind.PUBLISHED),
    *(FindingKind.CANNOT_CREATE, FindingKind.CANNOT_MOVE, FindingKind.CANNOT_COMPRESS, FindingKind.MISSING_TEMPLATE),
    *(FindingKind.WINDOW, FindingKind.DETACHED, FindingKind.RESTORABLE, FindingKind.FOREIGN, FindingKind.GAP),
    *(FindingKind.RUNWAY, FindingKind.SIBLINGS, FindingKind.CANNOT_RETIER, FindingKind.CANNOT_CALL),
)


class Change(NamedTuple):
    at: datetime
    action: str
    partition: str | None
    reason: str
    role: str


@dataclass
class TableAudit:
    database: str
    table: str
    policy: dict[str, str] | None = None
    """None for a table that has a history and no policy any more."""
    promise: str | None = None
    zone: tzinfo = UTC
    findings: list[Finding] = field(default_factory=list)
    cutoff: datetime | None = None
    oldest: datetime | None = None
    oldest_is_exact: bool = False
    next_expiry: tuple[str, datetime] | None = None
    position: int | None = None
    """How far the ids have got."""
    partitions: int = 0
    bytes: int = 0
    holds: list[Hold] = field(default_factory=list)
    detached: list[tuple[str, datetime | None]] = field(default_factory=list)
    """Each table, and when it is dropped."""
    pause: Pause | None = None
    acknowledgements: list[Acknowledgement] = field(default_factory=list)
    notes: list[Change] = field(default_factory=list)
    totals: list[Totals] = field(default_factory=list)
    latest: list[Removal] = field(default_factory=list)
    archived: Shelf | None = None
    """The archives that are in their store, by the history."""
    gone: Shelf | None = None
    """Those that were removed."""
    next_archive_removal: tuple[str, datetime] | None = None
    chain: Chain | None = None
    timeline: list[Stretch] = field(default_factory=list)

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.attention]

    @property
    def verdict(self) -> Verdict | None:
        """None for an unmanaged table, unless its history shows a fault."""
        return verdict.of_table(self.findings) if self.policy or self.problems else None

    @property
    def removals(self) -> int:
        """How many the JSON and CSV reports list."""
        return sum(totals.partitions for totals in self.totals)

    @property
    def removed(self) -> dict[str, int]:
        drops = [totals for totals in self.totals if totals.action in (Action.DROP, Action.TRUNCATE)]
        return {
            "dropped": sum(totals.partitions for totals in drops if totals.action == Action.DROP),
            "detached": sum(totals.partitions for totals in self.totals if totals.action == Action.DETACH),
            "bytes": sum(totals.bytes for totals in drops),
            "rows": sum(totals.rows for totals in drops),
            "rows_estimated": any(totals.rows_estimated for totals in drops),
        }


@dataclass
class Audit:
    database: str
    role: str
    now: datetime
    tables: list[TableAudit]
    without_policy: list[str]
    notices: list[Finding]
    evidence: Evidence | None = field(repr=False, compare=False)
    place: tuple[str, datetime] = field(repr=False)

    def removals(self) -> Iterator[Removal]:
        """Every one, read from the database as you iterate."""
        if self.evidence:
            with self.evidence.db.another() as db:  # An earlier reading may be unfinished.
                yield from replace(self.evidence, db=db).removals()


@dataclass(frozen=True)
class AuditReport:
    databases: list[Audit]
    errors: tuple[LifecycleError, ...] = ()
    """One for each database that could not be read, where others could."""
    since: datetime | None = None
    until: datetime | None = None

    @property
    def tables(self) -> list[TableAudit]:
        return [table for audit in self.databases for table in audit.tables]

    @property
    def findings(self) -> list[Finding]:
        return [replace(f, table=t.table, database=t.database) for t in self.tables for f in t.findings]

    @property
    def verdict(self) -> Verdict:
        return verdict.of_all((table.verdict for table in self.tables), self.errors)

    @property
    def ok(self) -> bool:
        return self.verdict is Verdict.MET


def read(db: Database, examination: Examination, schedule: Schedule) -> Audit:
    evidence, tables = examination.evidence, []
    plans = (one.plan for one in examination.tables if one.plan and one.plan.observation)
    oldest = ages.oldest(db, [plan for plan in plans if not plan.policy.by_ids])
    latest = evidence.latest_removals(LATEST) if evidence else {}
    for examined in examination.tables:
        table = _table(db.label, examined, schedule)
        table.latest = latest.get(examined.chain.id, []) if examined.chain else []
        if examined.plan and examined.plan.observation and examined.plan.oid in oldest:
            table.oldest, table.oldest_is_exact = oldest[examined.plan.oid]
        if table.verdict or (table.chain and table.chain.length) or examined.memory.name_now:
            tables.append(table)
    tables.sort(key=lambda table: ([*Verdict, None].index(table.verdict), table.table))
    loose, server = examination.without_policy, examination.server
    return Audit(db.label, server.role, examination.now, tables, loose, examination.notices, evidence, server.place)


def with_each_removal_once(audits: Sequence[Audit]) -> list[Audit]:
    """Where two connection strings lead to one database, the first that reads a table's removals lists them."""
    listed: dict[tuple[str, datetime], set[int] | None] = {}
    for audit in audits:
        if evidence := audit.evidence:
            if (known := listed.get(audit.place, set())) is None:
                audit.evidence = None
            elif evidence.ids is None:
                listed[audit.place] = None
            else:
                audit.evidence = replace(evidence, ids=[own for own in evidence.ids if own not in known])
                listed[audit.place] = known | set(evidence.ids)
    return list(audits)


def _table(database: str, examined: Examined, schedule: Schedule) -> TableAudit:
    findings = [finding for finding in with_advice(examined) if finding.kind not in _NOT_ABOUT_RETENTION]
    waiting = [step for step in examined.plan.steps if step.waits is Wait.APPROVAL] if examined.plan else []
    if waiting and not any(step.removes for step in waiting):
        findings = [finding for finding in findings if finding.kind is not FindingKind.APPROVAL]
    table = TableAudit(database, examined.name, findings=findings, holds=examined.holds, totals=examined.totals)
    table.chain, table.acknowledgements = examined.chain, examined.acknowledgements
    table.notes = [Change(note.at, note.action, note.partition, note.reason, note.role) for note in examined.notes]
    table.archived = Shelf.of([one.archive for one in examined.archives if not one.removed_at])
    table.gone = Shelf.of([one.archive for one in examined.archives if one.removed_at])
    if not (plan := examined.plan):
        return table
    policy = plan.policy
    table.policy, table.zone, table.cutoff = policy.settings, policy.timezone, policy.cutoff(plan.now)
    table.promise = promise.in_words(plan, schedule)
    if not (observed := plan.observation):
        return table
    table.next_expiry, table.pause = None if policy.by_ids else _next_expiry(plan), pause_on(observed, plan.now)
    table.next_archive_removal = archive_life.next_removal(plan, examined.archives)
    table.position = observed.ids.position
    table.partitions = len(observed.partitions)
    table.bytes = observed.default_rows.bytes + sum(size.bytes for size in observed.sizes.values())
    for tracked in plan.memory.tracked:
        if partition := observed.detached.get(tracked.oid):
            when = drops_at(policy, partition, tracked)
            table.detached.append((plan.label(partition.name), None if when == END else when))
    if plan.memory.policy not in (None, policy.recorded):
        change = f"not yet applied by a run: {difference(json.loads(plan.memory.policy or '{}'), policy.settings)}"
        table.notes.append(Change(plan.now, Action.POLICY, None, change, "the policy file"))
    bounds = [bound for t in table.totals if t.action == Action.DROP for bound in (t.lower, t.upper) if bound]
    stored = [(a.lower, a.upper) for a, _, dropped, removed, _ in examined.archives if dropped and not removed]
    table.timeline = timeline.stretches(plan, examined.overdue, (min(bounds), max(bounds)) if bounds else None, stored)
    return table


def _next_expiry(plan: TablePlan) -> tuple[str, datetime] | None:
    observed, policy = plan.observed, plan.policy
    free = (p for p in observed.partitions if p.kind is not Kind.FOREIGN and not hold_on(observed, p, plan.now))
    first = next(free, None)
    dates = [(expires_at(policy, first), first.name)] if first else []
    for tracked in observed.memory.tracked:
        if (partition := observed.detached.get(tracked.oid)) and not hold_on(observed, partition, plan.now):
            dates.append((drops_at(policy, partition, tracked), partition.name))
    when, name = min(dates, default=(END, observed.table.name))
    return None if when == END else (plan.label(name), when)
