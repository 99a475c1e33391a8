"""`scheduler.Lifecycle`, as other programs use it."""

import json
import pickle
import subprocess
import sys
from datetime import timedelta
from threading import Thread

import pytest
from psycopg.conninfo import make_conninfo

from scheduler import Action, FindingKind, Lifecycle, LifecycleError, Unreachable, UsageError
from tests.promises.support import dump
from tests.servers import OWNER, PASSWORD, execute
from tests.world import COLUMNS, World, eventually, month, named, names

OLD = named(-3)


def opened(world, months=range(-3, 1), default=False, **policy):
    world.table(months, rows=2, default=default)
    world.policy(**policy)
    return Lifecycle.from_file(world.config, dsn=world.dsn)


def everything(world):
    return [line for line in dump(world).splitlines() if b"restrict " not in line]


def test_it_plans_applies_and_reports(world):
    lifecycle = opened(world, lock_timeout="5 seconds")
    plan = lifecycle.plan()
    steps = [step for step in plan.steps if not step.optional]
    assert [(step.action, step.label) for step in steps] == [("create", named(1)), (Action.DROP, OLD)]
    assert (plan.findings, "DROP TABLE" in steps[1].sql, "retain 2 months" in steps[1].reason) == ([], True, True)
    assert not lifecycle.status().ok and not world.exists("lifecycle.history")
    result = lifecycle.apply(plan)
    assert (result.ok, [step.sql for step in result.done], result.findings) == (True, [s.sql for s in plan.steps], [])
    assert world.partitions() == names(range(-2, 2))
    assert lifecycle.status().ok and lifecycle.audit().ok and lifecycle.run().ok
    assert [(record["partition"], record["rows"]) for record in lifecycle.history(actions=["drop"])] == [(OLD, 2)]
    again = lifecycle.apply(plan)
    assert (again.ok, again.done, [f.kind for f in again.findings]) == (False, [], [FindingKind.PLAN_CHANGED])
    eventually(lambda: not world.lifecycle_connections())


def test_what_it_returns_is_data_with_no_password(one):
    one.table(range(-3, 1), rows=2)
    one.policy(database=one.dsn, archive="kept")
    lifecycle = Lifecycle.from_file(one.config)
    plan = pickle.loads(pickle.dumps(lifecycle.plan()))
    returned = [plan, lifecycle.apply(plan), lifecycle.place_hold("events", "case 4711"), lifecycle.holds()]
    returned += [lifecycle.restore("events", OLD), list(lifecycle.history()), lifecycle.status()]
    assert returned[1].ok
    for value in returned:
        assert PASSWORD.encode() not in pickle.dumps(value), type(value)
    assert PASSWORD not in repr([*returned, lifecycle, lifecycle.audit(), lifecycle.history(), lifecycle.databases])


def test_changing_a_record_changes_no_other(one):
    lifecycle = opened(one)
    lifecycle.run()
    next(iter(lifecycle.history()))["policy"]["retain"] = "forever"
    assert {record["policy"]["retain"] for record in lifecycle.history()} == {"2 months"}


def test_it_prints_nothing(one):
    """In a process of its own, since pytest takes over logging."""
    opened(one, range(-4, 1), default=True, archive="kept")
    one.sql(f"CREATE VIEW dependent AS TABLE {named(-4)}")
    script = f"""if True:
        import logging, signal, sys
        from scheduler import Lifecycle
        lifecycle = Lifecycle.from_file(sys.argv[1], sys.argv[2])
        assert not lifecycle.apply(lifecycle.plan()).ok and not lifecycle.run().ok
        lifecycle.status(), lifecycle.audit(), list(lifecycle.history()), lifecycle.rescue("events"), lifecycle.draft()
        lifecycle.release_hold(lifecycle.restore("events", "{OLD}").hold.id)
        assert not logging.getLogger().handlers and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL"""
    done = subprocess.run([sys.executable, "-Wdefault", "-c", script, one.config, one.dsn], capture_output=True)
    assert (done.stderr.decode(), done.stdout, done.returncode) == ("", b"", 0)


def test_it_raises_only_our_errors(one):
    lifecycle, wrong = opened(one), []
    away = Lifecycle.from_file(one.config, make_conninfo(one.dsn, host=str(one.folder)))
    calls = [
        (UsageError, lambda: Lifecycle.from_file(one.folder / "absent.yaml")),
        (UsageError, lambda: Lifecycle.from_file(one.config, "not a dsn")),
        (UsageError, lambda: lifecycle.plan("other")),
        (UsageError, lambda: lifecycle.plan("a.b.c.d")),
        (UsageError, lambda: lifecycle.run(only="all")),
        (UsageError, lambda: lifecycle.run(approve="no")),
        (UsageError, lambda: lifecycle.rescue("events", approve="no")),
        (UsageError, lambda: lifecycle.restore("events", OLD, approve="no")),
        (UsageError, lambda: lifecycle.history(actions=["burn"])),
        (UsageError, lambda: lifecycle.apply(one.folder / "absent.json")),
        (UsageError, lambda: lifecycle.save(lifecycle.plan(), one.folder)),
        (UsageError, lambda: lifecycle.audit(against=one.config)),
        (UsageError, lambda: lifecycle.place_hold("events", " ")),
        (UsageError, lambda: lifecycle.place_hold("events", "a\0b")),
        (UsageError, lambda: lifecycle.place_hold("events", "a\udcffb")),
        (UsageError, lambda: lifecycle.restore("events", OLD, reason="a\0b")),
        (UsageError, lambda: lifecycle.place_hold("events", "why", month(1), month())),
        (UsageError, lambda: lifecycle.place_hold("events", "why", until=month() - timedelta(days=1))),
        (LifecycleError, lambda: lifecycle.place_hold('"a\0b"', "why")),
        (LifecycleError, lambda: lifecycle.place_hold('"a\udcffb"', "why")),
        (LifecycleError, lambda: lifecycle.plan(at=month().replace(year=9999))),
        (LifecycleError, lambda: lifecycle.status(at=month().replace(year=1))),
        (LifecycleError, lambda: lifecycle.release_hold(7)),
        (LifecycleError, lambda: lifecycle.restore("events", "absent")),
        (LifecycleError, lambda: lifecycle.restore("events", "absent", source=str(one.config))),
        (LifecycleError, lambda: lifecycle.rescue("events")),
        (LifecycleError, lambda: lifecycle.convert("events", "absent")),
        (LifecycleError, lambda: lifecycle.draft(str(one.folder / "absent.yaml"))),
        *((Unreachable, call) for call in (away.plan, away.run, away.status, away.audit, away.history, away.holds)),
    ]
    for number, (kind, call) in enumerate(calls):
        try:
            wrong.append((number, call()))
        except kind as error:
            assert PASSWORD not in str(error)
        except Exception as error:
            wrong.append((number, error))
    assert (wrong, one.partitions()) == ([], names(range(-3, 1)))


