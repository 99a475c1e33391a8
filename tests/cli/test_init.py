"""`init`: from real bounds, and from a ppm file."""

import re
from contextlib import closing
from itertools import pairwise

import pytest
import yaml
from psycopg.conninfo import conninfo_to_dict

from tests.servers import PASSWORD
from tests.world import COLUMNS, World, lifecycle, month, named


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
        "CREATE TABLE pairs (a int, b int) PARTITION BY RANGE (a, b)",
        "CREATE TABLE regions (region text) PARTITION BY LIST (region)",
        "CREATE TABLE tickets (id bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1)) PARTITION BY RANGE (id)",
    )
    policies, text = drafted(one)
    assert policies == {}
    assert "public.pairs is partitioned by several columns" in text
    assert "public.regions is partitioned by list" in text
    assert "whose sequence counts down" in text


def numbered(world, bounds, column="id bigint NOT NULL"):
    world.table(columns=column, key=column.split()[0])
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


@pytest.mark.parametrize(
    ("column", "bounds"),
    [
        ("n bigserial", range(1_500_000_000, 1_530_000_000, 6_000_000)),
        ("n int GENERATED ALWAYS AS IDENTITY", range(0, 40, 10)),
        ("id smallint", range(1, 41, 10)),
        ("block numeric", range(0, 3_000_001, 1_000_000)),
        ("n bigint", range(70_000_000, 70_300_001, 100_000)),
    ],
    ids=["serial", "identity", "named so", "from zero", "old ones dropped"],
)
def test_ids_get_a_policy_that_removes_nothing(one, column, bounds):
    numbered(one, bounds, column)
    policy = drafted(one)[0]["public.events"]
    assert policy == {"table": "public.events", "key": "id", "interval": f"{bounds.step} ids", "retain": "forever"}
    one.converge()
    assert {record["action"] for record in one.history()} <= {"create", "policy"}


@pytest.mark.parametrize(
    ("column", "bounds"),
    [
        ("year_id int", range(2024, 2029)),
        ("month_id int", [202610, 202611, 202612, 202701]),
        ("month int", range(1, 14)),
        ("day int", range(20_700, 20_900, 50)),
        ("stamp bigint", range(20261201000000, 20261205000000, 1_000_000)),
        ("id bigint", [day * 86_400_000 << 22 for day in range(4)]),
        ("seconds bigint", range(0, 4 * 864_000, 864_000)),
    ],
    ids=["years", "yyyymm", "months", "days since 1970", "yyyymmddhhmmss", "snowflake", "own epoch"],
)
def test_times_that_no_key_reads_are_not_taken_for_ids(one, column, bounds):
    numbered(one, bounds, column)
    policies, text = drafted(one)
    assert policies == {}
    assert "whose bounds do not show what it holds" in text


def test_a_sequence_and_a_calendar_contradict_each_other(one):
    numbered(one, epoch_months(range(-2, 3)), "id bigserial")
    assert drafted(one)[0] == {}


@pytest.mark.parametrize(
    ("form", "name"),
    [("events_{0}", "{table}_{start}"), ("ev_{0}_to_{1}", "ev_{start}_to_{end}"), ("events_p{0}", None)],
)
def test_names_and_schema_of_id_ranges_carry_on(one, form, name):
    one.sql("CREATE SCHEMA kids")
    one.table(columns="id bigserial", key="id")
    for lower in (0, 100, 200):
        one.partition(f"kids.{form.format(lower, lower + 100)}", lower, lower + 100)
    policy = drafted(one)[0]["public.events"]
    assert (policy.get("name"), policy["schema"]) == (name, "kids")
    one.converge()
    assert one.exists(f"kids.{form.format(300, 400)}")


@pytest.mark.parametrize("kind", ["smallint", "bigint", "numeric"])
def test_the_advice_for_an_empty_numeric_table_works(one, kind):
    one.table(columns=f"n {kind}", key="n")
    policies, text = drafted(one)
    assert policies == {}
    one.policy(key="id", interval=re.search(r'"interval: (.*?)"', text)[1], ahead=None, retain="forever")
    one.converge()
    one.sql("INSERT INTO events VALUES (1)")


def test_an_empty_table_with_a_sequence_gets_its_first_ranges(one):
    one.table(columns="n serial", key="n")
    assert "a guess" in drafted(one)[1]
    one.converge()
    one.sql("INSERT INTO events DEFAULT VALUES")


def test_the_advice_for_partitioning_by_inheritance_works(one):
    in_month = f"event_time >= '{month()}' AND event_time < '{month(1)}'"
    one.sql(f"CREATE TABLE events ({COLUMNS})", f"CREATE TABLE child (CHECK ({in_month})) INHERITS (events)")
    one.sql("CREATE TABLE animals (name text)", "CREATE TABLE cats () INHERITS (animals)")
    one.insert(month(), 2, "child")
    text = drafted(one)[1]
    assert "public.events is partitioned by inheritance" in text
    assert "animals" not in text
    one.sql(
        "CREATE TABLE new (LIKE events) PARTITION BY RANGE (event_time)",
        "ALTER TABLE child NO INHERIT events",
        f"ALTER TABLE new ATTACH PARTITION child FOR VALUES FROM ('{month()}') TO ('{month(1)}')",
        "DROP TABLE events",
        "ALTER TABLE new RENAME TO events",
    )
    assert list(drafted(one)[0]) == ["public.events"]
    one.converge()
    assert one.count() == 2


