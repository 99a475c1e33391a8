"""Partitions that left their table by someone else's hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from scheduler import text
from scheduler.model.bounds import Span, overlap
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import DETACHED_BY_HAND, Observation, Vanished
from scheduler.model.remembered import Place, State, Tracked
from scheduler.model.tree import Kind, Partition
from scheduler.policy.fields import Limit
from scheduler.retention.age import has_expired, is_retained
from scheduler.retention.holds import hold_on
from scheduler.schemes import layout

_STATE_OF_COPY = {State.DETACHED: State.KEPT, State.KEPT: State.KEPT, State.DISPLACED: State.DISPLACED}


def as_partition(observed: Observation, tracked: Tracked) -> Partition | None:
    """None for a default partition, or if it left an earlier table of this name, which had another kind of key."""
    try:
        return layout.as_partition(observed.key, tracked.oid, tracked.name, tracked.bound, tracked.kind)
    except ValueError:
        return None


def note_rebuilt(observed: Observation) -> None:
    """Citus reshards a table, or makes a partition columnar, by copying the rows to new tables with the same bounds.

    A reshard makes the new parent after its partitions. Dropping a table and creating it anew does the reverse.
    A detached table is copied too. Only its name links it to the copy, so that is never dropped.
    """
    resharded = observed.table.distribution and observed.memory.oid not in (0, observed.table.oid)
    by_bound = {partition.bound: partition for partition in (*observed.partitions, observed.default) if partition}
    for place, tracked in enumerate(list(observed.memory.tracked)):
        new = by_bound.get(tracked.bound)
        copied = new and (new.kind is Kind.COLUMNAR or tracked.oid < new.oid < observed.table.oid)
        if copied and tracked.state is State.ATTACHED and tracked.found is Place.GONE:
            observed.memory.tracked[place] = replace(tracked, found=Place.REBUILT, namesake=None)
            if heir := heir_of(observed, tracked):
                observed.memory.tracked.append(replace(tracked, oid=heir.oid, name=heir.name, found=Place.ATTACHED))
        elif tracked.namesake and resharded and tracked.state in _STATE_OF_COPY:
            observed.memory.tracked[place] = replace(tracked, found=Place.REBUILT)
            copy = replace(tracked, oid=tracked.namesake, state=state_of_copy(tracked), found=Place.DETACHED)
            observed.memory.tracked.append(replace(copy, kind=Kind.PLAIN, namesake=None, columns=()))


def heir_of(observed: Observation, rebuilt: Tracked) -> Partition | None:
    """The partition in its place, where that must take over what is known of the calls on it."""
    if not (rebuilt.processed or rebuilt.after_create_due):
        return None
    return next((partition for partition in observed.partitions if partition.bound == rebuilt.bound), None)


def state_of_copy(tracked: Tracked) -> State:
    return _STATE_OF_COPY[tracked.state]


def vanished(observed: Observation, cutoff: Limit | None, now: datetime) -> Iterator[Vanished]:
    """Those that left without a record, and that no run has noticed yet.

    One that is kept for good is its owner's to drop, unless it is held.
    """
    for tracked in (tracked for tracked in observed.memory.tracked if tracked.found is not Place.ATTACHED):
        partition, state = as_partition(observed, tracked), tracked.state
        live = not (partition and has_expired(observed, partition, cutoff))
        held = bool(partition and state in (State.KEPT, State.DISPLACED) and hold_on(observed, partition, now))
        expected = state in (State.ATTACHED, State.DETACHED) or held or (state is State.DISPLACED and live)
        if state is State.ATTACHED and tracked.found is Place.DETACHED:
            yield Vanished(tracked, partition, live, DETACHED_BY_HAND)
        elif expected and tracked.found in (Place.GONE, Place.ELSEWHERE):
            how = "was dropped by someone else" if tracked.found is Place.GONE else "was renamed or attached elsewhere"
            yield Vanished(tracked, partition, live, how)


def findings(observed: Observation) -> Iterator[Finding]:
    for one in observed.vanished:
        message = f"{observed.label(one.tracked.name)} {one.how}, with no record."
        yield Finding(FindingKind.VANISHED, message, attention=one.live, event=f"table {one.tracked.oid}")


def _displaced(observed: Observation, cutoff: Limit | None) -> list[Partition]:
    """Detached by someone else, and inside retention."""
    theirs = (t.oid for t in observed.memory.tracked if t.state in (State.ATTACHED, State.DISPLACED))
    tables = (observed.detached[oid] for oid in theirs if oid in observed.detached)
    return [table for table in tables if not has_expired(observed, table, cutoff)]


def about_displaced(observed: Observation, cutoff: Limit | None, due: Sequence[Span]) -> Iterator[Finding]:
    """`due` has the periods that get a partition."""
    for table in _displaced(observed, cutoff):
        label, parent = observed.label(table.name), observed.table.name
        if any(overlap(table.span, taken) for taken in (*due, *(other.span for other in observed.partitions))):
            remedy = f"Inserts need another partition in its place, so insert its rows into {parent}, and then drop it."
        else:
            remedy = f"Its place is kept free. Drop it, or bring it back: {text.command('restore', parent, label)}"
        state = "inside retention and detached" if is_retained(observed, table, cutoff) else "detached"
        message = f"{label} is {state}, so queries do not find its rows. {remedy}"
        yield Finding(FindingKind.DISPLACED, message)
