"""`init --from pg_partman`, the hand-over, and the way back."""

import re

import psycopg
import pytest
import yaml

from scheduler.ddl.quoting import literal
from tests.actions.test_nesting import tenant, tenants
from tests.cli.test_init import drafted, epoch_months
from tests.servers import OWNER
from tests.world import COLUMNS, month

HANDOVER, WAY_BACK = "hands it over: ", "policies and run: "
TIME, ID = "'at', 'native'", "'id', 'native'"


def imported(world):
    return drafted(world, "--from", "pg_partman", dsn=world.admin_dsn)


def follow(world, text, words):
    (statements,) = re.findall(f"{words}(.*)", text)
    world.admin(statements)


def tree(world):
    return {name for (name,) in world.sql("SELECT relid::text FROM pg_partition_tree('events')")}


def maintained(world):
    rows = world.admin("SELECT parent_table FROM partman.part_config WHERE automatic_maintenance = 'on'")
    return {name.removeprefix("public.") for (name,) in rows}


def sub_parents(world):
    return {name for (name,) in world.sql("SELECT relid::text FROM pg_partition_tree('events') WHERE NOT isleaf")}


def make_set(world, top, *levels, retention=None):
    """It has 35 rows of today, and pg_partman has caught up with them."""
    key = top.split("'")[1]
    world.table(columns="id bigserial, at timestamptz NOT NULL DEFAULT now()", key=key)
    world.admin(f"SELECT partman.create_parent('public.events', {top}, p_premake => 2)")
    for depth, level in enumerate(levels):
        parents = world.sql(f"SELECT relid::text FROM pg_partition_tree('events') WHERE level = {depth} AND NOT isleaf")
        options = f"{level}, p_native_check => 'yes', p_premake => 2"
        world.admin(*(f"SELECT partman.create_sub_parent('public.{name}', {options})" for (name,) in parents))
    for _ in range(7):
        world.admin("INSERT INTO events SELECT FROM generate_series(1, 5)", "SELECT partman.run_maintenance()")
    world.admin(
        "UPDATE partman.part_config SET retention_keep_table = false",
        f"UPDATE partman.part_config SET retention = {literal(retention)} WHERE parent_table = 'public.events'",
        *(f"ALTER TABLE {name} OWNER TO {OWNER}" for name in tree(world)),
    )


@pytest.fixture
def partman(with_extension):
    world = with_extension("pg_partman")
    world.admin("CREATE SCHEMA partman", "CREATE EXTENSION pg_partman SCHEMA partman")
    return world


@pytest.mark.parametrize("first", [1_500_000_000, *epoch_months([0])], ids=["round", "like today"])
def test_a_pg_partman_id_set_is_never_imported_as_time(partman, first):
    partman.table(columns="id bigint NOT NULL", key="id")
    partman.admin(
        f"SELECT partman.create_parent('public.events', 'id', 'native', '864000', p_start_partition => '{first}')",
        "UPDATE partman.part_config SET retention = '1000000', retention_keep_table = false",
    )
    policies = imported(partman)[0]
    policy = policies["public.events"]
    assert [policy[key] for key in ("key", "interval", "ahead", "retain")] == [
        "id",
        "864000 ids",
        "3456000 ids",
        "1000000 ids",
    ]


@pytest.mark.parametrize("epoch", ["seconds", "milliseconds", "nanoseconds"])
def test_the_epoch_of_pg_partman_decides_the_key(partman, epoch):
    partman.table(columns="id bigint NOT NULL", key="id")
    partman.admin(f"SELECT partman.create_parent('public.events', 'id', 'native', 'daily', p_epoch => '{epoch}')")
    partman.admin(*(f"DROP TABLE {name}" for name in partman.partitions()[2:]))
    assert drafted(partman)[0] == {}
    policy = imported(partman)[0]["public.events"]
    assert (policy["key"], policy["interval"]) == (f"epoch_{epoch}", "1 day")


def test_odd_settings_of_pg_partman_are_named(partman):
    partman.table()
    partman.admin(
        "SELECT partman.create_parent('public.events', 'event_time', 'native', 'daily')",
        "ALTER TABLE partman.template_public_events SET UNLOGGED",
        "UPDATE partman.part_config SET retention = '90', partition_interval = '30 seconds'",
    )
    policies, text = imported(partman)
    assert (policies["public.events"]["retain"], policies["public.events"]["ahead"]) == ("forever", "4 days")
    assert all(words in text for words in ("retention = 90 reads as", "partition_interval = 30 seconds", "UNLOGGED"))


