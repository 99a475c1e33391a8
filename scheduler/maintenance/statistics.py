"""Autovacuum never analyzes a partitioned parent, so runs do, in the time they can spare."""

import time
from collections.abc import Sequence
from datetime import timedelta

from scheduler import logs
from scheduler.errors import Busy, Rejected
from scheduler.planning.plan import Plan
from scheduler.postgres import citus
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import ident, literal, oids, query

_AFTER_FAILURE = timedelta(days=1)
_SHARDED_EVERY = timedelta(days=7)


def due(db: Database, plans: Sequence[Plan]) -> list[Plan]:
    local, sharded = {}, []
    for plan in plans:
        window, known = plan.policy.window, plan.memory
        if not plan.snapshot or not plan.state.table.owned or plan.state.table.partman:
            continue
        if window and not window.is_open(plan.now, plan.policy.timezone):
            continue
        if plan.state.table.sharded:  # The coordinator cannot see how stale the workers' statistics are.
            first = (known.enrolled_at or plan.now) + _AFTER_FAILURE
            sharded += [plan] * (plan.now >= (known.analyzed_at + _SHARDED_EVERY if known.analyzed_at else first))
        elif not known.analyzed_at or plan.now >= known.analyzed_at + _AFTER_FAILURE:
            local[plan.oid] = plan
    stale = db.rows(query("scheduler.postgres", "stale_statistics", parents=oids(list(local)))) if local else []
    return [local[oid] for (oid,) in stale] + sharded


def analyze(db: Database, plans: Sequence[Plan], version: int, budget: float, each: float) -> None:
    """Starts no table after `budget` seconds, and gives one table at most `each`."""
    deadline = time.monotonic() + budget
    for plan in plans:
        table = plan.state.table
        only = "ONLY " if version >= 180000 and not table.sharded else ""
        rest = table.sharded
        try:
            statement = f"ANALYZE {only}{ident(table.name)}"
            db.write(*citus.settings(table), statement, seconds=each, lock_timeout=plan.policy.lock_timeout.seconds)
        except Busy:
            rest = False
        except Rejected as refusal:
            logs.warning(f"{plan.name}: ANALYZE is left until tomorrow: {refusal}", table=str(plan.name))
            rest = True
        if rest:
            db.write(f"UPDATE lifecycle.tables SET analyzed_at = now() WHERE id = {literal(plan.memory.id)}")
        if time.monotonic() > deadline:
            return
