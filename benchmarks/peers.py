"""Each tool, set up for the same policy: daily partitions, `ahead` days to come and `keep` days gone by."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

from benchmarks.bench import CITUS_SETTINGS, HAS_CITUS, HAS_PARTMAN, HAS_PARTSMITH, Bench, Database, Timing, bench

Run = Callable[[], Timing]
Tool = Callable[[Database, int, int, int], Run]


def lifecycle(db: Database, tables: int, ahead: int, keep: int) -> Run:
    db.policy(ahead=f"{ahead} days", retain=f"{keep} days")
    return lambda: db.lifecycle("run-now")


def pg_partman(db: Database, tables: int, ahead: int, keep: int) -> Run:
    """Version 4, with its quickest honest settings: no ANALYZE, no job monitor, and a commit after each table."""
    db.sql("CREATE SCHEMA partman", "CREATE EXTENSION pg_partman SCHEMA partman")
    rows = f"""SELECT 'public.t' || n, 'at', 'native', '1 day', {ahead}, '{keep} days', false, true,
        'YYYY_MM_DD', false,
               'partman.template' FROM generate_series(0, {tables - 1}) n"""
    db.sql(
        "CREATE TABLE partman.template (device_id bigint NOT NULL, at timestamptz NOT NULL, detail jsonb)",
        f"""INSERT INTO partman.part_config (parent_table, control, partition_type, partition_interval,
            premake, retention,
            retention_keep_table, infinite_time_partitions, datetime_string, jobmon, template_table) {rows}""",
    )
    return lambda: db.psql("CALL partman.run_maintenance_proc(p_analyze => false, p_jobmon => false)")


def pg_partman_on_ids(db: Database, tables: int, width: int, ahead: int, keep: int) -> Run:
    """`ahead` counts partitions of `width` ids, and `keep` counts ids."""
    db.sql(
        "CREATE SCHEMA partman",
        "CREATE EXTENSION pg_partman SCHEMA partman",
        f"""INSERT INTO partman.part_config (parent_table, control, partition_type, partition_interval,
                premake, retention, retention_keep_table, jobmon)
            SELECT 'public.t' || n, 'id', 'native', '{width}', {ahead}, '{keep}', false, false
            FROM generate_series(0, {tables - 1}) n""",
    )
    return lambda: db.psql("CALL partman.run_maintenance_proc(p_analyze => false, p_jobmon => false)")


def pg_partsmith(db: Database, tables: int, ahead: int, keep: int) -> Run:
    return lambda: db.partsmith("apply", tables, ahead + 1, keep + 1)


def citus_functions(db: Database, tables: int, ahead: int, keep: int) -> Run:
    db.sql("CREATE EXTENSION IF NOT EXISTS citus")
    calls = [
        f"SELECT create_time_partitions('t{n}', '1 day', now() + '{ahead} days', current_date);"
        f"CALL drop_old_time_partitions('t{n}', now() - interval '{keep} days')"
        for n in range(tables)
    ]
    return lambda: db.psql(*calls)


def contenders(stack: ExitStack, **settings: str) -> Iterator[tuple[str, Tool, Bench]]:
    """lifecycle first. Citus has a server of its own, so that loading it slows no one else."""
    plain = stack.enter_context(bench(True, **settings))
    yield "lifecycle", lifecycle, plain
    if HAS_PARTMAN:
        yield "pg_partman", pg_partman, plain
    if HAS_PARTSMITH:
        yield "pg-partsmith", pg_partsmith, plain
    if HAS_CITUS:
        yield "Citus's functions", citus_functions, stack.enter_context(bench(True, **CITUS_SETTINGS, **settings))
