"""The conversation around `convert`: the preview, the question, and what to do next."""

from contextlib import ExitStack
from threading import Event
from typing import NoReturn

from scheduler import text
from scheduler.api import Control, Lifecycle
from scheduler.cli import output
from scheduler.cli.running import _fail_unless_ok, run, watched
from scheduler.cli.scope import finish, stop_on_signal
from scheduler.cli.splitting import converse
from scheduler.model.results import Plan, PlannedTable
from scheduler.model.step import Action


def convert(
    lifecycle: Lifecycle, table: str, by: str, *, yes: bool, extend_keys: bool, default: bool, with_sql: bool
) -> NoReturn:
    stop, shown = Event(), list[PlannedTable]()

    def confirm(plan: Plan) -> bool:
        bars.close()
        shown.extend(plan.tables)
        if not plan.steps:
            return False
        _preview(shown[0], with_steps=with_sql or not yes, with_sql=with_sql)
        if agreed := yes or output.ask(f"Convert {shown[0].table}?"):
            stop_on_signal(stop)
            bars.enter_context(output.progress(f"converting {table}"))
        return agreed

    with ExitStack() as bars:
        bars.enter_context(output.progress(f"reading {table}"))
        result = lifecycle.convert(table, by, extend_keys, confirm, Control(stop), default=default)
    name, wide = shown[0].table, False
    if not shown[0].steps:
        output.show(f"{name} is partitioned by {by} already.")
    elif not result.tables:
        more = "" if with_sql else " To see the SQL, add --sql."
        output.show(f"Nothing was changed. To convert, run this again with --yes.{more}", "notice")
    elif any(step.action is Action.CONVERT for step in result.done):
        output.show(f"{name} is now partitioned.", "good")
        _fail_unless_ok(result)
        if command := _offered_split(shown[0]):
            offer = f"To cut that into periods, before any foreign key refers to it, run: {command}"
            output.show(f"Its old rows are in one wide partition. {offer}", "notice")
            wide = True
    else:
        giving_up = text.command("convert", name, "--abort")
        _fail_unless_ok(result, f"{name} works as before, and the same command carries on. To give up: {giving_up}")
    if not yes and not result.tables:
        finish(())
    if wide and not yes:  # Someone is there to be asked. Creation comes first, since a split can take hours.
        _fail_unless_ok(watched(lambda control: lifecycle.run(table, only="create", control=control), "creating"))
        finish((), not converse(lifecycle, table, None, yes=False))
    run(lifecycle, [table], "create", False, "table")


def abort(lifecycle: Lifecycle, table: str, yes: bool) -> NoReturn:
    result = watched(lambda control: lifecycle.abort_convert(table, yes, control), f"tidying {table}")
    _fail_unless_ok(result, f"{table} works as before, and the same command carries on.")
    if result.done:
        output.show(f"What the conversion had built on {result.tables[0].plan.table} is removed.", "good")
    else:
        output.show(f"{table} has nothing left of a conversion.")
    output.show("If you dropped foreign keys or views to convert it, they are still gone. Add them again.", "notice")
    finish(())


def _offered_split(planned: PlannedTable) -> str | None:
    """The preview offers it only where the first partition is wider than a period."""
    command = text.command("split", planned.table)
    return command if any(remark.endswith(command) for remark in planned.remarks) else None


def _preview(planned: PlannedTable, with_steps: bool, with_sql: bool) -> None:
    output.show("What will change", "title")
    for change in planned.remarks:
        output.show(f"- {change}")
    for number, phase in enumerate(planned.steps[0].ways[0].phases if with_steps else (), 1):
        output.show(f"Step {number}: {phase.record.reason if phase.record else ''}", "title" if with_sql else None)
        for statement in phase.statements if with_sql else ():
            print(f"  {text.printable(' '.join(statement.splitlines()))};")
