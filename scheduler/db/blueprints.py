"""Reads the definitions that new tables are built from."""

from collections import defaultdict
from dataclasses import replace

from scheduler.db import siblings
from scheduler.db.catalog import referring_to
from scheduler.db.connection import Database
from scheduler.ddl.by_hand import Referrer, Script
from scheduler.ddl.conversion import NEW_KEY, Carried, Stage, parent_name
from scheduler.ddl.fence import PREFIX as FENCE
from scheduler.ddl.fence import function_of
from scheduler.ddl.quoting import ident, literal, oids, query
from scheduler.model.definitions import Belongings, Blueprint, ColumnDefinition, Constraint, Definition, Index
from scheduler.model.tree import Identity, Table
from scheduler.policy.names import Name


def read(db: Database, siblings: dict[int, int]) -> dict[int, Blueprint]:
    """`siblings` has each table's newest partition, or 0."""
    statement = query(__package__, "blueprints", tables=oids(siblings), siblings=oids(siblings.values()))
    found = {}
    for row in db.look_up(statement, named=True):
        oid = row.pop("oid")
        found[oid] = Blueprint(**(row | {"identity": Identity(row["identity"])}))
    return found


def with_template(db: Database, blueprint: Blueprint, table: Table, template: Table) -> Blueprint:
    found = indexes(db, [table.oid, template.oid])
    extra = tuple(index for index in found[template.oid] if not index.is_among(found[table.oid]))
    return replace(blueprint, extra_indexes=extra, options=storage_options(db, template.oid))


def indexes(db: Database, tables: list[int]) -> dict[int, list[Index]]:
    found = defaultdict(list)
    for oid, *facts in db.look_up(query(__package__, "indexes", tables=oids(tables))):
        found[oid].append(Index(*facts))
    return found


def storage_options(db: Database, table: int) -> str:
    statement = f"""
        SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
        FROM pg_class t, LATERAL (VALUES ('', t.oid), ('toast.', t.reltoastrelid)) part (prefix, oid)
        JOIN pg_class c ON c.oid = part.oid, pg_options_to_table(c.reloptions) WHERE t.oid = {table:d}"""
    return db.look_up(statement)[0][0] or ""


def grants(db: Database, relation: int) -> list[str]:
    """Statements with `%s` in place of the relation."""
    return [grant for (grant,) in db.look_up(query(__package__, "grants", relation=f"{relation:d}"))]


def belongings(db: Database, table: Table, partition: int) -> Belongings:
    lost, inexact, ((name, *storage),) = db.read(
        query(__package__, "extras", partition=f"{partition:d}", referring=referring_to(f"{partition:d}")),
        query(__package__, "inexact_columns", partition=f"{partition:d}"),
        f"""SELECT relname, coalesce((SELECT amname FROM pg_am WHERE oid = relam), 'heap'),
                   (SELECT spcname FROM pg_tablespace WHERE oid = reltablespace), obj_description(oid, 'pg_class'),
                   ARRAY(SELECT format('the default of %I', attname) FROM (
                       SELECT attname, pg_get_expr(adbin, adrelid) FROM pg_attrdef
                       JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = {partition:d}
                       EXCEPT SELECT attname, pg_get_expr(adbin, adrelid) FROM pg_attrdef
                       JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = {table.oid:d}) own)
            FROM pg_class WHERE oid = {partition:d}""",
        by_index=True,
    )
    tied, unfit = [what for columnar, what in lost if not columnar], [what for _, what in lost]
    own = (definition(db, partition), siblings.extras_of(db, table, partition, name), storage_options(db, partition))
    return Belongings._make((grants(db, partition), tied, unfit, *own, *storage, [column for (column,) in inexact]))


def definition(db: Database, relation: int) -> Definition:
    """A key to a partitioned table has a copy for each of its partitions. Those are left out."""
    own = f"SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = {relation:d}"
    columns, checks, keys = db.read(
        query(__package__, "columns", relation=f"{relation:d}"),
        f"{own} AND contype = 'c' ORDER BY oid",
        f"{own} AND contype = 'f' AND NOT EXISTS (SELECT FROM pg_constraint above "
        f"WHERE above.oid = pg_constraint.conparentid AND above.conrelid = {relation:d}) ORDER BY oid",
        by_index=True,
    )
    return Definition(
        [ColumnDefinition(*row) for row in columns],
        indexes(db, [relation])[relation],
        [Constraint(*row) for row in checks],
        [Constraint(*row) for row in keys],
    )


def _about(table: Table) -> dict[str, str]:
    return {"table": f"{table.oid:d}::oid", "referring": referring_to(f"{table.oid:d}")}


def conversion_obstacles(db: Database, table: Table) -> list[str]:
    statement = query(__package__, "obstacles", **_about(table), column=literal(table.column))
    return [found for (found,) in db.look_up(statement)]


def carried_over(db: Database, table: Table, first: Name) -> list[Carried]:
    names = {"first": literal(ident(first)), "parent": literal(ident(parent_name(table)))}
    statement = query(__package__, "carry_over", table=f"{table.oid:d}::oid", **names)
    return [Carried(Stage(stage), text) for stage, text in db.look_up(statement)[0][0]]


def referrers(db: Database, table: Table) -> list[Referrer]:
    keys = {(key.referrer.oid, key.name): key for key in table.incoming}
    rows = db.look_up(query(__package__, "referrers", **_about(table))) if keys else []
    return [Referrer(keys[oid, name], *facts) for oid, name, *facts in rows if (oid, name) in keys]


def materialized_views(db: Database, table: Table) -> tuple[Script, list[str]]:
    """How to drop those on the table and create them again, and what is in the way of that."""
    rows = db.look_up(query(__package__, "materialized_views", table=f"{table.oid:d}::oid"))
    before, after, obstacles = (
        [text for part, text in rows if part == wanted] for wanted in ("before", "after", "obstacle")
    )
    return Script(before, after, []), obstacles


def left_by_conversion(db: Database, table: Table) -> tuple[bool, list[Name]]:
    """Whether the table has any part of a fence, and the indexes that were built ahead."""
    schema, function = function_of(table.relation)
    ((fenced,),), built = db.read(
        f"""SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = {table.oid:d} AND starts_with(conname, '{FENCE}'))
                OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = {table.oid:d} AND starts_with(tgname, '{FENCE}'))
                OR EXISTS (SELECT FROM pg_proc WHERE proname = {literal(function)}
                           AND pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = {literal(schema)}))""",
        f"""SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid
            WHERE indrelid = {table.oid:d} AND starts_with(relname, '{NEW_KEY}') ORDER BY oid""",
        by_index=True,
    )
    return fenced, [Name(schema, name) for (name,) in built]
