"""What a run notes in the ledger apart from its steps."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal, oids, query
from scheduler.errors import Stale
from scheduler.ledger import hold_records
from scheduler.ledger.history import Entry, Recorder
from scheduler.ledger.memory import HASHED
from scheduler.ledger.schema import ENROLLING
from scheduler.ledger.sources import LINK
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.phase import Outcome, Record
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Place, State, Tracked
from scheduler.model.step import Action
from scheduler.policy.fields import difference
from scheduler.schemes.layout import decode_bound


class Conclusion(NamedTuple):
    plan: TablePlan
    problems: list[Finding]
    whole: bool
    """The run covered all that was due."""


def ids_for(db: Database, tables: dict[str, int]) -> dict[str, int]:
    """From each table's name and OID to its name and its id in the ledger."""
    statement = query(__package__, "enrol", oids=oids(tables.values()), names=literal(list(tables)))
    return dict(db.write(ENROLLING, statement, lock_timeout=10)[1])


def _in_turn(plans: Sequence[TablePlan]) -> str:
    """Waits for steps that have written their record and not yet committed, and holds off later ones."""
    return f"SELECT FROM lifecycle.chains WHERE table_id = ANY ({_ids(plans)}) ORDER BY table_id FOR UPDATE"


def _ids(plans: Sequence[TablePlan]) -> str:
    return "'{" + ",".join(f"{plan.memory.id:d}" for plan in plans) + "}'::int[]"


def _managed(plans: Sequence[TablePlan]) -> list[TablePlan]:
    return [plan for plan in plans if plan.observation and not plan.observed.table.partman]


def enrol(db: Database, plans: Sequence[TablePlan]) -> None:
    """Gives each table its place in the ledger, and notes what others did to its partitions."""
    if new := [p for p in plans if (p.memory.name, p.memory.oid) != (str(p.name), p.oid)]:
        ids = ids_for(db, {str(plan.name): plan.oid for plan in new})
        for plan in new:
            plan.memory.id = ids[str(plan.name)]
    managed = _managed(plans)
    for plan in managed:
        for tracked in plan.memory.tracked:
            _notice(db, plan, tracked)
    if unknown := [p for p in managed if p.memory.known != len(p.observed.partitions) or p.memory.tracked]:
        db.write(_in_turn(unknown), HASHED, query(__package__, "learn", ids=_ids(unknown)), lock_timeout=10)


def _notice(db: Database, plan: TablePlan, tracked: Tracked) -> None:
    if tracked.found is Place.ATTACHED and tracked.state is not State.ATTACHED:
        statement = "UPDATE lifecycle.partitions SET state = 'attached', since = now()"
    elif tracked.found is Place.DETACHED and tracked.has_vanished:
        statement = "UPDATE lifecycle.partitions SET state = 'kept', since = now()"
    elif tracked.found in (Place.GONE, Place.ELSEWHERE):
        statement = "DELETE FROM lifecycle.partitions"
    else:
        return
    # The same row, unchanged: else another run has dealt with it.
    once = (
        f"WITH noted AS ({statement} WHERE table_id = {plan.memory.id:d} AND relation = {tracked.oid:d}::oid "
        f"AND state = '{tracked.state}' AND since = {literal(tracked.since)} RETURNING 1) "
        "SELECT lifecycle.expect(count(*) = 1, 'noted already') FROM noted"
    )
    history, entries = Recorder.of(plan), [_vanishing(plan, tracked)] if tracked.has_vanished else []
    try:
        db.write(_in_turn([plan]), once, *map(history.statement, entries), lock_timeout=10)
    except Stale:
        return
    history.log(*entries)


def _vanishing(plan: TablePlan, tracked: Tracked) -> Entry:
    record = Record(Action.VANISH, tracked.how_it_left, plan.label(tracked.name))
    try:
        lower, upper = decode_bound(plan.observed.key, tracked.bound)
    except ValueError:  # It was part of an earlier table of this name, which had another kind of key.
        return Entry(record)
    return Entry(record._replace(lower=lower, upper=upper))


def adopt_policies(db: Database, plans: Sequence[TablePlan]) -> None:
    """Records each change of policy, and remembers what the brake has let pass."""
    statements, changes = [], []
    for plan in _managed(plans):
        known, policy, trust, where = plan.memory, plan.policy, plan.trust, f"WHERE id = {plan.memory.id:d}"
        # A table that is new to the ledger may have been lent the terms of an earlier one.
        if trust and trust.terms and (trust != known.trust or known.policy is None):
            values = (json.dumps(trust.terms.settings), trust.key_confirmed, trust.moved)
            columns = f"(approved_terms, key_confirmed, moved) = ({', '.join(map(literal, values))})"
            statements.append(f"UPDATE lifecycle.tables SET {columns} {where}")
        update = f"UPDATE lifecycle.tables SET policy = {literal(policy.recorded)} {where}"
        if known.policy is None:
            statements.append(f"{update} AND policy IS NULL")
        elif known.policy != policy.recorded:
            before = json.loads(known.policy)
            entry = Entry(Record(Action.POLICY, difference(before, policy.settings), detail=before))
            changed = f"WITH changed AS ({update} AND policy = {literal(known.policy)} RETURNING 1)"
            statements.append(f"{changed} {Recorder.of(plan).statement(entry)} FROM changed")
            changes.append((plan, entry))
    if statements:
        db.write(_in_turn(plans), *statements, lock_timeout=10)
    for plan, entry in changes:
        Recorder.of(plan).log(entry)


def conclude(db: Database, conclusions: Sequence[Conclusion]) -> dict[int, str | None]:
    """Returns the tables that started or stopped needing attention. Among several runs, only one is told."""
    rows = [
        {"id": plan.memory.id, "attention": " ".join(f.message for f in problems) or None, "whole": whole}
        for plan, problems, whole in conclusions
    ]
    well = _ids([plan for plan, problems, whole in conclusions if whole and not problems])
    _, _, changed, *_ = db.write(
        _in_turn([conclusion.plan for conclusion in conclusions]),
        HASHED,
        query(__package__, "conclude", results=literal(json.dumps(rows))),
        f"DELETE FROM lifecycle.setbacks WHERE table_id = ANY ({well})",
        hold_records.following(),
        LINK,
        lock_timeout=10,
    )
    changes: dict[int, str | None] = dict(changed)
    for plan, problems, _ in conclusions:
        # A step records its own failure. What keeps steps from being tried is recorded once, when it begins.
        unrecorded = [f for f in problems if f.kind not in (FindingKind.FAILED, FindingKind.POSTPONED)]
        if unrecorded and changes.get(plan.memory.id or 0):
            outcome = Outcome.POSTPONED if plan.observation else Outcome.FAILED
            record = Record(Action.RUN, " ".join(finding.message for finding in unrecorded), outcome=outcome)
            db.write(Recorder.of(plan).statement(Entry(record)))
    return changes
