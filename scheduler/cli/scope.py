"""What every command does with its arguments, its signals and its exit code."""

import re
import signal
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from typing import NoReturn, TypeVar

import typer

from scheduler.api import Lifecycle
from scheduler.cli import output
from scheduler.cli.options import DEFAULT_CONFIG
from scheduler.errors import LifecycleError, UsageError
from scheduler.policy.durations import parse_duration
from scheduler.policy.times import parse_moment

T = TypeVar("T")


def opened(config: Path, dsn: str | None, database: str | None = None, needs_policies: bool = True) -> Lifecycle:
    """The history, holds and pauses can be used with no policy file."""
    if not needs_policies and config == DEFAULT_CONFIG and not config.exists():
        lifecycle = Lifecycle(dsn=dsn)
    else:
        lifecycle = Lifecycle.from_file(config, dsn)
    return lifecycle if database is None else lifecycle.in_database(database)


def parsed(label: str, parse: Callable[[str], T], written: str) -> T:
    try:
        return parse(written)
    except ValueError as problem:
        raise UsageError(f"{label}: {problem}") from None


def pairs(usage: str, written: Sequence[str] | None) -> dict[str, str]:
    """Each is a column, an equals sign and the rest. A column in double quotes may have such a sign too."""
    found: dict[str, str] = {}
    for one in written or ():
        if not (parts := re.fullmatch(r'((?:"[^"]*"|[^="])+)=(.+)', one, re.DOTALL)):
            raise UsageError(f'"{one}" is not as in: {usage}')
        if parts[1] in found:
            raise UsageError(f"{usage}: the column {parts[1]} is named twice.")
        found[parts[1]] = parts[2]
    return found


def moment(label: str, written: str | None, sign: int = 0) -> datetime | None:
    """It has no zone unless one was written. With a `sign`, a duration counts too: that long from now, or ago."""
    if written is None:
        return None
    if sign and not re.match(r"\s*\d{4}([-/.]\d|\d{4})", written):
        return (parsed(label, parse_duration, written) * sign).after(datetime.now(UTC))
    return parsed(label, parse_moment, written)


def stop_on_signal(stop: Event) -> None:
    """The first signal lets the step under way finish. A second one ends the process, which is safe too."""

    def handle(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)


def finish(errors: Sequence[LifecycleError], attention: bool = False) -> NoReturn:
    for error in errors:
        for line in str(error).split("\n"):
            output.say(line)
    raise typer.Exit(max([int(attention), *(error.exit_code for error in errors)]))
