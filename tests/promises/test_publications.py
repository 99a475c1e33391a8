"""After any command a subscriber equals its publisher, or the command refused and said what to do."""

import re

import pytest

from tests.promises.support import (
    CONVERT,
    KEYED,
    LEAF,
    LEVELS,
    PATIENT,
    assert_moved,
    assert_not_moved,
    assert_replicated,
    attention,
    before_or_meanwhile,
    catch_up,
    contents,
    dump,
    is_partitioned,
    load,
    refresh,
    rows_to_move,
    run_after,
    subscriber,
)
from tests.world import COLUMNS, month, named, names

VIA_ROOT = "WITH (publish_via_partition_root)"
EVENTS = f"CREATE TABLE events ({KEYED})"


def default_with_rows(world, columns=KEYED):
    world.table(default=True, columns=columns)
    world.insert(month(), 5)
    world.policy()
    return contents(world)


@pytest.mark.parametrize("level", ["tenants", "events"])
def test_moved_rows_stay_on_the_subscriber(plain, level):
    rows = rows_to_move(plain, level)
    plain.sql(f"CREATE PUBLICATION feed FOR TABLE {level} {VIA_ROOT}")
    plain.policy()
    with subscriber(plain, f"CREATE TABLE {level} (tenant int, {KEYED})") as replica:
        plain.converge()
        assert_moved(plain, rows)
        assert_replicated(plain, replica, level)


def test_rows_that_rescue_moves_from_a_partitioned_default_stay_on_the_subscriber(one):
    rows = rows_to_move(one, LEAF)
    one.sql(f"CREATE PUBLICATION feed FOR TABLE tenants {VIA_ROOT}")
    one.policy()
    with subscriber(one, f"CREATE TABLE tenants (tenant int, {KEYED})") as replica:
        one.run("rescue", "events")
        assert_moved(one, rows)
        assert_replicated(one, replica, "tenants")


@before_or_meanwhile
@pytest.mark.parametrize("level", LEVELS)
def test_a_publication_of_leaves_refuses_the_move(one, level, when):
    rows = rows_to_move(one, level)
    outcome = run_after(one, when, f"CREATE PUBLICATION feed FOR TABLE {level}")
    assert (outcome.code, "feed" in outcome.text) == (1, True)
    assert_not_moved(one, rows)
    assert "publish_via_partition_root" in attention(one)["cannot-move"]
    one.sql("ALTER PUBLICATION feed SET TABLE events", "ALTER PUBLICATION feed SET (publish_via_partition_root)")
    one.converge()
    assert_moved(one, rows)


@pytest.mark.parametrize("level", ["events_default", LEAF])
def test_a_publication_of_the_default_alone_refuses_the_move_even_via_its_root(one, level):
    rows = rows_to_move(one, level)
    assert run_after(one, "before", f"CREATE PUBLICATION feed FOR TABLE {level} {VIA_ROOT}").code == 1
    assert_not_moved(one, rows)
    assert "feed" in attention(one)["cannot-move"]


def test_a_publication_of_the_schema_counts_too(one):
    if one.version < 15:
        pytest.skip("needs PostgreSQL 15")
    rows = default_with_rows(one)
    one.admin("CREATE PUBLICATION feed FOR TABLES IN SCHEMA public")
    assert "publish_via_partition_root" in one.run("run-now", code=1).text
    assert_not_moved(one, rows)


@pytest.mark.parametrize("published", ["insert", "insert, update", "update, delete"])
def test_a_publication_of_half_the_move_refuses_it(one, published):
    rows = default_with_rows(one)
    one.sql(f"CREATE PUBLICATION feed FOR TABLE events WITH (publish_via_partition_root, publish = '{published}')")
    one.run("run-now", code=1)
    assert "feed" in one.run("rescue", "events", code=1).text
    assert_not_moved(one, rows)
    assert "feed" in attention(one)["cannot-move"]
    one.sql("ALTER PUBLICATION feed SET (publish = 'insert, update, delete')")
    with subscriber(one, EVENTS) as replica:
        one.converge()
        assert_moved(one, rows)
        assert_replicated(one, replica)


