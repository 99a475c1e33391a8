"""Finds old rows in tenants that are plain tables. They have no partitions, so nothing there ever expires."""

from collections import defaultdict
from dataclasses import replace

from scheduler import text
from scheduler.db import measure
from scheduler.db.connection import Database
from scheduler.ddl.quoting import ident, literal
from scheduler.ddl.ranges import key_column, unheld
from scheduler.engine.nesting import table_of
from scheduler.engine.observe import Survey
from scheduler.errors import Rejected
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Hold
from scheduler.model.tree import Relation, Table
from scheduler.policy.schedule import Schedule
from scheduler.reports import lateness
from scheduler.retention.limit import age_limit

_NONE = "SELECT NULL::int"
_MOVE = "move them to a table that is partitioned like the others."


def too_old(db: Database, survey: Survey, schedule: Schedule, seconds: float) -> dict[int, list[Finding]]:
    """By the OID of the table that they are partitions of."""
    plans = (plan for plan in survey.plans.values() if plan.observation)
    tenants = {(p.observed.table.line[-1], p.policy.by_ids): p for p in plans if p.observed.table.ancestors}
    questions, limited, found = {}, [], defaultdict[int, list[Finding]](list)
    for one, flat in survey.above:
        table, tenant = table_of(one), tenants.get((table_of(one).line[-1], one.policy.by_ids))
        is_dated = bool(tenant and not tenant.observed.timed.key.holds_ids)
        for leaf in (leaf for leaf in flat if leaf.name not in survey.plans):
            limited += [(table, leaf, one.policy.max_size)] if one.policy.max_size else []
            if one.policy.kept_for:
                plan = replace(survey.plans[one.name], policy=one.policy)
                questions[table.oid, leaf, is_dated] = _question(plan, table, tenant, leaf, schedule)
    for (oid, leaf, is_dated), answer in measure.probe(db, questions, seconds).items():
        if isinstance(answer, Rejected):
            message = f"{leaf.name} may have rows that are too old, and could not be read: {answer}."
            found[oid].append(Finding(FindingKind.UNREADABLE, message))
        elif answer and is_dated:
            message = f"{leaf.name} is not partitioned by range, and has rows that retain should remove."
            message += f" Delete them, or {_MOVE}"
            found[oid].append(Finding(FindingKind.OVER_AGE, message))
        elif answer:
            message = f"{leaf.name} is not partitioned by range, and whether its rows have expired cannot be told."
            message += f" To have them expire, {_MOVE}"
            found[oid].append(Finding(FindingKind.UNREADABLE, message))
    sizes = measure.storage(db, [(table, leaf.oid) for table, leaf, _ in limited]) if limited else {}
    for table, leaf, most in limited:
        if (size := sizes.get(leaf.oid)) and size.live > most.count:
            message = f"{leaf.name} has {text.size(size.live)}, over max_size {most}, and no partitions that could go."
            found[table.oid].append(Finding(FindingKind.OVER_SIZE, message))
    return dict(found)


def _question(plan: TablePlan, parent: Table, tenant: TablePlan | None, leaf: Relation, schedule: Schedule) -> str:
    """Another tenant shows how to read a row's id and time. Without a time, it asks whether there is any row."""
    policy, holds = plan.policy, _holds(plan, parent, leaf)
    rows = f"SELECT 1 FROM {ident(leaf.name)} WHERE {_outside_held_ids(tenant, holds)}"
    periods = [(hold.lower, hold.upper) for hold in holds if not hold.ids]
    if not tenant or tenant.observed.timed.key.holds_ids:
        return _NONE if (BEGINNING, END) in periods else f"{rows} LIMIT 1"
    timed = tenant.observed.timed
    limit = age_limit(policy, plan.now, lateness.slack(plan, schedule))
    if limit == BEGINNING:
        limit = policy.cutoff(plan.now) or BEGINNING
    if limit <= timed.key.lowest:
        return _NONE
    free = unheld(timed, periods, plan.now)
    return f"{rows} AND {key_column(timed.table)} < {literal(timed.key.encode(limit))} AND {free} LIMIT 1"


def _outside_held_ids(tenant: TablePlan | None, holds: list[Hold]) -> str:
    """Under a policy of time, nothing tells which rows have those ids."""
    if not tenant or not tenant.policy.by_ids:
        return "true"
    column, held = key_column(tenant.observed.table), (hold.ids for hold in holds if hold.ids)
    return " AND ".join(f"{column} NOT BETWEEN {lower:d} AND {upper - 1:d}" for lower, upper in held) or "true"


def _holds(plan: TablePlan, parent: Table, leaf: Relation) -> list[Hold]:
    line, names = {leaf.oid, parent.oid, *(above.oid for above in parent.ancestors)}, set(map(str, parent.line))
    return [
        hold
        for hold in plan.memory.holds or ()
        if hold.in_force(plan.now)
        and (hold.relation in line or line & hold.parts or names.intersection((hold.table, *hold.names)))
    ]
