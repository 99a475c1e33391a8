"""From a plain table to a partitioned one, online."""

import signal
from datetime import timedelta

import psycopg
import pytest

from scheduler import Lifecycle
from tests.promises.support import PATIENT, dump, insert_wide, kill, leftovers
from tests.servers import OWNER
from tests.world import COLUMNS, INSERT, eventually, month, named

CONVERT = ("convert", "events", "--by", "event_time")


def plain_table(world, columns=COLUMNS, rows=2000):
    world.sql(f"CREATE TABLE events ({columns})")
    world.insert(month(-5) + timedelta(days=2), rows)
    world.policy(**(PATIENT if world.citus else {}))


def kind(world):
    return world.value("SELECT relkind FROM pg_class WHERE oid = 'events'::regclass")


def test_without_yes_it_shows_what_will_change_and_changes_nothing(plain):
    plain_table(plain)
    shown = plain.run(*CONVERT).out
    assert shown.startswith("What will change")
    for words in ("2,000 rows stay", "expires whole on", "cannot detach concurrently", "--no-default", "--sql"):
        assert words in shown
    assert ("Nothing was changed" in shown, "ATTACH PARTITION" in shown) == (True, False)
    assert "ATTACH PARTITION" in plain.run(*CONVERT, "--sql").out
    assert "--by is missing" in plain.run("convert", "events", code=2).err
    assert (kind(plain), plain.exists("lifecycle.history")) == ("r", False)


@pytest.mark.parametrize("oldest", [-5, 0])
def test_split_is_offered_only_for_a_wide_first_partition(one, oldest):
    one.sql(f"CREATE TABLE events ({COLUMNS})")
    one.insert(month(oldest))
    one.policy()
    preview, after = one.run(*CONVERT, "--yes").out.split("is now partitioned")
    wide = f"TO ('{month(oldest + 1):%Y-%m-%d}" not in one.bounds()[named(oldest)]
    assert ["lifecycle split public.events" in part for part in (preview, after)] == [wide, wide]


def test_the_default_partition_can_be_left_out(world):
    plain_table(world)
    world.distribute("events")
    world.insert(month(40))
    assert "leave out --no-default" in world.run(*CONVERT, "--no-default", "--yes", code=1).err
    world.sql(f"DELETE FROM events WHERE event_time >= '{month(40)}'")
    assert "There is no default partition" in world.run(*CONVERT, "--no-default", "--yes").out
    assert (sorted(world.bounds()), world.count()) == ([named(-5), named(1)], 2000)


def test_without_a_default_partition_the_next_period_comes_before_the_scan(one):
    plain_table(one)
    insert_wide(one, month(-1), 5)
    result = Lifecycle.from_file(one.config, one.dsn).convert("events", "event_time", default=False)
    assert list(dict.fromkeys(step.action for step in result.done)) == ["convert", "create", "verify"]


def test_a_columnar_table_is_refused_as_such(citus):
    citus.sql(f"CREATE TABLE events ({COLUMNS}) USING columnar")
    citus.policy()
    assert "is columnar" in citus.run(*CONVERT, code=1).err
    assert "nothing left" in citus.run("convert", "events", "--abort").out


@pytest.mark.parametrize("megabytes", [0, 5])
def test_without_a_default_partition_a_row_that_arrives_outside_stops_the_swap(world, megabytes):
    plain_table(world)
    insert_wide(world, month(-1), megabytes)
    world.distribute("events")

    def confirm(plan):
        world.insert(month(40))
        return True

    result = Lifecycle.from_file(world.config, world.dsn).convert("events", "event_time", False, confirm, default=False)
    assert "leave out --no-default" in result.findings[0].message
    assert (kind(world), world.count(f"events WHERE event_time >= '{month(40)}'")) == ("r", 1)
    world.run("convert", "events", "--abort")


