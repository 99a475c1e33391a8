"""The phases that stream rows to and from an archive."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.model.phase import Note, Record
from scheduler.model.tree import Fingerprint, Partition


class Export(NamedTuple):
    """Copies a partition's rows to an archive, unless one has exactly those rows already."""

    record: Record
    partition: Partition
    prepare: tuple[str, ...]
    contents: str
    """The arguments of `lifecycle.contents`, whose value changes when any row does."""
    copy: str
    folder: str
    manifest: Mapping[str, Any]
    expects: tuple[Fingerprint, ...]

    @property
    def statements(self) -> list[str]:
        return [*self.prepare, self.copy]


class Import(NamedTuple):
    """Loads an archive into a table that is not attached."""

    record: Record
    location: str
    manifest: Mapping[str, Any]
    prepare: tuple[str, ...]
    copy: str
    notes: tuple[Note, ...]

    @property
    def statements(self) -> list[str]:
        return [*self.prepare, self.copy]
