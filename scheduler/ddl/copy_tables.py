"""The tables of a copy, with the partition's indexes, keys and privileges.

The pieces of a split hang in a tree of partitioned tables. So the copy routes each row in one scan, the swap attaches
one table however many pieces there are, and `actions/unfold.py` then lifts them out a few at a time.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scheduler.ddl import arrival, citus, citus_copies, new_partition
from scheduler.ddl.quoting import ident, idents, literal, set_local
from scheduler.ddl.ranges import bound_clause, key_column
from scheduler.model.copies import Copy
from scheduler.model.definitions import Belongings, Constraint, Index
from scheduler.model.tree import Identity, Node
from scheduler.policy.names import Name
from scheduler.schemes.naming import with_suffix
from scheduler.situation import Situation

FAN_OUT = 6
_ROUGH_STATISTICS = 10
_NO_AUTOVACUUM = "autovacuum_enabled = 'No'"
"""Its lock would keep the copy from its place. By the capital, `lifecycle.settle_copy` tells this from a user's."""


class Branch(NamedTuple):
    name: Name
    values: tuple[str, str]
    parts: tuple["Branch", ...] = ()

    def top_down(self, parent: Name | None = None, depth: int = 0) -> Iterator[tuple["Branch", Name | None, int]]:
        yield self, parent, depth
        for part in self.parts:
            yield from part.top_down(self.name, depth + 1)


def tree(copy: Copy, nested: bool) -> Branch:
    level, height = [Branch(name, values) for name, values in zip(copy.leaves, copy.pieces, strict=True)], 0
    while nested and len(level) > FAN_OUT:
        groups = [level[start : start + FAN_OUT] for start in range(0, len(level), FAN_OUT)]
        height += 1
        level = [_joining(copy.root._replace(name=f"{copy.root.name}_g{height}_{n}"), g) for n, g in enumerate(groups)]
    return _joining(copy.root, level) if len(copy.pieces) > 1 else level[0]


def _joining(name: Name, parts: Sequence[Branch]) -> Branch:
    return Branch(name, (parts[0].values[0], parts[-1].values[1]), tuple(parts))


def deferred(key: str) -> str:
    """A statement may delete a row and what it refers to before our trigger has taken that row from the copy."""
    if key.endswith((" INITIALLY DEFERRED", " NOT ENFORCED")):
        return key
    return f"{key.removesuffix(' DEFERRABLE')} DEFERRABLE INITIALLY DEFERRED"


def index_name(leaf: Name, number: int, index: Index, source: Name) -> str:
    """It ends as the original does, which `lifecycle.settle_copy` keeps."""
    ending = index.name.removeprefix(source.name) if index.name.startswith(f"{source.name}_") else f"_{index.name}"
    return f"{leaf.name}_i{number}{with_suffix(ending[:18], '_' * 40).rstrip('_')}".removesuffix("_lookup")


