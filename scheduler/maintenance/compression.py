"""Carries out `columnar` steps."""

from scheduler import text
from scheduler.errors import LifecycleError
from scheduler.ledger import memory
from scheduler.ledger.history import Entry
from scheduler.maintenance.sealing import expect_sealed, sealed
from scheduler.maintenance.transaction import claim_partition, expect_unchanged, recorder, transact
from scheduler.planning.plan import Plan, Step
from scheduler.postgres import blueprint, columnar, measure
from scheduler.postgres.blueprint import Blueprint
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import regclass


def compress(db: Database, plan: Plan, step: Step, found: Blueprint) -> None:
    table, partition = plan.state.table, step.partition
    if extras := columnar.own_extras(db, step):
        raise LifecycleError(f"a columnar copy would lose {', '.join(extras)}")
    with sealed(db, plan, step) as seal:
        script = columnar.compression(plan, step, found, seal, blueprint.grants(db, partition.oid))
        name, history = plan.label(partition.name), recorder(plan)
        entry = Entry(
            "columnar", step.reason, name, partition.lower, partition.upper, script.statements, plan.size_of(step)
        )
        after = [
            history.statement(entry),
            memory.forget(plan.memory.id, [partition.oid]),
            memory.track(plan.memory.id, [partition], "attached"),
        ]
        checks = [expect_unchanged(plan, [step]), expect_sealed(step, seal)]
        transact(db, table, plan.policy, script, first=[claim_partition(partition.oid)], checks=checks, after=after)
    history.log(entry)
    # Citus cannot measure shards in the transaction that filled them, so the new size has its own record.
    oid = db.rows(f"SELECT {regclass(partition.name)}::oid")[0][0]
    stored = measure.storage(db, [oid] * (not table.sharded), [oid] * table.sharded).get(oid)
    if stored and entry.size:
        reason = f"columnar storage took it from {text.size(entry.size.bytes)} to {text.size(stored.bytes)}"
        size = entry.size._replace(bytes=stored.bytes)
        history.write(db, Entry("measure", reason, name, partition.lower, partition.upper, size=size))
