"""The command as it is installed, and the files that ship with it."""

import os
import pty
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from scheduler import __version__
from scheduler.model.finding import FindingKind
from scheduler.model.step import Action
from scheduler.policy.fields import KEYS
from tests.world import lifecycle

ROOT = Path(__file__).parents[2]
COMMANDS = [
    *("demo", "init", "validate", "schema", "plan", "apply", "run-now", "serve", "status", "history", "audit"),
    *("restore", "rescue", "convert", "hold add", "hold list", "hold release", "partitions", "pause", "resume", "ack"),
    *("archive list", "archive verify"),
]


def command(*arguments, **environment):
    program = Path(sys.executable).with_name("lifecycle")
    return subprocess.run([program, *arguments], capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_and_is_in_the_reference(name):
    shown, reference = lifecycle(*name.split(), "--help").out, (ROOT / "docs" / "reference.md").read_text()
    assert f"Example: lifecycle {name}" in shown
    assert f"`{name}" in reference
    assert not re.search(r"\[\[|<\w+(\[\w+\])?>", shown) and max(map(len, shown.splitlines())) <= 80
    assert not [option for option in re.findall(r"--[a-z-]+", shown) if option not in reference]


def test_the_reference_has_every_key_action_and_finding():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert not [word for word in (*KEYS, *Action, *FindingKind) if f"`{word}`" not in reference]


def test_version_and_completion():
    assert command("--version").stdout == f"lifecycle {__version__}\n"
    words = {"_LIFECYCLE_COMPLETE": "complete_bash", "COMP_WORDS": "lifecycle re", "COMP_CWORD": "1"}
    assert command(**words).stdout.split() == ["resume", "restore", "rescue"]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_told_otherwise(no_color):
    ours, theirs = pty.openpty()
    program = [sys.executable, "-m", "scheduler", "validate", "-c", ROOT / "policies.yaml"]
    subprocess.run(program, stdout=theirs, env=os.environ | {"NO_COLOR": no_color}, check=True)
    assert (b"\x1b[" in os.read(ours, 4096)) == (not no_color)
    os.close(ours)
    os.close(theirs)


def test_a_missing_file_is_one_line():
    done = command("plan", "-c", "nowhere.yaml")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_the_demo_tells_the_whole_story():
    done = command("demo", PGHOSTADDR="no address")  # A real one would win over the demo's socket.
    assert done.returncode == 0, done.stderr
    assert all(words in done.stdout for words in ("created 3, dropped 5", "Nothing to do", "Retention is met"))
    assert all(words in done.stdout for words in ("readings is now partitioned", "is split", "readings: dropped 3"))
    assert len(re.findall(r"^ +\d{4}-\d\d +\d{4} +\d{4} +[\d.]+$", done.stdout, re.MULTILINE)) == 5  # The rollup.


def test_no_two_modules_share_a_name():
    names = [path.stem for path in (ROOT / "scheduler").rglob("*.py") if path.stem != "__init__"]
    assert len(names) > 100
    assert not [name for name, count in Counter(names).items() if count > 1]


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`(\w+\.py|[\w/]+/\w+\.\w+)`", (ROOT / "docs" / "architecture.md").read_text())
    assert len(named) >= 8
    assert not [name for name in named if not (ROOT / "scheduler" / name).exists()]
