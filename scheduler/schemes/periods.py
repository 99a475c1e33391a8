"""The grid that periods sit on. Every instant here is in UTC; wall times have no zone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import lru_cache

from scheduler.model.bounds import BEGINNING, END
from scheduler.model.wall_clock import first_instant, wall_time
from scheduler.policy.durations import Duration, parse_duration

_ORIGIN = datetime(2001, 1, 1)  # A Monday that starts a year.
_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class Grid:
    interval: Duration
    zone: tzinfo
    wall_keys: bool = False
    """The key holds wall-clock time, and so cannot tell the two halves of a repeated hour apart."""
    origin: datetime = _ORIGIN

    def _wall(self, index: int) -> datetime:
        if self.interval.months:
            year, month = divmod(self.origin.year * 12 + self.origin.month - 1 + index * self.interval.months, 12)
            return datetime(year, month + 1, 1)
        return self.origin + index * self.interval.typical

    def _index(self, wall: datetime) -> int:
        if self.interval.months:
            return ((wall.year - self.origin.year) * 12 + wall.month - self.origin.month) // self.interval.months
        return (wall - self.origin) // self.interval.typical

    def next(self, instant: datetime) -> datetime:
        """The first bound after `instant`."""
        return _next(self, instant)

    def floor(self, instant: datetime) -> datetime:
        """The last bound at or before `instant`."""
        return _floor(self, instant)

    def split(self, lower: datetime, upper: datetime) -> Iterator[tuple[datetime, datetime]]:
        """Periods that cover a range exactly. The first and the last are short if its ends are off the grid."""
        while lower < upper:
            following = min(self.next(lower), upper)
            yield lower, following
            lower = following

    def is_period(self, lower: datetime, upper: datetime) -> bool:
        return self.floor(lower) == lower and self.next(lower) == upper

    def following(self, lower: datetime, upper: datetime) -> "Grid":
        """The grid in step with a partition that is one interval wide and starts on a whole unit.

        So quarters that start in February, or five-day periods that Citus began on any day, carry on.
        """
        if lower == BEGINNING or upper == END:
            return self
        start = wall_time(lower, self.zone)
        if self.interval.milliseconds:
            whole = self.interval.typical > _HOUR and start.time() == time(start.hour)
        else:
            whole = start.time() == time() and (start.day == 1 or not self.interval.months)
        if not whole or self._wall(self._index(start)) == start:
            return self
        shifted = replace(self, origin=start)
        return shifted if shifted.is_period(lower, upper) else self


def width_of(period: tuple[datetime, datetime], zone: tzinfo) -> Duration:
    """The interval that it was most likely made with."""
    lower, upper = (wall_time(bound, zone) for bound in period)
    if period[1] - period[0] < timedelta(hours=22):
        return Duration(milliseconds=max(round((period[1] - period[0]).total_seconds() / 60), 1) * 60_000)
    days = round((upper - lower) / timedelta(days=1))
    if days >= 28 and (lower.day == upper.day or min(lower.day, upper.day) >= 28) and (days > 28 or lower.day == 1):
        return Duration(months=round(days / 30.44))
    if days % 7 == 0:
        return parse_duration(f"{days // 7} weeks")
    hours = round((upper - lower) / timedelta(hours=1))
    return Duration(days=days) if abs(hours - 24 * days) <= 1 else Duration(milliseconds=hours * 3_600_000)


@lru_cache(maxsize=1 << 15)  # Tables with the same policy ask the same questions.
def _floor(grid: Grid, instant: datetime) -> datetime:
    bound = first_instant(grid._wall(grid._index(wall_time(instant, grid.zone))), grid.zone)
    while (following := grid.next(bound)) <= instant:
        bound = following
    return bound


@lru_cache(maxsize=1 << 15)
def _next(grid: Grid, instant: datetime) -> datetime:
    index = grid._index(wall_time(instant, grid.zone)) + 1
    while (bound := first_instant(grid._wall(index), grid.zone)) <= instant:
        index += 1
    if grid.interval.typical <= _HOUR and not grid.wall_keys:
        # An hour that the clock repeats has periods of its own.
        offset = bound.astimezone(grid.zone).utcoffset() or timedelta()
        repeat = (grid._wall(grid._index((instant + offset).replace(tzinfo=None)) + 1) - offset).replace(tzinfo=UTC)
        if repeat.astimezone(grid.zone).utcoffset() == offset:
            return min(bound, repeat)
    return bound
