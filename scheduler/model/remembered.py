"""What the ledger holds on a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from enum import StrEnum
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from scheduler import text
from scheduler.model.bounds import BEGINNING, END, Bound, IdRange, id_ends
from scheduler.model.copies import Copy
from scheduler.model.ids import Mark
from scheduler.model.indexed import Indexed
from scheduler.model.tree import Column, Kind
from scheduler.policy.amounts import Bytes, Length, or_ids, parse_size
from scheduler.policy.durations import Duration, parse_duration
from scheduler.policy.names import Name, Pattern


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
    released_at: datetime | None = None
    released_by: str | None = None
    release_reason: str | None = None
    inside: tuple[int, ...] = ()
    """The ancestors of the held relation. Removing any of them would remove it."""
    names: tuple[str, ...] = ()
    """All that the held table has had. The hold reaches any table that has one of them."""
    parts: frozenset[int] = frozenset()
    """Its partitions, past and present. The hold reaches them wherever they are."""
    ids: IdRange | None = None

    @property
    def subjects(self) -> tuple[int | str, ...]:
        return self.relation, *self.inside, *self.parts, self.table, *self.names

    def in_force(self, now: datetime) -> bool:
        return not self.released_at and (self.until is None or self.until > now)

    def extent(self, zone: tzinfo = UTC) -> str:
        if self.ids:
            return text.id_range(*id_ends(self.ids).values())
        if (self.lower, self.upper) == (BEGINNING, END):
            return "the whole table"
        return f"{text.moment(self.lower, zone)} to {text.moment(self.upper, zone)}"

    def described(self) -> dict[str, object]:
        ends = {
            "from": None if self.lower == BEGINNING else self.lower,
            "to": None if self.upper == END else self.upper,
            **id_ends(self.ids),
        }
        rest = ("until", "reason", "placed_at", "placed_by", "released_at", "released_by", "release_reason")
        return {"id": self.id, "table": self.table, **ends, **{key: getattr(self, key) for key in rest}}


@dataclass(frozen=True)
class Pause:
    relation: int
    table: str
    reason: str
    until: datetime | None
    placed_at: datetime
    placed_by: str
    table_id: int = 0
    last_name: str = ""
    """Its table's at the last run. It reaches a table of this name too, and of the one that it was placed on."""

    @property
    def subjects(self) -> tuple[int | str, ...]:
        return self.relation, self.table, self.last_name

    def described(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in ("table", "reason", "until", "placed_at", "placed_by")}


class HoldReach(NamedTuple):
    """The relations whose holds reach a table's partitions."""

    by_range: tuple[int, ...] = ()
    """A hold on one of these keeps the partitions that it overlaps."""
    whole: tuple[int, ...] = ()
    """A hold on one of these keeps every partition, since its range is of another column."""
    names: tuple[str, ...] = ()
    """As `by_range`, for a hold on an earlier table of the same name."""
    compares_ids: bool = True
    """False below another table of ranges, where a hold's ids may be those of another column."""
    default: int = 0
    """Rows move out of the default partition, so a hold on it or below it counts as one on the table."""

    @property
    def subjects(self) -> tuple[int | str, ...]:
        return *self.by_range, *self.whole, *self.names

    def joined(self, others: Iterable["HoldReach"]) -> "HoldReach":
        every = [self, *others]
        return self._replace(
            by_range=tuple(dict.fromkeys(oid for one in every for oid in one.by_range)),
            whole=tuple(dict.fromkeys(oid for one in every for oid in one.whole)),
            names=tuple(dict.fromkeys(name for one in every for name in one.names)),
            compares_ids=all(one.compares_ids for one in every),
        )


class State(StrEnum):
    """What the ledger says of a partition."""

    ATTACHED = "attached"
    DETACHED = "detached"
    """It is dropped once its grace has ended."""
    KEPT = "kept"
    """Detached, and never dropped."""
    DISPLACED = "displaced"
    """Someone else detached it while it was inside retention. It is never dropped."""
    LOADING = "loading"
    """`restore` is filling it from an archive."""
    BUILDING = "building"
    """A step made it, and is yet to attach it. It has no row that is not elsewhere too."""


class Place(StrEnum):
    """Where the catalog has it."""

    ATTACHED = "attached"
    DETACHED = "detached"
    ELSEWHERE = "elsewhere"
    """Renamed, or part of another table."""
    GONE = "gone"
    REBUILT = "rebuilt"
    """Gone, and Citus has put a copy in its place."""


@dataclass(frozen=True)
class Tracked:
    """A partition that the ledger follows because it is out of the ordinary."""

    oid: int
    name: Name
    bound: Bound
    state: State
    since: datetime
    found: Place
    kind: Kind
    unchecked: bool
    """It was attached behind a fence, and no scan has confirmed since that its rows are inside its bounds."""
    columns: tuple[Column, ...]
    """The table's columns when it was detached, if they are known."""
    late: bool = False
    """It was made for rows that were past retention when they arrived."""
    namesake: int | None = None
    """If it is gone, a table that has its name and is no partition."""
    table_bytes: int | None = None
    """If it was detached on its way out for `max_size`, its table's size then."""
    after_create_due: bool = False
    before_expire_due: bool = False
    """It was detached under a policy with that key, and the call has not been made."""
    processed: bool = False
    """Its rows have been through `before_expire`."""


