"""An archive as zstd-compressed COPY data, with a manifest that is written last."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any, BinaryIO

import zstandard

from scheduler.archives import storage
from scheduler.archives.manifest import SUFFIX
from scheduler.archives.stored import read_manifest
from scheduler.errors import LifecycleError

_DATA = ".copy.zst"
_BLOCK = 1 << 20


def data_of(manifest_url: str) -> str:
    return manifest_url.removesuffix(SUFFIX) + _DATA


def _compressed(blocks: Iterable[bytearray]) -> Iterator[bytes]:
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True, threads=1).compressobj()
    yield from map(compressor.compress, blocks)
    yield compressor.flush()


def write(
    manifest_url: str, blocks: Iterable[bytearray], manifest: Mapping[str, Any], on_rows: Callable[[int], None]
) -> dict[str, Any]:
    """Writes the data, reads it back, and only then writes the manifest, which it returns.

    Rows are counted by decompressing each block as it is written, while the server is still sending. What
    is read back then needs only its hash checked.
    """
    url, digest, rows, length = data_of(manifest_url), sha256(), 0, 0
    decompressor = zstandard.ZstdDecompressor().decompressobj()
    with storage.writing(url) as file:
        for compressed in filter(None, _compressed(blocks)):
            rows += decompressor.decompress(compressed).count(b"\n")  # COPY escapes every other line break.
            digest.update(compressed)
            length += len(compressed)
            file.write(compressed)
            on_rows(rows)
    with storage.reading(url) as stored:
        _Hashing(stored).check(url, digest.hexdigest())
    data = {"rows": rows, "file": url.rpartition("/")[2], "bytes": length, "sha256": digest.hexdigest()}
    with storage.writing(manifest_url) as file:
        file.write(json.dumps({**manifest, **data}, indent=2, ensure_ascii=False).encode())
    return read_manifest(manifest_url)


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


def read(
    manifest_url: str, manifest: Mapping[str, Any], on_rows: Callable[[int], None] = lambda rows: None
) -> Iterator[bytes]:
    """The COPY data. It raises at the end if the hash or the number of rows is not the manifest's."""
    url, rows = data_of(manifest_url), 0
    with storage.reading(url) as file:
        source = _Hashing(file)
        with suppress(zstandard.ZstdError):  # Then the hash differs too, and that is the clearer message.
            for block in zstandard.ZstdDecompressor().read_to_iter(source, _BLOCK, _BLOCK):  # type: ignore[arg-type]
                rows += block.count(b"\n")
                yield block
                on_rows(rows)
        source.check(url, manifest["sha256"])
    if rows != manifest["rows"]:
        raise LifecycleError(f"{url} is damaged: it has {rows:,} rows, and its manifest says {manifest['rows']:,}")


def verify(manifest_url: str) -> dict[str, Any]:
    manifest = read_manifest(manifest_url)
    for _ in read(manifest_url, manifest):
        pass
    return manifest
