"""Makes the calls of `after_create` and `before_expire` that an earlier run left undone."""

from collections.abc import Iterator

from scheduler.ddl import hooks
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.remembered import State
from scheduler.model.step import Step
from scheduler.model.tree import Partition
from scheduler.retention.age import has_expired
from scheduler.retention.holds import hold_on
from scheduler.situation import Situation

ORDER = 35
"""Before any removal, so that no partition is detached while the function still fails on an earlier one."""

_CONSEQUENCES = {
    "before_expire": "No partition is removed until then.",
    "after_create": "Partitions are created all the same, and are passed to it then.",
}


def _created(situation: Situation) -> list[Partition]:
    observed = situation.observed
    if not situation.policy.after_create or "after_create" in observed.hook_problems:
        return []
    due = {tracked.oid for tracked in observed.memory.tracked if tracked.after_create_due}
    return [p for p in observed.partitions if p.oid in due and not p.is_copy and not p.pending] if due else []


def _detached(situation: Situation) -> list[tuple[Partition, State]]:
    """A table that was kept for good before the policy had a function is its owner's, and is left alone."""
    observed, found = situation.observed, []
    if not situation.policy.before_expire or not situation.may_expire:
        return []
    leaving, limit = {one.partition.oid for one in situation.leaving}, situation.policy.limit(situation.now)
    for tracked in observed.memory.tracked:
        table = None if tracked.oid in observed.with_own_policy else observed.detached.get(tracked.oid)
        awaits = tracked.state is State.DETACHED or tracked.before_expire_due
        if not table or not awaits or observed.is_processed(tracked.oid) or hold_on(observed, table, situation.now):
            continue
        if table.oid in leaving or has_expired(observed, table, limit):
            found.append((table, tracked.state))
    return found


def needs(situation: Situation) -> Needs:
    tables = tuple(table for table, _ in _detached(situation))
    return Needs(sized=tables, tree=bool(tables or _created(situation)))


def plan(situation: Situation) -> Iterator[Step | Finding]:
    for key, problem in situation.observed.hook_problems.items():
        yield Finding(FindingKind.CANNOT_CALL, f"{key} cannot be called: {problem}. {_CONSEQUENCES[key]}")
    yield from (hooks.after_create_step(situation, new) for new in _created(situation))
    yield from (hooks.before_expire_step(situation, table, state) for table, state in _detached(situation))
