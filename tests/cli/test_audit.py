"""The audit's findings and formats, and tables that are detached."""

import csv
import io
import re
import time
from datetime import timedelta
from pathlib import Path

import pytest

from scheduler import Lifecycle, LifecycleError
from scheduler.db.connection import Database
from tests.actions import test_ids as ids
from tests.actions.test_nesting import tenant, tenants
from tests.promises.support import end_grace, new_tablespace
from tests.servers import OWNER
from tests.world import month, named, names

GRANTS = Path(__file__).parents[2] / "deploy" / "auditor.sql"


@pytest.fixture
def tidy(one):
    one.table(range(-4, 0), rows=3)
    one.policy()
    one.converge()
    return one


def test_a_partition_is_overdue_only_once_the_schedule_has_had_its_chance(world):
    world.table(range(-2, 4), rows=1)
    world.policy(top={"schedule": "@daily"})
    assert world.findings("--at", (month(1) + timedelta(hours=23)).isoformat()) == {}
    assert named(-2) in world.findings("--at", (month(1) + timedelta(hours=26)).isoformat())["overdue"]


def test_the_report_gives_the_evidence(tidy):
    report = tidy.run("audit", "--format", "json").json
    (table,) = report["tables"]
    assert (report["passed"], table["oldest"], table["oldest_is_exact"]) == (True, month(-2).isoformat(), True)
    assert table["next_expiry"] == {"partition": named(-2), "at": month(1).isoformat()}
    assert (table["removed"]["dropped"], table["removed"]["rows"]) == (2, 6)
    assert [entry["partition"] for entry in report["removals"]] == names([-4, -3])
    assert report["chains"][0]["head"] == tidy.history()[-1]["hash"]
    assert report["chains"][0]["head"] in tidy.run("audit").out
    assert tidy.run("audit", "--format", "json", "--since", "2999-01-01").json["removals"] == []


def test_rows_older_than_max_age(one):
    one.table(range(-1, 2))
    one.partition("wide", month(-30), month(-1))
    one.insert(month(-2))
    one.policy(max_age="3 months")
    assert one.findings() == {}
    one.insert(month(-20))
    assert (
        f"wide has rows older than max_age 3 months, the oldest dated {month(-20):%Y-%m-%d}"
        in one.findings()["max-age"]
    )


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE lifecycle.history SET row_count = 0 WHERE number = 3",
        "UPDATE lifecycle.history SET at = at - interval '1 microsecond' WHERE number = 1",
        "UPDATE lifecycle.history SET policy = 'not json' WHERE number = 4",
        "DELETE FROM lifecycle.history WHERE number = 2",
        "DELETE FROM lifecycle.history WHERE number = 4",
        "TRUNCATE lifecycle.history",
        "CREATE TEMP TABLE h AS TABLE lifecycle.history LIMIT 1; UPDATE h SET number = 5; INSERT INTO "
        "lifecycle.history TABLE h",
    ],
)
def test_altered_history_is_found(tidy, change):
    tidy.sql(change)
    assert "history-altered" in tidy.findings()
    tidy.run("history")


@pytest.mark.parametrize(
    "change",
    [
        """DELETE FROM lifecycle.history WHERE number = 4;
           UPDATE lifecycle.chains SET length = 3, head = (SELECT hash FROM lifecycle.history WHERE number = 3)""",
        "DROP SCHEMA lifecycle CASCADE",
    ],
)
def test_an_earlier_report_catches_a_cut_off_tail(tidy, change):
    earlier = tidy.folder / "earlier.json"
    earlier.write_text(tidy.run("audit", "--format", "json").out, "utf-16")
    assert tidy.findings("--against", earlier) == {}
    tidy.sql(change)
    assert tidy.findings() == {}
    assert "cut short" in tidy.findings("--against", earlier)["history-altered"]
    assert "is not a report" in tidy.run("audit", "--against", tidy.config, code=2).err


