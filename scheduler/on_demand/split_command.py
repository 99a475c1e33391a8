"""`split`: counts the rows in each period of the wide partitions, and plans to cut them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from scheduler import planner, text
from scheduler.actions import split, tidy, unfold
from scheduler.db import defaults
from scheduler.db.connection import Database
from scheduler.ddl import copy_removal
from scheduler.engine.dispatch import Control
from scheduler.engine.reconcile import ready
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError, Rejected
from scheduler.model.bounds import Range
from scheduler.model.copies import Purpose
from scheduler.model.finding import Finding
from scheduler.model.observation import Needs
from scheduler.model.plan import TablePlan
from scheduler.model.results import TableResult
from scheduler.model.step import Step
from scheduler.model.tree import Kind, Partition
from scheduler.on_demand.one_table import carry_out, is_called, situation_of
from scheduler.policy.names import Name
from scheduler.retention.limit import is_wide
from scheduler.schemes import pieces
from scheduler.situation import Situation

_SAMPLED_BYTES = 50 << 20


def _rows_by_period(db: Database, situation: Situation, old: Partition) -> dict[Range, int]:
    """A sample will do, unless it leaves periods to be joined as empty."""
    policy, observed, now = situation.policy, situation.observed, situation.now
    ranges, size = pieces.newest(policy, observed, old, now), observed.sizes.get(old.oid)
    if size and size.bytes > 4 * _SAMPLED_BYTES and old.kind is Kind.PLAIN:
        sampled = defaults.count_in(db, observed, old, ranges, _SAMPLED_BYTES / size.bytes)
        if pieces.without_needless(policy, ranges, sampled, now) == ranges:
            return sampled
    return defaults.count_in(db, observed, old, ranges)


@dataclass
class Split:
    target: Target
    table: Name
    partition: str | None
    abort: bool = False
    _chosen: set[int] | None = None
    """The partitions of the first plan. Later plans only finish those, since only they were agreed to."""
    _announced: frozenset[str] = frozenset()
    _rows: dict[int, dict[Range, int]] = field(default_factory=dict)

    def plan(self, db: Database) -> TablePlan:
        situation = situation_of(db, self.target, self.table, self._needs)
        if self.abort:
            return planner.assemble(situation, tidy.plan(situation, every_copy=True))
        wide = self._wide(situation)
        found = [*tidy.plan(situation), *unfold.plan(situation), *self._splits(db, situation, wide)]
        parts = [part for part in found if isinstance(part, Step | Finding)]
        if self._chosen is None:
            self._chosen = {partition.oid for partition in wide}
            self._announced = frozenset(part.id for part in parts if isinstance(part, Step) and part.needs)
        plan = planner.assemble(situation, parts, self._announced)
        return replace(plan, remarks=tuple(part for part in found if isinstance(part, str)))

    def run(self, db: Database, plan: TablePlan, control: Control) -> TableResult:
        return carry_out(db, ready(db), plan, self.plan, self._announced, control)

    def _splits(self, db: Database, situation: Situation, wide: list[Partition]) -> Iterator[Step | Finding | str]:
        for old in wide:
            if old.oid not in self._rows and old.kind is not Kind.FOREIGN and not copy_removal.usable(situation, old):
                try:
                    self._rows[old.oid] = _rows_by_period(db, situation, old)
                except Rejected as refusal:
                    raise LifecycleError(f"{self.table}: {old.name.name} could not be read: {refusal}.") from None
            yield from split.plan(situation, old, self._rows.get(old.oid, {}))

    def _needs(self, situation: Situation) -> list[Needs]:
        wide = () if self.abort else tuple(self._wide(situation))
        oids = tuple(partition.oid for partition in wide)
        return [tidy.needs(situation), unfold.needs(situation), Needs(sized=wide, nodes=oids, belongings=oids)]

    def _wide(self, situation: Situation) -> list[Partition]:
        policy, observed = situation.policy, situation.observed
        if policy.by_ids:
            raise LifecycleError(f"{self.table}: has ranges of ids, and only ranges of time can be split.")
        candidates = [partition for partition in observed.partitions if not partition.is_copy and not partition.pending]
        if self._chosen is not None:
            return [partition for partition in candidates if partition.oid in self._chosen]
        if self.partition:
            candidates = [p for p in candidates if is_called(p.name, self.partition)]
            swapped = any(p.is_copy for p in observed.partitions) or observed.memory.copies
            if not candidates and not swapped:
                raise LifecycleError(
                    f"{self.table}: has no partition {self.partition}. See: {text.command('partitions', self.table)}"
                )
        begun = {copy.source for copy in observed.memory.copies if copy.purpose is Purpose.SPLIT}
        return [p for p in candidates if p.oid in begun or is_wide(policy, observed, p)]
