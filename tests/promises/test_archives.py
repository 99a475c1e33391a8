"""What is dropped is what was archived, and `restore` gives back those values or refuses."""

import time

import psycopg
import pytest

from scheduler.demo.server import Server
from tests.promises.support import (
    KEYED,
    PATIENT,
    attention,
    contents,
    dump,
    finished,
    kill,
    leftovers,
    load,
    other_database,
    record_of,
)
from tests.servers import OWNER, Postgres, execute
from tests.world import COLUMNS, World, eventually, month, named, names

OLD = named(-3)
TWICE = "bigint GENERATED ALWAYS AS (device_id * 2) STORED"
archived_or_detached = pytest.mark.parametrize("policy", [{"archive": "kept"}, {"grace": "1 day"}], ids=str)


def expired_table(world, columns=COLUMNS, **policy):
    world.table(range(-3, 2), rows=4, columns=columns)
    world.policy(**(policy or {"archive": "kept"}))


def assert_refused(world, *arguments, naming):
    assert naming in world.run("restore", "events", OLD, *arguments, code=1).err
    assert world.partitions() == names(range(-2, 2))
    assert world.run("hold", "list", "--format", "json").json == []


def test_a_partition_that_cannot_be_dropped_stays_attached_and_writable(one):
    expired_table(one, KEYED)
    one.sql(f"CREATE TABLE pins ({COLUMNS}, FOREIGN KEY (device_id, event_time) REFERENCES events)")
    one.insert(month(-3), table="pins")
    for _ in range(2):
        assert "pins" in one.run("run-now", code=1).text
    one.sql("UPDATE events SET detail = NULL", f"INSERT INTO events VALUES (9, '{month(-3)}')")
    assert (one.count(OLD), leftovers(one)) == (5, [])


def test_rows_deleted_after_the_archive_stay_deleted(one):
    expired_table(one)
    one.sql(f"CREATE VIEW dependent AS TABLE {OLD}")
    one.run("run-now", code=1)
    one.sql(f"DELETE FROM {OLD} WHERE device_id > 0", "DROP VIEW dependent")
    rows = contents(one, OLD)
    one.converge()
    one.run("restore", "events", OLD)
    assert (contents(one, OLD), record_of(one, "drop", OLD)["rows"]) == (rows, 1)


@pytest.mark.parametrize(
    "change",
    [
        f"INSERT INTO events VALUES (9, '{month(-3)}')",
        "UPDATE events SET detail = '0' WHERE device_id = 1",
        "DELETE FROM events WHERE device_id = 1",
        f"TRUNCATE {OLD}; INSERT INTO events SELECT n, '{month(-3)}' FROM generate_series(1, 4) n",
        "ALTER TABLE events ADD COLUMN added int DEFAULT 7; ALTER TABLE events ALTER added SET DEFAULT 8",
    ],
    ids=["insert", "update", "delete", "reload", "new column"],
)
def test_a_change_between_the_archive_and_the_drop_is_archived_too(one, change):
    expired_table(one)
    with one.holding("LOCK ONLY events IN ACCESS SHARE MODE") as application:
        process = one.spawn("run-now")
        eventually(lambda: '"archive"' in process.log.read_text())
        application.execute(change)
        rows = sorted(row for (row,) in application.execute(f"SELECT t::text FROM {OLD} t"))
        application.execute("COMMIT")
    assert (finished(process).code, one.exists(OLD)) == (0, False)
    one.run("restore", "events", OLD)
    assert (contents(one, OLD), record_of(one, "drop", OLD)["rows"]) == (rows, len(rows))


@pytest.mark.parametrize("archive", [None, "kept"])
def test_a_graced_table_with_a_row_outside_its_bounds_is_not_dropped(one, archive):
    expired_table(one, grace="1 second", archive=archive)
    one.run("run-now")
    one.insert(month(), table=OLD)
    time.sleep(1.1)  # The grace.
    assert OLD in one.run("run-now", code=1).text
    assert one.count(OLD) == 5
    one.sql(f"DELETE FROM {OLD} WHERE event_time >= '{month()}'")
    one.converge()
    assert not one.exists(OLD)


