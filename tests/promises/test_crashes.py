"""Kills, restarts, failovers, poolers, and several runs at once."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from scheduler.db import connection
from scheduler.demo.server import Server, private_folder, unprivileged
from scheduler.errors import Unreachable
from tests.chaos import chaos
from tests.servers import OWNER
from tests.world import eventually, lifecycle, month, named, names


def test_chaos(world):
    kills = int(os.environ.get("LIFECYCLE_CHAOS_KILLS", 8))
    report = chaos(world, kills, seed=int(os.environ.get("LIFECYCLE_CHAOS_SEED", 1)))
    print(report)
    assert report["kills"] >= kills


@contextmanager
def pgbouncer(world):
    program = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
    if not program:
        pytest.skip("pgbouncer is not installed")
    folder, target = private_folder(), conninfo_to_dict(world.dsn)
    (folder / "pgbouncer.ini").write_text(
        f"""[databases]
app = host={target["host"]} port={target["port"]} dbname={target["dbname"]} user={OWNER} password={target["password"]}
[pgbouncer]
unix_socket_dir = {folder}
listen_port = 6432
auth_type = any
pool_mode = transaction
default_pool_size = 4
"""
    )
    process = subprocess.Popen([program, "-q", folder / "pgbouncer.ini"], **unprivileged())
    try:
        eventually((folder / ".s.PGSQL.6432").exists)
        yield make_conninfo(host=str(folder), port=6432, dbname="app", user=OWNER)
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(folder)


def test_replicas_behind_pgbouncer_take_each_step_once_and_leave_nothing_behind(plain):
    for name in ("events", "logs", "spans"):
        plain.table(range(-30, 0), name, default=name == "logs")
    plain.policy({}, {"table": "logs", "grace": "1 day"}, {"table": "spans", "archive": "kept"}, ahead="20 months")
    with pgbouncer(plain) as dsn:
        processes = [plain.spawn("run-now", dsn=dsn) for _ in range(3)]
        for process in processes:
            assert process.wait() == 0, re.sub(r'.*"done".*\n', "", process.log.read_text())
        assert plain.findings(dsn=dsn) == {}
        assert plain.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0
        pooled = [plain.connect(dsn) for _ in range(4)]
        for each in pooled:
            each.execute("BEGIN")
            assert each.execute(
                "SELECT current_setting('lock_timeout'), current_setting('row_security')"
            ).fetchone() == ("0", "on")
        for each in pooled:
            each.close()
    done = [(record["action"], record["partition"]) for record in plain.history(outcome=None)]
    assert len(done) == len(set(done)) == 3 * (21 + 28) + 28
    assert len(list((plain.folder / "kept").rglob("*.json"))) == 28


def test_a_run_survives_a_restart_of_the_server(own_server):
    world, server = own_server, own_server.host.server
    world.table(range(-3, 1))
    world.policy()
    with world.connect() as reader:
        reader.execute("BEGIN; SELECT FROM events")
        process = world.spawn("run-now")
        eventually(lambda: world.exists(named(1)))
        server.stop("immediate")
        server.start()
        reader.close()
    world.connection.close()
    assert process.wait() == 0, process.log.read_text()
    assert [record["action"] for record in world.history()] == ["create", "drop"]


def test_on_a_standby_it_reads_but_says_so_and_changes_nothing(own_server):
    world, primary = own_server, own_server.host.server
    world.table(range(-3, 1), rows=1, default=True)
    world.policy(retain="3 months")
    world.converge()
    standby = Server(primary.programs)
    try:
        standby.call("pg_basebackup", "-d", primary.dsn(), "-D", standby.data, "-R", "-N", "-cfast")
        standby.configure({})
        standby.start()
        dsn = standby.dsn("app", OWNER)
        world.policy(retain="3 months", ahead="2 months")
        for command in (["run-now"], ["rescue", "events"], ["hold", "add", "events", "--reason", "x"]):
            assert "is a standby" in world.run(*command, dsn=dsn, code=1).err
        assert named(2) in world.run("plan", dsn=dsn).out
        assert named(1) in world.run("history", dsn=dsn).out
        assert "public.events" in world.run("status", dsn=dsn, code=None).out
        assert world.findings(dsn=dsn) == {}

        service = world.spawn("serve", dsn=dsn)
        eventually(lambda: "is a standby" in service.log.read_text())
        standby.call("pg_ctl", "promote", "-w", "-D", standby.data)
        eventually(lambda: named(2) in service.log.read_text())
    finally:
        standby.remove()


def test_a_server_that_stops_answering_does_not_hang_a_run(own_server, monkeypatch):
    monkeypatch.setattr(connection, "GRACE", 0.5)
    with connection.Database(own_server.dsn) as db:
        ((pid,),) = db.rows("SELECT pg_backend_pid()")
        os.kill(pid, signal.SIGSTOP)
        try:
            with pytest.raises(Unreachable, match="stopped answering"):
                db.rows("SELECT 1", seconds=0.1)
        finally:
            os.kill(pid, signal.SIGCONT)


def test_sigterm_ends_a_run_between_steps(one):
    one.table(range(-3, 1))
    one.policy()
    with one.holding("SELECT FROM events"):
        process = one.spawn("run-now")
        eventually(lambda: one.exists(named(1)))
        process.terminate()
        assert process.wait() == 1
    assert "Traceback" not in process.log.read_text()
    assert one.partitions() == names(range(-3, 2))
    assert one.history()[0]["from"] == month(1).isoformat()


@pytest.mark.parametrize(
    ("dsn", "code"),
    [
        ("postgresql://app:hunter2@/db?host={}", 3),
        ("host={} password='hunter2 x'", 3),
        ("host={} password=top hunter2", 2),
        ("postgresql://app:x@hunter2@127.0.0.1:1/db", 2),
        ("postgresql://app:hunter2/x@/db?host={}", 2),
        ("postgresql://app:hunter2%zz@/db?host={}", 2),
    ],
)
def test_no_error_shows_a_password(tmp_path, dsn, code):
    outcome = lifecycle("init", "--dsn", dsn.format(tmp_path), code=code)
    assert "hunter2" not in outcome.text
    assert len(outcome.err.splitlines()) == 1
    assert "hunter2" not in lifecycle("init", dsn.format(tmp_path), code=2).text
