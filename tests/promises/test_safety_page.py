"""docs/safety.md names a test for each promise."""

import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_the_tests_that_it_names_exist():
    table = (TESTS.parent / "docs" / "safety.md").read_text().partition("| promise | file and test |\n|---|---|\n")[2]
    rows = table.splitlines()
    assert len(rows) > 30
    for row in rows:
        for entry in row.split("|")[2].split(";"):
            file, *names = re.findall(r"`(.+?)`", entry)
            source = (TESTS / file).read_text()
            assert names and all(f"\ndef test_{name}(" in source for name in names), entry
