"""What a person can tell the runs: holds, pauses and acknowledgements."""

from collections.abc import Sequence
from datetime import datetime

from scheduler import text
from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.engine.matching import is_root
from scheduler.engine.observe import Depth, observe
from scheduler.engine.reconcile import ready
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError, UsageError
from scheduler.ledger import bookkeeping, hold_records, memory, notified, pause_records, sources
from scheduler.ledger.history import Entry, Recorder
from scheduler.model.finding import Finding
from scheduler.model.observation import Server
from scheduler.model.phase import Record
from scheduler.model.remembered import Hold, Pause
from scheduler.model.results import ListedHold
from scheduler.model.step import Action
from scheduler.model.tree import Kind, Table
from scheduler.policy.names import Pattern, parse_name


def tables_for(db: Database, server: Server, target: Target, chosen: Pattern) -> list[Table]:
    """A pattern takes in the topmost tables that it matches, outside periods, and any that has a policy of its own."""
    found = catalog.tables(db, server, [chosen.name] if chosen.exact else [], only=chosen.exact).values()
    if not chosen.exact:
        named = {policy.table.name for policy in target.policies if policy.table.exact}
        return [t for t in found if chosen.matches(t.name) and (t.name in named or _is_topmost(t, chosen))]
    for table in found:
        if table.kind in (Kind.OTHER, Kind.FOREIGN):
            raise UsageError(f"{table.name} is not a table. Name the table that has the rows.")
        if table.kind is not Kind.PARTITIONED and table.parent:
            raise UsageError(f"{table.name} is a partition. Name {table.parent}. For a hold, add --from and --to.")
    return list(found)


def _is_topmost(table: Table, chosen: Pattern) -> bool:
    if not table.ancestors:
        return is_root(table)
    return not any(above.time_column or chosen.matches(above.name) for above in table.ancestors)


def _histories(db: Database, tables: Sequence[Table]) -> list[Recorder]:
    ready(db)
    ids = bookkeeping.ids_for(db, {str(table.name): table.oid for table in tables})
    return [Recorder(ids[str(table.name)], table.name) for table in tables]


def check_end(server: Server, until: datetime | None) -> None:
    if until and until <= server.now:
        raise UsageError(f"--until {text.moment(until)} is in the past, so it would have no effect.")


def place_holds(db: Database, tables: Sequence[Table], wanted: Sequence[Hold]) -> list[Hold]:
    """One for each table: all of them, or none."""
    return hold_records.place(db, _histories(db, tables), wanted)


def list_holds(db: Database, released_too: bool = False) -> list[ListedHold]:
    server = catalog.server(db)
    found = sources.find(db, server)
    holds = hold_records.read(db, found, released_too) if found else []
    return [ListedHold(hold, db.label, hold.in_force(server.now)) for hold in holds]


def release(db: Database, hold: Hold, reason: str | None) -> Hold:
    known = memory.read(db, ready(db)).memory(hold.table, hold.relation)
    table_id = known.id or bookkeeping.ids_for(db, {hold.table: hold.relation})[hold.table]
    return hold_records.release(db, Recorder(table_id, hold.table), hold, reason)


def pause(db: Database, target: Target, chosen: Pattern, reason: str, until: datetime | None) -> list[Pause]:
    server = catalog.server(db)
    check_end(server, until)
    if not (tables := tables_for(db, server, target, chosen)):
        return []
    paused = {table.oid for table in tables}
    for table in tables:  # Else it would look paused, while the table above it drops it whole.
        if above := next((one.name for one in table.ancestors if one.time_column and one.oid not in paused), None):
            raise UsageError(f"{table.name} is a partition of {above}, which has periods. Pause that table.")
    pause_records.place(db, _histories(db, tables), reason, until)
    return [Pause(table.oid, str(table.name), reason, until, server.now, server.role) for table in tables]


def resume(db: Database, chosen: Pattern, reason: str) -> tuple[list[Pause], list[Pause]]:
    """The pauses that were ended, and those that still reach the same tables from above."""
    server = catalog.server(db)
    tables = [table for table in catalog.tables(db, server, []).values() if chosen.matches(table.name)]
    ledger, named = memory.read(db, server), {table.oid for table in tables}
    if ledger.holds is None:
        raise LifecycleError(f"{db.label}: lifecycle.pauses cannot be read. Check this role's access to it.")
    standing = [
        one
        for one in ledger.pauses
        if one.relation in named or any(chosen.matches(parse_name(name)) for name in (one.table, one.last_name))
    ]
    if standing:
        ready(db)
    ended = [one for one in standing if pause_records.end(db, Recorder(one.table_id, one.table), reason)]
    above = {ancestor.oid for table in tables for ancestor in table.ancestors}
    return ended, [one for one in ledger.pauses if one.relation in above and one not in standing]


def notice_departures(db: Database, target: Target, chosen: Pattern) -> None:
    """Records what a run would, so that there is a record to acknowledge."""
    found = observe(db, target, [chosen], Depth(most_scanned=0), ready(db))
    bookkeeping.enrol(db, [plan for plan in found.plans.values() if plan.observation])


def acknowledge(db: Database, table_id: int, table: str, findings: Sequence[Finding], reason: str) -> None:
    detail = {"finding": findings[0].kind, "events": [finding.event for finding in findings]}
    history, entry = (
        Recorder(table_id, table),
        Entry(Record(Action.ACK, f"{findings[0].kind}: {reason}", detail=detail)),
    )
    db.write(history.statement(entry), notified.forgetting(table_id, [findings[0].kind]), lock_timeout=10)
    history.log(entry)
