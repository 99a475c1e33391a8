"""The real servers that the tests run on."""

import os
import time
from contextlib import contextmanager, suppress
from itertools import count

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from scheduler.demo.server import Server, bundled_programs, citus_node, has_extension, installed_programs, join_cluster

EXTERNAL = os.environ.get("LIFECYCLE_TEST_DSN")
PLAIN = ["external"] if EXTERNAL else ["installed", "bundled"]
ALL = [*PLAIN, "citus"]
if wanted := os.environ.get("LIFECYCLE_TEST_SERVERS"):
    PLAIN, ALL = ([name for name in names if name in wanted.split(",")] for names in (PLAIN, ALL))

OWNER, PASSWORD = "lifecycle_owner", "owner-s3cret"
_numbers = count()


def execute(dsn, *statements):
    with psycopg.connect(dsn, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def add_role(dsn, name):
    with suppress(psycopg.errors.DuplicateObject, psycopg.errors.UniqueViolation):
        execute(dsn, f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")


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
        yield make_conninfo(self.dsn, dbname=name)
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
    programs = bundled_programs() if flavour == "bundled" else installed_programs()
    if not programs:
        pytest.skip("the demo extra is not installed" if flavour == "bundled" else "PostgreSQL is not installed")
    return programs


@contextmanager
def start(flavour):
    if flavour == "external":
        yield Postgres(EXTERNAL)
    elif flavour != "citus":
        server = Server(programs_for(flavour)).create({"wal_level": "logical", "autovacuum": "off"})
        try:
            yield Postgres(server.dsn(), server)
        finally:
            server.remove()
    elif (programs := installed_programs()) and has_extension(programs, "citus"):
        nodes = [citus_node(programs, autovacuum="off") for _ in range(3)]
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
        pytest.skip("Citus is not installed beside PostgreSQL, and Docker does not answer")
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
