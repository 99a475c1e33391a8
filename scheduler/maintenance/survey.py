"""Reads one database and plans for each of its tables. It changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from scheduler.errors import Rejected
from scheduler.ledger import memory
from scheduler.ledger.memory import Ledger
from scheduler.maintenance.matching import Match, match, only_chosen
from scheduler.planning import layout
from scheduler.planning.brake import Approval
from scheduler.planning.creation import Range, missing
from scheduler.planning.expiry import expired
from scheduler.planning.layout import Found, Unmanageable
from scheduler.planning.plan import Finding, Plan
from scheduler.planning.planner import compressible, make_plan
from scheduler.planning.snapshot import Memory, Partition, Snapshot, Table
from scheduler.policy.model import Policy
from scheduler.policy.names import Name, Pattern, quoted
from scheduler.postgres import blueprint, catalog, citus, columnar, creating, defaults, measure, partman
from scheduler.postgres.blueprint import Blueprint
from scheduler.postgres.catalog import Server
from scheduler.postgres.connection import QUICK, Database


@dataclass
class Survey:
    database: str
    host: Server
    ledger: Ledger
    tables: dict[Name, Table]
    plans: list[Plan] = field(default_factory=list)
    without_policy: list[Table] = field(default_factory=list)
    blueprints: dict[int, Blueprint] = field(default_factory=dict)
    taken: set[Name] = field(default_factory=set)
    citus_is_safe: bool = False
    """Whether `create_time_partitions` exists, and can be called without crashing the server."""


@dataclass
class _Subject:
    match: Match
    snapshot: Snapshot
    periods: list[Range]
    findings: list[Finding] = field(default_factory=list)


def survey(
    db: Database,
    policies: Sequence[Policy],
    chosen: Sequence[Pattern] = (),
    *,
    host: Server | None = None,
    at: datetime | None = None,
    approved: Approval = False,
    all_sizes: bool = False,
    thorough: bool = False,
    seconds: float = QUICK,
) -> Survey:
    """`thorough` reads what adding a partition needs even where none is due. `seconds` limits each scan."""
    host = host or catalog.server(db)
    named = [pattern.name for pattern in chosen] if chosen and all(pattern.exact for pattern in chosen) else None
    names = [*(named or (p.table.name for p in policies)), *(p.template for p in policies if p.template)]
    tables = catalog.tables(db, host, names, only=bool(named))
    among = named and {str(name): tables[name].oid if name in tables else 0 for name in named}
    result = Survey(db.label, host, memory.read(db, host, among or None), tables)
    matches = list(match(policies, result.tables))
    covered = {found.name for found in matches}
    roots = (table for table in result.tables.values() if table.kind == "p" and not table.parent)
    result.without_policy = [table for table in roots if table.name not in covered]
    matches = only_chosen(matches, chosen)
    partitions = catalog.partitions(db, [found.table.oid for found in matches if found.table])
    now, subjects, plans = at or host.now, [], {}
    for found in matches:
        oid = found.table.oid if found.table else 0
        remembered = result.ledger.memory(found.name, oid)
        plan = plans[found.name] = Plan(found.name, found.policy, now, oid, remembered)
        plan.findings += filter(None, [found.finding])
        if not found.table:
            continue
        try:
            snapshot = _snapshot(found.table, found.policy, partitions[oid], remembered)
        except Unmanageable as problem:
            plan.findings.append(Finding("unmanageable", str(problem)))
            continue
        if found.table.partman:
            plan.snapshot = snapshot
            advice = partman.handover(found.table, host.role)
            plan.findings.append(
                Finding("pg_partman", f"is left alone while pg_partman maintains it. To hand it over: {advice}")
            )
        else:
            subjects.append(_Subject(found, snapshot, missing(found.policy, snapshot, now), plan.findings))
    defaults.read(db, [(subject.snapshot, subject.periods) for subject in subjects], seconds)
    _read_sizes(db, subjects, now, all_sizes)
    _read_blueprints(db, result, subjects, thorough)
    for subject in subjects:
        policy, snapshot = subject.match.policy, subject.snapshot
        plan = plans[subject.match.name] = make_plan(
            policy, snapshot, now, periods=subject.periods, taken=result.taken, skew=host.skew, approved=approved
        )
        plan.findings[:0] = subject.findings
    result.plans = list(plans.values())
    return result


def _snapshot(table: Table, policy: Policy, found: list[Found], remembered: Memory) -> Snapshot:
    layout.check_shape(table)
    key = layout.checked_key(table, policy, (bound for _, _, bound, _, _ in found))
    snapshot = Snapshot(table, key, layout.decode(key, found), remembered)
    for tracked in remembered.tracked:
        if tracked.found == "detached" and tracked.state != "loading":
            try:
                bounds = layout.decode_bound(key, tracked.bound)
            except ValueError:
                continue  # It left an earlier table of this name, which had another kind of key.
            snapshot.detached[tracked.oid] = Partition(tracked.oid, tracked.name, tracked.bound, *bounds, "detached")
    return snapshot


def _read_sizes(db: Database, subjects: list[_Subject], now: datetime, everything: bool) -> None:
    wanted = []
    for subject in subjects:
        snapshot, policy = subject.snapshot, subject.match.policy
        leaving = expired(policy, snapshot, now)
        weighed = len(leaving) >= 2  # The brake compares them with those that stay.
        others = snapshot.partitions[len(leaving) :] if weighed or everything else compressible(policy, snapshot, now)
        wanted += [(snapshot, partition, True) for partition in leaving]
        wanted += [(snapshot, partition, weighed) for partition in others]
        graced = {tracked.oid for tracked in snapshot.memory.tracked if tracked.state == "detached"}
        wanted += [(snapshot, p, True) for p in snapshot.detached.values() if everything or p.oid in graced]
    measure.measure(db, [entry for entry in wanted if entry[1].kind != "foreign"])


def _read_blueprints(db: Database, result: Survey, subjects: list[_Subject], thorough: bool) -> None:
    for subject in subjects:
        if (template := subject.match.policy.template) and template not in result.tables:
            message = f"the template {template} does not exist, so new partitions get nothing from it."
            subject.findings.append(Finding("missing-template", message))
    subjects = [s for s in subjects if thorough or s.periods or s.match.policy.columnar_after]
    if not subjects:
        return
    newest = {s.snapshot.table.oid: s.snapshot.partitions[-1].oid if s.snapshot.partitions else 0 for s in subjects}
    result.blueprints = blueprint.read(db, newest)
    if thorough or any(subject.periods for subject in subjects):
        result.taken = catalog.taken_names(db, {subject.snapshot.table.name.schema for subject in subjects})
        result.citus_is_safe = db.citus and not db.rows(f"SELECT {citus.HAS_OPEN_BOUNDS}")[0][0]
    for subject in subjects:
        snapshot, policy = subject.snapshot, subject.match.policy
        if not (found := result.blueprints.get(snapshot.table.oid)):
            snapshot.cannot_create = snapshot.cannot_compress = "the table has just been dropped."
            continue
        snapshot.cannot_create = _obstacle(snapshot.table, policy, found)
        if policy.template and (model := result.tables.get(policy.template)):
            try:
                blueprint.add_template(db, found, snapshot.table, model)
            except Rejected as refusal:
                snapshot.cannot_create = f"the template {policy.template} could not be read: {refusal}"
        snapshot.most_moved = creating.most_moved(snapshot, found)
        if policy.columnar_after:
            snapshot.cannot_compress = columnar.obstacle(result.host, snapshot, found)


def _obstacle(table: Table, policy: Policy, found: Blueprint) -> str | None:
    if not policy.subpartition:
        return None
    column = quoted(policy.subpartition.hash)
    if table.sharded:
        return "Citus allows no second level of partitioning. Remove subpartition from the policy."
    if policy.subpartition.hash not in found.columns:
        return f"subpartition names {column}, which is not an ordinary column of the table."
    if any(policy.subpartition.hash not in key for key in found.unique_keys):
        return f"every unique index must include {column}, the column of subpartition. Add it, or choose another."
    return None
