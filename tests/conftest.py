import os
from contextlib import ExitStack, closing, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from scheduler.demo.server import Server, find_programs, has_extension
from tests import servers
from tests.world import World

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith("PG") or name in ("LIFECYCLE_DSN", "LIFECYCLE_CONFIG", "COLUMNS", "NO_COLOR"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("COLUMNS", "0")


@pytest.fixture(scope="session")
def host_of():
    """Servers start when first needed, and last for the session."""
    with ExitStack() as stack:
        hosts = {}

        def host(flavour):
            if flavour not in hosts:
                hosts[flavour] = stack.enter_context(servers.start(flavour))
            return hosts[flavour]

        yield host


@pytest.fixture(scope="session")
def world_on(host_of):
    @contextmanager
    def make(flavour, folder):
        host = host_of(flavour)
        with host.database() as dsn:
            with closing(World(host, dsn, folder)) as world:
                yield world
            world.verify()

    return make


def _world_fixture(flavours):
    @pytest.fixture(params=flavours)
    def world(request, world_on, tmp_path):
        with world_on(request.param, tmp_path) as made:
            yield made

    return world


world = _world_fixture(servers.ALL)
plain = _world_fixture(servers.PLAIN)
citus = _world_fixture([name for name in servers.ALL if name == "citus"])
# For what does not depend on the server's version.
one = _world_fixture([name for name in servers.PLAIN if name != "installed"][:1] or servers.PLAIN)


@pytest.fixture
def workers(citus):
    if not citus.host.workers:
        pytest.skip("needs workers")
    return [worker.dsn(user=servers.OWNER) for worker in citus.host.workers]


@pytest.fixture
def with_extension(world_on, tmp_path):
    with ExitStack() as stack:

        def make(name):
            if not has_extension(servers.programs_for("installed"), name):
                pytest.skip(f"{name} is not installed")
            return stack.enter_context(world_on("installed", tmp_path))

        yield make


@pytest.fixture
def own_server(tmp_path):
    """A server that the test may stop, freeze or copy."""
    server = Server(find_programs()).create({"wal_level": "logical"})
    host = servers.Postgres(server.dsn(), server)
    servers.execute(server.dsn(), f"CREATE DATABASE app OWNER {servers.OWNER}")
    made = World(host, server.dsn("app"), tmp_path)
    yield made
    try:
        made.close()
        if not (server.data / "postmaster.pid").exists():
            server.start()
        made.verify()
    finally:
        server.remove()
