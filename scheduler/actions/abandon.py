"""Drops the table that an unfinished `restore` was filling, once nothing says that its period is wanted."""

import shlex
from collections.abc import Iterator

from scheduler.ddl import removal
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.remembered import State
from scheduler.model.step import Action, Step, Way
from scheduler.model.tree import Partition
from scheduler.retention.age import has_expired
from scheduler.retention.holds import hold_on
from scheduler.situation import Situation

ORDER = 45


def _is_abandoned(situation: Situation, table: Partition) -> bool:
    """A restore places its hold first, so one that is under way has a hold."""
    observed, policy, now = situation.observed, situation.policy, situation.now
    may_drop = situation.may_expire and policy.expire == "drop"
    return may_drop and has_expired(observed, table, policy.cutoff(now)) and not hold_on(observed, table, now)


def needs(situation: Situation) -> Needs:
    return Needs(tree=bool(situation.observed.loading))


def plan(situation: Situation) -> Iterator[Step | Finding]:
    observed = situation.observed
    for table in observed.loading:
        if _is_abandoned(situation, table):
            way, reason = Way((removal.discard(situation, table.name, State.LOADING),)), "its restore was given up"
            yield situation.step(Action.TIDY, "tidied", table, reason, way, yields_to_holds=True, needs_window=True)
        else:
            label = observed.label(table.name)
            again = shlex.join(["lifecycle", "restore", str(situation.table.name), label])
            message = (
                f"the restore of {label} has not finished, so queries do not find its rows. "
                f"Unless it is still running, finish it with: {again}"
            )
            yield Finding(FindingKind.UNFINISHED, message)