@dataclass(frozen=True)
class Terms:
    """The parts of a policy that say when and how rows may go."""

    retain: Length | None
    grace: Duration | None
    archives: bool
    drops: bool
    key: str | None
    zone: ZoneInfo
    epoch: datetime | None = None
    time_column: str | None = None
    max_size: Bytes | None = None
    min_retain: Length | None = None
    calls: bool = False
    """Rows go through `before_expire` first."""
    archive_retain: Duration | None = None

    @classmethod
    def read(cls, settings: Mapping[str, str]) -> Self:
        return cls(
            retain=None if settings["retain"] == "forever" else or_ids(parse_duration)(settings["retain"]),
            grace=parse_duration(settings["grace"]) if "grace" in settings else None,
            archives="archive" in settings,
            drops=settings.get("expire", "drop") == "drop",
            key=settings.get("key"),
            zone=ZoneInfo(settings.get("timezone", "UTC")),
            epoch=datetime.fromisoformat(settings["key_epoch"]) if "key_epoch" in settings else None,
            time_column=settings.get("time_column"),
            max_size=parse_size(settings["max_size"]) if "max_size" in settings else None,
            min_retain=or_ids(parse_duration)(settings["min_retain"]) if "min_retain" in settings else None,
            calls="before_expire" in settings,
            archive_retain=parse_duration(settings["archive_retain"]) if "archive_retain" in settings else None,
        )

    @property
    def reading(self) -> str:
        """How the key is read, in words. A UUID is read as `uuidv7` without one."""
        return f"{self.key or 'uuidv7'} from {self.epoch}" if self.epoch else self.key or "uuidv7"

    @property
    def settings(self) -> dict[str, str]:
        written = {
            "retain": self.retain or "forever",
            "grace": self.grace,
            "archive": "yes" if self.archives else None,
            "expire": "drop" if self.drops else "detach",
            "key": self.key,
            "key_epoch": self.epoch,
            "time_column": self.time_column,
            "max_size": self.max_size,
            "min_retain": self.min_retain,
            "before_expire": "yes" if self.calls else None,
            "archive_retain": self.archive_retain,
            "timezone": self.zone,
        }
        return {key: str(value) for key, value in written.items() if value}


@dataclass(frozen=True)
class Trust:
    """What the brake lets pass without asking."""

    terms: Terms | None = None
    """The strictest since the last approval. None for a table that is new to us."""
    key_confirmed: bool = False
    """Rows have expired under the policy's reading of the key."""
    moved: bool = False
    """The ledger was written in another database, and no expiry has been approved in this one."""


RETIRED = "{}"


@dataclass
class Memory:
    id: int | None = None
    name: str | None = None
    oid: int = 0
    name_now: Name | None = None
    """Of the table with that OID, if it still exists."""
    policy: str | None = None
    """As a run last saw it. It is `RETIRED` once a run has found that there is none."""
    policy_file: str | None = None
    root: str | None = None
    """The table above it whose policy it had."""
    id_marks: tuple[Mark, ...] = ()
    due_since: datetime | None = None
    """When runs began to leave a removal undone."""
    trust: Trust = field(default_factory=Trust)
    enrolled_at: datetime | None = None
    last_run: datetime | None = None
    last_success: datetime | None = None
    attention: str | None = None
    """What went wrong with the steps of the last run."""
    analyzed_at: datetime | None = None
    default_unchecked: bool = False
    """As `Tracked.unchecked`, for the default partition."""
    lists_all: bool = False
    """It knows of every partition that is attached."""
    holds: Indexed[Hold] | None = field(default_factory=Indexed)
    """All in the database. None when they could not be read."""
    pauses: Indexed[Pause] = field(default_factory=Indexed)
    """All in the database."""
    processed: frozenset[int] = frozenset()
    """All tables in the database whose rows have been through `before_expire`, under whichever parent."""
    tracked: list[Tracked] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)
    former_names: dict[str, datetime] = field(default_factory=dict)
    """Each name that it had before `name`, and until when."""

    def names_since(self, when: datetime) -> list[str]:
        former = [name for name, until in self.former_names.items() if until >= when]
        return [*former, self.name] if self.name else former

    @property
    def name_then(self) -> Name:
        """At its last run."""
        return Pattern.parse(self.name or "").name

    @property
    def policy_names(self) -> list[Name]:
        """A policy for any of these was for this table, at its last run."""
        return [self.name_then, Pattern.parse(self.root).name] if self.root else [self.name_then]

    @property
    def renamed_to(self) -> Name | None:
        return self.name_now if self.name_now and str(self.name_now) != self.name else None
