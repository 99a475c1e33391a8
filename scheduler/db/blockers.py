"""Who holds a lock that a step wants."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler import text
from scheduler.db import shards
from scheduler.db.connection import Database
from scheduler.ddl.locks import CONFLICTS
from scheduler.ddl.quoting import ident, literal, query
from scheduler.errors import Busy, Rejected
from scheduler.model.phase import Lock
from scheduler.model.tree import Table


class Blocker(NamedTuple):
    pid: int | None
    transaction: str
    application: str
    seconds: float | None
    relation: str
    node: str = ""

    def __str__(self) -> str:
        who = f"pid {self.pid} ({self.application})" if self.pid else "a prepared transaction"
        where = f" on the worker {self.node}" if self.node else ""
        if self.seconds is None:
            return f"{who}{where} holds {self.relation} (a member of pg_read_all_stats would see since when)"
        return f"{who}{where} has held {self.relation} for {text.seconds(self.seconds)}"


def _find(db: Database, table: Table, locks: Sequence[Lock]) -> list[Blocker]:
    """Oldest first."""
    statement = query(
        __package__,
        "blockers",
        names=literal([ident(lock.relation.name) for lock in locks]),
        labels=literal([str(lock.relation.name) for lock in locks]),
        modes=literal([CONFLICTS[lock.mode] for lock in locks]),
    )
    found = [Blocker(*row) for row in db.rows(statement)[0][0]]
    found += [
        Blocker(*row)._replace(node=node) for node, rows in shards.on_workers(db, table, statement) for row in rows
    ]
    # A query through the coordinator shows on the workers too, under a name that Citus gives it.
    direct = [blocker for blocker in found if not blocker.application.startswith("citus_internal")]
    return sorted(direct or found, key=lambda blocker: -(blocker.seconds or 0))


def explained(db: Database, table: Table, locks: Sequence[Lock], refusal: Busy) -> Busy:
    """The same refusal, saying who is in the way if that can be found out."""
    try:
        found = _find(db, table, locks) if locks else []
    except Rejected:
        found = []
    if not found:
        return refusal
    more = len({(blocker.node, blocker.pid) for blocker in found}) - 1
    others = f" (and {text.plural(more, 'other connection')} too)" if more else ""
    named = Busy(f"{found[0]}{others}", refusal.sqlstate)
    named.holders = frozenset((blocker.node, blocker.transaction) for blocker in found)
    return named
