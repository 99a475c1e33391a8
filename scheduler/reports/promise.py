"""What a policy promises, in a sentence that an auditor can quote."""

from datetime import timedelta
from math import ceil

from scheduler import text
from scheduler.model.plan import TablePlan
from scheduler.policy.schedule import Schedule
from scheduler.reports import lateness
from scheduler.retention.limit import longest_life


def in_words(plan: TablePlan, schedule: Schedule) -> str:
    policy = plan.policy
    if not policy.retain:
        return f"Rows of {plan.name} are kept for ever."
    fate = "detached" if policy.expire == "detach" else "gone"
    words = f"Rows of {plan.name} are kept at least {policy.retain}, {fate} within {longest_life(policy)}"
    if not policy.max_age:
        words += f" (plus up to {_rounded_up(lateness.slack(plan, schedule))} for the schedule)"
    words += ", unless a hold covers them."
    if policy.expire == "detach":
        words += " Detached tables are kept for good."
    if policy.archive:
        words += " A copy stays in the archive."
    if policy.late_rows and not policy.max_age:
        when = "the next run in the window" if policy.window else "the next run"
        when = f"{policy.grace} after {when}" if policy.grace else f"with {when}"
        words += f" A row that arrives older than that is {fate} {when}."
    return words


def _rounded_up(slack: timedelta) -> str:
    minutes = ceil(slack / timedelta(minutes=1))
    if minutes < 120:
        return text.plural(minutes, "minute")
    return text.plural(ceil(minutes / 60), "hour") if minutes <= 2880 else text.plural(ceil(minutes / 1440), "day")
