"""Rows in the default partition: moved by a run, or by `rescue`."""

import signal
from datetime import timedelta

import pytest

from tests.world import COLUMNS, INSERT, eventually, month, named, names

LARGE = 110_000
LEFTOVERS = """SELECT (SELECT count(*) FROM pg_constraint WHERE conname LIKE 'lifecycle\\_%')
                    + (SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'lifecycle\\_%')
                    + (SELECT count(*) FROM lifecycle.strays)"""


def test_a_row_moves_when_its_period_is_due_and_one_from_2100_is_only_reported(world):
    world.table([0], default=True)
    for at in (month(2), "2100-01-01"):
        world.insert(at)
    world.policy()
    assert "2100-01-01" in world.converge().out
    assert world.count("events_default") == 2
    world.policy(ahead="2 months")
    world.converge()
    assert (world.count(named(2)), world.count("events_default"), world.partitions()) == (1, 1, names(range(3)))


@pytest.mark.parametrize("rows", [100, 30_000])
def test_rows_stay_visible_exactly_once_and_no_insert_fails(plain, rows):
    plain.table(default=True)
    plain.insert(month(), rows)
    plain.policy()
    with plain.traffic(INSERT) as inserted, plain.traffic("SELECT count(detail) FROM events", pause=0.02) as seen:
        plain.converge()
    assert set(seen) == {rows}
    assert (plain.count(named(0)), plain.count("events_default")) == (rows + len(inserted), 0)


def test_moved_rows_keep_their_values_and_fire_nothing(plain):
    extras = "id bigint GENERATED ALWAYS AS IDENTITY, twice bigint GENERATED ALWAYS AS (device_id * 2) STORED"
    plain.table(default=True, columns=f"gone int, {COLUMNS}, {extras}")
    plain.sql("ALTER TABLE events DROP COLUMN gone", "CREATE TABLE fired (what text)")
    plain.sql(
        """CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN INSERT INTO public.fired VALUES (TG_OP); RETURN NULL; END $$""",
        "CREATE TRIGGER note AFTER INSERT OR DELETE ON events FOR EACH ROW EXECUTE FUNCTION note()",
    )
    plain.insert(month(), 5)
    before = plain.sql("SELECT * FROM events ORDER BY id")
    plain.policy()
    plain.converge()
    assert plain.sql(f"SELECT * FROM {named(0)} ORDER BY id") == before
    assert plain.count("fired") == 5
    plain.insert("2100-01-01")
    plain.sql("DELETE FROM events")
    assert plain.count("fired") == 12


def test_rows_that_others_refer_to_are_not_moved(plain):
    plain.table(default=True, columns=f"{COLUMNS}, PRIMARY KEY (device_id, event_time)")
    plain.sql(f"CREATE TABLE pins ({COLUMNS}, FOREIGN KEY (device_id, event_time) REFERENCES events ON DELETE CASCADE)")
    for at in (month(), month(1)):
        plain.insert(at, 3)
    plain.insert(month(), table="pins")
    plain.policy()
    assert "rows of public.pins refer" in plain.run("run-now", code=1).out
    assert (plain.count("pins"), plain.count(), plain.partitions()) == (1, 6, [named(1)])


def test_subscribers_see_moved_rows_arrive(plain):
    plain.table(default=True, columns=f"{COLUMNS}, PRIMARY KEY (device_id, event_time)")
    plain.insert(month(), 3)
    plain.sql("CREATE PUBLICATION feed FOR TABLE events WITH (publish_via_partition_root)")
    plain.admin("SELECT pg_create_logical_replication_slot('moved', 'pgoutput')")
    try:
        plain.policy()
        plain.converge()
        changes = (
            "pg_logical_slot_get_binary_changes('moved', NULL, NULL, 'proto_version', '1', 'publication_names', 'feed')"
        )
        kinds = [kind for (kind,) in plain.admin(f"SELECT chr(get_byte(data, 0)) FROM {changes}")]
    finally:
        plain.admin("SELECT pg_drop_replication_slot('moved')")
    assert (kinds.count("D"), kinds.count("I")) == (3, 3)


def test_over_age_rows_are_reported_until_rescue_lets_them_expire(world):
    world.table(range(-2, 2), rows=1, default=True)
    for at in (month(-9), "1970-01-01", "0001-01-01"):
        world.insert(at, 2)
    world.policy()
    assert "lifecycle rescue public.events" in world.run("run-now", code=1).out
    assert world.partitions() == names(range(-2, 2))
    assert "events_default" in world.findings()["over-age"]
    world.run("rescue", "events")
    assert (world.count("events_default"), world.count()) == (0, 10)
    world.converge()
    assert (world.count(), world.findings()) == (4, {})


