"""`before_expire` sees each row once, and `after_create` each new partition."""

from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from tests.model.relay import Point, Relay
from tests.promises.hooked import ROLL_UP, counted, greeted, greeting, rollup
from tests.promises.support import (
    attention,
    closed_window,
    dump,
    end_grace,
    finished,
    kill,
    load,
    lookup_table,
    other_database,
    overtaken,
    record_of,
    release,
    swap_parent,
)
from tests.servers import OWNER
from tests.world import COLUMNS, INSERT, eventually, month, named, names

OLD = named(-4)
BOUND = f"FOR VALUES FROM ('{month(-4)}') TO ('{month(-3)}')"
GREET = {"after_create": "greet"}
CALM = {"max_pause": "10 seconds"}
AT_THE_GATE = "WHILE NOT pg_try_advisory_xact_lock_shared(7) LOOP PERFORM pg_sleep(0.01); END LOOP"
"""Unlike a wait for the lock, this has no timeout."""


def expired(world, months=(-4,), **policy):
    world.table([*months, -2, -1, 0, 1], rows=3, default=policy.pop("default", False))
    rollup(world)
    world.policy(**ROLL_UP | CALM | policy)


@contextmanager
def during_the_call(world):
    """A run that is inside `roll_up`, and has counted. It goes on after the block, or once `open_gate` is called."""
    rollup(world, then=f"PERFORM pg_advisory_xact_lock_shared(8); {AT_THE_GATE}")
    with world.holding("SELECT pg_advisory_xact_lock(7)") as gate:
        process = world.spawn("run-now")
        eventually(lambda: world.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 8"))
        process.open_gate = lambda: gate.execute("ROLLBACK; BEGIN")
        yield process


@pytest.mark.parametrize(
    ("policy", "actions"),
    [
        ({}, ["detach", "before_expire", "drop"]),
        ({"archive": "kept"}, ["archive", "detach", "before_expire", "drop"]),
        ({"grace": "7 days"}, ["detach", "before_expire", "drop"]),
        ({"expire": "detach"}, ["detach", "before_expire"]),
        ({"retain": "1 year", "max_size": "1 kB", "min_retain": "2 months"}, ["detach", "before_expire", "drop"]),
    ],
    ids=["drop", "archive", "grace", "detach", "max_size"],
)
def test_each_way_out_calls_it_once(world, policy, actions):
    expired(world, **policy)
    assert "calls public.roll_up" in world.run("plan", code=None).out
    world.run("plan", "--out", world.folder / "plan.json", code=None)
    world.run("apply", world.folder / "plan.json", code=None)
    assert counted(world) == {month(-4): 3}
    end_grace(world)
    world.run("run-now", code=int("max_size" in policy))
    assert counted(world) == {month(-4): 3}
    assert [record["action"] for record in world.history() if record["partition"] == OLD] == actions
    call = record_of(world, "before_expire", OLD)
    assert (call["rows"], call["rows_estimated"], world.exists(OLD)) == (3, False, "expire" in policy)


def test_the_table_is_free_meanwhile_and_late_rows_get_a_call_of_their_own(world):
    expired(world, default=True, late_rows="expire")
    with during_the_call(world) as process:
        ours = "pid IN (SELECT pid FROM pg_stat_activity WHERE application_name = 'lifecycle')"
        assert world.value(f"SELECT count(*) FROM pg_locks WHERE relation = 'events'::regclass AND {ours}") == 0
        world.insert(month(-4), 3)  # The same values again.
        world.sql(INSERT)
    assert finished(process).code == 0
    world.converge()
    assert (counted(world), world.count("events_default")) == ({month(-4): 6}, 0)


def test_a_write_by_name_during_the_call_is_counted(world):
    expired(world)
    with during_the_call(world) as process:
        world.insert(month(-4), 2, OLD)
    assert finished(process).code == 0
    assert (counted(world), world.exists(OLD)) == ({month(-4): 5}, False)


def test_a_kill_during_the_call_undoes_it(world):
    expired(world)
    with during_the_call(world) as process:
        kill(world, process)
    assert (counted(world), world.count(OLD)) == ({}, 3)
    world.converge()
    assert (counted(world), world.exists(OLD)) == ({month(-4): 3}, False)


def test_a_hold_placed_during_the_call_undoes_it(one):
    expired(one)
    with during_the_call(one) as process:
        one.run("hold", "add", "events", "--reason", "a case")
    assert finished(process).code == 0
    assert (counted(one), one.count(OLD)) == ({}, 3)
    release(one)
    one.converge()
    assert (counted(one), one.exists(OLD)) == ({month(-4): 3}, False)


def test_a_second_run_makes_no_second_call(one):
    expired(one, expire="detach", retry_for="200 ms")
    with during_the_call(one) as process:
        assert "another lifecycle run" in finished(one.spawn("run-now")).text
    assert finished(process).code == 0
    assert counted(one) == {month(-4): 3}


@pytest.mark.parametrize("key", ["before_expire", "after_create"])
def test_nor_does_one_with_a_stale_plan(one, key):
    one.table([-4, -2, -1, 0], rows=3)
    rollup(one, "RAISE 'not yet'")
    greeting(one, "RAISE 'not yet'")
    one.policy(**CALM, expire="detach", **(ROLL_UP if key in ROLL_UP else GREET))
    one.run("run-now", code=1)
    rollup(one)
    greeting(one)
    with overtaken(one, f"lifecycle.{key}("):
        one.run("run-now")
    assert (counted(one), greeted(one)) == (({month(-4): 3}, []) if key in ROLL_UP else ({}, [named(1)]))


def test_a_cut_after_any_commit_loses_no_call_and_repeats_none(one):
    rollup(one)
    greeting(one)
    for number in count(1):
        one.sql("DROP TABLE IF EXISTS events", "DROP SCHEMA IF EXISTS lifecycle CASCADE")
        one.sql("TRUNCATE hooks.counts, hooks.greeted")
        one.table([-4, -2, -1, 0], rows=3)
        one.policy(**ROLL_UP | GREET | CALM)
        with one.unwatched():
            with Relay(one, Point("change", number), after=Relay.cut) as relay:
                process = one.spawn("run-now", dsn=relay.dsn)
                eventually(lambda: relay.is_cut or process.poll() is not None)  # noqa: B023
                process.kill()
                process.wait()
            eventually(lambda: not one.lifecycle_connections())
            one.run("run-now")
        assert (counted(one), greeted(one), one.exists(OLD)) == ({month(-4): 3}, [named(1)], False)
        if not relay.reached:
            break
    assert number > 4


def test_a_postponed_drop_does_not_call_again(world):
    expired(world, retry_for="100 ms")
    with during_the_call(world) as process, world.connect() as reader:
        reader.execute(f"BEGIN; SELECT FROM {OLD}")
        process.open_gate()
        assert finished(process).code == 1
        assert (counted(world), world.count(OLD)) == ({month(-4): 3}, 3)
    world.converge()
    assert (counted(world), world.exists(OLD)) == ({month(-4): 3}, False)


@pytest.mark.parametrize("fault", ["PERFORM FROM missing", "ASSERT false"])
def test_a_failure_keeps_the_rows_and_detaches_no_more(world, fault):
    expired(world, (-5, -4))
    if not world.citus:
        lookup_table(world)
    rollup(world, fault)
    for _ in range(2):
        assert "before_expire failed: " in world.run("run-now", code=1).out
        assert (counted(world), world.count(named(-5)), world.partitions()[0]) == ({}, 3, OLD)
    assert "before_expire failed" in attention(world)["last-run"]
    rollup(world)
    world.converge()
    assert (counted(world), world.partitions()[0]) == ({month(-5): 3, month(-4): 3}, named(-2))


@pytest.mark.parametrize("policy", [{}, {"expire": "detach"}], ids=["drop", "detach"])
@pytest.mark.parametrize("fault", ["lock", "write"])
def test_nor_does_a_call_that_is_postponed_or_undone(one, policy, fault):
    expired(one, (-5, -4), **policy, retry_for="100 ms")
    if fault == "write":
        rollup(one, "EXECUTE format('DELETE FROM %s', part)")
    with one.holding("LOCK hooks.counts" if fault == "lock" else "SELECT"):
        for _ in range(2):
            assert "no other is detached" in one.run("run-now", "--yes", code=1).out
            assert (one.count(named(-5)), one.partitions()[0]) == (3, OLD)


@pytest.mark.parametrize(
    "setting",
    [
        "SET LOCAL timezone = 'Europe/Berlin'",
        "SET timezone = 'Europe/Berlin'",
        "SET LOCAL bytea_output = 'escape'",
        "SET default_transaction_read_only = on; SET search_path = hooks; SET datestyle = 'German'",
    ],
)
def test_what_a_function_sets_does_not_change_the_tally(world, setting):
    world.table([-4, -2, -1, 0, 1], rows=3, columns=f"{COLUMNS}, raw bytea DEFAULT '\\xff00'")
    rollup(world, setting)
    world.policy(**ROLL_UP | CALM)
    world.run("run-now")
    assert (counted(world), world.exists(OLD)) == ({month(-4): 3}, False)


def test_nor_does_a_setting_of_the_role(one):
    one.table([-4, -2, -1, 0, 1], rows=3, columns=f"{COLUMNS}, raw bytea DEFAULT '\\xff00'")
    rollup(one)
    one.policy(**ROLL_UP | CALM, grace="7 days")
    one.converge()
    one.admin(f"ALTER ROLE {OWNER} IN DATABASE {one.value('SELECT current_database()')} SET bytea_output = 'escape'")
    end_grace(one)
    one.run("run-now")
    assert not one.exists(OLD)


@pytest.mark.parametrize("setting", ["SET ROLE reporter", "SET LOCAL ROLE reporter", "SET work_mem = '77MB'"])
def test_what_a_function_sets_ends_with_its_call(world, setting):
    world.role("reporter")
    world.admin(f"GRANT reporter TO {OWNER}")
    world.table([-5, -4, -2, -1], rows=3)
    then = f"ASSERT current_setting('work_mem') <> '77MB'; {setting}"
    rollup(world, then)
    greeting(world, then)
    world.policy(**ROLL_UP | GREET | CALM)
    world.run("run-now", "--yes")
    assert (counted(world), greeted(world)) == ({month(-5): 3, month(-4): 3}, names([0, 1]))


@pytest.mark.parametrize(
    ("made", "said"),
    [
        ("SELECT", "the function public.f(regclass) does not exist"),
        ("CREATE FUNCTION f(name text) RETURNS int RETURN 1", "public.f takes (name text)"),
        ("CREATE PROCEDURE f(regclass) LANGUAGE sql AS ''", "is a procedure"),
        ("CREATE FUNCTION f(regclass) RETURNS int RETURN 1; REVOKE ALL ON FUNCTION f FROM PUBLIC", "may not call"),
    ],
)
def test_plan_says_what_is_wrong_with_a_function(one, made, said):
    one.table([-4, -1, 0], rows=3)
    one.admin(made)
    one.policy(before_expire="f", after_create="f")
    assert one.run("plan", code=1).out.count(said) == 2
    assert "before_expire cannot be called" in one.run("partitions", "events", code=None).out
    one.run("run-now", "--yes", code=1)
    assert {OLD, named(1)} <= set(one.partitions())
    greeting(one)
    one.policy(**GREET | CALM, retain="1 year")
    one.converge()
    assert named(1) in greeted(one)


def test_a_name_is_only_a_name(one):
    expired(one, before_expire='"My Schema"."roll\'); --up%s"')
    one.sql('CREATE SCHEMA "My Schema"', 'ALTER FUNCTION roll_up SET SCHEMA "My Schema"')
    one.sql('ALTER FUNCTION "My Schema".roll_up RENAME TO "roll\'); --up%s"')
    one.converge()
    assert counted(one) == {month(-4): 3}
    one.policy(before_expire="roll_up(regclass)")
    assert "with no brackets" in one.run("plan", code=2).err


@pytest.mark.parametrize("policy", [{"archive": "kept"}, {"grace": "7 days"}], ids=["archive", "table"])
def test_restored_rows_are_not_counted_again(world, policy):
    expired(world, **policy)
    world.converge()
    world.sql("ALTER TABLE events ADD extra int DEFAULT 7")
    for _ in range(2):
        world.run("restore", "events", OLD)
        release(world)
        world.converge()
        assert (counted(world), OLD in world.partitions()) == ({month(-4): 3}, False)
        if "archive" in policy:
            assert not world.exists(OLD)


@pytest.mark.parametrize(
    "change",
    [
        f"INSERT INTO events VALUES (9, '{month(-4)}')",
        "UPDATE events SET detail = NULL WHERE device_id = 1",
        "ALTER TABLE events ALTER level TYPE int; UPDATE events SET level = 9 WHERE device_id = 1",
    ],
    ids=["insert", "update", "retyped"],
)
def test_a_restored_partition_that_was_written_to_stays(world, change):
    expired(world, archive="kept")
    world.sql("ALTER TABLE events ADD level bigint DEFAULT 1")
    world.converge()
    world.run("restore", "events", OLD)
    world.sql(*change.split("; "))
    release(world)
    assert "a second call would count some twice" in world.run("run-now", "--yes", code=1).out
    assert (counted(world), OLD in world.partitions()) == ({month(-4): 3}, True)


def test_a_write_during_the_grace_stops_the_drop_until_it_is_undone(one):
    expired(one, grace="7 days")
    one.converge()
    one.sql(f"INSERT INTO {OLD} VALUES (9, '{month(-4)}')")
    end_grace(one)
    assert "(3 rows then, 4 now)" in one.run("run-now", code=1).out
    one.sql(f"DELETE FROM {OLD} WHERE device_id = 9")
    one.converge()
    assert (counted(one), one.exists(OLD)) == ({month(-4): 3}, False)


def restored(world):
    expired(world, archive="kept")
    world.converge()
    world.run("restore", "events", OLD)


def test_values_that_changed_rows_are_noticed(one):
    restored(one)
    one.sql("ALTER TABLE events ADD extra int", f"UPDATE {OLD} SET device_id = 3 - device_id WHERE device_id IN (1, 2)")
    release(one)
    assert "would count some twice" in one.run("run-now", code=1).out


@pytest.mark.parametrize(
    "changes",
    [
        ("DROP detail", "ADD detail jsonb"),
        ("RENAME detail TO was", "ADD detail jsonb"),
        ("ALTER device_id TYPE numeric(20, 2)",),
    ],
    ids=["added again", "name reused", "type"],
)
def test_a_change_of_columns_is_no_change_of_rows(one, changes):
    restored(one)
    one.sql(*(f"ALTER TABLE events {change}" for change in changes))
    for _ in range(2):
        release(one)
        one.run("run-now")
        assert (counted(one), one.exists(OLD)) == ({month(-4): 3}, False)
        one.run("restore", "events", OLD)
    one.sql(f"UPDATE {OLD} SET event_time = event_time + interval '1 second'")
    release(one)
    assert "would count some twice" in one.run("run-now", code=1).out


def test_an_archive_that_is_used_again_is_not_reported_as_written(one):
    restored(one)
    one.insert(month(-4))
    release(one)
    assert "archived 1" in one.run("run-now", code=1).out
    assert "archived 1" not in one.run("run-now", code=1).out


def test_a_restored_partition_is_not_split_and_nor_are_its_pieces_counted(one):
    restored(one)
    one.insert(month(-4).replace(day=20))
    one.policy(**ROLL_UP, interval="15 days", archive="kept")
    assert "have been through before_expire" in one.run("split", "events", OLD, "--yes", code=1).text
    one.policy(**CALM, interval="15 days", archive="kept")
    one.run("split", "events", OLD, "--yes")
    one.policy(**ROLL_UP | CALM, archive="kept")
    release(one)
    assert "would count some twice" in one.run("run-now", "--yes", code=1).out
    assert counted(one) == {month(-4): 3}


def test_the_pieces_of_a_split_are_each_counted(world):
    world.table([-1, 0, 1], rows=3)
    world.partition("events_wide", month(-5), month(-1))
    for offset in (-5, -4, -2):
        world.insert(month(offset), 3)
    rollup(world)
    world.policy(**ROLL_UP | CALM)
    world.run("split", "events", "--yes")
    world.converge("--yes")
    assert counted(world) == {month(-5): 3, month(-4): 3}


def test_an_archive_from_before_the_key_is_counted_once_however_often_it_is_restored(one):
    expired(one, archive="kept", before_expire=None)
    one.converge()
    (first,) = (one.folder / "kept").rglob("*.json")
    one.policy(**ROLL_UP | CALM, archive="kept")
    for _ in range(2):
        one.run("restore", "events", OLD)
        release(one)
        one.converge()
        assert (counted(one), one.exists(OLD)) == ({month(-4): 3}, False)
        assert "a newer archive" in one.run("restore", "events", OLD, "--from", f"{first}.superseded", code=1).err


@pytest.mark.parametrize("form", ["copy", "parquet"])
def test_a_partition_that_is_restored_with_its_late_rows_and_other_columns(world, form):
    expired(world, archive="kept", archive_format=form, default=True, late_rows="expire")
    world.converge()
    world.insert(month(-4), 2)
    world.converge()
    world.sql("ALTER TABLE events RENAME detail TO payload")
    world.run("restore", "events", OLD, "--into", "scratch")
    world.run("restore", "events", OLD, "--rename", "detail=payload")
    assert world.count(OLD) == 5
    release(world)
    world.converge()
    assert (counted(world), world.exists(OLD)) == ({month(-4): 5}, False)


def test_one_of_which_only_the_late_rows_were_counted_stays(one):
    policy = {"archive": "kept", "late_rows": "expire"}
    expired(one, **policy, default=True, before_expire=None)
    one.converge()
    one.policy(**ROLL_UP | CALM | policy)
    one.insert(month(-4), 2)
    one.converge()
    one.run("restore", "events", OLD)
    release(one)
    assert "(2 rows then, 5 now)" in one.run("run-now", code=1).out
    assert counted(one) == {month(-4): 2}


def test_a_new_parent_knows_what_was_counted(one):
    restored(one)
    swap_parent(one)
    release(one)
    one.run("run-now", "--yes")
    assert (counted(one), one.exists(OLD)) == ({month(-4): 3}, False)


def test_so_does_a_parent_of_another_name(world):
    restored(world)
    world.table([], "others")
    for name, bound in world.bounds().items():
        world.sql(f"ALTER TABLE events DETACH PARTITION {name}", f"ALTER TABLE others ATTACH PARTITION {name} {bound}")
    release(world)
    world.policy(**ROLL_UP | CALM, table="others")
    assert "calls public.roll_up" not in world.run("plan", code=None).out
    world.run("run-now", "--yes")
    assert (counted(world), world.exists(OLD)) == ({month(-4): 3}, False)


def taken_over(world, change, **policy):
    """A run has seen that someone renamed the counted table."""
    expired(world, **policy)
    world.converge()
    world.sql(f"ALTER TABLE {OLD} {change}")
    world.run("run-now")


@pytest.mark.parametrize("policy", [{"expire": "detach"}, {"grace": "7 days"}], ids=["detach", "grace"])
@pytest.mark.parametrize(("change", "name"), [("RENAME TO mine", "mine"), ("SET SCHEMA hooks", f"hooks.{OLD}")])
def test_a_table_that_comes_back_under_another_name_is_not_counted_again(world, policy, change, name):
    taken_over(world, change, **policy)
    world.sql(f"ALTER TABLE events ATTACH PARTITION {name} {BOUND}")
    world.converge()
    assert (counted(world), world.count()) == ({month(-4): 3}, 12)


@pytest.mark.parametrize("links", ["kept", "lost"])
def test_nor_is_it_in_a_restored_dump(one, links):
    taken_over(one, "RENAME TO mine", expire="detach")
    one.sql("ALTER TABLE mine RENAME TO ours")
    if links == "lost":
        one.run("run-now")
        one.sql("TRUNCATE lifecycle.links")
    with other_database(one) as copy:
        load(copy, dump(one))
        copy.sql(f"ALTER TABLE events ATTACH PARTITION ours {BOUND}")
        copy.run("run-now", "--yes")
        assert (counted(copy), copy.count()) == ({month(-4): 3}, 12)


def test_a_tally_goes_with_its_table(one):
    taken_over(one, "RENAME TO mine", expire="detach")
    one.sql("DROP TABLE mine")
    one.run("run-now")
    assert one.sql("TABLE lifecycle.tallies") == []


@pytest.mark.parametrize("called", [False, True])
def test_the_advice_to_drop_a_table_names_a_missing_call(one, called):
    expired(one, grace="7 days")
    rollup(one, "NULL" if called else "RAISE 'not yet'")
    one.run("run-now", code=int(not called))
    swap_parent(one)
    one.run("run-now")
    assert ("before_expire has not been called" in one.findings()["over-age"]) is not called


def test_so_does_that_on_a_table_that_someone_else_detached(one):
    expired(one)
    one.run("run-now", "--only", "create")
    one.sql(f"ALTER TABLE events DETACH PARTITION {OLD}")
    one.run("run-now")
    assert "before_expire has not been called" in one.findings()["over-age"]


def test_a_restored_dump_knows_what_was_counted(one):
    restored(one)
    with other_database(one) as copy:
        load(copy, dump(one))
        copy.run("run-now", "--only", "create")
        copy.sql("ALTER TABLE events DROP detail", "ALTER TABLE events ADD detail jsonb")
        release(copy)
        copy.run("run-now", "--yes")
        assert (counted(copy), copy.exists(OLD)) == ({month(-4): 3}, False)


def test_so_does_a_table_that_citus_has_resharded(citus):
    restored(citus)
    citus.sql("SELECT alter_distributed_table('events', shard_count => 3, cascade_to_colocated => false)")
    release(citus)
    citus.run("run-now", "--yes")
    assert (counted(citus), citus.exists(OLD)) == ({month(-4): 3}, False)


def test_taking_the_key_out_needs_approval(one):
    expired(one)
    one.run("run-now", "--only", "create")
    one.policy()
    assert "before_expire was removed" in one.run("run-now", code=1).out
    assert one.count(OLD) == 3


def test_a_table_in_its_grace_is_counted_and_one_kept_earlier_is_not(one):
    expired(one, (-5, -4), before_expire=None, expire="detach", retain="4 months")
    one.converge()
    one.policy(grace="7 days")
    one.converge("--yes")
    one.policy(**ROLL_UP, grace="7 days", window=closed_window())
    one.run("run-now")
    assert counted(one) == {}
    one.converge("--ignore-window")
    assert counted(one) == {month(-4): 3}


def test_ranges_of_ids_and_tenants(one):
    one.sql(
        "CREATE TABLE root (tenant int, id bigserial, event_time timestamptz) PARTITION BY LIST (tenant)",
        "CREATE TABLE events PARTITION OF root FOR VALUES IN (1) PARTITION BY RANGE (id)",
    )
    for start in range(0, 40, 10):
        one.partition(f"events_p{start}", start, start + 10)
    one.sql(f"INSERT INTO root (tenant, event_time) SELECT 1, '{month(-4)}' FROM generate_series(1, 35)")
    rollup(one)
    greeting(one)
    one.policy(**ROLL_UP | GREET | CALM, table="root", key="id", interval="10 ids", ahead="10 ids", retain="20 ids")
    one.converge()
    assert (counted(one), one.count(), greeted(one)) == ({month(-4): 9}, 26, ["events_p40"])


@pytest.mark.parametrize("how", ["auto", "attach"])
def test_each_new_partition_is_passed_once(world, how):
    world.table([-1])
    greeting(world, "EXECUTE format('ALTER TABLE %s SET (fillfactor = 70)', part)")
    world.policy(**GREET | CALM, create_with=how)
    world.run("pause", "events", "--reason", "a bad night")
    assert "2 calls of after_create" in world.run("plan", "--out", world.folder / "plan.json").out
    world.run("apply", world.folder / "plan.json")
    assert greeted(world) == names([0, 1])
    world.converge()
    assert greeted(world) == [record["partition"] for record in world.history("after_create")] == names([0, 1])
    assert world.value(f"SELECT reloptions FROM pg_class WHERE oid = '{named(1)}'::regclass") == ["fillfactor=70"]


def test_also_those_of_a_rescue_and_a_recut_but_not_a_restored_one(one):
    one.table([0], default=True)
    one.partition("events_wide", month(1), month(3))
    one.insert(month(-4), 3)
    greeting(one)
    one.policy(**GREET | CALM, archive="kept")
    one.run("rescue", "events")
    assert OLD in greeted(one)
    one.converge()
    one.run("restore", "events", OLD)
    one.converge()
    assert greeted(one) == sorted(set(one.partitions()) - {named(0)})
    assert named(2) in greeted(one)


@pytest.mark.parametrize(
    ("fault", "said"), [("RAISE 'not now'", "after_create failed: not now"), ("PERFORM pg_sleep(30)", "max_pause")]
)
def test_a_failing_one_leaves_no_insert_without_a_partition(world, fault, said):
    world.table([-1])
    greeting(world, fault)
    world.policy(**GREET, ahead="1 day", max_pause="200 ms", retry_for="100 ms")
    assert said in world.run("run-now", "--only", "create", code=1).out
    world.sql(INSERT)
    assert greeted(world) == []
    assert set(attention(world)) == {"last-run"}
    greeting(world)
    world.policy(**GREET | CALM, ahead="1 day")
    world.converge()
    assert greeted(world) == world.partitions()[1:]


def test_one_that_waits_for_a_lock_is_postponed_and_expiry_goes_on(one):
    one.table([-4, -2, -1, 0], rows=3)
    greeting(one)
    one.policy(**GREET, retry_for="100 ms")
    with one.holding("LOCK hooks.greeted"):
        assert f"{named(1)} was not passed to after_create" in one.run("run-now", code=1).out
    assert one.partitions() == names(range(-2, 2))
    one.converge()
    assert greeted(one) == [named(1)]


def test_no_call_is_tried_for_a_partition_that_was_not_made(one):
    one.table([-1, 0])
    greeting(one)
    one.policy(**GREET, ahead="3 months", retry_for="100 ms")
    with one.holding("LOCK events IN SHARE MODE"):
        outcome = one.run("run-now", code=1)
    assert "not created" in outcome.out and "after_create" not in outcome.out


def test_the_example_rolls_up_its_telemetry(citus):
    example = Path(__file__).parents[2] / "examples" / "citus"
    citus.excuse("changes")
    load(citus, f"SET ROLE {OWNER}; {(example / 'schema.sql').read_text()}".encode())
    citus.config.write_text((example / "policies.yaml").read_text() + "    max_pause: 10 seconds\n")
    citus.sql("INSERT INTO event_types VALUES (1, 'reading')", "INSERT INTO devices VALUES (1, 'roof')")
    for minute, temperatures in ((0, ("20", '"n/a"')), (30, ("25",))):
        citus.partition(named(-14), month(-14), month(-13))
        for second, temperature in enumerate(temperatures):
            at = month(-14).replace(minute=minute, second=second)
            citus.sql(f"""INSERT INTO events VALUES (1, '{at}', 1, '{{"temperature": {temperature}}}')""")
        citus.run("run-now", "--only", "expire")
    assert citus.sql("TABLE events_hourly") == [(1, month(-14), 3, 20, 25)]
