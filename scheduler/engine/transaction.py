"""Every transaction is: claim the table, lock, compare fingerprints, check pauses and holds, change, record.

It reaches the server as one message. The part that holds others up is one statement, so one statement_timeout
ends it when its budget is spent, whatever becomes of this process or of the network.
"""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from threading import Lock as Mutex
from typing import NamedTuple

from scheduler.db import blockers
from scheduler.db.connection import QUICK, Database
from scheduler.db.settings import USERS_PATH, in_one_block, limit
from scheduler.ddl.locks import CONFLICTS, hold_others_up
from scheduler.ddl.quoting import block, literal, milliseconds, oids, set_local, stamp
from scheduler.engine import progress
from scheduler.errors import Busy
from scheduler.ledger import notes
from scheduler.ledger.history import Entry, Recorder
from scheduler.model.phase import Lock, Mode, Transaction
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import HoldReach
from scheduler.model.step import Step
from scheduler.model.tree import Fingerprint, Partition

_PREPARING_WAIT = 2.0
"""Slow work waits this long for a lock that holds no one up. After one second, autovacuum makes way."""
_SNAPSHOT_WAIT = 1.0
_COSTLY_ROUNDS = 40
_STRENGTH = list(Mode)
_turns: dict[tuple[str, int], Mutex] = {}


class Committed(NamedTuple):
    held: float = 0
    """Seconds for which it held others up."""
    rows_moved: int = 0
    needless: bool = False
    """An earlier run had done it, and has the record."""


def claim(plan: TablePlan) -> str:
    return f"SELECT lifecycle.claim({plan.oid:d})"


def expect_unchanged(fingerprints: Sequence[Fingerprint]) -> str:
    planned = [
        {**one._asdict(), "schema": one.name.schema, "name": one.name.name} for one in dict.fromkeys(fingerprints)
    ]
    return f"SELECT lifecycle.expect_unchanged({block(json.dumps(planned, ensure_ascii=False))})"


def guards(plan: TablePlan, steps: Sequence[Step]) -> list[str]:
    """Statements that fail if a pause or a hold now stands in the way of these steps."""
    reach, found = plan.hold_reach.joined(step.hold_reach for step in steps), []
    if plan.pausable and any(not step.lane.creates for step in steps):
        relations, names = oids(reach.by_range + reach.whole), literal(list(reach.names))
        found.append(f"SELECT lifecycle.expect_unpaused({relations}, {names}::text[])")
    removed = [step.partition for step in steps if step.yields_to_holds and step.partition]
    return [*found, _expect_unheld(reach, removed)] if removed else found


def _expect_unheld(reach: HoldReach, partitions: Sequence[Partition]) -> str:
    listed = [{"oid": p.oid, "name": str(p.name), "lower": stamp(p.lower), "upper": stamp(p.upper)} for p in partitions]
    for described, partition in zip(listed, partitions, strict=True):
        if partition.ids and reach.compares_ids:
            described["id_from"], described["id_to"] = partition.ids
    relations = f"{oids(reach.by_range)}, {oids(reach.whole)}, {literal(list(reach.names))}::text[], {reach.default:d}"
    return f"SELECT lifecycle.expect_unheld({relations}, {block(json.dumps(listed, ensure_ascii=False))})"


def run(db: Database, plan: TablePlan, parts: Sequence[Transaction], guarding: Sequence[str]) -> Committed:
    """Runs `parts` as one transaction."""
    whole, history = _merged(parts), Recorder.of(plan)
    entries = [Entry(part.record, part.statements) for part in parts if part.record]
    unchanged = expect_unchanged([*plan.expects, *whole.expects])
    locked = [
        "SELECT pg_catalog.set_config('lifecycle.locked_at', pg_catalog.clock_timestamp()::text, true)",
        *_acquiring(whole),
        unchanged,
        *guarding,
        *_counting(entries),
        *whole.change,
        *([history.statement(*entries)] if entries else []),
        *notes.statements_for(plan.memory.id or 0, whole.notes),
    ]
    if whole.outlasts:
        locked.append(f"SELECT lifecycle.await_snapshots('{whole.outlasts}', '{whole.lock_wait / 2:.3f} s')")
    preparing = whole.time_limit or QUICK + 2 * whole.lock_wait
    budget = whole.budget or (whole.time_limit or QUICK + whole.lock_wait)
    head = [*whole.settings, *USERS_PATH, *_preparing(plan, whole, unchanged), limit(budget)]
    outcome = (
        "SELECT extract(epoch FROM pg_catalog.clock_timestamp() - "
        "pg_catalog.current_setting('lifecycle.locked_at')::timestamptz)::float8, lifecycle.facts()"
    )
    try:
        with _in_turn(db, whole), progress.followed(db, whole.gauge):
            message = (in_one_block(head), in_one_block(locked), outcome)
            ((held, facts),) = db.write(*message, seconds=preparing, lock_timeout=whole.lock_wait, longer=budget)[-1]
    except Busy as refusal:
        if type(refusal) is not Busy:  # The others say what is in the way by themselves.
            raise
        raise blockers.explained(db, plan.observed.table, [*whole.early_locks, *whole.locks], refusal) from None
    history.log(*entries)
    return Committed(held if whole.budget else 0, facts.get("rows_moved", 0))


