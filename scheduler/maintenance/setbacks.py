"""What to say about steps that a run gives up on: what happened, to what, and what to do next."""

from scheduler.errors import Busy, LifecycleError, Rejected, TooSlow
from scheduler.ledger.history import Entry
from scheduler.planning.plan import PAST_TENSE, REMOVALS, Finding, Plan, Step

ANOTHER_RUN = "another lifecycle run"


def sqlstate(problem: LifecycleError) -> str:
    return problem.sqlstate if isinstance(problem, Rejected) else ""


def concerns_one_partition(problem: LifecycleError) -> bool:
    """Rows refer to it, or an object depends on it."""
    return sqlstate(problem) in ("23503", "2BP01")


def describe(plan: Plan, step: Step, others: int, problem: LifecycleError) -> tuple[Finding, Entry | None]:
    """`others` more partitions wait with this one. Work that another run has in hand is no setback to record."""
    partition, cause = step.partition, str(problem).rstrip(".")
    if isinstance(problem, TooSlow) and plan.state.table.incoming:
        referrers = ", ".join(str(key.referrer.name) for key in plan.state.table.incoming)
        cause = f"checking the foreign keys of {referrers} would hold up writers for longer than lock_timeout"
    name = plan.label(partition.name)
    subject = f"{name} and {others:,} more were" if others else f"{name} was"
    message = f"{subject} not {PAST_TENSE[step.action]}: {cause}. {_advice(plan, step, problem)}"
    if isinstance(problem, Busy) and ANOTHER_RUN in cause:
        return Finding("postponed", message, attention=False), None
    finding = Finding("postponed", message) if isinstance(problem, Busy) else Finding("failed", message)
    detail = {"partitions_waiting": others + 1} if others else None
    bounds = partition.lower, partition.upper
    return finding, Entry(step.action, cause, name, *bounds, outcome=finding.kind, detail=detail)


def _advice(plan: Plan, step: Step, problem: LifecycleError) -> str:
    state, table = sqlstate(problem), plan.state.table
    if state == "2BP01":
        return "Drop or change what depends on it."
    if state == "23503" and step.action in REMOVALS:
        return "It goes once no row refers to it."
    if state == "42501" and "row-level security" in str(problem):
        return "Row security would hide rows from this role. Give it BYPASSRLS."
    if state == "42501":
        return f"The table's owner, {table.owner}, must own every partition too, and have CREATE on the schema."
    if state == "23514" and step.action == "create" and plan.state.default_rows.unreadable:
        return f"Its rows could not be moved: {plan.state.default_rows.unreadable}."
    if isinstance(problem, TooSlow) and table.incoming:
        return "Index the referring columns, or raise lock_timeout and set a window."
    return "The next run tries again."
