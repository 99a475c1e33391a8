"""How many quick steps share a transaction."""

from scheduler.planning.plan import Plan

HOLD_TARGET = 0.015
"""Seconds for which a batch aims to keep writers waiting."""
_LOCK_SLOTS = 400


def first_size(plan: Plan) -> int:
    """A cautious guess, which each batch's real time under lock then corrects."""
    snapshot, table = plan.state, plan.state.table
    seconds = 0.0004 * (2 + table.indexes) + 2e-9 * snapshot.default_rows.bytes
    if table.default or table.outgoing or table.incoming or plan.policy.grace or plan.policy.expire == "detach":
        seconds += 0.001 + 5e-6 * len(snapshot.partitions)  # ATTACH and DETACH read every bound.
    return next_size(plan, 1, seconds, _LOCK_SLOTS)


def next_size(plan: Plan, steps: int, held: float, most: int) -> int:
    """After `steps` kept writers waiting for `held` seconds."""
    split = plan.policy.subpartition
    # Each table, index and constraint takes a slot in the server's shared lock table.
    slots = (6 + 2 * plan.state.table.indexes) * (1 + (split.count if split else 0))
    return max(min(int(steps * HOLD_TARGET / max(held, 1e-6)), most, _LOCK_SLOTS // slots), 1)
