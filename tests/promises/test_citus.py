"""The promises on distributed and columnar tables."""

import time

import pytest
from psycopg.conninfo import make_conninfo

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
    insert_wide,
    kill,
    leftovers,
    old_snapshot,
    other_database,
    record_of,
    running_dump,
    slowed,
)
from tests.servers import execute
from tests.world import COLUMNS, eventually, month, named

OLD = named(-3)


@pytest.fixture
def cluster(citus):
    citus.sql("SET citus.shard_count = 4")
    return citus


@pytest.fixture
def local(citus):
    """Tables stay on the coordinator."""
    citus.citus = False
    return citus


def large_expired_partition(world, **policy):
    """Over 64 MB, with a foreign key to a reference table."""
    world.sql("CREATE TABLE kinds (kind int PRIMARY KEY)", "SELECT create_reference_table('kinds')")
    world.sql("INSERT INTO kinds VALUES (1)")
    world.table(range(-3, 2), columns=f"{COLUMNS}, kind int")
    world.sql("ALTER TABLE events ADD CONSTRAINT kind FOREIGN KEY (kind) REFERENCES kinds")
    insert_wide(world, month(-3), megabytes=62)
    world.policy(**policy)


def test_killed_while_the_drop_waits_every_row_can_be_restored(cluster):
    large_expired_partition(cluster, archive="kept", lock_timeout="500 ms", retry_for="3 seconds")
    with cluster.holding("LOCK kinds IN ACCESS SHARE MODE"):
        process = cluster.spawn("run-now")
        eventually(lambda: OLD not in cluster.partitions() or process.poll() is not None)
        time.sleep(1)  # For whatever precedes the drop.
        kill(cluster, process)
    if OLD not in cluster.partitions():
        cluster.run("restore", "events", OLD)
    assert cluster.count() == 62_000


def test_a_large_partition_whose_drop_fails_keeps_its_rows(cluster):
    large_expired_partition(cluster, **PATIENT)
    cluster.sql(f"CREATE FUNCTION dependent(old {OLD}) RETURNS int LANGUAGE sql AS 'SELECT 1'")
    assert "dependent" in cluster.run("run-now", code=1).text
    assert cluster.count(OLD) == 62_000
    cluster.sql("DROP FUNCTION dependent")
    cluster.converge()
    assert not cluster.exists(OLD)
    assert not [record for record in cluster.history() if "TRUNCATE" in (record["sql"] or "")]


def test_latin1_text_keeps_its_bytes(citus):
    with other_database(citus, "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0") as latin:
        latin.sql("SET citus.shard_count = 4")
        latin.table(range(-3, 2), columns=f"{COLUMNS}, words text")
        latin.sql(f"INSERT INTO events VALUES (1, '{month(-3)}', NULL, 'café'), (2, '{month(-3)}', NULL, 'cafÃ©')")
        latin.policy(archive="kept", **PATIENT)
        latin.converge()
        latin.run("restore", "events", OLD)
        assert latin.sql("SELECT words FROM events ORDER BY device_id") == [("café",), ("cafÃ©",)]


def default_with_rows(world):
    world.table(default=True, columns=KEYED)
    world.insert(month(), 6)
    world.policy(**PATIENT)
    return contents(world)


def test_a_published_distributed_table_refuses_the_move(cluster):
    rows = default_with_rows(cluster)
    cluster.sql("CREATE PUBLICATION feed FOR TABLE events WITH (publish_via_partition_root)")
    try:
        cluster.run("run-now", code=1)
        assert_not_moved(cluster, rows)
        assert "feed" in attention(cluster)["cannot-move"]
    finally:
        cluster.sql("DROP PUBLICATION feed")
    cluster.converge()
    assert_moved(cluster, rows)


def test_change_data_capture_refuses_the_move(cluster):
    rows = default_with_rows(cluster)
    capturing = make_conninfo(cluster.dsn, options="-c citus.enable_change_data_capture=on")
    assert "enable_change_data_capture" in cluster.run("run-now", dsn=capturing, code=1).text
    assert_not_moved(cluster, rows)


def is_columnar(world, name):
    return world.count(f"pg_class c JOIN pg_am a ON a.oid = relam WHERE relname = '{name}' AND amname = 'columnar'") > 0


def due_for_columnar(world, **policy):
    world.table(range(-3, 2), rows=20)
    world.policy(**{"retain": "1 year", "columnar_after": "2 months", "retry_for": "1 second", **policy})


def test_a_hold_on_a_partition_follows_it_to_columnar(cluster):
    cluster.table(range(-2, 2))
    cluster.sql("CREATE TABLE legacy (LIKE events)")
    cluster.insert(month(-3), 2, "legacy")
    cluster.policy(retain="1 year", columnar_after="2 months", **PATIENT)
    cluster.run("hold", "add", "legacy", "--reason", "case 4711")
    cluster.sql(f"ALTER TABLE events ATTACH PARTITION legacy FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')")
    cluster.converge()
    assert is_columnar(cluster, "legacy")
    cluster.policy(**PATIENT)
    assert "case 4711" in cluster.converge("--yes").text
    assert cluster.count("legacy") == 2


