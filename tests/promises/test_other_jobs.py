"""Jobs of a real pg_cron that remove the same table's rows."""

import pytest

from scheduler.demo.server import has_extension
from tests.promises.support import attention, other_database, verdicts
from tests.servers import OWNER

NEVER = "0 0 30 2 *"


@pytest.fixture
def cron(own_server):
    server = own_server.host.server
    if not has_extension(server.programs, "pg_cron"):
        pytest.skip("pg_cron is not installed")
    server.stop()
    server.configure({"shared_preload_libraries": "pg_cron", "cron.database_name": "app"})
    server.start()
    own_server.connection.close()
    own_server.admin("CREATE EXTENSION pg_cron")
    own_server.table(range(-2, 2))
    own_server.policy()
    return own_server


def only_job(world, command):
    world.admin("DELETE FROM cron.job", f"GRANT USAGE ON SCHEMA cron TO {OWNER}")
    world.sql(f"SELECT cron.schedule('{NEVER}', $job${command}$job$)")


def test_a_job_that_drops_partitions_is_a_finding(cron):
    cron.sql(
        """CREATE PROCEDURE prune() LANGUAGE plpgsql AS $$ DECLARE old text; BEGIN
           SELECT min(inhrelid::regclass::text) INTO old FROM pg_inherits WHERE inhparent = 'events'::regclass;
           EXECUTE format('DROP TABLE %s', old); END $$"""
    )
    for command in (
        "CALL drop_old_time_partitions('events', now() - interval '1 year') -- password=s3cret",
        "CALL drop_old_time_partitions('public.\"events\"', now())",
        "DO $$ BEGIN EXECUTE 'DROP TABLE events_p' || to_char(now(), 'YYYY_MM'); END $$",
        "CALL prune()",
    ):
        only_job(cron, command)
        assert verdicts(cron) == {"not met"}, command
        assert "cron.unschedule" in (message := attention(cron)["competing-job"]) and "s3cret" not in message
    for command in (
        "SELECT create_time_partitions('events', '1 month', now())",
        "CALL drop_old_time_partitions('events_archive', now())",
        "CALL drop_old_time_partitions('events_1min', now())",
        "CALL drop_old_time_partitions('other.events', now())",
        "TRUNCATE rollup; INSERT INTO rollup SELECT date_trunc('hour', event_time) FROM events",
    ):
        only_job(cron, command)
        assert verdicts(cron) == {"met"}, command


def test_a_nightly_delete_is_a_finding_only_under_a_hold(cron):
    only_job(cron, "DELETE FROM events WHERE event_time < now() - interval '1 year'")
    assert "seems to delete its rows" in cron.run("status").out
    cron.run("hold", "add", "events", "--reason", "case")
    assert "competing-job" in cron.findings()


def test_jobs_that_cannot_be_seen_are_said_to_be(cron):
    cron.admin(f"SELECT cron.schedule('{NEVER}', 'DROP TABLE events_p2020_01')")
    assert "cannot see all jobs" in cron.run("status").out
    cron.admin(f"GRANT USAGE ON SCHEMA cron TO {OWNER}")
    assert "only its own" in cron.run("audit").out
    assert "cannot see" not in cron.run("status", dsn=cron.admin_dsn, code=1).out
    with other_database(cron) as other:
        other.table(range(-2, 2))
        assert "kept in the database app" in other.run("status").out
