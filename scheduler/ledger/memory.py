"""Reads what the ledger knows of each table and its partitions."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from itertools import chain
from typing import Any

from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal, oids, query
from scheduler.errors import Rejected
from scheduler.ledger import hold_records, pause_records, schema, sources
from scheduler.ledger.sources import Sources
from scheduler.model.bounds import Bound
from scheduler.model.copies import Copy
from scheduler.model.ids import Mark
from scheduler.model.indexed import Indexed
from scheduler.model.observation import Server
from scheduler.model.remembered import Hold, Memory, Pause, Place, State, Terms, Tracked, Trust
from scheduler.model.tree import Column, Kind
from scheduler.policy.names import Name


@dataclass
class Ledger:
    sources: Sources | None = None
    """None when there is no ledger, or it cannot be read."""
    holds: Indexed[Hold] | None = field(default_factory=Indexed)
    pauses: Indexed[Pause] = field(default_factory=Indexed)
    entries: list[Memory] = field(default_factory=list)
    parts: frozenset[int] = frozenset()
    """Those of the tables that were asked about which it lists as a partition of any table, attached or not."""
    processed: frozenset[int] = frozenset()

    def __post_init__(self) -> None:
        self._by_oid = {entry.oid: entry for entry in reversed(self.entries) if entry.name_now}
        self._by_name: dict[str | None, list[Memory]] = {}
        for entry in reversed(self.entries):
            self._by_name.setdefault(entry.name, []).append(entry)

    def memory(self, name: Name | str, oid: int, has_policy: Callable[[Name], bool] = lambda name: True) -> Memory:
        """A table carries on the history of the one that had its name, if that is gone.

        A name that no table has stands for the one that was renamed, unless that has a policy of its own.
        """
        earlier = self.namesakes(name)
        renamed = (entry for entry in earlier if not oid and entry.renamed_to and not has_policy(entry.renamed_to))
        gone = (entry for entry in earlier if not entry.name_now)
        found = self._by_oid.get(oid) or next(chain(renamed, gone), None) or Memory()
        found.holds, found.pauses, found.processed = self.holds, self.pauses, self.processed
        if not found.trust.terms:  # Else swapping two tables would be a way round the brake.
            found.trust = replace(found.trust, terms=next(filter(None, (e.trust.terms for e in earlier)), None))
        return found

    def namesakes(self, name: Name | str) -> list[Memory]:
        """The tables that had this name at their last run, the newest first."""
        return self._by_name.get(str(name), [])

    def renamed_to(self, name: Name | str) -> Name | None:
        return next(filter(None, (entry.renamed_to for entry in self.namesakes(name))), None)


def read(
    db: Database,
    server: Server,
    among: dict[str, int] | None = None,
    roots: Sequence[Name] = (),
    tables: Collection[int] = (),
    every_table: bool = False,
) -> Ledger:
    """`among` narrows it to the tables with these names or OIDs, and those that had the policy of one of `roots`.

    What it knows of partitions is read for `tables`, or for `every_table`.
    """
    try:
        found = sources.find(db, server)
    except schema.Forbidden:
        return Ledger(holds=None)
    if not found:
        return Ledger()
    try:
        holds, pauses = Indexed(hold_records.read(db, found)), Indexed(pause_records.standing(db, found))
    except Rejected:
        holds, pauses = None, Indexed()
    chosen = "true"
    if among:
        chosen = f"(t.name = ANY ({literal(list(among))}::text[]) OR t.relation = ANY ({oids(among.values())}))"
        chosen = f"({chosen} OR t.root = ANY ({literal(list(map(str, roots)))}::text[]))" if roots else chosen
    followed = chosen if every_table else f"t.relation = ANY ({oids(tables)})"
    entries, tracked, listed, copies, counted = db.read(
        query(__package__, "tables", tables=found.tables, chosen=chosen),
        _tracked_query(found, found.tables, f"{chosen} AND {followed}"),
        f"SELECT relation FROM {found.partitions} p WHERE relation = ANY ({oids(tables)})",
        "SELECT * FROM lifecycle.copies" if found.version > 1 else "SELECT WHERE false",
        f"(SELECT relation FROM {found.partitions} p WHERE processed IS NOT NULL ORDER BY 1) "
        f"UNION ALL SELECT relation FROM {found.tallies} t",
        named=True,
        by_index=True,
    )
    by_id = {row["id"]: _memory(row) for row in entries}
    for row in tracked:
        _take(by_id[row["table_id"]], row)
    for row in (row for row in copies if row["table_id"] in by_id):
        by_id[row.pop("table_id")].copies.append(Copy.read(**row))
    partitioned, processed = (frozenset(row["relation"] for row in rows) for rows in (listed, counted))
    return Ledger(found, holds, pauses, list(by_id.values()), partitioned, processed)


def hand_on(db: Database, ledger: Ledger, memory: Memory, oid: int) -> None:
    """Looks at an earlier table's partitions again, as those of the table `oid`. `enrol.sql` makes that last."""
    assert ledger.sources
    table = f"(SELECT {memory.id:d} AS id, {oid:d}::oid AS relation)"
    memory.tracked, memory.lists_all = [], True
    for row in db.look_up(_tracked_query(ledger.sources, table, "true"), named=True):
        _take(memory, row | {"columns": None})
    memory.trust = replace(memory.trust, key_confirmed=False)


def _tracked_query(found: Sources, tables: str, chosen: str) -> str:
    return query(__package__, "tracked", tables=tables, chosen=chosen, partitions=found.partitions, kind=catalog.KIND)


@lru_cache(maxsize=256)
def _terms(stored: str | None) -> Terms | None:
    return Terms.read(json.loads(stored)) if stored else None


def _memory(row: dict[str, Any]) -> Memory:
    trust = Trust(_terms(row.pop("approved_terms")), row.pop("key_confirmed"), row.pop("moved"))
    name_now = row.pop("name_now")
    marks = json.loads(row["id_marks"]) if row["id_marks"] else ()
    row["id_marks"] = tuple(Mark(datetime.fromisoformat(at), position) for at, position in marks)
    row["former_names"] = {name: datetime.fromisoformat(at) for name, at in json.loads(row["former_names"]).items()}
    return Memory(oid=row.pop("relation"), name_now=name_now and Name(*name_now), trust=trust, lists_all=True, **row)


def _take(memory: Memory, row: dict[str, Any]) -> None:
    if row["relation"] is None:
        memory.lists_all = False
    else:
        memory.tracked.append(_tracked(row))


def _tracked(row: dict[str, Any]) -> Tracked:
    return Tracked(
        oid=row["relation"],
        name=Name(row["schema"], row["name"]),
        bound=Bound(row["bound"]),
        state=State(row["state"]),
        since=row["since"],
        found=Place(row["found"]),
        kind=Kind(row["kind"]),
        unchecked=row["unchecked"],
        late=row["late"],
        namesake=row["namesake"],
        table_bytes=row["table_bytes"],
        after_create_due=row["after_create_due"],
        before_expire_due=row["before_expire_due"],
        processed=row["processed"],
        columns=tuple(Column(*column) for column in json.loads(row["columns"] or "[]")),
    )
