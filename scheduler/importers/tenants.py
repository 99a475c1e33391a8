"""One policy on a root, in place of the same policy for each of the tables below it."""

from collections import defaultdict
from collections.abc import Sequence

from scheduler import text
from scheduler.db.connection import Database
from scheduler.engine import nesting
from scheduler.engine.matching import match
from scheduler.importers import entries
from scheduler.importers.draft import Entry
from scheduler.importers.stock import Stock
from scheduler.model.tree import Table

_MOST_NOTES = 3


def fold(db: Database, stock: Stock, root: Table, own: Sequence[Entry]) -> list[Entry]:
    """`own` has a policy for each table. Those that differ from most keep theirs, which wins over the root's."""
    folded = list(own)
    for by_ids in (False, True):
        kind = [entry for entry in own if entry.by_ids == by_ids]
        if all(entry.table != root.name for entry in kind) and (alike := _commonest(stock, kind)):
            members = {entry.table for entry in alike}
            shorter = [_shared(root, alike), *(entry for entry in folded if entry.table not in members)]
            if means_the_same(db, stock, root, shorter, own):
                folded = shorter
    return sorted(folded, key=lambda entry: (entry.table != root.name, not entry.by_ids))


def _commonest(stock: Stock, own: Sequence[Entry]) -> list[Entry]:
    """A table with no partitions yet is taken to be like the others that have its key."""
    groups, new = defaultdict(list), []
    for entry in own:
        if entry.remarks.get("interval") == entries.GUESS:
            new.append(entry)
        elif "{table}" in entry.values.get("name", "{table}"):
            groups[tuple(entry.values.items())].append(entry)
    largest = max(groups.values(), key=len, default=new[:1])
    if not largest:
        return []
    model = stock.tables[largest[0].table]
    return largest + [one for one in new if one is not largest[0] and stock.tables[one.table].key == model.key]


def _shared(root: Table, alike: Sequence[Entry]) -> Entry:
    first, count = alike[0], text.plural(len(alike), "table")
    notes = [f"{entry.table}: {note}" for entry in alike for note in entry.notes]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"And {text.plural(len(notes) - _MOST_NOTES, 'more note')} on the other tables."]
    summary = f"For {count} below it, such as {first.table}. It also takes in any that are added later."
    return Entry(root.name, dict(first.values), dict(first.remarks), notes, summary)


def means_the_same(db: Database, stock: Stock, root: Table, shorter: Sequence[Entry], own: Sequence[Entry]) -> bool:
    """Whether runs would manage just the same tables. A root's policy must not take in one that was left out."""
    family = {table.name: table for table in (root, *stock.below(root))}
    matches = nesting.expand(db, list(match([entries.policy_of(entry) for entry in shorter], family)), family)
    managed = {(one.name, one.policy.by_ids) for one in matches if not one.is_above}
    return managed == {(entry.table, entry.by_ids) for entry in own}
