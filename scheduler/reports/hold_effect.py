"""What a hold keeps, and what part of its range has gone already."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from scheduler.db import catalog, id_rows, measure
from scheduler.db.connection import QUICK, Database
from scheduler.engine.matching import policy_above
from scheduler.engine.observe import Depth, observe
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError
from scheduler.ledger import history, old_archives
from scheduler.ledger.history import document
from scheduler.ledger.memory import Ledger
from scheduler.model.archived import Archive
from scheduler.model.bounds import BEGINNING, END, HIGHEST_ID, LOWEST_ID, may_share_rows
from scheduler.model.indexed import Indexed
from scheduler.model.observation import DETACHED_BY_HAND, Observation
from scheduler.model.phase import Outcome
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Hold, Memory, Place, State
from scheduler.model.results import Effect, Gone
from scheduler.model.step import Action
from scheduler.model.tree import Kind
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, Pattern
from scheduler.retention.archives import hold_on_archive
from scheduler.retention.departures import as_partition
from scheduler.retention.holds import hold_on


def read(db: Database, target: Target, holds: Sequence[Hold]) -> list[Effect]:
    """The holds need not have been placed."""
    names = [Pattern.parse(hold.table).name for hold in holds]
    tables = catalog.tables(db, catalog.server(db), names)
    # A table with no policy here has its bounds read as if it had one.
    unnamed = [name for name in names if name in tables and not policy_above(target.policies, tables[name])]
    policies = [*target.policies, *map(_any_policy, unnamed)]
    found = observe(db, Target(target.dsn, policies), list(map(Pattern, names)), Depth(most_scanned=0))
    if any((hold.lower, hold.upper) != (BEGINNING, END) for hold in holds):
        for situation in (one for one in found.situations if one.observed.ids.clock):
            id_rows.date_all(db, situation, QUICK)
            if why := situation.observed.ids.unreadable:
                raise LifecycleError(f"{situation.table.name}: what a hold on times keeps is not known, because {why}.")
    managed, effects = [plan for plan in found.plans.values() if plan.observation], []
    for hold, name in zip(holds, names, strict=True):
        own = [plan for plan in managed if plan.name == name]
        below = (plan for plan in managed if any(above.name == name for above in plan.observed.table.ancestors))
        if readable := own or list(below):
            effects.append(_effect(db, hold, readable, found.ledger))
        else:
            stored = measure.storage(db, [(tables[name], tables[name].oid)] if name in tables else [])
            effects.append(Effect(None, next((size.bytes for size in stored.values()), None)))
    return effects


def _any_policy(name: Name) -> Policy:
    return Policy.model_validate({"table": str(name), "interval": "1 year", "retain": "forever"})


def _effect(db: Database, hold: Hold, plans: list[TablePlan], ledger: Ledger) -> Effect:
    kept, gone, archives = [], list[Gone](), list[Archive]()
    for plan in plans:
        earlier = [entry for entry in ledger.namesakes(plan.name) if entry.id != plan.memory.id]
        loose = (
            as_partition(plan.observed, t) for entry in earlier for t in entry.tracked if t.found is Place.DETACHED
        )
        detached = plan.observed.detached | {table.oid: table for table in loose if table}
        observed = replace(plan.observed, memory=replace(plan.memory, holds=Indexed([hold])), detached=detached)
        partitions = (*observed.detached.values(), *observed.partitions)
        kept += [(observed, p) for p in sorted(partitions, key=lambda p: p.span) if hold_on(observed, p, plan.now)]
        gone += (one for one in _gone(db, ledger, observed, earlier) if may_share_rows(hold, one))
        if ledger.sources:
            stored = old_archives.answering_to(db, ledger.sources, plan.memory.id, str(plan.name))
            archives += (one for one in stored if hold_on_archive(observed, one, plan.now))
    half_removed = [one for one in archives if one.half_removed]
    going, how = {one.name for one in half_removed}, "was dropped, and the removal of its archive has begun"
    measure.measure(db, [(observed, p, False) for observed, p in kept if p.kind is not Kind.FOREIGN])
    sizes = [observed.sizes.get(partition.oid) for observed, partition in kept if partition.kind is not Kind.FOREIGN]
    return Effect(
        partitions=[observed.label(partition.name) for observed, partition in kept],
        bytes=sum(size.bytes for size in sizes if size) if all(sizes) else None,
        partly_covered=[
            o.label(p.name) for o, p in kept if not p.ids and (p.lower < hold.lower or hold.upper < p.upper)
        ],
        default_bytes=sum(plan.observed.default_rows.bytes for plan in plans),
        gone=[one._replace(how=how, at=None, archive=None) if _file(one.archive) in going else one for one in gone],
        archives=[one for one in archives if not one.half_removed],
        half_removed=half_removed,
    )


def _gone(db: Database, ledger: Ledger, observed: Observation, earlier: Sequence[Memory]) -> list[Gone]:
    """All that has left and not come back. `earlier` has the tables that had its name before."""
    ids, found = [known.id for known in (*earlier, observed.memory) if known.id], list[Gone]()
    actions = [Action.CREATE, Action.DETACH, Action.DROP, Action.VANISH, Action.RESTORE, Action.REMOVE_ARCHIVE]
    detached: dict[str, Gone] = {}
    succeeded: list[Gone] = []  # Detached, and then a new partition took the name.
    for values in (
        history.read(db, ids, None, actions, Outcome.DONE, source=ledger.sources.history)
        if ids and ledger.sources
        else ()
    ):
        record = dict(zip(history.FIELDS, values, strict=True))
        action, name, detail = record["action"], record["partition"], document(record["detail"])
        archive = detail.get("archive") if isinstance(detail, dict) else None
        bounds, at = (_time(record["from"], BEGINNING), _time(record["to"], END)), datetime.fromisoformat(record["at"])
        lower, upper = record["id_from"], record["id_to"]
        keys = (
            (LOWEST_ID if lower is None else lower, HIGHEST_ID if upper is None else upper)
            if observed.key.holds_ids
            else None
        )
        if action == Action.REMOVE_ARCHIVE:
            how = "was dropped, and its archive was removed"
            found = [one._replace(how=how, at=at, archive=None) if one.archive == archive else one for one in found]
            continue
        same_name = detached.pop(name, None)
        if action == Action.CREATE:
            succeeded += [same_name] if same_name else []
        elif action == Action.RESTORE:
            back = set(map(_file, detail.get("archives", [archive]))) if archive else set()
            found = [one for one in found if _file(one.archive) not in back]
            detached = {label: one for label, one in detached.items() if archive or one.span != (keys or bounds)}
        elif action == Action.DETACH or record["reason"] == DETACHED_BY_HAND:
            detached[name] = Gone(name, *bounds, "was detached, and is no longer there", at, ids=keys)
        else:
            found.append(
                Gone(name, *bounds, "was dropped" if action == Action.DROP else record["reason"], at, archive, keys)
            )
    for one in observed.vanished:
        if one.partition and one.how != DETACHED_BY_HAND:
            detached.pop(name := observed.label(one.partition.name), None)
            found.append(Gone(name, one.partition.lower, one.partition.upper, one.how, ids=one.partition.ids))
    for tracked in (tracked for known in earlier for tracked in known.tracked):
        if (tracked.state, tracked.found) == (State.ATTACHED, Place.GONE) and (lost := as_partition(observed, tracked)):
            found.append(
                Gone(observed.label(lost.name), lost.lower, lost.upper, "was dropped by someone else", ids=lost.ids)
            )
    attached = {observed.label(p.name) for p in (*observed.partitions, observed.default) if p}
    away = [*succeeded, *(one for name, one in detached.items() if name not in attached)]
    on_disk = {table.span for table in observed.detached.values()}
    return [*found, *(one for one in away if one.span not in on_disk)]


def _file(location: str | None) -> str:
    """An archive is known by its file's name, since it may have moved."""
    return (location or "").rpartition("/")[2]


def _time(stored: str | None, open_end: datetime) -> datetime:
    return datetime.fromisoformat(stored) if stored and stored[0].isdigit() else open_end
