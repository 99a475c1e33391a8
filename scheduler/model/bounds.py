"""A partition's bound, as the catalog words it."""

import re
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any, Protocol

BEGINNING = datetime.min.replace(tzinfo=UTC)
END = datetime.max.replace(tzinfo=UTC)

Range = tuple[datetime, datetime]
LONG_AGO = datetime(1100, 12, 31, tzinfo=UTC)
"""The end of a range that has no real date in it. It is not empty for that, or no hold would overlap it."""

LOWEST_ID, HIGHEST_ID = -(10**40), 10**40
"""These stand for MINVALUE and MAXVALUE."""
IdRange = tuple[int, int]
Span = tuple[Any, Any]
"""A range of times, or one of ids."""

_RANGE = re.compile(r"FOR VALUES FROM \(('(?:[^']|'')*'|[^')]+)\) TO \((.*)\)", re.DOTALL)


class BoundKind(StrEnum):
    """Each value is how such a bound begins."""

    RANGE = "FOR VALUES FROM"
    LIST = "FOR VALUES IN"
    HASH = "FOR VALUES WITH"
    DEFAULT = "DEFAULT"


class Bound(str):
    """The catalog's own text, which is what a fingerprint compares."""

    __slots__ = ()

    @classmethod
    def of(cls, lower: str, upper: str) -> "Bound":
        return cls(f"FOR VALUES FROM ('{lower}') TO ('{upper}')")

    @property
    def kind(self) -> BoundKind:
        return next(kind for kind in BoundKind if self.startswith(kind))

    @property
    def values(self) -> tuple[str, str]:
        """The two ends of a range, without their quotes."""
        return split_bound(self)


def overlap(one: Span, other: Span) -> bool:
    return bool(one[0] < other[1] and other[0] < one[1])


class Ranged(Protocol):
    """A hold, or a partition or an archive that one may keep."""

    @property
    def lower(self) -> datetime: ...

    @property
    def upper(self) -> datetime: ...

    @property
    def ids(self) -> IdRange | None: ...


def may_share_rows(one: Ranged, other: Ranged) -> bool:
    by_id = not (one.ids and other.ids) or overlap(one.ids, other.ids)
    return by_id and overlap((one.lower, one.upper), (other.lower, other.upper))


def id_ends(ids: IdRange | None) -> dict[str, int | None]:
    """As reports give them. An open end is None."""
    lower, upper = (None if end in (LOWEST_ID, HIGHEST_ID) else end for end in ids or (LOWEST_ID, HIGHEST_ID))
    return {"id_from": lower, "id_to": upper}


@lru_cache(maxsize=1 << 15)
def split_bound(bound: str) -> tuple[str, str]:
    found = _RANGE.fullmatch(bound)
    if not found:
        raise ValueError(f"{bound} is not a range")
    lower, upper = (value[1:-1].replace("''", "'") if value[0] == "'" else value for value in found.groups())
    return lower, upper
