"""A removal that the last approved policy would not have made, or not so finally, waits for a person."""

from datetime import UTC, datetime, timedelta
from unittest.mock import patch
from uuid import UUID

import pytest

from scheduler.cli import output
from tests.actions import test_ids as ids
from tests.promises.support import attention, dump, load, other_database
from tests.world import eventually, month, named, names

OLD = named(-3)
WEAKENINGS = [
    ({"retain": "7 years"}, {}),
    ({"retain": "forever"}, {}),
    ({"grace": "30 days"}, {}),
    ({"grace": "30 days"}, {"grace": "1 day"}),
    ({"archive": "kept"}, {}),
    ({"expire": "detach"}, {}),
]


def applied(world, **policy):
    """A table on which nothing has expired yet."""
    world.table(range(-2, 2), rows=2)
    world.policy(**policy)
    world.converge()


def add_expired(world):
    world.partition(OLD, month(-3), month(-2))
    world.insert(month(-3), 2)


def assert_waits_for_approval(world, partition=OLD):
    for _ in range(2):
        assert "--yes" in world.run("run-now", code=1).text
    assert partition in world.partitions()
    assert partition in attention(world)["approval"]
    world.converge("--yes")
    assert partition not in world.partitions()


@pytest.mark.parametrize(("before", "after"), WEAKENINGS, ids=str)
def test_a_weaker_policy_waits_even_if_nothing_was_due_when_it_came(one, before, after):
    applied(one, **before)
    one.policy(**after)
    one.converge()
    add_expired(one)
    assert_waits_for_approval(one)
    assert one.exists(OLD) == ("grace" in after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"grace": "30 days", "archive": "kept"}, {}),
        ({"grace": "30 days"}, {"grace": "1 ms"}),
    ],
    ids=str,
)
def test_a_table_in_its_grace_is_not_dropped_sooner_unasked(one, before, after):
    applied(one, **before)
    add_expired(one)
    one.converge()
    one.policy(**after)
    one.run("run-now", code=1)
    assert (one.count(OLD), "approval" in attention(one)) == (2, True)
    one.converge("--yes")
    assert not one.exists(OLD)


@pytest.mark.parametrize("gentler", [{"grace": "1 day"}, {"archive": "kept"}, {"expire": "detach"}], ids=str)
def test_a_gentler_policy_needs_no_approval(one, gentler):
    applied(one)
    add_expired(one)
    one.policy(**gentler)
    one.converge()
    assert one.partitions() == names(range(-2, 2))


def test_a_weakening_that_was_undone_needs_no_approval(one):
    applied(one, archive="kept")
    for archive in (None, "kept"):
        one.policy(archive=archive)
        one.converge()
    add_expired(one)
    one.converge()
    assert (one.exists(OLD), len(one.history("archive"))) == (False, 1)


def test_a_changed_key_waits(one):
    one.table(columns="id uuid", key="id")
    bound = {offset: UUID(int=int(month(offset).timestamp()) * 1000 << 80) for offset in range(-3, 3)}
    for offset in range(-2, 2):
        one.partition(named(offset), bound[offset], bound[offset + 1])
    one.sql(f"INSERT INTO events VALUES ('{bound[0]}')")
    one.policy(key="uuidv7")
    one.converge()
    one.partition(OLD, bound[-3], bound[-2])
    one.policy(key="ulid")
    assert_waits_for_approval(one)


def test_a_first_expiry_that_would_empty_a_table_of_ids_waits(one):
    """Snowflake ids, which read as nanoseconds in 2020."""
    one.table(columns="id bigint", key="id")
    one.partition("older", 1577109356544000000, 1588343380377600000)
    one.partition("newer", 1588343380377600000, 1599577404211200000)
    one.sql("INSERT INTO events VALUES (1588400000000000000)")
    one.policy(key="epoch_nanoseconds")
    assert_waits_for_approval(one, "newer")


def test_a_copy_of_the_database_is_not_purged_unasked(one):
    applied(one)
    add_expired(one)
    with other_database(one) as copy:
        load(copy, dump(one))
        assert_waits_for_approval(copy)
        add_expired(copy)
        copy.converge()
        assert not copy.exists(OLD)
    one.converge()
    assert not one.exists(OLD)


def test_a_copy_without_its_unlogged_links_is_not_purged_unasked(one):
    applied(one)
    add_expired(one)
    with other_database(one) as copy:
        load(copy, dump(one, "--no-unlogged-table-data"))
        assert_waits_for_approval(copy)


