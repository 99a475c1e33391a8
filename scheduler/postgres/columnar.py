"""SQL that replaces a partition with a columnar copy.

Citus's alter_table_set_access_method drops the indexes it cannot keep and builds the rest under an
exclusive lock. Here the copy is complete before the parent is locked.
"""

from scheduler.planning.names import variant
from scheduler.planning.plan import Plan, Step
from scheduler.planning.snapshot import Partition, Snapshot
from scheduler.policy.names import Name
from scheduler.postgres import blueprint as sibling
from scheduler.postgres import citus
from scheduler.postgres.blueprint import Blueprint
from scheduler.postgres.catalog import Server
from scheduler.postgres.connection import Database
from scheduler.postgres.creating import has_large_default
from scheduler.postgres.locks import Script
from scheduler.postgres.moving import expect_columns
from scheduler.postgres.quoting import ident, idents, literal, query
from scheduler.postgres.ranges import between, bound_clause
from scheduler.postgres.removing import parent_and

_METHODS = ("btree", "hash")


def obstacle(host: Server, snapshot: Snapshot, blueprint: Blueprint) -> str | None:
    table = snapshot.table
    if "citus_columnar" not in host.extensions:
        return "the extension citus_columnar is not installed in this database."
    methods = [method.upper() for method in blueprint.index_methods + [i.method for i in blueprint.extra_indexes]]
    found = [
        *(f"the foreign key {key.name}" for key in table.outgoing + table.incoming),
        *(f"a {method} index" for method in dict.fromkeys(methods) if method.lower() not in _METHODS),
        *["row triggers"] * blueprint.has_row_triggers,
        *["logical replication"] * blueprint.published,
    ]
    if found:
        return f"columnar storage cannot take {', '.join(found)}. Remove that, or columnar_after."
    if has_large_default(snapshot):
        return f"attaching would scan the large default partition. Run: lifecycle rescue {table.name}"
    return None


def own_extras(db: Database, step: Step) -> list[str]:
    """What this partition has of its own, and a columnar copy would lose."""
    return [what for (what,) in db.rows(query(__package__, "extras", partition=f"{step.partition.oid:d}"))]


def copy_of(partition: Partition) -> Name:
    return variant(partition.name, "_c")


def compression(plan: Plan, step: Step, blueprint: Blueprint, seal: str, grants: list[str]) -> Script:
    table, old = plan.state.table, step.partition
    copy = copy_of(old)
    columns = idents(blueprint.columns)
    fill = f"INSERT INTO {ident(copy)} ({columns}) SELECT {columns} FROM {ident(old.name)}"
    prepare = [
        f"CREATE TABLE {ident(copy)} (LIKE {ident(old.name)} {sibling.LIKE} INCLUDING INDEXES INCLUDING COMMENTS) "
        "USING columnar" + (f" TABLESPACE {ident(blueprint.tablespace)}" if blueprint.tablespace else ""),
        f"ALTER TABLE {ident(copy)} DROP CONSTRAINT {ident(seal)}",
        f"ALTER TABLE {ident(copy)} ADD CONSTRAINT lifecycle_bounds CHECK {between(table, *step.values)}",
        *(revoke % ident(copy) for revoke in blueprint.revokes),
        *(grant % ident(copy) for grant in grants),
        *[f"ALTER TABLE {ident(copy)} OWNER TO {ident(table.owner)}"] * blueprint.other_owner,
        *citus.distribute(table, copy),
    ]
    # The seal stops inserts and updates. Deletes must be stopped too, or the copy would bring rows back.
    if table.sharded:
        # Citus locks every partition for each insert, so a table lock would stop them all. Take the rows' locks.
        body = (
            f"DECLARE copied bigint; taken bigint; BEGIN {fill}; GET DIAGNOSTICS copied = ROW_COUNT; "
            f"DELETE FROM {ident(old.name)}; GET DIAGNOSTICS taken = ROW_COUNT; "
            "PERFORM lifecycle.expect(copied = taken, 'rows were deleted during the copy'); END"
        )
        prepare.append(f"DO {literal(body)}")
    else:
        prepare += [f"LOCK TABLE {ident(old.name)} IN SHARE MODE", fill]
    change = [
        expect_columns(table, blueprint),
        f"DROP TABLE {ident(old.name)}",
        f"ALTER TABLE {ident(copy)} RENAME TO {ident(old.name.name)}",
        f"ALTER TABLE {ident(table.name)} ATTACH PARTITION {ident(old.name)} {bound_clause(*step.values)}",
    ]
    prepare += sibling.secure(blueprint, [copy]) if blueprint.replica_identity != "i" else []
    change += sibling.secure(blueprint, [old.name]) if blueprint.replica_identity == "i" else []
    return Script(parent_and(table, old), change, prepare, citus.settings(table), slow=True)
