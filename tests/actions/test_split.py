"""Cutting a wide partition into periods."""

import random
from itertools import count

import pytest

from scheduler import Lifecycle
from scheduler.on_demand import split_command
from tests.actions.copying import (
    KEYED,
    SPLIT,
    Killed,
    assert_mirrored,
    between_phases,
    stopped_before,
    under_writes,
    wide,
    write,
)
from tests.promises.support import CONVERT, PATIENT, verdicts
from tests.world import COLUMNS, eventually, lifecycle, month, named, names


def periods(world):
    return [name for name in world.partitions() if "_p2" in name]


@pytest.mark.parametrize("columns", [KEYED, COLUMNS], ids=["keyed", "keyless"])
def test_every_row_is_there_once_at_every_moment_under_writes(world, columns):
    wide(world, columns, default=True)
    with under_writes(world):
        world.run(*SPLIT)
    assert_mirrored(world)
    assert periods(world) == names(range(-4, 1)) and not world.exists("events_old")
    assert [record["detail"]["partitions"] for record in world.history("split")] == [6]
    world.converge()
    assert verdicts(world) == {"met"}


def test_without_yes_it_shows_the_space_and_the_time_and_changes_nothing(one):
    wide(one, retain="2 months")
    said = one.run("split", "events").text
    assert "100 rows are copied once" in said and "spare disk" in said and "takes about" in said
    assert "3 of the new partitions will have expired" in said and "CREATE TABLE" not in said
    assert "CREATE TABLE" in one.run("split", "events", "--sql").text
    assert one.partitions() == ["events_old"]
    assert [step.action for step in Lifecycle.from_file(one.config, one.dsn).plan_split("events").steps] == ["split"]


def test_what_has_expired_then_leaves_by_the_usual_path(world):
    wide(world, retain="2 months", archive="kept")
    world.run("hold", "add", "events", "--from", month(-4).isoformat(), "--to", month(-3).isoformat(), "--reason", "x")
    world.run(*SPLIT)
    assert world.count() == 100
    world.converge("--yes")
    assert periods(world) == names([-4, *range(-2, 2)])
    assert named(-3) in [record["partition"] for record in world.history("archive")]
    assert verdicts(world) == {"met"}


def test_many_periods_are_lifted_out_of_their_tree(plain):
    wide(plain, months=40)
    plain.sql("CREATE INDEX ON events (event_time)")
    with under_writes(plain):
        plain.run(*SPLIT)
    assert_mirrored(plain)
    assert periods(plain) == names(range(-39, 1))
    indexes = plain.sql(f"SELECT indexname FROM pg_indexes WHERE tablename = '{named(-7)}' ORDER BY 1")
    assert indexes == [(f"{named(-7)}_event_time_idx",), (f"{named(-7)}_pkey",)]
    assert plain.value("SELECT bool_and(indisvalid) FROM pg_index")


def test_a_partition_with_no_end_keeps_taking_any_later_row(world):
    wide(world, lower=month(-4), upper="MAXVALUE")
    world.sql(*(f"INSERT INTO {table} VALUES (1, 'infinity'), (1, '2999-01-01')" for table in ("events", "mirror")))
    world.run(*SPLIT)
    assert_mirrored(world)
    assert periods(world)[:6] == names(range(-4, 2)) and "MAXVALUE" in world.bounds()[periods(world)[-1]]


def test_months_become_days(one):
    one.table([-1, 0], rows=5)
    one.policy(interval="1 day", ahead="1 day", retain="forever")
    one.run("split", "events", named(-1), "--yes")
    days = (month(0) - month(-1)).days
    assert (len(one.partitions()), one.count(f"{named(-1)}_01"), one.exists(named(0))) == (days + 1, 5, True)
    assert "has no partition nope" in one.run("split", "events", "nope", code=1).text


def test_it_is_killed_after_each_phase_and_copies_the_rows_once(world):
    wide(world, months=2 if world.citus else 8)
    chance, seen = random.Random(2), set()

    def once_each(number, phase):
        if phase.record and phase.statements[-1] + phase.record.reason not in seen:
            seen.add(phase.statements[-1] + phase.record.reason)
            raise Killed

    for tries in count():
        assert tries < 60
        try:
            with between_phases(world, once_each):
                world.run(*SPLIT)
            break
        except Killed:
            write(world, chance, oldest=-1)
            assert_mirrored(world)
    assert_mirrored(world)
    assert [record["reason"] for record in world.history("prepare")].count("copies its rows") == 1
    assert tries > 6 and named(0) in world.partitions()


def test_a_converted_table_with_an_identity_column_is_split_and_expires(plain):
    plain.sql(f"CREATE TABLE events (id bigint GENERATED ALWAYS AS IDENTITY, {COLUMNS})")
    for offset in range(-7, 1):
        plain.insert(month(offset), 10)
    plain.policy(retain="1 month", **PATIENT)
    plain.run(*CONVERT), plain.run(*SPLIT), plain.converge("--yes")
    plain.insert(month(0))
    assert (plain.value("SELECT max(id) FROM events"), plain.count(), periods(plain)) == (81, 21, names([-1, 0, 1]))


@pytest.mark.parametrize("retain", ["forever", "1 month"])
def test_a_period_that_a_sample_misses_gets_a_partition_of_its_own(world, retain, monkeypatch):
    monkeypatch.setattr(split_command, "_SAMPLED_BYTES", 1)
    wide(world, lower=month(-4), retain=retain)
    world.run(*SPLIT)
    assert [world.count(named(offset)) for offset in range(-4, 1)] == [20] * 5


def test_pieces_have_statistics_at_once_and_are_left_due_for_autovacuum(one):
    wide(one)
    one.run(*SPLIT)
    assert one.count(f"pg_stats WHERE tablename = '{named(-1)}'") == 3
    eventually(lambda: one.count(f"pg_stat_user_tables WHERE relname = '{named(-1)}' AND n_mod_since_analyze = 20"))


@pytest.mark.parametrize("own", [None, "autovacuum_enabled=off"])
def test_autovacuum_is_kept_from_the_pieces_only_until_they_are_in_place(world, own):
    wide(world)
    if own:
        world.sql(f"ALTER TABLE events_old SET ({own})")
    stopped_before(world, "attaches its" if not world.citus else "names them")
    options = "SELECT DISTINCT reloptions FROM pg_class WHERE relkind = 'r' AND relname ~ '{}'"
    assert world.sql(options.format("^lifecycle_copy_[0-9]+_p[0-9]$")) == [([own or "autovacuum_enabled=No"],)]
    world.run(*SPLIT)
    assert world.sql(options.format("^events_p[0-9]{4}_[0-9]{2}$")) == [(own and [own],)]


@pytest.mark.parametrize("more", ["--sql", "events_old"])
def test_abort_refuses_what_it_would_ignore(tmp_path, more):
    assert "--abort" in lifecycle("split", "events", more, "--abort", "-c", tmp_path / "none.yaml", code=2).err
