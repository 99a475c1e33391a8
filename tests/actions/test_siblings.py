"""New partitions get what all the newest ones have and the table lacks."""

import psycopg
import pytest

from tests.promises.support import PATIENT
from tests.world import COLUMNS, month, named, names

NOTING = """CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN NEW.detail := to_jsonb(TG_ARGV[0]); RETURN NEW; END $$"""


def on_each(world, *statements, months=(-2, -1, 0)):
    for name in names(months):
        with world.connection.transaction():
            world.sql("SET LOCAL citus.multi_shard_modify_mode = 'sequential'", *(s.format(name) for s in statements))


def insert(world, device, who="NULL", offset=1):
    world.sql(f"INSERT INTO events (device_id, event_time, who) VALUES ({device}, '{month(offset)}', {who})")


def options(world, name):
    return world.value(f"SELECT reloptions FROM pg_class WHERE oid = '{name}'::regclass")


@pytest.mark.parametrize("how", ["auto", "attach"])
def test_keys_checks_indexes_and_options_carry_on(world, how):
    world.sql("CREATE TABLE people (id int PRIMARY KEY)", "INSERT INTO people VALUES (1)")
    if world.citus:
        world.sql("SELECT create_reference_table('people')")
    world.table([-2, -1, 0], columns=f"{COLUMNS}, who int")
    on_each(
        world,
        "ALTER TABLE {0} ADD CONSTRAINT {0}_pk PRIMARY KEY (device_id)",
        "ALTER TABLE {0} ADD CONSTRAINT {0}_fk FOREIGN KEY (who) REFERENCES people",
        "ALTER TABLE {0} ADD CONSTRAINT sane CHECK (device_id < 500)",
        "ALTER TABLE {0} SET (fillfactor = 70, toast.autovacuum_enabled = off)",
        "CREATE INDEX {0}_who ON {0} (who) WHERE who > 0",
    )
    for ahead in (1, 5):  # The second time, all the newest are ours.
        world.policy(ahead=f"{ahead} months", create_with=how, **PATIENT)
        assert "only some" not in world.converge().out
    insert(world, 1, offset=5)
    for device, who in ((1, 1), (2, 99), (500, 1)):
        with pytest.raises(psycopg.IntegrityError):
            insert(world, device, who, offset=5)
    assert options(world, named(5)) == ["fillfactor=70"]
    assert world.value(f"SELECT count(*) FROM pg_indexes WHERE tablename = '{named(5)}'") == 2


def test_triggers_carry_on_and_do_not_fire_on_rows_that_move(plain):
    plain.table([-2, -1, 0], default=True, columns=f"{COLUMNS}, who int")
    plain.sql(NOTING)
    on_each(
        plain,
        "CREATE TRIGGER {0}_stamp BEFORE INSERT ON {0} FOR EACH ROW EXECUTE FUNCTION stamp('it''s ON me')",
        "CREATE TRIGGER zz BEFORE INSERT ON {0} FOR EACH ROW EXECUTE FUNCTION stamp('off')",
        "ALTER TABLE {0} DISABLE TRIGGER zz, ADD CHECK (device_id > 0)",
    )
    insert(plain, 1)
    plain.policy()
    plain.converge()
    insert(plain, 2)
    assert plain.sql(f"SELECT detail FROM {named(1)} ORDER BY device_id") == [(None,), ("it's ON me",)]


def test_what_only_some_have_is_named_and_left_out(one):
    one.table([-2, -1, 0])
    on_each(one, "CREATE INDEX ON {0} (detail)", months=[-1, 0])
    one.policy()
    assert "have the index USING btree (detail), so new partitions do not get that" in one.converge().out
    assert not one.sql(f"SELECT 1 FROM pg_indexes WHERE tablename = '{named(1)}'")


@pytest.mark.parametrize("months", [[0], [-2, -1, 0]])
def test_a_check_that_would_turn_away_the_new_period_s_rows_is_not_carried_on(one, months):
    one.table(months)
    on_each(one, f"ALTER TABLE {{0}} ADD CHECK (event_time < '{month(1)}')", months=months)
    one.policy()
    assert "do not get the check" in one.converge().out
    one.insert(month(1))


