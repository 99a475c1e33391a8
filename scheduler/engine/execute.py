"""Runs one phase, or several quick transactions as one. It knows the kinds of phase, and nothing of actions."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from scheduler.db.connection import Database
from scheduler.db.settings import in_one_block
from scheduler.ddl.quoting import literal
from scheduler.engine import transaction
from scheduler.engine.transaction import Committed
from scheduler.errors import LifecycleError, Rejected, Stale, TooSlow
from scheduler.ledger import notes
from scheduler.ledger.history import Entry, Recorder
from scheduler.model.phase import Alone, Export, Import, Phase, Transaction
from scheduler.model.plan import TablePlan
from scheduler.model.tree import Partition


def execute(db: Database, plan: TablePlan, phases: Sequence[Phase], removed: Sequence[Partition]) -> Committed:
    """No hold may cover any of `removed`."""
    first = phases[0]
    if isinstance(first, Transaction):
        return transaction.run(db, plan, [phase for phase in phases if isinstance(phase, Transaction)], removed)
    if isinstance(first, Alone):
        _run_alone(db, plan, first, removed)
        return Committed()
    from scheduler.engine import transfer  # fsspec and zstandard are slow to import.

    if isinstance(first, Export):
        transfer.export(db, plan, first, removed)
    elif isinstance(first, Import):
        transfer.load(db, plan, first)
    return Committed()


def _run_alone(db: Database, plan: TablePlan, phase: Alone, removed: Sequence[Partition]) -> None:
    history, began = Recorder.of(plan), time.monotonic()
    checks = [
        transaction.claim(plan),
        *phase.checks,
        transaction.expect_unchanged([*plan.expects, *phase.expects]),
        *transaction.expect_unheld(plan, removed),
    ]
    noting = notes.statements_for(plan.memory.id or 0, phase.notes)
    entry = Entry(phase.record, phase.statements)
    if phase.watch:
        watch = phase.watch.replace("$1", literal(phase.statement), 1)
        if not _run_watched(db, phase, checks, [watch, history.statement(entry), *noting]):
            db.write(in_one_block(notes.statements_for(plan.memory.id or 0, phase.disowning)), lock_timeout=10)
            raise Stale(f"someone else changed {phase.record.partition} at the same moment")
    else:
        with db.alone(phase.time_limit) as own:
            db.write(in_one_block(checks))
            own.send([phase.statement], phase.time_limit)
        entry = entry._replace(seconds=time.monotonic() - began)
        db.write(in_one_block([history.statement(entry), *noting]), lock_timeout=10)
    history.log(entry)


def _run_watched(db: Database, phase: Alone, checks: list[str], watching: list[str]) -> bool:
    """Until the watcher's transaction ends, no other run can claim the table and no hold can be placed.

    The watcher waits only briefly for the statement to begin, so its connection is opened first.
    Returns whether the change that it saw can have been ours.
    """
    with db.alone(phase.time_limit) as own, db.transaction(), ThreadPoolExecutor(1) as pool:
        db.send([in_one_block(checks)])
        watcher = pool.submit(db.send, [in_one_block(watching), "COMMIT"], phase.time_limit + 5)
        try:
            own.send([phase.statement], phase.time_limit)
        except TooSlow:
            watcher.result()  # It has cancelled the statement, and says why.
            return False
        except LifecycleError as problem:
            if watcher.exception():
                raise
            return not isinstance(problem, Rejected)
        watcher.result()
    return True
