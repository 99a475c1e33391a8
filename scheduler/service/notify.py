"""Tells people of each new kind of finding, and when a table recovers. Sending never holds up maintenance."""

import importlib.util
import time
from collections.abc import Sequence
from queue import Full, Queue
from threading import Thread

from scheduler import logs, text
from scheduler.errors import UsageError
from scheduler.model.results import News

_ONE_BY_ONE = 10
_PAUSES = (0, 5, 60)


def require_apprise(urls: Sequence[str]) -> None:
    if urls and not importlib.util.find_spec("apprise"):
        raise UsageError('notify needs an extra. Install it with: pip install ".[notify]"')


def messages(news: Sequence[News]) -> list[tuple[str, str, bool]]:
    """Title, body, and whether it is good news. Many tables at once share a message."""
    found = []
    for recovered, state in ((False, "needs attention"), (True, "has recovered")):
        some = [one for one in news if recovered == (one.trouble is None)]
        lines = [f"{one.subject} in {one.database}: {one.trouble or 'all is well again.'}" for one in some]
        if len(lines) > _ONE_BY_ONE:
            body = "\n".join([*lines[:_ONE_BY_ONE], "For the rest: lifecycle status"])
            found.append((f"lifecycle: each of {len(lines):,} tables {state}", body, recovered))
        else:
            found += [
                (f"lifecycle: {one.subject} {state}", line, recovered) for one, line in zip(some, lines, strict=True)
            ]
    return found


class Notifier:
    """Each URL has a thread of its own, so that a dead one delays no other."""

    def __init__(self) -> None:
        self._queues: dict[str, Queue[tuple[str, str, bool]]] = {}

    def send(self, urls: Sequence[str], news: Sequence[News]) -> None:
        for message in messages(news):
            for place, url in enumerate(urls, 1):
                fresh: Queue[tuple[str, str, bool]] = Queue(1000)
                if self._queues.setdefault(url, fresh) is fresh:
                    Thread(target=self._deliver, args=(url, place), daemon=True).start()
                try:
                    self._queues[url].put_nowait(message)
                except Full:
                    logs.warning(f"notify URL {place} is far behind, so a message was dropped")

    def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while any(queue.unfinished_tasks for queue in self._queues.values()) and time.monotonic() < deadline:
            time.sleep(0.02)

    def _deliver(self, url: str, place: int) -> None:
        import apprise

        # A URL is named by its place in the list, because any part of it may be a token.
        target, queue = apprise.Apprise(), self._queues[url]
        understood = target.add(url)
        while True:
            title, body, recovered = queue.get()
            kind = apprise.NotifyType.SUCCESS if recovered else apprise.NotifyType.WARNING
            for pause in _PAUSES:
                time.sleep(pause)
                sent = understood and target.notify(
                    text.scrub(body), title, kind, body_format=apprise.NotifyFormat.TEXT
                )
                if not sent:
                    logs.warning(
                        f"notify URL {place} {'did not take' if understood else 'is not valid, and missed'}: {title}"
                    )
                if not pause:
                    queue.task_done()  # A command that is about to exit waits for the first try only.
                if sent or not understood:
                    break
