"""What the newest partitions have must not leave a new one turning rows away, or keep it from being made."""

from datetime import timedelta

import psycopg
import pytest

from tests.actions.test_nesting import layout, period
from tests.actions.test_siblings import NOTING, on_each
from tests.servers import OWNER
from tests.world import COLUMNS, month, named, names

TENANTS = {"a": "FOR VALUES IN (1)", "b": "FOR VALUES IN (2)"}


def insert(world, device, offset):
    world.sql(f"INSERT INTO events VALUES ({device}, '{month(offset)}')")


def rejects_a_duplicate(world, device, offset):
    insert(world, device, offset)
    with pytest.raises(psycopg.errors.UniqueViolation):
        insert(world, device, offset)


@pytest.mark.parametrize(
    ("key", "bound", "months"),
    [
        ("LIST (event_time)", lambda n: f"IN ('{month(n)}', '{month(n) + timedelta(1)}')", [0]),
        ("RANGE (device_id)", lambda n: f"FROM ({n - 1}) TO ({n})", [-1, 0]),
        ("RANGE (device_id)", lambda n: f"FROM ({n - 1}) TO ({n})", [0]),
        ("RANGE (device_id, event_time)", lambda n: f"FROM (1, '{month(n)}') TO (1, '{month(n + 1)}')", [-1, 0]),
        ("LIST (device_id)", lambda n: "IN (2027)", [-1, 0]),
    ],
)
def test_bounds_that_move_with_the_period_are_not_copied(one, key, bound, months):
    one.table()
    for n in months:
        period(one, n, key, {"a": f"FOR VALUES {bound(n)}"})
        one.sql(f"CREATE UNIQUE INDEX ON {named(n)}_a (detail)")
    one.policy()
    assert "new ones are plain tables" in one.run("run-now").out
    one.sql(f"INSERT INTO events VALUES (1, '{month(1)}', '1'), (2, '{month(1)}', '1')")


def test_creation_waits_for_a_locked_newest_partition(one):
    one.table()
    period(one, 0, "LIST (device_id)", {"a": TENANTS["a"]}), period(one, 1, "LIST (device_id)", TENANTS)
    one.policy(ahead="2 months", retry_for="1 ms")
    with one.holding(f"LOCK {named(1)}"):
        out = one.run("run-now", code=None).text
    assert [record["action"] for record in one.history(outcome="postponed")] == ["create"], out
    one.run("run-now")
    assert layout(one, 2) == layout(one, 1)


def test_inserts_do_not_wait_for_a_locked_newest_partition(one):
    one.table()
    period(one, -2, "LIST (device_id)", {"a": TENANTS["a"]}), period(one, -1, "LIST (device_id)", TENANTS)
    one.policy(ahead="1 minute", retain="forever")
    with one.holding(f"LOCK {named(-1)}"):
        assert f"without the layout and rules of {named(-1)}" in one.run("run-now", code=1).out
    insert(one, 2, 0)


def test_constraints_of_one_period_are_not_carried_on(one):
    one.table([0], name="orders")
    one.table([-2, -1, 0], columns=f"{COLUMNS}, year int DEFAULT 1, quarter text DEFAULT 'next'")
    one.sql(
        f"ALTER TABLE {named(0, 'orders')} ADD PRIMARY KEY (device_id)", f"ALTER TABLE {named(0, 'orders')} RENAME TO o"
    )
    checks = (
        f"year = {month().year}",
        "quarter = 'one'",
        f"'{month(1)}' > event_time",
        f"NOT event_time >= '{month(1)}'",
    )
    on_each(
        one,
        "ALTER TABLE {0} ADD FOREIGN KEY (device_id) REFERENCES o, ADD CHECK (jsonb_typeof(detail) = 'object')",
        *(f"ALTER TABLE {{0}} ADD CHECK ({check})" for check in checks),
    )
    one.policy()
    assert "may fit only those that have it" in one.run("run-now").out
    insert(one, 7, 1)
    with pytest.raises(psycopg.errors.CheckViolation):
        one.sql("UPDATE events SET detail = '1'")


@pytest.mark.parametrize("indexed", [(-2, -1, 0), (0,)])
def test_a_replica_identity_on_an_index_of_their_own(world, indexed):
    world.table([-2, -1, 0])
    statements = "CREATE UNIQUE INDEX {0}_u ON {0} (device_id)", "ALTER TABLE {0} REPLICA IDENTITY USING INDEX {0}_u"
    on_each(world, *statements, months=indexed)
    world.policy(max_pause="5 seconds")
    world.run("run-now")
    identity = world.value(f"SELECT relreplident FROM pg_class WHERE oid = '{named(1)}'::regclass")
    assert identity == ("i" if len(indexed) == 3 else "f")


