"""The one place that decides whether to try again, and when."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from typing import TypeVar

from scheduler.errors import Busy, Stopped, TooSlow

T = TypeVar("T")
_MOST_SLOW_TRIES = 3


@dataclass
class Patience:
    """Runs out `seconds` after the first refusal since the last progress."""

    seconds: float
    tries: int = 0
    slow_tries: int = 0
    deadline: float = field(default=0, init=False)

    def pause_after(self, refusal: Busy | TooSlow) -> float | None:
        """Seconds to wait before the next try, or None to give up."""
        now = time.monotonic()
        if not self.tries:
            self.deadline = now + self.seconds
        self.tries += 1
        self.slow_tries += isinstance(refusal, TooSlow)
        if now >= self.deadline or self.slow_tries >= _MOST_SLOW_TRIES:
            return None
        return min(random.uniform(0.5, 1) * min(0.05 * 2.0 ** min(self.tries, 5), 1), self.deadline - now)

    def progress(self) -> None:
        self.tries = self.slow_tries = 0


def persist(attempt: Callable[[], T], seconds: float, stop: Event) -> T:
    """For commands that work on one table, and so have nothing else to do between tries."""
    patience = Patience(seconds)
    while True:
        try:
            return attempt()
        except (Busy, TooSlow) as refusal:
            if (pause := patience.pause_after(refusal)) is None:
                raise
        if stop.wait(pause):
            raise Stopped
