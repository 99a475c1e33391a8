"""The settings of each transaction, so that the server's and the role's own never change a result."""

import re
from collections.abc import Iterator, Sequence

from scheduler.postgres.quoting import literal

_FIXED = {
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "row_security": "off",  # An error, rather than a silently filtered result.
    "client_min_messages": "warning",
    "quote_all_identifiers": "off",
    "jit": "off",
    "search_path": "",
}
_RUNS_USERS_CODE = re.compile(
    r'CREATE|ALTER|DROP|GRANT|REVOKE|COMMENT|ANALYZE|DO|WITH moved|INSERT INTO "|SELECT (create_|lifecycle\.sweep)'
)
USERS_PATH = (
    "SET LOCAL search_path TO DEFAULT",
    "SELECT pg_catalog.set_config('search_path', pg_catalog.concat_ws(', ', 'pg_catalog', "
    "NULLIF(pg_catalog.current_setting('search_path'), '')), true)",
)


def set_local(name: str, value: object) -> str:
    return f"SET LOCAL {name} = {literal(str(value))}"


def milliseconds(seconds: float) -> str:
    return f"{max(seconds * 1000, 1):.0f}ms"


def opening(mode: str, seconds: float, lock_timeout: float, citus: bool) -> list[str]:
    settings = _FIXED | {"statement_timeout": milliseconds(seconds), "lock_timeout": milliseconds(lock_timeout)}
    begin = f"BEGIN ISOLATION LEVEL READ COMMITTED {mode}"
    if citus:  # Only SET LOCAL reaches the workers, and only once that is switched on.
        settings = {"citus.propagate_set_commands": "local", **settings}
        return [begin, *(f"SET LOCAL {name} = '{value}'" for name, value in settings.items())]
    calls = (f"pg_catalog.set_config('{name}', '{value}', true)" for name, value in settings.items())
    return [begin, "SELECT " + ", ".join(calls)]


def with_paths(statements: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each statement to send, and whether it is one of `statements`.

    Our queries run with an empty search path, so that nothing can stand in for a built-in. DDL fires event
    triggers and evaluates index expressions, which count on the usual path. It names its tables in full.
    """
    usual = False
    for statement in statements:
        if not statement.startswith(("SET", "LOCK")) and bool(_RUNS_USERS_CODE.match(statement)) != usual:
            usual = not usual
            yield from ((switch, False) for switch in (USERS_PATH if usual else ["SET LOCAL search_path = ''"]))
        yield statement, True
