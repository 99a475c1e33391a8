"""The archives that `archive_retain` may have run out on, and how far their removal has got."""

import json
from collections.abc import Sequence
from typing import Any

from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal, query, stamp
from scheduler.errors import Rejected
from scheduler.ledger import archive_records, schema
from scheduler.ledger.hold_records import stored_ids
from scheduler.ledger.sources import Sources
from scheduler.model.archived import Archive
from scheduler.situation import Situation

_REMOVING = "removing"


def read(db: Database, situations: Sequence[Situation]) -> None:
    """From the ledger alone, and in the same number of queries for any number of tables."""
    by_id = {one.observed.memory.id: one for one in situations if one.observed.memory.id}
    if not by_id:
        return
    limits = [
        {"table_id": table_id, "cutoff": stamp(length.before(one.now, one.policy.timezone))}
        for table_id, one in by_id.items()
        if (length := one.policy.archive_retain)
    ]
    server, archives = situations[0].server, "lifecycle.archives"
    in_use = "lifecycle.archive_in_use(location)" if server.has_routines else "false"
    if schema.version(db, server) == 1:
        archives, in_use = f"({query(__package__, 'v1_archives')})", "false"
    statement = query(__package__, "old_archives", limits=literal(json.dumps(limits)), archives=archives, in_use=in_use)
    try:
        rows = db.rows(statement, named=True)
    except Rejected as refusal:  # Partitions must be created all the same.
        rows = []
        for situation in by_id.values():
            situation.observed.archives_unreadable = str(refusal)
    for row in rows:
        observed = by_id[row.pop("table_id")].observed
        observed.archives_with_rows = row.pop("with_rows")
        observed.old_archives.append(_archive(row))


def _archive(row: dict[str, Any]) -> Archive:
    ids, state = stored_ids(row.pop("id_from"), row.pop("id_to")), row.pop("state")
    return Archive(**row, ids=ids, half_removed=state == _REMOVING)


def answering_to(db: Database, ledger: Sources, table_id: int | None, name: str) -> list[Archive]:
    """Old or not, those that a hold on this table can reach."""
    parts = {"archives": ledger.archives, "tables": ledger.tables, "id": f"{table_id or 0:d}", "table": literal(name)}
    return list(map(_archive, db.rows(query(__package__, "named_archives", **parts), named=True)))


def is_half_removed(db: Database, location: str) -> bool:
    """Use inside a transaction."""
    ((state,),) = db.send([f"SELECT state FROM lifecycle.archives WHERE location = {literal(location)}"])[0]
    return bool(state == _REMOVING)


def reading(locations: list[str]) -> str:
    """For a transaction that loads these archives."""
    return f"SELECT lifecycle.read_archives({literal(locations)}::text[])"


def beginning(location: str) -> str:
    """From then on it allows no drop."""
    return archive_records.retire(location, _REMOVING)


def ending(location: str) -> list[str]:
    dating = f"UPDATE lifecycle.archives SET removed_at = pg_catalog.now() WHERE location = {literal(location)}"
    return [archive_records.retire(location, "removed"), dating]
