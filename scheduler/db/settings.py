"""The settings of each transaction, so that the server's and the role's own never change a result."""

from collections.abc import Iterable

from scheduler.ddl.quoting import block, each_of, milliseconds

_FIXED = {
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "array_nulls": "on",
    "row_security": "off",  # An error, rather than a silently filtered result.
    "constraint_exclusion": "off",  # A scan for rows that break a constraint must really scan.
    "client_min_messages": "warning",
    "quote_all_identifiers": "off",
    "idle_in_transaction_session_timeout": "0",
    "jit": "off",
    "search_path": "",
}

USERS_PATH = (
    "SET LOCAL search_path TO DEFAULT",
    "SELECT pg_catalog.set_config('search_path', pg_catalog.concat_ws(', ', 'pg_catalog', "
    "NULLIF(pg_catalog.current_setting('search_path'), '')), true)",
)
"""Our queries run with an empty search path, so that nothing can stand in for a built-in. DDL fires event
triggers and evaluates index expressions, which count on the usual path. It names its tables in full."""


BY_INDEX = (
    "SELECT pg_catalog.set_config('enable_seqscan', 'off', true), pg_catalog.set_config('enable_memoize', 'off', true)"
)
"""For the catalog and the ledger, where each row is looked up once."""


def in_one_block(statements: Iterable[str]) -> str:
    """One statement, to which one statement_timeout applies.

    It is also the only way to send Citus several in one message, since it forwards the text that DDL came in.
    """
    listed = ",\n".join(map(block, statements))
    return each_of(f"ARRAY[\n{listed}\n]::text[]")


def limit(seconds: float) -> str:
    """For the statements that follow, not the one that it is in."""
    return f"SELECT pg_catalog.set_config('statement_timeout', '{milliseconds(seconds)}', true)"


def opening(mode: str, seconds: float, lock_timeout: float, version: int, citus: bool) -> list[str]:
    settings = _FIXED | {"statement_timeout": milliseconds(seconds), "lock_timeout": milliseconds(lock_timeout)}
    if version >= 150000:  # Else the server keeps a copy of each table's counters that is read.
        settings["stats_fetch_consistency"] = "none"
    if version >= 170000:
        settings["transaction_timeout"] = "0"
    begin = f"BEGIN ISOLATION LEVEL {mode}"
    if citus:  # Only SET LOCAL reaches the workers, and only once that is switched on.
        settings = {"citus.propagate_set_commands": "local", **settings}
        return [begin, in_one_block(f"SET LOCAL {name} = '{value}'" for name, value in settings.items())]
    # A commit keeps its locks while it waits for a synchronous standby, and no timeout covers that wait. Citus
    # must wait all the same, or a failover could lose the coordinator's half of a change.
    settings["synchronous_commit"] = "local"
    calls = (f"pg_catalog.set_config('{name}', '{value}', true)" for name, value in settings.items())
    return [begin, "SELECT " + ", ".join(calls)]


DURABLE = (
    "SELECT pg_catalog.set_config(name, CASE reset_val WHEN 'remote_apply' THEN reset_val ELSE 'on' END, true) "
    "FROM pg_catalog.pg_settings WHERE name = 'synchronous_commit'"
)
"""The commit returns only once it is on disk, here and on any synchronous standby."""
