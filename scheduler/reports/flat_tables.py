"""Finds old rows in tenants that are plain tables. They have no partitions, so nothing there ever expires."""

from collections.abc import Sequence

from scheduler.db import measure
from scheduler.db.connection import Database
from scheduler.ddl.quoting import ident, literal
from scheduler.ddl.ranges import key_column, unheld
from scheduler.errors import Rejected
from scheduler.model.bounds import BEGINNING
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.plan import TablePlan
from scheduler.model.tree import Relation
from scheduler.policy.schedule import Schedule
from scheduler.reports import lateness
from scheduler.retention.limit import age_limit


def too_old(db: Database, plans: Sequence[TablePlan], schedule: Schedule, seconds: float) -> dict[int, list[Finding]]:
    """By the OID of the table that the policy names."""
    roots = [plan for plan in plans if plan.flat and plan.policy.kept_for]
    tenants = {str(plan.root): plan for plan in plans if plan.root and plan.observation} if roots else {}
    questions = {
        (root.oid, leaf): _question(root, tenants.get(str(root.name)), leaf, schedule)
        for root in roots
        for leaf in root.flat or ()
    }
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


def _question(root: TablePlan, tenant: TablePlan | None, leaf: Relation, schedule: Schedule) -> str:
    """Another tenant shows how to read a row's time. Without one, any row counts."""
    rows, policy = f"SELECT 1 FROM {ident(leaf.name)}", root.policy
    if not tenant or (timed := tenant.observed.timed).key.holds_ids:
        return f"{rows} LIMIT 1"
    limit = age_limit(policy, root.now, lateness.slack(root, schedule))
    if limit == BEGINNING:
        limit = policy.cutoff(root.now) or BEGINNING
    if limit <= timed.key.lowest:
        return "SELECT NULL::int"
    holds = (hold for hold in root.memory.holds or () if hold.relation == root.oid and hold.in_force(root.now))
    free = unheld(timed, [(hold.lower, hold.upper) for hold in holds if not hold.ids], root.now)
    return f"{rows} WHERE {key_column(timed.table)} < {literal(timed.key.encode(limit))} AND {free} LIMIT 1"
