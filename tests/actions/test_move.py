"""`move_after` and `move_to`."""

import pytest

from tests.actions.copying import KEYED, assert_mirrored, under_writes
from tests.promises.support import PATIENT, attention, lookup_table, new_tablespace, verdicts
from tests.world import month, named

FILES = "SELECT relname FROM pg_class JOIN pg_tablespace t ON t.oid = reltablespace WHERE spcname = '{}' AND {}"


@pytest.fixture
def cold(world):
    return new_tablespace(world)


def stored_in(world, tablespace):
    return sorted(name for (name,) in world.sql(FILES.format(tablespace, "relname !~ '^pg_toast'")))


def test_older_partitions_move_with_their_indexes_under_reads_and_writes(world, cold):
    world.table(range(-3, 2), rows=20, columns=KEYED)
    if not world.citus:
        lookup_table(world)
    world.sql("CREATE TABLE mirror AS SELECT * FROM events", f"CREATE INDEX by_detail ON {named(-3)} (detail)")
    world.policy(retain="forever", move_after="1 month", move_to=cold, **PATIENT)
    with under_writes(world, oldest=-3):
        world.converge()
    assert_mirrored(world)
    assert stored_in(world, cold) == ["by_detail", *(named(n) + end for n in (-3, -2) for end in ("", "_pkey"))]
    assert [record["partition"] for record in world.history("move")] == [named(-3), named(-2)]
    assert verdicts(world) == {"met"}
    for worker in world.host.workers:
        with world.connect(worker.dsn()) as node:
            node.execute("SET citus.show_shards_for_app_name_prefixes = '*'")
            assert len(node.execute(FILES.format(cold, "relname ~ '_[0-9]{6}$'")).fetchall()) == 5 * 4


def test_a_held_partition_moves_and_is_held_still(world, cold):
    world.table(range(-3, 2), rows=5)
    world.policy(retain="forever", move_after="1 month", move_to=cold, **PATIENT)
    world.run("hold", "add", "events", "--to", month(-2).isoformat(), "--reason", "x")
    world.converge()
    world.policy(retain="1 month", **PATIENT)
    world.run("run-now", "--yes")
    assert (world.count(named(-3)), world.exists(named(-2))) == (5, False)


def test_a_tablespace_that_is_missing_or_forbidden_is_a_finding(one):
    one.table(range(-3, 2), rows=5)
    one.policy(retain="forever", move_after="1 month", move_to="nowhere")
    assert "the tablespace nowhere does not exist" in attention(one)["cannot-retier"]
    one.policy(retain="forever", move_after="1 month", move_to="pg_global")
    assert "GRANT CREATE ON TABLESPACE" in attention(one)["cannot-retier"]
