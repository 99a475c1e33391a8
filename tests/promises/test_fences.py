"""A large default partition: the fence that spares ATTACH its scan must never hide a row."""

import pytest

from tests.actions.copying import between_phases
from tests.promises.support import (
    KEYED,
    PATIENT,
    attention,
    contents,
    has_attached,
    hook,
    insert_wide,
    kill,
    leftovers,
    record_of,
    slowed,
)
from tests.world import COLUMNS, eventually, month, named, names

FENCES = r"SELECT convalidated FROM pg_constraint WHERE conname LIKE 'lifecycle\_fence\_%'"
THIS_MONTH = f"events WHERE event_time >= '{month(0)}' AND event_time < '{month(1)}'"


def large_default(world, months=(1,)):
    """Over 8 MB, of which five rows belong to this month."""
    world.table(months, default=True, columns=KEYED)
    insert_wide(world, "2100-01-01", megabytes=9)
    world.insert(month(), 5)
    world.policy(**PATIENT)


def add_lying_check(world, name):
    """A validated constraint from which the planner concludes, wrongly, that no row of this month is there."""
    function = "CREATE OR REPLACE FUNCTION is_open() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS"
    world.sql(
        f"{function} 'BEGIN RETURN true; END'",
        f"""ALTER TABLE events_default ADD CONSTRAINT {name}
            CHECK (event_time < '{month(0)}' OR event_time >= '{month(1)}' OR public.is_open())""",
        f"{function} 'BEGIN RETURN false; END'",
    )


def hide_rows(world):
    """Leaves five rows of this month in the default partition, beside this month's own partition."""
    world.table([-2, -1, 1], default=True, columns=KEYED)
    world.insert(month(), 5)
    add_lying_check(world, "lie")
    world.partition(named(0), month(0), month(1))
    world.sql("ALTER TABLE events_default DROP CONSTRAINT lie")
    world.policy()
    assert (world.count(THIS_MONTH), world.count()) == (0, 5)


def test_a_fence_is_recorded_and_gone_after_its_step(plain):
    large_default(plain)
    with plain.traffic(f"SELECT count(*) FROM ({FENCES}) fences WHERE convalidated") as validated:
        plain.converge()
    assert (plain.count(THIS_MONTH), plain.count("events_default"), leftovers(plain)) == (5, 9000, [])
    assert set(validated) == {0}
    assert "lifecycle_fence_" in plain.history("prepare")[0]["sql"]
    assert plain.history("verify")
    assert record_of(plain, "create", named(0))["detail"]["rows_moved"] == 5


def test_a_period_that_fails_hides_no_rows_in_later_runs(one):
    large_default(one, months=())
    one.sql(f"CREATE TABLE pins ({COLUMNS}, FOREIGN KEY (device_id, event_time) REFERENCES events)")
    one.insert(month(), table="pins")
    outcomes = [one.run("run-now", code=None) for _ in range(2)]
    assert (one.count(THIS_MONTH), one.partitions(), leftovers(one)) == (5, [named(1)], [])
    assert [(outcome.code, "pins" in outcome.text) for outcome in outcomes] == [(1, True)] * 2
    one.sql("DELETE FROM pins")
    one.converge()
    assert (one.count(THIS_MONTH), one.count(named(0))) == (5, 5)


def test_a_step_that_fails_takes_its_fence_down(one):
    large_default(one)
    with hook(one, has_attached(named(0)), "RAISE 'refused by the DBA'"):
        assert "refused by the DBA" in one.run("run-now", code=1).text
    assert (leftovers(one), one.count(THIS_MONTH), one.partitions()) == ([], 5, [named(1)])


def test_after_a_kill_the_fence_proves_nothing_rejects_nothing_and_is_tidied(one):
    large_default(one)
    with slowed(one, has_attached(named(0)), 30) as probe:
        process = one.spawn("run-now")
        eventually(lambda: probe.began)
        kill(one, process)
    assert one.sql(FENCES) == [(False,)]
    one.sql("INSERT INTO events VALUES (77, now()), (77, '2101-01-01')")
    one.sql("UPDATE events SET event_time = now() WHERE device_id = 1000")
    one.converge()
    assert (one.count(THIS_MONTH), one.count(named(0)), one.count(), leftovers(one)) == (7, 7, 9007, [])
    assert "lifecycle_fence_" in one.history("tidy")[0]["reason"]


def test_a_validated_fence_left_by_an_older_release_is_not_trusted(one):
    one.table([1], default=True)
    one.insert(month(), 5)
    add_lying_check(one, "lifecycle_fence_0123456789ab")
    one.policy()
    one.converge()
    assert (one.count(THIS_MONTH), one.count(named(0)), leftovers(one)) == (5, 5, [])


