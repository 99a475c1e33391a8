"""Tables, other sessions and slowed statements that the tests of the promises share."""

import subprocess
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from itertools import count
from unittest.mock import patch

import pytest
from psycopg.conninfo import make_conninfo

from scheduler import Lifecycle
from scheduler.db.connection import Database
from scheduler.demo.server import join_cluster
from tests.servers import OWNER, add_tablespace, execute
from tests.world import COLUMNS, Outcome, World, eventually, month, named

KEYED = f"{COLUMNS}, PRIMARY KEY (device_id, event_time)"
CONVERT = ("convert", "events", "--by", "event_time", "--yes")
PATIENT = {"lock_timeout": "5 seconds"}
"""Policy keys for a test that is not about pauses: `max_pause` is at least twice `lock_timeout`."""

LEAF = "events_default_leaf"
LEVELS = ["tenants", "events", "events_default", LEAF]
"""The tables from which something can reach a row in the default partition of `nested_table`."""

before_or_meanwhile = pytest.mark.parametrize("when", ["before", "meanwhile"])

_numbers = count()


def nested_table(world, months=(), rows=0, default=None, root="LIST"):
    """`events` as a partition of `tenants`. `default` names the table that holds the default partition's rows."""
    bound = {"LIST": "IN (1)", "RANGE": "FROM (0) TO (100)", "HASH": "WITH (MODULUS 1, REMAINDER 0)"}[root]
    world.sql(
        f"""CREATE TABLE tenants (tenant int DEFAULT 1, {COLUMNS}, PRIMARY KEY (tenant, device_id, event_time))
            PARTITION BY {root} (tenant)""",
        f"CREATE TABLE events PARTITION OF tenants FOR VALUES {bound} PARTITION BY RANGE (event_time)",
    )
    for offset in months:
        world.partition(named(offset), month(offset), month(offset + 1))
        world.insert(month(offset), rows)
    if default == LEAF:
        world.sql(
            "CREATE TABLE events_default PARTITION OF events DEFAULT PARTITION BY HASH (device_id)",
            f"CREATE TABLE {LEAF} PARTITION OF events_default FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        )
    elif default:
        world.sql("CREATE TABLE events_default PARTITION OF events DEFAULT")


def rows_to_move(world, level):
    """A nested table that has `level`, with five rows of this month in its default partition. Returns the rows."""
    nested_table(world, default=LEAF if level == LEAF else "events_default")
    world.insert(month(), 5)
    return contents(world)


def insert_wide(world, at, megabytes):
    """Rows of about a kilobyte, which is too small to be compressed."""
    world.sql(
        f"""INSERT INTO events (device_id, event_time, detail)
            SELECT n, '{at}', to_jsonb(repeat('x', 1000)) FROM generate_series(1, {megabytes * 1000}) n"""
    )


def lookup_table(world):
    """`devices`, to which `events` refers."""
    world.sql(
        "CREATE TABLE devices (device_id bigint PRIMARY KEY, seen int)",
        "INSERT INTO devices SELECT generate_series(0, 1000)",
        "ALTER TABLE events ADD FOREIGN KEY (device_id) REFERENCES devices",
    )


def contents(world, table="events"):
    return sorted(row for (row,) in world.sql(f"SELECT t::text FROM {table} t"))


def is_partitioned(world):
    return world.value("SELECT relkind = 'p' FROM pg_class WHERE oid = 'events'::regclass")


def leftovers(world):
    """Constraints, triggers and indexes of ours on users' tables."""
    found = world.sql(
        r"""SELECT name FROM (SELECT conrelid, conname FROM pg_constraint
                              UNION SELECT tgrelid, tgname FROM pg_trigger
                              UNION SELECT oid, relname FROM pg_class) AS objects (relation, name)
            JOIN pg_class ON oid = relation
            WHERE name LIKE 'lifecycle\_%' AND relnamespace = 'public'::regnamespace"""
    )
    return sorted(name for (name,) in found)


def attention(world):
    """The message of each finding in `status`, which must exit 1."""
    tables = world.run("status", "--format", "json", code=1).json
    return {finding["kind"]: finding["message"] for table in tables for finding in table["findings"]}


def verdicts(world):
    """What `status`, the audit and the API say. Each command must exit 0 only for `met`."""
    status, audit = (world.run(command, "--format", "json", code=None) for command in ("status", "audit"))
    api = Lifecycle.from_file(world.config, world.dsn)
    found = {audit.json["result"], api.status().verdict, api.audit().verdict}
    assert {status.code, audit.code} == {0 if found == {"met"} else 1}, status.text + audit.text
    return found


def closed_window():
    hour = datetime.now(UTC).hour
    return f"{(hour + 3) % 24:02}:00-{(hour + 4) % 24:02}:00"


def record_of(world, action, partition):
    (record,) = (record for record in world.history(action) if record["partition"] == partition)
    return record


def assert_moved(world, rows):
    """This month's partition has exactly `rows`, and its record counts them."""
    assert (contents(world, named(0)), contents(world), world.count("events_default")) == (rows, rows, 0)
    assert record_of(world, "create", named(0))["detail"]["rows_moved"] == len(rows)


def assert_not_moved(world, rows):
    """The default partition still has `rows`, and the next month was created all the same."""
    assert (contents(world, "events_default"), contents(world)) == (rows, rows)
    assert (world.exists(named(0)), named(1) in world.partitions(), leftovers(world)) == (False, True, [])


def finished(process):
    code, text = process.wait(60), process.log.read_text()
    assert "Traceback" not in text and "unexpected error" not in text, text
    return Outcome(code, text, "")


def kill(world, process):
    """Ends the process, and with it any statement that the server is still running for it."""
    process.kill()
    process.wait()
    world.admin(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE application_name = 'lifecycle' AND datname = current_database()"""
    )
    eventually(lambda: not world.lifecycle_connections())


@contextmanager
def waiting_run(world, **policy):
    """A run that has made its plan and waits for `events`. Yields it, and the connection that is in its way.

    The run also serves a second table, whose new partition shows that the plan has been made.
    """
    world.table([0], "witness")
    world.policy(policy, {"table": "witness"})
    with world.connect() as blocker:
        blocker.execute("BEGIN; LOCK events IN ACCESS SHARE MODE")
        process = world.spawn("run-now")
        eventually(lambda: world.exists(named(1, "witness")))
        assert process.poll() is None, process.log.read_text()
        yield process, blocker
        blocker.execute("COMMIT")


def run_after(world, when, *statements, **policy):
    """One run. The statements commit "before" it starts, or "meanwhile": after it plans, while its step waits."""
    if when == "before":
        world.sql(*statements)
        world.policy(**policy)
        return world.run("run-now", code=None)
    with waiting_run(world, **policy) as (process, blocker):
        for statement in statements:
            blocker.execute(statement)
    return finished(process)


@contextmanager
def overtaken(world, words):
    """Just before this process first sends a message with `words` in it, another run does all that is due."""
    send, others = Database.send, []

    def sending(db, statements, *more, **named):
        if not others and any(words in statement for statement in statements):
            others.append(world.spawn("run-now"))
            assert finished(others[0]).code == 0
        return send(db, statements, *more, **named)

    with patch.object(Database, "send", sending):
        yield
    assert others


def old_snapshot(world, dsn=None):
    """A REPEATABLE READ transaction that has its snapshot, and has touched no table yet."""
    return world.holding("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1", dsn=dsn)


@contextmanager
def overlapping_readers(world):
    """`events` is never free, though no one reader holds it for long."""
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(world.traffic("SELECT pg_sleep(0.3), (SELECT count(*) FROM events)", pause=0))
            time.sleep(0.1)
        yield


def interrupt_detach(world, name):
    with world.holding("SELECT FROM events"), world.connect() as other:
        other.execute("SET statement_timeout = 200")
        with pytest.raises(Exception, match="timeout"):
            other.execute(f"ALTER TABLE events DETACH PARTITION {name} CONCURRENTLY")


class Probe:
    """How often a hook has run. Sequences count even in a transaction that is rolled back."""

    def __init__(self, world):
        self.world = world

    def _read(self, sequence):
        return self.world.admin(f"SELECT coalesce(pg_sequence_last_value('probe.{sequence}'), 0)")[0][0]

    @property
    def began(self):
        return self._read("began")

    @property
    def ended(self):
        return self._read("ended")

    @property
    def was_cut_short(self):
        return self.began > 0 and self.ended == 0


@contextmanager
def hook(world, condition, body, event="ddl_command_end", once=True):
    """Runs `body` inside lifecycle's own DDL where `condition` holds: `once` in each transaction, or every time."""
    local = ["SET citus.enable_ddl_propagation = off"]
    world.admin(
        *local,
        "CREATE SCHEMA probe",
        "CREATE SEQUENCE probe.began",
        "CREATE SEQUENCE probe.ended",
        f"""CREATE FUNCTION probe.hook() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
                IF current_setting('application_name') <> 'lifecycle' OR current_setting('probe.ran', true) = 'yes'
                    THEN RETURN;
                END IF;
                IF {condition} THEN
                    PERFORM set_config('probe.ran', '{"yes" if once else "no"}', true), nextval('probe.began');
                    {body};
                    PERFORM nextval('probe.ended');
                END IF;
            END $$""",
        f"CREATE EVENT TRIGGER probe ON {event} EXECUTE FUNCTION probe.hook()",
    )
    try:
        yield Probe(world)
    finally:
        world.admin(*local, "DROP SCHEMA probe CASCADE")


def blocks_writers_of(table):
    """A condition: this transaction keeps writers out of `table`."""
    return f"""EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = to_regclass('public.{table}')
                       AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock'))"""


def has_attached(partition):
    """A condition: this transaction has just attached `partition`."""
    return f"""EXISTS (SELECT FROM pg_inherits WHERE inhrelid = to_regclass('public.{partition}') AND age(xmin) <= 0)"""


def slowed(world, condition, seconds):
    return hook(world, condition, f"PERFORM pg_sleep({seconds})")


def server_of(world):
    if not world.host.server:
        pytest.skip("needs a server that the tests started")
    return world.host.server


def new_tablespace(world):
    """On every node. It outlasts the test, since the test's tables are checked afterwards."""
    server_of(world)
    name = f"cold_{next(_numbers)}"
    add_tablespace(world.host, name)
    return name


@contextmanager
def other_database(world, options=""):
    """A second database on the same server or cluster, with the same policy file."""
    name = f"{world.connection.info.dbname}_other_{next(_numbers)}"
    nodes = [world.host.dsn, *(worker.dsn() for worker in world.host.workers)]
    for node in nodes:
        execute(node, f"CREATE DATABASE {name} OWNER {OWNER} {options}")
    if world.host.citus:
        join_cluster(server_of(world), world.host.workers, name)
    other = World(world.host, make_conninfo(world.admin_dsn, dbname=name), world.folder)
    try:
        yield other
    finally:
        other.close()
        for node in nodes:
            execute(node, f"DROP DATABASE {name} WITH (FORCE)")


def dump(world, *options):
    command = [server_of(world).programs / "pg_dump", *options, world.admin_dsn]
    return subprocess.run(command, capture_output=True, check=True).stdout


def load(world, script):
    command = [server_of(world).programs / "psql", "-qX", "-vON_ERROR_STOP=1", world.admin_dsn]
    done = subprocess.run(command, input=script, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@contextmanager
def running_dump(world, *options):
    """A pg_dump that has its snapshot, and waits for the table `earlier` before it locks any other.

    pg_dump locks tables in the order they were created. Yields the file, which is complete after the block.
    """
    file = world.folder / "dump.sql"
    with world.holding("LOCK earlier"):
        process = subprocess.Popen([server_of(world).programs / "pg_dump", *options, "-f", file, world.admin_dsn])
        world.processes.append(process)
        eventually(lambda: world.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        yield file
    assert process.wait(60) == 0


@contextmanager
def subscriber(world, schema):
    """Another database, made by the script `schema`, that has caught up with the publication `feed`."""
    server_of(world)
    # The launcher otherwise starts at most one worker in five seconds.
    world.admin("ALTER SYSTEM SET wal_retrieve_retry_interval = '100ms'", "SELECT pg_reload_conf()")
    with other_database(world) as replica:
        load(replica, schema if isinstance(schema, bytes) else f"SET ROLE {OWNER}; {schema}".encode())
        # On one server, CREATE SUBSCRIPTION would wait for itself if it made the slot.
        world.admin("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
        replica.admin(
            f"CREATE SUBSCRIPTION feed CONNECTION $${world.admin_dsn}$$ PUBLICATION feed WITH (create_slot = false)"
        )
        try:
            refresh(replica)
            yield replica
        finally:
            replica.admin("DROP SUBSCRIPTION feed")
            world.admin("ALTER SYSTEM RESET wal_retrieve_retry_interval", "SELECT pg_reload_conf()")


def refresh(replica):
    replica.admin("ALTER SUBSCRIPTION feed REFRESH PUBLICATION")
    eventually(lambda: replica.value("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"), 15)


def catch_up(world, replica, table="events"):
    """Changes arrive in order, so once a new row has, all earlier changes have too."""
    marker = -1 - next(_numbers)
    world.sql(f"INSERT INTO {table} (device_id, event_time) VALUES ({marker}, now())")
    eventually(lambda: replica.count(f"{table} WHERE device_id = {marker}"), 10)


def assert_replicated(world, replica, table="events"):
    catch_up(world, replica, table)
    assert contents(replica, table) == contents(world, table)


def swap_parent(world):
    """A new parent takes the name and the partitions."""
    world.sql(f"CREATE TABLE twin (gone int, {COLUMNS}) PARTITION BY RANGE (event_time)", "ALTER TABLE twin DROP gone")
    for name, bound in world.bounds().items():
        world.sql(f"ALTER TABLE events DETACH PARTITION {name}", f"ALTER TABLE twin ATTACH PARTITION {name} {bound}")
    world.sql("ALTER TABLE events RENAME TO events_was", "ALTER TABLE twin RENAME TO events")


def end_grace(world):
    world.sql("UPDATE lifecycle.partitions SET since = since - interval '8 days'")


def release(world):
    """Every hold."""
    for hold in world.run("hold", "list", "--format", "json").json:
        world.run("hold", "release", hold["id"])
