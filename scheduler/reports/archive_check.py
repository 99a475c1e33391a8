"""Checks that each archive is in its store until its time, and not after. It lists folders, and reads no rows."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from scheduler import text
from scheduler.archives import manifest, own_files, storage
from scheduler.errors import LifecycleError
from scheduler.ledger.evidence import Archived
from scheduler.model.archived import Archive
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.plan import TablePlan
from scheduler.retention.archives import has_outlived, hold_on_archive

_ELSEWHERE = "If the store cannot be reached from here, add --skip-archives."


class Stored(NamedTuple):
    archive: Archive
    left_by: str | None
    """Its table, if that has no policy any more and no hold keeps the archive."""


class Store:
    """Lists each folder once."""

    def __init__(self, database: str, stored: Callable[[], Iterable[Stored]]) -> None:
        """`stored` reads every table's archives. A folder goes by a name, which several tables may have had."""
        self._database, self._stored = database, stored
        self._listed: dict[str, Mapping[str, int] | LifecycleError] = {}

    def findings(
        self, plan: TablePlan | None, archives: Sequence[Archived], abandoned: Container[str]
    ) -> Iterator[Finding]:
        folder_now, going, errors = None, set(), dict[str, None]()
        if plan and plan.observation and plan.policy.archive:
            folder_now = manifest.folder(plan.policy.archive, self._database, plan.observed.table.name)
            planned = {step.item for step in plan.steps if not step.waits}
            going = {one.name for one in plan.observed.old_archives if one.half_removed} & planned
        for one in archives:
            try:
                if one.archive.name in abandoned:
                    yield from self._abandoned(one.archive)
                elif one.dropped and not one.removed_at and one.archive.name not in going:
                    yield from self._missing(one, folder_now)
            except LifecycleError as error:
                errors[str(error)] = None
        try:
            if plan and folder_now and plan.policy.archive_retain:
                yield from self._left(plan, archives, folder_now)
        except LifecycleError as error:
            errors[str(error)] = None
        for error_text in errors:
            yield Finding(FindingKind.UNREADABLE, f"its archives could not be checked: {error_text}. {_ELSEWHERE}")

    def _abandoned(self, archive: Archive) -> Iterator[Finding]:
        if not self._sizes(archive.location.rpartition("/")[0]).keys().isdisjoint(own_files.file_names(archive.name)):
            message = f"{archive.location} is past archive_retain, and no run serves its table. Remove it and its data."
            yield Finding(FindingKind.OVER_AGE, message)

    def _missing(self, one: Archived, folder_now: str | None) -> Iterator[Finding]:
        """An archive may have been moved to `folder_now`, where `restore` looks too."""
        archive, size = one.archive, one.archive.bytes if one.size_known else None
        with suppress(LifecycleError):
            if folder_now and not self._fault(folder_now, archive.name, size):
                return
        if fault := self._fault(archive.location.rpartition("/")[0], archive.name, size):
            message = f"the archive of {archive.partition} {fault}: {archive.location}. {_ELSEWHERE}"
            yield Finding(FindingKind.ARCHIVE_MISSING, message, event=f"{archive.location} {fault}")

    def _fault(self, folder: str, name: str, size: int | None) -> str | None:
        sizes = self._sizes(folder)
        stored = next((sizes[data] for data in manifest.data_names(name) if data in sizes), None)
        if stored is None:
            return "is gone"
        if not sizes.get(name) and not sizes.get(name + manifest.SUPERSEDED):
            return "has lost its manifest"
        return None if size in (None, stored) else f"has {stored:,} bytes of the {size:,} that were written"

    def _left(self, plan: TablePlan, archives: Sequence[Archived], folder_now: str) -> Iterator[Finding]:
        """Files that no run will remove: those that have come back, and those that the history never had."""
        observed, policy, back = plan.observed, plan.policy, list[str]()
        for archive in (one.archive for one in archives if one.removed_at):
            old = has_outlived(observed, archive, policy.archive_retain, plan.now, policy.timezone)
            if old and not hold_on_archive(observed, archive, plan.now):
                recorded = archive.location.rpartition("/")[0]
                folders = (
                    {folder_now, recorded} if own_files.is_inside(recorded, policy.archive or "") else {folder_now}
                )
                names = own_files.file_names(archive.name)
                back += [f"{folder}/{name}" for folder in folders for name in names if name in self._sizes(folder)]
        if back:
            message = f"past archive_retain and removed, but in the store again: {text.some(back, 3)}. Remove them."
            yield Finding(FindingKind.OVER_AGE, message)
        known = {name for one in archives for name in own_files.file_names(one.archive.name)}
        # A file that a killed run left is no older than its partition, or than the archive that was written next.
        prefixes = {one.archive.name.partition(".")[0] for one in archives if not one.removed_at}
        prefixes |= {manifest.segment(p.name.name) for p in (*observed.partitions, *observed.detached.values())}
        others = sorted(name for name in self._sizes(folder_now) if name not in known)
        yield from _left_by_others(plan, {self._recorded[name] for name in others if name in self._recorded})
        if strange := [n for n in others if n not in self._recorded and n.partition(".")[0] not in prefixes]:
            message = (
                f"{folder_now} has files that the history does not, so their age is unknown and no run removes them: "
                f"{text.some(strange, 3)}. Remove them, or move them elsewhere."
            )
            yield Finding(FindingKind.UNREADABLE, message)

    @cached_property
    def _recorded(self) -> dict[str, Stored]:
        return {name: one for one in self._stored() for name in own_files.file_names(one.archive.name)}

    def _sizes(self, folder: str) -> Mapping[str, int]:
        if folder not in self._listed:
            try:
                self._listed[folder] = storage.sizes_in(folder)
            except LifecycleError as error:
                self._listed[folder] = error
        if isinstance(found := self._listed[folder], LifecycleError):
            raise found
        return found


def _left_by_others(plan: TablePlan, found: Iterable[Stored]) -> Iterator[Finding]:
    """`restore` takes these for the table's own, but its runs do not remove them."""
    observed, policy, by_table = plan.observed, plan.policy, dict[str, list[str]]()
    for archive, table in found:
        old = has_outlived(observed, archive, policy.archive_retain, plan.now, policy.timezone)
        if table and old and not hold_on_archive(observed, archive, plan.now):
            by_table.setdefault(table, []).append(archive.name)
    for table, names in sorted(by_table.items()):
        message = (
            f"its folder has archives of {table} that are past archive_retain: {text.some(sorted(names), 3)}. "
            "No run removes them while that table has no policy. Give it one, or remove them and their data."
        )
        yield Finding(FindingKind.OVER_AGE, message)
