"""Commands that only read. They work with a read-only role, and on a standby."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scheduler.cli.options import DEFAULT_CONFIG, At, Config, Dsn, Format, Output, Since, Tables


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
    form: Output = Format.table,
) -> None:
    """Show what a run would do, and why.

    Example: lifecycle plan events --at 2030-01-01 --sql
    """
    from scheduler.cli import plan_view
    from scheduler.cli.scope import finish, moment, opened
    from scheduler.model.finding import FindingKind

    lifecycle, when = opened(config, dsn), moment("--at", at)
    found = lifecycle.plan(*tables or (), at=when)
    if out:
        lifecycle.save(found, out)
    plan_view.show(found, "sql" if sql and form == "table" else form)
    # On another date the brake is a guess, since runs in between would remove partitions one by one.
    problems = [f for f in found.findings if f.attention and not (when and f.kind is FindingKind.APPROVAL)]
    finish(found.errors, bool(problems))


def status(
    tables: Tables = None, at: At = None, config: Config = DEFAULT_CONFIG, dsn: Dsn = None, form: Output = Format.table
) -> None:
    """Show each table's health, worst first.

    It exits 1 when a table needs attention. In the timeline, = is kept, > ahead, . a gap, X overdue, H held and
    d detached.

    Example: lifecycle status 'tenant_*.events'
    """
    from scheduler.cli import status_view
    from scheduler.cli.scope import finish, moment, opened

    report = opened(config, dsn).status(*tables or (), at=moment("--at", at))
    status_view.show(report.tables, form)
    finish(report.errors, not report.ok)


def history(
    tables: Tables = None,
    since: Since = None,
    action: Annotated[
        list[str] | None, typer.Option("--action", help="Only this action, such as drop. May be repeated.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    form: Output = Format.table,
) -> None:
    """Show the record of every action, oldest first.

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
    against: Annotated[
        Path | None, typer.Option("--against", help="An earlier JSON report to check the history against.")
    ] = None,
    at: At = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    form: Annotated[
        AuditFormat, typer.Option("--format", case_sensitive=False, help="How to print the report.")
    ] = AuditFormat.table,
) -> None:
    """Check that retention is being met, with evidence.

    It exits 1 on any finding.

    Example: lifecycle audit --since 2026-01-01 --format html > audit.html
    """
    from scheduler.cli import audit_view
    from scheduler.cli.scope import finish, moment, opened

    lifecycle, start = opened(config, dsn), moment("--since", since, sign=-1)
    report = lifecycle.audit(*tables or (), since=start, against=against, at=moment("--at", at))
    audit_view.show(report.databases, [str(error) for error in report.errors], start, form)
    finish(report.errors, not report.ok)
