"""Writes and reads the record of every action."""

import json
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from pydantic_core import from_json

from scheduler import logs
from scheduler.db.connection import Database
from scheduler.ddl.quoting import block, literal, query, stamp
from scheduler.model.phase import Outcome, Record
from scheduler.model.plan import TablePlan
from scheduler.model.step import as_script
from scheduler.policy.names import Name

FIELDS = (
    *("at", "table", "partition", "action", "outcome", "from", "to", "reason", "sql", "duration_ms", "bytes"),
    *("rows", "rows_estimated", "role", "host", "policy", "detail", "number", "hash", "id_from", "id_to"),
)
_HOST = socket.gethostname()
_to_json = json.JSONEncoder(ensure_ascii=False).encode


class Entry(NamedTuple):
    record: Record
    sql: Sequence[str] = ()
    seconds: float | None = None
    """For work that began before the transaction that records it."""

    def columns(self) -> dict[str, Any]:
        record = self.record
        columns: dict[str, Any] = {
            "partition": record.partition,
            "action": record.action,
            "outcome": record.outcome,
            "reason": record.reason,
            "sql": as_script(list(self.sql)) or None,
        }
        if record.lower and record.upper:
            columns |= {"range_from": stamp(record.lower), "range_to": stamp(record.upper)}
        if record.ids:
            columns["id_from"], columns["id_to"] = record.ids
        if record.detail:
            columns["detail"] = _to_json(record.detail)
        if size := record.size:
            columns |= {"bytes": size.bytes, "row_count": size.rows, "rows_estimated": not size.counted}
        if self.seconds is not None:
            columns["duration_ms"] = round(self.seconds * 1000, 1)
        return columns


@dataclass(frozen=True)
class Recorder:
    """One table's history."""

    id: int | None
    table: Name | str
    policy: str | None = None

    @classmethod
    def of(cls, plan: TablePlan) -> "Recorder":
        return cls(plan.memory.id, plan.name, plan.policy.recorded)

    def statement(self, *entries: Entry) -> str:
        """Goes in the transaction of the change that it records."""
        shared = {"table_name": str(self.table), "host": _HOST, "policy": self.policy}
        documents = ", ".join(block(_to_json(part)) for part in (shared, [entry.columns() for entry in entries]))
        return f"SELECT lifecycle.record({literal(self.id)}, {documents})"

    def log(self, *entries: Entry) -> None:
        """Call once the record is committed."""
        table = str(self.table)
        for record, _, _ in entries:
            subject = f"{record.action} {record.partition}" if record.partition else record.action
            fields = {"table": table, "partition": record.partition, "action": record.action, "outcome": record.outcome}
            if record.outcome is Outcome.DONE:
                logs.info(f"{table}: {subject}: {record.reason}", **fields)
            else:
                logs.warning(f"{table}: {subject} {record.outcome}: {record.reason}", **fields)

    def once(self, step: str, cause: str, entry: Entry) -> str:
        """What comes up on every run has one record, until its cause changes."""
        new = (
            f"INSERT INTO lifecycle.setbacks AS s VALUES ({literal(self.id)}, {literal(step)}, {literal(cause)}) "
            "ON CONFLICT (table_id, step) DO UPDATE SET cause = excluded.cause WHERE s.cause <> excluded.cause"
        )
        return f"WITH new AS ({new} RETURNING 1) {self.statement(entry)} FROM new"


def document(stored: str | None) -> Any:
    """A record's `policy` or `detail`."""
    try:
        return stored and from_json(stored, allow_inf_nan=False)
    except ValueError:
        return stored  # An altered record is still shown.


def read(
    db: Database,
    ids: list[int] | None = None,
    since: datetime | None = None,
    actions: Sequence[str] = (),
    outcome: Outcome | None = None,
    *,
    source: str,
) -> Iterator[tuple[Any, ...]]:
    """Streams records with the columns of `FIELDS`, oldest first. `source` is as `Sources.history`."""
    if ids is not None:  # Apart, or the index on `at` might be walked through every table's records.
        source = f"(SELECT * FROM {source} history WHERE table_id = ANY ({literal(ids)}::int[]) OFFSET 0)"
    conditions = [
        f"at >= {literal(since)}" if since else "true",
        f"action = ANY ({literal(list(map(str, actions)))}::text[])" if actions else "true",
        f"outcome = '{outcome}'" if outcome else "true",
    ]
    return db.stream(query(__package__, "history", history=source, conditions=" AND ".join(conditions)))
