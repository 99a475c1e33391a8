"""One line for each event, on stderr: readable on a terminal, JSON otherwise."""

import json
import os
import sys
from collections.abc import MutableMapping
from functools import cache
from typing import Any

from scheduler.text import printable, scrub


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


def info(event: str, **fields: object) -> None:
    _logger().info(event, **fields)


def warning(event: str, **fields: object) -> None:
    _logger().warning(event, **fields)


def error(event: str, **fields: object) -> None:
    _logger().error(event, **fields)
