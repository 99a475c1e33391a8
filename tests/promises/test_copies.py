"""A copy takes a partition's place only if no row, key, trigger, subscriber or backup is the worse for it."""

import pytest

from tests.actions.copying import (
    KEYED,
    SPLIT,
    assert_mirrored,
    between_phases,
    once_before,
    stopped_before,
    under_writes,
    wide,
)
from tests.promises.support import (
    assert_replicated,
    attention,
    contents,
    dump,
    leftovers,
    load,
    lookup_table,
    old_snapshot,
    other_database,
    running_dump,
    subscriber,
)
from tests.world import COLUMNS, INSERT, month, named

SWAP = "is wider than"
BOTH = ("events", "mirror")


def test_a_busy_application_loses_nothing_and_sees_each_row_once(world):
    wide(world)
    statements = [
        "INSERT INTO {} VALUES (77, now())",
        "UPDATE {} SET detail = to_jsonb(now()) WHERE device_id = 3",
        "DELETE FROM {} WHERE device_id = 77 AND event_time < now() - interval '100 ms'",
    ]
    world.distribute("mirror")
    writing = ["BEGIN", *(statement.format(table) for statement in statements for table in BOTH), "COMMIT"]
    with (
        world.traffic(*writing, pause=0.01, lock_timeout="20s"),
        world.traffic("SELECT count(*) FROM events WHERE device_id < 77", pause=0.01, lock_timeout="20s") as counts,
    ):
        world.run(*SPLIT)
    assert_mirrored(world)
    assert set(counts) == {100} and not world.exists("events_old")


def test_equal_rows_are_kept_apart_by_their_number(one):
    wide(one, COLUMNS)
    twin = f"(7, '{month(-1)}', '1.0')"

    def change():
        for table in BOTH:
            one.sql(f"DELETE FROM {table} WHERE ctid = (SELECT min(ctid) FROM {table} WHERE detail::text = '1.0')")
            one.sql(f"INSERT INTO {table} VALUES (8, '{month(-1)}', '2'), (8, '{month(-1)}', '2')")

    one.sql(*(f"INSERT INTO {t} VALUES (7, '{month(-1)}', '1.00'), {twin}, {twin}, {twin}" for t in BOTH))
    with once_before(one, SWAP, change):
        one.run(*SPLIT)
    assert_mirrored(one)


def test_a_writer_s_settings_do_not_change_its_rows(one):
    wide(one, f"{COLUMNS}, f float8, d date, i interval, b bytea, twice float8 GENERATED ALWAYS AS (f * 2) STORED")

    def change():
        with one.connect() as other:
            other.execute("SET extra_float_digits = -5; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard")
            other.execute("SET TimeZone = 'Asia/Kolkata'; SET search_path = ''")
            other.execute(
                r"UPDATE public.events SET f = 1/3::float8, d = '2020-02-03', i = '-1 day +2 hours', b = '\x00'"
            )
        one.sql("TRUNCATE mirror", "INSERT INTO mirror SELECT * FROM events")

    with once_before(one, SWAP, change):
        one.run(*SPLIT)
    assert_mirrored(one)
    assert [record["reason"] for record in one.history("prepare")].count("copies its rows") == 1


@pytest.mark.parametrize(
    "behind_its_back",
    [
        "TRUNCATE events, mirror",
        "ALTER TABLE events_old DISABLE TRIGGER USER; UPDATE events SET detail = '0'",
        "ALTER TABLE events_old DISABLE TRIGGER USER; UPDATE events SET detail = '0'; "
        "ALTER TABLE events_old ENABLE ALWAYS TRIGGER lifecycle_fence_copy",
        "DROP TRIGGER lifecycle_fence_copy ON events_old; UPDATE events SET detail = '0'",
        "ALTER TABLE events ADD more int DEFAULT 4; ALTER TABLE mirror ADD more int DEFAULT 4; "
        "UPDATE events SET detail = '0'",
    ],
    ids=["truncate", "disabled", "disabled-for-a-while", "dropped", "column"],
)
def test_a_change_that_the_log_cannot_have_seen_begins_the_copy_anew(one, behind_its_back):
    wide(one)
    with once_before(one, SWAP, lambda: one.sql(behind_its_back, "UPDATE mirror SET detail = '0'")):
        one.run(*SPLIT)
    assert_mirrored(one)
    assert not one.exists("events_old")


def test_a_write_in_replica_mode_is_logged(one):
    wide(one)
    changes = ["SET session_replication_role = replica", *(f"UPDATE {table} SET detail = '0'" for table in BOTH)]
    with once_before(one, SWAP, lambda: one.admin(*changes)):
        one.run(*SPLIT)
    assert_mirrored(one)


def test_a_crash_empties_the_log_and_so_the_copy_is_begun_anew(own_server):
    world, server = own_server, own_server.host.server
    wide(world)
    stopped_before(world, SWAP)
    world.sql(*(f"UPDATE {table} SET detail = '0'" for table in BOTH))
    world.connection.close()
    server.stop("immediate")
    server.start()
    world.sql(*(f"DELETE FROM {table} WHERE device_id = 3" for table in BOTH))
    world.run(*SPLIT)
    assert_mirrored(world)


