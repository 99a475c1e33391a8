"""One connection, where a transaction is one round trip and no wait is endless.

Statements go out as a pipeline with their COMMIT, so no lock is ever held across the network or while
this process is paused. All settings are local, so nothing stays behind on a pooled connection.
"""

import os
import re
import select
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from threading import Event
from typing import Any, Self

import psycopg
from psycopg import pq
from psycopg.abc import Buffer
from psycopg.adapt import Loader, Transformer
from psycopg.conninfo import conninfo_to_dict

from scheduler import text
from scheduler.errors import Busy, Rejected, Stale, Stopped, TooSlow, Unreachable, UsageError
from scheduler.planning.periods import BEGINNING, END
from scheduler.postgres.quoting import literal

Rows = list[tuple[Any, ...]]

QUICK = 20.0
"""Seconds allowed for a statement that reads no user data."""
SLOW = 24 * 3600.0
"""Seconds allowed for a statement that reads or writes a whole table."""
_GRACE = 10.0

_SETTINGS = {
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
_BUSY = ("55P03", "40P01", "40001")
# Our own check, and what PostgreSQL answers when someone made, dropped or changed a table meanwhile.
_STALE = ("LC001", "42P01", "42P07", "42P17", "42704", "42710", "23514")
_CONNECTION = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}


class _Instant(Loader):
    """Results are read after COMMIT has put the connection's own DateStyle back, so psycopg's would guess."""

    def load(self, data: Buffer) -> datetime:
        value = bytes(data).decode()
        return END if value == "infinity" else BEGINNING if value[0] == "-" else datetime.fromisoformat(value)


def parse_dsn(dsn: str) -> dict[str, Any]:
    """libpq's own complaints quote the string, password and all."""
    with suppress(psycopg.Error, UnicodeError):
        parts = conninfo_to_dict(dsn)
        misread = "://" in dsn and "@" in f"{parts.get('host', '')}{parts.get('dbname', '')}".lstrip("@")
        if not misread and re.fullmatch(r"[\d,]*", str(parts.get("port", ""))):
            return parts
    raise UsageError(
        "The connection string is not valid. Write postgresql://user:password@host:5432/name, with any "
        "@ / : % in the password percent-encoded, or host=... dbname=... user=..."
    )


def describe(dsn: str) -> str:
    """Names a database without its password."""
    parts = parse_dsn(dsn)
    host, port, name = (
        parts.get(key) or os.environ.get(variable, "")
        for key, variable in (("host", "PGHOST"), ("port", "PGPORT"), ("dbname", "PGDATABASE"))
    )
    place = parts.get("service") or host or "localhost"
    return f"{place}{f':{port}' if port else ''}/{name}".rstrip("/")


