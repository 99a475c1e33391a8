"""Pauses, as the ledger keeps them."""

from datetime import datetime
from itertools import starmap

from scheduler.db.connection import Database
from scheduler.db.settings import DURABLE
from scheduler.ddl.quoting import literal, stamp
from scheduler.ledger.history import Entry, Recorder
from scheduler.ledger.hold_records import AFTER_STEPS_UNDER_WAY, LONGEST_WAIT
from scheduler.ledger.sources import Sources
from scheduler.model.phase import Record
from scheduler.model.remembered import Pause
from scheduler.model.step import Action

_STANDING = "ended_at IS NULL AND (until IS NULL OR until > now())"


def standing(db: Database, sources: Sources) -> list[Pause]:
    if sources.version == 1:
        return []
    rows = db.look_up(
        f"""SELECT t.relation, table_name, reason, until, placed_at, placed_by, t.id, t.name
            FROM lifecycle.pauses p JOIN {sources.tables} t ON t.id = p.table_id WHERE {_STANDING} ORDER BY p.id"""
    )
    return list(starmap(Pause, rows))


def _ending(history: Recorder) -> str:
    ended = "ended_at = now(), ended_by = session_user"
    return f"UPDATE lifecycle.pauses SET {ended} WHERE table_id = {literal(history.id)} AND {_STANDING}"


def place(db: Database, histories: list[Recorder], reason: str, until: datetime | None) -> None:
    """It replaces an earlier pause. Steps under way finish first, and every later one sees it."""
    statements, entries = [], []
    for history in histories:
        values = ", ".join(map(literal, (history.id, str(history.table), reason, until)))
        change = [
            _ending(history),
            f"INSERT INTO lifecycle.pauses (table_id, table_name, reason, until) VALUES ({values})",
        ]
        entries.append(Entry(Record(Action.PAUSE, reason, detail={"until": until and stamp(until)}), change))
        statements += [*change, history.statement(entries[-1])]
    db.write(DURABLE, AFTER_STEPS_UNDER_WAY, *statements, seconds=LONGEST_WAIT, lock_timeout=LONGEST_WAIT)
    for history, entry in zip(histories, entries, strict=True):
        history.log(entry)


def end(db: Database, history: Recorder, reason: str) -> bool:
    """Returns whether there was one."""
    entry = Entry(Record(Action.RESUME, reason), [_ending(history)])
    ended = f"WITH ended AS ({_ending(history)} RETURNING 1) {history.statement(entry)} FROM ended"
    if found := bool(db.write(ended, lock_timeout=10)[0]):
        history.log(entry)
    return found
