"""Places and releases holds."""

from datetime import datetime

from scheduler import text
from scheduler.errors import LifecycleError, UsageError
from scheduler.ledger import holds, memory, schema
from scheduler.ledger.history import Recorder
from scheduler.planning.snapshot import Hold
from scheduler.policy.names import Name
from scheduler.postgres import catalog
from scheduler.postgres.connection import Database

_WAIT = 300.0
LONGEST_REASON = 2000


def place(db: Database, name: Name, lower: datetime, upper: datetime, until: datetime | None, reason: str) -> Hold:
    if not reason.strip() or len(reason) > LONGEST_REASON:
        raise UsageError(f"--reason must say why, in at most {LONGEST_REASON:,} characters.")
    if lower >= upper:
        raise UsageError("--from must be before --to. The range includes --from and stops short of --to.")
    host = catalog.server(db)
    if until and until <= host.now:
        raise UsageError(f"--until {text.moment(until)} is in the past, so the hold would keep nothing.")
    table = catalog.tables(db, host, [name]).get(name)
    if not table:
        raise LifecycleError(f"{name}: does not exist, so no hold was placed.")
    if table.kind == "r" and table.parent:
        raise UsageError(f"{name} is a partition. Place the hold on {table.parent}, with --from and --to.")
    if table.strategy not in (None, "r") or table.kind not in "rp":
        raise UsageError(f"{name} is not partitioned by range. Place the hold on each table that has a policy.")
    schema.migrate(db, host)
    history = Recorder(memory.enrol(db, {str(name): table.oid})[str(name)], name)
    hold = holds.draft(db, table, lower, upper, until, reason)
    entry = holds.entry("hold", hold, holds.insert(hold))
    # A step under way finishes first, and every later one sees the hold.
    wait = f"SELECT pg_advisory_xact_lock({schema.LOCK_SPACE}, {table.oid:d}::oid::int)"
    db.write(wait, holds.insert(hold), history.statement(entry), seconds=_WAIT, lock_timeout=_WAIT)
    history.log(entry)
    return hold


def listed(db: Database) -> tuple[list[Hold], datetime]:
    """The holds that have not been released, and the database's time."""
    host = catalog.server(db)
    return holds.unreleased(db) if schema.version(db, host) else [], host.now


def release(db: Database, hold: Hold) -> None:
    host = catalog.server(db)
    host.require_primary(db)
    known = memory.read(db, host).memory(hold.table, hold.relation)
    table_id = known.id or memory.enrol(db, {hold.table: hold.relation})[hold.table]
    entry, history = holds.entry("release", hold, holds.release(hold)), Recorder(table_id, hold.table)
    db.write(holds.release(hold), history.statement(entry))
    history.log(entry)
