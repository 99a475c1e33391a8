"""Keys, bounds, names and settings as they are in real databases."""

import time
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from psycopg import sql
from psycopg.conninfo import make_conninfo

from scheduler.demo.server import private_folder
from tests.servers import OWNER
from tests.world import COLUMNS, month, named, names

NOW_MS = "lpad(to_hex((extract(epoch FROM now()) * 1000)::bigint), 12, '0')"


def ulid_now():
    number = int(time.time() * 1000) << 80 | 12345
    return "'" + "".join("0123456789ABCDEFGHJKMNPQRSTVWXYZ"[number >> shift & 31] for shift in range(125, -1, -5)) + "'"


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("timestamp", None, "now() AT TIME ZONE 'Asia/Kolkata'"),
        ("date", None, "(now() AT TIME ZONE 'Asia/Kolkata')::date"),
        ("moment_again", None, "now()"),
        ("integer", "epoch_seconds", "extract(epoch FROM now())"),
        ("bigint", "epoch_milliseconds", "extract(epoch FROM now()) * 1e3"),
        ("numeric", "epoch_microseconds", "extract(epoch FROM now()) * 1e6"),
        ("bigint", "epoch_nanoseconds", "extract(epoch FROM now()) * 1e9"),
        ("integer", "yyyymmdd", "to_char(now() AT TIME ZONE 'Asia/Kolkata', 'YYYYMMDD')::integer"),
        ("uuid", "uuidv7", f"({NOW_MS} || '7abc8def0123456789ab')::uuid"),
        ("text", "ulid", None),
    ],
)
def test_each_kind_of_key_is_created_moved_inferred_and_expired(plain, kind, key, value):
    plain.sql("CREATE DOMAIN moment AS timestamptz", "CREATE DOMAIN moment_again AS moment")
    plain.table(columns=f"at {kind}", key="at", default=True)
    plain.sql(f"INSERT INTO events VALUES ({value or ulid_now()})")
    settings = {"key": key, "timezone": "Asia/Kolkata", "interval": "1 day", "ahead": "2 days"}
    plain.policy(**settings, retain="5 days", start="2020-01-01")
    plain.converge()
    today = datetime.now(UTC) + timedelta(hours=5, minutes=30)
    assert plain.count(f"events_p{today:%Y_%m_%d}") == 1
    assert len(plain.partitions()) == 8
    drafted = plain.run("init").out
    assert "interval: 1 day" in drafted
    assert (f"key: {key}" in drafted) == bool(key)
    assert ("Asia/Kolkata" in drafted) == (kind not in ("date", "timestamp") and key != "yyyymmdd")
    plain.policy(**settings, retain="2 days")
    plain.converge("--yes")
    assert len(plain.partitions()) == 5
    assert plain.findings() == {}


@pytest.mark.parametrize(
    ("scale", "key", "fitting"),
    [(10**9, "epoch_seconds", "epoch_nanoseconds"), (1, "epoch_milliseconds", "epoch_seconds")],
)
def test_a_wrong_epoch_unit_is_refused_and_drops_nothing(one, scale, key, fitting):
    one.table(columns="at bigint", key="at")
    one.partition("current", *(int(month(n).timestamp()) * scale for n in (0, 1)))
    one.policy(key=key)
    assert f"key: {fitting}" in one.run("run-now", "--yes", code=1).out
    assert one.partitions() == ["current"]


@pytest.mark.parametrize(
    ("definition", "advice"),
    [
        ("TABLE events (at date)", "lifecycle convert public.events"),
        ("VIEW events AS SELECT 1", "is not a table"),
        ("TABLE events (at date) PARTITION BY LIST (at)", "by list"),
        ("TABLE events (at date, id int) PARTITION BY RANGE (at, id)", "several columns"),
        ("TABLE events (at int) PARTITION BY RANGE ((at + 1))", "an expression"),
        ("TABLE events (at bigint) PARTITION BY RANGE (at)", 'set "key"'),
        ("TABLE events (at inet) PARTITION BY RANGE (at)", "cannot hold time"),
    ],
)
def test_a_table_that_cannot_be_managed_says_what_to_do(one, definition, advice):
    one.sql(f"CREATE {definition}")
    one.policy()
    for command in ("plan", "run-now", "status", "audit"):
        assert advice in one.run(command, code=1).out


