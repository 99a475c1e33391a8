"""One connection, where a transaction is one round trip and no wait is endless.

Statements go out as a pipeline with their COMMIT, so no lock is ever held across the network or while
this process is paused. All settings are local, so nothing stays behind on a pooled connection.
"""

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

from scheduler import text
from scheduler.errors import Stopped, Unreachable
from scheduler.planning.periods import BEGINNING, END
from scheduler.postgres import address, refusals, settings

Rows = list[tuple[Any, ...]]

QUICK = 20.0
"""Seconds allowed for a statement that reads no user data."""
SLOW = 24 * 3600.0
"""Seconds allowed for a statement that reads or writes a whole table."""
_GRACE = 10.0


class _Instant(Loader):
    """Results are read after COMMIT has put the connection's own DateStyle back, so psycopg's would guess."""

    def load(self, data: Buffer) -> datetime:
        value = bytes(data).decode()
        return END if value == "infinity" else BEGINNING if value[0] == "-" else datetime.fromisoformat(value)


class Database:
    def __init__(self, dsn: str, stop: Event | None = None) -> None:
        self.dsn = dsn
        self.label = address.describe(dsn)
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
        opening = settings.opening("READ ONLY", seconds, lock_timeout, self.citus)
        return self.send([*opening, *statements, "COMMIT"], seconds)[len(opening) : -1]

    def rows(self, statement: str, seconds: float = QUICK) -> Rows:
        return self.read(statement, seconds=seconds)[0]

    def write(self, *statements: str, seconds: float = QUICK, lock_timeout: float = 2) -> list[Rows]:
        sent = [(line, False) for line in settings.opening("READ WRITE", seconds, lock_timeout, self.citus)]
        sent += [*settings.with_paths(statements), ("COMMIT", False)]
        results = self.send([line for line, _ in sent], seconds)
        return [rows for rows, (_, asked) in zip(results, sent, strict=True) if asked]

    @contextmanager
    def transaction(self, mode: str = "READ WRITE", lock_timeout: float = 2) -> Iterator[None]:
        """For streaming. It spans round trips, so it must hold no lock that a writer waits for."""
        idle = "SET LOCAL idle_in_transaction_session_timeout = 0"
        self.send([*settings.opening(mode, SLOW, lock_timeout, self.citus), idle])
        try:
            yield
        except BaseException:
            self.close()  # Rolls back from any state, even the middle of a COPY.
            raise
        if self._connection:  # A watcher's may have been closed on a stop.
            self.send(["COMMIT"])

    def stream(self, statement: str) -> Iterator[tuple[Any, ...]]:
        with self.transaction("READ ONLY"):
            self.send([f"DECLARE rows NO SCROLL CURSOR FOR {statement}"])
            while rows := self.send(["FETCH 5000 FROM rows"], 600)[0]:
                yield from rows

    def send(self, statements: Sequence[str], seconds: float = QUICK) -> list[Rows]:
        """Sends the statements together. The first failure rolls the transaction back, and is raised."""
        with self._talking() as wire:
            deadline = time.monotonic() + seconds + _GRACE
            wire.enter_pipeline_mode()
            for statement in statements:
                wire.send_query_params(statement.encode(), None)
            wire.pipeline_sync()
            results = []
            while not (result := self._result(wire, deadline)) or result.status != pq.ExecStatus.PIPELINE_SYNC:
                results += [result] if result else []
                if result and result.status == pq.ExecStatus.FATAL_ERROR:
                    refusals.raise_if_fatal(result)
            wire.exit_pipeline_mode()
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                refusal = refusals.refusal(result, self._warning)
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
                        raise Stopped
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
            raise refusals.refusal(result, self._warning)

    def _finish(self, wire: pq.abc.PGconn, seconds: float) -> int:
        deadline = time.monotonic() + seconds + _GRACE
        first, *_ = iter(lambda: self._result(wire, deadline), None)
        if first.status == pq.ExecStatus.FATAL_ERROR:
            refusals.raise_if_fatal(first)
            raise refusals.refusal(first, self._warning)
        return first.command_tuples or 0

    @contextmanager
    def _talking(self) -> Iterator[pq.abc.PGconn]:
        """The one place where the driver's errors are translated."""
        try:
            if not self._connection:
                self._connection = psycopg.connect(**address.parameters(self.dsn))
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
                raise Stopped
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
