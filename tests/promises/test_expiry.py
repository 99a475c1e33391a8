"""Expiry while others write to, read or change the partition that is leaving."""

import time
from contextlib import ExitStack
from threading import Thread, Timer

import pytest
from psycopg.conninfo import make_conninfo

from scheduler.db.connection import Database
from scheduler.db.watchdog import Watchdog
from scheduler.engine import details
from tests.promises.support import (
    PATIENT,
    dump,
    finished,
    hook,
    interrupt_detach,
    load,
    old_snapshot,
    other_database,
    overlapping_readers,
    record_of,
)
from tests.promises.test_crashes import pgbouncer
from tests.servers import OWNER
from tests.world import COLUMNS, eventually, month, named

OLD, LEAF = named(-3), "old_leaf"


def is_waiting(world):
    return world.value(
        """SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
           WHERE NOT granted AND application_name = 'lifecycle' AND datname = current_database()"""
    )


@pytest.mark.parametrize("grace", [None, "1 second"])
def test_a_write_straight_to_a_subpartition_is_archived_before_the_drop(plain, grace):
    plain.table(range(-2, 2), rows=4)
    plain.sql(
        f"""CREATE TABLE {OLD} PARTITION OF events FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')
            PARTITION BY LIST (device_id)""",
        f"CREATE TABLE {LEAF} PARTITION OF {OLD} FOR VALUES IN (9)",
    )
    plain.policy(archive="kept", grace=grace, **PATIENT)
    if grace:
        plain.run("run-now")
        time.sleep(1.1)
    write = f"INSERT INTO {LEAF} VALUES (9, '{month(-3)}')"
    with plain.connect() as application:
        application.execute(write)  # From now on this connection locks nothing above the subpartition.
        application.execute(f"BEGIN; {write}")
        process = plain.spawn("run-now")
        eventually(lambda: is_waiting(plain))
        application.execute("COMMIT")
    assert (finished(process).code, plain.exists(OLD)) == (0, False)
    plain.run("restore", "events", OLD)
    assert (plain.count(OLD), record_of(plain, "drop", OLD)["rows"]) == (2, 2)


def test_finishing_a_detach_holds_up_no_report_that_still_sees_the_partition(plain):
    plain.table(range(-3, 2), rows=4)
    plain.policy(retry_for="3 seconds")
    with old_snapshot(plain) as report:
        interrupt_detach(plain, OLD)
        process = plain.spawn("run-now")
        sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
        eventually(lambda: is_waiting(plain) or plain.value(sleeping))
        report.execute("SET LOCAL lock_timeout = '750ms'")
        assert report.execute("SELECT count(*) FROM events").fetchone() == (20,)
    assert (finished(process).code, plain.exists(OLD)) == (0, False)


def test_finishing_a_detach_does_not_queue_for_long_on_the_partition(plain):
    plain.table(range(-3, 2), rows=4)
    plain.policy(retry_for="2 seconds", retain="12 months")
    interrupt_detach(plain, OLD)
    with plain.traffic(f"SELECT count(*) FROM {OLD}"), plain.holding(f"SELECT FROM {OLD}"):
        plain.run("run-now", code=1)
    assert "detached 1" in plain.run("run-now", code=1).out
    assert (OLD in plain.partitions(), plain.count(OLD)) == (False, 4)


def test_a_graced_table_is_checked_by_its_key_after_a_dump_has_renumbered_the_columns(one):
    columns = "gone int, device_id bigint, seen timestamptz, event_time timestamptz, detail jsonb"
    one.table(range(-3, 2), rows=4, columns=columns)
    one.sql("ALTER TABLE events DROP gone")
    one.policy(grace="1 second")
    one.run("run-now")
    one.sql(f"UPDATE {OLD} SET seen = event_time", f"INSERT INTO {OLD} VALUES (9, '{month(-3)}', now())")
    time.sleep(1.1)
    with other_database(one) as copy:
        load(copy, dump(one))
        assert "other periods" in copy.run("run-now", "--yes", code=1).text
        assert copy.count(OLD) == 5


