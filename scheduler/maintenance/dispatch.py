"""Shares jobs among a few connections: creation first, and no table waits for another's locks."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from threading import Condition, Event, Thread

from scheduler.errors import Stopped, Unreachable
from scheduler.maintenance.job import Job
from scheduler.postgres.connection import Database

_CONNECTIONS = 2
_FAR = 0.003
"""A server this many seconds away gets twice the connections, since each mostly waits."""
_SLOW = ("archive", "columnar")
"""One of each at a time, with a connection of its own."""
_MOST_RECONNECTS = 3


def _urgency(job: Job) -> int:
    if not job.steps or job.steps[0].action != "create":
        return 2
    return 0 if job.steps[0].partition.lower <= job.plan.now < job.steps[0].partition.upper else 1


class Dispatcher:
    def __init__(self, db: Database, jobs: Sequence[Job], hurry: Event, on_progress: Callable[[int], None]) -> None:
        self._db, self._hurry, self._on_progress = db, hurry, on_progress
        self._open = {job.plan.oid: job for job in jobs if not job.finished}
        self._order = count()
        self._taken = 0
        self._ready: list[tuple[int, int, Job]] = []
        self._waiting: list[tuple[float, int, Job]] = []
        self._running: Counter[str] = Counter()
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
        slow = {step.action for job in self._open.values() for step in job.steps} & set(_SLOW)
        return min(_CONNECTIONS * (1 + (time.monotonic() - began > _FAR)) + len(slow), len(self._open))

    def _referrers_first(self) -> dict[int, set[int]]:
        """For each table, those that must expire before it. A cycle is cut where it closes."""
        before: dict[int, set[int]] = {}

        def visit(oid: int, path: set[int]) -> None:
            if oid not in before:
                referrers = {key.referrer.oid for key in self._open[oid].plan.state.table.incoming}
                before[oid] = (referrers & self._open.keys()) - path - {oid}
                for referrer in before[oid]:
                    visit(referrer, path | {oid})

        for oid in self._open:
            visit(oid, set())
        return before

    def _queue(self, job: Job) -> None:
        heapq.heappush(self._waiting, (job.not_before, next(self._order), job))

    def _pick(self) -> tuple[Job, str] | None:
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
                action = job.steps[0].action if job.steps else ""
                referred = urgency == 2 and not self._referrers[job.plan.oid].isdisjoint(self._open)
                if referred or (action in _SLOW and self._running[action]):
                    job.not_before = now + 0.1
                    self._queue(job)
                    continue
                self._running[action] += 1
                return job, action
        return None

    def _work(self, db: Database) -> None:
        lost = 0
        try:
            while picked := self._pick():
                job, action = picked
                before = len(job.done)
                try:
                    job.advance(db, patient=not self._hurry.is_set())
                    lost = 0
                except Unreachable as problem:
                    lost += 1
                    if lost > _MOST_RECONNECTS or "stopped answering" in str(problem):
                        raise
                    db.stop.wait(0.3 * lost)
                with self._changed:
                    self._running[action] -= 1
                    self._taken += len(job.done) - before
                    if job.finished:
                        del self._open[job.plan.oid]
                    else:
                        self._queue(job)
                    if not self._open:
                        self._changed.notify_all()
                self._on_progress(self._taken)
            if self._open and not self._error:
                raise Stopped
        except BaseException as error:
            with self._changed:
                self._error = self._error or error
                self._changed.notify_all()
