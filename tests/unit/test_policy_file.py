"""The policy file, through `validate`. No database is involved."""

from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import pytest
import yaml
from freezegun import freeze_time

from scheduler.policy.durations import Duration, parse_duration
from scheduler.policy.names import Name, Pattern
from scheduler.policy.schedule import Schedule
from scheduler.service.clock import ScheduleTrigger
from scheduler.service.reload import Watcher
from scheduler.text import scrub
from tests.world import lifecycle

ROOT = Path(__file__).parents[2]
CLEAN = "policies:\n  - table: events\n    interval: 1 month\n    retain: 90 days\n    window: 22:00-05:00\n"


@pytest.fixture
def validate(tmp_path):
    def run(content, code=0, env=None):
        path = tmp_path / "policies.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        outcome = lifecycle("validate", "-c", path, "--format", "json", code=code, env=env)
        return outcome.err.replace(f"{tmp_path}/", "") if code else outcome.json

    return run


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        f"---\n{CLEAN}...\n",
        CLEAN.replace("90 days", "90   Days ").replace("1 month", "Monthly"),
        CLEAN.replace("90 days", "90d").replace("1 month", "P1M").replace("events", "PUBLIC . Events"),
        CLEAN.replace("90 days", "090\u00a0days").replace("22:00-05:00", "22:00 \u2013 5:00"),
        CLEAN.replace("90 days", "${KEEP:-90 days}"),
        "x-base: &base {interval: 1 month, retain: 1 day}\npolicies:\n"
        "  - {<<: *base, table: events, retain: 90 days, window: '22:00-05:00'}",
        "defaults: {interval: 1 month, retain: 90 days, grace: 1 day}\npolicies:\n"
        "  - {table: events, window: '22:00-05:00', grace: none}",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(validate, variant):
    assert validate(variant)["policies"] == validate(CLEAN)["policies"]


def test_every_problem_is_listed_with_its_line(validate):
    lines = validate(
        """schedul: hourly
policies:
  - table: events
    interval: 1 month
    retian: 3 days
    retain: 90
  - table: public.EVENTS
    interval: 1 day
    interval: 12m
    retain: ${NOT_SET_ANYWHERE}
    timezone: Europe/Berlinn
  - table: other
    interval: 12m
""",
        code=2,
    ).splitlines()
    expected = [
        (1, 'Did you mean "schedule"?'),
        (5, 'Did you mean "retain"?'),
        (6, 'retain: "90" has no unit. Write "90 days" or "90 months".'),
        (7, "already has a policy, on line 3"),
        (9, "is set twice, first on line 8"),
        (10, "NOT_SET_ANYWHERE is not set"),
        (11, '"Europe/Berlin"'),
        (12, "retain: is required"),
        (13, "is ambiguous"),
    ]
    assert len(lines) == len(expected)
    for line, (number, words) in zip(lines, expected, strict=True):
        assert line.startswith(f"policies.yaml:{number}: ")
        assert words in line


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "needs a"),
        ("policies:\n\t- table: x", "not tabs"),
        (CLEAN + "---\n" + CLEAN, "more than one"),
        (CLEAN.encode() + b"# caf\xe9\n", "Save the file as UTF-8"),
        (CLEAN.replace("90 days", ""), "has no value"),
        (CLEAN.replace("90 days", "[90, days]"), "single value"),
        (CLEAN.replace("90 days", "0 days"), "is zero"),
        (CLEAN.replace("90 days", "-3 days"), "is negative"),
        (CLEAN.replace("90 days", "1,000 days"), "not a duration"),
        (CLEAN.replace("90 days", "1.000 days"), "whole number"),
        (CLEAN.replace("1 month", "30 seconds"), "whole number of minutes"),
        (CLEAN.replace("1 month", "1 month 2 days"), "mixes months"),
        (CLEAN.replace("1 month", "1 minute"), "(retain 90 days + ahead 4 days) / 1 minute = 135,360 partitions"),
        (CLEAN + "    max_age: 100 days", "interval 1 month + retain 90 days"),
        (CLEAN + "    expire: detach\n    grace: 1 day", "never drops"),
        (CLEAN + "    subpartition: {hash: id, count: 1}", "from 2 to"),
        (CLEAN + "    archive: s3://key:hunter2@bucket/x", "must not hold credentials"),
        (CLEAN + "    database: [postgresql://u:hunter2@h/d]", "single value"),
        (CLEAN + '    database: "postgresql://u:hunter2@h/d', "not valid YAML"),
        (CLEAN + "    ahead: 3 days\nschedule: '@weekly'", "less than the 7 days between scheduled runs"),
        (CLEAN + "schedule: 0 0 30 2 *", "not valid cron"),
        (CLEAN + "schedule: 0 0 0 * * *", "five fields"),
        ("#" * (5 << 20), "larger than 4 MB"),
        ("x-a: " + "[" * 100_000, "nested more than 20"),
        (
            "x-0: &a0 [1,1,1,1,1,1,1,1,1]\n" + "".join(f"x-{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 20)),
            "aliases expanded",
        ),
    ],
    ids=range(25),
)
def test_a_bad_file_is_refused_with_the_cause(validate, content, words):
    message = validate(content, code=2)
    assert words in message
    assert "hunter2" not in message


def test_defaults_are_shown_and_the_database_is_not(validate):
    found = validate(CLEAN + "    database: ${URL}\n    max_age: 121 days", env={"URL": "postgresql://u:hunter2@h/d"})
    assert found["policies"][0]["ahead"] == "4 months"
    assert "hunter2" not in str(found)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("1 year 6 months", Duration(18)),
        ("18mo", Duration(18)),
        ("P1Y", Duration(12)),
        ("PT90M", Duration(0, 0, 5_400_000)),
        ("1.5 years", Duration(18)),
        ("2w, 1d", Duration(0, 15)),
    ],
)
def test_durations(written, expected):
    assert parse_duration(written) == expected == parse_duration(str(parse_duration(written)))


