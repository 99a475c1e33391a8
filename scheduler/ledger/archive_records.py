"""The archives that were written, and which of them still allows its partition's drop."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from scheduler.archives.manifest import format_name, stem
from scheduler.db.connection import Database
from scheduler.ddl.quoting import do, literal
from scheduler.ledger import history
from scheduler.ledger.sources import Sources
from scheduler.model.bounds import id_ends
from scheduler.model.phase import Outcome
from scheduler.model.step import Action
from scheduler.model.transfers import Export
from scheduler.model.tree import Partition

_PENDING = "pending "
"""Stands before `contents` until the files have their names, so that no partition's rows match it."""
_SETTLED = f"pg_catalog.replace(contents, '{_PENDING}', '')"


class Current(NamedTuple):
    location: str
    contents: str


def current(db: Database, table_id: int, partition: int) -> list[Current]:
    """Use inside a transaction."""
    where = f"table_id = {table_id:d} AND relation = {partition:d}::oid AND contents IS NOT NULL"
    return [Current(*row) for row in db.send([f"SELECT location, {_SETTLED} FROM lifecycle.archives WHERE {where}"])[0]]


def add(table_id: int, export: Export, location: str, manifest: Mapping[str, Any], contents: str) -> str:
    """It allows no drop yet."""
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
        "format": format_name(manifest),
        "contents": _PENDING + contents,
    }
    return f"INSERT INTO lifecycle.archives ({', '.join(values)}) VALUES ({', '.join(map(literal, values.values()))})"


def allow_drop(location: str) -> str:
    """It fails if another run has replaced the archive meanwhile."""
    row = f"location = {literal(location)} AND state = 'stored'"
    update = f"UPDATE lifecycle.archives SET contents = {_SETTLED} WHERE {row}"
    return do(f"{update}; PERFORM lifecycle.expect(FOUND, 'another run has archived it since')")


def _overlapping(table_id: int, partition: Partition) -> str:
    if partition.ids:
        lower, upper = map(literal, id_ends(partition.ids).values())
        return f"table_id = {table_id:d} AND numrange(id_from, id_to) && numrange({lower}, {upper})"
    times = f"range_from < {literal(partition.upper)} AND range_to > {literal(partition.lower)}"
    return f"table_id = {table_id:d} AND {times}"


def replaced(db: Database, table_id: int, partition: Partition) -> list[tuple[str, bool]]:
    """The retired archives of the partition's period, and whether each is Parquet. Use inside a transaction."""
    rows = f"(relation = {partition.oid:d}::oid OR {_overlapping(table_id, partition)})"
    retired = f"table_id = {table_id:d} AND state IN ('superseded', 'damaged')"
    return db.send([f"SELECT location, format = 'parquet' FROM lifecycle.archives WHERE {retired} AND {rows}"])[0]


def still_in_database(db: Database, table_id: int, partition: Partition) -> list[str]:
    """Archives of the period whose rows are in the database: no drop followed them, or they were restored.

    A new archive supersedes those. One whose rows have left stays beside it, as when late rows came afterwards.
    """
    # A table that still exists has rows of its own. One that does not was split, copied or dropped.
    others = f"EXISTS (SELECT FROM pg_class WHERE oid = relation AND oid <> {partition.oid:d}::oid)"
    period = f"relation = {partition.oid:d}::oid OR {_overlapping(table_id, partition)} AND NOT {others}"
    candidates = db.rows(
        f"SELECT location FROM lifecycle.archives WHERE table_id = {table_id:d} AND state = 'stored' AND ({period})"
    )
    if not candidates:
        return []
    live: dict[str, Mapping[str, Any]] = {}
    actions = [Action.ARCHIVE, Action.RESTORE, Action.DROP, Action.VANISH]
    for record, locations in _records(db, "lifecycle.history", table_id, actions):
        if record["action"] in (Action.ARCHIVE, Action.RESTORE):
            live |= dict.fromkeys(map(file_name, locations), record)
        else:
            live = {name: since for name, since in live.items() if not _share_rows(since, record)}
    return [location for (location,) in candidates if file_name(location) in live]


