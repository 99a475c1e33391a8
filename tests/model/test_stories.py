"""About a minute of stories, the same on every run. `make soak` tells new ones."""

import pytest

from tests import servers
from tests.model.machine import play

FIRST_SEEDS = {"installed": 100, "bundled": 200, "pg14": 300, "citus": 402}
STORIES = [
    (flavour, FIRST_SEEDS.get(flavour, 500) + n)
    for flavour in servers.ALL
    for n in range(2 if flavour == "citus" else 5)
]


@pytest.mark.parametrize(("flavour", "seed"), STORIES)
def test_the_database_agrees_with_the_mirror(host_of, flavour, seed):
    result = play(host_of(flavour), seed)
    if result.error:
        pytest.fail(result.report(flavour), pytrace=False)
