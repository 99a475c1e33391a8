"""What keeps ranges of ids from expiring when a person would expect them to."""

from collections.abc import Iterator
from datetime import datetime

from scheduler import text
from scheduler.model.bounds import HIGHEST_ID, IdRange
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Observation
from scheduler.policy.amounts import Ids
from scheduler.policy.fields import Policy
from scheduler.policy.names import quoted
from scheduler.retention.age import has_expired
from scheduler.retention.holds import hold_on


def of(policy: Policy, observed: Observation, now: datetime) -> Iterator[Finding]:
    if not policy.by_ids:
        return
    use = observed.ids
    if use.unreadable:
        # Another role's runs may well be able to read it.
        outcome = "nothing expires" if observed.table.owned and not use.passing else "what has expired is not known"
        yield Finding(FindingKind.UNREADABLE, f"{outcome}, because {use.unreadable}.", attention=not use.passing)
    for oid, why in use.unread.items():
        label = observed.label(observed.detached[oid].name)
        yield Finding(
            FindingKind.UNREADABLE, f"the detached table {label} could not be read, so its age is not known: {why}."
        )
    yield from _sequence_behind(policy, observed)
    if use.undated and use.clock:
        tables = (table for table in (*observed.detached.values(), *observed.partitions) if table.oid in use.undated)
        names = text.some([observed.label(table.name) for table in tables])
        message = f"rows with no {quoted(use.clock.column)} keep {names} from expiring. Give them a time."
        yield Finding(FindingKind.OVER_AGE, message)
    if isinstance(policy.kept_for, Ids):
        yield from _jump(observed, policy.kept_for)
        yield from _late_in_default(observed, policy.kept_for, now)
    if policy.kept_for and observed.partitions and (last := observed.partitions[-1]).span[1] == HIGHEST_ID:
        message = f"{observed.label(last.name)} has no upper bound, so it never expires, and its ids do not count."
        yield Finding(FindingKind.WIDE, message, attention=False)


def _sequence_behind(policy: Policy, observed: Observation) -> Iterator[Finding]:
    use = observed.ids
    if not use.counter or not (policy.kept_for or policy.max_size):
        return
    if (use.used_from(use.counter.value, within_sequence=False) or 0) > policy.id_interval:
        message = (
            f"the sequence {use.counter.name} is at {use.counter.value}, far behind the rows, which reach "
            f"{use.position}. Nothing above it expires, since new rows would land there. Move it on with setval."
        )
        yield Finding(FindingKind.SEQUENCE, message)


def _jump(observed: Observation, limit: Ids) -> Iterator[Finding]:
    position = observed.ids.position
    if position is None or observed.ids.stretches is None:
        return
    far_below = (p for p in observed.partitions if p.span[1] + limit.count <= position)
    if kept := [observed.label(p.name) for p in far_below if not has_expired(observed, p, limit)]:
        message = (
            f"the ids have reached {position}, but those that no rows ran through do not count towards retain "
            f"{limit}. So these are kept: {text.some(kept)}"
        )
        yield Finding(FindingKind.ID_JUMP, message, attention=False)


def _late_in_default(observed: Observation, limit: Ids, now: datetime) -> Iterator[Finding]:
    def is_late(ids: IdRange) -> bool:
        assert observed.default
        part = observed.default._replace(ids=ids)
        return has_expired(observed, part, limit) and not hold_on(observed, part, now)

    if late := sum(rows for ids, rows in observed.ids.in_default.items() if is_late(ids)):
        message = (
            f"the default partition has {text.plural(late, 'row')} past retention. "
            f"To give them partitions, which then expire, run: {text.command('rescue', observed.table.name)}"
        )
        yield Finding(FindingKind.OVER_AGE, message)
