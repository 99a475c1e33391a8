"""SQL that puts a partitioned table in a plain table's place, with the plain one as its first partition."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum
from hashlib import sha256
from typing import NamedTuple

from scheduler.ddl import citus, citus_conversion, new_partition
from scheduler.ddl.attach import attach_statement
from scheduler.ddl.fence import PREFIX as FENCE
from scheduler.ddl.fence import Fence, IndexedFence, drop_function, take_down
from scheduler.ddl.guards import Refusal, expect_none
from scheduler.ddl.move_rows import Move
from scheduler.ddl.quoting import ident
from scheduler.ddl.ranges import key_column, outside
from scheduler.model.definitions import Definition, Index
from scheduler.model.tree import Partition, Table
from scheduler.policy.names import Name
from scheduler.schemes.likeness import Member
from scheduler.schemes.naming import with_suffix
from scheduler.situation import Situation

NEW_KEY = "lifecycle_key_"
"""Starts the name of each index that a conversion builds ahead. A fingerprint leaves those out."""
_TOKENS = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|[()]""")
_READER = re.compile(r'CREATE (?:OR REPLACE )?(VIEW|MATERIALIZED VIEW|POLICY) ((?:"[^"]*"|[^ "])+)')


class Stage(IntEnum):
    """When a statement of `carry_over.sql` runs."""

    LOCKING = 0
    BEFORE_RENAME = 1
    BEFORE_ATTACH = 2
    LAST = 3
    NEW_PARENT = 4
    """Before all the others, while the parent still has the name from `parent_name`."""


class Carried(NamedTuple):
    stage: Stage
    statement: str


def parent_name(table: Table) -> Name:
    """No other transaction ever sees it."""
    return Name(table.name.schema, f"lifecycle_parent_{table.oid:d}")


def remove_fence(table: Table, name: Name) -> list[str]:
    """Of either kind, from the plain table under this name."""
    own_function = [] if citus.abilities(table).watching_writes else [drop_function(table.relation)]
    return [take_down(name), *own_function]


def list_ends(definition: str) -> list[int]:
    """Where each outermost list in parentheses ends."""
    depth, ends = 0, []
    for token in _TOKENS.finditer(definition):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == ")" and not depth:
            ends.append(token.start())
    return ends


def _with_column(definition: str, column: str) -> str:
    end = list_ends(definition)[0]
    return f"{definition[:end]}, {column}{definition[end:]}"


