"""Types, each with the values that an archive is most likely to get wrong, and a strategy for more."""

import json
from decimal import Decimal

from hypothesis import strategies as st

TYPES = (
    "CREATE TYPE mood AS ENUM ('sad', 'so \"so\"', 'NULL')",
    "CREATE TYPE pair AS (n int, words text)",
    "CREATE DOMAIN price AS numeric(8,2)",
    "CREATE DOMAIN small_price AS price CHECK (VALUE <> 5000)",
    "CREATE DOMAIN counts AS int[]",
)

_WORDS = ["", " ", "\\N", "\\.", "\\", "\\\\n", "a\tb\nc\r\b\f\v\x01", "\ufeffmark", "NULL", '"', "{a,b}", "ü𝄞"]
words = st.sampled_from(_WORDS) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
_json = st.recursive(
    st.none() | st.booleans() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=4,
).map(lambda value: json.dumps(value, ensure_ascii=False))
_FLOATS = ["NaN", "Infinity", "-Infinity", "0", "-0", "0.1", "1e20", "1.5e-7"]
_YEARS = ["infinity", "-infinity", "0001-01-01", "9999-12-31", "10000-01-01", "0001-12-31 BC", "4713-01-01 BC"]
_MOMENTS = [*_YEARS, "294276-12-31 23:59:59.999999", "1969-12-31 23:59:59.5", "1582-10-10 00:00:00.000001"]
_NUMERICS = ["NaN", "Infinity", "-Infinity", "1.10", "1.1", "0.000", "1e400", "1e-400"]
_SHAPES = ["{}", "{NULL}", "[0:1]={1,2}", "{{1,2},{3,NULL}}", "[-2:-2][1:1]={{7}}", "{1,NULL,3}"]


def _integers(bits):
    return [str(-(2 ** (bits - 1))), str(2 ** (bits - 1) - 1), "0"], st.integers(
        -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    )


def _decimals(precision, scale):
    most = 10**precision - 1
    edges = ["NaN", "0", f"{most}e{-scale}", f"-1e{-scale}"]
    return edges, st.integers(-most, most).map(lambda digits: f"{digits}e{-scale}")


def _array(elements):
    def quoted(element):
        return "NULL" if element is None else '"' + str(element).replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "{" + ",".join(map(quoted, elements)) + "}"


def _arrays(elements):
    return st.lists(st.none() | elements, max_size=4).map(_array)


VALUES = {
    "smallint": _integers(16),
    "integer": _integers(32),
    "bigint": _integers(64),
    "real": ([*_FLOATS, "1e-45", "3.4028235e38", "7.038531e-26"], st.floats(width=32)),
    "float8": ([*_FLOATS, "5e-324", "1.7976931348623157e308", "1e23"], st.floats()),
    "numeric": (_NUMERICS, st.decimals(allow_nan=False).map(Decimal.__str__)),
    "numeric(12,2)": _decimals(12, 2),
    "numeric(5,0)": _decimals(5, 0),
    "numeric(38,38)": _decimals(38, 38),
    "numeric(38,10)": _decimals(38, 10),
    "numeric(50,3)": _decimals(50, 3),
    "boolean": (["t", "f"], st.booleans()),
    "text": (_WORDS, words),
    "varchar(20)": (_WORDS, words),
    "char(14)": (_WORDS, words),
    "bytea": (["", "\\x00", "\\x5c4e0aff"], st.binary(max_size=9).map(lambda data: "\\x" + data.hex())),
    "date": ([*_YEARS, "5874897-12-31"], st.dates()),
    "timestamp": (_MOMENTS, st.datetimes()),
    "timestamptz": (_MOMENTS, st.datetimes().map(lambda moment: f"{moment}+05:45")),
    "time": (["24:00", "00:00:00.000001"], st.times()),
    "timetz": (["24:00-15:59", "01:02:03+05:45:10"], st.times()),
    "interval": (
        ["-1 year 2 days -3:04", "178000000 years", "36 hours"],
        st.integers(-(10**9), 10**9).map("{0} us {0} minutes".format),
    ),
    "json": (["null", ' {"a":1,\n"a": 1e999} ', '"\\u0000"'], _json),
    "jsonb": (["null", '"null"', '{"a": [1.10, null, "\\t\\\\"]}'], _json),
    "uuid": (["00000000-0000-0000-0000-000000000000"], st.uuids()),
    "inet": (["::1", "10.0.0.1/8"], st.ip_addresses()),
    "money": (["-92233720368547758.08", "1.5"], st.integers(-1000, 1000)),
    "varbit": (["", "0010"], st.text("01", max_size=9)),
    "tstzrange": (["empty", "(,infinity]", "[2020-01-01,2020-01-02)"], st.nothing()),
    "point": (["(NaN,-0)"], st.tuples(st.floats(), st.floats())),
    "mood": (["sad", 'so "so"', "NULL"], st.nothing()),
    "pair": (["(,)", '(1,"")', '(2,"a,\\"b")'], st.nothing()),
    "small_price": (["NaN", "1.10"], st.integers(-999, 999)),
    "counts": (_SHAPES, _arrays(st.integers(-9, 9))),
    "bigint[]": (_SHAPES, _arrays(_integers(64)[1])),
    "float8[]": ([*_SHAPES, _array(_FLOATS)], _arrays(st.floats())),
    "boolean[]": (["{}", "{t,NULL,f}", "[2:2]={t}"], _arrays(st.booleans())),
    "text[]": (
        [*_SHAPES, _array(_WORDS), '{""}', '{"a b","NULL",NULL}', '{","}', '{"\\",\\""}', '{{"a\\\\b\t"}}'],
        _arrays(words),
    ),
    "numeric[]": ([*_SHAPES, _array(_NUMERICS)], st.nothing()),
    "mood[]": (['{sad,NULL,"NULL"}'], st.nothing()),
}


def of_type(name):
    edges, more = VALUES[name]
    return st.none() | st.sampled_from(edges) | more.map(str)


@st.composite
def tables(draw):
    """The types of its columns, and its rows as text."""
    types = draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=5))
    return types, draw(st.lists(st.tuples(*map(of_type, types)), max_size=8))
