"""What goes on during a command. Each is a context manager that yields the DSN for the command to use."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from threading import Event

import psycopg
from hypothesis import strategies as st

from tests.model import application, features
from tests.model.mirror import BEGINNING, END, Hold, expect, expect_rows
from tests.model.relay import Point, Relay
from tests.world import eventually, month


@dataclass(frozen=True)
class Calm:
    @contextmanager
    def around(self, story):
        yield story.world.dsn


@dataclass(frozen=True)
class Kill:
    point: Point
    delivered: bool
    """Whether the server still gets the request, and so may commit what the command never hears of."""

    @contextmanager
    def around(self, story):
        cut = {"after" if self.delivered else "before": Relay.cut}
        with story.world.unwatched(), Relay(story.world, self.point, **cut) as relay:
            yield relay.dsn
        eventually(lambda: not story.world.lifecycle_connections())
        if relay.reached:
            story.note("killed")


@contextmanager
def _meanwhile(story, point, action):
    """Holds the command at the point, and calls `action(resume)` in a thread. The command goes on at `resume()`."""
    resumed, results = Event(), []

    def act():
        try:
            action(resumed.set)
        finally:
            resumed.set()

    def hold_up(_):
        results.append(pool.submit(act))
        resumed.wait()

    with story.world.unwatched(), ThreadPoolExecutor(1) as pool, Relay(story.world, point, before=hold_up) as relay:
        yield relay.dsn
    for result in results:
        result.result()


@dataclass(frozen=True)
class Ddl:
    point: Point
    feature: features.Feature
    open_for: float
    """How long the DDL keeps its locks while the command goes on: less than one wait for a lock, or several."""

    def around(self, story):
        def change(resume):
            def linger():
                if self.open_for:
                    resume()
                    time.sleep(self.open_for)

            if features.add(story, self.feature, linger):
                story.note("DDL during a command")
                story.mirror.met_ddl = True

        features.prepare(story, self.feature)
        return _meanwhile(story, self.point, change)


@dataclass(frozen=True)
class LateHold:
    point: Point
    on_ancestor: bool

    def around(self, story):
        def place(resume):
            table = story.top if self.on_ancestor else "events"
            with (story.world.folder / "hold.json").open("w+") as out:
                process = story.world.spawn("hold", "add", table, "--reason", "late", "--format", "json", stdout=out)
                _wait_for(process, 3)
                resume()  # If the command has a lock that the hold needs, it must be let go on.
                if process.wait() == 0:
                    since = story.now()
                    out.seek(0)
                    story.mirror.holds[json.load(out)[0]["id"]] = Hold(BEGINNING, END, since)
                    story.note("hold during a command", table)

        return _meanwhile(story, self.point, place)


@dataclass(frozen=True)
class NewerRow:
    point: Point

    def around(self, story):
        return _meanwhile(story, self.point, lambda _: application.redate_oldest(story))


@dataclass(frozen=True)
class Writes:
    """To old rows, one after another. No relay could place one between a swap's last catching up and its locks."""

    across: bool
    """Not during a run, or the mirror could not tell whether a row reached a month before that left."""

    @contextmanager
    def around(self, story):
        ended, deadline = Event(), time.monotonic() + 20  # A copy of a columnar partition needs a lull.

        def write():
            for turn in count():
                if ended.wait(0.001) or time.monotonic() > deadline:
                    return
                application.churn(story, turn, self.across)

        story.mirror.met_ddl = True
        with story.world.unwatched(), ThreadPoolExecutor(1) as pool:
            writing = pool.submit(write)
            try:
                yield story.world.dsn
            finally:
                ended.set()
        writing.result()


def _wait_for(process, seconds):
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.01)


@dataclass(frozen=True)
class OldSnapshot:
    """A reader takes its snapshot before the command, and first touches the table after it."""

    month: int

    @contextmanager
    def around(self, story):
        before, ended = dict(story.mirror.rows), Event()
        start, end = month(self.month), month(self.month + 1)

        def read():
            ended.wait(2)  # A command may wait for old snapshots without limit, as an index build does.
            answers = [_rows_or_none(story, reader, where) for where in ("true", f"at >= '{start}' AND at < '{end}'")]
            reader.execute("ROLLBACK")
            return answers

        def judge():
            stayed = {row.id: row for row in before.values() if row.id in story.mirror.rows}
            for rows, lower, upper in zip(answers.result(), (BEGINNING, start), (END, end), strict=True):
                if rows is not None:
                    wanted = [row for row in stayed.values() if lower <= row.at < upper]
                    where = "an old snapshot" + ("" if lower == BEGINNING else f", asked for {lower:%Y-%m},")
                    expect_rows([row for row in rows if row.id in stayed], wanted, "old snapshot", where)
                    known = all(row.id in before or row.id in story.mirror.ever_expired for row in rows)
                    expect(known, "old snapshot", f"{where} has rows that were never inserted")

        with story.world.connect(story.world.admin_dsn) as reader, ThreadPoolExecutor(1) as pool:
            reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            reader.execute("SELECT 1")
            answers = pool.submit(read)
            try:
                yield story.world.dsn
            finally:
                ended.set()
        story.note("old snapshot")
        story.afterwards.append(judge)


def _rows_or_none(story, reader, where):
    try:
        with reader.transaction():
            return story.rows(where=where, connection=reader)
    except psycopg.Error:
        return None


NEWER_ROWS = st.builds(NewerRow, st.builds(Point, st.just("change"), st.sampled_from([1, 1, 2, 3, 4])))


def disturbances():
    points = st.one_of(
        st.builds(Point, st.just("change"), st.sampled_from([1, 1, 1, 2, 2, 3, 4, 5, 6, 8])),
        st.builds(Point, st.just("commit"), st.sampled_from(range(1, 16))),
        st.builds(Point, st.just("request"), st.sampled_from(range(1, 40))),
    )
    kinds = {
        "calm": st.just(Calm()),
        "kill": st.builds(Kill, points, st.booleans()),
        "ddl": st.builds(Ddl, points, features.features(), st.sampled_from([0, 0.02, 0.15])),
        "hold": st.builds(LateHold, points, st.booleans()),
        "snapshot": st.builds(OldSnapshot, st.sampled_from([0, 1, -1, -2])),
    }
    weighted = ["calm"] * 4 + ["kill"] * 3 + ["ddl"] * 3 + ["snapshot", "hold"]
    return st.sampled_from(weighted).flatmap(kinds.get)


def during_a_copy(across):
    points = st.builds(Point, st.just("copy"), st.sampled_from(range(1, 14)))
    kinds = {
        "writes": st.just(Writes(across)),
        "kill": st.builds(Kill, points, st.booleans()),
        "ddl": st.builds(Ddl, points, features.features(), st.sampled_from([0, 0.02])),
        "any": disturbances(),
    }
    return st.sampled_from(["writes", "writes", "kill", "kill", "ddl", "any", "any"]).flatmap(kinds.get)
