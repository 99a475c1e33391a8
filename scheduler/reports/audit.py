"""The retention audit: policy, catalog and history, compared. It only reads."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, tzinfo

from scheduler import text
from scheduler.db import shards
from scheduler.db.connection import SLOW, Database
from scheduler.engine.observe import Depth, survey
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError
from scheduler.ledger.evidence import Chain, Evidence, Note, Removal, Totals
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Hold
from scheduler.model.step import Action
from scheduler.policy.durations import parse_duration
from scheduler.policy.fields import difference
from scheduler.policy.names import Pattern
from scheduler.policy.schedule import Schedule
from scheduler.reports import compliance, lateness, tampering, timeline
from scheduler.reports.tampering import Head
from scheduler.reports.timeline import Stretch
from scheduler.retention.age import drops_at
from scheduler.retention.holds import holds_of

LATEST = 12


@dataclass
class TableAudit:
    database: str
    table: str
    policy: dict[str, str] | None = None
    """None for a table that has a history and no policy any more."""
    zone: tzinfo = UTC
    findings: list[Finding] = field(default_factory=list)
    cutoff: datetime | None = None
    oldest: datetime | None = None
    oldest_is_exact: bool = False
    next_expiry: tuple[str, datetime] | None = None
    partitions: int = 0
    bytes: int = 0
    holds: list[Hold] = field(default_factory=list)
    detached: list[tuple[str, datetime | None]] = field(default_factory=list)
    """Each table, and when it is dropped."""
    notes: list[Note] = field(default_factory=list)
    totals: list[Totals] = field(default_factory=list)
    latest: list[Removal] = field(default_factory=list)
    chain: Chain | None = None
    timeline: list[Stretch] = field(default_factory=list)

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.attention]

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
    evidence: Evidence | None = field(repr=False, compare=False)

    def removals(self) -> Iterator[Removal]:
        """Every one, read from the database as you iterate."""
        if self.evidence:
            with self.evidence.db:
                yield from self.evidence.removals()


@dataclass(frozen=True)
class AuditReport:
    databases: list[Audit]
    errors: tuple[LifecycleError, ...] = ()
    """One for each database that could not be read, where others could."""

    @property
    def tables(self) -> list[TableAudit]:
        return [table for audit in self.databases for table in audit.tables]

    @property
    def findings(self) -> list[Finding]:
        return [replace(f, table=t.table, database=t.database) for t in self.tables for f in t.findings]

    @property
    def ok(self) -> bool:
        return not self.errors and not any(table.problems for table in self.tables)


def read(
    db: Database,
    target: Target,
    schedule: Schedule,
    chosen: Sequence[Pattern] = (),
    since: datetime | None = None,
    at: datetime | None = None,
    earlier: Sequence[Head] = (),
) -> Audit:
    found = survey(db, target, chosen, Depth(scan_for=SLOW, everything=True), at=at)
    plans, sources = list(found.plans.values()), found.ledger.sources
    ids = [plan.memory.id for plan in plans if plan.memory.id] if chosen else None
    evidence = Evidence(db, ids, since or BEGINNING, sources) if sources else None
    managed = [plan for plan in plans if plan.observation]
    oldest = compliance.read_oldest(db, managed)
    orphans = shards.awaiting_cleanup(db, [plan.observed.table for plan in managed])
    totals = evidence.totals() if evidence else {}
    tables = [
        _table(db.label, plan, schedule, oldest, orphans.get(plan.oid, []), totals.get(plan.memory.id or 0, []))
        for plan in plans
    ]
    by_id = {plan.memory.id: table for plan, table in zip(plans, tables, strict=True) if plan.memory.id}

    def section(table_id: int, name: str) -> TableAudit:
        """Also for a table that has a history and no policy, or whose ledger is gone."""
        if table_id not in by_id:
            unlinked = [table for table in tables if table.table == name and not table.chain]
            if not unlinked:
                tables.append(TableAudit(db.label, name))
            by_id[table_id] = unlinked[0] if unlinked else tables[-1]
        return by_id[table_id]

    chains = evidence.chains() if evidence else []
    notes, latest = (evidence.notes(), evidence.latest_removals(LATEST)) if evidence else ({}, {})
    for chain in chains:
        if chain.length or chain.id in by_id:
            table = section(chain.id, chain.table)
            table.chain, table.totals, table.latest = (chain, totals.get(chain.id, []), latest.get(chain.id, []))
            table.notes[:0] = notes.get(chain.id, [])
            table.findings += _from_history(table)
    earlier = [head for head in earlier if ids is None or head.id in ids or any(t.table == head.table for t in tables)]
    for table_id, name, finding in tampering.alterations(chains, earlier, evidence):
        section(table_id, name).findings.append(finding)
    tables.sort(key=lambda table: (not table.problems, table.table))
    loose = [] if chosen else [str(table.name) for table in found.without_policy]
    return Audit(db.label, found.server.role, at or found.server.now, tables, loose, evidence)


def _table(
    database: str,
    plan: TablePlan,
    schedule: Schedule,
    oldest: compliance.Oldest,
    orphans: list[str],
    totals: list[Totals],
) -> TableAudit:
    policy, overdue = plan.policy, lateness.overdue(plan, schedule)
    table = TableAudit(database, str(plan.name), policy.settings, policy.timezone, cutoff=policy.cutoff(plan.now))
    table.findings += compliance.findings(plan, overdue, oldest, orphans)
    if not (observed := plan.observation):
        return table
    table.oldest, table.oldest_is_exact = compliance.oldest_data(plan, oldest)
    table.next_expiry, table.holds = compliance.next_expiry(plan), holds_of(observed, plan.now)
    table.partitions = len(observed.partitions)
    table.bytes = observed.default_rows.bytes + sum(size.bytes for size in observed.sizes.values())
    for tracked in plan.memory.tracked:
        if partition := observed.detached.get(tracked.oid):
            when = drops_at(policy, partition, tracked)
            table.detached.append((plan.label(partition.name), None if when == END else when))
        if tracked.has_vanished:
            table.findings.append(
                Finding(FindingKind.VANISHED, f"{plan.label(tracked.name)} {tracked.how_it_left}, with no record.")
            )
    if plan.memory.policy not in (None, policy.recorded):
        change = difference(json.loads(plan.memory.policy or "{}"), policy.settings)
        table.notes.append(
            Note(plan.now, Action.POLICY, None, f"not yet applied by a run: {change}", "the policy file")
        )
    bounds = [bound for t in totals if t.action == Action.DROP for bound in (t.lower, t.upper) if bound]
    table.timeline = timeline.stretches(plan, overdue, (min(bounds), max(bounds)) if bounds else None)
    return table


def _from_history(table: TableAudit) -> Iterator[Finding]:
    for note in table.notes:
        if note.action == Action.VANISH:
            noticed = text.moment(note.at, table.zone)
            yield Finding(
                FindingKind.VANISHED, f"{note.partition} {note.reason}, with no record. A run noticed on {noticed}."
            )
    for totals in table.totals:
        if (
            totals.action == Action.DROP
            and totals.youngest is not None
            and totals.youngest < _least_retained(totals.policy)
        ):
            age = text.span(max(totals.youngest, timedelta()))
            yield Finding(
                FindingKind.EARLY,
                f"a partition was dropped {age} after its upper bound, sooner than its policy allowed.",
            )


def _least_retained(policy: str | None) -> timedelta:
    """The shortest that a recorded `retain` can be, over all months and clock changes."""
    try:
        retain = parse_duration(json.loads(policy or "")["retain"])
    except (ValueError, KeyError, TypeError):
        return timedelta.min
    short_month = timedelta(days=3 if retain.months else 0)
    clock_change = timedelta(hours=2 if retain.months or retain.days else 0)
    return retain.typical - short_month - clock_change
