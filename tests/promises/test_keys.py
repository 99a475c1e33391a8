"""Foreign keys to the table, from whichever level they reach its rows."""

import psycopg
import pytest

from tests.promises.support import (
    LEAF,
    PATIENT,
    assert_moved,
    assert_not_moved,
    attention,
    before_or_meanwhile,
    contents,
    has_attached,
    kill,
    lookup_table,
    nested_table,
    rows_to_move,
    run_after,
    slowed,
)
from tests.world import COLUMNS, eventually, month, named, names

PINS = "CREATE TABLE pins (tenant int, device_id bigint, event_time timestamptz)"
PIN_ALL = "INSERT INTO pins SELECT tenant, device_id, event_time FROM events"


def key_to(level, action="CASCADE"):
    return f"""ALTER TABLE pins ADD CONSTRAINT pinned FOREIGN KEY (tenant, device_id, event_time)
               REFERENCES {level} ON DELETE {action}"""


@before_or_meanwhile
@pytest.mark.parametrize("level", ["tenants", "events"])
def test_referenced_rows_stay_and_the_referrer_is_named(plain, level, when):
    rows = rows_to_move(plain, level)
    plain.sql(PINS, PIN_ALL)
    outcome = run_after(plain, when, key_to(level))
    assert plain.count("pins") == 5
    assert (outcome.code, "pins" in outcome.text) == (1, True)
    assert_not_moved(plain, rows)
    plain.sql("DELETE FROM pins")
    plain.converge()
    assert_moved(plain, rows)


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL", "NO ACTION DEFERRABLE INITIALLY DEFERRED"])
def test_rescue_changes_no_referrer_of_a_partitioned_default(one, action):
    rows = rows_to_move(one, LEAF)
    one.sql(PINS, PIN_ALL, key_to("tenants", action))
    pins = contents(one, "pins")
    one.policy()
    outcome = one.run("rescue", "events", code=None)
    assert (contents(one, "pins"), contents(one, LEAF)) == (pins, rows)
    assert (outcome.code, "pins" in outcome.text) == (1, True)


@pytest.mark.parametrize("level", ["tenants", "events"])
def test_rows_that_nothing_refers_to_move_and_the_key_still_works(plain, level):
    rows = rows_to_move(plain, level)
    plain.sql(PINS, key_to(level))
    plain.policy()
    plain.converge()
    assert_moved(plain, rows)
    plain.sql(PIN_ALL, "DELETE FROM events WHERE device_id < 2")
    assert plain.count("pins") == 3


@before_or_meanwhile
@pytest.mark.parametrize("level", ["events_default", LEAF])
def test_a_key_straight_to_the_default_refuses_the_move(one, level, when):
    rows = rows_to_move(one, level)
    one.sql(PINS, PIN_ALL)
    outcome = run_after(one, when, key_to(level))
    assert (one.count("pins"), outcome.code) == (5, 1)
    assert_not_moved(one, rows)
    assert "pins" in attention(one)["cannot-move"]
    one.sql("ALTER TABLE pins DROP CONSTRAINT pinned")
    one.converge()
    assert_moved(one, rows)


@before_or_meanwhile
@pytest.mark.parametrize("level", ["tenants", "events"])
def test_expiry_drops_what_is_not_referred_to_and_keeps_the_rest(one, level, when):
    nested_table(one, range(-4, 2), rows=2)
    one.sql(PINS, f"{PIN_ALL} WHERE event_time = '{month(-3)}'")
    outcome = run_after(one, when, key_to(level))
    assert (one.partitions(), one.exists(named(-4))) == (names(range(-3, 2)), False)
    assert (outcome.code, "pins" in outcome.text, one.count("pins"), one.count()) == (1, True, 1, 10)
    one.sql("DELETE FROM pins")
    one.converge()
    assert not one.exists(named(-3))
    one.sql(PIN_ALL, "DELETE FROM tenants")
    assert one.count("pins") == 0


@before_or_meanwhile
def test_a_key_straight_to_an_expired_partition_keeps_it(one, when):
    nested_table(one, range(-3, 2), rows=2)
    one.sql(PINS, f"{PIN_ALL} WHERE event_time < '{month(-2)}'")
    outcome = run_after(one, when, key_to(named(-3)))
    assert (outcome.code, "pins" in outcome.text) == (1, True)
    assert (one.count("pins"), one.count(named(-3)), one.partitions()) == (2, 2, names(range(-3, 2)))


def assert_a_loosely_spelled_reference_holds(world, key_type, referring_type, spelling):
    world.table(default=True, columns=f"{COLUMNS}, code {key_type} DEFAULT 'abc', UNIQUE (code, event_time)")
    world.insert(month())
    world.sql(
        f"""CREATE TABLE pins ("the code%s" {referring_type}, at timestamptz,
            FOREIGN KEY ("the code%s", at) REFERENCES events (code, event_time) ON DELETE CASCADE)""",
        f"INSERT INTO pins VALUES ('{spelling}', '{month()}')",
    )
    rows = contents(world)
    world.policy()
    outcome = world.run("run-now", code=None)
    assert (world.count("pins"), outcome.code, "pins" in outcome.text) == (1, 1, True)
    world.sql("DELETE FROM pins")
    world.converge()
    assert_moved(world, rows)


@pytest.mark.parametrize(
    "key", [("char(5)", "text", "abc  "), ("varchar(9)", "text", "abc"), ("letters", "letters", "abc")], ids=str
)
def test_a_reference_counts_whatever_the_types_of_its_columns(plain, key):
    plain.sql("CREATE TYPE letters AS ENUM ('abc')")
    assert_a_loosely_spelled_reference_holds(plain, *key)


def test_a_reference_counts_when_its_operator_is_outside_the_search_path(with_extension):
    world = with_extension("citext")
    world.admin("CREATE SCHEMA extra", "GRANT USAGE ON SCHEMA extra TO PUBLIC", "CREATE EXTENSION citext SCHEMA extra")
    assert_a_loosely_spelled_reference_holds(world, "extra.citext", "extra.citext", "ABC")


def test_a_table_that_was_built_ahead_and_will_be_tidied_away_accepts_no_row(one):
    one.table(default=True)
    lookup_table(one)
    one.insert(month(), 10_000)
    rows = contents(one)
    one.policy(**PATIENT)
    with slowed(one, has_attached(named(0)), 30) as probe:
        process = one.spawn("run-now")
        eventually(lambda: probe.began)
        kill(one, process)
    with pytest.raises(psycopg.errors.CheckViolation):
        one.insert(month(), table=named(0))
    one.converge()
    assert_moved(one, rows)
