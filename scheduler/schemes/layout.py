"""Decides whether a table can be managed, and reads its bounds as time."""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from scheduler.errors import LifecycleError
from scheduler.model.bounds import Bound, split_bound
from scheduler.model.encodings import ENCODINGS_OF, TIME_TYPES, Key
from scheduler.model.tree import Kind, Partition, Strategy, Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, quoted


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


def key_of(table: Table, zone: tzinfo, encoding: str | None) -> Key:
    kind = table.column_type or ""
    column = f"{quoted(table.column or '')} ({table.declared_type})"
    if kind in TIME_TYPES:
        return Key(kind, zone)  # `key` may come from `defaults`, for the file's other tables.
    if kind not in ENCODINGS_OF:
        raise Unmanageable(f"has the key {column}, which cannot hold time. Use a timestamp, date, number or UUID.")
    encoding = encoding or ("uuidv7" if kind == "uuid" else None)
    if encoding not in ENCODINGS_OF[kind]:
        choices = ", ".join(ENCODINGS_OF[kind])
        raise Unmanageable(f'has the key {column}. If that holds time, set "key" in the policy to one of: {choices}.')
    return Key(kind, zone, encoding)


def checked_key(table: Table, policy: Policy, bounds: Iterable[str]) -> Key:
    key = key_of(table, policy.timezone, policy.key)
    if key.type == "date" and policy.interval.milliseconds:
        raise Unmanageable(f"has a date as its key, so the interval must be whole days, not {policy.interval}.")
    if key.type == "int4" and key.encoding != "epoch_seconds":
        raise Unmanageable(f"has an integer key, which is too small for {key.encoding}. Correct the policy's key.")
    if key.encoding and not key.fits(values := [value for bound in bounds for value in split_bound(bound)]):
        fitting = [other for other in ENCODINGS_OF[key.type] if Key(key.type, key.zone, other).fits(values)]
        advice = f'They fit "key: {fitting[0]}".' if fitting else "Check that the key holds time."
        raise Unmanageable(
            f"has bounds, such as {values[-1]}, that are absurd dates when read as {key.encoding}. {advice}"
        )
    return key


@lru_cache(maxsize=1 << 15)
def decode_bound(key: Key, bound: str) -> tuple[datetime, datetime]:
    lower, upper = split_bound(bound)
    return key.decode(lower), key.decode(upper)


def decode(key: Key, found: Iterable[Found]) -> list[Partition]:
    partitions = [
        Partition(oid, name, bound, *decode_bound(key, bound), kind, pending)
        for oid, name, bound, kind, pending in found
    ]
    return sorted(partitions, key=lambda partition: (partition.lower, partition.upper))
