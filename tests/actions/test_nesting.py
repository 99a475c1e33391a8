"""One policy for all tenants of a table, and periods that are partitioned in turn."""

import pytest

from tests.promises.support import PATIENT, attention, contents, verdicts
from tests.world import COLUMNS, month, named, names

BOUNDS = {
    "LIST": lambda n: f"IN ({n})",
    "HASH": lambda n: f"WITH (MODULUS 3, REMAINDER {n})",
    "RANGE": lambda n: f"FROM ({n}) TO ({n + 1})",
}


def tenant(world, number, how="LIST", months=range(-3, 1), parent="events"):
    name = f"t{number}"
    world.sql(
        f"CREATE TABLE {name} PARTITION OF {parent} FOR VALUES {BOUNDS[how](number)} PARTITION BY RANGE (event_time)"
    )
    for offset in months:
        world.partition(named(offset, name), month(offset), month(offset + 1), name)
        if how != "HASH":
            world.sql(f"INSERT INTO events VALUES ({number}, '{month(offset)}')")


def tenants(world, how="LIST", count=2):
    world.sql(f"CREATE TABLE events ({COLUMNS}) PARTITION BY {how} (device_id)")
    for number in range(count):
        tenant(world, number, how)


@pytest.mark.parametrize("how", BOUNDS)
@pytest.mark.parametrize("written", ["events", "*.ev*"])
def test_a_policy_on_the_root_is_for_every_tenant_and_for_later_ones(plain, how, written):
    tenants(plain, how)
    plain.policy(table=written)
    plain.converge()
    tenant(plain, 2, how, months=())
    assert "Inserts fail now" in attention(plain)["missing"]
    plain.converge("events")
    assert [plain.partitions(f"t{n}") for n in range(3)] == [
        *(names(range(-2, 2), f"t{n}") for n in range(2)),
        names(range(2), "t2"),
    ]
    assert verdicts(plain) == {"met"}
    assert [one["table"] for one in plain.run("status", "--format", "json").json] == [f"public.t{n}" for n in range(3)]


def test_a_policy_that_names_a_tenant_wins_even_if_it_keeps_less(one):
    tenants(one, count=3)
    one.policy({}, {"table": "t1", "retain": "forever"}, {"table": "t2", "retain": "1 month"})
    one.converge("--yes")
    assert [one.count(f"t{n}") for n in range(3)] == [3, 4, 2]


def test_the_nearest_policy_wins_at_any_depth(one):
    one.sql(
        f"CREATE TABLE events ({COLUMNS}) PARTITION BY RANGE (device_id)",
        "CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (5) PARTITION BY LIST (device_id)",
        "CREATE TABLE high PARTITION OF events FOR VALUES FROM (5) TO (9) PARTITION BY LIST (device_id)",
    )
    tenant(one, 1, parent="low"), tenant(one, 6, parent="high")
    one.policy({}, {"table": "high", "retain": "forever"})
    one.run("run-now", "t6"), one.converge()
    assert (one.count("t1"), one.count("t6")) == (3, 4)


def test_it_wins_under_another_spelling_of_the_database_too(one):
    tenants(one)
    one.policy({"database": one.dsn}, {"table": "t1", "retain": "forever", "database": f"{one.dsn} connect_timeout=9"})
    for _ in range(2):
        one.run("run-now", dsn="")
    assert (one.count("t0"), one.count("t1"), one.count("lifecycle.history WHERE action = 'policy'")) == (3, 4, 0)


def test_commands_take_one_tenant_or_the_root(one):
    tenants(one)
    rows = contents(one, "t1")
    one.policy(archive="store", timezone="UTC")
    one.run("run-now", "t1")
    assert (one.count("t0"), one.count("t1")) == (4, 3)
    assert "Name one of those" in one.run("restore", "events", named(-3, "t1"), code=1).err
    one.run("restore", "t1", named(-3, "t1"))
    assert contents(one, "t1") == rows
    assert {one["table"] for one in one.run("partitions", "events", "--format", "json").json} == {
        "public.t0",
        "public.t1",
    }
    assert {record["table"] for record in one.run("history", "events", "--format", "json").json} == {"public.t1"}
    one.run("run-now", "nothing_like_it", code=2)


