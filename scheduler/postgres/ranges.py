"""A range of keys as SQL, worded so that PostgreSQL can prove a partition's bounds from it."""

from scheduler.planning.snapshot import Table
from scheduler.postgres.quoting import ident, literal

_OPEN = ("MINVALUE", "MAXVALUE")


def key_column(table: Table) -> str:
    return ident(table.column or "")


def bound_clause(lower: str, upper: str) -> str:
    low, high = (value if value in _OPEN else literal(value) for value in (lower, upper))
    return f"FOR VALUES FROM ({low}) TO ({high})"


def _tests(table: Table, row: str, tests: list[tuple[str, str]]) -> list[str]:
    return [f"{row}{key_column(table)} {test} {literal(value)}" for test, value in tests if value not in _OPEN]


def between(table: Table, lower: str, upper: str, row: str = "") -> str:
    tests = _tests(table, row, [(">=", lower), ("<", upper)])
    return "(" + " AND ".join([f"{row}{key_column(table)} IS NOT NULL", *tests]) + ")"


def outside(table: Table, lower: str, upper: str, row: str = "") -> str:
    tests = _tests(table, row, [("<", lower), (">=", upper)])
    return "(" + " OR ".join([f"{row}{key_column(table)} IS NULL", *tests]) + ")"
