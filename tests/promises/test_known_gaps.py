"""Where a promise is not kept yet. docs/safety.md names each as a limit, which can go once its test passes."""

import pytest

from tests.promises.support import blocks_writers_of, end_grace, hook, lookup_table, overlapping_readers, slowed
from tests.world import named

OLD = named(-3)
pytestmark = pytest.mark.xfail(strict=True, raises=AssertionError)


def test_max_pause_covers_the_drop_of_a_detached_table_with_a_foreign_key_of_its_own(one):
    one.table(range(-3, 2), rows=2)
    one.sql(
        "CREATE TABLE devices (device_id bigint PRIMARY KEY)",
        "INSERT INTO devices VALUES (0), (1)",
        f"ALTER TABLE {OLD} ADD FOREIGN KEY (device_id) REFERENCES devices",
    )
    one.policy(grace="1 day")
    one.run("run-now")
    end_grace(one)
    listed = "public.devices" in str([step["locks"] for step in one.run("plan", "--format", "json").json])
    with slowed(one, blocks_writers_of("devices"), 0.3) as probe:
        one.run("run-now", code=None)
        assert (listed, probe.ended) == (True, 0)


def test_max_pause_covers_a_concurrent_detach_s_lock_on_a_lookup_table(one):
    one.table(range(-3, 2), rows=2)
    lookup_table(one)
    one.policy(expire="detach", retry_for="3 seconds")
    with slowed(one, blocks_writers_of("devices"), 0.3) as probe, overlapping_readers(one):
        one.run("run-now", code=None)
        assert probe.ended == 0


def test_a_concurrent_detach_waits_for_no_synchronous_standby(one):
    one.table(range(-3, 2), rows=2)
    one.policy(expire="detach")
    waits = "current_query() ~ 'CONCURRENTLY$' AND current_setting('synchronous_commit') <> 'local'"
    with hook(one, waits, "NULL") as probe, overlapping_readers(one):
        one.run("run-now")
        assert probe.began == 0
