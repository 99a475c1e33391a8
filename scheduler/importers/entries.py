"""The policy that fits one table as it is."""

from collections.abc import Sequence
from datetime import UTC
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from scheduler import text
from scheduler.importers import conventions, id_inference, inference
from scheduler.importers.draft import Entry, flow
from scheduler.importers.stock import Stock
from scheduler.model.bounds import BEGINNING, END, id_ends
from scheduler.model.encodings import ENCODINGS_OF, NUMBER_TYPES
from scheduler.model.ids import LARGEST
from scheduler.model.tree import Kind, Partition, Strategy, Table
from scheduler.policy.amounts import Ids
from scheduler.policy.checks import contradictions
from scheduler.policy.durations import Duration, parse_interval
from scheduler.policy.fields import MOST_SUBPARTITIONS, Policy
from scheduler.policy.names import quoted
from scheduler.schemes import layout
from scheduler.schemes.layout import Unmanageable
from scheduler.schemes.periods import Grid

NO_ZONE = "the key has no zone: say whose clock it holds"
GUESS = "a guess, as no partition has two bounds yet"
BY_HAND = "needs a policy by hand, as "
KEPT_FOR_INNER = "a range is never dropped while another policy is for the table below it"
_MONTH = Duration(months=1)


def for_table(stock: Stock, table: Table, key: str | None = None, likeliest: ZoneInfo | None = None) -> Entry:
    """`key` is what a number is known to hold. Raises `Unmanageable` unless runs would take the policy."""
    layout.check_shape(table)
    bounds = list(stock.partitions[table.oid].bounds)
    key = key or _key_of(stock, table, bounds)
    try:
        entry, partitions = _of_ids(stock, table) if key == "id" else _of_time(stock, table, key, likeliest)
    except ValueError as problem:
        raise Unmanageable(f"has a bound that cannot be read: {problem}.") from None
    if foreign := [partition.name.name for partition in partitions if partition.kind is Kind.FOREIGN]:
        entry.notes.append(f"Foreign tables are left alone: {text.some(foreign)}.")
    if partitions:
        _add_subpartition(stock, entry, partitions[-1])
    check(stock, entry)
    return entry


def policy_of(entry: Entry) -> Policy:
    values = {key: value for key, value in entry.values.items() if key != "subpartition"}
    return Policy.model_validate({"table": str(entry.table), **values})


def check(stock: Stock, entry: Entry) -> None:
    """Raises `Unmanageable` for a policy that `validate` or a run would refuse."""
    try:
        policy = policy_of(entry)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise Unmanageable(f"{BY_HAND}{error['loc'][0]} {error['ctx']['error']}") from None
    for key, message in contradictions(policy, stock.server.now):
        raise Unmanageable(f"{BY_HAND}{key} {message}")
    table = stock.tables[entry.table]
    layout.checked_key(table, policy, stock.partitions[table.oid].bounds)


def _key_of(stock: Stock, table: Table, bounds: list[str]) -> str | None:
    kind = table.column_type or ""
    if kind not in ENCODINGS_OF and kind not in LARGEST:
        return None
    encoding = inference.encoding_of(kind, bounds)
    if encoding and kind not in NUMBER_TYPES:
        return encoding
    periods = (
        _periods(layout.decode(layout.key_of(table, UTC, encoding), stock.partitions[table.oid])) if encoding else ()
    )
    is_time, step = inference.confirms_time(periods, stock.server.now), stock.sequence_steps.get(table.oid)
    if is_time and not step:
        return encoding
    if not is_time and kind in LARGEST and _holds_ids(table, bounds, step):
        return "id"
    raise Unmanageable(_doubt(table, bounds, encoding, step))


def _holds_ids(table: Table, bounds: list[str], step: int | None) -> bool:
    try:
        ranges = id_inference.closed(sorted(map(layout.ids_of, bounds)))
    except ValueError:
        return False
    if step:  # A sequence may give only the low bits of an id that starts with a time.
        return step > 0 and (not ranges or id_inference.width_of(ranges) < id_inference.WIDEST)
    kind, ends = table.column_type or "", [(str(lower), str(upper)) for lower, upper in ranges[-3:]]
    reads_as_time = kind in ENCODINGS_OF and layout.fitting_encodings(kind, ends)
    return not reads_as_time and id_inference.cannot_be_time(table.column or "", ranges)


