"""Which archives have outlived `archive_retain`."""

from datetime import datetime, tzinfo

from scheduler.model.archived import Archive
from scheduler.model.observation import Observation
from scheduler.model.remembered import Hold, HoldReach
from scheduler.policy.durations import Duration
from scheduler.policy.fields import Policy
from scheduler.retention.age import reaches_age
from scheduler.retention.holds import holds_on, reach


def has_outlived(observed: Observation, archive: Archive, length: Duration | None, now: datetime, zone: tzinfo) -> bool:
    if not length:
        return False
    limit = length.before(now, zone)
    return archive.end <= limit and (bool(archive.ids) or observed.key.latest(archive.end) <= limit)


def removed_at(policy: Policy, archive: Archive) -> datetime:
    """From when a run may remove it."""
    return max(reaches_age(archive.end, policy.archive_retain, policy.timezone), archive.written_at)


def further_reach(observed: Observation, archive: Archive) -> HoldReach:
    """An archive answers to each name that its table has had since it was written, whichever table has that now."""
    names = observed.memory.names_since(archive.written_at)
    successors = (observed.successors[name] for name in names if name in observed.successors)
    return HoldReach(names=tuple(names)).joined(map(reach, successors))


def hold_on_archive(observed: Observation, archive: Archive, now: datetime) -> Hold | None:
    if not observed.memory.holds:
        return None
    partition = archive.as_partition(observed.table.name)
    return next(holds_on(observed, partition, now, further_reach(observed, archive)), None)


def expired(policy: Policy, observed: Observation, now: datetime) -> list[tuple[Archive, Hold | None]]:
    """The oldest first, each with a hold that keeps it."""
    old = (a for a in observed.old_archives if has_outlived(observed, a, policy.archive_retain, now, policy.timezone))
    return [(archive, hold_on_archive(observed, archive, now)) for archive in old if not archive.in_use]
