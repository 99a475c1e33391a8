"""The longest that an insert waits while a tool creates one partition and drops one."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Event, Thread

import psycopg

from benchmarks.bench import Database, Timing, bench, make_tables, median, report
from benchmarks.peers import contenders, lifecycle


@contextmanager
def repeating(dsn: str, statement: str, pause: float) -> Iterator[list[float]]:
    """Gives how long each repeat took."""
    stop, waits, errors = Event(), [], []

    def repeat() -> None:
        with psycopg.connect(dsn, autocommit=True) as connection:
            connection.execute(statement.encode())
            while not stop.wait(pause):
                began = time.perf_counter()
                try:
                    connection.execute(statement.encode())
                except psycopg.Error as error:
                    errors.append(error)
                waits.append(time.perf_counter() - began)

    thread = Thread(target=repeat)
    thread.start()
    time.sleep(0.2)
    try:
        yield waits
    finally:
        stop.set()
        thread.join()
    assert not errors, errors[0]


def worst_insert(dsn: str, work: Callable[[], object], table: str = "t0") -> Timing:
    with repeating(dsn, f"INSERT INTO {table} (device_id, at) VALUES (1, clock_timestamp())", 0.002) as waits:
        work()
    return Timing(max(waits))


def behind_reader(db: Database, run: Callable[[], object], reader_dsn: str | None = None) -> Timing:
    reader = Thread(
        target=psycopg.connect(reader_dsn or db.dsn, autocommit=True).execute,
        args=["SELECT pg_sleep(5), (SELECT count(*) FROM t0)"],
    )
    reader.start()
    timing = worst_insert(db.dsn, run)
    reader.join()
    return timing


def stalls() -> None:
    with ExitStack() as stack:
        tools = list(contenders(stack))
        for default in (False, True):
            timings = {}
            for name, tool, host in tools:

                def attempt(tool=tool, host=host, name=name, default=default) -> Timing:
                    with host.database() as db:
                        make_tables(db, 1, range(-6, 4), default=default)
                        run = tool(db, 1, 4, 5)
                        timing = behind_reader(db, run)
                        if db.sql("SELECT to_regclass('t0_p' || to_char(current_date - 6, 'YYYY_MM_DD'))"):
                            run()  # It gave up behind the reader, which is fair.
                        assert db.partitions() in (10, 11), name
                        return timing

                timings[name] = median(attempt)
            report(
                f"worst insert behind a 5 s reader{', with a default partition' * default}",
                timings.pop("lifecycle"),
                timings,
            )
    with bench(in_memory=True) as host:
        for default in (False, True):
            with host.database() as db, ExitStack() as readers:
                make_tables(db, 1, range(-60, 4), default=default)
                run = lifecycle(db, 1, 4, 5)
                for _ in range(2):
                    readers.enter_context(
                        repeating(
                            db.dsn, "SELECT pg_sleep(0.04), (SELECT count(*) FROM t0 WHERE at < current_date)", 0.015
                        )
                    )
                report(
                    f"worst insert among busy 40 ms readers, 55 drops{', with a default' * default}",
                    worst_insert(db.dsn, run),
                )
                assert db.partitions() == 10
