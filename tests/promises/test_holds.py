"""A hold keeps its rows, wherever in the tree it was placed."""

import pytest

from tests.promises.support import finished, nested_table, waiting_run
from tests.world import COLUMNS, month, named, names

OLD = named(-3)
HOLD = ("--reason", "case 4711")


def assert_kept_until_released(world, table):
    assert "case 4711" in world.converge("--yes").text
    assert (table in world.partitions(), world.count(table)) == (True, 2)
    world.run("hold", "release", 1)
    world.converge("--yes")
    assert table not in world.partitions()


@pytest.mark.parametrize("root", ["RANGE", "LIST", "HASH"])
def test_a_hold_on_an_ancestor_holds(one, root):
    nested_table(one, range(-3, 2), rows=2, root=root)
    one.policy()
    one.run("hold", "add", "tenants", *HOLD)
    assert_kept_until_released(one, OLD)


def test_a_hold_on_an_ancestor_keeps_only_its_range_of_time(one):
    nested_table(one, range(-4, 2), rows=2)
    one.policy()
    one.run("hold", "add", "tenants", *HOLD, "--from", month(-3).isoformat())
    one.converge()
    assert one.partitions() == names(range(-3, 2))


def test_a_hold_on_an_ancestor_keeps_a_table_in_its_grace(one):
    nested_table(one, range(-3, 2), rows=2, root="RANGE")
    one.policy(grace="1 day")
    one.converge()
    one.run("hold", "add", "tenants", *HOLD)
    one.policy()
    one.converge("--yes")
    assert one.count(OLD) == 2


def test_a_hold_on_an_ancestor_stops_a_step_that_is_waiting(one):
    nested_table(one, range(-3, 2), rows=2, root="RANGE")
    with waiting_run(one) as (process, _):
        one.run("hold", "add", "tenants", *HOLD)
    assert finished(process).code == 0
    assert_kept_until_released(one, OLD)


def held_table(world):
    world.table(range(-2, 2), rows=2)
    world.sql(f"CREATE TABLE legacy ({COLUMNS})")
    world.insert(month(-3), 2, "legacy")
    world.policy()
    world.run("hold", "add", "legacy", *HOLD)


ATTACH_BELOW = f"ALTER TABLE {OLD} ATTACH PARTITION legacy DEFAULT"
SUBPARTITIONED = f"""CREATE TABLE {OLD} PARTITION OF events FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')
                     PARTITION BY LIST (device_id)"""


def test_a_hold_on_a_table_that_became_a_partition_holds(one):
    held_table(one)
    one.sql(f"ALTER TABLE events ATTACH PARTITION legacy FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')")
    assert_kept_until_released(one, "legacy")


def test_a_hold_below_a_partition_holds_it(one):
    held_table(one)
    one.sql(SUBPARTITIONED, ATTACH_BELOW)
    assert_kept_until_released(one, OLD)


def test_a_held_table_attached_below_a_partition_while_its_drop_waits_is_kept(one):
    held_table(one)
    one.sql(SUBPARTITIONED)
    with waiting_run(one) as (process, blocker):
        blocker.execute(ATTACH_BELOW)
    assert finished(process).code == 0
    assert_kept_until_released(one, OLD)


def test_a_hold_survives_a_crash_with_asynchronous_commit(own_server):
    world, server = own_server, own_server.host.server
    server.configure({"synchronous_commit": "off", "wal_writer_delay": "10s"})
    world.admin("SELECT pg_reload_conf()")
    world.table(range(-3, 2), rows=2)
    world.policy()
    world.run("run-now", "--only", "create")
    world.admin("CHECKPOINT")
    world.run("hold", "add", "events", *HOLD)
    server.stop("immediate")
    server.start()
    world.connection = world.connect()
    assert_kept_until_released(world, OLD)
