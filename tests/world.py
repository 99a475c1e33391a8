"""One test's database and policy file, and the `lifecycle` command pointed at them."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from threading import Event, Thread
from unittest.mock import patch

import psycopg
import pytest
import yaml
from dateutil.relativedelta import relativedelta
from psycopg.conninfo import make_conninfo

from scheduler.cli.main import main
from tests import invariants
from tests.servers import OWNER, PASSWORD, add_role

COLUMNS = "device_id bigint NOT NULL, event_time timestamptz NOT NULL, detail jsonb"
WRITING_COMMANDS = ("run-now", "apply", "rescue", "restore", "convert", "split", "hold", "pause", "resume", "ack")
HELPER_ACTIONS = ("analyze", "prepare", "tidy", "verify", "vacuum")


def month(offset=0):
    return datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0) + relativedelta(months=offset)


def named(offset, table="events"):
    return f"{table}_p{month(offset):%Y_%m}"


def names(offsets, table="events"):
    return [named(offset, table) for offset in offsets]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)


def lifecycle(*arguments, code=0, env=None):
    """Runs the command in this process, which is much quicker than starting one."""
    out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with (
        patch.object(sys, "argv", ["lifecycle", *map(str, arguments)]),
        patch.dict(os.environ, env or {}),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    outcome = Outcome(int(ending.value.code or 0), out.buffer.getvalue().decode(), err.getvalue())
    assert "unexpected error" not in outcome.err, outcome.err
    assert PASSWORD not in outcome.text
    assert code is None or outcome.code == code, outcome.text
    return outcome


class World:
    def __init__(self, host, admin_dsn, folder):
        self.host, self.citus, self.admin_dsn, self.folder = host, host.citus, admin_dsn, folder
        self.dsn = self.dsn_of(OWNER)
        self.config = folder / "policies.yaml"
        self.connection = self.connect()
        self.version = self.connection.info.server_version // 10000
        self.processes = []
        self.excused, self.faults, self.other_writers = set(), [], 0

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        self.connection.close()

    def excuse(self, *checks):
        """For a test that breaks one of `invariants.CHECKS` on purpose."""
        assert checks and set(checks) <= set(invariants.CHECKS), f"choose from {', '.join(invariants.CHECKS)}"
        self.excused.update(checks)

    def verify(self, *checks):
        """Raises the faults found so far, for these checks or all. The fixtures call it after every test."""
        checks = set(checks or invariants.CHECKS) - self.excused
        with self.connect(self.admin_dsn) as connection:
            found = [*self.faults, *invariants.faults_now(connection, checks)]
        self.faults = [fault for fault in self.faults if fault.check not in checks]
        if found := [fault for fault in found if fault.check in checks]:
            raise invariants.Broken(*found)

    @contextmanager
    def unwatched(self):
        """While something else writes, so that a change to a table need not be the command's."""
        self.other_writers += 1
        try:
            yield
        finally:
            self.other_writers -= 1

    def _contents(self):
        """Every table's rows, or None if they may be changing, or are locked or out of reach."""
        if self.other_writers or any(process.poll() is None for process in self.processes):
            return None
        try:
            with self.connect(self.admin_dsn) as connection:
                return invariants.Contents.read(connection)
        except psycopg.OperationalError:
            return None

    def records_since(self, time):
        """What was done since then, whatever state the test's policy file is in."""
        policies = self.folder / ".any-table.yaml"
        policies.write_text("policies: [{table: '*.*', interval: 1 month, retain: forever}]")
        options = ("--config", policies, "--dsn", self.admin_dsn, "--since", time.isoformat())
        try:
            outcome = lifecycle("history", "--format", "json", *options, code=None)
        finally:
            policies.unlink()
        records = outcome.json if outcome.code == 0 else []  # With no history to read, no change is excused.
        return [r for r in records if r["outcome"] == "done" and datetime.fromisoformat(r["at"]) >= time]

    def dsn_of(self, role):
        return make_conninfo(self.admin_dsn, user=role, password=PASSWORD)

    def role(self, name):
        add_role(self.admin_dsn, name)
        return self.dsn_of(name)

    def connect(self, dsn=None, **options):
        connection = psycopg.connect(dsn or self.dsn, autocommit=True, prepare_threshold=None, **options)
        connection.execute("SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET search_path = public")
        return connection

    def sql(self, *statements):
        """Runs each as the owner, and returns the rows of the last."""
        if self.connection.closed:
            self.connection = self.connect()
        for statement in statements:
            cursor = self.connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def admin(self, *statements):
        with self.connect(self.admin_dsn) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def value(self, statement):
        return self.sql(statement)[0][0]

    def count(self, table="events"):
        return self.value(f"SELECT count(*) FROM {table}")

    def exists(self, name):
        return self.value(f"SELECT to_regclass('{name}') IS NOT NULL")

    def lifecycle_connections(self):
        return self.value(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'lifecycle' AND datname = "
            "current_database()"
        )

    def table(self, months=(), name="events", rows=0, default=False, columns=COLUMNS, key="event_time"):
        """A table by month, with `rows` in each. On Citus it is distributed."""
        self.sql(f"CREATE TABLE {name} ({columns}) PARTITION BY RANGE ({key})")
        for offset in months:
            self.partition(named(offset, name), month(offset), month(offset + 1), name)
        if default:
            self.sql(f"CREATE TABLE {name}_default PARTITION OF {name} DEFAULT")
        self.distribute(name)
        for offset in months if rows else ():
            self.insert(month(offset), rows, name)

    def distribute(self, name):
        if self.citus:
            with self.connection.transaction():
                self.sql("SET LOCAL citus.multi_shard_modify_mode = 'sequential'")
                self.sql(f"SELECT create_distributed_table('{name}', 'device_id')")

    def partition(self, name, lower, upper, table="events"):
        lower, upper = (bound if bound in ("MINVALUE", "MAXVALUE") else f"'{bound}'" for bound in (lower, upper))
        self.sql(f"CREATE TABLE {name} PARTITION OF {table} FOR VALUES FROM ({lower}) TO ({upper})")

    def insert(self, at, rows=1, table="events"):
        self.sql(
            f"""INSERT INTO {table} (device_id, event_time, detail)
                SELECT n % 50, '{at}'::timestamptz + n * interval '1 ms', jsonb_build_object('n', n)
                FROM generate_series(0, {rows - 1}) n"""
        )

    def bounds(self, table="events"):
        """Each partition's bound, by name."""
        statement = """SELECT relname, pg_get_expr(relpartbound, 0) FROM pg_inherits JOIN pg_class ON oid = inhrelid
                       WHERE inhparent = %s::regclass"""
        return dict(self.connection.execute(statement, [table]).fetchall())

    def partitions(self, table="events"):
        return sorted(name for name, bound in self.bounds(table).items() if bound != "DEFAULT")

    def policy(self, *entries, top=None, **settings):
        """Writes the file. Each entry, or else `settings`, is laid over a monthly policy for `events`."""
        base = {"table": "events", "interval": "1 month", "ahead": "1 month", "retain": "2 months", **settings}
        policies = [{k: v for k, v in (base | entry).items() if v is not None} for entry in entries or [{}]]
        draft = self.folder / "draft.yaml"
        draft.write_text(yaml.safe_dump({**(top or {}), "policies": policies}, sort_keys=False))
        draft.replace(self.config)

    def environment(self, dsn=None):
        return {"LIFECYCLE_CONFIG": str(self.config), "LIFECYCLE_DSN": self.dsn if dsn is None else dsn}

    def run(self, *arguments, code=0, dsn=None, env=None):
        before = self._contents() if arguments and arguments[0] in WRITING_COMMANDS else None
        outcome = lifecycle(*arguments, code=code, env=self.environment(dsn) | (env or {}))
        if before and (after := self._contents()):
            command = " ".join(map(str, arguments))
            for check, message in invariants.Change(before, after, self.records_since(before.at)).faults():
                self.faults.append(invariants.Fault(check, f"after `{command}`, {message}"))
        return outcome

    def spawn(self, *arguments, dsn=None, **streams):
        """A process of its own, whose output is in `process.log`."""
        log = self.folder / f"process{len(self.processes)}.log"
        with log.open("w") as file:
            command = [sys.executable, "-m", "scheduler", *map(str, arguments)]
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file} | streams
            process = subprocess.Popen(command, env=os.environ | self.environment(dsn), **streams)
        process.log = log
        self.processes.append(process)
        return process

    def converge(self, *arguments):
        """A run, after which there must be nothing left to do."""
        outcome = self.run("run-now", *arguments)
        assert [step for step in self.run("plan", "--format", "json").json if step["action"] != "analyze"] == []
        return outcome

    def history(self, action=None, outcome="done", helpers=False):
        """The helper actions are left out, unless one is named or `helpers` is set."""
        records = self.run("history", "--format", "json", *(["--action", action] if action else [])).json
        if not action and not helpers:
            records = [record for record in records if record["action"] not in HELPER_ACTIONS]
        return [record for record in records if outcome in (None, record["outcome"])]

    def findings(self, *arguments, code=None, dsn=None):
        report = self.run("audit", "--format", "json", *arguments, code=code, dsn=dsn)
        assert report.code == bool(report.json["findings"])
        return {finding["kind"]: finding["message"] for finding in report.json["findings"]}

    @contextmanager
    def holding(self, statement, name="slow_report", dsn=None):
        """Another connection, idle in a transaction that ran `statement`."""
        with self.connect(dsn, application_name=name) as connection:
            connection.execute("BEGIN")
            connection.execute(statement)
            yield connection
            connection.execute("ROLLBACK")

    @contextmanager
    def traffic(self, *statements, pause=0.002, dsn=None, lock_timeout="750ms", excused=()):
        """Repeats the statements on another connection. One that fails, or waits too long for a lock, fails the test.

        The server times the wait, so a slow client does not count. Nor does an error of an `excused` class.
        """
        stop, errors, results = Event(), [], []

        def repeat():
            with self.connect(dsn) as connection:
                connection.prepare_threshold = 0
                connection.execute(f"SET lock_timeout = '{lock_timeout}'")
                while not stop.wait(pause):
                    try:
                        for statement in statements:
                            cursor = connection.execute(statement)
                        results.append(cursor.fetchone()[0] if cursor.description else cursor.rowcount)
                    except excused:
                        continue
                    except psycopg.Error as error:
                        errors.append(error)

        thread = Thread(target=repeat)
        thread.start()
        try:
            eventually(lambda: results or errors)
            with self.unwatched():
                yield results
        finally:
            stop.set()
            thread.join()
        assert not errors, f"the application failed {len(errors)} times, first with: {errors[0]}"


INSERT = "INSERT INTO events (device_id, event_time) VALUES (1, clock_timestamp())"