def test_partitions_are_judged_by_their_bounds(world):
    world.sql("CREATE SCHEMA other")
    world.table()
    world.partition("other.prehistory", "MINVALUE", month(-5))
    world.partition("events_p1999_01", month(-5), month(0) + timedelta(days=3, seconds=1))
    world.partition("the_rest", month(2), "MAXVALUE")
    world.policy(ahead="6 months")
    world.converge()
    assert world.partitions() == sorted(["events_p1999_01", f"{named(0)}_04", named(1), "the_rest"])
    assert world.history("drop")[0]["from"] == "-infinity"
    assert "for ever" in world.run("status").out


def test_infinite_bounds_subpartitions_and_foreign_tables(with_extension):
    world = with_extension("file_fdw")
    world.table()
    world.sql(
        f"CREATE TABLE nested PARTITION OF events FOR VALUES FROM ('-infinity') TO ('{month(-4)}') PARTITION BY "
        "LIST (device_id)",
        "CREATE TABLE nested_all PARTITION OF nested DEFAULT",
    )
    world.insert(month(-9), 4)
    world.partition("endless", month(1), "infinity")
    world.admin(
        "CREATE EXTENSION file_fdw",
        "CREATE SERVER files FOREIGN DATA WRAPPER file_fdw",
        f"""CREATE FOREIGN TABLE far PARTITION OF events FOR VALUES FROM ('{month(-4)}') TO ('{month(-3)}')
            SERVER files OPTIONS (filename '/dev/null')""",
    )
    world.policy()
    assert "foreign tables are left alone: far" in world.converge().out
    assert world.partitions() == sorted(["endless", "far", *names([-2, -1, 0])])
    assert world.history("drop")[0]["rows"] == 4
    assert "far" in world.findings()["overdue"]


def test_a_change_of_zone_or_interval_is_bridged_by_one_short_partition(world):
    world.table()
    world.partition("new_york", month(0) + timedelta(hours=5) - timedelta(days=3), month(1) + timedelta(hours=5))
    world.policy(ahead="2 months")
    world.converge()
    assert f"FROM ('{month(1):%Y-%m-%d} 05:00:00+00') TO ('{month(2):%Y-%m-%d} 00:00:00+00')" in " ".join(
        world.bounds().values()
    )
    world.policy(ahead="4 months", interval="weekly")
    world.converge()
    weekly = [r for r in world.history("create") if r["policy"]["interval"] == "1 week"]
    assert weekly[0]["from"] == month(3).isoformat()
    assert {datetime.fromisoformat(record["to"]).weekday() for record in weekly} == {0}


def test_the_role_settings_and_the_host_zone_change_nothing(plain):
    plain.table(range(-3, 0))
    plain.policy()
    expected = plain.run("plan", "--format", "json", "--at", month(0).isoformat()).json
    odd = "-c TimeZone=Pacific/Chatham -c DateStyle=SQL,DMY -c IntervalStyle=sql_standard -c search_path=nowhere "
    odd += (
        r"-c standard_conforming_strings=off -c default_transaction_isolation=serializable -c quote_all_identifiers=on"
    )
    dsn = make_conninfo(plain.dsn, options=odd, client_encoding="LATIN1")
    assert plain.run("plan", "--format", "json", "--at", month(0).isoformat(), dsn=dsn).json == expected
    plain.run("run-now", dsn=dsn)
    plain.run("status", dsn=dsn)
    assert plain.partitions() == names(range(-2, 2))
    assert plain.findings(dsn=dsn) == plain.findings() == {}


@pytest.mark.parametrize(
    "name", ['My "Events".v2; --', "100%s {x} \\ $1 'q'", "события" * 4, "e" * 55, "e" * 63, "a\nb\x1b[31m"]
)
def test_any_legal_name_works(world, name):
    if world.citus and name[0] != "e":
        name = name.replace("\n", "")
    table = sql.Identifier("other", name).as_string()
    world.sql(
        "CREATE SCHEMA other",
        f'CREATE TABLE {table} (device_id int, "When %" date, PRIMARY KEY (device_id, "When %")) PARTITION BY '
        'RANGE ("When %")',
    )
    world.sql(
        f"CREATE TABLE other.old PARTITION OF {table} FOR VALUES FROM ('2001-01-01') TO ('2001-02-01')",
        f"CREATE TABLE other.rest PARTITION OF {table} DEFAULT",
    )
    world.distribute(table.replace("'", "''"))
    world.sql(f"INSERT INTO {table} VALUES (1, '2001-01-05'), (1, current_date)")
    world.config.write_text(world.run("init").out.replace("retain: forever", "retain: 1 month\n    archive: kept"))
    world.converge("--yes")
    assert len(world.bounds(table)) == 7
    assert (world.count(table), world.count("other.rest")) == (1, 0)
    world.run("restore", table, "old", "--yes")
    assert world.count(table) == 2
    for command in ("status", "audit", "history"):
        assert "\x1b" not in world.run(command).out


