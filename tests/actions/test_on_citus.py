"""What is particular to Citus. The shared scenarios run on it through the `world` fixture."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from scheduler.ddl import citus as citus_ddl
from scheduler.policy.durations import parse_interval
from scheduler.schemes.naming import candidates
from scheduler.schemes.periods import Grid
from tests.promises.support import load
from tests.servers import OWNER
from tests.world import COLUMNS, INSERT, eventually, month, named, names

EXAMPLE = Path(__file__).parents[2] / "examples" / "citus"


@pytest.fixture
def worker(citus):
    if not citus.host.workers:
        pytest.skip("needs workers")
    return citus.host.workers[0]


def called_citus(world):
    return ["create_time_partitions" in record["sql"] for record in world.history("create")]


@pytest.mark.parametrize("how", ["auto", "attach"])
def test_the_model_schema(citus, how):
    citus.sql("SET citus.shard_count = 32")
    load(citus, f"SET ROLE {OWNER}; SET citus.shard_count = 32; {(EXAMPLE / 'schema.sql').read_text()}".encode())
    citus.sql("INSERT INTO event_types VALUES (1, 'reading')")
    citus.sql("INSERT INTO devices SELECT n, 'sensor' FROM generate_series(0, 50) n")
    citus.partition(named(-3), month(-3), month(-2))
    citus.insert(month(-3), 100)
    citus.policy(create_with=how, archive="kept", grace="1 second")
    citus.run("run-now")
    assert called_citus(citus) == [how == "auto"] * 4
    with citus.traffic(INSERT), citus.traffic("UPDATE event_types SET name = 'x'", pause=0.05):
        eventually(lambda: citus.run("run-now", "--yes") and not citus.exists(named(-3)))
        citus.run("restore", "events", named(-3), "--yes")
    assert citus.count(named(-3)) == 100
    assert citus.value(f"SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = '{named(1)}'::regclass") == 32
    assert (
        citus.value(f"SELECT count(*) FROM pg_constraint WHERE conrelid = '{named(1)}'::regclass AND contype = 'f'")
        == 2
    )


@pytest.mark.parametrize("kind", ["timestamptz", "timestamp", "date"])
def test_the_function_gets_the_exact_start_and_the_zone(citus, kind):
    citus.sql(f"CREATE TABLE events (device_id int, event_time {kind}) PARTITION BY RANGE (event_time)")
    citus.sql("SET TimeZone = 'America/New_York'")
    citus.partition("old", f"{month(-7):%Y-%m-%d}", f"{month(-6):%Y-%m-%d}")
    citus.policy(timezone="America/New_York", retain="forever")
    citus.converge()
    assert set(called_citus(citus)) == {True}
    by_hand = f"SELECT create_time_partitions('events', '1 month', '{month(2):%Y-%m-15}', '{month(-7):%Y-%m-%d}')"
    assert citus.value(by_hand)
    assert citus.partitions() == [*names(range(-6, 3)), "old"]
    citus.policy(timezone="America/New_York", retain="forever", ahead="4 months")
    citus.converge()
    assert named(3) in citus.partitions()


def test_an_open_bound_anywhere_in_the_database_means_attach(citus):
    citus.sql("CREATE TABLE elsewhere (at date) PARTITION BY RANGE (at)")
    citus.partition("everything", "MINVALUE", "2020-01-01", "elsewhere")
    citus.table()
    citus.policy()
    citus.converge()
    assert called_citus(citus) == [False, False]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
def test_bounds_and_names_agree_with_citus(citus, zone):
    citus.sql("CREATE TABLE events (at timestamptz) PARTITION BY RANGE (at)", f"SET TimeZone = '{zone}'")
    steps = [
        "1 day",
        "5 days",
        "1 week",
        "2 weeks",
        "30 days",
        "1 month",
        "2 months",
        "3 months",
        "6 months",
        "1 year",
        "2 years",
    ]
    for written in steps + ["1 minute", "15 minutes", "1 hour", "6 hours"] * (zone == "UTC"):
        for days in range(0, 1500, 97):
            interval, start = (parse_interval(written), datetime(2024, 1, 1, 7, tzinfo=UTC) + timedelta(days=days))
            end = (interval * 5).after(start)
            theirs = citus.sql(
                "SELECT partition_name, range_from_value::timestamptz, range_to_value::timestamptz "
                f"FROM get_missing_time_partition_ranges('events', '{written}', '{end}', '{start}')"
            )
            theirs = [(name, lower.astimezone(UTC), upper.astimezone(UTC)) for name, lower, upper in theirs]
            grid = Grid(interval, ZoneInfo(zone)).following(*theirs[0][1:])
            ours = [
                (next(candidates("events", grid, a)), a, b) for a, b in grid.split(grid.floor(start), theirs[-1][2])
            ]
            assert ours == theirs


@pytest.mark.parametrize("archive", [None, "kept"])
def test_a_large_partition_is_detached_before_its_shards_are_dropped(citus, monkeypatch, archive):
    monkeypatch.setattr(citus_ddl, "SLOW_TO_UNLINK", 1)
    citus.sql("CREATE TABLE devices (device_id bigint PRIMARY KEY)")
    citus.distribute("devices")
    citus.sql("INSERT INTO devices SELECT generate_series(0, 50)")
    citus.table(range(-4, 2), rows=5)
    citus.sql("ALTER TABLE events ADD CONSTRAINT device FOREIGN KEY (device_id) REFERENCES devices")
    citus.policy(archive=archive)
    citus.converge()
    actions = [record["action"] for record in citus.history() if record["partition"] == named(-4)]
    assert actions == ["archive"] * bool(archive) + ["detach", "drop"]
    assert (citus.exists(named(-4)), citus.count(), citus.findings()) == (False, 20, {})
    assert citus.run("audit", "--format", "json").json["tables"][0]["removed"]["rows"] == 10
    if archive:
        citus.run("restore", "events", named(-4))
        assert citus.count() == 25


def test_with_attach_creation_does_not_wait_for_writers(citus):
    citus.table([0])
    citus.policy(create_with="attach", retry_for="1 ms")
    with citus.holding(INSERT):
        citus.converge()
    assert citus.partitions() == names([0, 1])


def test_a_reader_on_a_worker_holds_up_no_writer_and_is_named(citus, worker):
    citus.table(range(-3, 1))
    citus.policy(retry_for="1 second")
    there = worker.dsn(user=OWNER)
    with (
        citus.holding("SELECT count(*) FROM events", "worker_report", there),
        citus.traffic(INSERT),
        citus.traffic(INSERT, dsn=there),
    ):
        assert "worker_report" in citus.run("run-now", code=1).out
    assert citus.partitions() == names(range(-3, 2))


def test_connected_to_a_worker_it_says_so(citus, worker):
    citus.table([-3])
    citus.policy()
    assert "is a Citus worker" in citus.run("run-now", dsn=worker.dsn(user=OWNER), code=1).err
    assert citus.partitions() == [named(-3)]


def test_with_a_worker_down_nothing_is_half_done(citus, worker):
    citus.table(range(-3, 1), rows=60)
    citus.policy()
    citus.run("hold", "add", "events", "--reason", "makes the ledger", "--from", "2100-01-01")
    worker.stop()
    try:
        outcome = citus.run("run-now", code=1)
    finally:
        worker.start()
    citus.connection.close()
    assert str(worker.folder) in outcome.out
    assert (citus.count(), citus.partitions()) == (240, names(range(-3, 1)))
    assert [record["action"] for record in citus.history(outcome="failed")] == ["create", "drop"]
    citus.converge()


def test_the_audit_reports_shards_that_wait_for_clean_up(citus):
    citus.table(range(-3, 2))
    citus.policy()
    citus.converge()
    citus.admin(f"INSERT INTO pg_dist_cleanup VALUES (999999, 999999, 1, 'public.{named(-3)}_102008', 99, 2)")
    try:
        assert f"{named(-3)}_102008" in citus.findings()["cleanup-pending"]
    finally:
        citus.admin("DELETE FROM pg_dist_cleanup WHERE record_id = 999999")


@pytest.mark.parametrize("distributed", [True, False])
def test_columnar_after_compresses_while_inserts_flow(citus, distributed):
    citus.citus = distributed
    citus.table(range(-3, 2), columns=f"{COLUMNS}, PRIMARY KEY (device_id, event_time), CHECK (device_id >= 0)")
    citus.insert(month(-3), 30_000)
    citus.sql(f"CREATE INDEX ON {named(-3)} (event_time)")
    citus.policy(retain="1 year", columnar_after="2 months", archive="kept")
    citus.run("hold", "add", "events", "--reason", "keep", "--to", month(-2).isoformat())
    with citus.traffic(INSERT):
        citus.converge()
    (record,) = citus.history("columnar")
    assert record["bytes"] > citus.history("measure")[0]["bytes"] > 0
    assert (
        citus.value(f"SELECT amname FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE relname = '{named(-3)}'")
        == "columnar"
    )
    assert (citus.count(named(-3)), citus.findings()) == (30_000, {})
    assert citus.value(f"SELECT count(*) FROM pg_indexes WHERE tablename = '{named(-3)}'") == 2
    citus.policy(archive="kept")
    assert "kept by hold 1" in citus.converge("--yes").out
    citus.run("hold", "release", 1)
    citus.converge("--yes")
    assert citus.history("drop")[0]["rows"] == 30_000


def test_what_columnar_cannot_take_is_said_in_the_plan(citus):
    citus.table(range(-2, 2))
    citus.sql("CREATE INDEX ON events USING gin (detail)")
    citus.policy(columnar_after="1 day", subpartition={"hash": "device_id", "count": 2})
    citus.run("plan", code=2)
    citus.policy(columnar_after="1 day")
    assert "cannot take a GIN index" in citus.run("plan", code=1).out
    citus.policy(subpartition={"hash": "device_id", "count": 2}, ahead="2 months")
    assert "no second level" in citus.run("run-now", code=1).out
    assert citus.partitions() == names(range(-2, 2))
