"""How the table `events` is partitioned, which table the policy names, and the first rows."""

from dataclasses import dataclass, replace
from datetime import timedelta

from hypothesis import strategies as st

from tests.model.keys import KEYS
from tests.model.mirror import MANAGED, OTHER, WIDTH
from tests.world import month

COLUMNS = "tenant int NOT NULL, at timestamptz NOT NULL, amount int, pad text, stamp bigint"
FAR = 600
"""A month for which no partition is ever due, and which a Snowflake id can still hold."""
MONTHS = st.sampled_from([0, 1, -1, -4, 0, 2, -2, -3, -5, FAR])
STEP = WIDTH // 10
"""Between the ids of two rows, so that a few rows fill a range."""

# How `root` is partitioned, and the bounds of `events` and of its sibling.
ROOTS = {
    "list": ("LIST (tenant)", f"IN ({MANAGED})", f"IN ({OTHER})"),
    "range": ("RANGE (tenant)", f"FROM (MINVALUE) TO ({OTHER})", f"FROM ({OTHER}) TO (MAXVALUE)"),
}
# How each period is partitioned in turn, and the bounds of its parts.
LEVELS = {
    "hash": ("HASH (id)", [f"FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in range(2)]),
    "list": ("LIST (tenant)", [f"FOR VALUES IN ({MANAGED})", "DEFAULT"]),
    "range": ("RANGE (id)", ["FOR VALUES FROM (MINVALUE) TO (12)", "FOR VALUES FROM (12) TO (MAXVALUE)"]),
}


@dataclass(frozen=True)
class Shape:
    kind: str = "partitioned"
    """Or "plain", to be converted, or "distributed", or "plain, distributed"."""
    key: str = "at"
    root: str | None = None
    policy_on: str = "events"
    """Or "root". With "events, over root" and "root, under sibling", one tenant has a policy of its own."""
    periods: range = range(-4, 0)
    """Months from now, or ranges of ids from zero."""
    wide: int = 1
    """How many of the first periods share a partition."""
    future: int | None = None
    """The months in each empty partition of a later quarter, if that has any."""
    below: str | None = None
    default: str | None = None
    """None, "small", or "large": over 8 MB. With ids, it is the first partition that is large."""
    bulk: int = FAR
    """The month that most rows of a large table are in."""
    keyed: str | None = "table"
    """Who has a primary key: the "table", or only its "partitions"."""
    sequence: bool = False
    time_column: bool = False

    @property
    def plain(self):
        return "plain" in self.kind

    def partitions(self):
        """The first period of each, and how many it has."""
        first = [(self.periods[0], len(self.periods[: self.wide])), *((n, 1) for n in self.periods[self.wide :])]
        quarter = 3 + (1 - month().month) % 3
        return first + [(n, self.future) for n in (range(quarter, quarter + 3, self.future) if self.future else ())]


@st.composite
def _common(draw, kinds, keys, roots, levels):
    kind = draw(st.sampled_from(kinds))
    nests = kind == "partitioned"
    key = "at" if "plain" in kind else draw(st.sampled_from(keys))
    root = draw(st.sampled_from([None, *roots])) if nests else None
    named = ["events", "root", "root", "events, over root", "root, under sibling"] if root else ["events"]
    keyed = draw(st.sampled_from(["table"] * 4 + ["partitions"] * 2 + [None]))
    return Shape(
        kind=kind,
        key=key,
        root=root,
        policy_on=draw(st.sampled_from(named)),
        below=draw(st.sampled_from([None] * 4 + levels)) if nests else None,
        default=draw(st.sampled_from([None, "small", "small", "large", "large"])),
        keyed=keyed if KEYS[key].unique else "partitions",
    )


def _kinds(citus):
    return ["distributed"] * 4 + ["partitioned"] * 2 if citus else ["partitioned"] * 5


@st.composite
def time_shapes(draw, citus):
    keys = ["at"] * 4 + ["expression", "yyyymmdd", "snowflake"]
    plain = ["plain", *["plain, distributed"] * 3] if citus else ["plain"]
    return replace(
        draw(_common([*_kinds(citus), *plain], keys, list(ROOTS), list(LEVELS))),
        periods=range(draw(st.sampled_from([-5, -5, -4, -2])), draw(st.sampled_from([0, 0, 1, -1]))),
        wide=draw(st.sampled_from([1, 1, 1, 4, 9])),
        future=draw(st.sampled_from([None, None, 1, 3])),
        bulk=draw(st.sampled_from([FAR, FAR, 0, -1, -6])),
    )


@st.composite
def id_shapes(draw, citus):
    # A policy for ids would fit a root that has ranges of tenants, and so not be for the tables below it.
    return replace(
        draw(_common(_kinds(citus), ["id"], ["list"], ["hash", "list"])),
        periods=range(draw(st.sampled_from([7, 6, 4]))),
        sequence=draw(st.sampled_from([True, True, False])),
        time_column=draw(st.booleans()),
    )


def statements(shape):
    key = KEYS[shape.key]
    columns = f"id {'bigserial' if shape.sequence else 'bigint NOT NULL'}, {COLUMNS}"
    if shape.keyed == "table":
        columns += f", PRIMARY KEY ({key.unique})"
    yield "CREATE SCHEMA parts"
    distribute = ["SELECT create_distributed_table('events', 'id', shard_count => 2)"] * ("distributed" in shape.kind)
    if shape.plain:
        yield f"CREATE TABLE events ({columns})"
        yield from distribute
        return
    by_key = f"PARTITION BY RANGE ({key.expression})"
    if shape.root:
        method, ours, theirs = ROOTS[shape.root]
        yield f"CREATE TABLE root ({columns}) PARTITION BY {method}"
        yield f"CREATE TABLE events PARTITION OF root FOR VALUES {ours} {by_key}"
        if shape.policy_on == "root, under sibling":
            yield f"CREATE TABLE sibling PARTITION OF root FOR VALUES {theirs} {by_key}"
            for number in range(3) if shape.key == "id" else (-5, 0):
                yield f"CREATE TABLE {key.name(number, 'sibling')} PARTITION OF sibling FOR VALUES {key.bound(number)}"
        else:
            yield f"CREATE TABLE sibling PARTITION OF root FOR VALUES {theirs}"
    else:
        yield f"CREATE TABLE events ({columns}) {by_key}"
    leaves = []
    for number, periods in shape.partitions():
        name = key.name(number, "events")
        method, bounds = LEVELS.get(shape.below, (None, []))
        below = f"PARTITION BY {method}" if method else ""
        yield f"CREATE TABLE {name} PARTITION OF events FOR VALUES {key.bound(number, periods)} {below}"
        for n, bound in enumerate(bounds):
            yield f"CREATE TABLE {name}_{n} PARTITION OF {name} {bound}"
        leaves += [f"{name}_{n}" for n in range(len(bounds))] or [name]
    if shape.default:
        yield "CREATE TABLE events_default PARTITION OF events DEFAULT"
    yield from distribute
    if shape.keyed == "partitions":
        for leaf in leaves:
            yield f"ALTER TABLE {leaf} ADD PRIMARY KEY (id)"


def times_in(offset):
    """A month's first instant, its last, and one between."""
    return [month(offset), month(offset + 1) - timedelta(microseconds=1), month(offset) + timedelta(days=9)]


def first_rows(shape, mirror):
    if shape.key == "id":
        return _first_rows_by_id(shape, mirror)
    months = [*range(-6, 3), FAR] if shape.default else range(-6, 1) if shape.plain else shape.periods
    rows = [mirror.new_row(at) for offset in months for at in times_in(offset)]
    if shape.root:
        rows += [mirror.new_row(at, OTHER) for offset in (-5, 0) for at in times_in(offset)]
    if shape.default == "large":
        # Padding under 2 kB stays in the table, uncompressed.
        start = month(FAR if shape.bulk in shape.periods else shape.bulk)
        rows += [mirror.new_row(start + timedelta(seconds=n), padding=1500) for n in range(5500)]
    return rows


def _first_rows_by_id(shape, mirror):
    """A month for each range, up to the middle of the last but one. The last is for a stray to land in."""
    count = len(shape.periods) - 1
    rows = [mirror.new_row(month(-count), padding=1500) for _ in range(5500 if shape.default == "large" else 1)]
    while mirror.last_id < (count - 0.5) * WIDTH:
        rows.append(mirror.new_row(month((mirror.last_id + STEP) // WIDTH - count), step=STEP))
    if shape.root:
        rows += [mirror.row_with(n * STEP + 7777, month(-5), OTHER) for n in range(22)]
    return rows
