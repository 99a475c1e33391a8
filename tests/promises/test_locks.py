"""Real locks from other connections. `traffic` fails the test if the application is ever held up."""

import pytest

from tests.actions import test_ids as ids
from tests.promises.support import interrupt_detach, overlapping_readers
from tests.world import COLUMNS, INSERT, eventually, month, named, names

QUEUED = """SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database
            WHERE NOT granted AND locktype = 'relation' AND datname = current_database()"""


@pytest.mark.parametrize("default", [False, True])
def test_behind_a_long_reader_inserts_flow_and_the_blocker_is_named(world, default):
    world.table(range(-3, 1), default=default)
    world.policy(retry_for="1 second")
    with world.holding("SELECT count(*) FROM events", "pg_dump") as reader, world.traffic(INSERT):
        with world.traffic(QUEUED) as queued:
            outcome = world.run("run-now", code=1)
        assert f"pid {reader.info.backend_pid} (pg_dump) has held" in outcome.out
        assert not any(queued) or (world.citus and not default)
        assert (named(1) in world.partitions()) != default
        assert reader.execute("SELECT 1").fetchone() == (1,)
    assert [r["action"] for r in world.history(outcome="postponed")] == ["create"] * default + ["drop"]
    world.converge()
    assert world.partitions() == names(range(-2, 2))


def test_a_blocked_table_is_retried_while_others_go_ahead(one):
    for name in ("events", "free"):
        one.table(range(-3, 2), name)
    one.policy({}, {"table": "free"})
    with one.holding("SELECT FROM events"):
        process = one.spawn("run-now")
        eventually(lambda: not one.exists(named(-3, "free")))
        assert one.exists(named(-3))
    assert process.wait() == 0
    assert not one.exists(named(-3))


def test_one_partition_in_use_does_not_keep_the_others(plain):
    plain.table(range(-5, 2))
    plain.policy(retry_for="1 second")
    with plain.holding(f"LOCK {named(-5)} IN SHARE UPDATE EXCLUSIVE MODE", "vacuumdb"):
        assert "vacuumdb" in plain.run("run-now", code=1).out
    assert plain.partitions() == names([-5, -2, -1, 0, 1])


@pytest.mark.parametrize("foreign_key", [False, True])
def test_overlapping_readers_lead_to_a_concurrent_detach(plain, foreign_key):
    plain.sql(
        "CREATE TABLE devices (device_id bigint PRIMARY KEY)", "INSERT INTO devices SELECT generate_series(0, 50)"
    )
    plain.table(range(-4, 2), rows=3, columns=COLUMNS + ", FOREIGN KEY (device_id) REFERENCES devices" * foreign_key)
    plain.policy()
    with overlapping_readers(plain):
        plain.run("run-now")
    assert plain.partitions() == names(range(-2, 2))
    assert not plain.exists(named(-4))
    assert all("CONCURRENTLY" in record["sql"] for record in plain.history("detach"))
    assert (len(plain.history("detach")), len(plain.history("drop"))) == (2, 2)
    assert plain.findings() == {}


def test_a_detach_that_could_not_be_watched_is_not_begun(one):
    one.table(range(-3, 2), rows=3)
    one.policy(retry_for="2 seconds")
    one.admin(f"ALTER DATABASE {one.connection.info.dbname} SET track_activities = off")
    assert "CONCURRENTLY" not in one.run("plan", "--sql").out
    with overlapping_readers(one):
        one.run("run-now", code=1)
    assert (one.count(named(-3)), one.history("detach")) == (3, [])


@pytest.mark.parametrize("kind", ["usual", "with a default partition", "by ids"])
def test_a_concurrent_detach_is_planned_only_where_it_is_allowed(world, kind):
    if kind == "by ids":
        ids.table(world)
        ids.policy(world)
    else:
        world.table(range(-3, 2), default=kind != "usual")
        world.policy()
    (drop, *_) = (step for step in world.run("plan", "--format", "json").json if step["action"] == "drop")
    assert ("CONCURRENTLY" in str(drop["fallbacks"])) == (kind == "usual" and not world.citus)


@pytest.mark.parametrize(("offset", "survives"), [(-3, False), (-1, True)])
def test_an_interrupted_concurrent_detach_is_finalized(plain, offset, survives):
    plain.table(range(-3, 2), rows=3)
    plain.policy()
    interrupt_detach(plain, named(offset))
    assert ("its drop is planned next" in plain.run("plan").out) != survives
    plain.run("run-now", code=int(survives))
    assert plain.value("SELECT count(*) FROM pg_inherits WHERE inhdetachpending") == 0
    assert plain.exists(named(offset)) == survives
    assert not survives or plain.count(named(offset)) == 3
    assert len(plain.partitions()) == (3 if survives else 4)


