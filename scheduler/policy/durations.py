"""Lengths of time as people write them. Months and days are calendar units."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from fractions import Fraction
from functools import cached_property, lru_cache

from dateutil.relativedelta import relativedelta

LONGEST_YEARS = 1000

_UNITS = {
    spelling: (names.split()[0], base, factor)
    for names, base, factor in (
        ("year years y yr yrs", "months", 12),
        ("quarter quarters", "months", 3),
        ("month months mo mos mon mons", "months", 1),
        ("week weeks w wk wks", "days", 7),
        ("day days d", "days", 1),
        ("hour hours h hr hrs", "milliseconds", 3_600_000),
        ("minute minutes min mins", "milliseconds", 60_000),
        ("second seconds s sec secs", "milliseconds", 1000),
        ("ms msec millisecond milliseconds", "milliseconds", 1),
    )
    for spelling in names.split()
}
_WORDS = {
    "hourly": "1 hour",
    "daily": "1 day",
    "weekly": "1 week",
    "monthly": "1 month",
    "quarterly": "3 months",
    "yearly": "1 year",
    "annually": "1 year",
}
_PART = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+)(?:,? and |, ?| ?)")
_ISO = re.compile(r"p(?=.*\d)(?:(\d+)y)?(?:(\d+)m)?(?:(\d+)w)?(?:(\d+)d)?(?:t(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?)?")


class NoUnit(ValueError):
    pass


def _worded(count: str, unit: str) -> str:
    return f"{count} {unit}{'s' * (count != '1' and unit != 'ms')}"


@dataclass(frozen=True)
class Duration:
    months: int = 0
    days: int = 0
    milliseconds: int = 0
    words: str = field(default="", compare=False)
    """In the units it was written in, so that "12 months" is not shown as "1 year"."""

    def __add__(self, other: "Duration") -> "Duration":
        return Duration(self.months + other.months, self.days + other.days, self.milliseconds + other.milliseconds)

    def __mul__(self, times: int) -> "Duration":
        return Duration(self.months * times, self.days * times, self.milliseconds * times)

    def __str__(self) -> str:
        if self.words:
            return self.words
        hours, rest = divmod(self.milliseconds, 3_600_000)
        minutes, rest = divmod(rest, 60_000)
        years = self.months // 12 if self.months % 12 == 0 else 0
        parts = {
            "year": years,
            "month": self.months - 12 * years,
            "day": self.days,
            "hour": hours,
            "minute": minutes,
            "second": rest // 1000,
            "ms": rest % 1000,
        }
        return " ".join(_worded(str(count), unit) for unit, count in parts.items() if count)

    @cached_property
    def typical(self) -> timedelta:
        return timedelta(days=self.months * 30.436875 + self.days, milliseconds=self.milliseconds)

    @cached_property
    def seconds(self) -> float:
        return self.typical.total_seconds()

    def after(self, instant: datetime, zone: tzinfo = UTC) -> datetime:
        return _shifted(instant, zone, self.months, self.days, self.milliseconds)

    def before(self, instant: datetime, zone: tzinfo = UTC) -> datetime:
        return _shifted(instant, zone, -self.months, -self.days, -self.milliseconds)


@lru_cache(maxsize=1 << 12)  # Tables with the same policy ask the same questions.
def _shifted(instant: datetime, zone: tzinfo, months: int, days: int, milliseconds: int) -> datetime:
    if months or days:
        instant = instant.astimezone(zone) + relativedelta(months=months, days=days)
    return instant.astimezone(UTC) + timedelta(milliseconds=milliseconds)


def parse_duration(written: str) -> Duration:
    text = " ".join(written.lower().split())
    text = _WORDS.get(text, text)
    if len(text) > 100:
        raise ValueError("is longer than 100 characters.")
    if iso := _ISO.fullmatch(text):
        units = ("y", "mo", "w", "d", "h", "min", "s")
        text = " ".join(count + unit for count, unit in zip(iso.groups(), units, strict=True) if count)
    if text.startswith("-"):
        raise ValueError(f'"{written}" is negative. Write a length of time, such as "90 days".')
    if re.fullmatch(r"\d+(\.\d+)?", text):
        raise NoUnit(f'"{written}" has no unit. Write "{text} days" or "{text} months".')
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text):
        raise ValueError(f'"{written}" is not a duration. Write one like "90 days" or "1 year 6 months".')
    totals = dict.fromkeys(("months", "days", "milliseconds"), 0)
    for count, unit in parts:
        if unit == "m":
            raise ValueError(f'"{written}" is ambiguous. Write "{count} minutes" or "{count} months".')
        if unit not in _UNITS:
            raise ValueError(
                f'"{written}" has the unknown unit "{unit}". Use minutes, hours, days, weeks, months or years.'
            )
        _, base, factor = _UNITS[unit]
        amount = Fraction(count) * factor
        if amount.denominator != 1 or re.fullmatch(r"[1-9]\d*\.\d{3}", count):  # "1.000" may be a thousand.
            raise ValueError(f'"{written}" is not a whole number of {base}. Write it in a smaller unit.')
        totals[base] += int(amount)
    if not any(totals.values()):
        raise ValueError(f'"{written}" is zero. Write a length of time, such as "90 days".')
    if totals["months"] * 30 + totals["days"] + totals["milliseconds"] // 86_400_000 > LONGEST_YEARS * 365:
        raise ValueError(f'"{written}" is longer than {LONGEST_YEARS:,} years.')
    words = " ".join(_worded(re.sub(r"^0+(?=\d)", "", count), _UNITS[unit][0]) for count, unit in parts)
    return Duration(totals["months"], totals["days"], totals["milliseconds"], words)


def parse_interval(written: str) -> Duration:
    """A duration that can be the step of a grid: whole months, whole days or whole minutes."""
    length = parse_duration(written)
    if length.months:
        if length.days or length.milliseconds:
            raise ValueError(f'"{written}" mixes months with shorter units. Use one or the other.')
        return length
    total = length.days * 86_400_000 + length.milliseconds
    if total % 60_000:
        raise ValueError(f'"{written}" is not a whole number of minutes. The shortest is "1 minute".')
    days = 0 if total % 86_400_000 else total // 86_400_000
    return Duration(0, days, 0 if days else total, length.words)
