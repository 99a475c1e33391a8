"""Prints holds, and what a new one keeps."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

from scheduler import text
from scheduler.cli import output, tables
from scheduler.model.bounds import BEGINNING, END, id_ends
from scheduler.model.results import Effect, Gone, ListedHold

_FIELDS = (
    *("id", "table", "from", "to", "until", "reason", "placed_at", "placed_by", "in_force", "database"),
    *("released_at", "released_by", "release_reason", "id_from", "id_to"),
)
_MOST_LISTED = 20


def _record(listed: ListedHold) -> output.Record:
    return {**listed.hold.described(), "in_force": listed.in_force, "database": listed.database}


def _row(listed: ListedHold, several: bool) -> tuple[object, ...]:
    hold, reason = listed.hold, listed.hold.reason
    state = "in force" if listed.in_force else "ended"
    if hold.released_at:
        state, why = "released", f": {hold.release_reason}" if hold.release_reason else ""
        reason += f" (released on {text.moment(hold.released_at)} by {hold.released_by or 'an unknown role'}{why})"
    table = f"{hold.table} in {listed.database}" if several else hold.table
    return (
        hold.id,
        hold.extent(),
        text.moment(hold.until) if hold.until else "no end",
        state,
        hold.placed_by,
        table,
        reason,
    )


def show_list(holds: Sequence[ListedHold], form: str) -> None:
    if form != "table":
        output.records(form, _FIELDS, map(_record, holds))
        return
    several, headings = (
        len({one.database for one in holds}) > 1,
        ("Hold", "Range", "Until", "State", "By", "Table", "Reason"),
    )
    tables.show(headings, (_row(one, several) for one in holds), lift=["Table", "Reason"])


def _placed_record(listed: ListedHold) -> output.Record:
    effect = listed.effect
    gone = [
        {"partition": g.partition, "from": g.lower, "to": g.upper, "how": g.how, "at": g.at, "archive": g.archive}
        | id_ends(g.ids)
        for g in (effect.gone if effect else ())
    ]
    archives = [one.location for one in effect.archives] if effect else None
    found = {"partitions": effect.partitions, "bytes": effect.bytes, "gone": gone} if effect else {}
    return (
        _record(listed)
        | {"id": listed.hold.id or None, "partitions": None, "bytes": None, "gone": None, "archives": archives}
        | found
    )


def show_placed(holds: Sequence[ListedHold], zone: tzinfo, form: str) -> None:
    if form != "table":
        output.records(form, (*_FIELDS, "partitions", "bytes", "gone", "archives"), map(_placed_record, holds))
        return
    several = len({one.database for one in holds}) > 1
    for listed in holds:
        hold, where = listed.hold, f" in {listed.database}" if several else ""
        subject = f"Hold {hold.id} is" if hold.id else "A hold would be"
        until = f", until {text.moment(hold.until, zone)}" if hold.until else ""
        output.show(f"{subject} placed on {hold.table}{where}, for {hold.extent(zone)}{until}.", "good")
        for line, style in _effect(listed, zone) if listed.effect else [("What it keeps could not be read.", "notice")]:
            output.show(line, style, indent=2)
        if hold.id:
            output.show(f"To end it: lifecycle hold release {hold.id}", indent=2)


def _effect(listed: ListedHold, zone: tzinfo) -> Iterator[tuple[str, str | None]]:
    effect, hold = listed.effect or Effect(None, None), listed.hold
    size = "size unknown" if effect.bytes is None else text.size(effect.bytes)
    if effect.partitions is None:
        yield f"It keeps what it covers of the whole table ({size}), which has no ranges of time to list.", None
    elif effect.partitions:
        yield (
            f"It keeps {text.plural(len(effect.partitions), 'partition')} ({size}): {text.some(effect.partitions)}",
            None,
        )
    elif not effect.archives:
        yield "It keeps nothing yet: no partition overlaps its range.", "notice"
    if effect.archives:
        count, size = text.plural(len(effect.archives), "archive"), text.size(sum(one.bytes for one in effect.archives))
        yield (
            f"It keeps {count} ({size}), of {text.some(list(dict.fromkeys(a.partition for a in effect.archives)))}",
            None,
        )
    for archive in effect.half_removed:
        yield f"It is too late for {archive.location}: a run has begun to remove that, so its files may be gone.", "bad"
    if effect.default_bytes:
        yield f"It also keeps its rows in the default partition, which has {text.size(effect.default_bytes)}.", None
    if effect.partly_covered and (hold.lower, hold.upper) != (BEGINNING, END):
        names = text.some(effect.partly_covered)
        yield (
            f"It covers only part of {names}. The other rows stay too, and are a finding once they are too old.",
            "notice",
        )
    if effect.gone:
        archived = sum(bool(one.archive) for one in effect.gone)
        count = text.plural(len(effect.gone), "partition")
        yield f"Already gone from its range: {count}, {archived or 'none'} of them archived.", "bad"
        yield from ((_gone(one, zone), None) for one in effect.gone[-_MOST_LISTED:])
        if len(effect.gone) > _MOST_LISTED:
            yield f"These are the latest {_MOST_LISTED}. --format json lists every one.", "soft"


def _gone(one: Gone, zone: tzinfo) -> str:
    when = f", recorded on {text.moment(one.at, zone)}" if one.at else ""
    copy = f" It was archived to {one.archive}" if one.archive else ""
    return f"{one.partition} ({' to '.join(output.ends(one.lower, one.upper, one.ids, zone))}) {one.how}{when}.{copy}"
