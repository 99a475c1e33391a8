"""What keeps expired partitions: the brake, the clock check, and holds."""

import os
import pty
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time

from tests.world import eventually, month, named, names


def test_a_new_policy_that_removes_most_of_a_table_waits_for_approval(world):
    world.table(range(-6, -1), rows=5)
    world.policy()
    outcome = world.run("run-now", code=1)
    assert all(
        words in outcome.out for words in ("4 of the 5", named(-6), "B)", "lifecycle run-now public.events --yes")
    )
    assert world.partitions() == names(range(-6, 2))
    world.converge("--yes")
    assert world.partitions() == names(range(-2, 2))


def test_partitions_whose_rows_were_deleted_do_not_count(one):
    one.table(range(-4, 2), rows=5)
    one.sql(f"DELETE FROM events WHERE event_time >= '{month(-1)}'")
    one.policy()
    assert "2 of the 3" in one.run("run-now", code=1).out


def test_a_lock_that_hides_the_sizes_neither_trips_nor_releases_the_brake(one):
    one.table(range(-4, 2))
    for offset in (-4, -3):
        one.insert(month(offset))
    one.policy(retry_for="1 second")
    with one.holding(f"LOCK {', '.join(names(range(-2, 2)))}"):
        assert "could not be measured" in one.run("run-now", code=1).out
    assert "2 of the 2" in one.run("run-now", code=1).out


def test_a_shortened_retain_waits_until_approved_once(one):
    one.table(range(-3, 2), rows=5)
    one.policy(retain="3 months")
    one.converge()
    one.policy()
    for _ in range(2):
        assert "shortened from 3 months to 2 months" in one.run("run-now", code=1).out
    assert one.exists(named(-3))
    one.converge("--yes")
    one.partition(named(-3), month(-3), month(-2))
    one.converge()
    assert [record["reason"] for record in one.history("policy")] == ["retain: 3 months -> 2 months"]


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"\n", 1)])
def test_on_a_terminal_the_brake_asks(one, answer, code):
    one.table(range(-6, 2))
    for offset in (-6, -5):
        one.insert(month(offset))
    one.policy()
    ours, theirs = pty.openpty()
    process = one.spawn("run-now", stdin=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    while b"[y/N]" not in shown:
        shown += os.read(ours, 4096)
    os.write(ours, answer)
    with pytest.raises(OSError, match="Input/output"):
        while True:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.wait() == code
    assert one.exists(named(-6)) == bool(code)
    assert b'"event"' not in shown


def test_nothing_expires_when_the_clocks_disagree(one):
    one.table(range(-3, 0))
    one.policy()
    with freeze_time(datetime.now(UTC) + timedelta(minutes=10), tick=True, ignore=["psycopg", "threading"]):
        assert "clock is" in one.run("run-now", "--yes", code=1).out
    assert one.partitions() == names(range(-3, 2))


def test_a_hold_keeps_what_it_overlaps_until_released(world):
    world.table(range(-5, 2))
    world.policy()
    span = ("--from", f"{month(-4) + timedelta(days=3):%Y-%m-%d}", "--to", f"{month(-3):%Y-%m-%d}")
    world.run("hold", "add", "events", "--reason", "case '4711'; --", *span)
    assert "case '4711'; --" in world.converge("--yes").out
    assert world.partitions() == names([-4, -2, -1, 0, 1])
    (hold,) = world.run("hold", "list", "--format", "json").json
    assert world.findings() == {}
    world.run("status")
    world.run("hold", "release", hold["id"])
    world.run("hold", "release", hold["id"], code=1)
    world.converge()
    assert [record["action"] for record in world.history()] == ["hold", "drop", "drop", "release", "drop"]


def test_a_hold_ends_by_itself_and_bad_ones_are_refused(one):
    one.table(range(-3, 2))
    one.policy()
    one.run("hold", "add", "events", "--reason", "brief", "--until", "10 days")
    assert one.run("plan", "--format", "json").json == []
    later = one.run("plan", "--format", "json", "--at", (datetime.now(UTC) + timedelta(days=11)).isoformat()).json
    assert named(-3) in [step["partition"] for step in later]
    for bad in (["--until", "2001-01-01"], ["--from", "2030-01-01", "--to", "2029-01-01"], ["--from", "01/02/2026"]):
        one.run("hold", "add", "events", "--reason", "x", *bad, code=2)
    assert "is a partition" in one.run("hold", "add", named(-3), "--reason", "x", code=2).err
    assert "does not exist" in one.run("hold", "add", "evnets", "--reason", "x", code=1).err


def test_a_hold_stops_a_run_that_is_under_way(world):
    world.table(range(-3, 1))
    world.policy()
    with world.holding(f"LOCK {named(-3)} IN ACCESS SHARE MODE"):
        process = world.spawn("run-now")
        eventually(lambda: world.exists(named(1)))
        world.run("hold", "add", "events", "--reason", "just in time")
    assert process.wait() == 0
    assert world.exists(named(-3))


def test_a_hold_survives_a_rename_and_a_dump_and_restore(own_server):
    world = own_server
    world.table(range(-4, 2))
    world.policy(grace="1 day")
    world.run("hold", "add", "events", "--reason", "keep", "--from", month(-3).isoformat())
    world.converge()
    world.sql("ALTER TABLE events RENAME TO readings")
    world.policy(table="readings", grace="1 day")
    server = world.host.server
    dump = subprocess.run([server.programs / "pg_dump", world.admin_dsn], capture_output=True, check=True).stdout
    world.admin("CREATE DATABASE restored")
    subprocess.run(
        [server.programs / "psql", "-vON_ERROR_STOP=1", server.dsn("restored")],
        input=dump,
        capture_output=True,
        check=True,
    )
    for dsn in (world.dsn, server.dsn("restored")):
        assert f"kept by hold 1 (keep): {named(-3)}" in world.run("run-now", "--yes", dsn=dsn).out
        assert world.findings(dsn=dsn) == {}
        assert world.run("status", "--format", "json", dsn=dsn).json[0]["detached"] == [named(-4)]


def test_when_holds_cannot_be_read_only_creation_goes_on(one):
    one.table(range(-3, 1))
    one.policy()
    one.run("hold", "add", "events", "--reason", "elsewhere", "--from", "2100-01-01")
    one.sql("REVOKE SELECT ON lifecycle.holds FROM current_user")
    assert "holds cannot be read" in one.run("run-now", "--yes", code=1).out
    assert one.partitions() == names(range(-3, 2))
