"""Where two policies reach the same rows, the one that keeps them wins. And what is said of plain tenants."""

import pytest

from tests.actions import test_ids as ids
from tests.actions.copying import SPLIT
from tests.actions.test_nesting import period, tenant, tenants
from tests.promises.support import PATIENT, attention, interrupt_detach, verdicts
from tests.world import month, named


def old_period(one):
    one.table([-1, 0], rows=1)
    period(one, -5, "RANGE (event_time)", {"a": f"FOR VALUES FROM ('{month(-5)}') TO ('{month(-4)}')"})
    one.insert(month(-5))


def flat(one):
    one.sql("CREATE TABLE flat PARTITION OF events FOR VALUES IN (2)")


def test_a_period_in_grace_that_gets_its_own_policy_is_kept(one):
    old_period(one)
    one.policy(grace="1 hour")
    one.run("run-now", code=None)
    one.policy({"grace": "1 hour"}, {"table": named(-5), "retain": "forever", "create": False})
    one.run("run-now", code=None)
    one.sql("UPDATE lifecycle.partitions SET since = since - interval '2 hours'")
    one.run("run-now", code=None), one.run("run-now", "events", code=None)
    assert one.exists(named(-5))


def test_a_renamed_period_with_its_own_policy_is_kept(one):
    old_period(one)
    one.policy({}, {"table": named(-5), "retain": "forever", "create": False})
    one.run("run-now", code=None)
    assert one.count() == 3
    one.sql(f"ALTER TABLE {named(-5)} RENAME TO lawsuit")
    for tables in ([], [], ["events"]):
        one.run("run-now", *tables, "--yes", code=None)
    assert one.count() == 3


def test_a_renamed_tenant_with_its_own_policy_is_kept(one):
    tenants(one)
    one.policy({}, {"table": "t1", "retain": "7 years"})
    one.converge()
    one.sql("ALTER TABLE t1 RENAME TO acme")
    one.run("run-now", "--yes", code=None), one.run("run-now", code=None)
    assert one.count("acme") == 4


@pytest.mark.parametrize("written", ["t_1", "t1*"])
def test_seven_years_with_a_size_limit_is_longer_than_two_months(one, written):
    tenants(one)
    one.policy({}, {"table": written, "retain": "7 years", "max_size": "500 GB", "min_retain": "30 days"})
    one.run("run-now", code=None)
    assert one.count("t1") == 4


def test_of_two_patterns_neither_loses_what_it_keeps(one):
    one.table(range(-3, 1), rows=1)
    one.policy({"table": "*"}, {"table": "ev*", "retain": "7 years", "max_size": "500 GB", "min_retain": "30 days"})
    one.run("run-now", code=None)
    assert one.count() == 4


def test_a_hold_on_other_ids_excuses_no_row_of_a_plain_tenant(one):
    tenants(one, count=0)
    tenant(one, 0, months=[0])
    flat(one)
    one.sql("INSERT INTO events VALUES (2, '2001-01-01')")
    one.policy(max_age="4 months")
    one.run("run-now")
    assert "over-age" in attention(one)
    one.run("hold", "add", "events", "--from-id", "900", "--to-id", "901", "--reason", "case")
    assert verdicts(one) != {"met"}


def test_a_plain_tenant_over_max_size_is_not_met(one):
    tenants(one, count=1)
    flat(one)
    one.sql("INSERT INTO events SELECT 2, now(), to_jsonb(repeat('x', 1000)) FROM generate_series(1, 5000)")
    one.policy(retain="12 months", max_size="1 MB", min_retain="1 month")
    one.run("run-now", code=None)
    assert verdicts(one) != {"met"}


def test_fresh_rows_of_a_plain_tenant_are_not_to_be_deleted(one):
    tenants(one, count=1)
    flat(one)
    one.sql("INSERT INTO events VALUES (2, now())")
    one.policy({}, {"table": "t0", "retain": "7 years"})
    one.run("run-now", code=None)
    assert "Delete them" not in one.run("status", code=None).text


def plain_tenant_of_ids(one):
    one.sql(
        "CREATE TABLE events (id bigserial, device_id bigint) PARTITION BY LIST (device_id)",
        "CREATE TABLE t0 PARTITION OF events FOR VALUES IN (0) PARTITION BY RANGE (id)",
    )
    flat(one)
    one.sql("INSERT INTO events (device_id) VALUES (2)")
    ids.policy(one)


