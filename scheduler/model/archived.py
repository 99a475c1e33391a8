"""An archive, as the ledger or the history has it."""

from datetime import datetime
from typing import NamedTuple

from scheduler.model.bounds import END, Bound, IdRange
from scheduler.model.tree import Partition
from scheduler.policy.names import Name

_NO_RELATION = 1
"""An OID that no table has. Zero would not do, since a hold whose table is lost has that."""


class Archive(NamedTuple):
    location: str
    """Of its manifest, as it was written."""
    partition: str
    lower: datetime
    upper: datetime
    ids: IdRange | None
    bytes: int
    rows: int
    sha256: str
    written_at: datetime
    in_use: bool = False
    """A drop that is still to come relies on it, or its restore has begun and not finished."""
    half_removed: bool = False

    @property
    def name(self) -> str:
        """It has a random part, so it tells an archive apart in any folder."""
        return self.location.rpartition("/")[2]

    @property
    def end(self) -> datetime:
        """What its age counts from. A range of ids whose rows were not dated ends when it is archived."""
        return self.written_at if self.upper == END else self.upper

    def as_partition(self, table: Name) -> Partition:
        """For holds, which reach an archive as they would its partition."""
        return Partition(
            _NO_RELATION, Name(table.schema, self.partition), Bound(""), self.lower, self.upper, ids=self.ids
        )
