"""Finds tables by the names that they had at their last run."""

from collections.abc import Sequence

from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal
from scheduler.ledger.sources import Sources
from scheduler.policy.names import Name


def last_known_as(db: Database, ledger: Sources | None, names: Sequence[Name]) -> list[int]:
    """The OIDs of those that still exist."""
    if not ledger:
        return []
    rows = db.look_up(
        f"""SELECT relation FROM {ledger.tables} t WHERE name = ANY ({literal(list(map(str, names)))}::text[])
              AND (SELECT true FROM pg_class WHERE oid = relation)"""
    )
    return [oid for (oid,) in rows]
