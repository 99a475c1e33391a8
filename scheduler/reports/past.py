"""Events in the history that a person must look into, and the acknowledgements that settle them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler import text
from scheduler.ledger.evidence import Archived, Evidence, Note, Totals
from scheduler.model.bounds import HIGHEST_ID
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.step import Action
from scheduler.policy.amounts import Ids, or_ids, parse_size
from scheduler.policy.durations import parse_duration

_BEYOND_ANY_ROW = timedelta(days=500 * 365)


class Acknowledgement(NamedTuple):
    finding: str
    reason: str
    at: datetime
    role: str
    events: tuple[str, ...]

    @classmethod
    def of(cls, note: Note) -> "Acknowledgement":
        finding, events = str(note.detail.get("finding")), note.detail.get("events")
        named = tuple(map(str, events)) if isinstance(events, list) else ()
        return cls(finding, note.reason.removeprefix(f"{finding}: "), note.at, note.role, named)

    def described(self) -> dict[str, object]:
        return self._asdict()

    def as_notice(self) -> Finding:
        events = text.plural(len(self.events), "event")
        message = f"{self.finding} ({events}) was acknowledged by {self.role} on {text.moment(self.at)}: {self.reason}"
        return Finding(FindingKind.ACKNOWLEDGED, message, attention=False)


def settled(notes: Sequence[Note]) -> dict[tuple[str, str], datetime]:
    """When each kind and event was first acknowledged. Only the history counts, since its hashes vouch for it."""
    acknowledgements = (Acknowledgement.of(note) for note in reversed(notes) if note.action == Action.ACK)
    return {(one.finding, event): one.at for one in acknowledgements for event in one.events}


def vanished(notes: Sequence[Note]) -> Iterator[Finding]:
    for note in notes:
        if note.action == Action.VANISH:
            message = f"{note.partition} {note.reason}, with no record. A run noticed on {text.moment(note.at)}."
            yield Finding(FindingKind.VANISHED, message, event=note.key)


def early(evidence: Evidence, totals: Mapping[int, list[Totals]]) -> Iterator[tuple[int, Finding]]:
    for table_id, groups in totals.items():
        for group in (group for group in groups if group.action == Action.DROP):
            if _ids_retained(group.policy, "retain") or _ids_retained(group.policy, "min_retain"):
                yield from ((table_id, finding) for finding in _early_by_ids(evidence, table_id, group.policy))
                continue
            least = _least_retained(group.policy)
            too_soon = group.youngest is not None and group.youngest < least
            for drop in evidence.drops_sooner_than(table_id, group.policy, least) if too_soon else ():
                if _went_for_size(group.policy, drop):
                    continue
                age = text.span(max(drop.at - (drop.upper or drop.at), timedelta()))
                message = f"{drop.partition} was dropped {age} after its upper bound, sooner than its policy allowed."
                yield table_id, Finding(FindingKind.EARLY, message, event=drop.key)


def early_removals(archives: Sequence[Archived], since: datetime, until: datetime) -> Iterator[Finding]:
    for archive, _, _, at, policy in archives:
        least = _least_retained(policy, "archive_retain") if at else timedelta.min
        if at and since <= at < until and (least == timedelta.min or at - archive.end < least):
            message = f"an archive of {archive.partition} went on {text.moment(at)}, sooner than its policy allowed."
            yield Finding(FindingKind.EARLY, message, event=f"removal of {archive.name}")


def _early_by_ids(evidence: Evidence, table_id: int, policy: str | None) -> Iterator[Finding]:
    for drop in evidence.drops_after_fewer_ids(table_id, policy, _ids_retained(policy, "retain") or HIGHEST_ID):
        used, floor = drop.detail.get("ids_used"), _ids_retained(policy, "min_retain")
        if not (floor and isinstance(used, int) and used >= floor and _was_over(policy, drop)):
            message = (
                f"{drop.partition} was dropped sooner than its policy allowed, by the ids and the size on its record."
            )
            yield Finding(FindingKind.EARLY, message, event=drop.key)


def _ids_retained(policy: str | None, key: str) -> int | None:
    try:
        length = or_ids(parse_duration)(json.loads(policy or "")[key])
    except (ValueError, KeyError, TypeError):
        return None
    return length.count if isinstance(length, Ids) else None


def _was_over(policy: str | None, drop: Note) -> bool:
    """By the size in its record, which the record's hash covers."""
    try:
        return bool(drop.detail["table_bytes"] > parse_size(json.loads(policy or "")["max_size"]).count)
    except (ValueError, KeyError, TypeError):
        return False


def _went_for_size(policy: str | None, drop: Note) -> bool:
    past_floor = drop.upper and drop.at - drop.upper >= _least_retained(policy, "min_retain")
    return bool(past_floor and _was_over(policy, drop))


def _least_retained(policy: str | None, key: str = "retain") -> timedelta:
    """The shortest that a recorded length can be, over all months and clock changes."""
    try:
        settings = json.loads(policy or "")
        if settings[key] == "forever" and "max_size" in settings:
            return _BEYOND_ANY_ROW
        retain = parse_duration(settings[key])
    except (ValueError, KeyError, TypeError):
        return timedelta.min
    short_month = timedelta(days=3 if retain.months else 0)
    clock_change = timedelta(hours=2 if retain.months or retain.days else 0)
    return retain.typical - short_month - clock_change
