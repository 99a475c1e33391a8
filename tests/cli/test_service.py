"""`status`, and `serve` as a real process."""

import json
import os
import re
import signal
import socket
import urllib.error
import urllib.request
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cli.test_controls import two_roles
from tests.world import eventually, month, named, names


def test_status_fails_without_the_service_and_says_when_inserts_will(world):
    world.table(range(-2, 1), rows=2)
    world.policy(ahead="2 months")
    assert f"Inserts fail from {month(1):%Y-%m-%d}" in world.run("status", code=1).out
    world.converge()
    (status,) = world.run("status", "--format", "json").json
    assert (status["covered_until"], status["partitions"], status["overdue"]) == (month(3).isoformat(), 5, 0)
    assert status["bytes"] > 3 * 8192
    world.sql("UPDATE lifecycle.tables SET last_run = now() - interval '3 weeks'")
    assert "Is the service running?" in world.run("status", code=1).out


def test_a_healthy_table_is_healthy_just_after_its_period_turns(one):
    one.table(range(-2, 2))
    one.policy()
    for moment in (month(0) + timedelta(days=20), month(1) - timedelta(seconds=1), month(1) + timedelta(minutes=59)):
        one.run("status", "--at", moment.isoformat())
    one.run("status", "--at", (month(1) + timedelta(hours=2)).isoformat(), code=1)


def test_status_fits_80_columns_with_the_worst_first(one):
    long = "a_table_with_a_name_that_is_far_too_long_to_fit"
    for name, months in (("fine", range(-2, 2)), ("worst", [-1]), (long, [0])):
        one.table(months, name)
    one.policy({"table": "*"})
    lines = one.run("status", code=1, env={"COLUMNS": "80"}).out.splitlines()
    assert max(map(len, lines)) <= 80
    assert re.findall(r"public\.(\w+)", "\n".join(lines))[:3] == ["worst", long, "fine"]


class Service:
    def __init__(self, world, dsn=None):
        self.process = world.spawn("serve", "--listen", "0", dsn=dsn)
        self.port = eventually(lambda: re.search(r"listening on 127.0.0.1:(\d+)", self.log))[1]

    @property
    def log(self):
        return self.process.log.read_text()

    def get(self, path):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{self.port}{path}"
            ) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""

    def samples(self):
        return [s for family in text_string_to_metric_families(self.get("/metrics")[1]) for s in family.samples]

    def metric(self, name, **labels):
        named = (sample for sample in self.samples() if sample.name == f"lifecycle_{name}")
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())


def test_serve_runs_at_start_and_on_schedule_and_stops_cleanly(world):
    world.table(range(-3, 0))
    world.policy(top={"schedule": "1 second"})
    service = Service(world)
    eventually(lambda: world.partitions() == names(range(-2, 2)))
    world.partition(named(-9), month(-9), month(-8))
    eventually(lambda: service.metric("steps_total", action="drop", outcome="done") == 2)
    assert (service.get("/healthz")[0], service.get("/readyz")[0], service.get("/")[0]) == (200, 200, 404)
    assert service.metric("runway_seconds", table="public.events") > 27 * 86400
    service.process.terminate()
    assert service.process.wait() == 0
    assert all(json.loads(line)["event"] for line in service.log.splitlines())


def test_serve_outlasts_the_database_and_runway_keeps_falling(own_server):
    world, server = own_server, own_server.host.server
    world.table()
    world.policy()
    server.stop()
    service = Service(world)
    eventually(lambda: "cannot reach" in service.log)
    assert (service.get("/healthz")[0], service.get("/readyz")[0]) == (200, 503)
    server.start()
    eventually(lambda: service.get("/readyz")[0] == 200)
    server.stop()
    assert service.metric("runway_seconds") > service.metric("runway_seconds") > 0


