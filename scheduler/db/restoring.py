"""What only `restore` asks of the catalog."""

from dataclasses import replace

from scheduler.db import blueprints
from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal
from scheduler.model.definitions import Constraint, Definition
from scheduler.model.observation import Server


def definition(db: Database, relation: int) -> Definition:
    """A NOT NULL that is NOT VALID, as PostgreSQL 18 allows, counts as a check here, since old rows may break it."""
    found = blueprints.definition(db, relation)
    unproven = db.look_up(
        f"""SELECT attname, conname, pg_get_constraintdef(k.oid) FROM pg_constraint k
            JOIN pg_attribute ON (attrelid, attnum) = (conrelid, conkey[1])
            WHERE conrelid = {relation:d} AND contype = 'n' AND NOT convalidated ORDER BY k.oid"""
    )
    nullable = {column for column, _, _ in unproven}
    columns = [column._replace(not_null=False) if column.name in nullable else column for column in found.columns]
    return replace(found, columns=columns, checks=[*found.checks, *(Constraint(*row[1:]) for row in unproven)])


def publishing_new_tables(db: Database, server: Server, schema: str) -> list[str]:
    """The publications that a new table in this schema would be part of."""
    if server.version < 150000:
        return server.publications_of_all_tables
    of_schema = db.look_up(
        f"""SELECT quote_ident(pubname) FROM pg_publication_namespace JOIN pg_publication p ON p.oid = pnpubid
            JOIN pg_namespace n ON n.oid = pnnspid WHERE nspname = {literal(schema)} ORDER BY 1"""
    )
    return [*server.publications_of_all_tables, *(name for (name,) in of_schema)]


def has_schema(db: Database, name: str) -> bool:
    return bool(db.look_up(f"SELECT 1 FROM pg_namespace WHERE nspname = {literal(name)}"))