def test_a_table_in_its_grace_is_restored_after_a_dump_has_renumbered_the_columns(one):
    one.table(range(-4, 2), rows=4, columns=f"gone int, {COLUMNS}")
    one.sql("ALTER TABLE events DROP gone")
    one.policy(grace="1 day", retain="3 months")
    one.run("run-now")
    with other_database(one) as copy:
        load(copy, dump(one))
        copy.policy(grace="1 day")
        copy.run("run-now", "--yes")
        copy.run("restore", "events", named(-4))
        assert copy.count(f"events WHERE event_time < '{month(-3)}'") == 4


def test_a_concurrent_detach_whose_connection_is_slow_to_open_is_watched_and_recorded(one, monkeypatch):
    one.table(range(-3, 2), rows=4)
    one.policy()
    another = Database.another
    monkeypatch.setattr(Database, "another", lambda self, **how: time.sleep(3.5) or another(self, **how))
    with overlapping_readers(one):
        one.run("run-now", code=None)
    assert (one.exists(OLD), [record["action"] for record in one.history()]) == (False, ["detach", "drop"])


def test_a_partition_that_cannot_be_dropped_is_not_detached_concurrently_for_its_drop(one):
    one.table(range(-3, 2), rows=4)
    one.policy()
    one.sql(f"CREATE VIEW dependent AS TABLE {OLD}")
    with overlapping_readers(one):
        assert "dependent" in one.run("run-now", code=1).out
    assert OLD in one.partitions()


def test_a_partition_renamed_after_its_archive_is_restored_by_the_name_that_was_dropped(one):
    one.table(range(-3, 2), rows=4)
    one.policy(archive="kept")
    with one.holding("LOCK ONLY events IN ACCESS SHARE MODE") as application:
        process = one.spawn("run-now")
        eventually(lambda: '"archive"' in process.log.read_text())
        application.execute(f"ALTER TABLE {OLD} RENAME TO renamed; COMMIT")
    assert (finished(process).code, one.exists("renamed")) == (0, False)
    one.run("restore", "events", "renamed")
    assert one.count("renamed") == 4


def test_a_partition_that_someone_detaches_just_ahead_of_a_concurrent_detach_is_kept(one):
    one.table(range(-3, 2), rows=4)
    one.policy(lock_timeout="100 ms")
    alone, readers = Database.alone, ExitStack()

    def commit_when_waited_for():
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline and not is_waiting(one):
            pass
        owner.execute("COMMIT")

    def overtaken(self, seconds):
        monkeypatch.undo()
        readers.close()
        owner.execute(f"BEGIN; ALTER TABLE events DETACH PARTITION {OLD}")
        committing.start()
        return alone(self, seconds)

    committing = Thread(target=commit_when_waited_for)
    with one.connect() as owner, readers, one.unwatched(), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Database, "alone", overtaken)
        readers.enter_context(overlapping_readers(one))
        one.run("run-now", code=None)
        committing.join()
    assert (one.exists(OLD), one.history("detach")) == (True, [])


@pytest.mark.parametrize("killed", [False, True])
def test_a_partition_that_someone_detaches_as_our_concurrent_detach_begins_is_kept(one, killed):
    one.table(range(-3, 2), rows=4)
    one.policy()
    ours = "current_query() LIKE '/* lifecycle */%'"
    until_detached = "WHILE NOT pg_try_advisory_xact_lock(1) LOOP PERFORM pg_sleep(0.01); END LOOP"
    with one.connect() as owner, hook(one, ours, until_detached, event="ddl_command_start") as probe:
        owner.execute("SELECT pg_advisory_lock(1)")
        with overlapping_readers(one):
            process = one.spawn("run-now")
            eventually(lambda: probe.began)
        if killed:
            process.kill()
        owner.execute(f"SET lock_timeout = '5s'; ALTER TABLE events DETACH PARTITION {OLD}")
        owner.execute("SELECT pg_advisory_unlock(1)")
        process.wait(60)
        eventually(lambda: not one.lifecycle_connections())
    one.run("run-now", code=None)
    assert (one.count(OLD), one.history("detach")) == (4, [])


