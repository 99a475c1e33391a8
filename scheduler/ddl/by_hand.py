"""SQL that a person runs before and after a conversion, for what cannot be carried over within `max_pause`."""

from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

from scheduler.ddl.conversion import list_ends
from scheduler.ddl.quoting import ident, literal
from scheduler.model.tree import ForeignKey, Table
from scheduler.schemes.naming import with_suffix


class Script(NamedTuple):
    before: list[str]
    after: list[str]
    notes: list[str]
    """What running it means for the application."""


class Referrer(NamedTuple):
    key: ForeignKey
    partitioned: bool
    validated: bool
    enforced: bool
    comment: str | None
    taken: list[str]
    """The names of its table's columns and constraints."""


def script(table: Table, referrers: Sequence[Referrer], views: Script) -> Script:
    before, after, notes = [*views.before], list[str](), [*views.notes]
    taken = {name for referrer in referrers for name in referrer.taken}
    for referrer in referrers:
        key = referrer.key
        before.append(f"ALTER TABLE {ident(key.referrer.name)} DROP CONSTRAINT {ident(key.name)}")
        definition = key.definition.removesuffix(" NOT VALID")
        if table.column not in key.target_columns:
            column = ident(_free_name(key.columns[-1], f"_{table.column}", taken))
            after += _add_column(table, referrer, column, ident(_free_name(key.name, "_has_time", taken)))
            definition = _with_time(table, key, column, definition)
            notes.append(
                f"{key.referrer.name} gains the column {column}. From then on, whoever writes a row that refers to "
                f"{table.name} must set it to that row's {ident(table.column or '')}."
            )
        after += _add_key(table, referrer, definition)
    if referrers:
        notes.append(
            "In between, the foreign keys neither check nor cascade. "
            "Afterwards, a partition does not expire while a row refers to it."
        )
    return Script(before, [*after, *views.after], notes)


def _free_name(stem: str, suffix: str, taken: set[str]) -> str:
    suffix = suffix.encode()[:40].decode(errors="ignore")
    names = (with_suffix(stem, f"{suffix}{number}") for number in chain([""], count(2)))
    taken.add(name := next(name for name in names if name not in taken))
    return name


def _add_column(table: Table, referrer: Referrer, column: str, check: str) -> list[str]:
    """A foreign key passes any row with a NULL in it, so a CHECK demands the time wherever the old key applied."""
    key, alter = referrer.key, f"ALTER TABLE {ident(referrer.key.referrer.name)}"
    pairs = zip(key.columns, key.target_columns, strict=True)
    matching = " AND ".join(f"referring.{ident(own)} = target.{ident(other)}" for own, other in pairs)
    fill = (
        f"UPDATE {ident(key.referrer.name)} referring SET {column} = target.{ident(table.column or '')} "
        f"FROM {ident(table.name)} target WHERE {matching} AND referring.{column} IS NULL"
    )
    statements = [f"{alter} ADD COLUMN {column} {table.declared_type}", fill]
    if referrer.enforced:
        unchecked = " OR ".join(f"{ident(own)} IS NULL" for own in key.columns)
        # The second fill is for the rows that were written during the first.
        statements += [f"{alter} ADD CONSTRAINT {check} CHECK ({column} IS NOT NULL OR {unchecked}) NOT VALID", fill]
    return [*statements, f"{alter} VALIDATE CONSTRAINT {check}"] if referrer.validated else statements


def _with_time(table: Table, key: ForeignKey, column: str, definition: str) -> str:
    own, target = (", ".join(map(ident, names)) for names in (key.columns, key.target_columns))
    rest = definition[list_ends(definition)[1] + 1 :]
    return f"FOREIGN KEY ({own}, {column}) REFERENCES {ident(table.name)} ({target}, {ident(table.column or '')}){rest}"


def _add_key(table: Table, referrer: Referrer, definition: str) -> list[str]:
    """Validating apart blocks no writer. Before PostgreSQL 18, a partitioned table's key cannot be NOT VALID."""
    key, name = referrer.key, ident(referrer.key.name)
    alter = f"ALTER TABLE {ident(key.referrer.name)}"
    at_once = not referrer.enforced or referrer.partitioned or key.referrer.oid == table.oid
    statements = [f"{alter} ADD CONSTRAINT {name} {definition}{'' if at_once else ' NOT VALID'}"]
    if referrer.validated and not at_once:
        statements.append(f"{alter} VALIDATE CONSTRAINT {name}")
    if referrer.comment:
        statements.append(f"COMMENT ON CONSTRAINT {name} ON {ident(key.referrer.name)} IS {literal(referrer.comment)}")
    return statements
