"""Prints the audit. JSON and CSV list every removal, streamed from the database."""

import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, repeat

from scheduler import __version__, text
from scheduler.cli import output, tables
from scheduler.reports import wording
from scheduler.reports.audit import LATEST, Audit, AuditReport, TableAudit

_REMOVAL = (
    *("table", "partition", "action", "at", "from", "to", "bytes", "rows", "rows_estimated"),
    *("role", "host", "reason", "archive", "database", "id_from", "id_to"),
)
_CSV = ("record", *_REMOVAL)


def show(report: AuditReport, form: str) -> None:
    if form == "html":
        from scheduler.reports import page

        sys.stdout.writelines(page.render(report))
    elif form == "json":
        _json(report)
    elif form == "csv":
        summary = (list(map(row.get, _CSV)) for row in _summary(report))
        output.csv_rows(_CSV, chain(summary, (("removal", *values) for values in _removals(report.databases))))
    else:
        _terminal(report)


def _removals(audits: list[Audit]) -> Iterator[tuple[object, ...]]:
    """The values of `_REMOVAL`."""
    for audit in audits:
        for entry in audit.removals():
            yield *entry[1:-2], audit.database, entry.id_from, entry.id_to


def _due(event: tuple[str, datetime] | None) -> output.Record | None:
    return dict(zip(("partition", "at"), event, strict=True)) if event else None


def _described(table: TableAudit) -> output.Record:
    return {
        **{key: getattr(table, key) for key in ("table", "database", "policy", "cutoff", "oldest", "oldest_is_exact")},
        "next_expiry": _due(table.next_expiry),
        "partitions": table.partitions,
        "bytes": table.bytes,
        "holds": [hold.described() for hold in table.holds],
        "detached": [{"partition": name, "dropped_from": when} for name, when in table.detached],
        "changes": [note._asdict() for note in table.notes],
        "removed": table.removed,
        "archived": table.archived and table.archived.described(),
        "archives_removed": table.gone and table.gone.described(),
        "next_archive_removal": _due(table.next_archive_removal),
        "findings": [finding.described() for finding in table.findings],
        "result": wording.result(table),
        "promise": table.promise,
        "pause": table.pause and table.pause.described(),
        "acknowledgements": [one.described() for one in table.acknowledgements],
    }


def _json(report: AuditReport) -> None:
    audits, audited = report.databases, report.tables
    head = {
        "format": 1,
        "written_by": f"lifecycle {__version__}",
        "passed": report.ok,
        "verdict": wording.verdict(report),
    }
    head |= {"result": report.verdict, "at": audits[0].now if audits else None}
    head |= {"since": report.since, "until": report.until, "errors": report.errors, "caveats": wording.caveats(report)}
    lists = {
        "chains": (
            {"database": t.database, "id": t.chain.id, "table": t.table, "length": t.chain.length, "head": t.chain.head}
            for t in audited
            if t.chain
        ),
        "findings": (
            {"table": t.table, "kind": f.kind, "message": f.message, "database": t.database}
            for t in audited
            for f in t.problems
        ),
        "tables": map(_described, audited),
        "without_policy": ({"table": name, "database": a.database} for a in audits for name in a.without_policy),
        "removals": map(dict, map(zip, repeat(_REMOVAL), _removals(audits))),
    }
    sys.stdout.write(output.to_json(head)[:-1])
    for key, records in lists.items():
        sys.stdout.write(f',\n"{key}": ')
        output.json_array(records, end="", only_json_types=key == "removals")
    print("}")


def _summary(report: AuditReport) -> Iterator[output.Record]:
    audits, action = report.databases, "pass" if report.ok else "fail"
    yield {
        "record": "verdict",
        "action": action,
        "reason": wording.verdict(report),
        "at": audits[0].now if audits else None,
    }
    yield from ({"record": "caveat", "reason": caveat} for caveat in wording.caveats(report))
    for audit in audits:
        for table in audit.tables:
            place = {"database": table.database, "table": table.table}
            yield from (place | {"record": "finding", "action": f.kind, "reason": f.message} for f in table.problems)
            yield from (
                place | {"record": "fact", "action": label.lower(), "reason": value}
                for label, value in wording.facts(table)
            )
        yield from (
            {"record": "without_policy", "database": audit.database, "table": name} for name in audit.without_policy
        )


def _terminal(report: AuditReport) -> None:
    audits, many = report.databases, len(report.tables) > 20
    output.show(wording.verdict(report), "good" if report.ok else "bad")
    for caveat in wording.caveats(report):
        output.show(caveat, "notice")
    for audit in audits:
        for table in audit.tables:
            print()
            name = f"{table.table} in {table.database}" if len(audits) > 1 else table.table
            output.show(f"{name}: {wording.result(table)}", "title")
            for finding in table.findings:
                label = "Finding" if finding.attention else "Notice"
                output.show(
                    f"{label:<14}{finding.kind}: {finding.message}", "bad" if finding.attention else "notice", 2, 14
                )
            for label, value in wording.facts(table):
                output.show(f"{label:<14}{value}", indent=2, hang=14)
            if table.latest:
                rows = (wording.removal(entry, table.zone) for entry in reversed(table.latest))
                headings = ("When", "Action", "Partition", "Period", "Amount", "By")
                tables.show(headings, rows, ["When", "By"], indent=2, many=many)
            if table.removals > LATEST:
                output.show(f"These are the latest {LATEST}. --format csv or json lists every one.", "soft", 2)
        if audit.without_policy:
            print()
            output.show(
                f"{text.plural(len(audit.without_policy), 'partitioned table')} with no policy: "
                f"{', '.join(audit.without_policy)}",
                "notice",
            )
