"""Which of a plan's steps are late, allowing for the schedule and the window."""

from datetime import datetime, timedelta

from scheduler.planning.plan import REMOVALS, Plan, Step
from scheduler.policy.schedule import Schedule

_RUN = timedelta(minutes=10)
_LONG_AGO = timedelta(days=400)


def allowance(plan: Plan, schedule: Schedule) -> timedelta:
    return schedule.longest_gap + plan.policy.retry_for.typical + min(_RUN, 2 * schedule.longest_gap)


def _deadline(plan: Plan, step: Step, schedule: Schedule) -> datetime:
    window, due = plan.policy.window, max(step.due, plan.now - _LONG_AGO - schedule.longest_gap * 4)
    if window and step.action != "create":
        due = window.next_open(due + schedule.longest_gap, plan.policy.timezone)
    return due + allowance(plan, schedule)


def missing(plan: Plan, schedule: Schedule) -> list[Step]:
    creations = (step for step in plan.steps if step.action == "create")
    return [s for s in creations if s.partition.lower <= plan.now or _deadline(plan, s, schedule) < plan.now]


def overdue(plan: Plan, schedule: Schedule) -> list[Step]:
    return [step for step in plan.steps if step.action in REMOVALS and _deadline(plan, step, schedule) < plan.now]
