"""What a copy of a partition takes where that is distributed."""

from collections.abc import Sequence

from scheduler.ddl.citus import SECONDS_PER_KEY_CHECK, distribute
from scheduler.ddl.guards import Refusal
from scheduler.ddl.quoting import block, ident, literal, only_if, regclass, set_local
from scheduler.model.tree import Node, Table
from scheduler.policy.names import Name

SPREAD_BY = "spread_by"
_SECONDS_PER_SHARD = 0.003


def shard_count(table: Table) -> int:
    return table.distribution.shards if table.distribution else 1


def seconds_to_swap(table: Table, pieces: int, rows: int) -> float:
    """Each piece is attached shard by shard, and ATTACH checks its foreign keys. Elsewhere both are done ahead."""
    if not table.distribution:
        return 0
    return (2 + pieces) * table.distribution.shards * _SECONDS_PER_SHARD + rows * len(
        table.outgoing
    ) * SECONDS_PER_KEY_CHECK


def column_to_spread_by(table: Table, like: Node) -> str:
    """For the definition of a table of ours that is to have its shards beside the table's."""
    column = table.distribution and table.distribution.column
    return "".join(f", {SPREAD_BY} {own.type}" for own in like.columns if own.name == column)


def where_the_rows_are(table: Table, call: str, names: Sequence[Name]) -> str:
    """Calls a function with `tables`, which has these names, or those of one shard of each.

    The workers commit by themselves, each its own shards together. No row passes through the coordinator.
    """
    if not table.distribution:
        return f"SELECT {call} FROM (SELECT {literal(list(map(ident, names)))}::text[]) given (tables)"
    shards = (
        "SELECT format('(%L::text[])', array_agg(shard_name(relation, shardid) ORDER BY place)) "
        f"FROM unnest({literal(list(map(ident, names)))}::regclass[]) WITH ORDINALITY given (relation, place) "
        "JOIN pg_dist_shard ON logicalrelid = relation GROUP BY shardminvalue"
    )
    opening = block(f"SELECT count({call}::text) FROM (VALUES ")
    # A shard that has moved away may linger on its old node for a while.
    closing = block(") shards (tables) WHERE to_regclass(tables[1]) IS NOT NULL AND to_regclass(tables[2]) IS NOT NULL")
    command = f"{opening} || array_to_string(ARRAY({shards}), ', ') || {closing}"
    return (
        "SELECT lifecycle.expect(success, 'a node could not work on its shards: ' || result, "
        f"'{Refusal.REFUSED}') FROM run_command_on_all_nodes({command}, give_warning_for_connection_errors => true)"
    )


def why_no_copy(table: Table, line: Sequence[Node]) -> str | None:
    if table.distribution and (table.distribution.captured or any(node.publications for node in line)):
        return "Citus would send the copy's rows on as changes. Stop change data capture and its publications first"
    return None


def put_beside(table: Table, name: Name, by: str | None = None) -> list[str]:
    """As `distribute`, also for a table with one shard. In a distributed schema, Citus has done it already."""
    if not table.distribution or table.distribution.column:
        return distribute(table, name, by)
    known = f"EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = {regclass(name)})"
    local = f"(SELECT colocationid = 0 FROM pg_dist_partition WHERE logicalrelid = {regclass(table.name)})"
    beside = f"SELECT create_distributed_table({regclass(name)}, NULL, colocate_with => {literal(str(table.name))})"
    return [
        only_if(f"NOT {known} AND {local}", f"SELECT citus_add_local_table_to_metadata({regclass(name)})"),
        only_if(f"NOT {known}", beside),
    ]


def no_local_execution(table: Table) -> list[str]:
    """Citus cannot analyze a shard on the coordinator once the transaction has used it directly."""
    return [set_local("citus.enable_local_execution", "off")] if table.distribution else []
