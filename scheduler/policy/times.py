"""Time zones, dates and daily windows as people write them."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones


@cache
def parse_zone(written: str) -> ZoneInfo:
    name = written.strip()
    if name.upper() == "UTC":
        return ZoneInfo("UTC")
    known = {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
    if name.lower() in known:
        return ZoneInfo(known[name.lower()])
    near = get_close_matches(name.lower(), known, 1) or [zone for zone in known if name.lower() in zone]
    raise ValueError(f'"{name}" is not an IANA time zone. Did you mean "{known[near[0]] if near else "UTC"}"?')


def parse_moment(written: str) -> datetime:
    """A date or a time in ISO 8601, without a zone unless one was written."""
    text = re.sub(r"^(\d{4})[/.](\d\d)[/.](\d\d)", r"\1-\2-\3", written.strip().upper())
    text = re.sub(r"\s*UTC$", "Z", text)
    try:
        found = datetime.fromisoformat(text + "-01" if re.fullmatch(r"\d{4}-\d\d", text) else text)
    except ValueError:
        raise ValueError(f'"{written}" is not a date. Write 2027-01-31 or 2027-01-31T09:00Z.') from None
    if not 1900 <= found.year <= 3000:
        raise ValueError(f'"{written}" is not between the years 1900 and 3000.')
    return found


def parse_epoch(written: str) -> datetime:
    """A time, in UTC unless it has a zone. Or milliseconds since 1970, as generators of ids are configured."""
    unix = datetime(1970, 1, 1, tzinfo=UTC)
    if re.fullmatch(r"0|[0-9]{12,13}", written):
        return unix + timedelta(milliseconds=int(written))
    try:
        return in_zone(parse_moment(written), UTC)
    except ValueError:
        raise ValueError(f'"{written}" is not a date. Write 2015-01-01, or milliseconds: 1420070400000.') from None


def in_zone(found: datetime, zone: tzinfo) -> datetime:
    return (found if found.tzinfo else found.replace(tzinfo=zone)).astimezone(UTC)


@dataclass(frozen=True)
class Window:
    """Daily hours on the policy's wall clock. They may run past midnight."""

    opens: time
    closes: time

    @classmethod
    def parse(cls, written: str) -> "Window":
        clock = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)(?::00)?"
        found = re.fullmatch(rf"\s*{clock}\s*(?:[-\u2013\u2014]|to)\s*{clock}\s*", written)
        if not found:
            raise ValueError(f'"{written}" is not a window. Write daily hours such as "01:00-05:00".')
        window = cls(time(int(found[1]) % 24, int(found[2])), time(int(found[3]) % 24, int(found[4])))
        if window.opens == window.closes:
            raise ValueError(f'"{written}" opens when it closes. Leave the key out to mean always.')
        return window

    def is_open(self, instant: datetime, zone: tzinfo) -> bool:
        clock = instant.astimezone(zone).time()
        if self.opens < self.closes:
            return self.opens <= clock < self.closes
        return clock >= self.opens or clock < self.closes

    def next_open(self, instant: datetime, zone: tzinfo) -> datetime:
        if self.is_open(instant, zone):
            return instant
        today = instant.astimezone(zone).date()
        days = (datetime.combine(today + timedelta(days=n), self.opens, zone) for n in range(3))
        return next(day.astimezone(UTC) for day in days if day.astimezone(UTC) > instant)

    def __str__(self) -> str:
        return f"{self.opens:%H:%M}-{self.closes:%H:%M}"