def test_each_level_keeps_its_own_key_and_replica_identity(plain):
    plain.table(default=True)
    plain.sql("CREATE TABLE devices (id bigint PRIMARY KEY)", "INSERT INTO devices VALUES (1), (2)", NOTING)
    for n in (-1, 0):
        period(plain, n, "LIST (device_id)", {"a": TENANTS["a"]})
    on_each(
        plain,
        "ALTER TABLE {0} ADD PRIMARY KEY (device_id), ADD FOREIGN KEY (device_id) REFERENCES devices",
        "ALTER TABLE {0} ADD CHECK (device_id < 9), ALTER detail SET NOT NULL",
        "CREATE TRIGGER stamp BEFORE INSERT ON {0} FOR EACH ROW EXECUTE FUNCTION stamp('x')",
        "ALTER TABLE {0}_a REPLICA IDENTITY FULL",
        months=(-1, 0),
    )
    plain.sql(f"INSERT INTO events VALUES (1, '{month(1)}', '1')")
    plain.policy(ahead="2 months", max_pause="5 seconds")
    plain.converge()
    plain.sql(f"CREATE TABLE later PARTITION OF {named(2)} {TENANTS['b']}")
    rejects_a_duplicate(plain, 2, 2)
    assert plain.value(f"SELECT relreplident FROM pg_class WHERE oid = '{named(2)}_a'::regclass") == "f"
    keys = f"pg_constraint WHERE contype = 'f' AND conrelid IN ('later'::regclass, '{named(1)}_a'::regclass)"
    assert plain.count(keys) == 2


@pytest.mark.parametrize("granted", ["", "GRANT USAGE ON SCHEMA audit TO PUBLIC"])
def test_what_the_role_may_not_use_is_left_out_and_needs_attention(one, granted):
    one.table([-1, 0])
    on_each(one, "ALTER TABLE {0} ADD PRIMARY KEY (device_id)", months=[-1, 0])
    one.admin(
        "CREATE SCHEMA audit",
        "CREATE TABLE audit.people (id bigint PRIMARY KEY)",
        "CREATE FUNCTION audit.note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'",
        *([granted, "REVOKE EXECUTE ON FUNCTION audit.note FROM PUBLIC"] if granted else []),
    )
    for name in names([-1, 0]):
        one.admin(
            f"CREATE TRIGGER noted AFTER INSERT ON {name} FOR EACH ROW EXECUTE FUNCTION audit.note()",
            f"ALTER TABLE {name} ADD FOREIGN KEY (device_id) REFERENCES audit.people",
        )
    one.policy()
    assert f"{OWNER} lacks" in one.run("run-now", code=1).out
    rejects_a_duplicate(one, 1, 1)


def test_a_partition_that_inserts_need_is_made_without_what_is_refused_and_says_so(one):
    one.table([-2, -1])
    on_each(one, "CREATE INDEX ON {0} (detail)", months=[-2, -1])
    one.admin(
        "CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no new indexes'; END$$",
        "CREATE EVENT TRIGGER refuse ON ddl_command_start WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION refuse()",
        "ALTER EVENT TRIGGER refuse DISABLE",
    )
    one.policy(create=False)
    one.run("run-now", code=None)  # This makes the ledger, which has indexes too.
    one.admin("ALTER EVENT TRIGGER refuse ENABLE")
    one.policy(ahead="2 months")
    out = one.run("run-now", code=1).out
    assert "without the keys, checks, indexes and triggers" in out and "no new indexes" in out
    assert "without the keys" in one.run("status", code=1).out and "without" in one.history("create")[0]["reason"]
    assert one.exists(named(0)) and not one.exists(named(2))


def test_a_partition_that_inserts_need_is_made_without_foreign_keys_that_take_too_long(one):
    one.table([-1])
    one.sql("CREATE TABLE devices (id bigint PRIMARY KEY)")
    on_each(
        one, "ALTER TABLE {0} ADD PRIMARY KEY (device_id), ADD FOREIGN KEY (device_id) REFERENCES devices", months=[-1]
    )
    one.admin(
        """CREATE FUNCTION dawdle() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN PERFORM pg_sleep(9)
           WHERE (SELECT count(*) FROM pg_constraint WHERE confrelid = 'public.devices'::regclass) > 1; END$$""",
        "CREATE EVENT TRIGGER dawdle ON ddl_command_end EXECUTE FUNCTION dawdle()",
    )
    one.policy(ahead="1 minute")
    assert "without the foreign keys" in one.run("run-now", code=1).out
    rejects_a_duplicate(one, 1, 0)


