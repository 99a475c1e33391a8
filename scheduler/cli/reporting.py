"""Commands that only read. They work with a read-only role, and on a standby."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scheduler.cli.options import DEFAULT_CONFIG, At, Config, Dsn, Format, Output, Since, Tables
from scheduler.errors import UsageError


class AuditFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    html = "html"


def plan(
    tables: Tables = None,
    at: At = None,
    sql: Annotated[bool, typer.Option("--sql", help="Print the SQL of each step.")] = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    form: Output = Format.table,
) -> None:
    """Show what a run would do, and why.

    Example: lifecycle plan events --at 2030-01-01 --sql
    """
    from scheduler.cli import plan_view
    from scheduler.cli.scope import Scope, moment
    from scheduler.maintenance.survey import survey

    scope, when = Scope.of(config, dsn, tables), moment("--at", at)
    surveys = scope.each(lambda db, policies: survey(db, policies, scope.chosen, at=when))
    scope.require_match(sum(len(found.plans) for found in surveys))
    plan_view.show(surveys, "sql" if sql and form == "table" else form)
    # On another date the brake is a guess, since runs in between would remove partitions one by one.
    problems = [
        f for found in surveys for each in found.plans for f in each.problems if not (when and f.kind == "approval")
    ]
    scope.finish(bool(problems))


def status(
    tables: Tables = None, at: At = None, config: Config = DEFAULT_CONFIG, dsn: Dsn = None, form: Output = Format.table
) -> None:
    """Show each table's health, worst first.

    It exits 1 when a table needs attention. In the timeline, = is kept, > ahead, . a gap, X overdue, H held and
    d detached.

    Example: lifecycle status 'tenant_*.events'
    """
    from scheduler.cli import status_view
    from scheduler.cli.scope import Scope, moment
    from scheduler.reports.status import read, worst_first

    scope, when = Scope.of(config, dsn, tables), moment("--at", at)
    found = scope.each(lambda db, policies: read(db, policies, scope.file.schedule, scope.chosen, when))
    statuses = worst_first([one for some in found for one in some])
    scope.require_match(len(statuses))
    status_view.show(statuses, form)
    scope.finish(any(one.needs_attention for one in statuses))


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
    from scheduler.cli.scope import Scope, moment
    from scheduler.ledger.history import ACTIONS
    from scheduler.reports.records import Source

    actions = [word.strip().lower() for written in action or () for word in written.split(",")]
    if unknown := [word for word in actions if word not in ACTIONS]:
        raise UsageError(f'--action: "{unknown[0]}" is not one of: {", ".join(ACTIONS)}.')
    scope, start = Scope.of(config, dsn, tables, needs_policies=False), moment("--since", since, sign=-1)
    history_view.show(scope.each(lambda db, _: Source.find(db, scope.chosen, start, actions)), form)
    scope.finish()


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
    from scheduler.cli.scope import Scope, moment
    from scheduler.reports.audit import read
    from scheduler.reports.tampering import earlier_heads, heads_by_database

    scope, start, when = Scope.of(config, dsn, tables), moment("--since", since, sign=-1), moment("--at", at)
    earlier = heads_by_database(earlier_heads(against) if against else [], list(scope.file.by_database(dsn)))
    audits = scope.each(
        lambda db, policies: read(db, policies, scope.file.schedule, scope.chosen, start, when, earlier[db.dsn])
    )
    scope.require_match(sum(len(found.tables) for found in audits))
    audit_view.show(audits, [str(error) for error in scope.errors], start, form)
    scope.finish(any(table.problems for found in audits for table in found.tables))
