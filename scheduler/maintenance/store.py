"""Archives as files: zstd-compressed COPY data, and a manifest that is written last."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import fsspec
import zstandard

from scheduler.errors import LifecycleError

FORMAT = 1
DATA, MANIFEST = ".copy.zst", ".json"
_BLOCK = 1 << 20
_EXTRAS = {"s3": "s3", "s3a": "s3", "az": "azure", "abfs": "azure", "abfss": "azure", "gs": "gcs", "gcs": "gcs"}


def segment(name: str) -> str:
    """Any name as one harmless part of a path, short enough for any file system."""
    encoded = quote(name, safe="").replace(".", "%2E")
    return encoded if len(encoded) <= 100 else f"{encoded[:80]}~{sha256(name.encode()).hexdigest()[:16]}"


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
def _writing(url: str) -> Iterator[BinaryIO]:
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


def manifests(folder: str, partition: str) -> list[str]:
    with _reaching(folder) as (system, path):
        names = [found.rpartition("/")[2] for found in system.ls(path, detail=False)] if system.exists(path) else []
    wanted = (name for name in names if name.startswith(f"{segment(partition)}.") and name.endswith(MANIFEST))
    return [f"{folder}/{name}" for name in sorted(wanted)]


def _data_of(manifest_url: str) -> str:
    return manifest_url.removesuffix(MANIFEST) + DATA


def _compressed(blocks: Iterable[bytearray]) -> Iterator[bytes]:
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True, threads=1).compressobj()
    yield from map(compressor.compress, blocks)
    yield compressor.flush()


def write(manifest_url: str, blocks: Iterable[bytearray], manifest: dict[str, Any]) -> dict[str, Any]:
    """Writes the data, reads it back, and only then writes the manifest, which it returns.

    Rows are counted by decompressing each block as it is written, while the server is still sending. What
    is read back then needs only its hash checked.
    """
    url, digest, rows, length = _data_of(manifest_url), sha256(), 0, 0
    decompressor = zstandard.ZstdDecompressor().decompressobj()
    with _writing(url) as file:
        for compressed in filter(None, _compressed(blocks)):
            rows += decompressor.decompress(compressed).count(b"\n")  # COPY escapes every other line break.
            digest.update(compressed)
            length += len(compressed)
            file.write(compressed)
    with _reaching(url) as (system, path), system.open(path, "rb", block_size=8 << 20) as stored:
        _Hashing(stored).check(url, digest.hexdigest())
    data = {"rows": rows, "file": url.rpartition("/")[2], "bytes": length, "sha256": digest.hexdigest()}
    with _writing(manifest_url) as file:
        file.write(json.dumps({"format": FORMAT, **manifest, **data}, indent=2, ensure_ascii=False).encode())
    return read_manifest(manifest_url)


def read_manifest(url: str) -> dict[str, Any]:
    with _reaching(url) as (system, path), system.open(path, "rb") as file:
        manifest: dict[str, Any] = json.loads(file.read(16 << 20))
        if manifest["format"] > FORMAT:
            raise LifecycleError(f"{url} has format {manifest['format']}, newer than this program. Upgrade lifecycle.")
        if missing := {"table", "partition", "bound", "columns", "rows", "sha256"} - set(manifest):
            raise LifecycleError(f"{url} is not a whole manifest: it lacks {', '.join(sorted(missing))}.")
    return manifest


class _Hashing:
    def __init__(self, file: BinaryIO) -> None:
        self.file, self.digest = file, sha256()

    def read(self, size: int) -> bytes:
        block = self.file.read(size)
        self.digest.update(block)
        return block

    def check(self, url: str, expected: str) -> None:
        while self.read(_BLOCK):
            pass
        if self.digest.hexdigest() != expected:
            raise LifecycleError(f"{url} is damaged: its SHA-256 is not that of what was written")


def read(manifest_url: str, manifest: dict[str, Any]) -> Iterator[bytes]:
    """The COPY data. It raises at the end if the hash or the number of rows is not the manifest's."""
    url, rows = _data_of(manifest_url), 0
    with _reaching(url) as (system, path), system.open(path, "rb", block_size=8 << 20) as file:
        source = _Hashing(file)
        with suppress(zstandard.ZstdError):  # Then the hash differs too, and that is the clearer message.
            for block in zstandard.ZstdDecompressor().read_to_iter(source, _BLOCK, _BLOCK):  # type: ignore[arg-type]
                rows += block.count(b"\n")
                yield block
        source.check(url, manifest["sha256"])
    if rows != manifest["rows"]:
        raise LifecycleError(f"{url} is damaged: it has {rows:,} rows, and its manifest says {manifest['rows']:,}")


def verify(manifest_url: str) -> dict[str, Any]:
    manifest = read_manifest(manifest_url)
    for _ in read(manifest_url, manifest):
        pass
    return manifest
