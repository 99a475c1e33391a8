"""Commands that change tables."""

from enum import StrEnum
from typing import Annotated

import typer

from scheduler import text
from scheduler.cli import output
from scheduler.cli.options import DEFAULT_CONFIG, Config, Dsn, Format, Output, Table, Tables


class Only(StrEnum):
    create = "create"
    expire = "expire"


def run_now(
    tables: Tables = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve expiry that the brake holds.")] = False,
    only: Annotated[Only | None, typer.Option("--only", help="Take only these steps.")] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    form: Output = Format.table,
) -> None:
    """Create and expire partitions, once.

    Example: lifecycle run-now events --only create
    """
    from scheduler.cli.running import run_and_report
    from scheduler.cli.scope import Scope

    run_and_report(Scope.of(config, dsn, tables), only, yes, form)


def serve(
    listen: Annotated[
        str | None,
        typer.Option(
            "--listen", metavar="HOST:PORT", help="Offer /metrics, /healthz and /readyz. A bare port means loopback."
        ),
    ] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
) -> None:
    """Run now, and then on the schedule.

    The policy file is read again when it changes, and on SIGHUP.

    Example: lifecycle serve --listen 9187
    """
    from scheduler.service.daemon import Daemon

    Daemon(config, dsn, listen).serve()


def restore(
    table: Table,
    partition: Annotated[str, typer.Argument(metavar="PARTITION", help="Its name, as the history shows it.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="MANIFEST", help="Use this archive's manifest.")
    ] = None,
    reason: Annotated[str | None, typer.Option("--reason", help="The reason for the hold.")] = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
) -> None:
    """Bring back a detached or archived partition, under a hold.

    Example: lifecycle restore events events_p2025_11 --reason "case 4711"
    """
    from scheduler.cli.scope import Scope, stop_on_signal
    from scheduler.maintenance.restore import Restore
    from scheduler.postgres.connection import Database

    address, policies, name = Scope.of(config, dsn, [table]).only()
    with Database(address, stop_on_signal()) as db, output.progress() as update:
        update(f"restoring {partition}", 0, None)
        restored, hold = Restore(db, policies, name, reason or f"restored {partition}").run(partition, source)
    output.show(
        f"{name}: {restored.name.name} is back, under hold {hold.id}. To let it expire: lifecycle hold "
        f"release {hold.id}",
        "good",
    )


def rescue(table: Table, config: Config = DEFAULT_CONFIG, dsn: Dsn = None) -> None:
    """Empty a large default partition into its periods.

    It can be interrupted, and the same command carries on.

    Example: lifecycle rescue events
    """
    from scheduler.cli import plan_view
    from scheduler.cli.scope import Scope, stop_on_signal
    from scheduler.maintenance.rescue import Rescue
    from scheduler.postgres.connection import Database

    address, policies, name = Scope.of(config, dsn, [table]).only()
    with Database(address, stop_on_signal()) as db, output.progress() as update:
        update(f"reading the default partition of {name}", 0, None)
        work = Rescue(db, policies, name, output.say, lambda done, total: update("moving rows", done, total))
        after = work.run()
    output.show(
        f"{name}: rescued {text.plural(work.moved, 'row')}, and created {text.plural(work.partitions, 'partition')}.",
        "good",
    )
    left = [finding for finding in after.findings if finding.kind in ("default-rows", "over-age", "rescue")]
    plan_view.findings(name, left)
    raise typer.Exit(any(finding.attention for finding in left))


def convert(
    table: Table,
    by: Annotated[str, typer.Option("--by", metavar="COLUMN", help="The column that holds time.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without asking.")] = False,
    extend_keys: Annotated[
        bool, typer.Option("--extend-keys", help="Add the column to unique keys that lack it.")
    ] = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
) -> None:
    """Make a plain table partitioned, online.

    No rows are copied. Without --yes it prints the steps, the SQL and what will change.

    Example: lifecycle convert events --by event_time
    """
    from scheduler.cli.running import convert_and_report
    from scheduler.cli.scope import Scope

    convert_and_report(Scope.of(config, dsn, [table]), by, yes, extend_keys)
