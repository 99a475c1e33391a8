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


def _why(plan: Plan, steps: list[Step]) -> str | None:
    snapshot = plan.state
    if goes_beyond_applied(plan):
        return (
            f"retain was shortened from {snapshot.memory.applied_retain or 'forever'} to {plan.policy.retain}"
        )
    if len(steps) < 2:
        return None
    leaving = {step.partition.oid for step in steps}
    # Where a size is unknown, assume whatever makes the brake hold.
    with_rows = [
        partition.oid in leaving
        for partition in snapshot.partitions
        if (not size.empty if (size := snapshot.sizes.get(partition.oid)) else partition.oid in leaving)
    ]
    if sum(with_rows) >= 2 and 2 * sum(with_rows) > len(with_rows):
        return f"that is {sum(with_rows)} of the {len(with_rows)} partitions that hold rows"
    return None


def apply_brake(plan: Plan, approved: Approval) -> None:
    steps = removals(plan)
    if is_approved(plan, approved) or not steps or not (why := _why(plan, steps)):
        return
    for step in plan.steps:
        if step.action in (*REMOVALS, "archive") and not step.finishes:
            step.waits = "approval"
    total = sum(size.bytes for step in steps if (size := plan.size_of(step)))
    names = text.some([plan.label(step.partition.name) for step in steps], 12)
    message = (
        f"removing {text.plural(len(steps), 'partition')} ({text.size(total)}) needs approval, because {why}: "
        f"{names}. To approve: lifecycle run-now {shlex.quote(str(plan.name))} --yes"
    )
    plan.findings.append(Finding("approval", message))
