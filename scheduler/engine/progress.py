"""Tells the caller how far a long statement has got."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from scheduler.db.connection import Database
from scheduler.errors import LifecycleError
from scheduler.model.phase import Gauge

_EVERY = 0.5


@contextmanager
def followed(db: Database, gauge: Gauge | None) -> Iterator[None]:
    if not gauge:
        yield
        return
    ended = Event()

    def follow() -> None:
        with db.another() as second, suppress(LifecycleError):
            while not ended.wait(_EVERY):
                share = second.rows(gauge.share)[0][0] or 0
                db.on_progress(gauge.what, round(min(share, 1) * gauge.rows), gauge.rows)

    thread = Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
