"""What the catalog says of the types that an archive has, or is to have."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from scheduler.db.connection import Database
from scheduler.db.settings import USERS_PATH, in_one_block
from scheduler.ddl.quoting import ident, literal
from scheduler.errors import Rejected

_TYPE_NAME = re.compile(r'(?:"(?:[^"\0]|"")+"|[\w .\[\]]|\([\w ,.]*(?:,-\d+)?\))+')
"""All that `format_type` writes. It leaves out comments, which `to_regtype` would let through."""


def _below_domains(start: str) -> str:
    """A subquery for `oid` and `modifier` of the type that is no domain. `start` gives those two of any type."""
    return f"""(
        WITH RECURSIVE chain (oid, modifier) AS (
            SELECT {start}
            UNION ALL
            SELECT typbasetype, typtypmod FROM chain, LATERAL (SELECT * FROM pg_type WHERE oid = chain.oid OFFSET 0) t
            WHERE typtype = 'd')
        SELECT * FROM chain WHERE (SELECT typtype FROM pg_type WHERE oid = chain.oid) <> 'd')"""


def base_types(db: Database, table: int) -> dict[str, str]:
    """Of each column, by name. Use inside a transaction."""
    statement = f"""
        SELECT attname, format_type(base.oid, base.modifier)
        FROM pg_attribute, LATERAL {_below_domains("atttypid, atttypmod")} base
        WHERE attrelid = {table:d} AND attnum > 0 AND NOT attisdropped"""
    return dict(db.send([statement])[0])


class Known(NamedTuple):
    """A type that a manifest names. Its fields are safe to use as SQL."""

    declared: str
    """The type itself, or text if the database no longer has it."""
    lenient: str
    """One that takes the stored values even if a domain or an enum has been changed since."""
    base: str | None = None
    """What it is now, below any domains."""


def known(db: Database, names: Iterable[str]) -> dict[str, Known]:
    return {name: _look_up(db, name) or Known("text", "text") for name in dict.fromkeys(names)}


def _look_up(db: Database, name: str) -> Known | None:
    if not _TYPE_NAME.fullmatch(name):
        return None
    statement = f"""
        SELECT CASE WHEN 'e' IN (own.typtype, element.typtype) OR element.typtype = 'd' THEN 'text'
                    ELSE format_type(base.oid, base.modifier) END, format_type(base.oid, base.modifier)
        FROM {_below_domains(f"to_regtype({literal(name)})::oid, -1")} base
        JOIN pg_type own ON own.oid = base.oid LEFT JOIN pg_type element ON element.oid = own.typelem"""
    try:
        found = db.look_up(statement)
    except Rejected as refusal:
        if refusal.sqlstate[:2] not in ("42", "0A", "22"):  # Before 16, to_regtype raises for what is no type name.
            raise
        return None
    return Known(name, *found[0]) if found else None


def of_expression(db: Database, expression: str, columns: Mapping[str, str]) -> str:
    """Its type, over columns of these types. It is not evaluated.

    In a WHERE, PostgreSQL refuses whatever would give more or fewer rows than one for each.
    """
    row = ", ".join(f"NULL::{type} AS {ident(name)}" for name, type in columns.items())
    none = f"SELECT {expression} FROM (SELECT {row}) archive WHERE false AND {expression} IS NULL"
    noting = f"SELECT set_config('lifecycle.type', format_type(pg_typeof(({none})), -1), true)"
    return str(db.read(in_one_block([*USERS_PATH, noting]), "SELECT current_setting('lifecycle.type')")[1][0][0])
