"""A backup or a long report that began before a change still sees every row."""

import pytest

from tests.promises.support import (
    CONVERT,
    PATIENT,
    assert_moved,
    assert_not_moved,
    contents,
    finished,
    is_partitioned,
    load,
    old_snapshot,
    other_database,
    running_dump,
    waiting_run,
)
from tests.world import COLUMNS, month, named


def default_with_rows(world, rows=5, **policy):
    world.table(default=True)
    world.insert(month(), rows)
    world.policy(**policy)
    return contents(world)


def rows_seen_by(reader):
    """Asks by range, as an unpruned scan would still find the old versions of moved rows."""
    ranges = [(month(-1), month(0)), (month(0), month(1)), ("2100-01-01", "2101-01-01")]
    query = "SELECT count(*) FROM events WHERE event_time >= '{}' AND event_time < '{}'"
    return sum(reader.execute(query.format(*bounds)).fetchone()[0] for bounds in ranges)


@pytest.mark.parametrize("role", ["the owner", "another role"])
def test_a_move_is_postponed_for_an_older_snapshot(one, role):
    rows = default_with_rows(one, retry_for="1 second")
    with old_snapshot(one, one.dsn if role == "the owner" else one.admin_dsn) as reader:
        outcome = one.run("run-now", code=None)
        assert rows_seen_by(reader) == 5
        assert (outcome.code, f"pid {reader.info.backend_pid}" in outcome.text) == (1, True)
    assert_not_moved(one, rows)
    assert [record["partition"] for record in one.history("create", "postponed")] == [named(0)]
    one.converge()
    assert_moved(one, rows)


def test_rescue_waits_for_an_older_snapshot_too(one):
    rows = default_with_rows(one, retry_for="1 second")
    with old_snapshot(one) as reader:
        outcome = one.run("rescue", "events", code=None)
        assert rows_seen_by(reader) == 5
        assert (outcome.code, f"pid {reader.info.backend_pid}" in outcome.text) == (1, True)
    one.run("rescue", "events")
    assert_moved(one, rows)


def test_a_snapshot_taken_while_the_step_waits_counts(one):
    default_with_rows(one)
    with one.connect() as reader:
        with waiting_run(one, retry_for="2 seconds") as (process, _):
            reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        outcome = finished(process)
        assert (rows_seen_by(reader), outcome.code) == (5, 1)


def test_a_snapshot_in_another_database_delays_no_move(one):
    rows = default_with_rows(one, retry_for="1 second")
    with old_snapshot(one, one.host.dsn):
        one.converge()
    assert_moved(one, rows)


@pytest.mark.parametrize(("command", "count"), [(("run-now",), 5), (("rescue", "events"), 60_000)], ids=str)
def test_rows_move_during_a_dump_and_the_dump_has_them_all(one, command, count):
    one.sql("CREATE TABLE earlier ()")
    rows = default_with_rows(one, count, retry_for="1 second", **PATIENT)
    with running_dump(one) as file:
        one.run(*command)
    with other_database(one) as copy:
        load(copy, file.read_bytes())
        assert copy.count() == count
    assert_moved(one, rows)


def plain_table(world):
    world.sql("CREATE TABLE earlier ()", f"CREATE TABLE events ({COLUMNS})")
    world.insert(month(-1), 20)
    world.insert("2100-01-01", 2)
    world.policy(retry_for="1 second")


def test_convert_waits_for_a_dump(one):
    plain_table(one)
    with running_dump(one) as file:
        outcome = one.run(*CONVERT, code=None)
    with other_database(one) as copy:
        load(copy, file.read_bytes())
        assert contents(copy) == contents(one)
    assert (outcome.code, "pg_dump" in outcome.text, is_partitioned(one)) == (1, True, False)
    one.run(*CONVERT)
    assert (is_partitioned(one), one.count()) == (True, 22)


def test_convert_waits_for_an_older_snapshot(one):
    plain_table(one)
    with old_snapshot(one) as reader:
        outcome = one.run(*CONVERT, code=None)
        assert rows_seen_by(reader) == 22
        assert (outcome.code, f"pid {reader.info.backend_pid}" in outcome.text) == (1, True)
    assert not is_partitioned(one)


def test_a_restore_that_rewrites_a_detached_table_waits_for_a_dump(one):
    one.sql("CREATE TABLE earlier ()")
    one.table(range(-3, 2), rows=3, columns=f"{COLUMNS}, n int")
    one.policy(expire="detach", retry_for="1 second")
    one.converge()
    one.sql("ALTER TABLE events ALTER n TYPE bigint")
    with running_dump(one, "--data-only", "--schema=public") as file:
        outcome = one.run("restore", "events", named(-3), code=None)
    assert file.read_text().count('{"n": ') == 15
    assert (outcome.code, "pg_dump" in outcome.text) == (1, True)
    one.run("restore", "events", named(-3))
    assert one.count() == 15


@pytest.mark.parametrize(
    ("command", "application"), [(("restore", "events", named(-3)), "backup"), (("rescue", "events"), "pg_dump")]
)
def test_the_name_of_a_dropped_partition_is_not_used_again_during_an_older_dump(one, command, application):
    one.table(range(-3, 2), rows=3, default=True)
    one.policy(archive="kept", retry_for="1 second")
    with one.holding("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1", name=application):
        one.converge()
        if command[0] == "rescue":
            one.insert(month(-3))
        outcome = one.run(*command, code=None)
        assert (one.exists(named(-3)), outcome.code, application in outcome.text) == (False, 1, True)
    one.run(*command)
    assert one.exists(named(-3))