class Database:
    def __init__(self, dsn: str, stop: Event | None = None) -> None:
        self.dsn = dsn
        self.label = describe(dsn)
        self.stop = stop or Event()
        self.citus = False
        self.rows_copied = 0
        """By the last `copy_out`, as the server counts them."""
        self._warning: tuple[str, str] | None = None
        self._connection: psycopg.Connection[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def another(self) -> "Database":
        twin = Database(self.dsn, self.stop)
        twin.citus = self.citus
        return twin

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def read(self, *statements: str, seconds: float = QUICK, lock_timeout: float = 2) -> list[Rows]:
        opening = self._opening("READ ONLY", seconds, lock_timeout)
        return self.send([*opening, *statements, "COMMIT"], seconds)[len(opening) : -1]

    def rows(self, statement: str, seconds: float = QUICK) -> Rows:
        return self.read(statement, seconds=seconds)[0]

    def write(self, *statements: str, seconds: float = QUICK, lock_timeout: float = 2) -> list[Rows]:
        opening = self._opening("READ WRITE", seconds, lock_timeout)
        return self.send([*opening, *statements, "COMMIT"], seconds)[len(opening) : -1]

    @contextmanager
    def transaction(self, mode: str = "READ WRITE", lock_timeout: float = 2) -> Iterator[None]:
        """For streaming. It spans round trips, so it must hold no lock that a writer waits for."""
        idle = "SET LOCAL idle_in_transaction_session_timeout = 0"
        self.send([*self._opening(mode, SLOW, lock_timeout), idle])
        try:
            yield
        except BaseException:
            self.close()  # Rolls back from any state, even the middle of a COPY.
            raise
        if self._connection:
            self.send(["COMMIT"])

    def stream(self, statement: str) -> Iterator[tuple[Any, ...]]:
        with self.transaction("READ ONLY"):
            self.send([f"DECLARE rows NO SCROLL CURSOR FOR {statement}"])
            while rows := self.send(["FETCH 5000 FROM rows"], 600)[0]:
                yield from rows

    def _opening(self, mode: str, seconds: float, lock_timeout: float) -> list[str]:
        settings = _SETTINGS | {
            "statement_timeout": f"{seconds * 1000:.0f}",
            "lock_timeout": f"{max(lock_timeout * 1000, 1):.0f}",
        }
        begin = f"BEGIN ISOLATION LEVEL READ COMMITTED {mode}"
        if self.citus:  # Only SET LOCAL reaches the workers, and only once that is switched on.
            settings = {"citus.propagate_set_commands": "local", **settings}
            return [begin, *(f"SET LOCAL {name} = '{value}'" for name, value in settings.items())]
        calls = (f"pg_catalog.set_config('{name}', '{value}', true)" for name, value in settings.items())
        return [begin, "SELECT " + ", ".join(calls)]

    def send(self, statements: Sequence[str], seconds: float = QUICK) -> list[Rows]:
        """Sends the statements together. The first failure rolls the transaction back, and is raised."""
        with self._talking() as wire:
            deadline = time.monotonic() + seconds + _GRACE
            wire.enter_pipeline_mode()
            for statement in statements:
                wire.send_query_params(statement.encode(), None)
            wire.pipeline_sync()
            results = []
            while (
                not (result := self._result(wire, deadline)) or result.status != pq.ExecStatus.PIPELINE_SYNC
            ):
                results += [result] if result else []
                if result and result.status == pq.ExecStatus.FATAL_ERROR:
                    self._check_alive(result)
            wire.exit_pipeline_mode()
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                refusal = self._refusal(result)
                if wire.transaction_status != pq.TransactionStatus.IDLE:
                    self.send(["ROLLBACK"])
                raise refusal
        return [self._load(result) if result.ntuples else [] for result in results]

    def alone(self, statement: str, seconds: float = SLOW) -> None:
        """Runs a statement that cannot be inside a transaction, and so gets no local settings."""
        with self._talking() as wire:
            wire.send_query(statement.encode())
            self._finish(wire, seconds)

    def copy_out(self, statement: str) -> Iterator[bytearray]:
        """Rows of COPY data, joined into blocks. Use inside `transaction`."""
        with self._talking() as wire:
            self._begin_copy(wire, statement)
            take, block = wire.get_copy_data, bytearray()
            while True:
                length, row = take(1)
                if length > 0:
                    block += row
                    if len(block) < 1 << 20:
                        continue
                    if self.stop.is_set():
                        raise Stopped("stopped")
                    yield block
                    block = bytearray()
                elif length == 0:
                    self._await(wire, time.monotonic() + 600)
                else:
                    break
            self.rows_copied = self._finish(wire, QUICK)
            yield block

    def copy_in(self, statement: str, blocks: Iterable[bytes]) -> int:
        """Returns the number of rows loaded. Use inside `transaction`."""
        with self._talking() as wire:
            self._begin_copy(wire, statement)
            for block in blocks:
                wire.put_copy_data(block)
                while wire.flush():
                    self._await(wire, time.monotonic() + 600, writing=True)
            wire.put_copy_end()
            return self._finish(wire, SLOW)

    def _begin_copy(self, wire: pq.abc.PGconn, statement: str) -> None:
        wire.send_query(statement.encode())
        result = self._result(wire, time.monotonic() + 600)
        if result and result.status == pq.ExecStatus.FATAL_ERROR:
            raise self._refusal(result)

    def _finish(self, wire: pq.abc.PGconn, seconds: float) -> int:
        deadline = time.monotonic() + seconds + _GRACE
        first, *_ = iter(lambda: self._result(wire, deadline), None)
        if first.status == pq.ExecStatus.FATAL_ERROR:
            self._check_alive(first)
            raise self._refusal(first)
        return first.command_tuples or 0

    @contextmanager
    def _talking(self) -> Iterator[pq.abc.PGconn]:
        """The one place where the driver's errors are translated."""
        parts = {} if self._connection else parse_dsn(self.dsn)
        try:
            if not self._connection:
                defaults = {k: v for k, v in _CONNECTION.items() if f"PG{k.upper()}" not in os.environ}
                options: dict[str, Any] = {"fallback_application_name": "lifecycle", **defaults, **parts}
                options["client_encoding"] = "utf8"
                self._connection = psycopg.connect(**options)
                self._connection.adapters.register_loader("timestamptz", _Instant)
                self._connection.add_notice_handler(self._warned)
            self._warning = None
            yield self._connection.pgconn
        except psycopg.Error as problem:
            self.close()
            cause = " ".join(str(problem).split("\n")[0].split()).removeprefix("connection failed: ")
            raise Unreachable(text.scrub(f"cannot reach {self.label}: {cause}")) from None
        except KeyboardInterrupt:
            self.cancel()
            self.close()
            raise

    def _warned(self, notice: psycopg.errors.Diagnostic) -> None:
        self._warning = self._warning or (notice.sqlstate or "", notice.message_primary or "")

    def _result(self, wire: pq.abc.PGconn, deadline: float) -> pq.abc.PGresult | None:
        while (writing := bool(wire.flush())) or wire.is_busy():
            self._await(wire, deadline, writing)
        if wire.status == pq.ConnStatus.BAD:
            raise psycopg.OperationalError("the connection was lost")
        return wire.get_result()

    def _await(self, wire: pq.abc.PGconn, deadline: float, writing: bool = False) -> None:
        poll = select.poll()
        poll.register(wire.socket, select.POLLIN | select.POLLOUT * writing)
        while not poll.poll(500):
            if self.stop.is_set():
                self.cancel()
                self.close()
                raise Stopped("stopped")
            if time.monotonic() > deadline:
                raise psycopg.OperationalError("the server stopped answering")
        wire.consume_input()

    def cancel(self) -> None:
        if self._connection:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=2)

    def _load(self, result: pq.abc.PGresult) -> Rows:
        transformer = Transformer(self._connection)
        transformer.set_pgresult(result)
        return transformer.load_rows(0, result.ntuples, tuple)

    @staticmethod
    def _field(result: pq.abc.PGresult, field: pq.DiagnosticField) -> str:
        return " ".join((result.error_field(field) or b"").decode(errors="replace").split())

    def _check_alive(self, result: pq.abc.PGresult) -> None:
        if self._field(result, pq.DiagnosticField.SEVERITY_NONLOCALIZED) in ("FATAL", "PANIC", ""):
            cause = self._field(result, pq.DiagnosticField.MESSAGE_PRIMARY)
            raise psycopg.OperationalError(cause or "the connection was lost")

    def _refusal(self, result: pq.abc.PGresult) -> Rejected:
        state = self._field(result, pq.DiagnosticField.SQLSTATE)
        message = self._field(result, pq.DiagnosticField.MESSAGE_PRIMARY)
        if "marked as essential" in message and self._warning:  # Citus gives a worker's error as a warning.
            state, message = self._warning[0], f"{self._warning[1]}: {message}"
        # The detail of a constraint violation quotes the row, and users' data stays out of the history.
        detail = self._field(result, pq.DiagnosticField.MESSAGE_DETAIL)
        if state[:2] in ("22", "23"):
            detail = "".join(re.findall(r'still referenced from table "[^"]*"(?=\.$)', detail))
        message += f" ({detail})" * bool(detail)
        kind = (
            Busy
            if state in _BUSY
            else Stale
            if state in _STALE
            else TooSlow
            if state == "57014"
            else Rejected
        )
        return kind(message, state)


def set_local(name: str, value: object) -> str:
    return f"SET LOCAL {name} = {literal(str(value))}"
