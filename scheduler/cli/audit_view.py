"""Prints the audit. JSON and CSV list every removal, streamed from the database."""

import sys
from collections.abc import Iterator
from datetime import datetime

from scheduler import __version__, text
from scheduler.cli import output
from scheduler.reports import wording
from scheduler.reports.audit import LATEST, Audit, TableAudit

_REMOVAL = (
    *("table", "partition", "action", "at", "from", "to", "bytes", "rows", "rows_estimated"),
    *("role", "host", "reason", "archive", "database"),
)
_CSV = ("record", *_REMOVAL)


def show(audits: list[Audit], failures: list[str], since: datetime | None, form: str) -> None:
    if form == "html":
        from scheduler.reports import page

        sys.stdout.writelines(page.render(audits, failures, since))
    elif form == "json":
        _json(audits, failures, since)
    elif form == "csv":
        output.records(form, _CSV, _rows(audits, failures))
    else:
        _terminal(audits, failures)


def _removals(audits: list[Audit]) -> Iterator[output.Record]:
    for audit in audits:
        for entry in audit.removals():
            yield dict(zip(_REMOVAL, (*entry[1:], audit.database), strict=True))


def _described(table: TableAudit) -> output.Record:
    return {
        **{key: getattr(table, key) for key in ("table", "database", "policy", "cutoff", "oldest", "oldest_is_exact")},
        "next_expiry": table.next_expiry and dict(zip(("partition", "at"), table.next_expiry, strict=True)),
        "partitions": table.partitions,
        "bytes": table.bytes,
        "holds": [hold.described() for hold in table.holds],
        "detached": [{"partition": name, "dropped_from": when} for name, when in table.detached],
        "changes": [note._asdict() for note in table.notes],
        "removed": table.removed,
        "findings": [finding.described() for finding in table.findings],
    }


def _json(audits: list[Audit], failures: list[str], since: datetime | None) -> None:
    passed, verdict = wording.verdict(audits, failures)
    tables = [table for audit in audits for table in audit.tables]
    head = {"format": 1, "written_by": f"lifecycle {__version__}", "passed": passed, "verdict": verdict}
    head |= {"at": audits[0].now if audits else None, "since": since, "errors": failures}
    lists = {
        "chains": (
            {"database": t.database, "id": t.chain.id, "table": t.table, "length": t.chain.length, "head": t.chain.head}
            for t in tables
            if t.chain
        ),
        "findings": (
            {"table": t.table, "kind": f.kind, "message": f.message, "database": t.database}
            for t in tables
            for f in t.problems
        ),
        "tables": map(_described, tables),
        "without_policy": ({"table": name, "database": a.database} for a in audits for name in a.without_policy),
        "removals": _removals(audits),
    }
    sys.stdout.write(output.to_json(head)[:-1])
    for key, records in lists.items():
        sys.stdout.write(f',\n"{key}": ')
        output.json_array(records, end="")
    print("}")


def _rows(audits: list[Audit], failures: list[str]) -> Iterator[output.Record]:
    passed, verdict = wording.verdict(audits, failures)
    yield {
        "record": "verdict",
        "action": "pass" if passed else "fail",
        "reason": verdict,
        "at": audits[0].now if audits else None,
    }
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
    for record in _removals(audits):
        record["record"] = "removal"
        yield record


def _terminal(audits: list[Audit], failures: list[str]) -> None:
    passed, verdict = wording.verdict(audits, failures)
    output.show(verdict, "good" if passed else "bad")
    for audit in audits:
        for table in audit.tables:
            print()
            output.show(f"{table.table} in {table.database}" if len(audits) > 1 else table.table, "title")
            for finding in table.findings:
                label = "FINDING" if finding.attention else "Notice"
                output.show(
                    f"{label:<14}{finding.kind}: {finding.message}", "bad" if finding.attention else "notice", 2, 14
                )
            for label, value in wording.facts(table):
                output.show(f"{label:<14}{value}", indent=2, hang=14)
            if table.latest:
                rows = (wording.removal(entry, table.zone) for entry in reversed(table.latest))
                output.table(("WHEN", "ACTION", "PARTITION", "PERIOD", "AMOUNT", "BY"), rows, indent=4)
            if table.removed["dropped"] + table.removed["detached"] > LATEST:
                output.show(f"These are the latest {LATEST}. --format csv or json lists every one.", "soft", 4)
        if audit.without_policy:
            print()
            output.show(
                f"{text.plural(len(audit.without_policy), 'partitioned table')} with no policy: "
                f"{', '.join(audit.without_policy)}",
                "notice",
            )
