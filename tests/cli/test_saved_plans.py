"""`apply` runs exactly what `plan --out` saved, or leaves the table alone."""

import json

import pytest

from scheduler import saved_plan
from tests.promises.support import dump, insert_wide, load, other_database
from tests.servers import OWNER, PASSWORD
from tests.world import month, named, names

OLD = named(-3)
BEFORE, AFTER = names(range(-3, 1)), names(range(-2, 2))


def saved(world, *options, code=0):
    world.run("plan", "--out", world.folder / "plan.json", *options, code=code)
    return world.folder / "plan.json"


def due(world, **policy):
    """Two tables, each with a partition to create and one to drop."""
    for name in ("events", "other"):
        world.table(range(-3, 1), name, rows=2)
    world.policy(policy, {"table": "other"})


def edit(file, change):
    document = json.loads(file.read_text())
    change(document["tables"][0])
    file.write_text(json.dumps(document))


def step_of(table, action):
    return next(step for step in table["steps"] if step["action"] == action)


def assert_only_events_is_refused(world, file, why, *options):
    before = world.bounds(), world.count()
    said = world.run("apply", file, *options, code=1).out
    assert "public.events: the saved plan no longer holds" in said and why in said, said
    assert (world.bounds(), world.count()) == before
    assert world.partitions("other") == names(range(-2, 2), "other")


def closed_window(world):
    hour = world.value("SELECT extract(hour FROM now())::int")
    return f"{(hour + 3) % 24:02}:00-{(hour + 4) % 24:02}:00"


@pytest.mark.parametrize("policy", [{}, {"archive": "kept"}, {"grace": "1 day"}], ids=str)
def test_it_runs_the_saved_sql_once(world, policy):
    world.table(range(-3, 1), rows=2, default=True)
    world.insert(month(1), 3)
    world.policy(**policy, lock_timeout="5 seconds")
    file = saved(world)
    world.insert(month(1), 2)
    world.run("apply", file)
    (table,) = json.loads(file.read_text())["tables"]
    assert "\n".join(r["sql"] for r in world.history(helpers=True)) == "\n".join(s["sql"] for s in table["steps"])
    assert (world.partitions(), world.count(named(1))) == (AFTER, 5)
    assert "no longer" in world.run("apply", file, code=1).out


def test_a_plan_with_a_fence_can_be_applied(one):
    one.table([0], default=True)
    insert_wide(one, month(-1), 10)
    one.policy(lock_timeout="50 ms", retain="1 month")
    file = saved(one, code=None)
    assert "lifecycle_fence_" in file.read_text()
    one.run("apply", file, "--yes", code=None)
    assert named(1) in one.partitions()


def test_a_table_that_the_file_leaves_out_is_not_touched(one):
    due(one)
    one.run("apply", saved(one, "other"))
    assert (one.partitions(), one.partitions("other")) == (BEFORE, names(range(-2, 2), "other"))


def test_the_file_has_no_connection_string(one):
    one.table(range(-3, 1))
    one.policy(database=one.dsn)
    content = saved(one).read_text()
    assert "DROP TABLE" in content
    assert [secret for secret in (PASSWORD, "password", f"user={OWNER}") if secret in content] == []


EDITS = {
    "sql": lambda table: step_of(table, "drop").update(sql=f"DROP TABLE {named(0)};"),
    "phase": lambda table: step_of(table, "drop")["ways"][0]["phases"][0].update(change=[f"DROP TABLE {named(0)}"]),
    "fallback": lambda table: step_of(table, "drop")["ways"].pop(),
    "budget": lambda table: step_of(table, "drop")["ways"][0]["phases"][0].update(budget=999),
    "hidden": lambda table: table["steps"].remove(step_of(table, "drop")),
    "called optional": lambda table: step_of(table, "drop").update(optional=True),
    "added": lambda table: table["steps"].append({"action": "drop", "sql": "DROP TABLE events;"}),
    "optional sql": lambda table: step_of(table, "analyze").update(sql="DROP TABLE events;"),
    "order": lambda table: table["steps"].reverse(),
    "nested": lambda table: step_of(table, "drop").update(ways=json.loads("[" * 150 + "]" * 150)),
}


@pytest.mark.parametrize("change", EDITS)
def test_a_file_that_was_edited_is_refused(one, change):
    due(one)
    one.insert(month(), 2000)
    one.sql(f"ANALYZE {named(0)}")
    edit(file := saved(one), EDITS[change])
    assert_only_events_is_refused(one, file, "step", "--yes")


def test_statistics_that_were_renewed_since_do_not_matter(one):
    due(one)
    one.insert(month(), 2000)
    one.sql(f"ANALYZE {named(0)}")
    file = saved(one)
    assert "ANALYZE" in file.read_text()
    one.sql("ANALYZE events")
    one.run("apply", file)
    assert one.partitions() == AFTER


