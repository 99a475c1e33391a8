"""Brings a table that is not attached in line with its parent, so that attaching it takes no time."""

from collections.abc import Sequence

from scheduler.ddl.extras import add_index
from scheduler.ddl.guards import Refusal
from scheduler.ddl.quoting import ident, literal, regclass
from scheduler.model.definitions import ColumnDefinition, Constraint, Definition
from scheduler.model.tree import Column, Table
from scheduler.policy.names import Name, quoted

_WIDER = {"smallint": ("integer", "bigint", "numeric"), "integer": ("bigint", "numeric"), "bigint": ("numeric",)}


def misfit(stored: Sequence[Column], current: Sequence[Column], numbered: bool) -> str | None:
    """Why stored values could not come back exactly, and in their own columns.

    With `numbered`, both lists are of the same table, so a column's number says which one it is.
    """
    by_name, by_number = {c.name: c for c in current}, {c.number: c for c in current if numbered}
    for old in stored:
        name, now = quoted(old.name), by_number.get(old.number) or by_name.get(old.name)
        if now and now.generated != old.generated:
            how = "was generated and is now ordinary" if old.generated else "is now generated"
            return f"the column {name} {how}, so its values would not be the stored ones"
        if old.generated:
            continue
        if not now or now.name != old.name:
            renamed = f", since it is now called {quoted(now.name)}" if now else ""
            return f"it has the column {name} ({old.type}), which the table no longer has{renamed}"
        if now.type != old.type and not _is_wider(now.type, old.type):
            return f"it has {name} as {old.type}, and the table now has {now.type}, so values could change"
    return None


def _is_wider(new: str, old: str) -> bool:
    return new in _WIDER.get(old, ()) or (old.startswith("character varying") and new == "text")


def doubt(stored: Sequence[Column], current: Sequence[Column], numbered: bool) -> str | None:
    """Why a column of the same name may not be the same column."""
    stored, current = ([c for c in columns if not c.generated] for columns in (stored, current))
    if numbered:
        numbers = {column.name: column.number for column in current}
        others = [old.name for old in stored if numbers[old.name] != old.number]
        return f"the column {quoted(others[0])} was dropped and added again since" if others else None
    # A new column goes at the end, so the stored ones should still come first, in their order.
    for old, now in zip(stored, current, strict=False):
        if old.name != now.name:
            return f"the table has {quoted(now.name)} where {quoted(old.name)} was, so that may have been renamed"
    return None


def other_generation(wanted: Definition, own: Definition) -> str | None:
    """ATTACH does not compare how columns are generated, and the stored values would stay as they are."""
    present = {column.name: column for column in own.columns}
    for column in wanted.columns:
        old = present.get(column.name)
        if old and old.generated and (old.generated, old.expression) != (column.generated, column.expression):
            return f"the column {quoted(column.name)} is no longer generated in the same way"
    return None


def _declaration(column: ColumnDefinition) -> str:
    parts = [ident(column.name), column.type]
    if column.collation:
        parts.append(f"COLLATE {column.collation}")
    if column.generated:
        parts.append(f"GENERATED ALWAYS AS ({column.expression}) {'STORED' if column.generated == 's' else 'VIRTUAL'}")
    elif column.expression:
        parts.append(f"DEFAULT {column.expression}")
    if column.not_null:
        parts.append("NOT NULL")
    return " ".join(parts)


def missing_checks(wanted: Definition, own: Definition) -> list[Constraint]:
    present = {check.name for check in own.checks}
    return [check for check in wanted.checks if check.name not in present]


def may_rewrite(wanted: Definition, own: Definition) -> bool:
    """A table that was rewritten looks empty to every older snapshot."""
    types = {column.name: column.type for column in own.columns}
    return any(types.get(column.name) != column.type for column in wanted.columns)


def expect_no_keys_to_rebuild(name: Name, wanted: Definition, own: Definition) -> list[str]:
    """A change of type adds a column's foreign keys anew, and holds the other tables until the rewrite has ended.

    The table's own keys do not count, since they are dropped first. Nor do those with both ends inside it.
    """
    types, subject = {column.name: column.type for column in wanted.columns}, regclass(name)
    retyped = [column.name for column in own.columns if types.get(column.name, column.type) != column.type]
    family = f"ARRAY(SELECT {subject}::oid UNION SELECT relid FROM pg_partition_tree({subject}))"
    keys = (
        f"pg_attribute, pg_depend, pg_constraint k WHERE attrelid = ANY ({family}) "
        f"AND attname = ANY ({literal(retyped)}::name[]) AND refclassid = 'pg_class'::regclass "
        "AND refobjid = attrelid AND refobjsubid = attnum AND classid = 'pg_constraint'::regclass AND k.oid = objid "
        f"AND contype = 'f' AND conparentid = 0 AND conrelid <> {subject} "
        f"AND NOT ARRAY[conrelid, confrelid] <@ {family}"
    )
    why = (
        "%I must get the table''s type, and the foreign key %I of %s would hold up another table meanwhile. "
        "Drop that key, and add it again afterwards"
    )
    refusing = f"lifecycle.expect(false, format('{why}', attname, conname, conrelid::regclass), '{Refusal.REFUSED}')"
    return [f"SELECT {refusing} FROM {keys}"] if retyped else []


def rework(table: Table, name: Name, wanted: Definition, own: Definition) -> list[str]:
    """Columns, indexes and checks. Any of these may read or rewrite the whole table."""
    alter, statements = f"ALTER TABLE {ident(name)}", []
    present = {column.name: column for column in own.columns}
    for column in wanted.columns:
        if not (old := present.get(column.name)):
            statements.append(f"{alter} ADD COLUMN {_declaration(column)}")
            continue
        if old.type != column.type:
            statements.append(f"{alter} ALTER COLUMN {ident(column.name)} TYPE {column.type}")
        if column.not_null and not old.not_null:
            statements.append(f"{alter} ALTER COLUMN {ident(column.name)} SET NOT NULL")
    statements += [add_index(table, index, name) for index in wanted.indexes if not index.is_among(own.indexes)]
    return statements + [f"{alter} ADD CONSTRAINT {ident(c.name)} {c.definition}" for c in missing_checks(wanted, own)]


def add_keys(name: Name, keys: Sequence[Constraint]) -> list[str]:
    """Without checking the rows, since this holds up the writers of the tables that they refer to."""
    alter = f"ALTER TABLE {ident(name)} ADD CONSTRAINT"
    return [f"{alter} {ident(key.name)} {key.definition.removesuffix(' NOT VALID')} NOT VALID" for key in keys]


def validate(name: Name, constraints: Sequence[str]) -> list[str]:
    return [f"ALTER TABLE {ident(name)} VALIDATE CONSTRAINT {ident(constraint)}" for constraint in constraints]
