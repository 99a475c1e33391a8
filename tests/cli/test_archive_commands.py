"""`archive list` and `archive verify`."""

import json
import shutil
from pathlib import Path

import pytest

from scheduler import Lifecycle
from scheduler.api import Control
from tests.world import lifecycle, month, named

both_formats = pytest.mark.parametrize("form", ["copy", "parquet"])


def archived(world, form="copy"):
    """Returns the manifest and the data of the archive of `events`."""
    for name in ("events", "logs"):
        world.table(range(-3, 2), name, rows=4)
    world.policy({}, {"table": "logs"}, archive="kept", archive_format=form)
    world.converge()
    manifest = next(world.folder.glob("kept/*/public.events/*.json"))
    return manifest, manifest.with_name(json.loads(manifest.read_text())["file"])


def states(world, *arguments, code=0):
    return [one["state"] for one in world.run("archive", *arguments, "--format", "json", code=code).json]


@both_formats
def test_list_and_verify_say_the_same_with_the_database_and_without(one, form):
    manifest, data = archived(one, form)
    (found,) = one.run("archive", "verify", "events", "--format", "json").json
    expected = {"table": "public.events", "partition": named(-3), "from": month(-3).isoformat(), "format": form}
    expected |= {
        "rows": 4,
        "bytes": data.stat().st_size,
        "state": "stored",
        "verified": True,
        "location": str(manifest),
    }
    assert found.items() >= (expected | {"recorded": True}).items()
    assert "2 archives" in (listed := one.run("archive", "list")).out and not listed.err
    assert len(one.run("archive", "list", "log*", "--format", "csv").out.splitlines()) == 2
    assert "has no archive" in one.run("archive", "list", "evnets", code=1).err
    one.sql("DROP SCHEMA lifecycle CASCADE")
    command = ("archive", "verify", "events", "--format", "json")
    for outcome in (
        one.run(*command),
        one.run(*command, dsn=f"host={one.folder}"),
        *(lifecycle(*command, "--from", folder) for folder in list(manifest.parents)[:3]),
    ):
        assert outcome.json[0].items() >= (expected | {"recorded": False}).items()
        assert "from the store alone" in outcome.err


@both_formats
def test_verify_finds_each_kind_of_damage_and_reads_the_other_archives(one, form):
    manifest, data = archived(one, form)
    whole, described = data.read_bytes(), manifest.read_text()
    flipped = whole[:20] + bytes([whole[20] ^ 1]) + whole[21:]
    for path, content, state, seen_by_list in [
        (data, flipped, "damaged", False),
        (data, whole[:-1], "damaged", True),
        (data, None, "missing", True),
        (manifest, None, "missing", True),
        (manifest, described.replace('"type": "bigint"', '"type": 8').encode(), "damaged", False),
        (manifest, described[:50].encode(), "damaged", False),
        (manifest, described.replace('"rows": 4', '"rows": 5').encode(), "damaged", False),
    ]:
        path.unlink() if content is None else path.write_bytes(content)
        for alone in ([], ["--from", one.folder / "kept"]):
            found = one.run("archive", "verify", *alone, "--format", "json", code=1).json
            assert [(a["state"], a["verified"]) for a in found] == [(state, False), ("stored", True)]
        assert states(one, "list", code=int(seen_by_list))[0] == (state if seen_by_list else "stored")
        assert "1 needs attention" in one.run("archive", "verify", code=1).out
        data.write_bytes(whole)
        manifest.write_text(described)


def test_only_the_ledger_notices_an_archive_that_is_gone_or_was_exchanged(one):
    manifest, data = archived(one)
    one.sql("UPDATE lifecycle.archives SET sha256 = 'other' WHERE partition ~ 'events'")
    assert "not those that the ledger recorded" in one.run("archive", "verify", code=1).out
    manifest.unlink(), data.unlink()
    assert states(one, "verify", code=1) == ["missing", "stored"]
    one.sql("UPDATE lifecycle.archives SET state = 'removed' WHERE partition ~ 'events'")
    assert states(one, "verify") == ["stored"]


def test_archives_are_found_after_a_move_and_after_a_change_of_policy(one):
    archived(one)
    one.policy()
    assert states(one, "verify") == ["stored", "stored"]
    shutil.move(one.folder / "kept", one.folder / "moved")
    (one.folder / "moved/notes.json").write_text("{}")
    one.policy(archive="moved")
    seen = []
    report = Lifecycle.from_file(one.config, one.dsn).archives(
        verify=True, control=Control(on_progress=lambda what, done, total: seen.append((done, total)))
    )
    assert (report.ok, [found.recorded for found in report.archives], seen[-1]) == (True, [True, True], (8, 8))


def test_nothing_to_check_is_never_taken_for_all_being_well(one):
    one.policy()
    assert "--from" in one.run("archive", "verify", code=2).err
    assert "no such folder" in lifecycle("archive", "verify", "--from", one.folder / "typo", code=1).err
    one.policy(archive="kept")
    assert "cannot reach" in one.run("archive", "verify", dsn=f"host={one.folder}", code=3).err
    assert one.run("archive", "verify").out == "No archives.\n"


def test_the_archives_of_the_first_release_verify():
    found = lifecycle("archive", "verify", "--from", Path(__file__).parents[1] / "released/archive", "--format", "json")
    assert [one["verified"] for one in found.json] == [True] * 4


@both_formats
@pytest.mark.parametrize("which", [0, 1], ids=["manifest", "data"])
def test_a_leftover_does_not_excuse_a_lost_file_of_a_dropped_partition(one, form, which):
    lost = archived(one, form)[which]
    lost.rename(f"{lost}.partial")
    assert states(one, "verify", "events", code=1) == ["missing"]


def test_a_place_with_no_archive_is_not_called_sound(tmp_path):
    assert "has no archive" in lifecycle("archive", "verify", "--from", tmp_path, code=1).err


@pytest.mark.parametrize("key", ["columns", "bound"])
def test_a_manifest_whose_columns_or_bound_have_changed_is_damaged(one, key):
    manifest, _ = archived(one)
    found = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(found | {key: found[key][::-1]}))
    assert states(one, "verify", "events", code=1) == ["damaged"]


def test_an_archive_that_was_removed_and_is_in_the_store_again_is_listed(one):
    one.table([-9, -2, -1, 0, 1], rows=1)
    one.policy(archive="kept", archive_retain="6 months")
    one.run("run-now")
    shutil.copytree(one.folder / "kept", one.folder / "backup")
    one.run("run-now")
    assert states(one, "list") == []
    shutil.copytree(one.folder / "backup", one.folder / "kept", dirs_exist_ok=True)
    assert states(one, "list") == ["stored"]


def test_a_database_that_is_away_keeps_no_other_from_being_listed(one):
    archived(one)
    one.policy({"database": f"host={one.folder}"}, {"database": one.dsn, "archive": "kept"})
    assert len(one.run("archive", "verify", "--format", "json", dsn="", code=3).json) == 2
