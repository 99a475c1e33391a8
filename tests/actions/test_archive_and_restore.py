"""Archives, and the way back from one or from a detach."""

import hashlib
import json
import os
import shutil
import signal
import stat
import subprocess
import sys

import psycopg
import pytest
import zstandard

from tests.promises.hooked import ROLL_UP, counted, rollup
from tests.promises.support import dump, load, other_database
from tests.world import COLUMNS, eventually, month, named, names

AWKWARD = f"""{COLUMNS}, id bigint, words text, blob bytea, list text[], real float8, span interval, cost money"""
VALUES = r"""(1, '{0}', '{{"a": [1.10, null, "\t"]}}', 1, E'tab\t line\n\\N \\. ü', '\x00ff0a',
    '{{NULL,"","a,b"}}', 0.1 + 0.2::float8, '-1 year 2 days -3:04', 1.5),
             (2, '{0}', 'null', 2, '', '', '{{}}', 'NaN', '0', 0), (3, '{0}', NULL, 3, NULL, NULL, NULL, '-0',
                 NULL, NULL)"""
ROWS = (
    "SELECT device_id, event_time, detail::text, id, words, blob, list, real::text, span::text, cost FROM "
    "events ORDER BY id"
)


def archived(world):
    (manifest,) = (world.folder / "kept").rglob("*.json")
    return manifest, manifest.with_suffix(".copy.zst")


def expired_table(world, **policy):
    world.table(range(-3, 2), rows=4)
    world.policy(archive="kept", **policy)


@pytest.mark.parametrize("policy", [{"archive": "kept"}, {"grace": "1 day"}, {"expire": "detach"}], ids=str)
def test_restore_brings_every_value_back_after_the_table_has_changed(world, policy):
    world.sql("CREATE TABLE devices (device_id bigint PRIMARY KEY)")
    world.distribute("devices")
    world.sql("INSERT INTO devices VALUES (1), (2), (3)")
    world.table(range(-3, 2), columns=AWKWARD + ", PRIMARY KEY (device_id, event_time)")
    world.sql("ALTER TABLE events ADD CONSTRAINT device FOREIGN KEY (device_id) REFERENCES devices")
    world.sql(f"INSERT INTO events VALUES {VALUES.format(month(-3))}")
    before = world.sql(ROWS)
    world.policy(**policy, max_pause="1 second")  # Three Citus nodes on one busy machine can need over 100 ms.
    world.converge()
    assert world.count() == 0
    world.sql(
        "ALTER TABLE events ADD COLUMN added int NOT NULL DEFAULT 7",
        "ALTER TABLE events ADD CONSTRAINT small CHECK (id < 9)",
        "CREATE INDEX ON events (id)",
    )
    world.run("restore", "events", named(-3))
    world.converge("--yes")
    assert world.sql(ROWS) == before
    assert world.value("SELECT sum(added) FROM events") == 21
    assert world.value(f"SELECT count(*) FROM pg_indexes WHERE tablename = '{named(-3)}'") == 2
    assert world.findings() == {}
    assert "attached already" in world.run("restore", "events", named(-3), code=1).err
    world.run("hold", "release", 1)
    world.converge()
    assert world.count() == 0
    world.run("restore", "events", named(-3))
    assert world.sql(ROWS) == before


def test_an_archive_is_private_verified_and_loads_with_psql_alone(own_server):
    world = own_server
    expired_table(world)
    before = world.sql(f"TABLE {named(-3)}")
    world.converge()
    manifest_path, data = archived(world)
    manifest = json.loads(manifest_path.read_text())
    assert (manifest["format"], manifest["rows"], manifest["to"]) == (1, 4, month(-2).isoformat())
    assert manifest["sha256"] == hashlib.sha256(data.read_bytes()).hexdigest()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (world.folder / "kept").rglob("*")} == {0o600, 0o700}
    assert [(r["action"], r["rows"], r["rows_estimated"]) for r in world.history()] == [
        ("archive", 4, False),
        ("drop", 4, False),
    ]
    world.sql(f"CREATE TABLE loaded ({', '.join(c['name'] + ' ' + c['type'] for c in manifest['columns'])})")
    text = zstandard.ZstdDecompressor().stream_reader(data.read_bytes()).read()
    subprocess.run(
        [world.host.server.programs / "psql", world.dsn, "-c", "COPY loaded FROM STDIN"], input=text, check=True
    )
    assert world.sql("TABLE loaded") == before


def test_a_last_moment_row_is_in_the_archive_or_was_refused(world):
    expired_table(world)
    process, accepted = world.spawn("run-now"), 4
    while process.poll() is None:
        try:
            world.insert(month(-3))
            accepted += 1
        except psycopg.Error:
            pass
    assert process.returncode == 0, process.log.read_text()
    assert json.loads(archived(world)[0].read_text())["rows"] == accepted > 4


def test_a_failed_write_means_no_drop_and_the_partition_takes_writes_again(one):
    expired_table(one)
    (one.folder / "kept").write_text("a file where the folder should be")
    assert "was not archived" in one.run("run-now", code=1).out
    one.insert(month(-3))
    (one.folder / "kept").unlink()
    one.converge()
    assert one.history("archive")[0]["rows"] == 5


