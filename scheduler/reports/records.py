"""The history of chosen tables, as records."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.errors import LifecycleError
from scheduler.ledger import history, memory, schema
from scheduler.ledger.history import document
from scheduler.policy.names import Pattern

FIELDS = (*history.FIELDS, "database")


@dataclass(frozen=True)
class Source:
    db: Database = field(repr=False)
    ids: list[int] | None
    since: datetime | None
    actions: Sequence[str]

    @classmethod
    def find(cls, db: Database, chosen: Sequence[Pattern], since: datetime | None, actions: Sequence[str]) -> "Source":
        server = catalog.server(db)
        if not schema.version(db, server):  # It raises if the ledger may not be read.
            return cls(db, [], since, actions)
        if not chosen:
            return cls(db, None, since, actions)
        ledger = memory.read(db, server)
        # A table is found by the name it has now, and by the one it had at its last run.
        tables = catalog.tables(db, server, []).values()
        now = {table.oid for table in tables if any(pattern.matches(table.name) for pattern in chosen)}
        ids = [
            known.id or 0
            for known in ledger.entries
            if known.oid in now or any(pattern.matches(known.name_then) for pattern in chosen)
        ]
        return cls(db, ids, since, actions)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self.ids == []:
            return
        with self.db:
            for values in history.read(self.db, self.ids, self.since, self.actions):
                record = dict(zip(FIELDS, (*values, self.db.label), strict=True))
                record["policy"], record["detail"] = document(record["policy"]), document(record["detail"])
                yield record


@dataclass(frozen=True)
class History:
    """Iterate over it for the records, oldest first. Each is a dictionary with the keys of `FIELDS`."""

    sources: Sequence[Source]
    errors: tuple[LifecycleError, ...] = ()
    """One for each database that could not be read, where others could."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(heapq.merge(*self.sources, key=lambda record: datetime.fromisoformat(record["at"])))
