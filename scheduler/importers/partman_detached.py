"""Finds the tables that pg_partman detached and kept. It has no record of them, so their names must tell."""

import re
from collections import defaultdict
from collections.abc import Mapping

from scheduler.db import partman
from scheduler.db.connection import Database
from scheduler.db.partman import Row
from scheduler.importers.stock import Stock
from scheduler.policy.names import LONGEST_NAME, Name

_SUFFIXES = re.compile(r"(_p-?[0-9][0-9_wq]*)+$")


def find(db: Database, stock: Stock, settings: Mapping[str, Row]) -> dict[Name, list[Name]]:
    """By the topmost table that each was once a partition of."""
    rows = db.rows(
        """SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
           WHERE relkind IN ('r', 'p') AND NOT relispartition AND relname ~ '_p-?[0-9]' ORDER BY 2, 3"""
    )
    loose = defaultdict(list)
    for oid, schema, name in rows:
        row = settings.get(partman.configured_name(Name(schema, name)))
        if oid not in stock.detached_by_runs and not (row and partman.is_on(row)):
            loose[schema].append(Name(schema, name))
    found: dict[Name, list[Name]] = defaultdict(list)
    claimed = set[Name]()
    for table in sorted(stock.tables.values(), key=lambda table: len(table.ancestors)):
        if not (row := settings.get(partman.configured_name(table.name))):
            continue
        for schema in dict.fromkeys([table.name.schema, row["retention_schema"]]):
            names = [name for name in loose[schema] if name not in claimed and _is_named_after(name, table.name)]
            claimed.update(names)
            found[table.name] += names
    return {table: names for table, names in found.items() if names}


def _is_named_after(name: Name, table: Name) -> bool:
    if name.name.startswith(table.name) and _SUFFIXES.fullmatch(name.name, len(table.name)):
        return True
    # pg_partman shortens the table's name to make room for the suffix.
    stem = _SUFFIXES.sub("", name.name)
    return len(name.name.encode()) >= LONGEST_NAME - 2 and stem != name.name and f"{table.name}_p".startswith(stem)
