"""Shares jobs among a few connections: creation first, and no table waits for another's locks."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from threading import Condition, Event, Thread

from scheduler.db.connection import Database
from scheduler.engine.job import Job
from scheduler.errors import Silent, Stopped, Unreachable
from scheduler.model.step import Lane

_CONNECTIONS = 2
_FAR = 0.003
"""A server this many seconds away gets twice the connections, since each mostly waits."""
_MOST_RECONNECTS = 3
_READING = "reading a large default partition"


@dataclass(frozen=True)
class Control:
    """How a caller follows work that is under way, and cuts it short."""

    stop: Event = field(default_factory=Event)
    """Ends the work after the phase that is running."""
    hurry: Event = field(default_factory=Event)
    """Ends the retries early, because another run is due."""
    on_progress: Callable[[str, int, int], None] = lambda what, done, total: None
    """Is told of a database's steps, and of the rows of an archive."""
    spare_time: float = 0.2
    """No optional step begins once they have taken this many seconds."""
    analyze_for: float = 10
    """Seconds that one ANALYZE may take."""


class _Urgency(IntEnum):
    CURRENT_PERIOD = 0
    CREATION = 1
    OTHER = 2
    OPTIONAL = 3


def _urgency(job: Job) -> _Urgency:
    if not job.steps:
        return _Urgency.OTHER
    step = job.steps[0]
    if step.lane is not Lane.CREATION:
        return _Urgency.OPTIONAL if step.optional else _Urgency.OTHER
    current = step.partition and step.partition.lower <= job.plan.now < step.partition.upper
    return _Urgency.CURRENT_PERIOD if current else _Urgency.CREATION


def _slow_work(job: Job) -> set[str]:
    """One of each kind runs at a time, with a connection of its own."""
    kinds = {str(step.action) for step in job.steps if step.slow}
    return kinds | {_READING} if job.plan.observed.default_rows.deferred else kinds


def _slow_next(job: Job) -> str | None:
    if job.outdated:
        return _READING if job.plan.observed.default_rows.deferred else None
    return str(job.steps[0].action) if job.steps[0].slow or job.steps[0].optional else None


class Dispatcher:
    def __init__(self, db: Database, jobs: Sequence[Job], control: Control) -> None:
        self._db, self._control = db, control
        self._total = sum(len(job.steps) for job in jobs)
        self._spare_until: float | None = None
        self._open = {job.plan.oid: job for job in jobs if not job.finished}
        self._order = count()
        self._taken = 0
        self._ready: list[tuple[int, int, Job]] = []
        self._waiting: list[tuple[float, int, Job]] = []
        self._running: Counter[str | None] = Counter()
        self._changed = Condition()
        self._error: BaseException | None = None
        self._referrers = self._referrers_first()
        for job in self._open.values():
            self._queue(job)

    def run(self) -> None:
        others = [self._db.another() for _ in range(self._connections() - 1)]
        threads = [Thread(target=self._work, args=(db,)) for db in others]
        for thread in threads:
            thread.start()
        self._work(self._db)
        for thread, db in zip(threads, others, strict=True):
            thread.join()
            db.close()
        if self._error:
            raise self._error

    def _connections(self) -> int:
        if len(self._open) <= _CONNECTIONS:
            return len(self._open)
        began = time.monotonic()
        self._db.send(["SELECT"])
        usual = 2 * _CONNECTIONS if time.monotonic() - began > _FAR else _CONNECTIONS
        slow = {kind for job in self._open.values() for kind in _slow_work(job)}
        return min(usual + len(slow), len(self._open))

    def _referrers_first(self) -> dict[int, set[int]]:
        """For each table, those that must expire before it. A cycle is cut where it closes."""
        before: dict[int, set[int]] = {}

        def visit(oid: int, path: set[int]) -> None:
            if oid not in before:
                referrers = {key.referrer.oid for key in self._open[oid].plan.observed.table.incoming}
                before[oid] = (referrers & self._open.keys()) - path - {oid}
                for referrer in before[oid]:
                    visit(referrer, path | {oid})

        for oid in self._open:
            visit(oid, set())
        return before

    def _queue(self, job: Job) -> None:
        heapq.heappush(self._waiting, (job.not_before, next(self._order), job))

    def _pick(self) -> tuple[Job, str | None] | None:
        with self._changed:
            while self._open and not self._error and not self._db.stop.is_set():
                now = time.monotonic()
                while self._waiting and self._waiting[0][0] <= now:
                    _, order, job = heapq.heappop(self._waiting)
                    # Among equals the latest goes first, so a table stays with the connection that has it cached.
                    heapq.heappush(self._ready, (_urgency(job), -order if job.done else order, job))
                if not self._ready:
                    self._changed.wait(min(self._waiting[0][0] - now, 0.2) if self._waiting else 0.2)
                    continue
                urgency, _, job = heapq.heappop(self._ready)
                if urgency == _Urgency.OPTIONAL and not self._has_spare_time(now):
                    job.skip_optional()
                    self._put_back(job)
                    continue
                slow = _slow_next(job)
                expiring = bool(job.steps) and job.steps[0].lane is Lane.EXPIRY
                referred = expiring and not self._referrers[job.plan.oid].isdisjoint(self._open)
                if referred or (slow and self._running[slow]):
                    job.not_before = now + (0.01 if urgency == _Urgency.OPTIONAL else 0.1)
                    self._queue(job)
                    continue
                self._running[slow] += 1
                return job, slow
        return None

    def _has_spare_time(self, now: float) -> bool:
        self._spare_until = self._spare_until or now + self._control.spare_time
        return now <= self._spare_until

    def _put_back(self, job: Job) -> None:
        if job.finished:
            del self._open[job.plan.oid]
        else:
            self._queue(job)
        if not self._open:
            self._changed.notify_all()

    def _work(self, db: Database) -> None:
        lost, db.on_progress = 0, self._control.on_progress
        try:
            while picked := self._pick():
                job, slow = picked
                before = len(job.done)
                try:
                    job.advance(db, patient=not self._control.hurry.is_set())
                    lost = 0
                except Unreachable as problem:
                    lost += 1
                    if lost > _MOST_RECONNECTS or isinstance(problem, Silent):
                        raise
                    db.stop.wait(0.3 * lost)
                with self._changed:
                    self._running[slow] -= 1
                    self._taken += len(job.done) - before
                    self._put_back(job)
                self._control.on_progress(self._db.label, self._taken, max(self._total, self._taken))
            if self._open and not self._error:
                raise Stopped
        except BaseException as error:
            with self._changed:
                self._error = self._error or error
                self._changed.notify_all()