def test_a_blocked_expiry_never_delays_creation_and_is_retried_early(one):
    one.table(range(-3, 2))
    one.table(name="later")
    one.policy(retry_for="10 minutes")
    with one.holding("SELECT FROM events"):
        service = Service(one)
        eventually(lambda: service.metric("runs_total"))
        one.policy({}, {"table": "later"}, retry_for="1 second")
        eventually(lambda: one.partitions("later"))
        eventually(lambda: service.metric("steps_total", outcome="postponed"))
        assert service.metric("lock_retries_total") > 0
    eventually(lambda: not one.exists(named(-3)))


def test_reload_follows_a_symlink_and_keeps_the_last_good_policies(one):
    one.table(range(-3, 2), rows=1)
    good = (
        "defaults: {interval: 1 month, ahead: 1 month, retain: 1 month}\npolicies:\n  - table: events\n    "
        "retain: 3 months\n"
    )

    def swap(text):
        target, link = one.folder / f"version{len(list(one.folder.iterdir()))}", one.folder / "link"
        target.write_text(text)
        link.symlink_to(target)
        link.replace(one.config)

    swap(good)
    service = Service(one)
    eventually(lambda: service.metric("runs_total"))
    for count, bad in enumerate([good[: good.rindex("    retain")], good.replace("3 months", "3"), ""], 1):
        swap(bad)
        service.process.send_signal(signal.SIGHUP)
        eventually(lambda count=count: service.log.count("reload rejected") == count)
    assert service.metric("reload_rejected") == 1
    swap(good.replace("3 months", "2 months\n    ahead: 2 months"))
    eventually(lambda: service.metric("pending_approvals"))
    assert (service.metric("reload_rejected"), one.partitions()) == (0, names(range(-3, 3)))


@contextmanager
def inbox():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server, socket.create_server(("127.0.0.1", 0)) as mute:
        Thread(target=server.serve_forever, daemon=True).start()
        yield ([f"json://127.0.0.1:{port}/t0ken" for port in (mute.getsockname()[1], server.server_port)], received)
        server.shutdown()


def test_one_message_when_trouble_starts_and_one_when_it_ends(one, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    one.table(range(-3, 2))
    one.sql(f"CREATE VIEW in_the_way AS TABLE {named(-3)}")
    with inbox() as (urls, received):
        one.policy(top={"notify": urls, "schedule": "1 second"})
        service = Service(one)
        eventually(lambda: service.metric("steps_total", outcome="failed") >= 3)
        one.sql("DROP VIEW in_the_way")
        eventually(lambda: len(received) == 2)
        eventually(lambda: "did not take" in service.log)
    assert [message["title"] for message in received] == [
        "lifecycle: public.events needs attention",
        "lifecycle: public.events has recovered",
    ]
    assert "in_the_way" in received[0]["message"]
    assert "t0ken" not in service.log


def test_nothing_listens_unless_asked(one):
    one.table()
    one.policy()
    process = one.spawn("serve")
    eventually(lambda: "run finished" in process.log.read_text())
    if not os.path.isdir(f"/proc/{process.pid}/fd"):
        pytest.skip("needs /proc")
    eventually(lambda: not [fd for fd in os.scandir(f"/proc/{process.pid}/fd") if "socket" in os.readlink(fd)])


def test_the_metrics_have_every_table_where_two_roles_reach_one_database(one):
    two_roles(one)
    service = Service(one, dsn="")
    eventually(lambda: service.metric("runs_total") >= 2)
    eventually(lambda: service.metric("verdict", verdict="met") == 2, seconds=5)


def test_no_verdict_is_met_after_a_run_that_failed_unexpectedly(one):
    one.table(range(-1, 2))
    one.policy()
    service = Service(one)
    eventually(lambda: service.metric("verdict", verdict="met"))
    terms = one.value("SELECT approved_terms FROM lifecycle.tables")
    one.sql("UPDATE lifecycle.tables SET approved_terms = 'damaged'")
    service.process.send_signal(signal.SIGHUP)
    eventually(lambda: service.metric("verdict", verdict="could not tell"), seconds=5)
    eventually(lambda: service.get("/readyz")[0] == 503, seconds=5)
    one.sql(f"UPDATE lifecycle.tables SET approved_terms = '{terms}'")
