"""Closes a partition to writes while it is copied, and opens it again."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from scheduler.errors import Busy, LifecycleError, Stale
from scheduler.ledger import memory
from scheduler.ledger.history import Entry
from scheduler.maintenance.transaction import claim_partition, expect_unchanged, recorder, transact
from scheduler.planning.plan import Plan, Step
from scheduler.postgres import removing
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import literal

PREFIX = "lifecycle_sealed_"


def expect_sealed(step: Step, seal: str) -> str:
    found = f"SELECT FROM pg_constraint WHERE conrelid = {step.partition.oid:d} AND conname = {literal(seal)}"
    return f"SELECT lifecycle.expect(EXISTS ({found}), 'the partition was opened to writes during the copy')"


def _noted(db: Database, plan: Plan, step: Step) -> tuple[str | None, bool]:
    """The seal that the ledger has, and whether it is still on the partition."""
    on_it = f"EXISTS (SELECT FROM pg_constraint WHERE conrelid = {step.partition.oid:d} AND conname = seal)"
    row = memory.row_of(plan.memory.id, step.partition.oid)
    rows = db.rows(f"SELECT seal, {on_it} FROM lifecycle.partitions WHERE {row}")
    return rows[0] if rows else (None, False)


def _note(plan: Plan, step: Step, before: str | None, seal: str | None) -> str:
    row = memory.row_of(plan.memory.id, step.partition.oid)
    return (
        f"WITH noted AS (UPDATE lifecycle.partitions SET seal = {literal(seal)}, archive = NULL "
        f"WHERE {row} AND seal IS NOT DISTINCT FROM {literal(before)} RETURNING 1) "
        "SELECT lifecycle.expect(count(*) = 1, 'another run sealed or unsealed the partition') FROM noted"
    )


@contextmanager
def sealed(db: Database, plan: Plan, step: Step) -> Iterator[str]:
    """Gives the seal's name, which is never used twice. The seal stays on unless the body fails."""
    seal, in_place = _noted(db, plan, step)
    if not seal or not in_place:
        before, seal = seal, f"{PREFIX}{plan.now:%Y%m%d_%H%M%S}_{secrets.token_hex(4)}"
        script = removing.seal(plan.state.table, step.partition, seal)
        checks = [expect_unchanged(plan, [step]), _note(plan, step, before, seal)]
        transact(db, plan.state.table, plan.policy, script, checks=checks)
    try:
        yield seal
    except (Busy, Stale):
        raise  # It is tried again, or the next plan unseals it.
    except LifecycleError:
        with suppress(LifecycleError):
            unseal(db, plan, step, recorded=False)
        raise


def unseal(db: Database, plan: Plan, step: Step, recorded: bool = True) -> None:
    seal, _ = _noted(db, plan, step)
    if not seal:
        return
    partition, history = step.partition, recorder(plan)
    script = removing.unseal(plan.state.table, partition, seal)
    entry = Entry(
        "unseal", step.reason, plan.label(partition.name), partition.lower, partition.upper, script.statements
    )
    after = [_note(plan, step, seal, None), *[history.statement(entry)] * recorded]
    transact(db, plan.state.table, plan.policy, script, first=[claim_partition(partition.oid)], after=after)
    if recorded:
        history.log(entry)