@pytest.mark.parametrize("earlier", ["renamed", "dropped", "dropped, and missed by a run"])
def test_a_weakening_still_waits_when_another_table_takes_the_name(one, earlier):
    applied(one, retain="7 years")
    one.policy()
    one.converge()
    one.sql("DROP TABLE " + ", ".join(one.partitions()))
    one.sql("ALTER TABLE events RENAME TO former" if earlier == "renamed" else "DROP TABLE events")
    if "missed" in earlier:
        one.run("run-now", code=1)
    one.table(range(-2, 2), rows=2)
    one.run("run-now", code=int(earlier != "renamed"))  # The dropped partitions are a finding.
    if earlier == "renamed":
        one.policy(table="*")
        one.run("run-now", code=1)
    add_expired(one)
    assert_waits_for_approval(one)


def test_a_weakening_waits_when_it_comes_with_a_new_name(one):
    applied(one, retain="7 years")
    add_expired(one)
    one.sql("ALTER TABLE events RENAME TO renamed")
    one.policy(table="ren*")
    assert ("from 7 years" in one.run("run-now", code=1).out, one.count(OLD)) == (True, 2)


def test_a_weakening_in_small_steps_is_weighed_as_a_whole(one):
    applied(one, retain="1 year", grace="30 days")
    for policy in ({"retain": "3 months", "grace": "30 days"}, {"retain": "1 month"}, {"grace": "30 days"}):
        one.policy(**policy)
        one.run("run-now", "--only", "create", "--yes")
    add_expired(one)
    assert "from 1 year to 2 months" in attention(one)["approval"]
    assert_waits_for_approval(one)


def test_a_zone_that_makes_local_times_older_waits(one):
    one.table(columns="at timestamp", key="at")
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0, tzinfo=None)
    one.partition("recent", hour - timedelta(hours=2), hour)
    one.sql(f"INSERT INTO events VALUES ('{hour - timedelta(hours=1)}')")
    hourly = {"interval": "1 hour", "ahead": "1 hour", "retain": "6 hours"}
    one.policy(**hourly)
    one.converge()
    one.policy(**hourly, timezone="Asia/Tokyo")
    assert "timezone was changed" in attention(one)["approval"]
    assert_waits_for_approval(one, "recent")


def test_a_hold_does_not_vouch_for_an_encoded_key(one):
    """Every row reads as expired, and the hold alone would leave some."""
    one.table(columns="id bigint", key="id")
    one.partition("older", 1577109356544000000, 1588343380377600000)
    one.partition("newer", 1588343380377600000, 1599577404211200000)
    one.sql("INSERT INTO events VALUES (1577200000000000000), (1588400000000000000)")
    one.policy(key="epoch_nanoseconds")
    one.run("hold", "add", "events", "--to", "2020-01-01", "--reason", "case 4711")
    assert_waits_for_approval(one, "newer")


def test_approving_empty_partitions_does_not_vouch_for_an_encoded_key(one):
    one.table(columns="id bigint", key="id")
    one.partition("older", 1577109356544000000, 1588343380377600000)
    one.policy(key="epoch_nanoseconds", retain="30 years", interval="1 year")
    one.converge()
    one.policy(key="epoch_nanoseconds", interval="1 year")
    assert "retain was shortened" in attention(one)["approval"]
    one.converge("--yes")
    one.partition("newer", 1588343380377600000, 1599577404211200000)
    one.sql("INSERT INTO events VALUES (1588400000000000000)")
    assert_waits_for_approval(one, "newer")


def test_a_shorter_min_retain_waits(one):
    one.table(range(-2, 2), rows=2)
    one.policy(retain="1 year", max_size="1 kB", min_retain="6 months")
    one.run("run-now", code=1)  # It is over its size.
    add_expired(one)
    one.policy(retain="1 year", max_size="1 kB", min_retain="2 months")
    assert "min_retain was changed" in one.run("run-now", code=1).out
    assert one.count(OLD) == 2


def test_another_time_column_waits(one):
    ids.table(one, at=ids.NEW)
    one.sql("ALTER TABLE events ADD born timestamptz", "UPDATE events SET born = at")
    one.sql(f"UPDATE events SET born = {ids.OLD} WHERE id < 1000")
    ids.policy(one, **ids.BY_TIME)
    one.converge()
    ids.policy(one, retain="30 days", time_column="born")
    assert "time_column was changed" in one.run("run-now", code=1).out
    assert one.count() == 5000


def test_the_prompt_approves_no_partition_that_expired_while_it_was_open(one):
    applied(one, retain="7 years")
    add_expired(one)
    one.policy()

    def answer(question):
        one.partition(named(-4), month(-4), month(-3))
        one.insert(month(-4), 2)
        return True

    with patch.object(output, "ask", answer), one.unwatched():
        one.run("run-now", code=1)
    assert one.count(named(-4)) == 2


def test_the_service_never_approves(one):
    applied(one, retain="7 years")
    add_expired(one)
    one.policy()
    service = one.spawn("serve")
    eventually(lambda: "needs approval" in service.log.read_text() or not one.exists(OLD))
    assert OLD in one.partitions()