def test_a_postponed_swap_leaves_the_partition_writable_and_the_next_run_carries_on(local):
    due_for_columnar(local)
    with local.holding("LOCK ONLY events IN ACCESS SHARE MODE"):
        local.run("run-now", code=1)
    local.insert(month(-3))
    local.converge()
    assert [record["reason"] for record in local.history("prepare")].count("copies its rows") == 1
    assert (is_columnar(local, OLD), local.count(OLD)) == (True, 21)


def test_the_swap_waits_for_an_older_snapshot(local):
    due_for_columnar(local)
    with old_snapshot(local) as reader:
        outcome = local.run("run-now", code=None)
        assert reader.execute("SELECT count(*) FROM events").fetchone() == (100,)
        assert (outcome.code, f"pid {reader.info.backend_pid}" in outcome.text) == (1, True)
    local.converge()
    assert is_columnar(local, OLD)


def test_the_swap_waits_for_a_dump(local):
    local.sql("CREATE TABLE earlier ()")
    due_for_columnar(local)
    with running_dump(local, "--data-only", "--schema=public") as file:
        outcome = local.run("run-now", code=None)
    assert file.read_text().count('{"n": ') == 100
    assert (outcome.code, "pg_dump" in outcome.text, is_columnar(local, OLD)) == (1, True, False)
    local.converge()


@pytest.mark.parametrize("max_pause", [None, "2 seconds"])
def test_the_swap_keeps_to_max_pause(local, max_pause):
    due_for_columnar(local, max_pause=max_pause)
    with slowed(local, blocks_writers_of("events"), 0.15) as probe:
        outcome = local.run("run-now", code=0 if max_pause else 1)
        assert probe.was_cut_short == ("max_pause" in outcome.text) == (not max_pause)
    assert (is_columnar(local, OLD), local.count(), leftovers(local)) == (bool(max_pause), 100, [])


@pytest.mark.parametrize(
    ("max_pause", "seconds", "by_citus"), [(None, 0.15, True), (None, 0.8, False), ("100 ms", 0.15, False)]
)
def test_create_time_partitions_gets_half_a_second_and_then_attach_takes_over(local, max_pause, seconds, by_citus):
    local.table([0])
    local.policy(max_pause=max_pause)
    with slowed(local, blocks_writers_of("events"), seconds) as probe:
        local.converge()
        assert probe.was_cut_short != by_citus
    assert ("create_time_partitions" in record_of(local, "create", named(1))["sql"]) == by_citus


def test_a_move_between_shards_waits_for_a_dump(cluster):
    cluster.sql("CREATE TABLE earlier ()")
    rows = default_with_rows(cluster)
    cluster.policy(retry_for="1 second", **PATIENT)
    with running_dump(cluster, "--data-only", "--schema=public") as file:
        outcome = cluster.run("run-now", code=None)
    assert file.read_text().count('{"n": ') == len(rows)
    assert (outcome.code, "pg_dump" in outcome.text) == (1, True)
    cluster.converge()
    assert_moved(cluster, rows)


@pytest.mark.parametrize("key_type", ["bigint", "varchar(9)"])
def test_rows_on_shards_move_once_nothing_refers_to_them(cluster, key_type):
    columns = f"device_id {key_type}, event_time timestamptz, detail jsonb, PRIMARY KEY (device_id, event_time)"
    cluster.table(default=True, columns=columns)
    cluster.sql(f"CREATE TABLE pins ({columns})")
    cluster.distribute("pins")
    cluster.sql("ALTER TABLE pins ADD CONSTRAINT k FOREIGN KEY (device_id, event_time) REFERENCES events")
    cluster.sql(*(f"INSERT INTO {table} VALUES ('1', '{month()}')" for table in ("events", "pins")))
    rows = contents(cluster)
    cluster.policy(**PATIENT)
    assert "rows of public.pins refer" in cluster.run("run-now", code=1).text
    cluster.sql("DELETE FROM pins")
    cluster.converge()
    assert_moved(cluster, rows)


ON_SHARDS = {
    "trigger": "CREATE TRIGGER forget AFTER DELETE ON %s FOR EACH ROW EXECUTE FUNCTION public.forget(%L)",
    "key": "ALTER TABLE %2$s ADD FOREIGN KEY (device_id, event_time) REFERENCES %1$s ON DELETE CASCADE",
}


@pytest.mark.parametrize("what", ON_SHARDS)
def test_what_was_made_on_the_shards_alone_refuses_the_move(cluster, what):
    rows = default_with_rows(cluster)
    cluster.sql(f"CREATE TABLE notes ({COLUMNS})")
    cluster.distribute("notes")
    cluster.insert(month(), 6, "notes")
    cluster.sql(
        """CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           EXECUTE format('DELETE FROM %s WHERE device_id = $1', TG_ARGV[0]) USING OLD.device_id; RETURN NULL; END $$"""
    )
    made = f"run_command_on_colocated_placements('events', 'notes', '{ON_SHARDS[what]}')"
    assert cluster.value(f"SELECT bool_and(success) FROM {made}")
    outcome = cluster.run("run-now", code=None)
    assert (cluster.count("notes"), outcome.code, "shard" in outcome.text) == (6, 1, True)
    assert_not_moved(cluster, rows)


