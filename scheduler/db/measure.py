"""Sizes and row counts. These touch the partitions, so they never wait for long and may come back unknown."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from math import ceil
from typing import Any, NamedTuple, TypeVar

from scheduler.db import shards
from scheduler.db.connection import QUICK, Database
from scheduler.db.settings import in_one_block
from scheduler.ddl.quoting import ident, oids, query, set_local
from scheduler.ddl.ranges import between, key_column
from scheduler.errors import Busy, Rejected, Silent, Stale, TooSlow, Unreachable
from scheduler.model.observation import Observation, Size
from scheduler.model.tree import Kind, Partition, Table

COUNTED_BYTES = 1 << 20
"""Rows are counted in a partition up to this size, and estimated in a larger one."""
PATIENCE = 0.2
_AT_ONCE = 2000

K = TypeVar("K", bound=Hashable)


class Storage(NamedTuple):
    bytes: int
    heap: int
    rows: int
    locked: bool
    live: int
    """`bytes`, less dead rows and invalid indexes."""


def storage(db: Database, wanted: Sequence[tuple[Table, int]]) -> dict[int, Storage]:
    """Of each partition, given with its table. What cannot be measured, as when a worker is down, is left out."""
    local, spread = shards.apart(wanted)
    found = {
        oid: Storage._make(map(sum, zip(*parts, strict=True))) for oid, parts in shards.figures(db, spread).items()
    }
    if len(local) <= _AT_ONCE:
        return found | (_local_storage(db, list(local)) if local else {})

    shares = 2 * ceil(len(local) / 2 / 5000)
    for start in range(0, shares, 2):
        halves = list(local[start::shares]), list(local[start + 1 :: shares])
        try:
            with db.another() as fresh:  # A new one each time, or the server's caches would grow without end.
                first, second = fresh.side_by_side(_local_storage, *halves)
        except Silent:
            raise
        except Unreachable:  # The role may be allowed no other connection.
            first, second = (_local_storage(db, half) for half in halves)
        found |= first | second
    return found


def _local_storage(db: Database, relations: list[int]) -> dict[int, Storage]:
    statement = query(__package__, "sizes", root="oid", chosen=f"oid = ANY ({oids(relations)})")
    for _ in range(3):  # A lock taken since the query looked is seen by the next try.
        with suppress(Busy):
            ((rows,),) = db.read(statement, lock_timeout=PATIENCE, by_index=True)[0]
            dropped = dict.fromkeys(relations, Storage(0, 0, 0, False, 0))
            return dropped | {oid: Storage(*figures) for oid, *figures in rows}
    return {}


def probe(
    db: Database, questions: Mapping[K, str], seconds: float = QUICK, by_index: bool = False, hurried: bool = False
) -> dict[K, Any]:
    """The value of each scalar subquery, or the `Rejected` that it met. Many go in one statement.

    `by_index` uses an index whatever the statistics say. `hurried` does not search a slow statement for its cause.
    """
    first = [in_one_block([set_local("enable_seqscan", "off")])] if by_index else []

    def ask(chunks: list[dict[K, str]]) -> dict[K, Any]:
        statements = ["SELECT " + ", ".join(f"({question})" for question in chunk.values()) for chunk in chunks]
        try:
            results = zip(chunks, db.read_apart(statements, seconds, PATIENCE, first), strict=True)
            return {key: answer for chunk, (row,) in results for key, answer in zip(chunk, row, strict=True)}
        except Rejected as refusal:
            parts = chunks if len(chunks) > 1 else [{key: question} for key, question in chunks[0].items()]
            if len(parts) == 1 or (hurried and isinstance(refusal, TooSlow)):
                return {key: refusal for part in parts for key in part}
        return {key: answer for part in parts for key, answer in ask([part]).items()}

    pending = iter(questions.items())
    return ask(list(iter(lambda: dict(islice(pending, 100)), {}))) if questions else {}


def heaps(db: Database, wanted: Sequence[tuple[Table, int]]) -> dict[int, bool | None]:
    """Whether each partition takes up space for rows, or None if it is locked. Much quicker than `storage`."""
    local, known = shards.apart(wanted)[0], dict[int, bool | None]()
    with suppress(Busy):
        ((stored, locked),) = db.read(
            query(__package__, "heaps", relations=oids(local)), lock_timeout=PATIENCE, by_index=True
        )[0]
        known = dict.fromkeys(local, False) | dict.fromkeys(locked, None) | dict.fromkeys(stored, True)
    sizes = storage(db, [(table, oid) for table, oid in wanted if oid not in known])
    return known | {oid: None if size.locked and not size.heap else bool(size.heap) for oid, size in sizes.items()}


def weigh(db: Database, observations: Sequence[Observation]) -> None:
    """Fills in `stored_bytes`."""
    parts = [(o, [p.oid for p in (*o.partitions, o.default) if p]) for o in observations]
    found = storage(db, [(observed.table, oid) for observed, some in parts for oid in some])
    for observed, some in parts:
        if all(oid in found and not found[oid].locked for oid in some):
            observed.stored_bytes = {oid: found[oid].live for oid in some}


def rows_of(observed: Observation, partition: Partition) -> str:
    """A FROM clause. A role that does not own the table may have been granted only the parent."""
    if observed.table.owned or partition.oid in observed.detached:
        return f"{ident(partition.name)} WHERE true"
    return f"{ident(observed.table.name)} WHERE {between(key_column(observed.table), *partition.bound.values)}"


def extreme(observed: Observation, function: str, among: str = "") -> str:
    """`min` or `max` of the key, as text. UUIDs have neither function."""
    column, only = key_column(observed.table), f" FILTER (WHERE {among})" if among else ""
    if observed.key.type == "uuid":
        return f'{function}({column}::text COLLATE "C"){only}'
    return f"({function}({column}){only})::text"


def as_time(observed: Observation, value: str | None) -> datetime | None:
    """Of a row. Decoding rounds up, which must not lift a small negative number to zero."""
    if value is None:
        return None
    try:
        instant = observed.key.decode(value)
    except ValueError:
        return None
    return instant - timedelta(milliseconds=1) if value.startswith("-") and instant == observed.key.epoch else instant


def measure(db: Database, wanted: Sequence[tuple[Observation, Partition, bool]]) -> None:
    """Fills in `sizes`. Where the flag is set, it also counts the rows, or sees whether there are any."""
    stored = storage(db, [(observed.table, partition.oid) for observed, partition, _ in wanted])
    questions = {}
    for observed, partition, closely in wanted:
        if not (found := stored.get(partition.oid)):
            continue
        empty = None if found.locked else not found.heap
        observed.sizes[partition.oid] = Size(found.bytes, found.rows, counted=bool(empty), empty=empty)
        if closely and found.heap and not found.locked:
            small = found.heap <= COUNTED_BYTES and partition.kind is not Kind.COLUMNAR
            rows = f"SELECT 1 FROM {rows_of(observed, partition)}{'' if small else ' LIMIT 1'}"
            questions[partition.oid, small] = f"SELECT count(*) FROM ({rows}) found"
    owners = {partition.oid: observed for observed, partition, _ in wanted}
    for (oid, small), count in probe(db, questions).items():
        size = owners[oid].sizes[oid]
        if isinstance(count, Busy | Stale):
            owners[oid].sizes[oid] = size._replace(empty=None)
        elif not isinstance(count, Rejected):
            owners[oid].sizes[oid] = Size(size.bytes, count if small or not count else size.rows, small, not count)
