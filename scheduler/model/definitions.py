"""The definitions that a new table is built from."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from scheduler.model.tree import Identity, Relation

OWN_NAME = "\0"
"""Stands for the name of its table, in the name of a trigger or a constraint."""


class Index(NamedTuple):
    name: str
    unique: bool
    body: str
    """From `USING` on."""
    constraint: str | None
    valid: bool
    primary: bool
    method: str
    columns: list[str | None]
    inherited: bool = False
    identity: bool = False
    """It is its table's replica identity."""

    def is_among(self, others: list["Index"]) -> bool:
        return any(other.valid and (self.unique, self.body) == (other.unique, other.body) for other in others)


class ColumnDefinition(NamedTuple):
    name: str
    type: str
    collation: str | None
    not_null: bool
    expression: str | None
    """Its default, or how it is generated."""
    generated: str
    """As in `pg_attribute.attgenerated`."""


class Constraint(NamedTuple):
    name: str
    definition: str


@dataclass(frozen=True)
class Definition:
    """A table's columns, indexes, checks and foreign keys."""

    columns: list[ColumnDefinition]
    indexes: list[Index]
    checks: list[Constraint]
    foreign_keys: list[Constraint]


class ExtraKind(StrEnum):
    INDEX = "index"
    KEY = "key"
    CHECK = "check"
    FOREIGN_KEY = "foreign key"
    TRIGGER = "trigger"
    NOT_NULL = "NOT NULL"
    OPTION = "option"


class Extra(NamedTuple):
    """Something that a partition has, and that its table did not give it."""

    kind: ExtraKind
    definition: str
    """Cut free of its name and its table. A trigger's is a JSON list of the pieces between those, and its mode."""
    name: str
    target: Relation | None = None
    refers_to_partition: bool = False
    forbidden: bool = False
    """It uses a schema, a function or a table that the table's maintainer may not."""

    @property
    def essence(self) -> tuple[str, str]:
        return self.kind, self.definition

    @property
    def is_unique(self) -> bool:
        return self.kind is ExtraKind.KEY or (self.kind is ExtraKind.INDEX and self.definition.startswith("UNIQUE "))


class Sibling(NamedTuple):
    """One of a table's newest partitions, or a table below that."""

    oid: int
    name: str
    bound: str
    extras: tuple[Extra, ...] = ()
    parts: tuple["Sibling", ...] = ()
    key: str | None = None
    """How it is partitioned, such as `LIST (region)`."""
    same_key: bool = False
    """By the same key as the table."""
    identity: Identity = Identity.DEFAULT
    identity_columns: tuple[str, ...] = ()


class Locked(NamedTuple):
    """The newest partition, where a lock kept it from being read."""

    relation: Relation
    family: tuple[int, ...]
    """It, and all that is below it."""


@dataclass(frozen=True)
class Blueprint:
    """What a new partition needs in order to be a true sibling, beyond what LIKE and ATTACH give it."""

    tablespace: str | None
    access_method: str | None
    other_owner: bool
    row_security: bool
    forced_row_security: bool
    identity: Identity
    identity_index: str | None
    revokes: list[str]
    """Statements with `%s` in place of the new table."""
    unique_keys: list[list[str]]
    index_methods: list[str]
    extra_indexes: tuple[Index, ...] = ()
    """This and `options` come from the policy's template."""
    options: str = ""
    siblings: tuple[Sibling, ...] = ()
    """The newest is last. There are none where they have nothing of their own."""
    locked: Locked | None = None


class Belongings(NamedTuple):
    """What one partition has of its own."""

    grants: list[str]
    """Statements with `%s` in place of the table."""
    tied: list[str]
    """What no copy of it would have."""
    unfit_for_columnar: list[str]
    definition: Definition
    extras: tuple[Extra, ...]
    options: str
    access_method: str
    tablespace: str | None
    comment: str | None
    defaults: list[str]
    """Those of its columns that differ from the table's, in words."""
    perhaps_inexact: list[str]
    """Its columns whose text may not read back as the same value."""
