"""Legal holds, as the ledger keeps them."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from scheduler.db.connection import Database
from scheduler.db.settings import BY_INDEX, DURABLE
from scheduler.ddl.quoting import literal, only_if, query, stamp
from scheduler.ledger import schema
from scheduler.ledger.history import Entry, Recorder
from scheduler.ledger.sources import LINK, Sources
from scheduler.model.bounds import IdRange
from scheduler.model.phase import Record
from scheduler.model.remembered import Hold
from scheduler.model.step import Action
from scheduler.policy.names import parse_name

LONGEST_WAIT = 300.0
AFTER_STEPS_UNDER_WAY = "SELECT pg_advisory_xact_lock(1818846823, 0)"


def _held(sources: Sources) -> str:
    return query(__package__, "held", holds=sources.holds, tables=sources.tables, partitions=sources.partitions)


def following() -> str:
    """Notes each held table's OID, name and partitions, so that a hold outlasts a change of one and then of another."""
    columns = ("relation", "last_name", "names", "parts", "part_names")
    stored, current = (", ".join(f"{alias}.{column}" for column in columns) for alias in ("h", "held"))
    update = (
        f"UPDATE lifecycle.holds h SET ({', '.join(columns)}) = ({current}) "
        f"FROM ({_held(Sources(schema.newest()))}) held "
        f"WHERE (h.id, h.relation) = (held.id, held.stored) AND ({stored}) IS DISTINCT FROM ({current})"
    )
    # The role that runs may have been denied the right to change holds.
    return only_if("has_table_privilege('lifecycle.holds', 'UPDATE')", update)


def stored_ids(lower: Decimal | None, upper: Decimal | None) -> IdRange | None:
    return None if lower is None or upper is None else (int(lower), int(upper))


def read(db: Database, sources: Sources, released_too: bool = False) -> list[Hold]:
    rows = db.look_up(
        f"""SELECT id, coalesce(held.relation, h.relation), table_name, range_from, range_to, until, reason, placed_at,
                placed_by, released_at, released_by, release_reason, ARRAY(
                WITH RECURSIVE line (oid) AS (
                    SELECT held.relation UNION SELECT inhparent FROM line,
                           LATERAL (SELECT inhparent FROM pg_inherits WHERE inhrelid = line.oid OFFSET 0) above)
                SELECT oid FROM line WHERE oid <> held.relation), held.names, held.parts,
                id_from, id_to
            FROM {sources.holds} h {"LEFT" if released_too else "INNER"} JOIN ({_held(sources)}) held USING (id)
            ORDER BY id"""
    )
    return [
        replace(
            Hold(*facts),
            inside=tuple(inside),
            names=tuple(str(parse_name(name)) for name in names or ()),
            parts=frozenset(parts or ()),
            ids=stored_ids(id_from, id_to),
        )
        for *facts, inside, names, parts, id_from, id_to in rows
    ]


def place(db: Database, histories: Sequence[Recorder], wanted: Sequence[Hold]) -> list[Hold]:
    """Steps under way finish first, and every later one sees the holds. See `lifecycle.expect_unheld`."""
    next_id = "nextval(pg_get_serial_sequence('lifecycle.holds', 'id'))"
    rows = db.write(f"SELECT {next_id}, now(), session_user FROM generate_series(1, {len(wanted):d})")[0]
    holds, entries, statements = [], [], []
    for history, unplaced, (number, now, role) in zip(histories, wanted, rows, strict=True):
        holds.append(hold := replace(unplaced, id=number, placed_at=now, placed_by=role))
        values = (
            hold.id,
            hold.relation,
            hold.table,
            hold.lower,
            hold.upper,
            hold.until,
            hold.reason,
            *(hold.ids or (None, None)),
        )
        insert = (
            "INSERT INTO lifecycle.holds "
            "(id, relation, table_name, range_from, range_to, until, reason, id_from, id_to) "
            f"OVERRIDING SYSTEM VALUE VALUES ({', '.join(map(literal, values))})"
        )
        entries.append(_entry(Action.HOLD, hold, hold.reason, insert))
        statements += [insert, history.statement(entries[-1])]
    statements += [BY_INDEX, following(), LINK]
    db.write(DURABLE, AFTER_STEPS_UNDER_WAY, *statements, seconds=LONGEST_WAIT, lock_timeout=LONGEST_WAIT)
    for history, entry in zip(histories, entries, strict=True):
        history.log(entry)
    return holds


def release(db: Database, history: Recorder, hold: Hold, reason: str | None) -> Hold:
    update = (
        "WITH released AS (UPDATE lifecycle.holds SET released_at = now(), released_by = session_user, "
        f"release_reason = {literal(reason)} WHERE id = {hold.id:d} AND released_at IS NULL RETURNING id) "
        f"SELECT lifecycle.expect(count(*) = 1, 'hold {hold.id:d} is already released') FROM released"
    )
    why = f"{hold.reason}; released because: {reason}" if reason else hold.reason
    entry = _entry(Action.RELEASE, hold, why, update)
    ((now, role),) = db.write(update, history.statement(entry), "SELECT now(), session_user")[-1]
    history.log(entry)
    return replace(hold, released_at=now, released_by=role, release_reason=reason)


def _entry(action: Action, hold: Hold, reason: str, statement: str) -> Entry:
    detail = {"hold": hold.id, "until": hold.until and stamp(hold.until)}
    return Entry(
        Record(action, f"hold {hold.id}: {reason}", None, hold.lower, hold.upper, hold.ids, detail=detail), [statement]
    )
