"""Steps that lock a table which only a partition, or only its copy, refers to."""

import pytest

from tests.actions.copying import SPLIT, Killed, between_phases, in_turn, kill, stopped_before, wide
from tests.promises.support import PATIENT, blocks_writers_of, hook, slowed
from tests.world import COLUMNS, month, named

OLD = named(-3)


def with_a_key_of_its_own(world, partition):
    world.sql("CREATE TABLE sites (id bigint PRIMARY KEY)", "INSERT INTO sites SELECT generate_series(0, 50)")
    if world.host.citus:
        world.sql("SELECT create_reference_table('sites')")
    world.sql(f"ALTER TABLE {partition} ADD CONSTRAINT own FOREIGN KEY (device_id) REFERENCES sites")


def assert_locks_on_sites_are_planned(world, *command):
    """A step waits for a quiet moment, and is limited by max_pause, only on the tables that its plan lists."""
    ran = []
    with hook(world, blocks_writers_of("sites"), "NULL") as probe:
        with between_phases(world, lambda _, phase: ran.append((phase, probe.began))):
            world.run(*command)
        counts = [*(count for _, count in ran[1:]), probe.began]
    locking = [phase for (phase, before), after in zip(ran, counts, strict=True) if after > before]
    assert locking
    assert [phase.record.reason for phase in locking if "sites" not in str(phase.locks)] == []


def test_a_restore_lists_its_lock_on_what_the_detached_table_alone_refers_to(one):
    one.table(range(-3, 2), rows=2)
    with_a_key_of_its_own(one, OLD)
    one.policy(expire="detach", **PATIENT)
    one.run("run-now")
    one.sql("ALTER TABLE events ADD extra int")
    assert_locks_on_sites_are_planned(one, "restore", "events", OLD)


def test_giving_up_a_copy_lists_its_lock_on_what_the_partition_alone_refers_to(one):
    wide(one)
    with_a_key_of_its_own(one, "events_old")
    stopped_before(one, "checks its foreign keys")
    assert_locks_on_sites_are_planned(one, "split", "events", "--abort", "--yes")


def test_a_large_replaced_partition_loses_its_own_key_within_max_pause(citus, monkeypatch):
    monkeypatch.setattr("scheduler.ddl.citus.SLOW_TO_UNLINK", 1)
    wide(citus, months=2, lower=month(-1))
    with_a_key_of_its_own(citus, "events_old")
    assert_locks_on_sites_are_planned(citus, *SPLIT)


@pytest.mark.parametrize("inwards", [False, True])
def test_a_restore_retypes_no_column_of_a_foreign_key_that_stays(one, inwards):
    one.table(range(-2, 2), columns=COLUMNS.replace("bigint", "int"))
    bound = f"FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')"
    one.sql(
        f"CREATE TABLE {OLD} PARTITION OF events {bound} PARTITION BY HASH (event_time)",
        f"CREATE TABLE leaf PARTITION OF {OLD} FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
    )
    one.insert(month(-3), 5)
    one.policy(expire="detach", retry_for="300 ms")
    one.run("run-now")
    if inwards:
        one.sql("ALTER TABLE leaf ADD UNIQUE (device_id)")
        one.sql("CREATE TABLE sites (id int CONSTRAINT own REFERENCES leaf (device_id))")
    else:
        with_a_key_of_its_own(one, "leaf")
    one.sql("ALTER TABLE events ALTER device_id TYPE bigint")
    with slowed(one, blocks_writers_of("sites"), 2) as probe:
        assert "the foreign key own of" in one.run("restore", "events", OLD, code=1).text
        assert probe.began == 0
    one.sql(f"ALTER TABLE {'sites' if inwards else 'leaf'} DROP CONSTRAINT own")
    one.run("restore", "events", OLD)
    assert one.count() == 5


@pytest.mark.parametrize("change", ["ALTER TABLE events_old DROP CONSTRAINT own", "DROP TABLE events_old"])
def test_giving_up_a_copy_lists_its_lock_on_what_the_partition_no_longer_refers_to(one, change):
    wide(one)
    with_a_key_of_its_own(one, "events_old")
    stopped_before(one, "checks its foreign keys")
    one.sql(change)
    assert_locks_on_sites_are_planned(one, "split", "events", "--abort", "--yes")


def test_a_replaced_partition_whose_tidying_was_postponed_lists_its_lock_on_what_it_refers_to(citus, monkeypatch):
    monkeypatch.setattr("scheduler.ddl.citus.SLOW_TO_UNLINK", 1)
    wide(citus, months=2, lower=month(-1))
    with_a_key_of_its_own(citus, "events_old")
    stopped_before(citus, "drops the foreign keys")
    citus.policy(retain="forever", retry_for="300 ms", max_pause="2 seconds")
    with citus.holding("SELECT FROM sites"):
        assert "was not tidied" in citus.run("run-now", code=None).text
    citus.policy(retain="forever", **PATIENT)
    assert_locks_on_sites_are_planned(citus, "run-now")


def test_giving_up_a_split_lists_its_lock_on_what_the_table_no_longer_refers_to(plain):
    wide(plain)
    with_a_key_of_its_own(plain, "events")
    with pytest.raises(Killed), in_turn(plain, ("joins the foreign keys", lambda: None), ("catches up", kill)):
        plain.run(*SPLIT)
    plain.sql("ALTER TABLE events DROP CONSTRAINT own")
    assert_locks_on_sites_are_planned(plain, "split", "events", "--abort", "--yes")


def test_a_restore_retypes_a_column_of_a_key_that_involves_no_other_table(plain):
    plain.table(range(-2, 2), columns=f"{COLUMNS}, id int, up int")
    bound = f"FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')"
    plain.sql(
        f"CREATE TABLE {OLD} PARTITION OF events {bound} PARTITION BY HASH (event_time)",
        f"CREATE TABLE leaf PARTITION OF {OLD} FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        "ALTER TABLE leaf ADD UNIQUE (id), ADD FOREIGN KEY (up) REFERENCES leaf (id)",
    )
    plain.insert(month(-3), 5)
    plain.policy(expire="detach", **PATIENT)
    plain.run("run-now")
    plain.sql("ALTER TABLE events ALTER id TYPE bigint")
    plain.run("restore", "events", OLD)
    assert plain.count() == 5
