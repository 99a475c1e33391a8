"""The brake: expiry that looks like a mistake waits for a person."""

import shlex

from scheduler import text
from scheduler.planning.expiry import has_expired
from scheduler.planning.plan import REMOVALS, Finding, Plan, Step

Approval = bool | frozenset[int]
"""Everything, nothing, or the OIDs of the partitions that a person was shown."""


def removals(plan: Plan) -> list[Step]:
    return [step for step in plan.steps if step.action in REMOVALS and not step.finishes]


def is_approved(plan: Plan, approved: Approval) -> bool:
    if isinstance(approved, bool):
        return approved
    return all(step.partition.oid in approved for step in removals(plan))


def goes_beyond_applied(plan: Plan) -> bool:
    """Whether today's `retain` removes a partition that the one last applied would keep."""
    memory = plan.state.memory
    if not memory.was_applied or memory.applied_retain == plan.policy.retain:
        return False
    before = memory.applied_retain.before(plan.now, plan.policy.timezone) if memory.applied_retain else None
    cutoff = plan.policy.cutoff(plan.now)
    leaving = [step.partition for step in removals(plan)] + [partition for partition, _ in plan.held]
    return any(has_expired(plan.state, p, cutoff) and not has_expired(plan.state, p, before) for p in leaving)


def _share(plan: Plan, steps: list[Step], fearing: bool) -> tuple[int, int]:
    """How many partitions with rows would leave, and how many there are.

    A locked partition cannot be looked into. With `fearing`, it counts as whatever makes the brake hold.
    """
    leaving, with_rows = {step.partition.oid for step in steps}, []
    for partition in plan.state.partitions:
        leaves, size = partition.oid in leaving, plan.state.sizes.get(partition.oid)
        empty = size.empty if size and size.empty is not None else leaves != fearing
        with_rows += [leaves] * (not empty and partition.kind != "foreign")
    return sum(with_rows), len(with_rows)


def _is_most(leaving: int, total: int) -> bool:
    return leaving >= 2 and 2 * leaving > total


def apply_brake(plan: Plan, approved: Approval) -> None:
    steps = removals(plan)
    if not steps or is_approved(plan, approved):
        return
    if goes_beyond_applied(plan):
        why = f"retain was shortened from {plan.memory.applied_retain or 'forever'} to {plan.policy.retain}"
    elif _is_most(*(share := _share(plan, steps, fearing=False))):
        why = "that is {} of the {} partitions that hold rows".format(*share)
    elif _is_most(*_share(plan, steps, fearing=True)):
        why = None  # The run looks again, as it would for any lock.
    else:
        return
    for step in plan.steps:
        if step.action in (*REMOVALS, "archive") and not step.finishes:
            step.waits = "approval" if why else "lock"
    if why:
        total = sum(size.bytes for step in steps if (size := plan.size_of(step)))
        names = text.some([plan.label(step.partition.name) for step in steps], 12)
        message = (
            f"removing {text.plural(len(steps), 'partition')} ({text.size(total)}) needs approval, because "
            f"{why}: {names}. To approve: lifecycle run-now {shlex.quote(str(plan.name))} --yes"
        )
        plan.findings.append(Finding("approval", message))
