"""`convert` on a distributed table."""

import time
from threading import Timer
from unittest.mock import patch

import psycopg
import pytest
from psycopg.errors import UndefinedTable

from scheduler import Lifecycle
from scheduler.db.connection import Database
from tests.promises.support import CONVERT, contents, insert_wide, is_partitioned, kill, leftovers, old_snapshot, slowed
from tests.servers import OWNER, execute
from tests.world import COLUMNS, INSERT, eventually, month, named

EXTEND, ABORT = (*CONVERT, "--extend-keys"), ("convert", "events", "--abort", "--yes")
LONG_NAME = "a_check_whose_name_is_so_long_that_citus_must_cut_it_on_a_shard"
SWAPS = "tg_tag = 'ALTER INDEX'"


def model_table(world, key="device_id, id", megabytes=5, **policy):
    """Over 4 MB it gets a fence."""
    world.sql(
        "CREATE TABLE kinds (kind int PRIMARY KEY)",
        "SELECT create_reference_table('kinds')",
        "CREATE TABLE devices (device_id bigint PRIMARY KEY)",
        "SELECT create_distributed_table('devices', 'device_id', colocate_with => 'none')",
        f"""CREATE TABLE events (gone int, id bigserial, {COLUMNS}, kind int DEFAULT 1 CHECK (kind > 0),
                                 touched int DEFAULT 0, PRIMARY KEY ({key}))""",
        "ALTER TABLE events DROP gone",
        "SELECT create_distributed_table('events', 'device_id', colocate_with => 'devices')",
        "ALTER TABLE events ADD CONSTRAINT of_device FOREIGN KEY (device_id) REFERENCES devices",
        "ALTER TABLE events ADD CONSTRAINT of_kind FOREIGN KEY (kind) REFERENCES kinds",
        'ALTER TABLE events ADD CONSTRAINT "100% $each$" CHECK (touched >= 0)',
        f"ALTER TABLE events ADD CONSTRAINT {LONG_NAME} CHECK (id > 0)",
        "CREATE INDEX by_detail ON events USING gin (detail)",
        "CREATE VIEW recent AS SELECT * FROM events WHERE id < 9",
        "INSERT INTO kinds VALUES (1)",
        "INSERT INTO devices SELECT generate_series(0, 5000)",
    )
    world.insert(month(-5), 200)
    insert_wide(world, month(-1), megabytes)
    world.policy(**policy)


def simple_table(world, columns=COLUMNS, **policy):
    world.sql(f"CREATE TABLE events ({columns})")
    world.distribute("events")
    world.insert(month(-1), 100)
    world.policy(**policy)


def convert(world, *arguments, dsn=None):
    """On a busy machine, creating the next periods may need approval too."""
    said = world.run(*arguments, code=None, dsn=dsn).text
    assert "is now partitioned" in said, said
    world.run("run-now", "--only", "create", "--yes", code=None)


def on_shards(world, table, statement):
    return world.sql(f"SELECT shardid, result FROM run_command_on_shards('{table}', $${statement}$$) ORDER BY 1")


def on_every_node(world, statement):
    return [result for (result,) in world.sql(f"SELECT result FROM run_command_on_all_nodes($${statement}$$)")]


def ours_anywhere(world):
    names = "SELECT relname FROM pg_class UNION SELECT conname FROM pg_constraint UNION SELECT proname FROM pg_proc"
    return set(on_every_node(world, f"SELECT count(*) FROM ({names}) n WHERE relname ~ '^lifecycle_'")) != {"0"}


def sequence_owners(world):
    owners = "SELECT string_agg(refobjid::regclass::text, ',') FROM pg_depend WHERE objid = 'events_id_seq'::regclass"
    return set(on_every_node(world, f"{owners} AND deptype = 'a'"))


