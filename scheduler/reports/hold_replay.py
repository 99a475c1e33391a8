"""Plays the holds again from the history, and compares them with the ledger's list and with what was dropped."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from scheduler import text
from scheduler.ledger.evidence import Archived, Evidence, HoldRow, Note, Stretch
from scheduler.model.bounds import BEGINNING, END, may_share_rows
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.remembered import Hold, Memory
from scheduler.model.step import Action
from scheduler.policy.names import parse_name


@dataclass(frozen=True)
class Replayed:
    id: int
    placed: Note
    until: datetime | None
    released: datetime | None = None

    @property
    def as_row(self) -> HoldRow:
        lower, upper = self.placed.lower or BEGINNING, self.placed.upper or END
        reason = self.placed.reason.removeprefix(f"hold {self.id}: ")
        return HoldRow(self.placed.table, lower, upper, self.until, reason, self.placed.role, False, self.placed.ids)

    def ends(self, settled: Mapping[int, datetime]) -> datetime:
        return min(filter(None, (self.until, self.released, settled.get(self.id))), default=END)


def replay(notes: Sequence[Note]) -> dict[int, Replayed]:
    holds: dict[int, Replayed] = {}
    for note in sorted(notes, key=lambda note: note.action != Action.HOLD):
        number, until = note.detail.get("hold"), note.detail.get("until")
        if note.action == Action.HOLD and isinstance(number, int):
            holds[number] = Replayed(number, note, _time(until))
        elif note.action == Action.RELEASE and number in holds:
            holds[number] = replace(holds[number], released=note.at)
    return holds


def _time(stored: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(stored))
    except ValueError:
        return None


def alteration(hold: Replayed, rows: Mapping[int, HoldRow]) -> Finding | None:
    row = rows.get(hold.id)
    if hold.released or row == hold.as_row:
        return None
    how = "deleted" if not row else "released" if row.released else "changed"
    message = (
        f"{hold.placed.reason}: it was {how} in lifecycle.holds with no record, so it may no longer keep its rows. "
        "If it is still needed, place it again."
    )
    now = " ".join(
        str(part) for part in (row[:-1] if row and not row.ids else row or ())
    )  # A further change is another event.
    return Finding(FindingKind.HOLD_ALTERED, message, event=f"hold {hold.id} {how} {now}".strip())


def unrecorded(holds: Sequence[Hold], replayed: Mapping[int, Replayed]) -> Iterator[Finding]:
    for hold in holds:
        if hold.id not in replayed or replayed[hold.id].released:
            message = (
                f"hold {hold.id}: {hold.reason}: it is in force in lifecycle.holds, but not in the history. "
                f"Place it properly if it is needed, and then: lifecycle hold release {hold.id}"
            )
            yield Finding(FindingKind.HOLD_ALTERED, message)


def breaches(
    evidence: Evidence, held: Sequence[tuple[int, Replayed]], settled: Mapping[int, datetime]
) -> Iterator[tuple[int, Finding]]:
    """`held` pairs tables with the holds that reach them. `settled` says when an altered hold was given up."""
    stretches = []
    for table_id, hold in held:
        ends = hold.ends(settled)
        with suppress(ValueError):  # A record with no name in it was altered, and its hash says so.
            name, row = parse_name(hold.placed.table), hold.as_row
            stretches.append(Stretch(table_id, name, hold.id, row.lower, row.upper, hold.placed.at, ends, row.ids))
    for number, drop in evidence.drops_during(stretches):
        what = f"{drop.partition} was dropped" if drop.action == Action.DROP else f"an archive of {drop.partition} went"
        message = f"{what} on {text.moment(drop.at)}, while hold {number} was in force."
        yield drop.table_id, Finding(FindingKind.HOLD_BROKEN, message, event=f"{drop.key} in hold {number}")


def breaches_by_name(
    known: Memory, archives: Sequence[Archived], holds: Sequence[Replayed], settled: Mapping[int, datetime]
) -> Iterator[Finding]:
    """Archives that went in spite of a hold on another table, which took a name that their own had."""
    for hold in (hold for hold in holds if hold.placed.table in known.former_names):
        row = hold.as_row
        for archive, _, _, at, _ in archives:
            named = known.former_names[row.table] >= archive.written_at
            if may_share_rows(row, archive) and named and at and hold.placed.at < at < hold.ends(settled):
                message = (
                    f"an archive of {archive.partition} went on {text.moment(at)}, while hold {hold.id} was in force."
                )
                yield Finding(FindingKind.HOLD_BROKEN, message, event=f"removal of {archive.name} in hold {hold.id}")
