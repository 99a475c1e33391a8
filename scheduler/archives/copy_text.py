"""PostgreSQL's COPY text as Arrow arrays of fields, and back. A field is bytes, and is null where the value is."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from scheduler.errors import LifecycleError

_NULL, _BOM = b"\\N", b"\xef\xbb\xbf"
_ESCAPES = {b"\b": b"\\b", b"\f": b"\\f", b"\n": b"\\n", b"\r": b"\\r", b"\t": b"\\t", b"\v": b"\\v"}
"""With the backslash itself, these are all that COPY TO writes."""


def content(fields: pa.Array) -> memoryview:
    """The bytes of all fields, end to end."""
    if not len(fields) or not (data := fields.buffers()[2]):
        return memoryview(b"")
    offsets = memoryview(fields.buffers()[1]).cast("B").cast("i")
    return memoryview(data).cast("B")[offsets[fields.offset] : offsets[fields.offset + len(fields)]]


def split(block: bytearray, columns: int) -> list[pa.Array]:
    """Whole lines, as one array for each column. The fields keep their escapes."""
    names = [str(number) for number in range(columns)]
    # Arrow drops a byte order mark at the start of its input, and here that is part of a value.
    source = _BOM + block if block.startswith(_BOM) else block
    table = csv.read_csv(
        pa.BufferReader(source),
        csv.ReadOptions(use_threads=False, column_names=names, block_size=len(source) + 1),
        csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.binary()), null_values=[_NULL.decode()], strings_can_be_null=True
        ),
    )
    found = [whole(column) for column in table.columns]
    kept = sum(len(content(fields)) + len(_NULL) * fields.null_count + len(fields) for fields in found)
    if kept != len(block):
        raise LifecycleError(f"the server sent {len(block):,} bytes of rows, and pyarrow read {kept:,}")
    return found


def whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def join(columns: Sequence[pa.Array]) -> memoryview:
    parts = [part for fields in columns for part in (fields, b"\t")]
    parts[-1] = b"\n"
    return content(pc.binary_join_element_wise(*parts, b"", null_handling="replace", null_replacement=_NULL))


def unescape(fields: pa.Array) -> pa.Array:
    if b"\\" not in (present := bytes(content(fields))):
        return fields
    # No value has a NUL. So one can stand for each backslash of the value, while the other escapes are read.
    fields = pc.replace_substring(fields, b"\\\\", b"\0")
    for character, escaped in _ESCAPES.items():
        if escaped in present:
            fields = pc.replace_substring(fields, escaped, character)
    return pc.replace_substring(fields, b"\0", b"\\")


def escape(values: pa.Array) -> pa.Array:
    present = bytes(content(values))
    for character, escaped in ({b"\\": b"\\\\"} | _ESCAPES).items():
        if character in present:
            values = pc.replace_substring(values, character, escaped)
    return values
