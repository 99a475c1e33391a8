"""Ends a wait for the server, which psycopg would keep up for ever."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread
from typing import Any

import psycopg

_TICK = 0.25
_LETS_FINISH = 0.5
"""After a stop, a statement gets this many seconds to finish by itself."""


class Watchdog:
    def __init__(self, connection: psycopg.Connection[Any], stop: Event) -> None:
        self.has_cut = False
        self._connection, self._stop = connection, stop
        self._wait: tuple[float, float] | None = None
        self._lock, self._dismissed = Lock(), Event()
        Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def waiting(self, seconds: float) -> Iterator[None]:
        self.allow(seconds)
        try:
            yield
        finally:
            with self._lock:
                self._wait = None

    def allow(self, seconds: float) -> None:
        self._wait = (time.monotonic(), seconds)

    def dismiss(self) -> None:
        with self._lock:
            self._dismissed.set()

    def _watch(self) -> None:
        while not self._dismissed.wait(_TICK):
            with self._lock:
                if not self._wait or self._dismissed.is_set():
                    continue
                since, allowed = self._wait
                if time.monotonic() - since > (_LETS_FINISH if self._stop.is_set() else allowed):
                    self._cut()
                    return

    def _cut(self) -> None:
        self.has_cut = True
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=2)
        with suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(self._connection.fileno())) as wire:
            wire.shutdown(socket.SHUT_RDWR)