def test_a_name_that_is_taken_does_not_leave_the_period_uncovered(world):
    world.table()
    world.sql(f"CREATE TABLE {named(0)} (precious int)", f"CREATE TYPE {named(1)} AS ENUM ()")
    world.policy()
    world.converge()
    assert world.partitions() == [f"{named(0)}_01", f"{named(1)}_01"]
    assert world.sql(f"SELECT precious FROM {named(0)}") == []


def test_new_partitions_are_true_siblings(own_server):
    world, space = own_server, private_folder()
    member = world.role("lifecycle_member")
    world.admin(f"GRANT {OWNER} TO lifecycle_member", f"CREATE TABLESPACE fast OWNER {OWNER} LOCATION '{space}'")
    world.sql(
        f"""CREATE TABLE events (id bigint GENERATED ALWAYS AS IDENTITY, {COLUMNS} COMPRESSION pglz
            CHECK (device_id > -1),
            half bigint GENERATED ALWAYS AS (device_id / 2) STORED) PARTITION BY RANGE (event_time) TABLESPACE fast""",
        "CREATE UNIQUE INDEX identity ON events (id, event_time)",
        "CREATE INDEX ON events USING gin (detail)",
        "ALTER TABLE events REPLICA IDENTITY USING INDEX identity",
        "CREATE TRIGGER same BEFORE UPDATE ON events FOR EACH ROW EXECUTE FUNCTION "
        "suppress_redundant_updates_trigger()",
        "CREATE PUBLICATION feed FOR TABLE events",
        "CREATE TABLE model (id bigint PRIMARY KEY, device_id bigint, detail jsonb) WITH (fillfactor = 70, "
        "toast.autovacuum_enabled = off)",
        "CREATE INDEX ON model (device_id) WHERE device_id > 5",
        "CREATE INDEX ON model USING gin (detail)",
    )
    world.policy(template="model")
    world.run("run-now", dsn=member)
    new = f"'{named(0)}'::regclass"
    assert world.sql(
        f"""SELECT relowner::regrole::text, spcname, relreplident, reloptions,
                   (SELECT count(*) FROM pg_index WHERE indrelid = c.oid),
                   (SELECT count(*) FROM pg_trigger WHERE tgrelid = c.oid),
                   (SELECT attcompression FROM pg_attribute WHERE attrelid = c.oid AND attname = 'detail')
            FROM pg_class c JOIN pg_tablespace t ON t.oid = reltablespace WHERE c.oid = {new}"""
    ) == [(OWNER, "fast", "i", ["fillfactor=70"], 4, 1, "p")]
    world.insert(month(), 9)
    assert world.sql("UPDATE events SET device_id = 40 WHERE id = 9 RETURNING half") == [(20,)]
    world.sql("DROP TABLE events")
    world.admin("DROP TABLESPACE fast")
    space.rmdir()


def test_a_new_partition_shows_no_one_more_than_the_parent(world):
    reader, backup = world.role("lifecycle_reader"), world.role("lifecycle_backup")
    world.table()
    world.sql(
        "GRANT SELECT ON events TO lifecycle_backup",
        "ALTER TABLE events ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY own ON events USING (device_id = 1)",
        "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT, DELETE ON TABLES TO lifecycle_reader, "
        "lifecycle_backup",
        "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT UPDATE ON TABLES TO PUBLIC",
    )
    world.policy()
    world.converge()
    world.insert(month(), 5)
    with world.connect(backup) as connection:
        assert connection.execute("SELECT count(*) FROM events").fetchone() == (1,)
        assert connection.execute(f"SELECT count(*) FROM {named(0)}").fetchone() == (0,)
    for dsn, statement in ((reader, "TABLE {}"), (backup, "DELETE FROM {}"), (reader, "UPDATE {} SET detail = NULL")):
        with world.connect(dsn) as connection, pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute(statement.format(named(0)))


