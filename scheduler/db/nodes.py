"""Reads relations in full, each with its fingerprint."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.ddl.quoting import oids, query
from scheduler.model.tree import Column, Fingerprint, Identity, Kind, Node, Publication, Table, Trigger
from scheduler.policy.names import Name

FINGERPRINT = query(__package__, "fingerprint")


@dataclass(frozen=True)
class Forest:
    """Tables and nodes from one snapshot. So a fingerprint that still holds vouches for all of it."""

    _tables: dict[int, Table]
    _nodes: dict[tuple[int, bool], Node]

    def tree(self, table: Table, roots: Iterable[int]) -> dict[int, Node] | None:
        """The table, its ancestors, its default partition and `roots`. None if it is no longer as it was read."""
        if replace(table, distribution=None, partman=None, expression=None) != self._tables.get(table.oid):
            return None
        found = {oid: self._nodes[oid, False] for oid in _line(table)}
        waiting = [*_default(table), *roots]
        while waiting:
            if not (node := self._nodes.get((waiting.pop(), True))):
                return None
            found[node.fingerprint.oid] = node
            waiting += node.fingerprint.children or ()
        return found


def _line(table: Table) -> list[int]:
    return [table.oid, *(ancestor.oid for ancestor in table.ancestors)]


def _default(table: Table) -> list[int]:
    return [table.default.oid] if table.default else []


def read(db: Database, tables: Sequence[Table], roots: Iterable[int], column: str | None = None) -> Forest:
    singles = oids(oid for table in tables for oid in _line(table))
    whole = oids([*roots, *(oid for table in tables for oid in _default(table))])
    parts = {"kind": catalog.KIND, "fingerprint": FINGERPRINT, "foreign_keys": catalog.foreign_keys_of("ARRAY[c.oid]")}
    statement = query(__package__, "nodes", singles=singles, roots=whole, **parts)
    again = catalog.table_query([table.name for table in tables], column, only=True)
    table_rows, node_rows = db.read(again, statement, named=True, by_index=True)
    return Forest(catalog.as_tables(table_rows), {(row["oid"], row["whole"]): _node(row) for row in node_rows})


def _node(row: dict[str, Any]) -> Node:
    referrers = (key for key in catalog.as_foreign_keys(row["foreign_keys"]) if key.target.oid == row["oid"])
    children = None if row["children"] is None else tuple(row["children"])
    name = Name(row["schema"], row["name"])
    return Node(
        fingerprint=Fingerprint(row["oid"], name, row["parent"], row["bound"], row["digest"], children),
        kind=Kind(row["kind"]),
        columns=tuple(Column(*column) for column in row["columns"] or ()),
        triggers=tuple(Trigger(*trigger) for trigger in row["triggers"] or ()),
        rules=tuple(row["rules"]),
        publications=tuple(Publication(*publication) for publication in row["publications"] or ()),
        referrers=tuple(referrers),
        identity=Identity(row["identity"]),
        has_primary_key=row["has_primary_key"],
    )
