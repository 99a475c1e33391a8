"""Scans a partition whose bounds a fence vouched for, and confirms that no row is on the wrong side."""

from collections.abc import Iterator

from scheduler.ddl.guards import Refusal, expect_none
from scheduler.ddl.locks import slow_transaction
from scheduler.ddl.quoting import ident
from scheduler.ddl.ranges import misplaced
from scheduler.model.observation import Needs
from scheduler.model.phase import Checked, Record
from scheduler.model.step import Action, Step, Way
from scheduler.model.tree import Partition
from scheduler.situation import Situation

ORDER = 50


def _due(situation: Situation) -> list[Partition]:
    """A partition that is about to leave is scanned by that step. Rows known to be hidden have their finding."""
    observed = situation.observed
    leaving = {one.partition.oid for one in situation.leaving}
    return [p for p in observed.unchecked if p.oid not in leaving and p.relation not in observed.hidden]


def needs(situation: Situation) -> Needs:
    return Needs(tree=bool(situation.observed.unchecked))


def plan(situation: Situation) -> Iterator[Step]:
    observed, reason = situation.observed, "checks that every row is inside its bounds"
    for partition in _due(situation) if observed.unchecked else ():
        rows = f"{ident(partition.name)} WHERE {misplaced(observed, partition)}"
        scanning = slow_transaction(
            situation,
            Record(Action.VERIFY, reason, observed.label(partition.name)),
            [expect_none(rows, "it has rows outside its bounds", Refusal.ROWS_MISPLACED)],
            expects=(observed.place(partition),),
            notes=(Checked(partition.oid, partition.is_default),),
        )
        yield situation.step(Action.VERIFY, "verified", partition, reason, Way((scanning,)), slow=True)
