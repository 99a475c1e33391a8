"""Keeps the memory of COPY FROM bounded."""

import select

from psycopg.pq.abc import PGconn


def flush(wire: PGconn) -> None:
    """Else libpq would keep in memory all that the server has yet to take."""
    while wire.flush():
        ready = select.poll()
        ready.register(wire.socket, select.POLLIN | select.POLLOUT)
        ready.poll()
        wire.consume_input()
