"""The history of chosen tables, as records."""

import heapq
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import repeat
from typing import Any

from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.errors import LifecycleError
from scheduler.ledger import history, memory, sources
from scheduler.ledger.history import document
from scheduler.policy.names import Pattern

FIELDS = (*history.FIELDS, "database")
_policy = lru_cache(maxsize=1 << 10)(document)


@dataclass(frozen=True)
class Source:
    db: Database = field(repr=False)
    ids: list[int] | None
    since: datetime | None
    actions: Sequence[str]
    history: str = ""
    place: tuple[str, datetime] | None = None
    """The same for two connection strings that lead to one database."""

    @classmethod
    def find(cls, db: Database, chosen: Sequence[Pattern], since: datetime | None, actions: Sequence[str]) -> "Source":
        server = catalog.server(db)
        if not (found := sources.find(db, server)):  # It raises if the ledger may not be read.
            return cls(db, [], since, actions)
        if not chosen:
            return cls(db, None, since, actions, found.history, server.place)
        ledger = memory.read(db, server)
        # A table is found by the name it has now, and by the one it had at its last run.
        tables = catalog.tables(db, server, []).values()
        lines = {table.oid: (table.name, *(above.name for above in table.ancestors)) for table in tables}
        now = {oid for oid, line in lines.items() if any(pattern.matches(name) for name in line for pattern in chosen)}
        ids = [
            known.id or 0
            for known in ledger.entries
            if known.oid in now or any(pattern.matches(name) for name in known.policy_names for pattern in chosen)
        ]
        return cls(db, ids, since, actions, found.history, server.place)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        if self.ids == []:
            return
        with self.db.another() as db:  # An earlier reading may be unfinished.
            label = (db.label,)
            for values in history.read(db, self.ids, self.since, self.actions, source=self.history):
                yield values + label


@dataclass(frozen=True)
class History:
    """Iterate over it for the records, oldest first. Each is a dictionary with the keys of `FIELDS`."""

    sources: Sequence[Source]
    errors: tuple[LifecycleError, ...] = ()
    """One for each database that could not be read, where others could."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for record in map(dict, map(zip, repeat(FIELDS), self.stored())):
            record["policy"], record["detail"] = copy(_policy(record["policy"])), document(record["detail"])
            yield record

    def stored(self) -> Iterator[tuple[Any, ...]]:
        """The values of each, with `policy` and `detail` as text."""
        distinct = {source.place: source for source in self.sources}.values()
        return iter(heapq.merge(*distinct, key=lambda values: datetime.fromisoformat(values[0])))
