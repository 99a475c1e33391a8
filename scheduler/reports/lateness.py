"""Which of a plan's steps are late, allowing for the schedule and the window."""

from datetime import datetime, timedelta, tzinfo
from functools import cache

from scheduler.model.plan import TablePlan
from scheduler.model.step import Lane, Step, Wait
from scheduler.policy.schedule import Schedule
from scheduler.schemes import id_ranges

_RUN = timedelta(minutes=10)
_LONG_AGO = timedelta(days=400)


def allowance(plan: TablePlan, schedule: Schedule) -> timedelta:
    repeated = timedelta(hours=1 if _changes_clocks(plan.policy.timezone) or _changes_clocks(schedule.zone) else 0)
    return schedule.longest_gap + repeated + plan.policy.retry_for.typical + min(_RUN, 2 * schedule.longest_gap)


@cache
def _changes_clocks(zone: tzinfo) -> bool:
    return len({datetime(datetime.now().year, month, 1, tzinfo=zone).utcoffset() for month in range(1, 13)}) > 1


def slack(plan: TablePlan, schedule: Schedule) -> timedelta:
    """The longest that a row waits for the runs that remove it. With `grace` those are two."""
    window = timedelta(days=1) + schedule.longest_gap if plan.policy.window else timedelta()
    return (allowance(plan, schedule) + window) * (2 if plan.policy.grace else 1)


def _deadline(plan: TablePlan, step: Step, schedule: Schedule) -> datetime:
    window, due = plan.policy.window, max(step.due, plan.now - _LONG_AGO - schedule.longest_gap * 4)
    if window and step.needs_window:
        due = window.next_open(due + schedule.longest_gap, plan.policy.timezone)
    return due + allowance(plan, schedule)


def missing(plan: TablePlan, schedule: Schedule) -> list[Step]:
    steps = (step for step in plan.steps if step.lane is Lane.CREATION and step.waits is not Wait.APPROVAL)
    if plan.policy.by_ids:
        return list(steps) if id_ranges.is_short(plan.policy, plan.observed) else []
    creations = [(step, step.partition) for step in steps if step.partition]
    return [step for step, new in creations if new.lower <= plan.now or _deadline(plan, step, schedule) < plan.now]


def overdue(plan: TablePlan, schedule: Schedule) -> list[Step]:
    return [step for step in plan.steps if step.removes and _deadline(plan, step, schedule) < plan.now]
