"""`plan` shows what will run, the history what did, and one table's trouble is its own."""

import re
import sys

import pytest
from psycopg.conninfo import make_conninfo
from psycopg.errors import QueryCanceled

from scheduler import Lifecycle, actions, planner
from tests.promises.support import (
    KEYED,
    PATIENT,
    blocks_writers_of,
    finished,
    hook,
    insert_wide,
    load,
    lookup_table,
    overlapping_readers,
    record_of,
    run_after,
)
from tests.world import COLUMNS, eventually, month, named, names

OLD = named(-3)


@pytest.mark.parametrize("policy", [{}, {"archive": "kept"}, {"grace": "1 day"}], ids=str)
def test_the_printed_sql_removes_nothing_when_pasted(one, policy):
    one.table(range(-3, 2), rows=2)
    one.policy(**policy)
    one.run("run-now", "--only", "create")
    script = one.run("plan", "--sql").out
    removing = [line for line in script.splitlines() if re.search("DROP TABLE|DETACH PARTITION", line)]
    assert removing
    assert [line for line in removing if not line.startswith("--")] == []
    load(one, script.encode())
    assert (one.partitions(), one.count()) == (names(range(-3, 2)), 10)


def test_after_a_failed_concurrent_detach_one_by_hand_is_not_taken_for_ours(one):
    one.table(range(-3, 2), rows=2)
    one.policy(retry_for="3 seconds")
    concurrent = "current_query() ~ 'DETACH PARTITION.*CONCURRENTLY'"
    with hook(one, concurrent, "RAISE 'refused by the DBA'", "ddl_command_start") as probe, overlapping_readers(one):
        one.run("run-now", code=1)
        assert probe.began
    one.sql(f"ALTER TABLE events DETACH PARTITION {OLD}")
    one.run("run-now", "--yes", code=None)
    assert (one.exists(OLD), one.history("detach"), one.history("drop")) == (True, [], [])
    assert [record["partition"] for record in one.history("vanish")] == [OLD]


def test_an_exact_name_beats_a_pattern_under_another_spelling_of_the_database(one):
    for name in ("events", "events_log"):
        one.table(range(-3, 2), name, rows=2)
    one.policy(
        {"table": "events*", "database": one.dsn},
        {"retain": "forever", "database": make_conninfo(one.dsn, connect_timeout=9)},
    )
    one.run("run-now", "--yes", dsn="")
    assert (one.partitions(), one.partitions("events_log")) == (names(range(-3, 2)), names(range(-2, 2), "events_log"))


def test_plan_says_so_when_the_role_does_not_own_the_table(one):
    stranger = one.role("lifecycle_reader")
    one.table([0])
    one.sql("GRANT SELECT ON events TO lifecycle_reader")
    one.policy()
    said = one.run("plan", dsn=stranger, code=1).text
    assert all(words in said for words in ("public.events", "lifecycle_reader", "own"))


def test_analyze_is_planned_and_recorded(one):
    one.table(range(-2, 2), rows=1000)
    one.sql(f"ANALYZE {', '.join(one.partitions())}")
    one.policy()
    assert [step["action"] for step in one.run("plan", "--format", "json").json] == ["analyze"]
    one.converge()
    (record,) = one.history("analyze")
    assert "ANALYZE" in record["sql"]
    assert one.count("pg_stats WHERE tablename = 'events'") == 3


def test_the_record_counts_the_rows_that_really_moved(one):
    one.table([1], default=True)
    one.insert(month(), 10)
    changes = (
        "INSERT INTO events SELECT n, now() FROM generate_series(100, 129) n",
        "DELETE FROM events WHERE device_id < 3",
    )
    assert run_after(one, "meanwhile", *changes).code == 0
    assert record_of(one, "create", named(0))["detail"]["rows_moved"] == one.count(named(0)) == 37


def test_a_step_that_keeps_failing_has_one_record_until_the_cause_changes(one):
    one.table(range(-3, 2))
    one.sql(f"CREATE VIEW dependent AS TABLE {OLD}")
    one.policy()
    for _ in range(3):
        assert "dependent" in one.run("run-now", code=1).text
    assert len(one.history("drop", "failed")) == 1
    one.sql("DROP VIEW dependent")
    with hook(one, blocks_writers_of("events"), "RAISE 'refused by the DBA'"):
        for _ in range(2):
            one.run("run-now", code=1)
    assert ["refused by the DBA" in record["reason"] for record in one.history("drop", "failed")] == [False, True]
    one.converge()
    assert [record["outcome"] for record in one.history("drop", None)] == ["failed", "failed", "done"]


@pytest.mark.parametrize("error", ["internal_error", "disk_full", "data_corrupted"])
def test_an_error_in_one_table_stops_no_other(one, error):
    for name in ("early", "events", "late"):
        one.table(range(-3, 1), name)
    one.policy({"table": "early"}, {}, {"table": "late"}, retry_for="300 ms")
    touches_events = """EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND mode ~ 'Exclusive'
                                AND relation = 'public.events'::regclass)"""
    with hook(one, touches_events, f"RAISE {error}"):
        assert "public.events" in one.run("run-now", code=1).text
    assert one.partitions() == names(range(-3, 1))
    for name in ("early", "late"):
        assert one.partitions(name) == names(range(-2, 2), name)


