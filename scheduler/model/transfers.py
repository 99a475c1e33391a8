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


class Changes(NamedTuple):
    """How an archive's columns become a table's."""

    rename: Mapping[str, str]
    skip: frozenset[str]
    set: Mapping[str, str]
    """SQL for each of these columns of the table. It may read the archive's, by the names that they have there."""

    def target_of(self, stored: str) -> str | None:
        """The column that takes this one's values as they are."""
        target = self.rename.get(stored, stored)
        return None if stored in self.skip or target in self.set else target


class Load(NamedTuple):
    """One archive's rows."""

    location: str
    manifest: Mapping[str, Any]
    before: tuple[str, ...]
    copy: str
    after: tuple[str, ...]


class Import(NamedTuple):
    """Loads archives into a table that is not attached, all in one transaction."""

    record: Record
    prepare: tuple[str, ...]
    loads: tuple[Load, ...]
    finish: tuple[str, ...]
    notes: tuple[Note, ...]

    @property
    def statements(self) -> list[str]:
        loading = (statement for load in self.loads for statement in (*load.before, load.copy, *load.after))
        return [*self.prepare, *loading, *self.finish]