def test_no_write_is_lost_or_fails_and_no_row_is_copied(plain):
    plain_table(plain, f"id bigserial, {COLUMNS}, touched int DEFAULT 0, PRIMARY KEY (id)", 20_000)
    plain.sql("UPDATE events SET detail = to_jsonb(repeat('x', 200))")  # Large enough for a fence.
    plain.sql("CREATE VIEW recent AS SELECT * FROM events WHERE id < 9")
    file = plain.value("SELECT pg_relation_filenode('events')")
    backdated = "INSERT INTO events (device_id, event_time) VALUES (2, '2001-01-01')"
    with (
        plain.traffic(INSERT, backdated, pause=0.01) as inserted,
        plain.traffic("UPDATE events SET touched = touched + 1 WHERE id = 1") as updated,
        plain.traffic(
            "DELETE FROM events WHERE id = (SELECT max(id) FROM events WHERE id <= 20000)", pause=0.01
        ) as deleted,
        plain.traffic("SELECT count(*) FROM recent") as seen,
    ):
        plain.run(*CONVERT, "--extend-keys", "--yes", code=None)
        count = len(inserted)
        eventually(lambda: len(inserted) > count + 10)
    assert (kind(plain), set(seen), set(updated), set(deleted)) == ("p", {8}, {1}, {1})
    assert (
        plain.count()
        == plain.value("SELECT count(DISTINCT id) FROM events")
        == 20_000 + 2 * len(inserted) - len(deleted)
    )
    assert plain.value("SELECT touched FROM events WHERE id = 1") == len(updated)
    first = plain.history("convert")[-1]
    assert plain.value(f"SELECT pg_relation_filenode('{first['partition']}')") == file
    assert len(plain.history("convert")) == 3
    assert named(1) in plain.partitions()


DESCRIPTION = """
SELECT (SELECT array_agg((attname, atttypid, attnotnull, attidentity, attgenerated, attacl, pg_get_expr(adbin, adrelid),
                          col_description(c.oid, attnum))::text ORDER BY attnum)
        FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attrelid = c.oid
            AND attnum > 0),
       (SELECT array_agg(replace(pg_get_indexdef(indexrelid), 'ONLY ', '')
           || coalesce(obj_description(indexrelid), '') || indisvalid
                         ORDER BY indexrelid::regclass::text) FROM pg_index WHERE indrelid = c.oid),
       (SELECT array_agg(conname || pg_get_constraintdef(oid) ORDER BY conname) FROM pg_constraint
           WHERE conrelid = c.oid),
       (SELECT array_agg(pg_get_triggerdef(oid) || tgenabled::text ORDER BY tgname) FROM pg_trigger
           WHERE tgrelid = c.oid AND NOT tgisinternal),
       (SELECT array_agg(p::text) FROM pg_policies p WHERE tablename = 'events'),
       (SELECT array_agg(p::text) FROM pg_publication_tables p),
       (SELECT array_agg(stxname) FROM pg_statistic_ext WHERE stxrelid = c.oid),
       (SELECT (pg_get_viewdef(oid), reloptions, relacl)::text FROM pg_class WHERE relname = 'busy'),
       pg_get_serial_sequence('events', 'id'), pg_get_serial_sequence('events', 'n'),
       relowner::regrole::text, relacl::text, relrowsecurity, relreplident, obj_description(c.oid)
FROM pg_class c WHERE c.oid = 'events'::regclass"""


