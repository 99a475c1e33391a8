"""APScheduler, set up so that a late run is never skipped."""

from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from scheduler.policy.schedule import Schedule


class ScheduleTrigger(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own cron trigger counts weekdays from Monday, and ANDs the two day fields."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return self.schedule.after(max(previous_fire_time or now, now))


class Clock:
    def __init__(self, on_due: Callable[[], None]) -> None:
        self._on_due = on_due
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        self._scheduler.start()

    def follow(self, schedule: Schedule) -> None:
        self._scheduler.add_job(self._on_due, ScheduleTrigger(schedule), id="schedule", replace_existing=True)

    def also_at(self, name: str, when: datetime) -> None:
        self._scheduler.add_job(self._on_due, "date", run_date=when, id=name, replace_existing=True)

    def look(self) -> None:
        """APScheduler sleeps by a clock that stands still while the machine is suspended."""
        self._scheduler.wakeup()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)