def test_what_is_being_built_online_is_not_made_twice(plain):
    plain.table([-2, -1, 0])
    for table in ("ONLY events", *names([-2, -1, 0])):
        plain.sql(f"ALTER TABLE {table} ADD PRIMARY KEY (device_id, event_time)", f"CREATE INDEX ON {table} (detail)")
    plain.policy()
    plain.run("run-now")
    assert plain.count(f"pg_indexes WHERE tablename = '{named(1)}'") == 2


def test_names_that_are_long_or_begin_like_ours(one):
    table = "lifecycle_subscription_billing_event_history_log"
    one.excuse("leftovers")  # It goes by how a name begins.
    one.table(name=table)
    one.sql(NOTING)
    for n in (-1, 0):
        name = f"lifecycle_{n + 1}"
        one.partition(name, month(n), month(n + 1), table)
        one.sql(f"ALTER TABLE {name} ADD PRIMARY KEY (device_id)")
        for event in ("insert", "update"):
            one.sql(f"CREATE TRIGGER {name}_before_{event} BEFORE {event} ON {name} EXECUTE FUNCTION stamp('x')")
    one.policy(table=table)
    one.run("run-now")
    new = f"'{named(1, table)}'::regclass"
    assert (one.count(f"pg_trigger WHERE tgrelid = {new}"), one.count(f"pg_index WHERE indrelid = {new}")) == (2, 1)


def test_a_key_that_holds_only_within_each_hash_partition_is_named(one):
    one.table([0], columns=f"{COLUMNS}, id int")
    on_each(one, "ALTER TABLE {0} ADD PRIMARY KEY (id)", months=[0])
    one.policy(subpartition={"hash": "device_id", "count": 2})
    assert "PRIMARY KEY (id) holds only within each hash partition" in one.run("run-now").out


def test_a_restored_partition_is_no_sibling(one):
    one.table([-3, 0], rows=1)
    on_each(one, "ALTER TABLE {0} ADD PRIMARY KEY (device_id)", months=[-3, 0])
    one.policy(archive="store", create=False)
    one.run("run-now", "--yes", code=None), one.run("restore", "events", named(-3), code=None)
    assert one.exists(named(-3))
    one.policy(archive="store")
    one.run("run-now")
    rejects_a_duplicate(one, 1, 1)


@pytest.mark.parametrize("rule", ["ALTER detail SET NOT NULL", "ADD CHECK (device_id > 1)"])
def test_a_row_that_breaks_the_siblings_rule_moves_and_can_be_updated(world, rule):
    world.table([-1, 0], default=True)
    on_each(world, f"ALTER TABLE {{0}} {rule}", "ALTER TABLE {0} ADD PRIMARY KEY (device_id)", months=[-1, 0])
    insert(world, 1, 1)
    world.policy(max_pause="5 seconds")
    assert "without the checks and NOT NULL" in world.run("run-now", code=1).out
    world.sql(f"UPDATE {named(1)} SET event_time = '{month(1) + timedelta(hours=1)}'")
    rejects_a_duplicate(world, 2, 1)


def test_a_role_that_may_not_become_the_owner_is_told_what_to_grant(one):
    if one.version < 16:
        pytest.skip("SET FALSE came with PostgreSQL 16")
    one.table([0])
    dsn = one.role("helper")
    one.admin(f"GRANT {OWNER} TO helper WITH INHERIT TRUE, SET FALSE")
    try:
        one.policy()
        assert "WITH SET TRUE" in one.run("run-now", dsn=dsn, code=1).out
    finally:
        one.admin(f"REVOKE {OWNER} FROM helper")


def test_row_security_closes_every_level_to_direct_readers(one):
    one.table()
    period(one, 0, "LIST (device_id)", {"a": "DEFAULT"})
    one.sql("ALTER TABLE events ENABLE ROW LEVEL SECURITY", "CREATE POLICY everyone ON events USING (true)")
    one.policy()
    one.run("run-now")
    insert(one, 1, 1)
    dsn, tables = one.role("reader"), ("events", named(1), f"{named(1)}_a")
    one.sql(f"GRANT SELECT ON {', '.join(tables)} TO reader")
    with one.connect(dsn) as reader:
        assert [reader.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables] == [1, 0, 0]
