"""Prints plans, and what a run made of them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from scheduler import text
from scheduler.cli import output
from scheduler.maintenance.runner import Options, Result, findings_of
from scheduler.maintenance.scripts import transactions
from scheduler.maintenance.survey import Survey
from scheduler.planning.plan import PAST_TENSE, Finding, Plan, Step

FIELDS = (
    "table",
    "partition",
    "action",
    "from",
    "to",
    "reason",
    "bytes",
    "rows",
    "rows_estimated",
    "waits",
    "cutoff",
    "database",
)


def _record(database: str, plan: Plan, step: Step) -> output.Record:
    size, partition = plan.size_of(step), step.partition
    amounts = (size.bytes, size.rows, not size.counted) if size else (None, None, None)
    what = (str(plan.name), plan.label(partition.name), step.action, partition.lower, partition.upper, step.reason)
    return dict(zip(FIELDS, (*what, *amounts, step.waits or None, plan.policy.cutoff(plan.now), database), strict=True))


def _sql(survey: Survey, plan: Plan, step: Step) -> str:
    return "\n".join(f"{statement};" for group in transactions(survey, plan, step) for statement in group)


def findings(name: object, found: Iterable[Finding], form: str = "table") -> None:
    for finding in found:
        if form == "table":
            output.show(f"{name}: {finding.message}", "bad" if finding.attention else "notice")
        else:
            output.say(f"{name}: {finding.message}")


def show(surveys: Sequence[Survey], form: str) -> None:
    plans = [(survey, plan) for survey in surveys for plan in survey.plans]
    if form == "sql":
        for survey, plan in plans:
            _show_sql(survey, plan)
    elif form != "table":
        steps = (_record(s.database, p, step) | {"sql": _sql(s, p, step)} for s, p in plans for step in p.steps)
        output.records(form, (*FIELDS, "sql"), steps)
    for survey, plan in plans:
        name = f"{plan.name} in {survey.database}" if len(surveys) > 1 else plan.name
        if form == "table" and (plan.steps or (plan.snapshot and len(plans) <= 20)):
            _show_steps(name, plan)
        findings(name, plan.findings, form)
    if form == "table":
        steps_of = [(plan, step) for _, plan in plans for step in plan.steps]
        counts = ", ".join(f"{count:,} to {action}" for action, count in Counter(s.action for _, s in steps_of).items())
        freed = sum(size.bytes for plan, s in steps_of if s.action == "drop" and (size := plan.size_of(s)))
        counts += f"; frees {text.size(freed)}" * bool(freed)
        output.show(f"Plan: {counts}." if counts else f"Nothing to do for {text.plural(len(plans), 'table')}.")


def _show_steps(name: object, plan: Plan) -> None:
    policy, cutoff = plan.policy, plan.policy.cutoff(plan.now)
    keeps = f"retain {policy.retain}, cutoff {text.moment(cutoff, policy.timezone)}" if cutoff else "retain forever"
    output.show(f"{name}: interval {policy.interval}, {keeps}", "title")
    if not plan.steps:
        return
    rows = (
        (
            step.action,
            plan.label(step.partition.name),
            *(text.moment(bound, policy.timezone) for bound in (step.partition.lower, step.partition.upper)),
            text.amount(size.bytes, size.rows, not size.counted) if (size := plan.size_of(step)) else "",
            step.reason + f" (waits for {step.waits})" * bool(step.waits),
        )
        for step in plan.steps
    )
    output.table(("STEP", "PARTITION", "FROM", "TO", "AMOUNT", "REASON"), rows, indent=2)
    print()


def _show_sql(survey: Survey, plan: Plan) -> None:
    for step in plan.steps:
        waits = f" (waits for {step.waits}, so a run leaves it out)" * bool(step.waits)
        print(text.printable(f"-- {plan.name}: {step.action} {step.partition.name.name}: {step.reason}{waits}"))
        for group in transactions(survey, plan, step):
            statements = [
                "BEGIN",
                f"SET LOCAL lock_timeout = '{plan.policy.lock_timeout.seconds * 1000:.0f}ms'",
                *group,
                "COMMIT",
            ]
            for statement in statements:
                print(f"-- {text.printable(statement)};" if step.waits else f"{statement};")
        print()


def show_run(results: Sequence[Result], options: Options, form: str) -> None:
    jobs = [(result.database, job) for result in results for job in result.jobs]
    if form != "table":
        taken = (
            _record(database, job.plan, step) | {"outcome": outcome}
            for database, job in jobs
            for step, outcome in (*((step, "done") for step in job.done), *job.missed)
        )
        output.records(form, (*FIELDS, "outcome"), taken)
    for database, job in jobs:
        name = f"{job.plan.name} in {database}" if len(results) > 1 else job.plan.name
        if form == "table" and job.done:
            counts = ", ".join(
                f"{PAST_TENSE[action]} {count:,}" for action, count in Counter(s.action for s in job.done).items()
            )
            output.show(f"{name}: {counts}{f'; freed {text.size(job.freed)}' * bool(job.freed)}.", "good")
        findings(name, findings_of(job, options), form)
    quiet = not any(job.done or any(f.attention for f in findings_of(job, options)) for _, job in jobs)
    if form == "table" and quiet and not all(result.error for result in results):
        output.show(f"Nothing to do for {text.plural(len(jobs), 'table')}.")
