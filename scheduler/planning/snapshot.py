"""What is known of one table at one moment. This is all the planner sees."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from scheduler import text
from scheduler.planning.keys import Key
from scheduler.planning.periods import BEGINNING, END
from scheduler.policy.durations import Duration
from scheduler.policy.names import Name


class Relation(NamedTuple):
    oid: int
    name: Name


class Partition(NamedTuple):
    oid: int
    name: Name
    bound: str
    """As the catalog words it."""
    lower: datetime
    upper: datetime
    kind: str = "table"
    """`table`, `columnar`, `partitioned` or `foreign`; or `detached`, which may be any of them."""
    pending: bool = False
    """A concurrent detach was begun and not finished."""


class Size(NamedTuple):
    bytes: int
    rows: int
    """An estimate, unless `counted`."""
    counted: bool = False
    empty: bool | None = None
    """None when the partition is locked."""


@dataclass(frozen=True)
class ForeignKey:
    name: str
    referrer: Relation
    target: Relation
    columns: list[str]
    target_columns: list[str]


@dataclass
class Table:
    """A relation as the catalog has it, which need not be one that can be managed."""

    oid: int
    name: Name
    kind: str
    parent: str | None
    strategy: str | None
    key_columns: int
    column: str | None
    column_type: str | None
    """With domains resolved."""
    declared_type: str | None
    owner: str
    owned: bool
    default: Relation | None
    default_kind: str | None
    indexes: int
    index_cost: int
    """Roughly what the indexes add to writing a row, in B-trees."""
    outgoing: list[ForeignKey] = field(default_factory=list)
    incoming: list[ForeignKey] = field(default_factory=list)
    sharded: bool = False
    """Citus keeps the rows in shards."""
    distributed_by: str | None = None
    partman: str | None = None
    """The schema of pg_partman, while that maintains the table."""


@dataclass(frozen=True)
class Hold:
    id: int
    relation: int
    table: str
    lower: datetime
    upper: datetime
    until: datetime | None
    reason: str
    placed_at: datetime
    placed_by: str

    def in_force(self, now: datetime) -> bool:
        return self.until is None or self.until > now

    def extent(self, zone: tzinfo = UTC) -> str:
        if (self.lower, self.upper) == (BEGINNING, END):
            return "the whole table"
        return f"{text.moment(self.lower, zone)} to {text.moment(self.upper, zone)}"

    def described(self) -> dict[str, object]:
        ends = {
            "from": None if self.lower == BEGINNING else self.lower,
            "to": None if self.upper == END else self.upper,
        }
        rest = {key: getattr(self, key) for key in ("until", "reason", "placed_at", "placed_by")}
        return {"id": self.id, "table": self.table, **ends, **rest}


@dataclass(frozen=True)
class Tracked:
    """A partition that the ledger follows because it is out of the ordinary."""

    oid: int
    name: Name
    bound: str
    state: str
    """`attached`, `detaching`, `detached` (until its grace ends), `kept` (never dropped) or `loading`."""
    since: datetime
    found: str
    """`attached`, `detached`, `elsewhere` (renamed, or part of another table) or `gone`."""
    seal: str | None


@dataclass
class Memory:
    """What the ledger holds on a table."""

    id: int | None = None
    name: str | None = None
    policy: str | None = None
    applied_retain: Duration | None = None
    was_applied: bool = False
    """Tells an `applied_retain` of forever from a table that is new to us."""
    enrolled_at: datetime | None = None
    last_run: datetime | None = None
    last_success: datetime | None = None
    attention: str | None = None
    analyzed_at: datetime | None = None
    oid: int = 0
    known: int = 0
    """How many attached partitions it knows of."""
    holds: list[Hold] | None = field(default_factory=list)
    """None when they could not be read."""
    tracked: list[Tracked] = field(default_factory=list)


@dataclass
class DefaultRows:
    """What sits in the default partition."""

    bytes: int = 0
    count: int = 0
    oldest: datetime | None = None
    newest: datetime | None = None
    by_period: dict[tuple[datetime, datetime], int] = field(default_factory=dict)
    unreadable: str | None = None


@dataclass
class Snapshot:
    table: Table
    key: Key
    partitions: list[Partition]
    """Those with bounds, oldest first."""
    memory: Memory = field(default_factory=Memory)
    detached: dict[int, Partition] = field(default_factory=dict)
    """Tracked tables that are no longer attached."""
    default_rows: DefaultRows = field(default_factory=DefaultRows)
    sizes: dict[int, Size] = field(default_factory=dict)
    most_moved: int = 0
    """How many rows a run may move out of the default partition for one period."""
    cannot_create: str | None = None
    cannot_compress: str | None = None
