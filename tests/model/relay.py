"""Stands between a command and its server, and acts at a chosen message. It knows only PostgreSQL's protocol."""

import re
import shutil
import socket
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread

from psycopg.conninfo import make_conninfo

PORT = 5432
_WORDS = {
    "request": rb"",
    "commit": rb"\bCOMMIT\b",
    "copy": rb"lifecycle_copy_\d",
    "change": rb"\b(LOCK TABLE|ALTER TABLE|CREATE TABLE|DROP TABLE|CREATE UNIQUE INDEX|COPY)\b",
}


@dataclass(frozen=True)
class Point:
    """A command's n-th request that has one of `_WORDS` in it. A request ends with a Query or a Sync message."""

    kind: str
    number: int


class Relay:
    def __init__(self, world, point, before=None, after=None):
        """Calls `before(relay)` before the server has any of the request, and `after(relay)` once it has all."""
        self.point, self.before, self.after = point, before, after
        self.host, self.port = world.connection.info.host, world.connection.info.port
        self.folder = Path(tempfile.mkdtemp(prefix="relay-"))
        self.dsn = make_conninfo(world.dsn, host=str(self.folder), port=PORT, sslmode="disable")
        self.seen, self.reached, self.is_cut, self.closing = 0, False, False, False
        self.lock, self.sockets, self.threads = Lock(), [], []
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(self.folder / f".s.PGSQL.{PORT}"))
        self.listener.listen()

    def __enter__(self):
        self._start(self._accept)
        return self

    def __exit__(self, *_):
        self.cut()
        with socket.socket(socket.AF_UNIX) as knock:
            self.closing = True
            knock.connect(self.listener.getsockname())  # Wakes the thread that accepts.
            for thread in self.threads:
                thread.join()
        for each in (self.listener, *self.sockets):
            each.close()
        shutil.rmtree(self.folder)

    def cut(self):
        """Ends every connection and refuses new ones, which is all that the server knows of a kill."""
        with self.lock:
            self.is_cut = True
            for each in self.sockets:
                _hang_up(each)

    def _start(self, function, *arguments):
        thread = Thread(target=function, args=arguments, daemon=True)
        thread.start()
        self.threads.append(thread)

    def _accept(self):
        while not self.closing:
            client, _ = self.listener.accept()
            with self.lock:
                if self.is_cut:
                    client.close()
                    continue
                server = self._connect()
                self.sockets += [client, server]
                self._start(self._requests, client, server)
                self._start(self._answers, server, client)

    def _connect(self):
        if not self.host.startswith("/"):
            return socket.create_connection((self.host, self.port))
        server = socket.socket(socket.AF_UNIX)
        server.connect(f"{self.host}/.s.PGSQL.{self.port}")
        return server

    def _answers(self, server, client):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                client.sendall(data)
        _hang_up(client)

    def _requests(self, client, server):
        with suppress(OSError, EOFError), client.makefile("rb") as stream:
            server.sendall(_message(stream))  # The start-up message has no type.
            request = b""
            while kind := stream.read(1):
                request += kind + _message(stream)
                if kind in b"PBDEC":  # The parts of an extended query, which need no answer yet.
                    continue
                chosen = kind in b"QS" and self._is_chosen(request)
                if chosen and self.before:
                    self.before(self)
                server.sendall(request)
                request = b""
                if chosen and self.after:
                    self.after(self)
        _hang_up(server)

    def _is_chosen(self, request):
        if not re.search(_WORDS[self.point.kind], request):
            return False
        with self.lock:
            self.seen += 1
            self.reached |= self.seen == self.point.number
            return self.seen == self.point.number


def _message(stream):
    length = stream.read(4)
    if len(length) < 4:
        raise EOFError
    return length + stream.read(int.from_bytes(length) - 4)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
