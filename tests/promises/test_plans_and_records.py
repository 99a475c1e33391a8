"""`plan` shows what will run, the history what did, and one table's trouble is its own."""

import re

import pytest
from psycopg.conninfo import make_conninfo

from tests.promises.support import (
    blocks_writers_of,
    finished,
    hook,
    load,
    overlapping_readers,
    record_of,
    run_after,
)
from tests.world import eventually, month, named, names

OLD = named(-3)


@pytest.mark.parametrize("policy", [{}, {"archive": "kept"}, {"grace": "1 day"}], ids=str)
def test_the_printed_sql_removes_nothing_when_pasted(one, policy):
    one.table(range(-3, 2), rows=2)
    one.policy(**policy)
    one.run("run-now", "--only", "create")
    script = one.run("plan", "--sql").out
    removing = [line for line in script.splitlines() if re.search("DROP TABLE|DETACH PARTITION", line)]
    assert removing
    assert [line for line in removing if not line.startswith("--")] == []
    load(one, script.encode())
    assert (one.partitions(), one.count()) == (names(range(-3, 2)), 10)


def test_after_a_failed_concurrent_detach_one_by_hand_is_not_taken_for_ours(one):
    one.table(range(-3, 2), rows=2)
    one.policy(retry_for="3 seconds")
    concurrent = "current_query() ~ 'DETACH PARTITION.*CONCURRENTLY'"
    with hook(one, concurrent, "RAISE 'refused by the DBA'", "ddl_command_start") as probe, overlapping_readers(one):
        one.run("run-now", code=1)
        assert probe.began
    one.sql(f"ALTER TABLE events DETACH PARTITION {OLD}")
    one.run("run-now", "--yes", code=None)
    assert (one.exists(OLD), one.history("detach"), one.history("drop")) == (True, [], [])
    assert [record["partition"] for record in one.history("vanish")] == [OLD]


def test_an_exact_name_beats_a_pattern_under_another_spelling_of_the_database(one):
    for name in ("events", "events_log"):
        one.table(range(-3, 2), name, rows=2)
    one.policy(
        {"table": "events*", "database": one.dsn},
        {"retain": "forever", "database": make_conninfo(one.dsn, connect_timeout=9)},
    )
    one.run("run-now", "--yes", dsn="")
    assert (one.partitions(), one.partitions("events_log")) == (names(range(-3, 2)), names(range(-2, 2), "events_log"))


def test_plan_says_so_when_the_role_does_not_own_the_table(one):
    stranger = one.role("lifecycle_reader")
    one.table([0])
    one.sql("GRANT SELECT ON events TO lifecycle_reader")
    one.policy()
    said = one.run("plan", dsn=stranger, code=1).text
    assert all(words in said for words in ("public.events", "lifecycle_reader", "own"))


def test_analyze_is_planned_and_recorded(one):
    one.table(range(-2, 2), rows=1000)
    one.sql(f"ANALYZE {', '.join(one.partitions())}")
    one.policy()
    assert [step["action"] for step in one.run("plan", "--format", "json").json] == ["analyze"]
    one.converge()
    (record,) = one.history("analyze")
    assert "ANALYZE" in record["sql"]
    assert one.count("pg_stats WHERE tablename = 'events'") == 3


def test_the_record_counts_the_rows_that_really_moved(one):
    one.table([1], default=True)
    one.insert(month(), 10)
    changes = (
        "INSERT INTO events SELECT n, now() FROM generate_series(100, 129) n",
        "DELETE FROM events WHERE device_id < 3",
    )
    assert run_after(one, "meanwhile", *changes).code == 0
    assert record_of(one, "create", named(0))["detail"]["rows_moved"] == one.count(named(0)) == 37


def test_a_step_that_keeps_failing_has_one_record_until_the_cause_changes(one):
    one.table(range(-3, 2))
    one.sql(f"CREATE VIEW dependent AS TABLE {OLD}")
    one.policy()
    for _ in range(3):
        assert "dependent" in one.run("run-now", code=1).text
    assert len(one.history("drop", "failed")) == 1
    one.sql("DROP VIEW dependent")
    with hook(one, blocks_writers_of("events"), "RAISE 'refused by the DBA'"):
        for _ in range(2):
            one.run("run-now", code=1)
    assert ["refused by the DBA" in record["reason"] for record in one.history("drop", "failed")] == [False, True]
    one.converge()
    assert [record["outcome"] for record in one.history("drop", None)] == ["failed", "failed", "done"]


@pytest.mark.parametrize("error", ["internal_error", "disk_full", "data_corrupted"])
def test_an_error_in_one_table_stops_no_other(one, error):
    for name in ("early", "events", "late"):
        one.table(range(-3, 1), name)
    one.policy({"table": "early"}, {}, {"table": "late"}, retry_for="300 ms")
    touches_events = """EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND mode ~ 'Exclusive'
                                AND relation = 'public.events'::regclass)"""
    with hook(one, touches_events, f"RAISE {error}"):
        assert "public.events" in one.run("run-now", code=1).text
    assert one.partitions() == names(range(-3, 1))
    for name in ("early", "late"):
        assert one.partitions(name) == names(range(-2, 2), name)


def test_a_default_partition_that_cannot_be_read_delays_no_other_table(one):
    one.table([0], default=True)
    one.insert(month(1), 5)
    one.table([0], "late")
    one.policy({}, {"table": "late"})
    with one.holding("LOCK events_default"):
        process = one.spawn("run-now")
        eventually(lambda: one.exists(named(1, "late")), 10)
    finished(process)
    one.converge()
    assert one.count(named(1)) == 5
