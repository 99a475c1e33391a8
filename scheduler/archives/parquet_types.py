"""How the values of each PostgreSQL type are kept in Parquet, and how they become COPY fields again.

A column's form follows from its type alone, so that all files of a table have the same schema. Where a form cannot
hold some value, such as `infinity`, it says which rows those are, and the file keeps their text beside the column.
"""

import codecs
import re
from binascii import hexlify, unhexlify
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scheduler.archives.copy_text import content, escape, unescape
from scheduler.errors import LifecycleError

_NUMBERS = {
    "smallint": "int16",
    "integer": "int32",
    "bigint": "int64",
    "real": "float32",
    "double precision": "float64",
}
_OTHERS = {
    "boolean": "boolean",
    "bytea": "binary",
    "date": "date",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
    "jsonb": "json",  # Not json, which may hold escapes that DuckDB refuses.
}
_WORDS = ("text", "character varying", "character", "uuid")
_DIGITS_IN_64_BITS = 18
_MOST_DIGITS = 38
"""Of a decimal in Spark and DuckDB."""


class Parsed(NamedTuple):
    values: pa.Array
    inexact: pa.Array | None = None
    """True for each row whose value the form does not hold exactly."""


class Form:
    type: pa.DataType
    exact_type: pa.DataType | None = None
    """Of the text beside the column. None where the form holds every value."""
    ordered = True
    """Whether the least and the greatest value are of use to a reader."""

    @property
    def is_whole_number(self) -> bool:
        """As Parquet stores it."""
        if pa.types.is_decimal(self.type):
            return bool(self.type.precision <= _DIGITS_IN_64_BITS)
        return bool(pa.types.is_integer(self.type) or pa.types.is_temporal(self.type))

    def parse(self, fields: pa.Array) -> Parsed:
        return Parsed(fields.view(pa.string()).cast(self.type))

    def fields(self, values: pa.Array) -> pa.Array:
        return values.cast(pa.string()).view(pa.binary())


class _Number(Form):
    """PostgreSQL and Arrow both write a float with the digits that read back as the same bits."""

    def __init__(self, name: str) -> None:
        self.type = pa.type_for_alias(name)
        self.ordered = not pa.types.is_floating(self.type)  # Statistics omit NaN, so readers would skip its rows.


class _Boolean(Form):
    type = pa.bool_()

    def parse(self, fields: pa.Array) -> Parsed:
        return Parsed(pc.equal(fields, b"t"))

    def fields(self, values: pa.Array) -> pa.Array:
        return pc.if_else(values, b"t", b"f")


class _Decimal(Form):
    exact_type = pa.string()

    def __init__(self, precision: int, scale: int) -> None:
        self.type = pa.decimal128(precision, scale)

    def parse(self, fields: pa.Array) -> Parsed:
        nan = pc.equal(fields, b"NaN")
        return Parsed(super().parse(pc.if_else(nan, None, fields)).values, nan)


class _Moment(Form):
    """Python has only the years 1 to 9999, and one value beyond them would keep pandas from reading the archive.

    So such a value becomes the first or the last moment of those years, which keeps its place in comparisons.
    """

    exact_type = pa.string()

    def __init__(self, type: pa.DataType, zone: bytes = b"") -> None:
        self.type, self._zone = type, zone
        ends = (b"0001-01-01 00:00:00" + zone, b"9999-12-31 23:59:59.999999" + zone)
        self._first, self._last = (end[:10] for end in ends) if type == pa.date32() else ends

    def parse(self, fields: pa.Array) -> Parsed:
        try:
            return super().parse(fields)
        except pa.ArrowInvalid:
            early = pc.match_substring_regex(fields, "^-infinity$| BC$")
            late = pc.match_substring_regex(fields, r"^infinity$|^\d{5}")
            nearest = pc.if_else(early, self._first, pc.if_else(late, self._last, fields))
            return Parsed(super().parse(nearest).values, pc.or_(early, late))

    def fields(self, values: pa.Array) -> pa.Array:
        if not self._zone:
            return super().fields(values)
        return pc.binary_join_element_wise(super().fields(values.cast(pa.timestamp("us"))), self._zone, b"")


class _Binary(Form):
    type, ordered = pa.binary(), False
    _PREFIX = b"\\\\x"

    def parse(self, fields: pa.Array) -> Parsed:
        digits = pc.binary_replace_slice(fields, 0, len(self._PREFIX), b"")
        return Parsed(_rescaled(digits, unhexlify(content(digits)), pc.divide(pc.binary_length(digits), 2)))

    def fields(self, values: pa.Array) -> pa.Array:
        digits = _rescaled(values, hexlify(content(values)), pc.multiply_checked(pc.binary_length(values), 2))
        return pc.binary_join_element_wise(self._PREFIX, digits, b"")


def _rescaled(like: pa.Array, data: bytes, lengths: pa.Array) -> pa.Array:
    """`data`, cut into values of these lengths, with the nulls of `like`."""
    ends = pc.cumulative_sum_checked(lengths.fill_null(0).cast(pa.int32()))
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    buffers = [like.is_valid().buffers()[1], offsets.buffers()[1], pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(like), buffers)


