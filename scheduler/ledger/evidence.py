"""What the audit asks of the history. The server does the work, so that any length of it fits in memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from scheduler.db.connection import SLOW, Database
from scheduler.ddl.quoting import literal, query
from scheduler.ledger.history import document
from scheduler.ledger.hold_records import stored_ids
from scheduler.ledger.sources import Sources
from scheduler.model.archived import Archive
from scheduler.model.bounds import BEGINNING, END, IdRange
from scheduler.policy.names import Name, quoted

_NOTED = "'policy', 'hold', 'release', 'restore', 'vanish', 'rebuild', 'pause', 'resume', 'ack'"
"""The history has an index on these."""
_LONG_HISTORY = 20_000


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
    id_from: int | None
    id_to: int | None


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
    """One record."""

    table_id: int
    number: int
    relation: int | None
    """The OID that its table has now."""
    table: str
    at: datetime
    action: str
    partition: str | None
    lower: datetime | None
    upper: datetime | None
    reason: str
    role: str
    ids: IdRange | None
    detail: Mapping[str, Any]

    @property
    def key(self) -> str:
        return f"record {self.table_id}/{self.number}"


class HoldRow(NamedTuple):
    table: str
    lower: datetime
    upper: datetime
    until: datetime | None
    reason: str
    placed_by: str
    released: bool
    ids: IdRange | None


class Stretch(NamedTuple):
    """A hold's range on one table, and the time for which it was in force."""

    table_id: int
    """Zero where the hold is on `table` alone, which may have been dropped as some table's partition."""
    table: Name
    hold: int
    lower: datetime
    upper: datetime
    began: datetime
    ended: datetime
    ids: IdRange | None


class Archived(NamedTuple):
    """What the history says of one archive."""

    archive: Archive
    size_known: bool
    dropped: bool = False
    """A drop relied on it."""
    removed_at: datetime | None = None
    removed_under: str | None = None
    """The policy at that time."""


def _next_in_life(earlier: Archived | None, location: str, row: Mapping[str, Any]) -> Archived:
    period, ids = (row["range_from"] or BEGINNING, row["range_to"] or END), stored_ids(row["id_from"], row["id_to"])
    written = Archive(location, row["partition"], *period, ids, row["bytes"] or 0, row["row_count"] or 0, "", row["at"])
    known = earlier or Archived(written, size_known=row["action"] == "archive")
    if row["action"] == "drop":  # Only the drop confirms the times of a range of ids.
        return known._replace(archive=known.archive._replace(lower=period[0], upper=period[1]), dropped=True)
    if row["action"] == "remove_archive":
        return known._replace(removed_at=row["at"], removed_under=row["policy"])
    return known


def _between(start: str, end: str) -> str:
    """IS TRUE hides it from the index on `at`, which would lead through every table's records."""
    return f"({start} AND {end}) IS TRUE"


def _covered_by(hold: Stretch) -> str:
    """A condition on a drop's record, where a partition has its schema only if that is not its table's."""
    during = _between(f"at > {literal(hold.began)}", f"at < {literal(hold.ended)}")
    if hold.table_id:
        overlaps = f"range_from < {literal(hold.upper)} AND {literal(hold.lower)} < range_to"
        if hold.ids:
            overlaps += f" AND (id_from < {hold.ids[1]:d} AND {hold.ids[0]:d} < id_to) IS NOT FALSE"
        return f"table_id = {hold.table_id:d} AND {overlaps} AND {during}"
    beside = f"starts_with(table_name, {literal(quoted(hold.table.schema) + '.')})"
    return (
        f"(partition = {literal(hold.table.name)} AND {beside} OR partition = {literal(str(hold.table))}) AND {during}"
    )


def _note(row: Sequence[Any]) -> Note:
    detail = document(row[-1])
    return Note._make((*row[:-3], stored_ids(*row[-3:-1]), detail if isinstance(detail, dict) else {}))


