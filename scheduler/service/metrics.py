"""What the service last saw, as Prometheus metrics. A scrape never reaches the database."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from threading import Lock

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler.model.bounds import END
from scheduler.model.finding import FindingKind
from scheduler.model.phase import Outcome
from scheduler.model.results import Result
from scheduler.model.verdict import Verdict
from scheduler.reports.status import Status, StatusReport


def _runway(status: Status) -> float | None:
    if not status.covered_until:
        return None
    return inf if status.covered_until == END else max(status.covered_until.timestamp() - time.time(), 0)


def _awaits_approval(status: Status) -> bool:
    return any(finding.kind is FindingKind.APPROVAL for finding in status.findings)


_GAUGES: dict[str, tuple[str, Callable[[Status], float | None]]] = {
    "runway_seconds": ("Time until the first instant that has no partition.", _runway),
    "runway_ids": ("Ids until the first that has no partition.", lambda status: status.runway_ids),
    "partitions": ("Partitions with bounds.", lambda status: status.partitions),
    "missing_partitions": ("Partitions that should exist by now.", lambda status: status.missing),
    "overdue_partitions": ("Partitions past their expiry.", lambda status: status.overdue),
    "held_partitions": ("Expired partitions that a hold keeps.", lambda status: status.held),
    "default_rows": ("Rows in the default partition.", lambda status: status.default_rows if status.has_default else 0),
    "bytes": ("Size of the table with its indexes.", lambda status: status.bytes),
    "paused": ("1 while only creation runs.", lambda status: bool(status.pause)),
    "pending_approvals": ("1 while a step waits for approval.", _awaits_approval),
    "needs_attention": ("1 unless the verdict is met.", lambda status: status.needs_attention),
    "last_success_timestamp_seconds": (
        "When a run last left nothing undone, or 0.",
        lambda status: status.last_success.timestamp() if status.last_success else 0,
    ),
}


def _verdicts(reports: dict[str, StatusReport]) -> Iterator[Metric]:
    """A database with no table to show has a verdict all the same, under an empty name."""
    verdicts = GaugeMetricFamily(
        "lifecycle_verdict", "1 for the table's verdict.", labels=["database", "table", "verdict"]
    )
    findings = GaugeMetricFamily(
        "lifecycle_findings", "Findings that need a person.", labels=["database", "table", "kind"]
    )
    for database, report in reports.items():
        for table, found in [(status.table, status.verdict) for status in report.tables] or [("", report.verdict)]:
            for verdict in Verdict:
                verdicts.add_metric([database, table, verdict], verdict is found)
        for labels, count in Counter((f.table, f.kind) for f in report.findings if f.attention).items():
            findings.add_metric([database, *labels], count)
    yield from (verdicts, findings)


@dataclass
class Sighting:
    """What was last seen through one connection string. Several may lead to one database."""

    database: str
    reachable: bool | None = None
    """None until a run has ended."""
    status: StatusReport | None = None


def _by_database(sightings: Sequence[Sighting]) -> dict[str, StatusReport]:
    reports: dict[str, StatusReport] = {}
    for database, status in ((one.database, one.status) for one in sightings):
        if status and (other := reports.get(database)):
            worst_last = sorted((*other.tables, *status.tables), key=lambda one: -list(Verdict).index(one.verdict))
            status = StatusReport(list({one.table: one for one in worst_last}.values()), other.errors + status.errors)
        if status:
            reports[database] = status
    return reports


@dataclass(eq=False)
class Metrics(Collector):
    reload_rejected: bool = False
    sightings: Sequence[Sighting] = ()
    longest_gap: float = 0
    _steps: Counter[tuple[str, ...]] = field(default_factory=Counter)
    _retries: Counter[tuple[str, ...]] = field(default_factory=Counter)
    _runs: Counter[tuple[str, ...]] = field(default_factory=Counter)
    _lock: Lock = field(default_factory=Lock)

    def count(self, database: str, result: Result) -> None:
        with self._lock:
            self._runs[database,] += 1
            for one in result.tables:
                table = (database, one.plan.table)
                self._retries[table] += one.lock_retries
                outcomes = [*((step, Outcome.DONE) for step in one.done), *one.missed]
                self._steps.update((*table, step.action.value, outcome.value) for step, outcome in outcomes)

    def collect(self) -> Iterator[Metric]:
        sightings = self.sightings
        reports = _by_database(sightings)
        statuses = [status for report in reports.values() for status in report.tables]
        yield from _verdicts(reports)
        for name, (meaning, value_of) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"lifecycle_{name}", meaning, labels=["database", "table"])
            for status in statuses:
                if (value := value_of(status)) is not None:
                    gauge.add_metric([status.database, status.table], value)
            yield gauge
        up = GaugeMetricFamily("lifecycle_database_up", "1 if the last run could work.", labels=["database"])
        for database in dict.fromkeys(one.database for one in sightings if one.reachable is not None):
            up.add_metric([database], all(one.reachable is not False for one in sightings if one.database == database))
        yield up
        yield GaugeMetricFamily(
            "lifecycle_reload_rejected", "1 while the policy file is refused.", self.reload_rejected
        )
        yield GaugeMetricFamily(
            "lifecycle_schedule_gap_seconds", "The longest time between two runs.", self.longest_gap
        )
        counters = (
            ("steps", "Steps taken or tried.", ["database", "table", "action", "outcome"], self._steps),
            ("lock_retries", "Tries that a lock turned away.", ["database", "table"], self._retries),
            ("runs", "Runs that have ended.", ["database"], self._runs),
        )
        for name, meaning, labels, counts in counters:
            counter = CounterMetricFamily(f"lifecycle_{name}", meaning, labels=labels)
            with self._lock:
                for values, count in counts.items():
                    counter.add_metric(values, count)
            yield counter
