"""Checks that a removal is still due when it happens, where that depends on more than a bound and the clock."""

from dataclasses import replace

from scheduler.ddl import citus, removal
from scheduler.ddl.attach import is_small
from scheduler.ddl.fence import Fence, take_down
from scheduler.ddl.guards import Refusal, expect_none
from scheduler.ddl.locks import WHOLE_TABLE, lock, transaction
from scheduler.ddl.quoting import ident, set_local
from scheduler.ddl.ranges import outside
from scheduler.model.phase import Alone, Mode, Track, Transaction
from scheduler.model.step import Action, Way
from scheduler.model.tree import Partition
from scheduler.retention import size
from scheduler.retention.age import Leaving
from scheduler.situation import Situation

_NEWER = "it has a row of another time now"
_SCANS_OF_ALL_ROWS = ("enable_seqscan", "enable_indexscan", "enable_indexonlyscan")
"""Without statistics, the planner expects one of these to find a row at once. A bitmap scan reads only the ends."""


def checked(situation: Situation, leaving: Leaving, way: Way) -> Way:
    """The same way, where the first phase takes the partition out only if its reason still holds."""
    partition, first = leaving.partition, way.phases[0]
    if not (partition.ids or leaving.table_bytes) or partition.oid in situation.observed.detached:
        return way
    assert isinstance(first, Transaction | Alone)
    if leaving.table_bytes and (most := situation.policy.max_size):
        notes = tuple(n._replace(table_bytes=leaving.table_bytes) if isinstance(n, Track) else n for n in first.notes)
        # Those that should go before it do not count, even where they have been put off.
        earlier = [one.partition.oid for one in situation.leaving[: situation.leaving.index(leaving)]]
        left_out = sorted({*earlier, *size.uncounted(situation.observed, situation.now)})
        measuring = citus.expect_over(situation.table, most.count, left_out)
        if isinstance(first, Alone):
            first = first._replace(notes=notes, checks=(*measuring, *first.checks))
        else:
            first = first._replace(notes=notes, prepare=(*measuring, *first.prepare), shares=False)
    if not partition.ids or isinstance(first, Alone):
        return way._replace(phases=(first, *way.phases[1:]))
    first = first._replace(change=(*_expect_sequence_past(situation, partition), *first.change))
    scan = expect_no_newer_rows(situation, partition)
    if scan and not is_small(situation, partition) and Fence.can_stand_on(situation.table, partition.kind):
        return _behind_a_fence(situation, partition, way._replace(phases=(first, *way.phases[1:])))
    first = first._replace(change=(*scan, *first.change), shares=first.shares and not scan)
    return way._replace(phases=(first, *way.phases[1:]))


def expect_no_newer_rows(situation: Situation, partition: Partition) -> list[str]:
    """Nor older ones, which a hold may cover. It scans the table, unless `time_column` has an index."""
    use = situation.observed.ids
    if not use.clock or not (times := use.times.get(partition.oid)):
        return []
    rows = f"{ident(partition.name)} WHERE {outside(ident(use.clock.column), *times)}"
    return [
        *(set_local(kind, "off") for kind in _SCANS_OF_ALL_ROWS),
        expect_none(rows, _NEWER, Refusal.STALE),
        *(f"SET LOCAL {kind} TO DEFAULT" for kind in _SCANS_OF_ALL_ROWS),
    ]


def _expect_sequence_past(situation: Situation, partition: Partition) -> list[str]:
    if not (counter := situation.observed.ids.counter):
        return []
    behind = f"last_value < {partition.span[1]:d}"
    return [expect_none(f"{ident(counter.name)} WHERE {behind}", "the sequence has been set back", Refusal.STALE)]


def _behind_a_fence(situation: Situation, partition: Partition, way: Way) -> Way:
    """The scan runs before the locks are taken, and the fence notes what is written meanwhile."""
    observed, first = situation.observed, way.phases[0]
    assert observed.ids.clock and isinstance(first, Transaction)
    by_time = replace(situation.table, column=observed.ids.clock.column)
    fence = Fence(by_time, partition.relation, observed.ids.times[partition.oid], keeps_range=True)
    record = situation.record(Action.PREPARE, "puts a fence on it, which notes any newer row", partition)
    putting_up = transaction(
        situation, record, fence.put_up(), [lock(partition.relation, Mode.EXCLUSIVE)], expects=first.expects
    )
    strays = expect_none(f"{ident(partition.name)} WHERE {fence.strays}", _NEWER, Refusal.STALE)
    leaning = first._replace(
        early_locks=(lock(partition.relation, Mode.SHARE_UPDATE),),
        prepare=(fence.expect_standing(), *expect_no_newer_rows(situation, partition), *first.prepare),
        change=(strays, take_down(partition.name), *first.change),
        time_limit=WHOLE_TABLE,
        shares=False,
    )
    cleanup = (*way.cleanup, removal.take_fence_down(situation, fence))
    return way._replace(phases=(putting_up, leaning, *way.phases[1:]), cleanup=cleanup)
