"""A move is no change to the data, so it sets off nothing that users have attached to changes."""

import pytest

from tests.actions.copying import SPLIT, assert_mirrored, in_turn, wide
from tests.promises.support import (
    LEAF,
    LEVELS,
    PATIENT,
    assert_moved,
    assert_not_moved,
    attention,
    before_or_meanwhile,
    contents,
    rows_to_move,
    run_after,
)
from tests.world import COLUMNS, month, named

OLD = named(-3)
SKIP = "CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'"

LOG = (
    "CREATE TABLE fired (name text)",
    """CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
       $$ BEGIN INSERT INTO public.fired VALUES (TG_NAME); RETURN coalesce(NEW, OLD); END $$""",
)


def triggers_on(level):
    changes = f"INSERT OR DELETE ON {level}"
    return [
        f"CREATE TRIGGER before_row BEFORE {changes} FOR EACH ROW EXECUTE FUNCTION note()",
        f"CREATE TRIGGER after_row AFTER {changes} FOR EACH ROW EXECUTE FUNCTION note()",
        f"CREATE TRIGGER statement AFTER {changes} EXECUTE FUNCTION note()",
        f"CREATE CONSTRAINT TRIGGER deferred AFTER {changes} INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()",
    ]


@before_or_meanwhile
@pytest.mark.parametrize("level", LEVELS)
def test_no_trigger_fires_on_a_move_and_each_fires_afterwards(plain, level, when):
    rows = rows_to_move(plain, level)
    plain.sql(*LOG)
    outcome = run_after(plain, when, *triggers_on(level))
    assert plain.sql("TABLE fired") == []
    assert outcome.code == 0, outcome.text
    assert_moved(plain, rows)
    plain.insert("2100-01-01", table=level)
    assert sorted(plain.sql("TABLE fired")) == [("after_row",), ("before_row",), ("deferred",), ("statement",)]


@pytest.mark.parametrize("level", ["events_default", LEAF])
def test_each_trigger_is_left_enabled_as_it_was(one, level):
    rows = rows_to_move(one, level)
    one.sql(
        *LOG,
        *triggers_on(level),
        f"""ALTER TABLE {level}
            DISABLE TRIGGER before_row, ENABLE ALWAYS TRIGGER after_row, ENABLE REPLICA TRIGGER statement""",
    )
    one.policy()
    one.run("rescue", "events")
    assert one.sql("TABLE fired") == []
    assert_moved(one, rows)
    states = dict(one.sql(f"SELECT tgname, tgenabled FROM pg_trigger WHERE tgrelid = '{level}'::regclass"))
    assert states == {"before_row": "D", "after_row": "A", "statement": "R", "deferred": "O"}


@before_or_meanwhile
@pytest.mark.parametrize("does", ["INSTEAD NOTHING", "ALSO INSERT INTO fired VALUES ('rule')"], ids=["instead", "also"])
def test_a_delete_rule_on_the_default_refuses_the_move(one, does, when):
    rows = rows_to_move(one, "events_default")
    one.sql(*LOG)
    outcome = run_after(one, when, f"CREATE RULE guard AS ON DELETE TO events_default DO {does}")
    assert (one.count("fired"), outcome.code) == (0, 1)
    assert_not_moved(one, rows)
    assert "guard" in attention(one)["cannot-move"]
    one.sql("DROP RULE guard ON events_default")
    one.converge()
    assert_moved(one, rows)


@pytest.mark.parametrize("level", ["tenants", "events"])
def test_rules_above_the_default_do_not_apply_to_a_move(one, level):
    rows = rows_to_move(one, level)
    one.sql(*LOG)
    for change in ("INSERT", "DELETE"):
        one.sql(f"CREATE RULE on_{change} AS ON {change} TO {level} DO INSTEAD INSERT INTO fired VALUES ('rule')")
    one.policy()
    one.converge()
    assert one.count("fired") == 0
    assert_moved(one, rows)


def test_a_delete_rule_on_a_leaf_of_the_default_never_applies(one):
    """PostgreSQL applies only the rules of the table that a statement names, so moving is as safe as refusing."""
    rows = rows_to_move(one, LEAF)
    one.sql(*LOG, f"CREATE RULE guard AS ON DELETE TO {LEAF} DO INSTEAD INSERT INTO fired VALUES ('rule')")
    one.policy()
    if one.run("run-now", code=None).code:
        assert "guard" in attention(one)["cannot-move"]
        assert_not_moved(one, rows)
    else:
        assert_moved(one, rows)
    assert one.count("fired") == 0


@pytest.mark.parametrize(
    "freeze",
    [
        f"CREATE TRIGGER frozen BEFORE INSERT ON {OLD} FOR EACH ROW EXECUTE FUNCTION skip()",
        f"CREATE RULE frozen AS ON INSERT TO {OLD} DO INSTEAD NOTHING",
    ],
    ids=["trigger", "rule"],
)
def test_late_rows_get_past_what_a_detached_table_has_of_its_own(plain, freeze):
    plain.table(range(-3, 2), rows=3, default=True)
    plain.policy(expire="detach", **PATIENT)
    plain.converge()
    plain.sql(SKIP, freeze)
    plain.insert(month(-3), 2)
    plain.run("restore", "events", OLD)
    assert plain.count(OLD) == 5
    plain.insert(month(-3), table=OLD)
    assert plain.count(OLD) == 5


