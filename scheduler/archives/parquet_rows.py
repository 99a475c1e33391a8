"""Blocks of COPY text as Arrow tables, and back."""

from collections.abc import Mapping, Sequence
from typing import Any
from zlib import crc32

import pyarrow as pa
import pyarrow.compute as pc

from scheduler.archives import copy_text, parquet_types
from scheduler.errors import LifecycleError

_EXACT = "lifecycle_exact"


def describe(manifest: Mapping[str, Any], base_types: Mapping[str, str]) -> dict[str, Any]:
    """The keys of a manifest that say how each column is stored."""
    columns = [
        {**column, "stored_as": parquet_types.stored_as(base_types[column["name"]], manifest["encoding"])}
        for column in manifest["columns"]
    ]
    exact = _EXACT
    while exact in {column["name"].lower() for column in columns}:
        exact += "_"
    return {"columns": columns, "exact_column": exact}


class Layout:
    """The columns of one file. The last is a struct with the text of the values that the others cannot hold."""

    def __init__(self, manifest: Mapping[str, Any]) -> None:
        self.forms = {c["name"]: parquet_types.form(c["stored_as"], manifest["encoding"]) for c in manifest["columns"]}
        self._exact: str = manifest["exact_column"]
        # By name, since partitions can have their columns in different orders.
        exact = sorted((name, form.exact_type) for name, form in self.forms.items() if form.exact_type)
        self._exact_type = pa.struct(exact)
        fields = [(name, form.type) for name, form in self.forms.items()]
        self.schema = pa.schema([*fields, (self._exact, self._exact_type)] if exact else fields)

    def table(self, block: bytearray) -> pa.Table:
        columns, texts = [], {}
        for (name, form), fields in zip(self.forms.items(), copy_text.split(block, len(self.forms)), strict=True):
            try:
                values, inexact = form.parse(fields)
                if inexact is not None and inexact.true_count:
                    texts[name] = copy_text.unescape(pc.if_else(inexact, fields, None)).cast(form.exact_type)
            except pa.ArrowInvalid:  # Its message quotes the value, and rows stay out of the history.
                raise LifecycleError(
                    f"the column {name} has a value that is not valid as {form.type}. Use archive_format: copy"
                ) from None
            columns.append(values)
        if self._exact_type.num_fields:
            columns.append(self._exact_values(texts, len(columns[0])))
        return pa.Table.from_arrays(columns, schema=self.schema)

    def _exact_values(self, texts: Mapping[str, pa.Array], rows: int) -> pa.Array:
        if not texts:
            return pa.nulls(rows, self._exact_type)
        parts = [texts.get(field.name, pa.nulls(rows, field.type)) for field in self._exact_type]
        unused = pc.coalesce(*(text.view(pa.binary()) for text in texts.values())).is_null()
        return pa.StructArray.from_arrays(parts, fields=list(self._exact_type), mask=unused)

    def text(self, table: pa.Table) -> memoryview:
        texts, columns = {}, []
        if self._exact_type.num_fields and table[self._exact].null_count < len(table):
            texts = dict(zip(self._exact_type.names, copy_text.whole(table[self._exact]).flatten(), strict=True))
        for name, form in self.forms.items():
            fields = form.fields(copy_text.whole(table[name]))
            if name in texts:
                fields = pc.coalesce(copy_text.escape(texts[name].cast(pa.binary())), fields)
            columns.append(fields)
        return copy_text.join(columns)


def digest(table: pa.Table) -> int:
    """Of the values, bit for bit, however Arrow holds them."""
    found = 0
    for column in table.columns:
        for part in _parts(copy_text.whole(column)):
            found = crc32(part, found)
    return found


def _parts(values: pa.Array) -> Sequence[memoryview]:
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        return _parts(values.storage)
    if values.null_count == len(values):
        return []
    if values.null_count:
        return [*_parts(values.is_null()), *_parts(values.drop_null())]
    if pa.types.is_boolean(kind):
        return _parts(values.cast(pa.uint8()))
    if pa.types.is_struct(kind):
        return [part for field in values.flatten() for part in _parts(field)]
    if pa.types.is_list(kind):
        return [*_parts(values.value_lengths()), *_parts(values.flatten())]
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        return [*_parts(pc.binary_length(values)), copy_text.content(values)]
    return [memoryview(values.buffers()[1].slice(values.offset * kind.byte_width, len(values) * kind.byte_width))]
