"""Reads that differ where Citus keeps a table's rows in shards. Apart from this, only `ddl/citus.py` knows."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from scheduler.db.connection import Database
from scheduler.ddl import citus, citus_conversion
from scheduler.ddl.quoting import literal, oids, query
from scheduler.errors import LifecycleError, Rejected
from scheduler.model.tree import Distribution, Table

_NODE = "nodename || ':' || nodeport"
_IMPATIENT = "SELECT set_config('citus.node_connection_timeout', '5s', true)"


def require_coordinator(db: Database) -> None:
    if db.rows("SELECT groupid FROM pg_dist_local_group")[0][0]:
        raise LifecycleError(f"{db.label} is a Citus worker, so nothing was changed. Connect to the coordinator.")


def has_open_bounds(db: Database) -> bool:
    return db.citus and bool(db.rows(f"SELECT {citus.HAS_OPEN_BOUNDS}")[0][0])


def mark_distributed(db: Database, tables: Mapping[int, Table]) -> None:
    # column_to_column_name() would lock the table.
    statement = f"""
        SELECT logicalrelid::oid, attname, current_setting('citus.enable_change_data_capture', true) = 'on',
               (SELECT count(*) FROM pg_dist_shard s WHERE s.logicalrelid = pg_dist_partition.logicalrelid)
        FROM pg_dist_partition
        LEFT JOIN pg_attribute ON attrelid = logicalrelid AND attnum = substring(partkey FROM ':varattno ([0-9]+)')::int
        WHERE logicalrelid = ANY ({oids(tables)})"""
    for oid, column, captured, count in db.rows(statement) if db.citus else ():
        tables[oid].distribution = Distribution(column, bool(captured), count)


def on_workers(db: Database, table: Table, statement: str) -> list[tuple[str, Any]]:
    """Each worker's answer to a query that returns one JSON value, if the table has shards."""
    asked = f"run_command_on_workers({literal(statement)})"
    return _answers(db, asked) if table.distribution else []


def _answers(db: Database, asked: str) -> list[tuple[str, Any]]:
    """Nodes that fail are left out."""
    rows = db.read(_IMPATIENT, f"SELECT {_NODE}, result FROM {asked} WHERE success")[1]
    return [(node, json.loads(answer)) for node, answer in rows]


def silent_workers(db: Database, tables: Sequence[Table]) -> dict[int, list[str]]:
    """For each table, the workers that have shards of it, and that do not answer or are disabled."""
    if not (spread := [table.oid for table in tables if table.distribution]):
        return {}
    failed = db.read(_IMPATIENT, f"SELECT {_NODE} FROM run_command_on_workers('SELECT 1') WHERE NOT success")[1]
    statement = f"""
        SELECT logicalrelid::oid, array_agg(DISTINCT {_NODE})
        FROM pg_dist_node JOIN pg_dist_placement USING (groupid) JOIN pg_dist_shard USING (shardid)
        WHERE ({_NODE} = ANY ({literal([node for (node,) in failed])}::text[]) OR noderole = 'primary' AND NOT isactive)
          AND logicalrelid = ANY ({oids(spread)}) GROUP BY 1"""
    return dict(db.rows(statement))


def apart(wanted: Sequence[tuple[Table, int]]) -> tuple[list[int], list[int]]:
    """Partitions, each with its table, as those whose rows are here and those whose rows are in shards."""
    here = [oid for table, oid in wanted if not table.distribution]
    return here, [oid for table, oid in wanted if table.distribution]


def figures(db: Database, relations: list[int]) -> dict[int, list[list[int]]]:
    """What `sizes.sql` says of each shard. A relation is left out unless all its shards have answered."""
    if not relations:
        return {}
    owners = dict(
        db.rows(f"SELECT shardid, logicalrelid::oid FROM pg_dist_shard WHERE logicalrelid = ANY ({oids(relations)})")
    )
    number = "substring(relname FROM '_([0-9]{1,18})$')::bigint"
    chosen = f"relkind = 'r' AND {number} = ANY ({literal(list(owners))}::bigint[])"
    statement = literal(query(__package__, "sizes", root=number, chosen=chosen))
    answers = _answers(db, f"run_command_on_all_nodes({statement}) LEFT JOIN pg_dist_node USING (nodeid)")
    measured = {shard: found for _, rows in answers for shard, *found in rows}
    unknown = {relation for shard, relation in owners.items() if shard not in measured}
    by_relation: dict[int, list[list[int]]] = {}
    for shard, relation in owners.items():
        if relation not in unknown:
            by_relation.setdefault(relation, []).append(measured[shard])
    return by_relation


def awaiting_cleanup(db: Database, tables: Sequence[tuple[Table, set[str]]]) -> dict[int, list[str]]:
    """For each table that has shards, all shards in the schemas given that Citus has yet to drop from a worker."""
    try:
        rows = db.rows("SELECT object_name FROM pg_dist_cleanup WHERE object_type = 1") if db.citus else []
    except Rejected as refusal:
        if refusal.sqlstate != "42P01":  # Before Citus 11.2 there is no such table.
            raise
        rows = []
    names = [name.replace('"', "") for (name,) in rows]
    return {
        table.oid: [name.removeprefix(f"{one}.") for one in schemas for name in names if name.startswith(f"{one}.")]
        for table, schemas in tables
        if table.distribution
    }


def conversion_obstacles(db: Database, table: Table) -> list[str]:
    """What keeps a table that has shards from being converted, each with its remedy."""
    if not table.distribution:
        return []
    if found := [why for (why,) in db.rows(query(__package__, "shard_obstacles", table=f"{table.oid:d}::oid"))]:
        return found
    unlike = db.rows(f"SELECT shardid, {_NODE} FROM {citus_conversion.unlike_shards(table.name)} ORDER BY 1")
    return [
        f"the shard {shard} on {node} differs from the table in its triggers, rules, policies, constraints, indexes "
        "or publications, and new partitions would not. Remove what was made on the shards themselves"
        for shard, node in unlike[:1]
    ]


def has_freed_sequences(db: Database, table: Table, owned: int) -> bool:
    """Whether a worker's copy of the table owns fewer sequences than the table does."""
    statement = f"""
        SELECT to_json(count(*) < {owned:d} AND to_regclass({literal(str(table.name))}) IS NOT NULL)
        FROM pg_depend JOIN pg_sequence ON seqrelid = objid
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'a'
          AND refobjid = to_regclass({literal(str(table.name))})"""
    return bool(owned) and any(freed for _, freed in on_workers(db, table, statement))
