"""Runs one phase, or several quick transactions as one. It knows the kinds of phase, and nothing of actions."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from scheduler.db.connection import Database
from scheduler.db.settings import in_one_block
from scheduler.engine import transaction
from scheduler.engine.transaction import Committed
from scheduler.errors import LifecycleError, TooSlow
from scheduler.ledger import notes
from scheduler.ledger.history import Entry, Recorder
from scheduler.model.erasure import Erase
from scheduler.model.phase import Alone, Transaction
from scheduler.model.plan import TablePlan
from scheduler.model.step import Phase
from scheduler.model.transfers import Export, Import


def execute(db: Database, plan: TablePlan, phases: Sequence[Phase], guards: Sequence[str]) -> Committed:
    """`guards` are as `transaction.guards` gives them."""
    first = phases[0]
    if isinstance(first, Transaction):
        return transaction.run(db, plan, [phase for phase in phases if isinstance(phase, Transaction)], guards)
    if isinstance(first, Alone):
        _run_alone(db, plan, first, guards)
        return Committed()
    from scheduler.engine import erase, transfer  # fsspec and zstandard are slow to import.

    if isinstance(first, Erase):
        erase.run(db, plan, first, guards)
    elif isinstance(first, Export):
        return Committed(needless=not transfer.export(db, plan, first, guards))
    elif isinstance(first, Import):
        transfer.load(db, plan, first)
    return Committed()


def _run_alone(db: Database, plan: TablePlan, phase: Alone, guards: Sequence[str]) -> None:
    history, began = Recorder.of(plan), time.monotonic()
    unchanged = transaction.expect_unchanged([*plan.expects, *phase.expects])
    checks = in_one_block([transaction.claim(plan), *phase.checks, unchanged, *guards])
    noting = notes.statements_for(plan.memory.id or 0, phase.notes)
    entry = Entry(phase.record, phase.statements)
    if watch := phase.watch:
        before = [checks, "SAVEPOINT holding_on", in_one_block([watch.lock, unchanged])]
        recording = in_one_block([watch.until_done, history.statement(entry), *noting])
        _run_watched(db, phase, before, [watch.until_begun, "ROLLBACK TO holding_on", recording, "COMMIT"])
    else:
        with db.alone(phase.time_limit, phase.lock_wait) as own:
            db.write(checks)
            own.send([phase.statement], phase.time_limit)
        entry = entry._replace(seconds=time.monotonic() - began)
        db.write(in_one_block([history.statement(entry), *noting]), lock_timeout=10)
    history.log(entry)


def _run_watched(db: Database, phase: Alone, before: list[str], watching: list[str]) -> None:
    """Until the watcher's transaction ends, no other run can claim the table and no hold can be placed.

    The watcher waits only briefly for the statement to begin, so that one's connection is opened first. A stop
    cancels only the statement, so that it is recorded if it succeeds all the same.
    """
    with (
        db.alone(phase.time_limit) as own,
        db.another(stoppable=False) as second,
        second.transaction(),
        ThreadPoolExecutor(1) as pool,
    ):
        second.send([f"SELECT pg_catalog.set_config('lifecycle.watched', '{own.pid:d}', true)", *before])
        watcher = pool.submit(second.send, watching, 2 * phase.time_limit + 5)
        try:
            own.send([phase.statement], phase.time_limit)
        except TooSlow:
            pass  # The watcher has cancelled it, and says why.
        except LifecycleError:
            if watcher.exception():
                raise
        watcher.result()
