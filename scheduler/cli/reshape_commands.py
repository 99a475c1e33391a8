"""The commands `convert` and `split`, and their options."""

from typing import Annotated

import typer

from scheduler.cli.options import DEFAULT_CONFIG, Config, Database, Dsn, Table
from scheduler.errors import UsageError

_NO_PREVIEW = "--abort has no preview, so it takes no --sql. The history has the SQL that it ran."


def convert(
    table: Table,
    by: Annotated[str | None, typer.Option("--by", metavar="COLUMN", help="The column that holds time.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without asking.")] = False,
    extend_keys: Annotated[
        bool, typer.Option("--extend-keys", help="Add the column to unique keys that lack it.")
    ] = False,
    no_default: Annotated[bool, typer.Option("--no-default", help="Leave out the default partition.")] = False,
    sql: Annotated[bool, typer.Option("--sql", help="Show each step's SQL too.")] = False,
    abort: Annotated[bool, typer.Option("--abort", help="Remove what an unfinished conversion left.")] = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
) -> None:
    """Make a plain table partitioned, online.

    No rows are copied. It says what will change, and goes ahead only with --yes or once you agree.

    Example: lifecycle convert events --by event_time
    """
    from scheduler.cli import converting
    from scheduler.cli.scope import opened

    if abort and sql:
        raise UsageError(_NO_PREVIEW)
    if abort:
        converting.abort(opened(config, dsn, database), table, yes)
    if by is None:
        raise UsageError("--by is missing. Name the column that holds time, as in: --by event_time")
    lifecycle = opened(config, dsn, database)
    converting.convert(lifecycle, table, by, yes=yes, extend_keys=extend_keys, default=not no_default, with_sql=sql)


def split(
    table: Table,
    partition: Annotated[str | None, typer.Argument(metavar="PARTITION", hidden=True)] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without asking.")] = False,
    sql: Annotated[bool, typer.Option("--sql", help="Show the SQL too.")] = False,
    abort: Annotated[bool, typer.Option("--abort", help="Remove the copies that unfinished work has left.")] = False,
    config: Config = DEFAULT_CONFIG,
    dsn: Dsn = None,
    database: Database = None,
) -> None:
    """Cut partitions that are wider than the interval into periods.

    It works under reads and writes, and the same command carries on after an interruption. Without PARTITION, all
    wide ones are meant. Without --yes it shows the plan, the space and the time.

    Example: lifecycle split events
    """
    from scheduler.cli import splitting
    from scheduler.cli.scope import finish, opened

    if abort and sql:
        raise UsageError(_NO_PREVIEW)
    if abort and partition:
        raise UsageError("--abort removes every unfinished copy of the table's partitions, so it takes no PARTITION.")
    lifecycle = opened(config, dsn, database)
    well = splitting.abort(lifecycle, table) if abort else splitting.converse(lifecycle, table, partition, yes, sql)
    finish((), not well)
