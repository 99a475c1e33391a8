"""Tables as the catalog has them: each with its ancestors, its children, and all that is attached to it."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from scheduler.model.bounds import Bound, BoundKind, IdRange, Span
from scheduler.model.copies import PREFIX
from scheduler.policy.names import Name


class Relation(NamedTuple):
    oid: int
    name: Name


class Kind(StrEnum):
    PLAIN = "plain"
    COLUMNAR = "columnar"
    PARTITIONED = "partitioned"
    FOREIGN = "foreign"
    """A foreign table, or a partition that has one below it."""
    OTHER = "other"
    """A view, an index or a sequence."""


class Strategy(StrEnum):
    RANGE = "r"
    LIST = "l"
    HASH = "h"


class Identity(StrEnum):
    """A table's replica identity."""

    DEFAULT = "d"
    NOTHING = "n"
    FULL = "f"
    INDEX = "i"


class Partition(NamedTuple):
    """A partition, with its bound read as times. The default one spans all time.

    So does a range of ids, until the times of its rows have been read.
    """

    oid: int
    """Zero for one that is yet to be created."""
    name: Name
    bound: Bound
    lower: datetime
    upper: datetime
    kind: Kind = Kind.PLAIN
    pending: bool = False
    """A concurrent detach was begun and not finished."""
    ids: IdRange | None = None

    @property
    def span(self) -> Span:
        """Its range of keys."""
        return self.ids or (self.lower, self.upper)

    @property
    def is_copy(self) -> bool:
        """It came from a split, and is yet to get its place and its name."""
        return self.name.name.startswith(PREFIX)

    @property
    def is_default(self) -> bool:
        return self.bound == BoundKind.DEFAULT.value

    @property
    def relation(self) -> Relation:
        return Relation(self.oid, self.name)


class Column(NamedTuple):
    name: str
    type: str
    number: int = 0
    """Its place in the table, which a rename does not change. Zero when that is not known."""
    generated: bool = False


class Trigger(NamedTuple):
    """One of the user's triggers that is switched on."""

    name: str
    mode: str
    """As in `pg_trigger.tgenabled`."""
    for_each_row: bool
    on_delete: bool


class Publication(NamedTuple):
    name: str
    via_root: bool
    inserts: bool
    deletes: bool
    takes_new_tables: bool = False
    """It is for all tables, or for a schema."""


class ForeignKey(NamedTuple):
    name: str
    referrer: Relation
    target: Relation
    columns: list[str]
    target_columns: list[str]
    definition: str


class Fingerprint(NamedTuple):
    """What a relation was when a step was planned. The step runs only if, under its locks, it still is."""

    oid: int
    name: Name
    parent: int
    """Zero when it is no partition."""
    bound: str | None
    digest: str | None = None
    """Of its columns, keys, triggers, rules, grants and publications. None where the step relies on none."""
    children: tuple[int, ...] | None = None
    """None for the table itself and its ancestors, whose children come and go."""


@dataclass(frozen=True)
class Node:
    """One relation in full. It is read only where a step needs it."""

    fingerprint: Fingerprint
    kind: Kind
    columns: tuple[Column, ...]
    triggers: tuple[Trigger, ...]
    rules: tuple[str, ...]
    publications: tuple[Publication, ...]
    """Those that name it, its schema or all tables. They reach its partitions too."""
    referrers: tuple[ForeignKey, ...]
    """The keys that name it as their target. They reach its partitions too."""
    identity: Identity
    has_primary_key: bool

    @property
    def name(self) -> Name:
        return self.fingerprint.name

    @property
    def relation(self) -> Relation:
        return Relation(self.fingerprint.oid, self.name)

    @property
    def stored_columns(self) -> list[str]:
        """Those that take values, so not the generated ones."""
        return [column.name for column in self.columns if not column.generated]


class Ancestor(NamedTuple):
    oid: int
    name: Name
    strategy: Strategy | None
    time_column: str | None
    """Its key, where that is a range of dates or timestamps. An expression is named by its OID."""


class Default(NamedTuple):
    """A table's default partition."""

    oid: int
    name: Name
    kind: Kind
    readable: bool
    """Whether this role may read its key directly."""

    @property
    def relation(self) -> Relation:
        return Relation(self.oid, self.name)


class Distribution(NamedTuple):
    """How Citus spreads a table over shards."""

    column: str | None
    """None for a table with one shard."""
    captured: bool
    """Change data capture is on."""
    shards: int = 1


class Keeper(NamedTuple):
    """The pg_partman that maintains a table, with what a hand-over must know of the table's set."""

    schema: str
    top: Name
    is_nested: bool
    lacks_defaults: bool


@dataclass
class Table:
    """A relation that a policy names. It need not be one that can be managed."""

    oid: int
    name: Name
    kind: Kind
    strategy: Strategy | None
    key_columns: int
    column: str | None
    column_type: str | None
    """With domains resolved."""
    declared_type: str | None
    owner: str
    owned: bool
    maintainer: str
    """Whose privileges a step needs: this role. To one that only reads, the ledger's owner, or else the table's."""
    default: Default | None = None
    has_heirs: bool = False
    """Tables inherit from it in the old way."""
    expression: str | None = None
    """Its key, where that is an expression of time."""
    indexes: int = 0
    index_cost: int = 0
    """Roughly what the indexes add to writing a row, in B-trees."""
    ancestors: list[Ancestor] = field(default_factory=list)
    """The nearest first."""
    outgoing: list[ForeignKey] = field(default_factory=list)
    """This and `incoming` include the keys of its ancestors."""
    incoming: list[ForeignKey] = field(default_factory=list)
    distribution: Distribution | None = None
    partman: Keeper | None = None

    @property
    def relation(self) -> Relation:
        return Relation(self.oid, self.name)

    @property
    def key(self) -> str | None:
        return self.column or self.expression

    @property
    def line(self) -> list[Name]:
        """Its name, and then those of its ancestors."""
        return [self.name, *(ancestor.name for ancestor in self.ancestors)]

    @property
    def parent(self) -> Name | None:
        return self.ancestors[0].name if self.ancestors else None
