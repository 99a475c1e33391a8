"""The conversation around `split`: the plan, the question, and progress."""

from collections.abc import Callable
from contextlib import ExitStack
from threading import Event

from scheduler.api import Control, Lifecycle
from scheduler.cli import output, plan_view
from scheduler.cli.scope import stop_on_signal
from scheduler.model.results import Plan


def abort(lifecycle: Lifecycle, table: str) -> bool:
    """Returns whether all is well."""
    (one,) = (result := lifecycle.abort_split(table)).tables
    plan_view.findings(one.plan.table, one.findings)
    if not one.missed:
        output.show(f"{one.plan.table}: {'the copies are gone' if one.done else 'has no unfinished copy'}.", "good")
    return result.ok and not one.missed


def converse(lifecycle: Lifecycle, table: str, partition: str | None, yes: bool, sql: bool = False) -> bool:
    """Shows the plan, asks, and splits. Returns whether all is well."""
    stop, shown, updates = Event(), list[Plan](), list[Callable[..., None]]()

    def confirm(plan: Plan) -> bool:
        bars.close()
        shown.append(plan)
        (planned,) = plan.tables
        for line in planned.remarks:
            output.show(f"- {line}")
        if sql:
            plan_view.show_sql(planned)
        if agreed := bool(plan.steps) and (yes or output.ask(f"Go ahead on {planned.table}?")):
            stop_on_signal(stop)
            updates.append(bars.enter_context(output.progress(f"splitting {table}")))
        return agreed

    with ExitStack() as bars:
        bars.enter_context(output.progress(f"reading {table}"))
        result = lifecycle.split(table, partition, confirm, Control(stop, on_progress=lambda *news: updates[0](*news)))
    (planned,) = shown[0].tables
    if not result.tables:
        plan_view.findings(planned.table, planned.findings)
        if planned.steps:
            output.show("Nothing was changed. To split, run this again with --yes.", "notice")
        elif shown[0].ok:
            output.show(f"{planned.table}: there is nothing to cut into periods of {planned.policy['interval']}.")
        return shown[0].ok
    (one,) = result.tables
    plan_view.findings(planned.table, one.findings)
    if one.missed:
        output.show(f"{planned.table} works as before, and the same command carries on.", "notice")
    elif result.ok:
        output.show(f"{planned.table} is split. What has expired goes with the next run.", "good")
    return result.ok and not one.missed
