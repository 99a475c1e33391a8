"""`max_size` removes the oldest partitions early, and never one inside `min_retain`."""

import psycopg
import pytest

from tests.actions.copying import stopped_before
from tests.promises.support import PATIENT, attention, finished, insert_wide, record_of, verdicts, waiting_run
from tests.world import eventually, month, named, names

LIMITED = {"retain": "12 months", "max_size": "9 MB", "min_retain": "1 month"}


def filled(world, months=range(-5, 1)):
    """Each month has a little over 2 MB."""
    world.table([*months, 1])
    for offset in months:
        insert_wide(world, month(offset), 2)


@pytest.mark.parametrize("more", [{}, {"retain": "forever"}, {"archive": "store", "start": "2020-01-01"}])
def test_the_oldest_go_until_the_table_fits_and_do_not_come_back(world, more):
    filled(world)
    world.policy(**LIMITED | more | PATIENT | {"max_size": "10.5 MB"})
    world.converge()
    world.converge()
    assert (world.partitions(), verdicts(world)) == (names(range(-3, 2)), {"met"})
    assert record_of(world, "drop", named(-4))["detail"]["table_bytes"] > 10.5 * 2**20


def test_a_held_partition_stays_and_the_next_goes(one):
    filled(one)
    one.policy(**LIMITED | {"max_size": "12 MB"})
    one.run("hold", "add", "events", "--to", month(-4).isoformat(), "--reason", "case")
    one.converge()
    assert one.partitions() == names([-5, *range(-3, 2)])


def test_a_table_that_the_floor_keeps_over_its_limit_is_a_finding(one):
    filled(one)
    one.policy(**LIMITED | {"max_size": "1 MB", "min_retain": "3 months"})
    assert "inside min_retain 3 months" in one.run("run-now", code=1).out
    assert (one.partitions(), list(attention(one))) == (names(range(-3, 2)), ["over-size"])
    assert list(one.findings()) == ["over-size"]


@pytest.mark.parametrize("before", [{"retain": "12 months"}, LIMITED | {"max_size": "1 GB"}])
def test_a_new_or_lower_limit_waits_for_approval(one, before):
    filled(one)
    one.policy(**before)
    one.converge()
    one.policy(**LIMITED | {"max_size": "12 MB"})
    change = "lowered from 1 GB" if "max_size" in before else "set"
    assert f"max_size was {change} to 12 MB" in one.run("run-now", code=1).out and one.count() == 12000
    one.converge("--yes")
    insert_wide(one, month(), 2)
    one.converge()
    assert one.partitions() == names(range(-3, 2))


def test_a_table_that_has_shrunk_since_the_plan_loses_nothing(one):
    filled(one)
    with waiting_run(one, **LIMITED | {"max_size": "12 MB"}) as (process, blocker):
        blocker.execute(f"TRUNCATE {named(0)}")
    finished(process)
    assert one.count() == 10000


def test_nothing_goes_while_a_size_is_unknown(one):
    filled(one)
    one.policy(**LIMITED)
    with one.holding(f"LOCK {named(0)}"):
        assert "max_size was not checked" in one.run("run-now").out
        assert verdicts(one) == {"could not tell"}
    assert one.count() == 12000


@pytest.mark.parametrize("raised", [False, True])
def test_a_drop_that_was_cut_off_after_its_detach_is_finished_unless_the_limit_is_raised(one, raised):
    one.table([-3, 0, 1])
    insert_wide(one, month(-3), 9)
    one.policy(**LIMITED, archive="store", retry_for="1 second")
    one.sql("CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not now'; END $$")
    one.admin("CREATE EVENT TRIGGER refuse ON ddl_command_start WHEN TAG IN ('DROP TABLE') EXECUTE FUNCTION refuse()")
    one.run("run-now", code=1)
    assert one.exists(named(-3)) and named(-3) not in one.partitions()
    one.admin("DROP EVENT TRIGGER refuse")
    one.policy(**LIMITED | ({"max_size": "1 TB"} if raised else {}), archive="store")
    one.converge()
    assert (one.exists(named(-3)), verdicts(one)) == (raised, {"met"})


