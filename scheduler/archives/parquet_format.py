"""Rows as one Parquet file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scheduler.archives import checksums, copy_text, storage
from scheduler.archives.checksums import Damaged
from scheduler.archives.parquet_rows import Layout, digest
from scheduler.archives.threads import ahead

_BATCH = 2 << 20
"""Bytes of COPY text that are converted at a time."""
_BATCHES_IN_GROUP = 8
_REPEATS = 4
"""How often a value must come up, on average, for a dictionary to pay."""
_BLOCK = 1 << 20


class _Written(NamedTuple):
    """One batch."""

    rows: int
    digest: int


_Converted = tuple[pa.Table, _Written]


def write(
    url: str, blocks: Iterable[bytearray], manifest: Mapping[str, Any], on_rows: Callable[[int], None]
) -> dict[str, Any]:
    """Writes the data, reads it back and compares every value. Returns what the manifest is to say of it."""
    layout, groups, rows = Layout(manifest), [], 0

    def convert(batch: bytearray) -> _Converted:
        table = layout.table(batch)
        return table, _Written(len(table), digest(table))

    with storage.writing(url) as file:
        target, converted = checksums.Writer(file), ahead(convert, _batches(blocks), waiting=3, threads=2)
        first = list(islice(converted, 1))
        options = _options(layout, first[0][0] if first else layout.schema.empty_table())
        with pq.ParquetWriter(target, layout.schema, **options) as writer:

            def store(group: list[_Converted]) -> list[_Written]:
                table = pa.concat_tables(part for part, _ in group)
                writer.write_table(table, row_group_size=len(table))
                return [written for _, written in group]

            # Its thread must end before the writer is closed.
            with closing(ahead(store, _groups(chain(first, converted)), waiting=1)) as stored:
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


def _groups(batches: Iterable[_Converted]) -> Iterator[list[_Converted]]:
    """Each becomes a row group. A batch of very large rows ends one early."""
    group = []
    for batch in batches:
        group.append(batch)
        if len(group) == _BATCHES_IN_GROUP or batch[0].get_total_buffer_size() > 4 * _BATCH:
            yield group
            group = []
    if group:
        yield group


def _options(layout: Layout, sample: pa.Table) -> dict[str, Any]:
    """A dictionary suits values that repeat. Other whole numbers, and times, are stored as differences."""
    repeating, whole_numbers = [], []
    for name, form in layout.forms.items():
        values = copy_text.whole(sample[name])
        if pa.types.is_list(form.type):
            repeating.append(f"{name}.list.element")
        elif pc.count_distinct(getattr(values, "storage", values)).as_py() * _REPEATS < len(values):
            repeating.append(name)
        elif form.is_whole_number and "." not in name:  # Here a dot would mean a field of another column.
            whole_numbers.append(name)
    return {
        "compression": "zstd",
        "compression_level": 3,
        "column_encoding": dict.fromkeys(whole_numbers, "DELTA_BINARY_PACKED"),
        "use_dictionary": repeating,
        "write_statistics": [name for name, form in layout.forms.items() if form.ordered],
        "store_decimal_as_integer": True,
        "write_page_checksum": True,
        "store_schema": False,
    }


@contextmanager
def _row_groups(url: str, sha256: str, layout: Layout) -> Iterator[Iterator[pa.Table]]:
    storage.check(url, sha256)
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
