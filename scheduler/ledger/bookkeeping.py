"""What a run notes in the ledger apart from its steps."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scheduler.db.connection import Database
from scheduler.db.settings import BY_INDEX
from scheduler.ddl.quoting import block, literal, oids, query
from scheduler.errors import Stale
from scheduler.ledger import hold_records
from scheduler.ledger.history import Entry, Recorder
from scheduler.ledger.schema import ENROLLING
from scheduler.ledger.sources import LINK
from scheduler.model.finding import OF_RUNS, OF_STEPS, Finding
from scheduler.model.phase import Outcome, Record
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import RETIRED, Memory, Place, State, Tracked
from scheduler.model.step import Action
from scheduler.policy.fields import difference
from scheduler.retention.departures import as_partition, heir_of, state_of_copy
from scheduler.schemes import id_ranges

_REBUILT = "was replaced by a table with the same bounds, as Citus does to reshard or compress; rows were not compared"


class Conclusion(NamedTuple):
    plan: TablePlan
    problems: list[Finding]
    whole: bool
    """The run covered all that was due."""
    removals_left: bool


def ids_for(db: Database, tables: Mapping[str, int]) -> dict[str, int]:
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
    changed = (p for p in plans if (p.memory.name, p.memory.oid) != (str(p.name), p.oid))
    # The history stays with a table that was renamed.
    if new := [p for p in changed if p.oid or not p.memory.renamed_to]:
        ids = ids_for(db, {str(plan.name): plan.oid for plan in new})
        for plan in new:
            plan.memory.id = ids[str(plan.name)]
    managed = _managed(plans)
    for plan in managed:
        for tracked in plan.memory.tracked:
            _notice(db, plan, tracked)
    if unknown := [p for p in managed if not p.memory.lists_all or p.memory.tracked]:
        learning = (query(__package__, name, ids=_ids(unknown)) for name in ("learn", "renumber_tallies"))
        db.write(BY_INDEX, _in_turn(unknown), *learning, lock_timeout=10)


def _notice(db: Database, plan: TablePlan, tracked: Tracked) -> None:
    vanished = next((one for one in plan.observed.vanished if one.tracked is tracked), None)
    if tracked.found is Place.ATTACHED and tracked.state is not State.ATTACHED:
        statement = "UPDATE lifecycle.partitions SET state = 'attached', since = now()"
    elif tracked.found is Place.DETACHED and vanished:
        state = State.DISPLACED if vanished.live and vanished.partition else State.KEPT
        values = map(literal, (state.value, *tracked.name))
        statement = f"UPDATE lifecycle.partitions SET (state, schema, name, since) = ({', '.join(values)}, now())"
    elif tracked.found is Place.REBUILT and tracked.namesake:
        copy = f"{tracked.namesake:d}::oid, '{state_of_copy(tracked)}', NULL"
        statement = f"UPDATE lifecycle.partitions SET (relation, state, columns) = ({copy})"
    elif tracked.found is Place.REBUILT and (heir := heir_of(plan.observed, tracked)):
        values = map(literal, (heir.oid, *heir.name))
        statement = f"UPDATE lifecycle.partitions SET (relation, schema, name) = ({', '.join(values)})"
    elif tracked.found in (Place.GONE, Place.ELSEWHERE, Place.REBUILT):
        statement = "DELETE FROM lifecycle.partitions"
    else:
        return
    # The same row, unchanged: else another run has dealt with it.
    once = (
        f"WITH noted AS ({statement} WHERE table_id = {plan.memory.id:d} AND relation = {tracked.oid:d}::oid "
        f"AND state = '{tracked.state}' AND since = {literal(tracked.since)} RETURNING 1) "
        "SELECT lifecycle.expect(count(*) = 1, 'noted already') FROM noted"
    )
    history, entries = Recorder.of(plan), []
    if vanished:
        entries.append(_entry(plan, tracked, Action.VANISH, vanished.how))
    elif tracked.found is Place.REBUILT:
        entries.append(_entry(plan, tracked, Action.REBUILD, _REBUILT))
    marking = [f"SELECT lifecycle.mark_archives({tracked.oid:d})"] if tracked.processed else []
    if tracked.found is Place.ELSEWHERE:
        marking.append(f"SELECT lifecycle.keep_tally({tracked.oid:d})")
    try:
        db.write(_in_turn([plan]), *marking, once, *map(history.statement, entries), lock_timeout=10)
    except Stale:
        return
    history.log(*entries)


def _entry(plan: TablePlan, tracked: Tracked, action: Action, reason: str) -> Entry:
    partition = as_partition(plan.observed, tracked)
    bounds = (partition.lower, partition.upper, partition.ids) if partition else ()
    return Entry(Record(action, reason, plan.label(tracked.name), *bounds))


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
        if known.root != (root := plan.root and str(plan.root)):
            statements.append(f"UPDATE lifecycle.tables SET root = {literal(root)} {where}")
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


def retire(db: Database, tables: Sequence[Memory], policy_file: str) -> None:
    """Records that these have no policy any more."""
    for known in tables:
        history, before = Recorder(known.id, known.name_now or ""), json.loads(known.policy or RETIRED)
        entry = Entry(Record(Action.POLICY, f"removed: {policy_file} has no policy for it any more", detail=before))
        update = (
            f"UPDATE lifecycle.tables SET policy = {literal(RETIRED)}, attention = NULL "
            f"WHERE id = {known.id:d} AND policy = {literal(known.policy)} RETURNING 1"
        )
        _, recorded, _ = db.write(
            f"SELECT FROM lifecycle.chains WHERE table_id = {known.id:d} FOR UPDATE",
            f"WITH changed AS ({update}) {history.statement(entry)} FROM changed",
            f"DELETE FROM lifecycle.notified WHERE table_id = {known.id:d}",
            lock_timeout=10,
        )
        if recorded:
            history.log(entry)


def _marks(plan: TablePlan) -> str | None:
    """None where they stay as they are."""
    if not plan.observation or not plan.policy.by_ids:
        return None
    marks = id_ranges.marks_after(plan.observed, plan.now)
    return None if marks == plan.memory.id_marks else json.dumps([(at.isoformat(), place) for at, place in marks])


def conclude(db: Database, conclusions: Sequence[Conclusion], policy_file: str) -> None:
    """A step records its own failure. What keeps steps from being tried is recorded here, once, when it begins."""
    rows, records = [], []
    for plan, problems, whole, removals_left in conclusions:
        standing: dict[str, list[str]] = {}
        for finding in problems:
            if finding.kind not in OF_STEPS and not finding.event:
                standing.setdefault(f"finding {finding.kind}", []).append(finding.message)
        outcome = Outcome.POSTPONED if plan.observation else Outcome.FAILED
        for name, messages in standing.items():
            records.append(
                Recorder.of(plan).once(name, "", Entry(Record(Action.RUN, " ".join(messages), outcome=outcome)))
            )
        attention = " ".join(finding.message for finding in problems if finding.kind in OF_RUNS) or None
        rows.append({"id": plan.memory.id, "attention": attention, "whole": whole, "standing": list(standing)})
        rows[-1] |= {"removals_left": removals_left, "id_marks": _marks(plan)}
    db.write(
        BY_INDEX,
        _in_turn(plans := [conclusion.plan for conclusion in conclusions]),
        "SELECT set_config('enable_nestloop', 'off', true)",  # Stale statistics could make its joins quadratic.
        query(
            __package__, "conclude", ids=_ids(plans), results=block(json.dumps(rows)), policy_file=literal(policy_file)
        ),
        "SELECT set_config('enable_nestloop', 'on', true)",
        *records,
        hold_records.following(),
        "SELECT lifecycle.follow_tallies()",
        LINK,
        lock_timeout=10,
    )
