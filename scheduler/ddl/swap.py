"""The one way that a copy takes a partition's place.

The copy is committed first, under another name. The swap waits until every snapshot is newer than the copy,
because an older one would find the table empty, and then checks under its locks that no row has changed.
"""

from collections.abc import Sequence

from scheduler.ddl import arrival, citus, contents, removal, subscribers
from scheduler.ddl.attach import attach_statement
from scheduler.ddl.locks import (
    WHOLE_TABLE,
    lock_with_subpartitions,
    on_targets,
    outlast_snapshots,
    slow_transaction,
    transaction,
)
from scheduler.ddl.quoting import block, ident, idents, regclass
from scheduler.model.phase import Forget, Mode, Record, Succession, Track
from scheduler.model.remembered import State
from scheduler.model.step import Action, Way
from scheduler.model.tree import Partition
from scheduler.policy.names import Name
from scheduler.situation import Situation


def swap(
    situation: Situation,
    old: Partition,
    copy: Name,
    record: Record,
    build: Sequence[str],
    finish: Sequence[str] = (),
) -> Way:
    """`build` makes the empty copy. `finish` runs once it has the old one's name, and is attached if that was."""
    table, observed = situation.table, situation.observed
    attached, expects = old.oid not in observed.detached, observed.fingerprints(old.oid)
    columns = idents(observed.nodes[old.oid].stored_columns)
    fill = f"INSERT INTO {ident(copy)} ({columns}) SELECT {columns} FROM {ident(old.name)}"
    unsubscribed = subscribers.expect_unsubscribed(observed.family(old.oid))
    copying = slow_transaction(
        situation,
        situation.record(Action.PREPARE, f"copies it to {copy.name}", old),
        [
            unsubscribed,
            *build,
            *arrival.expect_same_generated(observed.nodes[old.oid], "true", copy),
            arrival.quietly(copy, f"SELECT lifecycle.copy_rows({contents.arguments(old)}, {block(fill)})"),
        ],
        expects=expects,
        notes=(Track(copy, old.bound, State.BUILDING),),
    )
    change = [
        unsubscribed,
        f"SELECT lifecycle.expect_copied({contents.arguments(old)}, {regclass(copy)})",
        f"DROP TABLE {ident(old.name)}",
        f"ALTER TABLE {ident(copy)} RENAME TO {ident(old.name.name)}",
    ]
    if attached:
        locks = removal.parent_and(table, old)
        change.append(attach_statement(table, old))
    else:
        locks = [lock_with_subpartitions(old), *on_targets(table, Mode.EXCLUSIVE)]
    state = State.ATTACHED if attached else State.KEPT
    swapping = transaction(
        situation,
        record,
        [*change, *finish],
        locks,
        prepare=(outlast_snapshots(situation), *citus.expect_no_snapshots_on_workers(table)),
        time_limit=WHOLE_TABLE,
        expects=expects,
        notes=(Forget(old.relation), Track(old.name, old.bound, state), Succession(old.oid, old.name)),
    )
    swapping = swapping._replace(budget=citus.budget(situation.policy))
    return Way((copying, swapping), (removal.discard(situation, copy, State.BUILDING),))
