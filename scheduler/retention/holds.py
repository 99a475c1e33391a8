"""Which holds and pauses keep a partition. `lifecycle.expect_unheld` asks the same again, under the step's locks."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from scheduler.model.bounds import BEGINNING, END, HIGHEST_ID, LOWEST_ID, Range, may_share_rows
from scheduler.model.observation import Observation
from scheduler.model.remembered import Hold, HoldReach, Pause
from scheduler.model.tree import Partition, Strategy, Table


def reach(table: Table) -> HoldReach:
    by_range, whole, names = [table.oid], list[int](), [str(table.name)]
    for ancestor in table.ancestors:
        (by_range if ancestor.time_column in (None, table.column) else whole).append(ancestor.oid)
        names.append(str(ancestor.name))
    compares_ids = all(ancestor.strategy is not Strategy.RANGE for ancestor in table.ancestors)
    return HoldReach(
        tuple(by_range), tuple(whole), tuple(names), compares_ids, table.default.oid if table.default else 0
    )


def _is_on_table(hold: Hold, reached: HoldReach) -> bool:
    on_default = bool(reached.default) and reached.default in (hold.relation, *hold.inside)
    by_name = any(name in reached.names for name in (hold.table, *hold.names))
    was_part = not hold.parts.isdisjoint(reached.by_range)
    return hold.relation in reached.by_range + reached.whole or by_name or was_part or on_default


def _near(observed: Observation, reached: HoldReach, *more: int | str) -> list[Hold]:
    holds = observed.memory.holds
    return holds.about((*reached.subjects, reached.default, *more)) if holds else []


def holds_of(observed: Observation, now: datetime) -> list[Hold]:
    reached = reach(observed.table)
    return [hold for hold in _near(observed, reached) if hold.in_force(now) and _is_on_table(hold, reached)]


def holds_on(observed: Observation, partition: Partition, now: datetime, *further: HoldReach) -> Iterator[Hold]:
    reached = reach(observed.table).joined(further)
    for hold in _near(observed, reached, partition.oid, str(partition.name)):
        on_partition = partition.oid in (hold.relation, *hold.inside) or hold.table == str(partition.name)
        overlaps = may_share_rows(hold if reached.compares_ids else replace(hold, ids=None), partition)
        reaches = partition.oid in hold.parts or _is_on_table(hold, reached)
        on_its_rows = hold.relation in reached.whole or (overlaps and reaches)
        if hold.in_force(now) and (on_partition or on_its_rows):
            yield hold


def hold_on(observed: Observation, partition: Partition, now: datetime) -> Hold | None:
    return next(holds_on(observed, partition, now), None) if observed.memory.holds else None


def held_ranges(observed: Observation, partition: Partition, now: datetime) -> list[Range]:
    """A hold keeps a whole partition, but excuses only the rows that it covers."""
    whole, holds = reach(observed.table).whole, holds_on(observed, partition, now)
    if observed.key.holds_ids:
        lower, upper = partition.ids or (LOWEST_ID, HIGHEST_ID)
        holds = (hold for hold in holds if not hold.ids or (hold.ids[0] <= lower and upper <= hold.ids[1]))
    else:  # Nothing tells which of its rows have those ids.
        holds = (hold for hold in holds if not hold.ids)
    return [(BEGINNING, END) if hold.relation in whole else (hold.lower, hold.upper) for hold in holds]


def pause_on(observed: Observation, now: datetime, *further: HoldReach) -> Pause | None:
    """A pause reaches as far as a hold does. `lifecycle.expect_unpaused` asks the same again."""
    pauses = observed.memory.pauses
    reaching = pauses.about(reach(observed.table).joined(further).subjects) if pauses else ()
    return next((pause for pause in reaching if not pause.until or pause.until > now), None)
