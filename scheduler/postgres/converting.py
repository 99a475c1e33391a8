"""SQL that puts a partitioned table in a plain table's place, with the plain one as its first partition."""

import json
import re
from dataclasses import dataclass, replace
from hashlib import sha256

from scheduler.planning.keys import split_bound
from scheduler.planning.snapshot import Partition, Relation, Table
from scheduler.policy.names import Name
from scheduler.postgres import blueprint as sibling
from scheduler.postgres import moving
from scheduler.postgres.blueprint import Blueprint, Index
from scheduler.postgres.connection import Database
from scheduler.postgres.fence import Fence, take_down
from scheduler.postgres.locks import EXCLUSIVE, Script, on_neighbours, on_table
from scheduler.postgres.quoting import ident, literal, query
from scheduler.postgres.ranges import bound_clause, key_column
from scheduler.postgres.relabelling import rename
from scheduler.postgres.settings import milliseconds, set_local

NEW_KEY = "lifecycle_key_"
_TOKENS = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|[()]""")


def obstacles(db: Database, table: Table) -> list[str]:
    statement = query(__package__, "obstacles", table=f"{table.oid:d}::oid", column=literal(table.column))
    return [found for (found,) in db.rows(statement)]


def _with_column(definition: str, column: str) -> str:
    """Adds a column at the end of the first list in parentheses."""
    depth = 0
    for token in _TOKENS.finditer(definition):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == ")" and not depth:
            return f"{definition[: token.start()]}, {column}{definition[token.start() :]}"
    raise ValueError(f"no list of columns in {definition}")


@dataclass
class Swap:
    table: Table
    first: Partition
    default: Name
    blueprint: Blueprint
    indexes: list[Index]
    grants: list[str]
    carried: list[tuple[int, str]]
    fence: Fence

    @classmethod
    def read(cls, db: Database, table: Table, first: Partition, default: Name, has_strays: bool) -> "Swap":
        found = sibling.read(db, {table.oid: 0})[table.oid]
        indexes = [index for index in sibling.indexes(db, [table.oid])[table.oid] if not index.name.startswith(NEW_KEY)]
        fence = Fence(
            table, Relation(table.oid, table.name), found.file, split_bound(first.bound), True, not has_strays
        )
        carried = db.rows(_carry_over(table, first))[0][0]
        return cls(table, first, default, found, indexes, sibling.grants(db, table.oid), carried, fence)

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

    def _stage(self, stage: int) -> list[str]:
        return [statement for number, statement in self.carried if number == stage]

    def _replace_keys(self) -> list[str]:
        alter, statements = f"ALTER TABLE {ident(self.table.name)}", []
        for index in self.short_keys:
            name, new = ident(index.name), self.new_key(index)
            if not index.constraint:
                statements += [
                    f"DROP INDEX {ident(new._replace(name=index.name))}",
                    f"ALTER INDEX {ident(new)} RENAME TO {name}",
                ]
                continue
            if index.primary:
                statements += self.fence.closed_for(f"{alter} ALTER {key_column(self.table)} SET NOT NULL")
            timing = re.search(r" DEFERRABLE( INITIALLY DEFERRED)?$|$", index.constraint)
            kind = "PRIMARY KEY" if index.primary else "UNIQUE"
            statements += [
                f"{alter} DROP CONSTRAINT {name}",
                f"{alter} ADD CONSTRAINT {name} {kind} USING INDEX {ident(new.name)}{timing[0] if timing else ''}",
            ]
        return statements

    def _parent(self) -> list[str]:
        table, name, blueprint = self.table, ident(self.table.name), self.blueprint
        place = f" TABLESPACE {ident(blueprint.tablespace)}" if blueprint.tablespace else ""
        statements = [
            f"CREATE TABLE {name} (LIKE {ident(self.first.name)} {sibling.LIKE} INCLUDING COMMENTS) "
            f"PARTITION BY RANGE ({key_column(table)}){place}",
            f"ALTER TABLE {name} DROP CONSTRAINT {ident(self.fence.name)}",
            *sibling.furnish(table, blueprint, [table.name]),
            *(grant % name for grant in self.grants),
        ]
        for index in map(self.extended, self.indexes):
            if index.constraint:
                statements.append(f"ALTER TABLE {name} ADD CONSTRAINT {ident(index.name)} {index.constraint}")
            else:
                statements.append(f"CREATE {'UNIQUE ' * index.unique}INDEX {ident(index.name)} ON {name} {index.body}")
        return statements

    def expect_unaltered(self) -> str:
        same = f"({_carry_over(self.table, self.first)}) = {literal(json.dumps(self.carried))}::jsonb"
        count = f"(SELECT count(*) FROM pg_index WHERE indrelid = {self.table.oid:d})"
        indexes = f"{count} = {len(self.indexes) + len(self.short_keys)}"
        return f"SELECT lifecycle.expect({same} AND {indexes}, 'the table was altered meanwhile')"

    def script(self, lock_timeout: float) -> Script:
        table, fence, first, blueprint = self.table, self.fence, self.first.name, self.blueprint
        attach = f"ALTER TABLE {ident(table.name)} ATTACH PARTITION"
        # Rows outside the first partition's bounds move before any trigger exists to fire for them.
        leave, arrive = moving.via_staging(
            table, replace(blueprint, insert_triggers=[]), fence.relation, fence.strays, self.default
        )
        views = self._stage(0)
        prepare = [
            fence.expect_few(2 * moving.locked_rows(table)),
            *[set_local("lock_timeout", milliseconds(0.4 * lock_timeout / max(len(views), 1)))] * bool(views),
            *views,
        ]
        change = [
            fence.expect_standing(),
            *leave,
            *self._stage(1),
            *self._replace_keys(),
            *rename(table.name, first, self.indexes),
            *self._parent(),
            *self._stage(2),
            *fence.closed_for(f"{attach} {ident(first)} {bound_clause(*split_bound(self.first.bound))}"),
            *take_down(Relation(table.oid, first), [fence.name]),
            *sibling.create_like(table, blueprint, self.default, None),
            *sibling.furnish(table, blueprint, [self.default]),
            f"{attach} {ident(self.default)} DEFAULT",
            *arrive,
            *sibling.secure(blueprint, [table.name, first, self.default]),
            *self._stage(3),
        ]
        return Script([on_table(table, EXCLUSIVE), *on_neighbours(table, EXCLUSIVE, None)], change, prepare)


def _carry_over(table: Table, first: Partition) -> str:
    return query(__package__, "carry_over", table=f"{table.oid:d}::oid", first=literal(ident(first.name)))
