"""Reads a table's newest partitions, which new ones are to match."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from scheduler.db import measure
from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal, oids, query
from scheduler.errors import Busy, Rejected
from scheduler.model.definitions import OWN_NAME, Extra, ExtraKind, Locked, Sibling
from scheduler.model.observation import Observation
from scheduler.model.tree import Identity, Kind, Partition, Relation, Table
from scheduler.policy.names import Name

_RECENT = 3


def _recent(observed: Observation) -> list[Partition]:
    """Columnar and restored partitions lack what the others have. A restore leaves a hold on just that range."""
    near = observed.memory.holds.about([observed.table.oid]) if observed.memory.holds else ()
    holds = (hold for hold in near if hold.relation == observed.table.oid)
    restored = {hold.ids or (hold.lower, hold.upper) for hold in holds}
    usual = [p for p in observed.partitions if p.kind in (Kind.PLAIN, Kind.PARTITIONED) and not p.is_copy]
    return [*(p for p in usual[:-1] if p.span not in restored), *usual[-1:]][-_RECENT:]


def read(db: Database, observations: Sequence[Observation]) -> None:
    """Adds them to each blueprint, unless they are as plain as their table. An older one that is locked is left out."""
    wanted = [(observed, partition) for observed in observations for partition in _recent(observed)]
    statement = query(
        __package__,
        "sibling_trees",
        tables=oids(o.table.oid for o, _ in wanted),
        siblings=oids(p.oid for _, p in wanted),
    )
    trees: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for row in db.look_up(statement, named=True) if wanted else ():
        trees[row["sibling"]].append(row)
    tables = {partition.oid: observed.table for observed, partition in wanted}
    questions = {
        oid: _extras_query(tables[oid], [row["oid"] for row in rows])
        for oid, rows in trees.items()
        if any(row["has_own"] for row in rows)
    }
    answers = measure.probe(db, questions)
    for observed in observations:
        recent = [partition for partition in _recent(observed) if partition.oid in trees]
        if not observed.blueprint or not any(partition.oid in answers for partition in recent):
            continue
        newest, locked = recent[-1], None
        if isinstance(cause := answers.get(newest.oid), Busy):
            locked = Locked(newest.relation, tuple(row["oid"] for row in trees[newest.oid]))
        elif isinstance(cause, Rejected):
            observed.blueprint_problem = (
                f"{newest.name}, which new partitions are to match, could not be read: {cause}."
            )
        readable = (p.oid for p in recent if not isinstance(answers.get(p.oid), Rejected))
        siblings = tuple(_sibling(trees[oid], answers.get(oid) or {}) for oid in readable)
        observed.blueprint = replace(observed.blueprint, siblings=siblings, locked=locked)


def _extras_query(table: Table, relations: Sequence[int]) -> str:
    role = f"{literal(table.maintainer)}::name"
    return query(__package__, "sibling_extras", table=f"{table.oid:d}::oid", relations=oids(relations), role=role)


def extras_of(db: Database, table: Table, partition: int, name: str) -> tuple[Extra, ...]:
    ((facts,),) = db.look_up(_extras_query(table, [partition]))
    return tuple(_extra(name, *found) for found in facts[str(partition)]["extras"] or ())


def _sibling(rows: list[dict[str, Any]], facts: Mapping[str, Any]) -> Sibling:
    children = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["oid"]):
        children[row["parent"]].append(row)

    # While an index is built online, the table has it and the partitions have theirs. LIKE copies the table's.
    of_table = facts.get(str(rows[0]["subject"]), {}).get("extras") or ()
    given = {_identifying(found[1]) for found in of_table if found[0] in (ExtraKind.INDEX, ExtraKind.KEY)}

    def level(row: dict[str, Any]) -> Sibling:
        own = facts.get(str(row["oid"]), {})
        found = (_extra(row["name"], *one) for one in own.get("extras") or () if _identifying(one[1]) not in given)
        parts = tuple(map(level, children[row["oid"]]))
        keyed = own.get("key"), bool(own.get("same_key"))
        identity = Identity(own.get("identity", Identity.DEFAULT)), tuple(own.get("identity_columns", ()))
        return Sibling(row["oid"], row["name"], row["bound"], tuple(found), parts, *keyed, *identity)

    return level(children[0][0])


def _identifying(definition: str) -> str:
    """A table has one primary key, whatever its columns."""
    return "PRIMARY KEY" if definition.startswith("PRIMARY KEY") else definition


def _extra(table: str, kind: str, definition: str, name: str, target: list[Any] | None, forbidden: bool) -> Extra:
    if kind == ExtraKind.TRIGGER:
        printed, own_name, relation, mode = json.loads(definition)
        opening, _, rest = printed.partition(f"TRIGGER {own_name} ")
        events, _, rest = rest.partition(f" ON {relation} ")
        definition = json.dumps([f"{opening}TRIGGER", events, rest, mode])
    referred = Relation(target[0], Name(*target[1:3])) if target else None
    return Extra(
        ExtraKind(kind), definition, name.replace(table, OWN_NAME), referred, bool(target and target[3]), forbidden
    )