def below(world, name, bound, months=(-1, 0), parent="events"):
    world.sql(f"CREATE TABLE {name} PARTITION OF {parent} {bound} PARTITION BY RANGE (event_time)")
    for offset in months:
        world.partition(named(offset, name), month(offset), month(offset + 1), name)


@pytest.mark.parametrize(
    ("strategy", "bound"),
    [("LIST", "IN ({0})"), ("HASH", "WITH (MODULUS 30, REMAINDER {0})"), ("RANGE", "FROM ({0}) TO ({0} + 1)")],
)
def test_tenants_share_the_policy_of_their_root(one, strategy, bound):
    one.sql(f"CREATE TABLE events ({COLUMNS}) PARTITION BY {strategy} (device_id)")
    for number in range(30):
        below(one, f"t{number}", f"FOR VALUES {bound.format(number)}", (-1, 0) if number > 1 else ())
    one.partition(f"t1_p{month():%Y}", month().replace(month=1), month(12).replace(month=1), "t1")
    policies, text = drafted(one)
    assert {table: p["interval"] for table, p in policies.items()} == {
        "public.events": "1 month",
        "public.t1": "1 year",
    }
    assert len(text.splitlines()) < 25
    one.converge()
    assert all(one.exists(named(4, name)) for name in ("t0", "t29"))
    assert len(one.partitions()) == 30


def test_ids_over_time_get_two_policies(one):
    one.sql("CREATE TABLE events (id bigserial, event_time timestamptz) PARTITION BY RANGE (id)")
    for lower in (0, 100):
        below(one, f"events_p{lower}", f"FOR VALUES FROM ({lower}) TO ({lower + 100})")
    policies = yaml.safe_load(drafted(one)[1])["policies"]
    assert [(p["table"], p["interval"]) for p in policies] == [
        ("public.events", "100 ids"),
        ("public.events", "1 month"),
    ]
    one.converge()
    one.sql(f"INSERT INTO events VALUES (1, '{month(3)}'), (350, '{month(3)}')")


def test_a_root_does_not_take_in_a_tenant_that_was_left_out(one):
    one.sql(f"CREATE TABLE events ({COLUMNS}, at timestamp) PARTITION BY LIST (device_id)")
    for number in (1, 2):
        below(one, f"t{number}", f"FOR VALUES IN ({number})")
    one.sql("CREATE TABLE t3 PARTITION OF events FOR VALUES IN (3) PARTITION BY RANGE (date_trunc('decade', at))")
    policies, text = drafted(one)
    assert list(policies) == ["public.t1", "public.t2"]
    assert "public.t3 has the key date_trunc" in text
    one.converge()


def test_periods_with_a_list_below_need_no_note(one):
    one.table()
    bound = f"FOR VALUES FROM ('{month()}') TO ('{month(1)}')"
    one.sql(
        f"CREATE TABLE {named(0)} PARTITION OF events {bound} PARTITION BY LIST (device_id)",
        f"CREATE TABLE {named(0)}_one PARTITION OF {named(0)} FOR VALUES IN (1)",
    )
    policies, text = drafted(one)
    assert list(policies) == ["public.events"]
    assert "plain" not in text
    one.converge()
    assert one.exists(f"{named(1)}_one")


@pytest.mark.parametrize(
    ("key", "interval", "zone"),
    [
        ("(at::date)", "1 month", "UTC"),
        ("date_trunc('week', at)", "7 days", "UTC"),
        ("date_trunc('quarter', at)", "3 months", "UTC"),
        ("(event_time AT TIME ZONE 'Asia/Tokyo')", "1 month", "Asia/Tokyo"),
        ("((event_time AT TIME ZONE 'America/Denver')::date)", "1 month", "America/Denver"),
    ],
)
def test_an_expression_gives_the_zone_and_limits_the_interval(one, key, interval, zone):
    one.table(columns="event_time timestamptz, at timestamp", key=key)
    policy = drafted(one)[0]["public.events"]
    assert (policy["interval"], policy["timezone"]) == (interval, zone)
    one.converge()
    one.sql("INSERT INTO events VALUES (now(), now())")
    again = drafted(one)[0]["public.events"]
    assert (again["interval"].replace("1 week", "7 days"), again["timezone"]) == (interval, zone)
    one.converge()


def test_the_database_is_written_without_its_password(one):
    one.table([0])
    assert " " in one.dsn and PASSWORD in one.dsn
    written = yaml.safe_load(drafted(one)[1])["defaults"]["database"]
    assert conninfo_to_dict(written) | {"password": PASSWORD} == conninfo_to_dict(one.dsn)
    one.run("run-now", dsn="", env={"PGPASSWORD": PASSWORD})
    assert named(1) in one.partitions()


def test_several_databases_go_in_one_file(one):
    with one.host.database() as admin_dsn, closing(World(one.host, admin_dsn, one.folder)) as other:
        for world in (one, other):
            world.table([0])
        other.sql("CREATE TABLE regions (region text) PARTITION BY LIST (region)")
        text = drafted(one, "--dsn", one.dsn, "--dsn", other.dsn, "--dsn", one.dsn)[1]
        names = [conninfo_to_dict(policy["database"])["dbname"] for policy in yaml.safe_load(text)["policies"]]
        assert names == [world.connection.info.dbname for world in (one, other)]
        assert f"{names[1]}: public.regions is partitioned by list" in text
        one.run("run-now", dsn="", env={"PGPASSWORD": PASSWORD})
        assert named(1) in one.partitions() == other.partitions()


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
