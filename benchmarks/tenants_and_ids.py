"""Idle runs on many tenants and on many tables of ids, before and after the catalogs are analyzed."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from benchmarks import peers
from benchmarks.bench import CATALOGS, HAS_PARTMAN, Bench, Database, Timing, bench, median, report_worse

TABLES = int(os.environ.get("BENCH_TABLES", 1000))
PARTITIONS = 12
_SETTINGS = {"max_locks_per_transaction": "1024"}  # `run_maintenance()` locks every partition in one transaction.
_PARTMAN_CALLS = {
    "pg_partman's function": "SELECT partman.run_maintenance(p_analyze => false, p_jobmon => false)",
    "its procedure": "CALL partman.run_maintenance_proc(p_analyze => false, p_jobmon => false)",
}


def _make_tenants(db: Database) -> None:
    db.sql(
        """CREATE TABLE root (tenant int NOT NULL, device_id bigint NOT NULL, at timestamptz NOT NULL, detail jsonb)
           PARTITION BY LIST (tenant)""",
        "CREATE INDEX ON root (device_id, at)",
        *(
            f"""CREATE TABLE t{n} PARTITION OF root FOR VALUES IN ({n}) PARTITION BY RANGE (at);
                DO $$ BEGIN FOR d IN -7..4 LOOP
                EXECUTE format('CREATE TABLE %I PARTITION OF t{n} FOR VALUES FROM (%L) TO (%L)',
                               't{n}_p' || to_char(current_date + d, 'YYYY_MM_DD'), current_date + d,
                               current_date + d + 1);
                END LOOP; END $$"""
            for n in range(TABLES)
        ),
    )


def _make_id_tables(db: Database) -> None:
    """Each has given out 750 ids, at a partition of 100 a day."""
    db.sql(
        *(
            f"""CREATE TABLE t{n} (id bigserial PRIMARY KEY, at timestamptz NOT NULL) PARTITION BY RANGE (id);
                DO $$ BEGIN FOR id IN 0..1100 BY 100 LOOP
                EXECUTE format('CREATE TABLE %I PARTITION OF t{n} FOR VALUES FROM (%s) TO (%s)',
                               't{n}_p' || id, id, id + 100);
                END LOOP; END $$;
                INSERT INTO t{n} (at) SELECT now() - (750 - n) * interval '0.01 day' FROM generate_series(1, 750) n"""
            for n in range(TABLES)
        )
    )


@contextmanager
def _copy(host: Bench, template: Database) -> Iterator[Database]:
    with host.database(template) as db:
        db.sql(*(f"ANALYZE t{n}" for n in range(TABLES)))  # A run that finds no statistics on a parent is not idle.
        yield db
        assert db.partitions() == TABLES * PARTITIONS, "the runs were not idle"


def _each_state(db: Database) -> Iterator[str]:
    for state in CATALOGS:
        db.with_catalogs(state)
        yield state


def _time_partman(
    host: Bench, template: Database, set_up: Callable[[Database], peers.Run]
) -> dict[str, dict[str, Timing]]:
    if not HAS_PARTMAN:
        return {}
    with _copy(host, template) as db:
        set_up(db)()  # An idle run is never the first.
        return {
            state: {name: median(lambda call=call: db.psql(call)) for name, call in _PARTMAN_CALLS.items()}
            for state in _each_state(db)
        }


def _time_ours(host: Bench, template: Database, **policy: str) -> dict[str, Timing]:
    with _copy(host, template) as db:
        db.policy(**policy)
        db.lifecycle("run-now")
        assert db.sql("SELECT count(*) FROM lifecycle.tables") >= TABLES
        records = db.sql("SELECT count(*) FROM lifecycle.history")
        timings = {state: median(lambda: db.lifecycle("run-now"), 5) for state in _each_state(db)}
        assert db.sql("SELECT count(*) FROM lifecycle.history") == records, "the runs were not idle"
        return timings


def _report(work: str, ours: dict[str, Timing], theirs: dict[str, dict[str, Timing]], note: str = "") -> None:
    report_worse(f"idle run, {TABLES:,} {work}", ours, theirs, note if theirs else "")


def idle_tenants() -> None:
    with bench(in_memory=True, **_SETTINGS) as host, host.database() as template:
        _make_tenants(template)
        theirs = _time_partman(host, template, lambda db: peers.pg_partman(db, TABLES, 3, 7))
        ours = _time_ours(host, template, table="root", ahead="4 days", retain="7 days")
        _report("tenants of 12", ours, theirs)


def idle_ids() -> None:
    ids = {"key": "id", "interval": "100 ids", "ahead": "400 ids"}
    with bench(in_memory=True, **_SETTINGS) as host, host.database() as template:
        _make_id_tables(template)
        theirs = _time_partman(host, template, lambda db: peers.pg_partman_on_ids(db, TABLES, 100, 4, 700))
        _report("id tables of 12", _time_ours(host, template, **ids, retain="700 ids"), theirs)
        ours = _time_ours(host, template, **ids, retain="7 days", time_column="at")
        _report("id tables of 12 with `time_column`", ours, theirs, "pg_partman retains by ids")