def test_text_stays_text_in_csv_and_html(tidy):
    tidy.partition('"=cmd|<script>"', month(-9), month(-8))
    tidy.converge()
    tidy.run("hold", "add", "events", "--reason", "<img src=x onerror=alert(1)>")
    for command in ("audit", "history"):
        cells = [cell for row in csv.reader(io.StringIO(tidy.run(command, "--format", "csv").out)) for cell in row]
        assert "'=cmd|<script>" in cells
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    page = tidy.run("audit", "--format", "html").out
    assert not re.search(r"<script|<img|<link|https?:", page)
    assert "&lt;img src=x" in page
    assert page.index("Retention is met") < page.index('class="removed" style')


def test_the_shipped_grants_are_enough_for_an_auditor_who_can_change_nothing(world):
    world.table(range(-3, 1), rows=2, default=True)
    world.policy(max_age="1 year")
    world.converge()
    world.insert("2001-01-01")
    dsn = world.role("lifecycle_auditor")
    world.sql(GRANTS.read_text())
    assert set(world.findings(dsn=dsn)) == set(world.findings()) == {"over-age", "max-age"}
    for command in (["plan"], ["status"]):
        assert "events_default" in world.run(*command, dsn=dsn, code=1).out
    assert named(-3) in world.run("history", dsn=dsn).out
    assert "permission denied" in world.run("hold", "add", "events", "--reason", "x", dsn=dsn, code=1).err


def test_a_detached_table_is_dropped_after_its_grace(world):
    world.table(range(-3, 2), rows=2)
    world.policy(grace="7 days")
    world.converge()
    assert (world.count(named(-3)), world.partitions()) == (2, names(range(-2, 2)))
    assert named(-3) in world.run("status").out
    assert f"{named(-3)}, dropped from" in world.run("audit").out
    end_grace(world)
    assert named(-3) in world.findings()["overdue"]
    world.converge()
    assert not world.exists(named(-3))
    assert [(record["action"], record["rows"]) for record in world.history()] == [("detach", 2), ("drop", 2)]


@pytest.mark.parametrize("change", ["retain", "hold", "replaced", "renamed", "attached"])
def test_after_the_grace_it_must_still_be_the_same_expired_table(one, change):
    one.table(range(-3, 2), rows=2)
    one.policy(grace="7 days")
    one.converge()
    end_grace(one)
    name = named(-3)
    if change == "retain":
        one.policy(grace="7 days", retain="1 year")
    elif change == "hold":
        one.run("hold", "add", "events", "--reason", "wait")
    elif change == "replaced":
        one.sql(f"CREATE TABLE copy AS TABLE {name}", f"DROP TABLE {name}", f"ALTER TABLE copy RENAME TO {name}")
    elif change == "renamed":
        one.sql(f"ALTER TABLE {name} RENAME TO keep_this")
        name = "keep_this"
    else:
        one.table(name="cold")
        one.sql(f"ALTER TABLE cold ATTACH PARTITION {name} DEFAULT")
    for _ in range(2):
        one.converge("--yes")
    assert one.count(name) == 2


def test_lengthening_retain_during_the_grace_leaves_room_to_restore(one):
    one.table(range(-3, 2), rows=2)
    one.policy(grace="7 days")
    one.converge()
    one.policy(grace="7 days", retain="4 months", start="2001-01-01")
    assert f"lifecycle restore public.events {named(-3)}" in one.converge().out
    one.run("restore", "events", named(-3))
    assert (one.partitions(), one.count()) == (names(range(-4, 2)), 10)


def test_a_kept_table_is_never_dropped_and_the_audit_says_when_it_should_go(one):
    one.table(range(-3, 2), rows=2)
    one.policy(expire="detach")
    one.converge()
    end_grace(one)
    assert one.findings() == {}
    one.policy()
    one.converge("--yes")
    assert f"detached table {named(-3)}" in one.findings()["over-age"]
    one.sql(f"DROP TABLE {named(-3)}")
    assert one.findings() == {}


