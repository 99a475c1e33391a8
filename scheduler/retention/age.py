"""Which partitions have expired. Only the real upper bound decides, never the name."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import NamedTuple

from scheduler import text
from scheduler.model.bounds import END
from scheduler.model.observation import Observation
from scheduler.model.remembered import State, Tracked
from scheduler.model.tree import Kind, Partition
from scheduler.model.wall_clock import first_instant, wall_time
from scheduler.policy.fields import Policy

_CLOCK_CHANGE = timedelta(hours=1)


class Leaving(NamedTuple):
    partition: Partition
    reason: str
    due: datetime
    becomes: State | None
    """The state that it is detached into. None when it is dropped."""


def has_expired(observed: Observation, partition: Partition, cutoff: datetime | None) -> bool:
    return bool(cutoff and partition.upper <= cutoff and observed.key.latest(partition.upper) <= cutoff)


def expired(policy: Policy, observed: Observation, now: datetime) -> list[Partition]:
    cutoff = policy.cutoff(now)
    found = []
    for partition in observed.partitions:
        if not has_expired(observed, partition, cutoff):
            break
        found.append(partition)
    return found


def expires_at(policy: Policy, partition: Partition) -> datetime:
    if not policy.retain or partition.upper.year > 8000:
        return END
    zone = policy.timezone
    due = policy.retain.after(partition.upper, zone)
    # A month after 31 January is 28 February, but the cutoff passes 31 January only in March.
    while policy.retain.months and policy.retain.before(due, zone) < partition.upper - _CLOCK_CHANGE:
        due = first_instant(datetime.combine(wall_time(due, zone).date() + timedelta(days=1), time()), zone)
    return due


def drops_at(policy: Policy, partition: Partition, tracked: Tracked) -> datetime:
    """When a detached table goes: once its grace has ended, and it has expired under today's policy."""
    if tracked.state is not State.DETACHED or policy.expire == "detach":
        return END
    graced = policy.grace.after(tracked.since, policy.timezone) if policy.grace else tracked.since
    return max(graced, expires_at(policy, partition))


def leaving(policy: Policy, observed: Observation, now: datetime) -> Iterator[Leaving]:
    """Expired partitions, and then detached tables whose grace has ended. Holds are not looked at."""
    cutoff, partitions = policy.cutoff(now), expired(policy, observed, now)
    if not cutoff or not (partitions or observed.detached):
        return
    why = f"ends by the cutoff {text.moment(cutoff, policy.timezone)} (retain {policy.retain})"
    if policy.expire == "detach":
        reason, becomes = f"{why}; kept as a plain table", State.KEPT
    elif policy.grace:
        reason, becomes = f"{why}; dropped after {policy.grace}", State.DETACHED
    else:
        reason, becomes = why, None
    for partition in partitions:
        if partition.kind is not Kind.FOREIGN and not partition.pending:
            yield Leaving(partition, reason, expires_at(policy, partition), becomes)
    for tracked in observed.memory.tracked:
        table = observed.detached.get(tracked.oid)
        if table and has_expired(observed, table, cutoff) and (due := drops_at(policy, table, tracked)) <= now:
            yield Leaving(table, f"{why}; detached since {text.moment(tracked.since, policy.timezone)}", due, None)
