"""Nobody waits over `max_pause`, because the server ends the step. Hooks make steps slow; nothing is timed."""

import signal
import socket
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from select import select
from tempfile import TemporaryDirectory
from threading import Event, Thread

import pytest
from psycopg.conninfo import make_conninfo

from tests.actions.copying import between_phases
from tests.promises.support import (
    KEYED,
    blocks_writers_of,
    contents,
    end_grace,
    finished,
    hook,
    leftovers,
    lookup_table,
    overlapping_readers,
    record_of,
    run_after,
    server_of,
    slowed,
)
from tests.world import COLUMNS, INSERT, eventually, month, named, names

OLD = named(-3)
BRIEFLY = {"retry_for": "300 ms"}
PINS = f"CREATE TABLE pins ({COLUMNS}, FOREIGN KEY (device_id, event_time) REFERENCES events)"


def drop(world):
    world.table(range(-3, 2), rows=2)
    return ["run-now"], "events"


def drop_with_a_referrer(world):
    world.table(range(-3, 2), rows=2, columns=KEYED)
    world.sql(PINS, "CREATE INDEX ON pins (device_id, event_time)")
    return ["run-now"], "pins"


def create_beside_a_lookup_table(world):
    world.table([0], rows=2)
    lookup_table(world)
    return ["run-now"], "devices"


def move_with_a_lookup_table(world):
    world.table([1], default=True)
    world.insert(month(), 2)
    lookup_table(world)
    return ["run-now"], "devices"


def rescue(world):
    world.table([0, 1], default=True)
    world.insert(month(-5), 2)
    return ["rescue", "events"], "events_default"


def restore(world):
    world.table(range(-3, 2), rows=2, default=True)
    world.policy(archive="kept")
    world.converge()
    return ["restore", "events", OLD], "events_default"


@pytest.mark.parametrize(
    "prepare", [drop, drop_with_a_referrer, create_beside_a_lookup_table, move_with_a_lookup_table, rescue, restore]
)
def test_the_server_ends_a_slow_step_and_yes_lets_it_through(one, prepare):
    command, locked = prepare(one)
    one.policy(**BRIEFLY, archive="kept" if prepare is restore else None)
    partitions, rows = one.partitions(), contents(one)
    with slowed(one, blocks_writers_of(locked), 0.4) as probe:
        outcome = one.run(*command, code=1)
        assert probe.was_cut_short
        assert (one.partitions(), contents(one), leftovers(one)) == (partitions, rows, [])
        assert "max_pause" in outcome.text
        assert "--yes" in outcome.text
        one.run(*command, "--yes")
        assert probe.ended
    assert len(set(one.partitions()) ^ set(partitions)) == 1


def test_the_server_ends_a_slow_swap(one):
    """The phases before it block only writers, and are not slowed."""
    one.table([0, 1])
    one.partition("wide", month(-2), month(0))
    one.insert(month(-1), 2)
    one.policy(**BRIEFLY)
    swapping = f"{blocks_writers_of('events')} AND to_regclass('public.wide') IS NULL"
    with slowed(one, swapping, 0.4) as probe:
        assert "max_pause" in one.run("split", "events", "--yes", code=1).text
        assert probe.was_cut_short
    one.policy(max_pause="10 seconds")
    one.run("split", "events", "--yes")
    assert (one.partitions(), one.count()) == (names(range(-2, 2)), 2)


@pytest.mark.parametrize("policy", [{"max_pause": "2 seconds"}, {"lock_timeout": "1 second"}], ids=str)
def test_a_policy_can_allow_a_longer_pause(one, policy):
    drop(one)
    one.policy(**policy)
    with slowed(one, blocks_writers_of("events"), 0.4) as probe:
        one.converge()
        assert (probe.began, probe.ended) == (1, 1)
    assert not one.exists(OLD)


def test_the_limit_is_for_the_whole_transaction_and_not_for_each_statement(one):
    one.table(range(-5, 2))
    one.sql("CREATE TABLE pauses (transaction xid8 DEFAULT pg_current_xact_id())")
    one.excuse("changes")  # The hook writes to that table.
    one.policy(max_pause="500 ms")
    pause = "INSERT INTO public.pauses DEFAULT VALUES; PERFORM pg_sleep(0.3)"
    with hook(one, "tg_tag = 'DROP TABLE' AND " + blocks_writers_of("events"), pause, once=False):
        one.converge()
    assert one.partitions() == names(range(-2, 2))
    assert one.sql("SELECT DISTINCT count(*) FROM pauses GROUP BY transaction") == [(1,)]


