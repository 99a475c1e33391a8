"""Reads how old a table's rows really are, and finds those past its age limit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from scheduler import text
from scheduler.db import measure
from scheduler.db.connection import SLOW, Database
from scheduler.ddl.quoting import literal
from scheduler.ddl.ranges import key_column, unheld
from scheduler.errors import Rejected
from scheduler.model.bounds import BEGINNING
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Observation
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import State
from scheduler.model.tree import Kind, Partition
from scheduler.policy.schedule import Schedule
from scheduler.reports import lateness
from scheduler.retention.age import has_expired
from scheduler.retention.holds import held_ranges, hold_on
from scheduler.retention.limit import age_limit, is_wide, longest_life

_READ_BYTES = 64 << 20
_SAMPLE = 1000


class _Suspect(NamedTuple):
    """A partition whose bounds allow rows that are too old."""

    partition: Partition
    limit: datetime
    abandoned: bool
    """It is detached, and no run will drop it."""


def _occupied(plan: TablePlan) -> list[Partition]:
    """Those that may hold rows, oldest first."""
    observed = plan.observed
    found = (p for p in (*observed.detached.values(), *observed.partitions) if p.kind is not Kind.FOREIGN)
    return sorted((p for p in found if not ((size := observed.sizes.get(p.oid)) and size.empty)), key=lambda p: p.lower)


def _is_held_whole(plan: TablePlan, partition: Partition) -> bool:
    ranges = held_ranges(plan.observed, partition, plan.now) if plan.memory.holds else ()
    return any(lower <= partition.lower and partition.upper <= upper for lower, upper in ranges)


def _suspects(plan: TablePlan, schedule: Schedule) -> Iterator[_Suspect]:
    observed, policy = plan.observed, plan.policy
    limit, cutoff = age_limit(policy, plan.now, lateness.slack(plan, schedule)), policy.limit(plan.now)
    can_be_dated = not observed.timed.key.holds_ids
    overdue = {step.partition.oid for step in lateness.overdue(plan, schedule) if step.partition}
    foreign = [p for p in observed.partitions if p.kind is Kind.FOREIGN and not has_expired(observed, p, cutoff)]
    for partition in (*_occupied(plan), *foreign) if cutoff else ():
        if _is_held_whole(plan, partition):
            continue
        tracked = observed.tracked(partition.oid) if partition.oid in observed.detached else None
        if tracked and tracked.state is not State.DETACHED and has_expired(observed, partition, cutoff):
            if policy.expire == "drop":
                yield _Suspect(partition, partition.upper, abandoned=True)
        elif tracked and (policy.expire == "detach" or (tracked.late and not policy.max_age)):
            continue
        elif can_be_dated and partition.lower < limit and (policy.max_age or partition.oid not in overdue):
            # An ordinary partition's rows are too old only once it is overdue, and that needs no reading.
            held = hold_on(observed, partition, plan.now)
            if policy.max_age or tracked or held or is_wide(policy, observed, partition):
                yield _Suspect(partition, limit, abandoned=False)


def _question(plan: TablePlan, suspect: _Suspect, exact: bool) -> str:
    observed, timed, column = plan.observed, plan.observed.timed, key_column(plan.observed.timed.table)
    held = held_ranges(observed, suspect.partition, plan.now)
    tests = ["true" if timed.key.holds_ids else unheld(timed, held, plan.now)]
    if suspect.limit < suspect.partition.upper:
        tests.append(f"{column} < {literal(timed.key.encode(suspect.limit))}")
    rows = f"{measure.rows_of(observed, suspect.partition)} AND {' AND '.join(tests)}"
    return oldest_of(timed, rows if exact else f"{rows} LIMIT {_SAMPLE}")


def oldest_of(observed: Observation, rows: str) -> str:
    """A question. `rows` is a FROM clause."""
    named = replace(observed, table=replace(observed.table, column="key", expression=None))
    return f"SELECT {measure.extreme(named, 'min')} FROM (SELECT {key_column(observed.table)} AS key FROM {rows}) found"


def too_old(db: Database, plans: Sequence[TablePlan], schedule: Schedule, seconds: float) -> dict[int, list[Finding]]:
    """By each table's OID. Unless it may take its time, it stops at the first rows that it finds."""
    exact, questions = seconds >= SLOW, {}
    for plan in plans:
        for suspect in _suspects(plan, schedule):
            if suspect.abandoned or suspect.limit > plan.observed.timed.key.lowest:
                questions[plan.oid, suspect] = _question(plan, suspect, exact)
    by_oid = {plan.oid: plan for plan in plans}
    found = {plan.oid: list(_in_default(plan)) for plan in plans}
    for (oid, suspect), answer in measure.probe(db, questions, seconds).items():
        if answer is not None:
            found[oid].append(_finding(by_oid[oid], suspect, answer, exact))
    return found


