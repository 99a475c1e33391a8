"""An archive comes back after the years have changed its table."""

import json

import pytest

from scheduler import Lifecycle
from scheduler.errors import UsageError
from tests.promises.support import KEYED, PATIENT, blocks_writers_of, contents, end_grace, hook, lookup_table, release
from tests.servers import OWNER
from tests.world import COLUMNS, month, named, names

OLD = named(-3)
MORE = f"{COLUMNS}, cents bigint DEFAULT 150, words text DEFAULT E'a\\tb'"
both_formats = pytest.mark.parametrize("form", ["copy", "parquet"])
archived_or_detached = pytest.mark.parametrize("policy", [{"archive": "kept"}, {"grace": "1 day"}], ids=str)


def archived(world, columns=MORE, form="copy", **table):
    world.table(range(-3, 2), rows=4, columns=columns, **table)
    world.policy(archive="kept", archive_format=form, late_rows="expire", **PATIENT)
    rows = contents(world, OLD)
    world.converge()
    return rows


def restore(world, *arguments, code=0):
    return world.run("restore", "events", OLD, *arguments, code=code)


def assert_nothing_is_left(world):
    assert (world.exists(OLD), world.partitions()) == (False, names(range(-2, 2)))
    assert world.run("hold", "list", "--format", "json").json == []


def columns_of(world, table):
    listed = "SELECT attname || ' ' || format_type(atttypid, atttypmod) FROM pg_attribute"
    return [
        row for (row,) in world.sql(f"{listed} WHERE attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum")
    ]


@both_formats
def test_rename_skip_and_set_together(world, form):
    archived(world, form=form)
    world.sql(
        'ALTER TABLE events RENAME words TO "New = Words"',
        "ALTER TABLE events DROP cents",
        "ALTER TABLE events ADD dollars numeric(6,2), ADD password boolean NOT NULL DEFAULT true",
        "ALTER TABLE events ALTER password DROP DEFAULT",
    )
    options = ["--rename", 'WORDS="New = Words"', "--skip", "cents", "--set", "dollars=cents / 100.0 -- it's 1%"]
    assert "--skip" in restore(world, code=1).err
    assert "password is NOT NULL and has no default" in restore(world, *options, code=1).err
    options += ["--set", "password=device_id = 1"]
    assert "cents / 100.0" in restore(world, *options, "--dry-run").out
    assert_nothing_is_left(world)
    restore(world, *options)
    found = world.sql(f'SELECT "New = Words", dollars::text, password FROM {OLD} ORDER BY device_id')
    assert found == [("a\tb", "1.50", device == 1) for device in range(4)]
    (record,) = world.history("restore")
    assert (record["rows"], record["detail"]["skipped"], list(record["detail"]["set"])) == (
        4,
        ["cents"],
        ["dollars", "password"],
    )


def test_swapped_names_and_a_name_that_means_another_column(one):
    archived(one, f"{COLUMNS}, amount int DEFAULT 12, tax int DEFAULT 1, fee int DEFAULT 5")
    one.sql(
        *(
            f"ALTER TABLE events RENAME {old} TO {new}"
            for old, new in [["amount", "x"], ["tax", "amount"], ["x", "tax"]]
        )
    )
    one.sql("ALTER TABLE events RENAME fee TO old_fee", "ALTER TABLE events ADD fee int, ADD other int")
    swap = ("--rename", "amount=tax", "--rename", "tax=amount")
    assert "has a column tax too" in restore(one, *swap[:2], code=2).err
    assert "is now old_fee, not other" in restore(one, *swap, "--rename", "fee=other", code=1).err
    restore(one, *swap, "--rename", "fee=old_fee", "--set", "fee=fee * 2")
    assert one.sql(f"SELECT DISTINCT tax, amount, old_fee, fee FROM {OLD}") == [(12, 1, 5, 10)]


