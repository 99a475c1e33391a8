"""Commands for a bad night: they change no table, and tell the runs and the reports what a person has decided."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from scheduler import text
from scheduler.cli import output
from scheduler.cli.options import DEFAULT_CONFIG, Config, Database, Dsn, Reason, Table


def pause(
    table: Table,
    reason: Reason,
    length: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help='End it by itself after, say, "12 hours".')
    ] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
) -> None:
    """Stop everything but creation, in every run.

    TABLE may be a pattern: '*.*' pauses every table.

    Example: lifecycle pause events --reason "incident 88" --for "12 hours"
    """
    from scheduler.cli.scope import finish, opened, parsed
    from scheduler.policy.durations import parse_duration

    until = None if length is None else parsed("--for", parse_duration, length).after(datetime.now(UTC))
    placed, errors = opened(config, dsn, database, needs_policies=False).pause(table, reason, until)
    ending = f" until {text.moment(until, clock=True)}" if until else ""
    for one in placed:
        output.show(f"{one.pause.table} in {one.database} is paused{ending}. Only creation runs.", "good")
    if placed:
        output.show(f"To go on: {text.command('resume', table, *(['--database', database] if database else []))}")
    finish(errors)


def resume(
    table: Table,
    reason: Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why. It goes in the history.")] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
) -> None:
    """End a pause. What is due goes at the next run.

    TABLE may be a pattern.

    Example: lifecycle resume events
    """
    from scheduler.cli.scope import finish, opened

    found, errors = opened(config, dsn, database, needs_policies=False).resume(table, reason)
    for one in found:
        if one.in_force:
            output.show(f"The pause on {one.pause.table} still stops it: {one.pause.reason}", "notice")
        else:
            output.show(f"The pause on {one.pause.table} in {one.database} has ended.", "good")
    finish(errors, any(one.in_force for one in found))


def ack(
    table: Table,
    finding: Annotated[str, typer.Argument(metavar="FINDING", hidden=True)],
    reason: Reason,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
) -> None:
    """Record that a past event has been looked into.

    TABLE may be a pattern. FINDING is vanished, early, hold-altered, hold-broken or archive-missing. A later event
    is a finding again, and a fault that still stands cannot be acknowledged.

    Example: lifecycle ack events vanished --reason "dropped on purpose, ticket 512"
    """
    from scheduler.cli.scope import finish, opened

    settled, errors = opened(config, dsn, database).acknowledge(table, finding, reason)
    if settled:
        output.show(f"Acknowledged {text.plural(len(settled), 'event')}.", "good")
    for one in settled:
        output.show(f"{one.table}: {one.message}", indent=2)
    finish(errors)
