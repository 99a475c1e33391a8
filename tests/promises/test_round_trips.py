"""An idle run makes as many round trips for many tables as for few."""

import pytest

from tests.model.relay import Point, Relay
from tests.world import month, named

COLUMNS = "id bigserial, device_id bigint NOT NULL DEFAULT 1, at timestamptz NOT NULL"
BY_IDS = {"table": "t*", "key": "id", "interval": "10 ids", "ahead": "10 ids"}


def _months(world, name):
    for offset in range(-2, 2):
        world.partition(named(offset, name), month(offset), month(offset + 1), name)


def tenant(world, n):
    world.sql(
        f"CREATE TABLE IF NOT EXISTS root (tenant int, {COLUMNS}) PARTITION BY LIST (tenant)",
        f"CREATE TABLE t{n} PARTITION OF root FOR VALUES IN ({n}) PARTITION BY RANGE (at)",
    )
    _months(world, f"t{n}")
    world.sql(f"INSERT INTO root (tenant, at) VALUES ({n}, '{month(-2)}'), ({n}, now())")


def time_table(world, n):
    world.sql(f"CREATE TABLE t{n} ({COLUMNS}) PARTITION BY RANGE (at)")
    _months(world, f"t{n}")
    world.distribute(f"t{n}")
    world.sql(f"INSERT INTO t{n} (at) VALUES ('{month(-2)}'), (now())")


def id_table(world, n):
    world.sql(f"CREATE TABLE t{n} ({COLUMNS}) PARTITION BY RANGE (id)")
    for start in range(0, 40, 10):
        world.partition(f"t{n}_p{start}", start, start + 10, f"t{n}")
    world.distribute(f"t{n}")
    world.sql(f"INSERT INTO t{n} (at) SELECT now() FROM generate_series(1, 25)")


KINDS = {
    "tenants": (tenant, {"table": "root"}),
    "ids": (id_table, BY_IDS | {"retain": "20 ids"}),
    "ids with time_column": (id_table, BY_IDS | {"retain": "30 days", "time_column": "at"}),
    "max_size": (time_table, {"table": "t*", "max_size": "1 GB", "min_retain": "1 month"}),
    "hooks and archive_retain": (
        time_table,
        {"table": "t*", "archive": "kept", "archive_retain": "1 year", "before_expire": "pg_catalog.pg_relation_size"},
    ),
}


def round_trips_when_idle(world):
    world.run("run-now")
    records = world.history(helpers=True)
    with Relay(world, Point("request", 0)) as relay:
        world.run("run-now", dsn=relay.dsn)
    assert world.history(helpers=True) == records
    return relay.seen


def compare(world, kind, many):
    make, policy = KINDS[kind]
    world.policy(**policy)
    counts = []
    for numbers in (range(2), range(2, many)):
        for n in numbers:
            make(world, n)
        with world.unwatched():  # Hashing every table around each run would take most of the test's time.
            counts.append(round_trips_when_idle(world))
    assert len(world.run("status", "--format", "json").json) == many
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("kind", KINDS)
def test_more_tables_take_no_more_round_trips(one, kind):
    compare(one, kind, many=105)  # One statement asks about 100 tables at most.


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "tenants"])
def test_nor_do_more_distributed_tables(citus, kind):
    compare(citus, kind, many=5)
