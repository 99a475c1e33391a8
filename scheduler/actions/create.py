"""Gives each period that lacks a partition one. This follows the clock, and the data only for late rows."""

from collections.abc import Iterator
from datetime import timedelta

from scheduler import text
from scheduler.ddl import citus, extras, new_partition
from scheduler.ddl.attach import Attachment, has_large_default
from scheduler.ddl.locks import lock, lock_with_shards, on_referrers, on_targets, transaction
from scheduler.model.bounds import Span
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.phase import Mode
from scheduler.model.step import Action, Extension, Lane, Setback, Step, Traits, Wait, Way
from scheduler.model.tree import Partition
from scheduler.schemes import id_ranges
from scheduler.schemes.time_ranges import grid_for
from scheduler.situation import Situation

ORDER = 20
MOST_SWEPT = 50_000
"""The most rows that a run moves for one period, where it can do so before it takes any lock."""

_URGENT = Extension(1.0, 0.9, "inserts were about to have no partition", (Setback.BUSY, Setback.SLOW), False)


def _periods(situation: Situation) -> list[Span]:
    late = situation.observed.default_rows.late if situation.may_expire else {}
    return [*situation.missing, *situation.long_gap, *late]


def needs(situation: Situation) -> Needs:
    return Needs(tree=True, blueprint=True) if _periods(situation) else Needs()


def plan(situation: Situation) -> Iterator[Step | Finding]:
    if not (periods := _periods(situation)):
        return
    observed, partitions = situation.observed, situation.new_partitions(periods)
    counts = observed.default_rows.by_period | observed.default_rows.late
    if why := new_partition.obstacle(situation, partitions):
        yield from (_step(situation, new, _reason(situation, new), waits=Wait.REPAIR) for new in partitions)
        yield Finding(FindingKind.CANNOT_CREATE, f"no partition can be created: {why}")
        return
    yield from situation.likeness.findings()
    too_large, cannot_move, obstacle = [], [], None
    for new in partitions:
        moves, reason = counts.get(new.span, 0), _reason(situation, new)
        if moves:
            reason += f"; takes {text.plural(moves, 'row')} from the default partition"
        attachment = Attachment(situation, new, situation.record(Action.CREATE, reason, new), moves)
        if attachment.obstacle:
            obstacle = attachment.obstacle
            cannot_move.append(new.name.name)
            yield _step(situation, new, reason, moves=moves, waits=Wait.REPAIR)
        elif attachment.needs or (attachment.sweeps and moves > MOST_SWEPT):
            too_large.append(new.name.name)
            yield _step(situation, new, reason, moves=moves, waits=Wait.RESCUE)
        else:
            ways = _ways(situation, attachment)
            yield _step(situation, new, reason, *ways, moves=moves, fenced=bool(attachment.fence))
    if cannot_move:
        message = f"{text.some(cannot_move)} cannot take rows from the default partition: {obstacle}."
        yield Finding(FindingKind.CANNOT_MOVE, message)
    if too_large:
        rows = observed.default_rows
        message = (
            f"{text.some(too_large)} cannot be created without holding up writers, because the default partition "
            f"has {text.plural(rows.count, 'row')} in {text.size(rows.bytes)}. "
            f"Run: {text.command('rescue', observed.table.name)}"
        )
        yield Finding(FindingKind.RESCUE, message)


def _reason(situation: Situation, new: Partition) -> str:
    if new.ids:
        return f"keeps {situation.policy.id_lead} ids ahead"
    if situation.is_late(new):
        return "for late rows; it has expired, so its removal is planned next"
    if new.upper <= situation.now:
        return "fills a gap inside retention"
    return "the current period" if new.lower <= situation.now else f"within {situation.policy.lead} ahead"


def _is_urgent(situation: Situation, new: Partition) -> bool:
    """Whether inserts fail now, or soon will. A default partition would take them."""
    if new.ids:
        return not situation.table.default and id_ranges.is_short(situation.policy, situation.observed)
    soon = situation.now + min(situation.policy.lead.typical / 2, timedelta(days=1))
    return not situation.table.default and new.upper > situation.now and new.lower < soon


def _step(
    situation: Situation,
    new: Partition,
    reason: str,
    *ways: Way,
    moves: int = 0,
    waits: Wait | None = None,
    fenced: bool = False,
) -> Step:
    policy = situation.policy
    if situation.is_late(new):  # No insert needs it, so it waits like any expiry.
        traits: Traits = {"moves": moves, "waits": waits, "leads_on": True, "needs_window": True}
        return situation.step(Action.CREATE, "created", new, reason, *ways, **traits)
    urgent = _is_urgent(situation, new) and policy.pause < _URGENT.budget
    return situation.step(
        Action.CREATE,
        "created",
        new,
        reason,
        *ways,
        lane=Lane.CREATION,
        due=None if new.ids else policy.lead.before(new.lower, policy.timezone),
        extensions=(_URGENT,) if urgent else (),
        moves=moves,
        leads_on=fenced or bool(new.ids and moves),  # Ids count as used once their rows are in a partition.
        waits=waits,
    )


def _ways(situation: Situation, attachment: Attachment) -> tuple[Way, ...]:
    policy, new = situation.policy, attachment.partition
    ways = attachment.ways(_is_urgent(situation, new))
    if "citus" not in situation.server.extensions or policy.create_with != "auto" or new.ids:
        return ways
    if len(attachment.members) > 1 or attachment.moves or has_large_default(situation) or situation.blueprint.locked:
        return ways
    if not citus.can_create(situation.server, situation.observed, grid_for(policy, situation.observed), new):
        return ways
    fallback = ways[0]._replace(after=(Setback.BUSY, Setback.SLOW, Setback.REFUSED), lasting=True)
    return _with_citus(situation, attachment), fallback, *ways[1:]


def _with_citus(situation: Situation, attachment: Attachment) -> Way:
    table, blueprint, new, members = situation.table, situation.blueprint, attachment.partition, attachment.members
    calling = transaction(
        situation,
        attachment.record,
        [
            *citus.create(table, grid_for(situation.policy, situation.observed), new),
            *new_partition.furnish(table, blueprint, members),
            *new_partition.triggers(table, members),
            *extras.foreign_keys(table, members),
            *new_partition.secure(blueprint, [new.name]),
            *extras.identities(blueprint, members),
        ],
        [
            *(lock_with_shards(table) if table.default else [lock(table.relation, Mode.EXCLUSIVE)]),
            *on_targets(table, Mode.SHARE_ROW),
            *on_referrers(table, Mode.SHARE_ROW),
            *extras.locks(members),
        ],
        notes=(new_partition.noted(situation, new),),
    )
    return Way((calling._replace(budget=citus.budget(situation.policy)),))
