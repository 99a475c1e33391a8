"""A copy of a partition that is on its way to taking that partition's place."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from scheduler.policy.names import Name

PREFIX = "lifecycle_copy_"
"""Of every table of a copy, until it gets the name that it will keep."""
SET_ASIDE = "lifecycle_old_"
"""Of a partition that a copy has replaced, until it is dropped."""
KEPT_IDLE = timedelta(days=1)
"""A copy that no one has worked on for this long is given up."""
GIVEN_UP, SWAPPED = -1, -2
"""In place of the number of phases that are done."""


class Purpose(StrEnum):
    SPLIT = "split"
    MOVE = "move"
    COLUMNAR = "columnar"
    RESTORE = "restore"


@dataclass(frozen=True)
class Copy:
    source: int
    """The partition's OID."""
    schema: str
    purpose: Purpose
    pieces: tuple[tuple[str, str], ...]
    """The bounds of the tables that it is made of, in order."""
    basis: str = ""
    """A digest of all that its phases were planned from."""
    name: str = ""
    """The partition's, which a copy in one piece takes over."""
    index_names: tuple[tuple[str, str], ...] = ()
    """And each of its indexes, with the name that it is to have."""
    has_keys: bool = False
    written_at_once: bool = False
    """In the end, the application's writes go to the copy too."""
    done: int = 0
    touched_at: datetime | None = None
    intact: bool = True
    """No change to the partition can have been missed."""

    def named(self, what: str) -> Name:
        return Name(self.schema, f"lifecycle_{what}_{self.source}")

    @property
    def root(self) -> Name:
        return self.named("copy")

    @property
    def leaves(self) -> list[Name]:
        if len(self.pieces) == 1:
            return [self.root]
        return [Name(self.schema, f"{self.root.name}_p{number}") for number in range(1, len(self.pieces) + 1)]

    @property
    def described(self) -> str:
        """What the ledger keeps, beside its progress."""
        keys = ("schema", "purpose", "pieces", "basis", "name", "index_names", "has_keys", "written_at_once")
        return json.dumps({key: getattr(self, key) for key in keys}, ensure_ascii=False)

    @classmethod
    def read(cls, source: int, described: str, done: int, touched_at: datetime) -> "Copy":
        found: dict[str, Any] = json.loads(described)
        found |= {key: tuple(map(tuple, found[key])) for key in ("pieces", "index_names")}
        found["purpose"] = Purpose(found["purpose"])
        return cls(source, **found, done=done, touched_at=touched_at)
