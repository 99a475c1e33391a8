"""Reads one database and plans for each of its tables. It changes nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import inf
from typing import NamedTuple

from scheduler import planner, text
from scheduler.db import catalog, copy_logs, defaults, id_rows, id_use, measure, partman, tablespaces
from scheduler.db.connection import QUICK, Database
from scheduler.engine import details, doubts, nesting
from scheduler.engine.matching import Match, is_root, match, only_chosen
from scheduler.engine.targets import Claim, Target
from scheduler.ledger import memory, schema
from scheduler.ledger.memory import Ledger
from scheduler.ledger.table_names import last_known_as
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs, Observation, Server
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Memory, Place, State
from scheduler.model.step import Approval
from scheduler.model.tree import Kind, Relation, Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, Pattern
from scheduler.retention import departures
from scheduler.schemes import layout
from scheduler.schemes.layout import Listing, Unmanageable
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


class Above(NamedTuple):
    """A table whose policy is for those below it. It may have another, for its own ranges of ids."""

    match: Match
    flat: list[Relation]
    """Its partitions that have rows of their own, and so no periods to expire."""


@dataclass
class Survey:
    server: Server
    ledger: Ledger
    tables: dict[Name, Table]
    situations: list[Situation] = field(default_factory=list)
    plans: dict[Name | str, TablePlan] = field(default_factory=dict)
    above: list[Above] = field(default_factory=list)
    without_policy: list[Table] = field(default_factory=list)
    """It is complete only at the depth of `everything`."""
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
    return replace(plan, findings=bare.findings + plan.findings, root=bare.root) if bare.findings or bare.root else plan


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
    # Another connection string may lead here too.
    exact = [p.table.name for some in (policies, *target.others.values()) for p in some if p.table.exact]
    if named:
        tables = catalog.tables(db, server, names, only=True, family=True, leaves=exact)
    else:
        tables = _tables_of_file(db, server, target, [*names, *exact], depth)
    among = dict.fromkeys(map(str, named), 0) | {str(name): t.oid for name, t in tables.items()} if named else None
    concerned = [table.oid for table in tables.values()] if depth.everything else _under(policies, tables)
    ledger = memory.read(db, server, among, named or (), concerned, every_table=depth.everything or bool(named))
    found = Survey(server, ledger, tables)
    every_match = nesting.expand(db, list(match(policies, tables, found.ledger.parts)), tables)
    covered = {one.name for one in every_match}
    found.without_policy = [t for t in tables.values() if is_root(t, found.ledger.parts) and t.name not in covered]
    matches = doubts.noted(db, server, target, every_match, only_chosen(every_match, chosen))
    partitions = catalog.partitions(db, (one.table.oid for one in matches if one.table), bool(depth.analyze_for))
    # A table that has no partition at all takes no rows. It is reported like any that cannot be managed.
    matches = [replace(one, is_above=False) if _is_bare(one, partitions) else one for one in matches]
    known, has_policy = set(), target.coverage(server)
    for one, claim in zip(matches, target.claims(server, matches), strict=True):
        oid = one.table.oid if one.table else 0
        remembered = found.ledger.memory(one.name, oid, has_policy)
        if remembered.id and oid not in (0, remembered.oid):
            memory.hand_on(db, found.ledger, remembered, oid)
        known.add(remembered.id)
        if claim is not Claim.THEIRS and one.is_above:
            found.above.append(Above(one, _flat(nesting.table_of(one), partitions[oid], tables)))
            # One in the middle is not enrolled for nothing.
            if not one.root or remembered.id or found.above[-1].flat:
                bare = TablePlan(one.name, one.policy, at or server.now, oid, remembered, root=one.root, is_above=True)
                found.plans.setdefault(one.name, bare)
        elif claim is not Claim.THEIRS:
            _add(found, one, claim, remembered, partitions.get(oid, Listing()), at or server.now)
    for above in found.above:
        _note_flat(found, above)
    _note_own_policies(db, found, every_match, exact)
    others = (entry for entry in found.ledger.entries if entry.id not in known and _is_chosen(entry, chosen))
    served_otherwise = target.coverage(server, own=False)
    found.unmanaged = [
        entry for entry in others if not (entry.name_now and any(map(served_otherwise, _names_now(entry))))
    ]
    _read_rows(db, found.situations, depth)
    return found


def _tables_of_file(db: Database, server: Server, target: Target, names: list[Name], depth: Depth) -> dict[Name, Table]:
    """Every partitioned table is read only for a pattern, for a report, or to suggest one for a misspelt name."""
    if not depth.everything and all(policy.table.exact for policy in target.policies):
        tables = catalog.tables(db, server, names, only=True, family=True)
        if all(policy.table.name in tables for policy in target.policies):
            return tables
    return catalog.tables(db, server, names)


def _under(policies: Sequence[Policy], tables: Mapping[Name, Table]) -> list[int]:
    """The tables that one of the policies may be for."""
    exact = {policy.table.name for policy in policies if policy.table.exact}
    patterns = [policy.table for policy in policies if not policy.table.exact]
    return [
        table.oid
        for table in tables.values()
        if not exact.isdisjoint(line := table.line) or any(pattern.matches(line[-1]) for pattern in patterns)
    ]


def _note_own_policies(db: Database, found: Survey, matches: Sequence[Match], exact: Sequence[Name]) -> None:
    """A partition is kept from its table's policy when it, or a table below it, has another."""
    observations = [situation.observed for situation in found.situations]
    tables = [one.table for one in matches if one.table and not one.is_above]
    tables += [found.tables[name] for name in exact if name in found.tables]
    tables += [nesting.table_of(above.match) for above in found.above if above.flat]
    covered = {leaf.oid for above in found.above for leaf in above.flat}
    for table in (table for table in tables if table.ancestors):
        covered |= {table.oid, *(above.oid for above in table.ancestors)}
    # That holds too once the table has been detached or renamed, and then it may not be among those that were read.
    unseen = any(name not in found.tables or found.tables[name].kind is not Kind.PARTITIONED for name in exact)
    if exact and any(observed.detached or (unseen and observed.partitions) for observed in observations):
        covered |= catalog.lines(db, exact, last_known_as(db, found.ledger.sources, exact))
    for observed in observations if covered else ():
        own = covered.intersection([*observed.detached, *(partition.oid for partition in observed.partitions)])
        observed.with_own_policy = frozenset(own)


