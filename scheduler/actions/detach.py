"""Detaches an expired partition, for its grace or for good."""

from collections.abc import Iterator

from scheduler.ddl import hooks, removal, still_due
from scheduler.model.observation import Needs
from scheduler.model.step import Action, Lane, Step, Way
from scheduler.situation import Situation

ORDER = 40


def needs(situation: Situation) -> Needs:
    partitions = tuple(one.partition for one in situation.leaving if one.becomes)
    return Needs(counted=partitions, tree=bool(partitions))


def plan(situation: Situation) -> Iterator[Step]:
    for one in situation.leaving:
        partition, reason, due, state, _ = one
        if not state:
            continue
        ways = [still_due.checked(situation, one, Way((removal.detach(situation, partition, reason, state),)))]
        if removal.can_detach_concurrently(situation, partition):
            ways.append(removal.concurrently(situation, partition, reason, state))
        step = situation.step(
            Action.DETACH,
            "detached",
            partition,
            reason,
            *(hooks.checked_first(situation, partition, way) for way in ways),
            lane=Lane.EXPIRY,
            due=due,
            rehearsal=removal.reference_check(situation.table, partition),
            removes=True,
            yields_to_holds=True,
            needs_window=True,
        )
        yield step
        if hooks.needs_call(situation, partition):
            yield hooks.before_expire_step(situation, partition, state)._replace(due=step.due, follows=step.id)
