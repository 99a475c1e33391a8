"""What a policy promises, in a sentence that an auditor can quote."""

from datetime import timedelta
from math import ceil

from scheduler import text
from scheduler.model.plan import TablePlan
from scheduler.policy.durations import Duration
from scheduler.policy.fields import Policy
from scheduler.policy.schedule import Schedule
from scheduler.reports import lateness
from scheduler.retention.limit import longest_life


def in_words(plan: TablePlan, schedule: Schedule) -> str:
    policy, fate = plan.policy, "detached" if plan.policy.expire == "detach" else "gone"
    least = f"at least {policy.min_retain or policy.kept_for}"
    if not policy.kept_for and not policy.max_size:
        return f"Rows of {plan.name} are kept for ever."
    if policy.by_ids:
        later = "" if isinstance(policy.min_retain or policy.kept_for, Duration) else " more"
        words = f"Rows of {plan.name} are kept for {least.replace(' ids', f'{later} ids')}."
        words += _of_ids(policy, fate) if policy.kept_for else ""
    elif policy.retain:
        words = f"Rows of {plan.name} are kept {least}, {fate} within {longest_life(policy)}"
        if not policy.max_age:
            words += f" (plus up to {_rounded_up(lateness.slack(plan, schedule))} for the schedule)"
        words += ", unless a hold covers them."
    else:
        words = f"Rows of {plan.name} are kept {least}."
    if policy.max_size:
        each = "Each table below it" if plan.is_above else "The table"
        words += f" {each} loses its oldest partitions as soon as that allows while it is over {policy.max_size}."
    if policy.expire == "detach":
        words += " Detached tables are kept for good."
    if policy.archive_retain:
        undated = policy.by_ids and not policy.retain
        age = "it" if undated else "its newest row" if policy.by_ids else "its period's end"
        words += f" A copy stays in the archive until {age} is {policy.archive_retain} old and no hold overlaps it."
    elif policy.archive:
        words += " A copy stays in the archive."
    if policy.late_rows and not policy.max_age:
        when = "the next run in the window" if policy.window else "the next run"
        when = f"{policy.grace} after {when}" if policy.grace else f"with {when}"
        words += f" A row that arrives older than that is {fate} {when}."
    return words


def _of_ids(policy: Policy, fate: str) -> str:
    when = f"{policy.kept_for} have been used after it"
    if policy.retain:
        when = f"the ids have moved past it and its newest row is {policy.retain} old"
    after = f"{policy.grace} after" if policy.grace else "once"
    oldest = f" No row gets older than {policy.max_age}." if policy.max_age else " No age is promised."
    return f" Unless it is held, a partition is {fate} {after} {when}.{oldest}"


def _rounded_up(slack: timedelta) -> str:
    minutes = ceil(slack / timedelta(minutes=1))
    if minutes < 120:
        return text.plural(minutes, "minute")
    return text.plural(ceil(minutes / 60), "hour") if minutes <= 2880 else text.plural(ceil(minutes / 1440), "day")