def test_a_time_for_a_tenant_s_hold_is_in_the_zone_of_the_root_s_policy(one):
    tenants(one)
    one.policy(timezone="Asia/Tokyo")
    (hold,) = one.run("hold", "add", "t1", "--from", "2020-01-01", "--reason", "case", "--format", "json").json
    assert hold["from"].startswith("2019-12-31T15:00")


def test_a_hold_or_a_pause_reaches_the_tenants_below_it_and_no_others(one):
    tenants(one)
    one.policy()
    assert "keeps 8 partitions" in one.run("hold", "add", "events", "--reason", "all").out
    one.converge()
    (
        one.run("hold", "add", "t1", "--reason", "one"),
        one.run("hold", "release", "1"),
        one.run("pause", "events", "--reason", "x"),
    )
    one.run("run-now")
    assert one.count() == 8
    one.run("resume", "events"), one.converge()
    assert (one.count("t0"), one.count("t1"), verdicts(one)) == (3, 4, {"met"})
    assert "unmanaged" not in one.run("audit").out


def test_a_tenant_that_is_dropped_has_vanished(one):
    tenants(one)
    one.policy()
    one.converge()
    one.sql("DROP TABLE t1")
    assert "whole table was dropped" in one.findings("events")["vanished"]
    one.run("ack", "t1", "vanished", "--reason", "the contract ended")
    assert verdicts(one) == {"met"}


@pytest.mark.parametrize("bound", ["DEFAULT", "FOR VALUES IN (7)"])
def test_old_rows_in_a_tenant_that_has_no_periods_are_a_finding(one, bound):
    tenants(one)
    one.sql(f"CREATE TABLE flat PARTITION OF events {bound}", "INSERT INTO events VALUES (7, now())")
    one.policy()
    one.converge()
    assert verdicts(one) == {"met"}
    one.sql("INSERT INTO events VALUES (7, '2001-01-01')")
    assert "public.flat is not partitioned by range" in attention(one)["over-age"]
    one.run("hold", "add", "events", "--to", "2002-01-01", "--reason", "case")
    assert verdicts(one) == {"met"}


def test_encoded_keys_and_ids_work_below_a_root_of_numbers(one):
    one.sql(
        "CREATE TABLE events (tenant bigint, at bigint) PARTITION BY RANGE (tenant)",
        "CREATE TABLE t1 PARTITION OF events FOR VALUES FROM (1) TO (100) PARTITION BY RANGE (at)",
        "CREATE TABLE orders (tenant int, id bigint GENERATED ALWAYS AS IDENTITY (START 50)) "
        "PARTITION BY LIST (tenant)",
        "CREATE TABLE o1 PARTITION OF orders FOR VALUES IN (1) PARTITION BY RANGE (id)",
    )
    one.policy(
        {"key": "epoch_seconds"},
        {"table": "orders", "key": "id", "interval": "10 ids", "ahead": None, "retain": "forever"},
    )
    one.converge()
    one.sql("INSERT INTO events VALUES (5, extract(epoch FROM now()))", "INSERT INTO orders VALUES (1)")
    assert (one.partitions(), one.partitions("t1"), one.count("o1_p50")) == (["t1"], names([0, 1], "t1"), 1)


def test_a_root_of_ids_can_have_one_policy_for_its_ranges_and_one_for_the_periods_below(one):
    tenants(one, "RANGE", count=1)
    one.policy({"key": "id", "interval": "1 id", "ahead": "1 id", "retain": "forever"}, {})
    one.converge()
    one.sql(f"INSERT INTO events VALUES (1, '{month(1)}'), (0, '{month(1)}')")
    assert (one.partitions(), one.count("t0"), verdicts(one)) == (["events_p1", "t0"], 4, {"met"})


