"""One line for each event. The command line prints them on stderr: readable on a terminal, JSON otherwise.

Used as a library, it prints nothing, and the events go to the standard logger `scheduler`.
"""

import json
import logging
import os
import sys
from collections.abc import MutableMapping
from functools import cache
from typing import Any

from scheduler.text import printable, scrub

_LIBRARY = logging.getLogger("scheduler")
_LIBRARY.addHandler(logging.NullHandler())
_printing = False


def print_to_stderr(wanted: bool) -> None:
    global _printing
    _printing = wanted


def coloured(stream: Any) -> bool:
    return bool(stream.isatty()) and not os.environ.get("NO_COLOR")


class _Stderr:
    """Looks `sys.stderr` up for each line, because a progress bar replaces it while it is shown."""

    def msg(self, line: str) -> None:
        sys.stderr.write(line + "\n")

    info = warning = error = msg


def _clean(_logger: Any, _level: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    event["event"] = scrub(event["event"])  # The other fields are names and numbers.
    return event


def _readable(_logger: Any, level: str, event: MutableMapping[str, Any]) -> str:
    label = "" if level == "info" else f"{level}: "
    return printable(f"{event['at'][11:19]} {label}{event['event']}")


@cache
def _logger() -> Any:
    import structlog  # Takes 0.1 s, and an idle run logs nothing.

    render = (
        _readable if sys.stderr.isatty() else structlog.processors.JSONRenderer(lambda event, **_: json.dumps(event))
    )
    stamp = structlog.processors.TimeStamper("iso", key="at")
    steps = [structlog.processors.add_log_level, stamp, _clean, render]
    return structlog.wrap_logger(_Stderr(), processors=steps).bind()  # type: ignore[arg-type]


def _emit(level: int, event: str, fields: dict[str, object]) -> None:
    if _printing:
        getattr(_logger(), logging.getLevelName(level).lower())(event, **fields)
    else:
        _LIBRARY.log(level, "%s", printable(scrub(event)), extra={"lifecycle": fields})


def info(event: str, **fields: object) -> None:
    _emit(logging.INFO, event, fields)


def warning(event: str, **fields: object) -> None:
    _emit(logging.WARNING, event, fields)


def error(event: str, **fields: object) -> None:
    _emit(logging.ERROR, event, fields)
