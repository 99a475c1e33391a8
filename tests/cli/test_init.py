"""`init`: from real bounds, from pg_partman, and from a ppm file."""

from itertools import pairwise

import pytest
import yaml

from tests.servers import OWNER
from tests.world import COLUMNS, lifecycle, month


def drafted(world, *arguments, dsn=None):
    text = world.run("init", *arguments, dsn=dsn).out
    world.config.write_text(text)
    return {policy["table"]: policy for policy in yaml.safe_load(text)["policies"]}, text


@pytest.mark.parametrize(
    ("zone", "first", "step", "interval"),
    [
        ("UTC", "2025-01-01", "1 month", "1 month"),
        ("America/New_York", "2025-01-01", "1 month", "1 month"),
        ("Europe/Berlin", "2025-10-20", "1 day", "1 day"),
        ("Asia/Kathmandu", "2025-01-01", "1 hour", "1 hour"),
        ("UTC", "2025-01-05", "7 days", "1 week"),
        ("UTC", "2025-01-03", "5 days", "5 days"),
        ("UTC", "2022-02-01", "3 months", "3 months"),
        ("UTC", "2025-01-01", "15 minutes", "15 minutes"),
    ],
)
def test_interval_and_zone_come_from_the_bounds(one, zone, first, step, interval):
    one.table()
    one.sql(
        f"SET TimeZone = '{zone}'",
        f"""DO $$ DECLARE at timestamptz := '{first}'; BEGIN FOR n IN 1..12 LOOP
            EXECUTE format('CREATE TABLE django_%s PARTITION OF events FOR VALUES FROM (%L) TO (%L)', n, at,
                at + '{step}');
            at := at + '{step}'; END LOOP; END $$""",
    )
    policy = drafted(one)[0]["public.events"]
    assert (policy["interval"], policy.get("timezone", "UTC"), policy["retain"]) == (interval, zone, "forever")
    steps = one.run("plan", "--format", "json", "--at", "2025-01-02" if "25-01-01" in first else "2025-11-01").json
    assert {step["action"] for step in steps} <= {"create"}


@pytest.mark.parametrize("short", ["1 day", "1 second", "1 microsecond"])
def test_months_that_end_a_little_short_are_months(one, short):
    one.table()
    for offset in range(-3, 1):
        upper = one.value(f"SELECT timestamptz '{month(offset + 1)}' - interval '{short}'")
        one.partition(f"events_{month(offset):%Y%m}", month(offset), upper)
    policy = drafted(one)[0]["public.events"]
    assert (policy["interval"], policy.get("timezone")) == ("1 month", None)
    one.converge()
    one.insert(one.value(f"SELECT timestamptz '{month(0)}' - interval '1 microsecond'"))
    assert f"events_{month(1):%Y%m}" in one.partitions()


def tenant(world, schema, step="month"):
    world.sql(f"CREATE SCHEMA {schema}")
    world.table(name=f"{schema}.events")
    start = world.value(f"SELECT date_trunc('{step}', now())")
    end = world.value(f"SELECT date_trunc('{step}', now()) + '1 {step}'")
    form = "%Y_%m" if step == "month" else "%Y_%m_%d"
    world.partition(f"{schema}.events_p{start:{form}}", start, end, f"{schema}.events")


def test_like_tables_in_many_schemas_share_a_pattern(one):
    for number in (1, 10, 11):
        tenant(one, f"tenant_{number}")
    tenant(one, "tenant_big", "day")
    policies = drafted(one)[0]
    assert {table: p["interval"] for table, p in policies.items()} == {
        "tenant_*.events": "1 month",
        "tenant_big.events": "1 day",
    }
    one.converge()
    assert len(one.run("status", "--format", "json").json) == 4


def test_no_pattern_takes_in_a_table_that_was_left_out(one):
    for number in (1, 2, 3):
        tenant(one, f"tenant_{number}")
    one.sql("CREATE SCHEMA tenant_4", "CREATE TABLE tenant_4.events (id bigint) PARTITION BY RANGE (id)")
    assert list(drafted(one)[0]) == [f"tenant_{number}.events" for number in (1, 2, 3)]


def test_what_cannot_be_managed_is_listed_with_the_reason(one):
    one.sql(
        "CREATE TABLE ids (id bigint) PARTITION BY RANGE (id)",
        "CREATE TABLE ids_1 PARTITION OF ids FOR VALUES FROM (0) TO (1000000)",
        "CREATE TABLE regions (region text, at date) PARTITION BY LIST (region)",
        "CREATE TABLE north PARTITION OF regions FOR VALUES IN ('n') PARTITION BY RANGE (at)",
    )
    policies, text = drafted(one)
    assert list(policies) == ["public.north"]
    assert "public.ids has the key id (bigint), whose bounds do not read as times" in text
    assert "public.regions is partitioned by list" in text
    one.converge()
    assert len(one.partitions("north")) == 5


