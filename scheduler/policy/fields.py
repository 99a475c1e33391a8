"""A policy: every key, its meaning and its default. The JSON Schema is made from this."""

import json
import re
from collections.abc import Callable
from datetime import datetime, tzinfo
from functools import cached_property
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

from scheduler.policy.amounts import Bytes, Ids, Length, or_ids, parse_size
from scheduler.policy.durations import Duration, parse_duration, parse_interval
from scheduler.policy.name_template import NameTemplate
from scheduler.policy.names import Name, Pattern, parse_function, parse_identifier, parse_name, quoted
from scheduler.policy.times import Window, parse_epoch, parse_moment, parse_zone

ENCODINGS = (
    *("epoch_seconds", "epoch_milliseconds", "epoch_microseconds", "epoch_nanoseconds"),
    *("yyyymmdd", "snowflake", "uuidv7", "ulid", "id"),
)
MOST_SUBPARTITIONS = 256
USUAL_PAUSE = 0.1


def _reads(parse: Callable[[str], Any], unset: str = "") -> PlainValidator:
    """Validates one scalar. The word `unset` stands for no value, and so overrides `defaults`."""

    def validate(value: Any) -> Any:
        if not isinstance(value, str | None):
            raise ValueError("must be a single value, not a list or a mapping.")
        if not value or not value.strip():
            raise ValueError(f'has no value. Give it one, or write "{unset}".' if unset else "has no value.")
        return None if value.strip().lower() == unset else parse(value.strip())

    return PlainValidator(validate, json_schema_input_type=str)


def _one_of(*choices: str, unset: str = "") -> tuple[PlainValidator, WithJsonSchema]:
    allowed = [*choices, unset] if unset else list(choices)

    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f'"{text}" is not one of: {", ".join(allowed)}.')
        return text.lower()

    return _reads(parse, unset), WithJsonSchema({"enum": [*allowed]})


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text) or not 2 <= int(text) <= MOST_SUBPARTITIONS:
        raise ValueError(f'"{text}" is not a whole number from 2 to {MOST_SUBPARTITIONS}.')
    return int(text)


