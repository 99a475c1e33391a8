"""Legal holds, as the ledger keeps them."""

from dataclasses import replace
from datetime import datetime
from itertools import starmap

from scheduler.db.connection import Database
from scheduler.db.settings import DURABLE
from scheduler.ddl.quoting import literal, only_if, query, stamp
from scheduler.ledger.history import Entry, Recorder
from scheduler.ledger.sources import LINK, Sources
from scheduler.model.phase import Record
from scheduler.model.remembered import Hold
from scheduler.model.step import Action
from scheduler.model.tree import Table

_WAIT = 300.0


def following() -> str:
    """Notes each held table's OID and name, so that a hold outlasts a change of one and then of the other."""
    update = (
        "UPDATE lifecycle.holds h SET (relation, last_name) = (held.relation, held.last_name) "
        f"FROM ({query(__package__, 'held', holds='lifecycle.holds')}) held "
        "WHERE (h.id, h.relation) = (held.id, held.stored) "
        "AND (h.relation, h.last_name) IS DISTINCT FROM (held.relation, held.last_name)"
    )
    # The role that runs may have been denied the right to change holds.
    return only_if("has_table_privilege('lifecycle.holds', 'UPDATE')", update)


def unreleased(db: Database, sources: Sources) -> list[Hold]:
    held = query(__package__, "held", holds=sources.holds)
    rows = db.rows(
        f"""SELECT id, held.relation, table_name, range_from, range_to, until, reason, placed_at, placed_by, ARRAY(
                WITH RECURSIVE line (oid) AS (
                    SELECT held.relation UNION SELECT inhparent FROM line JOIN pg_inherits ON inhrelid = line.oid)
                SELECT oid FROM line WHERE oid <> held.relation)
            FROM {sources.holds} h JOIN ({held}) held USING (id) ORDER BY id"""
    )
    return [replace(hold, inside=tuple(hold.inside)) for hold in starmap(Hold, rows)]


def place(
    db: Database, history: Recorder, table: Table, lower: datetime, upper: datetime, until: datetime | None, reason: str
) -> Hold:
    """Steps under way finish first, and every later one sees the hold. See `lifecycle.expect_unheld`."""
    next_id = "nextval(pg_get_serial_sequence('lifecycle.holds', 'id'))"
    ((number, now, role),) = db.write(f"SELECT {next_id}, now(), session_user")[0]
    hold = Hold(number, table.oid, str(table.name), lower, upper, until, reason, now, role)
    values = (hold.id, hold.relation, hold.table, hold.lower, hold.upper, hold.until, hold.reason)
    insert = (
        "INSERT INTO lifecycle.holds (id, relation, table_name, range_from, range_to, until, reason) "
        f"OVERRIDING SYSTEM VALUE VALUES ({', '.join(map(literal, values))})"
    )
    entry, in_turn = _entry(Action.HOLD, hold, insert), "SELECT pg_advisory_xact_lock(1818846823, 0)"
    db.write(DURABLE, in_turn, insert, history.statement(entry), LINK, seconds=_WAIT, lock_timeout=_WAIT)
    history.log(entry)
    return hold


def release(db: Database, history: Recorder, hold: Hold) -> None:
    update = (
        "WITH released AS (UPDATE lifecycle.holds SET released_at = now(), released_by = session_user "
        f"WHERE id = {hold.id:d} AND released_at IS NULL RETURNING id) "
        f"SELECT lifecycle.expect(count(*) = 1, 'hold {hold.id:d} is already released') FROM released"
    )
    entry = _entry(Action.RELEASE, hold, update)
    db.write(update, history.statement(entry))
    history.log(entry)


def _entry(action: Action, hold: Hold, statement: str) -> Entry:
    detail = {"hold": hold.id, "until": hold.until and stamp(hold.until)}
    return Entry(
        Record(action, f"hold {hold.id}: {hold.reason}", None, hold.lower, hold.upper, detail=detail), [statement]
    )
