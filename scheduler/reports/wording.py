"""The audit's facts in words, shared by its terminal form and its page."""

from datetime import datetime, tzinfo

from scheduler import text
from scheduler.ledger.evidence import Removal
from scheduler.model.bounds import END, LONG_AGO, id_ends
from scheduler.model.step import Action
from scheduler.model.verdict import Verdict
from scheduler.reports.archive_life import Shelf
from scheduler.reports.audit import AuditReport, TableAudit

_ABOUT_RETENTION = (
    *("interval", "retain", "time_column", "max_size", "min_retain", "expire", "grace", "archive", "max_age"),
    *("archive_retain", "before_expire", "late_rows", "timezone", "window"),
)
_NOTES: dict[str, str] = {
    Action.POLICY: "Policy change",
    Action.RELEASE: "Released",
    Action.RESTORE: "Restored",
    Action.REBUILD: "Rebuilt",
    Action.PAUSE: "Paused",
    Action.RESUME: "Resumed",
    Action.ACK: "Acknowledged",
}


def verdict(report: AuditReport) -> str:
    judged = [table for table in report.tables if table.verdict]
    troubled, tables = [table for table in judged if table.problems], text.plural(len(judged), "table")
    found = f"{text.plural(sum(len(table.problems) for table in troubled), 'finding')} in {len(troubled):,} of {tables}"
    unread = f"{text.plural(len(report.errors), 'database')} could not be read"
    if report.verdict is Verdict.MET:
        return f"Retention is met: no findings in {tables}."
    causes = [found] if troubled else []
    if report.errors:
        causes.append(unread)
    opening = "Retention is not met" if report.verdict is Verdict.NOT_MET else "Could not tell whether retention is met"
    return f"{opening}: {'; '.join(causes) or 'no table has a policy'}."


def caveats(report: AuditReport) -> list[str]:
    """What the verdict leaves out."""
    lines = [notice.message for audit in report.databases for notice in audit.notices]
    if unmanaged := sum(not table.verdict for table in report.tables):
        lines.append(f"no verdict on {text.plural(unmanaged, 'unmanaged table')}.")
    ends = [f"{word} {text.moment(at)}" for word, at in (("from", report.since), ("before", report.until)) if at]
    if ends:
        lines.append(f"only events {' and '.join(ends)} are listed and judged.")
    return [line[0].upper() + line[1:] for line in lines]


def result(table: TableAudit) -> str:
    return table.verdict or "unmanaged"


def when(stamp: str | None, zone: tzinfo) -> str:
    return text.moment(datetime.fromisoformat(stamp), zone) if stamp and stamp[0].isdigit() else stamp or ""


def removal(entry: Removal, zone: tzinfo) -> list[str]:
    return [
        when(entry.at, zone),
        f"{entry.action} (archived)" if entry.archive and entry.action != Action.REMOVE_ARCHIVE else entry.action,
        entry.partition,
        f"{when(entry.lower, zone)} to {when(entry.upper, zone)}"
        if entry.id_from is None and entry.id_to is None
        else text.id_range(entry.id_from, entry.id_to),
        text.amount(entry.bytes, entry.rows, entry.rows_estimated),
        f"{entry.role}@{entry.host}",
    ]


def _shelf(shelf: Shelf, zone: tzinfo) -> str:
    words = f"{text.plural(shelf.archives, 'archive')} ({text.amount(shelf.bytes, shelf.rows, False)})"
    if shelf.ids:
        return f"{words} of {text.id_range(*id_ends(shelf.ids).values())}"
    return f"{words} of {text.moment(shelf.lower, zone)} to {text.moment(shelf.upper, zone)}"


def oldest(table: TableAudit) -> str:
    """Empty where it was not read."""
    if not table.oldest:
        return "none" if table.timeline else ""
    return ("" if table.oldest_is_exact else "not before ") + text.moment(table.oldest, table.zone)


def facts(table: TableAudit) -> list[tuple[str, str]]:
    zone, removed = table.zone, table.removed
    settings = (
        ", ".join(f"{key} {table.policy[key]}" for key in _ABOUT_RETENTION if key in table.policy)
        if table.policy
        else ""
    )
    lines = [("Promise", table.promise)] if table.promise else []
    lines.append(("Policy", settings or "none; only its history is checked"))
    if table.timeline or table.partitions:
        lines.append(("Stored", f"{text.plural(table.partitions, 'partition')}, {text.size(table.bytes)}"))
    if table.position is not None:
        lines.append(("Ids", f"have reached {table.position}"))
    if table.timeline:
        cutoff = f" (the cutoff is {text.moment(table.cutoff, zone)})" if table.cutoff else ""
        expiry = table.next_expiry and f"{table.next_expiry[0]} on {text.moment(table.next_expiry[1], zone)}"
        lines += [
            ("Oldest data", f"{oldest(table)}{cutoff}"),
            ("Next expiry", expiry or "none"),
        ]
    for hold in table.holds:
        until = f", until {text.moment(hold.until, zone)}" if hold.until else ""
        lines.append((f"Hold {hold.id}", f"{hold.extent(zone)}{until}, by {hold.placed_by}: {hold.reason}"))
    for name, drops in table.detached:
        lines.append(("Detached", f"{name}, {f'dropped from {text.moment(drops, zone)}' if drops else 'kept'}"))
    if table.archived:
        due = table.next_archive_removal
        following = f"; next removal: {due[0]} on {text.moment(due[1], zone)}" if due else ""
        lines.append(("Archived", f"{_shelf(table.archived, zone)}{following}"))
    if table.gone:
        lines.append(("Gone", _shelf(table.gone, zone)))
    for note in table.notes:
        if label := _NOTES.get(note.action):
            what = f"{note.partition}: " if note.partition else ""
            lines.append((label, f"{text.moment(note.at, zone)}, by {note.role}: {what}{note.reason}"))
    done = []
    if removed["dropped"]:
        size = text.amount(removed["bytes"], removed["rows"], removed["rows_estimated"])
        done.append(f"{text.plural(removed['dropped'], 'partition')} dropped ({size})")
    if removed["detached"]:
        done.append(f"{removed['detached']:,} detached")
    dropped = [totals for totals in table.totals if totals.action == Action.DROP]
    dated = all(totals.upper not in (END, LONG_AGO) for totals in dropped)
    if dated and (ages := [totals.youngest for totals in dropped if totals.youngest]):
        done.append(f"no dropped row was younger than {text.span(min(ages))}")
    lines.append(("Removed", "; ".join(done) or "nothing"))
    if table.chain and table.chain.length:
        lines.append(("History", f"{text.plural(table.chain.length, 'record')}, head {table.chain.head}"))
    return lines