def test_set_carries_values_across_a_change_of_type_or_of_generation(one):
    one.sql("CREATE TYPE mood AS ENUM ('sad')", "CREATE TYPE gone AS (n int)")
    generated = "twice bigint GENERATED ALWAYS AS (cents * 2) STORED"
    archived(one, f"{MORE}, mood mood DEFAULT 'sad', lost gone DEFAULT '(1)', {generated}")
    one.sql("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "DROP TYPE gone CASCADE")
    one.sql("ALTER TABLE events ALTER twice DROP EXPRESSION", "ALTER TABLE events ALTER cents TYPE int")
    sets = ("mood=replace(mood, 'sad', 'blue')::mood", "cents=cents", "twice=cents * 2")
    restore(one, "--skip", "lost", *(part for one_set in sets for part in ("--set", one_set)))
    assert one.sql(f"SELECT DISTINCT cents, mood::text, twice FROM {OLD}") == [(150, "blue", 300)]


def test_a_mistake_in_an_option_changes_nothing(one):
    archived(one)
    for code, cause, *arguments in [
        (2, "OLD=NEW", "--rename", "words"),
        (2, "no column wrods", "--skip", "wrods"),
        (2, "named twice", "--skip", "words", "--rename", "words=x"),
        (2, "named twice", "--set", "words=1", "--set", "words=2"),
        (2, "is not a name", "--skip", "a b"),
        (2, 'column "none" does not exist', "--set", "words=none"),
        (2, "set-returning", "--set", "cents=generate_series(1, 2)"),
        (2, "is a pattern", "--into", "old_*"),
        (2, "credentials", "--from", "s3://cold/a.json?sig=1"),
        (1, "no ordinary column x", "--rename", "words=x"),
        (1, "no ordinary column x", "--set", "x=1"),
        (1, "--into makes a new table", "--into", "events"),
        (1, "no schema nowhere", "--into", "nowhere.old"),
        (1, "division by zero", "--set", "cents=1 / device_id"),
        (1, "lifecycle_bounds", "--set", "event_time=now()"),
    ]:
        assert cause in restore(one, *arguments, code=code).err
        assert_nothing_is_left(one)
    api = Lifecycle.from_file(one.config, one.dsn)
    for options in ({"skip": "words"}, {"set": {"cents": 0}}, {"ino": "old"}):
        with pytest.raises(UsageError):
            api.restore("events", OLD, **options)
    assert api.restore("events", OLD, into="old", skip=["detail"], rename={"words": "w"}, set={"n": "cents + 1"}).ok
    assert (columns_of(one, "old")[2:], one.value("SELECT sum(n) FROM old")) == (
        ["cents bigint", "w text", "n bigint"],
        604,
    )


@both_formats
def test_into_gives_the_rows_as_they_were_and_leaves_the_archive_to_be_restored(world, form):
    rows = archived(world, form=form)
    world.sql("ALTER TABLE events RENAME words TO other")
    assert 'public."Case 1"' in restore(world, "--into", '"Case 1"').out
    assert contents(world, '"Case 1"') == rows
    assert_nothing_is_left(world)
    (record,) = world.history("restore")
    assert (record["partition"], record["rows"], record["from"]) == ("Case 1", 4, None)
    world.converge()
    assert world.findings() == {}
    restore(world, "--rename", "words=other")
    assert contents(world, OLD) == rows


def test_into_shows_its_rows_to_no_one_who_could_not_see_them(plain):
    archived(plain)
    plain.role("lifecycle_reader")
    plain.sql("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO lifecycle_reader", "CREATE SCHEMA scratch")
    plain.sql("ALTER TABLE events ENABLE ROW LEVEL SECURITY")
    plain.admin("CREATE PUBLICATION everything FOR ALL TABLES")
    for table in ("public.old", "scratch.old"):
        assert "unlogged" in restore(plain, "--into", table).out
        facts = "has_table_privilege('lifecycle_reader', oid, 'SELECT'), relrowsecurity, relowner::regrole::text"
        assert plain.sql(f"SELECT {facts} FROM pg_class WHERE oid = '{table}'::regclass") == [(False, True, OWNER)]
    assert plain.count("pg_publication_tables WHERE tablename = 'old'") == 0


def test_into_reads_a_type_that_is_gone_as_text_and_runs_nothing_from_a_manifest(plain):
    plain.sql("CREATE TYPE gone AS (n int)")
    archived(plain, f"{MORE}, lost gone DEFAULT '(1)', rounded numeric(4,1)")
    plain.sql("DROP TYPE gone CASCADE")
    path = next(plain.folder.glob("kept/*/*/*.json"))
    manifest = json.loads(path.read_text())
    manifest["columns"][3]["type"], manifest["columns"][4]["type"] = "int, extra int", "text --"
    del manifest["layout_sha256"]
    path.write_text(json.dumps(manifest))
    assert "lost is text" in restore(plain, "--into", "old").out
    assert columns_of(plain, "old")[3:] == ["cents text", "words text", "lost text", "rounded numeric(4,1)"]


def test_a_detached_table_takes_none_of_these_options(one):
    one.table(range(-3, 2), rows=4)
    one.policy(grace="1 day")
    one.converge()
    for option in (("--skip", "detail"), ("--into", "old")):
        assert "detached table" in restore(one, *option, code=1).err
    assert one.count(OLD) == 4


@archived_or_detached
def test_old_rows_may_break_a_constraint_that_was_never_validated(plain, policy):
    plain.table(range(-3, 2), rows=4, columns=f"{COLUMNS}, words text")
    plain.policy(**policy, **PATIENT)
    plain.converge()
    added = ["CHECK (device_id > 9) NOT VALID"]
    if plain.version >= 18:
        plain.sql(
            "CREATE TABLE devices (device_id bigint PRIMARY KEY)", "CREATE TABLE others (LIKE devices INCLUDING ALL)"
        )
        added += ["CHECK (device_id > 8) NOT ENFORCED", "NOT NULL words NOT VALID"]
        added += [f"FOREIGN KEY (device_id) REFERENCES {how}" for how in ("devices NOT VALID", "others NOT ENFORCED")]
    plain.sql(*(f"ALTER TABLE events ADD {constraint}" for constraint in added))
    restore(plain)
    assert plain.count() == 20
    listed = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = '{}'::regclass ORDER BY 1"
    assert plain.sql(listed.format(OLD)) == plain.sql(listed.format("events"))


@pytest.mark.parametrize("change", ["referenced row gone", "check added"])
def test_rows_that_the_table_would_refuse_come_back_with_into(world, change):
    world.sql("CREATE TABLE devices (device_id bigint PRIMARY KEY)", "INSERT INTO devices SELECT generate_series(0, 3)")
    world.distribute("devices")
    world.table(range(-3, 2), rows=4)
    world.sql("ALTER TABLE events ADD CONSTRAINT device FOREIGN KEY (device_id) REFERENCES devices")
    world.policy(archive="kept", **PATIENT)
    world.converge()
    world.sql("DELETE FROM events WHERE device_id = 3")
    if change == "check added":
        world.sql("ALTER TABLE events ADD CONSTRAINT low CHECK (device_id < 3)")
    else:
        world.sql("DELETE FROM devices WHERE device_id = 3")
    said = restore(world, code=1).err
    assert ("violates" in said, "--into TABLE" in said, "next run" in said, "Hold" in said) == (
        True,
        True,
        False,
        False,
    )
    assert_nothing_is_left(world)
    assert len(world.history("prepare")) <= 3
    restore(world, "--into", "old")
    assert world.count("old") == 4


def late_row(world, values):
    world.sql(f"INSERT INTO events VALUES (9, '{month(-3)}', NULL, {values})")
    world.converge()


def test_both_archives_of_a_period_come_back_though_the_table_changed_between_them(world):
    archived(world, default=True)
    world.sql("ALTER TABLE events RENAME words TO note", "ALTER TABLE events ADD flag boolean NOT NULL DEFAULT false")
    world.sql("ALTER TABLE events ALTER flag DROP DEFAULT")
    world.policy(archive="kept", archive_format="parquet", late_rows="expire", **PATIENT)
    late_row(world, "1, 'late', true")
    expected = [*((device, "a\tb", False) for device in range(4)), (9, "late", True)]
    for table, into in (("old", ["--into", "old"]), (OLD, [])):
        restore(world, "--rename", "words=note", "--set", "flag=false", *into)
        assert world.sql(f"SELECT device_id, note, flag FROM {table} ORDER BY 1") == expected
    record = world.history("restore")[-1]
    assert (record["rows"], len(record["detail"]["archives"])) == (5, 2)
    world.run("hold", "release", 1)
    world.converge()
    restore(world)
    assert world.count(OLD) == 5


def test_one_of_two_archives_never_passes_for_both(one):
    archived(one, f"{KEYED}, cents int", default=True)
    late_row(one, "1")
    first, second = (record["detail"]["archive"] for record in one.history("drop"))
    next(one.folder.rglob(first.rpartition("/")[2])).unlink()
    assert f"--from {second}" in restore(one, code=1).err
    assert_nothing_is_left(one)
    one.sql(f"UPDATE lifecycle.archives SET state = 'removed' WHERE location = '{first}'")
    assert "removed under archive_retain" in restore(one, "--from", first, code=1).err
    assert "removed under archive_retain" in restore(one, "--into", "old").out
    one.sql("UPDATE lifecycle.archives SET state = 'removed'")
    assert "removed under archive_retain" in restore(one, code=1).err


def archives(world, state):
    return [one for one in world.run("archive", "list", "--format", "json").json if one["state"] == state]


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (["DROP code", "ADD code int"], ["--skip", "code"]),
        (
            ["RENAME code TO x", "RENAME other TO code", "RENAME x TO other"],
            ["--rename", "code=other", "--rename", "other=code", "--into", "copy"],
        ),
    ],
)
def test_a_name_that_has_passed_to_another_column_between_archives_is_refused(one, change, options):
    archived(one, f"{COLUMNS}, code int DEFAULT 1, other int DEFAULT 2", default=True)
    one.sql(*(f"ALTER TABLE events {words}" for words in change))
    late_row(one, "DEFAULT")
    assert "different columns named" in restore(one, *options, code=2).err


