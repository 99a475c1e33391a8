"""The findings that people have been told of, for each table and kind."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal, query
from scheduler.model.finding import FindingKind


class Look(NamedTuple):
    table_id: int
    found: Mapping[FindingKind, str]
    unjudged: Collection[FindingKind]
    """It cannot say that these have ended."""


class Change(NamedTuple):
    new: list[FindingKind]
    recovered: bool


def forgetting(table_id: int, kinds: Sequence[FindingKind]) -> str:
    """Then these are news again if they are found, and their end is news if they are not."""
    listed = literal(list(map(str, kinds)))
    return f"UPDATE lifecycle.notified SET message = '' WHERE table_id = {table_id:d} AND finding = ANY ({listed})"


def update(db: Database, looks: Sequence[Look]) -> dict[int, Change]:
    """Among several callers, only one learns of each change."""
    rows = [{"id": look.table_id, "found": look.found, "unjudged": list(look.unjudged)} for look in looks]
    in_turn = "SELECT pg_advisory_xact_lock(1818846824, 0)"
    changed = db.write(in_turn, query(__package__, "notified", looks=literal(json.dumps(rows))), lock_timeout=10)[1]
    return {table_id: Change(list(map(FindingKind, new)), recovered) for table_id, new, recovered in changed}