@pytest.mark.parametrize("how", ["", "ON DELETE CASCADE", "ON UPDATE CASCADE ON DELETE CASCADE"])
def test_foreign_keys_are_kept_and_the_copy_stops_no_delete_of_what_they_refer_to(world, how):
    world.sql(
        "CREATE TABLE devices (device_id bigint PRIMARY KEY)", "INSERT INTO devices SELECT generate_series(0, 99)"
    )
    if world.citus:
        world.sql("SELECT create_reference_table('devices')")
    how = "ON DELETE CASCADE" if how and world.citus else how
    wide(world, f"{KEYED}, FOREIGN KEY (device_id) REFERENCES devices {how}")

    def retire(number, phase):
        for table in ("mirror", *([] if how else ["events"]), "devices"):
            world.sql(f"DELETE FROM {table} WHERE device_id = {number}" if number < 18 else "SELECT")

    with between_phases(world, retire):
        world.run(*SPLIT)
    assert_mirrored(world)
    assert [record["reason"] for record in world.history("prepare")].count("copies its rows") == 1
    with pytest.raises(Exception, match="foreign key"):
        world.sql(f"INSERT INTO events VALUES (500, '{month(-2)}')")


def test_a_foreign_key_to_the_table_is_refused_with_the_way_round(one):
    wide(one)
    one.sql(
        """CREATE TABLE alerts (device_id bigint, event_time timestamptz,
           FOREIGN KEY (device_id, event_time) REFERENCES events ON DELETE CASCADE)""",
        "INSERT INTO alerts SELECT device_id, event_time FROM events",
    )
    said = one.run(*SPLIT, code=1).text
    assert "DROP CONSTRAINT alerts_device_id_event_time_fkey" in said and "ON DELETE CASCADE;" in said
    assert (one.count("alerts"), one.partitions()) == (100, ["events_old"])


def test_the_application_s_triggers_fire_once_for_its_writes_and_never_for_ours(plain):
    wide(plain)
    plain.sql(
        "CREATE TABLE fired (name text)",
        """CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
           'BEGIN INSERT INTO fired VALUES (TG_NAME); RETURN NULL; END'""",
        "CREATE TRIGGER shared AFTER INSERT OR DELETE ON events FOR EACH ROW EXECUTE FUNCTION note()",
        "CREATE TRIGGER own AFTER INSERT OR DELETE ON events_old FOR EACH ROW EXECUTE FUNCTION note()",
    )
    with once_before(plain, SWAP, lambda: plain.sql(INSERT)):
        plain.run(*SPLIT)
    plain.sql(INSERT)
    assert plain.sql("SELECT name, count(*) FROM fired GROUP BY 1 ORDER BY 1") == [("own", 2), ("shared", 2)]


def test_what_the_partition_had_of_its_own_is_on_each_piece(plain):
    wide(plain)
    reader = plain.role("lifecycle_reader")
    plain.sql(
        "ALTER TABLE events_old ADD CHECK (device_id < 100), SET (fillfactor = 70), REPLICA IDENTITY FULL",
        "CREATE INDEX ON events_old USING gin (detail)",
        "GRANT SELECT ON events_old TO lifecycle_reader",
    )
    plain.run(*SPLIT)
    facts = f"SELECT relchecks, reloptions, relreplident FROM pg_class WHERE relname = '{named(-2)}'"
    assert plain.sql(facts) == [(1, ["fillfactor=70"], "f")]
    assert plain.exists(f"{named(-2)}_detail_idx")
    with plain.connect(reader) as connection:
        assert connection.execute(f"SELECT count(*) FROM {named(-2)}").fetchone() == (20,)


def test_a_view_of_the_partition_is_refused_before_anything_is_copied(one):
    wide(one)
    one.sql("CREATE VIEW recent AS SELECT * FROM events_old")
    assert "recent" in one.run(*SPLIT, code=1).text
    assert (one.count("recent"), leftovers(one)) == (100, [])


def test_row_security_hides_no_row_from_the_copy_and_shows_none_through_it(one):
    wide(one)
    reader = one.role("lifecycle_reader")
    one.sql(
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO lifecycle_reader",
        "GRANT SELECT ON events TO lifecycle_reader",
        "ALTER TABLE events ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY few ON events USING (device_id = 1)",
    )
    seen = []

    def peek():
        one.sql(INSERT)
        with one.connect(reader) as connection:
            for (name,) in one.sql(
                "SELECT relname FROM pg_class WHERE relname ~ '^lifecycle_' AND relkind IN ('r', 'p')"
            ):
                allowed = connection.execute(f"SELECT has_table_privilege('{name}', 'SELECT')").fetchone()[0]
                seen.append(allowed and connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0])

    with once_before(one, SWAP, peek):
        one.run(*SPLIT)
    assert seen and not any(seen) and one.count() == 101


