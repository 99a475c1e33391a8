"""Decides whether a table can be managed, and reads its bounds as time."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from scheduler import text
from scheduler.errors import LifecycleError
from scheduler.model.bounds import BEGINNING, END, LONG_AGO, Bound, IdRange, split_bound
from scheduler.model.encodings import ENCODINGS_OF, TIME_TYPES, Key
from scheduler.model.ids import LARGEST, parse_id
from scheduler.model.tree import Kind, Partition, Strategy, Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, quoted
from scheduler.schemes import expressions
from scheduler.schemes.periods import Grid

TICK = timedelta(milliseconds=1)
"""The coarsest that a key other than a date tells times apart."""
BY_INHERITANCE = (
    "is partitioned by inheritance, which cannot be managed. Create a table like it with PARTITION BY RANGE. For each "
    "child run ALTER TABLE ... NO INHERIT, and ATTACH PARTITION it to the new table. Move any rows of the old parent, "
    "and give the new table its name."
)


class Listing(NamedTuple):
    """A table's partitions, before their bounds are read as times. The first four fields are parallel."""

    oids: Sequence[int] = ()
    names: Sequence[Name] = ()
    bounds: Sequence[str] = ()
    kinds: Sequence[Kind] = ()
    pending: Sequence[int] = ()
    """The OIDs of those whose concurrent detach has not finished."""
    stale_statistics: bool = False
    """The table's own."""


class Unmanageable(LifecycleError):
    pass


def check_shape(table: Table) -> None:
    if table.kind in (Kind.PLAIN, Kind.COLUMNAR) and table.parent:
        raise Unmanageable(f"is a partition of {table.parent}. Write the policy for that table.")
    if table.kind is Kind.PLAIN and table.has_heirs:
        raise Unmanageable(BY_INHERITANCE)
    if table.kind in (Kind.PLAIN, Kind.COLUMNAR):
        command = text.command("convert", table.name, "--by", "COLUMN")
        raise Unmanageable(f"is not partitioned. Convert it online: {command}")
    if table.kind is not Kind.PARTITIONED:
        raise Unmanageable("is not a table. Name a table that is partitioned by range.")
    if table.strategy is not Strategy.RANGE:
        how = "list" if table.strategy is Strategy.LIST else "hash"
        raise Unmanageable(f"is partitioned by {how}, and no table below it has ranges that the policy fits.")
    if table.key_columns > 1:
        raise Unmanageable("is partitioned by several columns. Repartition it by one that holds time, or ids.")
    if not table.column and table.column_type not in TIME_TYPES:
        raise Unmanageable("is partitioned by an expression that yields neither a date nor a timestamp.")
    if not table.key:
        raise Unmanageable("is locked, so the expression that is its key could not be read.")


def has_encoded_key(table: Table) -> bool:
    return table.strategy is Strategy.RANGE and table.column_type in ENCODINGS_OF


def fits(table: Table, policy: Policy, bounds: Iterable[str] = ()) -> bool:
    """Whether the policy is about this table's key, and not that of a table above or below."""
    if table.strategy is not Strategy.RANGE or table.key_columns > 1:
        return False
    try:
        key = key_of(table, policy.timezone, policy.key, policy.key_epoch)
    except Unmanageable:
        return False
    return key.holds_ids or not key.encoding or not key.absurd([split_bound(bound) for bound in bounds])


def key_of(table: Table, zone: tzinfo, encoding: str | None, epoch: datetime | None = None) -> Key:
    kind = table.column_type or ""
    column = f"{quoted(table.column)} ({table.declared_type})" if table.column else table.expression
    if encoding == "id":
        if kind not in LARGEST or not table.column:
            raise Unmanageable(f'has the key {column}, which is no whole number, so it cannot take "key: id".')
        return Key(kind, zone, encoding)
    if kind in TIME_TYPES:
        return Key(kind, zone)  # `key` may come from `defaults`, for the file's other tables.
    or_ids = ' If it holds ids, set "key: id", and an interval such as "1000000 ids".' if kind in LARGEST else ""
    if kind not in ENCODINGS_OF:
        advice = or_ids or " Use a timestamp, date, number or UUID."
        raise Unmanageable(f"has the key {column}, which cannot hold time.{advice}")
    encoding = encoding or ("uuidv7" if kind == "uuid" else None)
    if encoding not in ENCODINGS_OF[kind]:
        unfit, choices = f", which cannot hold {encoding}" if encoding else "", ", ".join(ENCODINGS_OF[kind])
        raise Unmanageable(
            f'has the key {column}{unfit}. If it holds time, set "key" in the policy to one of: {choices}.{or_ids}'
        )
    return Key(kind, zone, encoding, epoch) if epoch else Key(kind, zone, encoding)


