"""Reads what the ledger knows of each table and its partitions."""

import json
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal, oids, query
from scheduler.errors import Rejected
from scheduler.ledger import hold_records, schema, sources
from scheduler.ledger.sources import Sources
from scheduler.model.bounds import Bound
from scheduler.model.observation import Server
from scheduler.model.remembered import Hold, Memory, Place, State, Terms, Tracked, Trust
from scheduler.model.tree import Column, Kind
from scheduler.policy.names import Name

HASHED = "SELECT set_config('enable_nestloop', 'off', true)"
"""For joins of whole tables, which stale statistics would otherwise make quadratic."""


@dataclass
class Ledger:
    sources: Sources | None = None
    """None when there is no ledger, or it cannot be read."""
    holds: list[Hold] | None = field(default_factory=list)
    by_oid: dict[int, Memory] = field(default_factory=dict)
    orphans: dict[str, Memory] = field(default_factory=dict)
    """Of tables that are gone, by name. A new table of that name carries on their history."""
    terms: dict[str, Terms] = field(default_factory=dict)
    """What the brake lets pass, by each table's name at its last run. A new table of that name is bound by it."""

    def memory(self, name: Name | str, oid: int) -> Memory:
        found = self.by_oid.get(oid) or self.orphans.get(str(name)) or Memory()
        found.holds = self.holds
        if not found.trust.terms and str(name) in self.terms:
            found.trust = replace(found.trust, terms=self.terms[str(name)])
        return found


def read(db: Database, server: Server, among: dict[str, int] | None = None) -> Ledger:
    """`among` narrows it to the tables with these names or OIDs."""
    try:
        found = sources.find(db, server)
    except schema.Forbidden:
        return Ledger(holds=None)
    if not found:
        return Ledger()
    try:
        ledger = Ledger(found, hold_records.unreleased(db, found))
    except Rejected:
        ledger = Ledger(found, None)
    chosen = "true"
    if among:
        chosen = f"(t.name = ANY ({literal(list(among))}::text[]) OR t.relation = ANY ({oids(among.values())}))"
    parts = {"chosen": chosen, "tables": found.tables, "partitions": found.partitions, "kind": catalog.KIND}
    statements = (query(__package__, name, **parts) for name in ("tables", "tracked"))
    _, tables, tracked = db.read(HASHED, *statements, named=True)
    by_id = {}
    for row in tables:
        exists = row.pop("exists")
        memory = by_id[row["id"]] = _memory(row)
        if memory.trust.terms:
            ledger.terms[row["name"]] = memory.trust.terms
        if exists:
            ledger.by_oid.setdefault(memory.oid, memory)
        else:
            ledger.orphans[row["name"]] = memory
    for row in tracked:
        by_id[row["table_id"]].tracked.append(_tracked(row))
    return ledger


@lru_cache(maxsize=256)
def _terms(stored: str | None) -> Terms | None:
    return Terms.read(json.loads(stored)) if stored else None


def _memory(row: dict[str, Any]) -> Memory:
    trust = Trust(_terms(row.pop("approved_terms")), row.pop("key_confirmed"), row.pop("moved"))
    return Memory(oid=row.pop("relation"), trust=trust, **row)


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
        columns=tuple(Column(*column) for column in json.loads(row["columns"] or "[]")),
    )
