"""Reads tables and their partitions from the catalog, in a fixed number of queries and with no locks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from scheduler.errors import LifecycleError
from scheduler.planning.layout import Found
from scheduler.planning.snapshot import ForeignKey, Relation, Table
from scheduler.policy.names import Name
from scheduler.postgres import citus, partman
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import literal, oids, query


@dataclass(frozen=True)
class Server:
    now: datetime
    skew: timedelta
    """The database's clock less the host's."""
    version: int
    standby: bool
    role: str
    extensions: dict[str, str]
    """The schema of each one that matters here."""
    has_ledger: bool

    def require_primary(self, db: Database) -> None:
        if self.standby:
            raise LifecycleError(f"{db.label} is a standby, so nothing was changed. Connect to the primary.")


def server(db: Database) -> Server:
    ((now, *facts),) = db.rows(query(__package__, "server"))
    found = Server(now, now - datetime.now(UTC), *facts)
    if found.version < 140000:
        raise LifecycleError(f"{db.label} runs PostgreSQL {found.version // 10000}. Upgrade it to 14 or later.")
    db.citus = "citus" in found.extensions
    if db.citus:
        citus.require_coordinator(db)
    return found


def tables(
    db: Database, host: Server, names: Sequence[Name], column: str | None = None, only: bool = False
) -> dict[Name, Table]:
    """Any relation in `names` and, unless `only`, every partitioned table. `column` is a plain table's key."""
    parts = {"schemas": [name.schema for name in names], "names": [name.name for name in names]}
    wanted = {part: literal(value) for part, value in {**parts, "column": column, "only": only}.items()}
    rows, keys = db.read(query(__package__, "tables", **wanted), query(__package__, "foreign_keys"))
    found = {}
    for oid, schema, name, *facts, default, default_schema, default_name, default_kind, count, cost in rows:
        relation = Relation(default, Name(default_schema, default_name)) if default else None
        found[oid] = Table(oid, Name(schema, name), *facts, relation, default_kind, count, cost)  # type: ignore[call-arg]
    for name, *ends, columns, target_columns in keys:
        referrer, target = Relation(ends[0], Name(*ends[1:3])), Relation(ends[3], Name(*ends[4:6]))
        key = ForeignKey(name, referrer, target, columns, target_columns)
        if referrer.oid in found:
            found[referrer.oid].outgoing.append(key)
        if target.oid in found:
            found[target.oid].incoming.append(key)
    if db.citus:
        citus.mark_sharded(db, found)
    if schema := host.extensions.get("pg_partman"):
        partman.mark_maintained(db, schema, found.values())
    return {table.name: table for table in found.values()}


def partitions(db: Database, parents: list[int]) -> dict[int, list[Found]]:
    """Each parent's partitions, but for its default."""
    found: dict[int, list[Found]] = defaultdict(list)
    for parent, oid, schema, name, bound, kind, pending in db.rows(
        query(__package__, "partitions", parents=oids(parents))
    ):
        if bound != "DEFAULT":
            found[parent].append((oid, Name(schema, name), bound, kind, pending))
    return found


def taken_names(db: Database, schemas: Iterable[str]) -> set[Name]:
    return {Name(*row) for row in db.rows(query(__package__, "taken_names", schemas=literal(list(schemas))))}
