"""A hold keeps its rows, wherever in the tree it was placed."""

from datetime import timedelta

import psycopg
import pytest

from tests.actions.copying import between_phases
from tests.promises.support import dump, finished, interrupt_detach, load, nested_table, other_database, waiting_run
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


def rebuild(world, name):
    """Another table takes the name and the partitions of this one, as after a dump and restore of it alone."""
    bounds = world.bounds(name)
    world.sql(
        *(f"ALTER TABLE {name} DETACH PARTITION {partition}" for partition in bounds),
        f"DROP TABLE {name}",
        f"CREATE TABLE {name} ({COLUMNS}) PARTITION BY RANGE (event_time)",
        *(f"ALTER TABLE {name} ATTACH PARTITION {partition} {bound}" for partition, bound in bounds.items()),
    )


@pytest.mark.parametrize("order", [("rename",), ("rename", "rebuild"), ("rebuild", "rename")], ids="-".join)
def test_a_hold_follows_its_table_through_new_names_and_oids(one, order):
    one.table(range(-3, 2), rows=2)
    one.policy(table="*")
    one.run("hold", "add", "events", *HOLD)
    name = "events"
    for change in order:
        if change == "rename":
            one.sql(f"ALTER TABLE events RENAME TO {(name := 'renamed')}")
        else:
            rebuild(one, name)
        assert "case 4711" in one.converge("--yes").text
    assert one.count(OLD) == 2
    assert [hold["table"] for hold in one.run("hold", "list", "--format", "json").json] == ["public.events"]
    one.run("hold", "release", 1)
    one.converge()
    assert not one.exists(OLD)


@pytest.mark.parametrize("options", [(), ("--no-unlogged-table-data",)], ids=["from a primary", "as from a standby"])
def test_a_hold_on_a_renamed_ancestor_holds_in_a_restored_dump(one, options):
    nested_table(one, range(-3, 2), rows=2)
    one.policy()
    one.run("hold", "add", "tenants", *HOLD)
    one.sql('ALTER TABLE tenants RENAME TO "All.Tenants"')
    one.converge()
    with other_database(one) as copy:
        load(copy, dump(one, *options))
        assert "case 4711" in copy.run("plan").text
        assert_kept_until_released(copy, OLD)


def test_a_hold_stays_with_both_tables_when_one_takes_the_name_of_another(one):
    one.table(range(-3, 2), "first", rows=2)
    one.table(range(-3, 2), "second", rows=2)
    one.policy(table="*")
    one.run("hold", "add", "first", *HOLD)
    one.sql("ALTER TABLE first RENAME TO former", "ALTER TABLE second RENAME TO first")
    for _ in range(2):
        one.converge("--yes")
    assert (one.count("former"), one.count("first")) == (10, 10)


@pytest.mark.parametrize("policy", [{}, {"archive": "kept"}, {"grace": "1 day"}, {"expire": "detach"}], ids=str)
def test_a_hold_of_one_instant_stops_a_waiting_step_whatever_the_isolation_level(one, policy):
    one.admin(f"ALTER DATABASE {one.connection.info.dbname} SET default_transaction_isolation = 'repeatable read'")
    one.table(range(-4, 2), rows=2)
    last_instant = month(-2) - timedelta(microseconds=1)
    with waiting_run(one, **policy) as (process, _):
        one.run("hold", "add", "events", *HOLD, "--from", last_instant.isoformat())
    assert finished(process).code == 0
    assert one.partitions() == names(range(-3, 2))


def test_a_hold_on_an_ancestor_with_another_time_column_keeps_everything(one):
    one.sql(
        f"CREATE TABLE loads (loaded date DEFAULT '2001-01-01', {COLUMNS}) PARTITION BY RANGE (loaded)",
        "CREATE TABLE events PARTITION OF loads DEFAULT PARTITION BY RANGE (event_time)",
    )
    one.partition(OLD, month(-3), month(-2))
    one.insert(month(-3), 2)
    one.policy()
    one.run("hold", "add", "loads", *HOLD, "--to", "2002-01-01")
    assert_kept_until_released(one, OLD)


def test_runs_need_no_right_to_change_holds(one):
    one.table(range(-3, 2), rows=2)
    one.policy()
    one.run("hold", "add", "events", *HOLD)
    one.sql("REVOKE INSERT, UPDATE, DELETE ON lifecycle.holds FROM current_user")
    assert "case 4711" in one.converge().text


@pytest.mark.parametrize("when", ["before", "after the plan"])
def test_a_hold_on_the_default_partition_holds_the_table(one, when):
    held_table(one)
    one.sql("TRUNCATE legacy")
    one.run("hold", "release", 1)
    one.partition(OLD, month(-3), month(-2))
    if when == "before":
        one.run("hold", "add", "legacy", *HOLD)
    one.sql("ALTER TABLE events ATTACH PARTITION legacy DEFAULT")
    # `hold add` refuses a partition, so the hold that comes too late for the plan is the earlier one, put back.
    with between_phases(one, lambda *_: one.sql("UPDATE lifecycle.holds SET released_at = NULL")):
        assert "case 4711" in one.run("run-now").out
    assert OLD in one.partitions()


def test_a_pending_detach_is_finished_under_a_hold_and_its_table_is_kept(one):
    one.table(range(-3, 2), rows=2)
    one.policy()
    one.run("hold", "add", "events", *HOLD)
    interrupt_detach(one, OLD)
    assert "case 4711" in one.converge().out
    assert (OLD in one.partitions(), one.count(OLD)) == (False, 2)


@pytest.mark.parametrize(
    "link",
    [
        "relation = 'events'::regclass",
        "table_name = 'public.events'",
        "table_name = 'public.doomed'",
        "names = ARRAY['public.\"events\"']",
        "parts = ARRAY['doomed'::regclass::oid]",
    ],
)
def test_the_check_under_the_lock_finds_a_hold_by_any_one_link(one, link):
    """A hold that is placed after the plan was made meets only this check."""
    one.table(range(2), "logs")
    one.table()
    one.partition("doomed", month(-3), month(-2))
    one.policy(table="logs")
    one.run("hold", "add", "logs", "--reason", "case 4711")
    check = f"""SELECT lifecycle.expect_unheld(ARRAY['events'::regclass::oid], '{{}}', ARRAY['public.events'], 0,
        json_build_array(json_build_object('oid', 'doomed'::regclass::oid, 'name', 'public.doomed',
                                           'lower', '{month(-3)}', 'upper', '{month(-2)}')))"""
    one.sql(check)
    one.sql(f"UPDATE lifecycle.holds SET {link}")
    with pytest.raises(psycopg.Error, match=r"public\.doomed is under a hold"):
        one.sql(check)