@archived_or_detached
@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE events RENAME amount TO dollars; ALTER TABLE events ADD amount bigint",
        "ALTER TABLE events DROP amount; ALTER TABLE events ADD amount bigint",
        "ALTER TABLE events RENAME amount TO x; ALTER TABLE events RENAME tax TO amount; "
        "ALTER TABLE events RENAME x TO tax",
    ],
    ids=["renamed", "dropped", "swapped"],
)
def test_restore_refuses_a_column_whose_name_now_means_another(one, policy, change):
    expired_table(one, f"{COLUMNS}, amount bigint DEFAULT 12, tax bigint DEFAULT 1", **policy)
    one.converge()
    one.sql(change)
    assert_refused(one, naming="amount")


def test_restore_refuses_an_archive_whose_generated_column_was_made_ordinary(one):
    expired_table(one, f"{COLUMNS}, derived {TWICE}")
    one.converge()
    one.sql("ALTER TABLE events ALTER derived DROP EXPRESSION")
    assert_refused(one, naming="derived")


def change_expression(world):
    if world.version >= 17:
        world.sql("ALTER TABLE events ALTER derived SET EXPRESSION AS (device_id * 3)")
    else:
        world.sql("ALTER TABLE events DROP derived, ADD derived bigint GENERATED ALWAYS AS (device_id * 3) STORED")


def test_restore_refuses_a_detached_table_with_another_generation_expression(plain):
    expired_table(plain, f"{COLUMNS}, derived {TWICE}", grace="1 day")
    plain.converge()
    change_expression(plain)
    assert_refused(plain, naming="derived")
    assert plain.value(f"SELECT sum(derived) FROM {OLD}") == 12


def test_rows_from_an_archive_follow_the_present_generation_expression(one):
    if one.version < 17:
        pytest.skip("needs PostgreSQL 17")
    expired_table(one, f"{COLUMNS}, derived {TWICE}")
    one.converge()
    change_expression(one)
    one.run("restore", "events", OLD)
    assert one.sql(f"SELECT derived FROM {OLD} ORDER BY device_id") == [(0,), (3,), (6,), (9,)]


def test_restore_refuses_the_manifest_of_another_table(one):
    for name in ("events", "logs"):
        one.table(range(-3, 2), name, rows=4)
    one.sql("CREATE SCHEMA other", f"ALTER TABLE {named(-3, 'logs')} SET SCHEMA other")
    one.sql("ALTER TABLE logs SET SCHEMA other", "ALTER TABLE other.logs RENAME TO events")
    one.sql(f"ALTER TABLE other.{named(-3, 'logs')} RENAME TO {OLD}")
    one.policy(table="*.events", archive="kept")
    one.converge()
    (manifest,) = one.folder.glob("kept/*/other.events/*.json")
    assert_refused(one, "--from", manifest, naming="other.events")
    assert_refused(one, "--from", manifest, "--yes", naming="other.events")


def test_the_archive_of_another_database_needs_from_and_yes(one):
    expired_table(one)
    rows = contents(one, OLD)
    one.converge()
    (manifest,) = one.folder.glob("kept/**/*.json")
    with other_database(one) as other:
        other.table(range(-2, 2))
        assert_refused(other, "--from", manifest, naming="--yes")
        other.run("restore", "events", OLD, "--from", manifest, "--yes")
        assert contents(other, OLD) == rows


def test_a_database_of_the_same_name_on_another_server_is_another_database(own_server):
    expired_table(own_server)
    own_server.converge()
    server = Server(own_server.host.server.programs).create()
    try:
        host = Postgres(server.dsn(), server)
        execute(server.dsn(), f"CREATE DATABASE app OWNER {OWNER}")
        twin = World(host, server.dsn("app"), own_server.folder)
        twin.table(range(-2, 2))
        twin.run("restore", "events", OLD, code=1)
        assert (twin.count(), twin.partitions()) == (0, names(range(-2, 2)))
        twin.close()
    finally:
        server.remove()


