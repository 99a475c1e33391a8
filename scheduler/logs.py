"""One line for each event. The command line prints them on stderr: readable on a terminal, JSON otherwise.

Used as a library, it prints nothing, and the events go to the standard logger `scheduler`.
"""

import json
import logging
import os
import sys
from datetime import UTC, datetime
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


def _line(level: str, event: str, fields: dict[str, object]) -> str:
    now = datetime.now(UTC).replace(tzinfo=None)
    if sys.stderr.isatty():
        label = "" if level == "info" else f"{level}: "
        return printable(f"{now:%H:%M:%S} {label}{event}")
    return json.dumps({**fields, "event": event, "level": level, "at": f"{now.isoformat()}Z"})


def _emit(level: int, event: str, fields: dict[str, object]) -> None:
    event = scrub(event)  # The other fields are names and numbers.
    if _printing:
        sys.stderr.write(_line(logging.getLevelName(level).lower(), event, fields) + "\n")
    else:
        _LIBRARY.log(level, "%s", printable(event), extra={"lifecycle": fields})


def info(event: str, **fields: object) -> None:
    _emit(logging.INFO, event, fields)


def warning(event: str, **fields: object) -> None:
    _emit(logging.WARNING, event, fields)


def error(event: str, **fields: object) -> None:
    _emit(logging.ERROR, event, fields)
