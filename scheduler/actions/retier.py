"""Replaces each older partition with a copy that is columnar, or in another tablespace, or both.

SET TABLESPACE keeps readers out while it copies. Citus's alter_table_set_access_method drops the indexes it cannot
keep, and builds the rest under an exclusive lock. Here the copy is complete before anything is locked.
"""

from collections.abc import Iterator
from datetime import datetime

from scheduler import text
from scheduler.ddl import citus, copy_obstacles, subscribers, swap
from scheduler.ddl.locks import slow_transaction
from scheduler.model.copies import Purpose
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.step import Action, Step, Way
from scheduler.model.tree import Kind, Partition
from scheduler.policy.durations import Duration
from scheduler.policy.names import quoted
from scheduler.retention.age import expired, has_expired, is_removable
from scheduler.situation import Situation

ORDER = 60
_METHODS = ("btree", "hash")


def _older_than(situation: Situation, age: Duration | None) -> list[Partition]:
    if not age:
        return []
    observed, limit = situation.observed, age.before(situation.now, situation.policy.timezone)
    leaving = {one.partition.oid for one in situation.leaving}
    old = (p for p in observed.partitions if has_expired(observed, p, limit))
    return [p for p in old if p.oid not in leaving and is_removable(observed, p)]


def _to_compress(situation: Situation) -> list[Partition]:
    due = _older_than(situation, situation.policy.columnar_after)
    held = expired(situation.policy, situation.observed, situation.now) if due else []
    return [partition for partition in due if partition.kind is Kind.PLAIN and partition not in held]


def _to_move(situation: Situation) -> list[Partition]:
    elsewhere = situation.observed.not_moved
    return [
        partition for partition in _older_than(situation, situation.policy.move_after) if partition.oid in elsewhere
    ]


def needs(situation: Situation) -> Needs:
    due = tuple(dict.fromkeys([*_to_compress(situation), *_to_move(situation)]))
    if not due and not situation.policy.columnar_after:
        return Needs()
    oids = tuple(partition.oid for partition in due)
    return Needs(sized=due, tree=True, nodes=oids, blueprint=True, belongings=oids)


def plan(situation: Situation) -> Iterator[Step | Finding]:
    observed, to_compress, to_move = situation.observed, _to_compress(situation), _to_move(situation)
    if situation.policy.columnar_after and (why := _why_not_columnar(situation)):
        yield Finding(FindingKind.CANNOT_COMPRESS, f"columnar_after has no effect: {why}")
        to_compress = []
    if observed.tablespace_problem:
        yield Finding(FindingKind.CANNOT_RETIER, f"move_after has no effect: {observed.tablespace_problem}")
    stuck: dict[tuple[FindingKind, str], list[str]] = {}
    for old in dict.fromkeys([*to_compress, *to_move]):
        label, columnar = observed.label(old.name), old in to_compress
        if old.oid not in observed.belongings:
            continue
        if columnar and (unfit := observed.belongings[old.oid].unfit_for_columnar):
            yield Finding(FindingKind.CANNOT_COMPRESS, f"a columnar copy of {label} would lose {text.some(unfit)}.")
            columnar = False
        if not columnar and old not in to_move:
            continue
        if why := copy_obstacles.obstacle(situation, old, Purpose.COLUMNAR if columnar else Purpose.MOVE):
            stuck.setdefault((FindingKind.CANNOT_COMPRESS if columnar else FindingKind.CANNOT_RETIER, why), []).append(
                label
            )
        else:
            yield from _steps(situation, old, columnar, moved=old in to_move)
    for (kind, why), labels in stuck.items():
        verb = "compressed" if kind is FindingKind.CANNOT_COMPRESS else "moved"
        yield Finding(kind, f"{text.some(labels)} cannot be {verb}: {text.sentence(why)}")


def _why_not_columnar(situation: Situation) -> str | None:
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
    return f"columnar storage cannot take {', '.join(found)}. Remove that, or columnar_after." if found else None


def _steps(situation: Situation, old: Partition, columnar: bool, moved: bool) -> Iterator[Step]:
    policy, size = situation.policy, situation.observed.sizes.get(old.oid)
    age, tablespace = policy.columnar_after if columnar else policy.move_after, policy.move_to if moved else None
    assert age
    action, purpose = (Action.COLUMNAR, Purpose.COLUMNAR) if columnar else (Action.MOVE, Purpose.MOVE)
    reason = f"older than {age}" + (f"; goes to the tablespace {quoted(tablespace)}" if tablespace else "")
    estimate, due = size and size._replace(counted=False), age.after(old.upper, policy.timezone)
    record = situation.record(action, reason, old, size=estimate)
    swapping = swap.Swap(situation, old, purpose, record, columnar=columnar, tablespace=tablespace)
    done = "compressed" if columnar else "moved"
    yield situation.step(
        action, done, old, reason, swapping.way(), due=due, needs=swapping.needs, needs_window=True, slow=True
    )
    if columnar:
        yield _measuring(situation, old, due)


def _measuring(situation: Situation, old: Partition, due: datetime) -> Step:
    reason, size = "its size in columnar storage", situation.observed.sizes.get(old.oid)
    measuring = slow_transaction(
        situation,
        situation.record(Action.MEASURE, reason, old, size=size and size._replace(counted=False)),
        [f"SELECT lifecycle.note_bytes({citus.total_size(situation.table, old.name)})"],
    )
    return situation.step(Action.MEASURE, "measured", old, reason, Way((measuring,)), due=due, needs_window=True)
