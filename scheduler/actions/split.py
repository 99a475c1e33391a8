"""Cuts a partition that is wider than the interval into periods, while the application writes to it."""

from collections.abc import Iterator, Mapping

from scheduler import text
from scheduler.ddl import copy_obstacles, copy_removal, hooks, swap
from scheduler.model.bounds import Bound, Range
from scheduler.model.copies import Purpose
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.step import Action, Step
from scheduler.model.tree import Partition
from scheduler.schemes import layout, pieces
from scheduler.situation import Situation

_SECONDS_PER_ROW = 1.5e-6
"""To copy a row, and again to put it in one B-tree."""
_SECONDS_PER_BYTE = 8e-9


def plan(situation: Situation, old: Partition, rows: Mapping[Range, int]) -> Iterator[Step | Finding | str]:
    """`rows` has the number in each of its periods. What is text is for the person who must agree."""
    policy, observed, label = situation.policy, situation.observed, situation.observed.label(old.name)
    if begun := copy_removal.usable(situation, old):
        bounds = list(begun.pieces)
    else:
        ranges = pieces.newest(policy, observed, old, situation.now)
        bounds = pieces.values(observed, old, pieces.without_needless(policy, ranges, rows, situation.now))
    if len(bounds) < 2 and not begun:
        return
    if why := hooks.why_not_split(situation, old) or copy_obstacles.obstacle(situation, old, Purpose.SPLIT):
        yield Finding(FindingKind.CANNOT_SPLIT, f"{label} cannot be split: {text.sentence(why)}")
        return
    size, reason = (
        observed.sizes.get(old.oid),
        f"is wider than {policy.interval}, and becomes {len(bounds):,} partitions",
    )
    estimate = size and size._replace(counted=False)
    record = situation.record(Action.SPLIT, reason, old, size=estimate, detail={"partitions": len(bounds)})
    swapping = swap.Swap(situation, old, Purpose.SPLIT, record, bounds)
    step = situation.step(
        Action.SPLIT, "split", old, reason, swapping.way(), needs=swapping.needs, slow=True, leads_on=True
    )
    # Agreeing to a split approves only a pause that was announced.
    yield step if swapping.needs else step._replace(extensions=())
    yield from _remarks(situation, old, bounds, sum(rows.values()), swapping.needs, resumed=bool(begun))


def _remarks(
    situation: Situation, old: Partition, bounds: list[tuple[str, str]], rows: int, pause: float | None, resumed: bool
) -> Iterator[str]:
    observed, policy, zone = situation.observed, situation.policy, situation.policy.timezone
    size, cutoff = observed.sizes.get(old.oid), policy.cutoff(situation.now)
    span = f"{text.moment(old.lower, zone)} to {text.moment(old.upper, zone)}"
    yield f"{observed.label(old.name)} ({span}) becomes {len(bounds):,} partitions. Reads and writes go on meanwhile."
    if resumed:
        yield "It carries on from where an earlier split stopped."
    elif size:
        seconds = rows * _SECONDS_PER_ROW * (1 + situation.table.index_cost) + size.bytes * _SECONDS_PER_BYTE
        yield (
            f"About {text.plural(rows, 'row')} are copied once. That needs about {text.size(size.bytes)} of spare disk "
            f"until the end, writes as much WAL, and takes about {text.seconds(max(seconds, 1))}."
        )
    if pause:
        yield f"The swap holds up readers and writers for about {text.seconds(pause)}, which is over max_pause."
    ends = (layout.decode_bound(observed.key, Bound.of(*values))[1] for values in bounds)
    if expired := sum(bool(cutoff and end <= cutoff) for end in ends):
        yield (
            f"{expired:,} of the new partitions will have expired. "
            "The next run removes those, as far as holds and the brake allow."
        )
    own = observed.belongings[old.oid].definition.indexes
    for index in own:
        if (index.constraint or "").startswith("EXCLUDE") or (
            index.unique and situation.table.column not in index.columns
        ):
            yield f"Its own key {index.name} then holds only within each period."
