"""The phase that removes an archive."""

from typing import NamedTuple

from scheduler.model.phase import Record


class Erase(NamedTuple):
    """Removes an archive's files from their store."""

    record: Record
    location: str
    sha256: str
    root: str
    """The policy's `archive`. Nothing outside it is removed."""
    folder: str
    """The table's own in there, to which the archive may have been moved."""
    check: str

    @property
    def statements(self) -> list[str]:
        return [self.check]
