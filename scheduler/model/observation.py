"""What is known of one table at one moment. This is all that the planner sees."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from scheduler.model.archived import Archive
from scheduler.model.bounds import BEGINNING, END, Bound, BoundKind, Range, Span
from scheduler.model.definitions import Belongings, Blueprint
from scheduler.model.encodings import Key
from scheduler.model.ids import IdUse
from scheduler.model.remembered import Memory, Tracked
from scheduler.model.tree import Fingerprint, Node, Partition, Relation, Table
from scheduler.policy.names import Name


@dataclass(frozen=True)
class Server:
    label: str
    """Its address, with no user or password."""
    now: datetime
    skew: timedelta
    """The database's clock less the host's."""
    version: int
    standby: bool
    role: str
    database: str
    identity: str
    """Of the cluster and the database. A physical copy has the same one."""
    started_at: datetime
    encoding: str
    tracks_activity: bool
    """One of our connections can see what another is running. Behind a pooler it cannot know which that is."""
    extensions: dict[str, str]
    """The schema of each one that matters here."""
    ledger_oid: int | None
    """None when there is no ledger."""
    has_routines: bool
    """A subscriber's copy of the ledger has its tables and not its functions."""
    publications_of_all_tables: list[str]
    open_bounds: bool = False
    """Some partition has MINVALUE or MAXVALUE. It is read only where Citus is installed."""

    @property
    def place(self) -> tuple[str, datetime]:
        """Tells databases apart. Clones of one cluster share an identity, but not the moment they were started."""
        return self.identity, self.started_at


class Size(NamedTuple):
    bytes: int
    rows: int
    """An estimate, unless `counted`."""
    counted: bool = False
    empty: bool | None = None
    """None when the partition is locked."""


@dataclass
class DefaultRows:
    """What sits in the default partition."""

    bytes: int = 0
    count: int = 0
    oldest: datetime | None = None
    newest: datetime | None = None
    oldest_unheld: datetime | None = None
    """The oldest that no hold covers."""
    by_period: dict[Span, int] = field(default_factory=dict)
    late: dict[Range, int] = field(default_factory=dict)
    """With `late_rows: expire`, how many it has in each period that has expired."""
    oldest_stuck: datetime | None = None
    """The oldest unheld row of the periods that `late` leaves out, since they are held in part."""
    unreadable: str | None = None
    deferred: bool = False
    """It is so large that reading it was left for later, so that other tables need not wait."""


class Leftover(NamedTuple):
    """A constraint of ours on a user's table."""

    relation: Relation
    constraint: str


DETACHED_BY_HAND = "was detached by someone else"


class Vanished(NamedTuple):
    tracked: Tracked
    partition: Partition | None
    live: bool
    """It has not expired."""
    how: str


class Needs(NamedTuple):
    """What an action must know of a table, beyond what is read of every one."""

    counted: tuple[Partition, ...] = ()
    """Partitions whose size it needs, and whether they have rows."""
    sized: tuple[Partition, ...] = ()
    """Partitions whose size alone it needs."""
    tree: bool = False
    """The nodes of the table, its ancestors and its default partition. Every step needs those."""
    nodes: tuple[int, ...] = ()
    """Further relations to read in full, with all that is below them."""
    keyed: tuple[int, ...] = ()
    """Relations whose own foreign keys it needs. Those of `belongings` are read too."""
    blueprint: bool = False
    belongings: tuple[int, ...] = ()
    archives: bool = False
    """The ledger's old archives, and the tree too if there are any."""


