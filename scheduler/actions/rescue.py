"""Empties a large default partition into its periods. Each period moves in one transaction."""

from collections.abc import Iterator, Mapping

from scheduler import text
from scheduler.ddl.attach import Attachment
from scheduler.ddl.locks import WHOLE_TABLE
from scheduler.ddl.quoting import ident
from scheduler.model.bounds import Span
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.phase import Alone, Record
from scheduler.model.step import Action, Lane, Step, Way
from scheduler.schemes import id_ranges
from scheduler.situation import Situation


def plan(situation: Situation, occupied: Mapping[Span, int]) -> Iterator[Step | Finding]:
    """`occupied` has the rows in each period. The current one goes first, and periods with no rows last."""
    default = situation.observed.default
    now = id_ranges.fronts(situation.policy, situation.observed)[0] if situation.policy.by_ids else situation.now
    periods = sorted({*occupied, *situation.missing}, key=lambda p: (p not in occupied, not p[0] <= now < p[1], p[0]))
    stuck, obstacle, moved = [], None, False
    for new in situation.new_partitions(periods):
        moves = occupied.get(new.span, 0)
        reason = "rescues rows from the default partition" if moves else "was due during a rescue"
        attachment = Attachment(situation, new, situation.record(Action.CREATE, reason, new), moves)
        if attachment.obstacle:
            obstacle = attachment.obstacle
            stuck.append(new.name.name)
            continue
        moved = moved or bool(moves)
        yield situation.step(
            Action.CREATE,
            "created",
            new,
            reason,
            *attachment.ways(),
            lane=Lane.CREATION,
            moves=moves,
            needs=attachment.needs,
        )
    if stuck:
        message = f"{text.some(stuck)} cannot take rows from the default partition: {obstacle}."
        yield Finding(FindingKind.CANNOT_MOVE, message)
    if default and moved:
        reason = "gives the space back, so that later runs need not scan it"
        record = Record(Action.VACUUM, reason, situation.observed.label(default.name))
        vacuum = Alone(record, f"VACUUM (SKIP_LOCKED) {ident(default.name)}", WHOLE_TABLE)
        yield situation.step(Action.VACUUM, "vacuumed", default, reason, Way((vacuum,)), optional=True)
