"""Counts of ids and of bytes, as people write them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction

from scheduler.policy.durations import Duration

_MOST_IDS = 10**30
_WHOLE = r"[0-9]{1,40}|[0-9]{1,3}(?:[,_ ][0-9]{3}){1,12}"
_SCALES = {"": 1, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4, "p": 5}


@dataclass(frozen=True, order=True)
class Ids:
    count: int

    def __str__(self) -> str:
        return f"{self.count} ids"


@dataclass(frozen=True, order=True)
class Bytes:
    count: int
    words: str = field(compare=False)

    def __str__(self) -> str:
        return self.words


Length = Duration | Ids


def or_ids(parse: Callable[[str], Duration]) -> Callable[[str], Length]:
    return lambda written: _parse_ids(written) if re.search(r"(?i)(?<![a-z])ids?$", written) else parse(written)


def _parse_ids(written: str) -> Ids:
    found = re.fullmatch(rf"({_WHOLE}) ?({'|'.join(_SCALES)}) ?ids?", " ".join(written.lower().split()))
    count = int(re.sub("[,_ ]", "", found[1])) * _SCALES[found[2]] if found else 0
    if not 0 < count <= _MOST_IDS:
        raise ValueError(f'"{written[:100]}" is not a whole number of ids, from 1 to 10^30. Write "1000000 ids".')
    return Ids(count)


def parse_size(written: str) -> Bytes:
    """A kB is 1,024 bytes, as in PostgreSQL."""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,2})?)\s*([kmgtp])i?b", written.lower())
    if not found or not Fraction(found[1]):
        raise ValueError(f'"{written[:100]}" is not a size. Write one like "500 GB", in kB, MB, GB, TB or PB.')
    unit = "kB" if found[2] == "k" else f"{found[2].upper()}B"
    return Bytes(int(Fraction(found[1]) * 1024 ** _POWERS[found[2]]), f"{found[1]} {unit}")


def is_shorter(one: Length | None, other: Length | None) -> bool:
    """Whether it may keep less. None is for ever, and ids and time cannot be compared."""
    if one is None or other is None:
        return one is not None
    if isinstance(one, Ids) and isinstance(other, Ids):
        return one < other
    return isinstance(one, Ids) or isinstance(other, Ids) or one.typical < other.typical
