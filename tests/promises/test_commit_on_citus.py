"""The workers commit a step one by one. `LOCK TABLE` reaches their copies of a table, but not its shards."""

import re
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import psycopg
import pytest

from tests.actions.copying import SPLIT, between_phases, wide
from tests.actions.test_convert_on_citus import simple_table
from tests.promises.support import CONVERT, PATIENT, new_tablespace
from tests.world import INSERT, eventually, month, named

COUNT = "SELECT count(*) FROM events"
SYNCHRONOUS = "pg_stat_activity WHERE wait_event = 'SyncRep' AND application_name = 'lifecycle'"


def answer(world, dsn, statement):
    """The value, the number of rows, or the error."""
    with world.connect(dsn) as connection:
        try:
            cursor = connection.execute(statement)
        except psycopg.Error as error:
            return str(error).splitlines()[0]
        return cursor.fetchone()[0] if cursor.description else cursor.rowcount


def commit_the_first(world):
    with world.connect(world.host.workers[0].dsn()) as first:
        for (name,) in first.execute("SELECT gid FROM pg_prepared_xacts").fetchall():
            first.execute(f"COMMIT PREPARED '{name}'")


def lose_the_second(world):
    """The coordinator commits, and its connection to one worker has gone. Citus's recovery commits there later."""
    with world.connect(world.host.workers[1].dsn()) as second:
        prepared = "query LIKE 'PREPARE TRANSACTION%' AND datname = current_database()"
        second.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {prepared}")
    world.admin("ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")


