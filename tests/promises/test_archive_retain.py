"""`archive_retain` removes our own archives when their time has come, and nothing else."""

import csv
import io
import json
import shutil
import subprocess
import sys
from unittest.mock import patch

import pytest

from scheduler.archives import storage
from scheduler.errors import LifecycleError
from tests.actions.test_object_stores import az, s3, store  # noqa: F401
from tests.promises.support import (
    closed_window,
    dump,
    has_attached,
    hook,
    kill,
    load,
    nested_table,
    other_database,
    overtaken,
    release,
    swap_parent,
    verdicts,
)
from tests.promises.test_released_formats import released
from tests.world import eventually, lifecycle, month, named, names

OLD, YOUNG = named(-9), named(-4)
KEEP = {"archive": "kept", "archive_retain": "6 months"}


def files(world, partition="", root="kept"):
    return sorted(path for path in (world.folder / root).rglob(f"{partition}*") if path.is_file())


def stored(world):
    return sorted({path.name.partition(".")[0] for path in files(world)})


def archived(world, months=(-9, -4), **policy):
    """Those months are archived and dropped. The next run finds the archives that are past their time."""
    world.table([*months, -2, -1, 0, 1], rows=3)
    world.policy(**KEEP | policy)
    world.run("run-now", "--yes")
    assert stored(world) == names(months)


@pytest.mark.parametrize("form", ["copy", "parquet"])
def test_it_is_planned_saved_applied_and_recorded(world, form):
    archived(world, archive_format=form)
    doomed = sorted(files(world, OLD), key=lambda path: path.suffix == ".json")
    outcome = world.run("plan", "--out", world.folder / "plan.json")
    assert "1 archive to remove" in outcome.out and doomed[1].name in outcome.out
    assert files(world, OLD) == sorted(doomed)
    world.run("apply", world.folder / "plan.json")
    assert stored(world) == [YOUNG]
    (record,) = world.history("remove_archive")
    assert (record["partition"], record["rows"], record["detail"]["files"]) == (OLD, 3, list(map(str, doomed)))
    assert world.sql("SELECT partition FROM lifecycle.archives WHERE state = 'removed'") == [(OLD,)]
    world.converge()
    assert verdicts(world) == {"met"}
    assert "its archive was removed" in world.run("hold", "add", "events", "--reason", "late", "--dry-run").out
    assert "archive_retain" in world.run("restore", "events", OLD, code=1).err
    world.run("archive", "verify")


def test_by_default_they_stay(one):
    archived(one, archive_retain=None)
    one.converge("--yes")
    assert stored(one) == [OLD, YOUNG]


def test_a_hold_a_pause_and_the_window_each_keep_it(one):
    archived(one)
    one.run(
        "hold", "add", "events", "--from", f"{month(-9):%Y-%m-05}", "--to", f"{month(-9):%Y-%m-06}", "--reason", "x"
    )
    assert f"kept by hold 1 (x): the archives of {OLD}" in one.run("run-now", "--yes").out
    assert verdicts(one) == {"met"}
    release(one)
    one.run("pause", "events", "--reason", "a bad night")
    one.run("run-now", "--yes")
    one.run("resume", "events")
    one.run("run-now", "--only", "create")
    one.policy(**KEEP, window=closed_window())
    one.run("run-now", "--yes")
    assert stored(one) == [OLD, YOUNG]
    one.converge("--ignore-window")
    assert stored(one) == [YOUNG]


def in_a_process(world, *arguments):
    """For use while a command is running in this one."""
    assert world.spawn(*arguments).wait(60) == 0


@pytest.mark.parametrize("command", [("hold", "add"), ("pause",)])
@pytest.mark.parametrize("name_was_taken_over", [False, True])
def test_so_does_one_that_is_placed_after_the_plan(one, command, name_was_taken_over):
    archived(one)
    if name_was_taken_over:
        replaced(one)
    listing = storage.sizes_in

    def interrupted(folder):
        in_a_process(one, *command, "events", "--reason", "just in time")
        return listing(folder)

    with patch.object(storage, "sizes_in", interrupted):
        one.run("run-now")
    assert (stored(one), one.history("prepare")) == ([OLD, YOUNG], [])


