"""`pause`, `resume`, `ack`, `partitions`, `--ignore-window`, `--database` and the `hold` commands."""

import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from scheduler.db.address import describe
from tests.promises.support import (
    attention,
    closed_window,
    finished,
    interrupt_detach,
    nested_table,
    other_database,
    swap_parent,
    verdicts,
    waiting_run,
)
from tests.servers import OWNER, execute
from tests.world import COLUMNS, lifecycle, month, named, names

OLD = named(-3)
NIGHT = ("--reason", "incident 88")


def test_a_pause_stops_everything_but_creation(world):
    world.table(range(-3, 0), rows=200)
    world.policy(archive="kept")
    world.run("pause", "events", *NIGHT)
    world.run("run-now", "--yes", "--ignore-window")
    assert [record["action"] for record in world.history(helpers=True)] == ["pause", "create", "create"]
    said = world.run("run-now").out
    assert "incident 88" in said and "2 steps wait for the end of a pause" in said and "Nothing to do" not in said
    assert all("incident 88" in world.run(command, code=None).out for command in ("status", "audit", "plan"))
    assert (verdicts(world), "overdue" in attention(world)) == ({"not met"}, True)
    world.run("resume", "events")
    world.converge()
    assert (world.exists(OLD), "is not paused" in world.run("resume", "events", code=1).err) == (False, True)


def test_a_pause_with_nothing_overdue_is_met_and_ends_by_itself(one):
    one.table(range(-2, 2))
    one.policy()
    one.run("pause", "*.*", *NIGHT)
    one.run("pause", "events", "--reason", "shorter", "--for", "2 hours")
    assert "All is well: 1 table, 1 paused." in one.run("status").out
    assert one.run("status", "--format", "json").json[0]["pause"]["reason"] == "shorter"
    one.sql("UPDATE lifecycle.pauses SET until = now() WHERE until IS NOT NULL")
    one.partition(OLD, month(-3), month(-2))
    one.converge()
    assert not one.exists(OLD)


def test_a_pause_stops_a_run_that_is_under_way(one):
    one.table(range(-3, 2))
    with waiting_run(one) as (process, _):
        one.run("pause", "events", *NIGHT)
    assert (finished(process).code, one.exists(OLD)) == (0, True)


def test_a_pause_stops_a_saved_plan_and_not_a_restore(one):
    one.table(range(-3, 2), rows=1)
    one.policy(archive="kept")
    one.converge()
    one.partition("older", month(-9), month(-8))
    one.run("plan", "--out", one.folder / "plan.json")
    one.run("pause", "events", *NIGHT)
    assert "now waits for pause" in one.run("apply", one.folder / "plan.json", "--yes", code=1).out
    one.run("restore", "events", OLD)
    assert (one.exists("older"), one.count(OLD)) == (True, 1)


def test_a_pause_does_not_stop_a_rescue(one):
    one.table(range(2), default=True)
    one.insert(month(-1), 3)
    one.policy()
    one.run("pause", "events", *NIGHT)
    one.run("rescue", "events")
    assert (one.count(named(-1)), len(one.history("vacuum"))) == (3, 1)


def test_a_pause_on_the_table_above_reaches_down(one):
    nested_table(one, range(-3, 2), rows=1)
    one.policy()
    one.run("pause", "tenants", *NIGHT)
    one.run("run-now")
    assert "public.tenants still stops it" in one.run("resume", "events", code=1).out
    assert one.exists(OLD)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (("pause", "absent", *NIGHT), 1, "does not exist"),
        (("pause", "no_*", *NIGHT), 1, "matches no"),
        (("pause", named(0), *NIGHT), 2, "is a partition"),
        (("pause", "events", "--reason", " "), 2, "must say why"),
        (("pause", "events", "--reason", "a\udcffb"), 2, "UTF-8"),
        (("pause", "events", *NIGHT, "--for", "12"), 2, "has no unit"),
        (("ack", "events", "overdue", *NIGHT), 2, "cannot be acknowledged"),
        (("ack", "events", "history-altered", *NIGHT), 2, "cannot be acknowledged"),
        (("ack", "events", "vanish", *NIGHT), 2, "no kind of finding"),
        (("ack", "events", "vanished", *NIGHT), 1, "has no past event"),
        (("partitions", "e*"), 2, "Name one table"),
    ],
)
def test_a_control_that_cannot_work_says_why_and_records_nothing(one, arguments, code, words):
    one.table(range(-3, 2))
    one.policy()
    assert words in one.run(*arguments, code=code).err
    assert one.history() == []


