"""The conversations around the commands that change tables: progress, questions, and the summary."""

import signal
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from scheduler import logs, text
from scheduler.api import Control, Lifecycle, RestoreOptions
from scheduler.cli import output, plan_view
from scheduler.cli.scope import finish, stop_on_signal
from scheduler.errors import LifecycleError, Stopped
from scheduler.model.finding import FindingKind
from scheduler.model.results import Plan, Result, TableResult
from scheduler.model.step import Action, Step, Wait
from scheduler.service.notify import Notifier, lost, require_apprise

T = TypeVar("T")


def watched(work: Callable[[Control], T], doing: str) -> T:
    with output.progress(doing) as update:
        control = Control(on_progress=update)
        stop_on_signal(control.stop)
        result = work(control)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return result


def run(
    lifecycle: Lifecycle, tables: list[str], only: str | None, yes: bool, form: str, ignore_window: bool = False
) -> NoReturn:
    def once(where: Lifecycle, names: list[str], approve: bool | list[Step]) -> Result:
        def work(control: Control) -> Result:
            return where.run(*names, only=only, approve=approve, control=control, ignore_window=ignore_window)

        plan_view.show_result(result := watched(work, "planning"), form)
        return result

    require_apprise(lifecycle.policies.notify)
    result = once(lifecycle, tables, yes)
    final, errors = list[TableResult](), result.errors
    for one in result.tables:
        if form == "table" and (approved := _ask(one)):
            again = once(lifecycle.in_database(one.plan.database), [one.plan.table], approved)
            final, errors = [*final, *again.tables], errors + again.errors
        else:
            final.append(one)
    _finish(lifecycle, tables, Result(tuple(final), errors))


def _ask(one: TableResult) -> list[Step]:
    """The steps that were approved, which are only those that were shown."""
    waiting = [step for step in one.plan.steps if step.waits is Wait.APPROVAL]
    if not waiting or not any(finding.kind in (FindingKind.APPROVAL, FindingKind.GAP) for finding in one.findings):
        return []
    name = one.plan.table
    question = f"Remove these from {name}?" if any(step.removes for step in waiting) else f"Go ahead on {name}?"
    return waiting if output.ask(question) else []


def apply(lifecycle: Lifecycle, saved: Path, yes: bool, form: str) -> NoReturn:
    require_apprise(lifecycle.policies.notify)
    result = watched(lambda control: lifecycle.apply(saved, yes, control), "planning")
    if form == "table" and result.ok and not result.tables:
        output.show("The saved plan has no step.")
    else:
        plan_view.show_result(result, form)
    _finish(lifecycle, [one.plan.table for one in result.tables], result)


def _finish(lifecycle: Lifecycle, tables: list[str], result: Result) -> NoReturn:
    stopped = any(isinstance(error, Stopped) for error in result.errors)
    if lifecycle.policies.notify and result.tables and not stopped:
        notifier = Notifier()
        try:
            sent = notifier.send(lifecycle.policies.notify, lifecycle.news(lifecycle.status(*tables), result))
            notifier.drain(5)
            lifecycle.take_back(lost(sent))
        except LifecycleError as error:
            logs.warning(f"notifications failed: {error}")
    finish(result.errors, not result.ok)


def preview(plan: Plan) -> NoReturn:
    plan_view.show(plan, "table")
    for table in plan.tables:
        print()
        plan_view.show_sql(table)
    output.show("Nothing was changed.", "notice")
    finish(plan.errors, not plan.ok)


def _fail_unless_ok(result: Result, first: str = "") -> None:
    problems = [f"{finding.table}: {finding.message}" for finding in result.findings if finding.attention]
    if problems:
        raise LifecycleError("\n".join(filter(None, [first, *problems])))


def restore(
    lifecycle: Lifecycle,
    table: str,
    partition: str,
    source: str | None,
    reason: str | None,
    yes: bool,
    options: RestoreOptions,
) -> NoReturn:
    result = watched(
        lambda control: lifecycle.restore(table, partition, source, reason, yes, control, **options),
        f"restoring {partition}",
    )
    (one,), hold = result.tables, result.hold
    ending = f"To let it expire: lifecycle hold release {hold.id}" if hold else ""
    back = next((step for step in one.done if step.action is Action.RESTORE), None)
    if hold and back:
        output.show(f"{one.plan.table}: {back.label} is back, under hold {hold.id}. {ending}", "good")
    elif back and back.partition:
        output.show(f"{one.plan.table}: the rows of {partition} are in {back.partition.name}. No run drops it.", "good")
    _fail_unless_ok(result, f"Hold {hold.id} stays on the period. {ending}" if hold and not back else "")
    plan_view.findings(one.plan.table, one.findings)
    finish(())


def rescue(lifecycle: Lifecycle, table: str, yes: bool) -> NoReturn:
    result = watched(lambda control: lifecycle.rescue(table, yes, control), f"reading the default partition of {table}")
    (one,) = result.tables
    created = text.plural(sum(step.action is Action.CREATE for step in one.done), "partition")
    summary = f"{one.plan.table}: rescued {text.plural(one.rows_moved, 'row')}, and created {created}."
    output.show(summary, "good" if result.ok else None)
    plan_view.findings(one.plan.table, one.findings)
    finish((), not result.ok)
