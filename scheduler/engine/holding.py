"""Places, lists and releases holds."""

from datetime import datetime

from scheduler import text
from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.engine.reconcile import ready
from scheduler.errors import LifecycleError, UsageError
from scheduler.ledger import bookkeeping, hold_records, memory, sources
from scheduler.ledger.history import Recorder
from scheduler.model.remembered import Hold
from scheduler.model.results import ListedHold
from scheduler.model.tree import Kind
from scheduler.policy.names import Name

LONGEST_REASON = 2000


def place(db: Database, name: Name, lower: datetime, upper: datetime, until: datetime | None, reason: str) -> Hold:
    if not reason.strip() or len(reason) > LONGEST_REASON:
        raise UsageError(f"--reason must say why, in at most {LONGEST_REASON:,} characters.")
    if lower >= upper:
        raise UsageError("--from must be before --to. The range includes --from and stops short of --to.")
    server = catalog.server(db)
    if until and until <= server.now:
        raise UsageError(f"--until {text.moment(until)} is in the past, so the hold would keep nothing.")
    table = catalog.tables(db, server, [name], only=True).get(name)
    if not table:
        raise LifecycleError(f"{name}: does not exist, so no hold was placed.")
    if table.kind in (Kind.OTHER, Kind.FOREIGN):
        raise UsageError(f"{name} is not a table. Place the hold on the table that has the rows.")
    if table.kind is not Kind.PARTITIONED and table.parent:
        raise UsageError(f"{name} is a partition. Place the hold on {table.parent}, with --from and --to.")
    ready(db)
    history = Recorder(bookkeeping.ids_for(db, {str(name): table.oid})[str(name)], name)
    return hold_records.place(db, history, table, lower, upper, until, reason)


def listed(db: Database) -> list[ListedHold]:
    """The holds that have not been released."""
    server = catalog.server(db)
    found = sources.find(db, server)
    holds = hold_records.unreleased(db, found) if found else []
    return [ListedHold(hold, db.label, hold.in_force(server.now)) for hold in holds]


def release(db: Database, hold: Hold) -> None:
    known = memory.read(db, ready(db)).memory(hold.table, hold.relation)
    table_id = known.id or bookkeeping.ids_for(db, {hold.table: hold.relation})[hold.table]
    hold_records.release(db, Recorder(table_id, hold.table), hold)
