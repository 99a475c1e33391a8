"""A plan is data: steps with their reasons, and findings for what is left alone."""

from dataclasses import dataclass, field
from datetime import datetime

from scheduler.planning.keys import split_bound
from scheduler.planning.snapshot import Hold, Memory, Partition, Size, Snapshot
from scheduler.policy.model import Policy
from scheduler.policy.names import Name

DESTROYS = ("drop", "truncate")
REMOVALS = (*DESTROYS, "detach")
PAST_TENSE = {
    "create": "created",
    "drop": "dropped",
    "detach": "detached",
    "truncate": "emptied",
    "archive": "archived",
    "unseal": "unsealed",
    "columnar": "compressed",
}


@dataclass
class Step:
    action: str
    """`create`, `archive`, `drop`, `detach`, `unseal` or `columnar`."""
    partition: Partition
    """For `create`, the partition to be, with no OID."""
    reason: str
    due: datetime
    """Since when a run could have taken this step."""
    leaves: str = ""
    """For `detach`, the state that the table is tracked in afterwards."""
    finishes: bool = False
    """For `detach`: the partition has left its table already, and what remains is to finish and to say so."""
    moves: int = 0
    """For `create`, rows that come from the default partition."""
    waits: str = ""
    """What a run needs before it takes the step: `approval`, `window`, `lock`, `rescue` or `repair`."""

    @property
    def needs_window(self) -> bool:
        return self.action not in ("create", "unseal")

    @property
    def values(self) -> tuple[str, str]:
        return split_bound(self.partition.bound)


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    attention: bool = True
    """False for a notice, which does not change the exit code."""


@dataclass
class Plan:
    name: Name | str
    policy: Policy
    now: datetime
    oid: int = 0
    memory: Memory = field(default_factory=Memory)
    snapshot: Snapshot | None = None
    """None when the table cannot be managed. A finding says why."""
    steps: list[Step] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    held: list[tuple[Partition, Hold]] = field(default_factory=list)
    """Partitions that would be removed but for a hold."""

    @property
    def state(self) -> Snapshot:
        assert self.snapshot, "only a plan for a table that can be managed has steps"
        return self.snapshot

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.attention]

    def size_of(self, step: Step) -> Size | None:
        return self.state.sizes.get(step.partition.oid)

    def label(self, name: Name) -> str:
        """A partition's name, with its schema only where that is not the table's."""
        return name.name if name.schema == self.state.table.name.schema else str(name)
