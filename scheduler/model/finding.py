"""A finding says what was left alone, or needs a person, and why."""

from dataclasses import dataclass
from enum import StrEnum


class FindingKind(StrEnum):
    MISSING = "missing"
    GAP = "gap"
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
    OVER_SIZE = "over-size"
    RUNWAY = "runway"
    SEQUENCE = "sequence"
    ID_JUMP = "id-jump"
    FLAT = "flat"
    SIBLINGS = "siblings"
    VANISHED = "vanished"
    DISPLACED = "displaced"
    INCOMPLETE = "incomplete"
    DETACH_PENDING = "detach-pending"
    ARCHIVE_MISSING = "archive-missing"
    HOLD_ALTERED = "hold-altered"
    HOLD_BROKEN = "hold-broken"
    COMPETING_JOB = "competing-job"
    WORKER_DOWN = "worker-down"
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
    CANNOT_ARCHIVE = "cannot-archive"
    CANNOT_CREATE = "cannot-create"
    CANNOT_MOVE = "cannot-move"
    CANNOT_COMPRESS = "cannot-compress"
    CANNOT_RETIER = "cannot-retier"
    CANNOT_SPLIT = "cannot-split"
    CANNOT_CALL = "cannot-call"
    COPYING = "copying"
    HELD = "held"
    PAUSED = "paused"
    ACKNOWLEDGED = "acknowledged"
    UNMANAGED = "unmanaged"
    UNCHECKED = "unchecked"
    WIDE = "wide"
    LATE_ROWS = "late-rows"
    WINDOW = "window"
    DEFAULT_ROWS = "default-rows"
    DETACHED = "detached"
    RESTORABLE = "restorable"
    FOREIGN = "foreign"
    AMBIGUOUS = "ambiguous"
    PUBLISHED = "published"


PAST_EVENTS = (
    FindingKind.VANISHED,
    FindingKind.EARLY,
    FindingKind.HOLD_ALTERED,
    FindingKind.HOLD_BROKEN,
    FindingKind.ARCHIVE_MISSING,
)
"""Nothing can undo these, so `ack` settles them."""
ONLY_IF_THOROUGH = (
    FindingKind.HISTORY_ALTERED,
    FindingKind.EARLY,
    FindingKind.HOLD_BROKEN,
    FindingKind.ARCHIVE_MISSING,
)
"""Finding these means reading the whole history, or the archives' store."""
OF_STEPS = (FindingKind.FAILED, FindingKind.POSTPONED)
"""Only a run that tries a step finds these."""
OF_RUNS = (*OF_STEPS, FindingKind.NOT_OWNER, FindingKind.PLAN_CHANGED)
"""A plan alone does not show these, so the ledger keeps them for `status`."""


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    message: str
    attention: bool = True
    """False for a notice, which does not change the exit code."""
    table: str = ""
    """This and `database` are filled in where findings of several tables are listed together."""
    database: str = ""
    event: str = ""
    """Tells one past event from the others of its kind. An acknowledgement names it."""

    def described(self) -> dict[str, object]:
        return {"kind": self.kind, "message": self.message, "attention": self.attention}
