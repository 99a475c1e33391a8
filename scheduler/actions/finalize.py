"""Finishes a concurrent detach that was left pending, ours or not. Until then no other can begin."""

from collections.abc import Iterator

from scheduler.ddl import removal
from scheduler.ddl.locks import implied, lock, on_referrers, on_targets, outlast_snapshots, transaction
from scheduler.ddl.quoting import ident, milliseconds, set_local
from scheduler.model.observation import Needs
from scheduler.model.phase import Mode, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Lane, Step, Way
from scheduler.model.tree import Kind, Partition
from scheduler.retention.age import has_expired
from scheduler.situation import Situation

ORDER = 30
_PATIENCE = 5.0


def _pending(situation: Situation) -> list[Partition]:
    found = [p for p in situation.observed.partitions if p.pending and p.kind is not Kind.FOREIGN]
    return found if found and situation.may_expire else []


def needs(situation: Situation) -> Needs:
    pending = _pending(situation)
    return Needs(sized=tuple(pending), tree=bool(pending))


def plan(situation: Situation) -> Iterator[Step]:
    table, policy = situation.table, situation.policy
    for partition in _pending(situation):
        reason, state = "finishes an interrupted concurrent detach", State.KEPT
        if not has_expired(situation.observed, partition, policy.limit(situation.now)):
            reason, state = f"{reason}; not expired, so the table is kept", State.DISPLACED
        elif policy.expire == "drop":
            reason, state = f"{reason}; it has expired, so its drop is planned next", State.DETACHED
        neighbours = (*on_targets(table, Mode.SHARE_ROW), *on_referrers(table, Mode.EXCLUSIVE))
        finishing = transaction(
            situation,
            removal.record(situation, Action.DETACH, reason, partition, recount=False),
            [f"{removal.detach_statement(table, partition)} FINALIZE"],
            [lock(table.relation, Mode.SHARE_UPDATE), implied(partition.relation, Mode.EXCLUSIVE), *neighbours],
            expects=(situation.observed.place(partition),),
            notes=(removal.detached_as(situation, partition, state),),
        )
        if not neighbours:
            finishing = _patiently(situation, partition, finishing)
        # Its period can have no other partition until then.
        blocks_inserts = state is State.DISPLACED if partition.ids else partition.upper > situation.now
        yield situation.step(
            Action.DETACH,
            "detached",
            partition,
            reason,
            Way((finishing,)),
            lane=Lane.CREATION if blocks_inserts else Lane.EXPIRY,
            needs_window=not blocks_inserts,
            leads_on=True,
        )


def _patiently(situation: Situation, partition: Partition, finishing: Transaction) -> Transaction:
    """FINALIZE locks the partition and then waits for every older snapshot, which no budget would allow.

    Queries on the table skip the partition, unless their snapshot is from before the detach began. So those end
    first: they would wait for the lock while we waited for them.
    """
    locking = (
        set_local("lock_timeout", milliseconds(situation.policy.lock_wait)),
        f"LOCK TABLE {ident(partition.name)} IN {Mode.EXCLUSIVE} MODE",
        set_local("lock_timeout", milliseconds(_PATIENCE)),
    )
    return finishing._replace(
        prepare=(outlast_snapshots(situation),), change=(*locking, *finishing.change), budget=None, lock_wait=_PATIENCE
    )
