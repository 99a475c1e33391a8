"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


DEFAULT_CONFIG = Path("policies.yaml")

Config = Annotated[
    Path, typer.Option("--config", "-c", envvar="LIFECYCLE_CONFIG", metavar="FILE", help="The policy file.")
]
Dsn = Annotated[
    str | None,
    typer.Option(
        "--dsn", envvar="LIFECYCLE_DSN", metavar="DSN", help="A libpq URL or keyword string. It wins over the file."
    ),
]
Database = Annotated[
    str | None, typer.Option("--database", metavar="NAME", help="One of the file's databases, if it has several.")
]
Output = Annotated[Format, typer.Option("--format", case_sensitive=False, metavar="FORMAT", help="table, json or csv.")]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. It goes in the history.")]
# Typer would list each argument with its Python type. They are in the usage line, and each command's text says more.
Tables = Annotated[list[str] | None, typer.Argument(metavar="TABLE", hidden=True)]
Table = Annotated[str, typer.Argument(metavar="TABLE", hidden=True)]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the steps and their SQL, and change nothing.")]
At = Annotated[
    str | None, typer.Option("--at", metavar="TIME", help="As if it were this date or time (UTC unless stated).")
]
Since = Annotated[
    str | None, typer.Option("--since", metavar="TIME", help='A date, a time, or how far back: "90 days".')
]


def new_app(summary: str, completion: bool = False) -> typer.Typer:
    return typer.Typer(
        help=summary,
        add_completion=completion,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
