"""What the ledger knows of each table and its partitions, and the statements that keep it true."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from scheduler.ledger import holds
from scheduler.ledger.schema import LOCK_SPACE, Forbidden, version
from scheduler.planning.snapshot import Hold, Memory, Partition, Tracked
from scheduler.policy.durations import parse_duration
from scheduler.policy.names import Name
from scheduler.postgres.catalog import Server
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import literal, oids, query

HASHED = "SET LOCAL enable_nestloop = off"
"""For joins of whole tables, which stale statistics would otherwise make quadratic."""


@dataclass
class Ledger:
    exists: bool = False
    holds: list[Hold] | None = field(default_factory=list)
    by_oid: dict[int, Memory] = field(default_factory=dict)
    orphans: dict[str, Memory] = field(default_factory=dict)
    """Of tables that are gone, by name. A new table of that name carries on their history."""

    def memory(self, name: Name | str, oid: int) -> Memory:
        found = self.by_oid.get(oid) or self.orphans.get(str(name)) or Memory()
        found.holds = self.holds
        return found


def read(db: Database, host: Server, among: dict[str, int] | None = None) -> Ledger:
    """`among` narrows it to the tables with these names or OIDs."""
    try:
        if not version(db, host):
            return Ledger()
    except Forbidden:
        return Ledger(holds=None)
    ledger = Ledger(True, holds.readable(db))
    chosen = "true"
    if among:
        chosen = f"(t.name = ANY ({literal(list(among))}::text[]) OR t.relation = ANY ({oids(list(among.values()))}))"
    _, tables, tracked = db.read(HASHED, *(query(__package__, name, chosen=chosen) for name in ("tables", "tracked")))
    by_id = {}
    for number, oid, name, policy, applied, *times, known, exists in tables:
        retain = parse_duration(applied) if applied not in (None, "forever") else None
        memory = by_id[number] = Memory(number, name, policy, retain, applied is not None, *times)
        memory.known, memory.oid = known, oid
        if exists:
            ledger.by_oid.setdefault(oid, memory)
        else:
            ledger.orphans[name] = memory
    for number, oid, schema, name, *facts in tracked:
        if number in by_id:
            by_id[number].tracked.append(Tracked(oid, Name(schema, name), *facts))
    return ledger


def enrol(db: Database, tables: dict[str, int]) -> dict[str, int]:
    """From each table's name and OID to its name and its id in the ledger."""
    statement = query(__package__, "enrol", oids=oids(list(tables.values())), names=literal(list(tables)))
    return dict(db.write(f"SELECT pg_advisory_xact_lock({LOCK_SPACE}, 0)", statement, lock_timeout=10)[1])


def in_turn(ids: list[int]) -> str:
    """Waits for steps that have written their record and not yet committed, and holds off later ones."""
    return f"SELECT FROM lifecycle.chains WHERE table_id = ANY ({literal(ids)}::int[]) ORDER BY table_id FOR UPDATE"


def learn(ids: list[int]) -> str:
    """Notes the partitions that others made."""
    return query(__package__, "learn", ids=literal(ids))


def track(table_id: int | None, partitions: Iterable[Partition], state: str) -> str:
    entries = [{"schema": p.name.schema, "name": p.name.name, "bound": p.bound} for p in partitions]
    return query(
        __package__, "track", id=literal(table_id), state=literal(state), partitions=literal(json.dumps(entries))
    )


def row_of(table_id: int | None, oid: int) -> str:
    """The condition that picks one row of `lifecycle.partitions`."""
    return f"table_id = {literal(table_id)} AND relation = {oid:d}::oid::regclass"


def forget(table_id: int | None, numbers: list[int]) -> str:
    return (
        f"DELETE FROM lifecycle.partitions "
        f"WHERE table_id = {literal(table_id)} AND relation = ANY ({oids(numbers)}::regclass[])"
    )
