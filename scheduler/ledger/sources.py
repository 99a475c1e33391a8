"""The ledger's tables as FROM clauses, in today's shape and with this database's OIDs.

Reports may not write. So they read an older ledger as it is, and likewise one that was restored here from a dump.
"""

from typing import NamedTuple

from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal, query
from scheduler.ledger import schema
from scheduler.model.observation import Server

LINK = (
    "INSERT INTO lifecycle.links SELECT relation, relation FROM (SELECT relation FROM lifecycle.tables "
    "UNION SELECT relation FROM lifecycle.holds UNION SELECT relation FROM lifecycle.tallies "
    "UNION (SELECT relation FROM lifecycle.partitions WHERE state <> 'attached' OR processed IS NOT NULL ORDER BY 1)) "
    "followed WHERE relation <> 0 ORDER BY 1 ON CONFLICT DO NOTHING"
)
"""Keeps the links that let a restored dump find its tables again."""


class Sources(NamedTuple):
    version: int
    at_home: bool = True
    tables: str = "lifecycle.tables"
    holds: str = "lifecycle.holds"
    partitions: str = "lifecycle.partitions"
    tallies: str = "lifecycle.tallies"
    history: str = "lifecycle.history"
    archives: str = "lifecycle.archives"


def _home(server: Server) -> str:
    return f"{server.identity}/{server.ledger_oid}"


def find(db: Database, server: Server) -> Sources | None:
    """None when there is no ledger."""
    version = schema.version(db, server)
    if not version:
        return None
    if version == 1:
        return Sources(1, True, *(f"({query(__package__, f'v1_{name}')})" for name in Sources._fields[2:]))
    if db.rows("SELECT identity FROM lifecycle.home") == [(_home(server),)]:
        return Sources(version)
    # A standby cannot read an unlogged table.
    links = "(SELECT 0::oid AS stored, 0::regclass AS relation)" if server.standby else "lifecycle.links"
    with_oids = ("tables", "holds", "partitions", "tallies")
    moved = (f"({query(__package__, f'moved_{name}', links=links)})" for name in with_oids)
    return Sources(version, False, *moved)


def settle(db: Database, server: Server) -> None:
    """Gives a ledger that came from another database the OIDs of this one. The brake remembers that it moved."""
    found = find(db, server)
    if not found or found.at_home:
        return
    away = f"(SELECT identity FROM lifecycle.home) IS DISTINCT FROM {literal(_home(server))}"
    db.write(
        schema.ENROLLING,
        f"UPDATE lifecycle.tables t SET relation = m.relation, moved = true FROM {found.tables} m "
        f"WHERE m.id = t.id AND {away}",
        f"UPDATE lifecycle.holds h SET relation = m.relation, parts = NULL FROM {found.holds} m "
        f"WHERE m.id = h.id AND {away}",
        f"SELECT lifecycle.mark_archives(relation) FROM lifecycle.partitions WHERE processed IS NOT NULL AND {away}",
        # The count makes the DELETE finish first, since a new OID may be another row's old one.
        f"WITH gone AS (DELETE FROM lifecycle.partitions WHERE {away} RETURNING 1) INSERT INTO lifecycle.partitions "
        f"SELECT * FROM {found.partitions} m WHERE (SELECT count(*) FROM gone) > 0 ON CONFLICT DO NOTHING",
        f"WITH gone AS (DELETE FROM lifecycle.tallies WHERE {away} RETURNING 1) INSERT INTO lifecycle.tallies "
        f"SELECT * FROM {found.tallies} m WHERE (SELECT count(*) FROM gone) > 0 ON CONFLICT DO NOTHING",
        f"UPDATE lifecycle.archives SET contents = NULL, relation = NULL WHERE relation IS NOT NULL AND {away}",
        f"DELETE FROM lifecycle.links WHERE {away}",
        LINK,
        "DELETE FROM lifecycle.home",
        f"INSERT INTO lifecycle.home VALUES ({literal(_home(server))})",
        lock_timeout=10,
    )