def test_everything_the_application_sees_carries_over(plain):
    reader, member = plain.role("lifecycle_reader"), plain.role("lifecycle_converter")
    plain.admin(f"GRANT {OWNER} TO lifecycle_converter")
    plain.sql(
        "CREATE TABLE devices (device_id bigint PRIMARY KEY)", "INSERT INTO devices SELECT generate_series(0, 50)"
    )
    plain_table(
        plain,
        f"""id bigint GENERATED ALWAYS AS IDENTITY (INCREMENT 2),
            n serial, {COLUMNS} DEFAULT '{{}}' CHECK (device_id >= 0),
            half bigint GENERATED ALWAYS AS (device_id / 2) STORED, PRIMARY KEY (id, event_time),
                FOREIGN KEY (device_id) REFERENCES devices""",
    )
    plain.sql(
        "CREATE INDEX by_detail ON events USING gin (detail) WHERE device_id > 3",
        "CREATE TABLE fired (id bigint)",
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO public.fired VALUES "
        "(NEW.id); RETURN NULL; END $$",
        "INSERT INTO events (device_id, event_time) VALUES (3, '2100-01-01')",
        "CREATE TRIGGER note AFTER INSERT OR DELETE ON events FOR EACH ROW EXECUTE FUNCTION note()",
        "CREATE TRIGGER off AFTER UPDATE ON events EXECUTE FUNCTION note(); ALTER TABLE events DISABLE TRIGGER off",
        "GRANT SELECT, UPDATE (detail) ON events TO lifecycle_reader",
        "ALTER TABLE events ENABLE ROW LEVEL SECURITY, REPLICA IDENTITY USING INDEX events_pkey",
        "CREATE POLICY mine ON events FOR SELECT TO lifecycle_reader USING (device_id = 1)",
        "COMMENT ON TABLE events IS 'it''s'; COMMENT ON COLUMN events.detail IS 'x'; COMMENT ON INDEX by_detail IS 'y'",
        "CREATE VIEW busy WITH (security_barrier) AS SELECT id, event_time FROM events; GRANT SELECT ON busy TO "
        "lifecycle_reader",
        "CREATE PUBLICATION feed FOR TABLE events" + " WHERE (id > 0)" * (plain.version >= 15),
        "CREATE STATISTICS related ON device_id, n FROM events",
    )
    before = plain.sql(DESCRIPTION)
    assert "1 row dated far in the future" in plain.run(*CONVERT, "--yes", dsn=member).out
    assert plain.sql(DESCRIPTION) == before
    assert plain.sql(f"INSERT INTO events (device_id, event_time) VALUES (1, '{month(1)}') RETURNING id, n") == [
        (4003, 2002)
    ]
    assert (plain.sql("TABLE fired"), plain.count("busy"), plain.count("events_default")) == ([(4003,)], 2002, 1)
    with plain.connect(reader) as connection:
        assert connection.execute("SELECT count(*) FROM events").fetchone() == (41,)
    plain.sql(f"DROP TABLE {named(-5)}", f"INSERT INTO events (device_id, event_time) VALUES (1, '{month(1)}')")
    assert plain.count("busy") == 3


def test_uniqueness_is_never_weakened_silently(plain):
    plain_table(plain, f"id serial PRIMARY KEY, {COLUMNS}, code text UNIQUE DEFERRABLE")
    plain.sql("CREATE UNIQUE INDEX lowered ON events (lower(code)) INCLUDE (device_id) WHERE code <> ')'")
    refusal = plain.run(*CONVERT, "--yes", code=1).err
    assert all(words in refusal for words in ("events_pkey", "lowered", "--extend-keys", "ON CONFLICT (id)"))
    assert kind(plain) == "r"
    plain.run(*CONVERT, "--yes", "--extend-keys")
    definitions = " ".join(text for (text,) in plain.sql("SELECT indexdef FROM pg_indexes WHERE tablename = 'events'"))
    assert all(
        key in definitions for key in ("(id, event_time)", "(code, event_time)", "(lower(code), event_time) INCLUDE")
    )
    assert plain.value(f"SELECT count(*) FROM pg_indexes WHERE tablename = '{named(-5)}'") == 3
    with pytest.raises(psycopg.errors.UniqueViolation):
        plain.sql("INSERT INTO events SELECT * FROM events LIMIT 1")


