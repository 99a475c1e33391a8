"""Names and values as SQL. Nothing from outside enters a statement but through these."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, lru_cache
from importlib.resources import files
from typing import TypeVar

from psycopg import sql
from psycopg.adapt import Transformer

from scheduler.model.bounds import BEGINNING, END
from scheduler.policy.names import Name

T = TypeVar("T")
_FOR_TEXT = Transformer()
"""Without one, psycopg sets up its adapters anew for each value."""


@lru_cache(maxsize=1 << 12)
def ident(name: Name | str) -> str:
    return (sql.Identifier(*name) if isinstance(name, Name) else sql.Identifier(name)).as_string()


def idents(names: list[str]) -> str:
    return ", ".join(map(ident, names))


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, datetime):
        value = stamp(value)
    return _text_literal(value) if isinstance(value, str) else sql.Literal(value).as_string().strip()


@lru_cache(maxsize=1 << 12)
def _text_literal(text: str) -> str:
    """The same bounds and conditions come up for table after table."""
    return sql.Literal(text).as_bytes(_FOR_TEXT).decode().strip()


def block(statement: str) -> str:
    """SQL as a string inside other SQL. Between dollar signs it stays readable, however deeply it is nested."""
    tag, number = "$sql$", 0
    while (statement + tag).index(tag) < len(statement):
        number += 1
        tag = f"$sql{number}$"
    return f"{tag}{statement}{tag}"


def do(body: str, declare: str = "") -> str:
    """PL/pgSQL as one statement."""
    return "DO " + block(f"DECLARE {declare}; BEGIN {body}; END" if declare else f"BEGIN {body}; END")


def each_of(array: str) -> str:
    """Runs each statement of an array of text, as one statement."""
    return do(f"FOREACH statement IN ARRAY {array} LOOP EXECUTE statement; END LOOP", "statement text")


def only_if(condition: str, statement: str) -> str:
    return do(f"IF {condition} THEN EXECUTE {block(statement)}; END IF")


def in_batches(items: Sequence[T], size: int = 50) -> list[Sequence[T]]:
    """For transactions of their own. Each table takes slots in the server's shared lock table until the commit."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def set_local(name: str, value: object) -> str:
    return f"SET LOCAL {name} = {literal(str(value))}"


def milliseconds(seconds: float) -> str:
    return f"{max(seconds * 1000, 1):.0f}ms"


@lru_cache(maxsize=1 << 12)
def stamp(instant: datetime) -> str:
    return "-infinity" if instant == BEGINNING else "infinity" if instant == END else instant.isoformat()


def oids(numbers: Iterable[int]) -> str:
    return "'{" + ",".join(f"{number:d}" for number in numbers) + "}'::oid[]"


def regclass(name: Name) -> str:
    return f"{literal(ident(name))}::regclass"


@cache
def _source(package: str, name: str) -> str:
    return (files(package) / "sql" / f"{name}.sql").read_text("utf-8")


def query(package: str | None, name: str, **parts: str) -> str:
    """A statement from the package's `sql` folder. Each part is SQL already."""
    return _source(package or "", name).format(**parts)
