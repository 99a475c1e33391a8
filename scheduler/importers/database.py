"""A policy for every time-partitioned table in a database."""

from collections.abc import Mapping
from datetime import UTC, datetime

from scheduler import text
from scheduler.db import catalog, partman
from scheduler.db.connection import Database
from scheduler.ddl.quoting import oids
from scheduler.importers import conventions, inference, patterns
from scheduler.importers.draft import Draft, Entry, flow
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.encodings import NUMBER_TYPES
from scheduler.model.observation import Server
from scheduler.model.tree import Kind, Strategy, Table
from scheduler.policy.durations import parse_interval
from scheduler.policy.fields import MOST_SUBPARTITIONS
from scheduler.policy.names import Name, quoted
from scheduler.schemes import layout
from scheduler.schemes.layout import Found, Unmanageable
from scheduler.schemes.periods import Grid


def draft(db: Database, epochs: Mapping[str, str] | None = None) -> tuple[Draft, Server, dict[Name, Table]]:
    """`epochs` is pg_partman's `epoch` for each of its tables."""
    server = catalog.server(db)
    tables = catalog.tables(db, server, [])
    # Under a table that is partitioned by list or hash, each partition that has ranges stands on its own.
    partitioned = (table for table in tables.values() if table.kind is Kind.PARTITIONED)
    roots = [table for table in partitioned if not table.ancestors or table.ancestors[0].strategy is not Strategy.RANGE]
    partitions = catalog.partitions(db, [table.oid for table in roots])
    result, newest = Draft(f"the database {db.label}"), {}
    for table in roots:
        epoch = (epochs or {}).get(partman.configured_name(table.name))
        try:
            entry, last = _entry(table, partitions[table.oid], server.now, epoch)
        except Unmanageable as problem:
            result.left_out.append(f"{table.name} {problem}")
            continue
        if table.partman:
            entry.notes.append(f"Left alone until pg_partman hands it over: {partman.handover(table, server.role)}")
        result.entries.append(entry)
        newest[last] = entry
    _add_subpartitions(db, newest)
    return result, server, tables


def with_patterns(db: Database) -> Draft:
    found, _, tables = draft(db)
    patterns.fold(found, tables)
    return found


def _entry(table: Table, found: list[Found], now: datetime, epoch: str | None) -> tuple[Entry, int]:
    layout.check_shape(table)
    is_number = table.column_type in NUMBER_TYPES
    if is_number and epoch == "none":
        raise Unmanageable("is partitioned by id.")
    bounds = [str(partition.bound) for partition in found]
    encoding = f"epoch_{epoch}" if is_number and epoch else inference.encoding_of(table, bounds)
    key = layout.key_of(table, UTC, encoding)
    partitions = layout.decode(key, found)
    periods = inference.as_meant([(p.lower, p.upper) for p in partitions if p.lower != BEGINNING and p.upper != END])
    if is_number and not epoch and not inference.confirms_time(periods, now):
        raise Unmanageable(
            f"has the key {table.column} ({table.declared_type}), which may hold ids. "
            f'If it does hold time, write a policy with "key: {encoding}".'
        )
    zone = UTC if key.holds_wall_time or not periods else inference.zone_of(periods)
    entry = Entry(table.name, {"interval": str(inference.interval_of(periods, zone)) if periods else "1 month"})
    if periods:
        span = f"{text.moment(partitions[0].lower, zone)} to {text.moment(partitions[-1].upper, zone)}"
        entry.summary = f"{text.plural(len(partitions), 'partition')} by {quoted(table.column or '')}, {span}."
    else:
        entry.remarks["interval"] = "a guess, as no partition has two bounds yet"
    entry.values["retain"], entry.remarks["retain"] = "forever", "set, say, 12 months to drop what is older"
    if key.holds_wall_time:
        entry.values["timezone"], entry.remarks["timezone"] = ("UTC", "the key has no zone: say whose clock it holds")
    elif str(zone) != "UTC":
        entry.values["timezone"], entry.remarks["timezone"] = (str(zone), "fits the bounds; other zones may too")
    if encoding:
        entry.values["key"] = encoding
    grid = Grid(parse_interval(entry.values["interval"]), zone, key.holds_wall_time)
    conventions.add_to(entry, partitions, grid.following(*periods[-1]) if periods else grid)
    if foreign := [partition.name.name for partition in partitions if partition.kind is Kind.FOREIGN]:
        entry.notes.append(f"Foreign tables are left alone: {text.some(foreign)}.")
    return entry, partitions[-1].oid if partitions else 0


def _add_subpartitions(db: Database, newest: dict[int, Entry]) -> None:
    for oid, strategy, column, count in db.rows(
        f"""SELECT partrelid, partstrat, attname, (SELECT count(*) FROM pg_inherits WHERE inhparent = partrelid)
            FROM pg_partitioned_table
            LEFT JOIN pg_attribute ON attrelid = partrelid AND attnum = partattrs[0] AND partnatts = 1
            WHERE partrelid = ANY ({oids(list(newest))})"""
    ):
        if strategy == Strategy.HASH and column and 2 <= count <= MOST_SUBPARTITIONS:
            newest[oid].values["subpartition"] = flow(quoted(column), count)
        else:
            newest[oid].notes.append("Its partitions have partitions, not by hash. New ones will be plain tables.")
