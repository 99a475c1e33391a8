"""Decides whether a table can be managed, and reads its bounds as time."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from scheduler.errors import LifecycleError
from scheduler.model.bounds import Bound, split_bound
from scheduler.model.encodings import ENCODINGS_OF, TIME_TYPES, Key
from scheduler.model.tree import Kind, Partition, Strategy, Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, quoted

_EARLIEST_END = datetime(1100, 12, 31, tzinfo=UTC)


class Found(NamedTuple):
    """A partition before its bound is read as times."""

    oid: int
    name: Name
    bound: Bound
    kind: Kind
    pending: bool


class Unmanageable(LifecycleError):
    pass


def check_shape(table: Table) -> None:
    if table.kind in (Kind.PLAIN, Kind.COLUMNAR) and table.parent:
        raise Unmanageable(f"is a partition of {table.parent}. Write the policy for that table.")
    if table.kind in (Kind.PLAIN, Kind.COLUMNAR):
        raise Unmanageable(f"is not partitioned. Convert it online: lifecycle convert {table.name} --by COLUMN")
    if table.kind is not Kind.PARTITIONED:
        raise Unmanageable("is not a table. Name a table that is partitioned by range.")
    if table.strategy is not Strategy.RANGE:
        how = "list" if table.strategy is Strategy.LIST else "hash"
        raise Unmanageable(
            f"is partitioned by {how}. Only ranges of time can be managed: "
            "name its partitions instead if those are partitioned by time."
        )
    if table.key_columns > 1 or not table.column:
        what = "several columns" if table.key_columns > 1 else "an expression"
        raise Unmanageable(f"is partitioned by {what}. Repartition it by one column that holds time.")


def key_of(table: Table, zone: tzinfo, encoding: str | None, epoch: datetime | None = None) -> Key:
    kind = table.column_type or ""
    column = f"{quoted(table.column or '')} ({table.declared_type})"
    if kind in TIME_TYPES:
        return Key(kind, zone)  # `key` may come from `defaults`, for the file's other tables.
    if kind not in ENCODINGS_OF:
        raise Unmanageable(f"has the key {column}, which cannot hold time. Use a timestamp, date, number or UUID.")
    encoding = encoding or ("uuidv7" if kind == "uuid" else None)
    if encoding not in ENCODINGS_OF[kind]:
        unfit, choices = f", which cannot hold {encoding}" if encoding else "", ", ".join(ENCODINGS_OF[kind])
        raise Unmanageable(
            f'has the key {column}{unfit}. If it holds time, set "key" in the policy to one of: {choices}.'
        )
    return Key(kind, zone, encoding, epoch) if epoch else Key(kind, zone, encoding)


def checked_key(table: Table, policy: Policy, bounds: Iterable[str]) -> Key:
    key = key_of(table, policy.timezone, policy.key, policy.key_epoch)
    if key.holds_days and policy.interval.milliseconds:
        raise Unmanageable(f"has a date as its key, so the interval must be whole days, not {policy.interval}.")
    if key.encoding and (absurd := key.absurd(ends := [split_bound(bound) for bound in bounds])):
        fitting = fitting_encodings(key.type, ends)
        advice = f'They fit "key: {fitting[0]}".' if fitting else "Check that the key holds time."
        raise Unmanageable(f"has bounds, such as {absurd}, that are absurd dates when read as {key.encoding}. {advice}")
    return key


def fitting_encodings(kind: str, ends: Sequence[tuple[str, str]]) -> list[str]:
    """Snowflake ids are never among them, since nothing in a bound tells their epoch."""
    readable = (encoding for encoding in ENCODINGS_OF[kind] if encoding != "snowflake")
    return [encoding for encoding in readable if not Key(kind, UTC, encoding).absurd(ends)]


@lru_cache(maxsize=1 << 15)
def decode_bound(key: Key, bound: str) -> tuple[datetime, datetime]:
    """A range that ends before any real date is not empty for that, or no hold would overlap it."""
    lower, upper = split_bound(bound)
    return key.decode(lower), max(key.decode(upper), _EARLIEST_END)


def decode(key: Key, found: Iterable[Found]) -> list[Partition]:
    partitions = [
        Partition(oid, name, bound, *decode_bound(key, bound), kind, pending)
        for oid, name, bound, kind, pending in found
    ]
    return sorted(partitions, key=lambda partition: (partition.lower, partition.upper))
