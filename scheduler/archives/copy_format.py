"""Rows as zstd-compressed COPY text."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import zstandard

from scheduler.archives import checksums, storage
from scheduler.archives.threads import ahead

_BLOCK = 1 << 20


def write(
    url: str, blocks: Iterable[bytearray], manifest: Mapping[str, Any], on_rows: Callable[[int], None]
) -> dict[str, Any]:
    """Writes the data and reads it back. Returns what the manifest is to say of it.

    Rows are counted by decompressing each block as it is written, while the server is still sending. What
    is read back then needs only its hash checked.
    """
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True).compressobj()
    decompressor, rows = zstandard.ZstdDecompressor().decompressobj(), 0
    with storage.writing(url) as file:
        target = checksums.Writer(file)

        def store(compressed: bytes) -> int:
            target.write(compressed)
            return decompressor.decompress(compressed).count(b"\n")  # COPY escapes every other line break.

        for count in ahead(lambda block: store(compressor.compress(block)), blocks, waiting=4):
            rows += count
            on_rows(rows)
        rows += store(compressor.flush())
    storage.check(url, target.sha256)
    return {"rows": rows, "bytes": target.length, "sha256": target.sha256}


def read(url: str, manifest: Mapping[str, Any]) -> Iterator[tuple[bytes, int]]:
    """Blocks of COPY text, each with its number of rows. It raises at the end if the hash is not the manifest's."""
    with storage.reading(url) as file:
        source = checksums.Reader(file)
        with suppress(zstandard.ZstdError):  # Then the hash differs too, and that is the clearer message.
            for block in zstandard.ZstdDecompressor().read_to_iter(source, _BLOCK, _BLOCK):  # type: ignore[arg-type]
                yield block, block.count(b"\n")
        checksums.expect(url, source.finish(), manifest["sha256"])
