"""Transactions that detach and drop tables. Never with CASCADE, so nothing else can go with them."""

from collections.abc import Sequence

from scheduler.ddl import citus
from scheduler.ddl.fence import Fence, take_down
from scheduler.ddl.guards import Refusal, expect_none, expect_state
from scheduler.ddl.locks import (
    WHOLE_TABLE,
    implied,
    lock,
    lock_with_subpartitions,
    on_referrers,
    on_targets,
    slow_transaction,
    transaction,
)
from scheduler.ddl.quoting import ident, idents, literal, regclass
from scheduler.ddl.ranges import key_column, outside
from scheduler.model.phase import Alone, Forget, Lock, Mode, Record, Track, Transaction, Watch
from scheduler.model.remembered import State
from scheduler.model.step import Action, Setback, Way
from scheduler.model.tree import Kind, Partition, Relation, Table
from scheduler.policy.names import Name
from scheduler.situation import Situation


def detach_statement(table: Table, partition: Partition) -> str:
    return f"ALTER TABLE {ident(table.name)} DETACH PARTITION {ident(partition.name)}"


def parent_and(table: Table, partition: Partition) -> list[Lock]:
    """What DROP and DETACH lock, in their order."""
    locks = [lock(table.relation, Mode.EXCLUSIVE)]
    if table.default:
        locks.append(implied(table.default.relation, Mode.EXCLUSIVE))
    return [*locks, lock_with_subpartitions(partition)]


def record(situation: Situation, action: Action, reason: str, partition: Partition, recount: bool = True) -> Record:
    """The count becomes exact only if it is taken again under the locks, which a small partition allows."""
    size = situation.observed.sizes.get(partition.oid)
    counts = recount and size and size.counted and citus.abilities(situation.table).quick_ddl
    estimate = size and size._replace(counted=False)
    return situation.record(action, reason, partition, size=estimate, counts=partition.oid if counts else 0)


def detached_as(situation: Situation, partition: Partition, state: State) -> Track:
    due = state is not State.DISPLACED and bool(situation.policy.before_expire)
    return Track(partition.name, partition.bound, state, columns=situation.observed.node.columns, before_expire_due=due)


def expect_no_hidden_rows(situation: Situation, partition: Partition) -> tuple[str, ...]:
    """A partition that was attached behind a fence is scanned before it leaves, unless one has confirmed it since."""
    tracked = situation.observed.tracked(partition.oid)
    if not tracked or not tracked.unchecked or partition.oid in situation.observed.detached:
        return ()
    rows = f"{ident(partition.name)} WHERE {outside(key_column(situation.table), *partition.bound.values)}"
    return (expect_none(rows, "it has rows outside its bounds", Refusal.ROWS_MISPLACED),)


def detach(
    situation: Situation, partition: Partition, reason: str, state: State, first: Sequence[str] = ()
) -> Transaction:
    """DETACH checks that nothing refers to the rows. `first` runs before the locks are taken."""
    table, scan = situation.table, expect_no_hidden_rows(situation, partition)
    return transaction(
        situation,
        record(situation, Action.DETACH, reason, partition),
        [detach_statement(table, partition)],
        [*parent_and(table, partition), *on_targets(table, Mode.SHARE_ROW), *on_referrers(table, Mode.EXCLUSIVE)],
        prepare=(*first, *scan),
        time_limit=WHOLE_TABLE if scan else None,
        expects=(situation.observed.place(partition),),
        notes=(detached_as(situation, partition, state),),
        shares=not (first or scan or table.incoming) and citus.abilities(table).quick_ddl,
    )


def can_detach_concurrently(situation: Situation, partition: Partition) -> bool:
    """Not where others refer to the table: the check of their rows would hold up their writers with no budget."""
    table = situation.table
    allowed = citus.abilities(table).detaching_concurrently and not table.default
    watchable = situation.server.tracks_activity
    needs_checks = bool(partition.ids or expect_no_hidden_rows(situation, partition))
    return allowed and watchable and not table.incoming and not needs_checks


def concurrently(situation: Situation, partition: Partition, reason: str, state: State, *then: Transaction) -> Way:
    """The fallback for a parent that is never free. `then` drops the table.

    The statement waits for readers without holding anyone up, so its lock_timeout cannot be short. A function
    on a second connection cancels it if it queues for a table or holds up writers for too long, and records it once
    it has succeeded. That goes on in the server if this process dies, so no intent needs to be stored.
    """
    statement = f"/* lifecycle */ {detach_statement(situation.table, partition)} CONCURRENTLY"
    patience, most = situation.policy.lock_wait / 2, max(situation.policy.retry_for.seconds, 5)
    limits = ", ".join(f"'{seconds:.3f} s'" for seconds in (patience, situation.policy.pause, most))
    watching = f"SELECT lifecycle.await_detach({partition.oid:d}, {limits}"
    holding_on = f"LOCK TABLE ONLY {ident(partition.name)} IN ACCESS SHARE MODE"
    alone = Alone(
        record(situation, Action.DETACH, reason, partition, recount=False),
        statement,
        time_limit=most,
        expects=(situation.observed.place(partition),),
        notes=(detached_as(situation, partition, state),),
        watch=Watch(holding_on, f"{watching}, 'begun')", f"{watching}, 'done')"),
        checks=(expect_droppable(partition),) if then else (),
    )
    return Way((alone, *then), after=(Setback.CROWDED,), lasting=True)


