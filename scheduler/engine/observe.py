"""Reads one database and plans for each of its tables. It changes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import inf

from scheduler import planner
from scheduler.db import catalog, defaults, partman
from scheduler.db.connection import QUICK, Database
from scheduler.engine import details
from scheduler.engine.matching import Match, is_root, match, only_chosen
from scheduler.engine.targets import Claim, Target
from scheduler.ledger import memory, schema
from scheduler.ledger.memory import Ledger
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs, Observation, Server
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Memory, Place, State
from scheduler.model.step import Approval
from scheduler.model.tree import Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, Pattern
from scheduler.retention import departures
from scheduler.schemes import layout
from scheduler.schemes.layout import Found, Unmanageable
from scheduler.situation import Situation

_MOST_LOOKS = 16


@dataclass(frozen=True)
class Depth:
    """How much is read, and planned for."""

    scan_for: float = QUICK
    """Seconds allowed for each scan of a partition."""
    most_scanned: float = inf
    """A default partition of more bytes is left for a look at that table alone."""
    everything: bool = False
    """Every partition's size, and a scan of any that may hide rows."""
    analyze_for: float = 0
    ignore_window: bool = False


@dataclass
class Survey:
    server: Server
    ledger: Ledger
    tables: dict[Name, Table]
    situations: list[Situation] = field(default_factory=list)
    plans: dict[Name | str, TablePlan] = field(default_factory=dict)
    without_policy: list[Table] = field(default_factory=list)
    unmanaged: list[Memory] = field(default_factory=list)
    """Tables that the ledger knows, and that no policy in the file names."""


def survey(
    db: Database,
    target: Target,
    chosen: Sequence[Pattern],
    depth: Depth,
    *,
    server: Server | None = None,
    at: datetime | None = None,
    approval: Approval = False,
) -> Survey:
    """What a run would do. A table that changes while it is read is read again."""
    found = observe(db, target, chosen, depth, server, at)
    changed = _plan_each(db, found, depth, approval)
    for _ in looking_again(db):
        if not changed:
            break
        again = observe(db, target, [Pattern(name) for name in changed], depth, at=at)
        for name in changed - again.plans.keys():
            found.plans[name] = _failed(found.plans[name], "it was renamed or dropped while it was read.")
        changed = _plan_each(db, again, depth, approval)
        found.plans |= again.plans
    for name in changed:
        found.plans[name] = _failed(found.plans[name], "it kept changing while it was read.")
    return found


def looking_again(db: Database) -> Iterator[None]:
    """Turns for reading a table that keeps changing, ever further apart. Another run may be taking many steps."""
    for look in range(_MOST_LOOKS):
        db.stop.wait(0.05 * look)
        yield


def _plan_each(db: Database, found: Survey, depth: Depth, approval: Approval) -> set[Name]:
    """Returns the tables that changed while they were read, and so have no plan yet."""
    situations = [situation for situation in found.situations if not situation.observed.default_rows.deferred]
    changed = details.read(db, [(situation, _needs(situation, depth)) for situation in situations], found.tables)
    for situation in situations:
        if (name := situation.table.name) not in changed:
            found.plans[name] = _planned(situation, found.plans[name], approval)
    return changed


def _needs(situation: Situation, depth: Depth) -> list[Needs]:
    observed = situation.observed
    everything = [Needs(counted=tuple(observed.detached.values()), sized=tuple(observed.partitions))]
    return planner.needs(situation) + (everything if depth.everything else [])


def _planned(situation: Situation, bare: TablePlan, approval: Approval) -> TablePlan:
    try:
        plan = planner.plan_run(situation, approval)
    except Exception as problem:  # One table's trouble must not keep the others from their partitions.
        return _failed(bare, f"of an unexpected error: {problem!r}")
    return replace(plan, findings=bare.findings + plan.findings) if bare.findings else plan


def _failed(plan: TablePlan, why: str) -> TablePlan:
    finding = Finding(FindingKind.UNMANAGEABLE, f"could not be planned for, because {why}")
    return replace(plan, observation=None, findings=(*plan.findings, finding))


def observe(
    db: Database,
    target: Target,
    chosen: Sequence[Pattern],
    depth: Depth,
    server: Server | None = None,
    at: datetime | None = None,
) -> Survey:
    """What is read of every table. The plans have no steps yet."""
    server, policies = server or catalog.server(db), target.policies
    named = [pattern.name for pattern in chosen] if chosen and all(pattern.exact for pattern in chosen) else None
    names = [*(named or (p.table.name for p in policies)), *(p.template for p in policies if p.template)]
    tables = catalog.tables(db, server, names, only=bool(named))
    among = {str(name): tables[name].oid if name in tables else 0 for name in named or ()}
    found = Survey(server, memory.read(db, server, among), tables)
    matches = list(match(policies, tables))
    covered = {one.name for one in matches}
    found.without_policy = [table for table in tables.values() if is_root(table) and table.name not in covered]
    matches = only_chosen(matches, chosen)
    partitions = catalog.partitions(db, [one.table.oid for one in matches if one.table])
    known, has_policy = set(), target.coverage(server)
    for one, claim in zip(matches, target.claims(server, matches), strict=True):
        oid = one.table.oid if one.table else 0
        remembered = found.ledger.memory(one.name, oid, has_policy)
        if remembered.id and oid not in (0, remembered.oid):
            memory.hand_on(db, found.ledger, remembered, oid)
        known.add(remembered.id)
        if claim is not Claim.THEIRS:
            _add(found, one, claim, remembered, partitions.get(oid, []), at or server.now)
    others = (entry for entry in found.ledger.entries if entry.id not in known and _is_chosen(entry, chosen))
    served_otherwise = target.coverage(server, own=False)
    found.unmanaged = [entry for entry in others if not (entry.name_now and served_otherwise(entry.name_now))]
    _read_rows(db, found.situations, depth)
    return found


