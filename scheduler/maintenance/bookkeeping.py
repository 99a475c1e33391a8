"""What a run notes in the ledger apart from its steps."""

import json
from collections.abc import Sequence
from dataclasses import replace

from scheduler.errors import Stale
from scheduler.ledger import memory
from scheduler.ledger.history import Entry
from scheduler.maintenance.transaction import recorder
from scheduler.planning.brake import Approval, goes_beyond_applied, is_approved
from scheduler.planning.layout import decode_bound
from scheduler.planning.plan import Finding, Plan
from scheduler.planning.snapshot import Tracked
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import literal, query


def enrol(db: Database, plans: Sequence[Plan]) -> None:
    """Gives each table its place in the ledger, and notes what others did to its partitions."""
    if new := [p for p in plans if (p.memory.name, p.memory.oid) != (str(p.name), p.oid)]:
        ids = memory.enrol(db, {str(plan.name): plan.oid for plan in new})
        for plan in new:
            plan.memory.id = ids[str(plan.name)]
    managed = [plan for plan in plans if plan.snapshot and not plan.state.table.partman]
    for plan in managed:
        for tracked in plan.memory.tracked:
            _notice(db, plan, tracked)
    unknown = [p.memory.id or 0 for p in managed if p.memory.known != len(p.state.partitions) or p.memory.tracked]
    if unknown:
        db.write(memory.in_turn(unknown), memory.HASHED, memory.learn(unknown), lock_timeout=10)


def has_vanished(tracked: Tracked) -> bool:
    """Whether a table left without a record. One that is kept for good belongs to its owner."""
    if tracked.state == "attached":
        return tracked.found != "attached"
    return tracked.state in ("detaching", "detached") and tracked.found in ("gone", "elsewhere")


def how_it_left(tracked: Tracked) -> str:
    if tracked.found == "gone":
        return "was dropped by someone else"
    return "was detached by someone else" if tracked.state == "attached" else "was renamed or attached elsewhere"


def _notice(db: Database, plan: Plan, tracked: Tracked) -> None:
    row = memory.row_of(plan.memory.id, tracked.oid)
    entry = None
    if has_vanished(tracked):
        change = "state = 'kept', since = now()" if tracked.found == "detached" else None
        try:
            lower, upper = decode_bound(plan.state.key, tracked.bound)
            entry = Entry("vanish", how_it_left(tracked), plan.label(tracked.name), lower, upper)
        except ValueError:
            entry = Entry("vanish", how_it_left(tracked), plan.label(tracked.name))
    elif tracked.found == "attached" and tracked.state not in ("attached", "detaching"):
        change = "state = 'attached', since = now()"
    elif tracked.found in ("gone", "elsewhere"):
        change = None
    else:
        return
    statement = f"UPDATE lifecycle.partitions SET {change}" if change else "DELETE FROM lifecycle.partitions"
    # The same row, unchanged: else another run has dealt with it.
    once = (
        f"WITH noted AS ({statement} WHERE {row} AND state = {literal(tracked.state)} "
        f"AND since = {literal(tracked.since)} RETURNING 1) "
        "SELECT lifecycle.expect(count(*) = 1, 'noted already') FROM noted"
    )
    history, entries = recorder(plan), [entry] if entry else []
    try:
        db.write(memory.in_turn([plan.memory.id or 0]), once, *map(history.statement, entries), lock_timeout=10)
    except Stale:
        return
    history.log(*entries)


def adopt_policies(db: Database, plans: Sequence[Plan], approved: Approval) -> None:
    """Records each change of policy, and remembers the `retain` that the brake compares with."""
    statements, changes = [], []
    for plan in plans:
        if not plan.snapshot or plan.state.table.partman:
            continue
        known, policy, where = plan.memory, plan.policy, f"WHERE id = {literal(plan.memory.id)}"
        judged = not any(finding.kind in ("clock", "holds-unreadable") for finding in plan.findings)
        settled = judged and (not goes_beyond_applied(plan) or (bool(approved) and is_approved(plan, approved)))
        if not known.was_applied or (known.applied_retain != policy.retain and settled):
            statements.append(
                f"UPDATE lifecycle.tables SET applied_retain = {literal(policy.settings['retain'])} {where}"
            )
        if known.policy != policy.recorded:
            update = f"UPDATE lifecycle.tables SET policy = {literal(policy.recorded)} {where}"
            if known.policy is None:
                statements.append(f"{update} AND policy IS NULL")
                continue
            entry = Entry(
                "policy", difference(json.loads(known.policy), policy.settings), detail=json.loads(known.policy)
            )
            changed = f"WITH changed AS ({update} AND policy = {literal(known.policy)} RETURNING 1)"
            statements.append(f"{changed} {recorder(plan).statement(entry)} FROM changed")
            changes.append((plan, entry))
    if statements:
        ids = sorted(plan.memory.id or 0 for plan in plans)
        db.write(memory.in_turn(ids), *statements, lock_timeout=10)
    for plan, entry in changes:
        recorder(plan).log(entry)


def difference(before: dict[str, str], after: dict[str, str]) -> str:
    keys = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    return "; ".join(f"{key}: {before.get(key, 'none')} -> {after.get(key, 'none')}" for key in keys)


def conclude(db: Database, results: Sequence[tuple[Plan, list[Finding], bool]]) -> dict[int, str | None]:
    """Takes each table's problems, and whether the run covered all that was due.

    Returns the tables that started or stopped needing attention. Among several runs, only one is told.
    """
    rows = [
        {"id": plan.memory.id, "attention": " ".join(f.message for f in problems) or None, "whole": whole}
        for plan, problems, whole in results
    ]
    statement = query("scheduler.ledger", "conclude", results=literal(json.dumps(rows)))
    ids = [plan.memory.id or 0 for plan, _, _ in results]
    changes: dict[int, str | None] = dict(db.write(memory.in_turn(ids), memory.HASHED, statement, lock_timeout=10)[2])
    for plan, problems, _ in results:
        # A step records its own failure. What keeps steps from being tried is recorded once, when it begins.
        unrecorded = [f for f in problems if f.kind not in ("failed", "postponed")]
        if unrecorded and changes.get(plan.memory.id or 0):
            entry = Entry("run", " ".join(finding.message for finding in unrecorded), outcome="postponed")
            db.write(recorder(plan).statement(entry if plan.snapshot else replace(entry, outcome="failed")))
    return changes
