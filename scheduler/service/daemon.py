"""The main loop. Signals and the schedule only raise flags; everything else happens between them."""

import signal
import time
from pathlib import Path

from scheduler import __version__, logs
from scheduler.api import Lifecycle
from scheduler.service import probes
from scheduler.service.clock import Clock
from scheduler.service.metrics import Metrics
from scheduler.service.notify import Notifier
from scheduler.service.reload import Watcher
from scheduler.service.reporter import Reporter
from scheduler.service.worker import Worker

_TICK = 0.1
_POLL = 1.0
_STUCK = 30.0


class Daemon:
    def __init__(self, path: Path, dsn: str | None, listen: str | None) -> None:
        self._dsn, self._address = dsn, listen and probes.parse_address(listen)
        self._watcher = Watcher(path, dsn)
        self._metrics, self._notifier = Metrics(), Notifier()
        self._workers: dict[str, Worker] = {}
        self._ending = self._reload = False
        self._turned = time.monotonic()

    def serve(self) -> None:
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "_reload", True))
        for ending in (signal.SIGTERM, signal.SIGINT):
            signal.signal(ending, lambda *_: setattr(self, "_ending", True))
        if self._address:
            server = probes.listen(self._address, self._metrics, {"/healthz": self._healthy, "/readyz": self._ready})
            logs.info(f"listening on {self._address[0]}:{server.server_port}", port=server.server_port)
        self._clock = Clock(self._request)
        logs.info(f"lifecycle {__version__} started; the schedule is {self._watcher.current.schedule}")
        self._apply()
        polled = time.monotonic()
        while not self._ending:
            time.sleep(_TICK)
            self._turned = time.monotonic()
            if self._reload or self._turned - polled >= _POLL:
                asked, self._reload, polled = self._reload, False, self._turned
                if self._watcher.poll(asked):
                    self._apply()
                self._metrics.reload_rejected = self._watcher.rejected
                self._clock.look()
        self._shut_down()

    def _healthy(self) -> bool:
        return time.monotonic() - self._turned < _STUCK and all(worker.alive for worker in self._workers.values())

    def _ready(self) -> bool:
        return bool(self._metrics.sightings) and all(one.reachable for one in self._metrics.sightings)

    def _request(self) -> None:
        for worker in self._workers.values():
            worker.request()

    def _apply(self) -> None:
        current, workers = self._watcher.current, {}
        for dsn, lifecycle in Lifecycle(current, self._dsn).by_database().items():
            workers[dsn] = self._workers.get(dsn) or self._worker_for(lifecycle)
            workers[dsn].adopt(lifecycle)
        for dsn in self._workers.keys() - workers.keys():
            self._workers[dsn].halt()
        self._workers = workers
        self._metrics.sightings = [worker.reporter.seen for worker in workers.values()]
        self._clock.follow(current.schedule)
        self._metrics.longest_gap = current.schedule.longest_gap.total_seconds()
        self._request()

    def _worker_for(self, lifecycle: Lifecycle) -> Worker:
        reporter = Reporter(lifecycle.databases[0], self._metrics, self._notifier, listening=bool(self._address))
        return Worker(lifecycle, reporter, self._clock.also_at)

    def _shut_down(self) -> None:
        self._clock.stop()
        for worker in self._workers.values():
            worker.halt()
        for worker in self._workers.values():
            worker.join(4)
        self._notifier.drain(2)
        logs.info("stopped")
