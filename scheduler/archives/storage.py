"""Where archives are kept: a folder, or an object store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import fsspec

from scheduler.errors import LifecycleError

_EXTRAS = {"s3": "s3", "s3a": "s3", "az": "azure", "abfs": "azure", "abfss": "azure", "gs": "gcs", "gcs": "gcs"}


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


@contextmanager
def writing(url: str) -> Iterator[BinaryIO]:
    """The file appears under its name only when it is whole, and is then durable."""
    with _reaching(url) as (system, path):
        if not _is_local(system):
            upload = system.open(path, "wb", block_size=16 << 20, autocommit=False)
            try:
                yield upload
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
            descriptor = os.open(folder, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)


def exists(url: str) -> bool:
    with _reaching(url) as (system, path):
        return bool(system.exists(path))


@contextmanager
def reading(url: str) -> Iterator[BinaryIO]:
    with _reaching(url) as (system, path), system.open(path, "rb", block_size=8 << 20) as file:
        yield file


def sizes_in(folder: str) -> dict[str, int]:
    """By name. A folder that is not there has no files, but one that cannot be read is an error."""
    with _reaching(folder) as (system, path), suppress(FileNotFoundError):
        return {entry["name"].rpartition("/")[2]: entry["size"] for entry in system.ls(path, detail=True)}
    return {}


def add_suffix(url: str, suffix: str) -> None:
    with _reaching(url) as (system, path):
        system.mv(path, path + suffix)


def is_there(folder: str) -> bool:
    """An object store has no empty folders, so there it is the bucket that must exist."""
    with _reaching(folder) as (system, path):
        return bool(system.exists(path if _is_local(system) else path.partition("/")[0]))


def remove(url: str) -> None:
    """Exactly that file: the name is no pattern. It is gone for good once this returns."""
    with _reaching(url) as (system, path):
        with suppress(FileNotFoundError):
            system.rm_file(path)
        if _is_local(system):
            descriptor = os.open(Path(path).parent, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
