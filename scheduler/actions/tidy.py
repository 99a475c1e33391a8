"""Takes away what an interrupted step left on a table."""

from collections.abc import Iterator

from scheduler.ddl import copy_removal, fence, removal
from scheduler.ddl.locks import lock, transaction
from scheduler.ddl.quoting import ident
from scheduler.model.bounds import BEGINNING, END, Bound
from scheduler.model.copies import SET_ASIDE, SWAPPED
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
    copies = situation.observed.memory.copies
    sources = tuple(source.oid for copy in copies if (source := copy_removal.source_of(situation, copy)))
    half_built = tuple(table.oid for table in _half_built(situation))
    due = bool(situation.observed.leftovers or half_built or copies)
    return Needs(tree=due, nodes=sources, keyed=half_built, blueprint=bool(copies))


def plan(situation: Situation, every_copy: bool = False) -> Iterator[Step]:
    """A copy that can be carried on is left, unless `every_copy` is set."""
    for table in _half_built(situation):
        dropping = [removal.discard(situation, table.name, State.BUILDING)]
        if table.name.name.startswith(SET_ASIDE):
            dropping = removal.discard_slowly(situation, Partition(table.oid, table.name, table.bound, BEGINNING, END))
        yield _step(situation, Relation(table.oid, table.name), *dropping)
    for copy in situation.observed.memory.copies:
        source, subject = copy_removal.source_of(situation, copy), Relation(copy.source, copy.root)
        if copy.done == SWAPPED:
            yield _step(situation, subject._replace(oid=0), *copy_removal.after_swap(situation, copy))
        elif every_copy or not source or not copy_removal.usable(situation, source):
            phases = [*copy_removal.give_up(situation, copy, copy.done), *copy_removal.drop_tables(situation, copy)]
            yield _step(situation, subject, *phases)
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


def _step(situation: Situation, relation: Relation, *work: Transaction) -> Step:
    assert work[-1].record
    subject = Partition(relation.oid, relation.name, Bound("" if relation.oid else relation.name.name), BEGINNING, END)
    return situation.step(Action.TIDY, "tidied", subject, work[-1].record.reason, Way(work))
