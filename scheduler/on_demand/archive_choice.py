"""Which archives hold a partition's rows, and whether they are this table's."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from scheduler import text
from scheduler.archives import manifest, storage
from scheduler.errors import LifecycleError
from scheduler.ledger.archive_records import Trail, file_name
from scheduler.policy.names import parse_name
from scheduler.situation import Situation


def find(situation: Situation, trail: Trail, partition: str) -> list[str]:
    """The archive of each drop that no restore has undone, else the one that the policy's folder has."""
    table, root = situation.table.name, situation.policy.archive
    folder = manifest.folder(root, situation.server.database, table) if root else None
    history = text.command("history", table)
    if trail.outstanding:  # Any other archive of the partition would have other rows than those dropped.
        kept = [location for location in trail.outstanding if file_name(location) not in trail.removed]
        if not kept:
            raise LifecycleError(
                f"{table}: {partition} cannot come back, because its archive was removed under archive_retain. "
                f"See: {history}"
            )
        found = {location: _where_now(location, folder) for location in kept}
        if lost := [location for location, now in found.items() if not now]:
            others = "".join(f" To restore another without it, add: --from {now}" for now in found.values() if now)
            raise LifecycleError(f"{table}: the archive of {partition} is no longer at {lost[0]}.{others}")
        return [now for now in found.values() if now]
    files = storage.sizes_in(folder) if folder else {}
    spellings = {partition}
    with suppress(ValueError):
        spellings.add(parse_name(partition).name)
    names = [name for name in files if name.partition(".")[0] in map(manifest.segment, spellings)]
    whole = [n for n in sorted(names) if n.endswith(manifest.SUFFIX) and manifest.data_names(n).unfinished not in files]
    if len(whole) > 1:
        listed = ", ".join(f"{folder}/{name}" for name in whole)
        raise LifecycleError(f"{table}: {partition} has several archives. Choose with --from: {listed}")
    if not whole:
        raise LifecycleError(f"{table}: {partition} is neither a detached partition nor in an archive. See: {history}")
    return [f"{folder}/{whole[0]}"]


def _where_now(location: str, folder: str | None) -> str | None:
    places = [location, *([f"{folder}/{file_name(location)}{manifest.SUFFIX}"] if folder else [])]
    # A copy of the database that shares the folder may have archived the period again.
    return next(filter(storage.exists, [*places, *(place + manifest.SUPERSEDED for place in places)]), None)


def is_recorded(trail: Trail, location: str) -> bool:
    """An archive that this table's history names is ours, wherever the database or the file has gone since."""
    return file_name(location) in map(file_name, trail.written_with)


def of_another_table(situation: Situation, trail: Trail, location: str, found: Mapping[str, Any]) -> bool:
    return not is_recorded(trail, location) and found["table"] not in {str(situation.table.name), *trail.names}


def sql_for(location: str, by_archive: Mapping[str, str]) -> str | None:
    return next((sql for known, sql in by_archive.items() if file_name(known) == file_name(location)), None)
