"""Looks for pg_cron jobs that remove a table's rows too. Those know nothing of holds."""

import re
from typing import NamedTuple

from scheduler.db.connection import Database
from scheduler.ddl.quoting import query
from scheduler.errors import Rejected
from scheduler.model.observation import Server
from scheduler.policy.names import Name

_DROPS = r"drop_old_time_partitions|drop_partition_(?:time|id)|drop\s+table|detach\s+partition|truncate\s"
_DROPS_ANY = re.compile(r"""(?:drop\s+table|detach\s+partition)\s+(?:if\s+exists\s+)?(?:%|'+\s*\|\|)""", re.IGNORECASE)


class Job(NamedTuple):
    id: int
    text: str
    """Its command, and the source of the functions that it names. It may hold passwords, so it is never shown."""

    def drops(self, table: Name) -> bool:
        if not self._has(_written(table)):
            return False
        return self._has(f"(?:{_DROPS})[^;]*?{_written(table)}") or bool(_DROPS_ANY.search(self.text))

    def deletes(self, table: Name) -> bool:
        return self._has(rf"delete\s+from\s+(?:only\s+)?{_written(table)}")

    def _has(self, expression: str) -> bool:
        return bool(re.search(expression, self.text, re.IGNORECASE))


class Jobs(NamedTuple):
    visible: list[Job]
    unseen: str | None = None
    """Why there may be others."""


def _written(table: Name) -> str:
    """The table, or the start of a partition's name, but not one in another schema."""
    schema, name = (f'"?{re.escape(part)}"?' for part in table)
    return rf"""(?<![\w$."])(?:{schema}\.)?{name}(?:(?![\w$.])|_[a-z]{{0,3}}(?:\d{{4}}|[%'])|_p?")"""


def read(db: Database, server: Server) -> Jobs:
    if "pg_cron" not in server.extensions:
        # Its jobs are all in one database, and may run in any.
        rows = db.rows("SELECT datname FROM pg_stat_activity WHERE application_name = 'pg_cron scheduler'")
        elsewhere = [name for (name,) in rows if name and name != server.database]
        return Jobs([], f"they are kept in the database {elsewhere[0]}" if elsewhere else None)
    try:
        _, ((filtered,),), rows = db.read(
            "SELECT set_config('row_security', 'on', true)",
            "SELECT row_security_active('cron.job')",
            query(__package__, "cron_jobs"),
        )
    except Rejected:
        return Jobs([], f"{server.role} may not read cron.job")
    return Jobs([Job(*row) for row in rows], f"cron.job shows {server.role} only its own" if filtered else None)