@contextmanager
def as_it_commits(world, words, dsn, *statements, how=commit_the_first):
    """Sends the statements when only the first worker has committed the phase with `words`. Yields their answers."""
    sending, answers = [], []

    def meanwhile():
        try:
            eventually(lambda: world.admin(f"SELECT 1 FROM {SYNCHRONOUS}"))
            how(world)
            sent = [pool.submit(answer, world, dsn, statement) for statement in statements]
            wait(sent, timeout=2)
            return sent
        finally:
            world.admin("ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
            if how is lose_the_second:
                world.admin("SELECT recover_prepared_transactions()")

    def act(_, phase):
        if not sending and words in " ".join(getattr(phase, "change", ())):
            world.admin("ALTER SYSTEM SET synchronous_standby_names = 'absent'", "SELECT pg_reload_conf()")
            eventually(lambda: world.value("SHOW synchronous_standby_names"))
            sending.append(pool.submit(meanwhile))

    with ThreadPoolExecutor(1 + len(statements)) as pool, between_phases(world, act):
        yield answers
        answers += [one.result() for one in sending[0].result()]


def rows_in_the_default(world):
    world.table([1], default=True)
    world.insert(month(), 100)
    world.policy(**PATIENT)


@pytest.mark.parametrize("statement", [COUNT, "UPDATE events SET detail = '0'", "DELETE FROM events"])
@pytest.mark.parametrize("command", [("run-now",), ("rescue", "events", "--yes")], ids=["run", "rescue"])
def test_a_statement_through_a_worker_finds_every_row_that_moves(citus, workers, command, statement):
    rows_in_the_default(citus)
    with as_it_commits(citus, "ATTACH PARTITION", workers[0], statement) as answers:
        citus.run(*command)
    assert answers == [100]


def test_a_statement_through_a_worker_finds_the_late_rows_that_a_restore_moves(citus, workers):
    citus.table(range(-3, 2), default=True)
    citus.policy(expire="detach", **PATIENT)
    citus.run("run-now")
    citus.insert(month(-3), 100)
    with as_it_commits(citus, "ATTACH PARTITION", workers[0], COUNT) as answers:
        citus.run("restore", "events", named(-3), "--yes")
    assert answers == [100]


@pytest.mark.parametrize(("how", "words"), [("attach", "ATTACH PARTITION"), ("auto", "create_time_partitions")])
def test_an_insert_through_a_worker_has_a_partition_as_one_is_created_beside_the_default(citus, workers, how, words):
    citus.table([1], default=True)
    citus.policy(create_with=how, start=f"{month():%F}", **PATIENT)
    rows = ", ".join(f"({device}, '{month()}')" for device in range(50))
    with as_it_commits(citus, words, workers[0], f"INSERT INTO events VALUES {rows}") as answers:
        citus.run("run-now")
    assert answers == [50]


def is_missing(answer):
    return bool(re.fullmatch(r'relation "public.events_\w+" does not exist', str(answer)))


def test_an_insert_through_a_worker_fails_whole_as_convert_commits(citus, workers):
    simple_table(citus, **PATIENT)
    on_every_shard = "INSERT INTO events (device_id, event_time) SELECT generate_series(1, 50), now()"
    with as_it_commits(citus, "RENAME TO", workers[0], on_every_shard) as answers:
        assert "relation does not exist" in citus.run(*CONVERT).text
    assert (is_missing(*answers), citus.count()) == (True, 100)
    assert (answer(citus, workers[0], on_every_shard), citus.count()) == (50, 150)


def test_an_insert_through_the_coordinator_waits_as_convert_commits(citus, workers):
    simple_table(citus, **PATIENT)
    with as_it_commits(citus, "RENAME TO", citus.dsn, INSERT) as answers:
        citus.run(*CONVERT)
    assert (answers, citus.count()) == ([1], 101)


def test_as_a_partition_moves_a_worker_s_client_fails_only_if_it_names_the_partition(citus, workers):
    citus.table(range(-2, 2), rows=50)
    citus.policy(retain="forever", move_after="1 month", move_to=new_tablespace(citus), **PATIENT)
    with as_it_commits(citus, "ATTACH PARTITION", workers[0], f"SELECT count(*) FROM {named(-2)}", COUNT) as answers:
        citus.run("run-now", "--yes")
    assert (is_missing(answers[0]), answers[1]) == (True, 200)


def delegated_count(world):
    """Calls that the coordinator passes to a worker whole, without locking `events` itself."""
    world.sql(
        "CREATE TABLE devices (device_id bigint)",
        "SELECT create_distributed_table('devices', 'device_id', colocate_with => 'none')",
        """CREATE FUNCTION seen(device bigint) RETURNS bigint LANGUAGE plpgsql
           AS 'BEGIN RETURN (SELECT count(*) FROM public.events); END'""",
        "SELECT create_distributed_function('seen(bigint)', 'device', colocate_with => 'devices')",
    )
    return [f"SELECT seen('{device}'::bigint)" for device in range(1, 7)]


def test_a_distributed_function_is_right_or_fails_as_convert_commits(citus, workers):
    simple_table(citus, **PATIENT)
    with as_it_commits(citus, "RENAME TO", citus.dsn, *delegated_count(citus)) as answers:
        citus.run(*CONVERT)
    assert {one for one in answers if not is_missing(one)} == {100}


def test_a_distributed_function_called_on_the_coordinator_finds_every_row_that_moves(citus, workers):
    rows_in_the_default(citus)
    with as_it_commits(citus, "ATTACH PARTITION", citus.dsn, *delegated_count(citus)) as answers:
        citus.run("run-now")
    assert set(answers) == {100}


def test_a_client_of_the_coordinator_fails_until_a_lost_worker_has_committed_the_conversion(citus, workers):
    simple_table(citus, **PATIENT)
    with as_it_commits(citus, "RENAME TO", citus.dsn, COUNT, how=lose_the_second) as answers:
        citus.run(*CONVERT, code=None)
    assert (is_missing(*answers), citus.count()) == (True, 100)


def test_a_client_of_the_coordinator_finds_every_row_that_moves_when_a_worker_commits_late(citus, workers):
    rows_in_the_default(citus)
    with as_it_commits(citus, "ATTACH PARTITION", citus.dsn, COUNT, how=lose_the_second) as answers:
        citus.run("run-now")
    assert answers == [100]


def test_a_query_can_see_part_of_a_restore_as_it_commits(citus, workers):
    citus.table(range(-3, 2))
    citus.insert(month(-3), 100)
    citus.policy(expire="detach", **PATIENT)
    citus.run("run-now", "--yes")
    with as_it_commits(citus, "ATTACH PARTITION", citus.dsn, COUNT) as answers:
        citus.run("restore", "events", named(-3), "--yes")
    assert 0 < answers[0] < citus.count() == 100


def test_as_a_split_names_its_pieces_a_worker_s_client_fails_only_if_it_names_one(citus, workers):
    wide(citus, months=2, lower=month(-1))
    with as_it_commits(citus, "settle_copy", workers[0], f"SELECT count(*) FROM {named(-1)}", COUNT) as answers:
        citus.run(*SPLIT)
    assert (is_missing(answers[0]), answers[1]) == (True, 40)


@pytest.mark.parametrize("step", ["attach", "auto", "drop"])
def test_a_step_soon_gives_way_to_a_lock_that_only_a_shard_has(citus, workers, step):
    """Who writes to a partition by name locks the parent's shard, and on the coordinator not the parent."""
    citus.table(range(-3, 2) if step == "drop" else [-1, 0], default=True)
    citus.policy(create_with="auto" if step == "drop" else step, lock_timeout="6 seconds", retry_for="1 ms")
    citus.run("hold", "add", "events", "--from", month(9), "--reason", "this creates the ledger")
    with citus.holding(f"INSERT INTO {named(0)} VALUES (1, now())"), citus.traffic(INSERT, lock_timeout="2500ms"):
        citus.run("run-now", code=1)
    citus.converge()
    assert (citus.exists(named(-3)), citus.exists(named(1))) == (False, True)


def test_only_a_connection_s_first_write_to_a_partition_locks_the_parent_s_shard(citus, workers):
    citus.table(range(-3, 2))
    citus.policy(retry_for="1 ms", **PATIENT)
    by_name = f"INSERT INTO {named(0)} VALUES (1, now())"
    with citus.connect() as writer:
        with writer.transaction():
            writer.execute(by_name)
            assert "was not dropped" in citus.run("run-now", code=1).out
        with writer.transaction():
            writer.execute(by_name)
            assert "dropped 1" in citus.run("run-now").out


def test_writers_queue_for_all_of_lock_timeout_behind_a_step_that_waits_for_a_worker_s_client(citus, workers):
    """The first lock is asked for on each node, and `pg_locks` shows only the coordinator's."""
    citus.table(range(-3, 2))
    citus.policy(lock_timeout="3 seconds", retry_for="1 ms")
    reader = citus.holding(COUNT, dsn=workers[0])
    writer = citus.traffic(INSERT, dsn=workers[0], lock_timeout="2s")
    with pytest.raises(AssertionError, match=r"application failed.*lock timeout"), reader, writer:
        citus.run("run-now", code=1)
