"""A step is a complete, frozen program: its SQL, its locks, its budget and its fallbacks."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, TypedDict

from scheduler.model.erasure import Erase
from scheduler.model.observation import Size
from scheduler.model.phase import Alone, Transaction
from scheduler.model.remembered import HoldReach
from scheduler.model.transfers import Export, Import
from scheduler.model.tree import Partition

Phase = Transaction | Alone | Export | Import | Erase


class Action(StrEnum):
    """The actions that more than one file knows. A file in `actions` may bring an enum of its own."""

    CREATE = "create"
    DROP = "drop"
    DETACH = "detach"
    ARCHIVE = "archive"
    REMOVE_ARCHIVE = "remove_archive"
    RESTORE = "restore"
    BEFORE_EXPIRE = "before_expire"
    AFTER_CREATE = "after_create"
    CONVERT = "convert"
    COLUMNAR = "columnar"
    MEASURE = "measure"
    MOVE = "move"
    SPLIT = "split"
    UNFOLD = "unfold"
    RECUT = "recut"
    REPAIR = "repair"
    PREPARE = "prepare"
    VERIFY = "verify"
    TIDY = "tidy"
    ANALYZE = "analyze"
    VACUUM = "vacuum"
    HOLD = "hold"
    RELEASE = "release"
    PAUSE = "pause"
    RESUME = "resume"
    ACK = "ack"
    REBUILD = "rebuild"
    POLICY = "policy"
    VANISH = "vanish"
    RUN = "run"
    TRUNCATE = "truncate"
    """This and `UNSEAL` are only in histories that release 0.1.0 wrote."""
    UNSEAL = "unseal"


class Lane(StrEnum):
    """Steps of one lane wait for the same locks, so they are postponed together."""

    CREATION = "creation"
    AFTER_CREATION = "after creation"
    """Apart, so that no trouble of a user's function can postpone a new partition."""
    EXPIRY = "expiry"
    ARCHIVES = "removal of archives"
    UPKEEP = "upkeep"

    @property
    def creates(self) -> bool:
        """Such steps go on during a pause, and are what `--only create` takes."""
        return self in (Lane.CREATION, Lane.AFTER_CREATION)


class Wait(StrEnum):
    """What a run needs before it takes a step."""

    APPROVAL = "approval"
    WINDOW = "window"
    PAUSE = "pause"
    LOCK = "lock"
    RESCUE = "rescue"
    REPAIR = "repair"


class Setback(StrEnum):
    """Why a try came to nothing."""

    BUSY = "a lock is refused"
    CROWDED = "the table is never free"
    SLOW = "the server ends it for running too long"
    ROWS_IN_USE = "the rows to be moved are in use"
    ROWS_CHANGED = "rows have changed since they were copied"
    REFUSED = "it is refused"


class Way(NamedTuple):
    """One way to take a step."""

    phases: tuple[Phase, ...]
    cleanup: tuple[Transaction, ...] = ()
    """Takes away what the earlier phases left, when a later one is given up."""
    after: tuple[Setback, ...] = ()
    """For a fallback: what must have happened to the way before it."""
    tries: int = 1
    """And how often."""
    lasting: bool = False
    """Once it was needed, the table's other steps start with it."""
    shortfall: str = ""
    """What it leaves undone that the first way does. A run that takes it needs attention."""

    @property
    def statements(self) -> list[str]:
        return [statement for phase in self.phases for statement in phase.statements]


class Extension(NamedTuple):
    """A longer budget, for when `max_pause` has proved too short."""

    budget: float
    lock_wait: float
    why: str
    after: tuple[Setback, ...]
    needs_approval: bool


class Step(NamedTuple):
    action: StrEnum
    table: str
    database: str
    partition: Partition | None
    """None for a step on the table as a whole."""
    label: str | None
    """The partition's name, as the history shows it."""
    reason: str
    past_tense: str
    due: datetime
    """Since when a run could have taken it."""
    lane: Lane
    ways: tuple[Way, ...]
    """The first is tried first. There is none where the step waits for a repair."""
    extensions: tuple[Extension, ...] = ()
    needs: float | None = None
    """Seconds for which it is expected to hold others up, where that is over its budget."""
    rehearsal: str | None = None
    """A query that takes as long as the step's slow part, and holds no one up."""
    size: Size | None = None
    moves: int = 0
    """Rows that it is expected to move."""
    removes: bool = False
    """Rows leave the table, the database or the archive."""
    destroys: bool = False
    """Rows leave the database."""
    yields_to_holds: bool = False
    needs_window: bool = False
    optional: bool = False
    """It is tried once, if there is time, and no one is told when it cannot be done."""
    slow: bool = False
    """It copies a whole partition, so only one of its action runs at a time."""
    leads_on: bool = False
    """More is due once it is done, so the table is planned again."""
    waits: Wait | None = None
    follows: str | None = None
    """The id of an earlier step, without which it is not taken."""
    item: str = ""
    """Tells it from other steps of its action on the same partition, where there can be several."""
    hold_reach: HoldReach = HoldReach()
    """Holds and pauses on these stop it too, beside those that reach its table."""

    @property
    def id(self) -> str:
        """What an approval names. It stays the same from one plan to the next."""
        subject = self.item or (self.partition.oid or self.partition.bound if self.partition else "")
        return f"{self.action} {self.table} {subject}"

    @property
    def sql(self) -> str:
        return as_script(self.ways[0].statements) if self.ways else ""


class Traits(TypedDict, total=False):
    """The fields of a step that most steps leave at their defaults."""

    needs: float | None
    rehearsal: str | None
    moves: int
    removes: bool
    destroys: bool
    yields_to_holds: bool
    needs_window: bool
    optional: bool
    slow: bool
    leads_on: bool
    waits: Wait | None


def as_script(statements: list[str]) -> str:
    return "\n".join(f"{statement};" for statement in statements)


Approval = bool | frozenset[str]
"""Everything, nothing, or the ids of the steps that a person was shown."""


def is_approved(step: Step, approval: Approval) -> bool:
    return approval if isinstance(approval, bool) else step.id in approval
