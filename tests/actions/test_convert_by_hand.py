"""The SQL that `convert` prints for foreign keys to the table and for materialized views. It is run as printed."""

import psycopg
import pytest

from tests.promises.support import CONVERT, PATIENT, is_partitioned, load
from tests.servers import OWNER
from tests.world import COLUMNS, month, named

EXTEND = (*CONVERT, "--extend-keys")


def plain_table(world, key="PRIMARY KEY (device_id, id)"):
    world.sql(f"CREATE TABLE events (id bigserial, {COLUMNS}, {key})")
    world.distribute("events")
    world.insert(month(-1), 100)
    world.policy(**PATIENT)


def convert_as_told(world):
    said = world.run(*EXTEND, code=1).err
    assert not world.exists("lifecycle.history")
    before, after = said.split("-- Before converting:")[1].split("-- After converting:")
    load(world, f"SET ROLE {OWNER}; {before}".encode())
    world.run(*EXTEND)
    load(world, f"SET ROLE {OWNER}; {after}".encode())
    assert is_partitioned(world)
    return said


def withheld(world):
    said = world.run(*EXTEND, code=1).err
    assert "DROP CONSTRAINT" not in said
    return said.partition("No SQL is printed")[2]


def keys(world):
    return world.sql(
        """SELECT conname, pg_get_constraintdef(oid), obj_description(oid) FROM pg_constraint
           WHERE confrelid = 'events'::regclass AND conparentid = 0 ORDER BY 1"""
    )


def test_foreign_keys_that_have_the_time_come_back_as_they_were(plain):
    plain_table(plain, "PRIMARY KEY (id, event_time)")
    refers = 'FOREIGN KEY ("order", at) REFERENCES events'
    action = "ON DELETE CASCADE" if plain.version >= 15 else "ON UPDATE CASCADE"
    plain.sql(
        'CREATE TABLE "user" ("order" bigint, at timestamptz)',
        f'ALTER TABLE "user" ADD CONSTRAINT "a (b" {refers} {action} DEFERRABLE',
        'INSERT INTO "user" SELECT id, event_time FROM events',
        """COMMENT ON CONSTRAINT "a (b" ON "user" IS 'it''s\nlong'""",
        'CREATE TABLE loose AS SELECT -1::bigint AS "order", now() AS at',
        f"ALTER TABLE loose ADD {refers} NOT VALID",
        f'CREATE TABLE parts ("order" bigint, at timestamptz, {refers}) PARTITION BY LIST ("order")',
        "CREATE TABLE parts_all PARTITION OF parts DEFAULT",
        f'ALTER TABLE events ADD "order" bigint, ADD at timestamptz, ADD {refers}',
    )
    if plain.version >= 18:
        plain.sql(f"ALTER TABLE loose ADD CONSTRAINT idle {refers} NOT ENFORCED")
    before = keys(plain)
    convert_as_told(plain)
    assert keys(plain) == before
    if plain.version >= 15:
        plain.sql("DELETE FROM events WHERE id = 1")
        assert plain.count('"user"') == 99


def test_a_foreign_key_that_lacks_the_time_gains_a_column(world):
    plain_table(world)
    world.sql("CREATE TABLE pins (device_id bigint, event bigint, other bigint, event_event_time text)")
    world.distribute("pins")
    for name in ("event", "other"):
        refers = f"FOREIGN KEY (device_id, {name}) REFERENCES events ON DELETE CASCADE"
        world.sql(f"ALTER TABLE pins ADD CONSTRAINT to_{name} {refers}")
    world.sql("INSERT INTO pins SELECT device_id, id FROM events")
    if world.version < 15:
        assert "Upgrade to 15, or make it ON DELETE NO ACTION" in withheld(world)
        return
    said = convert_as_told(world)
    for words in ('gains the column "event_event_time2"', "refers to will fail", "before the second part", "give up"):
        assert words in said
    assert world.count("pins WHERE event_event_time2 IS NOT NULL AND other_event_time IS NULL") == 100
    assert ["event_time) ON DELETE CASCADE" in definition for _, definition, _ in keys(world)] == [True, True]
    with pytest.raises(psycopg.errors.CheckViolation):
        world.sql("INSERT INTO pins VALUES (1, -1)")
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        world.sql("INSERT INTO pins (device_id, event, event_event_time2) VALUES (1, -1, now())")
    world.sql("DELETE FROM events WHERE device_id = 1")
    assert world.count("pins") == 98


def test_a_key_that_cascades_updates_follows_a_change_of_time(plain):
    plain_table(plain, "PRIMARY KEY (id)")
    plain.sql("CREATE TABLE pins (id int PRIMARY KEY REFERENCES events ON UPDATE CASCADE)")
    plain.sql("INSERT INTO pins VALUES (1)", "CREATE PUBLICATION p FOR TABLE pins")
    said = convert_as_told(plain)
    assert "on its subscribers first" in said
    assert ("will fail" in said) == (plain.version < 15)
    if plain.version >= 15:
        plain.sql(f"UPDATE events SET event_time = '{month(1)}' WHERE id = 1")
        assert plain.count(f"pins WHERE id_event_time = '{month(1)}'") == 1


