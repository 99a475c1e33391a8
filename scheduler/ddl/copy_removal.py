"""Whether a copy that was begun is still of use, and the transactions that take away what is not."""

import json
from hashlib import sha256

from scheduler.ddl import citus
from scheduler.ddl.copy_log import stop_watching
from scheduler.ddl.copy_tables import FAN_OUT, tree
from scheduler.ddl.guards import Refusal, expect_none
from scheduler.ddl.locks import giving_way, implied, lock, slow_transaction, transaction
from scheduler.ddl.quoting import ident, in_batches, literal, only_if, regclass
from scheduler.ddl.removal import locking_targets
from scheduler.model.copies import GIVEN_UP, KEPT_IDLE, SWAPPED, Copy, Purpose
from scheduler.model.phase import Mode, Record, Snapshots, Transaction
from scheduler.model.step import Action
from scheduler.model.tree import Partition, Relation
from scheduler.policy.names import Name
from scheduler.situation import Situation


def basis(situation: Situation, old: Partition) -> str:
    """What the phases of a copy follow from, besides its pieces."""
    observed = situation.observed
    facts = [
        *(node.fingerprint for node in observed.line),
        observed.nodes[old.oid].fingerprint,
        situation.policy.move_to,
    ]
    return sha256(repr(facts).encode()).hexdigest()


def source_of(situation: Situation, copy: Copy) -> Partition | None:
    observed = situation.observed
    among = observed.detached.values() if copy.purpose is Purpose.RESTORE else observed.partitions
    return next((partition for partition in among if partition.oid == copy.source and not partition.pending), None)


def usable(situation: Situation, old: Partition) -> Copy | None:
    """The copy of this partition, if one can be carried on."""
    for copy in situation.observed.memory.copies:
        recent = copy.touched_at and situation.server.now - copy.touched_at < KEPT_IDLE
        if copy.done > 0 and copy.intact and recent and source_of(situation, copy) == old:
            return copy if copy.basis == basis(situation, old) else None
    return None


def advance(copy: Copy, expected: int, following: int | None) -> str:
    planned = sha256(copy.described.encode()).hexdigest()
    return f"SELECT lifecycle.advance_copy({copy.source:d}, '{planned}', {expected:d}, {literal(following)})"


def _record(copy: Copy, what: str) -> Record:
    return Record(Action.TIDY, what, copy.root.name)


def _drop_functions(copy: Copy) -> list[str]:
    """Nothing but our own trigger depends on these."""
    note, work = ident(copy.named("note")), ident(copy.named("work"))
    return [f"DROP FUNCTION IF EXISTS {note}() CASCADE", f"DROP FUNCTION IF EXISTS {work}(text, text[])"]


def _tables(situation: Situation, copy: Copy) -> list[Name]:
    return [branch.name for branch, _, _ in tree(copy, citus.abilities(situation.table).subpartitions).top_down()]


def give_up(situation: Situation, copy: Copy, done: int) -> list[Transaction]:
    """Its foreign keys go before the trigger does, or rows that linger in it would keep what they refer to."""
    claiming, phases = f"SELECT lifecycle.claim_copy({copy.source:d})", []
    source = source_of(situation, copy)
    at_once = copy.written_at_once and copy.done
    if at_once:
        phases.append(transaction(situation, None, [claiming, advance(copy, done, GIVEN_UP)]))
        done = GIVEN_UP
    for names in in_batches(_tables(situation, copy), FAN_OUT) if at_once and copy.has_keys else ():
        dropping = [
            only_if(
                f"to_regclass({literal(ident(name))}) IS NOT NULL",
                f"SELECT lifecycle.drop_foreign_keys({regclass(name)})",
            )
            for name in names
        ]
        locks = [implied(Relation(0, copy.root), Mode.EXCLUSIVE), *locking_targets(situation, copy.source)]
        record = _record(copy, "drops the foreign keys of a copy that was given up")
        phases.append(transaction(situation, record, [advance(copy, done, done), *dropping], locks))
    if at_once:
        record = _record(copy, "stops logging the changes to a copy that was given up")
        phases.append(slow_transaction(situation, record, [advance(copy, done, done), stop_watching(copy)]))
    locks = [implied(source.relation if source else Relation(copy.source, copy.root), Mode.EXCLUSIVE)]
    change = [claiming, advance(copy, done, GIVEN_UP), *_drop_functions(copy)]
    ending = transaction(situation, _record(copy, "stops logging for a copy that was given up"), change, locks)
    phases.append(ending._replace(budget=citus.budget_for_ddl(situation.table, situation.policy)))
    return giving_way(phases) if copy.has_keys else phases


def drop_tables(situation: Situation, copy: Copy) -> list[Transaction]:
    """After `give_up`. A table that is part of the user's own is no copy any more, whatever its name."""
    root = f"pg_class WHERE oid = to_regclass({literal(ident(copy.root))}) AND relispartition"
    names = [*reversed(_tables(situation, copy)), copy.named("log")]
    phases = []
    for some in in_batches(names):
        work = [advance(copy, GIVEN_UP, GIVEN_UP), expect_none(root, "the copy is attached", Refusal.REFUSED)]
        work += [f"DROP TABLE IF EXISTS {ident(name)}" for name in some]
        last = [advance(copy, GIVEN_UP, None)] if names[-1] in some else []
        record = _record(copy, "drops a copy that was given up")
        phases.append(slow_transaction(situation, record, [*work, *last], outlasts=Snapshots.DUMPS))
    return phases


def settle(situation: Situation, table: Name, name: str, index_names: str = "{}") -> list[str]:
    statements = [f"SELECT lifecycle.settle_copy({regclass(table)}, {literal(name)}, {literal(index_names)})"]
    if situation.blueprint.forced_row_security:
        statements.append(f"ALTER TABLE {ident(table._replace(name=name))} FORCE ROW LEVEL SECURITY")
    return statements


def after_swap(situation: Situation, copy: Copy) -> list[Transaction]:
    """The pieces of a split get their names from `actions/unfold.py`."""
    phases, table = [], Name(copy.schema, copy.name)
    if copy.name:
        exists = f"to_regclass({literal(ident(table))}) IS NOT NULL"
        change = [
            only_if(exists, one) for one in settle(situation, table, copy.name, json.dumps(dict(copy.index_names)))
        ]
        record = Record(Action.TIDY, "gives the copy's indexes their names", situation.observed.label(table))
        locks = [lock(situation.table.relation, Mode.EXCLUSIVE)]
        naming = transaction(situation, record, [advance(copy, SWAPPED, SWAPPED), *change], locks)
        phases.append(naming._replace(budget=citus.budget_for_ddl(situation.table, situation.policy)))
    work = [advance(copy, SWAPPED, None), *_drop_functions(copy), f"DROP TABLE IF EXISTS {ident(copy.named('log'))}"]
    record = _record(copy, "drops the log of a copy that is in place")
    return [*phases, slow_transaction(situation, record, work, outlasts=Snapshots.DUMPS)]