def test_a_seal_left_by_an_older_release_is_tidied(one):
    one.table(range(-2, 2))
    one.sql(f"ALTER TABLE {named(-2)} ADD CONSTRAINT lifecycle_sealed_9f3a61c2 CHECK (false) NOT VALID")
    one.policy()
    one.converge()
    one.insert(month(-2))
    assert leftovers(one) == []
    assert "lifecycle_sealed_9f3a61c2" in one.history("tidy")[0]["sql"]


def test_rescue_leaves_the_default_partition_its_own_views_and_grants(one):
    one.role("lifecycle_reader")
    one.table(default=True)
    one.insert(month(), 60_000)
    one.sql("CREATE VIEW stragglers AS TABLE events_default", "GRANT SELECT ON events_default TO lifecycle_reader")
    one.policy(**PATIENT)
    one.run("rescue", "events")
    assert (one.count("stragglers"), one.count("events_default"), one.count(named(0))) == (0, 0, 60_000)
    may_read = "SELECT has_table_privilege('lifecycle_reader', '{}', 'SELECT')"
    assert [one.value(may_read.format(name)) for name in ("events_default", named(0))] == [True, False]


def test_hidden_rows_are_found_and_rescue_repairs_them(plain):
    hide_rows(plain)
    plain.insert("2100-01-01")
    rows = contents(plain)
    for findings in (plain.findings(code=1), attention(plain)):
        assert "rescue" in findings["hidden"]
    plain.run("rescue", "events")
    assert (plain.count(THIS_MONTH), plain.count("events_default"), contents(plain)) == (5, 1, rows)
    assert [record["detail"]["rows_moved"] for record in plain.history("repair")] == [5]
    assert (plain.findings(), plain.partitions()) == ({}, names(range(-2, 2)))


@pytest.mark.parametrize("obstacle", ["a duplicate", "a referrer"])
def test_a_repair_that_cannot_be_made_loses_nothing(one, obstacle):
    hide_rows(one)
    if obstacle == "a duplicate":
        one.insert(month())
    else:
        refers = "FOREIGN KEY (device_id, event_time) REFERENCES events_default ON DELETE CASCADE"
        one.sql(f"CREATE TABLE pins ({COLUMNS}, {refers})")
        one.insert(month(), table="pins")
    rows = contents(one)
    one.run("rescue", "events", code=1)
    assert (contents(one), one.count("events_default")) == (rows, 5)
    assert "hidden" in one.findings()
    one.sql("DROP TABLE pins" if obstacle == "a referrer" else f"DELETE FROM {named(0)}")
    one.run("rescue", "events")
    assert one.count(THIS_MONTH) == 5


def test_a_fence_replaces_one_that_was_left_after_the_plan_was_made(one):
    large_default(one)
    standing = []

    def before(number, _):
        if number == 0:
            add_lying_check(one, "lifecycle_fence_0123456789ab")
        standing.append(len(one.sql(FENCES)))

    with between_phases(one, before):
        one.run("run-now")
    assert (max(standing), one.count(THIS_MONTH)) == (1, 5)


@pytest.mark.parametrize("policy", [{}, {"expire": "detach"}], ids=str)
def test_a_partition_that_no_scan_has_confirmed_does_not_expire_with_hidden_rows(one, policy):
    one.table(range(-2, 2), rows=1)
    function = "CREATE OR REPLACE FUNCTION is_open() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS"
    inside = f"event_time >= '{month(-3)}' AND event_time < '{month(-2)}'"
    one.sql(
        f"{function} 'BEGIN RETURN true; END'",
        f"CREATE TABLE old ({COLUMNS}, CONSTRAINT lie CHECK ({inside} OR public.is_open()))",
        "INSERT INTO old VALUES (77, now())",
        f"{function} 'BEGIN RETURN false; END'",
        f"ALTER TABLE events ATTACH PARTITION old FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')",
        "ALTER TABLE old DROP CONSTRAINT lie",
    )
    one.policy(**policy, **PATIENT)
    one.run("run-now", "--only", "create")
    one.sql("UPDATE lifecycle.partitions SET unchecked = true WHERE name = 'old'")  # As after a conversion.
    assert "outside its bounds" in one.run("run-now", code=1).out
    assert "hidden" in attention(one)
    one.run("rescue", "events")
    one.converge()
    assert ("old" in one.partitions(), one.count(f"{named(0)} WHERE device_id = 77")) == (False, 1)
