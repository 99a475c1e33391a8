"""Loads the policy file, or refuses it whole with every problem and its line."""

import os
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from scheduler import text
from scheduler.errors import UsageError
from scheduler.policy.checks import contradictions
from scheduler.policy.document import Mapping, Problem, parse_document, read_bytes, refuse
from scheduler.policy.durations import Duration, NoUnit
from scheduler.policy.fields import KEYS, Policy, Subpartition
from scheduler.policy.names import Pattern
from scheduler.policy.schedule import Schedule
from scheduler.policy.times import parse_zone

_TOP_KEYS = ("schedule", "notify", "defaults", "policies")
_OTHER_WORDS = {"retention": "retain", "keep": "retain", "premake": "ahead", "dsn": "database", "tz": "timezone"}
_SECRET = ("database", "archive")
_COUNTED = ("interval", "ahead", "retain", "min_retain")
_TYPO = 0.8
"""A word that is less like a key than this means something else, and the hint would do harm."""
_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{(\w+)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class PolicyFile:
    policies: tuple[Policy, ...]
    schedule: Schedule
    notify: tuple[str, ...] = ()
    path: str = "the policy file"
    unset: tuple[str, ...] = ()
    """Variables that were left as they are written, which only a check of the file allows."""

    def by_database(self, dsn: str | None) -> dict[str, list[Policy]]:
        """The policies for each connection string. The empty one leaves it to libpq's own settings."""
        groups: dict[str, list[Policy]] = {}
        for policy in self.policies:
            groups.setdefault(policy.database or "", []).append(policy)
        if not dsn:
            return groups or {"": []}
        if len(groups) > 1:
            raise UsageError(
                "--dsn (or LIFECYCLE_DSN) cannot be used, because the policy file names several databases. "
                "To choose one of them, use --database."
            )
        return {dsn: list(self.policies)}


def load(path: Path, serving: bool = False, allow_unset: bool = False) -> PolicyFile:
    return parse(read_bytes(path), path, serving, allow_unset)


def parse(content: bytes, path: Path, serving: bool = False, allow_unset: bool = False) -> PolicyFile:
    """With `serving`, the default schedule too must be quick enough for every policy."""
    document, problems = parse_document(content, path)
    if not isinstance(document, Mapping):
        raise refuse(path, [Problem(1, 'the file needs a "policies:" list. See: lifecycle init --help')])
    loader = _Loader(path, problems, allow_unset)
    found = loader.file(document, serving)
    if problems:
        raise refuse(path, problems)
    return found


def _unknown(key: str, known: list[str]) -> str:
    word = key.strip().lower()
    near = [_OTHER_WORDS[word]] if _OTHER_WORDS.get(word) in known else get_close_matches(word, known, 1, _TYPO)
    if key in _TOP_KEYS and key not in known:
        return f"{key}: belongs at the top of the file, without indentation."
    if key in KEYS:
        return f"{key}: belongs in a policy" + ("." if key == "table" else ", or under defaults.")
    return f"{key[:60]}: unknown key. " + (f'Did you mean "{near[0]}"?' if near else f"Use: {', '.join(known)}.")


def _is_for_ids(values: dict[str, Any]) -> bool:
    return str(values.get("key")).strip().lower() == "id"


@dataclass
class _Loader:
    path: Path
    problems: list[Problem]
    allow_unset: bool
    unset: list[str] = field(default_factory=list)

    def note(self, mapping: Mapping, key: str, message: str) -> None:
        self.problems.append(Problem(mapping.line_of(key), f"{key}: {message}"))

    def file(self, document: Mapping, serving: bool) -> PolicyFile:
        for key in document:
            if key not in _TOP_KEYS and not key.startswith("x-"):
                self.problems.append(Problem(document.line_of(key), _unknown(key, list(_TOP_KEYS))))
        defaults = document.get("defaults") or Mapping(1)
        if not isinstance(defaults, Mapping):
            self.note(document, "defaults", "must be a mapping of policy keys.")
            defaults = Mapping(1)
        if "table" in defaults:
            self.note(defaults, "table", "belongs in a policy, not under defaults.")
        self.validated(defaults, complete=False)
        entries = document.get("policies")
        if not isinstance(entries, list) or not all(isinstance(entry, Mapping) for entry in entries):
            self.note(document, "policies", 'must be a list, each entry starting with "- table: NAME".')
            entries = []
        schedule = self.schedule(document, defaults)
        unread = self.is_unread(self.expand(document.get("schedule"), document, "schedule"))
        checked = (serving or "schedule" in document) and not unread
        policies = self.policies(entries, defaults, schedule if checked else None)
        notify, path = self.notify(document), os.path.abspath(self.path)
        return PolicyFile(policies, schedule, notify, path, tuple(dict.fromkeys(self.unset)))

    def expand(self, value: Any, mapping: Mapping, key: str) -> Any:
        def substitute(found: re.Match[str]) -> str:
            if not found[1]:
                return "$"
            if "${" in (found[2] or ""):
                self.note(mapping, key, "a variable cannot be used inside a fallback. Write the value there.")
            if (known := os.environ.get(found[1]) or found[2]) is None:
                self.unset.append(found[1])
                if not self.allow_unset:
                    hint = " To check the rest without it: lifecycle validate --allow-unset"
                    self.note(mapping, key, f"the environment variable {found[1]} is not set, or is empty.{hint}")
                return found[0]
            return known

        if isinstance(value, Mapping):
            return {name: self.expand(item, value, name) for name, item in value.items()}
        return _VARIABLE.sub(substitute, value) if isinstance(value, str) else value

    def is_unread(self, expanded: object) -> bool:
        """Whether it names a variable that is not set, which is reported already. Any other `${` is only text."""
        return any(found[1] in self.unset for found in _VARIABLE.finditer(str(expanded)))

    def schedule(self, document: Mapping, defaults: Mapping) -> Schedule:
        schedule = Schedule.parse("@hourly")
        try:
            written = self.expand(document.get("schedule", "@hourly"), document, "schedule")
            if not isinstance(written, str):
                raise ValueError('must be cron such as "17 * * * *", or a duration such as "15 minutes".')
            if not self.is_unread(written):
                schedule = Schedule.parse(written)
        except ValueError as problem:
            self.note(document, "schedule", str(problem))
        try:
            zone = self.expand(defaults.get("timezone", "UTC"), defaults, "timezone")
            return replace(schedule, zone=parse_zone(str(zone)))
        except ValueError:
            return schedule  # Reported with the other defaults.

    def notify(self, document: Mapping) -> tuple[str, ...]:
        written = document.get("notify") or []
        urls = [self.expand(url, document, "notify") for url in (written if isinstance(written, list) else [written])]
        if not all(isinstance(url, str) and ("://" in url or self.is_unread(url) or not url) for url in urls):
            self.note(document, "notify", "must be a URL or a list of URLs, such as json://localhost:8080.")
            return ()
        return tuple(filter(None, urls))

    def validated(self, entry: Mapping, complete: bool = True) -> Policy | None:
        values = self.expand(entry, entry, "")
        if self.allow_unset:  # An optional key that cannot be read is left out, so that the others are checked.
            unread = (key for key, value in values.items() if self.is_unread(value) and key not in _SECRET)
            optional = {key for key in unread if key in KEYS and not Policy.model_fields[KEYS[key]].is_required()}
            values = {key: value for key, value in values.items() if key not in optional}
        if str(values.get("subpartition")).lower() == "none":
            values.pop("subpartition", None)
        try:
            return Policy.model_validate(values)
        except ValidationError as invalid:
            for error in invalid.errors(include_url=False):
                key, *inner = map(str, error["loc"])
                place, last = (entry[key], inner[0]) if inner else (entry, key)
                if error["type"] == "extra_forbidden":
                    known = list(Subpartition.model_fields if inner else KEYS)
                    self.problems.append(Problem(place.line_of(last), _unknown(last, known)))
                elif error["type"] == "missing":
                    if complete or inner:
                        self.note(place, last, "is required" + ' (a duration, or "forever")' * (key == "retain") + ".")
                elif error["type"] != "value_error":
                    self.note(entry, key, "must look like {hash: device_id, count: 8}.")
                elif isinstance(error["ctx"]["error"], NoUnit) and _is_for_ids(values) and key in _COUNTED:
                    self.note(place, last, f'"{error["input"]}" has no unit. Write "{error["input"]} ids".')
                elif not self.is_unread(error["input"]):
                    self.note(place, last, str(error["ctx"]["error"]))
            return None

    def policies(self, entries: list[Mapping], defaults: Mapping, schedule: Schedule | None) -> tuple[Policy, ...]:
        now = datetime.now(UTC)
        policies = []
        seen: dict[tuple[str, Pattern, bool], int] = {}
        for written in entries:
            entry = Mapping(written.line)
            entry.inherit(written)
            entry.inherit(defaults)
            self.claim(entry, seen)
            if not (policy := self.validated(entry)):
                continue
            for key, message in contradictions(policy, now):
                self.note(entry, key, message)
            unread = self.is_unread(self.expand(entry.get("ahead"), entry, "ahead"))
            by_clock = policy.create and isinstance(policy.width, Duration) and not unread
            if schedule and by_clock and schedule.longest_gap > policy.lead.typical:
                gap = text.span(schedule.longest_gap)
                message = f"{policy.lead} is less than the {gap} between scheduled runs, so inserts would fail."
                self.note(entry, "ahead", f"{message} Raise ahead, or run more often.")
            if policy.archive and "://" not in policy.archive and not self.is_unread(policy.archive):
                if (expanded := os.path.expanduser(policy.archive)).startswith("~"):
                    self.note(entry, "archive", "starts with a home folder that is not known here. Write it in full.")
                folder = self.path.absolute().parent / expanded
                policy = Policy.model_construct(**{**dict(policy), "archive": os.path.normpath(folder)})
            policies.append(policy)
        return tuple(policies)

    def claim(self, entry: Mapping, seen: dict[tuple[str, Pattern, bool], int]) -> None:
        try:
            table = Pattern.parse(str(self.expand(entry["table"], entry, "table")))
        except (KeyError, ValueError):
            return  # Reported with the policy's other problems.
        database = str(self.expand(entry.get("database", "none"), entry, "database")).strip()
        key = ("" if database.lower() == "none" else database, table, _is_for_ids(entry))
        if key in seen:
            self.note(entry, "table", f"{table} already has a policy, on line {seen[key]}. Keep one.")
        seen.setdefault(key, entry.line_of("table"))