def test_no_reason_puts_a_password_on_record(one):
    one.table(range(-2, 2))
    one.policy()
    for command in (("pause",), ("hold", "add")):
        one.run(*command, "events", "--reason", "see postgresql://app:hunter2@db/app")
    assert "hunter2" not in one.run("history", "--format", "json").out


def test_a_closed_window_says_what_waits_and_can_be_ignored(one):
    one.table(range(-3, 2))
    one.policy(window=closed_window())
    said = one.run("run-now").out
    assert f"drop {OLD}" in said and "1 step waits for the window" in said and "Nothing to do" not in said
    one.run("run-now", "--ignore-window")
    assert (one.exists(OLD), one.history("policy")) == (False, [])


def test_nothing_to_do_is_said_only_when_nothing_waits(one):
    one.table(range(-3, 2))
    one.policy()
    assert "--only left out" in one.run("run-now", "--only", "create").out
    one.run("hold", "add", "events", *NIGHT)
    assert all("holds keep what has expired" in one.run(command).out for command in ("plan", "run-now"))
    one.policy(table="absent")
    assert "No step is taken: attention is needed on 1 table." in one.run("plan", code=1).out


def test_partitions_says_why_each_is_kept_and_when_it_goes(world):
    world.table(range(-5, 2), rows=2, default=True)
    world.policy(grace="7 days")
    world.run("hold", "add", "events", "--reason", "case", "--from", f"{month(-4):%F}", "--to", f"{month(-3):%F}")
    world.run("run-now", "--yes")
    world.partition("older", month(-9), month(-8))
    listed = {row["partition"]: row for row in world.run("partitions", "events", "--format", "json").json}
    assert [(row["state"], row["kept_because"]) for row in listed.values()] == [
        ("expired", "the next run removes it"),
        ("detached", "grace 7 days"),
        ("held", "hold 1 (case)"),
        ("detached", "grace 7 days"),
        *((state, "retain 2 months") for state in ("kept", "kept", "current", "ahead")),
        ("default", "it takes all other rows"),
    ]
    goes = {name: row["goes_at"] and datetime.fromisoformat(row["goes_at"]) for name, row in listed.items()}
    assert (goes[named(-4)], goes[named(0)]) == (None, month(3) + timedelta(days=7))
    assert abs(goes[OLD] - datetime.now(UTC) - timedelta(days=7)) < timedelta(minutes=5)
    assert listed[named(0)]["bytes"] >= 8192 and listed[named(0)]["from"] == month().isoformat()
    world.run("pause", "events", *NIGHT)
    assert "paused (incident 88)" in world.run("partitions", "events").out


def test_a_new_hold_says_what_it_keeps_and_what_has_gone(world):
    world.table(range(-4, 2), rows=2)
    world.policy(retain="3 months")
    world.converge()
    world.policy(archive="kept")
    world.converge("--yes")
    world.sql(f"DROP TABLE {named(-2)}")
    hold = ("hold", "add", "events", *NIGHT, "--to", f"{month() + timedelta(days=1):%F}")
    said = world.run(*hold, "--dry-run").out
    assert re.search(rf"It keeps 2 partitions \(\d+ kB\): {named(-1)}, {named(0)}", said)
    assert f"only part of {named(0)}" in said and "3 partitions, 1 of them archived" in said
    assert (world.run("hold", "list").out, world.history("hold")) == ("No holds.\n", [])
    (placed,) = world.run(*hold, "--format", "json").json
    assert [(gone["partition"], bool(gone["archive"])) for gone in placed["gone"]] == [
        (named(-4), False),
        (OLD, True),
        (named(-2), False),
    ]
    world.run("restore", "events", OLD)
    (again,) = world.run(*hold, "--format", "json", "--dry-run").json
    assert (again["partitions"][0], len(again["gone"]), again["bytes"] > placed["bytes"]) == (OLD, 2, True)