@dataclass(frozen=True)
class Conversion:
    situation: Situation
    first: Partition
    default: Name | None
    definition: Definition
    grants: list[str]
    sequences: list[tuple[Name, str]]
    """Those of its serial columns, each with its column."""
    carried: list[Carried]
    fence: Fence | None

    @property
    def table(self) -> Table:
        return self.situation.table

    @property
    def indexes(self) -> list[Index]:
        return [index for index in self.definition.indexes if not index.name.startswith(NEW_KEY)]

    @property
    def move(self) -> Move | None:
        """Of the rows that fall outside the first partition."""
        return Move(self.situation.observed, self.table.oid, [self.default]) if self.default else None

    @property
    def short_keys(self) -> list[Index]:
        """Unique indexes that lack the time column. A partitioned table cannot have them.

        One that is no B-tree is a key WITHOUT OVERLAPS, which no further column would help.
        """
        unique = (index for index in self.indexes if index.unique and index.method == "btree")
        return [index for index in unique if self.table.column not in index.columns]

    def extended(self, index: Index) -> Index:
        if index not in self.short_keys:
            return index
        column = key_column(self.table)
        constraint = index.constraint and _with_column(index.constraint, column)
        return index._replace(body=_with_column(index.body, column), constraint=constraint)

    def _ahead(self, essence: str) -> Name:
        digest = sha256(f"{self.table.oid} {essence}".encode()).hexdigest()
        return Name(self.table.name.schema, NEW_KEY + digest[:12])

    def new_key(self, index: Index) -> Name:
        return self._ahead(f"{index.name} {self.extended(index).body}")

    def build(self, index: Index) -> str:
        name, table = ident(self.new_key(index).name), ident(self.table.name)
        return f"CREATE UNIQUE INDEX CONCURRENTLY {name} ON {table} {self.extended(index).body}"

    def index_of(self, fence: IndexedFence) -> Name:
        return self._ahead(fence.index_body)

    def build_index_of(self, fence: IndexedFence) -> str:
        name, table = ident(self.index_of(fence).name), ident(self.table.name)
        return f"CREATE INDEX CONCURRENTLY {name} ON {table} {fence.index_body}"

    def stage(self, stage: Stage) -> list[str]:
        return [carried.statement for carried in self.carried if carried.stage == stage]

    def reading_only(self, more: list[str]) -> list[str]:
        """The views and policies that say `FROM ONLY` the table, as PostgreSQL prints them, here or in `more`."""
        name = r"\.".join(f"(?:{re.escape(part)}|{re.escape(ident(part))})" for part in self.table.name)
        statements = (*self.stage(Stage.LAST), *more)
        found = (_READER.match(text) for text in statements if re.search(rf'ONLY {name}(?![\w"])', text))
        return list(dict.fromkeys(f"the {reader[1].lower()} {reader[2]}" for reader in found if reader))

    def make_ready(self) -> list[str]:
        """What cannot be part of the swap's transaction. It can be done twice, and does no harm if no swap follows."""
        checks = [check.name for check in self.definition.checks if not check.name.startswith(FENCE)]
        return [
            *citus_conversion.name_checks_alike(self.table, checks, self.situation.policy.lock_wait),
            *citus_conversion.free_sequences_on_workers(self.table, self.sequences),
        ]

    def build_parent(self) -> list[str]:
        """With its default partition. This comes before the locks, so it may only read the table."""
        table, parent, blueprint = self.table, parent_name(self.table), self.situation.blueprint
        name = ident(parent)
        statements = [
            f"CREATE TABLE {name} (LIKE {ident(table.name)} {new_partition.LIKE} INCLUDING COMMENTS) "
            f"PARTITION BY RANGE ({key_column(table)}){new_partition.in_tablespace(blueprint)}",
            take_down(parent),
            *self.stage(Stage.NEW_PARENT),
            *new_partition.hand_over(table, blueprint, [parent]),
        ]
        for index in self.indexes:
            label, whole = ident(self._parents(index).name), self.extended(index)
            if whole.constraint:
                statements.append(f"ALTER TABLE {name} ADD CONSTRAINT {label} {whole.constraint}")
            else:
                statements.append(
                    f"CREATE {'UNIQUE INDEX' if whole.unique else 'INDEX'} {label} ON {name} {whole.body}"
                )
        statements += citus_conversion.share_sequences(table, parent, self.sequences)
        statements += new_partition.distribute(table, blueprint, parent)
        statements += [grant % name for grant in self.grants]
        if self.default:
            statements += new_partition.build(replace(table, name=parent), blueprint, [Member(self.default)])
            statements.append(f"ALTER TABLE {name} ATTACH PARTITION {ident(self.default)} DEFAULT")
        return statements

    def _parents(self, index: Index) -> Name:
        return self._ahead(f"parent {index.name}")

    def swap(self) -> list[str]:
        table, first, fence = self.table, self.first.name, self.fence
        exchange = [
            *self.stage(Stage.BEFORE_RENAME),
            *self._replace_keys(),
            *self._rename(),
            *citus_conversion.pass_sequences(table, first, self.sequences),
            *self.stage(Stage.BEFORE_ATTACH),
            *self._proven(attach_statement(table, self.first)),
            *remove_fence(table, first),
        ]
        if isinstance(fence, IndexedFence):
            exchange.append(f"DROP INDEX {ident(self.index_of(fence))}")
        exchange = self._without_strays(exchange)
        return [
            *citus.allow_triggers(table),
            *(fence.by_index(exchange) if isinstance(fence, IndexedFence) else exchange),
            *new_partition.secure(self.situation.blueprint, [table.name, first, *filter(None, [self.default])]),
            *self.stage(Stage.LAST),
        ]

    def _without_strays(self, exchange: list[str]) -> list[str]:
        """Rows outside the first partition move out first. Where they cannot, there must be none."""
        table, move = self.table, self.move
        strays = self.fence.strays if self.fence else outside(key_column(table), *self.first.bound.values)
        if move and not move.obstacle:
            return move.under_lock(strays, exchange)
        why = "rows outside the first partition have arrived"
        return [expect_none(f"{ident(table.name)} WHERE {strays}", why, Refusal.STALE), *exchange]

    def _proven(self, statement: str) -> list[str]:
        """A statement that scans the table, unless the fence spares it that."""
        return self.fence.closed_for(statement) if self.fence else [statement]

    def _replace_keys(self) -> list[str]:
        alter, statements = f"ALTER TABLE {ident(self.table.name)}", []
        for index in self.short_keys:
            name, new = ident(index.name), self.new_key(index)
            if not index.constraint:
                statements.append(f"DROP INDEX {ident(new._replace(name=index.name))}")
                statements.append(f"ALTER INDEX {ident(new)} RENAME TO {name}")
                continue
            if index.primary:
                statements += self._proven(f"{alter} ALTER {key_column(self.table)} SET NOT NULL")
            timing = re.search(r" DEFERRABLE( INITIALLY DEFERRED)?$", index.constraint)
            kind = "PRIMARY KEY" if index.primary else "UNIQUE"
            statements += [
                f"{alter} DROP CONSTRAINT {name}",
                f"{alter} ADD CONSTRAINT {name} {kind} USING INDEX {ident(new.name)}{timing[0] if timing else ''}",
            ]
        return statements

    def _rename(self) -> list[str]:
        """The parent takes the table's name, and its indexes take those of the table's."""
        old, new = self.table.name, self.first.name
        statements, used = [f"ALTER TABLE {ident(old)} RENAME TO {ident(new.name)}"], set()
        for number, index in enumerate(self.indexes):
            name = f"{new.name}_{index.name.removeprefix(old.name).lstrip('_')}"
            if with_suffix(name, "") != name or name in used:
                name = with_suffix(new.name, f"{new.name[-10:]}_i{number}")
            used.add(name)
            statements.append(f"ALTER INDEX {ident(Name(old.schema, index.name))} RENAME TO {ident(name)}")
        statements.append(f"ALTER TABLE {ident(parent_name(self.table))} RENAME TO {ident(old.name)}")
        return statements + [
            f"ALTER INDEX {ident(self._parents(index))} RENAME TO {ident(index.name)}" for index in self.indexes
        ]
