"""How a table becomes a partition, and what that takes where there is a default partition."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from scheduler.ddl import citus, extras, new_partition, removal
from scheduler.ddl.fence import Fence, take_down
from scheduler.ddl.guards import Refusal, expect, expect_none, expect_state
from scheduler.ddl.locks import (
    WHOLE_TABLE,
    implied,
    lock,
    lock_with_shards,
    on_referrers,
    on_targets,
    outlast_snapshots,
    transaction,
)
from scheduler.ddl.move_rows import Move, seconds_to_move, seconds_to_scan
from scheduler.ddl.quoting import ident, oids
from scheduler.ddl.ranges import between, bound_clause, key_column
from scheduler.model.definitions import ExtraKind, Locked
from scheduler.model.phase import Checked, Lock, Mode, Note, Record, Track, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Setback, Way
from scheduler.model.tree import Fingerprint, Partition, Table
from scheduler.policy.fields import USUAL_PAUSE
from scheduler.policy.names import Name
from scheduler.schemes.likeness import Member
from scheduler.situation import Situation

_ON_ROWS = (ExtraKind.CHECK, ExtraKind.NOT_NULL)
_QUICK_TO_SCAN = 100_000
_TRIES_WHEN_SLOW = 4
"""A longer budget is taken after three, and so is tried first."""


def attach_statement(table: Table, partition: Partition) -> str:
    bound = bound_clause(*partition.bound.values)
    return f"ALTER TABLE {ident(table.name)} ATTACH PARTITION {ident(partition.name)} {bound}"


def _aim(situation: Situation) -> float:
    """A longer `max_pause` allows more where there is no other way. It is no reason to hold others up for longer."""
    return min(situation.policy.pause, USUAL_PAUSE)


def is_quick_to_scan(situation: Situation, size: int) -> bool:
    """Whether a scan leaves most of `max_pause` for the rest. That is up to 8 MB."""
    return seconds_to_scan(size) <= _aim(situation) / 4


def is_small(situation: Situation, partition: Partition) -> bool:
    size = situation.observed.sizes.get(partition.oid)
    return bool(size and size.empty is not None and is_quick_to_scan(situation, size.bytes))


def has_large_default(situation: Situation) -> bool:
    return not is_quick_to_scan(situation, situation.observed.default_rows.bytes)


@dataclass(frozen=True)
class Attachment:
    situation: Situation
    partition: Partition
    record: Record
    moves: int
    """How many rows the default partition has for it."""
    loaded: bool = False
    """Earlier phases have made the table, with its rows, its foreign keys and its proof. Else it is built here."""
    checks: Sequence[str] = ()
    expects: tuple[Fingerprint, ...] = ()
    may_sweep: bool = True
    without: tuple[ExtraKind, ...] = ()
    """What it is not to get from its siblings."""

    @property
    def _table(self) -> Table:
        return self.situation.table

    @property
    def _is_late(self) -> bool:
        return self.situation.is_late(self.partition)

    @cached_property
    def members(self) -> list[Member]:
        if self.loaded:
            return [Member(self.partition.name)]
        return self.situation.likeness.members(self.partition, self.situation.taken, self.without, bool(self.moves))

    @property
    def _names(self) -> list[Name]:
        return [member.name for member in self.members]

    @cached_property
    def _move(self) -> Move | None:
        default = self._table.default
        return Move(self.situation.observed, default.oid, self._names) if default and self.moves else None

    @cached_property
    def fence(self) -> Fence | None:
        default = self._table.default
        if not default or not has_large_default(self.situation) or not Fence.can_stand_on(self._table, default.kind):
            return None
        return Fence(self._table, default.relation, self.partition.bound.values, keeps_range=False)

    @property
    def obstacle(self) -> str | None:
        return self._move.obstacle if self._move else None

    @cached_property
    def sweeps(self) -> bool:
        """Whether the rows move before the locks are taken. That gives way to anyone who wants one of them."""
        many = seconds_to_move(self._table, self.moves) > _aim(self.situation) * 3 / 4
        return bool(self.may_sweep and self._move and many and self._move.can_sweep)

    @property
    def needs(self) -> float | None:
        """Seconds for which it would hold others up, if that is over `max_pause`."""
        if not self._table.default:
            return None
        seconds = 0 if self.sweeps else seconds_to_move(self._table, self.moves)
        if not self.fence:
            seconds += seconds_to_scan(self.situation.observed.default_rows.bytes) * (2 if self.moves else 1)
        return seconds if seconds > self.situation.policy.pause else None

    def ways(self, urgent: bool = False) -> tuple[Way, ...]:
        """`urgent` says that inserts need it now. They, and rows that must move, come before its likeness."""
        if not self.loaded and (locked := self.situation.blueprint.locked):
            return self._beside_locked(locked, urgent)
        kinds = {extra.kind for member in self.members for extra in member.extras}
        ways = self._usual_ways()
        if urgent and ExtraKind.FOREIGN_KEY in kinds:  # These are added under the locks, to each leaf.
            how = "since inserts need it, without the foreign keys of its siblings"
            ways += self._without((ExtraKind.FOREIGN_KEY,), how, "Add them", Setback.SLOW, _TRIES_WHEN_SLOW)
        if urgent and kinds:
            how = "since inserts need it, without the keys, checks, indexes and triggers of its siblings"
            ways += self._without(tuple(ExtraKind), how, "Add them", Setback.REFUSED)
        elif self.moves and not kinds.isdisjoint(_ON_ROWS):
            how = "for rows of the default partition, without the checks and NOT NULL of its siblings"
            ways += self._without(_ON_ROWS, how, "Correct the rows and add those", Setback.REFUSED)
        return ways

    def _without(
        self, kinds: tuple[ExtraKind, ...], how: str, advice: str, after: Setback, tries: int = 1
    ) -> tuple[Way, ...]:
        record = self.record._replace(reason=f"{self.record.reason}; made {how}")
        first, *others = replace(self, without=kinds, record=record)._usual_ways()
        shortfall = f"was made {how}. {advice}, or later partitions will lack them too."
        return tuple(
            way._replace(shortfall=shortfall) for way in (first._replace(after=(after,), tries=tries), *others)
        )

    def _beside_locked(self, locked: Locked, urgent: bool) -> tuple[Way, ...]:
        """Waits until the newest partition can be read, and has the table planned again then."""
        name, relations = locked.relation.name, (self._table.relation, locked.relation)
        stale = f"{name.name}, which it is to match, was locked when it was planned"
        reading = f"LOCK TABLE ONLY {ident(self._table.name)}, {ident(name)} IN ACCESS SHARE MODE"
        locks = [implied(relation, Mode.SHARE_UPDATE) for relation in relations]
        waiting = Way((transaction(self.situation, None, [reading, expect("false", stale, Refusal.STALE)], locks),))
        if not urgent:
            return (waiting,)
        on_it = f"mode = 'AccessExclusiveLock' AND relation = ANY ({oids(locked.family)})"
        still_locked = f"EXISTS (SELECT FROM pg_locks WHERE {on_it})"
        guarded = replace(self, checks=[expect(still_locked, stale, Refusal.STALE)])
        how = f"since inserts need it, without the layout and rules of {name.name}, which was locked"
        kinds = (*_ON_ROWS, ExtraKind.FOREIGN_KEY)  # The newest may be rid of those that the older ones have.
        return waiting, *guarded._without(kinds, how, "Compare the two and add them", Setback.BUSY, tries=3)

    def _usual_ways(self) -> tuple[Way, ...]:
        if not self.sweeps:
            return (self._way(),)
        under_lock = replace(self, may_sweep=False)._way()
        return self._way(), under_lock._replace(after=(Setback.ROWS_IN_USE,), tries=3)

    @property
    def _is_built_ahead(self) -> bool:
        """ATTACH would check the foreign keys of swept rows under its locks. So the empty table gets them first."""
        return self.sweeps and bool(self._table.outgoing) and not self.loaded

    def _way(self) -> Way:
        if not self.fence and not self._is_built_ahead:
            return Way((self._attaching(),))
        return Way((self._preparing(), self._attaching()), self._cleanup())

    def _build(self) -> list[str]:
        table, name, blueprint = self._table, self.partition.name, self.situation.blueprint
        statements = new_partition.build(table, blueprint, self.members)
        if not self.moves:
            statements += new_partition.triggers(table, self.members)
        if self._is_built_ahead:
            statements.append(new_partition.keep_empty(name))
        elif self.moves and citus.abilities(table).adding_constraints_later:
            statements.append(new_partition.add_proof(table, name, self.partition.bound.values))
        if self.situation.may_have_left(self.partition):
            # A dump that began before this period was dropped would copy the new table in the old one's place.
            statements.insert(0, outlast_snapshots(self.situation))
        return statements

    def _preparing(self) -> Transaction:
        table, new = self._table, self.partition
        prepare = self._move.expect_free_to_leave(self._inside) if self._move else []
        locks: list[Lock] = []
        change, done = [], []
        notes: tuple[Note, ...] = ()
        if self.fence:
            locks.append(lock(self.fence.relation, Mode.EXCLUSIVE))
            change += self.fence.put_up()
            done.append(f"puts a fence on {self.fence.relation.name.name}")
        if self._is_built_ahead:
            prepare += self._build()
            locks += on_targets(table, Mode.SHARE_ROW)
            alter = f"ALTER TABLE {ident(new.name)} ADD CONSTRAINT"
            change += [f"{alter} {ident(key.name)} {key.definition}" for key in table.outgoing]
            notes = (Track(new.name, new.bound, State.BUILDING, late=self._is_late),)
            done.append("builds the empty table with its foreign keys")
        record = self.situation.record(Action.PREPARE, " and ".join(done), new)
        more = {"prepare": tuple(prepare), "time_limit": WHOLE_TABLE, "notes": notes}
        return transaction(self.situation, record, change, locks, **more)

    def _cleanup(self) -> tuple[Transaction, ...]:
        found = [removal.take_fence_down(self.situation, self.fence)] if self.fence else []
        if self._is_built_ahead:
            found.append(removal.discard(self.situation, self.partition.name, State.BUILDING))
        return tuple(found)

    @property
    def _inside(self) -> str:
        return between(key_column(self._table), *self.partition.bound.values)

    def _locks(self) -> list[Lock]:
        table = self._table
        if self._move:
            locks = self._move.locks
        elif table.default:
            # An insert that was routed to the default partition before the ATTACH would fail after it.
            at_once = citus.abilities(table).committing_at_once
            locks = [lock(table.relation, Mode.SHARE_ROW)] if at_once else lock_with_shards(table)
            locks.append(lock(table.default.relation, Mode.EXCLUSIVE))
        else:
            locks = [lock(table.relation, Mode.SHARE_UPDATE)]
        if self.loaded or self._is_built_ahead:  # ATTACH replaces the table's own foreign keys.
            locks += [implied(self.partition.relation, Mode.EXCLUSIVE), *on_targets(table, Mode.EXCLUSIVE)]
        else:
            locks += on_targets(table, Mode.SHARE_ROW)
        return [*locks, *on_referrers(table, Mode.SHARE_ROW), *extras.locks(self.members)]

    def _attaching(self) -> Transaction:
        """LIKE and then ATTACH, because PARTITION OF would lock the parent exclusively."""
        table, new, fence, move = self._table, self.partition, self.fence, self._move
        prepare = fence.validate() if fence else []
        if self._is_built_ahead:
            prepare.append(expect_state(table, new.name, State.BUILDING))
            prepare += [new_partition.drop_proof(new.name), new_partition.add_proof(table, new.name, new.bound.values)]
        elif not self.loaded:
            prepare += self._build()
        attach = [attach_statement(table, new)]
        attached = new_partition.noted(self.situation, new)
        notes: list[Note] = [attached._replace(after_create_due=False) if self.loaded else attached]
        if move and self.sweeps:
            prepare += move.sweep(self._inside)
        elif fence:
            prepare.append(fence.note_strays())
        if fence:
            attach = [*fence.closed_for(*attach), take_down(fence.relation.name)]
            notes.append(Checked(fence.relation.oid, is_default=True, checked=False))
        if move:
            prepare += citus.expect_nothing_on_shards_alone(table, new.name) if self.loaded else []
            prepare += move.checks_on_workers
            attach = move.under_lock(fence.strays if fence else self._inside, attach)
        elif fence:
            strays = f"{ident(fence.relation.name)} WHERE {fence.strays}"
            attach.insert(0, expect_none(strays, "the default partition has rows for it now", Refusal.STALE))
        if move or self.loaded:
            attach.append(new_partition.drop_proof(new.name))
        if self.moves:
            attach += new_partition.triggers(table, self.members)
        attach += extras.foreign_keys(table, self.members, has_rows=bool(self.moves))
        attach += new_partition.secure(self.situation.blueprint, self._names)
        attach += extras.identities(self.situation.blueprint, self.members)
        if not self.loaded and self.moves <= _QUICK_TO_SCAN:
            attach += new_partition.pass_identity_down(self.members)
        if move:
            attach += citus.ask_workers_again(table)
        slow = bool(fence or self.sweeps)
        # Until the commit, these keep out any DDL that could add a key or a trigger, or switch the fence off.
        steady = (table.relation, table.default.relation) if slow and table.default else ()
        return transaction(
            self.situation,
            self.record,
            [*self.checks, *attach],
            self._locks(),
            prepare=tuple(prepare),
            early_locks=tuple(lock(relation, Mode.SHARE_UPDATE) for relation in steady),
            time_limit=WHOLE_TABLE if slow else None,
            expects=self.expects,
            outlasts=move.outlasts if move else None,
            notes=tuple(notes),
            shares=not (slow or move or self.loaded) and citus.abilities(table).quick_ddl,
        )