def test_a_hold_on_a_table_above_or_with_no_policy_says_what_it_keeps(one):
    nested_table(one, range(-1, 1), rows=1)
    one.table([0], "loose")
    one.sql("CREATE TABLE plain AS SELECT 1 AS n")
    one.policy()
    for table, kept in (("tenants", names([-1, 0])), ("loose", names([0], "loose")), ("plain", None)):
        assert one.run("hold", "add", table, *NIGHT, "--format", "json").json[0]["partitions"] == kept


def test_a_pattern_holds_each_table_that_it_matches(one):
    for table in ("events", "events_eu", "other"):
        one.table(range(-3, 2), table)
    one.policy(table="*")
    placed = one.run("hold", "add", "events*", *NIGHT, "--format", "json").json
    assert [(hold["id"], hold["table"]) for hold in placed] == [(1, "public.events"), (2, "public.events_eu")]
    one.converge()
    assert [one.exists(named(-3, table)) for table in ("events", "events_eu", "other")] == [True, True, False]
    one.policy({}, {"table": "events_eu", "timezone": "Europe/Berlin"})
    assert "several time zones" in one.run("hold", "add", "events*", *NIGHT, "--to", "2020-01-01", code=2).err


def test_a_release_keeps_its_reason(one):
    one.table(range(-2, 2))
    one.policy()
    one.run("hold", "add", "events", *NIGHT)
    one.run("hold", "release", 1, "--reason", "settled")
    assert one.run("hold", "list", "--format", "json").json == []
    (hold,) = one.run("hold", "list", "--all", "--format", "json").json
    assert (hold["in_force"], hold["released_by"], hold["release_reason"]) == (False, OWNER, "settled")
    assert all("settled" in one.run(*command).out for command in (["history"], ["audit"], ["hold", "list", "--all"]))


def test_one_table_name_in_two_databases(one):
    with other_database(one) as other:
        for world in (one, other):
            world.table(range(-3, 2), rows=1)
        one.policy({"database": one.dsn}, {"database": other.dsn}, grace="1 day")
        there = ("--database", other.connection.info.dbname)
        lifecycle("run-now", "-c", one.config)
        assert "--database" in lifecycle("restore", "events", OLD, "-c", one.config, code=2).err
        lifecycle("restore", "events", OLD, *there, "-c", one.config)
        lifecycle("hold", "add", "events", *NIGHT, *there, "-c", one.config)
        assert (one.count(), other.count(), other.count("lifecycle.holds")) == (4, 5, 2)
        assert "must be one of" in lifecycle("status", "--database", "third", "-c", one.config, code=2).err
    one.excuse("changes")


def test_the_documented_grants_work_for_an_administrator_who_is_no_superuser(plain):
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    grants = re.search(r"```sql\n(CREATE ROLE.*?)```", manual, re.DOTALL)[1]
    name, admin = plain.connection.info.dbname, plain.role("lifecycle_admin")
    plain.admin(
        "ALTER ROLE lifecycle_admin CREATEROLE",
        f"GRANT CREATE ON DATABASE {name} TO lifecycle_admin",
        f"GRANT {OWNER}, pg_read_all_stats TO lifecycle_admin WITH ADMIN OPTION",
    )
    execute(admin, grants.replace("app_owner", OWNER))
    plain.admin("ALTER ROLE lifecycle PASSWORD 'owner-s3cret'")
    plain.table(range(-3, 0))
    plain.policy()
    plain.run("run-now", dsn=plain.dsn_of("lifecycle"))
    assert plain.partitions() == names(range(-2, 2))


