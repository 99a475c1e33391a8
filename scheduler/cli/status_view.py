"""Prints the status in 80 columns."""

from collections.abc import Sequence
from datetime import timedelta

from scheduler import text
from scheduler.cli import output, plan_view
from scheduler.model.bounds import END
from scheduler.reports.status import Status

FIELDS = (
    *("table", "needs_attention", "runway_seconds", "covered_until", "has_default", "partitions", "bytes"),
    *("default_rows", "missing", "overdue", "held", "detached", "last_success", "timeline", "findings", "database"),
)
_HEADINGS = ("RUNWAY", "UNTIL", "PART", "SIZE", "DFLT", "LATE", "HELD", "RAN", "TIMELINE")


def _brief(length: timedelta) -> str:
    seconds = max(length.total_seconds(), 0)
    unit, each = next((u, n) for u, n in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)) if seconds >= 2 * n or n == 1)
    return f"{seconds // each:.0f}{unit}"


def _count(number: int | None) -> str:
    if number is None:
        return "-"
    return str(number) if number < 10_000 else f"{number // 1000}k" if number < 10**6 else f"{number // 10**6}M"


def _cells(status: Status) -> list[str]:
    ran = _brief(status.now - status.last_success) if status.last_success else "-"
    if not status.covered_until:
        return [*("-" for _ in range(7)), ran, ""]
    runway, until = _brief(status.runway), f"{status.covered_until:%Y-%m-%d}"
    if status.covered_until == END:
        runway, until = "open", "for ever"
    elif status.runway < timedelta(days=1):
        runway, until = (runway, f"{status.covered_until:%H:%M} UTC") if status.runway else ("none", "now")
    counts = map(_count, (status.default_rows, status.overdue, status.held))
    return [
        runway,
        until,
        _count(status.partitions),
        text.size(status.bytes).replace(" ", ""),
        *counts,
        ran,
        status.timeline,
    ]


def _record(status: Status) -> output.Record:
    derived = {
        "runway_seconds": int(status.runway.total_seconds()),
        "findings": [finding.described() for finding in status.findings],
    }
    return {name: derived[name] if name in derived else getattr(status, name) for name in FIELDS}


def show(statuses: Sequence[Status], form: str) -> None:
    if form != "table":
        output.records(form, FIELDS, map(_record, statuses))
        return
    several = len({status.database for status in statuses}) > 1
    names = [text.printable(f"{s.table} in {s.database}" if several else s.table) for s in statuses]
    rows = [list(_HEADINGS), *map(_cells, statuses)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = (output.width() or 10_000) - sum(widths) - len(widths) - 1
    wide = min(max(map(len, ["TABLE", *names])), max(room, 5))
    marks = [(" ", "soft"), *(("!", "bad") if status.needs_attention else (" ", None) for status in statuses)]
    for name, row, (mark, style) in zip(["TABLE", *names], rows, marks, strict=True):
        if len(name) > wide:  # A name is never cut, since the part that is cut may be what tells it apart.
            output.show(mark + name, style)
            name, mark = "", " "
        cells = " ".join(cell.rjust(width) for cell, width in zip(row[:-1], widths, strict=False))
        print(output.styled(f"{mark}{name.ljust(wide)} {cells} {row[-1]}".rstrip(), style))
    print()
    for name, status in zip(names, statuses, strict=True):
        plan_view.findings(name, status.findings)
    troubled = sum(status.needs_attention for status in statuses)
    total = text.plural(len(statuses), "table")
    output.show(
        f"Attention needed: {troubled:,} of {total}." if troubled else f"All is well: {total}.",
        "bad" if troubled else "good",
    )