def test_what_cannot_carry_over_is_listed_before_anything_changes(plain):
    plain_table(plain, f"id serial, {COLUMNS}, PRIMARY KEY (id, event_time)")
    plain.sql(
        "CREATE TABLE pins (id int, at timestamptz, CONSTRAINT pinned FOREIGN KEY (id, at) REFERENCES events)",
        "CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM events",
        "CREATE FUNCTION newest() RETURNS SETOF events LANGUAGE sql AS 'TABLE events'",
        "CREATE RULE quiet AS ON DELETE TO events DO INSTEAD NOTHING",
        "ALTER TABLE events ADD CONSTRAINT unchecked CHECK (id > 5) NOT VALID",
        "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.event_time := now(); "
        "RETURN NEW; END $$",
        "CREATE TRIGGER stamper BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION stamp()",
    )
    refusal = plain.run(*CONVERT, "--yes", code=1).err
    assert all(name in refusal for name in ("pinned", "totals", "newest", "quiet", "unchecked", "stamper"))
    assert sum(line.startswith("  - ") for line in refusal.splitlines()) == 6
    assert "has no column" in plain.run("convert", "events", "--by", "time", code=1).err
    assert (kind(plain), plain.exists("lifecycle.history")) == ("r", False)


def test_null_keys_are_explained(plain):
    plain_table(plain, "id serial PRIMARY KEY, device_id bigint, event_time timestamptz, detail jsonb")
    plain.sql("INSERT INTO events (device_id) VALUES (1), (2)")
    assert "NULL in 2 rows" in plain.run(*CONVERT, "--yes", "--extend-keys", code=1).err
    plain.sql("ALTER TABLE events DROP CONSTRAINT events_pkey")
    assert "2 rows where event_time is NULL" in plain.run(*CONVERT, "--yes").out
    assert (plain.count(), plain.count("events_default")) == (2002, 2)


def test_killed_before_the_swap_it_rejects_no_write_and_resumes(plain):
    plain_table(plain)
    plain.sql("UPDATE events SET detail = to_jsonb(repeat('x', 1900))", "UPDATE events SET detail = detail")
    plain.sql("CREATE VIEW recent AS SELECT 1 FROM events")
    plain.run("hold", "add", "events", "--reason", "placed on the plain table")
    with plain.holding("COMMENT ON VIEW recent IS 'in use'"):
        process = plain.spawn(*CONVERT, "--yes")
        eventually(lambda: plain.value("SELECT count(*) FROM pg_constraint WHERE conname ~ 'fence'") or process.poll())
        process.send_signal(signal.SIGKILL)
        eventually(lambda: not plain.lifecycle_connections())
    for at in (month(1), month(40)):
        plain.insert(at)
    assert kind(plain) == "r"
    plain.run(*CONVERT, "--yes")
    assert plain.count() == 2002
    assert plain.value("SELECT count(*) FROM pg_constraint WHERE conname ~ 'fence'") == 0
    assert "already" in plain.run(*CONVERT, "--yes").out
    assert "kept by hold 1" in plain.run("plan", "--at", month(12).isoformat(), code=None).out


def schema(world):
    lines = dump(world, "--schema-only", "--schema=public").decode().splitlines()
    return [line for line in lines if "restrict " not in line]


def test_abort_leaves_the_table_as_it_was(plain):
    plain_table(plain, f"id serial PRIMARY KEY, {COLUMNS}")
    insert_wide(plain, month(-1), 5)
    plain.sql("CREATE VIEW recent AS SELECT 1 FROM events")
    before = schema(plain)
    assert "nothing left" in plain.run("convert", "events", "--abort").out
    assert not plain.exists("lifecycle.history")
    with plain.holding("COMMENT ON VIEW recent IS 'in use'"):
        process = plain.spawn(*CONVERT, "--yes", "--extend-keys")
        eventually(lambda: len(leftovers(plain)) == 2 or process.poll())
        kill(plain, process)
    plain.insert(month(40))
    assert "they are still gone" in plain.run("convert", "events", "--abort").out
    assert (schema(plain), plain.count("lifecycle.strays")) == (before, 0)
    assert ["fence" in record["sql"] for record in plain.history("tidy")] == [True, False]
    plain.run(*CONVERT, "--yes", "--extend-keys")
    assert "cannot be aborted" in plain.run("convert", "events", "--abort", code=1).err


