"""Works out a table's key encoding, time zone and interval from its real bounds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import cache
from itertools import chain, pairwise, takewhile
from zoneinfo import ZoneInfo, available_timezones

from scheduler.model.bounds import split_bound
from scheduler.model.encodings import ENCODINGS_OF, Key
from scheduler.model.wall_clock import wall_time
from scheduler.policy.durations import Duration
from scheduler.schemes.layout import fitting_encodings
from scheduler.schemes.periods import Grid, width_of

Period = tuple[datetime, datetime]

# Many zones fit the same bounds. These are tried first, as the likeliest.
_COMMON = (
    *("UTC", "Europe/Berlin", "Europe/London", "America/New_York", "America/Chicago", "America/Denver"),
    *("America/Los_Angeles", "Asia/Kolkata", "Asia/Shanghai", "Asia/Tokyo", "Australia/Sydney"),
    *("America/Sao_Paulo", "Europe/Helsinki", "Europe/Moscow", "Asia/Dubai", "Pacific/Auckland"),
)
_EVIDENCE = 400


def encoding_of(kind: str, bounds: list[str]) -> str | None:
    """The one in which the bounds read as round times, if any."""
    if kind not in ENCODINGS_OF:
        return None
    ends = [split_bound(bound) for bound in bounds]
    for encoding in fitting_encodings(kind, ends):
        key = Key(kind, UTC, encoding)
        dated = [(value, at) for pair in ends for value in pair if 1990 <= (at := key.decode(value)).year < 2200]
        # Ranges of plain ids can pass for dates, but seldom for whole minutes or real days near today.
        on_time = sum(
            key.encode(at) == value if key.holds_days else not (at.second or at.microsecond) for value, at in dated
        )
        if dated and 2 * on_time > len(dated) and max(at for _, at in dated).year > 2005:
            return encoding
    return None


def as_meant(periods: list[Period]) -> tuple[Period, ...]:
    """People take an upper bound for inclusive, and write the last day or the last second. This closes those holes."""
    holes = {later[0] - earlier[1] for earlier, later in pairwise(periods[-4:])}
    narrowest = min((upper - lower for lower, upper in periods[-4:]), default=timedelta())
    if not holes or not all(timedelta() < hole <= min(timedelta(hours=25), narrowest / 5) for hole in holes):
        return tuple(periods)
    closed = [(a[0], b[0] if b[0] - a[1] <= max(holes) else a[1]) for a, b in pairwise(periods)]
    lower, upper = periods[-1]
    return (*closed, (lower, upper + (lower - periods[-2][1])))


def confirms_time(periods: tuple[Period, ...], now: datetime) -> bool:
    """Whether ranges of numbers are surely times: they span today, and the newest follow a clock or a calendar."""
    if not periods or not periods[0][0] <= now < periods[-1][1]:
        return False
    zone = zone_of(periods)
    for lower, upper in periods[-3:]:
        is_short = upper - lower < timedelta(hours=22)
        if not _is_round((lower, upper), zone) or (is_short and timedelta(days=1) % (upper - lower)):
            return False
    return True


def _zones() -> Iterator[ZoneInfo]:
    yield from map(ZoneInfo, _COMMON)
    yield from map(ZoneInfo, sorted(name for name in available_timezones() if "/" in name))


def _is_round(period: Period, zone: tzinfo) -> bool:
    lower, upper = (wall_time(bound, zone) for bound in period)
    if period[1] - period[0] >= timedelta(hours=22):
        # Where the clock skips midnight, the day starts at one.
        return all(
            wall_time(bound - timedelta(seconds=1), zone).date() != wall_time(bound, zone).date() for bound in period
        )
    return upper <= lower or (lower - datetime.combine(lower, time())) % (upper - lower) == timedelta()


def _is_hours_in(period: Period, zone: tzinfo) -> bool:
    """Periods shorter than a day may start on any hour."""
    width = width_of(period, zone)
    return width.typical < timedelta(days=1) and Grid(width, zone).following(*period).is_period(*period)


@cache
def zone_of(periods: tuple[Period, ...], likeliest: ZoneInfo | None = None) -> ZoneInfo:
    """The zone in which the longest run of the newest periods falls on round times."""
    if likeliest and _is_hours_in(periods[-1], likeliest):
        return likeliest
    newest = periods[: -_EVIDENCE - 1 : -1]
    best, most = ZoneInfo("UTC"), 0
    for zone in chain([likeliest] if likeliest else [], _zones()):
        fitting = sum(1 for _ in takewhile(lambda period: _is_round(period, zone), newest))  # noqa: B023
        if fitting > most:
            best, most = zone, fitting
        if most == len(newest):
            break
    return best


def interval_of(periods: tuple[Period, ...], zone: tzinfo) -> Duration:
    """The commonest of the three newest widths, so that one odd partition does not decide."""
    return Counter(width_of(period, zone) for period in periods[:-4:-1]).most_common(1)[0][0]


def in_whole_units(interval: Duration, units: Sequence[Duration]) -> Duration:
    """The interval, or else the widest of the units that a key is rounded to, if it is no multiple of that."""
    if not (unit := max(units, key=lambda one: one.typical, default=None)):
        return interval
    if unit.months:
        fits = bool(interval.months) and interval.months % unit.months == 0
    else:
        fits = unit.days <= 1 if interval.months else not interval.typical % unit.typical
    return interval if fits else unit
