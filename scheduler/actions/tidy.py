"""Takes away what an interrupted step left on a table."""

from collections.abc import Iterator

from scheduler.ddl import fence, removal
from scheduler.ddl.locks import lock, transaction
from scheduler.ddl.quoting import ident
from scheduler.model.bounds import BEGINNING, END, Bound
from scheduler.model.observation import Needs
from scheduler.model.phase import Mode, Record, Transaction
from scheduler.model.remembered import Place, State, Tracked
from scheduler.model.step import Action, Step, Way
from scheduler.model.tree import Partition, Relation
from scheduler.situation import Situation

ORDER = 10


def _half_built(situation: Situation) -> list[Tracked]:
    tracked = situation.observed.memory.tracked
    return [one for one in tracked if one.state is State.BUILDING and one.found is Place.DETACHED]


def needs(situation: Situation) -> Needs:
    return Needs(tree=bool(situation.observed.leftovers or _half_built(situation)))


def plan(situation: Situation) -> Iterator[Step]:
    for table in _half_built(situation):
        yield _step(situation, Relation(table.oid, table.name), removal.discard(situation, table.name, State.BUILDING))
    leftovers = situation.observed.leftovers
    for relation in dict.fromkeys(leftover.relation for leftover in leftovers):
        names = [leftover.constraint for leftover in leftovers if leftover.relation == relation]
        alter = f"ALTER TABLE {ident(relation.name)} DROP CONSTRAINT IF EXISTS"
        change = [f"{alter} {ident(name)}" for name in names if not name.startswith(fence.PREFIX)]
        if len(change) < len(names):
            change.append(fence.take_down(relation.name))
        reason = f"removes {', '.join(names)}, which an interrupted step left"
        record = Record(Action.TIDY, reason, situation.observed.label(relation.name))
        yield _step(situation, relation, transaction(situation, record, change, [lock(relation, Mode.EXCLUSIVE)]))


def _step(situation: Situation, relation: Relation, work: Transaction) -> Step:
    assert work.record
    subject = Partition(relation.oid, relation.name, Bound(""), BEGINNING, END)
    return situation.step(Action.TIDY, "tidied", subject, work.record.reason, Way((work,)))
