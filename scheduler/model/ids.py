"""What is known of a table that is partitioned by ranges of ids."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from scheduler.model.bounds import HIGHEST_ID, LOWEST_ID, IdRange
from scheduler.model.encodings import Key
from scheduler.policy.names import Name

LARGEST = {"int2": 2**15 - 1, "int4": 2**31 - 1, "int8": 2**63 - 1, "numeric": HIGHEST_ID - 1}
"""The largest id of each type that can hold ids."""


def parse_id(value: str) -> int:
    """Of a bound."""
    if value in ("MINVALUE", "MAXVALUE"):
        return LOWEST_ID if value == "MINVALUE" else HIGHEST_ID
    try:
        number = Decimal(value)
        if number == int(number) and LOWEST_ID < number < HIGHEST_ID:
            return int(number)
    except (ArithmeticError, ValueError):
        pass
    raise ValueError(f"{value} is not a whole number")


class Counter(NamedTuple):
    """The sequence that gives out the ids."""

    name: Name
    start: int
    value: int
    """The last id that it gave out, or else the first that it will."""
    unused: bool
    cached: int = 0
    """How many ids below `value` a session may have taken, and not yet used."""
    last: int = HIGHEST_ID
    cycles: bool = False

    @property
    def lowest_to_come(self) -> int:
        return max(self.value - self.cached, min(self.start, self.value))


class Fill(NamedTuple):
    """The ids at the two ends of one partition's rows."""

    lowest: int
    highest: list[int]
    """The highest, and the next if there is one."""


class Mark(NamedTuple):
    at: datetime
    position: int


class Clock(NamedTuple):
    """The policy's `time_column`."""

    column: str
    key: Key


@dataclass
class IdUse:
    counter: Counter | None = None
    clock: Clock | None = None
    stored: set[int] = field(default_factory=set)
    """The partitions that take up space, so may have rows. Those below the sequence are read only when needed."""
    locked: set[int] = field(default_factory=set)
    """Those of them that are only taken to, because they could not be measured."""
    in_default: dict[IdRange, int] = field(default_factory=dict)
    """How many rows the default partition has in each range of the grid."""
    stretches: list[IdRange] | None = None
    """The ids that rows have run through, without the jumps between. None where that was not read."""
    times: dict[int, tuple[str, str]] = field(default_factory=dict)
    """By partition, a range of `time_column` that all its rows are in."""
    undated: list[int] = field(default_factory=list)
    """Partitions that would expire but for a row with no time."""
    unread: dict[int, str] = field(default_factory=dict)
    """Detached tables whose rows could not be dated, and why."""
    unreadable: str | None = None
    passing: bool = False
    """What made it unreadable is no fault: a lock, another run, or too little time."""
    slow: bool = False
    """It needs a look that may take longer."""

    @property
    def sequence(self) -> int | None:
        """Where the sequence stands, if it is in use."""
        return self.counter.value if self.counter and not self.counter.unused else None

    @property
    def position(self) -> int | None:
        """How far the ids have got."""
        reached = [self.sequence, self.stretches[-1][1] if self.stretches else None]
        return max((one for one in reached if one is not None), default=None)

    @property
    def pace(self) -> int | None:
        """What the rate is measured by. Rows ahead of a sequence may be strays."""
        return self.position if self.sequence is None else self.sequence

    def used_from(self, first: int, within_sequence: bool = True) -> int | None:
        """How many ids from `first` on have been used. None unless the rows, and the sequence, have got that far."""
        most = self.counter.lowest_to_come if within_sequence and self.counter else HIGHEST_ID
        reached = [(lower, min(upper, most)) for lower, upper in self.stretches or () if lower <= most]
        if self.unreadable or not reached or reached[-1][1] < first:
            return None
        return sum(max(upper - max(lower, first), 0) for lower, upper in reached)
