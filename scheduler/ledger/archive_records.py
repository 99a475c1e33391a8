"""The archives that were written, and which of them still allows its partition's drop."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal
from scheduler.ledger import history
from scheduler.model.bounds import id_ends
from scheduler.model.phase import Outcome
from scheduler.model.step import Action
from scheduler.model.transfers import Export


class Current(NamedTuple):
    location: str
    contents: str


def current(db: Database, table_id: int, partition: int) -> list[Current]:
    """Use inside a transaction."""
    where = f"table_id = {table_id:d} AND relation = {partition:d}::oid AND contents IS NOT NULL"
    return [Current(*row) for row in db.send([f"SELECT location, contents FROM lifecycle.archives WHERE {where}"])[0]]


def add(table_id: int, export: Export, location: str, manifest: Mapping[str, Any], contents: str) -> str:
    values = {
        "location": location,
        "table_id": table_id,
        "relation": export.partition.oid,
        "partition": export.record.partition,
        "range_from": export.partition.lower,
        "range_to": export.partition.upper,
        **id_ends(export.partition.ids),
        "bytes": manifest["bytes"],
        "row_count": manifest["rows"],
        "sha256": manifest["sha256"],
        "contents": contents,
    }
    return f"INSERT INTO lifecycle.archives ({', '.join(values)}) VALUES ({', '.join(map(literal, values.values()))})"


def retire(location: str, state: str) -> str:
    """`state` is `superseded` or `damaged`."""
    return (
        f"UPDATE lifecycle.archives SET contents = NULL, state = {literal(state)} WHERE location = {literal(location)}"
    )


class Trail(NamedTuple):
    """What the history says of one partition's archives."""

    outstanding: list[str]
    """The archive of each drop that no restore has undone."""
    written_with: dict[str, str]
    """The COPY statement of every archive of the table."""
    dropped_with: dict[str, str]
    """The SQL of the drop that followed each of the partition's archives."""
    emptied: bool
    """Release 0.1.0 truncated the table, and has not dropped it."""
    names: set[str]
    """All that the table has had."""


def trail(db: Database, source: str, table_id: int, partition: str) -> Trail:
    rows: dict[str, int] = {}
    written_with, dropped_with, names, emptied = {}, {}, set(), False
    actions = [Action.ARCHIVE, Action.TRUNCATE, Action.DROP, Action.RESTORE]
    for values in history.read(db, [table_id], None, actions, Outcome.DONE, source=source):
        record = dict(zip(history.FIELDS, values, strict=True))
        action, location = record["action"], json.loads(record["detail"] or "{}").get("archive")
        names.add(record["table"])
        if action == Action.ARCHIVE:
            written_with[location] = record["sql"]
        elif record["partition"] == partition:
            emptied = action == Action.TRUNCATE
            if location and action == Action.RESTORE:
                rows.pop(location, None)
            elif location:
                rows.setdefault(location, record["rows"])
                dropped_with[location] = record["sql"]
    # An archive with no rows is worth restoring only where there is no other.
    outstanding = [location for location, count in rows.items() if count] or list(rows)
    return Trail(outstanding, written_with, dropped_with, emptied, names)
