"""Properties of periods, keys and the planner, which need no server."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from scheduler.model.definitions import Blueprint
from scheduler.model.encodings import ENCODINGS_OF, Key
from scheduler.model.observation import Observation, Server
from scheduler.model.tree import Column, Fingerprint, Identity, Kind, Node, Strategy, Table
from scheduler.planner import plan_run
from scheduler.policy.durations import parse_interval
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name
from scheduler.schemes import layout
from scheduler.schemes.periods import Grid
from scheduler.situation import Situation

# Clock changes of an hour, half an hour, two hours and a whole day, at midnight and in the night.
CHANGES = {
    "UTC": "2027-01-01",
    "Europe/Berlin": "2026-10-25 01:00",
    "America/New_York": "2027-03-14 07:00",
    "America/Sao_Paulo": "2018-11-04 03:00",
    "America/Havana": "2026-11-01 05:00",
    "Australia/Lord_Howe": "2027-04-03 15:00",
    "Antarctica/Troll": "2026-10-25 01:00",
    "Pacific/Apia": "2011-12-30 10:00",
    "Asia/Kathmandu": "2028-02-29",
}
intervals = st.sampled_from(
    [
        "1 minute",
        "7 minutes",
        "15 minutes",
        "1 hour",
        "90 minutes",
        "6 hours",
        "1 day",
        "5 days",
        "1 week",
        "2 weeks",
        "1 month",
        "3 months",
        "6 months",
        "1 year",
    ]
).map(parse_interval)
KEYS = [("timestamptz", None), ("timestamp", None), ("date", None)]
KEYS += [(kind, encoding) for kind in ("int8", "uuid", "text") for encoding in ENCODINGS_OF[kind]]


@st.composite
def places(draw):
    """A zone, an interval, and an instant that is often close to a clock change."""
    zone, interval = draw(st.sampled_from(sorted(CHANGES))), draw(intervals)
    distance = interval.typical * draw(st.floats(-4, 4)) + timedelta(minutes=draw(st.integers(-70, 70)))
    return ZoneInfo(zone), interval, datetime.fromisoformat(CHANGES[zone]).replace(tzinfo=UTC) + distance


@given(places(), st.booleans(), st.floats(0, 0.999))
def test_every_instant_of_a_period_gives_the_same_period(place, wall_keys, fraction):
    zone, interval, instant = place
    grid = Grid(interval, zone, wall_keys)
    lower, upper = grid.floor(instant), grid.next(instant)
    other = lower + (upper - lower) * fraction
    assert lower <= instant < upper
    assert (grid.floor(other), grid.next(other)) == (lower, upper)


def observation_of(key, bounds):
    table = Table(
        1, Name("public", "e" * 55), Kind.PARTITIONED, Strategy.RANGE, 1, "at", key.type, key.type, "me", True, "me"
    )
    names, texts = [name for name, _ in bounds], [bound for _, bound in bounds]
    found = layout.Listing(range(2, 2 + len(bounds)), names, texts, [Kind.PLAIN] * len(bounds))
    node = Node(
        Fingerprint(1, table.name, 0, None),
        table.kind,
        (Column("at", key.type, 1),),
        (),
        (),
        (),
        (),
        Identity.DEFAULT,
        False,
    )
    blueprint = Blueprint(None, None, False, False, False, Identity.DEFAULT, None, [], [], [])
    return Observation(table, key, layout.decode(key, found), nodes={1: node}, blueprint=blueprint)


def make_plan(policy, observed, now, approved=False):
    server = Server("here", now, timedelta(), 180000, False, "me", "app", "1/1", now, "UTF8", True, {}, None, False, [])
    return plan_run(Situation(policy, observed, server, now, {p.name for p in observed.partitions}), approved)


@given(places(), st.sampled_from(KEYS), st.lists(st.floats(-12, 6), max_size=8), st.integers(1, 8), st.randoms())
def test_a_plan_leaves_no_gap_no_overlap_and_nothing_to_do(place, kind, offsets, keep, random):
    zone, interval, now = place
    key = Key(kind[0], zone, kind[1])
    if key.holds_days and interval.milliseconds:
        interval = parse_interval("1 day")
    settings = {"table": "e", "interval": str(interval), "retain": str(interval * keep), "ahead": str(interval * 3)}
    policy = Policy.model_validate(settings | {"timezone": str(zone)})
    edges = sorted({key.decode(key.encode(now + interval.typical * offset)) for offset in offsets})
    existing = [
        (Name("public", f"old{n}"), f"FOR VALUES FROM ('{key.encode(a)}') TO ('{key.encode(b)}')")
        for n, (a, b) in enumerate(pairwise(edges))
        if random.random() < 0.7
    ]
    before = observation_of(key, existing)
    plan = make_plan(policy, before, now, approved=True)

    dropped = [step.partition for step in plan.steps if step.action == "drop"]
    created = [step.partition for step in plan.steps if step.action == "create"]
    assert all(partition.upper <= policy.cutoff(now) for partition in dropped)
    assert [step.action for step in plan.steps] == ["create"] * len(created) + ["drop"] * len(dropped)
    kept = [p for p in before.partitions if p not in dropped] + created
    after = observation_of(key, [(p.name, p.bound) for p in kept]).partitions
    assert [(p.lower, p.upper) for p in after] == sorted((p.lower, p.upper) for p in kept)
    assert all(a.lower < a.upper <= b.lower for a, b in pairwise(after))
    ahead = [p for p in after if p.upper > now and p.lower <= policy.lead.after(now, zone)]
    assert ahead[0].lower <= now
    assert ahead[-1].upper > policy.lead.after(now, zone)
    assert all(a.upper == b.lower for a, b in pairwise(ahead))
    assert len({p.name for p in after}) == len(after)
    assert all(len(p.name.name.encode()) <= 63 for p in after)
    assert make_plan(policy, replace(before, partitions=after), now, approved=True).steps == ()


@given(st.datetimes(datetime(1995, 1, 1), datetime(2150, 1, 1)), st.sampled_from(KEYS[3:]))
def test_encodings_keep_order_and_round_trip(wall, kind):
    key, instant = Key(kind[0], UTC, kind[1]), wall.replace(microsecond=0, tzinfo=UTC)
    step = timedelta(days=1) if key.holds_days else timedelta(seconds=1)
    instant = instant.replace(hour=0, minute=0, second=0) if key.holds_days else instant
    order = int if kind[0] == "int8" else str
    assert key.decode(key.encode(instant)) == instant
    assert order(key.encode(instant)) < order(key.encode(instant + step))


@given(st.integers(19000000, 22009999))
def test_a_number_that_is_no_date_stands_for_the_next_one_that_is(number):
    key = Key("int4", UTC, "yyyymmdd")
    day = key.decode(str(number))
    assert int(key.encode(day - timedelta(days=1))) < number <= int(key.encode(day))


@given(st.integers(-(2**62), 2**62))
def test_a_snowflake_bound_reads_as_the_first_millisecond_with_no_id_below_it(number):
    key = Key("int8", UTC, "snowflake", datetime(2015, 1, 1, tzinfo=UTC))
    instant = key.decode(str(number))
    assert int(key.encode(instant - timedelta(milliseconds=1))) < number <= int(key.encode(instant))


def test_the_repeated_hour_in_berlin_has_its_own_partition_and_name():
    policy = Policy.model_validate(
        {"table": "e", "interval": "hourly", "retain": "1 day", "ahead": "3 hours", "timezone": "Europe/Berlin"}
    )
    plan = make_plan(
        policy, observation_of(Key("timestamptz", policy.timezone), []), datetime(2026, 10, 24, 23, 30, tzinfo=UTC)
    )
    assert [step.partition.name.name.rpartition("25_")[2] for step in plan.steps] == ["0100", "0200", "0200_2", "0300"]
    assert {step.partition.upper - step.partition.lower for step in plan.steps} == {timedelta(hours=1)}


def test_a_five_day_grid_is_the_same_on_any_day():
    grid = Grid(parse_interval("5 days"), UTC)
    starts = {grid.floor(datetime(2027, 1, day, 13, tzinfo=UTC)) for day in range(1, 30)}
    assert {b - a for a, b in pairwise(sorted(starts))} == {timedelta(days=5)}
