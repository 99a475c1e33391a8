"""`archive list` and `archive verify`: what the stores have, set against what the ledger says they should."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from scheduler.archives import listing, manifest, storage, stored
from scheduler.archives.checksums import Damaged
from scheduler.archives.listing import Files
from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.engine.dispatch import Control
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError, Stopped, Unreachable, UsageError
from scheduler.ledger import archive_records, sources
from scheduler.ledger.archive_records import Recorded, file_name
from scheduler.model.bounds import BEGINNING, END
from scheduler.policy.names import Pattern, parse_name

_STORE_ALONE = "This is from the store alone, so an archive that is wholly gone goes unnoticed."


class State(StrEnum):
    STORED = "stored"
    SUPERSEDED = "superseded"
    """A later archive has its rows."""
    UNFINISHED = "unfinished"
    """A run was cut off, or is writing it now. No drop has relied on it."""
    MISSING = "missing"
    DAMAGED = "damaged"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Archive:
    table: str
    partition: str
    location: str
    """Of its manifest."""
    state: State
    lower: datetime | None = None
    upper: datetime | None = None
    id_from: int | None = None
    id_to: int | None = None
    format: str | None = None
    rows: int | None = None
    bytes: int | None = None
    sha256: str | None = None
    written_at: datetime | None = None
    recorded: bool = False
    """The ledger lists it."""
    verified: bool = False
    problem: str | None = None

    @property
    def attention(self) -> bool:
        return self.state in (State.MISSING, State.DAMAGED, State.UNREADABLE)


@dataclass(frozen=True)
class ArchiveReport:
    archives: tuple[Archive, ...]
    notices: tuple[str, ...] = ()
    errors: tuple[LifecycleError, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.errors and not any(one.attention for one in self.archives)


class _Stores:
    """Lists each folder once. One that cannot be read is an error, and the others are still served."""

    def __init__(self) -> None:
        self.errors: dict[str, LifecycleError] = {}
        self._listed: dict[str, dict[str, Files]] = {}

    def files_in(self, folder: str) -> dict[str, Files]:
        if folder not in self._listed:
            self._listed[folder] = {}
            try:
                self._listed[folder] = {files.stem: files for files in listing.in_folder(folder)}
            except LifecycleError as error:
                self.errors[folder] = error
        return self._listed[folder]

    def files_below(self, roots: Iterable[str], levels: int) -> dict[str, Files]:
        found: dict[str, Files] = {}
        for root in roots:
            try:
                for folder in listing.folders_below(root, levels):
                    found |= self.files_in(folder)
            except LifecycleError as error:
                self.errors[root] = error
        return found


def of_folder(root: str, chosen: Sequence[Pattern]) -> ArchiveReport:
    if not storage.exists(root):
        raise LifecycleError(f"{root}: there is no such folder.")
    stores = _Stores()
    found = [
        _unrecorded(files, False)
        for files in stores.files_below([root], listing.LEVELS).values()
        if _may_match(files, chosen)
    ]
    if not found and not chosen and not stores.errors:
        raise LifecycleError(f"{root}: has no archive, in it or up to {listing.LEVELS} folders below.")
    return _report([one for one in found if _matches(one.table, chosen)], [_STORE_ALONE], stores.errors.values())


def of_policies(targets: Sequence[Target], chosen: Sequence[Pattern]) -> ArchiveReport:
    stores, notices, unreached = _Stores(), list[str](), list[LifecycleError]()
    unserved: list[LifecycleError] = []
    found: dict[str, Archive] = {}
    for target in targets:
        roots = list(dict.fromkeys(policy.archive for policy in target.policies if policy.archive))
        try:
            database, recorded, label = _ledger(target)
            why = f"{label} has no record of any archive"
        except LifecycleError as error:
            unreached.append(error)
            if not roots or not isinstance(error, Unreachable):
                unserved.append(error)
                continue
            database, recorded, why = "", [], str(error).rstrip(".")
        if recorded:
            present = stores.files_below((f"{root.rstrip('/')}/{manifest.segment(database)}" for root in roots), 1)
        else:  # The database may be a new one, under another name.
            present = stores.files_below(roots, listing.LEVELS)
            notices += [f"{why}. {_STORE_ALONE}"] if roots else []
        for one in _compared(recorded, present, stores, chosen):
            if one.recorded or file_name(one.location) not in found:
                found[file_name(one.location)] = one
    if unreached and not found and not stores.errors:
        raise unreached[0]
    if not found and not any(policy.archive for target in targets for policy in target.policies):
        raise UsageError("No policy has an archive. To look in a folder, add --from.")
    return _report(found.values(), notices, [*unserved, *stores.errors.values()])


def _ledger(target: Target) -> tuple[str, list[Recorded], str]:
    with Database(target.dsn) as db:
        server = catalog.server(db)
        ledger = sources.find(db, server)
        return server.database, archive_records.every(db, ledger) if ledger else [], db.label


def _report(found: Iterable[Archive], notices: Sequence[str], errors: Iterable[LifecycleError]) -> ArchiveReport:
    ordered = sorted(found, key=lambda one: (one.table, one.id_from or 0, one.lower or BEGINNING, one.location))
    return ArchiveReport(tuple(ordered), tuple(notices), tuple(errors))


def _matches(table: str, chosen: Sequence[Pattern]) -> bool:
    try:
        return not chosen or any(pattern.matches(parse_name(table)) for pattern in chosen)
    except ValueError:
        return False


def _may_match(files: Files, chosen: Sequence[Pattern]) -> bool:
    """Spares reading the manifests of other tables. A long name is cut short in a folder's, and a folder can move."""
    table = files.table
    return not table.name or "~" in str(table) or _matches(str(table), chosen)


