"""The main job: create ahead, drop what has expired, and record it."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta

from scheduler.policy.times import Window
from tests.servers import OWNER
from tests.world import COLUMNS, month, named, names


def test_creates_ahead_drops_the_expired_and_records_it(world):
    world.table(range(-4, 0), rows=10)
    world.policy()
    plan = world.run("plan", "--format", "json").json
    assert [(step["action"], step["partition"]) for step in plan] == [
        *(("create", name) for name in names([0, 1])),
        *(("drop", name) for name in names([-4, -3])),
    ]
    assert world.partitions() == names(range(-4, 0))
    assert not world.exists("lifecycle.history")

    logged = world.converge().err
    assert world.partitions() == names(range(-2, 2))
    assert world.count() == 20
    records = world.history()
    same = ("table", "partition", "action", "from", "to", "sql")
    assert [[r[key] for key in same] for r in records] == [[step[key] for key in same] for step in plan]
    drop = records[-1]
    assert (drop["role"], drop["rows"], drop["policy"]["retain"]) == (OWNER, 10, "2 months")
    assert drop["rows_estimated"] == world.citus
    assert drop["bytes"] > 8192
    assert drop["duration_ms"] > 0
    assert "DELETE" not in drop["sql"]
    assert "CASCADE" not in drop["sql"]
    assert [json.loads(line)["action"] for line in logged.splitlines()] == ["create", "create", "drop", "drop"]
    assert "Nothing to do" in world.run("run-now").out
    assert len(world.history(outcome=None)) == 4


def test_a_wide_partition_stays_until_its_upper_bound_has_expired(world):
    tomorrow = datetime.now(UTC).date() + timedelta(days=1)
    world.table()
    world.partition("events_p2001_01_01", tomorrow - timedelta(days=730), tomorrow)
    world.policy(interval="1 day", retain="30 days", ahead="2 days")
    world.converge()
    assert world.partitions() == [
        "events_p2001_01_01",
        *(f"events_p{tomorrow + timedelta(days=n):%Y_%m_%d}" for n in (0, 1)),
    ]


def test_after_an_outage_the_current_period_comes_first_and_gaps_stay_inside_retention(world):
    world.table([-8, -7])
    world.policy(retain="3 months")
    world.converge()
    assert [r["partition"] for r in world.history("create")] == names([0, 1, -1, -2, -3])
    assert world.partitions() == names(range(-3, 2))


def test_start_reaches_back_but_not_past_retention(plain):
    plain.table()
    plain.policy(start=f"{month(-1):%Y-%m-%d}")
    plain.converge()
    assert plain.partitions() == names(range(-1, 2))
    plain.policy(start="2001-01-01")
    plain.converge()
    assert plain.partitions() == names(range(-2, 2))


def test_a_missing_table_does_not_stop_the_others(plain):
    for name in ("a", "b"):
        plain.table(name=name)
    plain.policy({"table": "gone"}, {"table": "a"}, {"table": "b"})
    for _ in range(2):
        assert "public.gone: does not exist" in plain.run("run-now", code=1).out
    assert (plain.partitions("a"), plain.partitions("b")) == (names([0, 1], "a"), names([0, 1], "b"))
    assert [r["table"] for r in plain.history(outcome="failed")] == ["public.gone"]


def test_a_failing_drop_names_the_dependent_and_never_undoes_creation(world):
    world.table([-4, -3, -2, -1])
    world.sql(f"CREATE VIEW old_report AS SELECT * FROM {named(-4)}")
    world.policy()
    assert "old_report" in world.run("run-now", code=1).out
    assert world.partitions() == names([-4, -2, -1, 0, 1])
    assert world.exists("old_report")
    (failure,) = world.history(outcome="failed")
    assert (failure["action"], failure["partition"]) == ("drop", named(-4))
    assert [step["outcome"] for step in world.run("run-now", "--format", "json", code=1).json] == ["failed"]


def test_plan_at_another_date_and_its_sql_creates_by_hand_but_never_drops(one):
    one.table([-3, -2, -1])
    one.policy()
    later = one.run("plan", "--at", month(12).isoformat(), "--format", "json").json
    assert [s["partition"] for s in later if s["action"] == "create"][:2] == names([12, 13])
    one.sql(one.run("plan", "--sql").out)
    assert one.partitions() == names(range(-3, 2))
    one.run("run-now", "--at", "2040-01-01", code=2)


def test_only_and_window_leave_expiry_for_later(one):
    one.table([-3, -2, -1])
    now = datetime.now(UTC)
    one.policy(window=f"{now + timedelta(hours=2):%H:%M}-{now + timedelta(hours=3):%H:%M}")
    assert "is closed" in one.run("run-now", "--yes").out
    assert one.partitions() == names(range(-3, 2))
    one.policy(window=f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}", ahead="2 months")
    one.run("run-now", "--only", "expire")
    assert one.partitions() == names(range(-2, 2))
    one.policy(retain="1 month", ahead="2 months")
    one.run("run-now", "--only", "create", "--yes")
    assert one.partitions() == names(range(-2, 3))
    assert "needs approval" in one.run("run-now", code=1).out


def test_history_filters_and_formats(one):
    one.table([-3, -2, -1])
    one.table(name="other")
    one.policy({}, {"table": "other"})
    assert one.run("history", "--format", "json").json == []
    one.converge()
    assert len(one.run("history", "other", "--format", "json").json) == 2
    assert one.run("history", "--since", "2999-01-01", "--format", "json").json == []
    rows = list(
        csv.DictReader(io.StringIO(one.run("history", "--since", "1 hour", "--action", "drop", "--format", "csv").out))
    )
    assert [(row["partition"], row["from"]) for row in rows] == [(named(-3), month(-3).isoformat())]
    assert named(-3) in one.run("history").out
    assert "is not one of" in one.run("history", "--action", "dorp", code=2).err
    assert "has no policy" in one.run("run-now", "evnets", code=2).err


def test_a_newer_ledger_is_refused(one):
    one.table([-3, -2, -1])
    one.policy(retain="forever")
    one.converge()
    one.sql("INSERT INTO lifecycle.migrations (version) VALUES (999)")
    one.policy()
    assert "Upgrade lifecycle" in one.run("run-now", "--yes", code=1).err
    assert named(-3) in one.partitions()


def test_an_administrator_can_provide_the_schema(plain):
    dsn = plain.role("lifecycle_member")
    plain.table()
    plain.policy()
    assert "CREATE SCHEMA lifecycle AUTHORIZATION" in plain.run("run-now", dsn=dsn, code=1).err
    plain.admin("CREATE SCHEMA lifecycle AUTHORIZATION lifecycle_member", f"REVOKE {OWNER} FROM lifecycle_member")
    assert f"belongs to {OWNER}" in plain.run("run-now", dsn=dsn, code=1).out
    assert plain.partitions() == []


def test_the_parent_is_analyzed_when_its_statistics_are_missing(plain):
    plain.table([-1, 0, 1], rows=500)
    plain.sql(f"ANALYZE {', '.join(names([-1, 0, 1]))}")
    plain.policy()
    plain.converge()
    assert plain.value("SELECT count(*) FROM pg_stats WHERE tablename = 'events' AND inherited") == 3
    stamp = (
        "SELECT pg_class.xmin::text, (SELECT max(xmin::text) FROM pg_statistic WHERE starelid = oid) FROM "
        "pg_class WHERE relname = 'events'"
    )
    before = plain.admin(stamp)
    plain.converge()
    assert plain.admin(stamp) == before


def test_thousands_of_expired_partitions_fit_the_default_lock_table(one):
    one.table(columns="device_id bigint, event_time timestamptz")
    for day in range(0, 1500, 250):
        one.sql(
            f"""DO $$ BEGIN FOR n IN {day}..{day + 249} LOOP
                EXECUTE format('CREATE TABLE old%s PARTITION OF events FOR VALUES FROM (%L) TO (%L)',
                               n, date '2010-01-01' + n, date '2010-01-02' + n);
                END LOOP; END $$"""
        )
    one.policy()
    one.converge()
    assert len(one.history("drop")) == 1500
    assert one.findings() == {}


def test_a_role_that_may_not_read_the_ledger_still_gets_a_plan_without_expiry(one):
    one.table(range(-3, 1))
    one.policy()
    one.run("hold", "add", "events", "--reason", "unseen")
    outcome = one.run("plan", "--format", "json", dsn=one.role("lifecycle_reader"), code=1)
    assert [step["action"] for step in outcome.json] == ["create"]
    assert "holds cannot be read" in outcome.err


def test_a_window_that_closes_during_a_run_ends_its_expiry(one, monkeypatch):
    one.table(range(-3, 2))
    one.policy(window="01:00-02:00")
    answers = iter([True])
    monkeypatch.setattr(Window, "is_open", lambda *_: next(answers, False))
    assert "is closed" in one.run("run-now").out
    assert one.exists(named(-3))


def test_a_period_with_partitions_and_an_identity_column_can_be_detached(plain):
    plain.table(columns=f"id bigint GENERATED ALWAYS AS IDENTITY, {COLUMNS}")
    shape = {"subpartition": {"hash": "device_id", "count": 2}, "expire": "detach", "lock_timeout": "5 seconds"}
    plain.policy(retain="forever", start=f"{month(-3):%F}", **shape)
    plain.run("run-now")
    plain.policy(**shape)
    plain.converge("--yes")
    assert [record["partition"] for record in plain.history("detach")] == [named(-3)]