def test_a_key_from_a_partition_to_itself_is_not_carried_on(one):
    one.table([0], columns=f"{COLUMNS}, who bigint")
    on_each(one, "ALTER TABLE {0} ADD PRIMARY KEY (device_id), ADD FOREIGN KEY (who) REFERENCES {0}", months=[0])
    one.policy()
    one.converge()
    assert one.sql(f"SELECT contype FROM pg_constraint WHERE conrelid = '{named(1)}'::regclass AND contype <> 'n'") == [
        ("p",)
    ]


def test_the_template_wins_and_nothing_is_made_twice(one):
    one.table([-2, -1, 0])
    one.sql("CREATE TABLE model (LIKE events, PRIMARY KEY (device_id, event_time)) WITH (fillfactor = 50)")
    one.sql("CREATE INDEX ON model (detail)")
    on_each(one, "ALTER TABLE {0} ADD PRIMARY KEY (device_id), SET (fillfactor = 70)", "CREATE INDEX ON {0} (detail)")
    one.policy(template="model")
    one.converge()
    indexes = one.value(f"SELECT count(*) FROM pg_indexes WHERE tablename = '{named(1)}'")
    assert (options(one, named(1)), indexes) == (["fillfactor=50"], 2)


def test_a_locked_sibling_does_not_keep_the_next_partition_from_its_key(one):
    one.table([-2, -1, 0], columns=f"{COLUMNS}, who int")
    on_each(one, "ALTER TABLE {0} ADD PRIMARY KEY (device_id)")
    one.policy()
    with one.holding(f"LOCK {named(-1)}"):
        one.run("run-now")
    insert(one, 1)
    with pytest.raises(psycopg.errors.UniqueViolation):
        insert(one, 1)


def test_what_an_event_trigger_gives_every_new_table_is_not_added_twice(one):
    one.table()
    one.sql(NOTING)
    one.admin(
        """CREATE FUNCTION equip() RETURNS event_trigger LANGUAGE plpgsql AS $$ DECLARE made text; BEGIN
               FOR made IN SELECT object_identity FROM pg_event_trigger_ddl_commands()
                           WHERE command_tag = 'CREATE TABLE' AND schema_name = 'public' LOOP
                   EXECUTE format('CREATE TRIGGER stamp BEFORE INSERT ON %1$s FOR EACH ROW
                                   EXECUTE FUNCTION public.stamp(); CREATE INDEX ON %1$s (event_time);
                                   ALTER TABLE %1$s ADD PRIMARY KEY (device_id),
                                   ADD CONSTRAINT sane CHECK (detail IS NOT NULL)', made);
               END LOOP;
           END $$""",
        "CREATE EVENT TRIGGER equip ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION equip()",
    )
    for ahead in (2, 3):
        one.policy(ahead=f"{ahead} months")
        one.converge()
    assert one.count(f"pg_indexes WHERE tablename = '{named(3)}'") == 2


def test_a_key_carries_on_though_the_table_has_another_of_its_name(one):
    one.sql(
        "CREATE TABLE a (id bigint PRIMARY KEY)", "CREATE TABLE b (id bigint PRIMARY KEY)", "INSERT INTO a VALUES (1)"
    )
    one.table([-1, 0], columns=f"{COLUMNS}, site bigint")
    for n in (-1, 0):
        one.sql(f"ALTER TABLE {named(n)} ADD CONSTRAINT fk FOREIGN KEY (site) REFERENCES b")
    one.sql("ALTER TABLE events ADD CONSTRAINT fk FOREIGN KEY (device_id) REFERENCES a")
    one.policy(**PATIENT)
    one.run("run-now", code=None)
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        one.sql(f"INSERT INTO events VALUES (1, '{month(1)}', NULL, 5)")


def test_a_unique_index_carries_on_beside_the_table_s_deferred_key(one):
    one.table([-1, 0], columns=f"{COLUMNS}, UNIQUE (device_id, event_time) DEFERRABLE INITIALLY DEFERRED")
    for n in (-1, 0):
        one.sql(f"CREATE UNIQUE INDEX ON {named(n)} (device_id, event_time)")
    one.policy(**PATIENT)
    one.run("run-now", code=None)
    assert one.count(f"pg_indexes WHERE tablename = '{named(1)}'") == 2
