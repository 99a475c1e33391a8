"""A table with a wide partition, an application that writes to it, and a way to act between a command's phases."""

import random
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from unittest.mock import patch

from scheduler.engine import job
from tests.promises.support import PATIENT, contents
from tests.world import COLUMNS, month

SPLIT = ("split", "events", "--yes")
KEYED = f"{COLUMNS}, PRIMARY KEY (device_id, event_time)"


class Killed(BaseException):
    """Ends a command where it is, with nothing cleaned up."""


def wide(world, columns=KEYED, months=5, lower="MINVALUE", upper=None, default=False, **policy):
    """`events_old` has 20 rows in each month up to this one, and `mirror` is a plain copy of them."""
    world.table(columns=columns, default=default)
    world.partition("events_old", lower, upper or month(1))
    for offset in range(1 - months, 1):
        world.insert(month(offset), 20)
    world.sql("CREATE TABLE mirror AS SELECT * FROM events")
    world.policy(**{"retain": "forever", **PATIENT, **policy})


def write(world, chance, oldest=-4, newest=0):
    """Inserts, updates, moves and deletes rows of `events`, and the same ones of `mirror`."""
    at, moved = (month(chance.randint(oldest, newest)) + timedelta(seconds=chance.uniform(1, 2e6)) for _ in range(2))
    one, other, third = (chance.randrange(20) for _ in range(3))
    start = month(chance.randint(oldest, newest))
    first = f"event_time BETWEEN '{start}' AND '{start + timedelta(seconds=1)}'"
    for table in ("events", "mirror"):
        world.sql(
            f"INSERT INTO {table} (device_id, event_time) VALUES ({one}, '{at}')",
            f"UPDATE {table} SET detail = '[{other}]' WHERE device_id = {one}",
            f"UPDATE {table} SET event_time = '{moved}' WHERE device_id = {other} AND {first}",
            f"DELETE FROM {table} WHERE device_id = {third} AND {first}",
        )


def assert_mirrored(world):
    assert contents(world) == contents(world, "mirror")


@contextmanager
def between_phases(world, act):
    """`act` gets the number of the phase that is about to run, and the phase."""
    numbers, real = count(), job.execute

    def execute(db, plan, phases, guards):
        act(next(numbers), phases[0])
        return real(db, plan, phases, guards)

    with patch.object(job, "execute", execute), world.unwatched():
        yield


def under_writes(world, seed=1, **months):
    chance = random.Random(seed)

    def act(number, phase):
        assert_mirrored(world)
        write(world, chance, **months)

    return between_phases(world, act)


def in_turn(world, *acts):
    """Each pair has words of a phase's reason, and what to do before the next such phase."""
    left = list(acts)

    def perhaps(number, phase):
        if left and phase.record and left[0][0] in phase.record.reason:
            left.pop(0)[1]()

    return between_phases(world, perhaps)


def once_before(world, reason, act):
    return in_turn(world, (reason, act))


def kill():
    raise Killed


def stopped_before(world, reason, *command):
    try:
        with once_before(world, reason, kill):
            world.run(*command or SPLIT)
    except Killed:
        return
    raise AssertionError(f"no phase {reason}")
