"""How a partition key holds time: from the text of a bound to an instant, and back."""

import re
from calendar import monthrange
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from math import ceil
from uuid import UUID

from scheduler.model.bounds import BEGINNING, END
from scheduler.model.wall_clock import first_instant, last_instant, wall_time

TIME_TYPES = ("timestamptz", "timestamp", "date")
PER_SECOND = {"epoch_seconds": 1, "epoch_milliseconds": 10**3, "epoch_microseconds": 10**6, "epoch_nanoseconds": 10**9}
ENCODINGS_OF = {
    "int4": ("epoch_seconds", "yyyymmdd"),
    "int8": (*PER_SECOND, "yyyymmdd", "snowflake"),
    "numeric": (*PER_SECOND, "snowflake"),
    "float8": tuple(PER_SECOND),
    **dict.fromkeys(("text", "varchar", "bpchar"), ("ulid",)),
    "uuid": ("uuidv7", "ulid"),
}
NUMBER_TYPES = ("int4", "int8", "numeric", "float8")
PLAUSIBLE = datetime(1990, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
ULID = f"[{_CROCKFORD}]{{1,26}} *"
_RANDOM_BITS = 80
_SNOWFLAKE_BITS = 22
"""Those of the worker and the sequence, below the milliseconds."""
_LOWEST_INTEGER = {"int4": str(-(2**31)), "int8": str(-(2**63))}
_STAND_INS_END = datetime(1971, 1, 2, tzinfo=UTC)
_OPEN_ENDS = {"MINVALUE": BEGINNING, "-infinity": BEGINNING, "MAXVALUE": END, "infinity": END}


@dataclass(frozen=True)
class Key:
    type: str
    zone: tzinfo
    encoding: str | None = None
    epoch: datetime = _EPOCH
    """The time that zero stands for."""

    @property
    def holds_ids(self) -> bool:
        """Then it holds no time, and nothing else here applies."""
        return self.encoding == "id"

    @property
    def holds_days(self) -> bool:
        return self.type == "date" or self.encoding == "yyyymmdd"

    @property
    def holds_wall_time(self) -> bool:
        return self.type == "timestamp" or self.holds_days

    def decode(self, value: str) -> datetime:
        """The first instant whose key is not below `value`. A time too far off to represent is an open end."""
        if value in _OPEN_ENDS:
            return _OPEN_ENDS[value]
        if value == _LOWEST_INTEGER.get(self.type):
            return BEGINNING
        if self.encoding == "yyyymmdd":
            return self._day(int(value))
        if self.encoding:
            microseconds = self._microseconds(value)
            if abs(microseconds) > 6 * 10**16:
                return END if microseconds > 0 else BEGINNING
            return self.epoch + microseconds * _MICROSECOND
        year = int(value.partition("-")[0])
        if value.endswith("BC") or not 1100 < year < 8000:
            return END if year >= 8000 and not value.endswith("BC") else BEGINNING
        found = datetime.fromisoformat(value)
        return first_instant(found, self.zone) if self.holds_wall_time else found.astimezone(UTC)

    def _day(self, number: int) -> datetime:
        """A number that is no date, such as 20270100 or 20270199, stands for the next one that is."""
        year, month, day = number // 10_000, number // 100 % 100, number % 100
        if not 1100 < year < 8000:
            return END if year >= 8000 else BEGINNING
        if month == 0:
            month, day = 1, 1
        elif month > 12 or day > monthrange(year, month)[1]:
            year, month, day = (year + 1, 1, 1) if month >= 12 else (year, month + 1, 1)
        return first_instant(datetime(year, month, max(day, 1)), self.zone)

    def _microseconds(self, value: str) -> int:
        if self.type in NUMBER_TYPES:
            try:
                if self.encoding not in PER_SECOND:
                    return -(-ceil(Decimal(value)) >> _SNOWFLAKE_BITS) * 1000
                return ceil(Decimal(value) * 10**6 / PER_SECOND[self.encoding])
            except ArithmeticError:
                raise ValueError(f"{value} is not a finite number") from None
        if self.type == "uuid":
            number = UUID(value).int
        elif re.fullmatch(ULID, value):
            number = 0
            for character in value.rstrip().ljust(26, "0"):
                number = number * 32 + _CROCKFORD.index(character)
        else:
            raise ValueError(f"{value} is not a ULID in upper case")
        milliseconds, rest = divmod(number, 1 << _RANDOM_BITS)
        # A UUID bound may carry the version and variant bits, and still be the lowest of its millisecond.
        lowest = 0x7000_8000_0000_0000_0000 if self.type == "uuid" else 0
        return (milliseconds + 1 if rest > lowest else milliseconds) * 1000

    @property
    def earliest(self) -> datetime:
        """A key before this is taken for a stand-in, such as zero, and not for a time."""
        return max(PLAUSIBLE[0], self.epoch) if self.counts_from_zero else datetime(1900, 1, 1, tzinfo=UTC)

    @property
    def counts_from_zero(self) -> bool:
        return bool(self.encoding) and not self.holds_days

    @property
    def lowest(self) -> datetime:
        """Times before this are not told apart."""
        return self.epoch if self.counts_from_zero else datetime(1101, 1, 2, tzinfo=UTC)

    def encode(self, instant: datetime) -> str:
        if instant == BEGINNING:  # Citus crashes on MINVALUE, so it is avoided where the type allows.
            return _LOWEST_INTEGER.get(self.type, "MINVALUE") if self.encoding else "-infinity"
        if self.type == "timestamptz":
            return instant.replace(tzinfo=None).isoformat(" ") + "+00"
        if self.holds_wall_time:
            wall = wall_time(instant, self.zone)
            if self.encoding:
                return f"{wall:%Y%m%d}"
            return wall.date().isoformat() if self.type == "date" else wall.isoformat(" ")
        microseconds = (instant - self.epoch) // _MICROSECOND
        if self.encoding == "snowflake":
            return str(microseconds // 1000 << _SNOWFLAKE_BITS)
        if self.encoding in PER_SECOND:
            return str(microseconds * PER_SECOND[self.encoding] // 10**6)
        number = microseconds // 1000 << _RANDOM_BITS
        if self.type == "uuid":
            return str(UUID(int=number))
        return "".join(_CROCKFORD[number >> shift & 31] for shift in range(125, -1, -5))

    def latest(self, upper: datetime) -> datetime:
        """The instant after which no new row can fall below the bound `upper`."""
        return last_instant(upper, self.zone) if self.holds_wall_time and upper != END else upper

    def absurd(self, bounds: Sequence[tuple[str, str]]) -> str | None:
        """A value of these bounds that reads as no date that a real table could have. This tells epoch units apart."""
        instants = {}
        for value in dict.fromkeys(value for ends in bounds for value in ends):
            if value not in _OPEN_ENDS and value not in ("0", _LOWEST_INTEGER.get(self.type)):
                try:
                    instants[value] = self.decode(value)
                except ValueError:
                    return value
        ordered = sorted((value for value in instants if instants[value] != self.epoch), key=instants.__getitem__)
        if self.encoding == "snowflake" and ordered and instants[ordered[-1]] < self.epoch + timedelta(minutes=1):
            return ordered[-1]  # Ids from a sequence read as the first moments after the epoch.
        earliest = self.earliest if self.holds_days else PLAUSIBLE[0]
        odd = [value for value in ordered if not earliest <= instants[value] < PLAUSIBLE[1]]
        if odd and len(ordered) - len(odd) >= 2:
            stand_ins = self._stand_ins(bounds, ordered[-1])
            odd = [value for value in odd if value not in stand_ins]
        return odd[0] if odd else None

    def _stand_ins(self, bounds: Sequence[tuple[str, str]], highest: str) -> set[str]:
        """Beside real dates: a far end in place of MAXVALUE, and the ends of partitions for zeros and the like."""
        found = {highest}
        for lower, upper in bounds:
            if self.decode(lower) <= self.lowest:
                found.add(lower)
                if self.decode(upper) < max(_STAND_INS_END, self.epoch + timedelta(days=366)):
                    found.add(upper)
        return found
