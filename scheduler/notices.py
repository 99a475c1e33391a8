"""What a plan says of a table apart from its steps: what is left alone, and why."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from scheduler import text
from scheduler.ddl import copy_removal, subscribers
from scheduler.model.bounds import END
from scheduler.model.copies import Purpose
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.remembered import State
from scheduler.model.step import Action, Step, Wait
from scheduler.model.tree import Kind
from scheduler.policy.names import quoted
from scheduler.retention import departures, id_findings, limit, size
from scheduler.retention.age import expired, expires_at, has_expired, is_retained
from scheduler.retention.holds import hold_on, pause_on
from scheduler.situation import Situation


def of(situation: Situation, steps: Sequence[Step]) -> Iterator[Finding]:
    yield from _no_expiry(situation)
    yield from _paused(situation, steps)
    yield from _outside_window(situation, steps)
    yield from _held(situation)
    yield from _wide(situation, steps)
    yield from _copying(situation)
    yield from _over_size(situation)
    yield from _after_a_move(situation, steps)
    yield from _with_own_policy(situation)
    yield from id_findings.of(situation.policy, situation.observed, situation.now)
    yield from departures.about_displaced(situation.observed, situation.policy.limit(situation.now), situation.missing)
    yield from _left_alone(situation)
    yield from _back_in_retention(situation)
    yield from _unfinished(situation)
    yield from hidden(situation)
    yield from in_default(situation, steps)
    if any(step.action is Action.CREATE for step in steps):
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
        message = "nothing expires, because holds cannot be read, or pauses. Check this role's access to the ledger."
        yield Finding(FindingKind.HOLDS_UNREADABLE, message)


def _waiting(steps: Sequence[Step], waits: Wait) -> str:
    names = [" ".join(filter(None, [step.action, step.label])) for step in steps if step.waits is waits]
    return f"{text.plural(len(names), 'step')} left ({text.some(names, 3)})" if names else ""


def _paused(situation: Situation, steps: Sequence[Step]) -> Iterator[Finding]:
    further = (step.hold_reach for step in steps if step.waits is Wait.PAUSE)
    if pause := situation.pause or pause_on(situation.observed, situation.now, *further):
        zone, left = situation.policy.timezone, _waiting(steps, Wait.PAUSE)
        until = f" until {text.moment(pause.until, zone)}" if pause.until else ""
        effect = "only creation runs" if situation.pause else f"the archives that it had as {pause.table} stay"
        message = (
            f"paused by {pause.placed_by} on {text.moment(pause.placed_at, zone)}{until} ({pause.reason}), so "
            f"{effect}{': ' + left if left else ''}. To go on: {text.command('resume', pause.table)}"
        )
        yield Finding(FindingKind.PAUSED, message, attention=False)


def _outside_window(situation: Situation, steps: Sequence[Step]) -> Iterator[Finding]:
    window, zone = situation.window, situation.policy.timezone
    if window and (left := _waiting(steps, Wait.WINDOW)):
        message = (
            f"the window {window} ({zone}) is closed: {left} until it opens on "
            f"{text.moment(window.next_open(situation.now, zone), zone, clock=True)}. "
            f"To go ahead now: {text.command('run-now', situation.table.name, '--ignore-window')}"
        )
        yield Finding(FindingKind.WINDOW, message, attention=False)


def _wide(situation: Situation, steps: Sequence[Step]) -> Iterator[Finding]:
    policy, zone = situation.policy, situation.policy.timezone
    in_the_way = limit.in_the_way(policy, situation.observed, situation.now)
    advice = f"To cut it into periods: {text.command('split', situation.table.name)}" if in_the_way else ""
    for partition in (partition for partition in in_the_way if not partition.is_copy):
        expiry = expires_at(policy, partition)
        fate = "never expires" if expiry == END else f"expires only as a whole, on {text.moment(expiry, zone)}"
        message = (
            f"{situation.observed.label(partition.name)} spans {text.moment(partition.lower, zone)} to "
            f"{text.moment(partition.upper, zone)} and {fate}, so retain {policy.retain} cannot act on its rows. "
            f"{advice}"
        )
        yield Finding(FindingKind.WIDE, message, attention=False)
    recut = {step.partition for step in steps if step.action is Action.RECUT}
    waiting = [p for p in limit.wide_ahead(policy, situation.observed, situation.now) if p not in {*in_the_way, *recut}]
    if waiting and policy.create:
        message = (
            f"{text.some([situation.observed.label(p.name) for p in waiting])}: wider than {policy.interval}, and in "
            f"use until {text.moment(waiting[-1].upper, zone)}. "
            f"To cut that into periods now: {text.command('split', situation.table.name)}"
        )
        yield Finding(FindingKind.WIDE, message, attention=False)


def _copying(situation: Situation) -> Iterator[Finding]:
    name = situation.table.name
    for copy in situation.observed.memory.copies:
        if (source := copy_removal.source_of(situation, copy)) and copy.done > 0 and copy.purpose is Purpose.SPLIT:
            message = (
                f"a split of {situation.observed.label(source.name)} has not finished, and its copy takes up space. "
                f"Unless it is still running, carry on or add --abort: {text.command('split', name)}"
            )
            yield Finding(FindingKind.COPYING, message, attention=False)


def _over_size(situation: Situation) -> Iterator[Finding]:
    policy, observed, now = situation.policy, situation.observed, situation.now
    if not policy.max_size or not situation.may_expire:
        return
    if observed.stored_bytes is None:
        message = "max_size was not checked, because a partition is locked or its shards did not answer."
        yield Finding(FindingKind.UNREADABLE, message, attention=False)
    elif (left := size.bytes_after(observed, situation.leaving, now)) > policy.max_size.count:
        old = (p for p in observed.partitions if has_expired(observed, p, policy.floor(now)))
        or_held = " or held" if any(hold_on(observed, p, now) for p in old) else ""
        message = (
            f"{text.size(left)} would be left after all that may go, which is over max_size {policy.max_size}. "
            f"The rest is inside min_retain {policy.min_retain}{or_held}. Raise max_size, or shorten min_retain."
        )
        yield Finding(FindingKind.OVER_SIZE, message)
    else:
        default = [observed.default] if observed.default and observed.default_rows.count else []
        in_default = sum(observed.stored_bytes[p.oid] for p in default)
        aside = [*default, *size.restored(observed, now)]
        if (total := left + sum(observed.stored_bytes[p.oid] for p in aside)) > policy.max_size.count:
            message = (
                f"{text.size(total)} would be left, which is over max_size {policy.max_size}. The default partition "
                f"and restored ones make no other go, and {text.size(total - left)} is in "
                f"{text.some([observed.label(p.name) for p in aside])}."
            )
            yield Finding(FindingKind.OVER_SIZE, message, attention=left + in_default > policy.max_size.count)


def _after_a_move(situation: Situation, steps: Sequence[Step]) -> Iterator[Finding]:
    policy = situation.policy
    counts = policy.max_size or (policy.by_ids and policy.kept_for)
    if counts and any(step.moves and not step.waits for step in steps):
        message = (
            f"rows count towards {'max_size' if policy.max_size else 'retain'} once they have left the default "
            "partition. So after the move, a run may remove partitions that are not listed here. "
            f"To see those first: {text.command('run-now', situation.table.name, '--only', 'create')}, and plan again."
        )
        yield Finding(FindingKind.DEFAULT_ROWS, message, attention=False)


def _with_own_policy(situation: Situation) -> Iterator[Finding]:
    observed = situation.observed
    due = expired(situation.policy, observed, situation.now) if observed.with_own_policy else ()
    if names := [observed.label(partition.name) for partition in due if partition.oid in observed.with_own_policy]:
        message = f"past expiry, and kept by another policy, which wins there: {text.some(names)}. Remove that policy."
        yield Finding(FindingKind.OVERDUE, message)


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
    observed, cutoff = situation.observed, situation.policy.limit(situation.now)
    graced = (observed.detached.get(t.oid) for t in observed.memory.tracked if t.state is State.DETACHED)
    if names := [observed.label(p.name) for p in graced if p and is_retained(observed, p, cutoff)]:
        message = (
            f"detached, and inside retention again: {text.some(names)}. "
            f"To bring one back: {text.command('restore', observed.table.name, names[-1])}"
        )
        yield Finding(FindingKind.RESTORABLE, message, attention=False)


def _unfinished(situation: Situation) -> Iterator[Finding]:
    """No run drops such a table, since its archive may be gone by now."""
    for label in (situation.observed.label(table.name) for table in situation.observed.loading):
        message = (
            f"the restore of {label} has not finished, so queries do not find its rows. Unless it is still running, "
            f"drop that table, or run it again as before: {text.command('restore', situation.table.name, label)}"
        )
        yield Finding(FindingKind.UNFINISHED, message)


def hidden(situation: Situation) -> Iterator[Finding]:
    for relation, found in situation.observed.hidden.items():
        name = situation.observed.label(relation.name)
        if isinstance(found, str):
            yield Finding(FindingKind.UNREADABLE, f"{name} could not be checked for rows outside its bounds: {found}.")
        else:
            message = (
                f"{name} has {text.plural(found, 'row')} outside its bounds, which queries by time do not find. "
                f"To move them where they belong: {text.command('rescue', situation.table.name)}"
            )
            yield Finding(FindingKind.HIDDEN, message)


def in_default(situation: Situation, steps: Sequence[Step]) -> Iterator[Finding]:
    observed, zone = situation.observed, situation.policy.timezone
    rows, default = observed.default_rows, observed.default
    if not default:
        return
    where = f"the default partition {observed.label(default.name)}"
    if rows.unreadable:
        yield Finding(FindingKind.UNREADABLE, f"{where} could not be read: {rows.unreadable}.", attention=False)
    if rows.oldest_unheld and situation.has_late_rows_before:
        late = f"{where} has rows past retention, the oldest dated {text.moment(rows.oldest_unheld, zone)}."
        going = (step.partition for step in steps if step.moves and step.waits not in (Wait.RESCUE, Wait.REPAIR))
        periods = {(new.lower, new.upper) for new in going if new}
        all_go = not rows.oldest_stuck and periods.issuperset(rows.late)
        if all_go and any(lower <= rows.oldest_unheld < upper for lower, upper in periods):
            yield Finding(FindingKind.LATE_ROWS, f"{late} A run gives them partitions, which expire.", attention=False)
            return
        how = "run" if situation.policy.late_rows or situation.policy.by_ids else "set late_rows: expire, or run"
        advice = f"To give them partitions, which then expire, {how}: {text.command('rescue', observed.table.name)}"
        yield Finding(FindingKind.OVER_AGE, f"{late} {advice}")
    elif (left := rows.count - sum(step.moves for step in steps)) > 0:
        dates = "outside every range" if situation.policy.by_ids else "with no time"
        if rows.oldest and rows.newest:
            dates = "dated " + " to ".join(dict.fromkeys(text.moment(at, zone) for at in (rows.oldest, rows.newest)))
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
