"""Work that depends on the number of rows, with the data directory on disk."""

from benchmarks.bench import (
    HAS_PARTMAN,
    HAS_PARTSMITH,
    ROUNDS,
    Database,
    Timing,
    bench,
    make_tables,
    median,
    report,
)
from benchmarks.peers import pg_partman
from benchmarks.stalls import worst_insert


def fill(db: Database, rows: int, start: str, seconds: int = 80_000) -> None:
    db.sql(
        f"""INSERT INTO t0 (device_id, at, detail)
            SELECT n % 1000, {start} + n * interval '{seconds / rows} s',
                   jsonb_build_object('temperature', round((random() * 40)::numeric, 2), 'battery', n % 100,
                       'status', 'ok')
            FROM generate_series(0, {rows - 1}) n""",
        "VACUUM ANALYZE t0",
    )


def rescue() -> None:
    rows = 2_000_000
    with bench(in_memory=False) as host, host.database() as template:
        make_tables(template, 1, range(5), default=True)
        fill(template, rows, "current_date - 1")
        stalls = []

        def ours(db: Database) -> Timing:
            db.policy(ahead="4 days", retain="30 days")
            timings = []
            stalls.append(worst_insert(db.dsn, lambda: timings.append(db.lifecycle("rescue", "t0"))).seconds)
            return timings[0]

        def partman(db: Database) -> Timing:
            pg_partman(db, 1, 4, 30)
            return db.psql("CALL partman.partition_data_proc('public.t0', p_wait => 0)")

        def attempt(tool) -> Timing:
            with host.database(template) as db:
                timing = tool(db)
                assert db.sql("SELECT count(*) FROM t0_default") == 0
                assert db.sql("SELECT count(detail) FROM t0") == rows
                return timing

        peers = {"pg_partman": partman} if HAS_PARTMAN else {}
        peers |= {"pg-partsmith": lambda db: db.partsmith("backfill", 1, 5, 31)} if HAS_PARTSMITH else {}
        timings = {name: median(lambda tool=tool: attempt(tool)) for name, tool in {"lifecycle": ours, **peers}.items()}
        report(
            "`rescue`, 2 million rows of one period",
            timings.pop("lifecycle"),
            timings,
            f"our worst insert {max(stalls) * 1000:.0f} ms",
        )
        template.sql("TRUNCATE t0")
        fill(template, rows, "current_date - 10", 10 * 86_400)
        stalls.clear()
        timings = {name: attempt(tool) for name, tool in {"lifecycle": ours, **peers}.items()}
        report(
            "`rescue`, 2 million rows of ten periods",
            timings.pop("lifecycle"),
            timings,
            f"our worst insert {max(stalls) * 1000:.0f} ms",
        )


def convert() -> None:
    with bench(in_memory=False) as host, host.database() as template:
        columns = "device_id bigint NOT NULL, at timestamptz NOT NULL, detail jsonb"
        template.sql(f"CREATE TABLE t0 ({columns})")
        fill(template, 10_000_000, "current_date - 300", 300 * 86_400)
        template.sql("CREATE INDEX ON t0 (device_id, at)")
        stalls = []

        def ours() -> Timing:
            with host.database(template) as db:
                db.policy(interval="1 month", retain="1 year")
                timings = []
                stalls.append(
                    worst_insert(
                        db.dsn, lambda: timings.append(db.lifecycle("convert", "t0", "--by", "at", "--yes"))
                    ).seconds
                )
                assert db.partitions() >= 5
                return timings[0]

        def copy() -> Timing:
            with host.database(template) as db:
                db.sql(f"CREATE TABLE twin ({columns}) PARTITION BY RANGE (at)", "CREATE INDEX ON twin (device_id, at)")
                db.policy(table="twin", interval="1 month", retain="1 year", start="2001-01-01")
                db.lifecycle("run-now")
                return db.psql("INSERT INTO twin SELECT * FROM t0")

        timing = median(ours)
        report(
            "`convert` 10 million rows",
            timing,
            {"`INSERT ... SELECT`": median(copy, min(ROUNDS, 2))},
            f"our worst insert {max(stalls) * 1000:.0f} ms",
        )


def drop_or_delete() -> None:
    with bench(in_memory=False) as host, host.database() as template:
        make_tables(template, 1, range(-2, 5))
        fill(template, 2_000_000, "current_date - 2")
        size = "SELECT sum(pg_total_relation_size(inhrelid)) FROM pg_inherits WHERE inhparent = 't0'::regclass"

        def measured(work) -> tuple[Timing, str]:
            with host.database(template) as db:
                db.policy(ahead="4 days", retain="1 day")
                before, position = db.sql(size), db.sql("SELECT pg_current_wal_lsn()::text")
                timing = work(db)
                wal = db.sql(f"SELECT pg_current_wal_lsn() - '{position}'")
                assert db.sql("SELECT count(*) FROM t0") == 0
                return (timing, f"{wal / 2**20:.1f} MB of WAL, {(before - db.sql(size)) / 2**20:.0f} MB returned")

        ours, theirs = (
            measured(lambda db: db.lifecycle("run-now")),
            measured(lambda db: db.psql("DELETE FROM t0 WHERE at < current_date - 1")),
        )
        report("expire 2 million rows", ours[0], {"`DELETE`": theirs[0]}, f"DROP: {ours[1]}; DELETE: {theirs[1]}")


def audit() -> None:
    with bench(in_memory=False) as host, host.database() as db:
        make_tables(db, 10, range(-1, 5))
        db.policy(ahead="4 days", retain="1 day")
        db.lifecycle("run-now")
        entries = """SELECT json_agg(json_build_object(
            'partition', 't_p' || n, 'action', 'drop', 'outcome', 'done', 'range_from', current_date - 9,
                'range_to', current_date - 8,
            'reason', 'ends by the cutoff 2027-01-01 (retain 1 day)', 'sql',
                repeat('LOCK TABLE ONLY t; DROP TABLE t; ', 5),
            'bytes', n, 'row_count', n, 'rows_estimated', false)) FROM generate_series(1, 10000) n"""
        shared = "json_build_object('table_name', name, 'host', 'bench', 'policy', policy)"
        db.sql(
            *[f"SELECT lifecycle.record(id, {shared}, ({entries})) FROM lifecycle.tables"] * 10,
            "VACUUM ANALYZE lifecycle.history",
        )
        assert db.sql("SELECT count(*) FROM lifecycle.history") == 1_000_000
        for form in ("table", "json", "csv"):
            report(
                f"`audit --format {form}`, a million records",
                median(lambda form=form: db.lifecycle("audit", "--format", form), 1),
            )
        for form in ("json", "csv"):
            report(f"`history --format {form}`, a million records", db.lifecycle("history", "--format", form))
