"""Which periods lack a partition. This follows the clock, never the data."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise

from scheduler.model.bounds import BEGINNING, END, Bound, Range
from scheduler.model.encodings import NUMBER_TYPES
from scheduler.model.observation import Observation
from scheduler.model.tree import Partition
from scheduler.policy.checks import MOST_PARTITIONS
from scheduler.policy.durations import Duration
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name
from scheduler.policy.times import in_zone
from scheduler.schemes.layout import TICK
from scheduler.schemes.naming import names_for
from scheduler.schemes.periods import Grid

_LOOK_BACK = timedelta(days=3653)
MOST_UNASKED = 50


def grid_for(policy: Policy, observed: Observation) -> Grid:
    newest = next(((p.lower, p.upper) for p in reversed(observed.partitions) if p.upper != END), None)
    return _grid(policy.interval, policy.timezone, observed.key.holds_wall_time, newest)


@lru_cache(maxsize=1 << 10)
def _grid(interval: Duration, zone: tzinfo, wall_keys: bool, newest: Range | None) -> Grid:
    grid = Grid(interval, zone, wall_keys)
    return grid.following(*newest) if newest else grid


def gaps(partitions: Iterable[Partition]) -> Iterator[Range]:
    """Every stretch of all time that no partition covers."""
    covered = BEGINNING
    for partition in partitions:
        if partition.lower > covered:
            yield covered, partition.lower
        covered = max(covered, partition.upper)
    if covered < END:
        yield covered, END


def runway_end(observed: Observation, now: datetime) -> datetime:
    """Where unbroken coverage from `now` ends."""
    usable = (partition for partition in observed.partitions if not partition.pending)
    return next((max(lower, now) for lower, upper in gaps(usable) if upper > now), END)


def uncovered(observed: Observation, grid: Grid, first: datetime, last: datetime) -> Iterator[Range]:
    """The periods, or what is free of them, that hold an uncovered instant from `first` to `last`."""
    for lower, upper in gaps(observed.partitions):
        if upper > first and lower <= last:
            start = lower if lower >= first else max(lower, grid.floor(first))
            yield from grid.split(start, upper if upper <= last else min(upper, grid.next(last)))


def holes(observed: Observation) -> dict[Range, tuple[str, str]]:
    """Keys between two partitions that meet in time, as when their bounds are UUIDs with random tails."""
    if not observed.key.counts_from_zero:  # No day lies between 20261232 and 20270101.
        return {}
    found = {}
    for earlier, later in pairwise(observed.partitions):
        lower, upper = earlier.bound.values[1], later.bound.values[0]
        if lower != upper and earlier.upper == later.lower and not _same_key(observed, lower, upper):
            found[earlier.upper - TICK, earlier.upper] = (lower, upper)
    return found


def _same_key(observed: Observation, one: str, other: str) -> bool:
    return Decimal(one) == Decimal(other) if observed.key.type in NUMBER_TYPES else one.rstrip() == other.rstrip()


def values_of(observed: Observation, periods: Iterable[Range]) -> dict[Range, tuple[str, str]]:
    """The bounds that partitions for these would have. A neighbour's own value may be finer than a time."""
    ends = {p.upper: p.bound.values[1] for p in observed.partitions}
    starts = {p.lower: p.bound.values[0] for p in reversed(observed.partitions)}
    encode, slivers = observed.key.encode, holes(observed)
    return {
        (lower, upper): slivers.get((lower, upper))
        or (ends.get(lower) or encode(lower), starts.get(upper) or encode(upper))
        for lower, upper in periods
    }


def missing(policy: Policy, observed: Observation, now: datetime) -> list[Range]:
    """The current period first, then those ahead, then past gaps inside retention, newest first."""
    if not policy.create:
        return []
    first = start = min(now, in_zone(policy.start or now, policy.timezone))
    late = {tracked.oid for tracked in observed.memory.tracked if tracked.late}
    if oldest := next((partition for partition in observed.partitions if partition.oid not in late), None):
        first = min(first, oldest.upper if oldest.lower == BEGINNING else oldest.lower)
    # With `retain: forever`, one ancient partition must not call for thousands of new ones.
    reach = timedelta(seconds=min(policy.interval.seconds * MOST_PARTITIONS, _LOOK_BACK.total_seconds()))
    first = max(first, policy.cutoff(now) or min(now - reach, start))
    if isinstance(floor := policy.floor(now), datetime):  # What `max_size` removed stays away.
        first = max(first, floor)
    last = policy.lead.after(now, policy.timezone)
    periods = list(uncovered(observed, grid_for(policy, observed), first, last))
    if slivers := [sliver for sliver in holes(observed) if first < sliver[1] <= last]:
        periods = sorted({*periods, *slivers})
    # An empty partition would keep `restore` from bringing back the table that belongs there. But inserts come first.
    away = [*observed.detached.values(), *observed.loading]
    free = [(a, b) for a, b in periods if not any(p.lower < b and a < p.upper for p in away)]
    coming = [period for period in (free if observed.table.default else periods) if period[1] > now]
    return coming + [period for period in reversed(free) if period[1] <= now]


def long_gap(policy: Policy, periods: list[Range], now: datetime) -> list[Range]:
    """The past periods that nothing asks for, if they are many. Late inserts may need the latest, so not those."""
    latest = policy.lead.before(now, policy.timezone)
    asked_from = min(latest, in_zone(policy.start, policy.timezone)) if policy.start else latest
    unasked = [period for period in periods if period[1] <= asked_from]
    return unasked if len(unasked) > MOST_UNASKED else []


def new_partitions(policy: Policy, observed: Observation, periods: list[Range], taken: set[Name]) -> list[Partition]:
    """Names and bounds for `periods`. The names are added to `taken`."""
    table, grid, made = observed.table.name, grid_for(policy, observed), {}
    for period, values in values_of(observed, sorted(periods)).items():
        name = next(name for name in names_for(policy, table, grid, *period) if name not in taken)
        taken.add(name)
        made[period] = Partition(0, name, Bound.of(*values), *period)
    return [made[period] for period in periods]


def covered(observed: Observation) -> list[tuple[str, str]]:
    """The ranges of keys that have a partition, in the catalog's own values and with neighbours joined."""
    ranges: list[tuple[str, str]] = []
    for partition in observed.partitions:
        if partition.pending:
            continue
        lower, upper = partition.bound.values
        if ranges and ranges[-1][1] == lower:
            lower = ranges.pop()[0]
        ranges.append((lower, upper))
    return ranges