@dataclass
class Observation:
    table: Table
    key: Key
    partitions: list[Partition]
    """Those with bounds, oldest first."""
    memory: Memory = field(default_factory=Memory)
    detached: dict[int, Partition] = field(default_factory=dict)
    """Tracked tables that are no longer attached."""
    loading: list[Partition] = field(default_factory=list)
    """Tables that a `restore` has begun to fill, and has not attached."""
    vanished: list[Vanished] = field(default_factory=list)
    default_rows: DefaultRows = field(default_factory=DefaultRows)
    hidden: dict[Relation, int | str] = field(default_factory=dict)
    """Partitions with rows outside their bounds: how many, or why they could not be counted."""
    leftovers: list[Leftover] = field(default_factory=list)
    stale_statistics: bool = False
    sizes: dict[int, Size] = field(default_factory=dict)
    nodes: dict[int, Node] = field(default_factory=dict)
    own_targets: dict[int, list[Relation]] = field(default_factory=dict)
    """What a partition refers to by foreign keys that do not come from the table."""
    blueprint: Blueprint | None = None
    belongings: dict[int, Belongings] = field(default_factory=dict)
    blueprint_problem: str | None = None
    ids: IdUse = field(default_factory=IdUse)
    stored_bytes: dict[int, int] | None = None
    """With `max_size`, the size of each partition and of the default one. None unless all could be measured."""
    not_moved: frozenset[int] = frozenset()
    """With `move_to`, the partitions that are not wholly in that tablespace."""
    tablespace_problem: str | None = None
    old_archives: list[Archive] = field(default_factory=list)
    """Those that are not removed, and end by the limit that `archive_retain` sets."""
    archives_with_rows: int = 0
    """Old or not. It is read only beside old ones."""
    successors: dict[str, Table] = field(default_factory=dict)
    """With `archive_retain`, the tables that have taken a name which this one had."""
    archives_unreadable: str | None = None
    hook_problems: dict[str, str] = field(default_factory=dict)
    """By the policy's key, why its function cannot be called."""
    with_own_policy: frozenset[int] = frozenset()
    """Partitions that another policy is for, in whole or in part. That one wins."""

    @property
    def timed(self) -> "Observation":
        """For questions about the rows' times: a table of ids as if `time_column` were its key."""
        clock = self.ids.clock
        return replace(self, key=clock.key, table=replace(self.table, column=clock.column)) if clock else self

    @property
    def node(self) -> Node:
        return self.nodes[self.table.oid]

    @property
    def line(self) -> list[Node]:
        """The table, then its ancestors."""
        return [self.node, *(self.nodes[ancestor.oid] for ancestor in self.table.ancestors)]

    @property
    def default(self) -> Partition | None:
        found = self.table.default
        return Partition(found.oid, found.name, Bound(BoundKind.DEFAULT), BEGINNING, END, found.kind) if found else None

    @cached_property
    def copies(self) -> list[Partition]:
        """The partitions that came from a split, and are yet to get their places and names."""
        return [partition for partition in self.partitions if partition.is_copy]

    @property
    def unchecked(self) -> list[Partition]:
        """Partitions that a fence vouched for, and that no scan has confirmed since."""
        oids = {tracked.oid for tracked in self.memory.tracked if tracked.unchecked}
        found = [partition for partition in self.partitions if partition.oid in oids] if oids else []
        return [*found, self.default] if self.memory.default_unchecked and self.default else found

    def targets_of(self, oid: int) -> list[Relation]:
        """The tables that a partition's foreign keys may refer to."""
        inherited = (key.target for key in self.table.outgoing)
        return list(dict.fromkeys([*inherited, *self.own_targets.get(oid, ())]))

    def family(self, oid: int) -> list[Node]:
        """A relation, then all that is below it."""
        node = self.nodes[oid]
        return [node, *(below for child in node.fingerprint.children or () for below in self.family(child))]

    def fingerprints(self, oid: int) -> tuple[Fingerprint, ...]:
        return tuple(node.fingerprint for node in self.family(oid))

    def place(self, partition: Partition) -> Fingerprint:
        """A fingerprint of its name, parent and bound alone."""
        if partition.oid in self.detached:
            return Fingerprint(partition.oid, partition.name, 0, None)
        return Fingerprint(partition.oid, partition.name, self.table.oid, partition.bound)

    @cached_property
    def _tracked(self) -> dict[int, Tracked]:
        return {tracked.oid: tracked for tracked in reversed(self.memory.tracked)}

    def is_processed(self, oid: int) -> bool:
        """Whether the table's rows have been through `before_expire`. Citus's copy of such a table counts too."""
        tracked = self.tracked(oid)
        return oid in self.memory.processed or bool(tracked and tracked.processed)

    def tracked(self, oid: int) -> Tracked | None:
        return self._tracked.get(oid)

    def label(self, name: Name) -> str:
        """A partition's name, with its schema only where that is not the table's."""
        return name.name if name.schema == self.table.name.schema else str(name)
