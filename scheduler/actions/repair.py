"""Moves rows that sit in the wrong partition, where queries do not find them, to the right one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scheduler import text
from scheduler.ddl import citus
from scheduler.ddl.locks import transaction
from scheduler.ddl.move_rows import Move, seconds_to_move, seconds_to_scan
from scheduler.ddl.ranges import belongs_in
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.step import Action, Lane, Step, Way
from scheduler.model.tree import Partition
from scheduler.situation import Situation


class Misplaced(NamedTuple):
    source: Partition
    target: Partition
    rows: int


def plan(situation: Situation, found: Sequence[Misplaced]) -> Iterator[Step | Finding]:
    observed = situation.observed
    for source, target, rows in found:
        names = [node.name for node in observed.family(target.oid)]
        move, where = Move(observed, source.oid, names, target.oid), observed.label(source.name)
        if move.obstacle:
            message = f"{text.plural(rows, 'hidden row')} cannot leave {where}: {move.obstacle}."
            yield Finding(FindingKind.CANNOT_MOVE, message)
            continue
        reason = f"takes its hidden rows from {where}"
        moving = transaction(
            situation,
            situation.record(Action.REPAIR, reason, target),
            [*move.under_lock(belongs_in(observed, target)), *citus.ask_workers_again(situation.table)],
            move.locks,
            prepare=tuple(move.checks_on_workers),
            expects=(*observed.fingerprints(source.oid), *observed.fingerprints(target.oid)),
            outlasts=move.outlasts,
        )
        size = observed.sizes.get(source.oid)
        scanned = observed.default_rows.bytes if source.is_default else size.bytes if size else 0
        pause = seconds_to_move(situation.table, rows) + seconds_to_scan(scanned)
        yield situation.step(
            Action.REPAIR,
            "repaired",
            target,
            reason,
            Way((moving,)),
            lane=Lane.CREATION,
            moves=rows,
            needs=pause if pause > situation.policy.pause else None,
        )