@dataclass
class Evidence:
    """`ids` None stands for every table."""

    db: Database
    ids: list[int] | None
    since: datetime
    until: datetime
    sources: Sources
    chosen: str = field(init=False)
    period: str = field(init=False)

    def __post_init__(self) -> None:
        self.chosen = "true" if self.ids is None else f"table_id = ANY ({literal(self.ids)}::int[])"
        self.period = _between(f"at >= {literal(self.since)}", f"at < {literal(self.until)}")

    def chains(self) -> list[Chain]:
        """Hashing is most of an audit, so a long history is shared between two connections, by tables."""

        def verify(db: Database, share: str) -> list[Chain]:
            statement = query(__package__, "verify", chosen=f"{self.chosen} AND {share}", history=self.sources.history)
            return [Chain(*row) for row in db.rows(statement, SLOW)]

        halfway = self.db.rows(
            f"""SELECT table_id FROM (
                    SELECT table_id, sum(length) OVER (ORDER BY table_id) AS so_far, sum(length) OVER () AS total
                    FROM lifecycle.chains WHERE {self.chosen}) counted
                WHERE total >= {_LONG_HISTORY} AND so_far < total ORDER BY abs(2 * so_far - total) LIMIT 1"""
        )
        if not halfway:
            return verify(self.db, "true")
        first, second = self.db.side_by_side(verify, *(f"table_id {side} {halfway[0][0]:d}" for side in ("<=", ">")))
        return first + second

    def hashes(self, places: list[tuple[int, int]]) -> dict[tuple[int, int], str]:
        """The hash of each record that is asked for by its table's id and its number."""
        ids, numbers = (literal([place[part] for place in places]) for part in (0, 1))
        rows = self.db.rows(
            f"""SELECT table_id, number, encode(hash, 'hex') FROM lifecycle.history
                JOIN unnest({ids}::int[], {numbers}::bigint[]) wanted (table_id, number) USING (table_id, number)"""
        )
        return {(table_id, number): found for table_id, number, found in rows}

    def totals(self) -> dict[int, list[Totals]]:
        found: dict[int, list[Totals]] = {}
        statement = query(__package__, "totals", period=self.period, chosen=self.chosen)
        for table_id, *figures, seconds in self.db.rows(statement, SLOW):
            youngest = None if seconds is None else timedelta(seconds=seconds)
            found.setdefault(table_id, []).append(Totals._make((*figures, youngest)))
        return found

    def _records(self, condition: str) -> str:
        return query(
            __package__, "notes", tables=self.sources.tables, history=self.sources.history, condition=condition
        )

    def notes(self) -> tuple[list[Note], dict[int, HoldRow]]:
        """Of all time, with every table's holds and acknowledgements. And from the same moment, the list of holds."""
        records, holds = self.db.read(
            self._records(f"action IN ({_NOTED}) AND ({self.chosen} OR action IN ('hold', 'release', 'ack'))"),
            "SELECT id, table_name, range_from, range_to, until, reason, placed_by, released_at IS NOT NULL, "
            f"id_from, id_to FROM {self.sources.holds} holds",
            seconds=SLOW,
        )
        return list(map(_note, records)), {row[0]: HoldRow._make((*row[1:-2], stored_ids(*row[-2:]))) for row in holds}

    def _drops(self, condition: str, actions: str = "'drop'") -> str:
        return self._records(f"action IN ({actions}) AND {self.period} AND {self.chosen} AND {condition}")

    def drops_sooner_than(self, table_id: int, policy: str | None, least: timedelta) -> list[Note]:
        soon = f"CASE WHEN isfinite(range_to) THEN extract(epoch FROM at - range_to) < {least.total_seconds():f} END"
        statement = self._drops(f"table_id = {table_id:d} AND policy = {literal(policy)} AND {soon}")
        return list(map(_note, self.db.rows(statement, SLOW)))

    def drops_after_fewer_ids(self, table_id: int, policy: str | None, least: int) -> list[Note]:
        few = f"""coalesce(substring(detail FROM '"ids_used": ([0-9]+)')::numeric, 0) < {least:d}"""
        statement = self._drops(f"table_id = {table_id:d} AND policy = {literal(policy)} AND {few}")
        return list(map(_note, self.db.rows(statement, SLOW)))

    def drops_during(self, stretches: Sequence[Stretch]) -> Iterator[tuple[int, Note]]:
        """And removals of archives. Each with the number of its hold."""
        statements = [self._drops(_covered_by(one), "'drop', 'remove_archive'") for one in stretches]
        for one, rows in zip(stretches, self.db.read(*statements, seconds=SLOW) if stretches else (), strict=True):
            yield from ((one.hold, _note(row)) for row in rows)

    def archives(self) -> dict[int, list[Archived]]:
        """Every one that was written, whenever that was."""
        found: dict[int, dict[str, Archived]] = {}
        statement = query(__package__, "archive_lives", history=self.sources.history, chosen=self.chosen)
        for row in self.db.rows(statement, SLOW, named=True):
            detail, known = document(row["detail"]), found.setdefault(row["table_id"], {})
            location = detail.get("archive") if isinstance(detail, dict) else None
            if isinstance(location, str):
                known[location] = _next_in_life(known.get(location), location, row)
        return {table_id: list(some.values()) for table_id, some in found.items() if some}

    def removals(self) -> Iterator[Removal]:
        statement = query(
            __package__, "removals", history=self.sources.history, period=self.period, chosen=self.chosen, order="ASC"
        )
        return map(Removal._make, self.db.stream(statement))

    def latest_removals(self, most: int) -> dict[int, list[Removal]]:
        each = query(
            __package__,
            "removals",
            history=self.sources.history,
            period=self.period,
            chosen="table_id = c.table_id",
            order="DESC",
        )
        chains = f"SELECT table_id FROM lifecycle.chains WHERE {self.chosen}"
        found: dict[int, list[Removal]] = {}
        for row in self.db.rows(f"SELECT r.* FROM ({chains}) c, LATERAL ({each} LIMIT {most:d}) r", SLOW):
            found.setdefault(row[0], []).append(Removal(*row))
        return found