def _doubt(table: Table, bounds: list[str], encoding: str | None, step: int | None) -> str:
    kind, key = table.column_type or "", f"has the key {quoted(table.column or '')} ({table.declared_type})"
    if step and step < 0:
        return f"{key}, whose sequence counts down. Only rising ids can be followed."
    unclear = "whose bounds do not show what it holds" if bounds else "and no bounds yet that show what it holds"
    advice = []
    if kind in LARGEST:
        advice.append(f'If it holds ids, write a policy with "key: id" and, say, "interval: {_usual_width(kind)}".')
    if encoding:
        advice.append(f'If it does hold time, write a policy with "key: {encoding}".')
    elif kind in ENCODINGS_OF:
        advice.append(
            f'If it does hold time, write a policy with "key" set to one of: {", ".join(ENCODINGS_OF[kind])}.'
        )
    return f"{key}, {unclear}. {' '.join(advice)}"


def _usual_width(kind: str) -> Ids:
    return Ids(1000 if kind == "int2" else 1_000_000)


def _of_ids(stock: Stock, table: Table) -> tuple[Entry, list[Partition]]:
    partitions = layout.decode(layout.key_of(table, UTC, "id"), stock.partitions[table.oid])
    ranges = id_inference.closed([partition.span for partition in partitions])
    width = Ids(id_inference.width_of(ranges)) if ranges else _usual_width(table.column_type or "")
    entry = Entry(table.name, {"key": "id", "interval": str(width), "retain": "forever"})
    entry.remarks["retain"] = f"set, say, {Ids(10 * width.count)} to drop what is further behind"
    if ranges:
        span = text.id_range(*id_ends((partitions[0].span[0], partitions[-1].span[1])).values())
        entry.summary = f"{text.plural(len(partitions), 'partition')} by {quoted(table.column or '')}, {span}."
    else:
        entry.remarks["interval"] = GUESS
    conventions.add_for_ids(entry, partitions)
    return entry, partitions


def _periods(partitions: Sequence[Partition]) -> tuple[inference.Period, ...]:
    return inference.as_meant([(p.lower, p.upper) for p in partitions if p.lower != BEGINNING and p.upper != END])


def _of_time(
    stock: Stock, table: Table, encoding: str | None, likeliest: ZoneInfo | None
) -> tuple[Entry, list[Partition]]:
    key = layout.key_of(table, UTC, encoding)
    stated, units = layout.reading_of(table, key)
    partitions = layout.decode(layout.key_of(table, stated or UTC, encoding), stock.partitions[table.oid])
    periods = _periods(partitions)
    zone = stated or (UTC if key.holds_wall_time or not periods else inference.zone_of(periods, likeliest))
    interval = inference.interval_of(periods, zone) if periods else _MONTH
    entry = Entry(table.name, {"interval": str(inference.in_whole_units(interval, units)), "retain": "forever"})
    entry.remarks["retain"] = "set, say, 12 months to drop what is older"
    if periods:
        span = f"{text.moment(partitions[0].lower, zone)} to {text.moment(partitions[-1].upper, zone)}"
        by = table.expression or quoted(table.column or "")
        entry.summary = f"{text.plural(len(partitions), 'partition')} by {by}, {span}."
    else:
        entry.remarks["interval"] = GUESS
    if stated:
        entry.values["timezone"], entry.remarks["timezone"] = str(stated), "as in the key"
    elif key.holds_wall_time:
        entry.values["timezone"], entry.remarks["timezone"] = "UTC", NO_ZONE
    elif str(zone) != "UTC":
        entry.values["timezone"], entry.remarks["timezone"] = str(zone), "fits the bounds; other zones may too"
    if encoding:
        entry.values["key"] = encoding
    grid = Grid(parse_interval(entry.values["interval"]), zone, key.holds_wall_time)
    conventions.add_to(entry, partitions, grid.following(*periods[-1]) if periods else grid)
    return entry, partitions


def _add_subpartition(stock: Stock, entry: Entry, newest: Partition) -> None:
    """Runs copy any other layout from the newest partition."""
    table = stock.tables.get(newest.name)
    if not table or table.strategy is not Strategy.HASH or stock.children[table.oid]:
        return
    count = len(stock.partitions[table.oid].oids)
    if table.column and table.key_columns == 1 and 2 <= count <= MOST_SUBPARTITIONS:
        entry.values["subpartition"] = flow(quoted(table.column), count)
    else:
        entry.notes.append(
            'Its partitions are hashed in a way that "subpartition" cannot say. New ones are plain tables.'
        )
