"""What a plan says of a table apart from its steps: what is left alone, and why."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from scheduler import text
from scheduler.ddl import subscribers
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.remembered import State
from scheduler.model.step import Lane, Step
from scheduler.model.tree import Kind
from scheduler.policy.names import quoted
from scheduler.retention.age import has_expired
from scheduler.retention.holds import hold_on
from scheduler.schemes.time_ranges import grid_for
from scheduler.situation import Situation


def of(situation: Situation, steps: Sequence[Step]) -> Iterator[Finding]:
    yield from _no_expiry(situation)
    yield from _held(situation)
    yield from _left_alone(situation)
    yield from _back_in_retention(situation)
    yield from hidden(situation)
    yield from in_default(situation, sum(step.moves for step in steps))
    if any(step.lane is Lane.CREATION for step in steps):
        yield from _published_by_partition(situation)


def _no_expiry(situation: Situation) -> Iterator[Finding]:
    skew = situation.server.skew
    if situation.clocks_disagree:
        message = (
            f"nothing expires, because the database's clock is {text.span(abs(skew))} "
            f"{'ahead of' if skew > timedelta() else 'behind'} this host's. Correct the one that is wrong."
        )
        yield Finding(FindingKind.CLOCK, message)
    elif situation.observed.memory.holds is None:
        message = "nothing expires, because lifecycle.holds cannot be read. Check this role's access to it."
        yield Finding(FindingKind.HOLDS_UNREADABLE, message)


def _held(situation: Situation) -> Iterator[Finding]:
    if held := situation.held:
        names = text.some([situation.observed.label(partition.name) for partition, _ in held])
        holds = "; ".join(dict.fromkeys(f"hold {hold.id} ({hold.reason})" for _, hold in held))
        yield Finding(FindingKind.HELD, f"expired, and kept by {holds}: {names}", attention=False)


def _left_alone(situation: Situation) -> Iterator[Finding]:
    observed = situation.observed
    if foreign := [observed.label(p.name) for p in observed.partitions if p.kind is Kind.FOREIGN]:
        yield Finding(FindingKind.FOREIGN, f"foreign tables are left alone: {text.some(foreign)}", attention=False)


def _back_in_retention(situation: Situation) -> Iterator[Finding]:
    observed, cutoff = situation.observed, situation.policy.cutoff(situation.now)
    graced = (observed.detached.get(t.oid) for t in observed.memory.tracked if t.state is State.DETACHED)
    if names := [observed.label(p.name) for p in graced if p and not has_expired(observed, p, cutoff)]:
        message = (
            f"detached, and inside retention again: {text.some(names)}. "
            f"To bring one back: lifecycle restore {observed.table.name} {names[-1]}"
        )
        yield Finding(FindingKind.RESTORABLE, message, attention=False)


def hidden(situation: Situation) -> Iterator[Finding]:
    for relation, found in situation.observed.hidden.items():
        name = situation.observed.label(relation.name)
        if isinstance(found, str):
            yield Finding(FindingKind.UNREADABLE, f"{name} could not be checked for rows outside its bounds: {found}.")
        else:
            message = (
                f"{name} has {text.plural(found, 'row')} outside its bounds, which queries by time do not find. "
                f"To move them where they belong: lifecycle rescue {situation.table.name}"
            )
            yield Finding(FindingKind.HIDDEN, message)


def in_default(situation: Situation, moving: int) -> Iterator[Finding]:
    observed, policy = situation.observed, situation.policy
    rows, default, zone = observed.default_rows, observed.default, policy.timezone
    if not default:
        return
    where = f"the default partition {observed.label(default.name)}"
    if rows.unreadable:
        yield Finding(FindingKind.UNREADABLE, f"{where} was not read: {rows.unreadable}", attention=False)
    if (left := rows.count - moving) <= 0:
        return
    dates = "with no time"
    if rows.oldest and rows.newest:
        dates = "dated " + " to ".join(dict.fromkeys(text.moment(at, zone) for at in (rows.oldest, rows.newest)))
        cutoff = policy.cutoff(situation.now)
        if cutoff and rows.oldest < (limit := grid_for(policy, observed).floor(cutoff)):
            hold = hold_on(observed, default._replace(lower=rows.oldest, upper=limit), situation.now)
            if not (hold and hold.lower <= rows.oldest and hold.upper >= min(limit, rows.newest)):
                message = (
                    f"{where} has rows past retention, the oldest dated {text.moment(rows.oldest, zone)}. "
                    f"To give them partitions, which then expire: lifecycle rescue {observed.table.name}"
                )
                yield Finding(FindingKind.OVER_AGE, message)
                return
    message = f"{where} has {text.plural(rows.count, 'row')} {dates}; no partition is due for {left:,} of them."
    yield Finding(FindingKind.DEFAULT_ROWS, message, attention=False)


def _published_by_partition(situation: Situation) -> Iterator[Finding]:
    for publication in subscribers.publications(situation.observed.line):
        if not publication.via_root:
            message = (
                f"the subscribers of {quoted(publication.name)} know each partition by name. Each needs the new ones "
                "and a REFRESH PUBLICATION before rows arrive, unless you set publish_via_partition_root."
            )
            yield Finding(FindingKind.PUBLISHED, message, attention=False)
