"""The real servers that the tests run on.

LIFECYCLE_TEST_SERVERS    the flavours to use, such as "pg14,citus"
LIFECYCLE_TEST_PROGRAMS   more flavours, as NAME=FOLDER of server programs, with commas between
LIFECYCLE_TEST_DSN        a running server, as a superuser, in place of the plain flavours
LIFECYCLE_REQUIRE_CITUS   with 1, a test that needs Citus fails where it would be skipped
"""

import os
import sys
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from scheduler.demo.server import Server, bundled_programs, citus_node, has_extension, installed_programs, join_cluster


def _added_programs():
    added = {}
    for entry in filter(None, os.environ.get("LIFECYCLE_TEST_PROGRAMS", "").split(",")):
        name, _, folder = entry.partition("=")
        found = [path for path in (Path(folder), Path(folder, "bin")) if folder and (path / "initdb").exists()]
        if not found:
            raise pytest.UsageError(f'LIFECYCLE_TEST_PROGRAMS: "{entry}" is not NAME=FOLDER with initdb in the folder.')
        added[name] = found[0].resolve()
    return added


EXTERNAL = os.environ.get("LIFECYCLE_TEST_DSN")
REQUIRE_CITUS = os.environ.get("LIFECYCLE_REQUIRE_CITUS") == "1"
ADDED = _added_programs()
PLAIN = list(dict.fromkeys([*(["external"] if EXTERNAL else ["installed", "bundled", "pg14"]), *ADDED]))
ALL = [*PLAIN, "citus"]
if wanted := os.environ.get("LIFECYCLE_TEST_SERVERS"):
    if unknown := set(wanted.split(",")) - set(ALL):
        raise pytest.UsageError(f"LIFECYCLE_TEST_SERVERS: there is no {min(unknown)}. Choose from {', '.join(ALL)}.")
    PLAIN, ALL = ([name for name in names if name in wanted.split(",")] for names in (PLAIN, ALL))
if REQUIRE_CITUS and "citus" not in ALL:
    raise pytest.UsageError("LIFECYCLE_REQUIRE_CITUS is set, but LIFECYCLE_TEST_SERVERS leaves citus out.")

# A subscription's worker starts no sooner than the retry interval after the one before.
SETTINGS = {"wal_level": "logical", "autovacuum": "off", "wal_retrieve_retry_interval": "50ms"}
OWNER, PASSWORD = "lifecycle_owner", "owner-s3cret"
_numbers = count()


def execute(dsn, *statements):
    with psycopg.connect(dsn, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def add_role(dsn, name):
    with suppress(psycopg.errors.DuplicateObject, psycopg.errors.UniqueViolation):
        execute(dsn, f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")


def add_tablespace(host, name):
    """On every node."""
    making = f"CREATE TABLESPACE {name} OWNER {OWNER} LOCATION ''"
    for node in (host.dsn, *(worker.dsn() for worker in host.workers)):
        execute(node, "SET allow_in_place_tablespaces = on", "SET citus.enable_ddl_propagation = off", making)


class Postgres:
    """Each test gets a database of its own, owned by a role that is no superuser."""

    citus = False
    workers = ()

    def __init__(self, dsn, server=None):
        self.dsn, self.server = dsn, server
        add_role(dsn, OWNER)

    @contextmanager
    def database(self):
        name = f"lifecycle_test_{os.getpid()}_{next(_numbers)}"
        execute(self.dsn, f"CREATE DATABASE {name} OWNER {OWNER}")
        try:
            yield make_conninfo(self.dsn, dbname=name)
        finally:
            execute(self.dsn, f"DROP DATABASE {name} WITH (FORCE)")


class Citus(Postgres):
    """Joining a cluster is slow, so the tests share one database and empty it."""

    citus = True

    def __init__(self, dsn, server=None, workers=()):
        super().__init__(dsn, server)
        self.workers = workers

    @contextmanager
    def database(self):
        execute(
            self.dsn,
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename LIKE 'lifecycle%'",
            "SET citus.multi_shard_modify_mode = 'sequential'",
            f"DROP OWNED BY {OWNER} CASCADE",
            f"GRANT CREATE ON DATABASE postgres TO {OWNER}",
            f"GRANT ALL ON SCHEMA public TO {OWNER} WITH GRANT OPTION",
        )
        yield self.dsn


def programs_for(flavour):
    if flavour in ADDED:
        return ADDED[flavour]
    if flavour == "pg14":
        programs = Path(sys.prefix, "pg14", "bin")
        if not programs.exists():
            pytest.skip("PostgreSQL 14 is not in the virtual environment: `make test` puts it there")
        return programs
    programs = bundled_programs() if flavour == "bundled" else installed_programs()
    if not programs:
        pytest.skip("the demo extra is not installed" if flavour == "bundled" else "PostgreSQL is not installed")
    return programs


@contextmanager
def start(flavour):
    if flavour == "external":
        yield Postgres(EXTERNAL)
    elif flavour != "citus":
        server = Server(programs_for(flavour)).create(SETTINGS)
        try:
            yield Postgres(server.dsn(), server)
        finally:
            server.remove()
    elif (programs := installed_programs()) and has_extension(programs, "citus"):
        # Three nodes share one machine, where DDL on the usual 32 shards can take longer than max_pause.
        nodes = [citus_node(programs, autovacuum="off", **{"citus.shard_count": "8"}) for _ in range(3)]
        try:
            join_cluster(nodes[0], nodes[1:], "postgres")
            yield Citus(nodes[0].dsn(), nodes[0], nodes[1:])
        finally:
            for node in nodes:
                node.remove()
    else:
        with _citus_in_docker() as dsn:
            yield Citus(dsn)


@contextmanager
def _citus_in_docker():
    import docker
    from testcontainers.core.container import DockerContainer

    try:
        docker.from_env(timeout=3).ping()
    except docker.errors.DockerException:
        give_up = pytest.fail if REQUIRE_CITUS else pytest.skip
        give_up("Citus is not installed beside PostgreSQL, and Docker does not answer")
    container = DockerContainer("citusdata/citus:13.2").with_env("POSTGRES_HOST_AUTH_METHOD", "trust")
    container.with_command("postgres -c citus.enable_statistics_collection=off -c max_connections=300")
    with container.with_exposed_ports(5432):
        place = {"host": container.get_container_host_ip(), "port": container.get_exposed_port(5432)}
        dsn = make_conninfo(**place, user="postgres", dbname="postgres")
        for _ in range(120):
            with suppress(psycopg.OperationalError):
                execute(dsn, "CREATE EXTENSION IF NOT EXISTS citus_columnar")
                break
            time.sleep(0.5)
        yield dsn
