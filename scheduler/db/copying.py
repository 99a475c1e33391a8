"""COPY at the level of libpq, in bounded memory.

libpq hands over one row at a time. psycopg's own loop takes longer for each than the server takes to send it.
"""

import select
from collections.abc import Iterator

from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn, PGresult

_BLOCK = 1 << 20
_ENDED = -1


def _wait(wire: PGconn, events: int = select.POLLIN) -> None:
    ready = select.poll()
    ready.register(wire.socket, events)
    ready.poll()
    wire.consume_input()


def flush(wire: PGconn) -> None:
    """Else libpq would keep in memory all that the server has yet to take."""
    while wire.flush():
        _wait(wire, select.POLLIN | select.POLLOUT)


def _result(wire: PGconn) -> PGresult | None:
    while wire.is_busy():
        _wait(wire)
    return wire.get_result()


def blocks_of(wire: PGconn, statement: bytes) -> Iterator[bytearray]:
    """The data of a COPY TO, in blocks of whole rows. It is complete only if `finish` then succeeds."""
    wire.send_query(statement)
    flush(wire)
    first = _result(wire)
    assert first
    if first.status != ExecStatus.COPY_OUT:
        _last(wire, first)
    next_row, block = wire.get_copy_data, bytearray()
    while True:
        length, row = next_row(1)
        while length > 0:  # Until the rows that have arrived are used up.
            block += row
            length, row = next_row(1)
        if length == _ENDED:
            yield block
            return
        if len(block) >= _BLOCK:
            yield block
            block = bytearray()
        _wait(wire)


def finish(wire: PGconn) -> int:
    """The number of rows that the server says it sent."""
    result = _result(wire)
    assert result
    return _last(wire, result).command_tuples or 0


def _last(wire: PGconn, result: PGresult) -> PGresult:
    failure = error_from_result(result) if result.status != ExecStatus.COMMAND_OK else None
    while _result(wire):
        pass
    if failure:
        raise failure
    return result
