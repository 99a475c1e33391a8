"""What the audit asks of the history. The server does the work, so that any length of it fits in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from scheduler.db.connection import SLOW, Database
from scheduler.ddl.quoting import literal, query
from scheduler.ledger.sources import Sources


class Chain(NamedTuple):
    id: int
    table: str
    length: int
    head: str
    first_bad: int | None
    noted_length: int | None
    noted_head: str | None


class Removal(NamedTuple):
    table_id: int
    table: str
    partition: str
    action: str
    at: str
    lower: str
    upper: str
    bytes: int | None
    rows: int | None
    rows_estimated: bool | None
    role: str
    host: str
    reason: str
    archive: str | None


class Totals(NamedTuple):
    """Of one table's drops or detaches, under one policy."""

    action: str
    policy: str | None
    partitions: int
    bytes: int
    rows: int
    rows_estimated: bool
    lower: datetime | None
    upper: datetime | None
    youngest: timedelta | None
    """The least time between a partition's upper bound and its removal."""


class Note(NamedTuple):
    at: datetime
    action: str
    partition: str | None
    reason: str
    role: str


@dataclass
class Evidence:
    """`ids` None stands for every table."""

    db: Database
    ids: list[int] | None
    since: datetime
    sources: Sources
    chosen: str = field(init=False)

    def __post_init__(self) -> None:
        self.chosen = "true" if self.ids is None else f"table_id = ANY ({literal(self.ids)}::int[])"

    def chains(self) -> list[Chain]:
        statement = query(__package__, "verify", chosen=self.chosen, history=self.sources.history)
        return [Chain(*row) for row in self.db.rows(statement, SLOW)]

    def hashes(self, places: list[tuple[int, int]]) -> dict[tuple[int, int], str]:
        """The hash of each record that is asked for by its table's id and its number."""
        ids, numbers = (literal([place[part] for place in places]) for part in (0, 1))
        rows = self.db.rows(
            f"""SELECT table_id, number, encode(hash, 'hex') FROM lifecycle.history
                JOIN unnest({ids}::int[], {numbers}::bigint[]) wanted (table_id, number) USING (table_id, number)"""
        )
        return {(table_id, number): found for table_id, number, found in rows}

    def _grouped(self, columns: str, actions: str, ending: str) -> dict[int, list[tuple[Any, ...]]]:
        statement = f"""SELECT table_id, {columns} FROM lifecycle.history
            WHERE action IN ({actions}) AND outcome = 'done' AND at >= {literal(self.since)}
                AND {self.chosen} {ending}"""
        found: dict[int, list[tuple[Any, ...]]] = {}
        for row in self.db.rows(statement, SLOW):
            found.setdefault(row[0], []).append(row[1:])
        return found

    def totals(self) -> dict[int, list[Totals]]:
        columns = """action, policy, count(*), coalesce(sum(bytes), 0)::bigint, coalesce(sum(row_count), 0)::bigint,
            coalesce(bool_or(rows_estimated), true), min(range_from), max(range_to),
            min(extract(epoch FROM at - range_to)) FILTER (WHERE isfinite(range_to))::float8"""
        return {
            table_id: [Totals(*row[:-1], row[-1] and timedelta(seconds=row[-1])) for row in rows]  # type: ignore[call-arg]
            for table_id, rows in self._grouped(columns, "'drop', 'detach', 'truncate'", "GROUP BY 1, 2, 3").items()
        }

    def notes(self) -> dict[int, list[Note]]:
        """Changes of policy, holds, restores, and partitions that vanished."""
        actions = "'policy', 'hold', 'release', 'restore', 'vanish'"
        found = self._grouped("at, action, partition, reason, role", actions, "ORDER BY table_id, number")
        return {table_id: [Note(*row) for row in rows] for table_id, rows in found.items()}

    def removals(self) -> Iterator[Removal]:
        statement = query(__package__, "removals", since=literal(self.since), chosen=self.chosen, order="ASC")
        return map(Removal._make, self.db.stream(statement))

    def latest_removals(self, most: int) -> dict[int, list[Removal]]:
        each = query(__package__, "removals", since=literal(self.since), chosen="table_id = c.table_id", order="DESC")
        chains = f"SELECT table_id FROM lifecycle.chains WHERE {self.chosen}"
        found: dict[int, list[Removal]] = {}
        for row in self.db.rows(f"SELECT r.* FROM ({chains}) c, LATERAL ({each} LIMIT {most:d}) r", SLOW):
            found.setdefault(row[0], []).append(Removal(*row))
        return found
