"""Carries out `create` steps."""

from collections.abc import Sequence

from scheduler.errors import Rejected, Stale
from scheduler.ledger import memory
from scheduler.ledger.history import Entry
from scheduler.maintenance.transaction import put_up, recorder, transact
from scheduler.postgres.connection import Database
from scheduler.postgres.creating import Creation
from scheduler.postgres.locks import Script, merged


def fence_statements(creation: Creation) -> list[str]:
    fence = creation.fence
    return [*fence.put_up([]), *fence.validate()] if fence else []


def create_with_citus(db: Database, creation: Creation) -> bool:
    """False when the function was refused its lock, ran out of time, or did not make what was planned."""
    try:
        _commit(db, [creation], [creation.with_citus()])
    except Rejected as refusal:
        if refusal.sqlstate == "LC001":
            raise
        return False
    return True


def create(db: Database, creations: Sequence[Creation]) -> float:
    """Several at once only where none has a fence or moves rows. Returns the seconds under lock."""
    first = creations[0]
    if first.fence:
        put_up(db, first.plan.policy, first.fence, first.blueprint.fences, [first.expect_absent()])
    try:
        return _commit(db, creations, [creation.with_attach() for creation in creations])
    except Rejected as refusal:
        if refusal.sqlstate == "23505" and '"pg_' in str(refusal):  # Another run took the name first.
            raise Stale(str(refusal)) from None
        raise


def _commit(db: Database, creations: Sequence[Creation], scripts: list[Script]) -> float:
    plan, entries = creations[0].plan, []
    for creation, script in zip(creations, scripts, strict=True):
        step, new = creation.step, creation.step.partition
        sql = fence_statements(creation) + script.statements
        detail = {"rows_moved": step.moves} if step.moves else None
        entries.append(Entry("create", step.reason, new.name.name, new.lower, new.upper, sql, detail=detail))
    history = recorder(plan)
    known = memory.track(plan.memory.id, (creation.step.partition for creation in creations), "attached")
    after = [history.statement(*entries), known]
    held = transact(
        db, plan.state.table, plan.policy, merged(scripts), first=[creations[0].expect_absent()], after=after
    )
    history.log(*entries)
    return held
