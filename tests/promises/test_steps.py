"""What every step's transaction does: claim, lock, compare, check, change, record."""

import time

import pytest

from tests.actions.copying import between_phases
from tests.promises.support import (
    KEYED,
    PATIENT,
    blocks_writers_of,
    contents,
    end_grace,
    finished,
    hook,
    run_after,
)
from tests.world import COLUMNS, INSERT, eventually, month, named, names

OLD = named(-3)
BRIEFLY = {"retry_for": "200 ms"}


def enrolled(world, **policy):
    """One partition has expired, and the `lifecycle` schema exists."""
    world.table(range(-3, 2), rows=2)
    world.policy(**policy)
    world.run("run-now", "--only", "create")


def test_a_table_that_another_run_has_claimed_is_left_to_it(one):
    enrolled(one, **BRIEFLY)
    with one.holding("SELECT lifecycle.claim('events'::regclass)"):
        assert "another lifecycle run" in one.run("run-now").out
    assert one.count(OLD) == 2


def test_a_lock_that_the_watch_cannot_see_is_given_up_after_lock_timeout(one):
    """Only the partition is watched, and not those below it."""
    one.table(range(-2, 2))
    one.sql(
        f"""CREATE TABLE {OLD} PARTITION OF events FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')
            PARTITION BY LIST (device_id)""",
        f"CREATE TABLE leaf PARTITION OF {OLD} DEFAULT",
    )
    one.policy(max_pause="2 seconds", **BRIEFLY)
    with one.holding("SELECT FROM leaf"), one.traffic(INSERT):
        one.run("run-now", code=1)
    assert [record["partition"] for record in one.history("drop", "postponed")] == [OLD]


def test_the_fingerprint_changes_with_all_that_it_covers(one):
    one.table([0, 1], columns=KEYED)
    one.policy()
    one.run("run-now")
    for change in (
        "ALTER TABLE events ADD added int",
        "CREATE TABLE pins (a bigint, b timestamptz, FOREIGN KEY (a, b) REFERENCES events)",
        "CREATE TRIGGER t BEFORE UPDATE ON events FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        "ALTER TABLE events DISABLE TRIGGER t",
        "CREATE RULE r AS ON DELETE TO events DO INSTEAD NOTHING",
        "GRANT SELECT ON events TO PUBLIC",
        "CREATE POLICY p ON events USING (true)",
        "ALTER POLICY p ON events USING (false)",
        "ALTER TABLE events ENABLE ROW LEVEL SECURITY",
        "CREATE PUBLICATION feed FOR TABLE events",
        "ALTER PUBLICATION feed SET (publish_via_partition_root)",
    ):
        before = one.value("SELECT lifecycle.fingerprint('events'::regclass)")
        assert one.sql(change, "SELECT lifecycle.fingerprint('events'::regclass)") != [(before,)], change


def test_a_live_partition_that_takes_the_name_of_an_expired_one_is_not_dropped(one):
    one.table(range(-3, 2), rows=2)
    rows = contents(one, named(0))
    run_after(one, "meanwhile", f"ALTER TABLE {OLD} RENAME TO former", f"ALTER TABLE {named(0)} RENAME TO {OLD}")
    assert (one.exists(OLD), one.exists("former")) == (True, False)
    assert contents(one, OLD) == rows


def test_a_view_on_a_table_in_its_grace_does_not_go_with_it(one):
    enrolled(one, grace="1 day")
    one.run("run-now")
    one.sql(f"CREATE VIEW old_report AS TABLE {OLD}")
    end_grace(one)
    assert "old_report" in one.run("run-now", code=1).out
    assert one.count("old_report") == 2


def test_a_change_that_cannot_be_recorded_is_not_made(one):
    enrolled(one, ahead="2 months")
    one.sql("ALTER TABLE lifecycle.history ADD CHECK (action NOT IN ('create', 'drop')) NOT VALID")
    one.policy(ahead="3 months")
    one.run("run-now", code=1)
    assert one.partitions() == names(range(-3, 3))


@pytest.mark.parametrize("command", [("hold", "add"), ("pause",)], ids=" ".join)
def test_a_hold_or_a_pause_returns_only_after_a_drop_that_is_past_its_check(one, command):
    enrolled(one, **PATIENT)
    until_awaited = """WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)
                       LOOP PERFORM pg_sleep(0.01); END LOOP"""
    with hook(one, blocks_writers_of("events"), until_awaited) as probe:
        process = one.spawn("run-now")
        eventually(lambda: probe.began)
        one.run(*command, "events", "--reason", "too late")
        assert not one.exists(OLD)
        assert finished(process).code == 0


def test_the_current_period_comes_before_the_work_on_other_tables(one):
    for name in "abc":
        one.table([-3, -2, -1, 0, 1], name)
    for name in "def":
        one.table([-2, -1, 0], name)
    one.table([-2, -1, 1], "z")
    one.policy(table="*")
    order = []
    with between_phases(one, lambda _, phase: order.append(phase.record.partition)):
        one.run("run-now")
    assert named(0, "z") in order[:3]  # Several connections begin at once.


def test_quick_steps_share_transactions_of_a_limited_size(one):
    one.table(range(-102, 2))
    one.policy(**PATIENT)
    one.run("run-now")
    sizes = [n for (n,) in one.sql("SELECT count(*) FROM lifecycle.history WHERE action = 'drop' GROUP BY xmin::text")]
    assert 1 < max(sizes) < sum(sizes) == 100


def test_a_refused_step_is_tried_again_in_the_same_run(one):
    enrolled(one)
    with one.connect() as reader:
        reader.execute("BEGIN; SELECT FROM events")
        with between_phases(one, lambda number, _: number == 2 and reader.execute("COMMIT")):
            one.run("run-now")
    assert not one.exists(OLD)


def test_a_table_expires_only_after_one_that_refers_to_it_however_slow_that_is(one):
    one.table(range(-3, 2), rows=1, columns=KEYED)
    one.table(
        range(-3, 2), "notes", rows=1, columns=f"{COLUMNS}, FOREIGN KEY (device_id, event_time) REFERENCES events"
    )
    one.policy({}, {"table": "notes"}, **PATIENT)
    with between_phases(one, lambda _, phase: phase.record.partition == named(-3, "notes") and time.sleep(0.3)):
        one.run("run-now")
    assert not one.exists(OLD)


def test_a_hold_waits_for_a_synchronous_standby(own_server):
    world = own_server
    enrolled(world)
    world.admin("ALTER SYSTEM SET synchronous_standby_names = 'absent'", "SELECT pg_reload_conf()")
    eventually(lambda: world.value("SHOW synchronous_standby_names"))
    process = world.spawn("hold", "add", "events", "--reason", "case 4711")
    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    eventually(lambda: world.admin(waiting) or process.poll() is not None)
    assert process.poll() is None
    world.admin("ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
    assert finished(process).code == 0


def test_with_citus_a_step_commits_as_the_server_is_set_to(citus):
    citus.table(range(-3, 2))
    citus.policy(**PATIENT)
    with hook(citus, "tg_tag = 'DROP TABLE' AND current_setting('synchronous_commit') = 'on'", "NULL") as probe:
        citus.run("run-now")
        assert probe.began