@pytest.mark.parametrize("how", ["pattern policy", "hold on the old table"])
def test_a_pause_outlasts_a_swapped_parent(one, how):
    one.table(range(-2, 2), rows=2)
    one.policy(table="events*" if how == "pattern policy" else "events")
    one.converge()
    one.partition(OLD, month(-3), month(-2))
    one.insert(month(-3), 2)
    one.run("pause", "events", *NIGHT)
    swap_parent(one)
    assert one.run("status", "events", "--format", "json", code=None).json[0]["pause"]
    if how != "pattern policy":
        one.run("hold", "add", "events_was", "--reason", "keep the old parent")
    for _ in range(2):
        one.run("run-now", code=None)
    assert (one.history("resume"), one.exists(OLD)) == ([], True)


def test_pause_everything_works_with_periods_inside_periods(one):
    one.table(range(-3, 2), "other", rows=1)
    one.sql(
        f"CREATE TABLE years (loaded date DEFAULT now(), {COLUMNS}) PARTITION BY RANGE (loaded)",
        "CREATE TABLE events PARTITION OF years FOR VALUES FROM ('2020-01-01') TO ('2140-01-01') "
        "PARTITION BY RANGE (event_time)",
    )
    one.policy({}, {"table": "other"})
    one.run("run-now", "--only", "create")
    one.run("pause", "*.*", *NIGHT)
    one.run("run-now")
    assert one.exists(named(-3, "other"))


def test_a_hold_says_that_a_kept_table_has_been_dropped(one):
    one.table(range(-3, 2), rows=2)
    one.policy(expire="detach")
    one.converge()
    one.sql(f"DROP TABLE {OLD}")
    one.converge()
    assert OLD in one.run("hold", "add", "events", *NIGHT).out


def test_partitions_gives_no_date_to_a_pending_detach_that_no_run_drops(one):
    one.table(range(-2, 2), rows=2)
    one.policy()
    one.converge()
    interrupt_detach(one, named(-1))
    listed = {row["partition"]: row for row in one.run("partitions", "events", "--format", "json").json}
    one.run("run-now", code=None)
    assert listed[named(-1)]["goes_at"] is None, listed[named(-1)]


def test_the_hint_of_a_pause_resumes_only_that_database(one):
    with other_database(one) as other:
        for world in (one, other):
            world.table(range(-2, 2))
        one.policy({"database": one.dsn}, {"database": other.dsn})
        lifecycle(
            "pause", "*.*", "--reason", "legal review", "--database", one.connection.info.dbname, "-c", one.config
        )
        said = lifecycle("pause", "*.*", *NIGHT, "--database", other.connection.info.dbname, "-c", one.config).out
        lifecycle(*shlex.split(said.split("To go on: lifecycle ")[1]), "-c", one.config)
        assert one.count("lifecycle.pauses WHERE ended_at IS NULL") == 1


def test_the_steps_for_retiring_a_policy_leave_no_finding(one):
    one.table(range(-3, 2), rows=2)
    one.table(range(-2, 2), "other")
    one.policy({}, {"table": "other"}, grace="7 days")
    one.converge()
    one.policy(table="other")
    one.run("run-now")
    one.sql(f"DROP TABLE {OLD}")
    assert verdicts(one) == {"met"}


def test_a_database_that_is_away_keeps_no_event_in_another_from_being_acknowledged(one):
    one.table(range(-2, 2), rows=1)
    one.policy()
    one.run("run-now")
    one.sql(f"DROP TABLE {named(-2)}")
    one.policy({"database": f"host={one.folder}", "table": "logs"}, {"database": one.dsn})
    assert "Acknowledged 1 event" in one.run("ack", "*.*", "vanished", *NIGHT, dsn="", code=3).out


