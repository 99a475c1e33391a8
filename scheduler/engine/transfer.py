"""Runs the phases that stream rows to and from an archive."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from scheduler.archives import copy_format, manifest, storage
from scheduler.db.connection import SLOW, Database
from scheduler.db.settings import USERS_PATH, in_one_block
from scheduler.ddl.quoting import stamp
from scheduler.engine.transaction import expect_unchanged
from scheduler.errors import LifecycleError
from scheduler.ledger import archive_records, notes, old_archives
from scheduler.ledger.history import Entry, Recorder
from scheduler.model.observation import Size
from scheduler.model.plan import TablePlan
from scheduler.model.transfers import Export, Import


def export(db: Database, plan: TablePlan, phase: Export, guards: Sequence[str]) -> None:
    """An archive that has exactly today's rows is read back and used again. None is ever overwritten."""
    table_id, partition, history = plan.memory.id or 0, phase.partition, Recorder.of(plan)
    if guards:  # Apart, since no hold could be placed until the copy had ended.
        db.write(in_one_block(guards))
    with db.transaction():
        checks = [f"SELECT lifecycle.claim_copy({partition.oid:d})", *phase.prepare]
        db.send([in_one_block([*checks, expect_unchanged([*plan.expects, *phase.expects])])])
        count, *rest = db.send([f"SELECT lifecycle.contents({phase.contents})"], SLOW)[0][0][0]
        earlier = archive_records.current(db, table_id, partition.oid)
        for location, contents in earlier:
            same_rows = contents == _as_stored(count, rest) and location.startswith(f"{phase.folder}/")
            if same_rows and _is_of(phase, _read_back(db, location)):
                return
        name = f"{manifest.segment(partition.name.name)}.{plan.now:%Y%m%d_%H%M%S}_{secrets.token_hex(4)}"
        location = f"{phase.folder}/{name}{manifest.SUFFIX}"
        with closing(db.copy_out(phase.copy)) as blocks:
            progress = _progress(db, f"archiving {partition.name}", int(count))
            written = copy_format.write(location, blocks, {**phase.manifest, "written_at": stamp(plan.now)}, progress)
        if written["rows"] != db.rows_copied:
            raise LifecycleError(f"{location} has {written['rows']:,} rows of the {db.rows_copied:,} sent")
        detail = {"archive": location, "sha256": written["sha256"]}
        if earlier:
            detail["supersedes"] = [old.location for old in earlier]
        size = Size(written["bytes"], written["rows"], counted=True)
        entry = Entry(phase.record._replace(reason=f"copied to {location}", size=size, detail=detail), phase.statements)
        # With the copy's own count, the contents match later only if no row changed from before the copy until then.
        adding = archive_records.add(table_id, phase, location, written, _as_stored(written["rows"], rest))
        retiring = [archive_records.retire(old.location, "superseded") for old in earlier]
        db.send([in_one_block([history.statement(entry), *retiring, adding]), "COMMIT"])
    history.log(entry)
    for old in earlier:
        with suppress(LifecycleError):  # The ledger knows. The name is for those who look only at the files.
            storage.add_suffix(old.location, manifest.SUPERSEDED)


def _progress(db: Database, what: str, rows: int) -> Callable[[int], None]:
    return lambda done: db.on_progress(what, done, rows)


def _as_stored(count: object, rest: list[str]) -> str:
    return "{" + ",".join([str(count), *rest]) + "}"


def _is_of(phase: Export, found: Mapping[str, Any]) -> bool:
    """`restore` goes by the manifest's name and bound, and the partition may have been given others since."""
    return all(found[key] == phase.manifest[key] for key in ("partition", "bound"))


def _read_back(db: Database, location: str) -> dict[str, Any]:
    try:
        return copy_format.verify(location)
    except LifecycleError:
        db.send([archive_records.retire(location, "damaged"), "COMMIT"])
        raise


def load(db: Database, plan: TablePlan, phase: Import) -> None:
    history, rows = Recorder.of(plan), phase.manifest["rows"]
    entry = Entry(phase.record._replace(size=Size(phase.manifest["bytes"], rows, counted=True)), phase.statements)
    with db.transaction():
        db.send(
            [
                in_one_block(
                    [*USERS_PATH, old_archives.keeping(phase.location), expect_unchanged(plan.expects), *phase.prepare]
                )
            ]
        )
        blocks = copy_format.read(
            phase.location, phase.manifest, _progress(db, f"loading {phase.record.partition}", rows)
        )
        if (loaded := db.copy_in(phase.copy, blocks)) != rows:
            raise LifecycleError(f"{phase.location}: {loaded:,} of its {rows:,} rows arrived. Try again")
        noting = notes.statements_for(plan.memory.id or 0, phase.notes)
        db.send([in_one_block([history.statement(entry), *noting]), "COMMIT"], SLOW)
    history.log(entry)