def test_fresh_ids_of_a_plain_tenant_are_not_to_be_deleted(one):
    plain_tenant_of_ids(one)
    one.run("run-now", code=None)
    assert "Delete them" not in one.run("status", code=None).text


def test_a_plain_tenant_with_its_own_policy_is_not_to_be_deleted(one):
    tenants(one, count=1)
    flat(one)
    one.sql(f"INSERT INTO events VALUES (2, '{month(-12)}')")
    one.policy({}, {"table": "flat", "retain": "7 years"})
    one.run("run-now", code=None)
    assert "Delete them" not in one.run("status", code=None).text


def test_a_plain_range_of_ids_is_under_the_policy_of_time_too(one):
    ids.table(one, 0, partitions=1)
    one.sql("CREATE TABLE r1 PARTITION OF events FOR VALUES FROM (1000) TO (9000) PARTITION BY RANGE (at)")
    one.partition("r1_now", month(), month(1), "r1")
    one.sql("INSERT INTO events (at) SELECT now() FROM generate_series(1, 5000)")
    one.policy({"key": "id", "interval": "1000 ids", "ahead": "2000 ids", "retain": "3000 ids"}, {"retain": "7 years"})
    one.run("run-now", code=None)
    assert one.count() == 5000


def test_a_pending_period_with_its_own_policy_is_kept(one):
    old_period(one)
    one.policy(PATIENT, {"table": named(-5), "retain": "forever", "create": False})
    one.run("run-now", code=1)
    interrupt_detach(one, named(-5))
    one.run("run-now", code=None)
    assert one.exists(named(-5))


def test_a_partition_with_its_own_policy_is_not_split(one):
    one.table(range(-2, 1), rows=5)
    one.partition("events_legal", month(-8), month(-6))
    one.insert(month(-8), 5), one.insert(month(-7), 5)
    one.policy({}, {"table": "events_legal", "retain": "forever"}, **PATIENT)
    assert "kept by another policy" in one.run("run-now", code=None).text
    one.run(*SPLIT, code=None)
    one.run("run-now", code=None)
    assert one.count() == 25


@pytest.mark.parametrize("yes", [[], ["--yes"]], ids=["unattended", "yes"])
@pytest.mark.parametrize("how", ["renamed", "rebuilt"])
def test_a_view_under_a_tenant_s_old_name_is_no_table(one, how, yes):
    tenants(one)
    one.policy({}, {"table": "t1", "retain": "forever"})
    one.converge()
    if how == "renamed":
        one.sql("ALTER TABLE t1 RENAME TO t7")
    else:
        one.sql("CREATE TABLE kept AS TABLE t1", "DROP TABLE t1")
        tenant(one, 7, months=range(-3, 1))
        one.sql("TRUNCATE t7", "INSERT INTO t7 SELECT 7, event_time, detail FROM kept")
    one.sql("CREATE VIEW t1 AS TABLE t7")
    one.run("run-now", *yes, code=None)
    assert one.count("t7") == 4


@pytest.mark.parametrize("then", ["SELECT", "CREATE VIEW {} AS SELECT", "CREATE TABLE {} ()", "a second policy"])
def test_a_renamed_plain_period_with_its_own_policy_is_kept(one, then):
    one.table([-5, -2, -1, 0], rows=5)
    one.policy({}, {"table": named(-5), "retain": "forever"})
    assert "kept by another policy" in one.run("run-now", code=1).text
    one.sql(f"ALTER TABLE {named(-5)} RENAME TO lawsuit")
    if then == "a second policy":
        one.policy({}, *({"table": name, "retain": "forever"} for name in (named(-5), "lawsuit")))
    else:
        one.sql(then.format(named(-5)))
    for tables in ([], ["events"], []):
        one.run("run-now", *tables, "--yes", code=1)
    assert one.count() == 20


@pytest.mark.parametrize("by_ids", [False, True])
def test_a_narrow_hold_does_not_excuse_a_plain_tenant_whose_rows_cannot_be_dated(one, by_ids):
    plain_tenant_of_ids(one)
    one.run("run-now")
    one.run("hold", "add", "events", *(("--from-id", 900) if by_ids else ("--to", "2001-01-01")), "--reason", "case")
    assert verdicts(one) == {"could not tell"}
    one.run("hold", "add", "events", *(("--to-id", 2) if by_ids else ()), "--reason", "case")
    assert verdicts(one) == {"met"}
