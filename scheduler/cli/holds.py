"""The `hold` commands."""

from datetime import UTC
from typing import Annotated

import typer

from scheduler import text
from scheduler.cli import output
from scheduler.cli.options import DEFAULT_CONFIG, Config, Dsn, Format, Output, Table, new_app
from scheduler.errors import LifecycleError, UsageError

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
    from scheduler.cli.scope import Scope, moment
    from scheduler.maintenance import holding, matching
    from scheduler.planning.periods import BEGINNING, END
    from scheduler.postgres.connection import Database

    address, policies, name = Scope.of(config, dsn, [table], needs_policies=False).only()
    zone = matching.policy_for(policies, name).timezone if any(p.table.matches(name) for p in policies) else UTC
    times = (
        moment("--from", lower, zone) or BEGINNING,
        moment("--to", upper, zone) or END,
        moment("--until", until, zone, 1),
    )
    with Database(address) as db:
        hold = holding.place(db, name, *times, reason)
    if form == "table":
        output.show(
            f"Hold {hold.id} is placed on {name}, for {hold.extent(zone)}. To end it: lifecycle hold release {hold.id}",
            "good",
        )
    else:
        output.records(form, _FIELDS, [{**hold.described(), "in_force": True, "database": db.label}])


@app.command("list")
def list_holds(config: Config = DEFAULT_CONFIG, dsn: Dsn = None, form: Output = Format.table) -> None:
    """Show the holds that have not been released.

    Example: lifecycle hold list --format json
    """
    from scheduler.cli.scope import Scope
    from scheduler.maintenance import holding

    scope = Scope.of(config, dsn, needs_policies=False)
    found = [
        (label, hold, hold.in_force(now))
        for label, holds, now in scope.each(lambda db, _: (db.label, *holding.listed(db)))
        for hold in holds
    ]
    if form != "table":
        output.records(
            form, _FIELDS, ({**hold.described(), "in_force": on, "database": label} for label, hold, on in found)
        )
    elif found:
        rows = (
            (
                hold.id,
                hold.table,
                hold.extent(),
                (text.moment(hold.until) if hold.until else "no end") + " (ended)" * (not on),
                hold.placed_by,
                hold.reason,
            )
            for _, hold, on in found
        )
        output.table(("ID", "TABLE", "RANGE", "UNTIL", "BY", "REASON"), rows)
    else:
        output.show("No holds.")
    scope.finish()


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
    from scheduler.cli.scope import Scope
    from scheduler.maintenance import holding

    scope = Scope.of(config, dsn, [table] if table else None, needs_policies=False)
    listed = scope.each(lambda db, _: [(db, hold) for hold in holding.listed(db)[0] if hold.id == number])
    found = [(db, hold) for some in listed for db, hold in some if not table or hold.table == str(scope.chosen[0])]
    if scope.errors:  # The hold that is meant may be in the database that did not answer.
        scope.finish()
    if len(found) > 1:
        raise UsageError(f"Several databases have a hold {number}. Choose with --table, or with a file that names one.")
    if not found:
        raise LifecycleError(f"There is no hold {number} to release. See: lifecycle hold list")
    ((db, hold),) = found
    with db:
        holding.release(db, hold)
    output.show(f"Hold {number} on {hold.table} is released.", "good")
