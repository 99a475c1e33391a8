"""Writes and reads the record of every action."""

import json
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from scheduler import logs
from scheduler.planning.snapshot import Size
from scheduler.policy.names import Name
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import literal, query, stamp

ACTIONS = (
    *("create", "drop", "detach", "truncate", "archive", "unseal", "restore", "columnar", "measure", "convert"),
    *("hold", "release", "policy", "vanish", "run"),
)
FIELDS = (
    *("at", "table", "partition", "action", "outcome", "from", "to", "reason", "sql", "duration_ms", "bytes"),
    *("rows", "rows_estimated", "role", "host", "policy", "detail", "number", "hash"),
)
_HOST = socket.gethostname()


@dataclass(frozen=True)
class Entry:
    action: str
    reason: str
    partition: str | None = None
    lower: datetime | None = None
    upper: datetime | None = None
    sql: Sequence[str] = ()
    size: Size | None = None
    outcome: str = "done"
    detail: dict[str, Any] | None = None
    seconds: float | None = None
    """For work that began before the transaction that records it."""

    def columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {
            "partition": self.partition,
            "action": self.action,
            "outcome": self.outcome,
            "range_from": self.lower and stamp(self.lower),
            "range_to": self.upper and stamp(self.upper),
            "reason": self.reason,
            "sql": "".join(f"{statement};\n" for statement in self.sql).rstrip() or None,
            "detail": self.detail and json.dumps(self.detail, ensure_ascii=False),
        }
        if self.size:
            columns |= {"bytes": self.size.bytes, "row_count": self.size.rows}
            columns["rows_estimated"] = not self.size.counted
        if self.seconds is not None:
            columns["duration_ms"] = round(self.seconds * 1000, 1)
        return columns


@dataclass(frozen=True)
class Recorder:
    """One table's history."""

    id: int | None
    table: Name | str
    policy: str | None = None

    def statement(self, *entries: Entry) -> str:
        """Goes in the transaction of the change that it records."""
        shared = {"table_name": str(self.table), "host": _HOST, "policy": self.policy}
        documents = (shared, [entry.columns() for entry in entries])
        arguments = ", ".join(literal(json.dumps(document, ensure_ascii=False)) for document in documents)
        return f"SELECT lifecycle.record({literal(self.id)}, {arguments})"

    def log(self, *entries: Entry) -> None:
        """Call once the record is committed."""
        table = str(self.table)
        for entry in entries:
            subject = " ".join(filter(None, [entry.action, entry.partition]))
            done = entry.outcome == "done"
            (logs.info if done else logs.warning)(
                f"{table}: {subject}{'' if done else ' ' + entry.outcome}: {entry.reason}",
                table=table,
                partition=entry.partition,
                action=entry.action,
                outcome=entry.outcome,
            )

    def write(self, db: Database, *entries: Entry) -> None:
        db.write(self.statement(*entries), lock_timeout=10)
        self.log(*entries)


def read(
    db: Database,
    ids: list[int] | None = None,
    since: datetime | None = None,
    actions: Sequence[str] = (),
    outcome: str | None = None,
) -> Iterator[tuple[Any, ...]]:
    """Streams records with the columns of `FIELDS`, oldest first."""
    conditions = [
        "true" if ids is None else f"table_id = ANY ({literal(ids)}::int[])",
        f"at >= {literal(since)}" if since else "true",
        f"action = ANY ({literal(list(actions))}::text[])" if actions else "true",
        f"outcome = {literal(outcome)}" if outcome else "true",
    ]
    return db.stream(query(__package__, "history", conditions=" AND ".join(conditions)))
