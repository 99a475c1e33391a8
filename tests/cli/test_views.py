"""What a person sees: in 80 columns, in words, and with nothing cut."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from rich.cells import cell_len

from tests.world import lifecycle, month, named

NARROW = {"COLUMNS": "80"}
LONG = "a_table_with_a_name_that_is_far_too_long_to_fit_anywhere"


@pytest.mark.parametrize(
    ("table", "interval"), [("events", "1 month"), (LONG, "6 hours"), ('"計測イベントの記録と履歴"', "1 day")]
)
def test_every_view_fits_80_columns(one, table, interval):
    one.table(name=table)
    one.partition("old", month(-4), month(-3), table)
    one.insert(month(-4), 1200, table)
    one.policy(table=table, interval=interval, ahead="1 day", retain="2 days", timezone="Asia/Kolkata")
    reason = ("--reason", "a reason that goes on for so long that it needs more than one line of any terminal " * 2)
    commands = [
        ["validate"],
        ["plan"],
        ["status"],
        ["run-now"],
        ["hold", "add", table, *reason],
        ["pause", table, *reason],
    ]
    commands += [["hold", "list"], ["partitions", table], ["history"], ["status"], ["audit"]]
    for command in commands:
        lines = one.run(*command, code=None, env=NARROW).out.splitlines()
        assert lines and max(map(cell_len, lines)) <= 80, (command, lines)
    name = one.partitions(table)[0]
    assert name in one.run("partitions", table, env=NARROW).out


def test_a_table_in_80_columns_has_all_that_a_wide_one_has(one):
    one.table(range(-3, 0), rows=1)
    one.policy()
    one.converge()
    wide, narrow = (set(re.findall(r"[\w@]+", one.run("history", env=env).out)) for env in ({}, NARROW))
    assert wide == narrow


def test_status_has_words_for_headings_and_a_legend(one):
    one.table(range(-2, 2))
    one.policy()
    headings, row, legend = one.run("status", env=NARROW).out.splitlines()[:3]
    assert re.split(r"  +", headings) == [
        "Table",
        "Verdict",
        "Runway",
        "Partitions",
        "Size",
        "Last success",
        "Timeline",
    ]
    assert row.split()[:2] == ["public.events", "met"] and "X overdue" in legend


def test_a_plan_for_many_tables_opens_with_a_summary(one):
    for number in range(30):
        one.table([-3, 0], f"t{number}")
    one.policy({"table": "t*"}, {"table": "absent"})
    lines = one.run("plan", code=1, env=NARROW).out.splitlines()
    assert lines[0].startswith("Plan: 90 to create, 30 to drop")
    assert [line.split()[:3] for line in lines[2:4]] == [["create", "90", "30"], ["drop", "30", "30"]]
    assert "missing-table: needs attention on 1 table" in lines[4] and named(-3, "t29") in "".join(lines)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({}, "kept at least 12 months, gone within 13 months (plus up to 71 minutes for the schedule), unless a hold"),
        ({"grace": "7 days", "archive": "kept"}, "gone within 13 months 7 days (plus up to 3 hours for the schedule)"),
        ({"max_age": "400 days"}, "kept at least 12 months, gone within 400 days, unless"),
        ({"expire": "detach"}, "detached within 13 months"),
        ({"retain": "forever"}, "are kept for ever."),
    ],
)
def test_the_page_states_each_promise(one, policy, words):
    one.table(range(2))
    one.policy(**{"retain": "12 months", **policy})
    assert words in one.run("audit", "--format", "html").out


def test_long_work_shows_progress_on_a_terminal(one):
    one.table(range(-3, 2))
    one.insert(month(-3), 300_000)
    one.policy(archive="kept")
    for arguments, words in ((["run-now"], b"archiving"), (["restore", "events", named(-3)], b"loading")):
        ours, theirs = pty.openpty()
        environment = os.environ | one.environment() | {"COLUMNS": "120", "TERM": "xterm"}
        process, shown = (
            subprocess.Popen([sys.executable, "-m", "scheduler", *arguments], stderr=theirs, env=environment),
            b"",
        )
        os.close(theirs)
        with suppress(OSError):
            while part := os.read(ours, 4096):
                shown += part
        os.close(ours)
        assert process.wait() == 0 and re.search(words + rb" \S+ .*\d+%", shown)


@pytest.mark.parametrize(("key", "hint"), [("tablespace", None), ("archive_retain", None), ("retian", "retain")])
def test_only_a_typo_gets_a_hint(tmp_path, key, hint):
    (tmp_path / "p.yaml").write_text(f"policies: [{{table: t, interval: 1 day, retain: 1 day, {key}: x}}]")
    assert re.findall(r'Did you mean "(\w+)"', lifecycle("validate", "-c", tmp_path / "p.yaml", code=2).err) == [
        hint
    ] * bool(hint)


def test_validate_checks_the_rest_where_secrets_are_not_set(tmp_path):
    file = tmp_path / "p.yaml"
    good = """schedule: ${WHEN}\nnotify: ['${HOOK}']\ndefaults: {interval: 1 day, timezone: '${ZONE}'}\npolicies:
    - {table: t, retain: 9 days, database: '${ONE}', archive: '${BUCKET}/t'}
    - {table: t, retain: '${DAYS} days', database: 'postgresql://app:${SECRET}@db/two'}"""
    file.write_text(good)
    assert "--allow-unset" in lifecycle("validate", "-c", file, code=2).err
    outcome = lifecycle("validate", "--allow-unset", "-c", file)
    assert "as far as it could be checked" in outcome.out and all(name in outcome.err for name in ("DAYS", "SECRET"))
    file.write_text(good.replace("9 days", "9 days, max_age: 2 days"))
    assert "max_age" in lifecycle("validate", "--allow-unset", "-c", file, code=2).err


def test_allow_unset_does_not_blame_a_default_for_an_unset_key(tmp_path):
    policy = "{table: events, interval: 1 day, retain: 1 year, ahead: '${AHEAD}'}"
    (file := tmp_path / "p.yaml").write_text(f"schedule: '@weekly'\npolicies: [{policy}]\n")
    assert "AHEAD" in lifecycle("validate", "--allow-unset", "-c", file).err