def _is_chosen(entry: Memory, chosen: Sequence[Pattern]) -> bool:
    names = filter(None, [entry.name_now, entry.name_then]) if chosen else ()
    return not chosen or any(pattern.matches(name) for name in names for pattern in chosen)


def _add(found: Survey, one: Match, claim: Claim, remembered: Memory, partitions: list[Found], now: datetime) -> None:
    table, policy = one.table, one.policy
    findings, observed = [one.finding] if one.finding else [], None
    if not table and (renamed := found.ledger.renamed_to(one.name)):
        findings = [Finding(FindingKind.MISSING_TABLE, f"was renamed to {renamed}. Change the policy's table.")]
    if table:
        try:
            observed = _observation(found.server, table, policy, partitions, remembered, now)
        except Unmanageable as problem:
            findings.append(Finding(FindingKind.UNMANAGEABLE, str(problem)))
    if table and observed and table.partman:
        advice = partman.handover(table, found.server.role)
        message = f"is left alone while pg_partman maintains it. To hand it over: {advice}"
        findings.append(Finding(FindingKind.PG_PARTMAN, message))
    elif observed:
        findings += [*departures.findings(observed), *_about_the_setting(found, policy, claim)]
        found.situations.append(Situation(policy, observed, found.server, now, policy_in_doubt=claim is Claim.IN_DOUBT))
    oid = table.oid if table else 0
    found.plans[one.name] = TablePlan(one.name, policy, now, oid, remembered, observed, findings=tuple(findings))


def _about_the_setting(found: Survey, policy: Policy, claim: Claim) -> list[Finding]:
    findings, ledger = [], found.ledger
    if policy.template and policy.template not in found.tables:
        message = f"the template {policy.template} does not exist, so new partitions get nothing from it."
        findings.append(Finding(FindingKind.MISSING_TEMPLATE, message))
    if claim is Claim.IN_DOUBT:
        message = (
            "nothing expires, because another policy would win this table if its database is this one, and that "
            "database cannot be reached."
        )
        findings.append(Finding(FindingKind.AMBIGUOUS, message))
    version = ledger.sources.version if ledger.sources else 0
    if ledger.holds is not None and (why := schema.why_approval_is_needed(found.server, version)):
        findings.append(Finding(FindingKind.APPROVAL, f"runs wait, because {why}. lifecycle run-now says what to do."))
    return findings


def _observation(
    server: Server, table: Table, policy: Policy, found: list[Found], remembered: Memory, now: datetime
) -> Observation:
    layout.check_shape(table)
    key = layout.checked_key(table, policy, (partition.bound for partition in found))
    observed = Observation(table, key, layout.decode(key, found), remembered)
    if not remembered.tracked:
        return observed
    if "citus" in server.extensions:
        departures.note_rebuilt(observed)
    observed.vanished = list(departures.vanished(observed, policy.cutoff(now), now))
    for tracked in remembered.tracked:
        loose = tracked.found is Place.DETACHED and tracked.state is not State.BUILDING
        if loose and (partition := departures.as_partition(observed, tracked)):
            if tracked.state is State.LOADING:
                observed.loading.append(partition)
            else:
                observed.detached[tracked.oid] = partition
    return observed


def _read_rows(db: Database, situations: list[Situation], depth: Depth) -> None:
    if not situations:
        return
    defaults.read(db, situations, depth.scan_for, depth.most_scanned, insist=depth.everything)
    if depth.everything:
        defaults.read_unchecked(db, [situation.observed for situation in situations], depth.scan_for)
    leftovers = catalog.leftovers(db)
    stale = catalog.with_stale_statistics(db, [s.table.oid for s in situations] if depth.analyze_for else [])
    for situation in situations:
        observed, situation.analyze_for = situation.observed, depth.analyze_for
        situation.ignore_window = depth.ignore_window
        observed.stale_statistics = observed.table.oid in stale
        if leftovers:
            own = {p.oid for p in (*observed.partitions, *observed.detached.values(), observed.default) if p}
            observed.leftovers = [leftover for leftover in leftovers if leftover.relation.oid in own]