def _limit_in_words(plan: TablePlan) -> str:
    if plan.policy.max_age:
        return f"max_age {plan.policy.max_age}"
    return f"{longest_life(plan.policy)} (retain + interval{' + grace' if plan.policy.grace else ''})"


def _finding(plan: TablePlan, suspect: _Suspect, answer: str | Rejected, exact: bool) -> Finding:
    partition, zone = suspect.partition, plan.policy.timezone
    name, hold = plan.label(partition.name), hold_on(plan.observed, partition, plan.now)
    if isinstance(answer, Rejected):
        return Finding(
            FindingKind.UNREADABLE, f"{name} may have rows that are too old, and could not be read: {answer}."
        )
    if suspect.abandoned:
        message = f"the detached table {name} has rows past retention. Drop it, or place a hold on all of its period."
        if plan.policy.before_expire and not plan.observed.is_processed(partition.oid):
            message += " before_expire has not been called on it."
        return Finding(FindingKind.OVER_AGE, message)
    dated = text.moment(measure.as_time(plan.observed.timed, answer) or BEGINNING, zone)
    message = f"{name} has rows older than {_limit_in_words(plan)}, {'the oldest' if exact else 'one'} dated {dated}."
    if hold:
        message += (
            f" Hold {hold.id} keeps the partition, but does not cover them. Place a hold on them, or delete them."
        )
    elif partition.oid in plan.observed.detached:
        message += " It was detached late, and its grace has yet to end."
    elif partition.ids:
        message += " Its newer rows keep it, or the ids have not moved past it. Narrow the interval, or raise max_age."
    elif is_wide(plan.policy, plan.observed, partition):
        message += f" The partition is too wide for them to expire. Run: {text.command('split', plan.name)}"
    return Finding(FindingKind.MAX_AGE, message)


def _in_default(plan: TablePlan) -> Iterator[Finding]:
    """Without `max_age`, the plan's own finding says it sooner."""
    policy, default, oldest = plan.policy, plan.observed.default, plan.observed.default_rows.oldest_unheld
    if policy.max_age and default and oldest and oldest < policy.max_age.before(plan.now, policy.timezone):
        dated = text.moment(oldest, policy.timezone)
        message = f"{plan.label(default.name)} has rows older than {_limit_in_words(plan)}, the oldest dated {dated}."
        yield Finding(FindingKind.MAX_AGE, message)


Oldest = tuple[datetime | None, bool]
"""A time, and whether it is a row's own. If not, it is a bound that no row is older than."""


def oldest(db: Database, plans: Sequence[TablePlan]) -> Mapping[int, Oldest]:
    """By each table's OID. Its first partition is read if that is small, or has no lower bound."""
    occupied, questions = {plan.oid: _occupied(plan) for plan in plans}, {}
    for plan in plans:
        for first in occupied[plan.oid][:1]:
            size = plan.observed.sizes.get(first.oid)
            if first.lower == BEGINNING or (size and size.bytes <= _READ_BYTES):
                rows = measure.rows_of(plan.observed, first)
                questions[plan.oid] = f"SELECT {measure.extreme(plan.observed, 'min')} FROM {rows}"
    answers, found = measure.probe(db, questions, SLOW), {}
    for plan in plans:
        candidates = [(at, True) for at in [plan.observed.default_rows.oldest] if at]
        unread, answer = occupied[plan.oid], answers.get(plan.oid)
        if plan.oid in answers and not isinstance(answer, Rejected):
            unread = unread[1:]
            candidates += [(at, True) for at in [measure.as_time(plan.observed, answer)] if at]
        candidates += [(partition.lower, False) for partition in unread[:1]]
        found[plan.oid] = min(candidates, default=(None, False))
    return found
