"""Partitions that someone else drops, detaches or replaces."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.promises.support import (
    attention,
    contents,
    dump,
    end_grace,
    interrupt_detach,
    load,
    other_database,
    swap_parent,
    verdicts,
)
from tests.world import COLUMNS, INSERT, month, named, names

LAST = named(-1)


def tidy(world, months=range(-2, 2), default=False, **policy):
    world.table(months, rows=3, default=default)
    world.policy(**policy)
    world.converge()
    return contents(world)


def test_a_live_partition_that_is_dropped_is_a_finding_until_it_is_acknowledged(world):
    tidy(world)
    world.sql(f"DROP TABLE {LAST}")
    assert LAST in attention(world)["vanished"] and LAST in world.findings()["vanished"]
    assert f"{LAST} was dropped by someone else" in world.run("run-now", code=1).out
    world.converge()
    assert (verdicts(world), len(world.history("vanish")), world.partitions()) == ({"not met"}, 1, names(range(-2, 2)))
    assert LAST in world.run("ack", "events", "vanished", "--reason", "ticket 512").out
    assert verdicts(world) == {"met"}
    assert all("ticket 512" in world.run(command).out for command in ("status", "audit"))
    world.sql(f"DROP TABLE {LAST}")
    assert verdicts(world) == {"not met"}


def test_an_event_can_be_acknowledged_before_a_run_has_noticed_it(one):
    tidy(one)
    one.sql(f"DROP TABLE {LAST}")
    one.run("ack", "events", "vanished", "--reason", "on purpose")
    one.converge()
    assert verdicts(one) == {"met"}


def test_the_audit_judges_the_events_of_its_own_period(one):
    tidy(one)
    before = datetime.now(UTC).isoformat()
    one.sql(f"DROP TABLE {LAST}")
    one.run("run-now", code=1)
    after = (datetime.now(UTC) + timedelta(minutes=1)).isoformat()
    assert one.findings("--since", after) == one.findings("--until", before) == {}
    assert "Only events before" in one.run("audit", "--until", before).out
    assert "vanished" in one.findings("--since", before, "--until", after)
    assert "before --until" in one.run("audit", "--since", after, "--until", before, code=2).err


@pytest.mark.parametrize("name", [LAST, "set_aside"])
def test_the_place_of_a_detached_partition_is_kept_free(world, name):
    rows = tidy(world)
    world.sql(
        f"ALTER TABLE events DETACH PARTITION {LAST}", *([f"ALTER TABLE {LAST} RENAME TO {name}"] * (name != LAST))
    )
    for _ in range(2):
        assert f"lifecycle restore public.events {name}" in world.run("run-now", code=1).out
    world.run("ack", "events", "vanished", "--reason", "seen")
    assert set(world.findings()) == {"displaced"}
    assert "cannot be acknowledged" in world.run("ack", "events", "displaced", "--reason", "seen", code=2).err
    world.run("restore", "events", name)
    assert (contents(world), verdicts(world)) == (rows, {"met"})


@pytest.mark.parametrize("default", [False, True])
def test_inserts_have_a_partition_when_the_current_one_is_detached(one, default):
    tidy(one, default=default)
    one.sql(f"ALTER TABLE events DETACH PARTITION {named(0)}")
    assert ("Its place is kept free" in one.run("run-now", code=1).out) == default
    one.sql(INSERT)
    one.run("restore", "events", named(0), code=0 if default else 1)
    assert one.count(named(0)) == (4 if default else 3)


def test_a_pending_detach_is_a_finding_and_is_not_papered_over(plain):
    rows = tidy(plain)
    interrupt_detach(plain, LAST)
    assert (verdicts(plain), LAST in attention(plain)["detach-pending"]) == ({"not met"}, True)
    for _ in range(2):
        plain.run("run-now", code=1)
    assert set(plain.findings()) == {"displaced"}
    plain.run("restore", "events", LAST)
    assert (contents(plain), verdicts(plain)) == (rows, {"met"})


def test_a_live_table_that_is_dropped_after_its_detach_was_finished_has_vanished(one):
    tidy(one)
    interrupt_detach(one, LAST)
    one.run("run-now", code=1)
    one.sql(f"DROP TABLE {LAST}")
    assert LAST in one.findings()["vanished"]


def test_a_pending_detach_of_the_current_period_waits_for_no_pause(one):
    tidy(one)
    one.run("pause", "events", "--reason", "a bad night")
    interrupt_detach(one, named(0))
    one.run("run-now", "--only", "create", code=1)
    one.sql(INSERT)
    assert one.count(named(0)) == 3


def graced_and_swapped(world):
    world.table(range(-3, 2), rows=2)
    world.policy(grace="7 days")
    world.converge()
    swap_parent(world)
    end_grace(world)


def test_detached_tables_pass_to_a_new_parent_once_the_old_one_is_gone(one):
    graced_and_swapped(one)
    one.sql("DROP TABLE events_was")
    assert list(one.findings()) == ["overdue"]
    one.converge()
    assert (one.exists(named(-3)), verdicts(one)) == (False, {"met"})


def test_detached_tables_of_a_swapped_parent_are_kept_and_are_a_finding(one):
    graced_and_swapped(one)
    for _ in range(2):
        assert verdicts(one) == {"not met"} and named(-3) in one.findings("events")["over-age"]
        one.converge()
    one.sql(f"DROP TABLE {named(-3)}")
    assert verdicts(one) == {"met"}


@pytest.mark.parametrize(
    "rebuild",
    [
        "alter_distributed_table('events', shard_count => 3)",
        "undistribute_table('events')",
        f"alter_table_set_access_method('{LAST}', 'columnar')",
    ],
)
def test_a_reshard_is_no_vanishing(citus, rebuild):
    rows = tidy(citus)
    citus.sql(f"SELECT {rebuild}")
    assert verdicts(citus) == {"met"}
    citus.converge()
    assert (contents(citus), verdicts(citus), LAST in [r["partition"] for r in citus.history("rebuild")]) == (
        rows,
        {"met"},
        True,
    )


@pytest.mark.parametrize("what", ["events", LAST])
def test_dropping_and_creating_anew_is_no_reshard(world, what):
    tidy(world)
    world.sql(f"DROP TABLE {what}")
    if what == LAST:
        world.partition(LAST, month(-1), month())
    else:
        world.table(range(-2, 2))
    assert "vanished" in world.findings()


def test_a_held_table_that_is_dropped_under_a_pattern(one):
    for name in ("events_a", "events_b"):
        one.table(range(-2, 2), name, rows=3)
    one.policy(table="events_*")
    one.converge()
    one.run("hold", "add", "events_a", "--reason", "case 4711")
    one.sql("DROP TABLE events_a")
    one.run("run-now", code=None)
    assert verdicts(one) == {"not met"}
    one.run("ack", "events_*", "vanished", "--reason", "the tenant left")
    assert verdicts(one) == {"met"}


def test_a_hash_subpartition_that_is_dropped(one):
    one.table()
    one.policy(subpartition={"hash": "device_id", "count": 2})
    one.converge()
    one.insert(month(), 50)
    leaf = one.value(f"SELECT min(inhrelid::regclass::text) FROM pg_inherits WHERE inhparent = '{named(0)}'::regclass")
    one.sql(f"DROP TABLE {leaf}")
    one.run("run-now", code=None)
    with pytest.raises(Exception, match="no partition"):
        one.insert(month(), 50)
    assert (verdicts(one), named(0) in attention(one)["incomplete"]) == ({"not met"}, True)


@pytest.mark.parametrize("how", ["DROP TABLE", "ALTER TABLE events DETACH PARTITION"])
def test_a_default_partition_that_leaves(one, how):
    tidy(one, default=True)
    one.insert("2019-02-02")
    one.insert(month(6))
    one.run("run-now", code=1)
    one.sql(f"{how} events_default")
    assert "events_default" in one.findings()["vanished"]
    one.run("ack", "events", "vanished", "--reason", "on purpose")
    assert verdicts(one) == {"met"}


def test_a_kept_table_that_is_dropped_under_a_hold(one):
    tidy(one, range(-3, 2), expire="detach")
    assert named(-3) in one.run("hold", "add", "events", "--reason", "case 4711", "--to", f"{month(-2):%F}").out
    one.sql(f"DROP TABLE {named(-3)}")
    one.run("run-now", code=None)
    assert named(-3) in one.findings()["vanished"]


def test_a_live_partition_that_a_restored_dump_lacks(one):
    tidy(one)
    one.sql(f"DROP TABLE {named(-1)}")
    one.sql(f"ALTER TABLE {named(0)} RENAME TO renamed")
    with other_database(one) as copy:
        load(copy, dump(one))
        copy.run("run-now", code=None)
        assert [record["partition"] for record in copy.history("vanish")] == [LAST]


def test_a_hold_placed_under_an_earlier_name_keeps_graced_tables_through_a_swap(one):
    one.table(range(-3, 2), "ev", rows=2)
    one.policy(table="ev", grace="7 days")
    one.converge()
    assert named(-3, "ev") in one.run("hold", "add", "ev", "--reason", "case 4711").out
    one.sql("ALTER TABLE ev RENAME TO events")
    one.policy(grace="7 days")
    end_grace(one)
    one.converge()
    assert one.exists(named(-3, "ev"))
    swap_parent(one)
    one.run("run-now", code=None)
    assert one.exists(named(-3, "ev")), one.run("hold", "list").out


def test_a_new_table_leaves_the_graced_tables_of_one_that_another_file_manages(one):
    one.table(range(-3, 2), rows=2)
    one.policy(grace="7 days")
    one.converge()
    one.sql("ALTER TABLE events RENAME TO legacy", f"CREATE TABLE events ({COLUMNS}) PARTITION BY RANGE (event_time)")
    (other := one.folder / "legal.yaml").write_text("policies: [{table: legacy, interval: 1 month, retain: forever}]\n")
    end_grace(one)
    one.run("partitions", "legacy", "-c", other)
    one.run("run-now", code=None)
    assert one.exists(named(-3))
