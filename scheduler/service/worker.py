"""The runs on one database, in two lanes, so that no slow or blocked expiry ever delays creation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from threading import Event, Lock, Thread

from scheduler import logs
from scheduler.errors import LifecycleError, Stopped
from scheduler.maintenance.runner import Options, Result, findings_of, run
from scheduler.policy.model import Policy
from scheduler.policy.names import Name, Pattern
from scheduler.postgres.address import describe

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
    dsn: str
    policies: Sequence[Policy]
    on_result: Callable[["Worker", Result], None]
    run_at: Callable[[str, datetime], None]
    stop: Event = field(default_factory=Event)

    def __post_init__(self) -> None:
        self.label = describe(self.dsn)
        self.reporting = Lock()
        self._superseded = Event()
        self._unfinished: list[Pattern] = []
        self._setbacks = {"create": 0, "expire": 0}
        self._said: dict[str, set[tuple[str, str]]] = {"create": set(), "expire": set()}
        self._creation, self._expiry = Lane(self._create, self.stop), Lane(self._expire, self.stop)

    @property
    def alive(self) -> bool:
        return self._creation.thread.is_alive() and self._expiry.thread.is_alive()

    def adopt(self, policies: Sequence[Policy]) -> None:
        """A run under way stops after its current step, since the new policies may keep what it would remove."""
        if [dict(policy) for policy in policies] != [dict(policy) for policy in self.policies]:
            self.policies = policies
            self._superseded.set()

    def request(self) -> None:
        self._creation.wanted.set()

    def halt(self) -> None:
        self.stop.set()
        self._superseded.set()
        self._creation.wanted.set()
        self._expiry.wanted.set()

    def join(self, seconds: float) -> None:
        self._creation.thread.join(seconds)
        self._expiry.thread.join(seconds)

    def _create(self) -> None:
        result = self._run("create", Options(only="create", stop=self.stop, hurry=self._creation.wanted))
        self._unfinished = [Pattern(plan.name) for plan in result.unfinished if isinstance(plan.name, Name)]
        if self._unfinished:
            self._expiry.wanted.set()
        windows = [
            plan.policy.window.next_open(plan.now, plan.policy.timezone)
            for plan in (job.plan for job in result.jobs)
            if plan.policy.window and any(step.waits == "window" for step in plan.steps)
        ]
        if windows:
            self.run_at(f"window {self.label}", min(windows) + timedelta(seconds=1))

    def _expire(self) -> None:
        self._superseded.clear()
        if self._unfinished and not self.stop.is_set():
            self._run("expire", Options(self._unfinished, analyze_budget=60, analyze_each=1800, stop=self._superseded))

    def _run(self, lane: str, options: Options) -> Result:
        result = run(self.dsn, self.policies, options)
        if isinstance(result.error, Stopped):
            return result
        self._report(lane, result, options)
        if result.error or any(job.findings for job in result.jobs):
            pause = min(_FIRST_RETRY << self._setbacks[lane], _LONGEST_RECONNECT if result.error else _LONGEST_RETRY)
            self._setbacks[lane] = min(self._setbacks[lane] + 1, 10)
            self.run_at(f"retry {lane} {self.label}", datetime.now(UTC) + timedelta(seconds=pause))
        else:
            self._setbacks[lane] = 0
        self.on_result(self, result)
        return result

    def _report(self, lane: str, result: Result, options: Options) -> None:
        """A step logs its own outcome. Any other finding is logged when it first appears."""
        if isinstance(result.error, LifecycleError):
            logs.error(str(result.error), database=self.label)
            return
        found = {(str(job.plan.name), f.kind): f for job in result.jobs for f in findings_of(job, options)}
        for (table, kind), finding in found.items():
            if kind not in ("failed", "postponed") and not any((table, kind) in said for said in self._said.values()):
                (logs.warning if finding.attention else logs.info)(
                    f"{table}: {finding.message}", table=table, finding=kind
                )
        self._said[lane] = set(found)
        steps = sum(len(job.done) for job in result.jobs)
        if lane == "create" or steps:
            logs.info(
                "run finished",
                database=self.label,
                lane=lane,
                tables=len(result.jobs),
                steps=steps,
                seconds=round(result.seconds, 3),
            )
