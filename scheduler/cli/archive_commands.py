"""The `archive` commands."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from scheduler.cli.options import DEFAULT_CONFIG, Config, Database, Dsn, Format, Output, Tables, new_app

app = new_app("List archives, and check them.\n\nExample: lifecycle archive verify")

Source = Annotated[
    str | None,
    typer.Option("--from", metavar="FOLDER", help="Look only in this folder or store, with no database or policy."),
]


@app.command("list")
def list_archives(
    tables: Tables = None,
    source: Source = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
    form: Output = Format.table,
) -> None:
    """Show what is stored. It exits 1 if a file is missing.

    Each TABLE is a name or a pattern. With none, all are meant.

    Example: lifecycle archive list events --format json
    """
    _report(tables, source, config, dsn, database, form, verify=False)


@app.command()
def verify(
    tables: Tables = None,
    source: Source = None,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
    form: Output = Format.table,
) -> None:
    """Read every archive back. It exits 1 on damage.

    Each TABLE is a name or a pattern. With none, all are meant.

    Example: lifecycle archive verify --from s3://cold/app
    """
    _report(tables, source, config, dsn, database, form, verify=True)


def _report(
    tables: Tables, source: Source, config: Path, dsn: Dsn, database: Database, form: Format, verify: bool
) -> NoReturn:
    from scheduler.cli import archive_view
    from scheduler.cli.running import watched
    from scheduler.cli.scope import finish, opened

    lifecycle = opened(config, dsn, database, needs_policies=source is None)
    report = watched(
        lambda control: lifecycle.archives(*tables or (), source=source, verify=verify, control=control),
        "listing archives",
    )
    archive_view.show(report, form, verify)
    finish(report.errors, not report.ok)
