"""What follows a partition: the calls of `after_create` and `before_expire`, and the end of its archives."""

from collections import Counter
from pathlib import Path

from tests.model.mirror import expect

SCHEMA = """
    CREATE SCHEMA hooks;
    CREATE TABLE hooks.seen (id bigint, at timestamptz, amount int);
    CREATE TABLE hooks.greeted (relation oid);
    CREATE FUNCTION hooks.see(part regclass) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        EXECUTE format('INSERT INTO hooks.seen SELECT id, at, amount FROM %s', part);
    END $$;
    CREATE FUNCTION hooks.greet(part regclass) RETURNS void LANGUAGE sql AS 'INSERT INTO hooks.greeted VALUES (part)'"""


def prepare(story):
    with story.world.connect() as connection:
        connection.execute("SET citus.enable_ddl_propagation = off")
        connection.execute(SCHEMA)


def each_row_is_seen_once(story):
    """An update makes a row another one."""
    seen, mirror = Counter(story.all("SELECT id, at, amount FROM hooks.seen")), story.mirror
    twice = [row for row, times in seen.items() if times > 1]
    expect(not twice, "hooks", f"before_expire saw {len(twice)} rows twice, e.g. {twice[:1]}")
    missed = [row for row in mirror.due_a_call if (row.id, row.at, row.amount) not in seen]
    expect(not missed, "hooks", f"{len(missed)} rows were dropped that before_expire never saw, e.g. {missed[:1]}")
    early = {number for number, _, _ in seen} - mirror.ever_expired
    expect(not early, "hooks", f"before_expire saw {len(early)} rows that never left")


def each_partition_is_greeted_once(story):
    ((calls, tables),) = story.all("SELECT count(*), count(DISTINCT relation) FROM hooks.greeted")
    recorded = story.totals["recorded after_create"]
    expect(calls == tables == recorded, "hooks", f"{calls} calls of after_create, {tables} tables, {recorded} records")


def archives_match(story):
    for location, state in story.mirror.archives.items():
        manifest = Path(location)
        files = list(manifest.parent.glob(f"{manifest.stem}.*"))
        expect(state == "going" or len(files) == (2 if state == "stored" else 0), "archives", f"{state}: {files}")


def after_a_complete_run(story):
    mirror = story.mirror
    left = mirror.ungreeted & set(story.spans()) if mirror.policy.after_create else ()
    expect(not left, "hooks", f"the run exited with 0, yet after_create has not seen {sorted(left)}")
