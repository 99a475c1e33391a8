"""Prints the status, and one table's partitions."""

from datetime import timedelta

from scheduler import text
from scheduler.cli import output, plan_view, tables
from scheduler.model.bounds import END, id_ends
from scheduler.model.verdict import Verdict
from scheduler.reports.inventory import Inventory, Item
from scheduler.reports.status import Status, StatusReport

FIELDS = (
    *("table", "needs_attention", "runway_seconds", "covered_until", "has_default", "partitions", "bytes"),
    *("default_rows", "missing", "overdue", "held", "detached", "last_success", "timeline", "findings", "database"),
    *("verdict", "pause", "acknowledgements", "position", "runway_ids"),
)
_HEADINGS = ("Table", "Verdict", "Runway", "Partitions", "Size", "Last success", "Timeline")
_LEGEND = "Timeline: = kept, > ahead, . gap, X overdue, H held, d detached"
_PARTITION_FIELDS = (
    *("table", "partition", "from", "to", "bytes", "rows", "rows_estimated"),
    *("state", "kept_because", "goes_at", "database", "id_from", "id_to"),
)


def _brief(length: timedelta) -> str:
    seconds = max(length.total_seconds(), 0)
    unit, each = next(
        (u, n) for u, n in (("days", 86400), ("h", 3600), ("min", 60), ("s", 1)) if seconds >= 2 * n or n == 1
    )
    return f"{seconds // each:.0f} {unit}"


def _cells(status: Status) -> list[str]:
    success = f"{_brief(status.now - status.last_success)} ago" if status.last_success else "never"
    if not status.covered_until and status.runway_ids is None:
        return [status.verdict, "-", "-", "-", success, ""]
    runway = "for ever" if status.covered_until == END else _brief(status.runway) if status.runway else "none"
    if status.runway_ids:
        runway = f"{status.runway_ids:,} ids" + (f" (~{runway})" if status.covered_until else "")
    return [status.verdict, runway, f"{status.partitions:,}", text.size(status.bytes), success, status.timeline]


def _record(status: Status) -> output.Record:
    derived = {
        "runway_seconds": None
        if status.runway_ids and not status.covered_until
        else int(status.runway.total_seconds()),
        "findings": [finding.described() for finding in status.findings],
        "pause": status.pause and status.pause.described(),
        "acknowledgements": [one.described() for one in status.acknowledgements],
    }
    return {name: derived[name] if name in derived else getattr(status, name) for name in FIELDS}


def show(report: StatusReport, form: str) -> None:
    statuses, several = report.tables, len({status.database for status in report.tables}) > 1
    if form != "table":
        output.records(form, FIELDS, map(_record, statuses))
    elif statuses:
        names = [f"{status.table} in {status.database}" if several else status.table for status in statuses]
        rows = ([name, *_cells(status)] for name, status in zip(names, statuses, strict=True))
        tables.show(_HEADINGS, rows, lift=["Table"])
        output.show(_LEGEND, "soft")
        print()
        for name, status in zip(names, statuses, strict=True):
            plan_view.findings(name, status.findings)
    for notice in report.notices:
        plan_view.findings(notice.table or notice.database, [notice], form)
    if form == "table":
        output.show(_summary(report), "good" if report.ok else "bad")
    elif not statuses:
        output.say(_summary(report))


def _summary(report: StatusReport) -> str:
    total, verdicts = text.plural(len(report.tables), "table"), [status.verdict for status in report.tables]
    if report.ok:
        paused = sum(bool(status.pause) for status in report.tables)
        return f"All is well: {total}" + (f", {paused:,} paused." if paused else ".")
    parts = []
    if failed := verdicts.count(Verdict.NOT_MET):
        parts.append(f"Attention needed: {failed:,} of {total}.")
    if unknown := verdicts.count(Verdict.UNKNOWN):
        parts.append(f"Could not tell: {unknown:,} of {total}.")
    if report.errors:
        parts.append(f"Could not tell: {text.plural(len(report.errors), 'database')} could not be read.")
    return " ".join(parts) or "Could not tell: no table has a policy."


def _partition_record(inventory: Inventory, item: Item) -> output.Record:
    size = (item.size.bytes, item.size.rows, not item.size.counted) if item.size else (None, None, None)
    values = (item.partition, item.lower, item.upper, *size, item.state, item.kept_because, item.goes_at)
    return dict(
        zip(_PARTITION_FIELDS, (item.table, *values, inventory.database, *id_ends(item.ids).values()), strict=True)
    )


def _partition_row(inventory: Inventory, item: Item) -> list[str]:
    lower, upper = output.ends(item.lower, item.upper, item.ids, inventory.zone)
    goes = text.moment(item.goes_at, inventory.zone) if item.goes_at else "no date"
    goes = "now" if item.goes_at == inventory.now else goes
    return [
        item.partition,
        lower,
        upper,
        text.size(item.size.bytes) if item.size else "",
        item.state,
        goes,
        item.kept_because,
    ]


def show_partitions(inventory: Inventory, form: str) -> None:
    if form != "table":
        output.records(form, _PARTITION_FIELDS, (_partition_record(inventory, item) for item in inventory.items))
    elif inventory.items:
        headings = ("Partition", "From", "To", "Size", "State", "Goes", "Kept because")
        tables.show(headings, (_partition_row(inventory, item) for item in inventory.items), lift=["Kept because"])
    else:
        output.show(f"{inventory.table} has no partitions.")