DESCRIPTION = """
SELECT ARRAY(SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype <> 'p'
             ORDER BY 1),
       ARRAY(SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = c.oid AND indisvalid ORDER BY 1),
       relacl::text, colocationid, column_to_column_name(logicalrelid, partkey), obj_description(c.oid),
       pg_get_serial_sequence('events', 'id')
FROM pg_class c JOIN pg_dist_partition ON logicalrelid = c.oid WHERE c.oid = 'events'::regclass"""


@pytest.mark.parametrize("megabytes", [0, 5])
@pytest.mark.parametrize("key", ["device_id, id", "device_id, id, event_time"])
def test_the_model_table_is_converted_under_writes(citus, workers, key, megabytes):
    reader = citus.role("lifecycle_reader")
    model_table(citus, key, megabytes)
    citus.sql("GRANT SELECT ON events, recent TO lifecycle_reader", "COMMENT ON TABLE events IS 'readings'")
    before, rows = citus.sql(DESCRIPTION), citus.count()
    files = on_shards(citus, "events", "SELECT pg_relation_filenode('%s')")
    backdated = "INSERT INTO events (device_id, event_time) VALUES (2, '1800-01-01')"
    patient = {"lock_timeout": "5s", "pause": 0.02}
    # A worker's client can fail as the swap commits. promises/test_commit_on_citus.py holds that instant open.
    with (
        citus.traffic(INSERT, backdated, **patient) as inserted,
        citus.traffic(INSERT, dsn=workers[0], excused=UndefinedTable, **patient) as through_worker,
        citus.traffic("UPDATE events SET touched = touched + 1 WHERE device_id = 7", **patient) as updated,
        citus.traffic("SELECT count(*) FROM recent", dsn=reader, **patient) as seen,
    ):
        convert(citus, *(CONVERT if "time" in key else EXTEND))
        count = len(inserted)
        eventually(lambda: len(inserted) > count + 5)
    assert (is_partitioned(citus), set(seen), len(set(updated))) == (True, {8}, 1)
    assert citus.count() == citus.value("SELECT count(DISTINCT id) FROM events")
    assert (citus.count(), citus.count("events_default")) == (
        rows + 2 * len(inserted) + len(through_worker),
        len(inserted),
    )
    assert citus.sql("SELECT DISTINCT touched FROM events WHERE device_id = 7") == [(len(updated),)]
    assert on_shards(citus, named(-5), "SELECT pg_relation_filenode('%s')") == files
    assert (citus.sql(DESCRIPTION), ours_anywhere(citus), sequence_owners(citus)) == (before, False, {"events"})
    with citus.connect(reader) as connection, pytest.raises(psycopg.errors.InsufficientPrivilege):
        connection.execute(f"TABLE {named(-5)}")
    for change, error in [("touched = -1", "CheckViolation"), ("kind = 9", "ForeignKeyViolation")]:
        with pytest.raises(getattr(psycopg.errors, error)):
            citus.sql(f"UPDATE events SET {change} WHERE id = 1")
    citus.sql(f"ALTER TABLE events DROP CONSTRAINT {LONG_NAME}", "ALTER TABLE events DROP CONSTRAINT of_kind")
    citus.sql("DROP INDEX by_detail", f"DROP TABLE {named(-5)}")
    for dsn in (citus.dsn, *workers):
        execute(dsn, f"INSERT INTO events (device_id, event_time) VALUES (1, '{month(1)}')", "TABLE recent")
    assert citus.value(f"SELECT count(DISTINCT id) FROM {named(1)}") == 3


def rows_scanned(world, table):
    """Workers report what a connection has read at the latest when it ends."""
    world.connection.close()
    time.sleep(1.5)
    read = "SELECT seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_user_tables WHERE relid = '%s'::regclass"
    return sum(int(rows) for _, rows in on_shards(world, table, read))


