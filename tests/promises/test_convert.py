"""`convert` changes neither what the application may do nor who may read the rows."""

import re

import pytest

from tests.promises.support import CONVERT, PATIENT, finished, hook, is_partitioned, kill, slowed
from tests.servers import OWNER
from tests.world import COLUMNS, INSERT, eventually, month

EXTEND = (*CONVERT, "--extend-keys")
BUILDS_AN_INDEX = "tg_tag = 'CREATE INDEX' AND current_query() ~ 'INDEX CONCURRENTLY'"
STAMP = "CREATE TRIGGER stamper BEFORE INSERT ON public.events FOR EACH ROW EXECUTE FUNCTION public.stamp()"
BODIES = {
    "after a comment": "-- the server's time, not the client's\n NEW.event_time := now();",
    "whole row": "NEW := jsonb_populate_record(NEW, jsonb_build_object('event_' || 'time', now()));",
    "another column": "NEW.detail := '1';",
}


def plain_table(world, key=""):
    world.sql(f"CREATE TABLE events ({COLUMNS}, id serial {key})")
    world.insert(month(-1), 20)
    world.policy(**PATIENT)


def stamp_function(world, body):
    world.sql(f"CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} RETURN NEW; END $$")


def building(world):
    return world.value("SELECT count(*) FROM pg_stat_progress_create_index WHERE phase ~ '^waiting'")


@pytest.mark.parametrize("body", BODIES)
def test_any_before_insert_row_trigger_is_refused_until_it_is_disabled(one, body):
    plain_table(one)
    stamp_function(one, BODIES[body])
    one.sql(STAMP)
    assert "stamper" in one.run(*CONVERT, code=1).err
    assert not is_partitioned(one)
    one.sql("ALTER TABLE events DISABLE TRIGGER stamper")
    one.run(*CONVERT)
    assert (is_partitioned(one), one.count()) == (True, 20)
    assert one.sql("SELECT DISTINCT tgenabled FROM pg_trigger WHERE tgname = 'stamper'") == [("D",)]


def test_a_before_insert_trigger_that_arrives_before_the_swap_is_refused(one):
    plain_table(one, "PRIMARY KEY")
    stamp_function(one, BODIES["after a comment"])
    with hook(one, BUILDS_AN_INDEX, STAMP) as probe:
        said = one.run(*EXTEND, code=1).text
        assert probe.ended == 1
    assert "stamper" in said
    assert "nothing was changed" not in said
    one.run(*re.search(r"lifecycle (convert \S+ --abort)\n?$", said)[1].split())
    one.sql("INSERT INTO events (device_id) VALUES (1)")
    assert (is_partitioned(one), one.count()) == (False, 21)


def test_grants_changed_during_the_conversion_carry_over(one):
    for role in ("lifecycle_writer", "lifecycle_reader"):
        one.role(role)
    plain_table(one, "PRIMARY KEY")
    one.sql("GRANT SELECT ON events TO lifecycle_reader")
    with one.holding(INSERT):
        process = one.spawn(*EXTEND)
        eventually(lambda: building(one))
        one.sql("GRANT INSERT, UPDATE (detail) ON events TO lifecycle_writer")
        one.sql("REVOKE SELECT ON events FROM lifecycle_reader")
    assert (finished(process).code, is_partitioned(one)) == (0, True)
    assert one.sql(
        """SELECT has_table_privilege('lifecycle_writer', 'events', 'INSERT'),
                  has_column_privilege('lifecycle_writer', 'events', 'detail', 'UPDATE'),
                  has_table_privilege('lifecycle_reader', 'events', 'SELECT')"""
    ) == [(True, True, False)]


def test_row_security_turned_on_during_the_conversion_carries_over(one):
    reader = one.role("lifecycle_reader")
    plain_table(one, "PRIMARY KEY")
    one.sql("GRANT SELECT ON events TO lifecycle_reader")
    secure = """ALTER TABLE public.events ENABLE ROW LEVEL SECURITY;
                CREATE POLICY mine ON public.events USING (device_id = 1)"""
    with hook(one, BUILDS_AN_INDEX, secure) as probe:
        one.run(*EXTEND, code=None)
        assert probe.ended == 1
    one.run(*EXTEND)
    assert is_partitioned(one)
    with one.connect(reader) as connection:
        assert connection.execute("SELECT device_id FROM events").fetchall() == [(1,)]