def test_a_view_that_groups_by_the_primary_key(plain):
    plain_table(plain, f"id serial PRIMARY KEY, {COLUMNS}")
    plain.sql("CREATE VIEW each AS SELECT id, detail, count(*) FROM events GROUP BY id")
    assert "view public.each groups by the primary key" in plain.run(*CONVERT, "--yes", "--extend-keys", code=1).err
    assert not plain.exists("lifecycle.history")
    plain.sql("CREATE OR REPLACE VIEW each AS SELECT id, detail, count(*) FROM events GROUP BY id, detail")
    plain.run(*CONVERT, "--yes", "--extend-keys")
    assert plain.count("each") == 2000


def test_a_view_that_groups_by_a_primary_key_that_stays_carries_over(plain):
    plain_table(plain, f"id serial, {COLUMNS}, PRIMARY KEY (id, event_time)")
    plain.sql("CREATE VIEW each AS SELECT id, detail, count(*) FROM events GROUP BY id, event_time")
    plain.run(*CONVERT, "--yes")
    plain.insert(month(1))
    plain.sql(f"DROP TABLE {named(-5)}")
    assert plain.count("each") == 1


def test_what_is_not_enforced_carries_over(plain):
    if plain.version < 18:
        pytest.skip("needs PostgreSQL 18")
    plain.sql("CREATE TABLE devices (device_id bigint PRIMARY KEY)")
    unenforced = "CHECK (device_id < 0) NOT ENFORCED, FOREIGN KEY (device_id) REFERENCES devices NOT ENFORCED"
    plain_table(plain, f"{COLUMNS}, {unenforced}")
    plain.run(*CONVERT, "--yes")
    plain.insert(month(1))
    for table in ("events", named(-5), named(1)):
        assert plain.count(f"pg_constraint WHERE conrelid = '{table}'::regclass AND NOT conenforced") == 2


@pytest.mark.parametrize(
    ("constraint", "words"),
    [
        ("UNIQUE (span, during WITHOUT OVERLAPS)", "the key odd is WITHOUT OVERLAPS"),
        ("NOT NULL detail NO INHERIT", "the constraint odd is NO INHERIT"),
    ],
)
def test_newer_constraints_that_cannot_carry_over_are_named(plain, constraint, words):
    if plain.version < 18:
        pytest.skip("needs PostgreSQL 18")
    plain_table(plain, f"{COLUMNS}, span int4range, during tstzrange, CONSTRAINT odd {constraint}")
    (_, refusal) = plain.run(*CONVERT, "--yes", "--extend-keys", code=1).err.splitlines()
    assert (words in refusal, plain.exists("lifecycle.history")) == (True, False)


def test_what_guides_the_planner_carries_over(world):
    plain_table(world)
    world.sql(
        "ALTER TABLE events ALTER device_id SET STATISTICS 500, ALTER device_id SET (n_distinct = 50)",
        "ALTER TABLE events ALTER detail SET (n_distinct = 7, n_distinct_inherited = -1)",
        "CREATE INDEX doubled ON events ((device_id * 2))",
        "ALTER INDEX doubled ALTER COLUMN 1 SET STATISTICS 300",
        "CREATE STATISTICS related ON device_id, event_time FROM events",
        "ALTER STATISTICS related SET STATISTICS 200",
        "COMMENT ON STATISTICS related IS 'why'",
    )
    world.distribute("events")
    world.run(*CONVERT, "--yes")
    assert world.sql(
        """SELECT attname, coalesce(attstattarget, -1),
                  ARRAY(SELECT one FROM unnest(attoptions) one WHERE one ~ '^n_' ORDER BY 1) FROM pg_attribute
           WHERE attrelid IN ('events'::regclass, 'doubled'::regclass) AND attnum > 0 ORDER BY 1"""
    ) == [
        ("detail", -1, ["n_distinct=7", "n_distinct_inherited=-1"]),
        ("device_id", 500, ["n_distinct=50", "n_distinct_inherited=50"]),
        ("event_time", -1, []),
        ("expr", 300, []),
    ]
    assert world.sql("SELECT stxrelid::regclass::text, stxstattarget, obj_description(oid) FROM pg_statistic_ext") == [
        ("events", 200, "why")
    ]
