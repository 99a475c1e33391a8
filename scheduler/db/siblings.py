"""Reads a table's newest partitions, which new ones are to match."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from scheduler.db import measure
from scheduler.db.connection import Database
from scheduler.ddl.quoting import oids, query
from scheduler.errors import Rejected
from scheduler.model.definitions import OWN_NAME, Extra, ExtraKind, Sibling
from scheduler.model.observation import Observation
from scheduler.model.tree import Kind, Partition, Relation, Table
from scheduler.policy.names import Name

_RECENT = 3


def _recent(observed: Observation) -> list[Partition]:
    """A columnar partition cannot have all that the others have."""
    return [p for p in observed.partitions if p.kind in (Kind.PLAIN, Kind.PARTITIONED) and not p.is_copy][-_RECENT:]


def read(db: Database, observations: Sequence[Observation]) -> None:
    """Adds them to each blueprint, unless they are as plain as their table. One that is locked is left out."""
    wanted = [(observed, partition) for observed in observations for partition in _recent(observed)]
    statement = query(
        __package__,
        "sibling_trees",
        tables=oids(o.table.oid for o, _ in wanted),
        siblings=oids(p.oid for _, p in wanted),
    )
    trees: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for row in db.rows(statement, named=True) if wanted else ():
        trees[row["sibling"]].append(row)
    questions = {
        oid: query(
            __package__, "sibling_extras", table=f"{rows[0]['subject']:d}::oid", relations=oids(r["oid"] for r in rows)
        )
        for oid, rows in trees.items()
        if any(row["has_own"] for row in rows)
    }
    answers = measure.probe(db, questions)
    for observed in observations:
        recent = [partition.oid for partition in _recent(observed) if partition.oid in trees]
        if not observed.blueprint or not any(oid in answers for oid in recent):
            continue
        readable = [oid for oid in recent if not isinstance(answers.get(oid), Rejected)]
        if not any(oid in answers for oid in readable):
            cause = next(answers[oid] for oid in recent if oid not in readable)
            observed.blueprint_problem = (
                f"its newest partitions, which new ones are to match, could not be read: {cause}."
            )
        siblings = tuple(_sibling(trees[oid], answers.get(oid) or {}) for oid in readable)
        observed.blueprint = replace(observed.blueprint, siblings=siblings)


def extras_of(db: Database, table: Table, partition: int, name: str) -> tuple[Extra, ...]:
    ((facts,),) = db.rows(
        query(__package__, "sibling_extras", table=f"{table.oid:d}::oid", relations=oids([partition]))
    )
    return tuple(_extra(name, *found) for found in facts[str(partition)]["extras"] or ())


def _sibling(rows: list[dict[str, Any]], facts: Mapping[str, Any]) -> Sibling:
    children = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["oid"]):
        children[row["parent"]].append(row)

    def level(row: dict[str, Any]) -> Sibling:
        own = facts.get(str(row["oid"]), {})
        extras = tuple(_extra(row["name"], *found) for found in own.get("extras") or ())
        parts = tuple(map(level, children[row["oid"]]))
        keyed = (own.get("key"), bool(own.get("same_key")), bool(own.get("by_time")))
        return Sibling(row["oid"], row["name"], row["bound"], extras, parts, *keyed)

    return level(children[0][0])


def _extra(table: str, kind: str, definition: str, name: str, target: list[Any] | None) -> Extra:
    if kind == ExtraKind.TRIGGER:
        printed, own_name, relation, mode = json.loads(definition)
        opening, _, rest = printed.partition(f"TRIGGER {own_name} ")
        events, _, rest = rest.partition(f" ON {relation} ")
        definition = json.dumps([f"{opening}TRIGGER", events, rest, mode])
    referred = Relation(target[0], Name(*target[1:])) if target else None
    return Extra(ExtraKind(kind), definition, name.replace(table, OWN_NAME), referred)
