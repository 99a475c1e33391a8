"""A ledger and archives that release 0.1.0 wrote still serve. See tests/released/README.md."""

import json
import shutil
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

from tests.promises.support import contents, dump, hook, leftovers, load, subscriber
from tests.world import eventually

RELEASED = Path(__file__).parents[1] / "released"
ODD, ODD_2018 = '"Büro 2"."Odd ""Name"""', '"Büro 2"."Odd ""Name"" 2018"'
CASE = 'case 4711: "Müller" v. O\'Neil \\ 日本'
FIRST_WRITE = ("hold", "add", "kept", "--to", "2000-01-01", "--reason", "anything")
OLD_COLUMNS = "table_id, number, at, table_name, partition, action, outcome, reason, sql, detail, hash"


def released(world):
    world.auditor = world.role("lifecycle_auditor")
    load(world, (RELEASED / "database.sql").read_bytes())
    world.as_written = contents(world, "events_as_written")
    world.sql("DROP TABLE events_as_written")
    shutil.copy(RELEASED / "policies.yaml", world.config)
    shutil.copytree(RELEASED / "archive" / "app", world.folder / "archive" / world.connection.info.dbname)
    world.excuse("leftovers")  # The seal and the fence stay until their tables have a run.
    return world


@pytest.fixture
def old(one):
    return released(one)


def version(world):
    return world.value("SELECT max(version) FROM lifecycle.migrations")


def everything(world):
    """The whole database, as text. Some pg_dumps add a random key."""
    return [line for line in dump(world).splitlines() if not line.startswith((b"\\restrict", b"\\unrestrict"))]


def altered(world, dsn=None):
    report = world.run("audit", "--format", "json", "--against", RELEASED / "audit.json", code=1, dsn=dsn).json
    return [finding["message"] for finding in report["findings"] if finding["kind"] == "history-altered"]


def assert_reports_are_true(world, dsn):
    steps = world.run("plan", "--format", "json", code=1, dsn=dsn).json
    drops = {step["partition"]: step["waits"] for step in steps if step["action"] == "drop"}
    assert (drops["events_p2019"], drops["braked_p2018"]) == (None, "approval")
    assert not {"events_p2017", "kept_p2018", 'Odd "Name" 2018'} & set(drops)
    status = world.run("status", code=1, dsn=dsn).out
    assert all(words in status for words in (CASE, "from 90 years to 2 years", "refused by the DBA", "kept_p2018"))
    records = world.run("history", "events", "--action", "drop", "--format", "json", dsn=dsn).json
    assert [(record["partition"][-4:], record["outcome"], record["rows"]) for record in records] == [
        *((year, "done", 3) for year in ("2015", "2016", "2018")),
        ("2019", "failed", None),
    ]
    holds = world.run("hold", "list", "--format", "json", dsn=dsn).json
    assert [(hold["id"], hold["reason"]) for hold in holds if hold["table"] == "public.events"] == [(1, CASE)]
    assert altered(world, dsn) == []


def test_it_is_read_as_it_is_and_then_migrates_whole(plain):
    old = released(plain)
    before, records = everything(old), old.sql(f"SELECT {OLD_COLUMNS} FROM lifecycle.history ORDER BY 1, 2")
    for dsn in (old.dsn, old.auditor):
        assert_reports_are_true(old, make_conninfo(dsn, options="-c default_transaction_read_only=on"))
    chains = old.run("audit", "--format", "json", code=1).json["chains"]
    then = json.loads((RELEASED / "audit.json").read_text("utf-8"))["chains"]
    assert {chain["id"]: chain["head"] for chain in chains} == {chain["id"]: chain["head"] for chain in then}
    old.run("restore", "events", "events_p2015", "--dry-run")
    assert everything(old) == before

    old.run(*FIRST_WRITE)
    assert version(old) == 2
    assert old.sql(f"SELECT {OLD_COLUMNS} FROM lifecycle.history WHERE hash_version = 1 ORDER BY 1, 2") == records
    assert old.sql("SELECT partition, row_count FROM lifecycle.archives ORDER BY 1") == [
        (f"events_p{year}", 3) for year in (2015, 2016, 2018, 2019)
    ]
    for dsn in (old.dsn, old.auditor):
        assert_reports_are_true(old, dsn)
    assert old.sql(
        """SELECT oid::regclass FROM pg_class WHERE relnamespace = 'lifecycle'::regnamespace AND relkind = 'r'
           AND (NOT has_table_privilege('lifecycle_auditor', oid, 'SELECT')
                OR has_table_privilege('lifecycle_auditor', oid, 'INSERT, UPDATE, DELETE'))"""
    ) == []  # fmt: skip


