"""Empty future partitions follow a change of the interval."""

from datetime import timedelta

import pytest

from tests.actions.copying import between_phases, once_before, stopped_before
from tests.promises.support import PATIENT, lookup_table, old_snapshot
from tests.world import COLUMNS, month, named, names


def days(offset):
    count = (month(offset + 1) - month(offset)).days
    return [f"{named(offset)}_{day:02}" for day in range(1, count + 1)]


def test_empty_months_become_days_and_no_instant_is_ever_without_a_partition(plain):
    plain.table(range(3))
    lookup_table(plain)
    plain.insert(month(2), 3)
    plain.policy(interval="1 day", ahead="1 day", **PATIENT)
    probe = f"INSERT INTO events SELECT 1, generate_series('{month(0)}', '{month(2)}', interval '12 hours')"
    with between_phases(plain, lambda *_: plain.sql("BEGIN", probe, "ROLLBACK")):
        plain.converge()
    assert plain.partitions() == sorted([named(0), *days(1), named(2)])
    assert plain.count() == 3


def test_empty_months_become_a_quarter(world):
    first = 3 - (month().month - 1) % 3
    world.table(range(first + 4))
    world.policy(interval="3 months", **PATIENT)
    world.converge()
    quarter = f"events_p{month(first).year}q{(month(first).month + 2) // 3}"
    assert world.partitions() == sorted([*names([*range(first), first + 3]), quarter])


def test_empty_days_become_a_month(one):
    one.table([0])
    for number, name in enumerate(days(1)):
        one.partition(name, month(1) + timedelta(days=number), month(1) + timedelta(days=number + 1))
    one.policy()
    one.converge()
    assert one.partitions() == names([0, 1])


def test_an_empty_quarter_becomes_months(world):
    world.table([0])
    world.partition("events_later", month(1), month(4))
    world.policy(**PATIENT)
    world.converge()
    assert world.partitions() == names(range(4))


def test_a_row_that_arrives_meanwhile_keeps_its_partition(world):
    world.table([0])
    world.partition("events_later", month(1), month(4))
    world.policy(**PATIENT)
    with once_before(world, "is empty", lambda: world.insert(month(2))):
        world.run("run-now")
    assert world.count("events_later") == 1


def test_a_grant_does_not_pass_on_without_row_security(one):
    later(one)
    reader = one.role("lifecycle_reader")
    one.sql("GRANT SELECT ON events_later TO lifecycle_reader", "ALTER TABLE events_later ENABLE ROW LEVEL SECURITY")
    one.converge()
    one.insert(month(2))
    with one.connect(reader) as connection:
        assert connection.execute(f"SELECT count(*) FROM {named(2)}").fetchone() == (0,)


@pytest.mark.parametrize(
    "own",
    [
        "CREATE VIEW soon AS SELECT * FROM events_later",
        "ALTER TABLE events_later REPLICA IDENTITY FULL",
        "ALTER TABLE events_later ALTER detail SET DEFAULT '1'",
        "COMMENT ON TABLE events_later IS 'for the launch'",
    ],
)
def test_one_that_cannot_be_re_cut_is_named(one, own):
    one.table([0, 4])
    one.partition("events_later", month(1), month(4))
    one.sql(own)
    one.policy()
    assert "events_later cannot be re-cut to 1 month" in one.run("plan").text


def later(world, **policy):
    world.table([0])
    world.partition("events_later", month(1), month(4))
    world.policy(**PATIENT | policy)


def test_an_older_snapshot_keeps_a_row_that_was_rescheduled(world):
    later(world, retry_for="1 second", lock_timeout="200 ms")
    world.insert(month(2))
    with old_snapshot(world) as report:
        world.sql(f"UPDATE events SET event_time = '{month(0)}'")
        world.run("run-now", code=None)
        assert report.execute("SELECT count(*) FROM events").fetchone()[0] == 1


def test_a_held_partition_is_not_dropped(one):
    later(one)
    one.run("hold", "add", "events", "--from", f"{month(1):%F}", "--to", f"{month(4):%F}", "--reason", "case")
    one.run("run-now", code=None)
    assert one.exists("events_later")


def test_a_partition_with_a_trigger_of_its_own_stays(one):
    later(one)
    one.sql(
        "CREATE TABLE log (n int)",
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN INSERT INTO public.log VALUES (1); RETURN NULL; END'",
        "CREATE TRIGGER note AFTER INSERT ON events_later FOR EACH ROW EXECUTE FUNCTION note()",
    )
    one.run("run-now")
    one.insert(month(2))
    assert one.count("log") == 1


def test_a_unique_key_that_all_siblings_have_is_not_weakened_silently(one):
    one.table([0, 1])
    one.sql(*(f"CREATE UNIQUE INDEX ON {n} (device_id)" for n in names([0, 1])))
    one.policy(interval="1 day", ahead="1 day", **PATIENT)
    assert "would come to mean something else" in one.run("run-now").text
    assert named(1) in one.partitions()


def test_grants_of_the_partitions(one):
    later(one)
    one.role("lifecycle_reader")
    one.sql(f"GRANT INSERT ON {named(0)}, events_later TO lifecycle_reader")
    one.run("run-now")
    assert all(one.value(f"SELECT has_table_privilege('lifecycle_reader', '{n}', 'INSERT')") for n in one.partitions())


def test_the_name_of_the_policy_is_kept(one):
    one.table()
    for a, b in ((0, 1), (1, 4)):
        one.partition(f"events_{month(a):%Y%m}", month(a), month(b))
    one.policy(name="{table}_{start:%Y%m}", **PATIENT)
    one.converge()
    assert one.partitions() == [f"events_{month(n):%Y%m}" for n in range(4)]


def test_a_join_that_was_killed_ends_with_the_usual_name(one):
    one.table([0])
    for n in range((month(2) - month(1)).days):
        one.partition(f"d{n:02}", month(1) + timedelta(days=n), month(1) + timedelta(days=n + 1))
    one.policy(**PATIENT)
    stopped_before(one, "d13", "run-now")
    one.converge()
    assert one.findings() == {}
    assert one.partitions() == names([0, 1])


def test_foreign_keys_both_ways_audit_and_saved_plan(world):
    world.table([0], columns=f"{COLUMNS}, PRIMARY KEY (device_id, event_time)", default=True)
    world.partition("events_later", month(1), month(9))
    world.sql("CREATE TABLE pins (device_id bigint, at timestamptz)")
    world.distribute("pins")
    world.sql("ALTER TABLE pins ADD CONSTRAINT k FOREIGN KEY (device_id, at) REFERENCES events ON DELETE CASCADE")
    world.policy(**PATIENT)
    file = world.folder / "plan.json"
    world.run("plan", "--out", file)
    world.run("apply", file)
    assert world.partitions() == names(range(9))
    assert world.findings() == {}
    for n in range(9):
        world.insert(month(n))
    world.sql("INSERT INTO pins SELECT device_id, event_time FROM events", "DELETE FROM events")
    assert world.count("pins") == 0


@pytest.mark.parametrize("end", ["2040-01-01", "MAXVALUE"])
def test_a_catch_all_is_left_to_split_which_cuts_it_as_far_as_ahead(one, end):
    one.table([0])
    one.partition("events_rest", month(1), end)
    one.policy(ahead="2 months", **PATIENT)
    assert "lifecycle split" in one.converge().text
    assert one.partitions() == [named(0), "events_rest"]
    one.run("split", "events", "--yes")
    assert one.partitions() == names(range(4))
