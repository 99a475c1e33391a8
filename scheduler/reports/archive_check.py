"""Checks that the archive of each dropped partition is still in its store. It lists folders, and reads no rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from scheduler.archives import manifest, storage
from scheduler.errors import LifecycleError
from scheduler.ledger.evidence import Archived
from scheduler.model.finding import Finding, FindingKind

_ELSEWHERE = "If the store cannot be reached from here, add --skip-archives."


class Store:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._listed: dict[str, Mapping[str, int] | LifecycleError] = {}

    def findings(self, archives: Sequence[Archived], folder_now: str | None) -> Iterator[Finding]:
        """An archive may have been moved to `folder_now`, where `restore` looks too."""
        errors: dict[str, None] = {}
        for archive in archives:
            folder, _, name = archive.location.rpartition("/")
            with suppress(LifecycleError):
                if folder_now and not self._fault(folder_now, name, archive.bytes):
                    continue
            try:
                fault = self._fault(folder, name, archive.bytes)
            except LifecycleError as error:
                errors[str(error)] = None
                continue
            if fault:
                message = f"the archive of {archive.partition} {fault}: {archive.location}. {_ELSEWHERE}"
                yield Finding(FindingKind.ARCHIVE_MISSING, message, event=f"{archive.location} {fault}")
        for error_text in errors:
            yield Finding(FindingKind.UNREADABLE, f"its archives could not be checked: {error_text}. {_ELSEWHERE}")

    def _fault(self, folder: str, name: str, size: int | None) -> str | None:
        sizes = self._sizes(folder)
        stored = next((sizes[data] for data in manifest.data_names(name) if data in sizes), None)
        if stored is None:
            return "is gone"
        if not sizes.get(name) and not sizes.get(name + manifest.SUPERSEDED):
            return "has lost its manifest"
        return None if size in (None, stored) else f"has {stored:,} bytes of the {size:,} that were written"

    def _sizes(self, folder: str) -> Mapping[str, int]:
        if folder not in self._listed:
            try:
                self._listed[folder] = storage.sizes_in(folder)
            except LifecycleError as error:
                self._listed[folder] = error
        if isinstance(found := self._listed[folder], LifecycleError):
            raise found
        return found