def dropped_tenant(world):
    """It leaves an archive that is past `archive_retain`."""
    tenants(world, count=1)
    tenant(world, 1, months=[-9, -2, -1, 0])
    world.policy(archive="kept", archive_retain="6 months")
    world.run("run-now")
    world.sql("DROP TABLE t1")
    world.run("ack", "t1", "vanished", "--reason", "left")


def test_a_hold_on_the_root_covers_the_archives_of_a_dropped_tenant_in_its_range(one):
    dropped_tenant(one)
    one.run("hold", "add", "events", "--from", month(-1), "--reason", "recent rows")
    assert "Remove it" in one.findings()["over-age"]
    one.run("hold", "add", "events", "--to", month(-8), "--reason", "old rows")
    assert one.findings() == {}


def test_a_hold_on_another_period_excuses_no_archive_of_a_dropped_table(one):
    one.table([-2, -1, 0, 1], "events_other")
    one.table([-9, -2, -1, 0, 1], rows=1)
    one.policy(table="events*", archive="kept", archive_retain="6 months")
    one.run("run-now")
    one.run("hold", "add", "events", "--from", month(5), "--reason", "later rows")
    one.sql("DROP TABLE events")
    assert "no run serves its table" in one.findings()["over-age"]
    one.policy(table="events*")
    assert "not checked against the store" in one.findings("--skip-archives")["unreadable"]


def test_the_archives_of_another_file_s_table_are_not_called_abandoned(one):
    one.table([-2, -1, 0, 1], "logs")
    one.table([-9, -2, -1, 0, 1], rows=1)
    one.policy(archive="kept", archive_retain="6 months")
    one.run("run-now")
    one.config = one.folder / "logs.yaml"
    one.policy(table="logs")
    one.run("run-now")
    assert one.findings() == {}


def test_a_hold_on_other_ids_excuses_no_table_that_is_left_behind(one):
    ids.table(one, upto=4500)
    ids.policy(one, grace="1 day")
    one.run("run-now")
    one.run("hold", "add", "events", "--from-id", 4000, "--reason", "later rows")
    one.table([0, 1], "logs")
    one.policy(table="logs")
    one.run("run-now")
    assert "events_p0" in one.findings()["over-age"]
    one.run("hold", "add", "events", "--to-id", 1000, "--reason", "early rows")
    assert one.findings() == {}


def test_the_page_s_overview_does_not_say_that_a_table_of_ids_has_no_data(one, monkeypatch):
    monkeypatch.setattr("scheduler.reports.page._COMPACT_FROM", 1)
    ids.table(one, upto=10, partitions=3)
    ids.policy(one)
    assert ">none</td>" not in one.run("audit", "--format", "html").out


def test_an_auditor_can_date_the_rows_of_a_key_that_is_an_expression(one):
    one.table(range(-1, 2), rows=1, default=True, key="(event_time AT TIME ZONE 'UTC')")
    one.policy()
    one.converge()
    one.insert(month(30))
    dsn = one.role("lifecycle_auditor")
    one.sql(GRANTS.read_text())
    assert one.findings(dsn=dsn) == {}
    assert not one.value("SELECT has_column_privilege('lifecycle_auditor', 'events', 'detail', 'SELECT')")


@pytest.mark.parametrize("altered", ["events", "logs"])
def test_both_halves_of_a_long_history_are_verified(one, altered, monkeypatch):
    monkeypatch.setattr("scheduler.ledger.evidence._LONG_HISTORY", 4)
    for name in ("events", "logs"):
        one.table(range(-4, 0), name, rows=1)
    one.policy({}, {"table": "logs"})
    one.converge()
    assert one.findings() == {}
    one.sql(f"UPDATE lifecycle.history SET row_count = 7 WHERE number = 2 AND table_name = 'public.{altered}'")
    found = one.run("audit", "--format", "json", code=1).json["findings"]
    assert [(finding["table"], finding["kind"]) for finding in found] == [(f"public.{altered}", "history-altered")]


