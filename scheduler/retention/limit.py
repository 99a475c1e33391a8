"""How old a row may be, and the partitions that keep rows for longer than their policy means to."""

from datetime import datetime, timedelta
from itertools import takewhile

from scheduler.model.bounds import BEGINNING, END
from scheduler.model.observation import Observation
from scheduler.model.tree import Partition
from scheduler.policy.durations import Duration
from scheduler.policy.fields import Policy
from scheduler.schemes.time_ranges import grid_for


def longest_life(policy: Policy) -> Duration | None:
    """Without the wait for a run."""
    if policy.max_age or not policy.retain or policy.by_ids:
        return policy.max_age
    return policy.retain + policy.interval + (policy.grace or Duration())


def age_limit(policy: Policy, now: datetime, slack: timedelta) -> datetime:
    """No row may be dated before this. `slack` is how long runs may take to get to it."""
    if policy.max_age:
        return policy.max_age.before(now, policy.timezone)
    if not policy.retain or policy.by_ids:
        return BEGINNING
    limit = now - slack
    for length in filter(None, (policy.grace, policy.retain, policy.interval)):
        if limit.year < 1100:  # No key reads as a time so long ago.
            return BEGINNING
        limit = length.before(limit, policy.timezone)
    return limit


def is_wide(policy: Policy, observed: Observation, partition: Partition) -> bool:
    if partition.lower == BEGINNING or partition.upper == END:
        return True
    longer = partition.upper > policy.interval.after(partition.lower, policy.timezone)
    return longer and not grid_for(policy, observed).is_period(partition.lower, partition.upper)


def wide_ahead(policy: Policy, observed: Observation, now: datetime) -> list[Partition]:
    """Those that take rows now or later, and keep a new interval from showing."""
    ahead = () if policy.by_ids else takewhile(lambda p: p.upper > now, reversed(observed.partitions))
    soon = (p for p in ahead if p.lower < policy.lead.after(now, policy.timezone))
    return [p for p in soon if p.upper != END and not p.is_copy and is_wide(policy, observed, p)][::-1]


def in_the_way(policy: Policy, observed: Observation, now: datetime) -> list[Partition]:
    """Those that never expire, and one that has not expired though it spans periods that have."""
    cutoff = policy.cutoff(now)
    if not cutoff or not observed.partitions or policy.by_ids:
        return []
    first, last = next((p for p in observed.partitions if p.upper > cutoff), None), observed.partitions[-1]
    found = []
    if first and first.lower < grid_for(policy, observed).floor(cutoff) and is_wide(policy, observed, first):
        found.append(first)
    return [*found, last] if last.upper == END and last not in found else found
