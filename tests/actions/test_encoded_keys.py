"""Numbers that hold time: Snowflake ids, dates as integers, and the stand-ins that such columns collect."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from tests.world import month, named, names

EPOCH = datetime(2015, 1, 1, tzinfo=UTC)
SNOWFLAKE = {"key": "snowflake", "key_epoch": "2015-01-01"}


def snowflake(at):
    return (at - EPOCH) // timedelta(milliseconds=1) << 22


def day_number(at):
    return int(f"{at:%Y%m%d}")


def milliseconds(at):
    return int(at.timestamp()) * 1000


def numbered(world, encode, months, kind="bigint", default=False):
    """Each partition has its lowest and its highest value."""
    world.table(columns=f"device_id int NOT NULL DEFAULT 1, id {kind} NOT NULL", key="id", default=default)
    for offset in months:
        lower, upper = encode(month(offset)), encode(month(offset + 1))
        world.partition(named(offset), lower, upper)
        world.sql(f"INSERT INTO events (id) VALUES ({lower}), ({upper - 1})")


@pytest.mark.parametrize(
    ("encode", "settings"),
    [
        (snowflake, SNOWFLAKE),
        (snowflake, {"key": "snowflake", "key_epoch": milliseconds(EPOCH), "timezone": "UTC"}),
        (day_number, {"key": "yyyymmdd"}),
    ],
    ids=["snowflake", "epoch in milliseconds", "yyyymmdd"],
)
def test_partitions_come_and_go_by_the_time_in_the_number(world, encode, settings):
    numbered(world, encode, range(-3, 1))
    world.policy(**settings)
    world.converge()
    assert world.partitions() == names(range(-2, 2))
    assert world.count() == 6
    world.sql(f"INSERT INTO events (id) VALUES ({encode(month(1))}), ({encode(month(2)) - 1})")
    assert world.count(named(1)) == 2
    assert world.findings() == {}


def test_an_epoch_that_is_too_early_waits_for_a_person(one):
    numbered(one, snowflake, range(-5, 1))
    one.policy(key="snowflake", key_epoch="2014-01-01", retain="15 months")
    for _ in range(2):  # By the second run, the current period has a partition.
        assert "key_epoch may be too early" in one.run("run-now", code=1).out
    assert one.count() == 12


def test_another_epoch_is_another_key(one):
    numbered(one, snowflake, range(-3, 2))
    one.policy(**SNOWFLAKE)
    one.converge()
    one.policy(key="snowflake", key_epoch="2014-12-01")
    assert "key was changed" in one.run("run-now", code=1).out
    assert one.count() == 8


@pytest.mark.parametrize(
    ("bounds", "settings"),
    [
        ((0, 10**6, 2 * 10**6), SNOWFLAKE),
        ((202601, 202602, 202603), {"key": "yyyymmdd"}),
        ((0, 2678400000), {"key": "epoch_milliseconds"}),
        ((1_700_000_000, 1_710_000_000, *map(milliseconds, (month(0), month(1)))), {"key": "epoch_milliseconds"}),
    ],
    ids=["ids from a sequence", "yyyymm", "only 1970", "seconds among milliseconds"],
)
def test_numbers_that_hold_something_else_never_expire(one, bounds, settings):
    one.table(columns="id bigint", key="id")
    for lower, upper in pairwise(bounds):
        one.partition(f"from_{lower}", lower, upper)
    before = one.partitions()
    one.policy(**settings)
    out = one.run("run-now", "--yes", code=1).out
    assert any(f"such as {bound}, that are absurd" in out for bound in bounds[:3] if bound)
    assert one.partitions() == before


def test_a_partition_for_1970_expires_like_any_other(one):
    numbered(one, milliseconds, range(-1, 1))
    one.partition("events_1970", 0, 2678400000)
    one.policy(key="epoch_milliseconds")
    one.converge()
    assert one.partitions() == names(range(-2, 2))


@pytest.mark.parametrize("stand_in", [0, -1])
@pytest.mark.parametrize(
    ("kind", "encode", "settings"),
    [
        ("integer", day_number, {"key": "yyyymmdd"}),
        ("bigint", snowflake, SNOWFLAKE),
        ("integer", lambda at: int(at.timestamp()), {"key": "epoch_seconds"}),
    ],
    ids=["yyyymmdd", "snowflake", "epoch_seconds"],
)
def test_a_stand_in_is_rescued_and_then_expires(world, kind, encode, settings, stand_in):
    numbered(world, encode, range(-2, 1), kind, default=True)
    world.sql(f"INSERT INTO events (id) VALUES ({stand_in})")
    world.policy(**settings)
    world.run("rescue", "events", "--yes", code=None)
    assert (world.count("events_default"), world.count()) == (0, 7)
    assert "MINVALUE" not in str(world.bounds())  # Citus's own functions crash on it.
    world.converge()
    assert world.count() == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"key": "snowflake"}, "needs key_epoch"),
        ({"key": "epoch_seconds", "key_epoch": "2015-01-01"}, "goes only with"),
        ({"key": "snowflake", "key_epoch": "2900-01-01"}, "is in the future"),
        ({"key": "snowflake", "key_epoch": 1420070400}, "or milliseconds"),
    ],
)
def test_an_epoch_that_cannot_be_right_is_refused(one, settings, message):
    one.policy(**settings)
    assert message in one.run("validate", code=2).err


@pytest.mark.parametrize("lower", ["0", "MINVALUE"])
def test_a_hold_on_a_whole_table_keeps_its_partition_for_zeros(one, lower):
    numbered(one, day_number, range(-2, 2), "int")
    one.partition("undated", lower, 1)
    one.sql("INSERT INTO events (id) VALUES (0), (0)")
    one.policy(key="yyyymmdd")
    one.run("hold", "add", "events", "--reason", "case 4711")
    said = one.run("run-now", code=None).text
    assert one.exists("undated"), said


def test_a_catch_all_partition_does_not_confirm_a_snowflake_epoch(one):
    numbered(one, snowflake, [-1])
    one.partition("rest", snowflake(month(0)), 2**63 - 1)
    one.sql(f"INSERT INTO events (id) VALUES ({snowflake(month(0))})")
    one.policy(key="snowflake", key_epoch="2014-11-01")  # The ids count from 2015-01-01.
    said = one.run("run-now", code=None).text
    assert one.exists(named(-1)), said


def test_a_kept_table_of_zeros_is_over_age_once_the_policy_drops(one):
    numbered(one, day_number, range(-2, 2), "int")
    one.partition("undated", 0, 1)
    one.sql("INSERT INTO events (id) VALUES (0)")
    one.policy(key="yyyymmdd", expire="detach")
    one.converge()
    one.policy(key="yyyymmdd")
    assert "undated" in one.findings()["over-age"]
