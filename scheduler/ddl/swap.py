"""The one way that a copy takes a partition's place, in one piece or in many, while the application writes to it.

The copy is built beside the partition, and follows it through a log. Under the locks only the last few changes are
left to apply. The swap waits for every older snapshot, because one would find the copy as it was earlier.
Each phase commits, and the ledger counts them, so a later plan carries on from there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from scheduler.ddl import (
    alignment,
    arrival,
    citus,
    citus_copies,
    copy_removal,
    extras,
    new_partition,
    removal,
    subscribers,
)
from scheduler.ddl.copy_log import Log, stop_watching
from scheduler.ddl.copy_rows import Rows
from scheduler.ddl.copy_tables import FAN_OUT, Branch, Tables, deferred, index_name
from scheduler.ddl.guards import Refusal, expect, expect_no_predicate_locks
from scheduler.ddl.locks import WHOLE_TABLE, giving_way, implied, lock, outright, slow_transaction, transaction
from scheduler.ddl.move_rows import CHECK_NOW
from scheduler.ddl.quoting import ident, in_batches, literal, set_local
from scheduler.ddl.ranges import bound_clause
from scheduler.model.copies import SET_ASIDE, SWAPPED, Copy, Purpose
from scheduler.model.definitions import OWN_NAME, ExtraKind
from scheduler.model.phase import Forget, Gauge, Mode, Note, Record, Snapshots, Succession, Track, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Way
from scheduler.model.tree import Kind, Node, Partition, Relation
from scheduler.policy.names import Name, quoted
from scheduler.schemes.likeness import Member
from scheduler.situation import Situation

_PER_PIECE = 1e-4
"""Seconds that the swap takes to lock a piece, and again to give it a trigger."""


@dataclass(frozen=True)
class Swap:
    situation: Situation
    old: Partition
    purpose: Purpose
    record: Record
    pieces: Sequence[tuple[str, str]] = ()
    """With none, the copy has the partition's own bounds and takes its name."""
    columnar: bool = False
    tablespace: str | None = None
    """With none, it stays where it is."""
    build: Sequence[str] = ()
    """For a detached table: how its empty copy is made. That gets none of its indexes and keys."""

    def way(self) -> Way:
        begun = copy_removal.usable(self.situation, self.old)
        phases = [self._counted(number, phase) for number, phase in enumerate(self._preparing())]
        before_copy = len(self._building) + 1
        # Until it has the rows there is nothing worth keeping. After that, the next plan carries on.
        undoing = (copy_removal.give_up(self.situation, self.copy, done) for done in range(1, before_copy + 1))
        cleanup = (*(phase for some in undoing for phase in some), *copy_removal.drop_tables(self.situation, self.copy))
        left = [*phases[begun.done if begun else 0 :], *self._finishing(len(phases))]
        return Way(tuple(giving_way(left) if self.copy.has_keys else left), cleanup)

    @property
    def needs(self) -> float | None:
        """Seconds for which it is expected to hold others up, if that is over its budget."""
        size = self.situation.observed.sizes.get(self.old.oid)
        pieces, own = len(self.copy.pieces), self._tables.own
        seconds = citus_copies.seconds_to_swap(self.situation.table, pieces, size.rows if size else 0)
        jobs = 1 + len(self._source.triggers) + self.copy.written_at_once + self.copy.has_keys + len(own.grants) / 4
        seconds += pieces * jobs * _PER_PIECE
        return seconds if seconds > self._budget else None

    @cached_property
    def copy(self) -> Copy:
        old, own = self.old, self.situation.observed.belongings[self.old.oid]
        begun = copy_removal.usable(self.situation, old)
        pieces = begun.pieces if begun else tuple(self.pieces) or (old.bound.values,)
        made = Copy(old.oid, old.name.schema, self.purpose, pieces, copy_removal.basis(self.situation, old))
        if len(pieces) == 1:
            indexes = enumerate(index for index in own.definition.indexes if index.valid)
            names = tuple((index_name(made.root, number, index, old.name), index.name) for number, index in indexes)
            made = replace(made, name=old.name.name, index_names=names)
        at_once = self._keys_come_first and not self.columnar and old.kind is Kind.PLAIN
        return replace(made, has_keys=bool(own.definition.foreign_keys) and at_once, written_at_once=at_once)

    @property
    def _source(self) -> Node:
        return self.situation.observed.nodes[self.old.oid]

    @property
    def _is_attached(self) -> bool:
        return self.old.oid not in self.situation.observed.detached

    @property
    def _keys_come_first(self) -> bool:
        return self._is_attached and citus.abilities(self.situation.table).adding_constraints_later

    @property
    def _budget(self) -> float:
        return citus.budget_for_ddl(self.situation.table, self.situation.policy)

    @cached_property
    def _tables(self) -> Tables:
        own, columnar = self._rows.own, self.columnar or self.old.kind is Kind.COLUMNAR
        tablespace = self.tablespace or own.tablespace
        return Tables(self.situation, self._source, own, self.copy, columnar, tablespace, self._rows.lookup_index)

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self.situation.table, self._source, self.situation.observed.belongings[self.old.oid], self.copy)

    @cached_property
    def _log(self) -> Log:
        strict = self.old.kind is Kind.COLUMNAR or not self._is_attached
        return Log(self._rows, strict, not self._tables.columnar)

    def _note(self, what: str) -> Record:
        return self.situation.record(Action.PREPARE, what, self.old)

    def _slow(self, what: str, work: Sequence[str]) -> Transaction:
        return slow_transaction(self.situation, self._note(what), work)

    def _quietly(self, statement: str) -> str:
        nested = len(self.copy.pieces) == 1 or citus.abilities(self.situation.table).subpartitions
        return arrival.quietly(self.copy.root, statement) if nested else statement

    def _counted(self, number: int, phase: Transaction) -> Transaction:
        first = [f"SELECT lifecycle.claim_copy({self.old.oid:d})"]
        if not number:
            described = literal(self.copy.described)
            first.append(f"SELECT lifecycle.begin_copy({self.situation.table.oid:d}, {self.old.oid:d}, {described})")
        return phase._replace(
            prepare=(*first, copy_removal.advance(self.copy, number, number), *phase.prepare),
            change=(*phase.change, copy_removal.advance(self.copy, number, number + 1)),
            expects=self.situation.observed.fingerprints(self.old.oid),
        )

    @cached_property
    def _building(self) -> list[Transaction]:
        table, blueprint, log = self.situation.table, self.situation.blueprint, self.copy.named("log")
        first = [
            removal.expect_droppable(self.old),
            expect(
                f"has_schema_privilege({literal(table.owner)}, {literal(log.schema)}, 'USAGE')",
                f"its owner, {quoted(table.owner)}, lacks USAGE on the schema, and needs it to log the changes",
                Refusal.REFUSED,
            ),
            subscribers.expect_unsubscribed([self._source]),
            *citus.expect_nothing_on_shards_alone(table, self.old.name),
            *self._log.create(),
            *new_partition.hand_over(table, blueprint, [log]),
            *new_partition.close_to_direct_readers(blueprint, [log]),
            new_partition.close_like(self.old.name, log),
            *citus_copies.put_beside(table, log, citus_copies.SPREAD_BY),
            *new_partition.revokes(table, blueprint, log),  # Each worker has applied its own default privileges.
            self._log.close_to_writers(),
        ]
        if self.build:
            return [self._slow("builds an empty copy", [*first, *self.build])]
        branches = list(self._tables.tree.top_down())
        batches = [[one for branch in some for one in self._tables.create(*branch)] for some in in_batches(branches)]
        batches[0][:0] = first
        batches[-1] += self._tables.spread()
        return [self._slow("builds an empty copy", batch) for batch in batches]

    def _preparing(self) -> Iterator[Transaction]:
        table, log, tables = self.situation.table, self._log, self._tables
        yield from self._building
        yield self._between_writes("begins to log its changes", log.run("watch"))
        same = arrival.expect_same_generated(self._source, "true", self.copy.root)
        copying = self._slow("copies its rows", [CHECK_NOW, *same, self._quietly(log.run("copy"))])
        yield copying._replace(gauge=self._gauge)
        if not self.build:
            if not citus.abilities(table).subpartitions and tables.tree.parts:
                apart = [
                    f"ALTER TABLE {ident(self.copy.root)} DETACH PARTITION {ident(one)}" for one in self.copy.leaves
                ]
                yield self._slow("takes the pieces apart", [*apart, f"DROP TABLE {ident(self.copy.root)}"])
            for leaves in in_batches(self.copy.leaves, FAN_OUT):
                indexing = [one for leaf in leaves for one in tables.index(leaf)]
                yield self._slow(
                    "indexes the copy",
                    [*citus_copies.no_local_execution(table), log.expect_intact(), *tables.placing, *indexing],
                )
            if citus.abilities(table).subpartitions and tables.tree.parts:
                yield self._slow("joins the indexes", [set_local("default_tablespace", ""), *tables.index_tree()])
        yield self._slow("catches up, and counts the rows", [CHECK_NOW, self._quietly(log.run("count"))])
        if self.copy.written_at_once:
            yield self._slow("begins to log the changes to the copy", log.watch_the_copy())
            yield self._between_writes("writes to the copy at once from now on", *log.writing_at_once())
        if self.copy.has_keys:
            yield from self._adding_keys()

    def _between_writes(self, what: str, *statements: str) -> Transaction:
        """No transaction writes to the partition both before it and after it."""
        locked = [self.situation.table.relation, self.old.relation] if self._is_attached else [self.old.relation]
        writers = [lock(relation, Mode.SHARE_ROW) for relation in locked]
        return transaction(self.situation, self._note(what), statements, writers)._replace(budget=self._budget)

    @property
    def _gauge(self) -> Gauge | None:
        size = self.situation.observed.sizes.get(self.old.oid)
        if not size or not citus.abilities(self.situation.table).seeing_statistics or self._tables.columnar:
            return None
        leaves = literal(list(map(ident, self.copy.leaves)))
        written = f"SELECT sum(pg_relation_size(leaf)) FROM unnest({leaves}::regclass[]) leaf"
        share = f"SELECT ({written})::float8 / greatest(pg_relation_size({self.old.oid:d}), 1)"
        return Gauge(f"copying {self.old.name}", share, size.rows)

    def _adding_keys(self) -> Iterator[Transaction]:
        """ATTACH would check every row under its locks. A key that is there already, it only takes over."""
        situation, tree = self.situation, self._tables.tree
        keys = [key._replace(definition=deferred(key.definition)) for key in self._tables.foreign_keys]
        applying = [CHECK_NOW, self._quietly(self._log.run("apply"))]
        yield self._slow("catches up", applying)
        for leaves in in_batches(self.copy.leaves, FAN_OUT):
            adding = [one for leaf in leaves for one in alignment.add_keys(leaf, keys)]
            locks = [implied(target, Mode.SHARE_ROW) for target in self._targets]
            yield transaction(situation, self._note("adds its foreign keys"), adding, locks)
            checking = [one for leaf in leaves for one in alignment.validate(leaf, [key.name for key in keys])]
            yield self._slow("checks its foreign keys", checking)
        shared = {deferred(key.definition) for key in situation.table.outgoing}
        for branch, _, _ in reversed(list(tree.top_down())):
            alter = f"ALTER TABLE {ident(branch.name)} ADD CONSTRAINT"
            joining = [f"{alter} {ident(key.name)} {key.definition}" for key in keys if key.definition in shared]
            if branch.parts and joining:
                locks = outright(situation.table, self._targets)
                yield transaction(situation, self._note("joins the foreign keys"), joining, locks)

    def _timing_keys(self) -> Iterator[str]:
        """Undoes `deferred`."""
        shared = {key.definition for key in self.situation.table.outgoing}
        for key in self._tables.foreign_keys if self.copy.has_keys else ():
            if deferred(key.definition) != key.definition:
                timing = (
                    "DEFERRABLE INITIALLY IMMEDIATE" if key.definition.endswith(" DEFERRABLE") else "NOT DEFERRABLE"
                )
                for table in [self.copy.root] if key.definition in shared else self.copy.leaves:
                    yield f"ALTER TABLE {ident(table)} ALTER CONSTRAINT {ident(key.name)} {timing}"

    @property
    def _targets(self) -> list[Relation]:
        """The tables that the partition refers to."""
        own = (extra.target for extra in self._tables.own.extras if extra.target)
        return [*(key.target for key in self.situation.table.outgoing), *own]

    def _finishing(self, done: int) -> Iterator[Transaction]:
        situation, table, log, old = self.situation, self.situation.table, self._log, self.old
        claiming = (f"SELECT lifecycle.claim_copy({old.oid:d})", copy_removal.advance(self.copy, done, done), CHECK_NOW)
        applying = self._quietly(log.run("apply"))
        yield self._slow("catches up", [*claiming, applying])
        if self._tables.columnar and self._keys_come_first:  # A queued snapshot would miss rows that came this late.
            applying = log.run("check")
        size, aside = situation.observed.sizes.get(old.oid), Name(self.copy.schema, f"{SET_ASIDE}{old.oid}")
        slow = self._is_attached and citus.is_slow_to_drop(table, size)
        leaving = [f"DROP TABLE {ident(old.name)}"]
        notes: list[Note] = [Forget(old.relation)]
        if slow:
            leaving = [
                removal.detach_statement(table, old),
                f"ALTER TABLE {ident(old.name)} RENAME TO {ident(aside.name)}",
            ]
            notes.append(Track(aside, old.bound, State.BUILDING))
        arriving, placed = self._arriving()
        for name, values in placed:
            notes += [Track(name, bound_clause(*values), State.ATTACHED if self._is_attached else State.KEPT)]
            notes += [Succession(old.oid, name)]
        locks = removal.parent_and(table, old) if self._is_attached else [lock(old.relation, Mode.EXCLUSIVE)]
        swapping = transaction(
            situation,
            self.record,
            [
                subscribers.expect_unsubscribed([self._source]),
                expect_no_predicate_locks([old.oid]),
                applying,
                *leaving,
                *([stop_watching(self.copy), *self._timing_keys()] if self.copy.written_at_once else []),
                log.expect_intact(and_applied=True),
                *arriving,
                copy_removal.advance(self.copy, done, SWAPPED),
                *citus.ask_workers_again(table),
            ],
            [*locks, *outright(table, self._targets)],
            prepare=(*claiming, log.expect_intact(), *citus.expect_no_snapshots_on_workers(table), applying),
            time_limit=WHOLE_TABLE,
            expects=situation.observed.fingerprints(old.oid),
            outlasts=Snapshots.ALL,
            notes=tuple(notes),
        )
        yield swapping._replace(budget=self._budget)
        if slow:
            yield from removal.discard_slowly(situation, old._replace(name=aside))
        yield from copy_removal.after_swap(situation, self.copy)

    def _arriving(self) -> tuple[list[str], list[tuple[Name, tuple[str, str]]]]:
        """The statements that put the copy in place, and the tables that are then in the partition's stead."""
        table, tree, tables = self.situation.table, self._tables.tree, self._tables
        statements = []
        triggers = tuple(
            extra._replace(name=extra.name.replace(OWN_NAME, self.old.name.name))
            for extra in tables.own.extras
            if extra.kind is ExtraKind.TRIGGER
        )
        for leaf in self.copy.leaves if not self.build else ():
            statements += [*tables.open_up(leaf), *new_partition.triggers(table, [Member(leaf, extras=triggers)])]
            if not self._keys_come_first:
                own = Member(leaf, extras=tables.own.extras)
                statements += extras.foreign_keys(table, [own])
        top: Sequence[Branch] = tree.parts if tree.parts and not citus.abilities(table).subpartitions else [tree]
        if not tree.parts:
            statements.append(f"ALTER TABLE {ident(tree.name)} RENAME TO {ident(self.old.name.name)}")
            top = [tree._replace(name=self.old.name)]
        for branch in top if self._is_attached else ():
            bound = bound_clause(*branch.values)
            statements.append(f"ALTER TABLE {ident(table.name)} ATTACH PARTITION {ident(branch.name)} {bound}")
        return statements, [(branch.name, branch.values) for branch in top]
