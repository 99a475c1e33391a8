"""A table that we make shows its rows to no one who could not read them before."""

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.promises.support import PATIENT, run_after
from tests.servers import OWNER, PASSWORD, execute
from tests.world import month, named

OLD, READER = named(-3), "lifecycle_reader"
BY_DEFAULT = f"GRANT SELECT ON TABLES TO {READER}"
IN_ANOTHER_SCHEMA = (
    "CREATE SCHEMA cold",
    f"GRANT USAGE ON SCHEMA cold TO {READER}",
    f"ALTER TABLE {OLD} SET SCHEMA cold",
    f"ALTER DEFAULT PRIVILEGES IN SCHEMA cold {BY_DEFAULT}",
)
WITH_ROW_SECURITY = (f"GRANT SELECT ON {OLD} TO {READER}", f"ALTER TABLE {OLD} ENABLE ROW LEVEL SECURITY")


def rows_shown(dsn, table):
    with psycopg.connect(dsn) as connection:
        try:
            return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
        except psycopg.errors.InsufficientPrivilege:
            return 0


def test_default_privileges_that_arrive_while_a_step_waits(one):
    reader = one.role(READER)
    one.table(default=True)
    one.insert(month(), 4)
    assert run_after(one, "meanwhile", f"ALTER DEFAULT PRIVILEGES {BY_DEFAULT}").code == 0
    assert (one.count(named(0)), rows_shown(reader, named(0))) == (4, 0)


def test_a_restore_into_a_schema_with_default_privileges(one):
    one.excuse("changes")  # That check finds no record's partition outside the table's schema.
    reader = one.role(READER)
    one.table(range(-3, 2), rows=3)
    one.sql(*IN_ANOTHER_SCHEMA)
    one.policy(archive="kept", **PATIENT)
    one.converge()
    one.run("restore", "events", f"cold.{OLD}")
    assert (one.count(f"cold.{OLD}"), rows_shown(reader, f"cold.{OLD}")) == (3, 0)


@pytest.mark.parametrize("distributed", [False, True])
@pytest.mark.parametrize(
    ("name", "setup"), [(f"cold.{OLD}", IN_ANOTHER_SCHEMA), (OLD, WITH_ROW_SECURITY)], ids=["schema", "row security"]
)
def test_a_columnar_copy(citus, name, setup, distributed):
    reader, citus.citus = citus.role(READER), distributed
    citus.sql("SET citus.shard_count = 2")
    citus.table(range(-3, 2), rows=3)
    citus.sql(*setup)
    citus.policy(retain="1 year", columnar_after="2 months", **PATIENT)
    assert "compressed 1" in citus.converge().text
    assert (citus.count(name), rows_shown(reader, name)) == (3, 0)


def test_default_privileges_on_the_workers(citus):
    citus.role(READER)
    citus.sql("SET citus.shard_count = 2")
    citus.table(default=True)
    citus.insert(month(), 4)
    citus.policy(**PATIENT)
    for node in (citus.admin_dsn, *(worker.dsn() for worker in citus.host.workers)):
        execute(node, f"ALTER DEFAULT PRIVILEGES FOR ROLE {OWNER} {BY_DEFAULT}")
    citus.converge()
    for worker in citus.host.workers:
        assert rows_shown(make_conninfo(worker.dsn(), user=READER, password=PASSWORD), named(0)) == 0
