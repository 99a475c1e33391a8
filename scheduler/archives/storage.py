"""Where archives are kept: a folder, or an object store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import fsspec

from scheduler.archives import checksums
from scheduler.errors import LifecycleError

_EXTRAS = {"s3": "s3", "s3a": "s3", "az": "azure", "abfs": "azure", "abfss": "azure", "gs": "gcs", "gcs": "gcs"}
_FIRST_PARTS, _PARTS_AT_FIRST_SIZE = 16 << 20, 1500


@contextmanager
def _reaching(url: str) -> Iterator[tuple[Any, str]]:
    """The file system and the path. Each store has errors of its own, and they are translated here."""
    try:
        yield fsspec.core.url_to_fs(url, use_listings_cache=False)
    except LifecycleError:
        raise
    except ImportError:
        extra = _EXTRAS.get(url.partition(":")[0], "s3")
        raise LifecycleError(f'{url} needs an extra. Install it with: pip install ".[{extra}]"') from None
    except Exception as problem:
        cause = problem.strerror if isinstance(problem, OSError) and problem.strerror else repr(problem)
        raise LifecycleError(f"{url}: {cause}") from None


def _is_local(system: Any) -> bool:
    return "file" in system.protocol


def part_size(written: int) -> int:
    """S3 takes at most 10,000 parts. These grow with the file, and 9,500 of them hold 5 TB."""
    return max(_FIRST_PARTS, written // _PARTS_AT_FIRST_SIZE)


class _Upload:
    def __init__(self, file: Any) -> None:
        self._file = file

    def write(self, data: bytes) -> None:
        self._file.blocksize = part_size(self._file.tell())
        self._file.write(data)


@contextmanager
def writing(url: str) -> Iterator[checksums.Writable]:
    """The file appears under its name only when it is whole, and is then durable."""
    with _reaching(url) as (system, path):
        if not _is_local(system):
            upload = system.open(path, "wb", block_size=part_size(0), autocommit=False)
            try:
                yield _Upload(upload)
                upload.close()
                upload.commit()
            except BaseException:
                with suppress(Exception):
                    upload.discard()
                upload.closed = True
                raise
            return
        final, partial = Path(path), Path(path + ".partial")
        for folder in reversed(final.parents):
            if not folder.exists():
                folder.mkdir(0o700, exist_ok=True)
        try:
            with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)
        for folder in final.parents[:3]:
            _sync(folder)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def exists(url: str) -> bool:
    with _reaching(url) as (system, path):
        return bool(system.exists(path))


@contextmanager
def reading(url: str) -> Iterator[BinaryIO]:
    with _reaching(url) as (system, path), system.open(path, "rb", block_size=8 << 20) as file:
        yield file


def sha256_of(url: str) -> str:
    with reading(url) as file:
        return checksums.Reader(file).finish()


def check(url: str, sha256: str) -> None:
    checksums.expect(url, sha256_of(url), sha256)


def _entries(folder: str, kind: str) -> dict[str, int]:
    with _reaching(folder) as (system, path), suppress(FileNotFoundError):
        listed = system.ls(path, detail=True)
        if _is_local(system):  # fsspec does not say what a link leads to.
            listed = [
                {**system.info(os.path.realpath(entry["name"])), "name": entry["name"]} if entry["islink"] else entry
                for entry in listed
                if not entry["islink"] or os.path.exists(entry["name"])
            ]
        return {e["name"].rstrip("/").rpartition("/")[2]: e["size"] for e in listed if e["type"] == kind}
    return {}


def sizes_in(folder: str) -> dict[str, int]:
    """By name. A folder that is not there has no files, but one that cannot be read is an error."""
    return _entries(folder, "file")


def folders_in(folder: str) -> list[str]:
    return sorted(_entries(folder, "directory"))


def rename(url: str, new_url: str) -> None:
    """An object store can only copy and delete. There the old file goes once the new one has read back the same."""
    with _reaching(url) as (system, path):
        new_path = fsspec.core.url_to_fs(new_url, use_listings_cache=False)[1]
        if _is_local(system):
            os.replace(path, new_path)
            _sync(Path(path).parent)
            return
        system.cp_file(path, new_path)
        if sha256_of(new_url) != sha256_of(url):
            raise LifecycleError(f"{new_url} is not a true copy of {url}")
        system.rm_file(path)


def discard(url: str) -> None:
    """Exactly that file: the name is no pattern. It is gone for good once this returns."""
    with _reaching(url) as (system, path):
        system.rm_file(path)
        if _is_local(system):
            _sync(Path(path).parent)


def is_there(folder: str) -> bool:
    """An object store has no empty folders, so there it is the bucket that must exist."""
    with _reaching(folder) as (system, path):
        return bool(system.exists(path if _is_local(system) else path.partition("/")[0]))
