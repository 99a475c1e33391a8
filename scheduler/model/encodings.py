"""How a partition key holds time: from the text of a bound to an instant, and back."""

import re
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
    **dict.fromkeys(("int4", "int8", "numeric", "float8"), tuple(PER_SECOND)),
    **dict.fromkeys(("text", "varchar", "bpchar"), ("ulid",)),
    "uuid": ("uuidv7", "ulid"),
}
PLAUSIBLE = datetime(1990, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
ULID = f"[{_CROCKFORD}]{{1,26}} *"
_RANDOM_BITS = 80
_OPEN_ENDS = {"MINVALUE": BEGINNING, "-infinity": BEGINNING, "MAXVALUE": END, "infinity": END}


@dataclass(frozen=True)
class Key:
    type: str
    zone: tzinfo
    encoding: str | None = None

    @property
    def holds_wall_time(self) -> bool:
        return self.type in ("timestamp", "date")

    def decode(self, value: str) -> datetime:
        """The first instant whose key is not below `value`. A time too far off to represent is an open end."""
        if value in _OPEN_ENDS:
            return _OPEN_ENDS[value]
        if self.encoding:
            microseconds = self._microseconds(value)
            if abs(microseconds) > 6 * 10**16:
                return END if microseconds > 0 else BEGINNING
            return _EPOCH + microseconds * _MICROSECOND
        year = int(value.partition("-")[0])
        if value.endswith("BC") or not 1100 < year < 8000:
            return END if year >= 8000 and not value.endswith("BC") else BEGINNING
        found = datetime.fromisoformat(value)
        return first_instant(found, self.zone) if self.holds_wall_time else found.astimezone(UTC)

    def _microseconds(self, value: str) -> int:
        if self.encoding in PER_SECOND:
            try:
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
        return PLAUSIBLE[0] if self.encoding else datetime(1900, 1, 1, tzinfo=UTC)

    @property
    def lowest(self) -> datetime:
        """Times before this are not told apart."""
        return _EPOCH if self.encoding else datetime(1101, 1, 2, tzinfo=UTC)

    def encode(self, instant: datetime) -> str:
        if instant == BEGINNING:  # Citus crashes on MINVALUE, so it is avoided where the type allows.
            return "MINVALUE" if self.encoding else "-infinity"
        if self.type == "timestamptz":
            return instant.replace(tzinfo=None).isoformat(" ") + "+00"
        if self.holds_wall_time:
            wall = wall_time(instant, self.zone)
            return wall.date().isoformat() if self.type == "date" else wall.isoformat(" ")
        microseconds = (instant - _EPOCH) // _MICROSECOND
        if self.encoding in PER_SECOND:
            return str(microseconds * PER_SECOND[self.encoding] // 10**6)
        number = microseconds // 1000 << _RANDOM_BITS
        if self.type == "uuid":
            return str(UUID(int=number))
        return "".join(_CROCKFORD[number >> shift & 31] for shift in range(125, -1, -5))

    def latest(self, upper: datetime) -> datetime:
        """The instant after which no new row can fall below the bound `upper`."""
        return last_instant(upper, self.zone) if self.holds_wall_time and upper != END else upper

    def fits(self, values: list[str]) -> bool:
        """Whether bounds read as dates that a real table could have. This tells epoch units apart."""
        try:
            instants = [self.decode(value) for value in sorted(set(values) - set(_OPEN_ENDS))]
        except ValueError:
            return False
        # Zero and the type's highest value are common stand-ins for open ends.
        instants = sorted(instant for instant in instants if instant != _EPOCH)
        if len(instants) > 2 and instants[-1] >= PLAUSIBLE[1]:
            instants.pop()
        return all(PLAUSIBLE[0] <= instant < PLAUSIBLE[1] for instant in instants)
