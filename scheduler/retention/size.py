"""Which partitions go early because their table is over `max_size`."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from scheduler import text
from scheduler.model.observation import Observation
from scheduler.model.remembered import State
from scheduler.model.tree import Partition
from scheduler.policy.fields import Policy
from scheduler.retention.age import Leaving, has_expired, is_removable, since_unseen
from scheduler.retention.holds import holds_on


def restored(observed: Observation, now: datetime) -> list[Partition]:
    """Those under a hold for exactly their own range, which is how `restore` leaves one."""
    return [
        partition
        for partition in (observed.partitions if observed.memory.holds else ())
        if any((hold.ids or (hold.lower, hold.upper)) == partition.span for hold in holds_on(observed, partition, now))
    ]


def uncounted(observed: Observation, now: datetime) -> set[int]:
    """Their bytes justify no drop. A default partition keeps the space of the rows that were moved out of it."""
    return {partition.oid for partition in (*restored(observed, now), observed.default) if partition}


def bytes_after(observed: Observation, leaving: Sequence[Leaving], now: datetime) -> int:
    left_out = uncounted(observed, now) | {one.partition.oid for one in leaving}
    return sum(size for oid, size in (observed.stored_bytes or {}).items() if oid not in left_out)


def leaving(
    policy: Policy,
    observed: Observation,
    now: datetime,
    by_age: Sequence[Leaving],
    is_held: Callable[[Partition], bool],
) -> Iterator[Leaving]:
    """The oldest of those past `min_retain`, until what is left after them and `by_age` fits."""
    if not policy.max_size:
        return
    floor = policy.floor(now)
    gone = {one.partition.oid for one in by_age}
    for tracked in observed.memory.tracked:
        table = observed.detached.get(tracked.oid)
        begun = tracked.state is State.DETACHED and (tracked.table_bytes or 0) > policy.max_size.count
        begun = begun and tracked.oid not in observed.with_own_policy
        if table and begun and table.oid not in gone and has_expired(observed, table, floor) and not is_held(table):
            reason = f"finishes a drop for max_size {policy.max_size}; past min_retain {policy.min_retain}"
            yield Leaving(table, reason, tracked.since, None, tracked.table_bytes)
    if observed.stored_bytes is None:
        return
    left, due = bytes_after(observed, by_age, now), max([since_unseen(observed), *(one.due for one in by_age)])
    for partition in observed.partitions:
        # The pieces of a split are next, once they have their names. A newer partition must not go in their stead.
        if left <= policy.max_size.count or partition.is_copy:
            return
        free = partition.oid not in gone and is_removable(observed, partition) and not is_held(partition)
        if free and has_expired(observed, partition, floor):
            reason = (
                f"the table has {text.size(left)}, over max_size {policy.max_size}; past min_retain {policy.min_retain}"
            )
            yield Leaving(partition, reason, due, None, left)
            left -= observed.stored_bytes[partition.oid]
