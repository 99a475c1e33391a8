"""Carries out `drop` and `detach` steps."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from threading import Thread

from scheduler.errors import Busy, LifecycleError, TooSlow
from scheduler.ledger import memory
from scheduler.ledger.history import Entry
from scheduler.maintenance.transaction import claim, expect_unchanged, recorder, transact
from scheduler.planning.expiry import state_after_detach
from scheduler.planning.plan import Plan, Step
from scheduler.postgres import removing
from scheduler.postgres.connection import Database
from scheduler.postgres.locks import Script, merged
from scheduler.postgres.quoting import ident, literal

SLOW_TO_UNLINK = 64 << 20


def remove(
    db: Database, plan: Plan, steps: Sequence[Step], archive: str | None = None, sql: Sequence[str] = ()
) -> float:
    """Steps of one action, in one transaction. Returns the seconds under lock."""
    first, table_id, policy = steps[0], plan.memory.id, plan.policy
    scripts = [removing.removal(plan, step) for step in steps]
    entries = [_entry(plan, s, [*sql, *script.statements], archive) for s, script in zip(steps, scripts, strict=True)]
    checks = [expect_unchanged(plan, steps), *_ledger_checks(plan, first, archive), *_counting(plan, steps)]
    history = recorder(plan)
    after = [history.statement(*entries)]
    if first.action == "drop":
        after.append(memory.forget(table_id, [step.partition.oid for step in steps]))
    elif first.action == "detach":
        after.append(memory.track(table_id, (step.partition for step in steps), first.leaves))
    script, table = merged(scripts), plan.state.table
    if first.partition.pending and not (table.outgoing or table.incoming):
        # FINALIZE waits for older snapshots, and with no foreign keys it keeps no one waiting meanwhile.
        patience = f"SET LOCAL lock_timeout = '{removing.FINALIZE_PATIENCE:.0f}s'"
        script = Script(script.locks[:1], [patience, *script.change])
    held = transact(db, table, policy, script, checks=checks, after=after)
    history.log(*entries)
    return held


def _entry(plan: Plan, step: Step, sql: list[str], archive: str | None) -> Entry:
    partition, size = step.partition, plan.size_of(step)
    detail = {"archive": archive} if archive else None
    # The count becomes exact only if it is taken again under the lock.
    size = size and size._replace(counted=bool(archive) and size.counted)
    name = plan.label(partition.name)
    return Entry(step.action, step.reason, name, partition.lower, partition.upper, sql, size, detail=detail)


def _counting(plan: Plan, steps: Sequence[Step]) -> list[str]:
    """Leaves the exact number of rows in each small partition where `lifecycle.record` finds it."""
    if plan.state.table.sharded or plan.policy.archive or steps[0].finishes:
        return []
    counts = []
    for step in steps:
        size, name = plan.size_of(step), ident(step.partition.name)
        if size and size.empty and size.counted and step.partition.kind == "table":
            counts.append(f"CASE pg_relation_size({step.partition.oid:d}) WHEN 0 THEN 0 END")
        else:
            counts.append(f"(SELECT count(*) FROM {name})" if size and size.counted else "NULL")
    return [f"SELECT set_config('lifecycle.counts', ARRAY[{', '.join(counts)}]::bigint[]::text, true)"]


def _ledger_checks(plan: Plan, step: Step, archive: str | None) -> list[str]:
    conditions = []
    if step.partition.oid in plan.state.detached:
        conditions.append("state = 'detaching'" if step.action == "detach" else "state = 'detached'")
    if archive:
        sealed = f"SELECT FROM pg_constraint WHERE conrelid = {step.partition.oid:d} AND conname = seal"
        conditions.append(f"archive = {literal(archive)} AND EXISTS ({sealed})")
    row = memory.row_of(plan.memory.id, step.partition.oid)
    return [
        f"SELECT lifecycle.expect((SELECT {condition} FROM lifecycle.partitions WHERE {row}), "
        "'the partition was changed by someone else')"
        for condition in conditions
    ]


def lighter_first(plan: Plan, step: Step) -> Step | None:
    """What must come before the drop of a large distributed partition, if anything.

    Citus keeps a transaction's locks until the workers have removed the files. So the files must go at a
    moment when neither the parent nor the targets of its foreign keys are locked.
    """
    size, table = plan.size_of(step), plan.state.table
    if step.action != "drop" or not table.sharded or not size or size.empty or size.bytes <= SLOW_TO_UNLINK:
        return None
    if step.partition.oid not in plan.state.detached:
        return replace(step, action="detach", leaves="detached")
    return replace(step, action="truncate") if table.outgoing else None


def can_detach_concurrently(plan: Plan, step: Step) -> bool:
    table = plan.state.table
    attached = step.partition.oid not in plan.state.detached and not step.partition.pending
    return attached and not table.default and not table.sharded


def detach_concurrently(db: Database, plan: Plan, step: Step) -> None:
    """For a parent that is never free. The intent is stored first, so that any later run can finish."""
    table, policy, partition = plan.state.table, plan.policy, step.partition
    unchanged = expect_unchanged(plan, [step])
    transact(db, table, policy, Script([], [unchanged, memory.track(plan.memory.id, [partition], "detaching")]))
    marker = f"/* lifecycle {secrets.token_hex(8)} */"
    statement = f"{removing.detach_statement(table, partition)} CONCURRENTLY"
    patience, most = policy.lock_timeout.seconds / 2, max(policy.retry_for.seconds, 5)
    watch = f"SELECT lifecycle.watch({literal(marker)}, '{patience:.3f} s', '{most:.3f} s')"

    def keep_watch() -> None:
        with suppress(LifecycleError):
            guard.send([watch], most + 5)

    with db.another() as guard, guard.transaction():
        guard.send([claim(table), unchanged])  # Until this transaction ends, no hold can be placed.
        watcher = Thread(target=keep_watch)
        watcher.start()
        try:
            db.alone(f"{marker} {statement}", most + 5)
        except TooSlow:
            raise Busy("a concurrent detach waited too long for other transactions") from None
        finally:
            guard.cancel()
            watcher.join()
    detached = replace(plan, snapshot=replace(plan.state, detached={partition.oid: partition}))
    leaves = state_after_detach(policy)
    remove(db, detached, [Step("detach", partition, step.reason, step.due, leaves, finishes=True)], sql=[statement])
