"""The audit as one self-contained, printable page."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from scheduler import __version__, text
from scheduler.reports import wording
from scheduler.reports.audit import LATEST, AuditReport, TableAudit

_COMPACT_FROM = 12


def _drawing(table: TableAudit, now: datetime) -> dict[str, Any] | None:
    """Places along the timeline, in percent."""
    if not table.timeline:
        return None
    first, last = min(part.lower for part in table.timeline), max(part.upper for part in table.timeline)

    def place(instant: datetime) -> float:
        return round((instant - first) / (last - first) * 100, 2)

    def date(instant: datetime) -> str:
        return text.moment(instant, table.zone)

    bars = [
        {
            "kind": part.kind,
            "left": place(part.lower),
            "width": round(place(part.upper) - place(part.lower), 2),
            "title": f"{part.kind}: {date(part.lower)} to {date(part.upper)}",
        }
        for part in sorted(table.timeline, key=lambda part: (part.kind != "removed", part.kind != "archived"))
    ]
    marks = [(label, place(at)) for label, at in (("cutoff", table.cutoff), ("now", now)) if at and first <= at <= last]
    return {"bars": bars, "marks": marks, "first": date(first)[:10], "last": date(last)[:10]}


def render(report: AuditReport) -> Iterator[str]:
    environment = Environment(
        loader=PackageLoader("scheduler.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    sections = [(table, _drawing(table, audit.now)) for audit in report.databases for table in audit.tables]
    sections.sort(key=lambda section: not section[0].problems)
    return environment.get_template("page.html").generate(
        audits=report.databases,
        failures=report.errors,
        sections=sections,
        result=report.verdict.name.lower(),
        verdict=wording.verdict(report),
        caveats=wording.caveats(report),
        compact=len(sections) >= _COMPACT_FROM,
        totals={key: sum(table.removed[key] for table, _ in sections) for key in ("dropped", "bytes")},
        holds=sum(len(table.holds) for table, _ in sections),
        records=sum(table.chain.length for table, _ in sections if table.chain),
        latest=LATEST,
        version=__version__,
        text=text,
        wording=wording,
    )
