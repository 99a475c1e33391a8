"""Distributed tables on a coordinator with two workers and 32 shards, beside Citus's own functions."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.bench import (
    CATALOGS,
    HAS_CITUS,
    IN_MEMORY,
    PROGRAMS,
    Database,
    Timing,
    make_tables,
    median,
    report,
    report_worse,
)
from benchmarks.peers import Tool, citus_functions, lifecycle
from benchmarks.rows import fill
from benchmarks.stalls import behind_reader, worst_insert
from scheduler.demo.server import citus_node, join_cluster

_SEQUENTIAL = "SET citus.multi_shard_modify_mode = 'sequential'"


@contextmanager
def _cluster() -> Iterator[tuple[Database, str]]:
    nodes = [
        citus_node(PROGRAMS, IN_MEMORY, timezone="UTC", shared_buffers="512MB", autovacuum="off") for _ in range(3)
    ]
    try:
        join_cluster(nodes[0], nodes[1:], "postgres")
        with tempfile.TemporaryDirectory() as folder:
            yield Database(nodes[0], "postgres", Path(folder)), nodes[1].dsn()
    finally:
        for node in nodes:
            node.remove()


def _empty(db: Database) -> None:
    db.sql(_SEQUENTIAL, "DROP SCHEMA IF EXISTS lifecycle CASCADE", *(f"DROP TABLE IF EXISTS t{n}" for n in range(100)))


def _fresh(db: Database, tables: int, days: range, default: bool = False) -> None:
    _empty(db)
    _analyze_catalogs(db)  # So the catalogs are fresh: their statistics know nothing of the tables.
    make_tables(db, tables, days, default=default)
    db.sql(_SEQUENTIAL, *(f"SELECT create_distributed_table('t{n}', 'device_id')" for n in range(tables)))


def _analyze_catalogs(db: Database) -> None:
    """And vacuums them, since each round leaves dead rows for the next."""
    statement = f"VACUUM {db.analyzing_catalogs()}"
    assert db.sql(statement, f"SELECT bool_and(success) FROM run_command_on_workers('{statement}')")


def _split(db: Database) -> None:
    _fresh(db, 1, range(0))
    db.sql("CREATE TABLE t0_old PARTITION OF t0 FOR VALUES FROM (current_date - 11) TO (current_date + 1)")
    fill(db, 2_000_000, "current_date - 11", 11 * 86_400)
    db.policy(retain="forever")
    timings = []
    stall = worst_insert(db.dsn, lambda: timings.append(db.lifecycle("split", "t0", "--yes")))
    assert db.partitions() == 12 and db.sql("SELECT count(detail) FROM t0") == 2_000_000
    note = f"worst insert {stall.seconds * 1000:,.0f} ms, which the plan announces"
    report("distributed: `split` 2 million rows into 12 periods", timings[0], note=note)


def cluster() -> None:
    if not HAS_CITUS:
        print("| Citus is not installed | | | |")
        return
    with _cluster() as (db, worker):

        def compare(work: str, tables: int, days: range, ahead: int, keep: int, expected: int) -> None:
            def attempt(tool: Tool, state: str) -> Timing:
                _fresh(db, tables, days)
                if state == "analyzed":
                    _analyze_catalogs(db)
                timing = tool(db, tables, ahead, keep)()
                assert db.partitions() == tables * expected
                return timing

            ours = {state: median(partial(attempt, lifecycle, state)) for state in CATALOGS}
            theirs = {state: {"Citus's functions": median(partial(attempt, citus_functions, state))} for state in ours}
            report_worse(work, ours, theirs)

        compare("distributed: create 100 partitions", 5, range(1), 20, 9, 21)
        compare("distributed: drop 100 partitions", 5, range(-21, 2), 1, 1, 3)
        for how, default in (("auto", False), ("attach", False), ("attach", True)):
            _fresh(db, 1, range(-1, 1), default)
            db.policy(ahead="5 days", retain="1 day", create_with=how)
            report(
                f"distributed: worst insert during creation, `{how}`{', with a default' * default}",
                worst_insert(db.dsn, lambda: db.lifecycle("run-now")),
            )
        for place, dsn in (("the coordinator", db.dsn), ("a worker", worker)):
            _fresh(db, 1, range(-4, 5))
            report(
                f"distributed: worst insert during expiry, behind a 5 s reader on {place}",
                behind_reader(db, lifecycle(db, 1, 4, 1), dsn),
            )
            assert db.partitions() == 6
        _fresh(db, 1, range(-2, 5))
        fill(db, 5_000_000, "current_date - 2")
        report(
            "distributed: worst insert while 5 million rows are dropped", worst_insert(db.dsn, lifecycle(db, 1, 4, 1))
        )
        assert db.partitions() == 6
        _fresh(db, 1, range(-2, 5))
        fill(db, 1_000_000, "current_date - 2")
        db.policy(ahead="4 days", retain="9 days", columnar_after="1 day", max_pause="2 seconds")
        timings = []
        stall = worst_insert(db.dsn, lambda: timings.append(db.lifecycle("run-now")))
        before, after = (
            db.sql(f"SELECT bytes / 1048576 FROM lifecycle.history WHERE action = '{action}'")
            for action in ("columnar", "measure")
        )
        report(
            "distributed: compress a million rows",
            timings[0],
            note=f"worst insert {stall.seconds * 1000:.0f} ms; from {before} MB to {after} MB",
        )
        _split(db)
        _fresh(db, 100, range(-7, 5))
        ours, theirs = lifecycle(db, 100, 4, 7), citus_functions(db, 100, 4, 7)
        ours()
        report("distributed: idle run, 100 tables of 12", median(ours), {"Citus's functions": median(theirs)})