def test_names_read_as_sql_reads_them():
    assert Pattern.parse('Iot."My.Events ""x"""').name == Name("iot", 'My.Events "x"')
    assert Pattern.parse("tenant_*.events").matches(Name("tenant_7", "events"))
    assert not Pattern.parse("tenant_*.events").matches(Name("tenant_7", "old_events"))
    assert not Pattern.parse('"tenant_*".ev*').matches(Name("tenant_7", "events"))


@pytest.mark.parametrize("path", ["policies.yaml", "examples/citus/policies.yaml"])
def test_shipped_files_are_valid_and_fit_the_schema(path):
    schema = lifecycle("schema").json
    lifecycle("validate", "-c", ROOT / path)
    document = yaml.safe_load((ROOT / path).read_text())
    jsonschema.validate(document, schema)
    document["policies"][0]["retian"] = "1 day"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, schema)


@freeze_time("2027-03-05 12:00")  # A Friday.
@pytest.mark.parametrize(
    ("schedule", "runs"),
    [
        ("0 3 * * 0", ["03-07T03:00", "03-14T03:00"]),
        ("0 3 * * 7", ["03-07T03:00", "03-14T03:00"]),
        ("0 0 6 * mon", ["03-06T00:00", "03-08T00:00"]),
        ("@daily", ["03-06T00:00", "03-07T00:00"]),
        ("15 minutes", ["03-05T12:15", "03-05T12:30"]),
    ],
)
def test_cron_means_what_it_means_in_crontab(validate, schedule, runs):
    assert [run[5:16] for run in validate(f"{CLEAN}schedule: '{schedule}'")["next_runs"][:2]] == runs


@freeze_time("2027-03-05 12:40")
def test_after_a_late_run_the_next_is_counted_from_now():
    trigger = ScheduleTrigger(Schedule.parse("17 * * * *"))
    late = datetime(2027, 3, 5, 9, 17, tzinfo=UTC)
    assert trigger.get_next_fire_time(late, datetime.now(UTC)) == datetime(2027, 3, 5, 13, 17, tzinfo=UTC)


@pytest.mark.parametrize(("key", "default"), [("archive_format", "copy"), ("late_rows", "report"), ("key", "none")])
def test_the_choices_that_an_error_lists_include_the_default(validate, key, default):
    assert f", {default}." in validate(f"{CLEAN}    {key}: other\n", code=2)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("90 days", "$${KEEP}"), "not a duration"),
        (CLEAN.replace("90 days", "${INDIRECT}"), "not a duration"),
        (CLEAN.replace("90 days", "${KEEP:-${USUAL}}"), "inside a fallback"),
        (CLEAN + "    archive: ${KEPT:-${USUAL}}", "inside a fallback"),
        (CLEAN + "schedule: ${INDIRECT}", "not a duration"),
        (CLEAN + "    archive: ~no-such-account/kept", "home folder"),
        (CLEAN + '    archive: "~\\0"', "has a NUL"),
        (CLEAN + "schedule: 0 0 29 2 */7", "between scheduled runs"),
        (CLEAN + "  - {table: events, interval: 1 month, retain: 1 day, database: none}", "already has a policy"),
    ],
)
def test_no_policy_or_key_is_passed_over_in_silence(validate, content, words):
    assert words in validate(content, code=2, env={"INDIRECT": "${USUAL}", "USUAL": "7 years"})


def test_a_folder_with_a_literal_dollar_is_relative_to_the_file(validate, tmp_path):
    assert validate(CLEAN + "    archive: $${kept}")["policies"][0]["archive"] == f"{tmp_path}/${{kept}}"


@pytest.mark.parametrize(
    ("defaults", "line"),
    [
        ("", "before_expire: roll_up"),
        ("late_rows: expire", "late_rows: report"),
        ("archive: kept, archive_retain: 2 years", "archive_retain: 7 years"),
        ("max_size: 1 GB, min_retain: 1 day", "min_retain: 6 months"),
        ("max_size: 1 GB, min_retain: 1 day", "max_size: 1 TB"),
        ("key: id, interval: 10 ids, retain: 10 ids", "retain: 1000 ids"),
        ("key: id, interval: 10 ids, time_column: created", "time_column: updated"),
        ("key: snowflake, key_epoch: 2010-01-01", "key_epoch: 2015-01-01"),
    ],
)
def test_a_reload_refuses_a_file_that_has_lost_its_last_line(tmp_path, defaults, line):
    usual = "x-usual: &usual {interval: 1 month, retain: 1 year}"
    cut, path = f"{usual}\ndefaults: {{<<: *usual, {defaults}}}\npolicies:\n  - table: events\n", tmp_path / "p.yaml"
    path.write_text(f"{cut}    {line}\n")
    watcher = Watcher(path, None)
    path.write_text(cut)
    assert not watcher.poll(asked=True)
    path.write_text(f"{cut}# That is meant.\n")
    assert watcher.poll(asked=True)


def test_validate_refuses_a_connection_string_that_a_run_would(validate):
    assert "connection string is not valid" in validate(CLEAN + "    database: postgresql://u:a@b@h/d", code=2)


@pytest.mark.parametrize("written", ["dbname=d password=a&hunter2 user=u", "PGPASSWORD=hunter2 psql"])
def test_no_part_of_a_password_is_left(written):
    assert "hunter2" not in scrub(written)
    assert scrub("postgresql://h/d?password=hunter2&sslmode=require").endswith("password=***&sslmode=require")
