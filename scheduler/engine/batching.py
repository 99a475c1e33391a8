"""How many quick steps share a transaction."""

from scheduler.model.definitions import Sibling
from scheduler.model.plan import TablePlan

_HOLD_TARGET = 0.025
"""Seconds for which a batch aims to keep writers waiting."""
_LOCK_SLOTS = 512


def first_size(plan: TablePlan) -> int:
    """A guess for a slow machine, which each batch's real time under lock then corrects."""
    observed, table, policy = plan.observed, plan.observed.table, plan.policy
    counted = max((step.size.bytes for step in plan.steps if step.size and step.size.counted), default=0)
    seconds = 0.00012 * (2 + table.indexes) + 2e-9 * (observed.default_rows.bytes + counted)
    if table.default or table.outgoing or table.incoming or policy.grace or policy.expire == "detach":
        seconds += 0.001 + 5e-6 * len(observed.partitions)  # ATTACH and DETACH read every bound.
    return next_size(plan, 1, seconds, _LOCK_SLOTS)


def _slots(sibling: Sibling, each: int) -> int:
    """A period that is cut finer may have more parts than its sibling has so far."""
    parts = _LOCK_SLOTS if sibling.same_key else sum(_slots(part, each) for part in sibling.parts)
    return each + 2 * len(sibling.extras) + parts


def next_size(plan: TablePlan, steps: int, held: float, most: int) -> int:
    """After `steps` kept writers waiting for `held` seconds."""
    split, target = plan.policy.subpartition, min(_HOLD_TARGET, plan.policy.pause / 4)
    siblings = plan.observed.blueprint.siblings if plan.observed.blueprint else ()
    # Each table, index and constraint takes a slot in the server's shared lock table.
    each = 6 + 2 * plan.observed.table.indexes
    slots = max([each * (1 + (split.count if split else 0)), *(_slots(sibling, each) for sibling in siblings)])
    return max(min(int(steps * target / max(held, 1e-6)), most, _LOCK_SLOTS // slots), 1)
