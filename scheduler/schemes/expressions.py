"""What a key that is an expression does to a row's time: the zone that it reads it in, and how it rounds it."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

from scheduler.model.bounds import BEGINNING, END
from scheduler.policy.durations import Duration
from scheduler.policy.times import parse_zone
from scheduler.schemes.periods import Grid

_ZONE = re.compile(r"AT TIME ZONE '([^']*)'|\btimezone\('([^']*)'|\bdate_trunc\('[^']*'::text, .*, '([^']*)'::text\)")
_ROUNDING = re.compile(r"\bdate_trunc\('(\w+)'|\bdate_bin\('([^']*)'|(::date\b|\bdate\()")
_UNITS = {
    "mil": Duration(milliseconds=1),
    "mic": Duration(milliseconds=1),
    "s": Duration(milliseconds=1000),
    "min": Duration(milliseconds=60_000),
    "h": Duration(milliseconds=3_600_000),
    "day": Duration(days=1),
    "w": Duration(days=7),
    "mon": Duration(months=1),
    "q": Duration(months=3),
    "y": Duration(months=12),
}


def zone_in(expression: str) -> tzinfo | None:
    """Raises `ValueError` for a zone that has no IANA name."""
    names = [next(filter(None, found), "") for found in _ZONE.findall(expression)]
    return parse_zone(names[-1]) if names else None


def same_clock(one: tzinfo, other: tzinfo) -> bool:
    moments = [datetime(year, month, 15, tzinfo=UTC) for year in range(2000, 2040) for month in (1, 4, 7, 10)]
    return one == other or all(at.astimezone(one).utcoffset() == at.astimezone(other).utcoffset() for at in moments)


def roundings(expression: str) -> list[Duration]:
    """Each unit that it rounds down to. Raises `ValueError` for one that periods cannot follow."""
    found = []
    for unit, stride, to_date in _ROUNDING.findall(expression):
        word = "day" if to_date else unit.lower()
        known = next((length for start, length in _UNITS.items() if word.startswith(start)), None)
        if not known or word.startswith("millen"):
            raise ValueError(f"it rounds to {unit or stride}, which periods cannot follow")
        found.append(known)
    return found


def off_the_unit(unit: Duration, zone: tzinfo, edges: Iterable[datetime]) -> datetime | None:
    """A bound inside a unit. The partition below it has rows from after its end, which would expire too soon."""
    if unit.seconds < 60:
        return None
    grid = Grid(unit, zone, wall_keys=True)
    return next((edge for edge in edges if edge not in (BEGINNING, END) and grid.floor(edge) != edge), None)
