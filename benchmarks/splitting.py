"""Copies that take a partition's place, on 10 million rows over 24 months, under writes and on disk."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from benchmarks.bench import HAS_PARTMAN, Bench, Database, Timing, bench, report
from benchmarks.rows import fill
from benchmarks.stalls import repeating

ROWS = int(os.environ.get("BENCH_ROWS", 10_000_000))
_START = "date_trunc('month', now()) - interval '24 months'"
_ONE_OLD_ROW = f"device_id = (SELECT (random() * 999)::int) AND at BETWEEN {_START} AND {_START} + interval '3 hours'"
_WRITES = (
    "INSERT INTO t0 (device_id, at) VALUES (1, clock_timestamp())",
    f"UPDATE t0 SET detail = '{{}}' WHERE {_ONE_OLD_ROW}",
)
_LOCKS_ONLY = f"UPDATE t0 SET detail = NULL WHERE device_id = -1 AND at = {_START}"
"""It takes a writer's locks and finds no row, so it does not wait for the disk."""


@contextmanager
def _wide() -> Iterator[tuple[Bench, Database]]:
    with bench(in_memory=False) as host, host.database() as template:
        template.sql(
            "CREATE TABLE t0 (device_id bigint NOT NULL, at timestamptz NOT NULL, detail jsonb) "
            "PARTITION BY RANGE (at)",
            f"CREATE TABLE t0_old PARTITION OF t0 FOR VALUES FROM ({_START}) TO ({_START} + interval '25 months')",
        )
        fill(template, ROWS, _START, 729 * 86_400)
        template.sql("CREATE INDEX ON t0 (device_id, at)")
        yield host, template


def _under_writes(db: Database, work: Callable[[], Timing]) -> tuple[Timing, str]:
    with (
        repeating(db.dsn, _WRITES[0], 0.002) as inserts,
        repeating(db.dsn, _WRITES[1], 0.01) as updates,
        repeating(db.dsn, _LOCKS_ONLY, 0.01) as holds,
    ):
        timing = work()
    assert db.sql("SELECT count(detail) FROM t0") == ROWS
    assert db.sql("SELECT count(*) FROM t0") == ROWS + 1 + len(inserts)  # The first insert is not timed.
    return timing, f"longest hold {max(holds) * 1000:,.0f} ms, worst write {max(*inserts, *updates) * 1000:,.0f} ms"


def _split(host: Bench, template: Database, interval: str, at_least: int) -> tuple[Timing, str]:
    with host.database(template) as db:
        db.policy(interval=interval, retain="forever")
        found = _under_writes(db, lambda: db.lifecycle("split", "t0", "--yes"))
        assert db.partitions() >= at_least
        return found


def _partman(host: Bench, template: Database) -> tuple[Timing, str]:
    """From a table beside the set, which spares it a scan of the default partition for each month.

    Until a row has moved, queries do not see it.
    """
    with host.database(template) as db:
        db.sql(
            "ALTER TABLE t0 DETACH PARTITION t0_old",
            "CREATE SCHEMA partman",
            "CREATE EXTENSION pg_partman SCHEMA partman",
            "SELECT partman.create_parent('public.t0', 'at', 'native', 'monthly', p_jobmon => false)",
        )
        moving = "CALL partman.partition_data_proc('public.t0', p_wait => 0, p_source_table => 'public.t0_old')"
        return _under_writes(db, lambda: db.psql(moving))


def split() -> None:
    with _wide() as (host, template):
        timing, note = _split(host, template, "1 month", 25)
        peers, note = {}, f"our {note}"
        if HAS_PARTMAN:
            peers["pg_partman"], theirs = _partman(host, template)
            note += f"; its {theirs}"
        report(f"`split` {ROWS:,} rows into 25 months", timing, peers, note)


def split_finely() -> None:
    with _wide() as (host, template):
        timing, note = _split(host, template, "3 days", 250)
        report(f"`split` {ROWS:,} rows into 254 periods", timing, note=note)


def move() -> None:
    def attempt(work: Callable[[Database], Timing]) -> tuple[Timing, str]:
        with host.database(template) as db:
            db.policy(interval="1 month", retain="forever", move_after="1 minute", move_to="cold")
            return _under_writes(db, lambda: work(db))

    with _wide() as (host, template):
        template.sql(
            "SET allow_in_place_tablespaces = on",
            "CREATE TABLESPACE cold LOCATION ''",
            "ALTER TABLE t0 DETACH PARTITION t0_old",
            f"ALTER TABLE t0 ATTACH PARTITION t0_old FOR VALUES FROM ({_START}) TO ({_START} + interval '24 months')",
            "CREATE TABLE t0_now PARTITION OF t0 FOR VALUES FROM (date_trunc('month', now())) "
            "TO (date_trunc('month', now()) + interval '1 month')",
        )
        ours = attempt(lambda db: db.lifecycle("run-now"))
        moving = ("ALTER TABLE t0_old SET TABLESPACE cold", "ALTER INDEX t0_old_device_id_at_idx SET TABLESPACE cold")
        theirs = attempt(lambda db: db.psql(*moving))
        note = f"our {ours[1]}; its {theirs[1]}"
        report(f"`move_after`, {ROWS:,} rows", ours[0], {"`SET TABLESPACE`": theirs[0]}, note)