def test_a_hold_waits_for_a_removal_that_is_under_way(one):
    archived(one)
    removing, placing = storage.discard, []

    def interrupted(url):
        if not placing:
            placing.append(one.spawn("hold", "add", "events", "--reason", "too late"))
            eventually(lambda: one.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
        removing(url)

    with patch.object(storage, "discard", interrupted):
        one.run("run-now")
    assert placing[0].wait(60) == 0
    assert one.findings() == {}


@pytest.mark.parametrize("before", [None, "1 year"])
def test_a_shorter_one_needs_approval(one, before):
    archived(one, archive_retain=before)
    one.policy(**KEEP)
    for _ in range(2):
        said = one.run("run-now", code=1).out
        assert "removing 1 archive" in said and f"shortened from {before or 'forever'} to 6 months" in said
    assert "approval" in one.findings()
    assert stored(one) == [OLD, YOUNG]
    one.converge("--yes")
    assert stored(one) == [YOUNG]


def test_an_approval_of_something_else_names_it_too(one):
    one.table([-4, -3, 0], rows=3)
    one.policy(archive="kept")
    one.run("run-now", "--only", "create")
    one.policy(**KEEP)
    assert "archive_retain was shortened" in one.run("run-now", code=1).out


@pytest.mark.parametrize("going", ["archives", "partitions"])
def test_an_approval_names_a_weakening_under_which_nothing_is_due(one, going):
    if going == "archives":
        archived(one, range(-12, -7))
        one.policy(**KEEP, grace="7 days")
        one.run("run-now", code=1)
        one.policy(**KEEP)
    else:
        one.table([-9, -8, 0], rows=3)
        one.policy(retain="5 months")
        one.run("run-now", "--only", "create")
        one.policy(retain="4 months")
    said = one.run("run-now", code=1).out
    assert ("grace was shortened" if going == "archives" else "retain was shortened from 5 months") in said
    assert "would have kept" not in said


def test_so_does_removing_most_of_what_there_is(one):
    archived(one, range(-12, -7))
    assert "5 archives are over half" in one.run("run-now", code=1).out
    assert len(stored(one)) == 5


def test_a_copy_of_the_database_leaves_the_original_s_archives_alone(one):
    archived(one)
    with other_database(one) as copy:
        load(copy, dump(one))
        assert "restored copy" in copy.run("run-now", code=1).out
        copy.policy(**KEEP | {"archive": "staging"})
        assert "is outside the policy's archive" in copy.run("run-now", "--yes", code=1).out
    assert stored(one) == [OLD, YOUNG]


def test_an_archive_that_was_moved_is_removed_where_it_is(one):
    archived(one)
    (one.folder / "kept").rename(one.folder / "moved")
    one.policy(**KEEP | {"archive": "moved"})
    one.converge()
    assert (len(files(one, OLD, "moved")), len(files(one, YOUNG, "moved"))) == (0, 2)


def test_a_store_that_is_not_mounted_is_not_taken_for_empty(one):
    archived(one)
    (one.folder / "kept").rename(one.folder / "away")
    (one.folder / "kept").mkdir()
    assert "may still exist" in one.run("run-now", code=1).out
    assert one.history("remove_archive") == []
    (one.folder / "away").rename(one.folder / "kept")
    for path in files(one, OLD):
        path.unlink()
    one.converge()
    assert "gone already" in one.history("remove_archive")[0]["reason"]


def test_no_other_file_is_removed_whatever_the_manifest_says(one):
    archived(one)
    data, manifest = files(one, OLD)
    others = [one.folder / "precious", data.with_name(f"{OLD}.notes"), data.with_name(data.name + ".bak")]
    for path in others:
        path.write_text("mine")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"file": "../../../precious"}))
    data.unlink()
    data.symlink_to(others[0])
    one.converge()
    assert all(path.read_text() == "mine" for path in others) and not manifest.exists() and not data.is_symlink()
    assert len(files(one, YOUNG)) == 2


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda manifest: manifest.unlink(), "no manifest names"),
        (lambda manifest: manifest.write_text("{"), "cannot be read"),
        (lambda manifest: manifest.write_text(manifest.read_text().replace('"sha256": "', '"sha256": "0')), "is not"),
    ],
    ids=["lost", "torn", "another"],
)
def test_without_its_own_manifest_nothing_is_removed_and_the_others_go_on(one, harm, said):
    archived(one, (-10, -9, -4))
    data, manifest = files(one, named(-10))
    harm(manifest)
    assert said in one.run("run-now", code=1).out
    assert data.exists() and files(one, OLD) == []
    assert len(one.history("remove_archive", outcome="failed")) == 1