def test_our_own_move_from_the_default_partition_costs_no_partition(world):
    world.table([-3, -2, -1], default=True)
    for offset, megabytes in ((-3, 2), (-2, 2), (-1, 2), (0, 4)):
        insert_wide(world, month(offset), megabytes)
    world.policy(**LIMITED | PATIENT | {"max_size": "14 MB"})
    for _ in range(2):
        world.run("run-now")
    assert world.count() == 10000


def test_a_rolled_back_load_costs_no_partition(one):
    filled(one)
    one.sql(f"ALTER TABLE {named(0)} SET (autovacuum_enabled = off)")
    with one.connect() as other:
        other.execute(f"BEGIN; INSERT INTO events SELECT e.* FROM {named(0)} e, generate_series(1, 2); ROLLBACK")
    eventually(lambda: one.value(f"SELECT pg_stat_get_dead_tuples('{named(0)}'::regclass)"))
    one.policy(**LIMITED | {"max_size": "15 MB"})
    one.run("run-now")
    assert one.count() == 12000


def test_an_index_that_is_being_built_costs_no_partition(one):
    filled(one)
    wide = "(SELECT string_agg(md5((n + k)::text), '') FROM generate_series(1, 50) k)"
    one.sql(f"CREATE FUNCTION wide(n bigint) RETURNS text IMMUTABLE LANGUAGE sql RETURN {wide}")
    with one.connect() as builder, one.holding("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1"):
        builder.execute("SET lock_timeout = '100ms'")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            builder.execute(f"CREATE INDEX CONCURRENTLY ON {named(0)} (wide(device_id))")
    one.policy(**LIMITED | {"max_size": "15 MB"})
    one.run("run-now")
    assert one.count() == 12000


def test_a_restore_costs_no_newer_partition(one):
    filled(one)
    one.policy(**LIMITED | PATIENT | {"max_size": "12 MB", "archive": "store"})
    one.run("run-now")
    one.run("restore", "events", named(-5))
    assert "over max_size" in one.run("run-now").out and one.count() == 12000


def test_a_drop_that_is_put_off_does_not_justify_the_next(one):
    filled(one)
    one.sql(f"CREATE VIEW in_the_way AS SELECT * FROM {named(-5)}")
    with waiting_run(one, **LIMITED | {"max_size": "10.5 MB"}) as (process, blocker):
        blocker.execute(f"TRUNCATE {named(0)}")
    finished(process)
    assert one.count() == 10000


def test_over_size_names_the_default_partition_where_that_is_the_cause(one):
    one.table([0, 1], default=True)
    insert_wide(one, month(-6), 3)
    one.policy(**LIMITED | {"max_size": "2 MB"})
    assert "is in events_default" in one.run("run-now", code=1).out


@pytest.mark.parametrize("detail", ["NULL", """'{"table_bytes": 5}'"""])
def test_the_audit_accepts_an_early_drop_only_on_its_evidence(one, detail):
    filled(one)
    one.policy(**LIMITED | {"max_size": "12 MB", "retain": "forever"})
    one.converge()
    one.sql(f"UPDATE lifecycle.history SET detail = {detail} WHERE action = 'drop'")
    assert "early" in one.findings()


def test_ranges_of_ids_have_a_limit_too(one):
    one.sql("CREATE TABLE events (id bigserial, pad text) PARTITION BY RANGE (id)")
    settings = {"key": "id", "interval": "1000 ids", "ahead": "5000 ids", "retain": "forever"}
    one.policy(**settings, max_size="3.5 MB", min_retain="1000 ids")
    one.converge()
    one.sql("INSERT INTO events (pad) SELECT repeat('x', 1000) FROM generate_series(1, 4500)")
    one.converge()
    assert (one.value("SELECT min(id) FROM events"), verdicts(one)) == (2000, {"met"})


def test_a_split_that_was_cut_off_costs_no_newer_partition(one):
    one.table(range(-3, 2))
    one.partition("wide", month(-5), month(-3))
    for offset in range(-5, 0):
        insert_wide(one, month(offset), 2)
    one.policy(**LIMITED | PATIENT | {"max_size": "12 MB"})
    one.converge()
    stopped_before(one, "drops the log")
    insert_wide(one, month(), 2)
    with one.unwatched():
        one.converge()
    assert one.partitions() == names(range(-4, 2))