def test_subpartitions_by_hash(plain):
    plain.table([-3], default=True, columns=f"{COLUMNS}, PRIMARY KEY (device_id, event_time)")
    plain.sql("ALTER TABLE events REPLICA IDENTITY FULL")
    plain.insert(month(), 40)
    plain.policy(subpartition={"hash": "detail", "count": 3})
    assert "every unique index must include detail" in plain.run("run-now", code=1).out
    plain.policy(subpartition={"hash": "device_id", "count": 3})
    plain.converge()
    assert plain.partitions(named(0)) == [f"{named(0)}_h{n}" for n in range(3)]
    assert plain.count(named(0)) == 40
    assert plain.value(f"SELECT relreplident FROM pg_class WHERE relname = '{named(0)}_h2'") == "f"
    assert "subpartition: {hash: device_id, count: 3}" in plain.run("init").out


def test_postgis_columns_are_indexed_archived_and_restored(with_extension):
    world = with_extension("postgis")
    world.admin("CREATE EXTENSION postgis")
    world.table([-3], columns=f"{COLUMNS}, place geometry(Point, 4326) DEFAULT ST_Point(random(), 0.1, 4326)", rows=5)
    world.sql("CREATE INDEX ON events USING gist (place)", "CREATE INDEX ON events USING gin (detail)")
    before = world.sql("SELECT * FROM events ORDER BY event_time")
    world.policy(archive="kept")
    world.converge()
    world.run("restore", "events", named(-3))
    assert world.sql("SELECT * FROM events ORDER BY event_time") == before
    assert world.value(f"SELECT count(*) FROM pg_indexes WHERE tablename IN ('{named(0)}', '{named(-3)}')") == 4


def test_an_exact_name_wins_over_a_pattern_and_partitions_never_match(one):
    for schema in ("tenant_a", "tenant_b", "shop"):
        one.sql(f"CREATE SCHEMA {schema}", f"SET search_path = {schema}")
        one.table(range(-3, 0))
    one.policy(
        {"table": "tenant_*.events*", "subpartition": {"hash": "device_id", "count": 2}},
        {"table": "tenant_b.events", "retain": "forever"},
    )
    one.converge()
    assert [len(one.partitions(f"{schema}.events")) for schema in ("tenant_a", "tenant_b", "shop")] == [4, 5, 3]
    assert one.run("audit", "--format", "json").json["without_policy"][0]["table"] == "shop.events"


def test_a_database_that_is_down_does_not_stop_the_others(one):
    one.table()
    down = make_conninfo(host=str(one.folder), password="hunter2")
    one.policy({"database": down}, {"database": one.dsn})
    outcome = one.run("run-now", dsn="", code=3)
    assert "cannot reach" in outcome.err
    assert "hunter2" not in outcome.text
    assert one.partitions() == names([0, 1])
    assert not one.run("audit", "--format", "json", dsn="", code=3).json["passed"]
    assert "several databases" in one.run("plan", code=2).err


def test_event_triggers_and_checks_find_their_usual_search_path(plain):
    plain.excuse("changes")  # The event trigger writes to a table.
    plain.sql(
        "CREATE TABLE ddl_log (tag text)",
        "CREATE FUNCTION least_id() RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 0'",
        "CREATE FUNCTION valid(id bigint) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN id >= "
        "least_id(); END'",
        "CREATE FUNCTION log() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO ddl_log "
        "VALUES (TG_TAG); END'",
        "CREATE FUNCTION format(text, name, name) RETURNS text LANGUAGE sql AS 'SELECT (1 / 0)::text'",
    )
    plain.table([-3], rows=2, default=True, columns=f"{COLUMNS}, CHECK (valid(device_id))")
    plain.insert(month(), 12_000)
    plain.admin("CREATE EVENT TRIGGER log ON ddl_command_end EXECUTE FUNCTION log()")
    plain.policy(archive="kept")
    plain.converge()
    plain.run("restore", "events", named(-3))
    assert (plain.count(), plain.count("ddl_log WHERE tag = 'DROP TABLE'")) == (12_002, 1)
