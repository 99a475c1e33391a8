"""The `hold` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from scheduler import text
from scheduler.cli import output
from scheduler.cli.options import DEFAULT_CONFIG, Config, Dsn, Format, Output, Table, new_app

if TYPE_CHECKING:
    from scheduler.model.results import ListedHold

app = new_app("Place, list and release legal holds.\n\nExample: lifecycle hold list")
_FIELDS = ("id", "table", "from", "to", "until", "reason", "placed_at", "placed_by", "in_force", "database")


@app.command()
def add(
    table: Table,
    reason: Annotated[str, typer.Option("--reason", help="Why. It goes in the history.")],
    lower: Annotated[str | None, typer.Option("--from", metavar="TIME", help="Hold rows from this time on.")] = None,
    upper: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Hold rows before this time.")] = None,
    until: Annotated[
        str | None, typer.Option("--until", metavar="TIME", help='When the hold ends, or "90 days".')
    ] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    form: Output = Format.table,
) -> None:
    """Keep every partition that overlaps a range, or the whole table.

    A time without a zone is in the policy's.

    Example: lifecycle hold add events --from 2026-03-01 --to 2026-05-01 --reason "case 4711"
    """
    from scheduler.cli.scope import moment, opened

    lifecycle = opened(config, dsn, needs_policies=False)
    zone = lifecycle.zone_of(table)
    times = (moment("--from", lower, zone), moment("--to", upper, zone), moment("--until", until, zone, 1))
    placed = lifecycle.place_hold(table, reason, *times)
    hold = placed.hold
    if form == "table":
        ending = f"To end it: lifecycle hold release {hold.id}"
        output.show(f"Hold {hold.id} is placed on {hold.table}, for {hold.extent(zone)}. {ending}", "good")
    else:
        output.records(form, _FIELDS, [_record(placed)])


def _record(listed: "ListedHold") -> output.Record:
    return {**listed.hold.described(), "in_force": listed.in_force, "database": listed.database}


def _row(listed: "ListedHold") -> tuple[object, ...]:
    hold = listed.hold
    until = text.moment(hold.until) if hold.until else "no end"
    return (
        hold.id,
        hold.table,
        hold.extent(),
        until if listed.in_force else f"{until} (ended)",
        hold.placed_by,
        hold.reason,
    )


@app.command("list")
def list_holds(config: Config = DEFAULT_CONFIG, dsn: Dsn = None, form: Output = Format.table) -> None:
    """Show the holds that have not been released.

    Example: lifecycle hold list --format json
    """
    from scheduler.cli.scope import finish, opened

    found, errors = opened(config, dsn, needs_policies=False).holds()
    if form != "table":
        output.records(form, _FIELDS, map(_record, found))
    elif found:
        output.table(("ID", "TABLE", "RANGE", "UNTIL", "BY", "REASON"), map(_row, found))
    elif not errors:
        output.show("No holds.")
    finish(errors)


@app.command()
def release(
    number: Annotated[int, typer.Argument(metavar="ID", help="From `hold list`.")],
    table: Annotated[
        str | None, typer.Option("--table", help="Its table, when several databases have that ID.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
) -> None:
    """End a hold. What it kept expires at the next run.

    Example: lifecycle hold release 7
    """
    from scheduler.cli.scope import opened

    released = opened(config, dsn, needs_policies=False).release_hold(number, table)
    output.show(f"Hold {number} on {released.hold.table} is released.", "good")
