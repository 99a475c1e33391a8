"""Work on one table reads nothing of the others' partitions, whatever the statistics say.

The server counts the rows that are read from each table and index of the catalog and the ledger.
"""

import pytest

from tests.world import eventually, lifecycle, month, named

TABLES, EACH = 6, 100
SOURCES = """
    SELECT oid, oid::regclass::text FROM pg_class
    WHERE relnamespace::regnamespace::text IN ('pg_catalog', 'lifecycle') AND relkind IN ('r', 'i')"""


def _others(world):
    """Another policy file manages them, so the ledger lists their partitions too."""
    for n in range(TABLES):
        world.sql(f"CREATE TABLE other{n} (at date NOT NULL CHECK (at > '2000-01-01')) PARTITION BY RANGE (at)")
    file = world.folder / "others.yaml"
    file.write_text(f"policies: [{{table: 'other*', interval: 1 day, ahead: {EACH} days, retain: forever}}]")
    lifecycle("run-now", "--config", file, "--dsn", world.dsn)


def _life(world, name):
    """Gives each command as it is to be run."""
    world.sql(f"CREATE TABLE {name}_devices (id bigint PRIMARY KEY)")
    world.sql(f"INSERT INTO {name}_devices SELECT generate_series(0, 50)")
    world.table(range(-4, 0), name, rows=5, default=True)
    world.partition(f"{name}_old", month(-7), month(-4), name)
    world.insert(month(-6), 5, name)
    world.insert(month(), 5, name)
    world.sql(f"ALTER TABLE {name} ADD FOREIGN KEY (device_id) REFERENCES {name}_devices")
    hooks = {"before_expire": "pg_catalog.pg_relation_size", "after_create": "pg_catalog.pg_relation_size"}
    world.policy(table=name, retain="1 year", max_pause="5 seconds", **hooks)
    yield ("plan",)
    yield ("run-now",)
    yield "split", name, "--yes"
    yield "hold", "add", name, "--from", f"{month(-1):%F}", "--reason", "a case"
    world.policy(table=name, retain="3 months", archive="kept", archive_retain="1 year", max_pause="5 seconds", **hooks)
    yield "run-now", "--yes"
    yield "restore", name, named(-4, name), "--yes"
    yield "status", name
    yield "partitions", name
    yield "audit", name
    yield "history", name
    world.sql(f"CREATE TABLE {name}_plain AS TABLE {name}")
    world.policy(table=f"{name}_plain", retain="1 year", max_pause="5 seconds")
    yield "convert", f"{name}_plain", "--by", "event_time", "--yes"


def _reads(world, name):
    """Of each command of one table's life, by what was read."""

    def so_far():
        eventually(lambda: not world.lifecycle_connections())
        world.sql("SELECT pg_stat_force_next_flush()")
        counts = world.sql(f"SELECT oid, pg_stat_get_tuples_returned(oid) FROM unnest(ARRAY{[*sources]}::oid[]) oid")
        return {sources[oid]: rows for oid, rows in counts}

    found = {}
    for number, command in enumerate(_life(world, name)):
        sources = dict(world.sql(SOURCES))
        before = so_far()
        lifecycle(*command, env=world.environment())
        found |= {(number, command[0], source): rows - before[source] for source, rows in so_far().items()}
    return found


def _analyze(world):
    world.admin("ANALYZE")
    world.admin("SELECT")  # The next connection would read the catalog anew.


@pytest.mark.parametrize("stale", [False, True], ids=["never analyzed", "analyzed before the others came"])
def test_no_read_grows_with_unrelated_partitions(one, stale):
    def grown(name):
        reads = _reads(one, name)
        return {key: rows for key, rows in reads.items() if rows - alone.get(key, 0) > 0.8 * TABLES * EACH}

    if one.version < 15:
        pytest.skip("PostgreSQL 14 reports its counters with a delay")
    alone = _reads(one, "first")
    if stale:
        _analyze(one)
    _others(one)
    assert grown("second") == {}
    if not stale:
        _analyze(one)
        assert grown("third") == {}
