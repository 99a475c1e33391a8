"""The demo's database: the IoT schema with 18 months of rows, distributed where Citus is installed."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import psycopg

from scheduler.demo.server import Server, citus_node, find_programs, has_extension, join_cluster


def _shipped(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")


class Stage:
    def __init__(self) -> None:
        self.servers: list[Server] = []

    def set_up(self) -> str:
        """Returns what was made, in words."""
        programs = find_programs()
        distributed = has_extension(programs, "citus")
        if distributed:
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda _: self.servers.append(citus_node(programs)), range(3)))
            join_cluster(self.servers[0], self.servers[1:], "postgres")
        else:
            self.servers.append(Server(programs))
            self.servers[0].create()
        self.dsn, self.policies = self.servers[0].dsn(), self.servers[0].folder / "policies.yaml"
        for name in ("policies.yaml", "readings.yaml"):
            self.policies.with_name(name).write_text(_shipped(name), "utf-8")
        with psycopg.connect(self.dsn, autocommit=True) as connection:
            connection.execute(_shipped("iot.sql").encode())
            if distributed:
                connection.execute("SET citus.shard_count = 4")
                for table in ("devices", "events", "events_hourly", "readings"):
                    connection.execute("SELECT create_distributed_table(%s, 'device_id')", [table])
            connection.execute(
                "ALTER TABLE events ADD CONSTRAINT events_device FOREIGN KEY (device_id) REFERENCES devices"
            )
            connection.execute("ANALYZE")
            version = connection.info.server_version // 10000
        citus = " with Citus (a coordinator and two workers)" * distributed
        return f"Started a throwaway PostgreSQL {version}{citus}. `events` has 18 months of rows from 50 devices."

    def ask(self, query: str) -> tuple[list[str], list[tuple[object, ...]]]:
        """The names of the columns, and the rows."""
        with psycopg.connect(self.dsn, options="-c TimeZone=UTC") as connection:
            cursor = connection.execute(query.encode())
            return [column.name for column in cursor.description or ()], cursor.fetchall()

    def remove(self) -> None:
        for server in self.servers:
            server.remove()

    def removal(self) -> str:
        """A shell command that does what `remove` does."""
        pids = " ".join((server.data / "postmaster.pid").read_text().split()[0] for server in self.servers)
        return f"kill -QUIT {pids} && rm -rf {shlex.join(str(server.folder) for server in self.servers)}"
