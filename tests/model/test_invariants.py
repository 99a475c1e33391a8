"""Each automatic check can fail. An event trigger does the damage, in the middle of a real run."""

import pytest

from tests.invariants import Broken
from tests.world import INSERT, month, named


def broken(world):
    with pytest.raises(Broken) as caught:
        world.verify()
    return caught.value


def on_creation(world, statement):
    """Runs the statement once, as soon as next month's partition is attached."""
    world.admin(
        "CREATE SEQUENCE firings",
        f"""CREATE FUNCTION damage() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public AS
            $$ BEGIN
                IF EXISTS (SELECT FROM pg_class WHERE relname = '{named(1)}' AND relispartition) THEN
                    IF nextval('firings') = 1 THEN {statement}; END IF;
                END IF;
            END $$""",
        "CREATE EVENT TRIGGER damage ON ddl_command_end EXECUTE FUNCTION damage()",
    )


def test_a_row_outside_its_bounds(plain):
    plain.table([0], rows=2)
    plain.sql("CREATE TABLE next (LIKE events)")
    plain.insert(month(5), table="next")
    # ATTACH believes a CHECK that is marked as valid, and skips its scan.
    inside = f"event_time >= '{month(1)}' AND event_time < '{month(2)}'"
    plain.sql(f"ALTER TABLE next ADD CONSTRAINT untrue CHECK ({inside}) NOT VALID")
    plain.admin("UPDATE pg_constraint SET convalidated = true WHERE conname = 'untrue'")
    plain.connection.close()
    plain.sql(f"ALTER TABLE events ATTACH PARTITION next FOR VALUES FROM ('{month(1)}') TO ('{month(2)}')")
    assert "placement: 1 rows of public.next are outside" in str(broken(plain))
    plain.excuse("placement")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("DELETE FROM other", "public.other lost 1 rows and gained 0"),
        ("UPDATE other SET n = 2", "public.other lost 1 rows and gained 1"),
        ("DROP TABLE other", "public.other is gone"),
        ("CREATE TABLE another ()", "public.another has appeared"),
        (f"DELETE FROM {named(0)}", "public.events lost 2 rows"),
        (f"INSERT INTO {named(0)} SELECT * FROM {named(0)}", "public.events lost 0 rows and gained 2"),
    ],
)
def test_a_change_that_is_not_on_record(one, damage, message):
    one.table(range(-3, 1), rows=2)
    one.sql("CREATE TABLE other AS SELECT 1 AS n")
    one.policy()
    on_creation(one, damage)
    one.run("run-now")
    error = broken(one)
    assert (error.checks, message in str(error)) == (["changes"], True)


@pytest.mark.parametrize(
    "leftover",
    [
        f"ALTER TABLE {named(0)} ADD CONSTRAINT lifecycle_x CHECK (true)",
        f"CREATE TRIGGER lifecycle_x BEFORE UPDATE ON {named(0)} EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        f"CREATE INDEX lifecycle_x ON {named(0)} (device_id)",
        "CREATE TABLE lifecycle_x ()",
    ],
    ids=["constraint", "trigger", "index", "table"],
)
def test_something_left_behind(one, leftover):
    one.table([0])
    one.sql(leftover)
    assert broken(one).checks == ["leftovers"]
    one.excuse("leftovers")


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("row_count", "NEW.row_count + 1", "exactly 3 rows, but there were 2"), ("detail", "NULL", "0 rows moved, but 4")],
)
def test_a_wrong_count_in_the_history(one, column, value, message):
    one.table(range(-3, 1), rows=2, default=True)
    one.insert(month(1), 4)
    one.policy()
    one.run("hold", "add", "events", "--reason", "makes the history", "--from", "2200-01-01")
    one.sql(
        f"""CREATE FUNCTION lie() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN NEW.{column} := {value}; RETURN NEW; END $$""",
        "CREATE TRIGGER lie BEFORE INSERT ON lifecycle.history FOR EACH ROW EXECUTE FUNCTION lie()",
    )
    one.run("run-now", "--yes")
    error = broken(one)
    assert (error.checks, message in str(error)) == (["history"], True)


def test_an_excuse_covers_only_the_check_that_it_names(one):
    one.sql("CREATE TABLE lifecycle_x ()")
    one.excuse("history")
    assert broken(one).checks == ["leftovers"]
    one.excuse("leftovers")
    one.verify()


def test_traffic_does_not_put_up_with_a_lock_held_for_a_second(world):
    world.table([0])
    with pytest.raises(AssertionError, match="lock timeout"), world.traffic(INSERT), world.holding("LOCK events"):
        world.sql("SELECT pg_sleep(1)")
