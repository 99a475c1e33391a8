"""Archives against pg_dump and pg_restore, with the data directory on disk. BENCH_ROWS scales every table."""

import os
from collections import defaultdict
from collections.abc import Callable

from benchmarks.bench import ROUNDS, Bench, Database, Timing, bench, make_tables, median_of, report, timed
from benchmarks.rows import fill

ROWS = int(os.environ.get("BENCH_ROWS", 10_000_000))
FORMATS = ("parquet", "copy")

# Orders, with the types and the skew of an ordinary application. A quarter of some columns is null.
_WIDE = {
    "customer uuid": "md5((n::bigint * 7919 % 50000)::text)::uuid",
    "status text": "(ARRAY['new', 'paid', 'packed', 'shipped', 'returned'])[1 + floor(random() ^ 2 * 5)]",
    "country char(2)": "(ARRAY['DE', 'FR', 'US', 'BR', 'JP', 'IN'])[1 + floor(random() * 6)]",
    "email text": "'user' || n::bigint * 7919 % 50000 || '@example.org'",
    "url text": "'/shop/' || floor(random() * 40) || '/item/' || floor(random() ^ 3 * 20000)",
    "note text": "CASE WHEN random() < 0.1 THEN E'Leave it at the door.\\nRing twice. Ref ' || n END",
    "address inet": "'10.0.0.0'::inet + floor(random() * 200000)::int",
    "paid_at timestamptz": "CASE WHEN random() < 0.75 THEN at + random() * interval '1 hour' END",
    "due date": "at::date + floor(random() * 30)::int",
    "tags text[]": "(ARRAY['gift', 'express', 'first order', 'bulk'])[1:floor(random() * 4)]",
    "extra jsonb": "jsonb_build_object('coupon', floor(random() * 20), 'source', 'web')",
    "weight float8": "round((random() * 30)::numeric, 3)",
    "score real": "random()",
    "rate numeric": "round(random()::numeric, 4)",
    **{f"amount{n} numeric(12,2)": "random() ^ 4 * 2000" for n in range(4)},
    **{f"count{n} int": f"CASE WHEN random() < 0.75 THEN floor(random() * {10**n}) END" for n in range(1, 7)},
    **{f"flag{n} boolean": f"random() < 0.{n}" for n in range(1, 5)},
}


def _fill_iot(db: Database, rows: int) -> None:
    fill(db, rows, "current_date - 2")


def _fill_wide(db: Database, rows: int) -> None:
    db.sql(
        f"ALTER TABLE t0 DROP detail, {', '.join(f'ADD {column}' for column in _WIDE)}",
        f"""INSERT INTO t0 SELECT n, at, {", ".join(_WIDE.values())} FROM generate_series(1, {rows}) n,
            LATERAL (SELECT current_date - 2 + n * interval '{80_000 / rows} s' AS at) moment""",
        "VACUUM ANALYZE t0",
    )


def _ours(db: Database, form: str, old: str, rows: int) -> tuple[Timing, Timing, int]:
    """The run, the restore, and the size of the archive."""
    db.policy(ahead="4 days", retain="1 day", archive="kept", archive_format=form)
    run = db.lifecycle("run-now")
    assert db.sql("SELECT row_count FROM lifecycle.history WHERE action = 'drop'") == rows
    db.sql("CHECKPOINT")
    restore = db.lifecycle("restore", "t0", old)
    assert db.sql("SELECT count(*) FROM t0") == rows
    return run, restore, db.sql("SELECT bytes FROM lifecycle.archives")


def _theirs(db: Database, old: str, rows: int) -> tuple[Timing, Timing, int]:
    file, programs = db.folder / "dump", db.server.programs
    dump = timed(programs / "pg_dump", "-Fc", "-t", old, "-f", file, db.dsn)
    db.sql(f"DROP TABLE {old}", "CHECKPOINT")
    restore = timed(programs / "pg_restore", "-d", db.dsn, file)
    assert db.sql("SELECT count(*) FROM t0") == rows
    return dump, restore, file.stat().st_size


def _measure(
    host: Bench, filling: Callable[[Database, int], None], rows: int, tools: tuple[str, ...], rounds: int
) -> dict[str, tuple[Timing, Timing, int]]:
    """The tools take turns, each on a fresh copy of the database."""
    found = defaultdict(list)
    with host.database() as template:
        make_tables(template, 1, range(-2, 5), indexes=0)
        filling(template, rows)
        old = template.sql("SELECT 't0_p' || to_char(current_date - 2, 'YYYY_MM_DD')")
        for tool in tools * rounds:
            with host.database(template) as db:
                db.sql("SELECT count(*) FROM t0")  # So that each finds the rows in memory.
                found[tool].append(_ours(db, tool, old, rows) if tool in FORMATS else _theirs(db, old, rows))
    return {
        tool: (median_of([one[0] for one in all_rounds]), median_of([one[1] for one in all_rounds]), all_rounds[0][2])
        for tool, all_rounds in found.items()
    }


def _compare(what: str, filling: Callable[[Database, int], None], rows: int) -> None:
    with bench(in_memory=False) as host:
        found = _measure(host, filling, rows, (*FORMATS, "pg_dump"), ROUNDS)
    dump, pg_restore, dumped = found.pop("pg_dump")
    for form, (run, restore, size) in found.items():
        sizes = f"{size / 2**20:.0f} MB against {dumped / 2**20:.0f} MB ({size / dumped:.2f})"
        note = f"{sizes}; CPU {run.cpu:.1f} s against {dump.cpu:.1f} s"
        report(f"archive as `{form}`, verify and drop {rows:,} {what}", run, {"`pg_dump -Fc`": dump}, note)
        report("`restore` them", restore, {"`pg_restore`": pg_restore})


def archive() -> None:
    _compare("IoT rows", _fill_iot, ROWS)


def archive_wide() -> None:
    _compare(f"rows of {len(_WIDE) + 2} columns", _fill_wide, ROWS // 5)


def archive_memory() -> None:
    with bench(in_memory=False) as host:
        for rows in (ROWS // 10, ROWS, ROWS * 10):
            ((run, restore, _),) = _measure(host, _fill_iot, rows, ("parquet",), 1).values()
            report(f"archive {rows:,} IoT rows as `parquet`", run, note=f"`restore`: {restore.megabytes:.0f} MB")