def test_a_period_with_a_policy_of_its_own_is_not_dropped_by_the_table_s(one):
    one.table([-1, 0])
    one.sql(
        f"""CREATE TABLE old PARTITION OF events FOR VALUES FROM ('{month(-9)}') TO ('{month(-7)}')
            PARTITION BY RANGE (event_time)""",
        f"CREATE TABLE older PARTITION OF old FOR VALUES FROM ('{month(-9)}') TO ('{month(-7)}')",
    )
    one.insert(month(-9))
    one.policy({}, {"table": "old", "retain": "forever", "create": False})
    for chosen in ([], ["events"]):
        assert "kept by another policy" in one.run("run-now", "--yes", *chosen, code=1).out
    assert one.count() == 1


def period(world, offset, key, parts):
    name = named(offset)
    bound = f"FROM ('{month(offset)}') TO ('{month(offset + 1)}')"
    world.sql(f"CREATE TABLE {name} PARTITION OF events FOR VALUES {bound} PARTITION BY {key}")
    for suffix, part in parts.items():
        world.sql(f"CREATE TABLE {name}_{suffix} PARTITION OF {name} {part}")


def layout(world, offset):
    return {name.removeprefix(named(offset)): bound for name, bound in world.bounds(named(offset)).items()}


@pytest.mark.parametrize(
    ("key", "parts"),
    [
        ("LIST (device_id)", {"eu": "FOR VALUES IN (1, 2)", "us": "FOR VALUES IN (3, NULL)", "rest": "DEFAULT"}),
        ("RANGE (device_id)", {"lo": "FOR VALUES FROM (MINVALUE) TO (3)", "hi": "FOR VALUES FROM (3) TO (MAXVALUE)"}),
        ("LIST ((detail ->> 'it''s'))", {"a": "FOR VALUES IN ('100%', 'o''x')", "rest": "DEFAULT"}),
    ],
)
def test_a_new_period_gets_the_layout_of_the_newest_and_leaves_whole(plain, key, parts):
    plain.table(default=True)
    period(plain, -3, key, parts), period(plain, -1, key, parts)
    plain.insert(month(-3), 9), plain.insert(month(), 9)
    rows = contents(plain)
    plain.policy(archive="store", **PATIENT)
    plain.converge()
    assert layout(plain, 0) == layout(plain, 1) == layout(plain, -1)
    assert (plain.count(), plain.count(named(0))) == (9, 9)
    plain.run("restore", "events", named(-3))
    assert contents(plain) == rows


def test_each_part_keeps_its_own_indexes_and_the_levels_below_it(one):
    one.table()
    period(one, 0, "LIST (device_id)", {"a": "FOR VALUES IN (1) PARTITION BY HASH (event_time)", "b": "DEFAULT"})
    one.sql(
        f"CREATE TABLE {named(0)}_a_0 PARTITION OF {named(0)}_a FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        f"CREATE INDEX ON {named(0)}_b (detail)",
    )
    one.policy()
    one.converge()
    indexed = one.sql(f"SELECT tablename FROM pg_indexes WHERE tablename ~ '^{named(1)}'")
    assert (list(one.bounds(f"{named(1)}_a")), indexed) == ([f"{named(1)}_a_0"], [(f"{named(1)}_b",)])


def test_a_period_that_is_cut_into_days_is_followed_by_one_with_all_its_own_days(plain):
    plain.table()
    first = f"FOR VALUES FROM ('{month()}') TO ('{month().replace(day=2)}')"
    period(plain, 0, "RANGE (event_time)", {"01": first})
    plain.policy()
    plain.converge()
    plain.sql(
        f"INSERT INTO events SELECT 1, generate_series(timestamptz '{month(1)}', '{month(2)}', '1 day') "
        f"LIMIT {(month(2) - month(1)).days}"
    )
    assert len(plain.bounds(named(1))) == plain.count() == (month(2) - month(1)).days


def test_ranges_of_another_time_are_not_copied_into_a_period_that_they_do_not_fit(one):
    one.table(columns=f"{COLUMNS}, seen date DEFAULT '2999-01-01'")
    period(one, 0, "RANGE (seen)", {"x": "FOR VALUES FROM ('2020-01-01') TO ('2020-02-01')"})
    one.policy()
    assert "new ones are plain tables" in one.converge().out
    one.insert(month(1))
