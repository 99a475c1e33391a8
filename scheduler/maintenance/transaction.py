"""A step is one transaction: claim the table, take the locks, check again, change, record."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from threading import Lock as Mutex

from scheduler import text
from scheduler.errors import Busy, Rejected
from scheduler.ledger.history import Recorder
from scheduler.ledger.schema import LOCK_SPACE
from scheduler.maintenance.setbacks import ANOTHER_RUN
from scheduler.planning.plan import REMOVALS, Plan, Step
from scheduler.planning.snapshot import Table
from scheduler.policy.model import Policy
from scheduler.postgres import locks
from scheduler.postgres.connection import QUICK, SLOW, Database
from scheduler.postgres.fence import Fence
from scheduler.postgres.locks import EXCLUSIVE, Blocker, Lock, Script
from scheduler.postgres.quoting import ident, literal, stamp
from scheduler.postgres.settings import milliseconds, set_local

ROWS_IN_USE = "the rows to be moved are being changed"
_CLOCK = "SELECT clock_timestamp()"
_turns: dict[tuple[str, int], Mutex] = {}


class Blocked(Busy):
    """A `Busy` that says who is in the way."""

    def __init__(self, refusal: Busy, blockers: list[Blocker]) -> None:
        ours = any(words in str(refusal) for words in (ANOTHER_RUN, ROWS_IN_USE))
        more = len({(blocker.node, blocker.pid) for blocker in blockers}) - 1
        others = f" (and {text.plural(more, 'other connection')} too)" if more > 0 else ""
        super().__init__(f"{blockers[0]}{others}" if blockers and not ours else str(refusal), refusal.sqlstate)
        self.holders = {(blocker.node, blocker.transaction) for blocker in blockers if not ours}


def recorder(plan: Plan) -> Recorder:
    return Recorder(plan.memory.id, plan.name, plan.policy.recorded)


def claim(table: Table) -> str:
    return f"SELECT lifecycle.claim({table.oid:d}, {literal(ident(table.name))})"


def claim_partition(oid: int) -> str:
    """For a long copy, during which the table's other steps go on."""
    taken = f"pg_try_advisory_xact_lock({LOCK_SPACE + 1}, {oid:d}::oid::int)"
    return f"SELECT lifecycle.expect({taken}, 'another lifecycle run is copying the partition', '55P03')"


def expect_unchanged(plan: Plan, steps: Sequence[Step]) -> str:
    planned = [
        {
            "oid": step.partition.oid,
            "name": ident(step.partition.name),
            "bound": None if step.partition.oid in plan.state.detached else step.partition.bound,
            "lower": stamp(step.partition.lower),
            "upper": stamp(step.partition.upper),
            "removes": step.action in (*REMOVALS, "archive") and not step.finishes,
        }
        for step in steps
    ]
    return f"SELECT lifecycle.expect_unchanged({plan.oid:d}, {literal(str(plan.name))}, {literal(json.dumps(planned))})"


def transact(
    db: Database,
    table: Table,
    policy: Policy,
    script: Script,
    *,
    first: Sequence[str] = (),
    checks: Sequence[str] = (),
    after: Sequence[str] = (),
) -> float:
    """`checks` run once the locks are held. Returns the seconds for which they were held."""
    timeout = policy.lock_timeout.seconds
    quiet = locks.await_quiet(script, timeout)
    if script.slow:  # Claimed late, so that holds and other steps need not wait for a long copy.
        head = [*first, *quiet, *script.prepare, claim(table), *quiet]
    elif table.sharded and script.prepare:  # Building shards holds nothing that a writer waits for.
        head = [claim(table), *first, *quiet, set_local("lock_timeout", "2s"), *script.prepare, *quiet]
        head.append(set_local("lock_timeout", milliseconds(timeout)))
    else:
        head = [claim(table), *first, *quiet, *script.prepare]
    head = [*script.settings, *head, *locks.acquire(script, timeout, table.sharded)]
    cap = [set_local("statement_timeout", milliseconds(script.cap))] if script.cap else []
    uncap = [set_local("statement_timeout", f"{QUICK:.0f}s")] if script.cap else []
    statements = [*head, _CLOCK, *checks, *cap, *script.change, *uncap, *after, _CLOCK]
    try:
        with _in_turn(db, table, script):
            results = db.write(*statements, seconds=SLOW if script.slow else QUICK + 3 * timeout, lock_timeout=timeout)
    except Busy as refusal:
        raise blocked(db, table, script, refusal) from None
    return float((results[-1][0][0] - results[len(head)][0][0]).total_seconds())


def _in_turn(db: Database, table: Table, script: Script) -> ExitStack:
    """Our own connections take turns at a table that several refer to, so that their waits do not add up."""
    shared = {lock.relation.oid for lock in script.locks if not lock.explicit}
    stack = ExitStack()
    if not script.slow:
        for oid in sorted(shared & {key.target.oid for key in table.outgoing}):
            stack.enter_context(_turns.setdefault((db.label, oid), Mutex()))
    return stack


def blocked(db: Database, table: Table, script: Script, refusal: Busy) -> Blocked:
    try:
        return Blocked(refusal, locks.blockers(db, script.locks, table.sharded) if script.locks else [])
    except Rejected:
        return Blocked(refusal, [])


def put_up(
    db: Database, policy: Policy, fence: Fence, earlier: list[str], first: Sequence[str] = (), after: Sequence[str] = ()
) -> None:
    """Does nothing when the fence stands already."""
    if db.rows(f"SELECT {fence.stands}")[0][0]:
        return
    script = Script([Lock(fence.relation, EXCLUSIVE)], fence.put_up(earlier))
    transact(db, fence.table, policy, script, first=first, after=after)
    if fence.expects_none:
        with suppress(Rejected):  # One scan is enough, unless it meets a stray after all.
            db.write(*fence.closed_for(fence.validate()[0]), seconds=SLOW)
            return
    db.write(*fence.validate(), seconds=SLOW)
