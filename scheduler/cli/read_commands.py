"""Commands that only read. They work with a read-only role, and on a standby."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scheduler.cli.options import DEFAULT_CONFIG, At, Config, Database, Dsn, Format, Output, Since, Table, Tables


class AuditFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    html = "html"


def plan(
    tables: Tables = None,
    at: At = None,
    sql: Annotated[bool, typer.Option("--sql", help="Print the SQL of each step.")] = False,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Save the plan as JSON, for `lifecycle apply`.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
    form: Output = Format.table,
) -> None:
    """Show what a run would do, and why.

    Each TABLE is a name or a pattern. With none, all are meant.

    Example: lifecycle plan events --at 2030-01-01 --sql
    """
    from scheduler.cli import plan_view
    from scheduler.cli.scope import finish, moment, opened
    from scheduler.model.finding import FindingKind

    lifecycle, when = opened(config, dsn, database), moment("--at", at)
    found = lifecycle.plan(*tables or (), at=when)
    if out:
        lifecycle.save(found, out)
    plan_view.show(found, "sql" if sql and form == "table" else form)
    # On another date the brake is a guess, since runs in between would remove partitions one by one.
    problems = [f for f in found.findings if f.attention and not (when and f.kind is FindingKind.APPROVAL)]
    finish(found.errors, bool(problems))


def status(
    tables: Tables = None,
    at: At = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
    form: Output = Format.table,
) -> None:
    """Show each table's health, worst first.

    It exits 0 only if every table's policy is met. Each TABLE is a name or a pattern. With none, all are meant.

    Example: lifecycle status 'tenant_*.events'
    """
    from scheduler.cli import output, status_view
    from scheduler.cli.scope import finish, moment, opened

    lifecycle, when = opened(config, dsn, database), moment("--at", at)
    with output.progress("reading the tables"):
        report = lifecycle.status(*tables or (), at=when)
    status_view.show(report, form)
    finish(report.errors, not report.ok)


def partitions(
    table: Table,
    at: At = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
    form: Output = Format.table,
) -> None:
    """Show a table's partitions, why each is kept, and when it goes.

    Example: lifecycle partitions events
    """
    from scheduler.cli import status_view
    from scheduler.cli.scope import moment, opened

    status_view.show_partitions(opened(config, dsn, database).partitions(table, moment("--at", at)), form)


def history(
    tables: Tables = None,
    since: Since = None,
    action: Annotated[
        list[str] | None,
        typer.Option("--action", metavar="ACTION", help="Only this action, such as drop. May be repeated."),
    ] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    form: Output = Format.table,
) -> None:
    """Show the record of every action, oldest first.

    Each TABLE is a name or a pattern. With none, all are meant.

    Example: lifecycle history events --since "90 days" --action drop --format csv
    """
    from scheduler.cli import history_view
    from scheduler.cli.scope import finish, moment, opened

    actions = [word.strip().lower() for written in action or () for word in written.split(",")]
    lifecycle, start = opened(config, dsn, needs_policies=False), moment("--since", since, sign=-1)
    records = lifecycle.history(*tables or (), since=start, actions=actions)
    history_view.show(records, form)
    finish(records.errors)


def audit(
    tables: Tables = None,
    since: Since = None,
    until: Annotated[
        str | None, typer.Option("--until", metavar="TIME", help="Leave out events from this date or time on.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option("--against", metavar="FILE", help="An earlier JSON report to check the history by.")
    ] = None,
    skip_archives: Annotated[
        bool, typer.Option("--skip-archives", help="Do not look for the archives. The report says so.")
    ] = False,
    at: At = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    form: Annotated[
        AuditFormat, typer.Option("--format", case_sensitive=False, metavar="FORMAT", help="table, json, csv or html.")
    ] = AuditFormat.table,
) -> None:
    """Check that retention is being met, with evidence.

    It exits 0 only if it is. Each TABLE is a name or a pattern. With none, all are meant.

    Example: lifecycle audit --since 2026-01-01 --until 2027-01-01 --format html > audit.html
    """
    from scheduler.cli import audit_view, output
    from scheduler.cli.scope import finish, moment, opened

    lifecycle, when = opened(config, dsn), moment("--at", at)
    start, end = moment("--since", since, sign=-1), moment("--until", until, sign=-1)
    with output.progress("reading the tables and their history"):
        report = lifecycle.audit(
            *tables or (), since=start, until=end, against=against, at=when, archives=not skip_archives
        )
    audit_view.show(report, form)
    finish(report.errors, not report.ok)
