"""Rows as one Parquet file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from scheduler.archives import checksums, storage
from scheduler.archives.checksums import Damaged
from scheduler.archives.parquet_rows import Layout, digest
from scheduler.archives.threads import ahead

_BATCH = 4 << 20
"""Bytes of COPY text that are converted at a time."""
_BATCHES_IN_GROUP = 6
_BLOCK = 1 << 20


class _Written(NamedTuple):
    """One batch."""

    rows: int
    digest: int


def write(
    url: str, blocks: Iterable[bytearray], manifest: Mapping[str, Any], on_rows: Callable[[int], None]
) -> dict[str, Any]:
    """Writes the data, reads it back and compares every value. Returns what the manifest is to say of it."""
    layout, groups, rows = Layout(manifest), [], 0

    def convert(batch: bytearray) -> tuple[pa.Table, _Written]:
        table = layout.table(batch)
        return table, _Written(len(table), digest(table))

    with storage.writing(url) as file:
        target = checksums.Writer(file)
        with pq.ParquetWriter(target, layout.schema, **_options(layout)) as writer:

            def store(group: list[tuple[pa.Table, _Written]]) -> list[_Written]:
                table = pa.concat_tables(part for part, _ in group)
                writer.write_table(table, row_group_size=len(table))
                return [written for _, written in group]

            converted = ahead(convert, _batches(blocks), waiting=3, threads=2)
            full = iter(lambda: list(islice(converted, _BATCHES_IN_GROUP)), [])
            with closing(ahead(store, full, waiting=1)) as stored:  # Its thread must end before the writer is closed.
                for group in stored:
                    groups.append(group)
                    rows += sum(batch.rows for batch in group)
                    on_rows(rows)
    _compare(url, target.sha256, layout, groups)
    return {"rows": rows, "bytes": target.length, "sha256": target.sha256}


def _batches(blocks: Iterable[bytearray]) -> Iterator[bytearray]:
    batch = bytearray()
    for block in blocks:
        batch += block
        if len(batch) >= _BATCH:
            yield batch
            batch = bytearray()
    if batch:
        yield batch


def _options(layout: Layout) -> dict[str, Any]:
    """Times and ids mostly rise in small steps. Other values tend to repeat."""
    rising = [n for n, form in layout.forms.items() if pa.types.is_timestamp(form.type) or form.type == pa.int64()]
    return {
        "compression": "zstd",
        "compression_level": 3,
        "column_encoding": dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
        "use_dictionary": [name for name in layout.forms if name not in rising],
        "write_statistics": [name for name, form in layout.forms.items() if form.ordered],
        "store_decimal_as_integer": True,
        "write_page_checksum": True,
        "store_schema": False,
    }


@contextmanager
def _row_groups(url: str, sha256: str, layout: Layout) -> Iterator[Iterator[pa.Table]]:
    checksums.check(url, sha256)
    with storage.reading(url) as file:
        source = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        if source.schema_arrow != layout.schema:
            raise Damaged(f"{url} is damaged: its columns are not those that its manifest lists")
        groups = range(source.num_row_groups)
        with closing(ahead(lambda number: source.read_row_group(number, use_threads=False), groups, 1)) as tables:
            yield tables


def _compare(url: str, sha256: str, layout: Layout, groups: list[list[_Written]]) -> None:
    with _row_groups(url, sha256, layout) as tables:
        for batches, table in zip(groups, tables, strict=True):
            start = 0
            for batch in batches:
                found = table.slice(start, batch.rows)
                if (len(found), digest(found)) != batch:
                    raise Damaged(f"{url} is damaged: it does not read back as the values that were written")
                start += batch.rows


def read(url: str, manifest: Mapping[str, Any]) -> Iterator[tuple[bytes, int]]:
    """Blocks of COPY text, each with its number of rows. It raises first if the hash is not the manifest's."""
    layout = Layout(manifest)

    def text(table: pa.Table) -> tuple[memoryview, int]:
        return layout.text(table), len(table)

    with _row_groups(url, manifest["sha256"], layout) as tables:
        for lines, rows in ahead(text, _slices(tables), waiting=2):
            for start in range(0, len(lines), _BLOCK):
                yield bytes(lines[start : start + _BLOCK]), 0 if start else rows


def _slices(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    for table in tables:
        step = len(table) // _BATCHES_IN_GROUP + 1
        yield from (table.slice(start, step) for start in range(0, len(table), step))
