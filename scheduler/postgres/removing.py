"""SQL that detaches, seals and drops partitions. Never with CASCADE, so nothing else can go with them."""

from scheduler.planning.plan import Plan, Step
from scheduler.planning.snapshot import Partition, Relation, Table
from scheduler.postgres import citus
from scheduler.postgres.locks import EXCLUSIVE, SHARE_ROW, SHARE_UPDATE, Lock, Script, on_neighbours, on_table
from scheduler.postgres.quoting import ident, idents

FINALIZE_PATIENCE = 5.0
_DEPENDENTS = "('pg_rewrite'::regclass, 'pg_proc'::regclass)"


def on_partition(partition: Partition) -> Lock:
    return Lock(Relation(partition.oid, partition.name), EXCLUSIVE)


def detach_statement(table: Table, partition: Partition) -> str:
    return f"ALTER TABLE {ident(table.name)} DETACH PARTITION {ident(partition.name)}"


def parent_and(table: Table, partition: Partition) -> list[Lock]:
    """What DROP and DETACH lock, in their order."""
    default = [Lock(table.default, EXCLUSIVE, False)] if table.default else []
    return [on_table(table, EXCLUSIVE), *default, on_partition(partition)]


def removal(plan: Plan, step: Step) -> Script:
    table, partition = plan.state.table, step.partition
    drop = [f"DROP TABLE {ident(partition.name)}"] * (step.action == "drop")
    script = Script([], drop, settings=citus.settings(table))
    if step.action == "truncate":  # It must not go through where the drop would then be refused.
        users = f"SELECT FROM pg_depend WHERE refobjid = {partition.oid:d} AND classid IN {_DEPENDENTS}"
        unused = f"SELECT lifecycle.expect(NOT EXISTS ({users}), 'a view or function depends on it', '2BP01')"
        script.locks, script.change = [on_partition(partition)], [unused, f"TRUNCATE {ident(partition.name)}"]
    elif partition.oid in plan.state.detached:
        # A detached table has foreign keys of its own, and dropping those locks their targets.
        script.locks = [on_partition(partition), *on_neighbours(table, EXCLUSIVE, None)] if drop else []
    elif partition.pending:
        script.locks = [on_table(table, SHARE_UPDATE), on_partition(partition)._replace(explicit=False)]
        script.locks += on_neighbours(table, SHARE_ROW, EXCLUSIVE)
        script.change = [f"{detach_statement(table, partition)} FINALIZE"]
    elif drop and not table.incoming:
        script.locks = parent_and(table, partition)
    else:
        # A foreign key to the parent forbids a direct drop. DETACH checks that nothing refers to the rows.
        script.locks = parent_and(table, partition) + on_neighbours(table, EXCLUSIVE if drop else SHARE_ROW, EXCLUSIVE)
        script.change = [detach_statement(table, partition), *drop]
        if table.incoming:
            script.cap = plan.policy.lock_timeout.seconds * (10 if table.sharded else 1)
    return script


def seal(table: Table, partition: Partition, name: str) -> Script:
    """From here on the partition refuses inserts and updates, so a copy of it stays complete."""
    change = f"ALTER TABLE {ident(partition.name)} ADD CONSTRAINT {ident(name)} CHECK (false) NOT VALID"
    return Script([on_partition(partition)], [change], settings=citus.settings(table))


def unseal(table: Table, partition: Partition, name: str) -> Script:
    change = f"ALTER TABLE {ident(partition.name)} DROP CONSTRAINT IF EXISTS {ident(name)}"
    return Script([on_partition(partition)], [change], settings=citus.settings(table))


def copy_out(partition: Partition, columns: list[str]) -> str:
    """The form without a query is quicker, but cannot read a table that has partitions."""
    if partition.kind == "table":
        return f"COPY {ident(partition.name)} ({idents(columns)}) TO STDOUT"
    return f"COPY (SELECT {idents(columns)} FROM {ident(partition.name)}) TO STDOUT"
