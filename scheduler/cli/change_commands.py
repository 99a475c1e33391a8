"""Commands that change tables."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scheduler.cli.options import DEFAULT_CONFIG, Config, Database, DryRun, Dsn, Format, Output, Table, Tables

Approve = Annotated[bool, typer.Option("--yes", "-y", help="Approve whatever waits for approval.")]


class Only(StrEnum):
    create = "create"
    expire = "expire"


def run_now(
    tables: Tables = None,
    yes: Approve = False,
    only: Annotated[Only | None, typer.Option("--only", metavar="KIND", help="Only create, or only expire.")] = None,
    ignore_window: Annotated[bool, typer.Option("--ignore-window", help="Go ahead outside the window.")] = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
    form: Output = Format.table,
) -> None:
    """Create and expire partitions, once.

    Each TABLE is a name or a pattern. With none, all are meant.

    Example: lifecycle run-now events --only create
    """
    from scheduler.cli import running
    from scheduler.cli.scope import opened

    running.run(opened(config, dsn, database), tables or [], only, yes, form, ignore_window)


def apply(
    saved: Annotated[Path, typer.Argument(metavar="FILE", hidden=True)],
    yes: Approve = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    form: Output = Format.table,
) -> None:
    """Run exactly a saved plan.

    FILE is from `lifecycle plan --out`. A table is left alone unless today's policy and catalog give the same steps.

    Example: lifecycle apply plan.json
    """
    from scheduler.cli import running
    from scheduler.cli.scope import opened

    running.apply(opened(config, dsn), saved, yes, form)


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
    partition: Annotated[str, typer.Argument(metavar="PARTITION", hidden=True)],
    source: Annotated[
        str | None, typer.Option("--from", metavar="MANIFEST", help="Use this archive's manifest.")
    ] = None,
    reason: Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="The reason for the hold.")] = None,
    into: Annotated[
        str | None, typer.Option("--into", metavar="TABLE", help="Load the archive into this new table, with no hold.")
    ] = None,
    rename: Annotated[
        list[str] | None, typer.Option("--rename", metavar="OLD=NEW", help="The table's name for an archived column.")
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option("--skip", metavar="COLUMN", help="Leave out an archived column.")
    ] = None,
    computed: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="COLUMN=SQL", help="A column's value. It can read the archived columns."),
    ] = None,
    yes: Approve = False,
    dry_run: DryRun = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
) -> None:
    """Bring back a detached or archived partition, under a hold.

    PARTITION is its name, as the history shows it. --rename, --skip and --set can be repeated.

    Example: lifecycle restore events events_p2025_11 --reason "case 4711"
    """
    from scheduler.api import RestoreOptions
    from scheduler.cli import running
    from scheduler.cli.scope import opened, pairs

    options = RestoreOptions(
        into=into, rename=pairs("--rename OLD=NEW", rename), skip=skip or (), set=pairs("--set COLUMN=SQL", computed)
    )
    lifecycle = opened(config, dsn, database)
    if dry_run:
        running.preview(lifecycle.plan_restore(table, partition, source, yes, **options))
    running.restore(lifecycle, table, partition, source, reason, yes, options)


def rescue(
    table: Table,
    yes: Approve = False,
    dry_run: DryRun = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
) -> None:
    """Empty a large default partition into its periods.

    It can be interrupted, and the same command carries on.

    Example: lifecycle rescue events
    """
    from scheduler.cli import running
    from scheduler.cli.scope import opened

    lifecycle = opened(config, dsn, database)
    if dry_run:
        running.preview(lifecycle.plan_rescue(table))
    running.rescue(lifecycle, table, yes)
