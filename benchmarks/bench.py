"""A benchmark's server and files, and the timing of whole processes."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import Any

import psycopg
import yaml

from scheduler.demo.server import Server, find_programs, has_extension

PROGRAMS = find_programs()
SCRIPTS = Path(sys.executable).parent
IN_MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None
HAS_PARTMAN, HAS_CITUS = (has_extension(PROGRAMS, name) for name in ("pg_partman", "citus"))
HAS_PARTSMITH = (SCRIPTS / "pg-partsmith").exists()
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
_LONG = 10
"""Work that takes more seconds than this is timed once."""
CATALOGS = ("fresh", "analyzed")


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float = 0
    cpu: float = 0
    """Seconds, of the process itself and not of the server."""


def timed(*command: str | Path, codes: tuple[int, ...] = (0,)) -> Timing:
    with tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        assert process.returncode in codes, (command, process.returncode, errors.read()[-2000:].decode())
    return Timing(seconds, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def median(attempt: Callable[[], Timing], rounds: int = ROUNDS) -> Timing:
    first = attempt()
    return first if first.seconds > _LONG else median_of([first, *(attempt() for _ in range(rounds - 1))])


def median_of(timings: list[Timing]) -> Timing:
    seconds, cpu = statistics.median(t.seconds for t in timings), statistics.median(t.cpu for t in timings)
    return Timing(seconds, max(t.megabytes for t in timings), cpu)


def shown(timing: Timing) -> str:
    return f"{timing.seconds * 1000:,.0f} ms" if timing.seconds < 1 else f"{timing.seconds:.2f} s"


def _ratio(ours: Timing, peers: dict[str, Timing]) -> float:
    return min(timing.seconds for timing in peers.values()) / ours.seconds


def report_worse(work: str, ours: dict[str, Timing], peers: dict[str, dict[str, Timing]], note: str = "") -> None:
    """Both are by the state of the catalogs. The row is for the state in which lifecycle compares worse."""
    if all(peers.get(state) for state in ours):
        worse, better = sorted(ours, key=lambda state: _ratio(ours[state], peers[state]))
        other = f"{_ratio(ours[better], peers[better]):.1f} when {better}"
    else:
        better, worse = sorted(ours, key=lambda state: ours[state].seconds)
        other = f"{shown(ours[better])} when {better}"
    report(work, ours[worse], peers.get(worse), "; ".join(filter(None, [note, other])))


def report(work: str, ours: Timing, peers: dict[str, Timing] | None = None, note: str = "") -> None:
    """One row of a Markdown table."""
    others = "; ".join(f"{name} {shown(timing)}" for name, timing in (peers or {}).items())
    ratio = f"{_ratio(ours, peers):.1f}" if peers else ""
    memory = f", {ours.megabytes:.0f} MB" if ours.megabytes else ""
    print(f"| {work} | {shown(ours)}{memory} | {'; '.join(filter(None, [others, note]))} | {ratio} |", flush=True)


@dataclass
class Database:
    server: Server
    name: str
    folder: Path
    dsn: str = field(init=False)

    def __post_init__(self) -> None:
        self.dsn = self.server.dsn(self.name)

    def sql(self, *statements: str) -> Any:
        """Returns the first value of the last statement."""
        with psycopg.connect(self.dsn, autocommit=True, options="-c TimeZone=UTC") as connection:
            for statement in statements:
                cursor = connection.execute(statement.encode())
            return row[0] if cursor.description and (row := cursor.fetchone()) else None

    def partitions(self) -> int:
        return int(
            self.sql("SELECT count(*) FROM pg_class WHERE relispartition AND relkind = 'r' AND relname !~ 'default'")
        )

    def analyzing_catalogs(self) -> str:
        catalogs = "SELECT string_agg(oid::regclass::text, ', ') FROM pg_class WHERE relkind = 'r' AND oid < 12000"
        return f"ANALYZE {self.sql(catalogs)}"

    def with_catalogs(self, state: str) -> None:
        """Fresh ones have the statistics of an empty database, since autovacuum is off in memory."""
        if state == "analyzed":
            self.sql(self.analyzing_catalogs())

    def policy(self, schedule: str = "1 hour", **settings: object) -> None:
        policies = [{"table": "t*", "interval": "1 day", **settings}]
        (self.folder / "policies.yaml").write_text(yaml.safe_dump({"schedule": schedule, "policies": policies}))

    def api(self, call: str, rounds: int = ROUNDS) -> Timing:
        """`call` is Python, on `api`. It gets a process of its own, or its memory would count for later ones."""
        program = (
            "import json, sys, timeit; from scheduler import Lifecycle; "
            "api = Lifecycle.from_file(sys.argv[1], dsn=sys.argv[2]); "
            f"print(json.dumps(timeit.repeat({call!r}, 'gc.enable()', repeat={rounds}, number=1, globals=globals())))"
        )
        command = [sys.executable, "-c", f"import gc; {program}", self.folder / "policies.yaml", self.dsn]
        return median_of([Timing(seconds) for seconds in json.loads(subprocess.check_output(command))])

    def served(self, runs: int) -> list[Timing]:
        """The first runs of one `serve` process, by its log."""
        with subprocess.Popen(self.command("serve"), stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr
            finished = (event for event in map(json.loads, process.stderr) if event["event"] == "run finished")
            timings = [Timing(event["seconds"]) for event in islice(finished, runs)]
            process.terminate()
        assert len(timings) == runs
        return timings

    def command(self, *arguments: str, dsn: str | None = None) -> list[str | Path]:
        return [SCRIPTS / "lifecycle", *arguments, "-c", self.folder / "policies.yaml", "--dsn", dsn or self.dsn]

    def lifecycle(self, *arguments: str, codes: tuple[int, ...] = (0,), dsn: str | None = None) -> Timing:
        return timed(*self.command(*arguments, dsn=dsn), codes=codes)

    def psql(self, *statements: str) -> Timing:
        script = self.folder / "script.sql"
        script.write_text("SET TimeZone = 'UTC';\n" + "".join(f"{statement};\n" for statement in statements))
        return timed(self.server.programs / "psql", "-Xq", "-vON_ERROR_STOP=1", "-f", script, self.dsn)

    def partsmith(self, command: str, tables: int, ahead: int, keep: int) -> Timing:
        each = {
            "schema": "public",
            "partition_column": "at",
            "granularity": "day",
            "create_ahead_count": ahead,
            "retention_count": keep,
        }
        document = {
            "tables": [{"table_name": f"t{n}", **each} for n in range(tables)],
            "runtime": {"drop_allow_unmanaged": True},
        }
        (self.folder / "partsmith.yaml").write_text(yaml.safe_dump(document))
        url = f"postgresql://postgres@/{self.name}?host={self.server.folder}"
        extra = ["--allow-destructive"] if command == "apply" else ["--max-batches", "100000"]
        # It exits 3 when a lock was refused. Each benchmark checks that the work was done.
        return timed(
            SCRIPTS / "pg-partsmith", command, "-c", self.folder / "partsmith.yaml", "--dsn", url, *extra, codes=(0, 3)
        )


class Bench:
    def __init__(self, server: Server) -> None:
        self.server, self._numbers = server, count()

    @contextmanager
    def database(self, template: Database | None = None) -> Iterator[Database]:
        with tempfile.TemporaryDirectory() as folder:
            admin = Database(self.server, "postgres", Path(folder))
            made = Database(self.server, f"bench{next(self._numbers)}", Path(folder))
            admin.sql(
                f"CREATE DATABASE {made.name} TEMPLATE {template.name if template else 'template0'}", "CHECKPOINT"
            )
            yield made
            admin.sql(f"DROP DATABASE {made.name} WITH (FORCE)")


@contextmanager
def bench(in_memory: bool, **settings: str) -> Iterator[Bench]:
    """On disk the server syncs as a real one does."""
    server = Server(PROGRAMS, IN_MEMORY if in_memory else None)
    defaults = {
        "shared_buffers": "1GB",
        "max_wal_size": "8GB",
        "timezone": "UTC",
        "fsync": "off" if in_memory else "on",
        "autovacuum": "off" if in_memory else "on",
    }
    try:
        yield Bench(server.create(defaults | settings))
    finally:
        server.remove()


CITUS_SETTINGS = {"shared_preload_libraries": "citus", "citus.enable_statistics_collection": "off"}


def make_tables(db: Database, tables: int, days: range = range(0), indexes: int = 1, default: bool = False) -> None:
    """Tables `t0`, `t1`... with a partition for each of `days`, counted from today."""
    statements = []
    for n in range(tables):
        statements.append(
            f"CREATE TABLE t{n} (device_id bigint NOT NULL, at timestamptz NOT NULL, detail jsonb) "
            "PARTITION BY RANGE (at)"
        )
        statements += [f"CREATE INDEX ON t{n} (device_id, at)"] * indexes
        statements += [
            f"""DO $$ BEGIN FOR d IN {first}..{min(first + 100, days.stop) - 1} LOOP
                EXECUTE format('CREATE TABLE %I PARTITION OF t{n} FOR VALUES FROM (%L) TO (%L)',
                               't{n}_p' || to_char(current_date + d, 'YYYY_MM_DD'), current_date + d,
                                   current_date + d + 1);
                END LOOP; END $$"""
            for first in days[::100]
        ]
        statements += [f"CREATE TABLE t{n}_default PARTITION OF t{n} DEFAULT"] * default
    db.sql(*statements)
