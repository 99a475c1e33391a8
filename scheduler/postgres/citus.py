"""Everything that is particular to Citus."""

import json
from datetime import timedelta
from typing import Any

from scheduler.errors import LifecycleError, Rejected
from scheduler.planning.names import candidates
from scheduler.planning.periods import BEGINNING, END, Grid
from scheduler.planning.snapshot import Partition, Table
from scheduler.policy.names import Name
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import literal, oids, regclass
from scheduler.postgres.settings import set_local

CREATE_CAP = 0.5
"""Seconds for which `create_time_partitions` may hold the parent."""

COORDINATOR_ONLY = (
    "SET LOCAL citus.enable_ddl_propagation = off",
    "SELECT set_config(name, 'off', true) FROM pg_settings "
    "WHERE name IN ('citus.enable_schema_based_sharding', 'citus.use_citus_managed_tables')",
)

# Over one connection to each worker, DDL on all shards is several times quicker, does not wait for its
# own locks, and is allowed beside a foreign key to a reference table.
SEQUENTIAL = "SET LOCAL citus.multi_shard_modify_mode = 'sequential'"


def require_coordinator(db: Database) -> None:
    if db.rows("SELECT groupid FROM pg_dist_local_group")[0][0]:
        raise LifecycleError(f"{db.label} is a Citus worker, so nothing was changed. Connect to the coordinator.")


def mark_sharded(db: Database, tables: dict[int, Table]) -> None:
    # column_to_column_name() would lock the table.
    for oid, column in db.rows(
        rf"""SELECT logicalrelid::oid, attname FROM pg_dist_partition
             LEFT JOIN pg_attribute
                 ON attrelid = logicalrelid AND attnum = substring(partkey FROM ':varattno (\d+)')::int
             WHERE logicalrelid = ANY ({oids(list(tables))})"""
    ):
        tables[oid].sharded, tables[oid].distributed_by = True, column


def settings(table: Table) -> list[str]:
    return [SEQUENTIAL] if table.sharded else []


def distribute(table: Table, name: Name) -> list[str]:
    """ATTACH would do this itself, but while it holds its locks."""
    if not table.distributed_by:
        return []
    like = literal(str(table.name))
    return [
        f"SELECT create_distributed_table({regclass(name)}, {literal(table.distributed_by)}, colocate_with => {like})"
    ]


# create_time_partitions reads the view time_partitions, which crashes the server on MINVALUE or MAXVALUE,
# and may do so for a partition of any table.
_IS_OPEN = "relpartbound::text ~ ':kind -?1 :value <>'"
HAS_OPEN_BOUNDS = f"EXISTS (SELECT FROM pg_class WHERE relispartition AND {_IS_OPEN})"


def can_create(table: Table, grid: Grid, partitions: list[Partition], new: Partition) -> bool:
    """Whether `create_time_partitions` would give `new` its name and bounds.

    Its grid is the oldest partition plus whole intervals. It reads every partition of the database, so
    whether the database is safe for it is checked apart.
    """
    if table.declared_type not in ("date", "timestamp without time zone", "timestamp with time zone"):
        return False
    oldest = partitions[0] if partitions else new
    if oldest.lower == BEGINNING or oldest.upper == END or new.lower == BEGINNING:
        return False
    natural = next(candidates(table.name.name, grid, new.lower))
    return new.name.name == natural and grid.is_period(new.lower, new.upper) and grid.is_period(*oldest[3:5])


def create(table: Table, grid: Grid, new: Partition, values: tuple[str, str]) -> list[str]:
    """The call for one period, from its exact start and in its own zone, and a check of what it made."""
    parent, start, end = regclass(table.name), literal(new.lower), literal(new.lower + timedelta(seconds=1))
    bound = "FOR VALUES FROM ('{}') TO ('{}')".format(*(_as_printed(table, value) for value in values))
    made = f"SELECT pg_get_expr(relpartbound, 0) FROM pg_class WHERE oid = to_regclass({literal(str(new.name))})"
    is_open = f"(SELECT {_IS_OPEN} FROM pg_class WHERE oid = inhrelid)"
    opened = f"EXISTS (SELECT FROM pg_inherits WHERE inhparent = {parent} AND {is_open})"
    return [
        f"SELECT lifecycle.expect(NOT {opened}, 'a partition is open-ended', 'LC002')",
        set_local("TimeZone", grid.zone),
        f"SELECT create_time_partitions({parent}, {literal(str(grid.interval * 1))}, {end}, {start})",
        set_local("TimeZone", "UTC"),
        f"SELECT lifecycle.expect(({made}) = {literal(bound)}, 'Citus made another partition', 'LC002')",
    ]


def _as_printed(table: Table, value: str) -> str:
    return value if table.column_type == "date" or " " in value else f"{value} 00:00:00"


def on_workers(db: Database, statement: str, coordinator_too: bool = False) -> list[tuple[str, Any]]:
    """Each node's answer to a query that returns one JSON value. Nodes that fail are left out."""
    return [(node, json.loads(answer)) for node, worked, answer in _ask(db, statement, coordinator_too) if worked]


def _ask(db: Database, statement: str, coordinator_too: bool) -> list[tuple[Any, ...]]:
    function = "run_command_on_all_nodes" if coordinator_too else "run_command_on_workers"
    place = "LEFT JOIN pg_dist_node USING (nodeid)" if coordinator_too else ""
    return db.rows(f"SELECT nodename || ':' || nodeport, success, result FROM {function}({literal(statement)}) {place}")


def shards(db: Database, relations: list[int]) -> dict[int, int]:
    """The relation that each shard belongs to."""
    return dict(
        db.rows(f"SELECT shardid, logicalrelid::oid FROM pg_dist_shard WHERE logicalrelid = ANY ({oids(relations)})")
    )


def awaiting_cleanup(db: Database) -> list[str]:
    """Shards that Citus has yet to drop from a worker."""
    try:
        return [name for (name,) in db.rows("SELECT object_name FROM pg_dist_cleanup WHERE object_type = 1")]
    except Rejected as refusal:
        if refusal.sqlstate == "42P01":  # Before Citus 11.2.
            return []
        raise