def test_the_swap_reads_no_row_but_the_strays(citus, workers):
    model_table(citus, "device_id, id", retain="forever")
    citus.sql("ALTER TABLE events ALTER event_time DROP NOT NULL")
    lifecycle = Lifecycle.from_file(citus.config, citus.dsn)
    *ahead, swap = lifecycle.plan_convert("events", "event_time", True).steps[0].ways[0].phases
    citus.run("hold", "add", "events", "--reason", "this creates the ledger")
    for phase in ahead:
        citus.sql(*(one for one in phase.statements if not one.startswith(("LOCK", "SET LOCAL"))))
    citus.insert(month(40), 3)
    before = rows_scanned(citus, "events")
    citus.sql("BEGIN", "SET LOCAL citus.propagate_set_commands = 'local'", *swap.statements, "COMMIT")
    assert citus.count("events_default") == 3
    assert rows_scanned(citus, named(-5)) - before < 20


def test_the_slow_parts_hold_no_writer_up(citus, workers):
    model_table(citus, "device_id, id, event_time")
    citus.run("run-now", code=1)
    (step,) = Lifecycle.from_file(citus.config, citus.dsn).plan_convert("events", "event_time").steps
    index, fence, validate, ready, swap = step.ways[0].phases
    citus.sql(*index.statements, "BEGIN", *fence.statements, "COMMIT")
    for phase in (validate, ready, swap._replace(locks=(), change=())):
        citus.sql("BEGIN", *phase.statements)
        for dsn in (citus.dsn, *workers):
            writes = (
                INSERT,
                "TABLE recent",
                "UPDATE kinds SET kind = 2 WHERE false",
                "DELETE FROM devices WHERE false",
            )
            execute(dsn, "SET statement_timeout = '3s'", *writes)
        citus.sql("ROLLBACK" if "CREATE TABLE" in " ".join(phase.statements) else "COMMIT")
    citus.run(*ABORT)
    with pytest.raises(psycopg.Error, match="the fence was taken down"), citus.connection.transaction():
        citus.sql(*swap.prepare)


def test_the_preview_says_how_long_and_the_server_holds_it_to_that(citus):
    simple_table(citus, f"{COLUMNS}, PRIMARY KEY (device_id, event_time)", max_pause="40 ms", lock_timeout="20 ms")
    (step,) = Lifecycle.from_file(citus.config, citus.dsn).plan_convert("events", "event_time").steps
    shown = citus.run(*CONVERT[:-1]).out
    assert f"for about {step.needs * 1000:.0f} ms, which is over max_pause (40 ms)" in shown
    assert "up to 1 s" in shown
    with slowed(citus, SWAPS, 1.1) as probe:
        assert "longer than the 1 s" in citus.run(*CONVERT, code=1).err
        assert probe.was_cut_short
    with slowed(citus, SWAPS, 0.1):
        citus.run(*CONVERT, code=None)
    assert citus.history("convert")[-1]["detail"]["max_pause_ms"] == 1000


def test_a_pause_that_was_not_shown_is_not_approved(citus):
    simple_table(citus, max_pause="150 ms")

    def confirm(plan):
        assert not plan.steps[0].needs
        citus.sql(*(f"CREATE INDEX by_{number} ON events (event_time)" for number in range(8)))
        return True

    with slowed(citus, SWAPS, 0.2):
        result = Lifecycle.from_file(citus.config, citus.dsn).convert("events", "event_time", confirm=confirm)
    assert ("longer than max_pause" in result.findings[0].message, is_partitioned(citus)) == (True, False)


def killed_before_the_swap(world):
    with world.holding("COMMENT ON VIEW recent IS 'in use'"):
        process = world.spawn(*EXTEND)
        eventually(lambda: "" in sequence_owners(world) or process.poll())
        kill(world, process)
    assert len(leftovers(world)) == 3, process.log.read_text()


def test_killed_and_left_it_rejects_no_write_and_resumes(citus, workers):
    model_table(citus)
    killed_before_the_swap(citus)
    for dsn, at in zip((citus.dsn, *workers), (month(1), month(40), month(-30)), strict=True):
        execute(dsn, f"INSERT INTO events (device_id, event_time) VALUES (1, '{at}')")
    citus.sql(f"UPDATE events SET event_time = '{month(41)}' WHERE id = 1")
    rows = contents(citus)
    convert(citus, *EXTEND)
    assert (contents(citus), citus.count("events_default"), ours_anywhere(citus)) == (rows, 2, False)


