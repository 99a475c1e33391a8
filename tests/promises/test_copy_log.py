"""A copy stays exact through triggers, cascades and changes to types, and on every kind of Citus table."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.errors import SerializationFailure

from tests.actions.copying import (
    KEYED,
    SPLIT,
    assert_mirrored,
    between_phases,
    in_turn,
    once_before,
    stopped_before,
    under_writes,
    wide,
)
from tests.promises.support import PATIENT, contents, leftovers
from tests.world import COLUMNS, eventually, month, named

SWAP = "is wider than"
BOTH = ("events", "mirror")


def referring(world, how, columns=KEYED, **more):
    world.sql(
        "CREATE TABLE devices (device_id bigint PRIMARY KEY)", "INSERT INTO devices SELECT generate_series(0, 99)"
    )
    wide(world, f"{columns}, FOREIGN KEY (device_id) REFERENCES devices {how}", **more)


def copied(world):
    return [record["reason"] for record in world.history("prepare")].count("copies its rows")


@pytest.mark.parametrize("columns", [COLUMNS, KEYED], ids=["keyless", "keyed"])
def test_a_trigger_that_updates_its_own_row_is_logged_out_of_order(one, columns):
    referring(one, "ON DELETE CASCADE", columns)
    one.sql(
        """CREATE FUNCTION enrich() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           UPDATE public.events SET detail = '1' WHERE device_id = NEW.device_id AND event_time = NEW.event_time;
           RETURN NULL; END $$""",
        "CREATE TRIGGER enrich AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION enrich()",
    )

    def insert(number, phase):
        at = f"'{month(-1)}'::timestamptz + interval '{number} s'"
        one.sql(f"INSERT INTO events VALUES (77, {at})", f"INSERT INTO mirror VALUES (77, {at}, '1')")

    with between_phases(one, insert):
        one.run(*SPLIT)
    assert_mirrored(one)
    assert copied(one) == 1


@pytest.mark.parametrize("how", ["ON UPDATE CASCADE ON DELETE CASCADE", "ON UPDATE SET NULL ON DELETE SET NULL"])
def test_cascades_change_the_copy_too_and_that_is_logged(plain, how):
    referring(plain, how, COLUMNS.replace("bigint NOT NULL", "bigint"))
    plain.sql(f"ALTER TABLE mirror ADD FOREIGN KEY (device_id) REFERENCES devices {how}")

    def cascade(number, phase):
        plain.sql(
            f"UPDATE events SET detail = detail WHERE device_id = {number + 1}",
            f"UPDATE devices SET device_id = device_id + 100 WHERE device_id = {number}",
            f"DELETE FROM devices WHERE device_id = {number + 99} AND device_id % 2 = 0",
        )

    with between_phases(plain, cascade):
        plain.run(*SPLIT)
    assert_mirrored(plain)
    assert copied(plain) == 1


def test_rows_that_come_change_and_go_at_full_speed(plain):
    referring(plain, "ON DELETE CASCADE", months=8)
    churn = (
        "INSERT INTO events SELECT {0}, now() + n * interval '1 us' FROM generate_series(1, 10) n",
        "UPDATE events SET detail = NULL WHERE device_id = {0}",
        "DELETE FROM events WHERE device_id = {0}",
    )
    with (
        plain.traffic(*(one.format(71) for one in churn), lock_timeout="20s"),
        plain.traffic(*(one.format(72) for one in churn), lock_timeout="20s"),
    ):
        plain.run(*SPLIT)
    assert_mirrored(plain)


def test_a_transaction_that_has_deleted_rows_may_go_on_to_delete_what_they_referred_to(one):
    referring(one, "", retry_for="1 second", lock_timeout="200 ms")
    stopped_before(one, "writes to the copy at once")
    with one.holding("DELETE FROM events WHERE device_id = 3") as application:
        one.run(*SPLIT, code=1)
        application.execute("DELETE FROM devices WHERE device_id = 3")
    one.run(*SPLIT)
    assert_mirrored(one)


def test_a_row_that_a_trigger_keeps_from_a_cascade_is_not_lost_with_the_copy_s(one):
    referring(one, "ON DELETE CASCADE", retry_for="1 second")
    one.sql(
        "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
        "CREATE TRIGGER keep BEFORE DELETE ON events FOR EACH ROW EXECUTE FUNCTION keep()",
    )
    with once_before(one, SWAP, lambda: one.sql("DELETE FROM devices WHERE device_id = 3")):
        one.run(*SPLIT, code=1)
    assert_mirrored(one)
    one.run("split", "events", "--abort")


def test_equal_rows_of_which_one_is_deleted_in_each_stage(one):
    referring(one, "ON DELETE CASCADE", COLUMNS)
    one.sql(f"INSERT INTO events SELECT 77, '{month(-1)}' FROM generate_series(1, 4)")

    def delete():
        one.sql("DELETE FROM events_old WHERE ctid = (SELECT min(ctid) FROM events_old WHERE device_id = 77)")

    with in_turn(one, ("at once", delete), ("catches up", delete), (SWAP, delete)):
        one.run(*SPLIT)
    assert one.count("events WHERE device_id = 77") == 1


@pytest.mark.parametrize("column", ["mood DEFAULT 'a'", "mood[] DEFAULT '{a}'"])
def test_the_values_of_an_enum_are_renamed_meanwhile(plain, column):
    plain.sql("CREATE TYPE mood AS ENUM ('a', 'b')")
    wide(plain, f"{KEYED}, m {column}")

    def rename():
        plain.sql(
            f"INSERT INTO events VALUES (77, '{month(-1)}')", "INSERT INTO mirror TABLE events EXCEPT TABLE mirror"
        )
        plain.sql("ALTER TYPE mood RENAME VALUE 'a' TO 'was_a'", "ALTER TYPE mood RENAME VALUE 'b' TO 'a'")

    with once_before(plain, SWAP, rename):
        plain.run(*SPLIT)
    assert_mirrored(plain)


@pytest.mark.parametrize(
    ("own", "named_as"),
    [
        ("ALTER TABLE events_old ADD CONSTRAINT few CHECK (device_id < 3) NOT VALID", "few as NOT VALID"),
        ("ALTER TABLE events_old DISABLE TRIGGER same", "the trigger same"),
        ("ALTER TABLE events_old FORCE ROW LEVEL SECURITY; CREATE POLICY few ON events_old USING (true)", "policy few"),
    ],
)
def test_what_a_copy_would_not_have_is_refused_beforehand(one, own, named_as):
    wide(one)
    one.sql(
        "CREATE TRIGGER same BEFORE UPDATE ON events FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()"
    )
    one.sql(own)
    assert named_as in one.run(*SPLIT, code=1).text and leftovers(one) == []


def test_the_plan_says_which_keys_will_hold_only_within_a_period(one):
    wide(one, f"{COLUMNS}, seats int4range")
    one.sql("ALTER TABLE events_old ADD CONSTRAINT apart EXCLUDE USING gist (seats WITH &&)")
    assert "apart then holds only within each period" in one.run("split", "events").text


@pytest.mark.parametrize(
    "call", ["citus_add_local_table_to_metadata('events')", "create_distributed_table('events', NULL)"]
)
def test_a_citus_table_with_one_shard(citus, call):
    citus.sql(f"CREATE TABLE events ({KEYED}) PARTITION BY RANGE (event_time)")
    citus.partition("events_old", month(-2), month(1))
    citus.sql(f"SELECT {call}")
    citus.insert(month(-2), 20)
    citus.sql("CREATE TABLE mirror AS TABLE events")
    citus.policy(retain="forever", **PATIENT)
    with under_writes(citus, oldest=-2):
        citus.run(*SPLIT)
    assert_mirrored(citus)
    assert named(-1) in citus.partitions()


def test_a_shard_that_moves_meanwhile_begins_the_copy_anew(citus):
    wide(citus, months=2)
    stopped_before(citus, SWAP)
    citus.admin(
        """SELECT citus_move_shard_placement(shardid, s.nodename, s.nodeport, n.nodename, n.nodeport, 'block_writes')
           FROM (SELECT * FROM citus_shards WHERE table_name = 'events'::regclass LIMIT 1) s, pg_dist_node n
           WHERE n.groupid > 0 AND (n.nodename, n.nodeport) <> (s.nodename, s.nodeport)"""
    )
    citus.sql(*(f"UPDATE {table} SET detail = '0'" for table in BOTH))
    citus.run(*SPLIT)
    citus.admin("CALL citus_cleanup_orphaned_resources()")
    assert_mirrored(citus)


def test_in_the_end_a_row_reaches_the_copy_in_its_own_transaction(plain):
    """So a snapshot that is taken while it queues behind the swap sees it there."""
    referring(plain, "")
    stopped_before(plain, SWAP)
    copy = plain.value("SELECT 'lifecycle_copy_' || 'events_old'::regclass::oid")
    for table in BOTH:
        plain.sql(
            f"INSERT INTO {table} VALUES (77, '{month(-1)}')", f"UPDATE {table} SET detail = '1' WHERE device_id = 3"
        )
    assert contents(plain, copy) == contents(plain)
    plain.run(*SPLIT)
    assert_mirrored(plain)


@pytest.mark.parametrize("timing", ["", "DEFERRABLE"])
def test_one_statement_may_delete_rows_and_what_they_refer_to(plain, timing):
    referring(plain, timing)
    plain.sql("ALTER TABLE events_old ADD CONSTRAINT own FOREIGN KEY (device_id) REFERENCES devices MATCH FULL")
    stopped_before(plain, SWAP)
    piece = f"'{named(-1)}'::regclass"
    plain.sql("WITH gone AS (DELETE FROM events WHERE device_id = 3) DELETE FROM devices WHERE device_id = 3")
    plain.run(*SPLIT)
    keys = f"SELECT conname = 'own', condeferrable, condeferred FROM pg_constraint WHERE conrelid = {piece}"
    assert plain.sql(f"{keys} AND contype = 'f' ORDER BY 1") == [(False, bool(timing), False), (True, False, False)]


def test_truncated_rows_do_not_linger_in_the_copy(one):
    referring(one, "")
    stopped_before(one, SWAP)
    one.sql("TRUNCATE events", "DELETE FROM devices")
    one.run("run-now")
    assert leftovers(one) == []


def _waits_for(world, application, what):
    statement = f"SELECT 1 FROM pg_stat_activity WHERE application_name = '{application}' AND {what}"
    eventually(lambda: world.admin(statement))


def test_a_serializable_transaction_that_queues_behind_the_swap_commits_no_write_skew(one):
    wide(one, lock_timeout="30 seconds")
    stopped_before(one, SWAP)
    book = "INSERT INTO events SELECT 77, '{}' WHERE NOT EXISTS (SELECT FROM events WHERE device_id = 77)"
    reading, begin = "BEGIN; LOCK events IN ACCESS SHARE MODE", "BEGIN ISOLATION LEVEL SERIALIZABLE"
    with one.connect() as first, one.connect(application_name="second") as second, ThreadPoolExecutor(1) as pool:
        # The swap watches twice for the table to be free. Whoever comes during the second time, it queues behind.
        with one.connect() as early, one.connect() as late:
            early.execute(reading)
            process = one.spawn(*SPLIT)
            _waits_for(one, "lifecycle", "wait_event = 'PgSleep'")
            late.execute(reading)
            early.execute("COMMIT")
            _waits_for(one, "lifecycle", "wait_event = 'PgSleep' AND backend_xid IS NOT NULL")
            time.sleep(0.5)
            first.execute(f"{begin}; LOCK events IN ROW EXCLUSIVE MODE")
        _waits_for(one, "lifecycle", "wait_event_type = 'Lock'")
        first.execute(book.format(month(-2)))
        booking = pool.submit(second.execute, f"{begin}; {book.format(month(-1))}; COMMIT")
        _waits_for(one, "second", "wait_event_type = 'Lock'")
        first.execute("COMMIT")
        assert isinstance(booking.exception(), SerializationFailure)
    assert (process.wait(60), one.count("events WHERE device_id = 77")) == (0, 1)


@pytest.mark.parametrize(("stop", "command"), [("attaches its", SPLIT), (SWAP, ("split", "events", "--abort"))])
def test_no_phase_waits_long_enough_to_deadlock_a_writer(one, stop, command):
    referring(one, "")
    stopped_before(one, stop)
    waits = []

    def note(number, phase):
        if any(lock.relation.name.name == "devices" for lock in phase.locks):
            waits.append(phase.lock_wait)

    with between_phases(one, note):
        one.run(*command)
    assert waits and max(waits) < 0.5


def test_a_writer_that_has_read_what_the_table_refers_to_is_not_aborted(one):
    referring(one, "")
    stopped_before(one, "joins the foreign keys")
    work = ("BEGIN", "SELECT FROM devices, pg_sleep(0.1) LIMIT 1", "DELETE FROM devices WHERE false", "COMMIT")
    with one.traffic(*work, pause=0):
        one.run(*SPLIT)
    assert_mirrored(one)
