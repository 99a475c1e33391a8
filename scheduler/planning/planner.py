"""From a policy, a snapshot and a time to a plan."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from scheduler import text
from scheduler.planning.brake import Approval, apply_brake
from scheduler.planning.creation import Range, grid_for, missing, plan_creation
from scheduler.planning.expiry import expired, has_expired, hold_on, plan_expiry
from scheduler.planning.plan import Finding, Plan, Step
from scheduler.planning.snapshot import Partition, Snapshot
from scheduler.policy.model import Policy
from scheduler.policy.names import Name

MOST_SKEW = timedelta(minutes=5)


def make_plan(
    policy: Policy,
    snapshot: Snapshot,
    now: datetime,
    *,
    periods: list[Range] | None = None,
    taken: set[Name] | None = None,
    skew: timedelta = timedelta(),
    approved: Approval = False,
) -> Plan:
    """`periods` saves working out what is missing twice. `skew` is the database's clock less the host's."""
    plan = Plan(snapshot.table.name, policy, now, snapshot.table.oid, snapshot.memory, snapshot)
    periods = missing(policy, snapshot, now) if periods is None else periods
    plan_creation(plan, periods, {p.name for p in snapshot.partitions} if taken is None else taken)
    if abs(skew) > MOST_SKEW:
        message = (
            f"nothing expires, because the database's clock is {text.span(abs(skew))} "
            f"{'ahead of' if skew > timedelta() else 'behind'} this host's. Correct the one that is wrong."
        )
        plan.findings.append(Finding("clock", message))
    elif snapshot.memory.holds is None:
        message = "nothing expires, because lifecycle.holds cannot be read. Check this role's access to it."
        plan.findings.append(Finding("holds-unreadable", message))
    else:
        plan_expiry(plan)
        apply_brake(plan, approved)
    _plan_compression(plan)
    _apply_window(plan)
    plan.findings += _left_alone(plan)
    plan.findings += _back_in_retention(plan)
    plan.findings += _in_default(plan)
    return plan


def compressible(policy: Policy, snapshot: Snapshot, now: datetime) -> list[Partition]:
    if not policy.columnar_after:
        return []
    limit = policy.columnar_after.before(now, policy.timezone)
    recent = snapshot.partitions[len(expired(policy, snapshot, now)) :]
    return [p for p in recent if p.upper <= limit and p.kind == "table" and not p.pending]


def _plan_compression(plan: Plan) -> None:
    policy, snapshot = plan.policy, plan.state
    if not policy.columnar_after:
        return
    if snapshot.cannot_compress:
        message = f"columnar_after has no effect: {snapshot.cannot_compress}"
        plan.findings.append(Finding("cannot-compress", message))
        return
    for partition in compressible(policy, snapshot, plan.now):
        due = policy.columnar_after.after(partition.upper, policy.timezone)
        plan.steps.append(Step("columnar", partition, f"older than {policy.columnar_after}", due))


def _apply_window(plan: Plan) -> None:
    window = plan.policy.window
    if not window or window.is_open(plan.now, plan.policy.timezone):
        return
    if waiting := [step for step in plan.steps if step.needs_window and step.waits != "approval"]:
        for step in waiting:
            step.waits = "window"
        message = f"the window {window} ({plan.policy.timezone}) is closed: {text.plural(len(waiting), 'step')} left."
        plan.findings.append(Finding("window", message, attention=False))


def _left_alone(plan: Plan) -> Iterator[Finding]:
    if foreign := [plan.label(p.name) for p in plan.state.partitions if p.kind == "foreign"]:
        yield Finding("foreign", f"foreign tables are left alone: {text.some(foreign)}", attention=False)


def _back_in_retention(plan: Plan) -> Iterator[Finding]:
    snapshot, cutoff = plan.state, plan.policy.cutoff(plan.now)
    graced = (snapshot.detached.get(t.oid) for t in snapshot.memory.tracked if t.state == "detached")
    if names := [plan.label(p.name) for p in graced if p and not has_expired(snapshot, p, cutoff)]:
        message = (
            f"detached, and inside retention again: {text.some(names)}. "
            f"To bring one back: lifecycle restore {plan.name} {names[-1]}"
        )
        yield Finding("restorable", message, attention=False)


def _in_default(plan: Plan) -> Iterator[Finding]:
    snapshot, zone = plan.state, plan.policy.timezone
    rows, default = snapshot.default_rows, snapshot.table.default
    if default and rows.unreadable:
        yield Finding("unreadable", f"{plan.label(default.name)} was not read: {rows.unreadable}", attention=False)
    left = rows.count - sum(step.moves for step in plan.steps)
    if not default or left <= 0:
        return
    where = f"the default partition {plan.label(default.name)}"
    dates = "with no time"
    if rows.oldest and rows.newest:
        dates = "dated " + " to ".join(dict.fromkeys(text.moment(at, zone) for at in (rows.oldest, rows.newest)))
        cutoff = plan.policy.cutoff(plan.now)
        if cutoff and rows.oldest < (limit := grid_for(plan.policy, snapshot).floor(cutoff)):
            old = Partition(default.oid, default.name, "DEFAULT", rows.oldest, limit)
            hold = hold_on(snapshot, old, plan.now)
            if not (hold and hold.lower <= rows.oldest and hold.upper >= min(limit, rows.newest)):
                message = (
                    f"{where} has rows past retention, the oldest dated {text.moment(rows.oldest, zone)}. "
                    f"To give them partitions, which then expire: lifecycle rescue {plan.name}"
                )
                yield Finding("over-age", message)
                return
    message = f"{where} has {text.plural(rows.count, 'row')} {dates}; no partition is due for {left:,} of them."
    yield Finding("default-rows", message, attention=False)
