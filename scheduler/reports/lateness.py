"""Which of a plan's steps are late, allowing for the schedule and the window."""

from datetime import datetime, timedelta

from scheduler.model.plan import TablePlan
from scheduler.model.step import Action, Lane, Step
from scheduler.policy.schedule import Schedule

_RUN = timedelta(minutes=10)
_LONG_AGO = timedelta(days=400)


def allowance(plan: TablePlan, schedule: Schedule) -> timedelta:
    return schedule.longest_gap + plan.policy.retry_for.typical + min(_RUN, 2 * schedule.longest_gap)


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
    steps = (step for step in plan.steps if step.lane is Lane.CREATION and step.action is not Action.TIDY)
    creations = [(step, step.partition) for step in steps if step.partition]
    return [step for step, new in creations if new.lower <= plan.now or _deadline(plan, step, schedule) < plan.now]


def overdue(plan: TablePlan, schedule: Schedule) -> list[Step]:
    return [step for step in plan.steps if step.removes and _deadline(plan, step, schedule) < plan.now]
