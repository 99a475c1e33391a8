"""Proof that a table's rows are still those that were copied, with nothing left on the table meanwhile."""

from scheduler.ddl.quoting import block, ident, regclass
from scheduler.model.tree import Kind, Partition


def arguments(partition: Partition) -> str:
    """For `lifecycle.contents` and the functions built on it.

    An insert or an update leaves a row with a new xmin, and a delete takes one away. So the count and a sum over
    xmin change when any row does. Columnar storage has no xmin, and there the rows themselves are summed.
    """
    if partition.kind is Kind.COLUMNAR:
        each = "pg_catalog.hashtextextended(stored.*::text, 0)"
    else:
        each = "pg_catalog.hash_array_extended(ARRAY[stored.xmin], 0)"
    summary = f"SELECT pg_catalog.count(*), pg_catalog.sum({each}) FROM {ident(partition.name)} stored"
    return f"{regclass(partition.name)}, {block(summary)}"
