"""What the lock on a table's shards costs the application, and what it does not cover."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.ddl import attach
from tests.actions.copying import SPLIT, wide
from tests.promises.support import PATIENT
from tests.promises.test_commit_on_citus import COUNT, as_it_commits, workers  # noqa: F401
from tests.world import INSERT, eventually, month, named

BY_NAME = f"INSERT INTO {named(0)} VALUES (1, now())"
"""On its worker, this keeps a reader's lock on the parent's shard. The coordinator shows none on the parent."""


@pytest.mark.parametrize("how", ["attach", "auto"])
def test_a_writer_of_another_partition_does_not_stop_creation_beside_the_default(citus, how):
    citus.table([-1, 0], default=True)
    citus.policy(create_with=how, retry_for="1 second", max_pause="2 seconds")
    with citus.holding(BY_NAME):
        citus.run("run-now")
    assert citus.exists(named(1))


def test_a_writer_of_a_partition_and_then_of_the_table_is_not_aborted(citus, monkeypatch):
    """Citus ends the younger transaction of a deadlock. The writer's begins while the shards are being built."""
    building = attach.Attachment._build
    monkeypatch.setattr(attach.Attachment, "_build", lambda self: [*building(self), "SELECT pg_sleep(1)"])
    citus.table([-1, 0], default=True)
    citus.policy(create_with="attach", **PATIENT)

    def write():
        eventually(lambda: citus.admin("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        with citus.connect() as application, application.transaction():
            application.execute(BY_NAME)
            time.sleep(1.5)
            application.execute(INSERT)

    with ThreadPoolExecutor(1) as pool, citus.unwatched():
        writing = pool.submit(write)
        citus.run("run-now")
        writing.result()


def test_a_query_on_the_coordinator_sees_all_of_a_restore_or_none(citus, workers):  # noqa: F811
    citus.table(range(-3, 2))
    citus.insert(month(-3), 100)
    citus.policy(expire="detach", **PATIENT)
    citus.run("run-now", "--yes")
    with as_it_commits(citus, "ATTACH PARTITION", citus.dsn, COUNT) as answers:
        citus.run("restore", "events", named(-3), "--yes")
    assert answers in ([0], [100])


def test_a_statement_that_names_a_piece_waits_as_a_split_names_it(citus, workers):  # noqa: F811
    wide(citus, months=2, lower=month(-1))
    with as_it_commits(citus, "settle_copy", workers[0], f"SELECT count(*) FROM {named(-1)}") as answers:
        citus.run(*SPLIT)
    assert answers == [20]