def test_a_publication_made_on_the_workers_alone_refuses_the_move(cluster):
    rows = default_with_rows(cluster)
    alone = "SET citus.enable_ddl_propagation = off"
    for worker in cluster.host.workers:
        execute(worker.dsn(), alone, "CREATE PUBLICATION feed FOR ALL TABLES")
    try:
        assert "publication" in cluster.run("run-now", code=1).text
        assert_not_moved(cluster, rows)
    finally:
        for worker in cluster.host.workers:
            execute(worker.dsn(), alone, "DROP PUBLICATION feed")


def test_triggers_and_keys_that_citus_put_on_the_shards_allow_the_move(local):
    rows = default_with_rows(local)
    local.sql(
        "SELECT citus_add_local_table_to_metadata('events')",
        f"CREATE TABLE pins ({COLUMNS})",
        "SELECT citus_add_local_table_to_metadata('pins')",
        "ALTER TABLE pins ADD CONSTRAINT pinned FOREIGN KEY (device_id, event_time) REFERENCES events",
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'fired'; END $$",
        "CREATE TRIGGER refuse BEFORE DELETE ON events_default FOR EACH ROW EXECUTE FUNCTION refuse()",
    )
    local.converge()
    assert_moved(local, rows)


def test_a_snapshot_taken_on_a_worker_during_a_long_move_counts(cluster):
    cluster.table(default=True)
    cluster.insert(month(), 40)
    cluster.policy(retry_for="1 second", **PATIENT)
    with cluster.connect(cluster.host.workers[0].dsn()) as reader, slowed(cluster, has_attached(named(0)), 1) as probe:
        process = cluster.spawn("run-now")
        eventually(lambda: probe.began)
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        outcome = finished(process)
        this_month = f"SELECT count(*) FROM events WHERE event_time >= '{month()}' AND event_time < '{month(1)}'"
        seen = reader.execute(this_month).fetchone()
        reader.execute("ROLLBACK")
    assert (seen, outcome.code, "older snapshot" in outcome.text) == ((40,), 1, True)


def test_a_columnar_partition_is_archived_and_dropped_whatever_bytea_output_says(local):
    local.table(range(-3, 2), rows=3, columns=f"{COLUMNS}, raw bytea DEFAULT 'abc'")
    local.policy(retain="1 year", columnar_after="2 months", **PATIENT)
    local.converge()
    local.policy(archive="kept", **PATIENT)
    local.run("run-now", "--yes", dsn=make_conninfo(local.dsn, options="-c bytea_output=escape"))
    assert not local.exists(OLD)


def test_a_dollar_tag_in_a_name_stays_a_name_on_the_workers(cluster):
    cluster.sql("CREATE TABLE kinds (kind int PRIMARY KEY)", "SELECT create_reference_table('kinds')")
    cluster.table(range(-3, 2), rows=3, columns=f"{COLUMNS}, kind int")
    cluster.sql(f'ALTER TABLE {OLD} RENAME TO "old$each$"')
    cluster.sql("ALTER TABLE events ADD CONSTRAINT kind FOREIGN KEY (kind) REFERENCES kinds")
    cluster.policy(expire="detach", retry_for="1 second", **PATIENT)
    cluster.converge()
    cluster.sql("ALTER TABLE events ADD note text")
    cluster.run("restore", "events", "old$each$")
    assert cluster.count() == 15


def test_a_columnar_copy_changes_no_generated_value(local):
    define = "CREATE OR REPLACE FUNCTION price(bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT $1 * {}'"
    local.sql(define.format(2))
    local.table(range(-3, 2), rows=20, columns=f"{COLUMNS}, cost bigint GENERATED ALWAYS AS (price(device_id)) STORED")
    local.sql(define.format(3))
    local.policy(retain="1 year", columnar_after="2 months")
    assert "generated column" in local.run("run-now", code=1).text
    assert local.count("events WHERE cost = device_id * 2") == 100


def test_a_partition_that_a_subscription_writes_to_is_not_swapped(local):
    """A subscription learns its tables when it is made, so this database can stand in for its publisher."""
    due_for_columnar(local)
    local.sql(f"CREATE PUBLICATION feed FOR TABLE {OLD}")
    idle = "create_slot = false, enabled = false, slot_name = NONE, copy_data = false"
    local.admin(f"CREATE SUBSCRIPTION feed CONNECTION $${local.admin_dsn}$$ PUBLICATION feed WITH ({idle})")
    local.sql("DROP PUBLICATION feed")
    try:
        assert "a subscription writes to" in local.run("run-now", code=1).text
        assert not is_columnar(local, OLD)
    finally:
        local.admin("DROP SUBSCRIPTION feed")