def test_a_changed_policy_is_refused_and_not_adopted(one):
    due(one, archive="kept")
    file = saved(one)
    one.policy({}, {"table": "other"})
    assert_only_events_is_refused(one, file, "policy has changed", "--yes")
    assert one.history("policy") == []


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE events ADD note text",
        "CREATE INDEX ON events (device_id)",
        f"ALTER TABLE {OLD} RENAME TO renamed",
        f"DROP TABLE {OLD}; CREATE TABLE {OLD} PARTITION OF events FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')",
        f"CREATE TABLE older PARTITION OF events FOR VALUES FROM ('{month(-4)}') TO ('{month(-3)}')",
        "CREATE TABLE events_default PARTITION OF events DEFAULT",
    ],
)
def test_a_changed_catalog_is_refused(one, change):
    due(one)
    file = saved(one)
    one.sql(change)
    assert_only_events_is_refused(one, file, "Nothing was changed", "--yes")


def test_a_hold_placed_since_is_not_passed(one):
    due(one)
    file = saved(one)
    one.run("hold", "add", "events", "--reason", "case 4711")
    assert_only_events_is_refused(one, file, "step", "--yes")


def test_a_plan_for_a_later_date_does_not_run_early(one):
    due(one)
    file = saved(one, "events", "--at", month(2).isoformat(), code=None)
    assert "no longer holds" in one.run("apply", file, "--yes", code=1).out
    assert one.partitions() == BEFORE


def test_a_file_cannot_approve_what_the_brake_holds(one):
    one.table(range(-4, 2))
    for offset in (-4, -3):
        one.insert(month(offset))
    one.policy()
    file = saved(one, code=1)
    one.run("apply", file, code=1)
    edit(file, lambda table: [step.update(waits=None) for step in table["steps"]])
    one.run("apply", file, code=1)
    assert one.count() == 2
    one.run("apply", saved(one, code=1), "--yes")
    assert one.partitions() == AFTER


def test_a_plan_is_refused_whole_when_its_drops_now_wait_for_approval(one):
    due(one)
    one.partition("older", month(-4), month(-3))
    one.insert(month(-4))
    file = saved(one)
    one.sql(f"DELETE FROM events WHERE event_time >= '{month(-2)}'")
    assert_only_events_is_refused(one, file, "now waits for approval")


def test_a_plan_is_refused_whole_when_its_window_has_closed(one):
    due(one, window=closed_window(one))
    edit(file := saved(one), lambda table: step_of(table, "drop").update(waits=None))  # As if saved while it was open.
    assert_only_events_is_refused(one, file, "now waits for window")


def test_another_database_is_not_touched(one):
    due(one)
    file = saved(one)
    with other_database(one) as copy:
        load(copy, dump(one))
        assert "another database" in copy.run("apply", file, "--yes", code=1).err
        assert (copy.partitions(), copy.exists("lifecycle.history")) == (BEFORE, False)


def test_a_table_named_twice_is_refused(one):
    """Else a reviewer reads one of its plans, and the other runs."""
    due(one)
    document = json.loads((file := saved(one)).read_text())
    document["tables"].insert(0, {**document["tables"][0], "steps": []})
    file.write_text(json.dumps(document))
    assert "twice" in one.run("apply", file, code=2).err
    assert one.partitions() == BEFORE


def test_junk_is_refused(one, monkeypatch):
    due(one)
    good = (file := saved(one, "events")).read_bytes()
    monkeypatch.setattr(saved_plan, "LARGEST", 1 << 20)
    for junk in (
        *(
            b"",
            b"\xff\x00\xfe",
            b"[]",
            b"null",
            b"{}",
            b"[" * 200_000,
            b"9" * 9000,
            good[:-20],
            good + b" " * (1 << 20),
        ),
        good.replace(b'"format": 1', b'"format": 2', 1),
        good.replace(b'"steps": [', b'"steps": [7,', 1),
        good.replace(b'"steps": [', b'"steps": [], "steps": [', 1),
    ):
        file.write_bytes(junk)
        assert str(file) in one.run("apply", file, code=2).err, junk[:40]
    for name in ("*.*", "", "a.b.c.d", "\\u0000", '\\"\\ud800\\"', "x" * 5000, "events; DROP TABLE events"):
        file.write_bytes(good.replace(b"public.events", name.encode(), 1))
        outcome = one.run("apply", file, code=None)
        assert outcome.code in (1, 2) and len(outcome.text) < 1000, name
    for path in (one.folder, one.folder / "absent.json"):
        one.run("apply", path, code=2)
    assert one.partitions() == BEFORE


def test_a_file_of_too_many_values_is_refused_unparsed(one):
    one.policy()
    (file := one.folder / "plan.json").write_bytes(b"[" + b"[]," * (saved_plan.MOST_VALUES // 2 + 1))
    assert "values" in one.run("apply", file, code=2).err


def test_a_plan_with_no_step_is_said_to_have_none(one):
    due(one)
    one.converge()
    one.run("run-now")
    assert one.run("apply", saved(one)).out == "The saved plan has no step.\n"
