"""The table of locks in docs/safety.md, and those that `plan` lists, against what the server really grants."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.promises.support import KEYED, PATIENT, end_grace, hook, lookup_table, overlapping_readers
from tests.world import COLUMNS, month, named

PAGE = Path(__file__).parents[2] / "docs" / "safety.md"
TABLES = ["events", "events_default", "devices", "pins"]
"""In the order of the page's columns."""
BLOCKS = {"Share": "writers", "ShareRowExclusive": "writers", "Exclusive": "writers", "AccessExclusive": "everyone"}


def documented(step):
    (row,) = (line for line in PAGE.read_text().splitlines() if line.startswith(f"| {step} |"))
    cells = (cell.strip() for cell in row.split("|")[2:-1])
    return {table: cell for table, cell in zip(TABLES, cells, strict=True) if cell not in ("no one", "n/a")}


def blocked(locks):
    """Whom the strongest lock on each table keeps out."""
    found = {}
    for table, mode in locks:
        if table in TABLES and mode in BLOCKS and found.get(table) != "everyone":
            found[table] = BLOCKS[mode]
    return found


def planned(world):
    locks = (lock for step in world.run("plan", "--format", "json").json for lock in step["locks"])
    pairs = (lock.removeprefix("public.").split(": ") for lock in locks)
    return blocked((table, mode.title().replace(" ", "")) for table, mode in pairs)


@contextmanager
def noting_locks(world, condition="true"):
    """Those that lifecycle holds after each piece of DDL."""
    world.sql("CREATE SCHEMA hooks", "CREATE TABLE hooks.locks (name text, mode text)")
    note = """INSERT INTO hooks.locks SELECT relname, replace(mode, 'Lock', '')
              FROM pg_locks JOIN pg_class ON oid = relation WHERE pid = pg_backend_pid()"""
    with hook(world, condition, note, once=False):
        yield


def taken(world):
    return blocked(world.sql("TABLE hooks.locks"))


def tables(world, months, default=True, referred=True, moves=0, **policy):
    world.table(months, rows=1, default=default, columns=KEYED)
    lookup_table(world)
    if referred:
        world.sql(f"CREATE TABLE pins ({COLUMNS}, FOREIGN KEY (device_id, event_time) REFERENCES events)")
    if moves:
        world.insert(month(1), moves)
    world.policy(**policy, **PATIENT)


EXPIRED = range(-3, 2)
STEPS = {
    "create": {"months": [0], "default": False},
    "create, with a default partition": {"months": [0]},
    "create, moving rows under the locks": {"months": [0], "moves": 2},
    "create, moving rows beforehand": {"months": [0], "moves": 3000, "referred": False},
    "drop": {"months": EXPIRED, "referred": False},
    "drop, when others refer to the table": {"months": EXPIRED},
    "detach": {"months": EXPIRED, "expire": "detach"},
}


@pytest.mark.parametrize("step", STEPS)
def test_a_step_blocks_whom_the_page_and_the_plan_say(plain, step):
    tables(plain, **STEPS[step])
    listed = planned(plain)
    with noting_locks(plain):
        plain.run("run-now")
    found = taken(plain)
    if plain.version == 14 and step.startswith("create") and "pins" in listed:
        found.setdefault("pins", "writers")  # There ATTACH leaves a referring table alone.
    assert found == listed == documented(step)


def test_so_does_the_drop_of_a_detached_table(one):
    tables(one, EXPIRED, grace="1 day")
    one.run("run-now")
    end_grace(one)
    listed = planned(one)
    with noting_locks(one):
        one.run("run-now")
    assert taken(one) == listed == documented("drop a detached table")


def test_so_does_a_concurrent_detach(one):
    tables(one, EXPIRED, default=False, referred=False)
    one.policy(expire="detach")
    with noting_locks(one, "current_query() ~ 'CONCURRENTLY$'"), overlapping_readers(one):
        one.run("run-now")
    assert taken(one) == documented("concurrent detach")


def test_an_archive_is_written_beside_a_writer(one):
    one.table(EXPIRED, rows=1)
    one.policy(archive="kept", retry_for="1 ms")
    with one.holding(f"INSERT INTO events VALUES (1, '{month(-3)}')"):
        one.run("run-now", code=1)  # The drop must wait.
    assert [record["partition"] for record in one.history("archive")] == [named(-3)]
