"""The brake: expiry that looks like a mistake waits for a person."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from scheduler.model.archived import Archive
from scheduler.model.observation import Observation
from scheduler.model.remembered import State, Terms, Trust
from scheduler.model.tree import Kind
from scheduler.policy.amounts import Length, is_shorter
from scheduler.policy.durations import Duration
from scheduler.policy.fields import Policy, limit_of
from scheduler.retention.age import Leaving, has_expired
from scheduler.retention.archives import has_outlived
from scheduler.retention.limit import is_wide
from scheduler.schemes.layout import decode_bound


@dataclass(frozen=True)
class Judgement:
    trust: Trust
    """What to remember unless it is approved."""
    why: str | None = None
    """Why the removals need approval."""
    if_approved: Trust | None = None
    unsure: bool = False
    """A locked partition could not be looked into, and might change the judgement."""


class _WithRows(NamedTuple):
    """How many partitions have rows."""

    going: int
    unexpired: int
    total: int
    current: int


@lru_cache(maxsize=256)
def _terms(settings: tuple[tuple[str, str], ...]) -> Terms:
    return Terms.read(dict(settings))


def terms_of(policy: Policy) -> Terms:
    return _terms(tuple(policy.settings.items()))


def _if_approved(observed: Observation, terms: Terms, going: int) -> Trust:
    """Approving the removal of empty partitions says nothing of whether a key holds time."""
    known = observed.memory.trust
    same_key = not (known.terms and _key_changed(observed, known.terms, terms))
    return Trust(terms, key_confirmed=bool(going) or (known.key_confirmed and same_key), moved=False)


def weighs_the_rest(observed: Observation, leaving: Sequence[Leaving]) -> bool:
    """Whether the judgement depends on which of the other partitions have rows."""
    return len(leaving) >= 2 or (bool(leaving) and _key_is_unconfirmed(observed))


def judge(
    policy: Policy, observed: Observation, leaving: Sequence[Leaving], now: datetime, archives: Sequence[Archive] = ()
) -> Judgement:
    known, terms = observed.memory.trust, terms_of(policy)
    trust = replace(known, terms=_strictest(observed, known.terms, terms) if known.terms else terms)
    if not leaving and not archives:
        return Judgement(trust)
    reasons, weakenings = [], list[str]()
    if old := known.terms:
        weakenings = _weakenings(observed, old, terms)
        sooner = any(not has_outlived(observed, one, old.archive_retain, now, terms.zone) for one in archives)
        if sooner or any(_goes_beyond(observed, old, terms, one, now) for one in leaving):
            reasons += weakenings or ["the policy was changed, and the old one would have kept these"]
    if known.moved:
        reasons.append("the lifecycle schema was written in another database, so this may be a restored copy")
    counted = _with_rows(policy, observed, leaving, now, worst_case=False)
    reasons += [*_too_many(observed, counted), *_too_many_archives(observed, archives, now)]
    if reasons:
        # An approval accepts the new terms as a whole, also those under which nothing is due yet.
        reasons = list(dict.fromkeys([*reasons, *weakenings]))
        return Judgement(trust, " and ".join(reasons), _if_approved(observed, terms, counted.going))
    if any(_too_many(observed, _with_rows(policy, observed, leaving, now, worst_case=True))):
        return Judgement(trust, unsure=True)
    return Judgement(replace(trust, key_confirmed=True) if counted.going and observed.key.encoding else trust)


def _key_is_unconfirmed(observed: Observation) -> bool:
    return bool(observed.key.encoding) and not observed.key.holds_ids and not observed.memory.trust.key_confirmed


def _too_many(observed: Observation, counted: _WithRows) -> Iterator[str]:
    going, total = counted.going, counted.total
    if going >= 2 and 2 * going > total:
        yield f"that is {going} of the {total} partitions that hold rows"
    elif going and not counted.unexpired and _key_is_unconfirmed(observed):
        yield f"every partition with rows has expired, so the key may not hold time as {observed.key.encoding}"
    elif going and not counted.current and observed.key.encoding == "snowflake" and _key_is_unconfirmed(observed):
        yield "the current period has no rows, so key_epoch may be too early"


def _too_many_archives(observed: Observation, archives: Sequence[Archive], now: datetime) -> Iterator[str]:
    going = sum(bool(archive.rows) for archive in archives)
    total = observed.archives_with_rows + sum(partition.lower <= now for partition in observed.partitions if going)
    if going >= 2 and 2 * going > total:
        yield f"{going} archives are over half of the table's {total} archives and partitions"


def _with_rows(
    policy: Policy, observed: Observation, leaving: Sequence[Leaving], now: datetime, worst_case: bool
) -> _WithRows:
    """Counts them. A locked partition cannot be looked into: in the `worst_case` it has rows only if it leaves."""
    oids, going, unexpired, total, current = {one.partition.oid for one in leaving}, 0, 0, 0, 0
    cutoff = policy.floor(now)
    for partition in observed.partitions:
        leaves, size = partition.oid in oids, observed.sizes.get(partition.oid)
        has_rows = not size.empty if size and size.empty is not None else leaves == worst_case
        if has_rows and partition.kind is not Kind.FOREIGN:
            total += 1
            going += 1 if leaves else 0
            unexpired += 0 if has_expired(observed, partition, cutoff) else 1
            is_current = not partition.ids and partition.lower <= now < partition.upper
            current += 1 if is_current and not is_wide(policy, observed, partition) else 0
    return _WithRows(going, unexpired, total, current)


def _length(duration: Duration | None, unset: timedelta) -> timedelta:
    return duration.typical if duration else unset


def _key_changed(observed: Observation, old: Terms, new: Terms) -> bool:
    """`key` means nothing for a date or a timestamp."""
    return bool(observed.key.encoding) and old.reading != new.reading


def _time_column_changed(old: Terms, new: Terms) -> bool:
    return bool(old.time_column) and old.time_column != new.time_column


def _zone_changed(observed: Observation, old: Terms, new: Terms) -> bool:
    return observed.timed.key.holds_wall_time and old.zone != new.zone


def _strictest(observed: Observation, old: Terms, new: Terms) -> Terms:
    """A stricter policy takes effect at once. A weaker one does only once it is approved."""
    if old == new:
        return old
    reading = old if _key_changed(observed, old, new) else new
    max_size = max(old.max_size, new.max_size) if old.max_size and new.max_size else None
    return Terms(
        retain=_longer(old.retain, new.retain),
        grace=max(new.grace, old.grace, key=lambda grace: _length(grace, timedelta())),
        archives=old.archives or new.archives,
        drops=old.drops and new.drops,
        key=reading.key,
        zone=old.zone if _zone_changed(observed, old, new) else new.zone,
        epoch=reading.epoch,
        time_column=old.time_column or new.time_column,
        max_size=max_size,
        min_retain=_longer(old.min_retain, new.min_retain) if max_size else None,
        calls=old.calls or new.calls,
        archive_retain=old.archive_retain if is_shorter(new.archive_retain, old.archive_retain) else new.archive_retain,
    )


def _longer(old: Length | None, new: Length | None) -> Length | None:
    return old if is_shorter(new, old) else new


def _had_expired(observed: Observation, old: Terms, new: Terms, one: Leaving, now: datetime) -> bool:
    partition = one.partition
    if partition.ids and (_time_column_changed(old, new) or _zone_changed(observed, old, new)):
        return False
    if _zone_changed(observed, old, new):
        observed = replace(observed, key=replace(observed.key, zone=old.zone))
        partition = partition._replace(upper=decode_bound(observed.key, partition.bound)[1])
    was_over = old.max_size and (one.table_bytes or 0) > old.max_size.count
    return has_expired(
        observed, partition, limit_of(old.min_retain if was_over else old.retain, now, observed.key.zone)
    )


def _goes_beyond(observed: Observation, old: Terms, new: Terms, one: Leaving, now: datetime) -> bool:
    """Whether the old terms would not have removed this partition today, or would have done so more gently."""
    if old == new:
        return False
    if _key_changed(observed, old, new) or not _had_expired(observed, old, new, one, now):
        return True
    if old.calls and not new.calls:
        return True
    if one.becomes is State.KEPT:
        return False
    if not old.drops or (old.archives and not new.archives):
        return True
    tracked = observed.tracked(one.partition.oid) if one.partition.oid in observed.detached else None
    if tracked:
        return bool(old.grace and old.grace.after(tracked.since, new.zone) > now)
    return _length(new.grace, timedelta()) < _length(old.grace, timedelta())


def _weakenings(observed: Observation, old: Terms, new: Terms) -> list[str]:
    """Every one, since an approval accepts the new terms as a whole."""
    found = []
    if is_shorter(new.retain, old.retain):
        how = "changed" if old.retain and type(old.retain) is not type(new.retain) else "shortened"
        found.append(f"retain was {how} from {old.retain or 'forever'} to {new.retain}")
    if new.max_size and (not old.max_size or new.max_size < old.max_size):
        how = f"lowered from {old.max_size}" if old.max_size else "set"
        found.append(f"max_size was {how} to {new.max_size}")
    if old.min_retain and is_shorter(new.min_retain, old.min_retain):
        found.append(f"min_retain was changed from {old.min_retain} to {new.min_retain}")
    if _time_column_changed(old, new):
        found.append(f"time_column was changed from {old.time_column} to {new.time_column or 'none'}")
    if _length(new.grace, timedelta()) < _length(old.grace, timedelta()):
        found.append(f"grace was shortened from {old.grace} to {new.grace or 'none'}")
    if old.archives and not new.archives:
        found.append("archive was removed")
    if is_shorter(new.archive_retain, old.archive_retain):
        found.append(f"archive_retain was shortened from {old.archive_retain or 'forever'} to {new.archive_retain}")
    if old.calls and not new.calls:
        found.append("before_expire was removed")
    if new.drops and not old.drops:
        found.append("expire was changed from detach to drop")
    if _key_changed(observed, old, new):
        found.append(f"key was changed from {old.reading} to {new.reading}")
    if _zone_changed(observed, old, new):
        found.append(f"timezone was changed from {old.zone} to {new.zone}")
    return found
