"""What a hold keeps, and what part of its range has gone already."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from scheduler.db import catalog, measure
from scheduler.db.connection import Database
from scheduler.engine.matching import policy_for
from scheduler.engine.observe import Depth, observe
from scheduler.engine.targets import Target
from scheduler.ledger import history
from scheduler.ledger.history import document
from scheduler.ledger.memory import Ledger
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.observation import DETACHED_BY_HAND, Observation
from scheduler.model.phase import Outcome
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Hold, Memory, Place, State
from scheduler.model.results import Effect, Gone
from scheduler.model.step import Action
from scheduler.model.tree import Kind, Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, Pattern
from scheduler.retention.departures import as_partition
from scheduler.retention.holds import hold_on


def read(db: Database, target: Target, holds: Sequence[Hold]) -> list[Effect]:
    """The holds need not have been placed."""
    names = [Pattern.parse(hold.table).name for hold in holds]
    tables = catalog.tables(db, catalog.server(db), names)
    exact = [tables[p.table.name] for p in target.policies if p.table.exact and p.table.name in tables]
    reached = {name: [tables[name], *_below(tables[name], exact)] for name in names if name in tables}
    # A table with no policy here has its bounds read as if it had one.
    wanted = {table.name for some in reached.values() for table in some}
    policies = [_policy(target, name) for name in wanted]
    found = observe(db, Target(target.dsn, policies), list(map(Pattern, wanted)), Depth(most_scanned=0))
    plans, effects = found.plans, []
    for hold, name in zip(holds, names, strict=True):
        readable = [plans[table.name] for table in reached.get(name, ()) if plans[table.name].observation]
        if readable:
            effects.append(_effect(db, hold, readable[:1] if readable[0].name == name else readable, found.ledger))
        else:
            stored = measure.storage(db, [(table, table.oid) for table in reached.get(name, ())[:1]])
            effects.append(Effect(None, next((size.bytes for size in stored.values()), None)))
    return effects


def _below(table: Table, others: list[Table]) -> list[Table]:
    return [other for other in others if any(ancestor.oid == table.oid for ancestor in other.ancestors)]


def _policy(target: Target, name: Name) -> Policy:
    if found := policy_for(target.policies, name):
        return found.model_copy(update={"table": Pattern(name)})
    return Policy.model_validate({"table": str(name), "interval": "1 year", "retain": "forever"})


def _effect(db: Database, hold: Hold, plans: list[TablePlan], ledger: Ledger) -> Effect:
    kept, gone = [], list[Gone]()
    for plan in plans:
        earlier = [entry for entry in ledger.namesakes(plan.name) if entry.id != plan.memory.id]
        loose = (
            as_partition(plan.observed, t) for entry in earlier for t in entry.tracked if t.found is Place.DETACHED
        )
        detached = plan.observed.detached | {table.oid: table for table in loose if table}
        observed = replace(plan.observed, memory=replace(plan.memory, holds=[hold]), detached=detached)
        partitions = (*observed.detached.values(), *observed.partitions)
        kept += [(observed, p) for p in sorted(partitions, key=lambda p: p.lower) if hold_on(observed, p, plan.now)]
        gone += (one for one in _gone(db, observed, earlier) if one.lower < hold.upper and hold.lower < one.upper)
    measure.measure(db, [(observed, p, False) for observed, p in kept if p.kind is not Kind.FOREIGN])
    sizes = [observed.sizes.get(partition.oid) for observed, partition in kept if partition.kind is not Kind.FOREIGN]
    return Effect(
        partitions=[observed.label(partition.name) for observed, partition in kept],
        bytes=sum(size.bytes for size in sizes if size) if all(sizes) else None,
        partly_covered=[o.label(p.name) for o, p in kept if p.lower < hold.lower or hold.upper < p.upper],
        default_bytes=sum(plan.observed.default_rows.bytes for plan in plans),
        gone=gone,
    )


def _gone(db: Database, observed: Observation, earlier: Sequence[Memory]) -> list[Gone]:
    """All that has left and not come back. `earlier` has the tables that had its name before."""
    ids, found = [known.id for known in (*earlier, observed.memory) if known.id], list[Gone]()
    actions = [Action.CREATE, Action.DETACH, Action.DROP, Action.VANISH, Action.RESTORE]
    detached: dict[str, Gone] = {}
    succeeded: list[Gone] = []  # Detached, and then a new partition took the name.
    for values in history.read(db, ids, None, actions, Outcome.DONE) if ids else ():
        record = dict(zip(history.FIELDS, values, strict=True))
        action, name, detail = record["action"], record["partition"], document(record["detail"])
        archive = detail.get("archive") if isinstance(detail, dict) else None
        bounds, at = (_time(record["from"], BEGINNING), _time(record["to"], END)), datetime.fromisoformat(record["at"])
        same_name = detached.pop(name, None)
        if action == Action.CREATE:
            succeeded += [same_name] if same_name else []
        elif action == Action.RESTORE:
            found = [one for one in found if not (archive and _file(one.archive) == _file(archive))]
            detached = {label: one for label, one in detached.items() if archive or (one.lower, one.upper) != bounds}
        elif action == Action.DETACH or record["reason"] == DETACHED_BY_HAND:
            detached[name] = Gone(name, *bounds, "was detached, and is no longer there", at)
        else:
            found.append(Gone(name, *bounds, "was dropped" if action == Action.DROP else record["reason"], at, archive))
    for one in observed.vanished:
        if one.partition and one.how != DETACHED_BY_HAND:
            detached.pop(name := observed.label(one.partition.name), None)
            found.append(Gone(name, one.partition.lower, one.partition.upper, one.how))
    for tracked in (tracked for known in earlier for tracked in known.tracked):
        if (tracked.state, tracked.found) == (State.ATTACHED, Place.GONE) and (lost := as_partition(observed, tracked)):
            found.append(Gone(observed.label(lost.name), lost.lower, lost.upper, "was dropped by someone else"))
    attached = {observed.label(p.name) for p in (*observed.partitions, observed.default) if p}
    away = [*succeeded, *(one for name, one in detached.items() if name not in attached)]
    on_disk = {(table.lower, table.upper) for table in observed.detached.values()}
    return [*found, *(one for one in away if (one.lower, one.upper) not in on_disk)]


def _file(location: str | None) -> str:
    """An archive is known by its file's name, since it may have moved."""
    return (location or "").rpartition("/")[2]


def _time(stored: str | None, open_end: datetime) -> datetime:
    return datetime.fromisoformat(stored) if stored and stored[0].isdigit() else open_end
