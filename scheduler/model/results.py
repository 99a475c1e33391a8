"""What `Lifecycle` returns. None of it holds a connection or a connection string."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from typing import NamedTuple

from scheduler.errors import LifecycleError
from scheduler.model.archived import Archive
from scheduler.model.bounds import IdRange, Span
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Server
from scheduler.model.phase import Outcome
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Hold, Pause
from scheduler.model.step import Step
from scheduler.model.tree import Fingerprint


@dataclass(frozen=True)
class PlannedTable:
    table: str
    database: str
    database_identity: str
    policy: dict[str, str]
    zone: tzinfo
    at: datetime
    cutoff: datetime | None
    manageable: bool
    steps: tuple[Step, ...]
    findings: tuple[Finding, ...]
    fingerprints: tuple[Fingerprint, ...]
    remarks: tuple[str, ...]
    window_opens: datetime | None
    """When, if the policy has a window."""

    @classmethod
    def of(cls, plan: TablePlan, server: Server) -> "PlannedTable":
        policy, name = plan.policy, str(plan.name)
        return cls(
            table=name,
            database=server.label,
            database_identity=server.identity,
            policy=dict(policy.settings),
            zone=policy.timezone,
            at=plan.now,
            cutoff=policy.cutoff(plan.now),
            manageable=bool(plan.observation),
            steps=plan.steps,
            findings=tuple(replace(finding, table=name, database=server.label) for finding in plan.findings),
            fingerprints=plan.expects,
            remarks=plan.remarks,
            window_opens=policy.window.next_open(plan.now, policy.timezone) if policy.window else None,
        )


class _OfTables:
    tables: Sequence["PlannedTable | TableResult"]
    errors: tuple[LifecycleError, ...]

    @property
    def findings(self) -> list[Finding]:
        return [finding for table in self.tables for finding in table.findings]

    @property
    def ok(self) -> bool:
        return not self.errors and not any(finding.attention for finding in self.findings)


@dataclass(frozen=True)
class Plan(_OfTables):
    tables: tuple[PlannedTable, ...]
    errors: tuple[LifecycleError, ...] = ()
    """One for each database that could not be read, where others could."""

    @property
    def steps(self) -> list[Step]:
        return [step for table in self.tables for step in table.steps]


@dataclass(frozen=True)
class TableResult:
    plan: PlannedTable
    """The last one that was made."""
    findings: tuple[Finding, ...]
    done: tuple[Step, ...] = ()
    missed: tuple[tuple[Step, Outcome], ...] = ()
    """Steps that were given up."""
    rows_moved: int = 0
    lock_retries: int = 0
    unfinished: bool = False
    """It has work that `only` left out."""

    @property
    def bytes_freed(self) -> int:
        return sum(step.size.bytes for step in self.done if step.destroys and step.size)


@dataclass(frozen=True)
class Result(_OfTables):
    tables: tuple[TableResult, ...] = ()
    errors: tuple[LifecycleError, ...] = ()
    """One for each database on which the work was cut short, or could not begin while others could."""
    hold: Hold | None = None
    """The one that `restore` placed."""

    @property
    def done(self) -> list[Step]:
        return [step for table in self.tables for step in table.done]


class News(NamedTuple):
    database: str
    subject: str
    trouble: str | None
    """None when it has recovered."""
    ledger_id: int = 0
    kinds: tuple[FindingKind, ...] = ()


class Gone(NamedTuple):
    partition: str
    lower: datetime
    upper: datetime
    how: str
    at: datetime | None = None
    """None where no run has noticed yet."""
    archive: str | None = None
    ids: IdRange | None = None

    @property
    def span(self) -> Span:
        return self.ids or (self.lower, self.upper)


@dataclass(frozen=True)
class Effect:
    """What a hold keeps, and what it came too late for."""

    partitions: list[str] | None
    """None where the table has no bounds that can be read as times. Then `bytes` is of all of it."""
    bytes: int | None
    partly_covered: list[str] = field(default_factory=list)
    default_bytes: int = 0
    gone: list[Gone] = field(default_factory=list)
    archives: list[Archive] = field(default_factory=list)
    """Those that it keeps."""
    half_removed: list[Archive] = field(default_factory=list)


@dataclass(frozen=True)
class ListedHold:
    hold: Hold
    database: str
    in_force: bool
    effect: Effect | None = None
    """Only of one that is being placed, and if it could be measured."""


@dataclass(frozen=True)
class ListedPause:
    pause: Pause
    database: str
    in_force: bool