def test_the_limit_holds_while_the_process_is_frozen(one):
    drop(one)
    one.policy(max_pause="700 ms")
    with slowed(one, blocks_writers_of("events"), 30) as probe:
        process = one.spawn("run-now")
        eventually(lambda: probe.began or process.poll() is not None)
        process.send_signal(signal.SIGSTOP)
        one.sql("SET lock_timeout = '5s'", INSERT)
        assert probe.was_cut_short
    assert one.count(OLD) == 2


def test_a_period_that_inserts_need_now_may_take_a_second(one):
    one.table([-1, 1])
    lookup_table(one)
    one.policy(**BRIEFLY)
    with slowed(one, blocks_writers_of("devices"), 3) as probe:
        one.run("run-now", code=1)
        assert probe.was_cut_short
    with slowed(one, blocks_writers_of("devices"), 0.3):
        one.converge()
    assert record_of(one, "create", named(0))["detail"]["max_pause_ms"] == 1000


def test_the_current_period_is_created_beside_a_lookup_table_that_is_never_free(one):
    one.table([-1, 1])
    lookup_table(one)
    one.policy(retry_for="2 seconds")
    write = "WITH changed AS (UPDATE devices SET seen = 1 WHERE device_id = {}) SELECT pg_sleep({})"
    with one.traffic(write.format(1, 0.2), pause=0), one.traffic(write.format(2, 0.23), pause=0):
        one.run("run-now")
    assert one.partitions() == names([-1, 0, 1])


def test_rows_that_arrive_after_planning_do_not_stretch_the_pause(one):
    one.table([-1, 1], default=True)
    one.insert(month(), 2)
    one.sql(
        f"""CREATE FUNCTION dawdle() RETURNS boolean LANGUAGE sql AS $$
            SELECT count(pg_sleep(0.01)) >= 0
            WHERE current_setting('application_name') = 'lifecycle' AND {blocks_writers_of("events_default")} $$""",
        "ALTER TABLE events ADD CONSTRAINT slow CHECK (public.dawdle())",
    )
    load = "INSERT INTO events SELECT n, now() FROM generate_series(1, 400) n"
    with one.traffic("SELECT count(*) FROM events_default", pause=0.02):
        outcome = run_after(one, "meanwhile", load, retry_for="2 seconds")
    assert (outcome.code, "max_pause" in outcome.text, one.count("events_default")) == (1, True, 402)
    one.sql("ALTER TABLE events DROP CONSTRAINT slow")
    one.converge("--yes")
    assert record_of(one, "create", named(0))["detail"]["rows_moved"] == one.count(named(0)) == 402


def test_a_concurrent_detach_holds_no_referrer_for_long(one):
    drop_with_a_referrer(one)
    one.policy(retry_for="2 seconds")
    pin = f"INSERT INTO pins VALUES (0, '{month()}')"
    with slowed(one, blocks_writers_of("pins"), 3) as probe, overlapping_readers(one), one.traffic(pin, pause=0.02):
        one.run("run-now", code=1)
        assert probe.ended == 0
    assert one.count(OLD) == 2
    one.converge()
    assert not one.exists(OLD)


def test_restore_does_not_stall_the_lookup_table_while_it_fills_a_new_column(one):
    one.table(range(-3, 2))
    one.insert(month(-3), 5)
    lookup_table(one)
    one.policy(grace="1 day", **BRIEFLY)
    one.converge()
    token = "CREATE OR REPLACE FUNCTION token() RETURNS int LANGUAGE sql AS 'SELECT 7 FROM pg_sleep({})'"
    one.sql(token.format(0.5), "ALTER TABLE events ADD token int DEFAULT public.token()")
    with one.traffic("DELETE FROM devices WHERE device_id = (SELECT max(device_id) FROM devices)", pause=0.05):
        outcome = one.run("restore", "events", OLD, code=None)
    if outcome.code:
        assert "max_pause" in outcome.text
        one.sql(token.format(0))
        one.run("restore", "events", OLD, "--yes")
    assert one.sql("SELECT token FROM events") == [(7,)] * 5


@contextmanager
def stalling_relay(world, words):
    """Passes on one client's traffic until it sends `words`, and then nothing more. Yields its DSN and that event."""
    name, stalled, stop = ".s.PGSQL.5432", Event(), Event()
    target = str(server_of(world).folder / name)

    def relay(listener):
        peers, clients = {}, set()
        while not stop.is_set() and not stalled.is_set():
            for source in select([listener, *peers], [], [], 0.05)[0]:
                if source is listener:
                    client, server = listener.accept()[0], socket.socket(socket.AF_UNIX)
                    server.connect(target)
                    peers |= {client: server, server: client}
                    clients.add(client)
                elif source in peers:
                    with suppress(ConnectionError):
                        data = source.recv(1 << 20)
                        if source in clients and words in data:
                            data = data.partition(words)[0]
                            stalled.set()
                        elif not data:
                            peers.pop(peers[source]).close()
                            peers.pop(source).close()
                            continue
                        peers[source].sendall(data)
        stop.wait()
        for end in peers:
            end.close()

    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(Path(folder, name)))
        listener.listen()
        thread = Thread(target=relay, args=[listener])
        thread.start()
        try:
            yield make_conninfo(world.dsn, host=folder), stalled
        finally:
            stop.set()
            thread.join()