def two_roles(world):
    """Two connection strings for one database, each with a table."""
    for name in ("events", "logs"):
        world.table(range(-4, 2), name, rows=1)
    world.sql("CREATE SCHEMA lifecycle")
    world.policy({"database": world.dsn}, {"database": world.admin_dsn, "table": "logs"}, retain="6 months")
    world.run("run-now", "events", dsn="")
    world.run("run-now", dsn="")


def test_a_hold_is_one_hold_where_two_roles_reach_its_database(one):
    two_roles(one)
    one.run("hold", "add", "events", *NIGHT, dsn="")
    assert len(one.run("hold", "list", "--format", "json", dsn="").json) == 1
    one.run("hold", "release", 1, dsn="")


def test_an_approval_at_the_prompt_goes_to_the_role_that_has_the_table(one, monkeypatch):
    two_roles(one)
    one.policy({"database": one.dsn, "retain": "6 months"}, {"database": one.admin_dsn, "table": "logs"})
    monkeypatch.setattr("scheduler.cli.output.ask", lambda question: True)
    one.run("run-now", dsn="")
    assert one.partitions("logs") == names(range(-2, 2), "logs")


def test_partitions_gives_no_date_while_nothing_can_be_archived(one, monkeypatch):
    one.table(range(-3, 2), rows=1)
    one.policy(archive="kept", archive_format="parquet")
    monkeypatch.setattr("scheduler.archives.manifest.find_spec", lambda name: None)
    assert one.run("partitions", "events", "--format", "json").json[0]["goes_at"] is None


def test_a_command_in_a_message_names_the_same_table_when_it_is_pasted(one):
    one.sql(f'CREATE TABLE "Events" ({COLUMNS}) PARTITION BY RANGE (event_time)')
    one.policy(table='"Events"')
    for command in ("restore", "split"):
        advice = one.run(command, '"Events"', "typo", code=1).err.partition("See: ")[2]
        assert shlex.split(advice)[-1] == 'public."Events"'


@pytest.mark.parametrize("tables", [(), ("events", "logs")])
def test_each_record_is_listed_once_where_two_roles_reach_its_database(one, tables):
    two_roles(one)
    one.policy({"database": one.dsn}, {"database": one.admin_dsn, "table": "logs"})
    one.run("run-now", "--yes", dsn="")
    dropped = sorted(names((-4, -3)) + names((-4, -3), "logs"))
    records = one.run("history", *tables, "--action", "drop", "--format", "json", dsn="").json
    assert sorted(record["partition"] for record in records) == dropped
    removals = one.run("audit", *tables, "--format", "json", dsn="", code=None).json["removals"]
    assert sorted(removal["partition"] for removal in removals) == dropped


def test_a_hold_tells_of_what_an_earlier_table_of_the_name_has_detached(one):
    one.table(range(-3, 2), rows=1)
    one.policy(grace="7 days")
    one.run("run-now")
    one.sql("CREATE SCHEMA old", "ALTER TABLE events SET SCHEMA old")
    one.sql(f"CREATE TABLE events ({COLUMNS}) PARTITION BY RANGE (event_time)")
    said = one.run("hold", "add", "events", "--reason", "case 4711").out
    assert "keeps 1 partition" in said and named(-3) in said, said


@pytest.mark.parametrize(
    ("dsn", "label"),
    [
        ("hostaddr=127.0.0.2 dbname=app", "127.0.0.2/app"),
        ("host=db hostaddr=127.0.0.2 dbname=app", "db(127.0.0.2)/app"),
    ],
)
def test_a_database_is_named_by_the_address_that_is_used(dsn, label, monkeypatch):
    for variable in ("PGHOST", "PGPORT"):
        monkeypatch.delenv(variable, raising=False)
    assert describe(dsn) == label