@dataclass(frozen=True)
class Tables:
    situation: Situation
    source: Node
    own: Belongings
    copy: Copy
    columnar: bool
    tablespace: str | None
    lookup_index: str | None
    """What finds a logged row quickly. The copy has an index on it until it is in place."""

    @cached_property
    def tree(self) -> Branch:
        return tree(self.copy, citus.abilities(self.situation.table).subpartitions)

    @cached_property
    def indexes(self) -> list[Index]:
        return [index for index in self.own.definition.indexes if index.valid]

    @property
    def placing(self) -> tuple[str, ...]:
        """A setting, since that reaches indexes and shards too."""
        return (set_local("default_tablespace", self.tablespace or ""),)

    def create(self, branch: Branch, parent: Name | None, depth: int) -> list[str]:
        table, blueprint, name = self.situation.table, self.situation.blueprint, ident(branch.name)
        like = f"(LIKE {ident(self.source.name)} {new_partition.LIKE} INCLUDING COMMENTS)"
        opening = f"PARTITION OF {ident(parent)} {bound_clause(*branch.values)}" if parent else like
        method = "columnar" if self.columnar else self.own.access_method
        storage = f"PARTITION BY RANGE ({key_column(table)})" if branch.parts else f"USING {ident(method)}"
        statements = [set_local("default_tablespace", "" if branch.parts else self.tablespace or "")]
        # It gets the partition's own triggers in the end.
        statements += [f"CREATE TABLE {name} {opening} {storage}", arrival.drop_triggers(branch.name)]
        if self.source.fingerprint.parent and (not branch.parts or citus.abilities(table).subpartitions):
            statements.append(new_partition.add_proof(table, branch.name, branch.values, label=f"_{depth}"))
        statements += new_partition.hand_over(table, blueprint, [branch.name])
        statements += new_partition.close_to_direct_readers(blueprint, [branch.name])
        if not branch.parts:
            statements.append(new_partition.close_like(self.source.name, branch.name))
            statements += [] if self.columnar else [f"ALTER TABLE {name} SET ({self._options})"]
        return statements

    @property
    def _options(self) -> str:
        if re.search(r"(^|, )autovacuum_enabled\b", self.own.options):
            return self.own.options
        return ", ".join(filter(None, [self.own.options, _NO_AUTOVACUUM]))

    def spread(self) -> list[str]:
        table, blueprint = self.situation.table, self.situation.blueprint
        names = [branch.name for branch, _, _ in self.tree.top_down()]
        statements = citus_copies.put_beside(table, self.copy.root)
        if not statements:
            return []
        return [
            *self.placing,
            *statements,
            *(r for name in names for r in new_partition.revokes(table, blueprint, name)),
        ]

    def index(self, leaf: Name) -> list[str]:
        statements = []
        for number, index in enumerate(self.indexes):
            name = index_name(leaf, number, index, self.source.name)
            statements.append(_add_index(index, leaf, name))
            if index.identity and self.source.identity is Identity.INDEX:
                statements.append(f"ALTER TABLE {ident(leaf)} REPLICA IDENTITY USING INDEX {ident(name)}")
        if self.source.identity in (Identity.FULL, Identity.NOTHING):
            statements.append(f"ALTER TABLE {ident(leaf)} REPLICA IDENTITY {self.source.identity.name}")
        if self.lookup_index and not self.columnar:
            statements.append(f"CREATE INDEX {ident(f'{leaf.name}_lookup')} ON {ident(leaf)} ({self.lookup_index})")
        return [*statements, *self._analyzing(leaf)]

    def _analyzing(self, leaf: Name) -> list[str]:
        """Many pieces get rough statistics. Naming the columns leaves autovacuum to follow with the full ones.

        But PostgreSQL then passes over the expressions of indexes.
        """
        if len(self.copy.pieces) == 1 or any(None in index.columns for index in self.indexes):
            return [f"ANALYZE {ident(leaf)}"]
        columns = idents([column.name for column in self.source.columns])
        return [set_local("default_statistics_target", _ROUGH_STATISTICS), f"ANALYZE {ident(leaf)} ({columns})"]

    def index_tree(self) -> list[str]:
        """These take in the pieces' indexes, which ATTACH would otherwise have to do under its locks."""
        shared = [index for index in self.indexes if index.inherited]
        return [_add_index(index, self.copy.root, f"{self.copy.root.name}_t{n}") for n, index in enumerate(shared)]

    def open_up(self, leaf: Name) -> list[str]:
        """Only once it is the partition: until then, no one may write to it."""
        comment = [f"COMMENT ON TABLE {ident(leaf)} IS {literal(self.own.comment)}"] if self.own.comment else []
        return [*(grant % ident(leaf) for grant in self.own.grants), *comment]

    @property
    def foreign_keys(self) -> list[Constraint]:
        return self.own.definition.foreign_keys


def _add_index(index: Index, table: Name, name: str) -> str:
    if index.constraint:
        return f"ALTER TABLE {ident(table)} ADD CONSTRAINT {ident(name)} {index.constraint}"
    return f"CREATE {'UNIQUE ' if index.unique else ''}INDEX {ident(name)} ON {ident(table)} {index.body}"
