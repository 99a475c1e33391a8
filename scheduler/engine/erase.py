"""Runs the phase that removes an archive. No file can go in a transaction, so the intent is recorded first."""

from collections.abc import Sequence

from scheduler.archives import own_files, storage
from scheduler.db.connection import Database
from scheduler.db.settings import DURABLE, in_one_block
from scheduler.engine.transaction import expect_unchanged
from scheduler.errors import LifecycleError
from scheduler.ledger import old_archives
from scheduler.ledger.history import Entry, Recorder
from scheduler.model.erasure import Erase
from scheduler.model.plan import TablePlan
from scheduler.model.step import Action


def run(db: Database, plan: TablePlan, phase: Erase, guards: Sequence[str]) -> None:
    history, record, unchanged = Recorder.of(plan), phase.record, expect_unchanged(plan.expects)
    with db.transaction():
        db.send([phase.check])
        begun = old_archives.is_half_removed(db, phase.location)
        files = own_files.files(phase, begun)
        if files and not begun:
            reason = f"begins to remove {phase.location}"
            intent = Entry(record._replace(action=Action.PREPARE, reason=reason, size=None))
            noting = [history.statement(intent), old_archives.beginning(phase.location)]
            db.send([in_one_block([unchanged, *guards, *noting]), DURABLE, "COMMIT"])
            history.log(intent)
    if not files:
        ending = "an earlier run removed its files" if begun else "its files were gone already"
        record = record._replace(reason=f"{record.reason}; {ending}")
    entry = Entry(record._replace(detail={**(record.detail or {}), "files": files}), phase.statements)
    # Until the commit, no hold or pause can be placed and no restore can begin. The application waits for none of it.
    with db.transaction():
        db.send([in_one_block([phase.check, unchanged, *guards])])
        for url in files:
            storage.discard(url)
        if left := own_files.files(phase, begun=True):
            raise LifecycleError(f"{left[0]} is still there")
        db.send([in_one_block([history.statement(entry), *old_archives.ending(phase.location)]), "COMMIT"])
    history.log(entry)