def equip_new_tables(world):
    """From now on, each new table gets a trigger that changes every row that is inserted."""
    world.sql("CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.detail = 7; RETURN NEW; END'")
    world.admin(
        """CREATE FUNCTION equip() RETURNS event_trigger LANGUAGE plpgsql AS $$ DECLARE made text; BEGIN
               FOR made IN SELECT object_identity FROM pg_event_trigger_ddl_commands()
                           WHERE command_tag = 'CREATE TABLE' AND schema_name = 'public'
                             AND objid NOT IN (SELECT partrelid FROM pg_partitioned_table) LOOP
                   EXECUTE format('CREATE TRIGGER stamp BEFORE INSERT ON %s FOR EACH ROW '
                                  'EXECUTE FUNCTION public.stamp()', made);
               END LOOP;
           END $$""",
        "CREATE EVENT TRIGGER equip ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION equip()",
    )


@pytest.mark.parametrize("count", [4, 20_000])
def test_a_trigger_that_an_event_trigger_adds_does_not_fire_on_a_move(plain, count):
    plain.table(default=True)
    plain.insert(month(), count)
    rows = contents(plain)
    equip_new_tables(plain)
    plain.policy(**PATIENT)
    plain.converge()
    assert_moved(plain, rows)
    plain.insert(month(), 2)
    assert plain.count("events WHERE detail = '7'") == 2


def test_a_trigger_that_an_event_trigger_adds_changes_no_restored_row(one):
    one.table(range(-3, 2), rows=3)
    rows = contents(one)
    one.policy(archive="kept", **PATIENT)
    one.converge()
    equip_new_tables(one)
    assert "event trigger" in one.run("restore", "events", OLD, code=1).text
    assert not one.exists(OLD)
    one.admin("ALTER EVENT TRIGGER equip DISABLE")
    one.run("restore", "events", OLD)
    assert contents(one) == rows


def test_a_table_with_a_trigger_is_archived_whatever_bytea_output_says(one):
    one.table(range(-3, 2), rows=3)
    one.sql(SKIP, "CREATE TRIGGER frozen BEFORE UPDATE ON events FOR EACH ROW EXECUTE FUNCTION skip()")
    one.sql(f"ALTER DATABASE {one.connection.info.dbname} SET bytea_output = escape")
    one.policy(archive="kept", **PATIENT)
    one.converge()
    assert not one.exists(OLD)


@pytest.mark.parametrize("rows", [5, 12_000], ids=["under the lock", "before the lock"])
def test_a_move_changes_no_generated_value(world, rows):
    define = "CREATE OR REPLACE FUNCTION price(bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS 'SELECT $1 * {}'"
    world.sql(define.format(2))
    world.table(default=True, columns=f"{COLUMNS}, cost bigint GENERATED ALWAYS AS (price(device_id)) STORED")
    world.insert(month(), rows)
    world.sql(define.format(3))
    world.policy()
    assert "generated column" in world.run("rescue", "events", "--yes", code=1).text
    assert world.count("events_default WHERE cost = device_id * 2") == rows
    world.sql(define.format(2))
    world.run("rescue", "events", "--yes")
    assert world.count(f"{named(0)} WHERE cost = device_id * 2") == rows


@pytest.mark.parametrize(
    "column", ["text COLLATE any_case GENERATED ALWAYS AS (label(device_id))", "oid GENERATED ALWAYS AS (tableoid)"]
)
def test_a_move_changes_no_generated_value_that_only_seems_the_same(plain, column):
    label = (
        "CREATE OR REPLACE FUNCTION label(bigint) RETURNS text IMMUTABLE LANGUAGE sql AS $$SELECT '{}' || $1::text$$"
    )
    if "any_case" in column:
        if not plain.count("pg_collation WHERE collprovider = 'i' AND collname <> 'unicode'"):
            pytest.skip("needs ICU")
        plain.sql("CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    plain.sql(label.format("dev"))
    plain.table(default=True, columns=f"{COLUMNS}, made {column} STORED")
    plain.insert(month(), 2)
    rows = contents(plain)
    plain.sql(label.format("DEV"))
    plain.policy()
    assert "generated column" in plain.run("run-now", code=1).out
    assert contents(plain) == rows


def test_a_trigger_that_a_copy_gets_later_changes_no_row_written_meanwhile(one):
    wide(one)
    equip_new_tables(one)
    copy = one.value("SELECT 'lifecycle_copy_' || 'events_old'::regclass::oid")
    stamping = f"CREATE TRIGGER stamp BEFORE INSERT ON {copy} FOR EACH ROW EXECUTE FUNCTION stamp()"
    inserts = [f"INSERT INTO {table} VALUES (77, '{month(-1)}', '1')" for table in ("events", "mirror")]
    with in_turn(one, ("counts the rows", lambda: one.sql(stamping)), ("is wider than", lambda: one.sql(*inserts))):
        one.run(*SPLIT)
    assert_mirrored(one)
    assert [record["reason"] for record in one.history("prepare")].count("copies its rows") == 1
