"""Which ranges of ids lack a partition. This follows the sequence and the rows, and leaves out what they skip."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import count, islice, pairwise
from typing import NamedTuple

from scheduler.model.bounds import BEGINNING, END, HIGHEST_ID, LOWEST_ID, Bound, IdRange, overlap
from scheduler.model.ids import LARGEST, Fill, Mark
from scheduler.model.observation import Observation
from scheduler.model.tree import Partition
from scheduler.policy.amounts import Ids
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name
from scheduler.schemes.naming import with_suffix
from scheduler.schemes.time_ranges import MOST_UNASKED

_FEWEST_FOLLOWED = 100
"""With no sequence, it takes this many rows, far from all others, to show that the ids have jumped there."""
_MOST_FRONTS = 3
_BETWEEN_MARKS = timedelta(days=1)
_SHORTEST_SAMPLE = timedelta(seconds=1)


class IdGrid(NamedTuple):
    width: int
    origin: int

    def floor(self, number: int) -> int:
        return number - (number - self.origin) % self.width

    def split(self, lower: int, upper: int) -> Iterator[IdRange]:
        while lower < upper:
            following = min(self.floor(lower) + self.width, upper)
            yield lower, following
            lower = following


def grid_for(policy: Policy, observed: Observation) -> IdGrid:
    """Multiples of the interval, unless the newest partition is one interval wide and starts elsewhere."""
    width = policy.id_interval
    lower, upper = next((p.span for p in reversed(observed.partitions) if p.span[1] != HIGHEST_ID), (0, 0))
    return IdGrid(width, lower % width if upper - lower == width else 0)


def gaps(partitions: Iterable[Partition]) -> Iterator[IdRange]:
    covered = LOWEST_ID
    for lower, upper in sorted(partition.span for partition in partitions):
        if lower > covered:
            yield covered, lower
        covered = max(covered, upper)
    if covered < HIGHEST_ID:
        yield covered, HIGHEST_ID


def uncovered(policy: Policy, observed: Observation, wanted: Iterable[IdRange]) -> list[IdRange]:
    """The ranges of the grid, or what is free of them, that have an id of `wanted`."""
    grid, largest, found = grid_for(policy, observed), LARGEST[observed.key.type], list[IdRange]()
    free = list(gaps(observed.partitions))
    for first, beyond in wanted:
        start, end = max(grid.floor(first), -largest - 1), min(grid.floor(beyond - 1) + grid.width, largest + 1)
        for lower, upper in free:
            found += (part for part in grid.split(max(lower, start), min(upper, end)) if overlap(part, (first, beyond)))
    return [(lower, upper if upper <= largest else HIGHEST_ID) for lower, upper in dict.fromkeys(found)]


def _joined(ranges: Iterable[IdRange]) -> list[IdRange]:
    joined: list[IdRange] = []
    for lower, upper in sorted(ranges):
        if joined and lower <= joined[-1][1]:
            lower, upper = joined[-1][0], max(joined.pop()[1], upper)
        joined.append((lower, upper))
    return joined


def _followed_in_default(policy: Policy, observed: Observation) -> list[IdRange]:
    """Its rows that carry on from a partition, or lead up to the sequence. Any others are strays."""
    use, found = observed.ids, []
    for lower, upper in _joined(use.in_default) if use.in_default else ():
        if use.sequence is not None:
            followed = lower <= use.sequence < upper + policy.id_interval
        else:
            followed = sum(n for part, n in use.in_default.items() if lower <= part[0] < upper) >= _FEWEST_FOLLOWED
        if followed or any(lower <= partition.span[1] < upper for partition in observed.partitions):
            found.append((lower, upper))
    return found


def fronts(policy: Policy, observed: Observation) -> list[int]:
    """The ids at which rows may arrive next. A partition that has rows counts as full, so none need be read."""
    use, partitions = observed.ids, observed.partitions
    in_default = _followed_in_default(policy, observed)
    filled = _joined([*(p.span for p in partitions if p.oid in use.stored and p.oid not in use.locked), *in_default])
    if use.locked:  # Far ahead of all rows, a locked partition is no sign of any.
        reached = {upper for _, upper in filled}
        next_to_rows = (p.span for p in partitions if p.oid in use.locked and (p.span[0] in reached or not filled))
        filled = _joined([*filled, *(next_to_rows if use.sequence is None else ())])
    if use.sequence is not None:
        ahead = [upper - 1 for _, upper in filled if upper > use.sequence + policy.id_interval]
        return [use.sequence, *ahead[:_MOST_FRONTS]]
    unused = [use.counter.value] if use.counter else []
    if not filled:
        edges = (edge for partition in partitions for edge in partition.span if LOWEST_ID < edge < HIGHEST_ID)
        return unused or [next(edges, 0)]
    # The highest rows may be strays. So lower ones are followed too, until the ids above them have moved on.
    goes_on = {*(p.span[0] for p in partitions), *(upper for _, upper in in_default)}
    outermost, enough = {filled[0], *filled[-_MOST_FRONTS:]}, _moved_on_after(policy)
    ends = (b for a, b in reversed(filled) if (a, b) in outermost or b in goes_on or b - a > policy.id_interval)
    return [*(end - 1 for end in ends if end == filled[-1][1] or (use.used_from(end) or 0) < enough), *unused]


def _moved_on_after(policy: Policy) -> int:
    """How many used ids above a front end it. No later than what is made for it would expire, or runs would loop."""
    length = policy.min_retain or policy.kept_for
    if isinstance(length, Ids):
        return length.count
    return min(policy.id_interval, policy.id_lead) if length else policy.id_lead


def missing(policy: Policy, observed: Observation) -> list[IdRange]:
    """From each front to `ahead` past it, and then the highest ranges that rows overflowed into."""
    if not policy.create:
        return []
    wanted = [(front, front + policy.id_lead + 1) for front in fronts(policy, observed)]
    if (counter := observed.ids.counter) and counter.lowest_to_come < counter.value:
        wanted.append((max(counter.lowest_to_come, counter.value - MOST_UNASKED * policy.id_interval), counter.value))
    coming = uncovered(policy, observed, wanted)
    near = _followed_in_default(policy, observed)
    overflowed = (part for part in sorted(observed.ids.in_default, reverse=True) if any(overlap(part, n) for n in near))
    past = uncovered(policy, observed, islice(overflowed, MOST_UNASKED)) if near else []
    # An empty partition would keep `restore` from bringing back the table that belongs there. But inserts come first.
    away = [table.span for table in (*observed.detached.values(), *observed.loading)]
    needed = [] if observed.table.default else coming
    return [p for p in dict.fromkeys(coming + past) if p in needed or not any(overlap(p, table) for table in away)]


def values(ids: IdRange) -> tuple[str, str]:
    return "MINVALUE" if ids[0] == LOWEST_ID else str(ids[0]), "MAXVALUE" if ids[1] == HIGHEST_ID else str(ids[1])


def _names(policy: Policy, table: Name, ids: IdRange) -> Iterator[Name]:
    for number in count(1):
        suffix, start = f"_{number}" if number > 1 else "", str(ids[0]).replace("-", "m")
        name = policy.name.name(table, *ids, suffix) if policy.name else with_suffix(table.name, f"_p{start}{suffix}")
        yield Name(policy.partition_schema or table.schema, name)


def new_partitions(policy: Policy, observed: Observation, ranges: list[IdRange], taken: set[Name]) -> list[Partition]:
    """The names are added to `taken`."""
    made = []
    for ids in ranges:
        name = next(name for name in _names(policy, observed.table.name, ids) if name not in taken)
        taken.add(name)
        made.append(Partition(0, name, Bound.of(*values(ids)), BEGINNING, END, ids=ids))
    return made


def runs_of(occupied: Sequence[Partition]) -> list[list[Partition]]:
    """Partitions with rows, in runs of neighbours. Ids that pass over a whole partition have jumped."""
    runs: list[list[Partition]] = []
    for partition in occupied:
        if runs and runs[-1][-1].span[1] >= partition.span[0]:
            runs[-1].append(partition)
        else:
            runs.append([partition])
    return runs


def stretches(runs: list[list[Partition]], fills: Mapping[int, Fill], sequence: int | None) -> list[IdRange]:
    """`fills` has the first and the last two partitions of each run.

    The highest row of a run may be a stray. It counts only if the sequence has just given it out.
    """
    found = []
    for run in runs:
        highest = [number for partition in run[:-3:-1] for number in fills[partition.oid].highest]
        vouched = sequence is not None and highest[0] <= sequence and len(highest) > 1
        end = highest[0] if vouched else highest[1] + 1 if len(highest) > 1 else None
        if end is not None and run[-1].span[1] == HIGHEST_ID:  # Nothing shows a jump inside such a partition.
            end = min(end, run[-1].span[0])
        if end is not None:
            found.append((fills[run[0].oid].lowest, end))
    return found


def longest_step(policy: Policy, retained: Ids) -> int:
    """From one row's id to the next. Anything longer is a jump."""
    return max(min(policy.id_interval, retained.count) // 10, 1)


def without_jumps(stretches: Sequence[IdRange], clusters: Iterable[IdRange], step: int) -> list[IdRange]:
    """Each cluster is the lowest and the highest id of some rows that are all within `step` of each other."""
    dense = [(lower, upper - step + 1) for lower, upper in _joined((low, high + step) for low, high in clusters)]
    return [(max(a, c), min(b, d)) for a, b in stretches for c, d in dense if max(a, c) <= min(b, d)]


def left_in_sequence(observed: Observation) -> int | None:
    counter = observed.ids.counter
    return counter.last - counter.value if counter else None


def runway(policy: Policy, observed: Observation) -> int | None:
    """How many more ids have a partition. None where all have."""
    usable = [partition for partition in observed.partitions if not partition.pending]
    use, reached = observed.ids, fronts(policy, observed)
    known = [start for start in (use.position, use.sequence) if start is not None]
    known += (end for _, end in use.stretches or () if any(0 <= at + 1 - end <= policy.id_interval for at in reached))
    overflowed = [upper - 1 for _, upper in _followed_in_default(policy, observed)]
    left = [
        max(lower - start, 0)
        for start in known + overflowed or reached[:1]
        for lower, upper in gaps(usable)
        if upper > start and lower <= LARGEST[observed.key.type]
    ]
    if (last := left_in_sequence(observed)) is not None and (left or last < policy.id_lead):
        left.append(last)
    return min(left, default=None)


def is_short(policy: Policy, observed: Observation) -> bool:
    """Whether less than half of `ahead` is left."""
    left = runway(policy, observed)
    return left is not None and 2 * left < policy.id_lead


def mark_is_due(observed: Observation, now: datetime) -> bool:
    marks = observed.memory.id_marks
    return not marks or now - marks[-1].at >= _BETWEEN_MARKS


def marks_after(observed: Observation, now: datetime) -> tuple[Mark, ...]:
    """Two positions, a day apart. The rate is measured from the older."""
    marks, position = observed.memory.id_marks, observed.ids.pace
    if position is None:
        return marks
    if marks and (position < marks[-1].position or _has_jumped(observed, marks[0].position, position)):
        return (Mark(now, position),)
    return (*marks[-1:], Mark(now, position)) if mark_is_due(observed, now) else marks


def _has_jumped(observed: Observation, earlier: int, position: int) -> bool:
    """Ids that had no partition cannot have been used. Those below the first may have expired since."""
    between = [gap for gap in gaps(observed.partitions) if gap[0] != LOWEST_ID]
    if observed.ids.sequence is None:
        between += ((one[1], other[0]) for one, other in pairwise(observed.ids.stretches or ()))
    return any(overlap(gap, (earlier, position)) for gap in between)


def runway_end(policy: Policy, observed: Observation, now: datetime) -> datetime | None:
    """When the partitions run out at the recent rate. None where no rate is known."""
    left, position, marks = runway(policy, observed), observed.ids.pace, observed.memory.id_marks
    if not left:
        return END if left is None else now
    if position is None or not marks or now - marks[0].at < _SHORTEST_SAMPLE:
        return None
    if position <= marks[0].position or _has_jumped(observed, marks[0].position, position):
        return None
    seconds = left * (now - marks[0].at).total_seconds() / (position - marks[0].position)
    return now + timedelta(seconds=min(seconds, 1000 * 365 * 86400))
