"""Unusual shapes, a slow link, and the service."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

from benchmarks.bench import Database, Timing, bench, make_tables, median, report
from benchmarks.stalls import worst_insert


def _life(shape: str, db: Database, tables: int, days: int, dsn: str | None = None) -> None:
    """Creates `days` of partitions, runs idle, and drops all but the newest."""
    db.policy(ahead="1 day", retain=f"{days - 2} days", start="1901-01-01")
    report(f"{shape}: create", db.lifecycle("run-now", dsn=dsn))
    assert db.partitions() == tables * days
    report(f"{shape}: idle run", median(lambda: db.lifecycle("run-now", dsn=dsn)))
    report(f"{shape}: `status`", median(lambda: db.lifecycle("status", dsn=dsn), 1))
    if days > 3:
        db.policy(ahead="1 day", retain="1 day")
        timings = []
        stall = worst_insert(db.dsn, lambda: timings.append(db.lifecycle("run-now", "--yes", dsn=dsn)))
        report(f"{shape}: drop", timings[0], note=f"worst insert {stall.seconds * 1000:.0f} ms")
        assert db.partitions() == tables * 3


def shapes() -> None:
    with bench(in_memory=True) as host:
        for shape, tables, days, indexes in (
            ("5,000 tables of 3", 5000, 3, 1),
            ("20 tables of 60 with ten indexes", 20, 60, 10),
            ("one table of 10,000", 1, 10_000, 1),
        ):
            with host.database() as db:
                make_tables(db, tables, indexes=indexes)
                _life(shape, db, tables, days)


@contextmanager
def delayed(target: Path, seconds: float) -> Iterator[int]:
    """A proxy on loopback that adds `seconds` to each round trip."""

    def carry(source: socket.socket, sink: socket.socket) -> None:
        queue: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

        def deliver() -> None:
            with suppress(OSError):
                while (item := queue.get())[1]:
                    time.sleep(max(item[0] - time.monotonic(), 0))
                    sink.sendall(item[1])
                sink.shutdown(socket.SHUT_WR)

        Thread(target=deliver, daemon=True).start()
        with suppress(OSError):
            while data := source.recv(1 << 16):
                queue.put((time.monotonic() + seconds / 2, data))
        queue.put((0, b""))

    def accept() -> None:
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.socket(socket.AF_UNIX)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                server.connect(str(target))
                for pair in ((client, server), (server, client)):
                    Thread(target=carry, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]


def latency() -> None:
    with (
        bench(in_memory=True) as host,
        host.database() as db,
        delayed(host.server.folder / ".s.PGSQL.5432", 0.02) as port,
    ):
        make_tables(db, 100)
        _life("100 tables of 60, 20 ms away", db, 100, 60, f"host=127.0.0.1 port={port} user=postgres dbname={db.name}")


def soak() -> None:
    """One `serve` process over 1,000 tables for 200 runs, with a restart of the server every 40."""
    with bench(in_memory=True) as host, host.database() as db:
        make_tables(db, 1000, range(-1, 3))
        (db.folder / "policies.yaml").write_text(
            "schedule: 1 second\npolicies: [{table: 't*', interval: 1 day, ahead: 2 days, retain: 1 day}]\n"
        )
        process = subprocess.Popen(db.command("serve", "--listen", "0"), stderr=subprocess.PIPE, text=True)
        runs, memory, files, connections, seconds = 0, {}, 0, 0, []
        assert process.stderr
        for line in process.stderr:
            event = json.loads(line)
            if event["event"] != "run finished":
                continue
            runs += 1
            seconds.append(event["seconds"])
            memory[runs] = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / 2**20
            files = max(files, len(list(Path(f"/proc/{process.pid}/fd").iterdir())))
            connections = max(
                connections, db.sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'lifecycle'")
            )
            if runs == 200:
                break
            if runs % 40 == 0:
                host.server.stop("immediate" if runs % 80 else "fast")
                time.sleep(1.5)
                host.server.start()
        process.terminate()
        assert process.wait() == 0
        early, late = (max(memory[run] for run in span) for span in (range(20, 60), range(160, 201)))
        note = (
            f"{early:.0f} MB in runs 20 to 60, {late:.0f} MB in runs 160 to 200; at most {connections} connections "
            f"and {files} open files"
        )
        report("`serve`: idle run, 1,000 tables of 4", Timing(sorted(seconds)[100]), note=note)
