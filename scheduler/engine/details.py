"""Reads what the actions say they need, for all tables at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from scheduler.db import blueprints, catalog, functions, measure, nodes, shards, siblings
from scheduler.db.connection import Database
from scheduler.errors import Rejected
from scheduler.ledger import old_archives
from scheduler.model.bounds import BEGINNING
from scheduler.model.observation import Needs
from scheduler.model.remembered import State
from scheduler.model.tree import Kind, Table
from scheduler.policy.names import Name, parse_name
from scheduler.schemes import naming
from scheduler.situation import Situation

Wanted = Sequence[tuple[Situation, Sequence[Needs]]]


def read(db: Database, wanted: Wanted, tables: Mapping[Name, Table]) -> set[Name]:
    """Returns the tables that were altered since they were first read, and so cannot be planned for.

    The fingerprints are read before all that they vouch for, so that a change in between makes a step stale.
    """
    functions.check(db, [situation for situation, _ in wanted])
    archiving = [situation for situation, needs in wanted if any(one.archives for one in needs)]
    old_archives.read(db, archiving)
    _read_successors(db, archiving)
    wanted = [(one, [*needs, Needs(tree=True)] if one.observed.old_archives else needs) for one, needs in wanted]
    changed = _read_trees(db, wanted)
    wanted = [(situation, needs) for situation, needs in wanted if situation.table.name not in changed]
    _read_sizes(db, wanted)
    keyed = [oid for _, needs in wanted for one in needs for oid in (*one.keyed, *one.belongings)]
    copies = [copy for situation, _ in wanted for copy in situation.observed.memory.copies if copy.has_keys]
    copied = [(copy.source, name) for copy in copies for name in (copy.root, *copy.leaves)]
    targets = catalog.own_targets(db, keyed, copied)
    for situation, needs in wanted:
        situation.observed.own_targets = targets
        for oid in dict.fromkeys(oid for one in needs for oid in one.belongings):
            try:
                situation.observed.belongings[oid] = blueprints.belongings(db, situation.table, oid)
            except (Rejected, ValueError):  # It is locked, or has just been dropped. Other work must go on.
                continue
    building = [situation for situation, needs in wanted if any(one.blueprint for one in needs)]
    return changed | _read_blueprints(db, building, tables) if building else changed


def _read_successors(db: Database, situations: Sequence[Situation]) -> None:
    had = [(one, set(one.observed.memory.names_since(BEGINNING)) - {str(one.table.name)}) for one in situations]
    if names := [parse_name(name) for _, some in had for name in some]:
        found = {str(name): table for name, table in catalog.tables(db, situations[0].server, names, only=True).items()}
        for situation, some in had:
            situation.observed.successors = {name: found[name] for name in some if name in found}


def _read_trees(db: Database, wanted: Wanted) -> set[Name]:
    roots = [
        (situation, [oid for one in needs for oid in one.nodes])
        for situation, needs in wanted
        if any(one.tree or one.nodes for one in needs)
    ]
    if not roots:
        return set()
    plain = next((situation.table for situation, _ in roots if situation.table.kind is not Kind.PARTITIONED), None)
    below = [oid for _, some in roots for oid in some]
    forest = nodes.read(db, [situation.table for situation, _ in roots], below, plain.column if plain else None)
    for situation, some in roots:
        situation.observed.nodes = forest.tree(situation.table, some) or {}
    return {situation.table.name for situation, _ in roots if not situation.observed.nodes}


def _read_sizes(db: Database, wanted: Wanted) -> None:
    entries = []
    for situation, needs in wanted:
        closely = {partition: False for one in needs for partition in one.sized}
        closely |= {partition: True for one in needs for partition in one.counted}
        entries += [(situation.observed, p, flag) for p, flag in closely.items() if p.kind is not Kind.FOREIGN]
    measure.measure(db, entries)


def _read_blueprints(db: Database, situations: list[Situation], tables: Mapping[Name, Table]) -> set[Name]:
    newest = {s.table.oid: s.observed.partitions[-1].oid if s.observed.partitions else 0 for s in situations}
    found = blueprints.read(db, newest)
    for situation in situations:
        situation.observed.blueprint = found.get(situation.table.oid)
    siblings.read(db, [situation.observed for situation in situations])
    nested = any(one.key for s in situations if s.observed.blueprint for one in s.blueprint.siblings)
    beginnings = (one for s in situations for one in naming.beginnings(s.policy, s.observed, nested))
    taken = catalog.taken_names(db, beginnings, any_form=nested or any(s.policy.name for s in situations))
    server = replace(situations[0].server, open_bounds=shards.has_open_bounds(db))
    for situation in situations:
        observed, template = situation.observed, situation.policy.template
        # A table that was left half-built is tidied away first, so its name is free.
        if not situation.pause:
            taken -= {tracked.name for tracked in observed.memory.tracked if tracked.state is State.BUILDING}
        situation.taken, situation.server = taken, server
        if observed.blueprint and template and template in tables:
            try:
                observed.blueprint = blueprints.with_template(db, observed.blueprint, observed.table, tables[template])
            except Rejected as refusal:
                observed.blueprint_problem = f"the template {template} could not be read: {refusal}"
    return {situation.table.name for situation in situations if not situation.observed.blueprint}
