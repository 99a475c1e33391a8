"""A finding says what was left alone, or needs a person, and why."""

from dataclasses import dataclass
from enum import StrEnum


class FindingKind(StrEnum):
    MISSING = "missing"
    OVERDUE = "overdue"
    APPROVAL = "approval"
    POSTPONED = "postponed"
    FAILED = "failed"
    PLAN_CHANGED = "plan-changed"
    LAST_RUN = "last-run"
    SILENT = "silent"
    RESCUE = "rescue"
    UNFINISHED = "unfinished"
    HIDDEN = "hidden"
    OVER_AGE = "over-age"
    MAX_AGE = "max-age"
    VANISHED = "vanished"
    EARLY = "early"
    HISTORY_ALTERED = "history-altered"
    CLEANUP_PENDING = "cleanup-pending"
    UNREADABLE = "unreadable"
    CLOCK = "clock"
    HOLDS_UNREADABLE = "holds-unreadable"
    MISSING_TABLE = "missing-table"
    UNMANAGEABLE = "unmanageable"
    NOT_OWNER = "not-owner"
    PG_PARTMAN = "pg_partman"
    MISSING_TEMPLATE = "missing-template"
    CANNOT_CREATE = "cannot-create"
    CANNOT_MOVE = "cannot-move"
    CANNOT_COMPRESS = "cannot-compress"
    HELD = "held"
    WINDOW = "window"
    DEFAULT_ROWS = "default-rows"
    DETACHED = "detached"
    RESTORABLE = "restorable"
    FOREIGN = "foreign"
    AMBIGUOUS = "ambiguous"
    PUBLISHED = "published"


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    message: str
    attention: bool = True
    """False for a notice, which does not change the exit code."""
    table: str = ""
    """This and `database` are filled in where findings of several tables are listed together."""
    database: str = ""

    def described(self) -> dict[str, object]:
        return {"kind": self.kind, "message": self.message, "attention": self.attention}
