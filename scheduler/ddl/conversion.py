"""SQL that puts a partitioned table in a plain table's place, with the plain one as its first partition."""

import re
from dataclasses import dataclass
from enum import IntEnum
from hashlib import sha256
from typing import NamedTuple

from scheduler.ddl import new_partition
from scheduler.ddl.attach import attach_statement
from scheduler.ddl.fence import Fence, take_down
from scheduler.ddl.guards import Refusal, expect_none
from scheduler.ddl.move_rows import Move
from scheduler.ddl.quoting import ident
from scheduler.ddl.ranges import key_column, outside
from scheduler.model.definitions import Index
from scheduler.model.tree import Partition, Table
from scheduler.policy.names import Name
from scheduler.schemes.likeness import Member
from scheduler.schemes.naming import with_suffix
from scheduler.situation import Situation

NEW_KEY = "lifecycle_key_"
_TOKENS = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|[()]""")
_READER = re.compile(r'CREATE (?:OR REPLACE )?(VIEW|POLICY) ((?:"[^"]*"|[^ "])+)')


class Stage(IntEnum):
    """When a statement of `carry_over.sql` runs."""

    LOCKING = 0
    BEFORE_RENAME = 1
    BEFORE_ATTACH = 2
    LAST = 3


class Carried(NamedTuple):
    stage: Stage
    statement: str


def _with_column(definition: str, column: str) -> str:
    """Adds a column at the end of the first list in parentheses."""
    depth = 0
    for token in _TOKENS.finditer(definition):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == ")" and not depth:
            return f"{definition[: token.start()]}, {column}{definition[token.start() :]}"
    raise ValueError(f"no list of columns in {definition}")


@dataclass(frozen=True)
class Conversion:
    situation: Situation
    first: Partition
    default: Name
    indexes: list[Index]
    grants: list[str]
    carried: list[Carried]
    fence: Fence | None

    @property
    def table(self) -> Table:
        return self.situation.table

    @property
    def move(self) -> Move:
        """Of the rows that fall outside the first partition."""
        return Move(self.situation.observed, self.table.oid, [self.default])

    @property
    def short_keys(self) -> list[Index]:
        """Unique indexes that lack the time column. A partitioned table cannot have them."""
        return [index for index in self.indexes if index.unique and self.table.column not in index.columns]

    def extended(self, index: Index) -> Index:
        if index not in self.short_keys:
            return index
        column = key_column(self.table)
        constraint = index.constraint and _with_column(index.constraint, column)
        return index._replace(body=_with_column(index.body, column), constraint=constraint)

    def new_key(self, index: Index) -> Name:
        essence = f"{self.table.oid} {index.name} {self.extended(index).body}"
        return Name(self.table.name.schema, NEW_KEY + sha256(essence.encode()).hexdigest()[:12])

    def build(self, index: Index) -> str:
        name, table = ident(self.new_key(index).name), ident(self.table.name)
        return f"CREATE UNIQUE INDEX CONCURRENTLY {name} ON {table} {self.extended(index).body}"

    def stage(self, stage: Stage) -> list[str]:
        return [carried.statement for carried in self.carried if carried.stage == stage]

    @property
    def reading_only(self) -> list[str]:
        """The views and policies that say `FROM ONLY` the table, as PostgreSQL prints them."""
        name = r"\.".join(f"(?:{re.escape(part)}|{re.escape(ident(part))})" for part in self.table.name)
        found = (_READER.match(text) for text in self.stage(Stage.LAST) if re.search(rf'ONLY {name}(?![\w"])', text))
        return [f"the {reader[1].lower()} {reader[2]}" for reader in found if reader]

    def swap(self) -> list[str]:
        table, first, blueprint = self.table, self.first.name, self.situation.blueprint
        strays = self.fence.strays if self.fence else outside(key_column(table), *self.first.bound.values)
        exchange = [
            *self.stage(Stage.BEFORE_RENAME),
            *self._replace_keys(),
            *self._rename(),
            *self._parent(),
            *self.stage(Stage.BEFORE_ATTACH),
            *self._proven(attach_statement(table, self.first)),
            take_down(first),
            *new_partition.build(table, blueprint, [Member(self.default)]),
            f"ALTER TABLE {ident(table.name)} ATTACH PARTITION {ident(self.default)} DEFAULT",
        ]
        if self.move.obstacle:
            why = "rows outside the first partition have arrived"
            exchange.insert(0, expect_none(f"{ident(table.name)} WHERE {strays}", why, Refusal.STALE))
        else:
            exchange = self.move.under_lock(strays, exchange)
        secure = new_partition.secure(blueprint, [table.name, first, self.default])
        # An earlier try may have left a fence, which the new parent must not copy.
        leftover = [] if self.fence else [take_down(table.name)]
        return [*leftover, *exchange, *secure, *self.stage(Stage.LAST)]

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
        """The indexes are renamed too, which frees their names for the new parent."""
        old, new = self.table.name, self.first.name
        statements, used = [f"ALTER TABLE {ident(old)} RENAME TO {ident(new.name)}"], set()
        for number, index in enumerate(self.indexes):
            name = f"{new.name}_{index.name.removeprefix(old.name).lstrip('_')}"
            if with_suffix(name, "") != name or name in used:
                name = with_suffix(new.name, f"{new.name[-10:]}_i{number}")
            used.add(name)
            statements.append(f"ALTER INDEX {ident(Name(old.schema, index.name))} RENAME TO {ident(name)}")
        return statements

    def _parent(self) -> list[str]:
        table, name, blueprint = self.table, ident(self.table.name), self.situation.blueprint
        statements = [
            f"CREATE TABLE {name} (LIKE {ident(self.first.name)} {new_partition.LIKE} INCLUDING COMMENTS) "
            f"PARTITION BY RANGE ({key_column(table)}){new_partition.in_tablespace(blueprint)}"
        ]
        if self.fence:
            statements.append(f"ALTER TABLE {name} DROP CONSTRAINT {ident(self.fence.name)}")
        statements += new_partition.hand_over(table, blueprint, [table.name])
        statements += [grant % name for grant in self.grants]
        for index in map(self.extended, self.indexes):
            if index.constraint:
                statements.append(f"ALTER TABLE {name} ADD CONSTRAINT {ident(index.name)} {index.constraint}")
            else:
                kind = "UNIQUE INDEX" if index.unique else "INDEX"
                statements.append(f"CREATE {kind} {ident(index.name)} ON {name} {index.body}")
        return statements