def test_a_location_that_leads_out_of_the_archive_is_refused(one):
    archived(one)
    outside = one.folder / "outside"
    shutil.copytree(files(one)[0].parent, outside)
    one.sql("UPDATE lifecycle.archives SET location = regexp_replace(location, '/kept/.*/', '/kept/../outside/')")
    assert "is outside" in one.run("run-now", code=1).out
    assert len(files(one, OLD, "outside")) == 2


def test_superseded_and_damaged_ones_go_but_not_one_that_a_drop_relies_on(one):
    one.table([-9, -2, -1, 0, 1], rows=3)

    def postponed():
        with one.holding("SELECT FROM events"):
            one.run("run-now", "--yes", code=1)

    one.policy(archive="kept", retry_for="100 ms")
    postponed()
    one.insert(month(-9))
    postponed()
    (newest,) = (path for path in files(one) if path.suffix == ".json")
    newest.with_suffix(".copy.zst").write_text("x")
    postponed()
    postponed()
    assert sorted(one.sql("SELECT state FROM lifecycle.archives")) == [("damaged",), ("stored",), ("superseded",)]
    one.policy(**KEEP, retry_for="100 ms")
    postponed()
    (current,) = one.sql("SELECT location FROM lifecycle.archives WHERE state <> 'removed'")[0]
    assert [str(path) for path in files(one)][1:] == [current]
    assert "remove_archive" not in one.run("plan").out
    with pytest.raises(Exception, match="relies on the archive"):
        one.sql(f"SELECT lifecycle.expect_removable('{current}')")
    one.run("run-now")
    one.converge()
    assert (files(one), one.exists(OLD), one.findings()) == ([], False, {})


@pytest.mark.parametrize("into", [(), ("--into", "scratch")], ids=["back", "into"])
def test_one_that_a_restore_is_reading_stays(one, into):
    archived(one, retry_for="100 ms")
    reading, outcomes = storage.reading, []

    def interrupted(url):
        if not outcomes and one.value("SELECT count(*) FROM pg_stat_progress_copy WHERE datname = current_database()"):
            for hold in one.sql("SELECT id FROM lifecycle.holds"):
                in_a_process(one, "hold", "release", *hold)
            outcomes.append(one.spawn("run-now", "--yes"))
            outcomes[0].wait(60)
        return reading(url)

    with patch.object(storage, "reading", interrupted):
        one.run("restore", "events", OLD, *into)
    assert not into or "a restore or another run is using the archive" in outcomes[0].log.read_text()
    assert (one.count("scratch" if into else OLD), len(files(one, OLD))) == (3, 2)


def test_a_restored_partition_s_archives_both_go_in_the_end(one):
    archived(one, archive_format="parquet")
    one.run("restore", "events", OLD)
    one.converge()
    release(one)
    one.run("run-now", "--only", "expire", "--yes")
    one.converge("--yes")
    assert (stored(one), len(one.history("remove_archive")), one.findings()) == ([YOUNG], 2, {})


def test_a_superseded_parquet_file_goes_too(one):
    archived(one, archive_format="parquet", archive_retain=None)
    one.run("restore", "events", OLD)
    release(one)
    one.converge()
    assert any(path.name.endswith(".parquet.superseded") for path in files(one))
    one.policy(**KEEP)
    one.converge("--yes")
    assert (stored(one), one.findings()) == ([YOUNG], {})


def test_a_file_that_the_store_keeps_is_not_recorded_as_removed(one):
    archived(one)
    with patch.object(storage, "discard", lambda url: None):
        assert "is still there" in one.run("run-now", code=1).out
    assert one.history("remove_archive") == []


