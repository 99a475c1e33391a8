"""One table's steps in one run: what to do next, and what to make of each refusal."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import islice, takewhile

from scheduler.errors import Busy, LifecycleError, Rejected, Stale, Stopped, TooSlow, Unreachable
from scheduler.maintenance import batching, removal, sealing, setbacks
from scheduler.maintenance.compression import compress
from scheduler.maintenance.creation import create, create_with_citus
from scheduler.maintenance.retry import Patience
from scheduler.maintenance.scripts import by_citus, creation_of
from scheduler.maintenance.survey import Survey
from scheduler.maintenance.transaction import Blocked, blocked, recorder
from scheduler.planning.plan import DESTROYS, REMOVALS, Finding, Plan, Step
from scheduler.postgres import removing
from scheduler.postgres.connection import Database

_MOST_FAILURES = 10
_MOST_REPLANS = 4


@dataclass
class Job:
    survey: Survey
    plan: Plan
    wanted: Callable[[Step], bool]
    look_again: Callable[[Database, Plan], tuple[Survey, Plan]]
    steps: deque[Step] = field(default_factory=deque)
    findings: list[Finding] = field(default_factory=list)
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)
    done: list[Step] = field(default_factory=list)
    missed: list[tuple[Step, str]] = field(default_factory=list)
    """Steps that were given up, each with its outcome."""
    freed: int = 0
    retries: int = 0
    not_before: float = 0
    outdated: bool = False
    """The table must be planned again before anything else."""

    def __post_init__(self) -> None:
        self._patience = Patience(self.plan.policy.retry_for.seconds)
        self._given_up: set[tuple[str, object]] = set()
        self._replans: Counter[tuple[str, object]] = Counter()
        self._archives: dict[int, str] = {}
        self._first_holders: set[tuple[str, str]] = set()
        self._batch = batching.first_size(self.plan) if self.plan.steps else 1
        self._failures = 0
        self._follow_up = self._concurrently = self._citus_failed = False
        self._load()

    @property
    def finished(self) -> bool:
        return not (self.steps or self.outdated)

    def _load(self) -> None:
        steps = (step for step in self.plan.steps if step.waits in ("", "lock") and self.wanted(step))
        self.steps = deque(step for step in steps if _identity(step) not in self._given_up)
        self._planned = time.monotonic()

    def advance(self, db: Database, patient: bool = True) -> None:
        """Takes the next step, or a few quick ones. Only a lost connection or a stop is raised."""
        steps: list[Step] = []
        try:
            if self.outdated:
                self.survey, self.plan = self.look_again(db, self.plan)
                self.outdated = False
                self._load()
            if self.steps and self._window_has_closed():
                self.outdated = True
            elif self.steps:
                steps = self._next_batch()
                self._succeeded(steps, self._take(db, steps))
        except (Unreachable, Stopped):
            self.outdated = True
            raise
        except LifecycleError as problem:
            if steps:
                self._refused(db, steps, problem, patient)
            else:
                self.findings.append(Finding("failed", f"could not be planned again: {problem}"))
                self.steps.clear()
                self.outdated = False
        if not self.steps and self._follow_up:
            self.outdated, self._follow_up = True, False

    def _window_has_closed(self) -> bool:
        window, now = (self.plan.policy.window, self.plan.now + timedelta(seconds=time.monotonic() - self._planned))
        return bool(window and self.steps[0].needs_window and not window.is_open(now, self.plan.policy.timezone))

    def _next_batch(self) -> list[Step]:
        first = self.steps[0]
        alike = takewhile(lambda step: step.action == first.action and self._is_quick(step), self.steps)
        return list(islice(alike, self._batch)) or [first]

    def _is_quick(self, step: Step) -> bool:
        plan, table = self.plan, self.plan.state.table
        if table.sharded:
            return False
        if step.action == "create":
            return not (step.moves or creation_of(self.survey, plan, step).fence or self._uses_citus(step))
        simple = not (self._concurrently or plan.policy.archive or table.incoming or step.finishes)
        return simple and step.action in REMOVALS and step.partition.kind == "table"

    def _uses_citus(self, step: Step) -> bool:
        return not self._citus_failed and by_citus(self.survey, self.plan, step)

    def _take(self, db: Database, steps: list[Step]) -> float:
        """Returns the seconds for which it kept writers waiting."""
        first, plan, table = steps[0], self.plan, self.plan.state.table
        if first.waits:
            self.outdated = True
            refusal = Busy("some partitions could not be measured for the brake")
            raise blocked(db, table, removing.removal(plan, first), refusal)
        if first.action == "create":
            return self._create(db, steps)
        if first.action == "archive":
            from scheduler.maintenance.archive import archive  # fsspec and zstandard are slow to import.

            self._archives[first.partition.oid] = archive(db, plan, first)
        elif first.action == "columnar":
            compress(db, plan, first, self.survey.blueprints[table.oid])
        elif first.action == "unseal":
            sealing.unseal(db, plan, first)
        elif self._concurrently and removal.can_detach_concurrently(plan, first):
            self._follow_up = True
            removal.detach_concurrently(db, plan, first)
            steps[0] = replace(first, action="detach")
        else:
            step = removal.lighter_first(plan, first) or first
            archive_url = (
                self._archives[first.partition.oid] if step.action in DESTROYS and plan.policy.archive else None
            )
            held = removal.remove(db, plan, [step, *steps[1:]], archive_url)
            self._follow_up |= first.finishes or step is not first
            steps[0] = step
            return held
        return 0

    def _create(self, db: Database, steps: list[Step]) -> float:
        creations, table = ([creation_of(self.survey, self.plan, step) for step in steps], self.plan.state.table)
        if self._uses_citus(steps[0]):
            if create_with_citus(db, creations[0]):
                return 0
            self._citus_failed = True
        held = create(db, creations)
        return held if table.default or table.outgoing or table.incoming else 0

    def _succeeded(self, steps: list[Step], held: float) -> None:
        for step in steps:
            self.steps.popleft()
            self.outcomes[step.action, "done"] += 1
            self.freed += size.bytes if step.action in DESTROYS and (size := self.plan.size_of(step)) else 0
        self.done += steps
        self._patience.progress()
        if self.steps and self.steps[0].action != steps[0].action:
            self._batch = batching.first_size(self.plan)
        else:
            self._batch = batching.next_size(self.plan, len(steps), held, 4 * self._batch)

    def _refused(self, db: Database, steps: list[Step], problem: LifecycleError, patient: bool) -> None:
        """A batch that fails is tried again one step at a time."""
        step, self._batch = steps[0], 1
        if isinstance(problem, Busy | TooSlow):
            self._busy(db, step, problem, patient)
        elif isinstance(problem, Stale) and self._replans[_identity(step)] < _MOST_REPLANS:
            self.not_before = time.monotonic() + 0.1 * self._replans[_identity(step)]
            self._replans[_identity(step)] += 1
            self.outdated = True
        elif len(steps) == 1:
            self._fail(db, step, problem)

    def _busy(self, db: Database, step: Step, refusal: Busy | TooSlow, patient: bool) -> None:
        self.retries += 1
        holders, tries = refusal.holders if isinstance(refusal, Blocked) else set(), self._patience.tries
        if not tries:
            self._first_holders = holders
        elif step.action in REMOVALS and tries >= 3 and holders and holders.isdisjoint(self._first_holders):
            self._concurrently = True  # Those in the way come and go, but the parent is never free.
        if self._concurrently and not isinstance(refusal, Blocked):
            self.outdated = True  # A concurrent detach may have been left pending.
        if patient and (pause := self._patience.pause_after(refusal)) is not None:
            self.not_before = time.monotonic() + pause
            if step.action != "create":  # Perhaps only this partition is in use, so let the next one try.
                self.steps.rotate(-sum(other.partition == step.partition for other in islice(self.steps, 2)))
        elif isinstance(refusal, TooSlow):
            self._fail(db, step, refusal)
        else:
            self._give_up(db, step, refusal, whole_phase=True)

    def _fail(self, db: Database, step: Step, problem: LifecycleError) -> None:
        """The other partitions are still tried, unless the cause is likely to be the same for each."""
        self._failures += not setbacks.concerns_one_partition(problem)
        self._patience.progress()
        self._give_up(db, step, problem, whole_phase=self._failures >= _MOST_FAILURES)

    def _give_up(self, db: Database, step: Step, problem: LifecycleError, whole_phase: bool) -> None:
        creating = step.action == "create"
        phase = [other for other in self.steps if (other.action == "create") == creating]
        waiting = [other for other in phase if whole_phase or other.partition == step.partition]
        self._given_up |= set(map(_identity, waiting))
        self.steps = deque(other for other in self.steps if _identity(other) not in self._given_up)
        others = len({other.partition.name for other in waiting}) - 1
        finding, entry = setbacks.describe(self.plan, step, others, problem)
        self.findings.append(finding)
        self.missed += [(other, finding.kind) for other in waiting]
        self.outcomes[step.action, finding.kind] += 1
        try:
            if entry:
                recorder(self.plan).write(db, entry)
        except Rejected as refusal:
            self.findings.append(Finding("failed", f"the history could not be written: {refusal}"))


def _identity(step: Step) -> tuple[str, object]:
    return step.action, step.partition.oid or step.partition.lower