def test_a_concurrent_detach_is_recorded_even_if_the_run_is_killed_meanwhile(plain):
    plain.table(range(-3, 2), rows=3)
    plain.policy()
    with overlapping_readers(plain):
        process = plain.spawn("run-now")
        eventually(lambda: plain.value("SELECT count(*) FROM pg_inherits WHERE inhdetachpending"))
        process.kill()
        eventually(lambda: not plain.lifecycle_connections())
    assert [record["action"] for record in plain.history()] == ["detach"]
    plain.converge()
    assert not plain.exists(named(-3))
    assert [record["action"] for record in plain.history()] == ["detach", "drop"]


def test_writers_to_a_lookup_table_are_not_held_up(world):
    world.sql("CREATE TABLE devices (device_id bigint PRIMARY KEY, seen int)")
    world.distribute("devices")
    world.sql("INSERT INTO devices SELECT generate_series(0, 50), 0")
    world.table(range(-3, 1))
    world.sql("ALTER TABLE events ADD CONSTRAINT device FOREIGN KEY (device_id) REFERENCES devices")
    world.policy(retry_for="1 second", grace="1 day")
    with world.traffic("UPDATE devices SET seen = seen + 1 WHERE device_id = 1"), world.traffic(INSERT):
        with world.holding("UPDATE devices SET seen = 0 WHERE device_id = 2", "stuck_job"):
            assert "stuck_job) has held public.devices" in world.run("run-now", code=1).out
        world.policy(grace="1 day")
        world.converge()
    assert world.partitions() == names(range(-2, 2))


def test_referenced_partitions_stay_and_referring_tables_expire_first(plain):
    plain.table(range(-5, 2), rows=1, columns=f"{COLUMNS}, PRIMARY KEY (device_id, event_time)")
    refers = f"{COLUMNS}, CONSTRAINT refers FOREIGN KEY (device_id, event_time) REFERENCES events ON DELETE CASCADE"
    plain.table(range(-5, 2), "notes", rows=1, columns=refers)
    plain.sql(f"CREATE TABLE pins ({refers})")
    plain.insert(month(-4), table="pins")
    plain.policy({}, {"table": "notes"})
    assert "pins" in plain.run("run-now", code=1).out
    assert plain.partitions() == names([-4, -2, -1, 0, 1])
    assert plain.partitions("notes") == names(range(-2, 2), "notes")
    assert plain.count("pins") == 1
    assert plain.value("SELECT count(*) FROM pg_constraint WHERE conname = 'refers' AND conparentid = 0") == 2


def test_a_slow_check_of_references_is_cut_short_rather_than_stall_writers(one):
    one.table(range(-3, 2), columns=f"{COLUMNS}, PRIMARY KEY (device_id, event_time)")
    one.sql(f"CREATE TABLE pins ({COLUMNS}, FOREIGN KEY (device_id, event_time) REFERENCES events)")
    for offset, table in ((-3, "events"), (0, "events"), (0, "pins")):
        one.insert(month(offset), 40_000, table)
    one.policy(max_pause="4 ms")
    assert "foreign keys of public.pins would hold up writers" in one.run("run-now", code=1).out
    one.policy(max_pause="10 seconds")
    one.converge()


@pytest.mark.parametrize("command", ["plan", "status", "audit"])
def test_reports_answer_while_the_table_is_locked_exclusively(world, command):
    world.table(range(-3, 2), rows=2, default=True)
    world.policy()
    with world.holding("LOCK events"):
        assert "public.events" in world.run(command, code=None).out


def test_an_idle_run_locks_no_partition(plain):
    plain.table(range(-2, 2))
    plain.policy(retry_for="1 second")
    with plain.holding(f"LOCK {', '.join(names(range(-2, 2)))}"):
        assert "Nothing to do" in plain.run("run-now").out


def test_a_half_built_table_that_is_being_read_does_not_stop_creation(one):
    one.table(range(-2, 0))
    one.policy(retry_for="1 second")
    one.converge()
    one.sql(
        f"DROP TABLE {named(0)}, {named(1)}",
        f"DELETE FROM lifecycle.partitions WHERE name IN ('{named(0)}', '{named(1)}')",
        # What a killed columnar swap, or a killed create with foreign keys, leaves.
        "CREATE TABLE half (LIKE events)",
        """INSERT INTO lifecycle.partitions (table_id, relation, schema, name, bound, state)
            SELECT table_id, 'half'::regclass, schema, 'half', bound, 'building' FROM lifecycle.partitions LIMIT 1""",
    )
    with one.holding("LOCK half IN ACCESS SHARE MODE", name="pg_dump"):
        assert "half was not tidied" in one.run("run-now", code=1).out
    one.sql(INSERT)
