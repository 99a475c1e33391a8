"""Finds old rows in tenants that are plain tables. They have no partitions, so nothing there ever expires."""

from dataclasses import replace

from scheduler.db import measure
from scheduler.db.connection import Database
from scheduler.ddl.quoting import ident, literal
from scheduler.ddl.ranges import key_column, unheld
from scheduler.engine.nesting import table_of
from scheduler.engine.observe import Survey
from scheduler.errors import Rejected
from scheduler.model.bounds import BEGINNING, Range
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.plan import TablePlan
from scheduler.model.tree import Relation, Table
from scheduler.policy.schedule import Schedule
from scheduler.reports import lateness
from scheduler.retention.limit import age_limit

_NONE = "SELECT NULL::int"


def too_old(db: Database, survey: Survey, schedule: Schedule, seconds: float) -> dict[int, list[Finding]]:
    """By the OID of the table that they are partitions of."""
    tenants = {(p.root, p.policy.by_ids): p for p in survey.plans.values() if p.root and p.observation}
    questions = {}
    for one, flat in survey.above:
        for leaf in flat if one.policy.kept_for else ():
            plan, tenant = survey.plans[one.name], tenants.get((one.root or table_of(one).name, one.policy.by_ids))
            questions[plan.oid, leaf] = _question(
                replace(plan, policy=one.policy), table_of(one), tenant, leaf, schedule
            )
    found: dict[int, list[Finding]] = {}
    for (oid, leaf), answer in measure.probe(db, questions, seconds).items():
        if isinstance(answer, Rejected):
            message = f"{leaf.name} may have rows that are too old, and could not be read: {answer}."
            found.setdefault(oid, []).append(Finding(FindingKind.UNREADABLE, message))
        elif answer:
            message = (
                f"{leaf.name} is not partitioned by range, and has rows that retain should remove. Delete them, or "
                "move them to a table that is partitioned like the others."
            )
            found.setdefault(oid, []).append(Finding(FindingKind.OVER_AGE, message))
    return found


def _question(plan: TablePlan, parent: Table, tenant: TablePlan | None, leaf: Relation, schedule: Schedule) -> str:
    """Another tenant shows how to read a row's time. Without one, any row counts."""
    rows, policy = f"SELECT 1 FROM {ident(leaf.name)}", plan.policy
    held = _held(plan, parent, leaf)
    if not tenant or (timed := tenant.observed.timed).key.holds_ids:
        return _NONE if held else f"{rows} LIMIT 1"
    limit = age_limit(policy, plan.now, lateness.slack(plan, schedule))
    if limit == BEGINNING:
        limit = policy.cutoff(plan.now) or BEGINNING
    if limit <= timed.key.lowest:
        return _NONE
    free = unheld(timed, held, plan.now)
    return f"{rows} WHERE {key_column(timed.table)} < {literal(timed.key.encode(limit))} AND {free} LIMIT 1"


def _held(plan: TablePlan, parent: Table, leaf: Relation) -> list[Range]:
    """A hold on ids spans all time."""
    line, names = {leaf.oid, parent.oid, *(above.oid for above in parent.ancestors)}, set(map(str, parent.line))
    return [
        (hold.lower, hold.upper)
        for hold in plan.memory.holds or ()
        if hold.in_force(plan.now)
        and (hold.relation in line or line & hold.parts or names.intersection((hold.table, *hold.names)))
    ]