def _compared(
    recorded: Sequence[Recorded], present: dict[str, Files], stores: _Stores, chosen: Sequence[Pattern]
) -> Iterator[Archive]:
    """`present` is what the policies' folders have. An archive may have been moved there.

    What is in the store of one that has been removed counts as not recorded.
    """
    for row in (row for row in recorded if row.state in ("stored", "superseded", "damaged")):
        folder, stem = row.location.rpartition("/")[0], file_name(row.location)
        files = present.pop(stem, None)
        if any(_matches(name, chosen) for name in (row.table, *row.former_names)):
            files = files or stores.files_in(folder).get(stem)
            if files or row.state == "stored":
                yield _recorded(row, files, unreadable=folder in stores.errors)
    others = (_unrecorded(files, bool(recorded)) for files in present.values() if _may_match(files, chosen))
    yield from (one for one in others if _matches(one.table, chosen))


def _recorded(row: Recorded, files: Files | None, unreadable: bool) -> Archive:
    not_shown = ("state", "location", "pending", "former_names")
    facts = {name: value for name, value in row._asdict().items() if name not in not_shown}
    state = State.STORED if row.state == "stored" else State.SUPERSEDED
    one = Archive(**facts, location=files.location if files else row.location, state=state, recorded=True)
    if row.state == "damaged":  # No drop can have relied on it.
        return replace(one, state=State.UNFINISHED, problem=f"{one.location} did not read back, and was given up")
    if not files and unreadable:
        return replace(one, state=State.UNREADABLE, problem=f"the folder of {one.location} could not be listed")
    if not files:
        return replace(one, state=State.MISSING, problem=f"{one.location} is gone, and so is its data")
    return _with_files(one, files, is_finished=row.state == "stored" and not row.pending)


def _unrecorded(files: Files, has_ledger: bool) -> Archive:
    state = State.SUPERSEDED if any(name.endswith(manifest.SUPERSEDED) for name in files.sizes) else State.STORED
    one = Archive(str(files.table), files.partition, files.location, state, bytes=files.sizes.get(files.data or ""))
    if not files.has_manifest:
        # COPY data has its final name before its manifest is written. Only the ledger can tell that from a loss.
        cut_off = has_ledger and files.data == manifest.data_names(files.stem).copy
        return _unfinished(one, f"{files.folder}/{files.data}") if cut_off else _with_files(one, files)
    try:
        return _with_files(_described(one, stored.read_manifest(files.location)), files)
    except LifecycleError as error:
        return _failed(one, error)


def _described(one: Archive, found: dict[str, Any]) -> Archive:
    return replace(
        one,
        table=found["table"],
        lower=_time(found.get("from")),
        upper=_time(found.get("to")),
        id_from=found.get("id_from"),
        id_to=found.get("id_to"),
        format=manifest.format_name(found),
        written_at=_time(found.get("written_at")),
        **{key: found[key] for key in ("rows", "bytes", "sha256")},
    )


def _time(written: Any) -> datetime | None:
    try:
        return {"-infinity": BEGINNING, "infinity": END}.get(written) or datetime.fromisoformat(written)
    except (TypeError, ValueError):
        return None


def _with_files(one: Archive, files: Files, is_finished: bool = False) -> Archive:
    if files.leftover and not is_finished:
        return _unfinished(one, f"{files.folder}/{files.leftover}")
    if not files.data:
        return replace(one, state=State.MISSING, problem=f"the data of {one.location} is gone")
    data, size = f"{files.folder}/{files.data}", files.sizes[files.data]
    if not files.has_manifest:
        return replace(one, state=State.MISSING, problem=f"{data} has no manifest")
    if one.bytes not in (None, size):
        problem = f"{data} is damaged: it has {size:,} bytes, and {one.bytes:,} were written"
        return replace(one, state=State.DAMAGED, problem=problem)
    return one


def _unfinished(one: Archive, file: str) -> Archive:
    return replace(
        one, state=State.UNFINISHED, problem=f"{file} is being written, or was left by a run that was cut off"
    )


def _failed(one: Archive, error: LifecycleError) -> Archive:
    return replace(one, state=State.DAMAGED if isinstance(error, Damaged) else State.UNREADABLE, problem=str(error))


def verified(report: ArchiveReport, control: Control) -> ArchiveReport:
    """Reads each archive as `restore` would. One that fails does not keep the others from being read."""
    due = {one.location for one in report.archives if one.state in (State.STORED, State.SUPERSEDED)}
    total, before, found = sum(one.rows or 0 for one in report.archives if one.location in due), 0, []

    def on_rows(rows: int) -> None:
        if control.stop.is_set():
            raise Stopped
        control.on_progress("verifying archives", before + rows, total)

    for one in report.archives:
        found.append(_read_back(one, on_rows) if one.location in due else one)
        before += one.rows or 0 if one.location in due else 0
    return replace(report, archives=tuple(found))


def _read_back(one: Archive, on_rows: stored.OnRows) -> Archive:
    try:
        found = stored.verify(one.location, on_rows)
        if one.sha256 not in (None, found["sha256"]):
            raise Damaged(f"{one.location} and its data are not those that the ledger recorded")
    except Stopped:
        raise
    except LifecycleError as error:
        return _failed(one, error)
    return replace(one, verified=True)
