"""Finishes a split whose copy is in place: each piece becomes a partition of the table, under its own name.

No row moves. So any run may do it, and it can stop after any transaction.
"""

from collections.abc import Iterator

from scheduler.ddl import citus, copy_removal
from scheduler.ddl.copy_tables import FAN_OUT
from scheduler.ddl.locks import giving_way, implied, lock, outright, transaction
from scheduler.ddl.quoting import ident, in_batches
from scheduler.model.bounds import END, Bound
from scheduler.model.observation import Needs
from scheduler.model.phase import Forget, Lock, Mode, Note, Record, Snapshots, Succession, Track, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Step, Way
from scheduler.model.tree import Kind, Node
from scheduler.policy.names import Name
from scheduler.schemes import layout
from scheduler.schemes.naming import names_for
from scheduler.schemes.time_ranges import grid_for
from scheduler.situation import Situation

ORDER = 25


def needs(situation: Situation) -> Needs:
    due = situation.observed.copies
    return Needs(nodes=tuple(partition.oid for partition in due), blueprint=bool(due))


def plan(situation: Situation) -> Iterator[Step]:
    if not (due := situation.observed.copies):
        return
    nodes = [node for partition in due for node in situation.observed.family(partition.oid)]
    phases = [_lifting(situation, node) for node in nodes if node.kind is Kind.PARTITIONED]
    leaves = [node for node in nodes if node.kind is not Kind.PARTITIONED]
    at_once = FAN_OUT if citus.abilities(situation.table).quick_ddl else 1
    phases += [_naming(situation, list(some)) for some in in_batches(leaves, at_once)]
    if situation.table.outgoing:
        phases = giving_way(phases)
    reason = f"gives {len(leaves):,} pieces of a split their places and names"
    yield situation.step(Action.UNFOLD, "unfolded", due[0], reason, Way(tuple(phases)), leads_on=True)


def _locks(situation: Situation) -> list[Lock]:
    table = situation.table
    default = [implied(table.default.relation, Mode.EXCLUSIVE)] if table.default else []
    return [lock(table.relation, Mode.EXCLUSIVE), *default, *outright(table, (key.target for key in table.outgoing))]


def _lifting(situation: Situation, branch: Node) -> Transaction:
    table, name = ident(situation.table.name), ident(branch.name)
    parts = [situation.observed.nodes[oid] for oid in branch.fingerprint.children or ()]
    # From PostgreSQL 17, a tree that was attached whole cannot be detached if the table has an identity column.
    change = [*(f"ALTER TABLE {name} DETACH PARTITION {ident(part.name)}" for part in parts), f"DROP TABLE {name}"]
    notes: list[Note] = [Forget(branch.relation)]
    for part in parts:
        change.append(f"ALTER TABLE {table} ATTACH PARTITION {ident(part.name)} {part.fingerprint.bound}")
        notes += [
            Track(part.name, part.fingerprint.bound or "", State.ATTACHED),
            Succession(branch.relation.oid, part.name),
        ]
    # With its parts as planned and all of them taken out, the table that is dropped has no rows.
    place = branch.fingerprint._replace(parent=situation.table.oid, digest=None)
    record = Record(Action.UNFOLD, f"attaches its {len(parts)} parts to the table itself", branch.name.name)
    below = situation.observed.family(branch.relation.oid)
    locks = [*_locks(situation), *(implied(node.relation, Mode.EXCLUSIVE) for node in below)]
    return transaction(situation, record, change, locks, expects=(place,), notes=tuple(notes), outlasts=Snapshots.DUMPS)


def _naming(situation: Situation, leaves: list[Node]) -> Transaction:
    change, notes, names = [], [], []
    for leaf in leaves:
        names.append(name := _free_name(situation, leaf))
        change += copy_removal.settle(situation, leaf.name, name.name)
        notes.append(Track(name, leaf.fingerprint.bound or "", State.ATTACHED))
    places = tuple(leaf.fingerprint._replace(parent=situation.table.oid, digest=None) for leaf in leaves)
    record = Record(Action.UNFOLD, f"names them {', '.join(name.name for name in names)}")
    locks = [lock(situation.table.relation, Mode.EXCLUSIVE), *(lock(leaf.relation, Mode.EXCLUSIVE) for leaf in leaves)]
    naming = transaction(situation, record, change, locks, expects=places, notes=tuple(notes), outlasts=Snapshots.DUMPS)
    return naming._replace(budget=citus.budget_for_ddl(situation.table, situation.policy))


def _free_name(situation: Situation, leaf: Node) -> Name:
    """It stays in the schema that the partition was in."""
    policy, observed = situation.policy, situation.observed
    grid, (lower, upper) = (
        grid_for(policy, observed),
        layout.decode_bound(observed.key, Bound(leaf.fingerprint.bound or "")),
    )
    names = names_for(policy, observed.table.name, grid, lower, grid.next(lower) if upper == END else upper)
    free = next(one for name in names if (one := Name(leaf.name.schema, name.name)) not in situation.taken)
    situation.taken.add(free)
    return free