def test_one_connection_is_enough_for_many_tables_and_a_long_history(one, monkeypatch):
    monkeypatch.setattr("scheduler.ledger.evidence._LONG_HISTORY", 4)
    monkeypatch.setattr("scheduler.db.catalog._MANY_TABLES", 2)
    monkeypatch.setattr("scheduler.db.measure._AT_ONCE", 1)
    for name in ("events", "logs"):
        one.table(range(-4, 0), name, rows=1)
    one.policy({}, {"table": "logs"})
    one.converge()
    one.sql("UPDATE lifecycle.history SET row_count = 7 WHERE number = 2")
    dsn = one.role("one_at_a_time")
    one.admin("GRANT pg_read_all_data TO one_at_a_time", "ALTER ROLE one_at_a_time CONNECTION LIMIT 1")
    found = Lifecycle.from_file(one.config, dsn).audit().findings
    assert sorted((finding.table, finding.kind) for finding in found) == [
        ("public.events", "history-altered"),
        ("public.logs", "history-altered"),
    ]
    assert one.run("status", dsn=dsn, code=None).text.count(" kB") >= 2


def test_a_failure_in_one_half_of_a_long_read_does_not_wait_for_the_other(one):
    halves, began = ("SELECT 1 / (SELECT count(*) - 1 FROM pg_sleep(1))", "SELECT pg_sleep(15)"), time.monotonic()
    with Database(one.dsn) as db, pytest.raises(LifecycleError, match="division by zero"):
        db.side_by_side(Database.rows, *halves)
    assert time.monotonic() - began < 10


def test_an_auditor_is_not_asked_for_privileges_that_only_a_run_needs(one):
    one.table(range(-3, 1), rows=1)
    one.policy(retain="forever")
    one.converge()
    one.sql("CREATE TABLE devices (id bigint PRIMARY KEY)", "INSERT INTO devices SELECT generate_series(0, 1000)")
    for name in one.partitions():
        one.sql(f"ALTER TABLE {name} ADD FOREIGN KEY (device_id) REFERENCES devices")
    dsn = one.role("lifecycle_auditor")
    one.sql(GRANTS.read_text())
    one.policy(ahead="3 months", retain="forever", move_after="1 month", move_to=new_tablespace(one))
    assert "move" in one.run("plan").out
    for command in ("plan", "status"):
        assert not re.search("lacks|may not use", one.run(command, dsn=dsn, code=None).text)


@pytest.mark.parametrize("granted", [False, True])
@pytest.mark.parametrize("runs_as_member", [False, True])
@pytest.mark.parametrize("need", ["REFERENCES ON devices", "EXECUTE ON FUNCTION greet"])
def test_an_auditor_is_told_what_the_role_that_runs_lacks(one, need, runs_as_member, granted):
    role = "lifecycle_member" if runs_as_member else OWNER
    runner = one.role(role) if runs_as_member else one.dsn
    if runs_as_member:
        one.admin(f"GRANT {OWNER} TO {role}")
    one.table(range(-3, 2))
    one.policy(retain="forever")
    one.run("run-now", dsn=runner)
    auditor = one.role("lifecycle_auditor")
    one.admin(GRANTS.read_text())
    if need.startswith("REFERENCES"):
        keys = (f"ALTER TABLE {name} ADD FOREIGN KEY (device_id) REFERENCES devices" for name in one.partitions())
        one.admin("CREATE TABLE devices (id bigint PRIMARY KEY)", *keys)
        one.policy(retain="forever", move_after="1 month", move_to=new_tablespace(one))
    else:
        one.admin("CREATE FUNCTION greet(regclass) RETURNS int RETURN 1", "REVOKE ALL ON FUNCTION greet FROM PUBLIC")
        one.policy(retain="forever", after_create="greet")
    if granted:
        one.admin(f"GRANT {need} TO {role}")
    for dsn in (runner, auditor):
        assert (f"{role} may not" in one.run("status", dsn=dsn, code=int(not granted)).out) is not granted
