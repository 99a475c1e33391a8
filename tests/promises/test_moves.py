"""Rows on their way out of the default partition: who goes first, and which of them stay."""

from tests.actions import test_ids as ids
from tests.promises.support import (
    KEYED,
    PATIENT,
    assert_moved,
    assert_not_moved,
    attention,
    blocks_writers_of,
    contents,
    finished,
    has_attached,
    hook,
    old_snapshot,
)
from tests.world import eventually, month, named


def test_a_move_gives_way_to_someone_who_wants_one_of_its_rows(one):
    one.table([1], default=True)
    one.insert(month(), 15_000)
    # The first try moves one row, and then stands still until someone waits for that row.
    one.sql(
        "CREATE SEQUENCE calls",
        """CREATE FUNCTION linger() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
               IF current_setting('application_name') = 'lifecycle' AND nextval('public.calls') = 1 THEN
                   WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted)
                   LOOP PERFORM pg_sleep(0.01); END LOOP;
               END IF;
               RETURN true;
           END $$""",
        "ALTER TABLE events ADD CHECK (detail <> '{\"n\": 0}' OR public.linger())",
    )
    one.policy(**PATIENT)
    process = one.spawn("run-now")
    eventually(lambda: one.value("SELECT pg_sequence_last_value('calls')"))
    with one.connection.transaction():
        one.sql("SET LOCAL lock_timeout = '5s'", """UPDATE events SET device_id = 77 WHERE detail = '{"n": 0}'""")
        assert not one.exists(named(0))
    assert finished(process).code == 0
    assert (one.count(named(0)), one.count("events WHERE device_id = 77")) == (15_000, 1)


def test_the_plan_says_that_late_rows_lead_to_a_removal(one):
    one.table(range(-2, 2), rows=1, default=True)
    one.insert(month(-5))
    one.policy(late_rows="expire")
    (step,) = one.run("plan", "--format", "json").json
    assert "its removal is planned next" in step["reason"]


def test_the_plan_says_that_moved_ids_can_lead_to_a_removal(one):
    ids.table(one, 4500, partitions=3, default=True)
    ids.policy(one)
    assert "a run may remove partitions that are not listed here" in one.run("plan").out
    assert "dropped 1" in one.run("run-now").out


def test_late_rows_of_a_held_period_stay_while_older_ones_go(one):
    one.table(range(-2, 2), rows=1, default=True)
    one.insert(month(-6))
    one.insert(month(-5), 2)
    one.policy(late_rows="expire", **PATIENT)
    one.run("hold", "add", "events", "--reason", "case 4711", "--from", month(-5).isoformat())
    one.run("run-now")
    assert (one.count("events_default"), one.count()) == (2, 6)


def test_a_default_partition_with_another_replica_identity_refuses_the_move(one):
    one.table(default=True, columns=KEYED)
    one.insert(month(), 5)
    rows = contents(one)
    one.sql(
        "ALTER TABLE events REPLICA IDENTITY FULL",
        "ALTER TABLE events ALTER detail TYPE text",
        "CREATE PUBLICATION feed FOR TABLE events WITH (publish_via_partition_root)",
    )
    one.policy(**PATIENT)
    one.run("run-now", code=1)
    assert "could not tell which rows moved" in attention(one)["cannot-move"]
    assert_not_moved(one, rows)
    one.sql("ALTER TABLE events_default REPLICA IDENTITY FULL")
    one.converge()
    assert_moved(one, rows)


def test_a_default_partition_with_a_foreign_table_refuses_the_move(with_extension):
    world = with_extension("file_fdw")
    world.table([1])
    world.sql("CREATE TABLE events_default PARTITION OF events DEFAULT PARTITION BY LIST (device_id)")
    world.admin(
        "CREATE EXTENSION file_fdw",
        "CREATE SERVER files FOREIGN DATA WRAPPER file_fdw",
        """CREATE FOREIGN TABLE far PARTITION OF events_default FOR VALUES IN (99)
           SERVER files OPTIONS (filename '/dev/null')""",
    )
    world.sql("CREATE TABLE near PARTITION OF events_default DEFAULT")
    world.insert(month(), 5)
    world.policy()
    assert "public.far is a foreign table" in world.run("run-now", code=1).out
    assert world.count("near") == 5


def rows_to_move(world, **policy):
    world.table([1], default=True)
    world.insert(month(), 5)
    world.policy(**policy)


def test_no_lock_is_taken_for_a_move_while_an_older_snapshot_lasts(one):
    rows_to_move(one, retry_for="1 ms")
    with old_snapshot(one), hook(one, blocks_writers_of("events"), "NULL") as probe:
        assert "has an older snapshot" in one.run("run-now", code=1).out
        assert probe.began == 0


def test_a_snapshot_taken_while_the_rows_move_undoes_the_move(one):
    rows_to_move(one, retry_for="1 ms", max_pause="10 seconds")
    until_taken = """WHILE NOT EXISTS (SELECT FROM pg_stat_activity
                                       WHERE application_name = 'slow_report' AND backend_xmin IS NOT NULL)
                     LOOP PERFORM pg_sleep(0.01), pg_stat_clear_snapshot(); END LOOP"""
    with hook(one, has_attached(named(0)), until_taken) as probe:
        process = one.spawn("run-now")
        eventually(lambda: probe.began)
        with old_snapshot(one) as reader:
            outcome = finished(process)
            seen = reader.execute(f"SELECT FROM events WHERE event_time BETWEEN '{month()}' AND '{month()}'").rowcount
    assert (seen, outcome.code, one.count("events_default")) == (1, 1, 5)
