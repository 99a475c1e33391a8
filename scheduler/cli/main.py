"""The `lifecycle` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import logging
import os
import sys
from typing import Annotated

import typer

from scheduler import __version__, logs
from scheduler.cli import (
    archive_commands,
    change_commands,
    control_commands,
    file_commands,
    hold_commands,
    read_commands,
    reshape_commands,
)
from scheduler.cli.options import new_app
from scheduler.errors import LifecycleError, UsageError
from scheduler.text import printable, scrub

app = new_app("Creates time partitions ahead of time, drops expired ones, and records each action.", completion=True)
for command in (
    *(file_commands.demo, file_commands.init, file_commands.validate, file_commands.schema),
    *(read_commands.plan, change_commands.apply, change_commands.run_now, change_commands.serve),
    *(read_commands.status, read_commands.partitions, read_commands.history, read_commands.audit),
    *(control_commands.pause, control_commands.resume, control_commands.ack),
    *(change_commands.restore, change_commands.rescue, reshape_commands.convert, reshape_commands.split),
):
    app.command()(command)
app.add_typer(hold_commands.app, name="hold")
app.add_typer(archive_commands.app, name="archive")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lifecycle {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    # Libraries log URLs with their tokens, and would reach stderr if nothing else took their records.
    logging.getLogger().addHandler(logging.NullHandler())


def _refuse_stray_passwords(arguments: list[str]) -> None:
    """The parser's own complaint would repeat the argument."""
    allowed = {"--dsn", "--reason", "--rename", "--set"}  # A column may be called password.
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if scrub(argument) != argument and not {before, argument.partition("=")[0]} & allowed:
            raise UsageError("An argument holds a password. A connection string goes after --dsn, in quotes.")


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    logs.print_to_stderr(True)
    try:
        _refuse_stray_passwords(sys.argv[1:])
        app(prog_name="lifecycle")
    except Exception as error:
        known = isinstance(error, LifecycleError)
        if not known and os.environ.get("LIFECYCLE_DEBUG"):
            raise
        message = str(error) if known else f"unexpected error: {error!r}. LIFECYCLE_DEBUG=1 shows where it happened."
        print("\n".join(printable(line) for line in scrub(message).split("\n")), file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, LifecycleError) else 1)
    finally:
        logs.print_to_stderr(False)
