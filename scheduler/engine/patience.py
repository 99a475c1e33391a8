"""How long a table's steps are tried again, and how far apart."""

import random
import time
from dataclasses import dataclass, field


@dataclass
class Patience:
    """Runs out `seconds` after the first refusal since the last progress."""

    seconds: float
    tries: int = 0
    deadline: float = field(default=0, init=False)

    def next_pause(self) -> float | None:
        """Seconds to wait before the next try, or None to give up."""
        now = time.monotonic()
        if not self.tries:
            self.deadline = now + self.seconds
        self.tries += 1
        if now >= self.deadline:
            return None
        return min(random.uniform(0.5, 1) * min(0.05 * 2.0 ** min(self.tries, 5), 1), self.deadline - now)

    def progress(self) -> None:
        self.tries = 0
