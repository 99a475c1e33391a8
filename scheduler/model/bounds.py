"""A partition's bound, as the catalog words it."""

import re
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache

BEGINNING = datetime.min.replace(tzinfo=UTC)
END = datetime.max.replace(tzinfo=UTC)

Range = tuple[datetime, datetime]
Edge = datetime | int
"""One end of a range: a time, or an id."""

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

    @property
    def kind(self) -> BoundKind:
        return next(kind for kind in BoundKind if self.startswith(kind))

    @property
    def values(self) -> tuple[str, str]:
        """The two ends of a range, without their quotes."""
        return split_bound(self)


@lru_cache(maxsize=1 << 15)
def split_bound(bound: str) -> tuple[str, str]:
    found = _RANGE.fullmatch(bound)
    if not found:
        raise ValueError(f"{bound} is not a range")
    lower, upper = (value[1:-1].replace("''", "'") if value[0] == "'" else value for value in found.groups())
    return lower, upper
