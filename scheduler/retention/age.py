"""Which partitions have expired. Only the real upper bound decides, never the name."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from scheduler import text
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.observation import Observation
from scheduler.model.remembered import State, Tracked
from scheduler.model.tree import Kind, Partition
from scheduler.model.wall_clock import first_instant, wall_time
from scheduler.policy.amounts import Ids
from scheduler.policy.durations import Duration
from scheduler.policy.fields import Limit, Policy

_CLOCK_CHANGE = timedelta(hours=1)


class Leaving(NamedTuple):
    partition: Partition
    reason: str
    due: datetime
    becomes: State | None
    """The state that it is detached into. None when it is dropped."""
    table_bytes: int | None = None
    """Where it goes for the table's size, that size."""


def has_expired(observed: Observation, partition: Partition, limit: Limit | None) -> bool:
    """A range of ids has the times of its rows only once the ids have moved past it."""
    if isinstance(limit, Ids):
        return bool(partition.ids) and (observed.ids.used_from(partition.span[1]) or 0) >= limit.count
    return bool(limit and partition.upper <= limit and observed.key.latest(partition.upper) <= limit)


def is_retained(observed: Observation, partition: Partition, limit: Limit | None) -> bool:
    """Whether it is known not to have expired."""
    unknown = limit and (observed.ids.unreadable or partition.oid in observed.ids.unread)
    return not unknown and not has_expired(observed, partition, limit)


def expired(policy: Policy, observed: Observation, now: datetime) -> list[Partition]:
    limit = policy.limit(now)
    found = []
    for partition in observed.partitions:
        if has_expired(observed, partition, limit):
            found.append(partition)
        elif not observed.ids.times:  # Only rows' own times can be out of order.
            break
    return found


def is_removable(observed: Observation, partition: Partition) -> bool:
    if partition.is_copy:  # The history is to have it under its own name.
        return False
    return (
        partition.kind is not Kind.FOREIGN and not partition.pending and partition.oid not in observed.with_own_policy
    )


def since_unseen(observed: Observation) -> datetime:
    """Since when a removal that does not follow the clock may have been due."""
    return observed.memory.due_since or observed.memory.last_run or BEGINNING


def expires_at(policy: Policy, partition: Partition) -> datetime:
    return reaches_age(partition.upper, policy.retain, policy.timezone)


def reaches_age(end: datetime, length: Duration | None, zone: tzinfo) -> datetime:
    if not length or end.year > 8000:
        return END
    due = length.after(end, zone)
    # A month after 31 January is 28 February, but the cutoff passes 31 January only in March.
    while length.months and length.before(due, zone) < end - _CLOCK_CHANGE:
        due = first_instant(datetime.combine(wall_time(due, zone).date() + timedelta(days=1), time()), zone)
    return due


def drops_at(policy: Policy, partition: Partition, tracked: Tracked) -> datetime:
    """When a detached table goes: once its grace has ended, and it has expired under today's policy."""
    if tracked.state is not State.DETACHED or policy.expire == "detach":
        return END
    graced = policy.grace.after(tracked.since, policy.timezone) if policy.grace else tracked.since
    return graced if isinstance(policy.kept_for, Ids) else max(graced, expires_at(policy, partition))


def _due(policy: Policy, observed: Observation, partition: Partition) -> datetime:
    if not policy.by_ids:
        return expires_at(policy, partition)
    return max(since_unseen(observed), expires_at(policy, partition) if policy.retain else BEGINNING)


def _why(policy: Policy, observed: Observation, limit: Limit) -> str:
    if isinstance(limit, Ids):
        return f"the ids have reached {observed.ids.position}, and retain {limit} have been used since its end"
    cutoff = f"the cutoff {text.moment(limit, policy.timezone)} (retain {policy.retain})"
    return f"the ids have moved past it, and it has no row after {cutoff}" if policy.by_ids else f"ends by {cutoff}"


def leaving(policy: Policy, observed: Observation, now: datetime) -> Iterator[Leaving]:
    """Expired partitions, and then detached tables whose grace has ended. Holds are not looked at."""
    cutoff, partitions = policy.limit(now), expired(policy, observed, now)
    if not cutoff or not (partitions or observed.detached):
        return
    why = _why(policy, observed, cutoff)
    if policy.expire == "detach":
        reason, becomes = f"{why}; kept as a plain table", State.KEPT
    elif policy.grace:
        reason, becomes = f"{why}; dropped after {policy.grace}", State.DETACHED
    else:
        reason, becomes = why, None
    for partition in partitions:
        if is_removable(observed, partition):
            yield Leaving(partition, reason, _due(policy, observed, partition), becomes)
    for tracked in observed.memory.tracked:
        table = None if tracked.oid in observed.with_own_policy else observed.detached.get(tracked.oid)
        if table and has_expired(observed, table, cutoff) and (due := drops_at(policy, table, tracked)) <= now:
            yield Leaving(table, f"{why}; detached since {text.moment(tracked.since, policy.timezone)}", due, None)