def _merged(parts: Sequence[Transaction]) -> Transaction:
    if len(parts) == 1:
        return parts[0]
    strongest: dict[object, Lock] = {}
    for lock in (lock for part in parts for lock in part.locks):
        known = strongest.setdefault(lock.relation, lock)
        if _STRENGTH.index(lock.mode) > _STRENGTH.index(known.mode):
            strongest[lock.relation] = lock
    return parts[0]._replace(
        locks=tuple(strongest.values()),
        prepare=tuple(statement for part in parts for statement in part.prepare),
        change=tuple(statement for part in parts for statement in part.change),
        expects=tuple(fingerprint for part in parts for fingerprint in part.expects),
        notes=tuple(note for part in parts for note in part.notes),
    )


def _preparing(plan: TablePlan, whole: Transaction, unchanged: str) -> list[str]:
    """All that comes before the locks that hold others up."""
    quiet = _await_quiet(whole, 1) if whole.budget else []
    outlast = [f"SELECT lifecycle.await_snapshots('{whole.outlasts}', '{_SNAPSHOT_WAIT} s')"] if whole.outlasts else []
    if whole.time_limit:
        # The claim comes late, so that other steps need not wait. Nothing costly begins on a plan that is stale.
        early = [lock.statement for lock in whole.early_locks if lock.statement]
        wait = whole.lock_wait if hold_others_up(whole.early_locks) else _PREPARING_WAIT
        statements = [*outlast, *quiet, set_local("lock_timeout", milliseconds(wait)), *early, unchanged]
        statements += [*whole.prepare, claim(plan), *outlast]
        statements += _await_quiet(whole, _COSTLY_ROUNDS) if whole.budget else []
    else:
        statements = [claim(plan)]
        if whole.budget:  # Planning the fingerprint's query takes some milliseconds, best spent before the locks.
            statements.append("SELECT lifecycle.fingerprint(0)")
        statements += [*quiet, *whole.prepare] if whole.prepare else []
        statements += [*outlast, *quiet]
    if whole.outlasts:
        statements.append(f"SELECT lifecycle.note_snapshots('{whole.outlasts}')")
    return statements


def _await_quiet(whole: Transaction, rounds: int) -> list[str]:
    if not whole.locks:
        return []
    relations = oids(lock.relation.oid for lock in whole.locks)
    modes = ", ".join(f"'{CONFLICTS[lock.mode]}'" for lock in whole.locks)
    return [f"SELECT lifecycle.await_quiet({relations}, ARRAY[{modes}], '{whole.lock_wait:.3f} s', {rounds})"]


def _acquiring(whole: Transaction) -> list[str]:
    """Once others queue behind the first lock, each further one gets half the time."""
    statements = [lock.statement for lock in whole.locks if lock.statement]
    later = min(whole.lock_wait / 2, whole.longest_further_wait) if hold_others_up(whole.locks[:1]) else whole.lock_wait
    first_wait, later_wait = (set_local("lock_timeout", milliseconds(wait)) for wait in (whole.lock_wait, later))
    return [first_wait, *statements[:1], later_wait, *statements[1:]]


def _counting(entries: Sequence[Entry]) -> list[str]:
    counted = [entry.record.counts for entry in entries]
    return [f"SELECT lifecycle.count_rows({oids(counted)})"] if any(counted) else []


def _in_turn(db: Database, whole: Transaction) -> ExitStack:
    """Our own connections take turns at a table that several refer to, so that their waits do not add up."""
    stack = ExitStack()
    if not whole.time_limit:
        for oid in sorted({lock.relation.oid for lock in whole.locks if not lock.statement} - {0}):
            stack.enter_context(_turns.setdefault((db.label, oid), Mutex()))
    return stack
