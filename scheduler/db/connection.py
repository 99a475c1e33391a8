"""One connection, where a transaction is one message and no wait is endless.

The server reads a message whole before it runs any of it. So no lock is ever held across the network, or while
this process is paused. All settings are local, so nothing stays behind on a pooled connection.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from itertools import islice
from threading import Event
from typing import Any, Self, TypeVar, cast

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.rows import dict_row, tuple_row

from scheduler import text
from scheduler.db import address, copying, refusals, settings
from scheduler.db.watchdog import Watchdog
from scheduler.ddl.encoding import OWN_ENCODING, USUAL_ENCODING
from scheduler.ddl.quoting import milliseconds
from scheduler.errors import LifecycleError, Silent, Stopped, Unreachable
from scheduler.model.bounds import BEGINNING, END

A = TypeVar("A")
R = TypeVar("R")
Rows = list[Any]
"""Tuples, or dictionaries where they were asked for by name."""

QUICK = 20.0
"""Seconds allowed for a statement that reads no user data."""
SLOW = 24 * 3600.0
"""Seconds allowed for a statement that reads or writes a whole table."""
GRACE = 10.0
_BETWEEN_BLOCKS = 600.0
_ROWS_AT_ONCE = 500
_READING, _WRITING = "REPEATABLE READ READ ONLY", "READ COMMITTED READ WRITE"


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
        self.on_progress: Callable[[str, int, int], None] = lambda what, done, total: None
        self.rows_copied = 0
        """By the last `copy_out`, as the server counts them."""
        self._warning: tuple[str, str] | None = None
        self._connection: psycopg.Connection[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def another(self, stoppable: bool = True) -> "Database":
        twin = Database(self.dsn, self.stop if stoppable else None)
        twin.citus = self.citus
        return twin

    def side_by_side(self, work: Callable[["Database", A], R], first: A, second: A) -> tuple[R, R]:
        """For a long read that has independent halves. The second gets a connection of its own, if it can."""
        with self.another() as other, ThreadPoolExecutor(1) as pool:
            later = pool.submit(work, other, second)
            try:
                one, trouble = work(self, first), later.exception()
            except BaseException:
                other.cancel()
                raise
        is_refused = isinstance(trouble, Unreachable) and not isinstance(trouble, Silent)
        return one, work(self, second) if is_refused else later.result()

    @property
    def pid(self) -> int:
        """Of the server's process. A pooler makes one up."""
        return self._connect().info.backend_pid

    def close(self) -> None:
        if self._connection:
            self._watchdog.dismiss()
            self._connection.close()
            self._connection = None

    def read(
        self,
        *statements: str,
        seconds: float = QUICK,
        lock_timeout: float = 2,
        named: bool = False,
        by_index: bool = False,
    ) -> list[Rows]:
        """All see the same snapshot. `by_index` is as for `look_up`."""
        opening = [*self._opening(_READING, seconds, lock_timeout), *([settings.BY_INDEX] if by_index else [])]
        return self.send([*opening, *statements, "COMMIT"], seconds, named)[len(opening) : -1]

    def read_apart(
        self, statements: Sequence[str], seconds: float, lock_timeout: float, first: Sequence[str] = ()
    ) -> list[Rows]:
        """One round trip, but a transaction for each, so that their locks do not add up. Each begins with `first`."""
        opening = [*self._opening(_READING, seconds, lock_timeout), *first]
        message = [part for statement in statements for part in (*opening, statement, "COMMIT")]
        return self.send(message, min(seconds * len(statements), SLOW))[len(opening) :: len(opening) + 2]

    def rows(self, statement: str, seconds: float = QUICK, named: bool = False) -> Rows:
        return self.read(statement, seconds=seconds, named=named)[0]

    def look_up(self, statement: str, named: bool = False) -> Rows:
        """For the catalog and the ledger. Their statistics are often stale, and must not turn a lookup into a scan."""
        return self.read(statement, named=named, by_index=True)[0]

    def write(self, *statements: str, seconds: float = QUICK, lock_timeout: float = 2, longer: float = 0) -> list[Rows]:
        """`longer` is how many more seconds the statements allow themselves."""
        opening = self._opening(_WRITING, seconds, lock_timeout)
        return self.send([*opening, *statements, "COMMIT"], seconds + longer)[len(opening) : -1]

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        """For streaming. It spans round trips, so it must hold no lock that the application waits for."""
        self.send(self._opening(_WRITING if writes else _READING, SLOW, 2))
        try:
            yield
        except BaseException:
            self.close()  # Rolls back from any state, even the middle of a COPY.
            raise
        if self._connection and self._connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            self.send(["COMMIT"])

    def stream(self, statement: str) -> Iterator[tuple[Any, ...]]:
        """The server sends on while the caller works. Nothing else can use the connection until the last row."""
        streaming = self._connect().cursor().stream(statement.encode(), size=_ROWS_AT_ONCE)
        with self.transaction(writes=False), closing(cast(Generator[Any, None, None], streaming)) as rows:
            while True:
                with self._talking(_BETWEEN_BLOCKS):
                    block = list(islice(rows, _ROWS_AT_ONCE))
                if not block:
                    return
                yield from block

    def send(self, statements: Sequence[str], seconds: float = QUICK, named: bool = False) -> list[Rows]:
        """Sends the statements as one message. The first failure rolls the transaction back, and is raised."""
        with self._talking(seconds) as connection:
            cursor: psycopg.Cursor[Any] = connection.cursor(row_factory=dict_row if named else tuple_row)
            cursor.execute("\n;".join(statements).encode())
            results = [cursor.fetchall() if cursor.rownumber is not None else []]
            while cursor.nextset():
                results.append(cursor.fetchall() if cursor.rownumber is not None else [])
            return results

    @contextmanager
    def alone(self, seconds: float, lock_wait: float | None = None) -> Iterator["Database"]:
        """An open connection for a statement that cannot be inside a transaction, and so can have no local settings.

        Its settings end with it. Behind a pooler they would pass to the next client, so there the role's own apply.
        """
        with self.another() as own:
            if own.rows("SELECT pg_backend_pid()")[0][0] == own.pid:
                limits = {
                    "statement_timeout": milliseconds(seconds),
                    "lock_timeout": milliseconds(lock_wait or seconds),
                }
                if not self.citus:  # As in a transaction: see `settings.opening`.
                    limits["synchronous_commit"] = "local"
                if own._connect().info.server_version >= 170000:
                    limits["transaction_timeout"] = "0"
                calls = (f"pg_catalog.set_config('{name}', '{value}', false)" for name, value in limits.items())
                own.send(["SELECT " + ", ".join(calls)])
            yield own

    def copy_out(self, statement: str) -> Generator[bytearray, None, None]:
        """Rows of COPY data, joined into blocks. Use inside `transaction`, and close it before that ends."""
        with self._in_own_encoding(), self._talking(_BETWEEN_BLOCKS) as connection:
            for block in copying.blocks_of(connection.pgconn, statement.encode(connection.info.encoding)):
                if self.stop.is_set():
                    raise Stopped
                yield block
                self._watchdog.allow(_BETWEEN_BLOCKS)
            self.rows_copied = copying.finish(connection.pgconn)

    def copy_in(self, statement: str, blocks: Iterable[bytes]) -> int:
        """Returns the number of rows loaded. Use inside `transaction`."""
        with self._in_own_encoding(), self._talking(_BETWEEN_BLOCKS) as connection, connection.cursor() as cursor:
            with cursor.copy(statement) as copy:
                for block in blocks:
                    if self.stop.is_set():
                        raise Stopped
                    copy.write(block)
                    copying.flush(connection.pgconn)
                    self._watchdog.allow(_BETWEEN_BLOCKS)
                self._watchdog.allow(SLOW)
            return cursor.rowcount

    @contextmanager
    def _in_own_encoding(self) -> Iterator[None]:
        """After a failure the transaction is rolled back, and the setting with it."""
        if self.citus:
            self.send([OWN_ENCODING])
        yield
        if self.citus:
            self.send([USUAL_ENCODING])

    def cancel(self) -> None:
        if self._connection:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=2)

    def _opening(self, mode: str, seconds: float, lock_timeout: float) -> list[str]:
        return settings.opening(mode, seconds, lock_timeout, self._connect().info.server_version, self.citus)

    def _connect(self) -> psycopg.Connection[Any]:
        if not self._connection:
            try:
                made = psycopg.connect(**address.parameters(self.dsn), autocommit=True, prepare_threshold=None)
            except psycopg.Error as problem:
                raise self._unreachable(problem) from None
            made.adapters.register_loader("timestamptz", _Instant)
            made.add_notice_handler(self._warned)
            self._connection, self._watchdog = made, Watchdog(made, self.stop)
        return self._connection

    @contextmanager
    def _talking(self, seconds: float) -> Iterator[psycopg.Connection[Any]]:
        """The one place where the driver's errors are translated."""
        connection, self._warning = self._connect(), None
        watchdog = self._watchdog
        try:
            with watchdog.waiting(seconds + GRACE):
                yield connection
        except psycopg.Error as problem:
            if watchdog.has_cut:
                self.close()
                raise self._cut_off() from None
            if connection.broken or refusals.ends_the_connection(problem.diag):
                self.close()
                raise self._unreachable(problem) from None
            refusal = refusals.refusal(problem.diag, self._warning)
            if connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                self.send(["ROLLBACK"])
            raise refusal from None
        if watchdog.has_cut:  # The answer came just in time, but the connection is of no more use.
            unfinished = connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE
            self.close()
            if unfinished:
                raise self._cut_off()

    def _cut_off(self) -> LifecycleError:
        return Stopped() if self.stop.is_set() else Silent(f"cannot reach {self.label}: the server stopped answering")

    def _unreachable(self, problem: psycopg.Error) -> Unreachable:
        cause = " ".join(str(problem).split("\n")[0].split()).removeprefix("connection failed: ")
        return Unreachable(text.scrub(f"cannot reach {self.label}: {cause}"))

    def _warned(self, notice: psycopg.errors.Diagnostic) -> None:
        self._warning = self._warning or (notice.sqlstate or "", notice.message_primary or "")
