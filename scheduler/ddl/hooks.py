"""Calls of the user's functions. Each commits with its record and with the ledger's note of it, and so happens once.

`before_expire` is called once the partition is detached, which is how PostgreSQL itself keeps the table's writes
from it. The ledger keeps a tally of the rows that the function saw. A table that has one is never passed to the
function again, and leaves only while its rows still match it.
"""

from scheduler.ddl import citus
from scheduler.ddl.guards import expect_state
from scheduler.ddl.locks import slow_transaction, transaction
from scheduler.ddl.quoting import ident, literal, regclass
from scheduler.model.bounds import Bound
from scheduler.model.observation import Size
from scheduler.model.phase import Track, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Lane, Step, Way
from scheduler.model.tree import Fingerprint, Partition
from scheduler.schemes import layout
from scheduler.situation import Situation


def is_processed(situation: Situation, partition: Partition) -> bool:
    """Whether the policy has a `before_expire`, and this table's rows have been through one."""
    return bool(situation.policy.before_expire) and situation.observed.is_processed(partition.oid)


def needs_call(situation: Situation, partition: Partition) -> bool:
    return bool(situation.policy.before_expire) and not is_processed(situation, partition)


def why_not_split(situation: Situation, partition: Partition) -> str | None:
    if not is_processed(situation, partition):
        return None
    return "its rows have been through before_expire, and only as a whole can it be checked that none has changed since"


def expect_processed(situation: Situation, partition: Partition) -> list[str]:
    """It reads every row."""
    return [f"SELECT lifecycle.expect_processed({regclass(partition.name)})"] if situation.policy.before_expire else []


def checked_first(situation: Situation, partition: Partition, way: Way) -> Way:
    """A restored partition that has been written to stays attached, rather than being refused once it is detached."""
    if not is_processed(situation, partition) or partition.oid in situation.observed.detached:
        return way
    place = situation.observed.place(partition)
    checking = slow_transaction(situation, None, expect_processed(situation, partition), expects=(place,))
    return way._replace(phases=(checking, *way.phases))


def before_expire(situation: Situation, partition: Partition, state: State) -> Transaction:
    """On a table that is detached into `state`. It holds no lock that a reader or a writer waits for."""
    function = situation.policy.before_expire
    assert function
    size = situation.observed.sizes.get(partition.oid) or Size(0, 0)
    record = situation.record(Action.BEFORE_EXPIRE, f"calls {function}", partition, size=size)
    ends = (partition.lower, partition.upper, *(partition.ids or (None, None)))
    work = [
        f"SELECT lifecycle.claim_copy({partition.oid:d})",
        f"LOCK TABLE {ident(partition.name)} IN ACCESS SHARE MODE",
        expect_state(situation.table, partition.name, state),
        f"SELECT lifecycle.before_expire({literal(ident(function))}, {regclass(partition.name)})",
        f"SELECT lifecycle.mark_sources({partition.oid:d}, {', '.join(map(literal, ends))})",
    ]
    detached = Fingerprint(partition.oid, partition.name, 0, None)
    return slow_transaction(situation, record, work, expects=(detached,))


def before_expire_step(situation: Situation, partition: Partition, state: State) -> Step:
    calling = before_expire(situation, partition, state)
    assert calling.record
    return situation.step(
        Action.BEFORE_EXPIRE,
        "passed to before_expire",
        partition,
        calling.record.reason,
        Way((calling,)),
        lane=Lane.EXPIRY,
        yields_to_holds=True,
        needs_window=True,
        slow=True,
    )


def after_create_step(situation: Situation, new: Partition) -> Step:
    """The partition is in use by now, and the function may lock it. So `max_pause` covers the whole call."""
    function = situation.policy.after_create
    assert function
    record = situation.record(Action.AFTER_CREATE, f"calls {function}", new)
    call = f"SELECT lifecycle.after_create({literal(ident(function))}, {regclass(new.name)})"
    calling = transaction(situation, record, [call])
    way = Way((calling._replace(budget=citus.budget_for_ddl(situation.table, situation.policy)),))
    # Without its OID, the step has the same id before and after the partition is made.
    subject = new._replace(oid=0)
    return situation.step(
        Action.AFTER_CREATE, "passed to after_create", subject, record.reason, way, lane=Lane.AFTER_CREATION
    )


def calls_after(situation: Situation, step: Step) -> list[Step]:
    """One for each partition that the step makes, however it makes it."""
    if "after_create" in situation.observed.hook_problems:
        return []
    phases = (phase for way in step.ways[:1] for phase in way.phases if isinstance(phase, Transaction))
    made = (note for phase in phases for note in phase.notes if isinstance(note, Track) and note.after_create_due)
    partitions = (layout.as_partition(situation.observed.key, 0, note.name, Bound(note.bound)) for note in made)
    return [after_create_step(situation, new)._replace(follows=step.id, waits=step.waits) for new in partitions]