@pytest.mark.parametrize("shape", ["plain", "column list", "generated column"])
def test_without_a_replica_identity_the_remedy_is_a_primary_key(one, shape):
    if shape == "column list" and one.version < 15:
        pytest.skip("needs PostgreSQL 15")
    generated = ", twice bigint GENERATED ALWAYS AS (device_id * 2) STORED" if shape == "generated column" else ""
    listed = "(device_id, event_time, detail)" if shape == "column list" else ""
    rows = default_with_rows(one, COLUMNS + generated)
    one.sql(f"CREATE PUBLICATION feed FOR TABLE events {listed} {VIA_ROOT}")
    one.run("run-now", code=1)
    assert_not_moved(one, rows)
    assert "primary key" in attention(one)["cannot-move"].lower()
    one.sql("ALTER TABLE events ADD PRIMARY KEY (device_id, event_time)")
    with subscriber(one, f"CREATE TABLE events ({KEYED}{generated})") as replica:
        one.converge()
        assert_moved(one, rows)
        assert_replicated(one, replica)


def test_convert_keeps_outliers_on_the_subscriber(plain):
    plain.sql(EVENTS, "CREATE PUBLICATION feed FOR TABLE events")
    for at, rows in ((month(-1), 100), (month(12), 5)):
        plain.insert(at, rows)
    plain.policy(**PATIENT)
    with subscriber(plain, EVENTS) as replica:
        plain.run(*CONVERT)
        assert (is_partitioned(plain), plain.count()) == (True, 105)
        assert_replicated(plain, replica)


def assert_ledger_replicates(world, replica):
    """Through a create, a drop and a hold."""
    world.partition(named(-3), month(-3), month(-2))
    world.policy(ahead="2 months")
    world.converge()
    world.run("hold", "add", "events", "--reason", "case 4711")
    assert world.partitions() == names(range(-2, 3))
    catch_up(world, replica)
    tables = world.sql("SELECT tablename FROM pg_publication_tables WHERE schemaname = 'lifecycle'")
    assert tables
    for (table,) in tables:
        counting = f"SELECT count(*) FROM lifecycle.{table}"
        assert replica.admin(counting) == world.admin(counting), table
    hashes = [record["hash"] for record in replica.run("history", "--format", "json", dsn=replica.admin_dsn).json]
    assert hashes == [record["hash"] for record in world.history(outcome=None)]


@pytest.mark.parametrize(
    "command", [("run-now",), ("rescue", "events"), ("hold", "add", "events", "--reason", "x")], ids=lambda c: c[0]
)
def test_under_for_all_tables_no_command_makes_the_ledger_unasked(one, command):
    rows = default_with_rows(one)
    one.admin(f"CREATE PUBLICATION feed FOR ALL TABLES {VIA_ROOT}")
    refusal = one.run(*command, code=1).err
    assert all(words in refusal for words in ("feed", "--yes", "\nCREATE SCHEMA"))
    assert (one.value("SELECT to_regnamespace('lifecycle')"), contents(one, "events_default")) == (None, rows)


def test_the_printed_sql_lets_a_subscriber_take_the_ledger(plain):
    rows = default_with_rows(plain)
    plain.admin(f"CREATE PUBLICATION feed FOR ALL TABLES {VIA_ROOT}")
    with subscriber(plain, EVENTS) as replica:
        refusal = plain.run("run-now", code=1).err
        load(replica, re.search(r"^CREATE SCHEMA.*", refusal, re.MULTILINE | re.DOTALL)[0].encode())
        plain.converge("--yes")
        assert_moved(plain, rows)
        assert_replicated(plain, replica)
        refresh(replica)
        assert_ledger_replicates(plain, replica)


def test_a_subscriber_made_from_a_dump_of_the_schema_takes_the_ledger(plain):
    plain.table(columns=KEYED)
    plain.policy()
    plain.converge()
    plain.admin(f"CREATE PUBLICATION feed FOR ALL TABLES {VIA_ROOT}")
    with subscriber(plain, dump(plain, "--schema-only", "--no-publications")) as replica:
        assert_ledger_replicates(plain, replica)


@pytest.mark.parametrize("via_root", [False, True])
def test_on_a_subscriber_rows_move_only_if_changes_would_still_find_them(one, via_root):
    default_with_rows(one)
    one.sql(f"CREATE PUBLICATION feed FOR TABLE events {VIA_ROOT if via_root else ''}")
    schema = f"{EVENTS} PARTITION BY RANGE (event_time); CREATE TABLE events_default PARTITION OF events DEFAULT"
    with subscriber(one, schema) as replica:
        outcome = replica.run("run-now", code=None)
        one.sql("UPDATE events SET detail = NULL")
        assert_replicated(one, replica)
        assert (outcome.code, "subscription" in outcome.text) == ((0, False) if via_root else (1, True))