def test_a_run_with_a_stale_plan_records_no_second_removal(one):
    archived(one)
    with overtaken(one, "expect_removable"):
        one.run("run-now")
    assert len(one.history("remove_archive")) == 1


def test_an_unfinished_restore_keeps_its_archive(one):
    archived(one)
    with hook(one, has_attached(OLD), "PERFORM pg_sleep(60)") as probe:
        process = one.spawn("restore", "events", OLD)
        eventually(lambda: probe.began)
        kill(one, process)
    release(one)
    assert "has not finished" in one.run("run-now", "--yes", code=1).out
    assert stored(one) == [OLD, YOUNG]
    one.run("restore", "events", OLD)
    assert one.count(OLD) == 3


def test_a_range_of_ids_is_dated_by_its_drop(one):
    one.sql("CREATE TABLE events (id bigserial, at timestamptz) PARTITION BY RANGE (id)")
    for start in range(0, 40, 10):
        one.partition(f"events_p{start}", start, start + 10)
    one.sql("INSERT INTO events (at) SELECT now() FROM generate_series(1, 25)")
    one.sql(f"UPDATE events SET at = '{month(-4)}' WHERE id < 10")
    one.policy(key="id", interval="10 ids", ahead="10 ids", time_column="at", retry_for="100 ms", **KEEP)
    with one.holding("SELECT FROM events"):
        one.run("run-now", code=1)
    # As if a row had been given a later time between the plan and the copy.
    one.sql(f"UPDATE lifecycle.archives SET range_from = '{month(-10)}', range_to = '{month(-9)}'")
    one.run("run-now")
    one.converge()
    assert (one.exists("events_p0"), stored(one)) == (False, ["events_p0"])


def cut_short(world, after):
    """A run that ends once it has removed so many files. Its connection is closed with nothing committed."""
    removing, removed = storage.discard, []

    def interrupted(url):
        if len(removed) < after:
            removing(url)
            removed.append(url)
        if len(removed) == after:
            raise LifecycleError("killed")

    with patch.object(storage, "discard", interrupted):
        world.run("run-now", code=1)
    assert (len(files(world, OLD)), world.history("remove_archive")) == (2 - after, [])


@pytest.mark.parametrize("after", [0, 1, 2])
def test_the_next_run_finishes_a_removal_that_was_cut_short(one, after):
    archived(one)
    cut_short(one, after)
    assert one.findings() == {}
    one.converge()
    assert stored(one) == [YOUNG]
    assert [len(one.history(action)) for action in ("prepare", "remove_archive")] == [1, 1]
    assert "gone already" not in one.history("remove_archive")[0]["reason"]


@pytest.mark.parametrize("after", [1, 2])
def test_a_hold_on_a_half_removed_archive_is_not_said_to_keep_it(one, after):
    archived(one)
    cut_short(one, after)
    said = one.run("hold", "add", "events", "--reason", "too late").out
    assert "It is too late for" in said and "It keeps 1 archive " in said and said.count("It was archived to") == 1
    for command in ("run-now", "status"):
        said = one.run(command, code=1).out
        assert "its files may be gone" in said and "kept by hold" not in said
    assert len(files(one, OLD)) == 2 - after
    assert "archive-missing" in one.findings()
    release(one)
    one.converge()
    assert stored(one) == [YOUNG]


def test_a_new_hold_names_the_archives_that_it_keeps(one):
    archived(one)
    command = ("hold", "add", "events", "--from", f"{month(-9):%F}", "--to", f"{month(-8):%F}", "--reason", "a case")
    said = one.run(*command, "--dry-run").out
    assert "It keeps 1 archive " in said and f"of {OLD}" in said and "keeps nothing" not in said
    (placed,) = one.run(*command, "--format", "json").json
    assert placed["archives"] == [str(files(one, OLD)[1])]


def replaced(world, seen=True, **policy):
    """A new table takes the name, and both have a policy. With `seen`, a run has followed the old one."""
    world.sql("ALTER TABLE events RENAME TO events_was")
    world.sql(*(f"ALTER TABLE {name} RENAME TO was_{name}" for name in names([-2, -1, 0, 1])))
    world.table([-2, -1, 0, 1])
    world.policy(**KEEP | {"table": "events*"} | policy)
    if seen:
        world.run("run-now", "--only", "create")


