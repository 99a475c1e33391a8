"""Instants, which are in UTC, and wall times, which have no zone."""

from datetime import UTC, datetime, timedelta, tzinfo

_SECOND = timedelta(seconds=1)


def wall_time(instant: datetime, zone: tzinfo) -> datetime:
    return instant.astimezone(zone).replace(tzinfo=None, fold=0)


def first_instant(wall: datetime, zone: tzinfo) -> datetime:
    """When the clock first shows `wall`, or jumps over it."""
    early, late = sorted(wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if wall_time(early, zone) == wall:
        return early
    early = early.replace(microsecond=0)
    while late - early > _SECOND:
        middle = early + max((late - early) // _SECOND // 2, 1) * _SECOND
        early, late = (middle, late) if wall_time(middle, zone) < wall else (early, middle)
    return early + _SECOND


def last_instant(instant: datetime, zone: tzinfo) -> datetime:
    """The second time the clock shows what it shows at `instant`, on a night when it goes back."""
    return instant.astimezone(zone).replace(fold=1).astimezone(UTC)
