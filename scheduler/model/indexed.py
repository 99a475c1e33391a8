"""A database's holds or pauses, so that a table finds its own without looking at every other's."""

from collections.abc import Iterable
from functools import cached_property
from typing import Protocol, TypeVar


class Reaching(Protocol):
    @property
    def subjects(self) -> Iterable[int | str]:
        """The OIDs and names by which it can reach a table."""


T = TypeVar("T", bound=Reaching)


class Indexed(tuple[T, ...]):
    def about(self, subjects: Iterable[int | str]) -> list[T]:
        """Those that have any of `subjects`, in their order."""
        places = {place for subject in subjects for place in self._places.get(subject, ())}
        return [self[place] for place in sorted(places)]

    @cached_property
    def _places(self) -> dict[int | str, list[int]]:
        found: dict[int | str, list[int]] = {}
        for place, one in enumerate(self):
            for subject in one.subjects:
                found.setdefault(subject, []).append(place)
        return found
