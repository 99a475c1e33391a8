"""The `hold` commands."""

from datetime import UTC
from typing import Annotated

import typer

from scheduler.cli import output
from scheduler.cli.options import DEFAULT_CONFIG, Config, Database, Dsn, Format, Output, Reason, Table, new_app

app = new_app("Place, list and release legal holds.\n\nExample: lifecycle hold list")


@app.command()
def add(
    table: Table,
    reason: Reason,
    lower: Annotated[str | None, typer.Option("--from", metavar="TIME", help="Hold rows from this time on.")] = None,
    upper: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Hold rows before this time.")] = None,
    first_id: Annotated[int | None, typer.Option("--from-id", metavar="ID", help="Hold ids from this one on.")] = None,
    end_id: Annotated[int | None, typer.Option("--to-id", metavar="ID", help="Hold ids below this one.")] = None,
    until: Annotated[
        str | None, typer.Option("--until", metavar="TIME", help='When the hold ends, or "90 days".')
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it would keep, and place nothing.")] = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
    form: Output = Format.table,
) -> None:
    """Keep every partition that overlaps a range, or the whole table.

    TABLE may be a pattern, and each table that it matches now gets a hold. A time without a zone is in the policy's.

    Example: lifecycle hold add events --from 2026-03-01 --to 2026-05-01 --reason "case 4711"
    """
    from scheduler.cli import hold_view
    from scheduler.cli.scope import finish, moment, opened

    lifecycle = opened(config, dsn, database, needs_policies=False)
    times = (moment("--from", lower), moment("--to", upper), moment("--until", until, 1))
    placed, errors = lifecycle.place_hold(table, reason, *times, dry_run=dry_run, start_id=first_id, end_id=end_id)
    zones = lifecycle.zones_of(table)
    hold_view.show_placed(placed, zones[0] if len(zones) == 1 else UTC, form)
    if dry_run and form == "table":
        output.show("Nothing was changed.", "notice")
    finish(errors)


@app.command("list")
def list_holds(
    released_too: Annotated[bool, typer.Option("--all", help="Show released holds too.")] = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
    form: Output = Format.table,
) -> None:
    """Show the holds that have not been released.

    Example: lifecycle hold list --all --format json
    """
    from scheduler.cli import hold_view
    from scheduler.cli.scope import finish, opened

    found, errors = opened(config, dsn, database, needs_policies=False).holds(released_too)
    if found or form != "table":
        hold_view.show_list(found, form)
    elif not errors:
        output.show("No holds.")
    finish(errors)


@app.command()
def release(
    number: Annotated[int, typer.Argument(metavar="ID", hidden=True)],
    reason: Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why. It goes in the history.")] = None,
    table: Annotated[
        str | None, typer.Option("--table", metavar="TABLE", help="Its table, when several databases have that ID.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
) -> None:
    """End a hold. What it kept expires at the next run.

    ID is the hold's number in `hold list`.

    Example: lifecycle hold release 7 --reason "case closed"
    """
    from scheduler.cli.scope import opened

    released = opened(config, dsn, database, needs_policies=False).release_hold(number, table, reason)
    output.show(f"Hold {number} on {released.hold.table} is released.", "good")
