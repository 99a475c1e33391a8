"""A table's archives as its history has them: those that are stored, those that are gone, and those that should be."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scheduler import text
from scheduler.ledger.evidence import Archived
from scheduler.model.archived import Archive
from scheduler.model.bounds import BEGINNING, END, IdRange, id_ends
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import RETIRED, Hold, Memory
from scheduler.policy.durations import parse_duration
from scheduler.policy.schedule import Schedule
from scheduler.reports import lateness, unmanaged
from scheduler.retention.archives import hold_on_archive, removed_at


class Shelf(NamedTuple):
    """Some archives, added up. Rows that were archived twice count twice."""

    archives: int
    bytes: int
    rows: int
    lower: datetime
    upper: datetime
    ids: IdRange | None

    @classmethod
    def of(cls, some: Sequence[Archive]) -> "Shelf | None":
        if not some:
            return None
        ids = [end for archive in some for end in archive.ids or ()]
        amounts = sum(archive.bytes for archive in some), sum(archive.rows for archive in some)
        period = min(archive.lower for archive in some), max(archive.upper for archive in some)
        return cls(len(some), *amounts, *period, (min(ids), max(ids)) if ids else None)

    def described(self) -> dict[str, object]:
        ends = {
            "from": None if self.lower == BEGINNING else self.lower,
            "to": None if self.upper == END else self.upper,
        }
        return {"archives": self.archives, "bytes": self.bytes, "rows": self.rows, **ends, **id_ends(self.ids)}


def _unheld(plan: TablePlan, archives: Sequence[Archived]) -> list[Archive]:
    if not plan.observation or not plan.policy.archive_retain:
        return []
    stored = (one.archive for one in archives if not one.removed_at)
    return [archive for archive in stored if not hold_on_archive(plan.observed, archive, plan.now)]


def next_removal(plan: TablePlan, archives: Sequence[Archived]) -> tuple[str, datetime] | None:
    dates = [(removed_at(plan.policy, archive), archive.partition) for archive in _unheld(plan, archives)]
    when, partition = min(dates, default=(END, ""))
    return None if when == END else (partition, when)


def abandoned(known: Memory, archives: Sequence[Archived], holds: Sequence[Hold], now: datetime) -> set[str]:
    """Of a table that no run serves, such as a tenant that was dropped: those past its last `archive_retain`."""
    settings = json.loads(known.policy or RETIRED)
    if "archive_retain" not in settings:
        return set()
    limit = parse_duration(settings["archive_retain"]).before(now, ZoneInfo(settings["timezone"]))
    old = (one.archive for one in archives if not one.removed_at and one.archive.end <= limit)
    return {archive.name for archive in old if not unmanaged.is_held(known, archive, holds, now)}


def forgotten(plan: TablePlan, archives: Sequence[Archived], schedule: Schedule) -> Iterator[Finding]:
    """Runs go by `lifecycle.archives`, for which no hash vouches. So what is due is worked out from the history too."""
    if not (unheld := _unheld(plan, archives)) or plan.observed.archives_unreadable:
        return
    known = {archive.location for archive in plan.observed.old_archives}
    limit = plan.now - lateness.slack(plan, schedule)
    if lost := [one.name for one in unheld if one.location not in known and removed_at(plan.policy, one) < limit]:
        message = (
            "past archive_retain by the history, but not by lifecycle.archives, so no run removes them: "
            f"{text.some(lost)}. Put those rows back as they were."
        )
        yield Finding(FindingKind.OVER_AGE, message)
