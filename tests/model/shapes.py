"""How the table `events` is partitioned, and its first rows."""

from dataclasses import dataclass
from datetime import timedelta

from hypothesis import strategies as st

from tests.model.mirror import MANAGED, OTHER
from tests.world import month, named

COLUMNS = "id bigint NOT NULL, tenant int NOT NULL, at timestamptz NOT NULL, amount int, pad text"
FAR = 900
"""A month for which no partition is ever due."""
MONTHS = st.sampled_from([0, 1, -1, -4, 0, 2, -2, -3, -5, FAR])

# How `root` is partitioned, and the bounds of `events` and of its sibling.
ROOTS = {
    "list": ("LIST (tenant)", f"IN ({MANAGED})", f"IN ({OTHER})"),
    "range": ("RANGE (tenant)", f"FROM (MINVALUE) TO ({OTHER})", f"FROM ({OTHER}) TO (MAXVALUE)"),
}


@dataclass(frozen=True)
class Shape:
    kind: str = "partitioned"
    """Or "plain", to be converted, or "distributed"."""
    root: str | None = None
    months: range = range(-4, 0)
    hashed: bool = False
    default: str | None = None
    """None, "small", or "large": over 8 MB."""
    bulk: int = FAR
    """The month that most rows of a large table are in."""
    keyed: bool = True


@st.composite
def shapes(draw, citus):
    kinds = ["distributed"] * 4 + ["partitioned"] * 2 if citus else ["partitioned"] * 5
    kind = draw(st.sampled_from([*kinds, "plain"]))
    nests = kind == "partitioned"
    return Shape(
        kind=kind,
        root=draw(st.sampled_from([None, *ROOTS])) if nests else None,
        months=range(draw(st.sampled_from([-5, -5, -4, -2])), draw(st.sampled_from([0, 0, 1, -1]))),
        hashed=nests and draw(st.sampled_from([False, False, False, True])),
        default=draw(st.sampled_from([None, "small", "small", "large", "large"])),
        bulk=draw(st.sampled_from([FAR, FAR, 0, -1, -6])),
        keyed=draw(st.sampled_from([True] * 5 + [False])),
    )


def statements(shape):
    columns = COLUMNS + (", PRIMARY KEY (id, tenant, at)" if shape.keyed else "")
    if shape.kind == "plain":
        yield f"CREATE TABLE events ({columns})"
        return
    if shape.root:
        method, ours, theirs = ROOTS[shape.root]
        yield f"CREATE TABLE root ({columns}) PARTITION BY {method}"
        yield f"CREATE TABLE sibling PARTITION OF root FOR VALUES {theirs}"
        yield f"CREATE TABLE events PARTITION OF root FOR VALUES {ours} PARTITION BY RANGE (at)"
    else:
        yield f"CREATE TABLE events ({columns}) PARTITION BY RANGE (at)"
    for offset in shape.months:
        name, bound = named(offset), f"FROM ('{month(offset)}') TO ('{month(offset + 1)}')"
        below = "PARTITION BY HASH (id)" if shape.hashed else ""
        yield f"CREATE TABLE {name} PARTITION OF events FOR VALUES {bound} {below}"
        for n in range(2 if shape.hashed else 0):
            yield f"CREATE TABLE {name}_{n} PARTITION OF {name} FOR VALUES WITH (MODULUS 2, REMAINDER {n})"
    if shape.default:
        yield "CREATE TABLE events_default PARTITION OF events DEFAULT"
    if shape.kind == "distributed":
        yield "SELECT create_distributed_table('events', 'id', shard_count => 2)"


def times_in(offset):
    """A month's first instant, its last, and one between."""
    return [month(offset), month(offset + 1) - timedelta(microseconds=1), month(offset) + timedelta(days=9)]


def first_rows(shape, mirror):
    takes_any = shape.default or shape.kind == "plain"
    months = [*range(-6, 3), FAR] if takes_any else shape.months
    rows = [mirror.new_row(at) for offset in months for at in times_in(offset)]
    if shape.root:
        rows += [mirror.new_row(at, OTHER) for offset in (-5, 0) for at in times_in(offset)]
    if shape.default == "large":
        # Padding under 2 kB stays in the table, uncompressed.
        start = month(FAR if shape.bulk in shape.months else shape.bulk)
        rows += [mirror.new_row(start + timedelta(seconds=n), padding=1500) for n in range(5500)]
    return rows
