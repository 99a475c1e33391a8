"""Each partition of one table: its state, why it is kept, and when it goes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import NamedTuple

from scheduler.db.connection import Database
from scheduler.engine.observe import Depth, survey
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError
from scheduler.model.bounds import END
from scheduler.model.finding import FindingKind
from scheduler.model.observation import Size
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import State
from scheduler.model.step import Step, Wait
from scheduler.model.tree import Kind, Partition
from scheduler.policy.names import Name, Pattern
from scheduler.retention.age import drops_at, expires_at, has_expired
from scheduler.retention.holds import holds_on, pause_on

_NOTHING_EXPIRES = (FindingKind.CLOCK, FindingKind.HOLDS_UNREADABLE, FindingKind.PG_PARTMAN, FindingKind.AMBIGUOUS)


class Item(NamedTuple):
    partition: str
    lower: datetime | None
    upper: datetime | None
    size: Size | None
    state: str
    kept_because: str
    goes_at: datetime | None
    """When it is dropped, or with `expire: detach` detached, at the soonest. None where no time can be given."""


@dataclass(frozen=True)
class Inventory:
    table: str
    database: str
    zone: tzinfo
    now: datetime
    items: list[Item]


def read(db: Database, target: Target, name: Name, at: datetime | None) -> Inventory:
    plan = survey(db, target, [Pattern(name)], Depth(scan_for=5, everything=True), at=at).plans.get(name)
    if not plan or not plan.observation:
        raise LifecycleError(f"{name}: {plan.findings[-1].message if plan else 'is not a partitioned table.'}")
    return Inventory(str(name), db.label, plan.policy.timezone, plan.now, list(_items(plan)))


def _items(plan: TablePlan) -> Iterator[Item]:
    observed = plan.observed
    steps = {step.partition.oid: step for step in plan.steps if step.removes and step.partition}
    for partition in sorted(
        [*observed.detached.values(), *observed.loading, *observed.partitions], key=lambda p: p.lower
    ):
        why, goes = _fate(plan, partition, steps.get(partition.oid))
        size, label = observed.sizes.get(partition.oid), plan.label(partition.name)
        when = None if goes == END else max(goes, plan.now)
        yield Item(label, partition.lower, partition.upper, size, _state(plan, partition), why, when)
    if observed.default:
        rows = observed.default_rows
        size = None if rows.unreadable else Size(rows.bytes, rows.count, counted=True)
        yield Item(plan.label(observed.default.name), None, None, size, "default", "it takes all other rows", None)


def _state(plan: TablePlan, partition: Partition) -> str:
    observed = plan.observed
    if partition in observed.loading:
        return "loading"
    if partition.oid in observed.detached:
        return "detached"
    if partition.pending:
        return "detaching"
    if has_expired(observed, partition, plan.policy.cutoff(plan.now)):
        return "held" if any(holds_on(observed, partition, plan.now)) else "expired"
    return "ahead" if partition.lower > plan.now else "current" if partition.upper > plan.now else "kept"


def _by_policy(plan: TablePlan, partition: Partition) -> tuple[str, datetime]:
    """The reason, and when it leaves the table or, if it has left, the database."""
    observed, policy = plan.observed, plan.policy
    if partition.kind is Kind.FOREIGN:
        return "foreign tables are left alone", END
    if partition.pending and not has_expired(observed, partition, policy.cutoff(plan.now)):
        return "someone began to detach it, and no run drops it", END
    if partition in observed.loading:
        return "its restore has not finished", END
    if partition.oid in observed.detached and (tracked := observed.tracked(partition.oid)):
        if tracked.state is not State.DETACHED or policy.expire == "detach":
            return "no run drops it", END
        in_grace = has_expired(observed, partition, policy.cutoff(plan.now))
        return f"grace {policy.grace}" if in_grace else "inside retention again", drops_at(policy, partition, tracked)
    if policy.retain and partition.upper == END:
        return "it has no upper bound", END
    return f"retain {policy.retain or 'forever'}", expires_at(policy, partition)


def _fate(plan: TablePlan, partition: Partition, step: Step | None) -> tuple[str, datetime]:
    observed, policy = plan.observed, plan.policy
    why, leaves = _by_policy(plan, partition)
    # What keeps it longest is the reason.
    reasons = [(leaves, why if leaves > plan.now else "the next run removes it")]
    for hold in holds_on(observed, partition, plan.now):
        reasons.append((hold.until or END, f"hold {hold.id} ({hold.reason})"))
    if pause := pause_on(observed, plan.now):
        reasons.append((pause.until or END, f"paused ({pause.reason})"))
    if step and step.waits is Wait.APPROVAL:
        reasons.append((END, "it waits for approval"))
    reasons += [(END, f.message) for f in plan.problems if f.kind in _NOTHING_EXPIRES]
    leaves, why = max(reasons, key=lambda reason: reason[0])
    if leaves == END:
        return why, END
    opens = policy.window.next_open(max(leaves, plan.now), policy.timezone) if policy.window else max(leaves, plan.now)
    if leaves <= plan.now < opens:
        why = f"it waits for the window {policy.window}"
    graced = policy.grace and partition.oid not in observed.detached
    return why, policy.grace.after(opens, policy.timezone) if policy.grace and graced else opens