def _share_rows(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two records are of one partition, or of periods that overlap."""
    if one["partition"] == other["partition"]:
        return True
    by_id = any(record[end] is not None for record in (one, other) for end in ("id_from", "id_to"))
    lower, upper = ("id_from", "id_to") if by_id else ("from", "to")
    pairs = ((one[lower], other[upper]), (other[lower], one[upper]))
    return all(start is None or end is None or start < end for start, end in pairs)


def file_name(location: str) -> str:
    """It has a random part, so it tells an archive apart in any folder."""
    return stem(location).rpartition("/")[2]


def _records(
    db: Database, source: str, table_id: int, actions: Sequence[str]
) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """Each with the archives that it names."""
    for values in history.read(db, [table_id], None, actions, Outcome.DONE, source=source):
        record = dict(zip(history.FIELDS, values, strict=True))
        detail = json.loads(record["detail"] or "{}")
        yield record, detail.get("archives") or ([detail["archive"]] if "archive" in detail else [])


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
    removed: set[str]
    """The file names of the archives that `archive_retain` has removed."""
    superseded: set[str]
    """And of those whose rows a later one has."""
    others: list[str]
    """The partition's other archives that are in force. Their rows left by no drop of ours, and may have come back."""


def trail(db: Database, ledger: Sources, table_id: int, partition: str) -> Trail:
    rows: dict[str, int] = {}
    written_with, dropped_with, names, emptied = dict[str, str](), {}, set(), False
    actions = [Action.ARCHIVE, Action.TRUNCATE, Action.DROP, Action.RESTORE]
    for record, locations in _records(db, ledger.history, table_id, actions):
        action = record["action"]
        names.add(record["table"])
        if action == Action.ARCHIVE:
            written_with |= dict.fromkeys(locations, record["sql"])
        elif record["partition"] == partition and action == Action.RESTORE:
            emptied, back = False, set(map(file_name, locations))
            rows = {location: count for location, count in rows.items() if file_name(location) not in back}
        elif record["partition"] == partition:
            emptied = action == Action.TRUNCATE
            for location in locations:
                rows.setdefault(location, record["rows"])
                dropped_with[location] = record["sql"]
    # An archive with no rows is worth restoring only where there is no other.
    outstanding = [location for location, count in rows.items() if count] or list(rows)[-1:]
    recorded = every(db, ledger, table_id)
    removed, superseded = ({file_name(r.location) for r in recorded if r.state == s} for s in ("removed", "superseded"))
    in_force = (one.location for one in recorded if (one.partition, one.state) == (partition, "stored") and one.rows)
    others = [location for location in in_force if outstanding and location not in outstanding]
    return Trail(outstanding, written_with, dropped_with, emptied, names, removed, superseded, others)


class Recorded(NamedTuple):
    """A row of `lifecycle.archives`."""

    location: str
    table: str
    partition: str
    lower: datetime | None
    upper: datetime | None
    id_from: int | None
    id_to: int | None
    format: str
    bytes: int
    rows: int
    sha256: str
    state: str
    written_at: datetime
    pending: bool
    """Its files are yet to get their names, so no drop has relied on it."""
    former_names: list[str]
    """The other names that its table has had since it was written."""


def every(db: Database, ledger: Sources, table_id: int | None = None) -> list[Recorded]:
    statement = f"""
        SELECT location, t.name, partition, range_from, range_to, to_json(id_from), to_json(id_to), format, bytes,
               row_count, sha256, state, written_at, starts_with(contents, '{_PENDING}') IS TRUE,
               ARRAY(SELECT key FROM jsonb_each_text(t.former_names) WHERE value::timestamptz >= written_at)
        FROM {ledger.archives} a JOIN {ledger.tables} t ON t.id = table_id
        WHERE {"true" if table_id is None else f"table_id = {table_id:d}"}"""
    return [Recorded(*row) for row in db.rows(statement)]
