"""Replaces each older partition with a columnar copy.

Citus's alter_table_set_access_method drops the indexes it cannot keep and builds the rest under an
exclusive lock. Here the copy is complete before the parent is locked.
"""

from collections.abc import Iterator

from scheduler import text
from scheduler.ddl import citus, new_partition, subscribers
from scheduler.ddl.attach import has_large_default
from scheduler.ddl.locks import slow_transaction
from scheduler.ddl.move_rows import seconds_to_scan
from scheduler.ddl.quoting import ident
from scheduler.ddl.swap import swap
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.step import Action, Step, Way
from scheduler.model.tree import Kind, Partition
from scheduler.retention.age import expired
from scheduler.schemes.naming import variant
from scheduler.situation import Situation

ORDER = 60
_METHODS = ("btree", "hash")


def _due(situation: Situation) -> list[Partition]:
    policy, observed = situation.policy, situation.observed
    if not policy.columnar_after:
        return []
    limit = policy.columnar_after.before(situation.now, policy.timezone)
    recent = observed.partitions[len(expired(policy, observed, situation.now)) :]
    leaving = {one.partition.oid for one in situation.leaving}
    return [p for p in recent if p.upper <= limit and p.oid not in leaving and p.kind is Kind.PLAIN and not p.pending]


def needs(situation: Situation) -> Needs:
    if not situation.policy.columnar_after:
        return Needs()
    due = tuple(_due(situation))
    oids = tuple(partition.oid for partition in due)
    return Needs(sized=due, tree=True, nodes=oids, blueprint=True, belongings=oids)


def plan(situation: Situation) -> Iterator[Step | Finding]:
    if not situation.policy.columnar_after:
        return
    if why := _obstacle(situation):
        yield Finding(FindingKind.CANNOT_COMPRESS, f"columnar_after has no effect: {why}")
        return
    for partition in _due(situation):
        if unfit := situation.observed.belongings[partition.oid].unfit_for_columnar:
            message = f"a columnar copy of {situation.observed.label(partition.name)} would lose {text.some(unfit)}."
            yield Finding(FindingKind.CANNOT_COMPRESS, message)
        else:
            yield from _steps(situation, partition)


def _obstacle(situation: Situation) -> str | None:
    table, observed, blueprint = situation.table, situation.observed, situation.blueprint
    if "citus_columnar" not in situation.server.extensions:
        return "the extension citus_columnar is not installed in this database."
    methods = dict.fromkeys([*blueprint.index_methods, *(index.method for index in blueprint.extra_indexes)])
    found = [f"the foreign key {key.name}" for key in table.outgoing + table.incoming]
    found += [f"a {method.upper()} index" for method in methods if method not in _METHODS]
    if any(trigger.for_each_row for trigger in observed.node.triggers):
        found.append("row triggers")
    if subscribers.publications(observed.line) or citus.why_rows_cannot_move(table):
        found.append("logical replication")
    if found:
        return f"columnar storage cannot take {', '.join(found)}. Remove that, or columnar_after."
    if has_large_default(situation):
        return f"attaching would scan the large default partition. Run: lifecycle rescue {table.name}"
    return None


def _steps(situation: Situation, old: Partition) -> Iterator[Step]:
    table, policy, blueprint = situation.table, situation.policy, situation.blueprint
    assert policy.columnar_after
    copy, reason = variant(old.name, "_c"), f"older than {policy.columnar_after}"
    size = situation.observed.sizes.get(old.oid)
    estimate = size and size._replace(counted=False)
    build = [
        f"CREATE TABLE {ident(copy)} (LIKE {ident(old.name)} {new_partition.LIKE} INCLUDING INDEXES "
        f"INCLUDING COMMENTS) USING columnar{new_partition.in_tablespace(blueprint)}",
        new_partition.add_proof(table, copy, old),
        *new_partition.hand_over(table, blueprint, [copy]),
        *new_partition.close_to_direct_readers(blueprint, [copy]),
        new_partition.close_like(old.name, copy),
        *new_partition.distribute(table, blueprint, copy),
        *(grant % ident(copy) for grant in situation.observed.belongings[old.oid].grants),
    ]
    finish = [new_partition.drop_proof(old.name), *new_partition.secure(blueprint, [old.name])]
    way = swap(situation, old, copy, situation.record(Action.COLUMNAR, reason, old, size=estimate), build, finish)
    pause, due = seconds_to_scan(size.bytes) if size else 0, policy.columnar_after.after(old.upper, policy.timezone)
    yield situation.step(
        Action.COLUMNAR,
        "compressed",
        old,
        reason,
        way,
        due=due,
        needs=pause if pause > citus.budget(policy) else None,
        needs_window=True,
        slow=True,
    )
    reason = "its size in columnar storage"
    measuring = slow_transaction(
        situation,
        situation.record(Action.MEASURE, reason, old, size=estimate),
        [f"SELECT lifecycle.note_bytes({citus.total_size(table, old.name)})"],
    )
    yield situation.step(Action.MEASURE, "measured", old, reason, Way((measuring,)), due=due, needs_window=True)
