"""SQL that brings a plain table in line with its parent, so that attaching it takes no time."""

from collections.abc import Iterator

from scheduler.errors import LifecycleError
from scheduler.planning.snapshot import Partition, Table
from scheduler.postgres import blueprint
from scheduler.postgres.columns import columns_of
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import ident

_WIDER = {"smallint": ("integer", "bigint", "numeric"), "integer": ("bigint", "numeric"), "bigint": ("numeric",)}


def check_columns(stored: dict[str, str], current: dict[str, str], source: str) -> None:
    """Refuses where a stored value could not come back exactly. Both map names to types."""
    for name, kind in stored.items():
        if name not in current:
            raise LifecycleError(
                f"{source} has the column {ident(name)} ({kind}), which the table no longer has. "
                "Add it again, or load the rows elsewhere by hand."
            )
        widened = current[name] in _WIDER.get(kind, ()) or (
            kind.startswith("character varying") and current[name] == "text"
        )
        if current[name] != kind and not widened:
            raise LifecycleError(
                f"{source} has {ident(name)} as {kind}, and the table now has {current[name]}, so values could "
                "change. Load the rows elsewhere by hand."
            )


def _constraints(db: Database, relation: int) -> list[tuple[str, str, str]]:
    return db.rows(
        f"""SELECT conname, contype, pg_get_constraintdef(oid) FROM pg_constraint
            WHERE conrelid = {relation:d} AND contype IN ('c', 'f') AND conparentid = 0 ORDER BY oid"""
    )


def lacks_checks(db: Database, table: Table, partition: Partition) -> bool:
    own = {name for name, _, _ in _constraints(db, partition.oid)}
    return any(kind == "c" and name not in own for name, kind, _ in _constraints(db, table.oid))


def alignment(db: Database, table: Table, partition: Partition) -> Iterator[tuple[str, bool]]:
    """Each statement, and whether it locks the tables that foreign keys refer to.

    It reads the catalog as it goes, so run each statement before taking the next.
    """
    alter = f"ALTER TABLE {ident(partition.name)}"
    wanted, present = columns_of(db, table.oid), {c.name: c for c in columns_of(db, partition.oid)}
    check_columns({c.name: c.type for c in present.values()}, {c.name: c.type for c in wanted}, str(partition.name))
    for column in wanted:
        if not (own := present.get(column.name)):
            yield f"{alter} ADD COLUMN {column.definition}", False
            continue
        if own.type != column.type:
            yield f"{alter} ALTER COLUMN {ident(column.name)} TYPE {column.type}", False
        if column.not_null and not own.not_null:
            yield f"{alter} ALTER COLUMN {ident(column.name)} SET NOT NULL", False
    indexes = blueprint.indexes(db, [table.oid, partition.oid])
    for index in indexes[table.oid]:
        if not index.is_among(indexes[partition.oid]):
            yield index.on(partition.name), False
    own_constraints = {name: text for name, _, text in _constraints(db, partition.oid)}
    for name, kind, text in _constraints(db, table.oid):
        if kind == "c" and name not in own_constraints:
            yield f"{alter} ADD CONSTRAINT {ident(name)} {text}", False
        elif kind == "f" and not table.sharded and text not in own_constraints.values():
            if name not in own_constraints:
                yield (f"{alter} ADD CONSTRAINT {ident(name)} {text.removesuffix(' NOT VALID')} NOT VALID", True)
            yield f"{alter} VALIDATE CONSTRAINT {ident(name)}", False
