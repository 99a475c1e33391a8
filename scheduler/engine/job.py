"""One table's steps: what to try next, and what to make of each refusal. This is the one retry loop."""

import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import islice

from scheduler.db import blockers
from scheduler.db.connection import Database
from scheduler.engine import batching, setbacks, transaction
from scheduler.engine.attempt import Attempt
from scheduler.engine.execute import execute
from scheduler.engine.patience import Patience
from scheduler.errors import (
    Busy,
    LifecycleError,
    OldSnapshot,
    RowsInUse,
    Stale,
    Stopped,
    TooSlow,
    Unreachable,
    as_known,
)
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.phase import Lock, Mode, Outcome
from scheduler.model.plan import TablePlan
from scheduler.model.step import Approval, Setback, Step, Wait, is_approved

_MOST_FAILURES = 10
_MOST_REPLANS = 4
_MOST_FOLLOW_UPS = 4
"""Late rows may keep arriving, and a run must end all the same."""
_MOST_SLOW_TRIES = 6
_CLEANUP_TRIES = 5
_TRIES_BEFORE_CROWDED = 3


def _turns(step: Step) -> list[tuple[Setback, ...]]:
    return [way.after for way in step.ways]


@dataclass
class Job:
    plan: TablePlan
    plan_again: Callable[[Database, TablePlan], TablePlan] | None
    """None where only this plan may run. Then a stale step ends it."""
    wanted: Callable[[Step], bool] = lambda step: True
    approval: Approval = False
    outdated: bool = False
    """The table must be planned again before anything else."""
    steps: deque[Step] = field(default_factory=deque)
    findings: list[Finding] = field(default_factory=list)
    done: dict[str, Step] = field(default_factory=dict)
    needless: set[str] = field(default_factory=set)
    """Those of `done` that found their work done by an earlier run."""
    missed: list[tuple[Step, Outcome]] = field(default_factory=list)
    rows_moved: int = 0
    retries: int = 0
    not_before: float = 0

    def __post_init__(self) -> None:
        self._patience = Patience(self.plan.policy.retry_for.seconds)
        self._attempts: dict[str, Attempt] = {}
        self._given_up: set[str] = set()
        self._replans: Counter[str] = Counter()
        self._lasting: dict[tuple[Setback, ...], Setback] = {}
        self._first_holders: frozenset[tuple[str, str]] = frozenset()
        self._failures = 0
        self._follow_up, self._follow_ups = False, 0
        self._load()

    @property
    def finished(self) -> bool:
        return not (self.steps or self.outdated)

    def advance(self, db: Database, patient: bool = True) -> None:
        """Takes the next step, or a few quick ones. Only a lost connection or a stop is raised."""
        batch: list[Attempt] = []
        try:
            if self.outdated:
                self._plan_again(db)
            elif self._window_has_closed():
                self.outdated = True
            else:
                batch = self._next_batch()
                self._take(db, batch)
        except (Unreachable, Stopped):
            self.outdated = True
            raise
        except Exception as problem:  # One table's trouble must not keep the others from their partitions.
            known = as_known(problem)
            if batch:
                self._refused(db, batch, known, patient)
            else:
                self._end(Finding(FindingKind.FAILED, f"could not be planned again: {known}"))
        if not self.steps and self._follow_up and self._follow_ups < _MOST_FOLLOW_UPS:
            self.outdated, self._follow_up = True, False
            self._follow_ups += 1

    def skip_optional(self) -> None:
        self.steps = deque(step for step in self.steps if not step.optional)

    def _load(self) -> None:
        ready = (step for step in self.plan.steps if step.waits in (None, Wait.LOCK) and self.wanted(step))
        self.steps = deque(step for step in ready if not self._given_up or step.id not in self._given_up)
        self._leave_out_followers()
        self._planned = time.monotonic()
        self._batch = batching.first_size(self.plan) if self.steps else 1

    def _leave_out_followers(self) -> None:
        """Those whose earlier step will not be taken."""
        if any(step.follows for step in self.steps):
            taken = {None, *self.done, *(step.id for step in self.steps)}
            self.steps = deque(step for step in self.steps if step.follows in taken)

    def _put_last(self, step: Step, whole_lane: bool) -> None:
        """With the steps that must come after it."""

        def goes_with_it(other: Step) -> bool:
            return other.label == step.label or other.follows == step.id or (whole_lane and other.lane is step.lane)

        self.steps = deque(sorted(self.steps, key=goes_with_it))

    def _plan_again(self, db: Database) -> None:
        if not self.plan_again:
            self._end(Finding(FindingKind.PLAN_CHANGED, "the rest of the plan no longer holds, and was not run."))
            return
        for attempt in self._attempts.values():
            self._clean_up(db, attempt)
        noticed = [finding for finding in self.plan.findings if finding.event]  # No later plan has these.
        self.plan, self.outdated = self.plan_again(db, self.plan), False
        self.findings += [finding for finding in noticed if finding not in self.plan.findings]
        self._load()

    def _end(self, finding: Finding) -> None:
        self.findings.append(finding)
        self.steps.clear()
        self.outdated = False

    def _window_has_closed(self) -> bool:
        window, now = self.plan.window, self.plan.now + timedelta(seconds=time.monotonic() - self._planned)
        return bool(window and self.steps[0].needs_window and not window.is_open(now, self.plan.policy.timezone))

    def _attempt(self, step: Step) -> Attempt:
        """What a step has been through outlasts a new plan, as long as it has the same ways."""
        attempt = self._attempts.get(step.id)
        if attempt and (attempt.step is step or (_turns(attempt.step) == _turns(step) and not step.needs)):
            attempt.step = step
            return attempt
        attempt = self._attempts[step.id] = Attempt(step, is_approved(step, self.approval))
        for number, way in enumerate(step.ways) if self._lasting else ():
            if way.after in self._lasting:
                attempt.fall_back(number, self._lasting[way.after])
        return attempt

    def _next_batch(self) -> list[Attempt]:
        batch = [self._attempt(self.steps[0])]
        for step in islice(self.steps, 1, self._batch) if self.steps[0].waits is None and batch[0].shares else ():
            if step.action != batch[0].step.action or not (attempt := self._attempt(step)).shares:
                break
            batch.append(attempt)
        return batch

    def _take(self, db: Database, batch: list[Attempt]) -> None:
        first, held = batch[0], 0.0
        if first.step.waits:
            self.outdated = True
            table, refusal = self.plan.observed.table, Busy("some partitions could not be measured for the brake")
            raise blockers.explained(db, table, [Lock(table.relation, Mode.EXCLUSIVE, None)], refusal)
        guards = transaction.guards(self.plan, [attempt.step for attempt in batch])
        while not first.finished:
            if db.stop.is_set():
                self._clean_up(db, first)
                raise Stopped
            committed = execute(db, self.plan, [attempt.next_phase() for attempt in batch], guards)
            held, self.rows_moved = committed.held, self.rows_moved + committed.rows_moved
            if committed.needless and first.step.id not in self.done:
                self.needless.add(first.step.id)
            else:
                self.needless.discard(first.step.id)
            for attempt in batch:
                attempt.phases_done += 1
        for attempt in batch:
            step_id = self.steps.popleft().id
            self.done[step_id] = self._attempts.pop(step_id).step
            if attempt.way.shortfall:
                message = f"{attempt.step.label} {attempt.way.shortfall} The cause: {attempt.cause.rstrip('.')}."
                self.findings.append(Finding(FindingKind.FAILED, message))
            self._follow_up |= attempt.step.leads_on and self.plan_again is not None
        self._patience.progress()
        if self.steps and self.steps[0].action != first.step.action:
            self._batch = batching.first_size(self.plan)
        else:
            self._batch = batching.next_size(self.plan, len(batch), held, 4 * self._batch)

    def _refused(self, db: Database, batch: list[Attempt], problem: LifecycleError, patient: bool) -> None:
        """A batch that fails is tried again one step at a time."""
        attempt, step, self._batch = batch[0], batch[0].step, 1
        if step.optional and not isinstance(problem, Stale):
            self._give_up(db, attempt, problem, whole_lane=False)
            return
        if len(batch) > 1 and not isinstance(problem, Busy | Stale):
            return
        found = self._setbacks(problem)
        attempt.setbacks.update(found)
        if fallback := attempt.fallback(found):
            self._clean_up(db, attempt)
            attempt.fall_back(*fallback)
            attempt.cause = str(problem)
            if attempt.way.lasting:
                self._lasting[attempt.way.after] = fallback[1]
        elif attempt.extend():
            return
        elif isinstance(problem, Busy | TooSlow):
            self._wait(db, attempt, problem, patient)
        elif isinstance(problem, Stale) and self.plan_again and self._replans[step.id] < _MOST_REPLANS:
            self.not_before = time.monotonic() + 0.1 * self._replans[step.id]
            self._replans[step.id] += 1
            self.outdated = True
        elif isinstance(problem, Stale) and not self.plan_again:
            self._clean_up(db, attempt)
            self._end(Finding(FindingKind.PLAN_CHANGED, f"the rest of the plan was not run, because {problem}."))
        else:
            self._fail(db, attempt, problem)

    def _setbacks(self, problem: LifecycleError) -> list[Setback]:
        found = setbacks.kinds_of(problem)
        if isinstance(problem, Busy) and problem.holders:
            if not self._patience.tries:
                self._first_holders = problem.holders
            elif self._patience.tries >= _TRIES_BEFORE_CROWDED and problem.holders.isdisjoint(self._first_holders):
                found.append(Setback.CROWDED)  # The blockers keep changing, so waiting for them to end is no use.
        return found

    def _wait(self, db: Database, attempt: Attempt, refusal: Busy | TooSlow, patient: bool) -> None:
        step, slow = attempt.step, isinstance(refusal, TooSlow)
        self.retries += 1
        pause = self._patience.next_pause() if patient else None
        if slow and attempt.setbacks[Setback.SLOW] >= _MOST_SLOW_TRIES:
            self._fail(db, attempt, refusal)
        elif slow:
            # These tries are counted rather than timed. There may be more to move than was planned for.
            self.not_before = time.monotonic() + (pause or 0.1)
            self.outdated |= bool(step.moves and not attempt.phases_done and self.plan_again)
        elif pause is None:
            self._give_up(db, attempt, refusal, whole_lane=not isinstance(refusal, OldSnapshot | RowsInUse))
        else:
            self.not_before = time.monotonic() + pause
            # A statement that stands alone may have been left half done, which the next plan finishes.
            self.outdated |= setbacks.may_be_half_done(attempt)
            if setbacks.lets_others_try(step, refusal):
                self._put_last(step, whole_lane=setbacks.is_at_before_expire(attempt))

    def _fail(self, db: Database, attempt: Attempt, problem: LifecycleError) -> None:
        """The other partitions are still tried, unless the cause is likely to be the same for each."""
        if not setbacks.concerns_one_partition(problem):
            self._failures += 1
        self._patience.progress()
        self._give_up(db, attempt, problem, whole_lane=self._failures >= _MOST_FAILURES)

    def _give_up(self, db: Database, attempt: Attempt, problem: LifecycleError, whole_lane: bool) -> None:
        step, uncalled = attempt.step, setbacks.is_at_before_expire(attempt)
        whole_lane |= uncalled
        lane = (other for other in self.steps if other.lane is step.lane and other.optional == step.optional)
        waiting = [other for other in lane if whole_lane or (other.label, other.item) == (step.label, step.item)]
        self._given_up |= {other.id for other in waiting}
        self.steps = deque(other for other in self.steps if other.id not in self._given_up)
        self._leave_out_followers()
        for other in waiting:
            if begun := self._attempts.pop(other.id, None):
                self._clean_up(db, begun, even_if_not_begun=other.optional and not isinstance(problem, Busy))
        if step.optional and isinstance(problem, Busy):
            return
        others = len({other.label for other in waiting}) - 1
        self.findings += setbacks.report(db, self.plan, attempt, others, problem, uncalled)
        self.missed += [(other, setbacks.outcome_of(problem)) for other in waiting]

    def _clean_up(self, db: Database, attempt: Attempt, even_if_not_begun: bool = False) -> None:
        """What cannot be taken away now does no harm, and the next plan tidies it."""
        begun, attempt.phases_done = attempt.phases_done, 0
        # Each cleanup checks by itself what it takes away, and the table's fingerprint may be why it is needed.
        unbound = replace(self.plan, expects=())
        for cleanup in attempt.way.cleanup if begun or even_if_not_begun else ():
            for _ in range(_CLEANUP_TRIES):
                with suppress(LifecycleError):
                    try:
                        execute(db, unbound, [cleanup], ())
                    except (Busy, TooSlow):
                        continue
                break