@pytest.mark.parametrize("seen", [True, False])
def test_a_hold_keeps_what_an_earlier_table_archived_under_the_name(world, seen):
    archived(world)
    replaced(world, seen)
    assert "It keeps 2 archives" in world.run("hold", "add", "events", "--reason", "x").out
    for _ in range(2):
        assert f"kept by hold 1 (x): the archives of {OLD}" in world.run("run-now").out
    assert (stored(world), world.findings()) == ([OLD, YOUNG], {})
    release(world)
    world.converge()
    assert (stored(world), world.findings()) == ([YOUNG], {})


def test_so_does_a_pause(one):
    archived(one)
    replaced(one)
    one.run("pause", "events", "--reason", "a bad night")
    assert "the archives that it had as public.events stay" in one.run("run-now").out
    assert stored(one) == [OLD, YOUNG]


def test_so_does_the_hold_of_a_restore(one):
    archived(one)
    replaced(one)
    one.run("restore", "events", OLD)
    one.run("run-now")
    assert stored(one) == [OLD, YOUNG]


@pytest.mark.parametrize("command", [("hold", "add"), ("pause",)])
def test_so_does_one_above_the_table_that_took_the_name(one, command):
    archived(one)
    one.sql("ALTER TABLE events RENAME TO events_was")
    one.sql(*(f"ALTER TABLE {name} RENAME TO was_{name}" for name in names([-2, -1, 0, 1])))
    nested_table(one, [-2, -1, 0, 1], 3)
    one.policy({"table": "events_was"}, {"table": "tenants"}, **KEEP)
    one.run("run-now", "--only", "create")
    one.run(*command, "tenants", "--reason", "a case")
    one.run("run-now")
    assert stored(one) == [OLD, YOUNG]


def test_but_not_what_that_table_archived_afterwards(one):
    archived(one)
    replaced(one)
    one.partition(named(-10), month(-10), month(-9), "events_was")
    one.insert(month(-10), 3, "events_was")
    one.run("hold", "add", "events", "--reason", "a case")
    one.run("run-now", "--yes")
    assert stored(one) == [named(-10), OLD, YOUNG]
    assert "It keeps 2 archives" in one.run("hold", "add", "events", "--reason", "x", "--dry-run").out
    one.converge("--yes")
    assert (stored(one), one.findings()) == ([OLD, YOUNG], {})


def test_the_audit_finds_one_that_went_under_a_hold_on_its_name(one):
    archived(one)
    replaced(one)
    one.run("hold", "add", "events", "--reason", "a case")
    one.sql("UPDATE lifecycle.holds SET released_at = now()")
    one.run("run-now")
    assert f"an archive of {OLD} went" in one.findings()["hold-broken"]


def test_the_audit_does_not_ask_to_remove_what_a_hold_on_its_name_keeps(one):
    archived(one)
    replaced(one)
    one.sql("DROP TABLE events_was")
    one.run("run-now", code=None)
    assert "no run serves its table" in one.findings()["over-age"]
    one.run("hold", "add", "events", "--reason", "a case")
    assert "over-age" not in one.findings()


@pytest.mark.parametrize("table", ["events", "events*"])
def test_the_audit_knows_an_earlier_table_s_archives_in_the_folder(one, table):
    archived(one, archive_retain="5 years")
    swap_parent(one)
    one.policy(**KEEP | {"table": table, "archive_retain": "5 years"})
    one.run("run-now", code=None)
    assert not {"unreadable", "over-age"} & {*one.findings(), *one.findings("events")}


@pytest.mark.parametrize("held", ["events", "events_was"])
def test_and_finds_them_too_old_once_that_table_has_no_policy(one, held):
    archived(one)
    swap_parent(one)
    one.run("run-now")
    for chosen in ((), ("events",)):
        said = one.findings(*chosen)["over-age"]
        assert "archives of public.events_was" in said and OLD in said and YOUNG not in said
    one.run("hold", "add", held, "--reason", "a case")
    assert one.findings() == {}


