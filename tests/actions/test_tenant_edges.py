"""Which policy or hold wins for a tenant, and what is said of the tenants that no policy fits."""

import pytest

from tests.actions.test_nesting import period, tenant, tenants
from tests.promises.support import attention, other_database, verdicts
from tests.world import COLUMNS, month, named

IDS = {"key": "id", "interval": "1 id", "ahead": "1 id", "retain": "forever"}


def with_a_middle_table(world):
    world.sql(
        f"CREATE TABLE events ({COLUMNS}) PARTITION BY RANGE (device_id)",
        "CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (5) PARTITION BY LIST (device_id)",
    )
    tenant(world, 1, parent="low")


@pytest.mark.parametrize("spelling", ["", " connect_timeout=9"])
def test_a_named_run_keeps_a_period_whose_leaf_has_a_policy(one, spelling):
    """`serve` expires by name too."""
    one.table([-1, 0], rows=1)
    period(one, -5, "LIST (device_id)", {"acme": "FOR VALUES IN (1)", "rest": "DEFAULT"})
    one.sql(f"INSERT INTO events VALUES (1, '{month(-5)}')")
    leaf = {"table": f"{named(-5)}_acme", "retain": "forever", "database": one.dsn + spelling}
    one.policy({"database": one.dsn}, leaf)
    assert "kept by another policy" in one.run("run-now", "events", dsn="", code=1).out
    assert one.count() == 3


@pytest.mark.parametrize(("written", "others_keep"), [("acme.*", 3), ("*.t1*", 3), ("acme.t_1", 4), ("acne.*", 4)])
def test_nothing_expires_that_a_longer_policy_may_be_meant_for(one, written, others_keep):
    tenants(one)
    one.sql("CREATE SCHEMA acme", "ALTER TABLE t1 SET SCHEMA acme")
    one.policy({}, {"table": written, "retain": "forever"})
    for chosen in (["acme.t1"], []):
        assert "nothing expires" in one.run("run-now", "--yes", *chosen, code=1).out
    assert (one.count("t0"), one.count("acme.t1")) == (others_keep, 4)
    one.sql(f"INSERT INTO events VALUES (1, '{month(1)}')")


def test_nor_does_it_under_a_pattern(one):
    one.table(range(-3, 1), rows=1)
    one.policy({"table": "*"}, {"table": "evnets", "retain": "forever"})
    one.run("run-now", code=1)
    assert one.count() == 4


def test_a_policy_that_keeps_no_longer_stops_nothing(one):
    tenants(one)
    one.policy({}, {"table": "gone", "retain": "1 month"}, {"table": "*", "retain": "forever"}, {"table": "t0*"})
    one.run("run-now", "t0")
    assert one.count("t0") == 3


def test_a_tenant_that_is_rebuilt_under_another_name_keeps_its_rows(one):
    tenants(one)
    one.policy({}, {"table": "t1", "retain": "forever"})
    one.converge()
    one.sql("CREATE TABLE kept AS TABLE t1", "DROP TABLE t1")
    tenant(one, 7, months=range(-3, 1))
    one.sql("TRUNCATE t7", "INSERT INTO t7 SELECT 7, event_time, detail FROM kept")
    assert "finds no table" in one.run("run-now", "--yes", code=1).text
    assert one.count("t7") == one.count("kept") == 4


def test_of_two_patterns_on_a_root_the_longer_wins(one):
    tenants(one, "RANGE")
    one.policy({"table": "ev*", "retain": "forever"}, {"table": "*", "key": "epoch_seconds"})
    assert "keeps rows longest" in one.run("run-now").out
    assert one.count() == 8


@pytest.mark.parametrize("command", [("hold", "add"), ("pause",)])
def test_a_control_by_pattern_reaches_a_tenant_or_middle_table_and_is_no_finding(one, command):
    with_a_middle_table(one)
    one.policy()
    one.run(*command, "lo*", "--reason", "case")
    one.run("run-now")
    assert one.count() == 4
    assert "unmanaged" not in one.run("audit", code=None).text


def test_a_tenant_of_two_databases_is_not_held_in_only_one(one):
    with other_database(one) as two:
        tenants(one), tenants(two)
        override = {"database": two.dsn, "table": "t1", "retain": "9 years"}
        one.policy({"database": one.dsn}, {"database": two.dsn}, override)
        assert "several databases" in one.run("hold", "add", "t1", "--reason", "case", dsn="", code=2).err