def test_a_concurrent_detach_that_someone_else_began_is_not_recorded_as_ours(one):
    one.table(range(-3, 2), rows=4)
    one.policy()
    alone, readers, threads = Database.alone, ExitStack(), []

    def overtaken(self, seconds):
        monkeypatch.undo()
        readers.close()
        reader.execute("BEGIN; SELECT FROM events")
        threads.append(Thread(target=owner.execute, args=[f"ALTER TABLE events DETACH PARTITION {OLD} CONCURRENTLY"]))
        threads.append(Thread(target=reader.execute, args=["SELECT pg_sleep(1); COMMIT"]))
        threads[0].start()
        eventually(lambda: one.count("pg_inherits WHERE inhdetachpending"))
        threads[1].start()
        return alone(self, seconds)

    with one.connect() as owner, one.connect() as reader, readers, one.unwatched():
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(Database, "alone", overtaken)
            readers.enter_context(overlapping_readers(one))
            one.run("run-now", code=None)
        for thread in threads:
            thread.join()
    assert threads and not [record for record in one.history("detach") if "CONCURRENTLY" in record["sql"]]


def test_no_concurrent_detach_begins_where_the_login_sets_its_role(one):
    """The owner could not see the login's statement in pg_stat_activity."""
    one.table(range(-3, 2))
    one.policy()
    dsn = one.role("lifecycle_login")
    one.admin(f"GRANT {OWNER} TO lifecycle_login")
    assert "CONCURRENTLY" in one.run("plan", "--sql", dsn=dsn).out
    assert "CONCURRENTLY" not in one.run("plan", "--sql", dsn=make_conninfo(dsn, options=f"-c role={OWNER}")).out


def test_a_concurrent_detach_that_succeeds_as_the_run_is_stopped_is_recorded(one):
    one.table(range(-3, 2), rows=4)
    one.policy()
    alone, cut, readers = Database.alone, Watchdog._cut, ExitStack()

    def stopped_meanwhile(self, seconds):
        def late(watchdog):
            if "DETACH" in one.value(
                f"SELECT left(query, 80) FROM pg_stat_activity WHERE pid = {watchdog._connection.info.backend_pid}"
            ):
                time.sleep(0.5)  # Any other connection has been cut by now.
                report.execute("COMMIT")
                time.sleep(0.2)
            cut(watchdog)

        readers.close()
        report.execute("BEGIN; SELECT FROM events")
        monkeypatch.setattr(Watchdog, "_cut", late)
        Timer(1, self.stop.set).start()
        return alone(self, seconds)

    with one.connect() as report, readers, one.unwatched(), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Database, "alone", stopped_meanwhile)
        readers.enter_context(overlapping_readers(one))
        one.run("run-now", code=1)
    one.converge()
    assert (one.exists(OLD), one.history("vanish"), len(one.history("detach"))) == (False, [], 1)


def test_a_table_that_is_renamed_while_it_is_read_is_not_said_to_have_nothing_to_do(one, monkeypatch):
    one.table(range(-3, 0), rows=2)
    one.policy(table="events*")
    read = details.read

    def renamed_first(*arguments):
        monkeypatch.setattr(details, "read", read)
        one.sql("ALTER TABLE events RENAME TO events_eu")
        return read(*arguments)

    monkeypatch.setattr(details, "read", renamed_first)
    with one.unwatched():
        assert "renamed or dropped while it was read" in one.run("run-now", code=1).out


def test_no_concurrent_detach_begins_behind_a_pooler(one):
    """The statement could wait in the pooler until its watcher had given up."""
    one.table(range(-3, 2))
    one.policy()
    with pgbouncer(one) as dsn:
        assert "CONCURRENTLY" not in one.run("plan", "--sql", dsn=dsn).out


def test_a_concurrent_detach_that_is_sent_after_its_watcher_gave_up_does_not_run(one, monkeypatch):
    one.table(range(-3, 2), rows=4)
    one.policy(retry_for="8 seconds")
    send, readers = Database.send, ExitStack()

    def frozen_first(self, statements, *more, **named):
        if statements[0].startswith("/* lifecycle */"):
            monkeypatch.undo()
            readers.close()
            assert finished(one.spawn("hold", "add", "events", "--reason", "meanwhile")).code == 0
        return send(self, statements, *more, **named)

    monkeypatch.setattr(Database, "send", frozen_first)
    with readers, one.unwatched():
        readers.enter_context(overlapping_readers(one))
        one.run("run-now", code=None)
    assert (one.count(), [record["action"] for record in one.history()]) == (20, ["hold"])
