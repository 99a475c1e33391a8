"""Living beside an application: its names, its schema, its own creation, and the gaps in its past."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml

from tests.promises.support import PATIENT, attention, contents, verdicts
from tests.world import INSERT, lifecycle, month, named, names

NAME = "{table}_{start:%Y%m}"


def theirs(offset):
    return f"events_{month(offset):%Y%m}"


def day(offset):
    return datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=offset)


def schemas_of_partitions(world):
    statement = "SELECT relnamespace::regnamespace::text FROM pg_inherits JOIN pg_class ON oid = inhrelid"
    return {schema for (schema,) in world.sql(f"{statement} WHERE inhparent = 'events'::regclass")}


@pytest.mark.parametrize("name", [NAME, None])
def test_partitions_live_and_leave_under_the_policy_s_name_and_schema(world, name):
    world.sql("CREATE SCHEMA parts")
    world.table(default=True)
    world.insert(month(-2), 3)
    rows, label = contents(world), theirs if name else named
    settings = {"name": name, "schema": "parts", "start": "2020-01-01", "archive": "store", **PATIENT}
    world.policy(**settings)
    world.converge()
    assert world.partitions() == [label(offset) for offset in range(-2, 2)]
    assert (schemas_of_partitions(world), world.count(f"parts.{label(-2)}")) == ({"parts", "public"}, 3)
    world.policy(**settings, retain="1 month")
    world.converge("--yes")
    assert (world.count(), verdicts(world)) == (0, {"met"})
    world.run("restore", "events", f"parts.{label(-2)}")
    assert (contents(world), world.count(f"parts.{label(-2)}")) == (rows, 3)


def test_another_schema_s_default_privileges_expose_nothing(plain):
    plain.sql("CREATE SCHEMA parts", "ALTER DEFAULT PRIVILEGES IN SCHEMA parts GRANT SELECT ON TABLES TO PUBLIC")
    plain.table()
    plain.policy(schema="parts")
    plain.converge()
    assert not plain.value(f"SELECT has_table_privilege('public', 'parts.{named(0)}', 'SELECT')")


def test_a_table_that_has_the_name_already_is_left_alone(one):
    one.table()
    one.sql(f"CREATE TABLE {theirs(0)} AS SELECT 1 AS precious")
    one.policy(name=NAME)
    one.converge()
    assert (one.partitions(), one.count(theirs(0))) == ([f"{theirs(0)}_2", theirs(1)], 1)


def test_a_long_name_keeps_its_period_at_every_level(one):
    one.table(name=(table := "e" * 55))
    one.policy(table=table, name="{schema}_{table}_{start:%Y%m%d}", subpartition={"hash": "device_id", "count": 2})
    one.converge()
    assert [name[-8:] for name in one.partitions(table)] == [f"{month(offset):%Y%m%d}" for offset in (0, 1)]


def test_a_conversion_leaves_the_old_rows_in_their_schema(one):
    one.sql(
        "CREATE SCHEMA parts", "CREATE TABLE events (device_id bigint, event_time timestamptz NOT NULL, detail jsonb)"
    )
    one.insert(month(0), 3)
    one.policy(name=NAME, schema="parts", ahead="2 months")
    one.run("convert", "events", "--by", "event_time", "--yes")
    assert (one.count(theirs(0)), one.exists(f"parts.{theirs(2)}")) == (3, True)


@pytest.mark.parametrize(
    ("step", "form", "name"),
    [
        ("1 day", '"events_"YYYYMMDD', "{table}_{start:%Y%m%d}"),
        ("1 month", '"events_y"YYYY"m"MM', "{table}_y{start:%Ym%m}"),
        ("1 month", '"Log-"YYYY-FMMM', "Log-{start:%Y-%-m}"),
        ("1 hour", '"events_p"YYYYMMDD_HH24MISS', "{table}_p{start:%Y%m%d_%H%M%S}"),
        ("1 week", '"events_"IYYY_IW"_raw"', "{table}_{start:%G_%V}_raw"),
        ("1 month", '"events_p"YYYY_MM', None),
    ],
)
def test_after_init_an_application_can_go_on_creating_its_own(one, step, form, name):
    def create(offset):
        start = f"date_trunc('{step.split()[1]}', now()) + {offset} * interval '{step}'"
        statement = "CREATE TABLE IF NOT EXISTS kids.%I PARTITION OF events FOR VALUES FROM (%L) TO (%L)"
        one.sql(one.value(f"SELECT format('{statement}', to_char({start}, '{form}'), {start}, {start} + '{step}')"))

    one.sql("CREATE SCHEMA kids")
    one.table()
    for offset in (-2, -1, 0):
        create(offset)
    one.config.write_text(one.run("init").out)
    (policy,) = yaml.safe_load(one.config.read_text())["policies"]
    assert (policy.get("name"), policy["schema"]) == (name, "kids")
    one.converge()
    before = one.partitions()
    for offset in (1, 2, 3, 4):
        create(offset)
    assert one.partitions() == before


def test_init_says_so_when_names_follow_no_calendar(one):
    one.table()
    for offset in (-1, 0):
        one.partition(f"chunk_{offset + 7}", month(offset), month(offset + 1))
    assert f"New partitions get names like {named(1)}" in one.run("init").out


def test_with_create_false_a_run_only_expires(world):
    world.table(range(-3, 1), rows=1)
    world.policy(create=False)
    world.converge()
    assert (world.partitions(), verdicts(world)) == (names(range(-2, 1)), {"met"})


def test_status_says_when_the_application_has_not_created_the_current_partition(one):
    one.table(range(-2, 0), rows=1)
    one.policy(create="no")
    one.converge()
    assert "no partition covers the present, so inserts fail" in one.run("status", code=1).out
    assert one.findings() == {}


def with_ancient_partition(world, **policy):
    world.table()
    world.partition("ancient", "MINVALUE", day(-70))
    world.policy(interval="1 day", ahead="2 days", retain="forever", **policy)


def test_a_long_gap_waits_for_approval_and_the_present_does_not(one):
    with_ancient_partition(one)
    assert "68 past periods" in one.run("run-now", code=1).out
    assert len(one.partitions()) == 1 + 2 + 3
    one.sql(INSERT)
    assert (set(attention(one)), one.findings()) == ({"gap"}, {})
    one.converge("--yes")
    assert (len(one.partitions()), verdicts(one)) == (1 + 70 + 3, {"met"})


@pytest.mark.parametrize(("start", "past"), [(-5, 5), (-60, 70)])
def test_start_settles_a_long_gap(one, start, past):
    with_ancient_partition(one, start=f"{day(start):%F}")
    one.converge()
    assert len(one.partitions()) == 1 + past + 3


def test_rescue_fills_no_long_gap(one):
    with_ancient_partition(one)
    one.sql("CREATE TABLE events_default PARTITION OF events DEFAULT")
    one.insert(day(-30))
    one.run("rescue", "events")
    assert (len(one.partitions()), one.count("events_default")) == (1 + 1 + 2 + 3, 0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("name: {table}_{start:%Y%m%d}", "Put quotes around"),
        ("name: '{table}_{start}'", "needs a format"),
        ("name: '{table}_%Y%m%d'", "% only inside braces"),
        ("name: 'parts.{table}_{start:%Y%m%d}'", "no quotes or schema"),
        ("name: '{table.__class__}_{start:%Y%m%d}'", "not one of: table"),
        ("name: '{table}_{start:%Y%b%d}'", "has %b"),
        ("name: '{table}_{start:%Y%m%d'", "not matched"),
        ("name: '{table}'", "tell periods apart"),
        ("name: '{table}_{start:%Y%m}'", "the same name"),
        ("name: '{table}_{start:%m%d}'", "the same name"),
        (f"name: '{{table}}{'x' * 60}{{start:%Y%m%d}}'", "longer than"),
        ("name: 'log_{start:%Y%m%d}'", "needs {table}"),
        ("schema: parts", "{schema} in it"),
        ("create: maybe", "neither true nor false"),
        ("create: false\n    start: 2020-01-01", "has no effect"),
    ],
)
def test_conventions_that_cannot_work_are_refused(tmp_path, line, message):
    path = tmp_path / "policies.yaml"
    path.write_text(f"policies:\n  - table: t*.e*\n    interval: 1 day\n    retain: 1 year\n    {line}\n")
    assert message in lifecycle("validate", "-c", path, code=2).err


def test_a_shard_that_awaits_clean_up_is_known_by_the_policy_s_name_and_schema(citus):
    citus.sql("CREATE SCHEMA parts")
    citus.table()
    citus.policy(name=NAME, schema="parts", **PATIENT)
    citus.converge()
    shards = (f"parts.{theirs(-3)}_102008", "parts.other_202601_102009", "public.events_102010")
    citus.admin(
        *(f"INSERT INTO pg_dist_cleanup VALUES (99999{n}, 1, 1, '{one}', 99, 2)" for n, one in enumerate(shards))
    )
    try:
        assert citus.findings()["cleanup-pending"].startswith("1 shard of")
    finally:
        citus.admin("DELETE FROM pg_dist_cleanup WHERE record_id >= 999990")


def test_a_partition_in_another_schema_keeps_default_privileges_that_the_parent_has(one):
    one.role("application")
    one.sql("CREATE SCHEMA parts", "ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT ON TABLES TO application")
    one.table(range(-1, 1))
    one.policy(schema="parts")
    one.run("run-now")
    assert one.value(f"SELECT has_table_privilege('application', 'parts.{named(1)}', 'INSERT')")
