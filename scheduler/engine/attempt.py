"""How far one step has got: which way is being tried, with what budget, and what has gone wrong so far."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from scheduler.model.phase import Transaction
from scheduler.model.step import Extension, Phase, Setback, Step, Way

_TRIES_BEFORE_EXTENDING = 3


@dataclass
class Attempt:
    step: Step
    approved: bool
    way_number: int = 0
    phases_done: int = 0
    extension: Extension | None = None
    fell_back_after: Setback | None = None
    cause: str = ""
    """Of its last fallback, in the server's words."""
    setbacks: Counter[Setback] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        if self.step.needs and self.approved and self.step.extensions:
            self.extension = self.step.extensions[-1]

    @property
    def way(self) -> Way:
        return self.step.ways[self.way_number]

    @property
    def finished(self) -> bool:
        return self.phases_done == len(self.way.phases)

    @property
    def shares(self) -> bool:
        """Whether all that is left of it is one transaction that can be part of a batch."""
        phases = self.way.phases
        return len(phases) == 1 and isinstance(phases[0], Transaction) and phases[0].shares and not self.extension

    def next_phase(self) -> Phase:
        """With the longer budget, if it has one. The record says so, and says when this way is a fallback."""
        phase, detail = self.way.phases[self.phases_done], dict[str, object]()
        if self.fell_back_after:
            detail["fallback_because"] = self.fell_back_after.value
        if self.extension and isinstance(phase, Transaction) and phase.budget and phase.budget < self.extension.budget:
            phase = phase._replace(
                budget=self.extension.budget, lock_wait=max(self.extension.lock_wait, phase.lock_wait)
            )
            detail |= {"max_pause_ms": round(self.extension.budget * 1000), "longer_pause_because": self.extension.why}
        if detail and phase.record:
            return phase._replace(record=phase.record._replace(detail={**(phase.record.detail or {}), **detail}))
        return phase

    def fallback(self, setbacks: Collection[Setback]) -> tuple[int, Setback] | None:
        """The later way, if any, that these setbacks have now called for."""
        for number, way in enumerate(self.step.ways[self.way_number + 1 :], self.way_number + 1):
            for setback in way.after:
                if setback in setbacks and self.setbacks[setback] >= way.tries:
                    return number, setback
        return None

    def fall_back(self, number: int, setback: Setback) -> None:
        self.way_number, self.fell_back_after, self.phases_done = number, setback, 0
        self.setbacks.clear()

    def extend(self) -> bool:
        """Takes the next longer budget, if its setbacks have happened often enough and it is allowed."""
        for extension in self.step.extensions:
            longer = not self.extension or extension.budget > self.extension.budget
            needed = sum(self.setbacks[setback] for setback in extension.after) >= _TRIES_BEFORE_EXTENDING
            if longer and needed and (self.approved or not extension.needs_approval):
                self.extension = extension
                self.setbacks.clear()
                return True
        return False
