"""What people have yet to be told. Each table and kind of finding is told once, so that one mutes no other."""

from collections.abc import Sequence

from scheduler.db.connection import Database
from scheduler.ledger import notified
from scheduler.ledger.notified import Look
from scheduler.model.finding import OF_RUNS, ONLY_IF_THOROUGH, FindingKind
from scheduler.model.results import News, TableResult
from scheduler.reports.status import Status

_UNTIL_EXPIRY = (FindingKind.OVERDUE, FindingKind.MAX_AGE, FindingKind.DETACH_PENDING)
_LONGEST = 2000


def _look(status: Status, runs: Sequence[TableResult], thorough: bool) -> Look:
    findings = [*status.findings, *(finding for run in runs for finding in run.findings if finding.kind in OF_RUNS)]
    unjudged: list[FindingKind] = [] if thorough else [*ONLY_IF_THOROUGH]
    if any(finding.kind is FindingKind.LAST_RUN for finding in findings):
        unjudged += OF_RUNS
    # Where expiry has yet to have its turn, what it is about to remove is no news.
    premature = _UNTIL_EXPIRY if all(run.unfinished for run in runs) else ()
    unjudged += [finding.kind for finding in findings if finding.kind in premature]
    found: dict[FindingKind, str] = {}
    for finding in findings:
        if finding.attention and finding.kind not in (FindingKind.LAST_RUN, *premature):
            found[finding.kind] = f"{found.get(finding.kind, '')} {finding.message}".strip()[:_LONGEST]
    if status.needs_attention and not found:  # It has not recovered.
        unjudged = list(FindingKind)
    return Look(status.ledger_id or 0, found, unjudged)


def since_last_told(
    db: Database, statuses: Sequence[Status], runs: Sequence[TableResult], thorough: bool
) -> list[News]:
    """It counts as told once this returns."""
    by_table: dict[str, list[TableResult]] = {}
    for run in runs:
        by_table.setdefault(run.plan.table, []).append(run)
    looks = {one.table: _look(one, by_table.get(one.table, []), thorough) for one in statuses if one.ledger_id}
    changes, news = notified.update(db, list(looks.values())) if looks else {}, []
    for table, look in looks.items():
        if (change := changes.get(look.table_id)) and (change.new or change.recovered):
            trouble = " ".join(look.found[kind] for kind in change.new) or None
            news.append(News(db.label, table, trouble, look.table_id, tuple(change.new)))
    return news


def take_back(db: Database, lost: Sequence[News]) -> None:
    if statements := [notified.forgetting(one.ledger_id, one.kinds) for one in lost if one.database == db.label]:
        db.write(*statements, lock_timeout=10)