def test_pg_partman_is_imported_and_left_alone_until_handed_over(with_extension):
    world = with_extension("pg_partman")
    world.admin("CREATE SCHEMA partman", "CREATE EXTENSION pg_partman SCHEMA partman")
    for name in ("events", "logs"):
        world.sql(f"CREATE TABLE {name} ({COLUMNS}) PARTITION BY RANGE (event_time)")
        world.admin(
            f"SELECT partman.create_parent('public.{name}', 'event_time', 'native', 'monthly', p_start_partition "
            f"=> '{month(-5)}')"
        )
    world.admin(
        *(f"ALTER TABLE {name} OWNER TO {OWNER}" for name in world.bounds()),
        "UPDATE partman.part_config SET retention = '2 mons 12:00:00', premake = 6, constraint_cols = '{device_id}'",
        "UPDATE partman.part_config SET retention_keep_table = false WHERE parent_table = 'public.logs'",
    )
    policies, text = imported(world)
    assert policies["public.events"] == {
        "table": "public.events",
        "interval": "1 month",
        "retain": "2 months 12 hours",
        "ahead": "6 months",
        "expire": "detach",
        "template": "partman.template_public_events",
    }
    assert "expire" not in policies["public.logs"]
    assert "Not carried over: constraint_cols" in text
    before = world.partitions()
    outcome = world.run("run-now", "events", "--yes", code=1)
    assert world.partitions() == before
    world.admin(outcome.out.partition("To hand it over: ")[2])
    world.run("run-now", "events")
    assert len(world.history("detach")) >= 2
    assert world.value(f"SELECT count(*) FROM pg_tables WHERE tablename ~ '^events_p' AND tableowner = '{OWNER}'") == 12
    assert "pg_partman" in world.run("plan", "logs", code=1).out


SETS = {
    "time": ([f"{TIME}, 'daily'"], "1 day"),
    "id": ([f"{ID}, '10'"], "10"),
    "time/time": ([f"{TIME}, 'daily'", f"{TIME}, '6 hours'"], "1 day"),
    "time/id": ([f"{TIME}, 'daily'", f"{ID}, '10'"], "1 day"),
    "id/time": ([f"{ID}, '10'", f"{TIME}, 'daily'"], "10"),
    "id/time, kept": ([f"{ID}, '10'", f"{TIME}, 'daily'"], None),
    "id/id": ([f"{ID}, '20'", f"{ID}, '5'"], "10"),
    "time/time/time": ([f"{TIME}, 'daily'", f"{TIME}, '12 hours'", f"{TIME}, '4 hours'"], "1 day"),
    "id/id/time": ([f"{ID}, '20'", f"{ID}, '10'", f"{TIME}, 'daily'"], "10"),
}


@pytest.mark.parametrize(("levels", "retention"), SETS.values(), ids=SETS)
def test_a_set_is_handed_over_whole_and_goes_back(partman, levels, retention):
    make_set(partman, *levels, retention=retention)
    text = imported(partman)[1]
    before = tree(partman)
    assert "pg_partman" in partman.run("run-now", "--yes", code=1).out
    assert tree(partman) == before

    follow(partman, text, HANDOVER)
    assert maintained(partman) == set()
    partman.config.write_text(text.replace("ahead: 2 days", "ahead: 4 days"))
    partman.converge("--yes")
    for _ in range(3):
        partman.sql("INSERT INTO events (at) SELECT now() + n % 3 * interval '1 day' FROM generate_series(1, 10) n")
        partman.converge("--yes")
    ours = tree(partman)
    assert ours - before
    assert bool(before - ours) == bool(retention)
    assert partman.count("events_default") == 0
    partman.admin("SELECT partman.run_maintenance()")
    assert tree(partman) == ours

    follow(partman, text, WAY_BACK)
    assert maintained(partman) == sub_parents(partman)
    partman.admin(
        "SELECT partman.check_default()",
        "UPDATE partman.part_config SET premake = 8 WHERE parent_table = 'public.events'",
        "SELECT partman.run_maintenance()",
        "SELECT partman.run_maintenance()",
    )
    assert tree(partman) - ours
    assert maintained(partman) == sub_parents(partman)
    assert "pg_partman" in partman.run("plan", code=1).out


def test_a_table_is_left_alone_while_any_level_is_maintained(partman):
    make_set(partman, *SETS["time/id"][0], retention="1 day")
    imported(partman)
    partman.admin("UPDATE partman.part_config SET automatic_maintenance = 'off' WHERE parent_table = 'public.events'")
    before = tree(partman)
    outcome = partman.run("run-now", "--yes", code=1, dsn=partman.admin_dsn)
    assert tree(partman) == before
    follow(partman, outcome.out, "To hand it over: ")
    assert maintained(partman) == set()


