"""Idle runs, and creating and dropping thousands of partitions, with the data directory in memory."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from benchmarks.bench import (
    CATALOGS,
    Bench,
    Database,
    Timing,
    make_tables,
    median,
    median_of,
    report,
    report_worse,
)
from benchmarks.peers import Tool, contenders

ByState = dict[str, dict[str, Timing]]


def _each_tool(
    tables: int, days: range, without: str = "", **settings: str
) -> Iterator[tuple[str, Tool, Bench, Database]]:
    """With its server, and a template that has the tables."""
    with ExitStack() as stack:
        templates = {}
        for name, tool, host in contenders(stack, **settings):
            if host not in templates:
                templates[host] = stack.enter_context(host.database())
                make_tables(templates[host], tables, days)
            if name != without:
                yield name, tool, host, templates[host]


def _check(name: str, db: Database, tables: int, expected: int) -> None:
    """The tools round the end of `ahead` differently, by one partition at most, and pg_partman by two."""
    slack = 2 if name == "pg_partman" else 1
    assert abs(db.partitions() - tables * expected) <= slack * tables, (name, db.partitions())


def _compare(work: str, tables: int, days: range, ahead: int, keep: int, expected: int) -> None:
    def attempt(name: str, tool: Tool, host: Bench, template: Database, state: str) -> Timing:
        with host.database(template) as db:
            run = tool(db, tables, ahead, keep)
            db.with_catalogs(state)
            timing = run()
            _check(name, db, tables, expected)
            return timing

    timings: ByState = defaultdict(dict)
    for contender in _each_tool(tables, days):
        for state in CATALOGS:
            timings[state][contender[0]] = median(partial(attempt, *contender, state))
    report_worse(work, {state: timings[state].pop("lifecycle") for state in CATALOGS}, timings)


def _idle(tables: int, without: str = "") -> None:
    ours: ByState = defaultdict(dict)
    peers: ByState = defaultdict(dict)
    for name, tool, host, template in _each_tool(tables, range(-55, 5), without):
        with host.database(template) as db:
            run = tool(db, tables, 4, 55)
            run()  # An idle run is never the first.
            for state in CATALOGS:
                db.with_catalogs(state)
                if name != "lifecycle":
                    peers[state][name] = median(run)
                    continue
                # The service reads every table's status after a run, and must be done with that before the next.
                db.policy(f"{1 + tables // 150} seconds", ahead="4 days", retain="55 days")
                ours["`run-now`"][state] = median(run, 5)
                ours["`serve`"][state] = median_of(db.served(4)[1:])
                ours["API"][state] = db.api("assert api.run().ok", 5)
            _check(name, db, tables, 60)
    for interface, timings in ours.items():
        report_worse(f"idle run, {tables:,} tables of 60, {interface}", timings, peers)


def idle() -> None:
    _idle(100)


def idle_large() -> None:
    _idle(1000, without="pg-partsmith")  # It takes minutes.


def create() -> None:
    _compare("create 6,000 partitions", 100, range(1), 60, 55, 61)


def drop() -> None:
    _compare("drop 6,000 partitions", 100, range(-61, 5), 4, 1, 6)


def drop_half() -> None:
    _compare("drop 59 of 119 in each of 100 tables", 100, range(-114, 5), 4, 55, 60)


def one_long_table() -> None:
    """The peers create all in one transaction, so they need a larger lock table. Each takes minutes."""
    timings, days = {}, 9990
    for name, tool, host, template in _each_tool(1, range(1), "pg-partsmith", max_locks_per_transaction="1024"):
        with host.database(template) as db:
            timings[name] = tool(db, 1, days, 1)()
            _check(name, db, 1, days + 1)
    report("create 10,000 partitions of one table", timings.pop("lifecycle"), timings)
