"""Whether a bound or a constraint of one period fits the next. In doubt it does not, or it could turn rows away."""

import re
from dataclasses import dataclass
from functools import cached_property

from scheduler.model.bounds import BoundKind
from scheduler.model.definitions import Extra, ExtraKind, Sibling
from scheduler.model.observation import Observation

_WORDS = re.compile(r"""'(?:[^']|'')*'|::\w+|"((?:[^"]|"")+)"|(\w+)""")
_CONSTANT = re.compile(r"(?<![\w.])(?!0\b)[0-9]")
_DATED = re.compile(r"\d{4}-\d\d|(?<!\d)(?!2048\b)20[2-9]\d")
"""A date, or a number that begins with a year."""
_PINNED = re.compile(r"""(?<![\w"])\((?:\w+|"[^"]+"|\((?:\w+|"[^"]+")\)::[\w ]+) = \(?['0-9]""")
"""A column that must have one value."""


@dataclass(frozen=True)
class Portability:
    observed: Observation
    alone: bool
    """There is one sibling, so nothing shows which of its numbers are its own."""

    def columns_in(self, sql: str) -> set[str]:
        return {bare or name.replace('""', '"') for name, bare in _WORDS.findall(sql)} & self._types.keys()

    @cached_property
    def _types(self) -> dict[str, str]:
        return {column.name: column.type for column in self.observed.node.columns}

    @cached_property
    def _key(self) -> set[str]:
        table = self.observed.table
        return {table.column} if table.column else self.columns_in(table.expression or "")

    def is_own_range(self, extra: Extra) -> bool:
        """A check of the key against a constant, such as one that was left from attaching the partition."""
        has_constant = extra.kind is ExtraKind.CHECK and _CONSTANT.search(extra.definition)
        return bool(has_constant and self._key & self.columns_in(extra.definition))

    def is_doubtful(self, extra: Extra) -> bool:
        sql = extra.definition
        if extra.target:
            return extra.refers_to_partition or bool(_DATED.search(extra.target.name.name))
        if extra.kind is not ExtraKind.CHECK:
            return False
        of_time = any(self._types[column].startswith(("date", "timestamp")) for column in self.columns_in(sql))
        if _CONSTANT.search(sql) and (self.alone or of_time):
            return True
        return self.is_own_range(extra) or bool(_DATED.search(sql) or (_PINNED.search(sql) and " OR " not in sql))

    def moves(self, level: Sibling, bounds: set[str], before: set[str] | None) -> bool:
        """Whether a level's bounds may move with the period. `before` has those of the same level in the one before."""
        if not level.key or not bounds:
            return False
        if self._key & self.columns_in(level.key.partition(" ")[2]) or all(map(_DATED.search, bounds)):
            return True
        if before:
            return bounds.isdisjoint(before)
        takes_more = any(part.bound == BoundKind.DEFAULT or "TO (MAXVALUE" in part.bound for part in level.parts)
        return level.key.startswith("RANGE") and not takes_more