def test_a_full_disk_means_no_drop_and_no_file(one):
    expired_table(one)
    one.sql(f"INSERT INTO events SELECT n, '{month(-3)}', to_jsonb(random()) FROM generate_series(1, 20000) n")
    limited = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)); from scheduler.__main__ "
        "import start; start()"
    )
    done = subprocess.run(
        [sys.executable, "-c", limited, "run-now"], env=os.environ | one.environment(), capture_output=True, text=True
    )
    assert (done.returncode, "File too large" in done.stdout) == (1, True)
    assert one.count(named(-3)) == 20_004
    assert not [path for path in (one.folder / "kept").rglob("*") if path.is_file()]


def killed_before_the_drop(world):
    expired_table(world)
    with world.holding("LOCK ONLY events IN ACCESS SHARE MODE"):
        process = world.spawn("run-now")
        eventually(lambda: '"archive"' in process.log.read_text())
        process.send_signal(signal.SIGKILL)
        eventually(lambda: not world.lifecycle_connections())


def test_after_a_kill_the_same_archive_is_verified_and_used(world):
    killed_before_the_drop(world)
    world.converge()
    assert [record["action"] for record in world.history()] == ["archive", "drop"]
    assert archived(world)


def test_an_archive_damaged_before_the_drop_is_replaced_and_never_overwritten(one):
    killed_before_the_drop(one)
    _, data = archived(one)
    data.write_bytes(b"damaged")
    assert "is damaged" in one.run("run-now", code=1).out
    assert one.count(named(-3)) == 4
    one.converge()
    assert data.read_bytes() == b"damaged"
    one.run("restore", "events", named(-3))
    assert one.count(named(-3)) == 4


def test_a_partition_that_is_kept_after_all_takes_writes_again(one):
    killed_before_the_drop(one)
    one.run("hold", "add", "events", "--reason", "keep")
    one.converge()
    one.insert(month(-3))
    assert [record["action"] for record in one.history()] == ["archive", "hold"]


def test_row_security_never_trims_an_archive(one):
    expired_table(one)
    one.sql(f"ALTER TABLE {named(-3)} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert "BYPASSRLS" in one.run("run-now", code=1).out
    assert one.exists(named(-3))


def test_restore_refuses_what_it_cannot_bring_back_whole(one):
    expired_table(one)
    one.converge()
    manifest, data = archived(one)
    whole = data.read_bytes()
    data.write_bytes(whole[:-9] + b"x" + whole[-8:])
    assert "SHA-256" in one.run("restore", "events", named(-3), code=1).err
    data.write_bytes(whole)
    one.sql("ALTER TABLE events RENAME detail TO payload")
    assert "no longer has" in one.run("restore", "events", named(-3), code=1).err
    assert "neither" in one.run("restore", "events", "nothing", code=1).err
    assert not one.exists(named(-3))
    assert one.run("hold", "list", "--format", "json").json == []
    one.sql("ALTER TABLE events RENAME payload TO detail", "DROP SCHEMA lifecycle CASCADE")
    moved = shutil.move(manifest.parent, one.folder / "moved")
    one.run("restore", "events", named(-3), "--from", moved / manifest.name)
    assert one.partitions() == names(range(-3, 2))


@pytest.mark.parametrize("command", [("restore", "events", named(-3)), ("rescue", "events")], ids=lambda c: c[0])
def test_a_command_that_was_given_up_fails_and_promises_no_run(one, command):
    one.table(range(-3, 2), rows=1, default=True)
    one.policy(archive="kept", retry_for="10 ms")
    one.run("run-now")
    one.insert(month(-7))
    for statement in ("SELECT lifecycle.claim('events'::regclass)", "LOCK TABLE ONLY events IN SHARE MODE"):
        with one.holding(statement):
            said = one.run(*command, code=1).text
        assert "run the same command again" in said and "next run" not in said


def test_restore_finds_the_archive_by_any_spelling_of_the_partition(one):
    expired_table(one)
    one.run("run-now")
    one.run("restore", "events", f"public.{named(-3)}")
    assert one.count(named(-3)) == 4


def test_restore_brings_back_every_archive_of_a_partition_in_another_schema(one):
    one.sql("CREATE SCHEMA parts")
    one.table(range(-2, 2), rows=1, default=True)
    for root in ("first", "second"):
        one.policy(archive=root, schema="parts", late_rows="expire")
        one.insert(month(-3))
        one.run("run-now")
    one.run("restore", "events", named(-3))
    assert one.count(f"parts.{named(-3)}") == 2


def test_a_dump_knows_a_counted_table_that_was_renamed_since_the_last_run(one):
    one.table(range(-3, 2), rows=3)
    rollup(one)
    one.policy(**ROLL_UP, expire="detach")
    one.run("run-now")
    one.sql(f"ALTER TABLE {named(-3)} RENAME TO mine")
    one.run("run-now")
    with other_database(one) as copy, other_database(one) as copy_of_copy:
        load(copy, dump(one))
        copy.run("run-now")
        copy.sql("ALTER TABLE mine RENAME TO ours")
        load(copy_of_copy, dump(copy))
        copy_of_copy.sql(f"ALTER TABLE events ATTACH PARTITION ours FOR VALUES FROM ('{month(-3)}') TO ('{month(-2)}')")
        copy_of_copy.run("run-now", "--yes")
        assert counted(copy_of_copy) == {month(-3): 3}
