"""Empties a large default partition into its periods. Each period moves in one transaction."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from itertools import pairwise

from scheduler import text
from scheduler.errors import Busy, LifecycleError, Rejected, Stale
from scheduler.ledger import memory
from scheduler.ledger.history import Entry
from scheduler.maintenance.creation import create
from scheduler.maintenance.retry import persist
from scheduler.maintenance.runner import one_table
from scheduler.maintenance.survey import Survey
from scheduler.maintenance.transaction import ROWS_IN_USE, put_up, recorder, transact
from scheduler.planning.creation import Range, gaps, grid_for, new_partitions, uncovered
from scheduler.planning.periods import BEGINNING
from scheduler.planning.plan import Plan, Step
from scheduler.policy.checks import MOST_PARTITIONS
from scheduler.policy.model import Policy
from scheduler.policy.names import Name
from scheduler.postgres import blueprint, defaults, moving, relabelling
from scheduler.postgres.connection import Database
from scheduler.postgres.creating import Creation, can_fence, has_large_default
from scheduler.postgres.fence import Fence
from scheduler.postgres.quoting import ident

_MOST_PASSES = 5
_UNNOTICED = timedelta(milliseconds=60)


@dataclass
class Rescue:
    db: Database
    policies: Sequence[Policy]
    name: Name
    announce: Callable[[str], None]
    on_progress: Callable[[int, int], None]
    moved: int = 0
    partitions: int = 0

    def run(self) -> Plan:
        """Returns the table's plan as it then stands."""
        for passes_left in reversed(range(_MOST_PASSES)):
            survey, plan = one_table(self.db, self.policies, self.name)
            snapshot = plan.state
            if not snapshot.table.default:
                raise LifecycleError(f"{self.name}: has no default partition, so there is nothing to rescue.")
            if why := snapshot.default_rows.unreadable or snapshot.cannot_create:
                raise LifecycleError(f"{self.name}: cannot be rescued: {why}")
            try:
                self._pass(survey, plan)
                break
            except Stale:
                if not passes_left:
                    raise
        return one_table(self.db, self.policies, self.name)[1]

    def _pass(self, survey: Survey, plan: Plan) -> None:
        snapshot, found = plan.state, survey.blueprints[plan.oid]
        counts = _occupied(self.db, plan)
        due = [(step.partition.lower, step.partition.upper) for step in plan.steps if step.action == "create"]
        periods = sorted({*counts, *due}, key=lambda p: (p not in counts, not p[0] <= plan.now < p[1], p[0]))
        taken = survey.taken - {step.partition.name for step in plan.steps if step.action == "create"}
        steps = [
            Step("create", partition, _reason(counts.get(period, 0)), plan.now, moves=counts.get(period, 0))
            for period, partition in zip(periods, new_partitions(plan.policy, snapshot, periods, taken), strict=True)
        ]
        total, most = self.moved + sum(counts.values()), moving.locked_rows(snapshot.table)
        largest = max(steps, key=lambda step: step.moves, default=None)
        staying = snapshot.default_rows.count - sum(counts.values())
        if largest and largest.moves > most >= staying and relabelling.can_relabel(plan, found):
            steps.sort(key=lambda step: (not step.moves, step is largest))  # The other rows must leave first.
        else:
            largest = None
        for step in steps:
            self.on_progress(self.moved, total)
            if step is largest:
                persist(
                    partial(self._relabel, survey, plan, step, staying), plan.policy.retry_for.seconds, self.db.stop
                )
                snapshot.table.default = None
            elif not snapshot.table.default:  # It is another table now.
                self._pass(*one_table(self.db, self.policies, self.name))
                return
            else:
                self._copy(Creation(plan, step, found))
            self.moved += step.moves
            self.partitions += 1
        self.on_progress(self.moved, total)
        if counts and snapshot.table.default:
            with suppress(Rejected):  # Gives the space back, so that later runs need not scan it.
                self.db.alone(f"VACUUM (SKIP_LOCKED) {ident(snapshot.table.default.name)}")

    def _copy(self, creation: Creation) -> None:
        plan, step, table = creation.plan, creation.step, creation.plan.state.table
        seconds = plan.policy.retry_for.seconds
        must_scan = has_large_default(plan.state) and not can_fence(plan.state)
        if not must_scan and (creation.sweeps or step.moves <= moving.locked_rows(table)):
            self._warn(creation, timedelta(microseconds=0.2 * step.moves * len(table.outgoing)), "check foreign keys")
            try:
                persist(partial(create, self.db, [creation]), seconds, self.db.stop)
                return
            except Busy as refusal:
                if ROWS_IN_USE not in str(refusal):
                    raise
        cost = 4 * step.moves * (1 + table.index_cost + 2 * len(table.incoming)) + plan.state.default_rows.bytes / 300
        self._warn(creation, timedelta(microseconds=cost) + _UNNOTICED, "move its rows, which here needs a lock")
        persist(partial(create, self.db, [replace(creation, may_pause=True)]), seconds, self.db.stop)

    def _warn(self, creation: Creation, pause: timedelta, purpose: str) -> None:
        if pause >= _UNNOTICED:
            name = creation.step.partition.name.name
            self.announce(f"{self.name}: for {name}, expect writers to pause about {text.span(pause)} to {purpose}.")

    def _relabel(self, survey: Survey, plan: Plan, step: Step, staying: int) -> None:
        table, found, new = plan.state.table, survey.blueprints[plan.oid], step.partition
        assert table.default
        fence = Fence(table, table.default, found.file, step.values, keeps_range=True, expects_none=not staying)
        put_up(self.db, plan.policy, fence, found.fences)
        indexes = blueprint.indexes(self.db, [table.default.oid])[table.default.oid]
        script = relabelling.relabel(plan, step, found, fence, indexes)
        sql = [*fence.put_up([]), *fence.validate(), *script.statements]
        reason = f"{step.reason}, by relabelling it"
        entry = Entry("create", reason, new.name.name, new.lower, new.upper, sql, detail={"rows_moved": step.moves})
        history = recorder(plan)
        after = [history.statement(entry), memory.track(plan.memory.id, [new], "attached")]
        transact(self.db, table, plan.policy, script, after=after)
        history.log(entry)


