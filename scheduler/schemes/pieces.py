"""The periods that a wide partition is cut into."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import islice

from scheduler.model.bounds import BEGINNING, Range
from scheduler.model.observation import Observation
from scheduler.model.tree import Partition
from scheduler.policy.fields import Policy
from scheduler.schemes.time_ranges import grid_for

MOST_PIECES = 1000
"""The copy locks them all at once, and the server's lock table is small by default."""
WIDEST_PERIOD = timedelta(days=367)
"""A partition of the future that is wider is there to catch all."""


def horizon(policy: Policy, observed: Observation, now: datetime) -> datetime:
    return grid_for(policy, observed).next(policy.lead.after(now, policy.timezone))


def _end(policy: Policy, observed: Observation, old: Partition, now: datetime) -> datetime:
    """What reaches far beyond `ahead` is cut only as far as that."""
    beyond = max(horizon(policy, observed, now), old.lower)
    return old.upper if old.upper - beyond <= min(WIDEST_PERIOD, 100 * policy.interval.typical) else beyond


def newest(policy: Policy, observed: Observation, old: Partition, now: datetime) -> list[Range]:
    """Ranges that cover the partition: its newest periods, and one for whatever lies before or after those."""
    grid, last = grid_for(policy, observed), _end(policy, observed, old, now)
    first = max(old.lower, grid.next(observed.key.earliest))
    if (last - first) / policy.interval.typical > MOST_PIECES - 3:
        first = grid.floor(last - policy.interval.typical * (MOST_PIECES - 4))
    if first >= last:
        return [(old.lower, old.upper)]
    ranges = [(old.lower, first), *grid.split(first, last), (last, old.upper)]
    return [(lower, upper) for lower, upper in ranges if lower < upper]


def soonest(policy: Policy, observed: Observation, old: Partition, now: datetime) -> list[Range]:
    """Its first periods. They need not reach its end."""
    return list(islice(grid_for(policy, observed).split(old.lower, _end(policy, observed, old, now)), MOST_PIECES))


def without_needless(policy: Policy, ranges: list[Range], rows: Mapping[Range, int], now: datetime) -> list[Range]:
    """Joins neighbours that have no rows, if they have expired or only lead up to the first rows."""
    cutoff, joined, leading = policy.cutoff(now) or BEGINNING, list[Range](), ranges[0][0] == BEGINNING
    was_needless = False
    for lower, upper in ranges:
        has_rows = bool(rows.get((lower, upper)))
        leading = leading and upper <= now and (lower == BEGINNING or not has_rows)
        needless = leading or (not has_rows and upper <= cutoff)
        # Rows that have expired must not come to share a partition with periods that have not.
        apart = lower != BEGINNING and lower <= cutoff < upper and leading and bool(rows.get(ranges[0]))
        joined.append((joined.pop()[0], upper) if needless and was_needless and not apart else (lower, upper))
        was_needless = needless
    return joined


def values(observed: Observation, old: Partition, ranges: list[Range]) -> list[tuple[str, str]]:
    """The outer ends are the partition's own, which may be open, or finer than a time."""
    own = dict(zip((old.lower, old.upper), old.bound.values, strict=True))
    return [
        (own.get(lower) or observed.key.encode(lower), own.get(upper) or observed.key.encode(upper))
        for lower, upper in ranges
    ]
