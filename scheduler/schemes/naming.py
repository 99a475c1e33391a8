"""Names for new partitions: as the policy says, or else the same as Citus gives them."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from itertools import count

from scheduler.model.bounds import BEGINNING
from scheduler.model.observation import Observation
from scheduler.model.wall_clock import wall_time
from scheduler.policy.durations import Duration
from scheduler.policy.fields import Policy
from scheduler.policy.names import LONGEST_NAME, Name
from scheduler.schemes.periods import Grid

_DAY = "%Y_%m_%d"
_MINUTE = "%Y_%m_%d_%H%M"
_LONGEST_PERIOD, _LONGEST_SUFFIX = 31, 48
"""Bytes that a name may lose to a period's suffix, and to that of ids or of a table below a period."""


def with_suffix(name: str, suffix: str) -> str:
    """Shortens the name, never the suffix, to fit PostgreSQL's limit."""
    return name.encode()[: LONGEST_NAME - len(suffix.encode())].decode(errors="ignore") + suffix


def variant(name: Name, suffix: str) -> Name:
    """A name made from a partition's. The period at its end is kept, since that is what sets it apart."""
    period = re.search(r"(_p)?[0-9].{0,21}$", name.name)
    kept = period[0] if period else ""
    return Name(name.schema, with_suffix(name.name.removesuffix(kept), kept + suffix))


def _label(interval: Duration, wall: datetime) -> str:
    if interval.months == 3:
        return f"{wall.year}q{(wall.month + 2) // 3}"
    if interval.months:
        return wall.strftime("%Y" if interval.months >= 12 else "%Y_%m")
    if interval.days == 7:
        return wall.strftime("%Gw%V")
    days = interval.typical.days
    return wall.strftime("%Y" if days >= 360 else "%Y_%m" if days >= 30 else _DAY if days else _MINUTE)


@lru_cache(maxsize=1 << 12)
def _suffixes(grid: Grid, lower: datetime) -> tuple[str, ...]:
    """The period's label if it starts on the grid, then its exact start."""
    wall = wall_time(lower, grid.zone)
    exact = "_p" + wall.strftime(_MINUTE if wall.hour or wall.minute or grid.interval.milliseconds else _DAY)
    return (f"_p{_label(grid.interval, wall)}", exact) if grid.floor(lower) == lower else (exact,)


def candidates(table: str, grid: Grid, lower: datetime) -> Iterator[str]:
    """The period's own name, then ever more particular ones for when that is taken."""
    if lower == BEGINNING:
        yield from (with_suffix(table, f"_p0000_{number}") for number in count(1))
    suffixes = _suffixes(grid, lower)
    yield from (with_suffix(table, suffix) for suffix in suffixes)
    for number in count(2):
        yield with_suffix(table, f"{suffixes[-1]}_{number}")


def beginnings(policy: Policy, observed: Observation, nested: bool) -> Iterator[Name]:
    """Every name that a new table of this one can get begins with one of these."""
    table, room = observed.table.name, _LONGEST_SUFFIX if nested or policy.by_ids else _LONGEST_PERIOD
    schemas = {table.schema, *(partition.name.schema for partition in observed.copies)}
    texts = [f"{table.name}_", *([policy.name.beginning(table)] if policy.name else [])]
    for schema in schemas | {policy.partition_schema or table.schema}:
        yield from (Name(schema, text.encode()[: LONGEST_NAME - room].decode(errors="ignore")) for text in texts)


def names_for(policy: Policy, table: Name, grid: Grid, lower: datetime, upper: datetime) -> Iterator[Name]:
    """As `candidates`, but by the policy's `name` and `schema`."""
    schema, template = policy.partition_schema or table.schema, policy.name
    if not template or lower == BEGINNING:
        return (Name(schema, name) for name in candidates(table.name, grid, lower))
    start, end = lower.astimezone(grid.zone), upper.astimezone(grid.zone)
    return (Name(schema, template.name(table, start, end, f"_{number}" if number > 1 else "")) for number in count(1))