def test_set_does_not_round_one_archive_to_the_type_of_another(one):
    archived(one, f"{COLUMNS}, amount int DEFAULT 1", default=True)
    one.sql("ALTER TABLE events ALTER amount TYPE numeric(8,2)")
    late_row(one, "2.75")
    assert "Cast it" in restore(one, "--into", "copy", "--set", "amount=amount", code=1).err
    restore(one, "--into", "copy", "--set", "amount=amount::numeric")
    assert one.value("SELECT amount::text FROM copy WHERE device_id = 9") == "2.75"


@both_formats
def test_a_domain_that_now_has_another_base_type_rounds_nothing(one, form):
    one.sql("CREATE DOMAIN price AS numeric(10,4)")
    archived(one, f"{COLUMNS}, paid price DEFAULT 1.2345", form)
    one.sql("ALTER DOMAIN price RENAME TO old", "CREATE DOMAIN price AS numeric(10,2)")
    one.sql("ALTER TABLE events ALTER paid TYPE price")
    assert "paid" in restore(one, code=1).err
    restore(one, "--into", "copy")
    assert one.value("SELECT paid::text FROM copy") == "1.2345"


def test_into_keeps_forced_row_security(one):
    archived(one)
    one.sql("ALTER TABLE events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    restore(one, "--into", "copy")
    assert (one.count("copy"), one.admin("SELECT count(*) FROM copy")) == (0, [(4,)])


def test_what_was_skipped_stays_in_the_superseded_archive_which_only_into_reads(one):
    archived(one)
    one.sql("ALTER TABLE events DROP cents")
    assert "cents will be only in a superseded archive" in restore(one, "--skip", "cents").text
    release(one)
    one.converge()
    (old,) = archives(one, "superseded")
    assert "a newer archive" in restore(one, "--from", old["location"], "--skip", "cents", code=1).err
    restore(one, "--from", old["location"], "--into", "copy")
    assert one.value("SELECT sum(cents) FROM copy") == 600


def test_the_archive_of_a_restored_partition_that_was_dropped_by_hand_is_named(one):
    archived(one, COLUMNS, default=True)
    (first,) = archives(one, "stored")
    restore(one)
    one.sql(f"DROP TABLE {OLD}")
    release(one)
    one.run("run-now", code=None)
    one.insert(month(-3))
    one.run("run-now", "--yes", code=None)
    assert f"{first['location']} may have other rows" in restore(one).text


def test_an_empty_partition_of_the_same_name_is_not_said_to_be_whole(one):
    archived(one)
    restore(one)
    one.sql(f"DROP TABLE {OLD}")
    one.partition(OLD, month(-3), month(-2))
    assert restore(one, code=1).err.endswith("is attached already. To read its archived rows, add --into TABLE.\n")
    restore(one, "--into", "old")
    assert one.count("old") == 4


def with_a_subpartition_s_own_key(world):
    """`old` has expired. Its subpartition refers to `sites`, and the whole table to `devices`."""
    world.table([-1, 0, 1], rows=1)
    world.sql(
        f"""CREATE TABLE old PARTITION OF events FOR VALUES FROM ('{month(-5)}') TO ('{month(-4)}')
            PARTITION BY HASH (device_id)""",
        "CREATE TABLE leaf PARTITION OF old FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        "CREATE TABLE sites (id bigint PRIMARY KEY)",
        "INSERT INTO sites SELECT generate_series(0, 50)",
        "ALTER TABLE leaf ADD CONSTRAINT own FOREIGN KEY (device_id) REFERENCES sites",
    )
    world.insert(month(-5), 3)
    lookup_table(world)


def test_a_subpartition_comes_back_with_its_own_foreign_key(plain):
    with_a_subpartition_s_own_key(plain)
    plain.policy(expire="detach")
    plain.run("run-now")
    plain.sql("ALTER TABLE events ADD extra int")
    plain.run("restore", "events", "old", "--reason", "a case")
    targets = "SELECT confrelid::regclass::text FROM pg_constraint WHERE conrelid = 'leaf'::regclass AND contype = 'f'"
    assert sorted(plain.sql(targets)) == [("devices",), ("sites",)]


def test_a_subpartition_loses_its_own_foreign_key_before_a_slow_drop(plain):
    with_a_subpartition_s_own_key(plain)
    plain.sql(f"INSERT INTO old SELECT 1, '{month(-5)}', to_jsonb(repeat('x', 1000)) FROM generate_series(1, 12000)")
    plain.policy(grace="1 day", **PATIENT)
    plain.run("run-now")
    end_grace(plain)
    with hook(plain, f"to_regclass('public.old') IS NULL AND {blocks_writers_of('sites')}", "NULL") as probe:
        plain.run("run-now")
        assert (plain.exists("old"), probe.began) == (False, 0)
