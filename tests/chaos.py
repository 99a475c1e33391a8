"""Writers, slow readers and two runners that are killed at random. Afterwards everything must add up."""

import random
import time
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

TABLES = {"plain": {}, "fallback": {}, "graced": {"grace": "1 second"}, "archived": {"archive": "kept"}}
_CUT = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'lifecycle' AND datname = "
    "current_database()"
)


def chaos(world, kills, seed):
    chance, today = random.Random(seed), datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    each = 2 if world.citus else 8
    for name in TABLES:
        world.table(name=name, default=name == "fallback")

    def plan_for(ahead):
        entries = [{"table": name, **settings} for name, settings in TABLES.items()]
        world.policy(*entries, interval="1 day", retain="3 days", ahead=f"{ahead} days", retry_for="3 seconds")

    plan_for(1)
    world.converge()
    old, ahead, killed, future_rows = set(), 1, 0, 0
    with ExitStack() as stack:
        written = {
            name: stack.enter_context(world.traffic(f"INSERT INTO {name} VALUES (1, now())", pause=0.02))
            for name in TABLES
        }
        for name in ("plain", "graced"):
            stack.enter_context(
                world.traffic(f"SELECT pg_sleep(0.2), (SELECT count(*) FROM {name} WHERE device_id = 1)", pause=0.25)
            )
        while killed < kills:
            if sum(world.exists(name) for name in old) < each:
                for table in TABLES:
                    for _ in range(each):
                        day = today - timedelta(days=10 + len(old))
                        old.add(name := f"{table}_p{day:%Y_%m_%d}")
                        _add_old(world, table, name, day)
                ahead += each // 2
                world.insert(today + timedelta(days=ahead), 3, "fallback")
                future_rows += 3
                plan_for(ahead)
            runners = [world.spawn("run-now", "--yes") for _ in range(2)]
            while not world.lifecycle_connections() and any(runner.poll() is None for runner in runners):
                time.sleep(0.005)
            for runner in runners:
                time.sleep(chance.uniform(0, 1.2 if world.citus else 0.35))
                if chance.random() < 0.25:
                    world.sql(_CUT)
                    time.sleep(chance.uniform(0, 0.4))
                killed += runner.poll() is None
                runner.kill()
                runner.wait()
                assert "Traceback" not in runner.log.read_text()
    for _ in range(2):
        time.sleep(1.1)  # The grace.
        world.run("run-now", "--yes")
    world.converge()

    for name in TABLES:
        assert world.count(name) == len(written[name]) + future_rows * (name == "fallback")
    assert not [name for name in old if world.exists(name)]
    records = Counter((record["action"], record["partition"]) for record in world.history() if record["partition"])
    assert max(count for (action, _), count in records.items() if action != "archive") == 1
    assert {name for action, name in records if action == "drop"} == old
    assert {name for action, name in records if action == "archive"} == {n for n in old if n.startswith("archived")}
    assert {name for action, name in records if action == "create"} == {n for t in TABLES for n in world.partitions(t)}
    assert (
        world.value("SELECT count(*) FROM pg_class WHERE relname ~ '_p2' AND relkind = 'r' AND NOT relispartition") == 0
    )
    assert world.findings() == {}
    return {"kills": killed, "rows": sum(map(len, written.values())), **Counter(action for action, _ in records)}


def _add_old(world, table, name, day):
    with world.connection.transaction():
        world.sql(*["SET LOCAL citus.multi_shard_modify_mode = 'sequential'"] * world.citus, f"LOCK ONLY {table}")
        world.partition(name, day, day + timedelta(days=1), table)
        world.insert(day, 2, table)
