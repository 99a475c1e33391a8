"""Each partition of one table: its state, why it is kept, and when it goes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import NamedTuple

from scheduler.db.connection import Database
from scheduler.engine.observe import Depth, survey
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError
from scheduler.model.bounds import END, IdRange
from scheduler.model.finding import FindingKind
from scheduler.model.observation import Size
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import State
from scheduler.model.step import Step, Wait
from scheduler.model.tree import Kind, Partition
from scheduler.policy.names import Name, Pattern
from scheduler.retention.age import drops_at, expires_at, has_expired
from scheduler.retention.holds import holds_on, pause_on
from scheduler.schemes import id_ranges

_NOTHING_EXPIRES = (
    *(FindingKind.CLOCK, FindingKind.HOLDS_UNREADABLE, FindingKind.PG_PARTMAN, FindingKind.AMBIGUOUS),
    FindingKind.CANNOT_ARCHIVE,
)


class Item(NamedTuple):
    partition: str
    lower: datetime | None
    upper: datetime | None
    size: Size | None
    state: str
    kept_because: str
    goes_at: datetime | None
    """When it is dropped, or with `expire: detach` detached, at the soonest. None where no time can be given."""
    table: str
    ids: IdRange | None = None


@dataclass(frozen=True)
class Inventory:
    table: str
    database: str
    zone: tzinfo
    now: datetime
    items: list[Item]


def read(db: Database, target: Target, name: Name, at: datetime | None) -> Inventory:
    plans = survey(db, target, [Pattern(name)], Depth(scan_for=5, everything=True), at=at).plans
    if not (plan := plans.get(name)):
        raise LifecycleError(f"{name}: is not a partitioned table that its policy is for.")
    listed = [other for other in plans.values() if not other.is_above] if plan.is_above else [plan]
    if unfit := next((one for one in listed if not one.observation), None):
        raise LifecycleError(f"{unfit.name}: {unfit.findings[-1].message}")
    return Inventory(
        str(name), db.label, plan.policy.timezone, plan.now, [item for one in listed for item in _items(one)]
    )


def _items(plan: TablePlan) -> Iterator[Item]:
    observed = plan.observed
    steps = {step.partition.oid: step for step in plan.steps if step.removes and step.partition}
    for partition in sorted(
        [*observed.detached.values(), *observed.loading, *observed.partitions], key=lambda p: p.span
    ):
        why, goes = _fate(plan, partition, steps.get(partition.oid))
        size, label = observed.sizes.get(partition.oid), plan.label(partition.name)
        when = None if goes == END else max(goes, plan.now)
        lower, upper = (None, None) if partition.ids else (partition.lower, partition.upper)
        yield Item(label, lower, upper, size, _state(plan, partition), why, when, str(plan.name), partition.ids)
    if observed.default:
        rows = observed.default_rows
        size = None if rows.unreadable else Size(rows.bytes, rows.count, counted=True)
        yield Item(
            plan.label(observed.default.name),
            None,
            None,
            size,
            "default",
            "it takes all other rows",
            None,
            str(plan.name),
        )


def _state(plan: TablePlan, partition: Partition) -> str:
    observed = plan.observed
    if partition in observed.loading:
        return "loading"
    if partition.oid in observed.detached:
        return "detached"
    if partition.pending:
        return "detaching"
    if has_expired(observed, partition, plan.policy.limit(plan.now)):
        return "held" if any(holds_on(observed, partition, plan.now)) else "expired"
    present = plan.now if not partition.ids else observed.ids.position
    if present is None:
        present = id_ranges.fronts(plan.policy, observed)[0]
    return "ahead" if partition.span[0] > present else "current" if partition.span[1] > present else "kept"


def _by_policy(plan: TablePlan, partition: Partition) -> tuple[str, datetime]:
    """The reason, and when it leaves the table or, if it has left, the database."""
    observed, policy = plan.observed, plan.policy
    if partition.kind is Kind.FOREIGN:
        return "foreign tables are left alone", END
    if partition.pending and not has_expired(observed, partition, policy.limit(plan.now)):
        return "someone began to detach it, and no run drops it", END
    if partition in observed.loading:
        return "its restore has not finished", END
    if partition.oid in observed.detached and (tracked := observed.tracked(partition.oid)):
        if tracked.state is not State.DETACHED or policy.expire == "detach":
            return "no run drops it", END
        in_grace = has_expired(observed, partition, policy.limit(plan.now))
        if partition.ids and not in_grace:
            return "inside retention again", END
        return f"grace {policy.grace}" if in_grace else "inside retention again", drops_at(policy, partition, tracked)
    if partition.oid in observed.with_own_policy:
        return "another policy is for it", END
    if partition.ids:
        gone = has_expired(observed, partition, policy.limit(plan.now))
        return f"retain {policy.kept_for or 'forever'}", plan.now if gone else END
    if policy.retain and partition.upper == END:
        return "it has no upper bound", END
    return f"retain {policy.retain or 'forever'}", expires_at(policy, partition)


def _fate(plan: TablePlan, partition: Partition, step: Step | None) -> tuple[str, datetime]:
    observed, policy = plan.observed, plan.policy
    why, leaves = _by_policy(plan, partition)
    if step and policy.max_size:
        leaves = plan.now
    elif policy.min_retain and not partition.ids and partition.oid not in observed.detached:
        why += f", or min_retain {policy.min_retain} while the table is over {policy.max_size}"
    # What keeps it longest is the reason.
    reasons = [(leaves, why if leaves > plan.now else "the next run removes it")]
    for hold in holds_on(observed, partition, plan.now):
        reasons.append((hold.until or END, f"hold {hold.id} ({hold.reason})"))
    if pause := pause_on(observed, plan.now):
        reasons.append((pause.until or END, f"paused ({pause.reason})"))
    if step and step.waits is Wait.APPROVAL:
        reasons.append((END, "it waits for approval"))
    if step and step.waits is Wait.REPAIR:
        reasons.append((END, "before_expire cannot be called"))
    reasons += [(END, f.message) for f in plan.problems if f.kind in _NOTHING_EXPIRES]
    leaves, why = max(reasons, key=lambda reason: reason[0])
    if leaves == END:
        return why, END
    opens = policy.window.next_open(max(leaves, plan.now), policy.timezone) if policy.window else max(leaves, plan.now)
    if leaves <= plan.now < opens:
        why = f"it waits for the window {policy.window}"
    graced = policy.grace and partition.oid not in observed.detached
    return why, policy.grace.after(opens, policy.timezone) if policy.grace and graced else opens
