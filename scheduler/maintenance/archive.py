"""Carries out `archive` steps: seal the partition, copy it, read the copy back, and only then record it."""

import time
from typing import Any

from scheduler import __version__
from scheduler.errors import LifecycleError
from scheduler.ledger import memory
from scheduler.ledger.history import Entry
from scheduler.maintenance import store
from scheduler.maintenance.sealing import PREFIX, expect_sealed, sealed
from scheduler.maintenance.transaction import claim_partition, expect_unchanged, recorder
from scheduler.planning.plan import Plan, Step
from scheduler.planning.snapshot import Size
from scheduler.policy.names import Name
from scheduler.postgres import removing
from scheduler.postgres.columns import Column, columns_of
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import ident, literal, stamp

PORTABLE = ("SET LOCAL lc_monetary = 'C'", "SET LOCAL bytea_output = 'hex'", "SET LOCAL xmloption = 'content'")


def folder(root: str, database: str, table: Name) -> str:
    return f"{root.rstrip('/')}/{store.segment(database)}/{'.'.join(map(store.segment, table))}"


def archive(db: Database, plan: Plan, step: Step) -> str:
    """Returns the manifest's location. An archive made under the same seal is verified and used again."""
    began, partition = time.monotonic(), step.partition
    row = memory.row_of(plan.memory.id, partition.oid)
    with sealed(db, plan, step) as seal, db.transaction():
        *_, ((database, noted),) = db.send(
            [
                *PORTABLE,
                claim_partition(partition.oid),
                f"LOCK TABLE {ident(partition.name)} IN ACCESS SHARE MODE",
                expect_unchanged(plan, [step]),
                expect_sealed(step, seal),
                f"SELECT current_database(), (SELECT archive FROM lifecycle.partitions WHERE {row})",
            ]
        )
        place = folder(plan.policy.archive or "", database, plan.state.table.name)
        url = f"{place}/{store.segment(partition.name.name)}.{seal.removeprefix(PREFIX)}{store.MANIFEST}"
        columns = [column for column in columns_of(db, partition.oid, inside=True) if not column.generated]
        copy = removing.copy_out(partition, [column.name for column in columns])
        if store.exists(url):
            manifest = store.verify(url)
        else:
            manifest = store.write(url, db.copy_out(copy), _manifest(plan, step, database, columns))
            if manifest["rows"] != db.rows_copied:
                raise LifecycleError(f"{url} has {manifest['rows']:,} rows of the {db.rows_copied:,} sent")
        current = [{"name": column.name, "type": column.type} for column in columns]
        if manifest["columns"] != current:
            raise LifecycleError("the columns have changed since it was archived, so it is archived anew")
        before = plan.size_of(step)
        if not (noted == url and before and before.empty):  # Else it was truncated since, and counted then.
            plan.state.sizes[partition.oid] = Size(
                before.bytes if before else 0, manifest["rows"], True, not manifest["rows"]
            )
        if noted == url:
            return url
        history = recorder(plan)
        entry = Entry(
            "archive",
            f"copied to {url}",
            plan.label(partition.name),
            partition.lower,
            partition.upper,
            [copy],
            Size(manifest["bytes"], manifest["rows"], True),
            detail={"archive": url, "sha256": manifest["sha256"]},
            seconds=time.monotonic() - began,
        )
        db.send([history.statement(entry), f"UPDATE lifecycle.partitions SET archive = {literal(url)} WHERE {row}"])
    history.log(entry)
    return url


def _manifest(plan: Plan, step: Step, database: str, columns: list[Column]) -> dict[str, Any]:
    partition = step.partition
    return {
        "written_by": f"lifecycle {__version__}",
        "written_at": stamp(plan.now),
        "database": database,
        "table": str(plan.name),
        "partition": str(partition.name),
        "key": plan.state.table.column,
        "bound": partition.bound,
        "from": stamp(partition.lower),
        "to": stamp(partition.upper),
        "columns": [{"name": column.name, "type": column.type} for column in columns],
    }