def test_previews_change_nothing(one):
    lifecycle = opened(one, range(-3, 2), default=True, archive="kept")
    one.insert(month(-6), 2)
    one.sql(f"CREATE TABLE plain ({COLUMNS})")
    one.policy({"archive": "kept"}, {"table": "plain"})
    before = everything(one)
    assert "ATTACH PARTITION" in one.run("rescue", "events", "--dry-run").out
    both = Lifecycle.from_file(one.config, one.dsn)
    assert [step.action for step in both.plan_convert("plain", "event_time").steps] == ["convert"]
    assert both.convert("plain", "event_time", confirm=lambda plan: False).done == []
    assert everything(one) == before
    lifecycle.run()
    before = everything(one)
    assert "FROM STDIN" in one.run("restore", "events", OLD, "--dry-run", "--yes").out
    assert [(step.action, step.moves) for step in lifecycle.plan_rescue("events").steps] == [
        ("create", 2),
        ("vacuum", 0),
    ]
    assert [step.label for step in lifecycle.plan_restore("events", OLD).steps] == [OLD]
    assert everything(one) == before


def braked(world):
    world.table(range(-4, 2))
    for offset in (-4, -3):
        world.insert(month(offset))


def test_an_approval_covers_only_the_steps_that_it_names(one):
    braked(one)
    one.policy()
    lifecycle = Lifecycle.from_file(one.config, one.dsn)
    drops = [step for step in lifecycle.plan().steps if step.waits]
    assert not lifecycle.run(approve=drops[:1]).ok and one.count() == 2
    assert lifecycle.run(approve=iter(drops)).ok and one.count() == 0


@pytest.fixture
def twins(one):
    """Two databases in one policy file. The second is made from the first, so its tables have the same OIDs."""
    braked(one)
    name = one.connection.info.dbname
    one.connection.close()
    execute(one.host.dsn, f"CREATE DATABASE {name}_twin TEMPLATE {name} OWNER {OWNER}")
    twin = World(one.host, make_conninfo(one.admin_dsn, dbname=f"{name}_twin"), one.folder)
    one.policy({"database": one.dsn}, {"database": twin.dsn})
    yield one, twin
    twin.close()
    execute(one.host.dsn, f"DROP DATABASE {name}_twin WITH (FORCE)")


@pytest.mark.parametrize("saved", [False, True])
def test_an_approval_for_one_database_is_none_for_another(twins, saved):
    one, twin = twins
    lifecycle = Lifecycle.from_file(one.config)
    plan = lifecycle.plan()
    approved = plan.tables[0].steps
    result = lifecycle.apply(plan, approve=approved) if saved else lifecycle.run(approve=approved)
    assert (one.count(), twin.count(), result.ok) == (0, 2, False)


def test_a_database_that_is_down_is_not_called_another_database(twins):
    one, twin = twins
    lifecycle = Lifecycle.from_file(one.config)
    lifecycle.save(lifecycle.plan(), file := one.folder / "plan.json")
    execute(one.host.dsn, f"ALTER DATABASE {twin.connection.info.dbname} ALLOW_CONNECTIONS false")
    result = lifecycle.apply(file, approve=True)
    assert (one.count(), twin.count(), len(json.loads(file.read_text())["tables"])) == (0, 2, 2)
    assert isinstance(result.errors[0], Unreachable) and "failed" in str(result.errors[1])


def test_a_database_that_is_down_is_not_said_to_have_no_holds(twins):
    one, twin = twins
    execute(one.host.dsn, f"ALTER DATABASE {twin.connection.info.dbname} ALLOW_CONNECTIONS false")
    assert "No holds" not in one.run("hold", "list", dsn="", code=3).out


@pytest.mark.parametrize("what", ["history", "removals"])
def test_records_can_be_read_again_while_an_earlier_reading_is_unfinished(one, what, monkeypatch):
    monkeypatch.setattr("scheduler.db.connection._ROWS_AT_ONCE", 1)
    lifecycle = opened(one, range(-4, 1))
    lifecycle.run()
    read = lifecycle.history().__iter__ if what == "history" else lifecycle.audit().databases[0].removals
    unfinished, again = read(), []
    first = next(unfinished)
    thread = Thread(target=lambda: again.extend(read()), daemon=True)
    thread.start()
    thread.join(10)
    assert len(again) > 1 and again == [first, *unfinished]