def test_a_tenant_is_handed_over_without_its_neighbours(partman):
    partman.sql(f"CREATE TABLE events ({COLUMNS}) PARTITION BY LIST (device_id)")
    for number in (1, 2):
        partman.sql(
            f"CREATE TABLE t{number} PARTITION OF events FOR VALUES IN ({number}) PARTITION BY RANGE (event_time)"
        )
        partman.admin(f"SELECT partman.create_parent('public.t{number}', 'event_time', 'native', 'daily')")
    policies, text = imported(partman)
    assert list(policies) == ["public.t1", "public.t2"]
    assert "Some partitions belong to" in text
    follow(partman, text.partition("table: public.t1")[0], HANDOVER)
    assert maintained(partman) == {"t2"}
    partman.run("plan", "t1")
    partman.run("plan", "t2", code=1)


def test_sub_parents_get_the_default_partition_that_later_rows_need(partman):
    make_set(partman, *SETS["time/id"][0])
    today = partman.value("SELECT 'events_p' || to_char(now(), 'YYYY_MM_DD')")
    partman.admin(
        *(f"DROP TABLE {name}_default" for name in sub_parents(partman) - {"events"}),
        "ALTER TABLE partman.template_public_events ADD PRIMARY KEY (id)",
    )
    text = imported(partman)[1]
    assert "Not carried over: premake = 2 of the level by id" in text
    follow(partman, text, HANDOVER)
    partman.config.write_text(text.replace("ahead: 2 days", "ahead: 4 days"))
    partman.converge()
    partman.sql("INSERT INTO events VALUES (5000, now()), (5000, now() + '4 days')")
    assert partman.count(f"{today}_default") == 1
    assert partman.exists(f"{today}_default_pkey")
    follow(partman, text, WAY_BACK)
    partman.admin("SELECT partman.run_maintenance()")


def test_the_retention_of_a_sub_level_is_named_and_what_it_kept_is_kept(partman):
    make_set(partman, *SETS["time/id"][0], retention="1 day")
    partman.admin("UPDATE partman.part_config SET retention = '20', retention_keep_table = true WHERE control = 'id'")
    policies, text = imported(partman)
    assert "Not carried over: retention = 20 of the level by id" in text
    assert (policies["public.events"]["retain"], policies["public.events"]["expire"]) == ("1 day", "detach")
    follow(partman, text, HANDOVER)
    partman.converge("--yes")
    assert partman.history("detach")
    again = imported(partman)[1]
    assert [policy["table"] for policy in yaml.safe_load(again)["policies"]] == ["public.events"]
    assert "Left out" not in again


def test_going_back_starts_no_level_that_was_off(partman):
    make_set(partman, *SETS["time/id"][0], retention="1 day")
    partman.admin("UPDATE partman.part_config SET automatic_maintenance = 'off' WHERE parent_table = 'public.events'")
    before = maintained(partman)
    policies, text = imported(partman)
    assert policies["public.events"]["retain"] == "forever"
    follow(partman, text, HANDOVER)
    follow(partman, text, WAY_BACK)
    assert maintained(partman) == before


@pytest.mark.parametrize(
    ("interval", "retention"), [("10", "0"), ("10", "15"), ("10", "16"), ("10", "25"), ("30", "1")]
)
def test_no_range_of_ids_goes_sooner_than_under_pg_partman(partman, interval, retention):
    make_set(partman, f"{ID}, '10'", retention=retention)
    partman.admin(f"UPDATE partman.part_config SET partition_interval = '{interval}'")
    with partman.holding("SELECT partman.drop_partition_id('public.events')", dsn=partman.admin_dsn) as theirs:
        kept = {name for (name,) in theirs.execute("SELECT relid::text FROM pg_partition_tree('events')")}
    follow(partman, imported(partman)[1], HANDOVER)
    partman.converge("--yes")
    assert kept <= tree(partman)


def test_a_retention_that_the_file_would_refuse_is_named(partman):
    make_set(partman, f"{ID}, '10'", retention="5000000")
    policies, text = imported(partman)
    assert policies["public.events"]["retain"] == "forever"
    assert "Not carried over: retention = 5000000; interval gives" in text
    partman.run("validate")