@pytest.mark.parametrize("dated", [True, False])
def test_ranges_of_ids(one, dated):
    one.sql("CREATE TABLE events (id bigserial, at timestamptz) PARTITION BY RANGE (id)")
    for start in range(0, 60, 10):
        one.partition(f"events_p{start}", start, start + 10)
    for offset, rows in ((-9, 9), (-4, 10), (0, 26)):
        one.sql(f"INSERT INTO events (at) SELECT '{month(offset)}' FROM generate_series(1, {rows})")
    policy = {"key": "id", "interval": "10 ids", "ahead": "10 ids", **KEEP}
    one.policy(**policy | ({"time_column": "at"} if dated else {"retain": "20 ids"}))
    one.run("run-now", "--yes")
    if not dated:
        one.converge()
        assert stored(one) == ["events_p0", "events_p10"]
        one.policy(**policy | {"retain": "20 ids", "archive_retain": "1 ms"})
    one.run("hold", "add", "events", "--from-id", 3, "--to-id", 4, "--reason", "a case")
    one.run("run-now", "--yes")
    assert stored(one) == (["events_p0", "events_p10"] if dated else ["events_p0"])
    release(one)
    one.converge()
    assert stored(one) == (["events_p10"] if dated else [])
    assert one.findings() == {}


def test_archives_of_the_first_release(one):
    old = released(one)
    old.config.write_text(
        old.config.read_text().replace("archive: archive", "archive: archive, archive_retain: 3 years")
    )
    steps = old.run("plan", "events", "--format", "json", code=1).json
    assert {"events_p2015", "events_p2018"} <= {
        step["partition"] for step in steps if step["action"] == "remove_archive"
    }
    old.run("run-now", "events", "--yes", code=None)
    old.run("run-now", "events", "--yes", code=None)
    assert files(old, root="archive") == []
    assert not {"archive-missing", "early", "over-age"} & set(old.findings("events"))


def test_the_first_release_s_archives_answer_to_the_name_in_their_records(one):
    old = released(one)
    old.sql(
        "ALTER TABLE events RENAME TO events_was",
        "UPDATE lifecycle.tables SET name = 'public.events_was' WHERE name = 'public.events'",
        "CREATE TABLE events (at timestamptz) PARTITION BY RANGE (at)",
    )
    (placed,) = old.run("hold", "add", "events", "--reason", "a case", "--format", "json").json
    assert any("events_p2015" in location for location in placed["archives"])


def test_an_idle_run_leaves_the_store_alone(one):
    archived(one)
    one.converge()
    script = (
        "import sys; from scheduler import Lifecycle; "
        "assert Lifecycle.from_file(*sys.argv[1:]).run().ok; assert 'fsspec' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, one.config, one.dsn], check=True)


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ("retain: 1 year, archive_retain: 2 years", "goes only with archive"),
        ("retain: 1 year, archive: a, archive_retain: 6 months", "6 months is shorter than retain 1 year"),
        ("retain: 1 year, grace: 7 days, archive: a, archive_retain: 1 year", "retain 1 year + grace 7 days"),
        ("retain: forever, archive: a, archive_retain: 2 years", 'shorter than "retain: forever"'),
        ("retain: forever, max_size: 1 GB, min_retain: 1 year, archive: a, archive_retain: 1 day", "min_retain 1 year"),
        ("retain: 1 year, max_age: 2 years, archive: a, archive_retain: 2 years", "over max_age 2 years"),
        ("retain: 1 year, archive: a, archive_retain: 90", "has no unit"),
    ],
)
def test_contradictions(tmp_path, policy, said):
    (tmp_path / "p.yaml").write_text(f"policies: [{{table: events, interval: 1 month, {policy}}}]")
    error = lifecycle("validate", "--config", tmp_path / "p.yaml", code=2).err
    assert "archive_retain: " in error and said in error


