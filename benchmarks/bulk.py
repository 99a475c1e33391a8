"""Idle runs, and creating and dropping thousands of partitions, with the data directory in memory."""

from contextlib import ExitStack

from benchmarks.bench import ROUNDS, SCRIPTS, Timing, bench, make_tables, median, report, timed
from benchmarks.peers import contenders


def _compare(work: str, tables: int, days: range, ahead: int, keep: int, expected: int, rounds: int = ROUNDS) -> None:
    timings = {}
    with ExitStack() as stack:
        templates = {}
        for name, tool, host in contenders(stack):
            if host not in templates:
                templates[host] = stack.enter_context(host.database())
                make_tables(templates[host], tables, days)

            def attempt(tool=tool, host=host, name=name) -> Timing:
                with host.database(templates[host]) as db:
                    run = tool(db, tables, ahead, keep)
                    if expected == len(days):  # An idle run is never the first.
                        run()
                        timing = median(run, rounds if name != "lifecycle" else 5)
                    else:
                        timing = run()
                    # The tools round the end of `ahead` differently, by one partition at most, and pg_partman by two.
                    slack = 2 if name == "pg_partman" else 1
                    assert abs(db.partitions() - tables * expected) <= slack * tables, (name, db.partitions())
                    return timing

            timings[name] = median(attempt, 1 if expected == len(days) else rounds)
    report(work, timings.pop("lifecycle"), timings)


def idle() -> None:
    _compare("idle run, 100 tables of 60", 100, range(-55, 5), 4, 55, 60)


def idle_large() -> None:
    _compare("idle run, 1,000 tables of 60", 1000, range(-55, 5), 4, 55, 60, rounds=1)


def create() -> None:
    _compare("create 6,000 partitions", 100, range(1), 60, 55, 61)


def drop() -> None:
    _compare("drop 6,000 partitions", 100, range(-61, 5), 4, 1, 6)


def commands() -> None:
    with bench(in_memory=True) as host, host.database() as db:
        make_tables(db, 100, range(-65, 0))
        db.sql(*(f"INSERT INTO t{n} SELECT 1, current_date - d FROM generate_series(1, 65) d" for n in range(100)))
        db.policy(ahead="4 days", retain="55 days")
        db.lifecycle("run-now")
        for command in ("plan", "status", "history", "audit"):
            report(f"`{command}`, 100 tables of 60", median(lambda command=command: db.lifecycle(command), 5))
        report("`validate`", median(lambda: db.lifecycle("validate"), 9))
        report("`--help`", median(lambda: timed(SCRIPTS / "lifecycle", "--help"), 9))
