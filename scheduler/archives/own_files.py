"""Finds the files of an archive that is to be removed. Only its own manifest can vouch for one."""

from typing import NoReturn

from scheduler.archives import manifest, storage
from scheduler.archives.stored import read_manifest
from scheduler.ddl.guards import Refusal
from scheduler.errors import LifecycleError, Rejected
from scheduler.model.erasure import Erase


def files(erase: Erase, begun: bool) -> list[str]:
    """Each manifest comes after its data, so that whatever an interruption leaves still has its manifest.

    `begun` says that an earlier run set out to remove them.
    """
    recorded, _, name = erase.location.rpartition("/")
    if is_inside(recorded, erase.root):
        found = [url for folder in dict.fromkeys([recorded, erase.folder]) for url in _named(erase, folder, name)]
        if not found:
            _expect_store(recorded)
        return found
    # A copy of the database has the original's ledger. With an archive of its own, it must leave the original's alone.
    found = _named(erase, erase.folder, name)
    try:
        elsewhere = _present(recorded, name)
    except LifecycleError:
        if not (found or begun):
            raise
        elsewhere = []
    if elsewhere:
        _refuse(f"{elsewhere[0]} is outside the policy's archive. Move its files to {erase.folder}, or remove them")
    for folder in () if found else [erase.folder] if begun else [recorded, erase.folder]:
        _expect_store(folder)
    return found


def file_names(name: str) -> list[str]:
    """All that the files of the archive with this manifest can have."""
    return [*manifest.data_names(name), name, name + manifest.SUPERSEDED]


def is_inside(folder: str, root: str) -> bool:
    prefix = f"{root.rstrip('/')}/"
    return folder.startswith(prefix) and ".." not in folder.removeprefix(prefix).split("/")


def _present(folder: str, name: str) -> list[str]:
    """A listing fails where the folder may not be read, while a look for one file would say that it is not there."""
    listed = storage.sizes_in(folder)
    return [f"{folder}/{one}" for one in file_names(name) if one in listed]


def _named(erase: Erase, folder: str, name: str) -> list[str]:
    present = _present(folder, name)
    manifests = [url for url in present if url not in manifest.data_names(f"{folder}/{name}")]
    data: list[str] = []
    for url in manifests:
        try:
            described = read_manifest(url)
        except LifecycleError as problem:
            _refuse(f"its manifest cannot be read: {str(problem).rstrip('.')}. If it is damaged, remove its files")
        if described["sha256"] != erase.sha256:
            _refuse(f"{url} is not the manifest that was written. Put that back, or remove its files")
        data += manifest.files_of(url, described)
    if unnamed := [url for url in present if url not in (*manifests, *data)]:
        _refuse(f"no manifest names {unnamed[0]}. Put its manifest back, or remove it")
    return [*(url for url in present if url in data), *manifests]


def _expect_store(folder: str) -> None:
    if not storage.is_there(folder):
        _refuse(f"{folder} is not there, so its files may still exist. Mount it, or if it is gone for good, create it")


def _refuse(why: str) -> NoReturn:
    raise Rejected(why, Refusal.REFUSED)
