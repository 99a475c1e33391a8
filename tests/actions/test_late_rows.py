"""Rows from devices with wrong clocks, which land in the default partition already past retention."""

import pytest

from tests.promises.support import KEYED, PATIENT, closed_window, contents, hook, verdicts
from tests.world import INSERT, month, named, names

LATE = ("0001-01-01", "1970-01-01", "2001-02-03", month(-3))


def late_table(world, **policy):
    world.table(range(-2, 2), rows=2, default=True, columns=policy.pop("columns", KEYED))
    world.insert("2100-01-01")
    kept = contents(world)
    for at in LATE:
        world.insert(at, 3)
    world.policy(**{"late_rows": "expire", **PATIENT, **policy})
    return kept


def test_by_default_they_are_a_finding_and_stay(one):
    late_table(one, late_rows=None)
    assert "late_rows: expire" in one.run("run-now", code=1).out
    assert one.count("events_default") == 13


def test_they_get_partitions_and_expire_as_usual(world):
    kept = late_table(world, archive="kept")
    assert world.run("plan", code=0).out.count("for late rows") == 4
    assert verdicts(world) == {"not met"}
    world.converge()
    assert (contents(world), world.partitions(), verdicts(world)) == (kept, names(range(-2, 2)), {"met"})
    assert [record["rows"] for record in world.history("archive")] == [3] * 4
    world.insert("1970-01-01")
    assert (verdicts(world), "A run gives them partitions" in world.run("status").out) == ({"met"}, True)
    world.sql("UPDATE lifecycle.tables SET last_run = now() - interval '3 hours'")
    assert verdicts(world) == {"not met"}


def test_a_hold_keeps_them(one):
    late_table(one)
    one.run("hold", "add", "events", "--reason", "case", "--from", "2001-01-01", "--to", "2002-01-01")
    one.converge()
    assert (one.count("events WHERE event_time < '2020-01-01'"), verdicts(one)) == (3, {"met"})


def test_they_wait_for_a_pause_and_are_no_part_of_creation(one):
    late_table(one)
    one.run("run-now", "--only", "create")
    one.run("pause", "events", "--reason", "a bad night")
    one.run("run-now")
    assert (one.count("events_default"), set(one.findings())) == (13, {"over-age"})


def test_they_wait_for_the_window(one):
    late_table(one, window=closed_window())
    assert "4 steps wait for the window" in one.run("run-now").out
    assert one.count("events_default") == 13


def test_a_run_ends_though_each_new_partition_brings_another_row(one):
    late_table(one)
    one.run("hold", "add", "events", "--reason", "makes the ledger", "--from", "2100-01-01")
    another = "INSERT INTO public.events VALUES (1, '1950-01-01'::date + 40 * currval('probe.began')::int)"
    with hook(one, "tg_tag = 'CREATE TABLE' AND nextval('probe.ended') < 400", another) as probe, one.unwatched():
        one.run("run-now", "--yes")
        assert 4 <= probe.began < 60


def test_the_brake_holds_them_where_they_are_most_of_the_table(one):
    late_table(one)
    one.insert("1999-01-01")
    assert "needs approval" in one.run("run-now", code=1).out
    assert one.count() == 22


def test_rows_that_cannot_move_stay_a_finding(one):
    late_table(one)
    one.sql("CREATE RULE keep AS ON DELETE TO events_default DO INSTEAD NOTHING")
    one.run("run-now", code=1)
    assert (one.count("events_default"), "over-age" in one.findings()) == (13, True)


def test_they_expire_under_traffic(one):
    late_table(one, retry_for="2 seconds")
    year = "floor(random() * 3) * interval '1 year'"
    stray = f"INSERT INTO events VALUES (1, '1971-01-01'::timestamptz + {year} + clock_timestamp()::time)"
    with one.traffic(INSERT, stray, pause=0.02) as inserted:
        one.run("run-now", "--yes", code=None)
    assert one.count(f"events WHERE event_time > '{month(-2)}'") >= len(inserted) + 6
    one.converge("--yes")
    assert one.count(f"events WHERE event_time < '{month(-2)}'") == 0


def test_late_rows_leave_the_place_of_a_held_table_free(one):
    one.table(range(-3, 2), rows=3, default=True)
    one.policy(grace="7 days", late_rows="expire", **PATIENT)
    one.converge()
    one.run("hold", "add", "events", "--from", f"{month(-3):%F}", "--to", f"{month(-2):%F}", "--reason", "case")
    one.insert(month(-3))
    one.insert("1970-01-01")
    one.run("run-now")
    one.run("restore", "events", named(-3))
    assert one.count(named(-3)) == 4


def test_the_plan_shows_all_that_late_rows_lead_to(one):
    one.table(range(2), rows=1, default=True)
    one.policy(retain="12 months", late_rows="expire", **PATIENT)
    one.converge()
    one.insert("1970-01-01")
    planned = {step["partition"] for step in one.run("plan", "--format", "json").json}
    one.run("run-now")
    assert {record["partition"] for record in one.history("create")} <= planned


@pytest.mark.parametrize("least", [0, -5])
@pytest.mark.parametrize("command", [("run-now", "--yes"), ("rescue", "events", "--yes")])
def test_epoch_zero_does_not_stop_late_rows(world, command, least):
    world.sql("CREATE TABLE events (k bigint) PARTITION BY RANGE (k)", "CREATE TABLE rest PARTITION OF events DEFAULT")
    world.policy(key="epoch_seconds", late_rows="expire", **PATIENT)
    world.converge()
    world.sql(f"INSERT INTO events VALUES ({least}), (1000000000), (extract(epoch FROM now()))")
    said = world.run(*command, code=None).text
    assert world.count("rest") == 0, said


def test_late_rows_with_grace_go_when_the_promise_says(one):
    one.table(range(-2, 2), rows=1, default=True)
    one.policy(grace="7 days", late_rows="expire", **PATIENT)
    one.converge()
    one.insert("1970-01-01")
    one.converge()
    assert "is gone 7 days after the next run" in one.run("audit").out
    assert (one.exists("events_p1970_01"), verdicts(one)) == (True, {"met"})


def test_another_late_row_does_not_excuse_one_that_no_run_removes(one):
    one.table(range(-2, 2), rows=1, default=True)
    one.policy(late_rows="expire", **PATIENT)
    one.converge()
    one.run("hold", "add", "events", "--from", "2019-02-01", "--to", "2019-02-02", "--reason", "case 4711")
    one.insert("2019-02-20")
    one.run("run-now", code=None)
    assert verdicts(one) == {"not met"}
    one.insert("2018-06-01")
    assert verdicts(one) == {"not met"}
