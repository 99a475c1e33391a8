"""A plan is data: steps with their reasons, and findings for what is left alone."""

from dataclasses import dataclass, field
from datetime import datetime

from scheduler.model.finding import Finding
from scheduler.model.observation import Observation
from scheduler.model.remembered import Hold, HoldReach, Memory, Trust
from scheduler.model.step import Step
from scheduler.model.tree import Fingerprint, Partition
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name
from scheduler.policy.times import Window


@dataclass(frozen=True)
class TablePlan:
    """One table's plan, with what it was made from."""

    name: Name | str
    policy: Policy
    now: datetime
    oid: int = 0
    memory: Memory = field(default_factory=Memory)
    observation: Observation | None = None
    """None when the table cannot be managed. A finding says why."""
    steps: tuple[Step, ...] = ()
    findings: tuple[Finding, ...] = ()
    held: tuple[tuple[Partition, Hold], ...] = ()
    """Partitions that would be removed but for a hold."""
    expects: tuple[Fingerprint, ...] = ()
    """Compared in every transaction of every step."""
    hold_reach: HoldReach = field(default_factory=HoldReach)
    window: Window | None = None
    """The policy's, unless the run ignores it."""
    pausable: bool = False
    """A pause stops its steps, apart from creation. Not so where a person has asked for them."""
    by_command: bool = False
    """No run takes up what is left of it, so the person who asked for it must ask again."""
    trust: Trust | None = None
    """What the brake is to remember. None where it judged nothing."""
    remarks: tuple[str, ...] = ()
    """What a person should know before agreeing to it."""
    root: Name | None = None
    """The table above it that the policy names, if it does not name this one."""
    is_above: bool = False
    """The policy is for the tables below this one."""

    @property
    def observed(self) -> Observation:
        assert self.observation, "only a plan for a table that can be managed has steps"
        return self.observation

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.attention]

    def label(self, name: Name) -> str:
        return self.observed.label(name)


def shown(plans: list[TablePlan]) -> list[TablePlan]:
    """A table whose policy is for those below it is listed only if there is something to say, or nothing else."""
    return [plan for plan in plans if not plan.is_above or plan.findings] or plans