def test_settings_that_change_how_text_reads_change_no_value(one):
    expired_table(one, f"{COLUMNS}, list text[], ratio float8, span interval, day date, blob bytea")
    one.sql(
        r"""UPDATE events SET list = ARRAY[NULL, 'NULL'], ratio = 0.1 + 0.2::float8, span = '-1 day 2 hours',
                              day = '2020-03-04', blob = '\x5c00ff'"""
    )
    rows = contents(one, OLD)
    settings = {
        "array_nulls": "off",
        "extra_float_digits": "-3",
        "IntervalStyle": "sql_standard",
        "DateStyle": "SQL, DMY",
        "bytea_output": "escape",
    }
    database = one.connection.info.dbname
    one.sql(*(f"ALTER DATABASE {database} SET {name} = '{value}'" for name, value in settings.items()))
    one.converge()
    one.run("restore", "events", OLD)
    assert contents(one, OLD) == rows


def test_characters_that_unicode_cannot_tell_apart_keep_their_bytes(one):
    """EUC_JP has two codes for U+2252."""
    both = b"\xad\xf0\xa2\xe2"
    with other_database(one, "ENCODING 'EUC_JP' LOCALE 'C' TEMPLATE template0") as japanese:
        expired_table(japanese, f"{COLUMNS}, words text")
        japanese.sql(rf"UPDATE events SET words = convert_from('\x{both.hex()}', 'EUC_JP')")
        japanese.converge()
        japanese.run("restore", "events", OLD)
        assert japanese.sql(f"SELECT convert_to(words, 'EUC_JP') FROM {OLD}") == [(both,)] * 4


@pytest.mark.parametrize("setting", ["statement_timeout", "transaction_timeout"])
def test_a_timeout_of_the_role_ends_no_archive(one, setting):
    if setting == "transaction_timeout" and one.version < 17:
        pytest.skip("needs PostgreSQL 17")
    expired_table(one, f"{COLUMNS}, words text", archive="kept", **PATIENT)
    one.sql(f"INSERT INTO events SELECT n, '{month(-3)}', NULL, repeat('x', 1000000) FROM generate_series(1, 100) n")
    one.sql(f"ALTER ROLE {OWNER} IN DATABASE {one.connection.info.dbname} SET {setting} = '200ms'")
    one.run("run-now")
    assert (one.exists(OLD), record_of(one, "archive", OLD)["rows"]) == (False, 104)


def cut_off_restore(world):
    """Leaves the table that it was filling, with every row in it."""
    expired_table(world)
    world.converge()
    with world.holding("LOCK events IN SHARE MODE"):
        process = world.spawn("restore", "events", OLD)
        eventually(lambda: world.exists(OLD) and world.count(OLD) == 4)
        kill(world, process)


def test_a_restore_that_was_cut_off_is_a_finding_until_it_is_finished(one):
    cut_off_restore(one)
    assert f"lifecycle restore public.events {OLD}" in one.run("run-now", code=1).out
    assert "unfinished" in attention(one) and "unfinished" in one.findings()
    one.run("restore", "events", OLD)
    one.converge()
    assert one.count() == 20


def test_the_table_of_an_unfinished_restore_takes_no_row_and_no_run_drops_it(world):
    cut_off_restore(world)
    with pytest.raises(psycopg.Error, match="lifecycle_loading"):
        world.insert(month(-3), table=OLD)
    world.run("hold", "release", 1)
    world.policy(archive="kept", retain="6 months", start=f"{month(-3):%F}")
    assert "has not finished" in world.run("run-now", "--yes", code=1).out
    assert world.count(OLD) == 4
    world.run("restore", "events", OLD)
    world.insert(month(-3))
    assert world.count() == 21


@pytest.mark.parametrize("links", ["kept", "lost in a crash"])
def test_in_a_restored_dump_the_table_of_an_unfinished_restore_is_not_taken_for_a_whole_one(one, links):
    cut_off_restore(one)
    one.sql(f"TRUNCATE {OLD}", *(["TRUNCATE lifecycle.links"] if links != "kept" else []))
    one.excuse("leftovers")
    with other_database(one) as copy:
        load(copy, dump(one))
        outcome = copy.run("restore", "events", OLD, code=None)
        assert (outcome.code, copy.count()) == ((0, 20) if links == "kept" else (1, 16)), outcome.text
