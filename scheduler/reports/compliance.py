"""Compares what a table holds with what its policy allows."""

import re
from collections.abc import Iterator
from datetime import datetime

from scheduler import text
from scheduler.db import measure
from scheduler.db.connection import SLOW, Database
from scheduler.errors import Rejected
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import State
from scheduler.model.step import Step
from scheduler.model.tree import Kind, Partition
from scheduler.retention.age import drops_at, expired, expires_at, has_expired
from scheduler.retention.holds import hold_on

Oldest = dict[int, datetime | Rejected | None]
"""The oldest row of each partition that was read, or None where it has none."""

_READ_BYTES = 64 << 20
_ABOUT_RETENTION = (
    FindingKind.MISSING_TABLE,
    FindingKind.UNMANAGEABLE,
    FindingKind.PG_PARTMAN,
    FindingKind.CLOCK,
    FindingKind.HOLDS_UNREADABLE,
    FindingKind.APPROVAL,
    FindingKind.HIDDEN,
    FindingKind.UNFINISHED,
    FindingKind.OVER_AGE,
    FindingKind.HELD,
    FindingKind.AMBIGUOUS,
    FindingKind.DEFAULT_ROWS,
)


def _occupied(plan: TablePlan) -> list[Partition]:
    """Those that may hold rows, oldest first."""
    observed = plan.observed
    found = (p for p in (*observed.detached.values(), *observed.partitions) if p.kind is not Kind.FOREIGN)
    return sorted((p for p in found if not ((size := observed.sizes.get(p.oid)) and size.empty)), key=lambda p: p.lower)


def _age_limit(plan: TablePlan) -> datetime:
    return plan.policy.max_age.before(plan.now, plan.policy.timezone) if plan.policy.max_age else BEGINNING


def read_oldest(db: Database, plans: list[TablePlan]) -> Oldest:
    """Reads each table's first partition if that is small, and any that could break `max_age`."""
    questions, owners = {}, {}
    for plan in plans:
        observed, limit = plan.observed, _age_limit(plan)
        for place, partition in enumerate(_occupied(plan)):
            size = observed.sizes.get(partition.oid)
            worth_it = place == 0 and (partition.lower == BEGINNING or (size and size.bytes <= _READ_BYTES))
            if worth_it or partition.lower < limit:
                first, rows = measure.extreme(observed, "min"), measure.rows_of(observed, partition)
                questions[partition.oid] = f"SELECT {first} FROM {rows}"
                owners[partition.oid] = observed
    answers = measure.probe(db, questions, SLOW)
    return {
        oid: found if isinstance(found, Rejected) else measure.as_time(owners[oid], found)
        for oid, found in answers.items()
    }


def oldest_data(plan: TablePlan, oldest: Oldest) -> tuple[datetime | None, bool]:
    """The time, and whether it is a row's own. If not, it is a bound that no row is older than."""
    candidates = [(rows.oldest, True)] if (rows := plan.observed.default_rows).oldest else []
    for partition in _occupied(plan):
        found = oldest.get(partition.oid)
        if found or partition.oid not in oldest:
            candidates.append((found, True) if isinstance(found, datetime) else (partition.lower, False))
            break
    return min(candidates, default=(None, False))


def next_expiry(plan: TablePlan) -> tuple[str, datetime] | None:
    observed, policy = plan.observed, plan.policy
    free = (p for p in observed.partitions if p.kind is not Kind.FOREIGN and not hold_on(observed, p, plan.now))
    first = next(free, None)
    dates = [(expires_at(policy, first), first.name)] if first else []
    for tracked in observed.memory.tracked:
        if (partition := observed.detached.get(tracked.oid)) and not hold_on(observed, partition, plan.now):
            dates.append((drops_at(policy, partition, tracked), partition.name))
    when, name = min(dates, default=(END, observed.table.name))
    return None if when == END else (plan.label(name), when)