def test_a_subscriber_through_the_root_notices_nothing(plain):
    wide(plain)
    plain.sql("CREATE PUBLICATION feed FOR TABLE events WITH (publish_via_partition_root = true)")
    if plain.version == 14:  # Its walsender remembers that a table was not published when it was first written to.
        assert "none of its later changes" in plain.run(*SPLIT, code=1).text
        return
    with subscriber(plain, f"CREATE TABLE events ({COLUMNS}, PRIMARY KEY (device_id, event_time))") as replica:
        with under_writes(plain):
            plain.run(*SPLIT)
        assert_replicated(plain, replica)


@pytest.mark.parametrize("what", ["TABLE events", "ALL TABLES WITH (publish_via_partition_root = true)"])
def test_other_publications_are_refused(one, what):
    wide(one)
    one.admin(f"CREATE PUBLICATION feed FOR {what}")
    assert " feed" in one.run(*SPLIT, code=1).text
    assert one.partitions() == ["events_old"]


def test_the_swap_waits_for_a_snapshot_that_would_find_the_copy_as_it_was(world):
    wide(world, retry_for="1 second", lock_timeout="200 ms")
    stopped_before(world, "begins to log")
    with old_snapshot(world) as reader:
        assert "older snapshot" in world.run(*SPLIT, code=1).text
        assert reader.execute("SELECT count(*) FROM events").fetchone() == (100,)
    world.run(*SPLIT)
    assert [record["reason"] for record in world.history("prepare")].count("copies its rows") == 1


@pytest.mark.parametrize("reason", [SWAP, "attaches its"])
def test_a_running_dump_restores_with_every_row_once(one, reason):
    one.sql("CREATE TABLE earlier ()")
    wide(one, retry_for="1 second", lock_timeout="200 ms")
    rows = contents(one)
    stopped_before(one, reason)
    with running_dump(one) as file:
        one.run(*SPLIT, code=None)
    with other_database(one) as restored:
        load(restored, file.read_bytes())
        assert contents(restored) == rows
    one.run(*SPLIT)


def test_a_restored_dump_of_an_unfinished_split_is_tidied_and_split(one):
    wide(one)
    lookup_table(one)
    stopped_before(one, SWAP)
    with other_database(one) as restored:
        load(restored, dump(one))
        restored.sql(*(f"DELETE FROM {table} WHERE device_id = 3" for table in BOTH))
        restored.run(*SPLIT)
        assert_mirrored(restored)
        assert leftovers(restored) == []
    one.run("split", "events", "--abort")


@pytest.mark.parametrize("reason", ["begins to log", "copies its rows", "catches up", SWAP])
def test_abort_leaves_the_table_as_it_was(world, reason):
    wide(world)
    if not world.citus:
        lookup_table(world)
    stopped_before(world, reason)
    assert "the copies are gone" in world.run("split", "events", "--abort").text
    assert (world.partitions(), leftovers(world)) == (["events_old"], [])
    assert world.value("SELECT count(*) FROM pg_proc WHERE proname ~ '^lifecycle_'") == 0
    assert_mirrored(world)


def test_a_run_leaves_a_recent_copy_and_says_so_and_removes_one_that_is_idle(one):
    wide(one)
    stopped_before(one, SWAP)
    one.run("run-now")
    assert "lifecycle split" in one.run("status", code=None).text and leftovers(one)
    one.sql("UPDATE lifecycle.copies SET touched_at = now() - interval '25 hours'")
    one.converge()
    assert leftovers(one) == []


def test_no_pattern_takes_a_copy_for_a_table(one):
    wide(one)
    stopped_before(one, SWAP)
    one.policy({"retain": "forever"}, {"table": "*"})
    one.run("run-now", "--yes")
    assert [table["table"] for table in one.run("status", "--format", "json").json] == ["public.events"]
    assert "lifecycle_copy" not in one.run("init").out
    one.run(*SPLIT)
    assert_mirrored(one)


def test_a_copy_does_not_outlive_the_rows_that_expire(one):
    wide(one, upper=month(-3), months=0, retain="12 months")
    one.insert(month(-6), 5), one.insert(month(-5), 5)
    stopped_before(one, SWAP)
    one.policy(retain="1 month")
    assert attention(one)
    one.run("run-now", "--yes")
    assert leftovers(one) == [] and not one.exists("events_old")


def test_any_run_finishes_a_split_that_was_killed_after_its_swap(world):
    wide(world, retain="2 months")
    stopped_before(world, "drops the log")
    with world.unwatched():
        world.converge("--yes")
    assert world.count() == 60 and named(-2) in world.partitions()


def test_writes_go_on_when_the_schema_is_renamed_meanwhile(one):
    wide(one)
    stopped_before(one, SWAP)
    one.admin("ALTER SCHEMA public RENAME TO elsewhere", "DELETE FROM elsewhere.events WHERE device_id = 3")
    one.admin("ALTER SCHEMA elsewhere RENAME TO public", "DELETE FROM mirror WHERE device_id = 3")
    one.run(*SPLIT)
    assert_mirrored(one)