def _reason(rows: int) -> str:
    return f"rescues {text.plural(rows, 'row')} from the default partition" if rows else "was due during a rescue"


def _occupied(db: Database, plan: Plan) -> dict[Range, int]:
    """The rows in each period up to the end of `ahead`. Rows dated later stay where they are."""
    snapshot, policy, rows = plan.state, plan.policy, plan.state.default_rows
    if not rows.count or not rows.oldest or not rows.newest:
        return {}
    grid = grid_for(policy, snapshot)
    dawn, last = (grid.next(snapshot.key.earliest), min(rows.newest, policy.lead.after(plan.now, policy.timezone)))
    spans = [(max(rows.oldest, dawn), last)] if last >= max(rows.oldest, dawn) else []
    # One row from 1970 must not mean counting every hour since. Narrow down to where rows are.
    while sum((b - a for a, b in spans), timedelta()) / policy.interval.typical > 2 * MOST_PARTITIONS:
        if len(spans) > MOST_PARTITIONS:
            raise LifecycleError(f"{plan.name}: its rows need over {MOST_PARTITIONS:,} partitions. Widen the interval.")
        parts, width = max(MOST_PARTITIONS // len(spans), 2), policy.interval.typical
        cuts = [sorted({grid.floor(a + (b - a) * n / parts) for n in range(parts)} | {grid.next(b)}) for a, b in spans]
        found = defaults.count_periods(db, snapshot, [pair for edges in cuts for pair in pairwise(edges)])
        spans = [(a, max(a, min(b - width / 2, last))) for a, b in found]
    periods = sorted({period for a, b in spans for period in uncovered(snapshot, grid, a, b)})
    lower, upper = next(gaps(snapshot.partitions), (dawn, dawn))
    if rows.oldest < dawn and lower == BEGINNING:  # Zeros and other stand-ins for a time share one partition.
        periods.insert(0, (BEGINNING, min(upper, dawn)))
    return defaults.count_periods(db, snapshot, periods) if periods else {}
