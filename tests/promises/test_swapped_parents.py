"""Parents that are renamed, swapped or dropped: their holds, their pauses and what they leave behind."""

from datetime import UTC, datetime

import pytest

from tests.promises.support import PATIENT, dump, end_grace, load, other_database, run_after, swap_parent, verdicts
from tests.promises.test_departures import LAST, graced_and_swapped, tidy
from tests.world import COLUMNS, month, named

OLD = named(-3)
ITS_MONTH = ("--from", f"{month(-3):%F}", "--to", f"{month(-2):%F}")
CASE = ("--reason", "case 4711")


def renamed_and_swapped(world, control):
    world.table(range(-3, 2), "ev", rows=2)
    world.policy(table="ev")
    world.run(*control, "ev", *CASE)
    world.sql("ALTER TABLE ev RENAME TO events")
    world.policy()
    world.run("run-now", code=None)
    assert world.exists(named(-3, "ev"))
    swap_parent(world)


def two_tenants(world):
    for name in ("events_a", "events_b"):
        world.table(range(-2, 2), name, rows=3)
    world.policy(table="events_*")
    world.converge()


def test_a_hold_placed_under_an_earlier_name_keeps_attached_partitions_through_a_swap(one):
    renamed_and_swapped(one, ("hold", "add"))
    one.run("run-now", code=None)
    assert one.exists(named(-3, "ev")), one.run("hold", "list").out
    assert "case 4711" in one.run("audit", "events", code=None).out


def test_a_hold_placed_after_a_swap_keeps_or_names_the_graced_table(one):
    graced_and_swapped(one)
    one.run("run-now")
    said = one.run("hold", "add", "events", *ITS_MONTH, *CASE).out
    one.policy({}, {"table": "events_was"}, grace="7 days")  # As the finding advises.
    one.run("run-now", code=None)
    assert one.exists(OLD) and OLD in said


def test_a_held_graced_table_of_a_swapped_parent_is_not_to_be_dropped(one):
    graced_and_swapped(one)
    one.run("hold", "add", "events_was", *CASE)
    one.run("run-now")
    assert "Drop that" not in one.findings().get("over-age", "")


def test_a_held_graced_table_of_a_swapped_parent_can_vanish(one):
    one.table(range(-3, 2), rows=2)
    one.policy(grace="7 days")
    one.converge()
    one.run("hold", "add", "events", *CASE)
    swap_parent(one)
    end_grace(one)
    one.run("run-now")
    one.sql(f"DROP TABLE {OLD}")
    one.run("run-now", code=None)
    assert verdicts(one) == {"not met"}


def test_a_live_partition_that_is_lost_in_a_swap_has_vanished(one):
    tidy(one)
    one.sql(f"DROP TABLE {LAST}")
    swap_parent(one)
    one.run("run-now", code=None)
    assert verdicts(one) == {"not met"}
    one.run("ack", "events_was", "vanished", "--reason", "dropped on purpose")
    assert verdicts(one) == {"met"}


def test_a_held_parent_that_is_replaced_and_then_dropped_has_vanished(one):
    tidy(one)
    one.run("hold", "add", "events", *CASE)
    one.sql("ALTER TABLE events RENAME TO old", f"CREATE TABLE events ({COLUMNS}) PARTITION BY RANGE (event_time)")
    for name in one.partitions("old"):
        one.sql(f"ALTER TABLE {name} RENAME TO old_{name}")
    one.run("run-now", code=None)
    one.sql("DROP TABLE old")
    one.run("run-now", code=None)
    assert verdicts(one) == {"not met"}


@pytest.mark.parametrize("fault", ["over-age", "displaced"])
def test_a_swap_clears_no_standing_fault(one, fault):
    if fault == "over-age":
        tidy(one, range(-3, 2), expire="detach")
        one.policy()
        one.run("run-now", "--yes")
    else:
        tidy(one)
        one.sql(f"ALTER TABLE events DETACH PARTITION {LAST}")
        one.run("ack", "events", "vanished", "--reason", "seen")
    assert set(one.findings()) == {fault}
    swap_parent(one)
    one.run("run-now", code=None)
    assert verdicts(one) == {"not met"}


