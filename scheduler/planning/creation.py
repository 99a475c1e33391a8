"""Which periods lack a partition. This follows the clock, never the data."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from scheduler import text
from scheduler.planning.keys import split_bound
from scheduler.planning.names import candidates
from scheduler.planning.periods import BEGINNING, END, Grid
from scheduler.planning.plan import Finding, Plan, Step
from scheduler.planning.snapshot import Partition, Snapshot
from scheduler.policy.checks import MOST_PARTITIONS
from scheduler.policy.model import Policy
from scheduler.policy.names import Name
from scheduler.policy.times import in_zone

Range = tuple[datetime, datetime]
_LOOK_BACK = timedelta(days=3653)


def grid_for(policy: Policy, snapshot: Snapshot) -> Grid:
    grid = Grid(policy.interval, policy.timezone, snapshot.key.holds_wall_time)
    newest = next((p for p in reversed(snapshot.partitions) if p.upper != END), None)
    return grid.following(newest.lower, newest.upper) if newest else grid


def gaps(partitions: Iterable[Partition]) -> Iterator[Range]:
    """Every stretch of all time that no partition covers."""
    covered = BEGINNING
    for partition in partitions:
        if partition.lower > covered:
            yield covered, partition.lower
        covered = max(covered, partition.upper)
    if covered < END:
        yield covered, END


def runway_end(snapshot: Snapshot, now: datetime) -> datetime:
    """Where unbroken coverage from `now` ends."""
    usable = (partition for partition in snapshot.partitions if not partition.pending)
    return next((max(lower, now) for lower, upper in gaps(usable) if upper > now), END)


def uncovered(snapshot: Snapshot, grid: Grid, first: datetime, last: datetime) -> Iterator[Range]:
    """The periods, or what is free of them, that hold an uncovered instant from `first` to `last`."""
    for lower, upper in gaps(snapshot.partitions):
        if upper > first and lower <= last:
            start = lower if lower >= first else max(lower, grid.floor(first))
            yield from grid.split(start, upper if upper <= last else min(upper, grid.next(last)))


def missing(policy: Policy, snapshot: Snapshot, now: datetime) -> list[Range]:
    """The current period first, then those ahead, then past gaps inside retention, newest first."""
    first = start = min(now, in_zone(policy.start or now, policy.timezone))
    if snapshot.partitions:
        oldest = snapshot.partitions[0]
        first = min(first, oldest.upper if oldest.lower == BEGINNING else oldest.lower)
    # With `retain: forever`, one ancient partition must not call for thousands of new ones.
    reach = timedelta(seconds=min(policy.interval.seconds * MOST_PARTITIONS, _LOOK_BACK.total_seconds()))
    first = max(first, policy.cutoff(now) or min(now - reach, start))
    last = policy.lead.after(now, policy.timezone)
    periods = list(uncovered(snapshot, grid_for(policy, snapshot), first, last))
    # An empty partition in the place of one that we detached would keep `restore` from bringing that back.
    ours = {t.oid for t in snapshot.memory.tracked if t.state == "detached" or policy.expire == "detach"}
    away = [partition for oid, partition in snapshot.detached.items() if oid in ours]
    past = [(a, b) for a, b in periods if b <= now and not any(p.lower < b and a < p.upper for p in away)]
    return [period for period in periods if period[1] > now] + past[::-1]


def new_partitions(policy: Policy, snapshot: Snapshot, periods: list[Range], taken: set[Name]) -> list[Partition]:
    """Names and bounds for `periods`. The names are added to `taken`."""
    table, key, grid = snapshot.table.name, snapshot.key, grid_for(policy, snapshot)
    # A neighbour's own value is used, since it may be finer than a microsecond.
    ends = {p.upper: split_bound(p.bound)[1] for p in snapshot.partitions}
    starts = {p.lower: split_bound(p.bound)[0] for p in snapshot.partitions}
    made = {}
    for lower, upper in sorted(periods):
        names = (Name(table.schema, name) for name in candidates(table.name, grid, lower))
        name = next(name for name in names if name not in taken)
        taken.add(name)
        low, high = ends.get(lower) or key.encode(lower), starts.get(upper) or key.encode(upper)
        made[lower] = Partition(0, name, f"FOR VALUES FROM ('{low}') TO ('{high}')", lower, upper)
    return [made[lower] for lower, _ in periods]


def plan_creation(plan: Plan, periods: list[Range], taken: set[Name]) -> None:
    if not periods:
        return
    policy, snapshot, now = plan.policy, plan.state, plan.now
    for partition in new_partitions(policy, snapshot, periods, taken):
        if partition.upper <= now:
            reason = "fills a gap inside retention"
        else:
            reason = "the current period" if partition.lower <= now else f"within {policy.lead} ahead"
        step = Step("create", partition, reason, policy.lead.before(partition.lower, policy.timezone))
        step.moves = snapshot.default_rows.by_period.get((partition.lower, partition.upper), 0)
        if step.moves:
            step.reason += f"; takes {text.plural(step.moves, 'row')} from the default partition"
        if snapshot.cannot_create:
            step.waits = "repair"
        elif snapshot.table.default and step.moves > snapshot.most_moved:
            step.waits = "rescue"
        plan.steps.append(step)
    if snapshot.cannot_create:
        plan.findings.append(Finding("cannot-create", f"no partition can be created: {snapshot.cannot_create}"))
    elif stuck := [step.partition.name.name for step in plan.steps if step.waits == "rescue"]:
        message = (
            f"{text.some(stuck)} cannot be created without holding up writers, because the default partition "
            f"has {text.plural(snapshot.default_rows.count, 'row')}. Run: lifecycle rescue {plan.name}"
        )
        plan.findings.append(Finding("rescue", message))