def test_a_default_partition_that_cannot_be_read_delays_no_other_table(one):
    one.table([0], default=True)
    one.insert(month(1), 5)
    one.table([0], "late")
    one.policy({}, {"table": "late"})
    with one.holding("LOCK events_default"):
        process = one.spawn("run-now")
        eventually(lambda: one.exists(named(1, "late")), 10)
    finished(process)
    one.converge()
    assert one.count(named(1)) == 5


def assert_recorded_as_planned(world, plan, run, *expected):
    """The history has the SQL of each planned step, whole and in order. Scans that follow are planned later."""
    known = len(world.history(helpers=True))
    assert run().ok
    records = [record for record in world.history(helpers=True)[known:] if record["sql"]]
    records = [record for record in records if record["action"] not in ("hold", "analyze", "verify")]
    steps = [step for step in plan.steps if step.action not in ("analyze", "verify")]
    assert "\n".join(record["sql"] for record in records) == "\n".join(step.sql for step in steps)
    assert set(expected) <= {record["action"] for record in records}
    return "\n".join(record["sql"] for record in records)


def opened(world, **policy):
    world.policy(**{**PATIENT, **policy})
    return Lifecycle.from_file(world.config, world.dsn)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, ["drop"]),
        ({"archive": "kept", "create_with": "attach"}, ["archive", "drop"]),
        ({"grace": "1 day"}, ["detach"]),
        ({"expire": "detach"}, ["detach"]),
    ],
    ids=str,
)
def test_the_history_has_the_planned_sql_of_a_run_and_of_a_restore(world, policy, expected):
    world.table(range(-4, 1), rows=2, columns=KEYED)
    if not world.citus:
        lookup_table(world)
    lifecycle = opened(world, ahead="2 months", **policy)
    sql = assert_recorded_as_planned(world, lifecycle.plan(), lifecycle.run, "create", *expected)
    assert ("create_time_partitions" in sql) == (world.citus and "create_with" not in policy)
    if policy:
        world.sql("CREATE TABLE events_default PARTITION OF events DEFAULT", "CREATE INDEX ON events (event_time)")
        world.insert(month(-3) + (month(-2) - month(-3)) / 2, 3)
        plan = lifecycle.plan_restore("events", OLD)
        assert_recorded_as_planned(world, plan, lambda: lifecycle.restore("events", OLD), "prepare", "restore")
    if "grace" in policy:
        lifecycle = opened(world, ahead="2 months", grace="1 ms")
        assert_recorded_as_planned(world, lifecycle.plan(), lambda: lifecycle.run(approve=True), "drop")


def test_the_history_has_the_planned_sql_of_a_rescue(world):
    world.table([0, 1], default=True)
    world.insert(month(-1), 5)
    insert_wide(world, month(-2), 1 if world.citus else 10)
    lifecycle = opened(world)
    plan = lifecycle.plan_rescue("events")
    assert_recorded_as_planned(world, plan, lambda: lifecycle.rescue("events"), "create", "vacuum")


def test_the_history_has_the_planned_sql_of_a_conversion(plain):
    plain.sql(f"CREATE TABLE events ({COLUMNS}, id serial PRIMARY KEY)")
    plain.insert(month(-1), 5)
    lifecycle, arguments = opened(plain), ("events", "event_time", True)
    assert_recorded_as_planned(
        plain, lifecycle.plan_convert(*arguments), lambda: lifecycle.convert(*arguments), "convert"
    )


def test_the_history_has_the_planned_sql_of_upkeep(one):
    one.table(range(-3, 2), rows=1000)
    lifecycle = opened(one)
    lifecycle.run(only="create")
    one.sql(
        f"ANALYZE {', '.join(one.partitions())}",
        f"ALTER TABLE {named(0)} ADD CONSTRAINT lifecycle_bounds CHECK (true)",
        f"UPDATE lifecycle.partitions SET unchecked = true WHERE name = '{named(-1)}'",
    )
    with one.holding("SELECT FROM events"), one.connect() as other, pytest.raises(QueryCanceled):
        other.execute("SET statement_timeout = '300ms'")
        other.execute(f"ALTER TABLE events DETACH PARTITION {OLD} CONCURRENTLY")
    plan = lifecycle.plan()
    assert [step.action for step in plan.steps] == ["tidy", "detach", "verify", "analyze"]
    assert lifecycle.apply(plan).ok
    assert [record["sql"] for record in one.history(helpers=True)] == [step.sql for step in plan.steps]