def test_a_large_default_does_not_block_other_periods_and_rescue_empties_it(plain):
    plain.sql(
        "CREATE TABLE devices (device_id bigint PRIMARY KEY)", "INSERT INTO devices SELECT generate_series(0, 50)"
    )
    plain.table(
        default=True,
        columns=f"{COLUMNS}, PRIMARY KEY (device_id, event_time), FOREIGN KEY (device_id) REFERENCES devices",
    )
    plain.insert(month(), LARGE)
    for at, rows in ((month(-1), 20_000), (month(1), 5), ("2100-01-01", 1)):
        plain.insert(at, rows)
    plain.policy()
    far = "INSERT INTO events VALUES (1, clock_timestamp() + interval '50 years')"
    with plain.traffic(INSERT, far) as inserted, plain.traffic("SELECT count(detail) FROM events", pause=0.3) as seen:
        assert "lifecycle rescue" in plain.run("run-now", code=1).out
        assert plain.count(named(1)) == 5
        plain.run("rescue", "events")
    assert set(seen) == {LARGE + 20_006}
    counts = [plain.count(name) for name in (*names([-1, 0]), "events_default")]
    assert counts == [20_000, LARGE + len(inserted), 1 + len(inserted)]
    assert plain.value(f"SELECT count(*) FROM ONLY {named(0)} WHERE event_time >= '{month(1)}'") == 0
    assert plain.value(LEFTOVERS) == 0
    assert plain.exists(f"{named(0)}_pkey")
    plain.converge()
    assert plain.findings() == {}


def test_the_fence_spares_attach_its_scan(plain):
    plain.table([0], default=True)
    plain.insert("2100-01-01", LARGE)
    plain.policy()
    steps = plain.run("plan", "--format", "json").json
    plain.run("hold", "add", "events", "--reason", "makes the ledger")
    notices = []
    plain.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    plain.sql("SET client_min_messages = debug1", steps[0]["sql"])
    assert any("events_default" in notice and "is implied by existing constraints" in notice for notice in notices)


def test_an_interrupted_rescue_rejects_nothing_and_resumes(plain):
    plain.table(default=True)
    plain.insert(month(), LARGE)
    plain.policy()
    with plain.holding("LOCK ONLY events IN ACCESS SHARE MODE"):
        process = plain.spawn("rescue", "events")
        eventually(lambda: plain.value("SELECT count(*) FROM pg_constraint WHERE conname ~ 'fence'"))
        process.send_signal(signal.SIGKILL)
    plain.insert("2100-01-01")
    plain.sql("UPDATE events SET event_time = '2101-01-01' WHERE detail = '{\"n\": 7}'")
    plain.run("rescue", "events")
    assert (plain.count(named(0)), plain.count("events_default"), plain.value(LEFTOVERS)) == (LARGE - 1, 2, 0)


def test_rescue_says_when_it_must_pause_writers_and_waits_for_approval(world):
    world.table(default=True, columns=f"{COLUMNS}, PRIMARY KEY (device_id, event_time)")
    if not world.citus:
        world.sql(f"CREATE TABLE pins ({COLUMNS}, FOREIGN KEY (device_id, event_time) REFERENCES events)")
    world.insert(month() + timedelta(hours=1), 20_000)
    world.policy()
    assert "lifecycle rescue" in world.run("run-now", code=1).out
    assert "would hold others up for as long as" in world.run("rescue", "events", code=1).out
    assert not world.exists(named(0))
    world.run("rescue", "events", "--yes")
    assert (world.count(named(0)), world.count()) == (20_000, 20_000)


def test_one_stray_from_1970_does_not_mean_counting_every_minute_since(one):
    one.table(default=True)
    for at in ("1970-01-01", "2001-05-05 05:05", month(-1)):
        one.insert(at)
    one.policy(interval="10 minutes", ahead="1 hour", retain="1 day")
    one.run("rescue", "events")
    assert one.count("events_default") == 0
    assert {"events_p1970_01_01_0000", "events_p2001_05_05_0500"} < set(one.partitions())


def test_a_foreign_key_to_the_default_partition_itself_never_cascades(one):
    one.table([1], default=True, columns=f"{COLUMNS}, PRIMARY KEY (device_id, event_time)")
    refers = "FOREIGN KEY (device_id, event_time) REFERENCES events_default ON DELETE CASCADE"
    one.sql(f"CREATE TABLE pins ({COLUMNS}, {refers})")
    for table in ("events", "pins"):
        one.insert(month(), 3, table)
    one.policy()
    outcome = one.run("run-now", code=None)
    assert (one.count("pins"), one.count("events_default")) == (3, 3)
    assert (outcome.code, "refers to public.events_default itself" in outcome.out) == (1, True)


def test_a_column_added_while_a_run_waits_keeps_its_values(one):
    one.table([1], default=True)
    one.insert(month(), 3)
    one.policy()
    with one.holding("SELECT FROM events") as other:
        process = one.spawn("run-now")
        eventually(lambda: one.exists("lifecycle.tables") and one.count("lifecycle.tables"))
        other.execute("ALTER TABLE events ADD COLUMN added int; UPDATE events SET added = 7; COMMIT")
    assert process.wait() == 0
    assert one.value(f"SELECT sum(added) FROM {named(0)}") == 21
