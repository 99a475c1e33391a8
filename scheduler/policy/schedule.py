"""When the service runs: cron as crontab means it, or a duration."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from itertools import islice, pairwise, takewhile

from cronsim import CronSim, CronSimError

from scheduler.policy.durations import Duration, parse_duration

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_A_MONDAY = datetime(2001, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Schedule:
    rule: str | Duration
    zone: tzinfo = UTC

    @classmethod
    def parse(cls, written: str) -> "Schedule":
        text = " ".join(written.lower().split())
        text = _MACROS.get(text, text)
        if text.startswith("@"):
            raise ValueError(f'"{written}" is not one of {", ".join(_MACROS)}.')
        if "*" not in text and not re.match(r"[\d,/-]+ [\d,/-]+ ", text):
            every = parse_duration(written.strip().removeprefix("every "))
            if every.seconds < 1:
                raise ValueError(f'"{written}" is shorter than 1 second.')
            return cls(every)
        if len(text.split()) != 5:
            raise ValueError(f'"{written}" needs five fields: minute, hour, day, month and weekday.')
        try:
            next(CronSim(text, _A_MONDAY))
        except (CronSimError, StopIteration) as problem:
            raise ValueError(f'"{written}" is not valid cron: {str(problem).lower() or "never runs"}.') from None
        return cls(text)

    def after(self, instant: datetime) -> datetime:
        if isinstance(self.rule, Duration):
            return self.rule.after(instant)
        return next(CronSim(self.rule, instant.astimezone(self.zone))).astimezone(UTC)

    @cached_property
    def longest_gap(self) -> timedelta:
        """The longest time between two runs, clock changes aside."""
        if isinstance(self.rule, Duration):
            return self.rule.typical
        minute, hour, *days = self.rule.split()
        cron = CronSim(f"{minute} {hour} * * *", _A_MONDAY)
        clock = sorted(timedelta(hours=h, minutes=m) for h in cron.hours for m in cron.minutes)
        dates = islice(CronSim(" ".join(["0", "0", *days]), _A_MONDAY), 2 if days == ["*"] * 3 else 400)
        centuries = takewhile(lambda day: day.year <= 2400, dates)  # Then the calendar repeats.
        overnight = max(b - a for a, b in pairwise(centuries)) - clock[-1] + clock[0]
        return max([overnight, *(b - a for a, b in pairwise(clock))])

    def __str__(self) -> str:
        return f"every {self.rule}" if isinstance(self.rule, Duration) else f"{self.rule} ({self.zone})"