def checked_key(table: Table, policy: Policy, bounds: Iterable[str]) -> Key:
    key = key_of(table, policy.timezone, policy.key, policy.key_epoch)
    if key.holds_ids:
        try:
            for bound in bounds:
                ids_of(bound)
        except ValueError as problem:
            raise Unmanageable(f"has a bound that is no id: {problem}.") from None
        return key
    if table.expression:
        _check_expression(table, policy, key, bounds)
    if key.holds_days and policy.interval.milliseconds:
        raise Unmanageable(f"has a date as its key, so the interval must be whole days, not {policy.interval}.")
    if key.encoding and (absurd := key.absurd(ends := [split_bound(bound) for bound in bounds])):
        fitting = fitting_encodings(key.type, ends)
        advice = f'They fit "key: {fitting[0]}".' if fitting else "Check that the key holds time."
        raise Unmanageable(f"has bounds, such as {absurd}, that are absurd dates when read as {key.encoding}. {advice}")
    return key


def reading_of(table: Table, key: Key) -> expressions.Reading:
    try:
        return expressions.read(table.expression or "column", key.holds_wall_time)
    except ValueError as problem:
        raise Unmanageable(f"has the key {table.expression}, which cannot be followed: {problem}") from None


def _check_expression(table: Table, policy: Policy, key: Key, bounds: Iterable[str]) -> None:
    """A partition's end must not come before the times of its rows."""
    expression, (zone, units) = table.expression, reading_of(table, key)
    if zone and not expressions.same_clock(zone, policy.timezone):
        raise Unmanageable(f'has the key {expression}, which is not in {policy.timezone}. Set "timezone: {zone}".')
    grid, edges = Grid(policy.interval, policy.timezone, wall_keys=True), [datetime(2027, 1, 1, tzinfo=UTC)]
    for _ in range(8 if units else 0):
        edges.append(grid.next(edges[-1]))
    ends = [end for bound in bounds if (end := decode_bound(key, bound)[1]) != LONG_AGO]
    for unit in units:
        if expressions.off_the_unit(unit, policy.timezone, edges[1:]):
            raise Unmanageable(f"has the key {expression}, so the interval must be a multiple of {unit}.")
        if inside := expressions.off_the_unit(unit, policy.timezone, ends):
            raise Unmanageable(
                f"has the key {expression}, so its partition that ends on {text.moment(inside, policy.timezone)} has "
                f"later rows too. Attach it again with bounds that are whole units of {unit}."
            )


def fitting_encodings(kind: str, ends: Sequence[tuple[str, str]]) -> list[str]:
    """Snowflake ids are never among them, since nothing in a bound tells their epoch."""
    readable = (encoding for encoding in ENCODINGS_OF[kind] if encoding != "snowflake")
    return [encoding for encoding in readable if not Key(kind, UTC, encoding).absurd(ends)]


@lru_cache(maxsize=1 << 15)
def decode_bound(key: Key, bound: str) -> tuple[datetime, datetime]:
    """A range that is narrower than a tick still has rows, which are from the tick before its end."""
    if key.holds_ids:
        return BEGINNING, END
    lower, upper = map(key.decode, split_bound(bound))
    upper = max(upper, LONG_AGO)
    return (upper - TICK if lower == upper != END else lower), upper


@lru_cache(maxsize=1 << 15)
def ids_of(bound: str) -> IdRange:
    lower, upper = split_bound(bound)
    return parse_id(lower), parse_id(upper)


@lru_cache(maxsize=1 << 8)
def _reader(key: Key) -> Callable[[str], tuple[Bound, datetime, datetime, IdRange | None]]:
    """Tables share their bounds, and a key is slow to hash."""

    @lru_cache(maxsize=1 << 14)
    def read(bound: str) -> tuple[Bound, datetime, datetime, IdRange | None]:
        return Bound(bound), *decode_bound(key, bound), ids_of(bound) if key.holds_ids else None

    return read


def as_partition(key: Key, oid: int, name: Name, bound: Bound, kind: Kind = Kind.PLAIN) -> Partition:
    """Raises `ValueError` for a bound that the key cannot read."""
    return decode(key, Listing([oid], [name], [bound], [kind]))[0]


def decode(key: Key, found: Listing) -> list[Partition]:
    """In the order of their keys."""
    each = zip(found.oids, found.names, map(_reader(key), found.bounds), found.kinds, strict=True)
    partitions = [
        Partition(oid, name, bound, lower, upper, kind, oid in found.pending, ids)
        for oid, name, (bound, lower, upper, ids), kind in each
    ]
    return sorted(partitions, key=attrgetter("ids") if key.holds_ids else attrgetter("lower", "upper"))
