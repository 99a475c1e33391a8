"""One table's steps in one run: what to do next, and what to make of each refusal."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice, takewhile

from scheduler.errors import Busy, LifecycleError, Rejected, Stale, Stopped, TooSlow, Unreachable
from scheduler.ledger.history import Entry
from scheduler.maintenance import removal, sealing
from scheduler.maintenance.compression import compress
from scheduler.maintenance.creation import create
from scheduler.maintenance.retry import Patience
from scheduler.maintenance.scripts import by_citus, creation_of
from scheduler.maintenance.survey import Survey
from scheduler.maintenance.transaction import Blocked, blocked, recorder
from scheduler.planning.plan import REMOVALS, Finding, Plan, Step
from scheduler.postgres import removing
from scheduler.postgres.connection import Database

HOLD_TARGET = 0.015
"""Seconds for which a batch of steps aims to keep writers waiting."""
_MOST_FAILURES = 10
_MOST_REPLANS = 4
_ABOUT_ONE_PARTITION = ("23503", "2BP01")
_PARTICIPLES = {"create": "created", "drop": "dropped", "columnar": "compressed", "archive": "archived"}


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
    freed: int = 0
    retries: int = 0
    not_before: float = 0
    outdated: bool = False
    """The table must be planned again before anything else."""

    def __post_init__(self) -> None:
        self.patience = Patience(self.plan.policy.retry_for.seconds)
        self._given_up: set[tuple[str, object]] = set()
        self._archives: dict[int, str] = {}
        self._first_holders: set[tuple[str, str]] = set()
        self._batch = self._first_batch() if self.plan.steps else 1
        self._stale: Counter[tuple[str, object]] = Counter()
        self._failures = 0
        self._follow_up = self._concurrently = self._citus_failed = False
        self._load()

    @property
    def finished(self) -> bool:
        return not (self.steps or self.outdated)

    def _load(self) -> None:
        steps = (step for step in self.plan.steps if step.waits in ("", "lock") and self.wanted(step))
        self.steps = deque(step for step in steps if _identity(step) not in self._given_up)

    def _first_batch(self) -> int:
        """A cautious guess. Each batch's time under lock then corrects it."""
        snapshot = self.plan.state
        cost = 0.0004 * (2 + snapshot.table.indexes) + snapshot.default_rows.bytes * 2e-9
        if (
            snapshot.table.default
            or snapshot.table.outgoing
            or snapshot.table.incoming
            or self.plan.policy.grace
        ):
            cost += 0.001 + 5e-6 * len(snapshot.partitions)
        return max(int(HOLD_TARGET / cost), 1)

    def advance(self, db: Database, patient: bool = True) -> None:
        """Takes the next step, or a few quick ones. Only a lost connection or a stop is raised."""
        steps: list[Step] = []
        try:
            if self.outdated:
                self.survey, self.plan = self.look_again(db, self.plan)
                self.outdated = False
                self._load()
            if self.steps:
                steps = self._next_batch()
                self._succeeded(steps, self._take(db, steps))
        except (Unreachable, Stopped):
            self.outdated = True
            raise
        except LifecycleError as problem:
            if not steps:
                self.findings.append(Finding("failed", f"could not be planned again: {problem}"))
                self.steps.clear()
                self.outdated = False
            else:
                self._refused(db, steps, problem, patient)
        if not self.steps and self._follow_up:
            self.outdated, self._follow_up = True, False

    def _next_batch(self) -> list[Step]:
        first, table = self.steps[0], self.plan.state.table
        if not self._shares(first):
            return [first]
        split = self.plan.policy.subpartition
        # Each table, index and constraint takes a slot in the server's shared lock table.
        room = max(400 // ((6 + 2 * table.indexes) * (1 + (split.count if split else 0))), 1)
        alike = takewhile(lambda step: step.action == first.action and self._shares(step), self.steps)
        return list(islice(alike, min(self._batch, room)))

    def _shares(self, step: Step) -> bool:
        """Whether a step is quick enough to share its transaction."""
        if self.plan.state.table.sharded:
            return False
        if step.action == "create":
            creation = creation_of(self.survey, self.plan, step)
            return not (step.moves or creation.fence or self._uses_citus(step))
        attached = step.partition.oid not in self.plan.state.detached and not step.partition.pending
        simple = not (self._concurrently or self.plan.policy.archive or self.plan.state.table.incoming)
        return step.action in REMOVALS and attached and simple and step.partition.kind != "partitioned"

    def _uses_citus(self, step: Step) -> bool:
        return not self._citus_failed and by_citus(self.survey, self.plan, step)

    def _take(self, db: Database, steps: list[Step]) -> float:
        """Returns the seconds for which it kept writers waiting."""
        first, plan, table = steps[0], self.plan, self.plan.state.table
        if first.waits:
            self.outdated = True
            raise blocked(
                db, table, removing.removal(plan, first), Busy("some partitions could not be measured")
            )
        if first.action == "create":
            creations = [creation_of(self.survey, plan, step) for step in steps]
            held = create(db, creations, self._uses_citus(first), self._drop_citus)
            return held if table.default or table.outgoing or table.incoming else 0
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
            steps[0] = Step("detach", first.partition, first.reason, first.due)
        else:
            self._follow_up |= first.finishes
            copied = (
                self._archives[first.partition.oid]
                if first.action == "drop" and plan.policy.archive
                else None
            )
            return removal.remove(db, plan, steps, copied)
        return 0

    def _drop_citus(self) -> None:
        self._citus_failed = True

    def _succeeded(self, steps: list[Step], held: float) -> None:
        for step in steps:
            self.steps.popleft()
            self.outcomes[step.action, "done"] += 1
            self.freed += size.bytes if step.action == "drop" and (size := self.plan.size_of(step)) else 0
        self.done += steps
        self._batch = max(min(int(len(steps) * HOLD_TARGET / max(held, 1e-6)), 4 * self._batch, 100), 1)
        self.patience.progress()
        if steps[0].action == "create" and self.steps and self.steps[0].action != "create":
            self._batch = self._first_batch()

    def _refused(self, db: Database, steps: list[Step], problem: LifecycleError, patient: bool) -> None:
        self._batch = 1
        if isinstance(problem, Busy | TooSlow):
            self._busy(db, steps[0], problem, patient)
        elif isinstance(problem, Stale) and self._stale[_identity(steps[0])] < _MOST_REPLANS:
            self.not_before = time.monotonic() + 0.1 * self._stale[_identity(steps[0])]
            self._stale[_identity(steps[0])] += 1
            self.outdated = True
        elif len(steps) == 1:
            self._fail(db, steps[0], problem)

    def _busy(self, db: Database, step: Step, refusal: Busy | TooSlow, patient: bool) -> None:
        self.retries += 1
        holders = refusal.holders if isinstance(refusal, Blocked) else set()
        if not self.patience.tries:
            self._first_holders = holders
        elif (
            step.action in REMOVALS
            and self.patience.tries >= 3
            and holders
            and not holders & self._first_holders
        ):
            self._concurrently = True  # Those in the way come and go, but the parent is never free.
        if not isinstance(refusal, Blocked) and self._concurrently:
            self.outdated = True  # A concurrent detach may have been left pending.
        pause = self.patience.pause_after(refusal) if patient else None
        if pause is not None:
            self.not_before = time.monotonic() + pause
            if step.action != "create":  # Perhaps only this partition is in use, so let the next one try.
                self.steps.rotate(-sum(other.partition == step.partition for other in islice(self.steps, 2)))
        elif isinstance(refusal, TooSlow):
            self._fail(db, step, refusal)
        else:
            waiting = [
                other for other in self.steps if (other.action == "create") == (step.action == "create")
            ]
            step = next((other for other in self.plan.steps if other in waiting[:1] + waiting[-40:]), step)
            self._give_up(db, step, waiting, "postponed", str(refusal), "The next run tries again.")

    def _fail(self, db: Database, step: Step, problem: LifecycleError) -> None:
        state = problem.sqlstate if isinstance(problem, Rejected) else ""
        self._failures += state not in _ABOUT_ONE_PARTITION
        self.patience.progress()
        alike = (step.action == "create", self._failures >= _MOST_FAILURES or step.action == "archive")
        waiting = [
            other
            for other in self.steps
            if other.partition == step.partition or (alike[1] and (other.action == "create") == alike[0])
        ]
        self._give_up(db, step, waiting, "failed", str(problem), _advice(self.plan, step, problem, state))

    def _give_up(
        self, db: Database, step: Step, waiting: list[Step], outcome: str, cause: str, advice: str
    ) -> None:
        self._given_up |= {_identity(other) for other in waiting}
        self.steps = deque(other for other in self.steps if _identity(other) not in self._given_up)
        partition, others = step.partition, len({other.partition.name for other in waiting}) - 1
        name, cause = self.plan.label(partition.name), cause.rstrip(".")
        subject = f"{name} and {others:,} more were" if others else f"{name} was"
        self.findings.append(
            Finding(
                outcome,
                f"{subject} not {_PARTICIPLES.get(step.action, step.action + 'ed')}: {cause}. {advice}",
            )
        )
        self.outcomes[step.action, outcome] += 1
        detail = {"partitions_waiting": others + 1} if others else None
        entry = Entry(
            step.action, cause, name, partition.lower, partition.upper, outcome=outcome, detail=detail
        )
        try:
            recorder(self.plan).write(db, entry)
        except Rejected as refusal:
            self.findings.append(Finding("failed", f"the history could not be written: {refusal}"))


def _identity(step: Step) -> tuple[str, object]:
    return step.action, step.partition.oid or step.partition.lower


def _advice(plan: Plan, step: Step, problem: LifecycleError, state: str) -> str:
    if state == "2BP01":
        return "Drop or change what depends on it."
    if state == "23503":
        return "It goes once no row refers to it." if step.action in REMOVALS else "The next run tries again."
    if state == "42501" and "row-level security" in str(problem):
        return "Row security would hide rows from this role. Give it BYPASSRLS."
    if state == "42501":
        owner = plan.state.table.owner
        return f"The table's owner, {owner}, must own every partition too, and have CREATE on the schema."
    if isinstance(problem, TooSlow) and plan.state.table.incoming:
        return "Checking the foreign keys would hold up writers. Index the referring columns, or raise lock_timeout."
    return "Nothing was changed, and the next run tries again."