def test_a_network_that_stalls_in_mid_step_holds_no_lock(one):
    drop(one)
    one.policy()
    with stalling_relay(one, b"DROP TABLE") as (dsn, stalled):
        process = one.spawn("run-now", dsn=dsn)
        assert stalled.wait(30)
        time.sleep(0.3)  # For the server to run whatever has reached it.
        one.sql("SET lock_timeout = '1s'", INSERT)
        process.kill()
    assert (one.count(OLD), one.history("drop")) == (2, [])


def test_an_absent_synchronous_standby_holds_no_lock(own_server):
    world = own_server
    drop(world)
    world.policy()
    world.run("run-now", "--only", "create")
    world.admin("ALTER SYSTEM SET synchronous_standby_names = 'absent'", "SELECT pg_reload_conf()")
    eventually(lambda: world.value("SHOW synchronous_standby_names"))
    process = world.spawn("run-now")
    eventually(lambda: world.count("pg_stat_activity WHERE wait_event = 'SyncRep'") or process.poll() is not None)
    world.sql("SET lock_timeout = '1s'")
    assert world.count(f"events WHERE event_time >= '{month(-2)}'") == 8
    world.admin("ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
    finished(process)
    world.converge()
    assert [record["partition"] for record in world.history("drop")] == [OLD]


def test_a_slow_analyze_ends_well_before_the_runway_does(one):
    one.table()
    one.partition("current", month(-1), one.value("SELECT date_trunc('second', now()) + interval '8 seconds'"))
    one.insert(month(-1), 2000)
    one.sql(
        "ANALYZE current",
        "CREATE SEQUENCE calls",
        """CREATE FUNCTION dawdle(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS
           $$ BEGIN PERFORM nextval('public.calls'), pg_sleep(1); RETURN $1; END $$""",
        "CREATE STATISTICS slow ON (dawdle(device_id)) FROM events",
    )
    one.policy(interval="1 minute", ahead="1 second", retain="1 day")
    one.run("run-now", code=None)
    assert one.value("SELECT pg_sequence_last_value('calls')") in (1, 2, 3)
    assert one.history("analyze") == []


def test_statistics_that_are_a_fifth_out_are_renewed_only_in_a_run_s_spare_time(one):
    for name in "abc":
        one.table([0, 1], name, rows=100)
        one.sql(f"ANALYZE {name}")
        one.insert(month(), 100, name)
        one.sql(f"ANALYZE {named(0, name)}")
    one.policy(table="*", retain="1 day", start=f"{month():%F}")
    with between_phases(one, lambda *_: time.sleep(0.25)):
        one.run("run-now")
    assert len(one.history("analyze")) == 1


def test_max_pause_covers_the_drop_of_a_detached_table_with_a_foreign_key_of_its_own(one):
    one.table(range(-3, 2), rows=2)
    one.sql(
        "CREATE TABLE devices (device_id bigint PRIMARY KEY)",
        "INSERT INTO devices VALUES (0), (1)",
        f"ALTER TABLE {OLD} ADD FOREIGN KEY (device_id) REFERENCES devices",
    )
    one.policy(grace="1 day", **BRIEFLY)
    one.run("run-now")
    end_grace(one)
    listed = "public.devices" in str([step["locks"] for step in one.run("plan", "--format", "json").json])
    with slowed(one, blocks_writers_of("devices"), 0.3) as probe:
        one.run("run-now", code=None)
        assert (listed, probe.ended) == (True, 0)
    one.run("run-now")
    assert not one.exists(OLD)


def test_max_pause_covers_a_concurrent_detach_s_lock_on_a_lookup_table(one):
    one.table(range(-3, 2), rows=2)
    lookup_table(one)
    one.policy(expire="detach", retry_for="3 seconds")
    with slowed(one, blocks_writers_of("devices"), 0.3) as probe, overlapping_readers(one):
        one.run("run-now", code=None)
        assert (probe.began > 0, probe.ended) == (True, 0)
    one.converge()
    assert OLD not in one.partitions() and one.count(OLD) == 2


def test_a_concurrent_detach_waits_for_no_synchronous_standby(one):
    one.table(range(-3, 2), rows=2)
    one.policy(expire="detach")
    waits = "current_query() ~ 'CONCURRENTLY$' AND current_setting('synchronous_commit') <> 'local'"
    with hook(one, waits, "NULL") as probe, overlapping_readers(one):
        one.run("run-now")
        assert probe.began == 0
