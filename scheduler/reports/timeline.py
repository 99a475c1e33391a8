"""A table's time as stretches of one kind each, for `status` and the audit's page."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from scheduler.model.bounds import BEGINNING, Range
from scheduler.model.plan import TablePlan
from scheduler.model.step import Step
from scheduler.schemes.time_ranges import gaps

# Where stretches share a character, the later kind here shows.
MARKS = {
    "removed": " ",
    "archived": "a",
    "ahead": ">",
    "kept": "=",
    "detached": "d",
    "held": "H",
    "overdue": "X",
    "gap": ".",
}


class Stretch(NamedTuple):
    lower: datetime
    upper: datetime
    kind: str


def stretches(
    plan: TablePlan, overdue: list[Step], removed: Range | None = None, archived: Sequence[Range] = ()
) -> list[Stretch]:
    observed, policy, now = plan.observed, plan.policy, plan.now
    if policy.by_ids:
        return []
    kinds = dict.fromkeys(observed.detached, "detached")
    kinds |= {step.partition.oid: "overdue" for step in overdue if step.partition}
    kinds |= {partition.oid: "held" for partition, _ in plan.held}
    last = policy.lead.after(now, policy.timezone) if policy.create else now
    parts = [
        Stretch(p.lower, p.upper, kinds.get(p.oid) or ("ahead" if p.lower > now else "kept"))
        for p in (*observed.detached.values(), *observed.partitions)
    ]
    floor = policy.floor(now)
    wanted_from = max(
        floor if isinstance(floor, datetime) else BEGINNING, min([now, *(p.lower for p in observed.partitions[:1])])
    )
    parts += [
        Stretch(max(a, wanted_from), min(b, last), "gap")
        for a, b in gaps(observed.partitions)
        if b > wanted_from and a < last
    ]
    parts += [Stretch(*removed, "removed")] if removed else []
    parts += [Stretch(*period, "archived") for period in set(archived)]
    # An open end is drawn a little past the rest.
    finite = [bound for part in parts for bound in (part.lower, part.upper) if 1900 < bound.year < 2200]
    first, last = min([now, *finite]), max([last, *finite])
    margin = (last - first) / 10
    merged: list[Stretch] = []
    for lower, upper, kind in sorted(parts):
        lower, upper = max(lower, first - margin), min(upper, last + margin)
        if merged and merged[-1].kind == kind and merged[-1].upper == lower:
            merged[-1] = Stretch(merged[-1].lower, upper, kind)
        else:
            merged.append(Stretch(lower, upper, kind))
    return merged


def as_text(parts: list[Stretch], width: int) -> str:
    if not parts:
        return ""
    first = parts[0].lower
    length, cells = max(part.upper for part in parts) - first, [" "] * width
    for part in sorted(parts, key=lambda part: list(MARKS).index(part.kind)):
        start, end = (min(int((bound - first) / length * width), width) for bound in (part.lower, part.upper))
        for place in range(min(start, width - 1), max(end, min(start + 1, width))):
            cells[place] = MARKS[part.kind]
    return "".join(cells)
