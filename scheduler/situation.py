"""All that an action plans from: one table, its policy and the time."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property
from math import ceil, log10
from typing import Any, Unpack

from scheduler.model.archived import Archive
from scheduler.model.bounds import Range, Span
from scheduler.model.definitions import Blueprint
from scheduler.model.observation import Observation, Server
from scheduler.model.phase import Record
from scheduler.model.remembered import Hold, Pause
from scheduler.model.step import Extension, Lane, Setback, Step, Traits, Way
from scheduler.model.tree import Partition, Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name
from scheduler.policy.times import Window
from scheduler.retention import age, archives, size
from scheduler.retention.age import Leaving
from scheduler.retention.holds import hold_on, pause_on
from scheduler.schemes import id_ranges, time_ranges
from scheduler.schemes.likeness import Likeness

MOST_SKEW = timedelta(minutes=5)


@dataclass
class Situation:
    policy: Policy
    observed: Observation
    server: Server
    now: datetime
    taken: set[Name] = field(default_factory=set)
    """Names that a new table cannot have. The tables of one database share the set."""
    analyze_for: float = 10
    """Seconds that one ANALYZE may take. Zero where none is to be planned."""
    policy_in_doubt: bool = False
    """Another policy may be the one that applies."""
    ignore_window: bool = False

    @property
    def table(self) -> Table:
        return self.observed.table

    @property
    def blueprint(self) -> Blueprint:
        assert self.observed.blueprint, "an action that builds a table says so in its needs"
        return self.observed.blueprint

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.policy, self.observed, self.blueprint.siblings)

    @property
    def window(self) -> Window | None:
        return None if self.ignore_window else self.policy.window

    @property
    def window_is_closed(self) -> bool:
        return bool(self.window and not self.window.is_open(self.now, self.policy.timezone))

    @cached_property
    def pause(self) -> Pause | None:
        return pause_on(self.observed, self.now)

    @property
    def has_late_rows_before(self) -> datetime | None:
        """The end of the last period that has expired, if the default partition has an unheld row before it."""
        oldest, cutoff = self.observed.default_rows.oldest_unheld, self.policy.cutoff(self.now)
        if not oldest or not cutoff:
            return None
        limit = cutoff if self.policy.by_ids else time_ranges.grid_for(self.policy, self.observed).floor(cutoff)
        return limit if oldest < limit else None

    def is_late(self, new: Partition) -> bool:
        """Whether it is made only for rows that have expired already."""
        return self.may_expire and new.span in self.observed.default_rows.late

    def may_have_left(self, new: Partition) -> bool:
        """Whether an earlier partition for the same range may have been removed."""
        floor = self.policy.floor(self.now)
        if new.ids:
            return bool(floor and any(new.span[1] <= other.span[0] for other in self.observed.partitions[-1:]))
        return isinstance(floor, datetime) and new.upper <= floor

    @property
    def clocks_disagree(self) -> bool:
        return abs(self.server.skew) > MOST_SKEW

    @property
    def may_expire(self) -> bool:
        return not (self.clocks_disagree or self.observed.memory.holds is None or self.policy_in_doubt)

    @cached_property
    def _uncovered(self) -> tuple[list[Span], list[Range]]:
        if self.policy.by_ids:
            return id_ranges.missing(self.policy, self.observed), []
        periods = time_ranges.missing(self.policy, self.observed, self.now)
        gap = time_ranges.long_gap(self.policy, periods, self.now)
        return periods[: len(periods) - len(gap)], gap  # The oldest come last.

    @property
    def missing(self) -> list[Span]:
        return self._uncovered[0]

    def new_partitions(self, spans: list[Span]) -> list[Partition]:
        scheme = id_ranges if self.policy.by_ids else time_ranges
        partitions: list[Partition] = scheme.new_partitions(self.policy, self.observed, spans, self.taken)
        return partitions

    @property
    def long_gap(self) -> list[Range]:
        """Past periods that get partitions only on approval. A policy with `start` has said how far back to go."""
        return [] if self.policy.start else self._uncovered[1]

    @cached_property
    def _due(self) -> list[tuple[Leaving, Hold | None]]:
        due = age.leaving(self.policy, self.observed, self.now) if self.may_expire else ()
        return [(one, hold_on(self.observed, one.partition, self.now)) for one in due]

    @cached_property
    def leaving(self) -> list[Leaving]:
        """What is due to be removed, and under no hold."""
        by_age = [one for one, hold in self._due if not hold]
        if not self.policy.max_size or not self.may_expire:
            return by_age
        policy, observed, now = self.policy, self.observed, self.now
        return [*by_age, *size.leaving(policy, observed, now, by_age, lambda p: bool(hold_on(observed, p, now)))]

    @property
    def leaving_archives(self) -> list[Archive]:
        """Likewise. It is empty until the actions' needs have been read."""
        expired = archives.expired(self.policy, self.observed, self.now) if self.may_expire else []
        return [archive for archive, hold in expired if not hold]

    @property
    def held(self) -> tuple[tuple[Partition, Hold], ...]:
        return tuple((one.partition, hold) for one, hold in self._due if hold)

    def record(self, action: StrEnum, reason: str, partition: Partition, **more: Any) -> Record:
        label = self.observed.label(partition.name)
        return Record(action, reason, label, partition.lower, partition.upper, partition.ids, **more)

    def step(
        self,
        action: StrEnum,
        past_tense: str,
        partition: Partition | None,
        reason: str,
        *ways: Way,
        lane: Lane = Lane.UPKEEP,
        due: datetime | None = None,
        extensions: tuple[Extension, ...] = (),
        **more: Unpack[Traits],
    ) -> Step:
        """A step on this table. After any `extensions` of its own, approval can extend it."""
        label = self.observed.label(partition.name) if partition else None
        size = self.observed.sizes.get(partition.oid) if partition else None
        needs = more.get("needs")
        extensions += (self._on_approval(needs) if needs else self._usual_approval,)
        subject = (action, self._table_name, self.server.label, partition, label)
        return Step(*subject, reason, past_tense, due or self.now, lane, ways, extensions, size=size, **more)

    @cached_property
    def _table_name(self) -> str:
        return str(self.table.name)

    @cached_property
    def _usual_approval(self) -> Extension:
        return self._on_approval(self.policy.pause)

    def _on_approval(self, expected: float) -> Extension:
        """The server still sets a limit: a power of ten, so that a saved plan does not change with the estimate."""
        budget = 10.0 ** ceil(log10(max(10 * expected, 100)))
        return Extension(budget, self.policy.lock_wait, "a longer pause was approved", (Setback.SLOW,), True)
