"""All that a draft needs to know of a database's partitioned tables, read in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal, oids, query
from scheduler.engine.matching import is_root
from scheduler.ledger import memory
from scheduler.model.ids import LARGEST
from scheduler.model.observation import Server
from scheduler.model.remembered import Place
from scheduler.model.tree import Kind, Strategy, Table
from scheduler.policy.names import Name
from scheduler.schemes.layout import Listing


@dataclass
class Stock:
    server: Server
    tables: dict[Name, Table]
    children: dict[int, list[Table]]
    """Those that are partitioned in turn."""
    partitions: dict[int, Listing]
    sequence_steps: dict[int, int]
    """For each table whose key a sequence fills, the increment of that."""
    detached_by_runs: set[int]

    @property
    def roots(self) -> list[Table]:
        """A partition that a run detached is still under its old table's policy."""
        return [t for t in self.tables.values() if is_root(t, self.detached_by_runs)]

    def below(self, table: Table) -> Iterator[Table]:
        for child in self.children[table.oid]:
            yield child
            yield from self.below(child)


def read(db: Database) -> Stock:
    server = catalog.server(db)
    tables = {name: table for name, table in catalog.tables(db, server, []).items() if table.kind is Kind.PARTITIONED}
    children = defaultdict(list)
    for table in tables.values():
        if table.ancestors:
            children[table.ancestors[0].oid].append(table)
    partitions = catalog.partitions(db, [table.oid for table in tables.values()])
    tracked = (one for entry in memory.read(db, server, every_table=True).entries for one in entry.tracked)
    detached = {one.oid for one in tracked if one.found is Place.DETACHED}
    return Stock(server, tables, children, partitions, _sequence_steps(db, list(tables.values())), detached)


def _sequence_steps(db: Database, tables: list[Table]) -> dict[int, int]:
    numbered = (t for t in tables if t.strategy is Strategy.RANGE and t.column and t.column_type in LARGEST)
    lines = [(table, oid) for table in numbered for oid in (table.oid, *(above.oid for above in table.ancestors))]
    statement = query(
        catalog.__package__,
        "sequences",
        tables=oids(table.oid for table, _ in lines),
        lines=oids(oid for _, oid in lines),
        columns=literal([table.column for table, _ in lines]),
    )
    return {row["subject"]: row["seqincrement"] for row in db.rows(statement, named=True)} if lines else {}


def by_inheritance(db: Database) -> list[Name]:
    """The topmost tables whose heirs have checks of their own, which is how partitioning once was done."""
    rows = db.rows(
        """SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
           WHERE relkind = 'r' AND relhassubclass AND relpersistence <> 't'
             AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
             AND EXISTS (SELECT FROM pg_inherits JOIN pg_constraint ON conrelid = inhrelid
                         WHERE inhparent = c.oid AND contype = 'c' AND coninhcount = 0)
           ORDER BY 1, 2"""
    )
    return [Name(*row) for row in rows]