def reference_check(table: Table, partition: Partition) -> str | None:
    """What DETACH asks of the tables that refer to this one."""
    questions = [
        f"EXISTS (SELECT FROM {ident(key.referrer.name)} WHERE ({idents(key.columns)}) IN "
        f"(SELECT {idents(key.target_columns)} FROM {ident(partition.name)}))"
        for key in table.incoming
    ]
    return f"SELECT {', '.join(questions)}" if questions else None


def expect_droppable(partition: Partition) -> str:
    """For a drop in several phases, so that none begins where the last would be refused."""
    return f"SELECT lifecycle.expect_droppable({partition.oid:d})"


def locking_targets(situation: Situation, oid: int) -> list[Lock]:
    """What dropping a detached table, or its or its copy's foreign keys, takes on the tables that it refers to."""
    return [implied(target, Mode.EXCLUSIVE) for target in situation.observed.targets_of(oid)]


def drop_foreign_keys(
    situation: Situation, partition: Partition, checks: Sequence[str], comes_back: bool = False
) -> Transaction:
    """While a detached table has its foreign keys, slow work on it holds up the tables that it refers to.

    If it `comes_back`, its subpartitions keep their own, since nothing would add those again.
    """
    table, subject = situation.table, regclass(partition.name)
    dropping = f"SELECT lifecycle.drop_foreign_keys({subject})"
    if partition.kind is Kind.PARTITIONED and not comes_back:
        dropping = f"SELECT lifecycle.drop_foreign_keys(relid) FROM pg_catalog.pg_partition_tree({subject})"
    on_shards = citus.drop_keys_of_shards(table, partition.name, situation.policy.lock_wait)
    return transaction(
        situation,
        situation.record(Action.PREPARE, "drops the foreign keys of the detached table", partition),
        [*checks, dropping],
        [lock_with_subpartitions(partition), *locking_targets(situation, partition.oid)],
        prepare=(*checks, *on_shards) if on_shards else (),
    )


def discard(situation: Situation, name: Name, state: State) -> Transaction:
    """Drops a table that a step made and never attached."""
    label = situation.observed.label(name)
    return transaction(
        situation,
        Record(Action.TIDY, "drops a table that was built and never attached", label),
        [expect_state(situation.table, name, state), f"DROP TABLE {ident(name)}"],
        [lock(Relation(0, name), Mode.EXCLUSIVE), *on_targets(situation.table, Mode.EXCLUSIVE)],
        notes=(Forget(Relation(0, name)),),
    )


def discard_slowly(situation: Situation, old: Partition) -> list[Transaction]:
    """Drops a large partition that a copy has replaced, holding no lock that the application waits for."""
    ours = expect_state(situation.table, old.name, State.BUILDING)
    record = Record(Action.TIDY, "drops the table that a copy has replaced", situation.observed.label(old.name))
    dropping = slow_transaction(
        situation, record, [ours, f"DROP TABLE {ident(old.name)}"], notes=(Forget(old.relation),)
    )
    has_keys = bool(situation.observed.targets_of(old.oid))
    return [drop_foreign_keys(situation, old, [ours]), dropping] if has_keys else [dropping]


def take_fence_down(situation: Situation, fence: Fence) -> Transaction:
    name = fence.relation.name
    return transaction(
        situation,
        Record(Action.TIDY, "takes down the fence of a step that was given up", situation.observed.label(name)),
        [fence.expect_standing(), take_down(name)],
        [lock(fence.relation, Mode.EXCLUSIVE)],
    )


def expect_inside_bounds(situation: Situation, partition: Partition) -> str:
    """Nothing keeps rows of other periods out of a detached table. A CHECK sees them, whatever its row security."""
    observed, table, key = situation.observed, situation.table, key_column(situation.table)
    if table.column and (tracked := observed.tracked(partition.oid)):
        # The key may have been renamed since, in the parent alone.
        number = next(own.number for own in observed.node.columns if own.name == table.column)
        key = next((ident(old.name) for old in tracked.columns if old.number == number), key)
    inside = f"NOT {outside(key, *partition.bound.values)}"
    return f"SELECT lifecycle.expect_inside({regclass(partition.name)}, {literal(inside)})"
