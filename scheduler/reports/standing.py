"""Faults that stand now, beyond those that a plan reports. Each ends when its cause does."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from scheduler import text
from scheduler.db.cron_jobs import Jobs
from scheduler.model.bounds import END
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.plan import TablePlan
from scheduler.model.step import Lane, Step
from scheduler.model.tree import Kind
from scheduler.policy.schedule import Schedule
from scheduler.reports import lateness
from scheduler.retention.age import expired, has_expired
from scheduler.retention.holds import hold_on, holds_of, pause_on
from scheduler.schemes import id_ranges
from scheduler.schemes.time_ranges import runway_end

_SILENCE = timedelta(hours=25)
_LEAST_SAMPLE = timedelta(minutes=10)


def of_the_plan(plan: TablePlan, schedule: Schedule) -> Iterator[Finding]:
    """What is only a notice to a run can still keep a verdict from being `met`."""
    for finding in plan.findings:
        if finding.kind in (FindingKind.UNREADABLE, FindingKind.VANISHED):
            yield replace(finding, attention=True)
        elif finding.kind is FindingKind.LATE_ROWS and not _runs_keep_up(plan, schedule):
            yield Finding(FindingKind.OVER_AGE, f"{finding.message} But no recent run has done so.")
        else:
            yield finding


def _runs_keep_up(plan: TablePlan, schedule: Schedule) -> bool:
    known = plan.memory
    recent = known.last_run and plan.now - known.last_run <= lateness.allowance(plan, schedule)
    well = known.policy == plan.policy.recorded and not known.attention
    return bool(recent and well and not pause_on(plan.observed, plan.now))


def missing_ids(plan: TablePlan, steps: list[Step], schedule: Schedule) -> Iterator[Finding]:
    policy, observed = plan.policy, plan.observed
    left, until = id_ranges.runway(policy, observed), id_ranges.runway_end(policy, observed, plan.now)
    outlook = f"Inserts {'go to the default partition' if observed.default else 'fail'}"
    outlook += f" after {left:,} more ids." if left else " now."
    counter, last = observed.ids.counter, id_ranges.left_in_sequence(observed)
    if counter and 2 * counter.cached > policy.id_lead:
        message = (
            f"each new session moves the sequence {counter.name} on by its CACHE, {counter.cached + 1:,} ids, so ahead "
            f"{policy.id_lead} ids can be used up at once. Raise ahead, or lower CACHE."
        )
        yield Finding(FindingKind.RUNWAY, message)
    if counter and last is not None and last == left and last < policy.id_lead:
        fate = "it starts again, at ids that may have no partition" if counter.cycles else "inserts fail"
        message = f"the sequence {counter.name} reaches its MAXVALUE after {last:,} more ids. Then {fate}."
        yield Finding(FindingKind.RUNWAY, message)
    elif steps:
        message = f"{text.plural(len(steps), 'partition')} missing. {outlook} Run: lifecycle run-now"
        yield Finding(FindingKind.MISSING, message)
    elif left == 0:
        remedy = f"Run: {text.command('rescue', plan.name)}" if policy.create else "That is the application's job."
        yield Finding(FindingKind.MISSING, f"no partition covers the next id. {outlook} {remedy}")
    elif id_ranges.is_short(policy, observed):
        remedy = "Attach the partitions that are away, or create others."
        if not policy.create:
            remedy = 'With "create: false", more partitions are the application\'s job.'
        elif counter and (observed.ids.position or 0) > counter.value:
            remedy = f"The rows are ahead of the sequence {counter.name}, which runs follow. Move it on with setval."
        yield Finding(FindingKind.MISSING, f"less than half of ahead is left. {outlook} {remedy}")
    elif until and policy.create and until - plan.now < schedule.longest_gap and _rate_is_sure(plan):
        message = (
            f"{outlook} At the recent rate that is in {text.span(until - plan.now)}, which may be before the next "
            "run. Raise ahead, or run more often."
        )
        yield Finding(FindingKind.RUNWAY, message)


def _rate_is_sure(plan: TablePlan) -> bool:
    """One bulk load just after the first run is no rate."""
    return plan.now - plan.memory.id_marks[0].at >= _LEAST_SAMPLE


def missing(plan: TablePlan, steps: list[Step]) -> Iterator[Finding]:
    if plan.policy.create and not steps:
        return
    until = runway_end(plan.observed, plan.now)
    fate = "go to the default partition" if plan.observed.default else "fail"
    if steps:
        when = "now" if until <= plan.now else f"from {text.moment(until, plan.policy.timezone)}"
        outlook = "" if until == END else f" Inserts {fate} {when}."
        message = f"{text.plural(len(steps), 'partition')} missing.{outlook} Run: lifecycle run-now"
        yield Finding(FindingKind.MISSING, message)
    elif until <= plan.now:
        message = (
            f'no partition covers the present, so inserts {fate}. With "create: false", that is the application\'s job.'
        )
        yield Finding(FindingKind.MISSING, message)


def overdue(plan: TablePlan, steps: list[Step]) -> Iterator[Finding]:
    observed, policy = plan.observed, plan.policy
    if archives := [step for step in steps if step.lane is Lane.ARCHIVES]:
        first, names = min(step.due for step in archives), text.some([step.label or "" for step in archives], 12)
        count, since = text.plural(len(archives), "archive"), text.moment(first, policy.timezone)
        yield Finding(FindingKind.OVERDUE, f"{count} past archive_retain, the first since {since}: {names}")
    if steps := [step for step in steps if step.lane is not Lane.ARCHIVES]:
        names = text.some([step.label or "" for step in steps], 12)
        since = f", the first since {text.moment(min(step.due for step in steps), policy.timezone)}"
        if policy.by_ids or policy.max_size:  # Since when is not known.
            since = ", and no recent run has removed any"
        message = f"{text.plural(len(steps), 'partition')} past expiry{since}: {names}"
        yield Finding(FindingKind.OVERDUE, message)
    foreign = (partition for partition in expired(policy, observed, plan.now) if partition.kind is Kind.FOREIGN)
    if left := [plan.label(p.name) for p in foreign if not hold_on(observed, p, plan.now)]:
        message = f"past expiry, and foreign tables, which must be removed by hand: {text.some(left)}"
        yield Finding(FindingKind.OVERDUE, message)


def detached(plan: TablePlan) -> Iterator[Finding]:
    for partition in plan.observed.partitions:
        if partition.pending:
            message = (
                f"a concurrent detach of {plan.label(partition.name)} has not finished, so queries do not find its "
                f"rows. To finish it: {text.command('run-now', plan.name)}"
            )
            yield Finding(FindingKind.DETACH_PENDING, message)
    if names := [plan.label(table.name) for table in plan.observed.detached.values()]:
        yield Finding(FindingKind.DETACHED, f"detached, and still on disk: {text.some(names)}", attention=False)


def incomplete(plan: TablePlan, lacking: set[int]) -> Iterator[Finding]:
    observed, cutoff = plan.observed, plan.policy.limit(plan.now)
    live = (p for p in observed.partitions if p.oid in lacking and not has_expired(observed, p, cutoff))
    if lacking and (names := [plan.label(partition.name) for partition in live]):
        message = (
            f"hash partitions are missing from {text.some(names)}, so some inserts fail, and rows may have been lost. "
            "Attach or create them again."
        )
        yield Finding(FindingKind.INCOMPLETE, message)


def last_run(plan: TablePlan, schedule: Schedule) -> Iterator[Finding]:
    known = plan.memory
    if known.attention and any(not step.waits for step in plan.steps):
        yield Finding(FindingKind.LAST_RUN, f"in the last run, {known.attention}")
    if known.last_run and plan.now - known.last_run > max(_SILENCE, 2 * lateness.allowance(plan, schedule)):
        message = f"the last run was {text.span(plan.now - known.last_run)} ago. Is the service running?"
        yield Finding(FindingKind.SILENT, message)


def workers(silent: list[str]) -> Iterator[Finding]:
    if silent:
        message = (
            f"it has shards on {text.some(silent)}, which cannot be reached. Queries and inserts that need them fail."
        )
        yield Finding(FindingKind.WORKER_DOWN, message)


def orphans(plan: TablePlan, names: list[str]) -> Iterator[Finding]:
    """A shard is named after its partition. One of a partition that still exists is left from a move."""
    if not names:
        return
    observed = plan.observed
    live = {partition.name.name for partition in (*observed.partitions, *observed.detached.values())}
    table = observed.table.name.name
    usual = re.compile(re.escape(f"{table}_p"[:40]) + (r"\d" if len(table) < 38 else ""))
    forms = {_form(name, table) for name in live}
    dropped = {name: owner for name in names if (owner := name.rpartition("_")[0]) not in live}
    if left := [name for name, owner in dropped.items() if usual.match(name) or _form(owner, table) in forms]:
        message = (
            f"{text.plural(len(left), 'shard')} of dropped partitions still wait for clean-up on the workers: "
            f"{text.some(left, 3)}. To remove them now: CALL citus_cleanup_orphaned_resources();"
        )
        yield Finding(FindingKind.CLEANUP_PENDING, message)


def _form(partition: str, table: str) -> tuple[str, ...]:
    """What the names of one table's partitions have in common: all but the digits outside the table's name."""
    return tuple(re.sub(r"[0-9]+", "0", part) for part in partition.split(table))


def competing_jobs(plan: TablePlan, jobs: Jobs) -> Iterator[Finding]:
    """A nightly DELETE is how a wide partition loses its old rows, so that is a fault only under a hold."""
    name = plan.observed.table.name
    for job in jobs.visible:
        if (drops := job.drops(name)) or job.deletes(name):
            message = (
                f"the pg_cron job {job.id} seems to {'drop its partitions' if drops else 'delete its rows'} too, and "
                f"ignores holds. To end it: SELECT cron.unschedule({job.id});"
            )
            yield Finding(FindingKind.COMPETING_JOB, message, drops or bool(holds_of(plan.observed, plan.now)))
