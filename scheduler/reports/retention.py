"""Compares what a table holds with what its policy allows."""

import re
from collections.abc import Iterator
from datetime import datetime

from scheduler import text
from scheduler.errors import Rejected
from scheduler.planning.expiry import drops_at, expired, expires_at, has_expired, hold_on
from scheduler.planning.periods import BEGINNING, END
from scheduler.planning.plan import Finding, Plan, Step
from scheduler.planning.snapshot import Partition
from scheduler.postgres import measure
from scheduler.postgres.connection import SLOW, Database

Oldest = dict[int, datetime | Rejected | None]
"""The oldest row of each partition that was read, or None where it has none."""

_READ_BYTES = 64 << 20
_ABOUT_RETENTION = (
    *("missing-table", "unmanageable", "pg_partman", "clock", "holds-unreadable"),
    *("approval", "over-age", "held", "ambiguous", "default-rows"),
)


def _occupied(plan: Plan) -> list[Partition]:
    """Those that may hold rows, oldest first."""
    snapshot = plan.state
    found = (p for p in (*snapshot.detached.values(), *snapshot.partitions) if p.kind != "foreign")
    return sorted((p for p in found if not ((size := snapshot.sizes.get(p.oid)) and size.empty)), key=lambda p: p.lower)


def _age_limit(plan: Plan) -> datetime:
    return plan.policy.max_age.before(plan.now, plan.policy.timezone) if plan.policy.max_age else BEGINNING


def read_oldest(db: Database, plans: list[Plan]) -> Oldest:
    """Reads each table's first partition if that is small, and any that could break `max_age`."""
    questions, owners = {}, {}
    for plan in plans:
        snapshot, limit = plan.state, _age_limit(plan)
        for place, partition in enumerate(_occupied(plan)):
            size = snapshot.sizes.get(partition.oid)
            worth_it = place == 0 and (partition.lower == BEGINNING or (size and size.bytes <= _READ_BYTES))
            if worth_it or partition.lower < limit:
                first, rows = measure.extreme(snapshot, "min"), measure.rows_of(snapshot, partition)
                questions[partition.oid] = f"SELECT {first} FROM {rows}"
                owners[partition.oid] = snapshot
    answers = measure.probe(db, questions, SLOW)
    return {
        oid: found if isinstance(found, Rejected) else measure.as_time(owners[oid], found)
        for oid, found in answers.items()
    }


def oldest_data(plan: Plan, oldest: Oldest) -> tuple[datetime | None, bool]:
    """The time, and whether it is a row's own. If not, it is a bound that no row is older than."""
    candidates = [(rows.oldest, True)] if (rows := plan.state.default_rows).oldest else []
    for partition in _occupied(plan):
        found = oldest.get(partition.oid)
        if found or partition.oid not in oldest:
            candidates.append((found, True) if isinstance(found, datetime) else (partition.lower, False))
            break
    return min(candidates, default=(None, False))


def next_expiry(plan: Plan) -> tuple[str, datetime] | None:
    snapshot, policy = plan.state, plan.policy
    free = (p for p in snapshot.partitions if p.kind != "foreign" and not hold_on(snapshot, p, plan.now))
    first = next(free, None)
    dates = [(expires_at(policy, first), first.name)] if first else []
    for tracked in snapshot.memory.tracked:
        if (partition := snapshot.detached.get(tracked.oid)) and not hold_on(snapshot, partition, plan.now):
            dates.append((drops_at(policy, partition, tracked), partition.name))
    when, name = min(dates, default=(END, snapshot.table.name))
    return None if when == END else (plan.label(name), when)


def findings(plan: Plan, overdue: list[Step], oldest: Oldest, orphan_shards: list[str]) -> Iterator[Finding]:
    yield from (finding for finding in plan.findings if finding.kind in _ABOUT_RETENTION)
    if not (snapshot := plan.snapshot):
        return
    policy, zone = plan.policy, plan.policy.timezone
    if overdue:
        names = text.some([plan.label(step.partition.name) for step in overdue], 12)
        since = text.moment(min(step.due for step in overdue), zone)
        yield Finding(
            "overdue", f"{text.plural(len(overdue), 'partition')} past expiry, the first since {since}: {names}"
        )
    foreign = [
        p for p in expired(policy, snapshot, plan.now) if p.kind == "foreign" and not hold_on(snapshot, p, plan.now)
    ]
    if foreign:
        names = text.some([plan.label(partition.name) for partition in foreign])
        yield Finding("overdue", f"past expiry, and foreign tables, which must be removed by hand: {names}")
    if snapshot.table.default and snapshot.default_rows.unreadable:
        where, why = plan.label(snapshot.table.default.name), snapshot.default_rows.unreadable
        yield Finding("unreadable", f"the default partition {where} could not be checked: {why}.")
    yield from _detached(plan, oldest)
    yield from _beyond_max_age(plan, oldest)
    yield from _orphans(plan, orphan_shards)


def _detached(plan: Plan, oldest: Oldest) -> Iterator[Finding]:
    """Detached tables that no run will drop, under a policy that says their rows must go."""
    snapshot, cutoff = plan.state, plan.policy.cutoff(plan.now)
    ours = {tracked.oid for tracked in snapshot.memory.tracked if tracked.state in ("detached", "detaching")}
    for partition in _occupied(plan) if plan.policy.expire == "drop" else ():
        left = partition.oid in snapshot.detached and partition.oid not in ours and oldest.get(partition.oid, True)
        if left and has_expired(snapshot, partition, cutoff) and not hold_on(snapshot, partition, plan.now):
            message = (
                f"the detached table {plan.label(partition.name)} has rows past retention. Drop it, or place a hold."
            )
            yield Finding("over-age", message)


def _beyond_max_age(plan: Plan, oldest: Oldest) -> Iterator[Finding]:
    snapshot, limit = plan.state, _age_limit(plan)
    places = [(p, oldest.get(p.oid)) for p in _occupied(plan) if p.lower < limit]
    if snapshot.table.default and (first := snapshot.default_rows.oldest):
        places.append((Partition(*snapshot.table.default, "DEFAULT", first, limit), first))
    for partition, found in places:
        name = plan.label(partition.name)
        if hold_on(snapshot, partition, plan.now):
            continue
        if isinstance(found, Rejected):
            yield Finding("unreadable", f"{name} may have rows older than max_age, and could not be read: {found}.")
        elif found and found < limit:
            dated = text.moment(found, plan.policy.timezone)
            yield Finding(
                "max-age", f"{name} has rows older than max_age {plan.policy.max_age}, the oldest dated {dated}."
            )


def _orphans(plan: Plan, shards: list[str]) -> Iterator[Finding]:
    """A shard is named after its partition. One of a partition that still exists is left from a move."""
    table = plan.state.table
    names = [shard.replace('"', "").removeprefix(f"{table.name.schema}.") for shard in shards] if table.sharded else []
    live = {partition.name.name for partition in (*plan.state.partitions, *plan.state.detached.values())}
    ours = re.compile(re.escape(f"{table.name.name}_p"[:40]) + (r"\d" if len(table.name.name) < 38 else ""))
    if left := [name for name in names if ours.match(name) and name.rpartition("_")[0] not in live]:
        message = (
            f"{text.plural(len(left), 'shard')} of dropped partitions still wait for clean-up on the workers: "
            f"{text.some(left, 3)}. To remove them now: CALL citus_cleanup_orphaned_resources();"
        )
        yield Finding("cleanup-pending", message)
