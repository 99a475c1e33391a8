"""Tells people of each new kind of finding, and when a table recovers. Sending never holds up maintenance."""

import importlib.util
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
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


@dataclass(eq=False)
class Message:
    title: str
    body: str
    news: Sequence[News]
    taken: bool = False
    """By any URL."""
    missed_by: list[int] = field(default_factory=list)
    urls: int = 0

    @property
    def is_settled(self) -> bool:
        return self.taken or len(self.missed_by) == self.urls


def messages(news: Sequence[News]) -> list[Message]:
    """Many tables at once share one."""
    found = []
    for recovered, state in ((False, "needs attention"), (True, "has recovered")):
        some = [one for one in news if recovered == (one.trouble is None)]
        lines = [f"{one.subject} in {one.database}: {one.trouble or 'all is well again.'}" for one in some]
        if len(lines) > _ONE_BY_ONE:
            body = "\n".join([*lines[:_ONE_BY_ONE], "For the rest: lifecycle status"])
            found.append(Message(f"lifecycle: each of {len(lines):,} tables {state}", body, some))
        else:
            found += [
                Message(f"lifecycle: {one.subject} {state}", line, [one]) for one, line in zip(some, lines, strict=True)
            ]
    return found


def lost(sent: Sequence[Message]) -> list[News]:
    return [one for message in sent if not message.taken for one in message.news if one.kinds]


class Notifier:
    """Each URL has a thread of its own, so that a dead one delays no other."""

    def __init__(self) -> None:
        self._queues: dict[str, Queue[Message]] = {}

    def send(self, urls: Sequence[str], news: Sequence[News]) -> list[Message]:
        sent = messages(news)
        for message in sent:
            message.urls = len(urls)
            for place, url in enumerate(urls, 1):
                fresh: Queue[Message] = Queue(1000)
                if self._queues.setdefault(url, fresh) is fresh:
                    Thread(target=self._deliver, args=(url, place), daemon=True).start()
                try:
                    self._queues[url].put_nowait(message)
                except Full:
                    message.missed_by.append(place)
                    logs.warning(f"notify URL {place} is far behind, so a message was dropped")
        return sent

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
            message = queue.get()
            kind = apprise.NotifyType.WARNING if message.news[0].trouble else apprise.NotifyType.SUCCESS
            for pause in _PAUSES if understood else _PAUSES[:1]:
                time.sleep(pause)
                body, form = text.scrub(message.body), apprise.NotifyFormat.TEXT
                if sent := understood and target.notify(body, message.title, kind, body_format=form):
                    message.taken = True
                else:
                    how = "did not take" if understood else "is not valid, and missed"
                    logs.warning(f"notify URL {place} {how}: {message.title}")
                if not pause:
                    queue.task_done()  # A command that is about to exit waits for the first try only.
                if sent:
                    break
            else:
                message.missed_by.append(place)