def test_abort_leaves_every_node_as_it_was(citus, workers):
    model_table(citus)
    before = citus.sql(DESCRIPTION)
    killed_before_the_swap(citus)
    with slowed(citus, "tg_tag = 'ALTER TABLE'", 0.15):
        assert "add --yes" in citus.run(*ABORT[:-1], code=1).err
        citus.run(*ABORT)
    assert (citus.sql(DESCRIPTION), ours_anywhere(citus), sequence_owners(citus)) == (before, False, {"events"})
    assert len(citus.history("tidy")) == 4
    citus.sql(f"ALTER TABLE events DROP CONSTRAINT {LONG_NAME}")
    assert "nothing left" in citus.run(*ABORT).out


@pytest.mark.parametrize("then", [ABORT, EXTEND], ids=["abort", "resume"])
def test_killed_while_it_builds_an_index(citus, workers, then):
    model_table(citus)
    building = "SELECT count(*) FROM pg_stat_progress_create_index WHERE phase ~ '^waiting'"
    with old_snapshot(citus, workers[0]):
        process = citus.spawn(*EXTEND)
        eventually(lambda: set(on_every_node(citus, building)) != {"0"})
        kill(citus, process)
    eventually(lambda: set(on_every_node(citus, "SELECT count(*) FROM pg_stat_progress_create_index")) == {"0"})
    assert citus.count("pg_index WHERE NOT indisvalid") == 1
    with citus.traffic(INSERT, lock_timeout="5s", pause=0.05):
        citus.run(*then, code=None)
    assert (is_partitioned(citus), ours_anywhere(citus)) == (then is EXTEND, False)


@pytest.mark.parametrize("arrives", ["before", "after the checks"])
def test_no_writer_queues_for_long_behind_the_build_of_a_key(citus, arrives):
    simple_table(citus, f"id bigserial, {COLUMNS}, PRIMARY KEY (device_id, id)", retry_for="1 second")
    with citus.connect() as slow, citus.traffic(INSERT):
        begin = f"BEGIN; {INSERT.replace('(1,', '(2,')}"
        send = Database.send

        def sending(self, statements, *more, **options):
            if statements[0].startswith("CREATE UNIQUE") and not slow.info.transaction_status:
                slow.execute(begin)
            return send(self, statements, *more, **options)

        if arrives == "before":
            slow.execute(begin)
        ending = Timer(10, slow.close)
        ending.start()
        with patch.object(Database, "send", sending):
            said = citus.run(*EXTEND, code=None).err
        ending.cancel()
    assert ("works as before" in said, leftovers(citus)) == (True, [])
    convert(citus, *EXTEND)


def test_an_older_snapshot_on_a_worker_postpones_the_swap(citus, workers):
    simple_table(citus, f"id bigserial, {COLUMNS}", retry_for="1 second")
    with old_snapshot(citus, workers[0]):
        assert "older snapshot" in citus.run(*CONVERT, code=1).err
    assert (is_partitioned(citus), sequence_owners(citus)) == (False, {"events"})


def test_row_security_triggers_and_the_owner_carry_over(citus):
    reader, member = citus.role("lifecycle_reader"), citus.role("lifecycle_converter")
    citus.admin(f"GRANT {OWNER} TO lifecycle_converter")
    simple_table(citus, f"id bigserial, {COLUMNS}, PRIMARY KEY (device_id, event_time)")
    insert_wide(citus, month(), 5)
    citus.sql(
        "SET citus.enable_unsafe_triggers = on",
        "CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
        "CREATE TRIGGER veto BEFORE DELETE ON events FOR EACH ROW EXECUTE FUNCTION veto()",
        "ALTER TABLE events ENABLE ROW LEVEL SECURITY",
        "ALTER TABLE events REPLICA IDENTITY USING INDEX events_pkey",
        "CREATE POLICY mine ON events TO lifecycle_reader USING (device_id = 1)",
        "GRANT SELECT ON events TO lifecycle_reader",
    )
    citus.insert(month(40), 2)
    citus.run("run-now", code=1)  # The ledger must be the owner's, or it would outlast the test.
    convert(citus, *CONVERT, dsn=member)
    citus.insert(month(1), 2)
    citus.sql("DELETE FROM events")
    assert (citus.count(), citus.count("events_default")) == (5104, 2)
    with citus.connect(reader) as connection:
        assert connection.execute("SELECT device_id, count(*) FROM events GROUP BY 1").fetchall() == [(1, 5)]
    owners = "SELECT string_agg(DISTINCT relowner::regrole::text, ',') FROM pg_class WHERE relname ~ '^events'"
    assert set(on_every_node(citus, owners)) == {OWNER}