def test_hold_add_says_what_was_dropped_before_a_swap(one):
    tidy(one, range(-3, 2), archive=str(one.folder / "store"))
    swap_parent(one)
    one.run("run-now")
    assert OLD in one.run("hold", "add", "events", *CASE).out


def test_a_table_that_is_dropped_a_second_time_is_a_finding_again(one):
    two_tenants(one)
    one.sql("DROP TABLE events_a")
    one.run("ack", "events_a", "vanished", "--reason", "the tenant left")
    one.table(range(-2, 2), "events_a", rows=3)
    one.run("run-now", code=None)
    one.run("ack", "events_a", "vanished", "--reason", "the tenant came back", code=None)
    one.run("hold", "add", "events_a", *CASE)
    one.sql("DROP TABLE events_a")
    one.run("run-now", code=None)
    assert verdicts(one) == {"not met"}


def test_a_table_that_was_dropped_in_the_audit_s_period(one):
    two_tenants(one)
    since = datetime.now(UTC).isoformat()
    one.sql("DROP TABLE events_a")
    one.run("run-now", code=None)
    assert "vanished" in one.findings("--since", since)


def test_hold_add_does_not_call_a_restored_partition_gone(one):
    tidy(one)
    one.sql(f"ALTER TABLE events DETACH PARTITION {LAST}")
    one.run("run-now", code=1)
    one.sql(f"ALTER TABLE {LAST} RENAME TO aside")
    one.run("restore", "events", "aside")
    assert "no longer there" not in one.run("hold", "add", "events", *CASE).out


def test_hold_add_does_not_take_an_empty_namesake_for_the_table_that_is_gone(one):
    tidy(one, range(-3, 2), expire="detach")
    one.sql(f"DROP TABLE {OLD}")
    one.policy(expire="detach", retain="6 months", start=f"{month(-4):%F}")
    one.run("run-now")
    assert one.count(OLD) == 0
    assert "Already gone" in one.run("hold", "add", "events", *CASE).out


def test_resume_ends_the_pause_that_stops_the_table(one):
    renamed_and_swapped(one, ("pause",))
    one.run("run-now", code=None)
    assert one.exists(named(-3, "ev"))
    assert "is not paused" not in one.run("resume", "events", code=None).text


def test_a_reshard_that_takes_in_graced_tables_leaves_no_expired_rows_behind(citus):
    tidy(citus, range(-3, 2), grace="7 days", **PATIENT)
    citus.sql("SELECT alter_distributed_table('events', shard_count => 3, cascade_to_colocated => true)")
    said = citus.findings()
    citus.run("run-now", code=None)
    end_grace(citus)
    citus.run("run-now", code=None)
    assert (citus.count(OLD), set(said), set(citus.findings())) == (3, {"over-age"}, {"over-age"})


def test_a_hold_keeps_its_partitions_through_a_rename_and_a_swap_that_no_run_saw(one):
    one.table(range(-4, 2), "ev", rows=2)
    one.policy(table="ev")
    one.run("hold", "add", "ev", *ITS_MONTH, *CASE)
    one.sql("ALTER TABLE ev RENAME TO events")
    swap_parent(one)
    one.policy()
    one.run("run-now")
    assert (one.exists(named(-4, "ev")), one.exists(named(-3, "ev"))) == (False, True)


def test_a_hold_reaches_the_later_partitions_of_a_table_that_took_a_name_it_had(one):
    renamed_and_swapped(one, ("hold", "add"))
    one.partition("older", month(-9), month(-8))
    one.run("run-now")
    assert one.exists("older")


@pytest.mark.parametrize(
    "reach", [f"parts = ARRAY['{OLD}'::regclass::oid]", "names = '{public.events}'"], ids=["by OID", "by name"]
)
def test_the_server_sees_as_far_as_the_plan_does(one, reach):
    one.table(range(-3, 2), rows=2)
    one.table(range(-1, 2), "other")
    one.policy(table="other")
    one.run("hold", "add", "other", *CASE)
    run_after(one, "meanwhile", f"UPDATE lifecycle.holds SET {reach}")
    assert one.exists(OLD)