@pytest.mark.parametrize("grant", ["SELECT ON events TO lifecycle_reader", "SELECT (detail) ON events TO PUBLIC"])
def test_only_the_parent_keeps_the_grants(one, grant):
    one.role("lifecycle_reader")
    plain_table(one)
    one.sql(f"GRANT {grant}")
    one.run(*CONVERT)
    readable = """SELECT relid::text FROM pg_partition_tree('events')
                  WHERE has_any_column_privilege('lifecycle_reader', relid, 'SELECT')"""
    assert one.sql(readable) == [("events",)]


def test_an_index_build_is_recorded_only_once_the_index_is_valid(one):
    def builds():
        return [record for record in one.history() if "INDEX CONCURRENTLY" in (record["sql"] or "")]

    plain_table(one, "PRIMARY KEY")
    with one.holding(INSERT):
        process = one.spawn(*EXTEND)
        eventually(lambda: building(one))
        kill(one, process)
    assert builds() == []
    one.run(*EXTEND)
    assert len([record for record in builds() if "CREATE UNIQUE INDEX" in record["sql"]]) == 1
    assert (is_partitioned(one), one.count("pg_index WHERE NOT indisvalid")) == (True, 0)


@pytest.mark.parametrize("setting", ["statement_timeout", "transaction_timeout"])
def test_a_timeout_of_the_role_ends_no_index_build(one, setting):
    if setting == "transaction_timeout" and one.version < 17:
        pytest.skip("needs PostgreSQL 17")
    plain_table(one, "PRIMARY KEY")
    one.sql(f"ALTER ROLE {OWNER} IN DATABASE {one.connection.info.dbname} SET {setting} = '500ms'")
    with slowed(one, BUILDS_AN_INDEX, 0.7) as probe:
        one.run(*EXTEND)
        assert (probe.began, probe.ended) == (1, 1)
    assert is_partitioned(one)


@pytest.mark.parametrize(
    "reader",
    [
        "VIEW recent AS SELECT * FROM {} events",
        "POLICY recent ON events FOR INSERT WITH CHECK (NOT EXISTS (SELECT FROM {} events e WHERE e.id < 0))",
    ],
    ids=["view", "policy"],
)
def test_what_reads_the_table_with_only_is_refused(one, reader):
    plain_table(one)
    one.sql("CREATE TABLE events_old ()", "CREATE VIEW other AS SELECT id FROM events, ONLY events_old")
    one.sql(f"CREATE {reader.format('ONLY')}")
    refusal = one.run(*CONVERT, code=1).err
    assert ("ONLY" in refusal, "recent" in refusal, is_partitioned(one)) == (True, True, False)
    one.sql("DROP VIEW IF EXISTS recent", "DROP POLICY IF EXISTS recent ON events", f"CREATE {reader.format('')}")
    one.run(*CONVERT)


def test_a_trigger_whose_condition_is_replaced_during_the_conversion_keeps_the_new_one(one):
    plain_table(one)
    stamp_function(one, "RETURN NULL;")
    guard = "CREATE OR REPLACE TRIGGER guard BEFORE DELETE ON events FOR EACH ROW WHEN ({}) EXECUTE FUNCTION stamp()"
    one.sql(guard.format("OLD.device_id < 1"))
    with one.connect() as blocker:
        blocker.execute("BEGIN; LOCK events IN ACCESS SHARE MODE")
        process = one.spawn(*CONVERT)
        eventually(
            lambda: one.count("pg_stat_activity WHERE application_name = 'lifecycle' AND wait_event = 'PgSleep'")
        )
        blocker.execute(guard.format("OLD.device_id < 10"))
        blocker.execute("COMMIT")
    assert finished(process).code == 0
    one.sql("DELETE FROM events")
    assert one.count() == 10


def test_a_security_label_is_not_left_behind(one):
    """No label provider comes with PostgreSQL, so the label is written as a provider would."""
    plain_table(one, "PRIMARY KEY")
    one.admin("INSERT INTO pg_seclabel VALUES ('events'::regclass, 'pg_class'::regclass, 1, 'anon', 'MASKED')")
    assert "security labels for anon" in one.run(*EXTEND, code=1).text
    assert not is_partitioned(one)
