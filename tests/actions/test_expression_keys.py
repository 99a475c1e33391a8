"""Keys that are expressions of time, and bounds that leave tiny holes."""

from uuid import UUID

import pytest

from tests.promises.support import PATIENT, attention, contents, verdicts
from tests.world import month, named, names

COLUMNS = "device_id bigint, event_time timestamp, detail jsonb, at timestamptz DEFAULT now()"


@pytest.mark.parametrize(
    "key", ["(event_time::date)", "date_trunc('day', event_time)", "(event_time AT TIME ZONE 'UTC' AT TIME ZONE 'UTC')"]
)
def test_an_expression_is_managed_like_a_column(world, key):
    world.table([-3, -1], columns=COLUMNS, key=key, rows=3, default=True)
    world.insert(month(), 4)
    rows = contents(world)
    world.policy(archive="store", **PATIENT)
    world.converge()
    assert (world.partitions(), world.count(named(0)), verdicts(world)) == (names(range(-2, 2)), 4, {"met"})
    world.run("restore", "events", named(-3), "--yes")
    assert contents(world) == rows


@pytest.mark.parametrize("key", ["to_timestamp(device_id)", "to_timestamp(device_id / 1000.0)", "COALESCE(at, at)"])
def test_other_sources_of_a_time_are_known_as_the_server_prints_them(plain, key):
    plain.table(columns=COLUMNS, key=key)
    plain.policy()
    plain.run("run-now")


def test_a_detached_table_is_checked_by_the_expression_and_dropped(one):
    one.table([-3, 0], columns=COLUMNS, key="(event_time::date)", rows=3)
    one.policy(grace="1 ms")
    one.run("run-now"), one.converge()
    assert not one.exists(named(-3))


def test_an_expression_in_another_zone_than_the_policy_is_refused_with_the_zone_to_set(one):
    one.table(columns=COLUMNS, key="(at AT TIME ZONE 'America/Los_Angeles')")
    one.policy()
    assert '"timezone: America/Los_Angeles"' in one.run("run-now", code=1).out
    one.policy(timezone="America/Los_Angeles")
    one.converge()
    one.insert(month())


def test_a_partition_that_ends_before_its_rounded_rows_do_is_never_dropped(one):
    one.table(columns=COLUMNS, key="date_trunc('month', event_time)")
    one.policy(interval="1 day", retain="1 day", ahead="4 days")
    assert "must be a multiple of 1 month" in one.run("run-now", code=1).out
    one.partition("short", month(-1), month(-1).replace(day=2))
    one.insert(month(-1).replace(day=28))
    one.policy(retain="1 day")
    assert "has later rows too" in one.run("run-now", "--yes", code=1).out and one.count() == 1


def test_an_expression_that_is_no_time_is_refused(one):
    one.table(columns=COLUMNS, key="(device_id / 10)")
    one.policy()
    assert "neither a date nor a timestamp" in attention(one)["unmanageable"]


def test_partitioning_by_inheritance_is_not_sent_to_convert(one):
    one.sql("CREATE TABLE events (at date)", "CREATE TABLE events_2020 () INHERITS (events)")
    one.policy()
    assert "Move any rows of the old parent" in attention(one)["unmanageable"]


def uuid(offset, tail):
    return UUID(int=int(month(offset).timestamp() * 1000) << 80 | tail)


@pytest.mark.parametrize("command", [("run-now",), ("rescue", "events")])
def test_a_hole_between_bounds_with_random_tails_is_filled(one, command):
    one.sql("CREATE TABLE events (id uuid) PARTITION BY RANGE (id)", "CREATE TABLE rest PARTITION OF events DEFAULT")
    high = 0x7AAA << 64
    one.partition("a", uuid(-1, high + 1), uuid(0, high + 5))
    one.partition("b", uuid(0, high + 9), uuid(1, high + 5))
    one.sql(f"INSERT INTO events VALUES ('{uuid(0, high + 7)}'), ('{uuid(1, high + 7)}')")
    one.policy()
    one.run(*command), one.converge()
    assert (one.count("rest"), one.count(), verdicts(one)) == (0, 2, {"met"})


def test_the_parts_of_a_hole_s_partition_cover_it(one):
    one.sql("CREATE TABLE events (id uuid) PARTITION BY RANGE (id)")
    high = 0x7AAA << 64
    for n, name in ((-1, "a"), (0, "b")):
        bound = f"FOR VALUES FROM ('{uuid(n, high + 9)}') TO ('{uuid(n + 1, high + 5)}')"
        one.sql(f"CREATE TABLE {name} PARTITION OF events {bound} PARTITION BY RANGE (id)")
        one.sql(f"CREATE TABLE {name}_all PARTITION OF {name} {bound}")
    one.policy()
    one.converge()
    one.sql(f"INSERT INTO events VALUES ('{uuid(0, high + 7)}'), ('{uuid(1, high + 7)}')")


def test_bounds_that_are_no_dates_leave_no_hole(one):
    one.sql("CREATE TABLE events (day int) PARTITION BY RANGE (day)")
    for n in range(-1, 2):
        one.partition(f"a{n + 1}", f"{month(n):%Y%m}01", f"{month(n):%Y%m}32")
    one.policy(key="yyyymmdd")
    one.converge()
    assert len(one.partitions()) == 3


@pytest.mark.parametrize(
    "key",
    ["(at AT TIME ZONE 'America/Los_Angeles' AT TIME ZONE 'UTC')", "(at AT TIME ZONE make_interval(hours => -8))"],
)
def test_a_key_that_shifts_the_time_drops_no_fresh_row(one, key):
    one.table(columns=COLUMNS, key=key)
    one.partition("now", *one.sql("SELECT now() - interval '9 hours', now() - interval '6 hours'")[0])
    one.sql("INSERT INTO events (device_id) VALUES (1)")
    one.policy(interval="1 hour", retain="3 hours", ahead="2 hours")
    assert "cannot be followed" in one.run("run-now", code=1).out and one.count() == 1