def test_the_audit_follows_a_row_to_its_end(one):
    archived(one)
    one.converge()
    report = one.run("audit", "--format", "json").json
    (table,) = report["tables"]
    assert "until its period's end is 6 months old" in table["promise"]
    assert [(table[key]["rows"], table[key]["to"][:10]) for key in ("archived", "archives_removed")] == [
        (3, f"{month(offset):%F}") for offset in (-3, -8)
    ]
    assert (table["next_archive_removal"]["partition"], table["next_archive_removal"]["at"][:10]) == (
        YOUNG,
        f"{month(3):%F}",
    )
    life = [(one["action"], one["archive"]) for one in report["removals"] if one["partition"] == OLD]
    assert life == [("drop", life[0][1]), ("remove_archive", life[0][1])]
    rows = list(csv.DictReader(io.StringIO(one.run("audit", "--format", "csv").out)))
    assert {"archived", "gone", "remove_archive"} <= {row["action"] for row in rows}
    for form in ("table", "html"):
        shown = one.run("audit", "--format", form).out
        assert all(words in shown for words in ("Archived", "Gone", "remove_archive", f"next removal: {YOUNG}"))


def test_the_audit_says_met_only_of_what_it_has_checked(one):
    archived(one)
    shutil.copytree(one.folder / "kept", one.folder / "backup")
    one.converge()
    assert one.run("audit", "--skip-archives", "--format", "json", code=1).json["result"] == "could not tell"
    stray = files(one)[0].with_name(f"{OLD}.left_by_a_kill.copy.zst")
    stray.touch()
    assert stray.name in one.findings()["unreadable"]
    stray.unlink()
    shutil.copytree(one.folder / "backup", one.folder / "kept", dirs_exist_ok=True)
    assert "in the store again" in one.findings()["over-age"]


def test_the_audit_finds_an_archive_that_is_overdue_or_forgotten(one):
    archived(one)
    one.sql(
        "UPDATE lifecycle.archives SET written_at = written_at - interval '2 days'",
        "UPDATE lifecycle.history SET at = at - interval '2 days'",
    )
    assert "1 archive past archive_retain" in one.findings()["overdue"]
    one.sql("DELETE FROM lifecycle.archives")
    assert "no run removes them" in one.findings()["over-age"]


def test_the_audit_finds_one_that_went_early_or_under_a_hold(one):
    archived(one)
    one.run("hold", "add", "events", "--reason", "a case")
    one.sql(
        "UPDATE lifecycle.holds SET released_at = now()",
        f"UPDATE lifecycle.archives SET range_to = '{month(-8)}'",
    )
    one.run("run-now", "--yes")
    found = one.findings()
    assert f"an archive of {YOUNG} went" in found["early"] and "an archive of" in found["hold-broken"]


def test_the_audit_finds_the_archives_of_a_tenant_that_was_dropped(one):
    one.table([-2, -1, 0, 1], "events_other")
    archived(one, table="events*")
    one.sql("DROP TABLE events")
    one.run("run-now", code=None)
    assert "no run serves its table" in one.findings()["over-age"]
    for path in files(one, OLD):
        path.unlink()
    assert not {"over-age", "archive-missing"} & set(one.findings())


def test_a_list_that_cannot_be_read_stops_nothing_else(one):
    archived(one)
    one.policy(**KEEP, ahead="2 months")
    with one.holding("LOCK lifecycle.archives"):
        assert "their list could not be read" in one.run("run-now", code=1).out
    assert (one.exists(named(2)), stored(one)) == (True, [OLD, YOUNG])


def test_in_an_object_store(one, store):  # noqa: F811
    system, bucket = store
    system.mkdir(bucket)
    one.table([-9, -2, -1, 0, 1], rows=3)
    one.policy(**KEEP | {"archive": f"{bucket}/app"})
    one.run("run-now")
    assert len(system.find(bucket)) == 2
    removing = storage.discard

    def then_fail(url):
        removing(url)
        if url.endswith(".json"):
            raise LifecycleError("killed")

    with patch.object(storage, "discard", then_fail):
        one.run("run-now", code=1)
    one.converge()  # Though the folder has gone with its last file.
    assert (system.find(bucket), len(one.history("remove_archive")), one.findings()) == ([], 1, {})


def test_the_list_has_what_an_earlier_table_archived_under_the_name(one):
    archived(one)
    replaced(one)
    found = one.run("archive", "list", "events", "--format", "json").json
    assert [(row["table"], row["partition"]) for row in found] == [("public.events_was", name) for name in (OLD, YOUNG)]
