"""`met` is said only of what was checked and holds, by `status`, the audit and the API alike."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from scheduler import Lifecycle, Verdict
from tests.cli.test_audit import GRANTS
from tests.promises.support import attention, verdicts
from tests.promises.test_departures import tidy
from tests.world import lifecycle, month, named

MET, NOT_MET, UNKNOWN = ({verdict} for verdict in ("met", "not met", "could not tell"))


@pytest.mark.parametrize(("lower", "upper"), [(month(-90), "MAXVALUE"), ("MINVALUE", month(2)), (month(-90), month(2))])
def test_rows_that_a_wide_partition_keeps_past_the_limit(world, lower, upper):
    world.table()
    world.partition("wide", lower, upper)
    world.insert(month(-2))
    world.policy()
    assert "cannot act on its rows" in world.converge().out
    assert verdicts(world) == MET
    world.insert(month(-80))
    assert verdicts(world) == NOT_MET
    assert f"older than 3 months (retain + interval), the oldest dated {month(-80):%F}" in world.findings()["max-age"]
    world.policy(max_age="10 years")
    assert verdicts(world) == MET
    world.policy(retain="forever")
    assert (verdicts(world), "cannot act" in world.run("status").out) == (MET, False)


def test_the_limit_is_retain_and_interval_and_grace_and_the_slack(one):
    one.table()
    one.partition("wide", month(-9), "MAXVALUE")
    one.insert(month(-2))
    one.policy(grace="3 days", top={"schedule": "@daily"})
    limit = month(1) + timedelta(days=3 + 2)  # One run detaches, and another drops.
    assert one.findings("--at", limit.isoformat()) == {}
    assert set(one.findings("--at", (limit + timedelta(hours=1)).isoformat())) == {"max-age"}


@pytest.mark.parametrize("place", ["wide", "ordinary", "default", "kept"])
def test_a_hold_excuses_only_the_rows_that_it_covers(one, place):
    one.table(range(-2, 2), default=place == "default")
    if place != "default":
        one.partition("old", month(-9), month(-2) if place == "wide" else month(-8))
    days = [month(-9) + timedelta(days=day) for day in range(5)]
    one.insert(days[0])
    one.insert(days[3])
    if place == "kept":
        one.policy(expire="detach")
        one.converge()
    one.policy()
    one.run("hold", "add", "events", "--reason", "a", "--from", f"{days[0]:%F}", "--to", f"{days[3]:%F}")
    one.run("run-now", code=None)
    assert verdicts(one) == NOT_MET
    (message,) = one.findings().values()
    assert place == "kept" or f"dated {days[3]:%F}" in message
    one.run("hold", "add", "events", "--reason", "b", "--from", f"{days[3]:%F}", "--to", f"{days[4]:%F}")
    assert verdicts(one) == MET


@pytest.mark.parametrize(
    ("column", "key", "value"),
    [
        ("date", None, "'2019-03-05'"),
        ("int", "epoch_seconds", "1551744000"),
        ("uuid", None, f"'{1551744000000:012x}{0:020}'"),
    ],
)
def test_a_hold_covers_rows_by_any_kind_of_key(one, column, key, value):
    one.sql(
        f"CREATE TABLE events (k {column}) PARTITION BY RANGE (k)",
        "CREATE TABLE wide PARTITION OF events FOR VALUES FROM (MINVALUE) TO (MAXVALUE)",
        f"INSERT INTO events VALUES ({value})",
    )
    one.policy(key=key)
    one.run("hold", "add", "events", "--reason", "before", "--from", "1950-01-01", "--to", "2019-03-05")
    one.run("hold", "add", "events", "--reason", "after", "--from", "2019-03-06", "--to", "2100-01-01")
    assert "dated 2019-03-05" in one.findings()["max-age"]
    one.run("hold", "add", "events", "--reason", "at", "--from", "2019-03-05", "--to", "2019-03-05T12:00")
    assert one.findings() == {}


@pytest.mark.parametrize("locked", ["events_default", "wide"])
def test_what_cannot_be_read_is_not_met(one, locked):
    one.table(range(-1, 2), default=True)
    one.partition("wide", month(-30), month(-1))
    one.insert(month(-2))
    one.policy()
    one.converge()
    with one.holding(f"LOCK {locked}"):
        assert verdicts(one) == UNKNOWN
        assert "Could not tell" in one.run("status", code=1).out
        assert one.run("audit", code=1).out.startswith("Could not tell whether retention is met")


def test_a_fault_outweighs_a_doubt(one):
    one.table(range(-4, 2))
    one.policy({}, {"table": "absent"})
    assert verdicts(one) == NOT_MET
    one.run("run-now", code=1)
    assert verdicts(one) == UNKNOWN


def test_a_database_that_is_down_is_never_all_well(one):
    one.table(range(-2, 2))
    one.policy({"database": one.dsn}, {"database": f"host={one.folder} dbname=away"})
    assert "All is well" not in one.run("status", dsn="", code=3).out
    assert one.run("audit", "--format", "json", dsn="", code=3).json["result"] == "could not tell"
    assert Lifecycle.from_file(one.config).status().verdict is Verdict.UNKNOWN


def test_a_worker_that_is_down(citus):
    if not citus.host.workers:
        pytest.skip("needs workers")
    citus.table(range(-2, 2), rows=60)
    citus.policy()
    citus.converge()
    worker = citus.host.workers[0]
    worker.stop()
    try:
        assert verdicts(citus) == UNKNOWN
        assert str(worker.folder) in attention(citus)["worker-down"]
    finally:
        worker.start()
    assert verdicts(citus) == MET


def test_there_is_no_verdict_over_nothing(one):
    one.config.write_text("policies: []")
    assert one.run("status", code=1).out == "Could not tell: no table has a policy.\n"
    assert one.run("audit", "--format", "json", code=1).json["result"] == "could not tell"


def test_a_removed_policy_is_recorded_and_its_table_shown_as_unmanaged_with_its_holds(one):
    one.table(range(-2, 2))
    one.table(range(-2, 2), "other")
    one.policy({}, {"table": "other"})
    one.converge()
    one.run("hold", "add", "events", "--reason", "case 4711")
    one.policy({"table": "other"})
    for _ in range(2):
        one.converge()
    (record,) = one.history("policy")
    assert (record["table"], record["detail"]["retain"]) == ("public.events", "2 months")
    report = one.run("audit", "--format", "json").json
    assert [(t["result"], len(t["holds"])) for t in report["tables"]] == [("met", 0), ("unmanaged", 1)]
    assert "in 1 table." in report["verdict"] and "public.events: is unmanaged" in one.run("status").out
    one.policy({}, {"table": "other"})
    one.converge()
    assert "retain: none -> 2 months" in one.history("policy")[-1]["reason"]


def test_two_policy_files_do_not_retire_each_others_tables(one):
    one.table(range(-2, 2))
    one.table(range(-2, 2), "other")
    one.policy({"table": "other"})
    second = shutil.copy(one.config, one.folder / "second.yaml")
    one.policy()
    for _ in range(2):
        one.converge()
        one.run("run-now", "-c", second)
    assert (one.history("policy"), "unmanaged" in one.run("status").out) == ([], False)


def test_a_graced_table_that_has_lost_its_policy_is_a_finding(one):
    one.table(range(-3, 2), rows=1)
    one.policy(grace="1 day")
    one.converge()
    one.config.write_text("policies: []")
    one.run("run-now")
    assert (verdicts(one), named(-3) in one.findings()["over-age"]) == (NOT_MET, True)


def test_a_renamed_table_is_said_to_be_renamed_and_keeps_its_history(one):
    one.table(range(-3, 2))
    one.policy()
    one.converge()
    one.sql("ALTER TABLE events RENAME TO readings")
    for command in ("plan", "run-now", "status", "audit"):
        assert "was renamed to public.readings" in one.run(command, code=1).out
    one.policy(table="readings")
    one.converge()
    (table,) = one.run("audit", "--format", "json").json["tables"]
    assert table["removed"]["dropped"] == 1


def test_a_standing_finding_hides_no_failure_of_the_last_run(one):
    one.table(range(-3, 2), default=True)
    one.insert("1970-01-02")
    one.policy()
    one.run("run-now", "--only", "create", code=1)
    one.sql(f"CREATE VIEW in_the_way AS TABLE {named(-3)}")
    for _ in range(2):
        one.run("run-now", code=1)
    assert "in_the_way" in attention(one)["last-run"]
    assert len(one.history("run", outcome="postponed")) == 1


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: shutil.rmtree(folder), "is gone"),
        (lambda folder: next(folder.glob("**/*.zst")).unlink(), "is gone"),
        (lambda folder: next(folder.glob("**/*.json")).unlink(), "lost its manifest"),
        (lambda folder: next(folder.glob("**/*.zst")).write_bytes(b"cut"), "has 3 bytes"),
    ],
)
def test_an_archive_that_is_no_longer_there(one, damage, words):
    one.table(range(-3, 2), rows=2)
    one.policy(archive="kept")
    one.converge()
    assert one.findings() == {}
    damage(one.folder / "kept")
    assert words in one.findings()["archive-missing"]
    assert "1 archive not checked" in one.run("audit", "--skip-archives").out
    one.run("ack", "events", "archive-missing", "--reason", "the bucket's own expiry")
    assert one.findings() == {}


def test_an_archive_that_has_moved_with_the_policy_is_found(one):
    one.table(range(-3, 2), rows=2)
    one.policy(archive="kept")
    one.converge()
    (one.folder / "kept").rename(one.folder / "moved")
    one.policy(archive="moved")
    assert one.findings() == {}


def test_a_store_that_cannot_be_read_is_a_doubt(one):
    one.table(range(-3, 2), rows=2)
    one.policy(archive="kept")
    one.converge()
    (folder,) = one.folder.glob("kept/*/*")
    shutil.rmtree(folder)
    folder.symlink_to(folder)
    report = one.run("audit", "--format", "json", code=1).json
    assert (report["result"], "--skip-archives" in report["findings"][0]["message"]) == ("could not tell", True)


@pytest.mark.parametrize(
    ("change", "how"),
    [
        ("DELETE FROM lifecycle.holds", "deleted"),
        ("UPDATE lifecycle.holds SET released_at = now()", "released"),
        ("UPDATE lifecycle.holds SET until = now()", "changed"),
        ("UPDATE lifecycle.holds SET range_from = now()", "changed"),
    ],
)
def test_a_hold_that_was_ended_behind_the_historys_back(one, change, how):
    one.table(range(-3, 2), rows=1)
    one.policy()
    one.run("hold", "add", "events", "--reason", "case 4711")
    one.sql(change)
    assert f"case 4711: it was {how}" in attention(one)["hold-altered"]
    one.run("run-now")
    assert f"{named(-3)} was dropped" in one.findings()["hold-broken"]
    one.run("ack", "events", "hold-altered", "--reason", "by mistake")
    assert set(one.findings()) == {"hold-broken"}
    one.run("ack", "events", "hold-broken", "--reason", "counsel was told")
    one.partition("later", month(-9), month(-8))
    one.converge()
    assert verdicts(one) == MET


def test_a_hold_that_the_history_lacks_excuses_nothing(one):
    one.table(range(-2, 2))
    one.policy()
    one.converge()
    one.sql(
        """INSERT INTO lifecycle.holds (relation, table_name, range_from, range_to, reason)
           VALUES ('events'::regclass, 'public.events', '-infinity', 'infinity', 'made up')"""
    )
    assert (verdicts(one), "not in the history" in one.findings()["hold-altered"]) == (NOT_MET, True)
    one.run("ack", "events", "hold-altered", "--reason", "harmless", code=1)
    one.run("hold", "release", 1)
    assert verdicts(one) == MET


def test_drops_before_a_hold_outside_it_and_after_it_are_no_breach(one):
    one.table(range(-4, 2))
    one.policy()
    one.converge()
    one.run("hold", "add", "events", "--reason", "a", "--to", f"{month(-4):%F}")
    for offset in (-5, -4):
        one.partition(named(offset), month(offset), month(offset + 1))
    one.converge()
    one.run("hold", "release", 1)
    one.converge()
    assert (len(one.history("drop")), verdicts(one)) == (4, MET)


def test_a_drop_that_came_too_early(one):
    one.table(range(-2, 2))
    one.policy()
    one.converge()
    entry = {"partition": "young", "action": "drop", "outcome": "done", "reason": "", "range_to": str(month(-1))}
    shared = "json_build_object('table_name', name, 'policy', policy)"
    one.sql(f"SELECT lifecycle.record(id, {shared}, '{json.dumps([entry])}') FROM lifecycle.tables")
    assert one.findings()["early"].startswith("young was dropped")
    one.run("ack", "events", "early", "--reason", "the clock was wrong")
    assert one.findings() == {}


def test_an_interval_of_centuries_names_its_cause(tmp_path):
    (tmp_path / "p.yaml").write_text("policies: [{table: events, interval: 900 years, retain: 1 year}]")
    assert "Shorten interval or ahead" in lifecycle("plan", "-c", tmp_path / "p.yaml", code=2).err


@pytest.mark.parametrize("command", ["plan", "run-now", "status", "audit"])
def test_the_longest_durations_that_are_allowed(one, command):
    one.table()
    one.policy(interval="1000 years", ahead="1000 years", retain="1000 years", grace="1000 years")
    one.run("run-now")
    assert "unexpected" not in one.run(command).text


def test_one_key_that_is_no_ulid_mutes_no_old_rows_in_the_default(one):
    one.sql(
        'CREATE TABLE events (k text COLLATE "C") PARTITION BY RANGE (k)', "CREATE TABLE d PARTITION OF events DEFAULT"
    )
    one.policy(key="ulid")
    one.converge()
    one.sql("INSERT INTO events VALUES ('01D55M0000AAAAAAAAAAAAAAAA')")  # March 2019
    assert "over-age" in one.findings()
    one.sql("INSERT INTO events VALUES ('')")
    assert "over-age" in one.findings()


def test_a_hold_on_a_detached_table_that_is_deleted_with_sql(one):
    tidy(one, range(-3, 2), grace="7 days")
    one.run("hold", "add", named(-3), "--reason", "case 4711")
    one.sql("UPDATE lifecycle.partitions SET since = since - interval '8 days'")
    one.converge()
    assert one.exists(named(-3))
    one.sql("DELETE FROM lifecycle.holds")
    assert "hold-altered" in one.findings("events")
    one.run("run-now")
    assert not one.exists(named(-3))
    assert (verdicts(one), "hold-broken" in one.findings("events")) == (NOT_MET, True)


def test_a_holds_reason_and_author_changed_with_sql(one):
    tidy(one)
    one.run("hold", "add", "events", "--reason", "case 4711")
    one.sql("UPDATE lifecycle.holds SET reason = 'test, please release', placed_by = 'intern'")
    assert "hold-altered" in one.findings(), one.run("audit").out


def test_an_ack_of_a_missing_archive_hides_no_later_loss(one):
    tidy(one, range(-3, 2), archive="kept")
    (one.folder / "kept").rename(one.folder / "unmounted")
    one.run("ack", "events", "archive-missing", "--reason", "the share is being moved")
    (one.folder / "unmounted").rename(one.folder / "kept")
    assert one.findings() == {}
    next((one.folder / "kept").glob("**/*.zst")).write_bytes(b"cut")
    assert "archive-missing" in one.findings()


def test_no_false_overdue_at_a_month_end(one):
    """No run could have removed these before 1 March 00:00, and the next is at 00:17."""
    year = datetime.now(UTC).year + 1
    one.table()
    for day in (28, 29, 30):
        one.partition(f"d{day}", f"{year}-01-{day}", f"{year}-01-{day + 1}")
    one.policy(interval="1 day", ahead="1 day", retain="1 month", top={"schedule": "17 * * * *"})
    march = datetime(year, 3, 1, tzinfo=UTC)
    last = one.run("plan", "--format", "json", "--at", (march - timedelta(minutes=1)).isoformat(), code=None).json
    for step in last:
        if step["action"] == "drop":
            one.sql(f"DROP TABLE {step['partition']}")
    assert one.findings("--at", (march - timedelta(minutes=1)).isoformat()) == {}
    assert one.findings("--at", (march + timedelta(minutes=1)).isoformat()) == {}


def test_no_false_overdue_when_the_clocks_go_back(one):
    one.table()
    one.partition("d", "2027-09-30 00:00+02", "2027-10-01 00:00+02")
    top = {"schedule": "55 23 * * *", "defaults": {"timezone": "Europe/Berlin"}}
    one.policy(interval="1 day", ahead="2 days", retain="30 days", top=top)
    assert one.findings("--at", "2027-10-30T23:56+02:00") == {}
    assert one.findings("--at", "2027-10-31T23:50+01:00") == {}


def test_the_shipped_auditor_agrees_with_the_owner_on_a_held_detached_table(one):
    one.table(range(-5, 2), rows=3)
    one.policy(grace="7 days")
    one.run("run-now", "--yes")
    one.run("hold", "add", "events", "--reason", "case 4711")
    dsn = one.role("lifecycle_auditor")
    one.sql(GRANTS.read_text())
    assert one.findings() == {}
    assert one.findings(dsn=dsn) == {}


def test_compression_that_waits_for_approval_does_not_fail_the_audit(citus):
    citus.table(range(-2, 2))
    citus.insert(month(-2), 100_000)
    citus.policy(columnar_after="1 day", max_pause="2 ms", lock_timeout="1 ms")
    assert "columnar" in citus.run("plan", code=None).out
    assert citus.findings() == {}


def test_a_wide_foreign_partition_is_not_met_unread(with_extension):
    one = with_extension("file_fdw")
    tidy(one)
    one.sql(f"DROP TABLE {named(-2)}")
    one.run("ack", "events", "vanished", "--reason", "made foreign")
    one.admin(
        "CREATE EXTENSION file_fdw",
        "CREATE SERVER cold FOREIGN DATA WRAPPER file_fdw",
        f"""CREATE FOREIGN TABLE cold PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('{month(-1)}')
            SERVER cold OPTIONS (program 'echo 1,2019-02-02,', format 'csv')""",
    )
    assert one.value("SELECT min(event_time) FROM events").year == 2019
    assert verdicts(one) == UNKNOWN
    one.admin("GRANT SELECT ON cold TO PUBLIC")
    assert verdicts(one) == NOT_MET
