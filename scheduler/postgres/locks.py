"""Lock discipline: every wait is short, and all the waits of one step together are short too."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from scheduler import text
from scheduler.planning.snapshot import Relation, Table
from scheduler.postgres import citus
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import ident, literal, oids, query
from scheduler.postgres.settings import milliseconds, set_local

SHARE_UPDATE = "SHARE UPDATE EXCLUSIVE"
"""Keeps out DDL and vacuum, but no reader or writer."""
SHARE_ROW = "SHARE ROW EXCLUSIVE"
"""Keeps out writers."""
EXCLUSIVE = "ACCESS EXCLUSIVE"
"""Keeps out everyone."""

_DDL = " ShareUpdateExclusiveLock ShareLock ShareRowExclusiveLock ExclusiveLock AccessExclusiveLock "
_CONFLICTS = {
    SHARE_UPDATE: _DDL,
    SHARE_ROW: f" RowExclusiveLock{_DDL}",
    EXCLUSIVE: f" AccessShareLock RowShareLock RowExclusiveLock{_DDL}",
}
_STRENGTH = list(_CONFLICTS)
_quoted = cache(literal)


class Lock(NamedTuple):
    relation: Relation
    mode: str
    explicit: bool = True
    """False for another table, which the DDL locks by itself and which we may have no right to LOCK."""


@dataclass
class Script:
    """The SQL of one transaction."""

    locks: list[Lock]
    """The first is the one that the application meets first."""
    change: list[str]
    prepare: list[str] = field(default_factory=list)
    """Runs before the locks are taken."""
    settings: list[str] = field(default_factory=list)
    cap: float | None = None
    """Seconds allowed for each statement under the locks, where that depends on more than the catalog."""
    slow: bool = False
    """It reads or writes a whole table."""

    @property
    def blocks(self) -> bool:
        return any(lock.mode != SHARE_UPDATE for lock in self.locks)

    @property
    def statements(self) -> list[str]:
        return [*self.settings, *self.prepare, *lock_statements(self.locks), *self.change]


def merged(scripts: Sequence[Script]) -> Script:
    strongest: dict[int, Lock] = {}
    for script in scripts:
        for lock in script.locks:
            known = strongest.setdefault(lock.relation.oid, lock)
            if _STRENGTH.index(lock.mode) > _STRENGTH.index(known.mode):
                strongest[lock.relation.oid] = known._replace(mode=lock.mode)
    return Script(
        list(strongest.values()),
        [statement for script in scripts for statement in script.change],
        [statement for script in scripts for statement in script.prepare],
        scripts[0].settings,
        scripts[0].cap,
        scripts[0].slow,
    )


def on_table(table: Table, mode: str) -> Lock:
    return Lock(Relation(table.oid, table.name), mode)


def on_neighbours(table: Table, targets: str | None, referrers: str | None) -> list[Lock]:
    """The locks that DDL takes across the table's foreign keys."""
    return [
        *(Lock(key.target, targets, False) for key in table.outgoing if targets),
        *(Lock(key.referrer, referrers, False) for key in table.incoming if referrers),
    ]


def lock_statements(locks: Sequence[Lock], between: Sequence[str] = ()) -> list[str]:
    by_mode: dict[str, list[str]] = {}
    for lock in locks[1:]:
        if lock.explicit:
            by_mode.setdefault(lock.mode, []).append(f"ONLY {ident(lock.relation.name)}")
    return [
        *(f"LOCK TABLE ONLY {ident(lock.relation.name)} IN {lock.mode} MODE" for lock in locks[:1]),
        *between,
        *(f"LOCK TABLE {', '.join(names)} IN {mode} MODE" for mode, names in by_mode.items()),
    ]


def acquire(script: Script, timeout: float, sharded: bool) -> list[str]:
    """Takes the locks. Writers queue behind the first, so the rest share half of `timeout`."""
    if not script.blocks:
        return lock_statements(script.locks)
    # A distributed table is locked on each node in turn.
    first = timeout / 2 if sharded else timeout
    rest = max(timeout / 2 / max(len(script.locks) - 1, 1), timeout / 10)
    waits = [set_local("lock_timeout", milliseconds(seconds)) for seconds in (first, rest)]
    return [waits[0], *lock_statements(script.locks, waits[1:])]


def _wanted(locks: Iterable[Lock]) -> str:
    relations, modes = zip(*((lock.relation.oid, _CONFLICTS[lock.mode]) for lock in locks), strict=True)
    return f"{oids(list(relations))}, ARRAY[{', '.join(map(_quoted, modes))}]"


def await_quiet(script: Script, timeout: float) -> list[str]:
    return [f"SELECT lifecycle.await_quiet({_wanted(script.locks)}, '{timeout:.3f} s')"] if script.blocks else []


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
        return f"{who}{where} has held {self.relation} for {text.span(timedelta(seconds=self.seconds))}"


def blockers(db: Database, locks: Sequence[Lock], sharded: bool) -> list[Blocker]:
    """Who holds what we want, oldest first."""
    wanted = [[ident(lock.relation.name), str(lock.relation.name), _CONFLICTS[lock.mode]] for lock in locks]
    names, labels, modes = (literal(list(column)) for column in zip(*wanted, strict=True))
    statement = query(__package__, "blockers", names=names, labels=labels, modes=modes)
    found = [Blocker(*row) for row in db.rows(statement)[0][0]]
    if sharded:
        found += [Blocker(*row)._replace(node=node) for node, rows in citus.on_workers(db, statement) for row in rows]
    # A query through the coordinator shows on the workers too, under a name that Citus gives it.
    direct = [blocker for blocker in found if not blocker.application.startswith("citus_internal")]
    return sorted(direct or found, key=lambda blocker: -(blocker.seconds or 0))
