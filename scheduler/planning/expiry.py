"""Which partitions leave. Only the real upper bound decides, never the name."""

from collections.abc import Iterator
from datetime import datetime

from scheduler import text
from scheduler.planning.periods import BEGINNING, END
from scheduler.planning.plan import Finding, Plan, Step
from scheduler.planning.snapshot import Hold, Partition, Snapshot, Tracked
from scheduler.policy.model import Policy


def has_expired(snapshot: Snapshot, partition: Partition, cutoff: datetime | None) -> bool:
    return bool(cutoff and partition.upper <= cutoff and snapshot.key.latest(partition.upper) <= cutoff)


def expired(policy: Policy, snapshot: Snapshot, now: datetime) -> list[Partition]:
    cutoff = policy.cutoff(now)
    found = []
    for partition in snapshot.partitions:
        if not has_expired(snapshot, partition, cutoff):
            break
        found.append(partition)
    return found


def expires_at(policy: Policy, partition: Partition) -> datetime:
    if not policy.retain or partition.upper.year > 8000:
        return END
    return BEGINNING if partition.upper == BEGINNING else policy.retain.after(partition.upper, policy.timezone)


def drops_at(policy: Policy, partition: Partition, tracked: Tracked) -> datetime:
    """When a detached table goes: once its grace has ended, and it has expired under today's policy."""
    if tracked.state != "detached" or policy.expire == "detach":
        return END
    graced = policy.grace.after(tracked.since, policy.timezone) if policy.grace else tracked.since
    return max(graced, expires_at(policy, partition))


def hold_on(snapshot: Snapshot, partition: Partition, now: datetime) -> Hold | None:
    for hold in snapshot.memory.holds or ():
        overlaps = hold.lower < partition.upper and partition.lower < hold.upper
        if hold.in_force(now) and (hold.relation == partition.oid or (overlaps and _is_on(hold, snapshot))):
            return hold
    return None


def holds_of(snapshot: Snapshot, now: datetime) -> list[Hold]:
    return [hold for hold in snapshot.memory.holds or () if hold.in_force(now) and _is_on(hold, snapshot)]


def _is_on(hold: Hold, snapshot: Snapshot) -> bool:
    return hold.relation == snapshot.table.oid or hold.table == str(snapshot.table.name)


def state_after_detach(policy: Policy) -> str:
    return "kept" if policy.expire == "detach" else "detached"


def plan_expiry(plan: Plan) -> None:
    snapshot = plan.state
    plan.steps += _interrupted(plan)
    for step in (*_leaving(plan), *_past_grace(plan)):
        if hold := hold_on(snapshot, step.partition, plan.now):
            plan.held.append((step.partition, hold))
            continue
        if step.action == "drop" and plan.policy.archive:
            plan.steps.append(Step("archive", step.partition, f"copies to {plan.policy.archive}", step.due))
        plan.steps.append(step)
    plan.steps += _sealed_in_vain(plan)
    if plan.held:
        names = text.some([plan.label(partition.name) for partition, _ in plan.held])
        holds = "; ".join(dict.fromkeys(f"hold {hold.id} ({hold.reason})" for _, hold in plan.held))
        plan.findings.append(Finding("held", f"expired, and kept by {holds}: {names}", attention=False))


def _why(plan: Plan) -> str:
    cutoff = plan.policy.cutoff(plan.now) or BEGINNING
    return f"ends by the cutoff {text.moment(cutoff, plan.policy.timezone)} (retain {plan.policy.retain})"


def _leaving(plan: Plan) -> Iterator[Step]:
    policy = plan.policy
    partitions = expired(policy, plan.state, plan.now)
    reason = _why(plan) if partitions else ""
    for partition in partitions:
        if partition.kind == "foreign" or partition.pending:
            continue
        due = expires_at(policy, partition)
        if policy.expire == "detach":
            yield Step("detach", partition, f"{reason}; kept as a plain table", due, leaves="kept")
        elif policy.grace:
            yield Step("detach", partition, f"{reason}; dropped after {policy.grace}", due, leaves="detached")
        else:
            yield Step("drop", partition, reason, due)


def _past_grace(plan: Plan) -> Iterator[Step]:
    snapshot, cutoff = plan.state, plan.policy.cutoff(plan.now)
    for tracked in snapshot.memory.tracked:
        partition = snapshot.detached.get(tracked.oid)
        if partition and tracked.found == "detached" and has_expired(snapshot, partition, cutoff):
            due = drops_at(plan.policy, partition, tracked)
            if due <= plan.now:
                since = text.moment(tracked.since, plan.policy.timezone)
                yield Step("drop", partition, f"{_why(plan)}; detached since {since}", due)


def _interrupted(plan: Plan) -> Iterator[Step]:
    """Concurrent detaches that were left pending, or that finished without their record."""
    snapshot = plan.state
    ours = {tracked.oid for tracked in snapshot.memory.tracked if tracked.state == "detaching"}
    unrecorded = [partition for oid, partition in snapshot.detached.items() if oid in ours]
    for partition in [p for p in snapshot.partitions if p.pending and p.kind != "foreign"] + unrecorded:
        due = partition.oid in ours or has_expired(snapshot, partition, plan.policy.cutoff(plan.now))
        reason = "finishes an interrupted concurrent detach" + ("" if due else "; not expired, so the table is kept")
        leaves = state_after_detach(plan.policy) if due else "kept"
        yield Step("detach", partition, reason, plan.now, leaves, finishes=True)


def _sealed_in_vain(plan: Plan) -> Iterator[Step]:
    """Partitions that were closed to writes for an archive, and are no longer about to be dropped."""
    snapshot = plan.state
    if sealed := {tracked.oid for tracked in snapshot.memory.tracked if tracked.seal}:
        sealed -= {step.partition.oid for step in plan.steps if step.action == "drop"}
        for partition in (*snapshot.partitions, *snapshot.detached.values()):
            if partition.oid in sealed:
                yield Step("unseal", partition, "no longer due to be dropped, so it takes writes again", plan.now)
