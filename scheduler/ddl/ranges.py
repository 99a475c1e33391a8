"""A range of keys as SQL, worded so that PostgreSQL can prove a partition's bounds from it."""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

from scheduler.ddl.quoting import ident, literal
from scheduler.model.bounds import Range
from scheduler.model.observation import Observation
from scheduler.model.tree import Partition, Table
from scheduler.schemes.time_ranges import covered

_OPEN = ("MINVALUE", "MAXVALUE")


def key_column(table: Table) -> str:
    return f"({table.expression})" if table.expression else ident(table.column or "")


@lru_cache(maxsize=1 << 12)
def bound_clause(lower: str, upper: str) -> str:
    low, high = (value if value in _OPEN else literal(value) for value in (lower, upper))
    return f"FOR VALUES FROM ({low}) TO ({high})"


def _tests(column: str, tests: list[tuple[str, str]]) -> list[str]:
    return [f"{column} {test} {literal(value)}" for test, value in tests if value not in _OPEN]


def between(column: str, lower: str, upper: str) -> str:
    return "(" + " AND ".join([f"{column} IS NOT NULL", *_tests(column, [(">=", lower), ("<", upper)])]) + ")"


@lru_cache(maxsize=1 << 12)
def outside(column: str, lower: str, upper: str) -> str:
    return "(" + " OR ".join([f"{column} IS NULL", *_tests(column, [("<", lower), (">=", upper)])]) + ")"


def in_any(column: str, ranges: Iterable[tuple[str, str]]) -> str:
    return "(" + (" OR ".join(between(column, lower, upper) for lower, upper in ranges) or "false") + ")"


def belongs_in(observed: Observation, partition: Partition) -> str:
    column = key_column(observed.table)
    if partition.is_default:
        return f"NOT {in_any(column, covered(observed))}"
    return between(column, *partition.bound.values)


def unheld(observed: Observation, held: Iterable[Range], now: datetime) -> str:
    """True of a past row that is in none of `held`. An end that the key cannot express is left open."""
    key, column, tests = observed.key, key_column(observed.table), []
    for lower, upper in held:
        if lower > now or upper <= key.lowest:
            continue
        sides = [f"{column} < {literal(key.encode(lower))}"] if lower > key.lowest else []
        if upper <= now:  # Encoding rounds down, and then the last value is still inside.
            value = key.encode(upper)
            sides.append(f"{column} {'>=' if key.decode(value) >= upper else '>'} {literal(value)}")
        tests.append("(" + (" OR ".join(sides) or "false") + ")")
    return " AND ".join(tests) or "true"


def misplaced(observed: Observation, partition: Partition) -> str:
    """True of a row that should not be in this partition."""
    return f"NOT {belongs_in(observed, partition)}"
