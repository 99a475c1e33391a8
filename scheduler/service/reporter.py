"""After runs on one database, takes its status for the metrics and the notifications. No run waits for that."""

import gc
import time
from dataclasses import replace
from queue import SimpleQueue

from scheduler import logs
from scheduler.api import Control, Lifecycle
from scheduler.errors import LifecycleError, Stopped, as_known
from scheduler.model.finding import ONLY_IF_THOROUGH, Finding, FindingKind
from scheduler.model.results import News, Result
from scheduler.reports.status import StatusReport
from scheduler.service.metrics import Metrics, Sighting
from scheduler.service.notify import Message, Notifier, lost

_THOROUGH_EVERY = 24 * 3600


class Reporter:
    def __init__(self, label: str, metrics: Metrics, notifier: Notifier, listening: bool) -> None:
        self.results: SimpleQueue[Result] = SimpleQueue()
        self._label, self._metrics, self._notifier, self._listening = label, metrics, notifier, listening
        self.seen = Sighting(label)
        self._sent: list[Message] = []
        self._thorough_at: float | None = None

    def report(self, lifecycle: Lifecycle, control: Control) -> None:
        results = [self.results.get() for _ in range(self.results.qsize())]
        errors = results[-1].errors if results else ()
        if results and bool(errors) != (self.seen.reachable is False):
            trouble = str(errors[0]) if errors else None
            self._notifier.send(lifecycle.policies.notify, [News(self._label, "the database", trouble)])
        # The first look is a quick one, so that the metrics need not wait for the whole history to be read.
        first, wanted = self._thorough_at is None, self._listening or bool(lifecycle.policies.notify)
        if errors:
            self._doubt(errors[0])
        elif wanted:
            self._look(lifecycle, control, results, not first and time.monotonic() >= (self._thorough_at or 0))
        for result in results:
            self._metrics.count(self._label, result)
            self.seen.reachable = not result.errors
        if first and wanted and not errors:
            self._thorough_at = 0
            self._look(lifecycle, control, results, thorough=True)
        gc.collect()  # The process seldom does so by itself, to keep runs quick. Their garbage would pile up.

    def _look(self, lifecycle: Lifecycle, control: Control, results: list[Result], thorough: bool) -> None:
        try:
            status = self.seen.status = lifecycle.status(thorough=thorough, control=control)
            if lifecycle.policies.notify:
                self._tell(lifecycle, status, results)
        except Stopped:
            return
        except Exception as problem:
            error = as_known(problem)
            logs.error(f"the status could not be taken: {error}", database=self._label)
            self._doubt(error)
            return
        # What only a thorough look finds is looked for again after every run, until it is settled.
        unsettled = (*ONLY_IF_THOROUGH, FindingKind.UNREADABLE)
        if thorough and not any(finding.attention and finding.kind in unsettled for finding in status.findings):
            self._thorough_at = time.monotonic() + _THOROUGH_EVERY

    def _tell(self, lifecycle: Lifecycle, status: StatusReport, results: list[Result]) -> None:
        settled = [message for message in self._sent if message.is_settled]
        lifecycle.take_back(lost(settled))
        self._sent = [message for message in self._sent if message not in settled]
        self._sent += self._notifier.send(lifecycle.policies.notify, lifecycle.news(status, *results))

    def _doubt(self, error: LifecycleError) -> None:
        """The last figures stay, so that the runway keeps falling. But they no longer show that all is well."""
        last, doubt = self.seen.status, Finding(FindingKind.UNREADABLE, str(error))
        if not last or not last.errors:
            tables = [replace(one, findings=[*one.findings, doubt]) for one in last.tables] if last else []
            self.seen.status = StatusReport(tables, (error,))