class _Text(Form):
    """The value as PostgreSQL writes it. Parquet's strings are UTF-8, and not every character survives a trip there."""

    def __init__(self, encoding: str, is_json: bool = False) -> None:
        self.type, self.ordered = (pa.json_(), False) if is_json else (pa.string(), True)
        self._codec = None if encoding == "UTF8" else _codec(encoding)
        self.exact_type = pa.binary() if self._codec else None

    def parse(self, fields: pa.Array) -> Parsed:
        values, inexact = unescape(fields), None
        if self._codec and not bytes(content(values)).isascii():
            stored = values.to_pylist()
            words = [None if value is None else value.decode(self._codec, "replace") for value in stored]
            values = pa.array(words, pa.string())
            inexact = pc.not_equal(self._encoded(values), pa.array(stored, pa.binary()))
        return Parsed(values.cast(pa.string()).cast(self.type), inexact)

    def fields(self, values: pa.Array) -> pa.Array:
        return escape(self._encoded(values.cast(pa.string())))

    def _encoded(self, words: pa.Array) -> pa.Array:
        if not self._codec or bytes(content(words)).isascii():
            return words.view(pa.binary())
        values = [None if word is None else word.encode(self._codec, "replace") for word in words.to_pylist()]
        return pa.array(values, pa.binary())


def _codec(encoding: str) -> str:
    """Where Python has none, every value that is not ASCII keeps its bytes beside the column."""
    name = {"SQL_ASCII": "utf-8", "KOI8R": "koi8-r", "KOI8U": "koi8-u"}.get(encoding, encoding.replace("WIN", "cp"))
    try:
        return codecs.lookup(name).name
    except LookupError:
        return "ascii"


class _List(Form):
    """An array. One with several dimensions, or that does not start at 1, is null here."""

    exact_type, ordered = pa.string(), False
    _WHOLE_ELEMENT = r'^[^"]*$|^"[^"\\]*"$'
    _ELEMENT = re.compile(rb'"((?:[^"\\]|\\.)*)"|([^,]+)', re.DOTALL)
    _ESCAPED = re.compile(rb"\\(.)", re.DOTALL)

    def __init__(self, element: Form | None) -> None:
        """Without an `element`, they are strings."""
        self._element = element
        self.type = pa.list_(element.type if element else pa.string())

    def parse(self, fields: pa.Array) -> Parsed:
        arrays = unescape(fields)
        inexact = pc.or_(pc.starts_with(arrays, "["), pc.starts_with(arrays, "{{"))
        inside = pc.binary_slice(pc.if_else(inexact, None, arrays), 1, -1)
        empty = pa.scalar([], pa.list_(pa.binary()))
        lists = pc.if_else(pc.equal(inside, b""), empty, pc.split_pattern(inside, ","))
        elements = pc.if_else(pc.equal(lists.values, b"NULL"), None, lists.values)
        if b'"' in bytes(content(elements)):
            if pc.all(pc.match_substring_regex(elements, self._WHOLE_ELEMENT)).as_py():
                elements = pc.ascii_trim(elements.view(pa.string()), '"').view(pa.binary())
            else:  # Some element has a comma or an escape inside its quotes.
                lists = pa.array(map(self._elements, inside.to_pylist()), pa.list_(pa.binary()), size=len(inside))
                elements = lists.values
        values = self._element.parse(elements).values if self._element else elements.cast(pa.string())
        return Parsed(pa.ListArray.from_arrays(lists.offsets, values, mask=lists.is_null()), inexact)

    def _elements(self, inside: bytes | None) -> list[bytes | None] | None:
        if inside is None:
            return None
        found = self._ELEMENT.findall(inside)
        return [None if bare == b"NULL" else bare or self._ESCAPED.sub(rb"\1", quoted) for quoted, bare in found]

    def fields(self, values: pa.Array) -> pa.Array:
        if self._element:
            elements = self._element.fields(values.values)
        else:
            words = pc.replace_substring(values.values.view(pa.binary()), "\\", "\\\\")
            elements = pc.binary_join_element_wise(b'"', pc.replace_substring(words, '"', '\\"'), b'"', b"")
        inside = pc.binary_join(pa.ListArray.from_arrays(values.offsets, elements.fill_null(b"NULL")), b",")
        return escape(pc.if_else(values.is_null(), None, pc.binary_join_element_wise(b"{", inside, b"}", b"")))


def stored_as(base_type: str, encoding: str) -> str:
    """The name of the form for a type, which is given as `format_type` words it and is no domain."""
    if found := re.fullmatch(r"numeric\((\d+),(\d+)\)", base_type):
        precision, scale = map(int, found.groups())
        return f"decimal({precision},{scale})" if scale <= precision <= _MOST_DIGITS else "text"
    bare = re.sub(r"\(\d+\)", "", base_type)
    element = bare.removesuffix("[]")
    if element == bare:
        return _NUMBERS.get(bare) or _OTHERS.get(bare, "text")
    if element in _NUMBERS or element == "boolean":
        return f"list<{stored_as(element, encoding)}>"
    return "list<text>" if element in _WORDS and encoding == "UTF8" else "text"


def form(name: str, encoding: str) -> Form:
    if name in _NUMBERS.values():
        return _Number(name)
    if name in ("text", "json"):
        return _Text(encoding, is_json=name == "json")
    if found := re.fullmatch(r"decimal\((\d+),(\d+)\)", name):
        return _Decimal(*map(int, found.groups()))
    if found := re.fullmatch(r"list<(\w+)>", name):
        return _List(None if found[1] == "text" else form(found[1], encoding))
    simple = {
        "boolean": _Boolean(),
        "binary": _Binary(),
        "date": _Moment(pa.date32()),
        "timestamp": _Moment(pa.timestamp("us")),
        "timestamptz": _Moment(pa.timestamp("us", "UTC"), b"+00"),
    }
    if name not in simple:
        raise LifecycleError(f'a column is stored as "{name}", which this program does not know. Upgrade lifecycle')
    return simple[name]
