"""The locks that a transaction takes, and how it waits for them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from scheduler.ddl import citus
from scheduler.ddl.quoting import ident, only_if
from scheduler.model.phase import Lock, Mode, Record, Snapshots, Transaction
from scheduler.model.tree import Kind, Partition, Relation, Table
from scheduler.situation import Situation

WHOLE_TABLE = 24 * 3600.0
"""Seconds allowed for work that reads or writes a whole table."""

_BEFORE_A_DEADLOCK = 0.4
"""Seconds. With the further locks, that stays below the server's default deadlock_timeout."""
_DDL = " ShareUpdateExclusiveLock ShareLock ShareRowExclusiveLock ExclusiveLock AccessExclusiveLock "
CONFLICTS = {
    Mode.SHARE_UPDATE: _DDL,
    Mode.SHARE_ROW: f" RowExclusiveLock{_DDL}",
    Mode.EXCLUSIVE: f" AccessShareLock RowShareLock RowExclusiveLock{_DDL}",
}
"""The modes that each one must wait for, as `pg_locks` spells them."""


@lru_cache(maxsize=1 << 10)
def lock(relation: Relation, mode: Mode) -> Lock:
    return Lock(relation, mode, f"LOCK TABLE ONLY {ident(relation.name)} IN {mode} MODE")


def lock_with_shards(table: Table) -> list[Lock]:
    return [lock(table.relation, Mode.EXCLUSIVE), *citus.lock_shards(table)]


def lock_with_subpartitions(partition: Partition) -> Lock:
    """Keeps everyone from its rows. A writer who names a subpartition need not lock anything above it."""
    if partition.kind is not Kind.PARTITIONED:
        return lock(partition.relation, Mode.EXCLUSIVE)
    return Lock(partition.relation, Mode.EXCLUSIVE, f"LOCK TABLE {ident(partition.name)} IN {Mode.EXCLUSIVE} MODE")


def implied(relation: Relation, mode: Mode) -> Lock:
    return Lock(relation, mode, None)


def on_targets(table: Table, mode: Mode) -> tuple[Lock, ...]:
    """What DDL takes on the tables that this one refers to."""
    return tuple(implied(key.target, mode) for key in table.outgoing)


def outright(table: Table, targets: Iterable[Relation]) -> list[Lock]:
    """Exclusive locks on what `table` refers to, for DDL that joins foreign keys.

    That takes a weaker lock first. Whoever has read the target and then writes to it would be aborted at once, as in
    a deadlock. Only a role that may write to a table may lock it beforehand.
    """
    locks = []
    for target in dict.fromkeys(targets):
        allowed = f"pg_catalog.has_table_privilege({target.oid:d}::oid, 'UPDATE, DELETE, TRUNCATE')"
        statement = only_if(allowed, f"LOCK TABLE {ident(target.name)} IN {Mode.EXCLUSIVE} MODE")
        locks.append(Lock(target, Mode.EXCLUSIVE, statement if citus.abilities(table).quick_ddl else None))
    return locks


def on_referrers(table: Table, mode: Mode) -> tuple[Lock, ...]:
    return tuple(implied(key.referrer, mode) for key in table.incoming)


def hold_others_up(locks: Sequence[Lock]) -> bool:
    return any(one.mode is not Mode.SHARE_UPDATE for one in locks)


def outlast_snapshots(situation: Situation) -> str:
    """Waits for those that exist now. Unlike `outlasts`, it is not bothered by any that are taken later."""
    return f"SELECT lifecycle.await_snapshots('{Snapshots.ALL}', '{min(situation.policy.retry_for.seconds, 5):.3f} s')"


def transaction(
    situation: Situation, record: Record | None, change: Sequence[str] = (), locks: Sequence[Lock] = (), **more: Any
) -> Transaction:
    """A transaction on the situation's table. If its locks can hold anyone up, its budget is `max_pause`."""
    policy = situation.policy
    budget = policy.pause if hold_others_up(locks) else None
    settings = citus.settings(situation.table)
    if not citus.abilities(situation.table).showing_its_locks:  # Who holds a shard may be waiting for our first lock.
        more["longest_further_wait"] = _BEFORE_A_DEADLOCK
    return Transaction(record, tuple(change), tuple(locks), budget, policy.lock_wait, settings=settings, **more)


def giving_way(phases: Iterable[Transaction]) -> list[Transaction]:
    """Writers lock a table and what it refers to in either order. We must give up before the server aborts one."""
    return [phase._replace(lock_wait=min(phase.lock_wait, _BEFORE_A_DEADLOCK)) for phase in phases]


def slow_transaction(situation: Situation, record: Record | None, work: Sequence[str], **more: Any) -> Transaction:
    """One that reads or writes a whole table, and holds no lock that the application waits for."""
    return transaction(situation, record, prepare=tuple(work), time_limit=WHOLE_TABLE, **more)
