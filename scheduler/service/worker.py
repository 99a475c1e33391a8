"""The runs on one database, in two lanes, so that no slow or blocked expiry ever delays creation."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from threading import Event, Thread

from scheduler import logs
from scheduler.api import Control, Lifecycle, Only
from scheduler.errors import LifecycleError, Stopped, as_known
from scheduler.model.finding import OF_STEPS
from scheduler.model.results import Result
from scheduler.model.step import Wait
from scheduler.service.reporter import Reporter

_FIRST_RETRY = 3
_LONGEST_RETRY = 900
_LONGEST_RECONNECT = 30


class Lane:
    """Does its work once more after each request. Requests made meanwhile count as one."""

    def __init__(self, work: Callable[[], None], stop: Event) -> None:
        self.wanted = Event()
        self._work, self._stop = work, stop
        self.thread = Thread(target=self._loop, daemon=True)
        self.thread.start()

    def _loop(self) -> None:
        while self.wanted.wait() and not self._stop.is_set():
            self.wanted.clear()
            try:
                self._work()
            except Exception as problem:  # The next run must still happen.
                logs.error(f"a run failed unexpectedly: {problem!r}")


@dataclass
class Worker:
    lifecycle: Lifecycle
    reporter: Reporter
    run_at: Callable[[str, datetime], None]
    stop: Event = field(default_factory=Event)

    def __post_init__(self) -> None:
        (self.label,) = self.lifecycle.databases
        self._superseded = Event()
        self._unfinished: list[str] = []
        self._setbacks = {"create": 0, "expire": 0}
        self._said: dict[str, set[tuple[str, str]]] = {"create": set(), "expire": set()}
        self._creation, self._expiry = Lane(self._create, self.stop), Lane(self._expire, self.stop)
        self._reporting = Lane(lambda: self.reporter.report(self.lifecycle, Control(self.stop)), self.stop)
        self._lanes = (self._creation, self._expiry, self._reporting)

    @property
    def alive(self) -> bool:
        return all(lane.thread.is_alive() for lane in self._lanes)

    def adopt(self, lifecycle: Lifecycle) -> None:
        """A run under way stops after its current step, since the new policies may keep what it would remove."""
        before, after = ([dict(policy) for policy in one.policies.policies] for one in (self.lifecycle, lifecycle))
        self.lifecycle = lifecycle
        if before != after:
            self._superseded.set()

    def request(self) -> None:
        self._creation.wanted.set()

    def halt(self) -> None:
        self.stop.set()
        self._superseded.set()
        for lane in self._lanes:
            lane.wanted.set()

    def join(self, seconds: float) -> None:
        for lane in self._lanes:
            lane.thread.join(seconds)

    def _create(self) -> None:
        result = self._run("create", [], Only.CREATE, Control(self.stop, hurry=self._creation.wanted))
        self._unfinished = [one.plan.table for one in result.tables if one.unfinished]
        if self._unfinished:
            self._expiry.wanted.set()
        plans = (one.plan for one in result.tables if any(step.waits is Wait.WINDOW for step in one.plan.steps))
        if windows := [plan.window_opens for plan in plans if plan.window_opens]:
            self.run_at(f"window {id(self)}", min(windows) + timedelta(seconds=1))

    def _expire(self) -> None:
        self._superseded.clear()
        # A reload may have taken a table's policy away since.
        try:
            tables = self.lifecycle.with_policy(self._unfinished)
        except LifecycleError:  # The run says what is wrong with the database.
            tables = self._unfinished
        if tables and not self.stop.is_set():
            self._run("expire", tables, None, Control(self._superseded, spare_time=60, analyze_for=1800))

    def _run(self, lane: str, tables: list[str], only: Only | None, control: Control) -> Result:
        began = time.monotonic()
        try:
            result = self.lifecycle.run(*tables, only=only, control=control)
        except Exception as problem:  # Whatever it is, the last verdicts no longer hold.
            result = Result(errors=(as_known(problem),))
        if any(isinstance(error, Stopped) for error in result.errors):
            return result
        self._report(lane, result, time.monotonic() - began)
        if result.errors or any(finding.kind in OF_STEPS for finding in result.findings):
            pause = min(_FIRST_RETRY << self._setbacks[lane], _LONGEST_RECONNECT if result.errors else _LONGEST_RETRY)
            self._setbacks[lane] = min(self._setbacks[lane] + 1, 10)
            self.run_at(f"retry {lane} {id(self)}", datetime.now(UTC) + timedelta(seconds=pause))
        else:
            self._setbacks[lane] = 0
        self.reporter.results.put(result)
        self._reporting.wanted.set()
        return result

    def _report(self, lane: str, result: Result, seconds: float) -> None:
        """A step logs its own outcome. Any other finding is logged when it first appears."""
        if result.errors:
            logs.error(str(result.errors[0]), database=self.label)
            return
        found = {(finding.table, str(finding.kind)): finding for finding in result.findings}
        for key, finding in found.items():
            if finding.kind not in OF_STEPS and not any(key in said for said in self._said.values()):
                log = logs.warning if finding.attention else logs.info
                log(f"{finding.table}: {finding.message}", table=finding.table, finding=finding.kind)
        self._said[lane] = set(found)
        if lane == "create" or result.done:
            counts = {"tables": len(result.tables), "steps": len(result.done), "seconds": round(seconds, 3)}
            logs.info("run finished", database=self.label, lane=lane, **counts)
