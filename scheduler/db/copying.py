"""COPY TO through libpq. psycopg's loop over the rows takes several times as long: `make bench ARGS=copy_out`."""

import select
from collections.abc import Iterator

from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn, PGresult

_BLOCK = 1 << 20


def _await(wire: PGconn, events: int = select.POLLIN) -> None:
    ready = select.poll()
    ready.register(wire.socket, events)
    ready.poll()
    wire.consume_input()


def flush(wire: PGconn) -> None:
    """Else libpq would keep in memory all that the server has yet to take."""
    while wire.flush():
        _await(wire, select.POLLIN | select.POLLOUT)


class CopyOut:
    def __init__(self, wire: PGconn, statement: str) -> None:
        self._wire = wire
        wire.send_query(statement.encode())
        flush(wire)
        self._expect(ExecStatus.COPY_OUT)

    def blocks(self) -> Iterator[bytearray]:
        take, block = self._wire.get_copy_data, bytearray()
        while True:
            length, row = take(1)
            if length > 0:
                block += row
                if len(block) >= _BLOCK:
                    yield block
                    block = bytearray()
            elif length == 0:
                _await(self._wire)
            else:
                yield block
                return

    def finish(self) -> int:
        """The number of rows, as the server counts them."""
        rows = self._expect(ExecStatus.COMMAND_OK).command_tuples or 0
        self._next_result()
        return rows

    def _next_result(self) -> PGresult | None:
        while self._wire.is_busy():
            _await(self._wire)
        return self._wire.get_result()

    def _expect(self, status: ExecStatus) -> PGresult:
        result = self._next_result()
        assert result, "every statement has a result"
        if result.status != status:
            self._next_result()
            raise error_from_result(result)
        return result
