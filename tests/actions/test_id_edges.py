"""Ranges of ids where the ids, the sequence or the other tables are not as they should be."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from scheduler.db import id_rows, measure
from tests.actions.test_ids import BY_TIME, NEW, OLD, jump, policy, starts, table
from tests.cli.test_audit import GRANTS
from tests.promises.support import attention

MORE = "INSERT INTO events (at) SELECT now() FROM generate_series(1, {})"


def test_a_jump_into_the_next_partition_expires_nothing(world):
    table(world, 3100)
    jump(world, 4990)
    world.sql(MORE.format(1))
    policy(world, retain="2500 ids")
    assert "do not count towards retain" in world.run("run-now", "--yes").out
    assert world.count() == 3101


@pytest.mark.parametrize("index", ["id", "device_id, id"])
def test_steps_of_a_tenth_of_the_interval_count_and_a_longer_one_does_not(world, index):
    table(world, 999, partitions=1)
    world.partition("events_p1000", 1000, 101000)
    world.sql(f"CREATE INDEX ON events ({index})", "INSERT INTO events SELECT generate_series(1000, 61000, 5000)")
    world.sql("UPDATE events SET id = 31001 WHERE id = 31000", "DELETE FROM events WHERE id = 36000")
    jump(world, 61000)
    policy(world, interval="100000 ids", retain="50000 ids")
    world.run("run-now", "--yes")
    assert world.exists("events_p0")
    world.sql("INSERT INTO events VALUES (31000), (36000)")
    world.run("run-now", "--yes")
    assert not world.exists("events_p0")


def test_a_jump_makes_nothing_go_for_max_size(one):
    table(one, 3100)
    jump(one, 4990)
    one.sql(MORE.format(1))
    policy(one, retain="forever", max_size="8 kB", min_retain="2500 ids")
    one.run("run-now", "--yes", code=1)
    assert one.count() == 3101


def test_an_empty_partition_that_only_a_jump_has_passed_stays(one):
    table(one, 0, partitions=1)
    one.partition("events_p1000000", 10**6, 10**6 + 1000)
    jump(one, 10**6)
    one.sql(MORE.format(2))
    policy(one)
    one.run("run-now")
    assert one.exists("events_p0")


def test_a_row_written_to_a_kept_table_expires_nothing(one):
    table(one, 5500)
    policy(one, expire="detach")
    one.run("run-now", "--yes")
    one.sql("DROP TABLE events_p1000", "INSERT INTO events_p0 (at) VALUES (now())")
    one.run("run-now")
    assert starts(one)[0] == 2000


def test_nothing_expires_above_a_sequence_that_was_restarted(one):
    table(one, 5500)
    one.sql("ALTER SEQUENCE events_id_seq RESTART")
    policy(one)
    assert "far behind the rows" in one.run("run-now", "--yes", code=1).out and one.count() == 5500


@pytest.mark.parametrize("more", [{"retain": "500 ids"}, BY_TIME | {"ahead": "500 ids"}], ids=["ids", "time"])
def test_no_loop_beside_a_hold_with_no_sequence(one, more):
    table(one, 5600, kind="bigint", default=True)
    one.sql("INSERT INTO events (id, at) VALUES (90000000, now())", f"UPDATE events SET at = {NEW} WHERE id >= 5000")
    policy(one, **more)
    one.run("hold", "add", "events", "--to-id", "10", "--reason", "case")
    one.converge("--yes")
    one.converge()
    assert 1000 not in starts(one) and "events_p1000" not in [record["partition"] for record in one.history("create")]


def test_no_loop_where_a_hold_covers_an_empty_range_below_a_jump(one):
    table(one, 900, kind="bigint", default=True, partitions=3)
    policy(one)
    one.run("hold", "add", "events", "--to-id", "2000", "--reason", "case")
    one.sql("INSERT INTO events (id) SELECT generate_series(1000000, 1003500)")
    for _ in range(3):
        one.run("run-now")
    assert "events_p2000" not in [record["partition"] for record in one.history("create")]


@pytest.mark.parametrize("strays", ["(70000000), (80000000), (90000000)", "(70000000), (70000001)"])
def test_rescued_strays_do_not_take_over_from_the_real_ids(one, strays):
    table(one, 3100, kind="bigint", default=True, at=NEW)
    one.sql(f"INSERT INTO events (id) VALUES {strays}")
    policy(one, **BY_TIME)
    one.run("rescue", "events")
    one.sql(f"INSERT INTO events SELECT n, 1, {OLD} FROM generate_series(3101, 5990) n")
    one.run("run-now")
    assert {5000, 6000} <= set(starts(one))


@pytest.mark.parametrize(
    ("change", "more", "said"),
    [
        ("SELECT setval('events_id_seq', 10)", {}, "Move it on with setval"),
        ("SELECT 1", {"create": False}, "the application's job"),
        ("ALTER SEQUENCE events_id_seq MAXVALUE 999 CYCLE", {}, "MAXVALUE after 9 more ids"),
        ("ALTER SEQUENCE events_id_seq CACHE 400", {}, "lower CACHE"),
    ],
)
def test_status_says_that_inserts_may_fail_where_no_run_can_help(one, change, more, said):
    table(one, 990, partitions=1)
    one.sql(change)
    policy(one, ahead="500 ids", **more)
    one.run("run-now")
    assert said in " ".join(attention(one).values())


def test_the_ids_that_a_session_has_cached_get_partitions(one):
    one.sql(
        "CREATE TABLE events (id bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000), at date) PARTITION BY RANGE (id)"
    )
    policy(one)
    for _ in range(2):
        one.run("run-now")
        one.sql(MORE.format(2900))


def test_two_strays_ahead_of_the_sequence_are_no_rate(one):
    table(one, 3100)
    policy(one, retain="forever")
    one.run("run-now")
    one.sql("INSERT INTO events (id) VALUES (5900), (5901)")
    one.run("run-now")
    one.run("status", "--at", (datetime.now(UTC) + timedelta(minutes=15)).isoformat())


def test_plan_says_that_removals_may_follow_a_move(one):
    table(one, 6500, partitions=4, default=True)
    policy(one, retain="5000 ids")
    assert "may remove partitions" in one.run("plan").text


@pytest.mark.parametrize("more", [{}, BY_TIME])
def test_rows_that_are_slow_to_read_expire_after_creation(one, monkeypatch, more):
    table(one, 4500)
    one.sql(f"UPDATE events SET at = {NEW} WHERE id >= 1000")
    policy(one, **more)
    monkeypatch.setattr(id_rows, "_HURRIED", 0.02)
    monkeypatch.setattr(measure, "rows_of", lambda _, p: f"{p.name} WHERE (SELECT pg_sleep(0.03)) IS NOT NULL")
    one.run("run-now")
    assert [record["action"] for record in one.history() if record["partition"]] == ["create", "drop"]


def test_an_index_spares_every_scan_of_an_old_partition_that_has_no_statistics(one):
    table(one, 0, partitions=0)
    jump(one, 1500)
    one.sql("CREATE TABLE events_p0 PARTITION OF events FOR VALUES FROM (0) TO (1000) PARTITION BY HASH (device_id)")
    one.sql("CREATE TABLE old PARTITION OF events_p0 FOR VALUES WITH (MODULUS 1, REMAINDER 0)")
    one.partition("events_p1000", 1000, 4000)
    one.sql(
        "ALTER TABLE old SET (autovacuum_enabled = off)", "CREATE INDEX ON events (at)", "CREATE INDEX ON events (id)"
    )
    one.sql(f"INSERT INTO events SELECT n % 1500, 1, {OLD} FROM generate_series(1, 45000) n")
    policy(one, **BY_TIME, grace="1 day")
    with one.unwatched():
        one.run("run-now")
    time.sleep(0.6)  # The run's connections report as they end.
    read = one.value("SELECT sum(pg_stat_get_tuples_returned(oid)) FROM pg_class WHERE relname LIKE 'old%'")
    assert 0 not in starts(one) and 0 < read < 10000


@pytest.mark.parametrize("more", [{}, BY_TIME])
def test_a_detached_table_that_cannot_be_read_does_not_stop_expiry(one, more):
    table(one, 4500)
    one.sql(f"UPDATE events SET at = {NEW} WHERE id >= 1000")
    policy(one, expire="detach", **more)
    one.run("run-now")
    one.admin("ALTER TABLE events_p0 OWNER TO postgres")
    one.sql(MORE.format(1000), f"UPDATE events SET at = {OLD} WHERE id < 2000")
    one.run("run-now", code=int(bool(more)))
    assert 1000 not in starts(one)


def test_a_passing_lock_is_no_failure_and_puts_nothing_back_inside_retention(one):
    table(one, 4500)
    policy(one, grace="1 day")
    one.run("run-now")
    with one.holding("LOCK events_p2000"):
        assert "inside retention again" not in one.run("run-now").text


def test_a_partition_that_another_run_drops_while_it_is_read_is_no_failure(one, monkeypatch):
    table(one, 4500, partitions=7)
    policy(one)
    heaps = measure.heaps
    monkeypatch.setattr(measure, "heaps", lambda *asked: (heaps(*asked), one.sql("DROP TABLE IF EXISTS events_p0"))[0])
    with one.unwatched():
        assert "nothing expires" not in one.run("plan").text


def test_a_hold_on_ids_excuses_no_row_of_a_table_by_time(one):
    one.table(range(-8, 2), rows=3)
    one.policy(max_age="4 months")
    one.run("hold", "add", "events", "--from-id", "5", "--to-id", "6", "--reason", "one row")
    assert "max-age" in one.findings()


def test_a_hold_on_times_keeps_and_names_only_the_partitions_with_such_rows(one):
    table(one, 5500)
    one.sql("UPDATE events SET at = '1999-01-01 12:00' WHERE id = 1500")
    policy(one, time_column="at")
    said = one.run("hold", "add", "events", "--from", "1999-01-01", "--to", "1999-01-02", "--reason", "case").out
    one.converge()
    assert "keeps 1 partition" in said and starts(one)[0] == 1000


def test_rows_of_the_year_1100_expire(one):
    table(one, 1500, partitions=4, at="'1100-01-01'")
    policy(one, **BY_TIME)
    one.run("run-now")
    assert not one.exists("events_p0")


@pytest.mark.parametrize("more", [{}, BY_TIME], ids=["ids", "time"])
def test_the_shipped_grants_are_enough_for_an_auditor(world, more):
    table(world, 4500, default=True)
    world.sql(f"UPDATE events SET at = {NEW} WHERE id >= 1000")
    policy(world, **more)
    world.run("run-now")
    dsn = world.role("lifecycle_auditor")
    world.sql(GRANTS.read_text())
    assert world.findings(dsn=dsn) == {}
    world.sql("REVOKE SELECT ON SEQUENCE events_id_seq FROM lifecycle_auditor")
    assert "what has expired is not known" in world.findings(dsn=dsn)["unreadable"]


@pytest.mark.parametrize("more", [{}, {"retain": "forever", "max_size": "8 kB", "min_retain": "3000 ids"}])
def test_the_audit_accepts_a_drop_only_with_enough_used_ids_on_record(one, more):
    table(one, 4500)
    policy(one, **more)
    one.run("run-now", code=None)
    assert not one.exists("events_p0") and "early" not in one.findings()
    one.sql("UPDATE lifecycle.history SET detail = replace(detail, '3500', '2999') WHERE action = 'drop'")
    assert "early" in one.findings()
