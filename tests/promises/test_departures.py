"""Partitions that someone else drops, detaches or replaces."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.promises.support import attention, contents, interrupt_detach, verdicts
from tests.world import COLUMNS, INSERT, month, named, names

LAST = named(-1)


def tidy(world, **options):
    world.table(range(-2, 2), rows=3, **options)
    world.policy()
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


@pytest.mark.parametrize("first", ["run-now", "hold", "drop"])
def test_detached_tables_are_followed_through_a_swapped_parent(one, first):
    one.table(range(-3, 2), rows=2)
    one.policy(grace="7 days")
    one.converge()
    one.sql(
        f"CREATE TABLE twin (first_now int, {COLUMNS}) PARTITION BY RANGE (event_time)",
        "ALTER TABLE twin DROP first_now",
    )
    for name, bound in one.bounds().items():
        one.sql(f"ALTER TABLE events DETACH PARTITION {name}", f"ALTER TABLE twin ATTACH PARTITION {name} {bound}")
    one.sql("ALTER TABLE events RENAME TO events_was", "ALTER TABLE twin RENAME TO events")
    one.sql("UPDATE lifecycle.partitions SET since = since - interval '8 days'")
    if first == "hold":
        one.run("hold", "add", "events", "--from", "2100-01-01", "--reason", "elsewhere")
    elif first == "drop":
        one.sql("DROP TABLE events_was")
    assert list(one.findings()) == ["overdue"]
    one.converge()
    assert (one.exists(named(-3)), verdicts(one)) == (False, {"met"})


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
