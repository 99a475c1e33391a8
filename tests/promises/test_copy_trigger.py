"""While a copy follows a partition, the application's writes and the backups work as they did."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.actions.copying import (
    KEYED,
    SPLIT,
    Killed,
    assert_mirrored,
    between_phases,
    in_turn,
    kill,
    once_before,
    stopped_before,
    wide,
)
from tests.promises.support import contents, leftovers, server_of
from tests.promises.test_copy_log import SWAP, referring
from tests.servers import OWNER, PASSWORD, execute
from tests.world import COLUMNS, INSERT, eventually, month, named

AT_ONCE = "writes to the copy at once"


def test_xml_is_unchanged(plain):
    wide(plain, f"{KEYED}, x xml")
    try:
        plain.sql("SELECT '<a/>'::xml")
    except psycopg.errors.FeatureNotSupported:
        pytest.skip("this server was built without libxml")
    values = ["""'<?xml version="1.0" encoding="UTF-8"?><a/>'""", r"E'\n\n<a/>'"]

    def write():
        for t in ("events", "mirror"):
            for n, v in enumerate(values):
                plain.sql(f"INSERT INTO {t} VALUES ({70 + n}, '{month(-1)}', NULL, {v})")

    with once_before(plain, SWAP, write):
        plain.run(*SPLIT)
    q = "SELECT x::text FROM {} WHERE x IS NOT NULL ORDER BY device_id"
    assert plain.sql(q.format("events")) == plain.sql(q.format("mirror"))


@pytest.mark.parametrize("timing", ["DEFERRABLE INITIALLY DEFERRED", "DEFERRABLE", ""])
def test_deferred_unique_key_rejects_no_write(plain, timing):
    wide(plain, f"{COLUMNS}, UNIQUE (device_id, event_time) {timing}")
    errors = []

    def touch(number, phase):
        try:
            for t in ("events", "mirror"):
                plain.sql(f"DELETE FROM {t} WHERE device_id = 0 AND event_time = '{month(-1)}'")
                plain.sql(f"INSERT INTO {t} VALUES (0, '{month(-1)}', '{number}')")
        except Exception as e:
            errors.append((phase.record.reason, str(e)))

    with between_phases(plain, touch):
        plain.run(*SPLIT)
    assert not errors
    assert_mirrored(plain)


def test_a_row_that_a_trigger_changed_does_not_linger_in_the_copy(plain):
    referring(plain, "")
    plain.sql(
        """CREATE FUNCTION enrich() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           UPDATE public.events SET detail = '1' WHERE device_id = NEW.device_id AND event_time = NEW.event_time;
           RETURN NULL; END $$""",
        "CREATE TRIGGER enrich AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION enrich()",
    )
    stopped_before(plain, SWAP)
    try:
        plain.sql(f"INSERT INTO events VALUES (77, '{month(-1)}')", "DELETE FROM events WHERE device_id = 77")
        assert plain.value("DELETE FROM devices WHERE device_id = 77 RETURNING true")
    finally:
        plain.run(*SPLIT)


@pytest.mark.parametrize("how", ["pg_read_all_data", "default privileges"])
def test_a_backup_role_can_dump_meanwhile(plain, how):
    wide(plain)
    role = "backup" + str(len(how))
    dsn = plain.role(role)
    if how == "pg_read_all_data":
        plain.admin(f"GRANT pg_read_all_data TO {role}")
    else:
        plain.sql(
            f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}",
            f"ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO {role}",
        )
    plain.run("run-now")
    command = [server_of(plain).programs / "pg_dump", *(["-n", "public"] if how != "pg_read_all_data" else []), dsn]
    before = subprocess.run(command, capture_output=True)
    assert before.returncode == 0, ("BEFORE", before.stderr)
    stopped_before(plain, SWAP)
    during = subprocess.run(command, capture_output=True)
    plain.run(*SPLIT)
    assert not during.stderr.decode()


def equip(world, events, name="'audit'", kinds="'r'"):
    world.sql(
        "CREATE TABLE trail (op text, tbl text)",
        """CREATE FUNCTION trail() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN INSERT INTO public.trail VALUES (TG_OP, TG_TABLE_NAME); RETURN NULL; END $$""",
    )
    world.admin(
        f"""CREATE FUNCTION equip() RETURNS event_trigger LANGUAGE plpgsql AS $$ DECLARE t record; BEGIN
            FOR t IN SELECT c.oid, c.relname FROM pg_event_trigger_ddl_commands() d JOIN pg_class c ON c.oid = objid
                     WHERE command_tag = 'CREATE TABLE' AND relkind IN ({kinds}) AND schema_name = 'public'
                       AND relname NOT IN ('mirror', 'events') LOOP
                IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = t.oid AND tgname = {name}) THEN
                EXECUTE format('CREATE TRIGGER %I AFTER {events} ON %s FOR EACH ROW EXECUTE FUNCTION public.trail()',
                               {name}, t.oid::regclass);
                END IF;
            END LOOP; END $$""",
        "CREATE EVENT TRIGGER equip ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION equip()",
    )


@pytest.mark.parametrize("events,when", [("INSERT OR UPDATE OR DELETE", SWAP), ("DELETE", "catches up, and counts")])
def test_a_trigger_that_an_event_trigger_gives_the_copy_never_fires(plain, events, when):
    equip(plain, events)
    wide(plain)
    plain.sql("TRUNCATE trail")
    with once_before(
        plain, when, lambda: plain.sql(f"UPDATE events SET detail = '1' WHERE event_time = '{month(-1)}'")
    ):
        plain.run(*SPLIT)
    assert [r for r in plain.sql("TABLE trail") if r != ("UPDATE", "events_old")] == []


@pytest.mark.parametrize(
    "name,kinds",
    [("'audit'", "'r'"), ("t.relname || '_audit'", "'r'"), ("'audit'", "'r', 'p'")],
    ids=["fixed", "by_table", "partitioned_too"],
)
def test_and_the_partition_s_own_fires_once_afterwards(plain, name, kinds):
    equip(plain, "INSERT OR UPDATE OR DELETE", name, kinds)
    wide(plain)
    plain.run(*SPLIT)
    plain.sql("TRUNCATE trail", f"INSERT INTO events VALUES (77, '{month(-1)}')")
    have = plain.sql(f"SELECT tgname FROM pg_trigger WHERE tgrelid = '{named(-1)}'::regclass")
    assert plain.count("trail") == 1, have


def test_postgis_values_are_unchanged(with_extension):
    w = with_extension("postgis")
    w.admin("CREATE EXTENSION postgis")
    wide(w, f"{KEYED}, g geometry, h geography, b box2d, c box3d")
    w.sql("CREATE INDEX ON events USING gist (g)")
    p = "ST_SetSRID(ST_MakePoint(0.1::float8 + 0.2::float8, 1e-5::float8 / 3), 4326)"

    def write():
        for t in ("events", "mirror"):
            w.sql(f"INSERT INTO {t} VALUES (77, '{month(-1)}', NULL, {p}, {p}::geography, box2d({p}), box3d({p}))")

    with once_before(w, SWAP, write):
        w.run(*SPLIT)
    q = "SELECT g::text, h::text, ST_YMin(b), ST_YMin(c) FROM {} WHERE device_id = 77"
    assert w.sql(q.format("events")) == w.sql(q.format("mirror"))


@pytest.mark.parametrize(
    "first",
    [
        "SELECT FROM devices WHERE device_id = {0} FOR UPDATE; UPDATE events SET detail = '2' WHERE device_id = {0}",
        "DELETE FROM devices WHERE device_id = {0}",
    ],
    ids=["for_update", "cascade"],
)
def test_update_of_another_column_does_not_deadlock(plain, first):
    referring(plain, "ON DELETE CASCADE")

    def pair(n):
        with plain.connect() as a, plain.connect(application_name="b") as b, ThreadPoolExecutor(1) as pool:
            a.execute(f"BEGIN; UPDATE events SET detail = '1' WHERE device_id = {n}")
            other = pool.submit(b.execute, f"BEGIN; {first.format(n)}; COMMIT")
            eventually(
                lambda: plain.admin(
                    "SELECT 1 FROM pg_stat_activity WHERE application_name = 'b' AND wait_event_type = 'Lock'"
                )
            )
            a.execute("COMMIT")
            other.result()

    pair(1)
    stopped_before(plain, AT_ONCE)
    pair(2)
    stopped_before(plain, SWAP)
    try:
        pair(3)
    finally:
        plain.run(*SPLIT)
    assert plain.count("events WHERE device_id = 3 AND detail = '1'") == 0


def test_serializable_updates_of_different_rows_do_not_abort_each_other(plain):
    wide(plain)
    plain.sql(
        "ALTER TABLE events_old SET (fillfactor = 50)",
        f"INSERT INTO events SELECT n, '{month(-1)}' FROM generate_series(100, 3000) n",
        "VACUUM ANALYZE events",
    )

    def pair():
        with plain.connect() as a, plain.connect() as b:
            a.execute("BEGIN ISOLATION LEVEL SERIALIZABLE"), b.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
            for c, n in ((a, 141), (b, 150), (a, 160)):
                c.execute(f"UPDATE events SET detail = '1' WHERE device_id = {n} AND event_time = '{month(-1)}'")
            a.execute("COMMIT")
            b.execute("COMMIT")

    pair()
    stopped_before(plain, AT_ONCE)
    pair()
    stopped_before(plain, SWAP)
    try:
        pair()
    finally:
        plain.run(*SPLIT)
    assert plain.count("events WHERE detail = '1'") == 3


@pytest.mark.parametrize("day", ["$1::date", "on_the_path($1)"])
def test_a_generated_value_that_depends_on_the_writer_s_zone_is_not_changed(one, day):
    define = "CREATE FUNCTION {}(timestamptz) RETURNS date IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN {}; END'"
    one.sql(define.format("on_the_path", "$1::date"), define.format("day_of", day))
    wide(one, f"{KEYED}, day date GENERATED ALWAYS AS (day_of(event_time)) STORED")
    insert = f"BEGIN; SET LOCAL TimeZone = 'America/New_York'; INSERT INTO events VALUES (77, '{month(-1)}'); COMMIT"
    with once_before(one, SWAP, lambda: one.sql(insert)):
        assert "a generated column" in one.run(*SPLIT, code=1).text
    assert one.value("SELECT day FROM events WHERE device_id = 77") < month(-1).date()


def test_rows_that_were_truncated_after_an_insert_keep_nothing_that_they_referred_to(one):
    referring(one, "")
    stopped_before(one, SWAP)
    one.sql(f"BEGIN; {INSERT}; TRUNCATE events; DELETE FROM devices; COMMIT")
    one.run("run-now")
    assert leftovers(one) == []


def test_default_privileges_let_no_one_write_to_the_log(one):
    wide(one)
    writer = one.role("lifecycle_reader")
    one.sql(
        "GRANT ALL ON events TO lifecycle_reader", "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO lifecycle_reader"
    )
    stopped_before(one, SWAP)
    log = one.value("SELECT 'lifecycle_log_' || 'events_old'::regclass::oid")
    with one.connect(writer) as connection, pytest.raises(psycopg.errors.InsufficientPrivilege):
        connection.execute(f"DELETE FROM {log}")
    one.run(*SPLIT)


def test_an_owner_who_may_not_use_the_schema_is_refused_beforehand(one):
    wide(one)
    one.role("holder")
    one.admin(*(f"ALTER TABLE {name} OWNER TO holder" for name in ("events", "events_old")))
    one.admin("REVOKE USAGE ON SCHEMA public FROM PUBLIC")
    assert "lacks USAGE" in one.run(*SPLIT, dsn=one.admin_dsn, code=1).text


def test_keys_that_differ_only_in_timing_are_refused_beforehand(one):
    referring(one, "")
    one.sql("ALTER TABLE events_old ADD CONSTRAINT own FOREIGN KEY (device_id) REFERENCES devices DEFERRABLE")
    assert "differ only in timing" in one.run(*SPLIT, code=1).text


def test_a_row_reaches_a_copy_with_a_deferred_key_and_a_virtual_column_at_once(one):
    virtual = ", next bigint GENERATED ALWAYS AS (device_id + 1) VIRTUAL NOT NULL" if one.version >= 18 else ""
    wide(one, f"{COLUMNS}, UNIQUE (detail, event_time) DEFERRABLE INITIALLY DEFERRED{virtual}")
    stopped_before(one, SWAP)
    one.sql(INSERT, "UPDATE events SET detail = NULL WHERE device_id = 3", "DELETE FROM events WHERE device_id = 4")
    assert contents(one, one.value("SELECT 'lifecycle_copy_' || 'events_old'::regclass::oid")) == contents(one)
    one.run(*SPLIT)


def test_an_update_that_the_log_s_delete_waits_for_is_not_lost(plain):
    """Only minor releases from before late 2025, such as 16.8, would lose it."""
    wide(plain)
    update = f"UPDATE events SET detail = '{{}}' WHERE device_id = 3 AND event_time < '{month(-3)}'"
    plain.sql(update.format(1))
    with plain.connect() as application, ThreadPoolExecutor(1) as pool:

        def commit_once_awaited():
            eventually(lambda: plain.admin("SELECT 1 FROM pg_locks WHERE NOT granted"))
            application.execute("COMMIT")

        def go_back_and_on():
            application.execute(f"BEGIN; {update.format(1)}; {update.format(3)}")
            pool.submit(commit_once_awaited)

        with in_turn(plain, (AT_ONCE, lambda: plain.sql(update.format(2))), ("catches up", go_back_and_on)):
            plain.run(*SPLIT)
    assert plain.sql(f"SELECT detail FROM events WHERE device_id = 3 AND event_time < '{month(-3)}'") == [(3,)]


def test_writes_reach_the_copy_at_once_under_forced_row_security(one):
    wide(one)
    forcing = "ALTER TABLE {} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
    one.sql("CREATE POLICY every ON events USING (true)", *map(forcing.format, ("events", "events_old")))
    with pytest.raises(Killed), once_before(one, SWAP, kill):
        one.run(*SPLIT, dsn=one.admin_dsn)
    one.sql("UPDATE events SET detail = '1'")
    copy = one.value("SELECT 'lifecycle_copy_' || 'events_old'::regclass::oid")
    assert one.admin(f"SELECT count(*) FROM {copy} WHERE detail = '1'") == [(100,)]
    one.run(*SPLIT, dsn=one.admin_dsn)


def test_a_tsquery_keeps_its_grouping(one):
    wide(one, f"{KEYED}, words tsquery")
    words = "('a'::tsquery && 'b & c'::tsquery)"
    with once_before(one, SWAP, lambda: one.sql(f"INSERT INTO events VALUES (77, '{month(-1)}', NULL, {words})")):
        one.run(*SPLIT)
    assert one.count(f"events WHERE words = {words}") == 1


def test_a_worker_s_default_privileges_do_not_open_the_log(citus):
    wide(citus, months=2)
    citus.role("analyst")
    workers = [worker.dsn(citus.connection.info.dbname) for worker in citus.host.workers]
    for node in (citus.admin_dsn, *workers):
        grant = f"ALTER DEFAULT PRIVILEGES FOR ROLE {OWNER} GRANT ALL ON TABLES TO analyst"
        execute(node, "SET citus.enable_ddl_propagation = off", grant)
    stopped_before(citus, SWAP)
    log = citus.value("SELECT 'lifecycle_log_' || 'events_old'::regclass::oid")
    for node in workers:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            execute(make_conninfo(node, user="analyst", password=PASSWORD), f"TABLE {log}")
    citus.run(*SPLIT)
