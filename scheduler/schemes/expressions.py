"""What a key that is an expression does to a row's time: the zone that it reads it in, and how it rounds it.

Only known steps are followed. Any other could give a row a key from before its time, and so expire it too soon.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from scheduler.model.bounds import BEGINNING, END
from scheduler.policy.durations import Duration
from scheduler.policy.times import parse_zone
from scheduler.schemes.periods import Grid

_COLUMN = r'(?:\w+|"(?:[^"]|"")+")'
_NUMBER = rf"\(*{_COLUMN}\)?(?:::[a-z ]+)?(?: / \(?'?1(?:000)+(?:\.0)?'?\)?(?:::[a-z ]+)?)?\)*(?:::double precision)?"
_SOURCE = re.compile(
    rf"{_COLUMN}|COALESCE\({_COLUMN}(?:, {_COLUMN})+\)|to_timestamp\({_NUMBER}\)|uuid_extract_timestamp\({_COLUMN}\)"
)
_INNER, _ZONE, _UNIT = "(?P<inner>.+)", "'(?P<zone>[^']*)'::text", r"'(?P<unit>\w+)'::text"
_STEPS = [
    (re.compile(pattern, re.DOTALL), unit)
    for pattern, unit in (
        (rf"\({_INNER} AT TIME ZONE {_ZONE}\)", None),
        (rf"timezone\({_ZONE}, {_INNER}\)", None),
        (rf"date_trunc\({_UNIT}, {_INNER}, {_ZONE}\)", None),
        (rf"date_trunc\({_UNIT}, {_INNER}\)", None),
        (rf"\({_INNER}\)::(?:date|timestamp without time zone)", "day"),  # The second is a cast from a date.
        (rf"date\({_INNER}\)", "day"),
    )
]
_UTC = re.compile(r"z|zulu|(utc|gmt)?[+-]?0+(:00)*", re.IGNORECASE)
_ABBREVIATIONS = ("CET", "EET", "MET", "WET")
"""PostgreSQL reads these without the summer time that the IANA zones of the same names have."""
_UNITS = {
    "millis": Duration(milliseconds=1),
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


class Reading(NamedTuple):
    zone: tzinfo | None
    """The one that the policy must have."""
    units: list[Duration]
    """Each that it rounds down to."""


def read(expression: str, yields_wall_time: bool) -> Reading:
    """From the outside in. Raises `ValueError` for an expression that periods cannot follow."""
    zones, units, rest = [], [], expression
    while not _SOURCE.fullmatch(rest):
        rest, zone, unit = _outermost(rest)
        if unit:
            units.append(_unit(unit))
        # A zone that is put straight on a column's wall time says whose clock that is, whatever the policy's.
        if zone is not None and (unit or yields_wall_time or not _SOURCE.fullmatch(rest)):
            zones.append(_zone(zone))
        if not unit:
            yields_wall_time = not yields_wall_time
    if other := next((zone for zone in zones if not same_clock(zone, zones[0])), None):
        raise ValueError(f"it reads the time in both {other} and {zones[0]}.")
    return Reading(zones[0] if zones else None, units)


def _outermost(expression: str) -> tuple[str, str | None, str | None]:
    """What the last step is applied to, its zone and its unit."""
    for pattern, unit in _STEPS:
        if found := pattern.fullmatch(expression):
            return found["inner"], found.groupdict().get("zone"), found.groupdict().get("unit", unit)
    raise ValueError(
        f"{expression} may shift or round a row's time. A key can use AT TIME ZONE with a zone's name, date_trunc "
        "and a cast to date."
    )


def _zone(name: str) -> tzinfo:
    if name.upper() in _ABBREVIATIONS:
        raise ValueError(f"{name} has no summer time in PostgreSQL, unlike the zone of that name.")
    return parse_zone("UTC" if _UTC.fullmatch(name) else name)


def _unit(name: str) -> Duration:
    if known := next((length for start, length in _UNITS.items() if name.lower().startswith(start)), None):
        return known
    raise ValueError(f"it rounds to {name}, which periods cannot follow.")


def same_clock(one: tzinfo, other: tzinfo) -> bool:
    moments = [datetime(year, month, 15, tzinfo=UTC) for year in range(2000, 2040) for month in (1, 4, 7, 10)]
    return one == other or all(at.astimezone(one).utcoffset() == at.astimezone(other).utcoffset() for at in moments)


def off_the_unit(unit: Duration, zone: tzinfo, edges: Iterable[datetime]) -> datetime | None:
    """A bound inside a unit. The partition below it has rows from after its end, which would expire too soon."""
    if unit.seconds < 60:
        return None
    grid = Grid(unit, zone, wall_keys=True)
    return next((edge for edge in edges if edge not in (BEGINNING, END) and grid.floor(edge) != edge), None)
