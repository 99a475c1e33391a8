"""The model's own parts do what they claim, and its checks can fail."""

from dataclasses import replace

import pytest

from tests.invariants import Broken
from tests.model import checks, commands, features
from tests.model.disturbances import Calm, Ddl, Kill, Writes
from tests.model.features import Feature
from tests.model.id_mirror import IdMirror
from tests.model.mirror import BEGINNING, END, WIDTH, Hold, Policy
from tests.model.relay import Point
from tests.model.shapes import Shape
from tests.model.story import Story
from tests.model.subscriber import PUBLICATIONS
from tests.world import month, named


@pytest.fixture
def story(one):
    story = Story(one)
    with story.cleanup:
        story.begin(Shape(default="small"), Policy())
        commands.write_policy(story, Policy())
        yield story


def add(story, feature):
    features.prepare(story, feature)
    assert features.add(story, feature), story.journal[-1]


def _span(offset):
    return month(offset), month(offset + 1)


def broken(story):
    with pytest.raises(Broken) as caught:
        checks.after_every_action(story)
    return caught.value.checks


@pytest.mark.parametrize("name", features.FEATURES)
def test_the_server_takes_each_feature(story, name):
    add(story, Feature(name))
    checks.after_every_action(story)


def test_a_large_default_partition_is_over_8_mb(one):
    story = Story(one)
    with story.cleanup:
        story.begin(Shape(default="large"), Policy())
    assert one.value("SELECT pg_relation_size('events_default')") > 8 << 20


@pytest.mark.parametrize(
    ("feature", "damage", "check"),
    [
        ("index", "UPDATE events SET amount = 99 WHERE id = 1", "rows"),
        ("key_in", "DELETE FROM key_in_2", "bystander"),
        ("trigger", "ALTER TABLE events_default DISABLE TRIGGER USER", "schema"),
        ("row_security", "CREATE TABLE open_to_all (LIKE events)", "schema"),
    ],
)
def test_damage_is_noticed(story, feature, damage, check):
    add(story, Feature(feature))
    story.world.sql(damage)
    assert broken(story) == [check]


@pytest.mark.parametrize(
    "variant", [n for n, publication in enumerate(PUBLICATIONS) if "insert" in publication.publish]
)
def test_a_subscriber_follows_new_partitions_and_a_lost_row_is_noticed(story, variant):
    add(story, Feature("publication", variant=variant))
    story.world.partition(named(5), month(5), month(6))
    story.insert([story.mirror.new_row(month(5))])
    checks.after_every_action(story)
    table = "events" if PUBLICATIONS[variant].via_root else named(5)
    story.subscriber.connection.execute(f"DELETE FROM {table} WHERE at = '{month(5)}'")
    assert broken(story) == ["subscriber"]


@pytest.mark.parametrize(
    ("offset", "changes", "check"),
    [
        (-2, {}, "not due"),
        (-4, {"policy": Policy(archive=True)}, "not due"),
        (-4, {"policy": Policy(grace="1 day")}, "not due"),
        (-4, {"approved": [Policy(retain=12)]}, "not approved"),
        (-4, {"holds": {1: Hold(BEGINNING, END, BEGINNING)}}, "held"),
        (-4, {"policy": Policy(max_size=100), "sizes": {None: 40, _span(-4): 60}}, "not due"),
        (-4, {"policy": Policy(max_size=100), "sizes": {_span(-5): 60, _span(-4): 60}}, "not due"),
        (-2, {"policy": Policy(max_size=100), "sizes": {_span(-2): 900}}, "not due"),
    ],
)
def test_the_mirror_objects_to_a_drop(story, offset, changes, check):
    times = {"at": story.now(), "from": month(offset), "to": month(offset + 1)}
    record = {"action": "drop", "table": "public.events", "partition": named(offset), "rows": None}
    record |= {key: str(time) for key, time in times.items()}
    with pytest.raises(Broken) as caught:
        replace(story.mirror, **changes).follow(record, [])
    assert caught.value.checks == [check]


@pytest.mark.parametrize(
    ("ranges", "sequence", "used"),
    [
        ([0.5, 1.5, 2.5], 2.5, 1.5 * WIDTH + 1),
        ([0.5, 1.5, 2.5], 1.5, 0.5 * WIDTH + 1),
        ([0.5, 1.5, 2.5], None, 0.5 * WIDTH + 1),
        ([0.5, 1.5, 900, 900.5], 900.5, WIDTH + 2),
        ([0.5], 900, 0),
    ],
)
def test_neither_a_stray_nor_a_jump_counts_as_ids_used(ranges, sequence, used):
    written = {int(place * WIDTH) for place in ranges}
    mirror = IdMirror(Policy(), written=written, has_sequence=bool(sequence), last_id=(sequence or 0) * WIDTH)
    assert mirror.used_from(WIDTH) == used


def test_a_kill_stops_the_command_and_the_next_one_finishes(story):
    commands.run_now(story, True, Kill(Point("request", 2), delivered=False))
    assert (story.totals["killed"], story.totals["exit 0"], story.world.exists(named(0))) == (1, 0, False)
    commands.run_now(story, True, Calm())
    checks.after_every_action(story)
    assert story.world.exists(named(0))


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        ("INSERT INTO hooks.seen SELECT * FROM hooks.seen LIMIT 1", "hooks"),
        ("TRUNCATE hooks.seen", "hooks"),
        ("TRUNCATE hooks.greeted", "hooks"),
        (None, "archives"),
    ],
)
def test_a_wrong_call_or_a_lost_archive_is_noticed(story, damage, check):
    policy = Policy(retain=1, archive=True, archive_for=1, before_expire=True, after_create=True)
    commands.write_policy(story, policy)
    for _ in range(2):
        commands.run_now(story, True, Calm())
        checks.after_every_action(story)
    assert {"stored", "gone"} == set(story.mirror.archives.values())
    if damage:
        story.world.sql(damage)
    else:
        next(story.world.folder.rglob("*.zst")).unlink()
    assert broken(story) == [check]


def test_ddl_lands_while_the_command_runs(story):
    commands.run_now(story, True, Ddl(Point("change", 1), Feature("index"), 0.02))
    checks.after_every_action(story)
    assert story.totals["DDL during a command"] == 1


@pytest.mark.parametrize(
    ("disturbance", "then", "counted"),
    [
        (Writes(across=True), "resume", "recorded split"),
        (Kill(Point("copy", 4), delivered=True), "resume", "resumed"),
        (Kill(Point("copy", 4), delivered=True), "abort", "catalogs found unchanged"),
    ],
)
def test_a_split_meets_what_is_meant_to_disturb_it(one, disturbance, then, counted):
    story = Story(one)
    with story.cleanup:
        story.begin(Shape(wide=4), Policy())
        commands.write_policy(story, Policy())
        commands.split(story, disturbance, then)
        checks.after_every_action(story)
    assert story.totals[counted] == 1 and story.totals["recorded prepare"] > 2, story.journal
