"""Every finding on every table of one database. `status`, the audit and the metrics are views of this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from scheduler import text
from scheduler.db import catalog, cron_jobs, shards
from scheduler.db.connection import Database
from scheduler.engine.observe import Depth, Survey, survey
from scheduler.engine.targets import Target
from scheduler.errors import Rejected
from scheduler.ledger import memory
from scheduler.ledger.evidence import Archived, Chain, Evidence, Note, Totals
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Server
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import RETIRED, Hold, Memory
from scheduler.model.step import Action, Step
from scheduler.model.tree import Kind
from scheduler.policy.names import Pattern
from scheduler.policy.schedule import Schedule
from scheduler.reports import (
    ages,
    archive_life,
    flat_tables,
    hold_replay,
    lateness,
    past,
    standing,
    tampering,
    unmanaged,
)
from scheduler.reports.past import Acknowledgement
from scheduler.reports.tampering import Head
from scheduler.retention.holds import holds_of, reach


@dataclass(frozen=True)
class Extent:
    """How much is examined."""

    at: datetime | None = None
    scan_for: float = 5
    """Seconds allowed for each scan of a partition."""
    thorough: bool = False
    """The whole history is read, and the archives are looked for."""
    archives: bool = True
    since: datetime = BEGINNING
    until: datetime = END
    earlier: Sequence[Head] = ()


@dataclass
class Examined:
    name: str
    memory: Memory
    plan: TablePlan | None = None
    """None for a table that has a history and no policy."""
    findings: list[Finding] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    missing: list[Step] = field(default_factory=list)
    overdue: list[Step] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    totals: list[Totals] = field(default_factory=list)
    archives: list[Archived] = field(default_factory=list)
    chain: Chain | None = None

    @property
    def acknowledgements(self) -> list[Acknowledgement]:
        return [Acknowledgement.of(note) for note in self.notes if note.action == Action.ACK]

    def is_served(self, policy_file: str) -> bool:
        """By the runs of this file, or by those of another that had it at its last run."""
        if self.plan:
            return bool(self.plan.observation)
        known = self.memory
        has_policy = known.policy not in (None, RETIRED) and known.policy_file not in (None, policy_file)
        return has_policy and bool(known.name_now) and not known.renamed_to

    @cached_property
    def relations(self) -> tuple[int, ...]:
        """A hold on any of these reaches it."""
        reached = reach(self.plan.observed.table) if self.plan and self.plan.observation else None
        return reached.by_range + reached.whole if reached else ()

    def is_reached_by(self, hold: Note) -> bool:
        return hold.table_id == self.memory.id or hold.relation in self.relations

    def has_part_held_by(self, hold: Note) -> bool:
        observed = self.plan.observation if self.plan else None
        return bool(
            observed and any(p.oid == hold.relation for p in (*observed.detached.values(), *observed.partitions))
        )


@dataclass
class Examination:
    server: Server
    now: datetime
    tables: list[Examined]
    without_policy: list[str]
    notices: list[Finding] = field(default_factory=list)
    """Of the database as a whole."""
    evidence: Evidence | None = None
    holds: Sequence[Hold] = ()
    """Of every table, also those that are not examined."""
    policy_file: str = ""


def examine(db: Database, target: Target, schedule: Schedule, chosen: Sequence[Pattern], extent: Extent) -> Examination:
    found = survey(db, target, chosen, Depth(scan_for=extent.scan_for, everything=True), at=extent.at)
    now, loose = extent.at or found.server.now, [] if chosen else [str(table.name) for table in found.without_policy]
    examination = Examination(
        found.server, now, [], loose, holds=found.ledger.holds or (), policy_file=target.policy_file
    )
    _as_they_stand(db, found, schedule, extent, examination)
    examination.tables += _without_policy(db, found, target, now, extent)
    if found.ledger.sources:
        ids = [table.memory.id for table in examination.tables if table.memory.id] if chosen else None
        examination.evidence = Evidence(db, ids, extent.since, extent.until, found.ledger.sources)
    try:
        _from_history(examination, extent, schedule, narrowed=bool(chosen))
    except Rejected as refusal:
        examination.evidence = None
        for table in examination.tables:
            table.findings.append(Finding(FindingKind.UNREADABLE, f"its history could not be read: {refusal}."))
    return examination


def _as_they_stand(db: Database, found: Survey, schedule: Schedule, extent: Extent, into: Examination) -> None:
    managed = [plan for plan in found.plans.values() if plan.observation]
    tables, jobs = [plan.observed.table for plan in managed], cron_jobs.read(db, found.server)
    homes = [(p.observed.table, {p.observed.table.name.schema, p.policy.partition_schema or ""}) for p in managed]
    silent, orphans = shards.silent_workers(db, tables), shards.awaiting_cleanup(db, homes)
    too_old = ages.too_old(db, managed, schedule, extent.scan_for)
    flat = flat_tables.too_old(db, found, schedule, extent.scan_for)
    nested = [p.oid for plan in managed for p in plan.observed.partitions if p.kind is Kind.PARTITIONED]
    lacking = catalog.incomplete(db, nested)
    if found.server.standby:
        last = catalog.last_replayed(db)
        message = f"this is a standby, which has replayed changes up to {text.moment(last) if last else 'its start'}."
        into.notices.append(Finding(FindingKind.UNCHECKED, message, attention=False))
    if jobs.unseen:
        message = f"cannot see all jobs of pg_cron, since {jobs.unseen}. One that removes rows would ignore holds."
        into.notices.append(Finding(FindingKind.UNCHECKED, message, attention=False))
    for plan in found.plans.values():
        table = Examined(str(plan.name), plan.memory, plan, list(standing.of_the_plan(plan, schedule)))
        into.tables.append(table)
        if not plan.observation:
            table.holds = unmanaged.holds_on(plan.memory, found.ledger.holds or (), plan.now)
            table.findings += flat.get(plan.oid, ())
            continue
        table.missing, table.overdue = lateness.missing(plan, schedule), lateness.overdue(plan, schedule)
        table.holds = holds_of(plan.observed, plan.now)
        table.findings = [
            *standing.workers(silent.get(plan.oid, [])),
            *(
                standing.missing_ids(plan, table.missing, schedule)
                if plan.policy.by_ids
                else standing.missing(plan, table.missing)
            ),
            *table.findings,
            *standing.overdue(plan, table.overdue),
            *too_old[plan.oid],
            *flat.get(plan.oid, ()),
            *standing.incomplete(plan, lacking),
            *standing.detached(plan),
            *standing.orphans(plan, orphans.get(plan.oid, [])),
            *standing.competing_jobs(plan, jobs),
            *standing.last_run(plan, schedule),
        ]


def _without_policy(db: Database, found: Survey, target: Target, now: datetime, extent: Extent) -> Iterator[Examined]:
    if not found.unmanaged:
        return
    names = [name for known in found.unmanaged for name in (known.name_then, known.name_now) if name]
    tables = catalog.tables(db, found.server, names, only=True)
    for known in found.unmanaged:
        holds = unmanaged.holds_on(known, found.ledger.holds or (), now)
        findings = unmanaged.Unmanaged(known, tables, target.policies, holds, now).findings(extent.since, extent.until)
        yield Examined(str(known.name_now or known.name), known, findings=list(findings), holds=holds)


def _from_history(examination: Examination, extent: Extent, schedule: Schedule, narrowed: bool) -> None:
    evidence, by_id = examination.evidence, {t.memory.id: t for t in examination.tables if t.memory.id}
    if extent.thorough:
        _check_chains(examination, by_id, extent.earlier, narrowed)
    if not evidence:
        return
    notes, hold_rows = evidence.notes()
    settled, holds = past.settled(notes), hold_replay.replay(notes)
    for note in notes:
        if note.table_id in by_id and extent.since <= note.at < extent.until:
            by_id[note.table_id].notes.append(note)
    altered = {number: one for number, hold in holds.items() if (one := hold_replay.alteration(hold, hold_rows))}
    for table in examination.tables:
        table.findings += past.vanished(table.notes)
        table.findings += (finding for number, finding in altered.items() if _concerns(table, holds[number].placed))
        table.findings += hold_replay.unrecorded(table.holds, holds)
    if extent.thorough:
        totals = evidence.totals()
        held = [(key, hold) for hold in holds.values() for key, t in by_id.items() if t.is_reached_by(hold.placed)]
        managed = {hold.id for key, hold in held if by_id[key].plan}
        held += [(0, hold) for hold in holds.values() if hold.id not in managed]
        given_up = {number: at for number, one in altered.items() if (at := settled.get((one.kind, one.event)))}
        for table_id, table in by_id.items():
            table.totals = totals.get(table_id, [])
        for table_id, finding in (*past.early(evidence, totals), *hold_replay.breaches(evidence, held, given_up)):
            if table_id in by_id:
                by_id[table_id].findings.append(finding)
        _check_archives(examination, evidence, by_id, extent, schedule)
        for table in by_id.values():
            gone = [one for one in table.archives if one.removed_at and extent.since <= one.removed_at < extent.until]
            others = [hold for hold in holds.values() if not table.is_reached_by(hold.placed)] if gone else []
            table.findings += hold_replay.breaches_by_name(table.memory, gone, others, given_up)
    for table in examination.tables:
        table.findings = [f for f in table.findings if not f.event or (f.kind, f.event) not in settled]


def _concerns(table: Examined, hold: Note) -> bool:
    return table.is_reached_by(hold) or table.has_part_held_by(hold)


def with_advice(table: Examined) -> list[Finding]:
    """Its findings, where the last past event of each kind says how to settle them."""
    findings = list(table.findings)
    for kind, place in {finding.kind: place for place, finding in enumerate(findings) if finding.event}.items():
        advice = f"Once it is looked into: {text.command('ack', table.name, kind)} --reason TEXT"
        findings[place] = replace(findings[place], message=f"{findings[place].message} {advice}")
    return findings


def _check_chains(
    examination: Examination, by_id: dict[int, Examined], earlier: Sequence[Head], narrowed: bool
) -> None:
    evidence, tables = examination.evidence, examination.tables

    def section(table_id: int, name: str) -> Examined:
        """Also for a table that the ledger no longer lists."""
        if table_id not in by_id:
            unlinked = [table for table in tables if table.name == name and not table.memory.id]
            if not unlinked:
                tables.append(Examined(name, Memory(table_id, name)))
            by_id[table_id] = unlinked[0] if unlinked else tables[-1]
        return by_id[table_id]

    chains = evidence.chains() if evidence else []
    for chain in chains:
        if chain.id in by_id:
            by_id[chain.id].chain = chain
        elif chain.length:
            section(chain.id, chain.table).chain = chain
    names = {table.name for table in tables}
    earlier = [head for head in earlier if not narrowed or head.id in by_id or head.table in names]
    for table_id, name, finding in tampering.alterations(chains, earlier, evidence):
        section(table_id, name).findings.append(finding)


def _check_archives(
    examination: Examination, evidence: Evidence, by_id: dict[int, Examined], extent: Extent, schedule: Schedule
) -> None:
    archives = evidence.archives()
    for table_id, table in by_id.items():
        table.archives = archives.get(table_id, [])
        table.findings += past.early_removals(table.archives, extent.since, extent.until)
        table.findings += archive_life.forgotten(table.plan, table.archives, schedule) if table.plan else ()
    now, holds = examination.now, examination.holds
    limited = [t for t in examination.tables if t.plan and t.plan.observation and t.plan.policy.archive_retain]
    unserved = {table_id: table for table_id, table in by_id.items() if not table.is_served(examination.policy_file)}
    abandoned = {key: archive_life.abandoned(one.memory, one.archives, holds, now) for key, one in unserved.items()}
    if not extent.archives:
        if stored := sum(one.dropped and not one.removed_at for some in archives.values() for one in some):
            message = f"{text.plural(stored, 'archive')} not checked, as was asked."
            examination.notices.append(Finding(FindingKind.UNCHECKED, message, attention=False))
        for table in (*limited, *(by_id[table_id] for table_id, names in abandoned.items() if names)):
            message = "archive_retain was not checked against the store, as was asked."
            table.findings.append(Finding(FindingKind.UNREADABLE, message))
    elif archives or limited:
        from scheduler.reports.archive_check import Store, Stored  # fsspec and zstandard are slow to import.

        def of_every_table() -> Iterator[Stored]:
            every = archives if evidence.ids is None else replace(evidence, ids=None).archives()
            known = memory.read(evidence.db, examination.server).entries
            retired = {one.id: one for one in known if one.policy == RETIRED}
            for table_id, some in every.items():
                owner = retired.get(table_id)
                for archive in (one.archive for one in some if not one.removed_at):
                    left = owner and not unmanaged.is_held(owner, archive, holds, now)
                    yield Stored(archive, str(owner.name_now or owner.name) if owner and left else None)

        store = Store(examination.server.database, of_every_table)
        for table in examination.tables:
            table.findings += store.findings(table.plan, table.archives, abandoned.get(table.memory.id or 0, ()))
