"""Runs the phases that stream rows to and from an archive."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from scheduler.archives import manifest, stored
from scheduler.db import column_types
from scheduler.db.connection import SLOW, Database
from scheduler.db.settings import USERS_PATH, in_one_block
from scheduler.ddl.quoting import stamp
from scheduler.engine.transaction import expect_unchanged
from scheduler.errors import LifecycleError, Rejected, Stale, Stopped
from scheduler.ledger import archive_records, notes, old_archives
from scheduler.ledger.history import Entry, Recorder
from scheduler.model.observation import Size
from scheduler.model.plan import TablePlan
from scheduler.model.transfers import Export, Import

_CHECK_VIOLATION = "23514"


def export(db: Database, plan: TablePlan, phase: Export, guards: Sequence[str]) -> bool:
    """Whether it wrote one. An archive with exactly today's rows is read back and used again, and none is overwritten.

    No snapshot is shared between the sum of the rows and their copy, since Citus has none. A row that is in the sum
    both before the copy and at the drop was there throughout, and the copy's own count shows that it has no other.
    """
    table_id, partition, history = plan.memory.id or 0, phase.partition, Recorder.of(plan)
    stored.require_reader(phase.manifest)
    if guards:  # Apart, since no hold could be placed until the copy had ended.
        db.write(in_one_block(guards))
    given_back = archive_records.still_in_database(db, table_id, partition)
    claim = f"SELECT lifecycle.claim_copy({partition.oid:d})"
    with db.transaction():
        db.send([in_one_block([claim, *phase.prepare, expect_unchanged([*plan.expects, *phase.expects])])])
        count, *rest = db.send([f"SELECT lifecycle.contents({phase.contents})"], SLOW)[0][0][0]
        earlier = archive_records.current(db, table_id, partition.oid)
        for location, contents in earlier:
            same_rows = contents == _as_stored(count, rest) and location.startswith(f"{phase.folder}/")
            if same_rows and _is_of(phase, found := _read_back(db, location)):
                _finish(db, table_id, phase, location, found)
                return False
        location, written = _write(db, plan, phase, int(count))
        detail = {"archive": location, "sha256": written["sha256"]}
        if replaced := list(dict.fromkeys([*given_back, *(old.location for old in earlier)])):
            detail["supersedes"] = replaced
        size = Size(written["bytes"], written["rows"], counted=True)
        entry = Entry(phase.record._replace(reason=f"copied to {location}", size=size, detail=detail), phase.statements)
        retiring = [archive_records.retire(old, "superseded") for old in replaced]
        adding = archive_records.add(table_id, phase, location, written, _as_stored(written["rows"], rest))
        db.send([in_one_block([history.statement(entry), *retiring, adding]), "COMMIT"])
    history.log(entry)
    with db.transaction():
        db.send([claim])
        _finish(db, table_id, phase, location, written)
    return True


def _finish(db: Database, table_id: int, phase: Export, location: str, found: Mapping[str, Any]) -> None:
    """The files' names follow the ledger, and the archive allows a drop only once they do. Any run can do this."""
    db.send([archive_records.allow_drop(location)])
    for old, is_parquet in archive_records.replaced(db, table_id, phase.partition):
        # Only in this folder: the archive may have been moved here, and another folder may be another database's.
        stored.supersede(f"{phase.folder}/{old.rpartition('/')[2]}", is_parquet)
    stored.publish(location, found)


def _write(db: Database, plan: TablePlan, phase: Export, rows: int) -> tuple[str, dict[str, Any]]:
    name = f"{manifest.segment(phase.partition.name.name)}.{plan.now:%Y%m%d_%H%M%S}_{secrets.token_hex(4)}"
    location, types = f"{phase.folder}/{name}{manifest.SUFFIX}", column_types.base_types(db, phase.partition.oid)
    with closing(db.copy_out(phase.copy)) as blocks:
        progress = _progress(db, f"archiving {phase.partition.name}", rows)
        written = stored.write(location, blocks, {**phase.manifest, "written_at": stamp(plan.now)}, types, progress)
    if written["rows"] != db.rows_copied:
        raise LifecycleError(f"{location} has {written['rows']:,} rows of the {db.rows_copied:,} sent")
    return location, written


def _progress(db: Database, what: str, rows: int) -> Callable[[int], None]:
    def report(done: int) -> None:
        if db.stop.is_set():
            raise Stopped
        db.on_progress(what, done, rows)

    return report


def _as_stored(count: object, rest: list[str]) -> str:
    return "{" + ",".join([str(count), *rest]) + "}"


def _is_of(phase: Export, found: Mapping[str, Any]) -> bool:
    """`restore` goes by the manifest's name and bound, and the partition may have been given others since."""
    return all(found[key] == phase.manifest[key] for key in ("partition", "bound", "format"))


def _read_back(db: Database, location: str) -> dict[str, Any]:
    try:
        return stored.verify(location)
    except LifecycleError:
        db.send([archive_records.retire(location, "damaged"), "COMMIT"])
        raise


def load(db: Database, plan: TablePlan, phase: Import) -> None:
    history, entry = Recorder.of(plan), Entry(phase.record, phase.statements)
    try:
        with db.transaction():
            reading = old_archives.reading([one.location for one in phase.loads])
            db.send([in_one_block([*USERS_PATH, reading, expect_unchanged(plan.expects), *phase.prepare])])
            for location, found, before, copy, after in phase.loads:
                if before:
                    db.send([in_one_block(before)])
                rows = found["rows"]
                progress = _progress(db, f"loading {manifest.stem(location).rpartition('/')[2]}", rows)
                with closing(stored.read(location, found, progress)) as blocks:
                    if (loaded := db.copy_in(copy, blocks)) != rows:
                        raise LifecycleError(f"{location}: {loaded:,} of its {rows:,} rows arrived. Try again")
                if after:
                    db.send([in_one_block(after)], SLOW)
            noting = notes.statements_for(plan.memory.id or 0, phase.notes)
            db.send([in_one_block([*phase.finish, history.statement(entry), *noting]), "COMMIT"], SLOW)
    except Stale as refusal:
        if refusal.sqlstate == _CHECK_VIOLATION:  # Stored rows do not change, so a new plan would fare no better.
            raise Rejected(str(refusal), refusal.sqlstate) from None
        raise
    history.log(entry)