def _yes_or_no(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError(f'"{text}" is neither true nor false.')
    return text.lower() in ("true", "yes", "on")


def _location(text: str) -> str:
    if "\0" in text:
        raise ValueError("has a NUL, which no path can.")
    if re.search(r"://[^/]*:[^/]*@|://.*\?", text):
        raise ValueError("must not hold credentials, since it is recorded. Pass them in the environment.")
    if re.match(r"(memory|https?|data)://|.*::\w+://", text.lower()):
        raise ValueError("must be a folder, or a store that keeps files, such as s3://bucket/path.")
    return text


class Subpartition(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    hash: Annotated[str, _reads(parse_identifier)] = Field(description="The column to hash.")
    count: Annotated[int, _reads(_count), WithJsonSchema({"type": "integer", "minimum": 2})]

    def __str__(self) -> str:
        return f"{{hash: {quoted(self.hash)}, count: {self.count}}}"


Time = Annotated[Duration, _reads(parse_duration)]
OptionalTime = Annotated[Duration | None, _reads(parse_duration, "none")]
OptionalLength = Annotated[Length | None, _reads(or_ids(parse_duration), "none")]
Limit = datetime | Ids
"""What a partition must be past in order to go: a time, or so many later ids."""


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ignored_types=(cached_property,))

    table: Annotated[Pattern, _reads(Pattern.parse)] = Field(
        description="A name as SQL reads it, or a pattern such as tenant_*.events."
    )
    width: Annotated[Length, _reads(or_ids(parse_interval))] = Field(
        alias="interval", description="The width of a new partition: a duration, or with key: id so many ids."
    )
    kept_for: Annotated[Length | None, _reads(or_ids(parse_duration), "forever")] = Field(
        alias="retain", description="Keep rows at least this long, or for so many later ids, or forever."
    )
    ahead: OptionalLength = Field(None, description="How far ahead partitions exist: 4 intervals, 4 days or more.")
    start: Annotated[datetime | None, _reads(parse_moment, "none")] = Field(
        None, description="Also create past partitions back to this date, within retain."
    )
    timezone: Annotated[ZoneInfo, _reads(parse_zone)] = Field(
        ZoneInfo("UTC"), description="Whose midnight bounds fall on. UTC by default."
    )
    key: Annotated[str | None, *_one_of(*ENCODINGS, unset="none")] = Field(
        None, description="How a column that is not a date or a timestamp holds time. Or id, for ranges of ids."
    )
    key_epoch: Annotated[datetime | None, _reads(parse_epoch, "none")] = Field(
        None, description="With key: snowflake, the time that the ids count from."
    )
    time_column: Annotated[str | None, _reads(parse_identifier, "none")] = Field(
        None, description="With key: id, the column that says how old a row is."
    )
    max_size: Annotated[Bytes | None, _reads(parse_size, "none")] = Field(
        None, description="Remove the oldest partitions early while the table is over this size."
    )
    min_retain: OptionalLength = Field(None, description="With max_size, keep rows at least this long all the same.")
    expire: Annotated[str, *_one_of("drop", "detach")] = Field(
        "drop", description="Drop expired partitions, or keep them as plain tables."
    )
    grace: OptionalTime = Field(None, description="Detach at expiry, and drop this much later.")
    archive: Annotated[str | None, _reads(_location, "none")] = Field(
        None, description="A folder or URL that gets a verified copy before the drop."
    )
    archive_format: Annotated[str | None, *_one_of("parquet", unset="copy")] = Field(
        None, description="copy, which psql reads, or parquet, which DuckDB, Spark and pandas read."
    )
    archive_retain: Annotated[Duration | None, _reads(parse_duration, "forever")] = Field(
        None, description="Remove an archive once its period's end is this old. forever by default."
    )
    before_expire: Annotated[Name | None, _reads(parse_function, "none")] = Field(
        None, description="A SQL function that is called once with each expired partition, as a regclass."
    )
    after_create: Annotated[Name | None, _reads(parse_function, "none")] = Field(
        None, description="A SQL function that is called once with each new partition, as a regclass."
    )
    max_age: OptionalTime = Field(None, description="No row may be older than this. The audit checks it.")
    create: Annotated[bool, _reads(_yes_or_no), WithJsonSchema({"type": "boolean"})] = Field(
        True, description="false: the application creates the partitions, and runs only expire them."
    )
    name: Annotated[NameTemplate | None, _reads(NameTemplate.parse, "none")] = Field(
        None, description="Of new partitions, such as {table}_{start:%Y%m%d}. Citus's names by default."
    )
    partition_schema: Annotated[str | None, _reads(parse_identifier, "none")] = Field(
        None, alias="schema", description="Of new partitions. The table's own by default."
    )
    template: Annotated[Name | None, _reads(parse_name, "none")] = Field(
        None, description="A table whose indexes and storage options new partitions also get."
    )
    subpartition: Subpartition | None = Field(None, description="Hash partitions under each new period.")
    columnar_after: OptionalTime = Field(None, description="Citus: compress partitions older than this.")
    move_after: OptionalTime = Field(None, description="Move partitions older than this, with their indexes.")
    move_to: Annotated[str | None, _reads(parse_identifier, "none")] = Field(
        None, description="The tablespace that move_after moves them to."
    )
    create_with: Annotated[str, *_one_of("auto", "attach")] = Field(
        "auto", description="auto uses Citus's create_time_partitions where it is installed and safe."
    )
    window: Annotated[Window | None, _reads(Window.parse, "always")] = Field(
        None, description="Daily hours, such as 01:00-05:00, outside which only creation runs."
    )
    lock_timeout: Time = Field(Duration(milliseconds=50), description="The longest wait for one lock: 50 ms.")
    retry_for: Time = Field(
        Duration(milliseconds=30_000), description="How long a run tries for one table's locks: 30 seconds."
    )
    max_pause: OptionalTime = Field(None, description="The longest that one step may hold others up: 100 ms.")
    late_rows: Annotated[str | None, *_one_of("expire", unset="report")] = Field(
        None, description="Rows past retention in the default partition: report them, or expire them too."
    )
    database: Annotated[str | None, _reads(str, "none")] = Field(
        None, repr=False, description="Where the table lives: a libpq URL or keyword string."
    )

    @property
    def by_ids(self) -> bool:
        return self.key == "id"

    @cached_property
    def hooks(self) -> dict[str, Name]:
        """The functions that it names, by their keys."""
        named = {"before_expire": self.before_expire, "after_create": self.after_create}
        return {key: name for key, name in named.items() if name}

    @cached_property
    def interval(self) -> Duration:
        assert isinstance(self.width, Duration), "a policy of ids has no periods"
        return self.width

    @cached_property
    def retain(self) -> Duration | None:
        """None unless rows expire by their age."""
        return self.kept_for if isinstance(self.kept_for, Duration) else None

    @cached_property
    def lead(self) -> Duration:
        """`ahead`, or its default."""
        if isinstance(self.ahead, Duration):
            return self.ahead
        return max(self.interval * 4, Duration(days=4), key=lambda length: length.typical)

    @cached_property
    def id_interval(self) -> int:
        assert isinstance(self.width, Ids), "a policy of time has no ranges of ids"
        return self.width.count

    @cached_property
    def id_lead(self) -> int:
        return self.ahead.count if isinstance(self.ahead, Ids) else 4 * self.id_interval

    @cached_property
    def pause(self) -> float:
        """`max_pause` in seconds. By default it leaves room for a `lock_timeout` that was raised."""
        return self.max_pause.seconds if self.max_pause else max(USUAL_PAUSE, 2 * self.lock_timeout.seconds)

    @cached_property
    def lock_wait(self) -> float:
        """`lock_timeout` in seconds. Others queue behind a waiting step, so this is at most half of the pause."""
        return min(self.lock_timeout.seconds, self.pause / 2)

    @cached_property
    def settings(self) -> dict[str, str]:
        """The policy in force, as it is shown and recorded. It leaves out `database`, which may be secret."""
        values = {key: getattr(self, field) for key, field in KEYS.items() if key not in ("table", "database")}
        values |= {"retain": self.kept_for or "forever", "create": None if self.create else "false"}
        values["ahead"] = Ids(self.id_lead) if self.by_ids else self.lead
        values["move_to"] = self.move_to and quoted(self.move_to)
        values["time_column"] = self.time_column and quoted(self.time_column)
        values["schema"] = self.partition_schema and quoted(self.partition_schema)
        return {key: str(value) for key, value in values.items() if value is not None}

    @cached_property
    def recorded(self) -> str:
        return json.dumps(self.settings, ensure_ascii=False)

    def cutoff(self, now: datetime) -> datetime | None:
        """A partition has expired when its upper bound is at or before this."""
        return self.retain.before(now, self.timezone) if self.retain else None

    def limit(self, now: datetime) -> Limit | None:
        """As `cutoff`, for ids too."""
        return limit_of(self.kept_for, now, self.timezone)

    def floor(self, now: datetime) -> Limit | None:
        """Nothing that is short of this is removed, whatever the table's size."""
        return limit_of(self.min_retain or self.kept_for, now, self.timezone)


def limit_of(length: Length | None, now: datetime, zone: tzinfo) -> Limit | None:
    return length.before(now, zone) if isinstance(length, Duration) else length


KEYS = {field.alias or name: name for name, field in Policy.model_fields.items()}
"""Each key of the file, and its attribute."""


def difference(before: dict[str, str], after: dict[str, str]) -> str:
    """Between two policies' settings."""
    keys = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    return "; ".join(f"{key}: {before.get(key, 'none')} -> {after.get(key, 'none')}" for key in keys)


def json_schema() -> dict[str, Any]:
    policy = Policy.model_json_schema()
    definitions = policy.pop("$defs")
    for described in policy["properties"].values():
        described.pop("default", None)
    policy["properties"]["subpartition"]["anyOf"].append({"const": "none"})
    shared = {key: value for key, value in policy["properties"].items() if key != "table"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "lifecycle policy file",
        "type": "object",
        "required": ["policies"],
        "additionalProperties": False,
        "patternProperties": {"^x-": {"description": "Ignored: a place for YAML anchors."}},
        "properties": {
            "schedule": {"type": "string", "description": "Cron, or a duration. Hourly by default."},
            "notify": {
                "type": ["string", "array"],
                "items": {"type": "string"},
                "description": "Apprise URLs told when a table starts or stops needing attention.",
            },
            "defaults": {"type": "object", "properties": shared, "additionalProperties": False},
            "policies": {"type": "array", "items": policy | {"required": ["table"]}},
        },
        "$defs": definitions,
    }