def held_and_moved(world):
    world.table(range(-3, 2), rows=2)
    world.table(range(-2, 2), "cold", rows=2)
    world.policy({}, {"table": "cold"}, **PATIENT)
    world.run("hold", "add", "events", *ITS_MONTH, *CASE)
    world.run("run-now")
    bound = world.bounds()[OLD]
    world.sql(f"ALTER TABLE events DETACH PARTITION {OLD}", f"ALTER TABLE cold ATTACH PARTITION {OLD} {bound}")
    world.run("run-now", code=None)
    world.run("ack", "events", "vanished", "--reason", "moved", code=None)
    assert world.exists(OLD)


def test_a_moved_partition_is_still_held_after_a_dump_and_restore(one):
    held_and_moved(one)
    with other_database(one) as copy:
        load(copy, dump(one))
        said = copy.run("run-now", "--yes", code=None).text
        assert copy.exists(OLD), said + str(verdicts(copy))


def test_a_moved_partition_is_still_held_after_a_reshard(citus):
    held_and_moved(citus)
    citus.sql("SELECT alter_distributed_table('cold', shard_count => 3, cascade_to_colocated => false)")
    said = citus.run("run-now", code=None).text
    assert citus.exists(OLD), said + str(verdicts(citus))


def test_a_held_detached_table_that_is_dropped_and_made_anew_has_vanished(citus):
    tidy(citus, range(-3, 2), grace="7 days", **PATIENT)
    citus.run("hold", "add", "events", *CASE)
    citus.sql(f"DROP TABLE {OLD}", f"CREATE TABLE {OLD} (LIKE events)")
    citus.run("run-now", code=None)
    assert verdicts(citus) == {"not met"}, citus.history("rebuild")


def test_a_hold_after_a_swap_does_not_make_an_earlier_expiry_a_loss(one):
    tidy(one, range(-3, 2), retain="6 months")
    swap_parent(one)
    one.policy()
    one.run("run-now", "--yes")
    assert not one.exists(OLD) and verdicts(one) == {"met"}
    one.run("hold", "add", "events", *CASE)
    assert one.findings() == {}


def test_a_table_dropped_as_advised_is_no_loss_under_a_later_hold(one):
    graced_and_swapped(one)
    one.run("run-now")
    assert "Drop that" in one.findings()["over-age"]
    one.sql(f"DROP TABLE {OLD}")
    one.run("run-now")
    assert verdicts(one) == {"met"}
    one.run("hold", "add", "events", *CASE)
    assert one.findings() == {}


def test_hold_add_names_all_that_it_keeps_of_a_table_that_had_the_name(one):
    one.table(range(-3, 2), "events", rows=2)
    one.policy(retain="6 months")
    one.run("run-now")
    one.sql("ALTER TABLE events RENAME TO old", f"CREATE TABLE events ({COLUMNS}) PARTITION BY RANGE (event_time)")
    for name in one.partitions("old"):
        one.sql(f"ALTER TABLE {name} RENAME TO {name.replace('events', 'old')}")
    one.run("run-now", code=None)
    said = one.run("hold", "add", "events", *CASE).out
    one.policy({}, {"table": "old"})
    one.run("run-now", "--yes", code=None)
    assert one.exists(named(-3, "old")) == (named(-3, "old") in said), said


def test_a_retired_table_s_graced_table_is_excused_by_a_hold_on_its_period(one):
    tidy(one, range(-3, 2), grace="7 days")
    one.run("hold", "add", "events", *ITS_MONTH, *CASE)
    one.table(range(-2, 2), "other")
    one.policy(table="other")
    one.run("run-now")
    assert one.findings() == {}


def test_a_hold_on_one_month_of_a_retired_table_is_not_about_the_others(one):
    tidy(one)
    one.run("hold", "add", "events", "--from", f"{month(0):%F}", *CASE)
    one.table(range(-2, 2), "other")
    one.policy(table="other")
    one.run("run-now")
    one.sql(f"DROP TABLE {named(-2)}")
    assert one.findings() == {}
