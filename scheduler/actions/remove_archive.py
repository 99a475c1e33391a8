"""Removes an archive once its period's end is older than `archive_retain`."""

from collections.abc import Iterator

from scheduler import text
from scheduler.archives import manifest
from scheduler.ddl.quoting import literal
from scheduler.model.archived import Archive
from scheduler.model.erasure import Erase
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs, Size
from scheduler.model.step import Action, Lane, Step, Way
from scheduler.retention import archives
from scheduler.situation import Situation

ORDER = 45


def needs(situation: Situation) -> Needs:
    return Needs(archives=bool(situation.policy.archive_retain))


def plan(situation: Situation) -> Iterator[Step | Finding]:
    if why := situation.observed.archives_unreadable:
        yield Finding(FindingKind.UNREADABLE, f"no archive is removed, because their list could not be read: {why}.")
    yield from (_step(situation, archive) for archive in situation.leaving_archives)
    expired = archives.expired(situation.policy, situation.observed, situation.now)
    for archive, hold in expired:
        if hold and archive.half_removed:
            message = (
                f"the removal of {archive.location} was cut off before hold {hold.id} ({hold.reason}) reached it, so "
                "its files may be gone. Copy any that are left. A run finishes the removal once no hold overlaps it."
            )
            yield Finding(FindingKind.UNFINISHED, message)
    if held := [(archive, hold) for archive, hold in expired if hold and not archive.half_removed]:
        holds = "; ".join(dict.fromkeys(f"hold {hold.id} ({hold.reason})" for _, hold in held))
        names = text.some(list(dict.fromkeys(archive.partition for archive, _ in held)))
        yield Finding(FindingKind.HELD, f"past archive_retain, and kept by {holds}: the archives of {names}", False)


def _step(situation: Situation, archive: Archive) -> Step:
    policy, table = situation.policy, situation.table.name
    assert policy.archive and policy.archive_retain
    cutoff = text.moment(policy.archive_retain.before(situation.now, policy.timezone), policy.timezone)
    how = "ends" if archive.end == archive.upper else "was written"
    reason = f"{archive.name} {how} by {cutoff} (archive_retain {policy.archive_retain})"
    partition, size = archive.as_partition(table), Size(archive.bytes, archive.rows, counted=True)
    erase = Erase(
        situation.record(Action.REMOVE_ARCHIVE, reason, partition, size=size, detail={"archive": archive.location}),
        archive.location,
        archive.sha256,
        policy.archive,
        manifest.folder(policy.archive, situation.server.database, table),
        f"SELECT lifecycle.expect_removable({literal(archive.location)})",
    )
    step = situation.step(
        Action.REMOVE_ARCHIVE,
        "removed from the archive",
        partition,
        reason,
        Way((erase,)),
        lane=Lane.ARCHIVES,
        due=archives.removed_at(policy, archive),
        removes=True,
        yields_to_holds=True,
        needs_window=True,
        slow=True,
    )
    return step._replace(size=size, item=archive.name, hold_reach=archives.further_reach(situation.observed, archive))
