"""Legal holds: no partition that overlaps one is removed."""

from datetime import datetime

from scheduler.errors import Rejected
from scheduler.ledger.history import Entry
from scheduler.planning.snapshot import Hold, Table
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import literal, stamp


def unreleased(db: Database) -> list[Hold]:
    rows = db.rows(
        """SELECT id, relation::oid, table_name, range_from, range_to, until, reason, placed_at, placed_by
           FROM lifecycle.holds WHERE released_at IS NULL ORDER BY id"""
    )
    return [Hold(*row) for row in rows]


def readable(db: Database) -> list[Hold] | None:
    try:
        return unreleased(db)
    except Rejected:
        return None


def draft(db: Database, table: Table, lower: datetime, upper: datetime, until: datetime | None, reason: str) -> Hold:
    """A hold with its number, not yet placed."""
    next_id = "nextval(pg_get_serial_sequence('lifecycle.holds', 'id'))"
    ((number, now, role),) = db.write(f"SELECT {next_id}, now(), session_user")[0]
    return Hold(number, table.oid, str(table.name), lower, upper, until, reason, now, role)


def insert(hold: Hold) -> str:
    values = (hold.id, hold.relation, hold.table, hold.lower, hold.upper, hold.until, hold.reason)
    return (
        "INSERT INTO lifecycle.holds (id, relation, table_name, range_from, range_to, until, reason) "
        f"OVERRIDING SYSTEM VALUE VALUES ({', '.join(map(literal, values))})"
    )


def release(hold: Hold) -> str:
    return (
        f"WITH released AS (UPDATE lifecycle.holds SET released_at = now() "
        f"WHERE id = {hold.id:d} AND released_at IS NULL RETURNING id) "
        f"SELECT lifecycle.expect(count(*) = 1, 'hold {hold.id:d} is already released') FROM released"
    )


def entry(action: str, hold: Hold, statement: str) -> Entry:
    detail = {"hold": hold.id, "until": hold.until and stamp(hold.until)}
    return Entry(action, f"hold {hold.id}: {hold.reason}", None, hold.lower, hold.upper, [statement], detail=detail)
