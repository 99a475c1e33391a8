"""Prints results as a table, JSON or CSV. Whatever a name holds, it stays text."""

import csv
import io
import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, tzinfo
from itertools import chain, islice
from operator import itemgetter
from threading import Lock, Timer
from typing import Any, TypeVar
from unicodedata import east_asian_width

from scheduler import text
from scheduler.logs import coloured
from scheduler.model.bounds import IdRange, id_ends
from scheduler.text import printable, scrub

Record = dict[str, Any]

_STYLES = {"bad": "31", "good": "32", "notice": "33", "title": "1", "soft": "2"}
_LONG = 0.5
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")
_MAY_START_A_FORMULA, _FIRST = frozenset((*_FORMULA, " ")), itemgetter(0)
_BLOCK = 100
T = TypeVar("T")


def width() -> int:
    """Zero where there is no limit, as in a pipe."""
    return shutil.get_terminal_size((0, 0)).columns


def styled(line: str, style: str | None) -> str:
    return f"\x1b[{_STYLES[style]}m{line}\x1b[0m" if style and coloured(sys.stdout) else line


def show(line: str = "", style: str | None = None, indent: int = 0, hang: int = 2) -> None:
    line, limit = printable(scrub(line)), width()
    if limit and not line.isascii():  # textwrap counts characters, so one that takes two columns gets a filler.
        line = "".join(f"\0{one}" if east_asian_width(one) in "WF" else one for one in line)
    if limit and len(line) + indent > limit:
        line = textwrap.fill(
            line, limit, initial_indent=" " * indent, subsequent_indent=" " * (indent + hang), break_on_hyphens=False
        )
    else:
        line = " " * indent + line
    print(styled(line.replace("\0", ""), style))


def say(line: str) -> None:
    print(printable(scrub(line)), file=sys.stderr)


def _plain(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat() if 1 < value.year < 9999 else "-infinity" if value.year == 1 else "infinity"
    return str(value)


to_json = json.JSONEncoder(ensure_ascii=False, default=_plain).encode


def _in_blocks(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _BLOCK)), [])


def json_array(records: Iterable[object], end: str = "\n", only_json_types: bool = False) -> None:
    """A record to a line. With `only_json_types` they have no time in them, and a quicker encoder can write them."""
    from pydantic_core import to_json as quickly

    opening = "[\n"
    for block in _in_blocks(records):
        lines = b",\n".join(map(quickly, block)).decode() if only_json_types else ",\n".join(map(to_json, block))
        sys.stdout.write(opening + lines)
        opening = ",\n"
    sys.stdout.write(("[]" if opening == "[\n" else "\n]") + end)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return "'" + value if value.lstrip(" ").startswith(_FORMULA) else value
    if value is None or isinstance(value, (int, float)):
        return value
    return _cell(to_json(value) if isinstance(value, dict | list) else _plain(value))


def _column(values: Sequence[Any]) -> Iterable[object]:
    """As `_cell` for each. Most columns need nothing, which is quicker to see from all their values at once."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float, bool} or (
        kinds == {str} and _MAY_START_A_FORMULA.isdisjoint(map(_FIRST, filter(None, values)))
    ):
        return values
    return map(_cell, values)


def csv_rows(fields: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for block in _in_blocks(chain([fields], rows)):
        lines = io.StringIO()
        csv.writer(lines).writerows(zip(*map(_column, zip(*block, strict=True)), strict=True))
        sys.stdout.write(lines.getvalue())


def records(form: str, fields: Sequence[str], rows: Iterable[Record]) -> None:
    """As JSON or CSV."""
    if form == "json":
        json_array(rows)
    else:
        csv_rows(fields, (list(map(row.get, fields)) for row in rows))


def ask(question: str) -> bool:
    """False unless a person at a terminal says yes."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    sys.stdout.flush()
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


@contextmanager
def progress(doing: str | None = None) -> Iterator[Callable[[str, int, int | None], None]]:
    """Gives a function of what, how much is done, and of how much. Bars show on a terminal, once it is called.

    `doing` gets a bar of its own, if the work takes long.
    """
    bars: Any = None
    tasks: dict[str, Any] = {}
    lock, terminal = Lock(), sys.stderr.isatty()

    def update(what: str, done: int, total: int | None) -> None:
        nonlocal bars
        with lock:
            if not terminal or (total is None and tasks):
                return
            if not bars:
                from rich import progress as parts
                from rich.console import Console

                columns = (
                    parts.TextColumn("{task.description}", markup=False),
                    parts.BarColumn(),
                    parts.TaskProgressColumn(),
                )
                bars = parts.Progress(
                    *columns,
                    parts.TimeElapsedColumn(),
                    console=Console(stderr=True),
                    transient=True,
                    redirect_stdout=False,
                )
                bars.start()
            if what not in tasks:
                for earlier in [task for task in bars.tasks if task.total is None or task.finished]:
                    del tasks[earlier.fields["what"]]
                    bars.remove_task(earlier.id)
                tasks[what] = bars.add_task(printable(what), total=total, what=what)
            bars.update(tasks[what], completed=done, total=total)

    waiting = Timer(_LONG, update, (doing, 0, None))
    try:
        if doing and terminal:
            waiting.start()
        yield update
    finally:
        if waiting.is_alive():
            waiting.cancel()
            waiting.join()
        if bars:
            bars.stop()


def ends(lower: datetime | None, upper: datetime | None, ids: IdRange | None, zone: tzinfo) -> list[str]:
    """Of a partition's range."""
    if ids:
        return list(map(str, (end if end is not None else "open" for end in id_ends(ids).values())))
    return [text.moment(at, zone) if at else "" for at in (lower, upper)]