def test_names_that_need_quotes(citus):
    name = '"Odd %s ""x""' + "y" * 40 + '"'
    citus.sql(
        f'CREATE TABLE {name} ("order" serial, device_id bigint, "At" date, pad text, UNIQUE (device_id, "order"))',
        f"SELECT create_distributed_table('{name}', 'device_id')",
        f"ALTER TABLE {name} ADD CONSTRAINT positive CHECK (device_id > 0)",
        f"""INSERT INTO {name} (device_id, "At", pad)
            SELECT n, '{month(-1)}', repeat('x', 1000) FROM generate_series(1, 5000) n""",
    )
    citus.policy(table=name)
    convert(citus, "convert", name, "--by", '"At"', "--extend-keys", "--yes")
    assert (citus.count(name), citus.count("pg_partitioned_table"), ours_anywhere(citus)) == (5000, 1, False)


SHARD_TRIGGER = (
    "CREATE TRIGGER own BEFORE UPDATE ON %s FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()"
)
REFUSED = {
    "reference table": (["SELECT create_reference_table('events')"], "SELECT undistribute_table('events')"),
    "local table": (["SELECT citus_add_local_table_to_metadata('events')"], "SELECT undistribute_table('events')"),
    "one shard": (["SELECT create_distributed_table('events', NULL)"], None),
    "replicated": (
        ["SET citus.shard_replication_factor = 2", "SELECT create_distributed_table('events', 'device_id')"],
        None,
    ),
    "by hash": (["SELECT create_distributed_table('events', 'device_id', 'append')"], None),
    "identity column": (
        [
            "ALTER TABLE events ADD id bigint GENERATED ALWAYS AS IDENTITY",
            "SELECT create_distributed_table('events', 'device_id')",
        ],
        None,
    ),
    "publication feed": (
        ["SELECT create_distributed_table('events', 'device_id')", "CREATE PUBLICATION feed FOR TABLE events"],
        "ALTER PUBLICATION feed DROP TABLE public.events",
    ),
    "differs from the table": (
        [
            "SELECT create_distributed_table('events', 'device_id')",
            f"SELECT run_command_on_shards('events', '{SHARD_TRIGGER}')",
        ],
        "SELECT run_command_on_shards('events', 'DROP TRIGGER own ON %s')",
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_citus_cannot_do_is_refused_before_any_change(citus, workers, words):
    making, remedy = REFUSED[words]
    citus.sql(f"CREATE TABLE events ({COLUMNS})", *making)
    citus.policy()
    said = citus.run(*CONVERT, code=1).err
    assert (words in said, "nothing was changed" in said, citus.exists("lifecycle.history")) == (True, True, False)
    if remedy:
        citus.sql(remedy)
        convert(citus, *CONVERT)
        assert is_partitioned(citus)


def test_a_trigger_that_arrives_on_the_shards_stops_the_swap(citus, workers):
    simple_table(citus)

    def confirm(plan):
        return bool(on_shards(citus, "events", SHARD_TRIGGER))

    result = Lifecycle.from_file(citus.config, citus.dsn).convert("events", "event_time", confirm=confirm)
    assert ("differs from the table" in result.findings[0].message, is_partitioned(citus)) == (True, False)
