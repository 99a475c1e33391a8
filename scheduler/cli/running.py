"""The conversations around a run and a conversion: progress, questions, and the summary."""

import signal
from dataclasses import replace

from scheduler import text
from scheduler.cli import output, plan_view
from scheduler.cli.scope import Scope, parsed, stop_on_signal
from scheduler.errors import LifecycleError, Rejected
from scheduler.maintenance.runner import Options, Result, findings_of, in_each, run
from scheduler.planning.brake import removals
from scheduler.policy.names import Name, Pattern, parse_identifier
from scheduler.postgres.connection import Database
from scheduler.service.notify import Notifier, require_apprise


def _run(scope: Scope, options: Options, form: str) -> list[Result]:
    with output.progress() as update:
        options = replace(options, stop=stop_on_signal(), on_progress=update)
        results = in_each(scope.groups, lambda dsn, policies: run(dsn, policies, options))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    plan_view.show_run(results, options, form)
    return results


def run_and_report(scope: Scope, only: str | None, yes: bool, form: str) -> None:
    require_apprise(scope.file.notify)
    options = Options(scope.chosen, only, yes)
    results, attention, notifier = _run(scope, options, form), False, Notifier()
    for (dsn, policies), result in zip(scope.groups.items(), results, strict=True):
        scope.errors += filter(None, [result.error])
        for job in result.jobs:
            problems, plan = [f for f in findings_of(job, options) if f.attention], job.plan
            braked = form == "table" and any(finding.kind == "approval" for finding in problems)
            if braked and isinstance(plan.name, Name) and output.ask(f"Remove these from {plan.name}?"):
                shown = replace(
                    options, chosen=[Pattern(plan.name)], approved=frozenset(s.partition.oid for s in removals(plan))
                )
                (again,) = _run(replace(scope, groups={dsn: policies}), shown, form)
                scope.errors += filter(None, [again.error])
                problems = [f for other in again.jobs for f in findings_of(other, shown) if f.attention]
                for table, change in again.changes.items():  # What began and ended in this command is no news.
                    if result.changes.pop(table, None) is None:
                        result.changes[table] = change
            attention |= bool(problems)
        notifier.send(scope.file.notify, result.database, result.changes)
    scope.require_match(sum(len(result.jobs) for result in results))
    notifier.drain(5)
    scope.finish(attention)


def convert_and_report(scope: Scope, by: str, yes: bool, extend_keys: bool) -> None:
    from scheduler.maintenance.convert import prepare

    (dsn, policies, name), column = scope.only(), parsed("--by", parse_identifier, by)
    with Database(dsn) as db:
        with output.progress() as update:
            update(f"reading the keys of {name}", 0, None)
            conversion = prepare(db, policies, name, column, extend_keys)
        if not conversion:
            output.show(f"{name} is partitioned by {by} already.")
        else:
            output.show("What will change", "title")
            for change in conversion.changes:
                output.show(f"- {change}")
            for number, (what, statements) in enumerate([] if yes else conversion.steps, 1):
                output.show(f"Step {number}: {what}", "title")
                print(
                    "".join(f"  {text.printable(' '.join(statement.splitlines()))};\n" for statement in statements),
                    end="",
                )
            if not yes and not output.ask(f"Convert {name}?"):
                output.show("Nothing was changed. To convert, run this again with --yes.", "notice")
                return
            db.stop = stop_on_signal()
            try:
                with output.progress() as update:
                    conversion.carry_out(db, lambda what: update(what, 0, None))
            except Rejected as refusal:
                raise LifecycleError(
                    f"{name} was not converted, and works as before: {refusal}. The same command carries on."
                ) from None
            output.show(f"{name} is now partitioned.", "good")
    if yes or conversion:
        run_and_report(scope, "create", False, "table")
