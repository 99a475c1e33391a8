"""Reads pg_partman's settings, versions 4 and 5."""

from collections.abc import Iterable
from typing import Any

from scheduler.db.connection import Database
from scheduler.ddl.quoting import ident, literal
from scheduler.errors import Rejected
from scheduler.model.tree import Table
from scheduler.policy.names import LONGEST_NAME, Name


def configured_name(name: Name) -> str:
    """pg_partman stores the two parts without quotes."""
    return f"{name.schema}.{name.name}"


def settings(db: Database, schema: str) -> dict[str, dict[str, Any]]:
    """Each row of `part_config`, whatever its columns, by table."""
    rows = db.rows(
        f"""SELECT to_jsonb(c) || jsonb_build_object('sub_partitioned', EXISTS (
                SELECT FROM {ident(Name(schema, "part_config_sub"))} WHERE sub_parent = c.parent_table))
            FROM {ident(Name(schema, "part_config"))} c"""
    )
    return {row["parent_table"]: row for (row,) in rows}


def mark_maintained(db: Database, schema: str, tables: Iterable[Table]) -> None:
    try:
        active = {name for name, row in settings(db, schema).items() if row["automatic_maintenance"] != "off"}
        maintained = [table for table in tables if configured_name(table.name) in active]
    except Rejected:
        # A role that may not read the settings still sees the template that pg_partman keeps for each table.
        namespace = f"(SELECT oid FROM pg_namespace WHERE nspname = {literal(schema)})"
        templates = {name for (name,) in db.rows(f"SELECT relname FROM pg_class WHERE relnamespace = {namespace}")}
        maintained = [t for t in tables if f"template_{'_'.join(t.name)}"[:LONGEST_NAME] in templates]
    for table in maintained:
        table.partman = schema


def handover(table: Table, role: str) -> str:
    schema = table.partman or ""
    config = Name(schema, "part_config")
    return (
        f"UPDATE {config} SET automatic_maintenance = 'off' "
        f"WHERE parent_table = {literal(configured_name(table.name))}; "
        f"GRANT USAGE ON SCHEMA {ident(schema)} TO {ident(role)}; GRANT SELECT ON {config}, {config}_sub "
        f"TO {ident(role)};"
    )
