"""Metrics and notifications, and the alert rules and the dashboard that ship with them."""

import gc
import json
import re
import shutil
import subprocess
import weakref
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from scheduler import Lifecycle
from scheduler.api import Control
from scheduler.model.finding import Finding, FindingKind
from scheduler.reports.status import Status, StatusReport
from scheduler.service.metrics import Metrics, Sighting
from scheduler.service.notify import Notifier
from scheduler.service.reporter import Reporter
from tests.cli.test_service import Service, inbox
from tests.promises.support import verdicts
from tests.promises.test_departures import tidy
from tests.world import eventually, month, named

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((DEPLOY / "grafana.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
WELL = {"last_success": datetime.fromtimestamp(0, UTC), "covered_until": datetime.now(UTC) + timedelta(days=9)}


def promtool(folder, *arguments, document):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    (folder / "input.yaml").write_text(yaml.safe_dump(document))
    done = subprocess.run(["promtool", *arguments, folder / "input.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def case(alerts, after="20m", findings=(), tables=1, up=True, rejected=False, gap=3600, **figures):
    """The service's own samples for a status, held steady, and the only alerts that may then fire."""
    status = Status("db", "t", datetime.now(UTC), findings=list(findings), **WELL | figures)
    metrics = Metrics(rejected, [Sighting("db", up, StatusReport([status] * tables))], gap)
    series = [
        {
            "series": "{}{{{}}}".format(s.name, ",".join(f'{k}="{v}"' for k, v in s.labels.items())),
            "values": f"{s.value:.0f}+0x4400",
        }
        for family in metrics.collect()
        for s in family.samples
    ]
    firing = [{"labels": f'{{alertname="Lifecycle{name}"}}', "value": 1} for name in alerts]
    query = {"expr": 'group by (alertname) (ALERTS{alertstate="firing"})', "eval_time": after, "exp_samples": firing}
    return {"interval": "1m", "input_series": series, "promql_expr_test": [query]}


def test_each_rule_fires_when_it_should_and_every_finding_fires_one(tmp_path):
    cases = [
        case([]),
        case([], findings=[Finding(FindingKind.HELD, "", attention=False)]),
        case(["CouldNotTell"], tables=0),
        case(["CreationFailing"], missing=1),
        case(["RunwayShort"], covered_until=datetime.now(UTC)),
        case(["DatabaseDown"], up=False),
        case(["ReloadRejected"], rejected=True),
        case(["Overdue"], "7h", overdue=1),
        case(["NoRecentSuccess", "PausedForLong"], "73h", pause=True),
        case([], "73h", gap=7 * 86400),
        case(["Absent"]) | {"input_series": []},
        case(["DefaultPartitionGrowing"], tables=0),
    ]
    cases[-1]["input_series"] = [
        {"series": "lifecycle_reload_rejected", "values": "0+0x30"},
        {"series": "lifecycle_default_rows", "values": "0+100x30"},
    ]
    for kind in FindingKind:
        findings = [Finding(kind, "")]
        also = ["CouldNotTell"] if Status("", "", 0, 0, findings).verdict == "could not tell" else []
        cases.append(case(["Finding", *also, *(["ApprovalPending"] if kind == "approval" else [])], findings=findings))
    assert not [rule["alert"] for rule in RULES if rule["alert"] not in json.dumps(cases)]
    promtool(tmp_path, "test", "rules", document={"rule_files": [str(DEPLOY / "alerts.yaml")], "tests": cases})


def test_the_dashboards_queries_are_valid(tmp_path):
    rules = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(PANEL_QUERIES)]
    promtool(tmp_path, "check", "rules", document={"groups": [{"name": "dashboard", "rules": rules}]})


def test_rules_and_dashboard_use_the_names_and_labels_that_the_service_gives(one):
    one.table(range(-3, 2), default=True)
    one.insert("1970-01-01")
    one.policy()
    service = Service(one)
    eventually(lambda: service.metric("steps_total") and service.metric("findings", kind="over-age"))
    real = {sample.name: set(sample.labels) for sample in service.samples()}
    variables = [variable["query"] for variable in DASHBOARD["templating"]["list"][1:]]
    for query in (*PANEL_QUERIES, *variables, *(rule["expr"] for rule in RULES)):
        name, *others = re.findall(r"lifecycle_\w+", query)
        assert set(others) <= set(real)
        grouped = [label for some in re.findall(r"by \((.*?)\)", query) for label in some.split(", ")]
        assert {*re.findall(r'(\w+)=~?"', query), *grouped} <= real[name], query


def test_the_metrics_give_the_verdict_and_what_only_an_audit_finds(own_server):
    world = own_server
    world.table(range(-3, 2), rows=1)
    world.policy(archive="kept", top={"schedule": "1 second"})
    world.converge()
    shutil.rmtree(world.folder / "kept")
    service = Service(world)
    eventually(
        lambda: service.metric("findings", kind="archive-missing") == service.metric("verdict", verdict="not met") == 1
    )
    world.run("ack", "events", "archive-missing", "--reason", "known")
    eventually(lambda: service.metric("verdict", verdict="met"))
    world.host.server.stop()
    eventually(lambda: service.metric("verdict", verdict="could not tell"))
    assert (service.metric("verdict", verdict="met"), service.metric("needs_attention")) == (0, 1)


def test_one_standing_finding_mutes_no_other(one, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    one.table(range(-2, 2), rows=1, default=True)
    one.insert("1970-01-02")
    with inbox() as ((_, url), received):

        def told(*arguments, **policy):
            one.policy(top={"notify": url}, **policy)
            before = len(received)
            one.run("run-now", *arguments, code=None)
            return " | ".join(message["message"] for message in received[before:])

        assert "1970-01-02" in told()
        assert told() == ""
        assert "needs approval" in (message := told(retain="1 month")) and "1970" not in message
        assert told() == ""
        one.sql(f"DROP TABLE {named(-1)}")
        assert "dropped by someone else" in told()
        one.sql("TRUNCATE events_default")
        assert told() == ""
        one.run("ack", "events", "vanished", "--reason", "seen")
        assert "all is well again" in told()


def test_the_service_tells_no_one_of_what_it_is_about_to_expire(one, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    one.table(range(-9, 2))
    with inbox() as ((_, url), received), one.holding("SELECT FROM events") as reader:
        one.policy(top={"notify": url, "schedule": "1 second"})
        service = Service(one)
        eventually(lambda: service.metric("findings", kind="overdue") and service.metric("runs_total"))
        assert one.count("lifecycle.notified") == 0
        reader.execute("ROLLBACK; BEGIN")
        eventually(lambda: service.metric("verdict", verdict="met"))
    assert received == []


@pytest.fixture
def told(one, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with inbox() as ((_, url), received):

        def run(*arguments):
            one.policy(top={"notify": url})
            before = len(received)
            one.run("run-now", *arguments, code=None)
            return " | ".join(message["message"] for message in received[before:])

        yield run


def test_a_vanishing_after_an_ack_is_told(one, told):
    tidy(one)
    one.sql(f"DROP TABLE {named(-2)}")
    assert named(-2) in told()
    one.run("ack", "events", "vanished", "--reason", "on purpose")
    assert verdicts(one) == {"met"}
    one.sql(f"DROP TABLE {named(-1)}")
    assert named(-1) in told() + told()


def test_no_all_is_well_is_sent_while_status_is_not_met(one, told):
    tidy(one, default=True)
    one.insert("1970-01-02")
    assert "1970" in told()
    one.sql("TRUNCATE events_default")
    one.partition("old", "2019-01-01", "2019-02-01")
    one.insert("2019-01-05")
    message = told("--only", "create")
    assert verdicts(one) == {"not met"}
    assert "all is well" not in message


def test_a_finding_whose_message_was_refused_is_told_later(one, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    tidy(one, default=True)
    one.insert("1970-01-02")
    with inbox() as ((refusing, url), received):
        one.policy(top={"notify": refusing})
        assert "notify URL 1" in one.run("run-now", code=1).err
        one.policy(top={"notify": url})
        before = len(received)
        one.run("run-now", code=1)
        assert received[before:]


def test_a_default_partition_that_cannot_be_read_is_not_shown_as_empty(one):
    one.table(range(-1, 2), default=True)
    one.insert(month(30))
    one.policy()
    report = Lifecycle.from_file(one.config, one.role("outsider")).status()
    families = {family.name: family for family in Metrics(sightings=[Sighting("db", True, report)]).collect()}
    assert (report.tables[0].has_default, families["lifecycle_default_rows"].samples) == (True, [])


def test_the_service_frees_its_garbage_after_each_run(one):
    """The command line all but switches off Python's own collection."""
    one.table(range(-1, 2))
    one.policy()
    lifecycle, reporter = Lifecycle.from_file(one.config, one.dsn), Reporter("db", Metrics(), Notifier(), False)
    garbage = Exception("refers to itself")
    garbage.__context__, garbage.marker = garbage, set()
    left = weakref.ref(garbage.marker)
    gc.disable()
    try:
        del garbage
        reporter.results.put(lifecycle.run())
        assert left() is not None
        reporter.report(lifecycle, Control())
        assert left() is None
    finally:
        gc.enable()