def findings(plan: TablePlan, overdue: list[Step], oldest: Oldest, orphan_shards: list[str]) -> Iterator[Finding]:
    yield from (finding for finding in plan.findings if finding.kind in _ABOUT_RETENTION)
    yield from (f for f in plan.problems if f.kind is FindingKind.UNREADABLE)
    if not (observed := plan.observation):
        return
    policy, zone = plan.policy, plan.policy.timezone
    if overdue:
        names = text.some([step.label or "" for step in overdue], 12)
        since = text.moment(min(step.due for step in overdue), zone)
        yield Finding(
            FindingKind.OVERDUE,
            f"{text.plural(len(overdue), 'partition')} past expiry, the first since {since}: {names}",
        )
    foreign = [
        p for p in expired(policy, observed, plan.now) if p.kind is Kind.FOREIGN and not hold_on(observed, p, plan.now)
    ]
    if foreign:
        names = text.some([plan.label(partition.name) for partition in foreign])
        yield Finding(FindingKind.OVERDUE, f"past expiry, and foreign tables, which must be removed by hand: {names}")
    if observed.table.default and observed.default_rows.unreadable:
        where, why = plan.label(observed.table.default.name), observed.default_rows.unreadable
        yield Finding(FindingKind.UNREADABLE, f"the default partition {where} could not be checked: {why}.")
    yield from _detached(plan, oldest)
    yield from _beyond_max_age(plan, oldest)
    yield from _orphans(plan, orphan_shards)


def _detached(plan: TablePlan, oldest: Oldest) -> Iterator[Finding]:
    """Detached tables that no run will drop, under a policy that says their rows must go."""
    observed, cutoff = plan.observed, plan.policy.cutoff(plan.now)
    ours = {tracked.oid for tracked in observed.memory.tracked if tracked.state is State.DETACHED}
    for partition in _occupied(plan) if plan.policy.expire == "drop" else ():
        left = partition.oid in observed.detached and partition.oid not in ours and oldest.get(partition.oid, True)
        if left and has_expired(observed, partition, cutoff) and not hold_on(observed, partition, plan.now):
            message = (
                f"the detached table {plan.label(partition.name)} has rows past retention. Drop it, or place a hold."
            )
            yield Finding(FindingKind.OVER_AGE, message)


def _beyond_max_age(plan: TablePlan, oldest: Oldest) -> Iterator[Finding]:
    observed, limit = plan.observed, _age_limit(plan)
    places = [(p, oldest.get(p.oid)) for p in _occupied(plan) if p.lower < limit]
    if observed.default and (first := observed.default_rows.oldest):
        places.append((observed.default._replace(lower=first, upper=limit), first))
    for partition, found in places:
        name = plan.label(partition.name)
        if hold_on(observed, partition, plan.now):
            continue
        if isinstance(found, Rejected):
            yield Finding(
                FindingKind.UNREADABLE, f"{name} may have rows older than max_age, and could not be read: {found}."
            )
        elif found and found < limit:
            dated = text.moment(found, plan.policy.timezone)
            yield Finding(
                FindingKind.MAX_AGE,
                f"{name} has rows older than max_age {plan.policy.max_age}, the oldest dated {dated}.",
            )


def _orphans(plan: TablePlan, names: list[str]) -> Iterator[Finding]:
    """A shard is named after its partition. One of a partition that still exists is left from a move."""
    table = plan.observed.table
    live = {partition.name.name for partition in (*plan.observed.partitions, *plan.observed.detached.values())}
    ours = re.compile(re.escape(f"{table.name.name}_p"[:40]) + (r"\d" if len(table.name.name) < 38 else ""))
    if left := [name for name in names if ours.match(name) and name.rpartition("_")[0] not in live]:
        message = (
            f"{text.plural(len(left), 'shard')} of dropped partitions still wait for clean-up on the workers: "
            f"{text.some(left, 3)}. To remove them now: CALL citus_cleanup_orphaned_resources();"
        )
        yield Finding(FindingKind.CLEANUP_PENDING, message)
