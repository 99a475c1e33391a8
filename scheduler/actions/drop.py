"""Drops an expired partition, or a detached table whose grace has ended."""

from collections.abc import Iterator

from scheduler.archives import manifest
from scheduler.ddl import citus, contents, hooks, removal, still_due
from scheduler.ddl.attach import is_small
from scheduler.ddl.guards import expect_state
from scheduler.ddl.locks import (
    WHOLE_TABLE,
    implied,
    lock_with_subpartitions,
    on_referrers,
    on_targets,
    slow_transaction,
    transaction,
)
from scheduler.ddl.quoting import ident, literal
from scheduler.model.observation import Needs
from scheduler.model.phase import Forget, Mode, Record, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Lane, Setback, Step, Way
from scheduler.model.tree import Fingerprint, Kind, Partition
from scheduler.policy.amounts import Ids
from scheduler.retention.age import Leaving
from scheduler.situation import Situation

ORDER = 40


def needs(situation: Situation) -> Needs:
    partitions = tuple(one.partition for one in situation.leaving if not one.becomes)
    return Needs(counted=partitions, keyed=tuple(p.oid for p in partitions), tree=bool(partitions))


def plan(situation: Situation) -> Iterator[Step]:
    for one in situation.leaving:
        partition, reason, due, becomes, _ = one
        if not becomes:
            ways = (still_due.checked(situation, one, way) for way in _ways(situation, one))
            yield situation.step(
                Action.DROP,
                "dropped",
                partition,
                reason,
                *(hooks.checked_first(situation, partition, way) for way in ways),
                lane=Lane.EXPIRY,
                due=due,
                rehearsal=removal.reference_check(situation.table, partition),
                removes=True,
                destroys=True,
                leads_on=any(copy.source == partition.oid for copy in situation.observed.memory.copies),
                yields_to_holds=True,
                needs_window=True,
                slow=hooks.needs_call(situation, partition),
            )


def _ways(situation: Situation, leaving: Leaving) -> list[Way]:
    """A drop goes in one transaction, unless part of it is too slow for the parent's lock."""
    partition, reason = leaving.partition, leaving.reason
    archived, size = bool(situation.policy.archive), situation.observed.sizes.get(partition.oid)
    record = removal.record(situation, Action.DROP, reason, partition, recount=not archived)
    if leaving.table_bytes:
        record = record._replace(detail={"table_bytes": leaving.table_bytes})
    if isinstance(situation.policy.floor(situation.now), Ids):
        used = situation.observed.ids.used_from(partition.span[1])
        record = record._replace(detail={**(record.detail or {}), "ids_used": used})
    if partition.oid in situation.observed.detached:
        return [Way(_once_detached(situation, partition, record))]
    slow = citus.is_slow_to_drop(situation.table, size) or (archived and not is_small(situation, partition))
    if slow or situation.policy.before_expire:
        ways = [_detaching_first(situation, partition, record)]
    else:
        ways = [Way((_at_once(situation, partition, record),))]
        if archived:  # A detached table stops changing, so the next archive of it will hold.
            fallback = _detaching_first(situation, partition, record)
            ways.append(fallback._replace(after=(Setback.ROWS_CHANGED, Setback.SLOW)))
    if removal.can_detach_concurrently(situation, partition):
        then = _after_detaching(situation, partition, record)
        ways.append(removal.concurrently(situation, partition, reason, State.DETACHED, *then))
    return ways


def _expect_archived(situation: Situation, partition: Partition) -> list[str]:
    """What is dropped is what was archived. The function also puts the archive and its count on the record."""
    if not situation.policy.archive:
        return []
    # Columnar rows are summed as text, which must read as it did for the archive.
    settings = manifest.PORTABLE if partition.kind is Kind.COLUMNAR else ()
    checks = [*settings, f"SELECT lifecycle.expect_archived({contents.arguments(partition)})"]
    if partition.ids:
        checks.append(f"SELECT lifecycle.date_archive({literal(partition.lower)}, {literal(partition.upper)})")
    return checks


def _at_once(situation: Situation, partition: Partition, record: Record) -> Transaction:
    table, checks = situation.table, _expect_archived(situation, partition)
    locks, change = removal.parent_and(table, partition), [f"DROP TABLE {ident(partition.name)}"]
    # A foreign key to the table forbids a direct drop. DETACH checks that nothing refers to the rows.
    if table.incoming:
        locks += [*on_targets(table, Mode.EXCLUSIVE), *on_referrers(table, Mode.EXCLUSIVE)]
        change.insert(0, removal.detach_statement(table, partition))
    own_targets = situation.observed.own_targets.get(partition.oid, ())
    locks += [implied(target, Mode.EXCLUSIVE) for target in own_targets]
    scan = removal.expect_no_hidden_rows(situation, partition)
    plain = partition.kind is Kind.PLAIN and citus.abilities(table).quick_ddl
    return transaction(
        situation,
        record,
        [*checks, *change],
        locks,
        prepare=scan,
        time_limit=WHOLE_TABLE if scan else None,
        expects=(situation.observed.place(partition),),
        notes=(_forgetting(situation, partition),),
        shares=plain and not (checks or scan or table.incoming or own_targets),
    )


def _detaching_first(situation: Situation, partition: Partition, record: Record) -> Way:
    first = [removal.expect_droppable(partition)]
    detaching = removal.detach(situation, partition, record.reason, State.DETACHED, first)
    return Way((detaching, *_after_detaching(situation, partition, record)))


def _after_detaching(situation: Situation, partition: Partition, record: Record) -> tuple[Transaction, ...]:
    dropping = _once_detached(situation, partition, record)
    if hooks.needs_call(situation, partition):
        return hooks.before_expire(situation, partition, State.DETACHED), *dropping
    return dropping


def _forgetting(situation: Situation, partition: Partition) -> Forget:
    processed = bool(situation.policy.before_expire) or situation.observed.is_processed(partition.oid)
    return Forget(partition.relation, processed=processed)


def _once_detached(situation: Situation, partition: Partition, record: Record) -> tuple[Transaction, ...]:
    table, archived = situation.table, _expect_archived(situation, partition)
    ours = expect_state(table, partition.name, State.DETACHED)
    checks = [ours, *archived, *still_due.expect_no_newer_rows(situation, partition)]
    if not archived or partition.oid in situation.observed.detached:  # Else the archive shows that none has come.
        checks.append(removal.expect_inside_bounds(situation, partition))
    checks += hooks.expect_processed(situation, partition)
    drop, alone = f"DROP TABLE {ident(partition.name)}", lock_with_subpartitions(partition)
    detached = Fingerprint(partition.oid, partition.name, 0, None)
    more = {"expects": (detached,), "notes": (_forgetting(situation, partition),)}
    # A tally is too slow for the locks on other tables, even where a plain scan is not.
    targets = removal.locking_targets(situation, partition.oid)
    if targets and is_small(situation, partition) and not situation.policy.before_expire:
        return (transaction(situation, record, [*checks, drop], [alone, *targets], **more),)
    # With its foreign keys gone, nothing that the application does can reach the table, or wait for it.
    dropping = slow_transaction(situation, record, checks, change=[drop], early_locks=(alone,), **more)
    if not targets:
        return (dropping,)
    return removal.drop_foreign_keys(situation, partition, [ours, removal.expect_droppable(partition)]), dropping