def test_the_history_has_the_planned_sql_of_a_repair(one):
    one.table(range(-2, 2), rows=2, default=True)
    lifecycle = opened(one)
    lifecycle.run()
    one.insert(month(2), 3)
    one.sql("CREATE TABLE later (LIKE events)", "ALTER TABLE events DETACH PARTITION events_default")
    one.sql(f"ALTER TABLE events ATTACH PARTITION later FOR VALUES FROM ('{month(2)}') TO ('{month(3)}')")
    one.sql("ALTER TABLE events_default ADD CONSTRAINT untrue CHECK (event_time < '2000-01-01') NOT VALID")
    one.admin("UPDATE pg_constraint SET convalidated = true WHERE conname = 'untrue'")
    one.connection.close()
    one.sql(
        "ALTER TABLE events ATTACH PARTITION events_default DEFAULT",
        "ALTER TABLE events_default DROP CONSTRAINT untrue",
        "UPDATE lifecycle.tables SET default_unchecked = true",
    )
    assert_recorded_as_planned(one, lifecycle.plan_rescue("events"), lambda: lifecycle.rescue("events"), "repair")
    assert one.count("later") == 3


def test_the_history_has_the_planned_sql_of_a_compression(citus):
    citus.table(range(-2, 2), rows=20)
    lifecycle = opened(citus, columnar_after="1 month")
    plan = lifecycle.plan()
    assert_recorded_as_planned(citus, plan, lambda: lifecycle.apply(plan), "columnar", "measure")


LABELLING = """
from enum import StrEnum

from scheduler.ddl.locks import lock, transaction
from scheduler.ddl.quoting import ident
from scheduler.model.observation import Needs
from scheduler.model.phase import Mode
from scheduler.model.step import Way

ORDER = 70
ACTIONS = StrEnum("Labelling", ["LABEL"])


def needs(situation):
    return Needs(tree=True)


def plan(situation):
    for partition in situation.observed.partitions[:1]:
        record = situation.record(ACTIONS.LABEL, "is the oldest", partition)
        change = [f"COMMENT ON TABLE {ident(partition.name)} IS 'oldest'"]
        way = Way((transaction(situation, record, change, [lock(partition.relation, Mode.SHARE_UPDATE)]),))
        yield situation.step(ACTIONS.LABEL, "labelled", partition, record.reason, way)
"""


def test_an_action_takes_one_new_file(one, monkeypatch, request):
    (folder := one.folder / "actions").mkdir()
    (folder / "label.py").write_text(LABELLING)
    monkeypatch.setattr(actions, "__path__", [*actions.__path__, str(folder)])
    planner.routine_actions.cache_clear()
    request.addfinalizer(planner.routine_actions.cache_clear)
    request.addfinalizer(lambda: sys.modules.pop("scheduler.actions.label", None))
    one.table(range(-2, 2))
    one.policy()
    (step,) = one.run("plan", "--format", "json", "--out", one.folder / "plan.json").json
    assert (step["action"], step["partition"]) == ("label", named(-2))
    assert "labelled 1" in one.run("apply", one.folder / "plan.json").out
    assert one.value(f"SELECT obj_description('{named(-2)}'::regclass)") == "oldest"
    assert [record["sql"] for record in one.history("label")] == [step["sql"]]
    assert "labelled 1" in one.run("run-now").out
    assert one.findings() == {}


@pytest.mark.parametrize("policy", [{}, {"grace": "1 day"}, {"archive": "kept"}], ids=str)
def test_each_removal_counts_its_own_rows_as_they_were_under_the_lock(one, policy):
    one.table(range(-5, 2))
    one.partition("older", month(-6), month(-5))
    one.sql(
        f"""CREATE TABLE oldest PARTITION OF events FOR VALUES FROM ('{month(-7)}') TO ('{month(-6)}')
            PARTITION BY LIST (device_id)""",
        "CREATE TABLE oldest_leaf PARTITION OF oldest DEFAULT",
    )
    for offset, rows in {-7: 4, -5: 3, -4: 2, -2: 1, -1: 1, 0: 1, 1: 1}.items():
        one.insert(month(offset), rows)
    changes = (f"INSERT INTO events VALUES (1, '{month(-3)}'), (1, '{month(-7)}')", f"DELETE FROM {named(-5)}")
    assert run_after(one, "meanwhile", *changes, **policy).code == 0
    records = one.history("detach" if "grace" in policy else "drop")
    counts = {r["partition"]: r["rows"] for r in records if not r["rows_estimated"]}
    assert counts == {"oldest": 5, "older": 0, named(-5): 0, named(-4): 2, OLD: 1}


def test_rows_that_row_security_hides_are_not_counted_as_none(one):
    one.table(range(-3, 2), rows=2)
    one.sql(f"ALTER TABLE {OLD} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    one.policy()
    one.run("run-now", code=None)
    assert [(record["rows"] == 2 or record["rows_estimated"]) for record in one.history("drop")] == [True]


@pytest.mark.parametrize("tables", [(), ("events",)], ids=str)
def test_a_history_that_cannot_be_read_is_not_shown_as_empty(one, tables):
    one.table(range(-3, 2))
    one.policy()
    one.converge()
    assert "cannot be read" in one.run("history", *tables, dsn=one.role("lifecycle_reader"), code=1).err