def test_runs_carry_on_where_it_left_off(plain):
    old = released(plain)
    old.run("run-now", code=1)
    assert (leftovers(old), old.exists("events_p2019"), altered(old)) == ([], False, [])
    assert [old.count(table) for table in ("events_p2017", "braked_p2018", "kept_p2018", ODD_2018)] == [3] * 4
    assert [record["partition"] for record in old.history("vanish")] == ["braked_p2017"]
    old.converge("--yes")
    assert [old.count(table) for table in ("events_p2017", "kept_p2018", ODD_2018)] == [3] * 3
    assert not old.exists("braked_p2018")
    old.run("hold", "release", 1)
    old.converge("--yes")
    for year in range(2015, 2020):
        old.run("restore", "events", f"events_p{year}")
    assert contents(old) == old.as_written
    old.run("restore", ODD, 'Odd "Name" 2018')
    assert (old.count(ODD), altered(old)) == (3, [])


@pytest.mark.parametrize("migrated", [False, True])
def test_an_old_record_that_was_altered_is_found(old, migrated):
    if migrated:
        old.run(*FIRST_WRITE)
    old.sql("UPDATE lifecycle.history SET row_count = 2 WHERE partition = 'events_p2015' AND action = 'drop'")
    assert ["was changed" in message for message in altered(old)] == [True]


def test_a_hold_keeps_a_partition_that_was_sealed_and_the_seal_goes(old):
    old.run("hold", "add", "events", "--from", "2019-01-01", "--to", "2020-01-01", "--reason", "late")
    old.converge("--yes")
    old.insert("2019-07-01")
    assert (old.count("events_p2019"), leftovers(old)) == (4, [])


def test_a_fence_that_was_left_rejects_no_write_and_hides_no_row(old):
    old.run(*FIRST_WRITE)
    old.insert("2027-06-01", 2, "fenced")
    old.config.write_text("policies: [{table: fenced, interval: 1 year, ahead: 40 years, retain: forever}]")
    old.run("rescue", "fenced")
    assert (old.count("fenced_p2027"), old.count("fenced_default"), old.count("lifecycle.strays")) == (2, 0, 0)


def test_a_migration_that_fails_leaves_the_old_ledger_whole(old):
    with hook(old, "tg_tag = 'CREATE FUNCTION'", "RAISE 'refused by the DBA'", once=False):
        before = everything(old)
        assert "refused by the DBA" in old.run("run-now", code=1).err
        assert [line for line in everything(old) if b"setval" not in line] == [
            line for line in before if b"setval" not in line
        ]


def test_a_view_on_the_old_ledger_is_named_as_the_obstacle(old):
    old.sql("CREATE VIEW dashboard AS SELECT relation, last_run FROM lifecycle.tables")
    said = old.run("run-now", code=1).err
    assert ("dashboard" in said, "as its owner" in said, version(old)) == (True, False, 1)


def test_a_superuser_who_migrates_leaves_the_ledger_to_its_owner(old):
    old.run(*FIRST_WRITE, dsn=old.admin_dsn)
    old.converge("--yes")
    assert altered(old, old.auditor) == []


@pytest.mark.parametrize("tables", ["ALL TABLES", "TABLE lifecycle.history, lifecycle.tables, lifecycle.partitions"])
def test_subscribers_of_the_ledger_follow_its_migration(old, tables):
    ((seal,),) = old.sql("SELECT seal FROM lifecycle.partitions WHERE seal IS NOT NULL")
    old.sql(f"ALTER TABLE events_p2019 DROP CONSTRAINT {seal}")  # It would stop the subscriber's first copy.
    old.sql("UPDATE lifecycle.partitions SET state = 'detaching' WHERE name = 'events_p2019'")
    schema = dump(old, "--schema-only")
    old.admin(f"CREATE PUBLICATION feed FOR {tables} WITH (publish_via_partition_root)")
    with subscriber(old, schema) as replica:
        said = old.run("run-now", "--only", "create", code=1).err
        assert (version(old), "feed" in said) == (1, True)
        replica.sql(said[said.index("CREATE SCHEMA") :])
        old.run("run-now", "kept", "--only", "create", "--yes")
        old.run(*FIRST_WRITE)
        eventually(lambda: replica.count("lifecycle.history") == old.count("lifecycle.history"), 10)
        for table in ("lifecycle.history", "lifecycle.tables", "lifecycle.partitions"):
            columns = ", ".join(column.name for column in old.connection.execute(f"TABLE {table}").description)
            query = f"SELECT ROW({columns})::text FROM {table} ORDER BY 1"
            assert replica.sql(query) == old.sql(query)
        if tables == "ALL TABLES":
            replica.admin("ALTER SUBSCRIPTION feed DISABLE")
            assert_can_take_over(replica)


def assert_can_take_over(replica):
    assert "written in another database" in replica.run("run-now", "events", code=1).out
    assert replica.count("events_p2019") == 3
    replica.converge("--yes")
    assert (replica.exists("events_p2019"), replica.count("events_p2017"), altered(replica)) == (False, 3, [])


def test_verify_notices_a_lost_archive_before_the_ledger_is_migrated(old):
    for file in old.folder.glob("archive/*/*/events_p2015*"):
        file.unlink()
    assert "is gone" in old.run("archive", "verify", code=1).text