def _is_bare(one: Match, partitions: Mapping[int, Listing]) -> bool:
    return bool(one.is_above and one.table and not one.table.default and not partitions[one.table.oid].oids)


def _flat(table: Table, partitions: Listing, tables: Mapping[Name, Table]) -> list[Relation]:
    parts = [*map(Relation, partitions.oids, partitions.names), *([table.default.relation] if table.default else [])]
    return [part for part in parts if part.name not in tables or tables[part.name].kind is not Kind.PARTITIONED]


def _note_flat(found: Survey, above: Above) -> None:
    table, policy = nesting.table_of(above.match), above.match.policy
    named = [str(leaf.name) for leaf in above.flat if not table.default or leaf.oid != table.default.oid]
    if named and (policy.kept_for or policy.max_size):
        message = f"not partitioned by range, so their rows never expire: {text.some(named)}"
        plan, notice = found.plans[table.name], Finding(FindingKind.FLAT, message, attention=False)
        found.plans[table.name] = replace(plan, findings=(*plan.findings, notice))


def _names_now(entry: Memory) -> list[Name]:
    return [*filter(None, [entry.name_now]), *entry.policy_names[1:]]


def _is_chosen(entry: Memory, chosen: Sequence[Pattern]) -> bool:
    names = filter(None, [entry.name_now, *entry.policy_names]) if chosen else ()
    return not chosen or any(pattern.matches(name) for name in names for pattern in chosen)


def _add(found: Survey, one: Match, claim: Claim, remembered: Memory, partitions: Listing, now: datetime) -> None:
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
        in_doubt = any(finding.kind is FindingKind.AMBIGUOUS and finding.attention for finding in findings)
        found.situations.append(Situation(policy, observed, found.server, now, policy_in_doubt=in_doubt))
    oid = table.oid if table else 0
    found.plans[one.name] = TablePlan(
        one.name, policy, now, oid, remembered, observed, findings=tuple(findings), root=one.root
    )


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
    server: Server, table: Table, policy: Policy, found: Listing, remembered: Memory, now: datetime
) -> Observation:
    layout.check_shape(table)
    key = layout.checked_key(table, policy, found.bounds)
    observed = Observation(table, key, layout.decode(key, found), remembered, stale_statistics=found.stale_statistics)
    if not remembered.tracked:
        return observed
    if "citus" in server.extensions:
        departures.note_rebuilt(observed)
    observed.vanished = list(departures.vanished(observed, policy.limit(now), now))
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
    by_ids = [situation for situation in situations if situation.policy.by_ids]
    if by_ids:
        id_use.read_positions(db, by_ids, depth.everything)
    defaults.read(db, situations, depth.scan_for, depth.most_scanned, insist=depth.everything)
    if limited := [situation.observed for situation in situations if situation.policy.max_size]:
        measure.weigh(db, limited)
    if moving := [situation for situation in situations if situation.policy.move_to]:
        tablespaces.read(db, moving)
    copy_logs.read(db, [situation.observed for situation in situations])
    if by_ids:
        id_rows.read_expiry(db, by_ids, depth.scan_for, depth.everything, hurried=depth.most_scanned < inf)
    if depth.everything:
        defaults.read_unchecked(db, [situation.observed for situation in situations], depth.scan_for)
    leftovers = catalog.leftovers(db)
    for situation in situations:
        observed, situation.analyze_for = situation.observed, depth.analyze_for
        situation.ignore_window = depth.ignore_window
        if leftovers:
            own = {p.oid for p in (*observed.partitions, *observed.detached.values(), observed.default) if p}
            observed.leftovers = [leftover for leftover in leftovers if leftover.relation.oid in own]
