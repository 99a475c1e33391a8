"""The phases that run SQL. The executor knows the kinds of phase, and nothing of actions."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from math import inf
from typing import Any, NamedTuple

from scheduler.model.bounds import IdRange
from scheduler.model.observation import Size
from scheduler.model.remembered import State
from scheduler.model.tree import Column, Fingerprint, Relation
from scheduler.policy.names import Name


class Mode(StrEnum):
    """The table locks that steps take, weakest first."""

    SHARE_UPDATE = "SHARE UPDATE EXCLUSIVE"
    """Keeps out DDL and vacuum, but no reader or writer."""
    SHARE_ROW = "SHARE ROW EXCLUSIVE"
    """Keeps out writers."""
    EXCLUSIVE = "ACCESS EXCLUSIVE"
    """Keeps out everyone."""


class Lock(NamedTuple):
    relation: Relation
    mode: Mode
    statement: str | None
    """None for another table, which the DDL locks by itself and which we may have no right to LOCK."""


class Outcome(StrEnum):
    DONE = "done"
    FAILED = "failed"
    POSTPONED = "postponed"


class Record(NamedTuple):
    """What the history is to say of a phase. The server adds its own counts."""

    action: StrEnum
    reason: str
    partition: str | None = None
    lower: datetime | None = None
    upper: datetime | None = None
    ids: IdRange | None = None
    size: Size | None = None
    counts: int = 0
    """The OID of a small table whose rows are counted under the locks."""
    detail: Mapping[str, Any] | None = None
    outcome: Outcome = Outcome.DONE


class Track(NamedTuple):
    """The table of this name is now in this state."""

    name: Name
    bound: str
    state: State
    unchecked: bool = False
    columns: tuple[Column, ...] = ()
    late: bool = False
    """This one is noted once, and stays."""
    table_bytes: int | None = None
    after_create_due: bool = False
    """This one stays until the call."""
    before_expire_due: bool = False


class Forget(NamedTuple):
    """This table is dropped. Its OID is zero if the step built it, and then its name finds it."""

    relation: Relation
    processed: bool = False
    """Its rows may have been through `before_expire`, which its archives are then to remember."""


class Succession(NamedTuple):
    """The table that now has this name carries on the holds and the history of an earlier one."""

    earlier: int
    name: Name


class Checked(NamedTuple):
    """Whether a scan has found every row of this partition inside its bounds, since the last fence."""

    oid: int
    is_default: bool
    checked: bool = True


class Analyzed(NamedTuple):
    """The table's statistics need no attention for a while."""


Note = Track | Forget | Succession | Checked | Analyzed
"""What the ledger is to remember, in the transaction that makes it true."""


class Snapshots(StrEnum):
    """Whose snapshots must have ended before a change, because they would miss rows after it."""

    READERS = "readers"
    """All but pg_dump's. It reads each partition by name, and so finds moved rows in their old place."""
    DUMPS = "dumps"
    """Only pg_dump's. It fails if a table that it has listed is gone by the time it asks for it."""
    ALL = "all"


class Gauge(NamedTuple):
    """How a second connection can tell how far slow work has got."""

    what: str
    share: str
    """A query for a number from 0 to 1."""
    rows: int


class Transaction(NamedTuple):
    """Runs in this order: early locks, prepare, locks, change, record."""

    record: Record | None
    """None only where no user's table is touched."""
    change: tuple[str, ...] = ()
    locks: tuple[Lock, ...] = ()
    """The first is the one that the application meets first."""
    budget: float | None = None
    """Seconds from asking for the locks until the commit. None when the locks hold no one up."""
    lock_wait: float = 2
    prepare: tuple[str, ...] = ()
    early_locks: tuple[Lock, ...] = ()
    """Held while it prepares. The application does not wait for them."""
    settings: tuple[str, ...] = ()
    time_limit: float | None = None
    """Seconds allowed for preparing, where that reads or writes a whole table."""
    expects: tuple[Fingerprint, ...] = ()
    """Besides the table's own, which every transaction compares."""
    outlasts: Snapshots | None = None
    notes: tuple[Note, ...] = ()
    shares: bool = False
    """It is so quick that it may share a transaction with its like."""
    gauge: Gauge | None = None
    longest_further_wait: float = inf
    """Seconds for each lock after the first, whatever `lock_wait` is."""

    @property
    def statements(self) -> list[str]:
        early, locks = ([lock.statement for lock in some if lock.statement] for some in (self.early_locks, self.locks))
        return [*self.settings, *early, *self.prepare, *locks, *self.change]


class Watch(NamedTuple):
    """Runs beside a statement, on a second connection, and commits with its record."""

    lock: str
    """Taken before the statement is sent. It keeps anyone from finishing the change."""
    until_begun: str
    """Returns once our statement, and no other, has begun the change. Then the lock is let go."""
    until_done: str


class Alone(NamedTuple):
    """A statement that PostgreSQL does not allow in a transaction."""

    record: Record
    statement: str
    time_limit: float
    expects: tuple[Fingerprint, ...] = ()
    notes: tuple[Note, ...] = ()
    watch: Watch | None = None
    checks: tuple[str, ...] = ()
    """These run first, before the fingerprints are compared."""
    lock_wait: float | None = None
    """Where others would queue behind it. Else it waits as long as it may run."""

    @property
    def statements(self) -> list[str]:
        return [*self.checks, self.statement]