def numbered(world, bounds):
    world.table(columns="id bigint NOT NULL", key="id")
    for number, (lower, upper) in enumerate(pairwise(bounds)):
        world.partition(f"events_{number}", lower, upper)


def epoch_months(offsets):
    return [int(month(offset).timestamp()) for offset in offsets]


@pytest.mark.parametrize(
    ("bounds", "key"),
    [
        (range(1_500_000_000, 1_530_000_000, 6_000_000), "epoch_seconds"),
        (range(1_500_000_000, 3_000_000_001, 300_000_000), "epoch_seconds"),
        (range(1_500_000_000_000, 1_500_003_000_000, 600_000), "epoch_milliseconds"),
        (range(1_728_000_000, 1_732_320_000, 864_000), "epoch_seconds"),
        (range(1_500_000_000, 1_505_000_000, 1_000_000), "epoch_seconds"),
    ],
    ids=["whole minutes", "spanning today", "ten minutes", "midnights long ago", "millions"],
)
def test_numbers_that_may_be_ids_are_left_out_with_the_key_to_write(one, bounds, key):
    numbered(one, bounds)
    policies, text = drafted(one)
    (line,) = (line for line in text.splitlines() if "public.events" in line)
    assert policies == {}
    assert "If it does hold time" in line
    assert key in line


def test_numbers_on_the_calendar_that_span_today_are_time(one):
    numbered(one, epoch_months(range(-2, 3)))
    policy = drafted(one)[0]["public.events"]
    assert (policy["key"], policy["interval"]) == ("epoch_seconds", "1 month")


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
    policies, text = drafted(partman, "--from", "pg_partman", dsn=partman.admin_dsn)
    assert policies == {}
    assert "public.events is not natively partitioned by time" in text


@pytest.mark.parametrize("epoch", ["seconds", "milliseconds", "nanoseconds"])
def test_the_epoch_of_pg_partman_decides_the_key(partman, epoch):
    partman.table(columns="id bigint NOT NULL", key="id")
    partman.admin(f"SELECT partman.create_parent('public.events', 'id', 'native', 'daily', p_epoch => '{epoch}')")
    partman.admin(*(f"DROP TABLE {name}" for name in partman.partitions()[2:]))
    assert drafted(partman)[0] == {}
    policy = drafted(partman, "--from", "pg_partman", dsn=partman.admin_dsn)[0]["public.events"]
    assert (policy["key"], policy["interval"]) == (f"epoch_{epoch}", "1 day")


def test_odd_settings_of_pg_partman_are_named(partman):
    partman.table()
    partman.admin(
        "SELECT partman.create_parent('public.events', 'event_time', 'native', 'daily')",
        "ALTER TABLE partman.template_public_events SET UNLOGGED",
        "UPDATE partman.part_config SET retention = '90', partition_interval = '30 seconds'",
    )
    policies, text = drafted(partman, "--from", "pg_partman", dsn=partman.admin_dsn)
    assert policies["public.events"]["retain"] == "forever"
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
    policies, text = drafted(world, "--from", "pg_partman", dsn=world.admin_dsn)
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


def test_a_ppm_file_is_imported_without_its_password(tmp_path):
    source = tmp_path / "ppm.yaml"
    source.write_text(
        """connection-url: postgres://app:hunter2@db/app
lock-timeout: 300
partitions:
  by_day: {schema: public, table: Logs, partitionKey: at, interval: daily, retention: 30, preProvisioned: 7,
      cleanupPolicy: drop}
  by_quarter: {schema: a, table: b, partitionKey: at, interval: quarterly, retention: 2, preProvisioned: 1,
      cleanupPolicy: detach}
"""
    )
    outcome = lifecycle("init", "--from", source)
    assert "hunter2" not in outcome.text
    assert "lock-timeout" in outcome.out
    (tmp_path / "new.yaml").write_text(outcome.out)
    policies = lifecycle("validate", "-c", tmp_path / "new.yaml", "--format", "json").json["policies"]
    assert [(p["table"], p["retain"], p["ahead"], p["expire"]) for p in policies] == [
        ('public."Logs"', "30 days", "7 days", "drop"),
        ("a.b", "6 months", "3 months", "detach"),
    ]
    source.write_text(source.read_text().replace("retention: 30", "retention: thirty"))
    assert "ppm.yaml:4: by_day: retention" in lifecycle("init", "--from", source, code=2).err
