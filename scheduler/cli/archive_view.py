"""Shows what `archive list` and `archive verify` found."""

from datetime import UTC

from scheduler import text
from scheduler.cli import output, tables
from scheduler.reports.stored_archives import Archive, ArchiveReport

_FIELDS = (
    *("table", "partition", "from", "to", "format", "rows", "bytes", "state", "verified", "problem", "location"),
    *("written_at", "sha256", "recorded", "id_from", "id_to"),
)
_HEADINGS = ("Table", "Partition", "From", "To", "Format", "Size", "State", "Manifest")


def show(report: ArchiveReport, form: str, verified: bool) -> None:
    for notice in report.notices:
        output.say(notice)
    if form != "table":
        output.records(form, _FIELDS, map(_record, report.archives))
        return
    if report.archives:
        tables.show(_HEADINGS, map(_row, report.archives), lift=["Table"])
    for one in report.archives:
        if one.problem:
            output.show(f"{one.table}: {text.sentence(one.problem)}", "bad" if one.attention else "notice")
    if report.archives or not report.errors:
        output.show(_summary(report, verified), "good" if report.ok and report.archives else None)


def _record(one: Archive) -> output.Record:
    values = {**vars(one), "from": one.lower, "to": one.upper}
    return {field: values[field] for field in _FIELDS}


def _row(one: Archive) -> list[object]:
    ends: list[object] = [*output.ends(one.lower, one.upper, None, UTC)]
    if one.id_from is not None or one.id_to is not None:
        ends = ["open" if end is None else end for end in (one.id_from, one.id_to)]
    amount = text.amount(one.bytes, one.rows, False)
    return [one.table, one.partition, *ends, one.format, amount, one.state, one.location.rpartition("/")[2]]


def _summary(report: ArchiveReport, verified: bool) -> str:
    if not report.archives:
        return "No archives."
    found = f"{text.plural(len(report.archives), 'archive')}, {text.size(sum(a.bytes or 0 for a in report.archives))}."
    if verified:
        found += f" {sum(one.verified for one in report.archives):,} read back whole."
    faulty = sum(one.attention for one in report.archives)
    return f"{found} {faulty:,} {'needs' if faulty == 1 else 'need'} attention." if faulty else found