def test_a_hold_on_the_root_follows_the_partition_of_a_tenant_to_another_parent(one):
    tenants(one)
    one.table([-1, 0], name="other", rows=1)
    one.policy({}, {"table": "other"})
    one.run("hold", "add", "events", "--reason", "case")
    old = named(-3, "t1")
    one.sql(
        f"ALTER TABLE t1 DETACH PARTITION {old}",
        f"ALTER TABLE other ATTACH PARTITION {old} FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')",
    )
    one.run("run-now", code=None)
    assert one.exists(old)


@pytest.mark.parametrize("leaves", [{"expire": "detach"}, {"grace": "30 days"}, {"retain": "1 year"}])
def test_a_pattern_does_not_take_a_detached_period_for_a_table(one, leaves):
    one.table([-1, 0], rows=1)
    period(one, -5, "RANGE (event_time)", {"a": f"FOR VALUES FROM ('{month(-5)}') TO ('{month(-4)}')"})
    one.insert(month(-5))
    one.sql(f"CREATE TABLE lifecycle_own ({COLUMNS}) PARTITION BY RANGE (event_time)")
    one.policy(leaves)
    one.run("run-now")
    one.sql("ALTER TABLE lifecycle_own SET SCHEMA lifecycle")
    if "retain" in leaves:
        one.sql(f"ALTER TABLE events DETACH PARTITION {named(-5)}")
    assert one.run("audit", "--format", "json", code=None).json["without_policy"] == []
    one.policy(leaves, {"table": "*.*"})
    one.run("run-now", named(-5), code=None), one.run("run-now", code=None)
    assert (one.count(named(-5)), len(one.bounds(named(-5))), one.bounds("lifecycle.lifecycle_own")) == (1, 1, {})


def test_old_rows_in_a_new_range_of_ids_are_a_finding(one):
    tenants(one, "RANGE", count=1)
    one.policy(IDS, {})
    one.converge()
    one.sql("INSERT INTO events VALUES (1, '2001-01-01')")
    assert "public.events_p1 is not partitioned" in attention(one)["over-age"]


def test_a_policy_of_time_beside_one_of_ids_must_fit_something(one):
    one.sql(f"CREATE TABLE events ({COLUMNS}) PARTITION BY RANGE (device_id)")
    one.policy(IDS, {})
    one.run("run-now", code=1)
    assert "fits neither" in attention(one)["unmanageable"] and one.partitions()


def test_the_root_s_policy_of_time_passes_through_a_table_with_one_of_ids(one):
    one.sql(
        f"CREATE TABLE events ({COLUMNS}) PARTITION BY HASH (device_id)",
        "CREATE TABLE mid PARTITION OF events FOR VALUES WITH (MODULUS 1, REMAINDER 0) PARTITION BY RANGE (device_id)",
    )
    tenant(one, 0, "RANGE", parent="mid")
    one.policy({}, IDS | {"table": "mid"})
    one.converge()
    assert one.count() == 3


@pytest.mark.parametrize("how", ["RANGE (event_time, device_id)", "LIST (device_id)", "HASH (device_id)"])
def test_a_tenant_that_the_policy_does_not_fit_is_unmanageable(one, how):
    tenants(one, count=1)
    one.sql(f"CREATE TABLE t7 PARTITION OF events FOR VALUES IN (7) PARTITION BY {how}")
    if how.startswith("RANGE"):
        one.sql(f"CREATE TABLE t7_a PARTITION OF t7 FOR VALUES FROM ('{month(-1)}', 0) TO ('{month()}', 0)")
    one.policy()
    assert "t7_a" not in one.run("run-now", code=1).text
    assert (list(attention(one)), one.count("t0")) == (["unmanageable"], 3)


@pytest.mark.parametrize(("policy", "hold"), [("low", ["events"]), ("events", ["low"])])
def test_a_hold_on_any_table_above_excuses_a_plain_tenant(one, policy, hold):
    with_a_middle_table(one)
    one.sql("CREATE TABLE flat PARTITION OF low FOR VALUES IN (2)", "INSERT INTO events VALUES (2, '2001-01-01')")
    one.policy(table=policy)
    one.run("run-now")
    assert "Delete them" in attention(one)["over-age"]
    one.run("hold", "add", *hold, "--reason", "case")
    assert verdicts(one) == {"met"}
