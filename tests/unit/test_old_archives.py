"""A manifest of release 0.1.0 names no encoding, so the history must tell."""

from types import SimpleNamespace

import pytest

from scheduler.ddl.citus import encoding_of_old_archive

WHOLE, QUERY = "COPY t (a) TO STDOUT;", "COPY (SELECT a FROM t) TO STDOUT;"
LOCAL = "DROP TABLE t;"
DISTRIBUTED = f"SET LOCAL citus.multi_shard_modify_mode = 'sequential';\n{LOCAL}"


@pytest.mark.parametrize(
    ("database", "extensions", "written_with", "dropped_with", "expected"),
    [
        ("UTF8", ["citus"], None, None, "UTF8"),
        ("LATIN1", [], None, None, "UTF8"),
        ("LATIN1", ["citus"], WHOLE, LOCAL, "UTF8"),
        ("LATIN1", ["citus"], QUERY, DISTRIBUTED, "UTF8"),
        ("LATIN1", ["citus"], WHOLE, DISTRIBUTED, "LATIN1"),
        ("LATIN1", [], WHOLE, DISTRIBUTED, "LATIN1"),
        ("LATIN1", ["citus"], WHOLE, None, None),
        ("LATIN1", ["citus"], None, None, None),
    ],
)
def test_the_encoding_is_that_of_when_it_was_written(database, extensions, written_with, dropped_with, expected):
    server = SimpleNamespace(encoding=database, extensions=extensions)
    assert encoding_of_old_archive(server, written_with, dropped_with) == expected