def test_no_sql_is_printed_that_would_fail_midway_or_do_harm(plain):
    refers = "(id int REFERENCES events (id)"
    plain.sql(
        "CREATE TABLE events (id int UNIQUE, event_time timestamptz); INSERT INTO events VALUES (1, NULL)",
        f"CREATE TABLE timeless {refers}); INSERT INTO timeless VALUES (1)",
        f"CREATE TABLE published {refers}); CREATE PUBLICATION p FOR TABLE published",
        "CREATE TABLE loose AS SELECT -1 AS id",
        "ALTER TABLE loose ADD FOREIGN KEY (id) REFERENCES events (id) NOT VALID",
        f"CREATE TABLE touched {refers}) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF touched DEFAULT",
        "CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'",
        "CREATE TRIGGER touch BEFORE UPDATE ON part FOR EACH ROW EXECUTE FUNCTION touch()",
        "CREATE TRIGGER unaffected BEFORE UPDATE OF id ON part FOR EACH ROW EXECUTE FUNCTION touch()",
        f"CREATE TABLE odd {refers} ON UPDATE SET NULL ON DELETE SET DEFAULT); CREATE TABLE heir () INHERITS (odd)",
        "ALTER TABLE odd ADD CHECK (id > 0) NOT VALID; CREATE RULE quiet AS ON UPDATE TO odd DO INSTEAD NOTHING",
    )
    plain.policy()
    said = withheld(plain)
    reasons = (
        *("timeless refers to. Give those a time", "replica identity", "loose is NOT VALID", "trigger touch"),
        *("would erase references", "no default gives", "inherited from", "NOT VALID check", "rule quiet"),
    )
    assert [said.count(words) for words in (*reasons, "unaffected")] == [1] * len(reasons) + [0], said


VIEWS = """
SELECT relname, relkind, pg_get_viewdef(c.oid), relowner, reloptions, relispopulated, obj_description(c.oid),
       ARRAY(SELECT a::text FROM aclexplode(relacl) a WHERE grantee <> relowner ORDER BY 1),
       ARRAY(SELECT (attname, attacl, attstattarget, attstorage, col_description(c.oid, attnum))::text
             FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
       ARRAY(SELECT (pg_get_indexdef(indexrelid), indisclustered, obj_description(indexrelid))::text
             FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
       ARRAY(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid),
       ARRAY(SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = c.oid ORDER BY 1),
       ARRAY(SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid)
FROM pg_class c WHERE relkind IN ('m', 'v') AND relnamespace = 'public'::regnamespace ORDER BY 1"""


def test_materialized_views_come_back_with_all_that_rests_on_them(plain):
    plain.role("lifecycle_reader"), plain.role("lifecycle_analyst")
    plain.admin(f"GRANT lifecycle_analyst TO {OWNER}", "GRANT CREATE ON SCHEMA public TO lifecycle_analyst")
    plain_table(plain)
    plain.sql(
        "GRANT SELECT ON events TO lifecycle_analyst",
        """CREATE MATERIALIZED VIEW totals (device, n, note) WITH (fillfactor = 70)
           AS SELECT device_id, count(*), '100%;'::text FROM events GROUP BY 1""",
        "CREATE UNIQUE INDEX by_device ON totals (device); ALTER MATERIALIZED VIEW totals CLUSTER ON by_device",
        "ALTER MATERIALIZED VIEW totals ALTER n SET STATISTICS 7, ALTER note SET STORAGE MAIN",
        "GRANT SELECT (n) ON totals TO lifecycle_reader; ALTER MATERIALIZED VIEW totals OWNER TO lifecycle_analyst",
        "COMMENT ON MATERIALIZED VIEW totals IS 'a'; COMMENT ON COLUMN totals.n IS 'b'",
        "COMMENT ON INDEX by_device IS 'c'",
        "CREATE VIEW busy WITH (security_barrier) AS SELECT * FROM totals WHERE n > 1",
        "GRANT SELECT ON busy TO lifecycle_reader WITH GRANT OPTION; ALTER VIEW busy ALTER n SET DEFAULT 3",
        "CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
        "CREATE TRIGGER skip INSTEAD OF INSERT ON busy FOR EACH ROW EXECUTE FUNCTION skip()",
        "CREATE RULE quiet AS ON DELETE TO busy DO INSTEAD NOTHING",
        'CREATE MATERIALIZED VIEW "order" AS SELECT id FROM events JOIN busy ON device = device_id WITH NO DATA',
        "CREATE VIEW plain AS SELECT id FROM events; CREATE MATERIALIZED VIEW untouched AS TABLE plain",
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC",
    )
    before = plain.sql(VIEWS)
    assert "untouched" not in convert_as_told(plain)
    assert (plain.sql(VIEWS), plain.count("busy")) == (before, 50)
    plain.insert(month(1), 3)
    plain.sql(f"DROP TABLE {named(-1)}", "REFRESH MATERIALIZED VIEW totals", "REFRESH MATERIALIZED VIEW untouched")
    assert (plain.count("totals"), plain.count("untouched")) == (3, 3)


def test_a_materialized_view_on_a_distributed_table(citus):
    plain_table(citus)
    citus.sql("CREATE MATERIALIZED VIEW totals AS SELECT device_id, count(*) FROM events GROUP BY 1")
    citus.sql("CREATE VIEW busy AS TABLE totals")
    convert_as_told(citus)
    assert citus.count("busy") == 50


def test_what_the_sql_cannot_cover_is_said(one):
    plain_table(one)
    one.sql(
        "CREATE MATERIALIZED VIEW totals AS SELECT count(*), E'a\\tb' AS tab FROM ONLY events",
        "CREATE FUNCTION newest() RETURNS SETOF totals LANGUAGE sql AS 'TABLE totals'",
    )
    said = one.run(*EXTEND, code=1).err
    assert "function public.newest() rests on public.totals" in said
    assert "the materialized view public.totals reads it with ONLY" in said
    assert "Take that from pg_dump -s" in said