@pytest.mark.parametrize("schema", ["public", "old"])
def test_tables_that_were_detached_long_ago_are_listed(partman, schema):
    make_set(partman, *SETS["id/time"][0], retention="10")
    partman.admin(
        "CREATE SCHEMA old",
        "CREATE TABLE events_plan (id int)",
        f"UPDATE partman.part_config SET retention_keep_table = true, retention_schema = nullif('{schema}', 'public')",
        "SELECT partman.run_maintenance()",
    )
    policies, text = imported(partman)
    assert list(policies) == ["public.events"]
    (line,) = text.partition("# Left out:\n")[2].splitlines()
    assert line.endswith(f"attach them again: {schema}.events_p0, {schema}.events_p10")


def test_a_set_of_half_minutes_goes_back_with_whole_ones(partman):
    make_set(partman, f"{TIME}, '30 seconds'")
    policies, text = imported(partman)
    assert (policies["public.events"]["interval"], policies["public.events"]["ahead"]) == ("1 minute", "3 hours")
    follow(partman, text, HANDOVER)
    partman.run("run-now")
    ours = tree(partman)
    follow(partman, text, WAY_BACK)
    partman.admin("UPDATE partman.part_config SET premake = 200", "SELECT partman.run_maintenance()")
    assert tree(partman) > ours


@pytest.mark.parametrize("interval", ["hourly", "6 hours"])
def test_a_set_of_hours_outside_utc_goes_back(partman, interval):
    zone = "SET timezone = 'America/New_York'"
    partman.admin(f"ALTER DATABASE {partman.connection.info.dbname} {zone}")
    partman.table(columns="at timestamptz NOT NULL", key="at")
    partman.admin(
        zone,
        f"SELECT partman.create_parent('public.events', {TIME}, '{interval}', p_premake => 1)",
        "UPDATE partman.part_config SET infinite_time_partitions = true",
    )
    policies, text = imported(partman)
    assert policies["public.events"]["timezone"] == "America/New_York"
    follow(partman, text, HANDOVER)
    partman.config.write_text(text.replace("ahead: 6 hours", "ahead: 18 hours"))
    partman.run("run-now", dsn=partman.admin_dsn)
    ours = tree(partman)
    follow(partman, text, WAY_BACK)
    partman.admin(zone, "UPDATE partman.part_config SET premake = 8", "SELECT partman.run_maintenance()")
    assert tree(partman) > ours


def test_new_default_partitions_get_the_replica_identity(partman):
    make_set(partman, *SETS["time/id"][0])
    full, indexed, *_ = parents = sorted(sub_parents(partman) - {"events"})
    partman.admin(
        *(f"DROP TABLE {name}_default" for name in parents),
        f"ALTER TABLE {min(name for name in tree(partman) if name.startswith(f'{full}_p'))} REPLICA IDENTITY FULL",
        f"CREATE UNIQUE INDEX own ON {indexed} (id); ALTER TABLE {indexed} REPLICA IDENTITY USING INDEX own",
    )
    follow(partman, imported(partman)[1], HANDOVER)
    identity = "SELECT relreplident FROM pg_class WHERE relname = '{}_default'"
    assert [partman.value(identity.format(name)) for name in parents[:3]] == ["f", "i", "d"]


def test_going_back_is_refused_under_a_hold(partman):
    make_set(partman, *SETS["time"][0], retention="1 day")
    text = imported(partman)[1]
    assert "whatever retain says" in text
    follow(partman, text, HANDOVER)
    partman.run("hold", "add", "events", "--reason", "case")
    with pytest.raises(psycopg.Error, match="under a hold"):
        follow(partman, text, WAY_BACK)
    assert maintained(partman) == set()
    partman.run("hold", "release", "1")
    follow(partman, text, WAY_BACK)
    assert maintained(partman) == {"events"}


def test_a_set_with_triggers_stays_with_pg_partman(partman):
    partman.sql(f"CREATE TABLE events ({COLUMNS})")
    partman.admin("SELECT partman.create_parent('public.events', 'event_time', 'partman', 'daily')")
    policies, text = imported(partman)
    assert policies == {}
    assert "public.events is partitioned by triggers" in text


def test_a_tenant_that_is_not_in_part_config_is_listed_beside_one_that_is(partman):
    tenants(partman, count=0)
    for number in (0, 1):
        tenant(partman, number, months=())
    partman.admin("SELECT partman.create_parent('public.t0', 'event_time', 'native', 'monthly')")
    said = partman.run("init", "--from", "pg_partman", dsn=partman.admin_dsn).out
    assert "table: public.t0" in said and "public.t1 is not in part_config" in said
