"""Policies from a postgresql-partition-manager file. None removes anything sooner than that would."""

import re
from pathlib import Path

from scheduler.importers.draft import Draft, Entry
from scheduler.policy.document import Mapping, Problem, parse_document, read_bytes, refuse
from scheduler.policy.durations import parse_interval
from scheduler.policy.names import Name

_INTERVALS = ("daily", "weekly", "monthly", "quarterly", "yearly")
_KEYS = ("schema", "table", "partitionkey", "interval", "retention", "preprovisioned", "cleanuppolicy")
_INSTEAD = {
    "connection-url": "pass it with --dsn or LIFECYCLE_DSN",
    "lock-timeout": "lock_timeout is 50 ms, and locks are retried",
    "statement-timeout": "each step has a limit of its own",
    "log-format": "logs are JSON unless they go to a terminal",
}


def draft(path: Path) -> Draft:
    document, problems = parse_document(read_bytes(path), path)
    partitions = document.get("partitions") if isinstance(document, Mapping) else None
    if not isinstance(partitions, Mapping):
        raise refuse(
            path, [Problem(1, 'has no "partitions:" mapping, so it is not a postgresql-partition-manager file.')]
        )
    result = Draft(f"the postgresql-partition-manager file {path.name}")
    for name, settings in partitions.items():
        try:
            entry = _entry(settings if isinstance(settings, Mapping) else Mapping(0))
            if any(other.table == entry.table for other in result.entries):
                raise ValueError(f"{entry.table} is listed twice.")
            result.entries.append(entry)
        except ValueError as problem:
            problems.append(Problem(partitions.line_of(name), f"{name}: {problem}"))
    if problems:
        raise refuse(path, problems)
    result.left_out = [
        f"{key}: {_INSTEAD.get(key, 'it has no counterpart')}." for key in document if key != "partitions"
    ]
    return result


def _entry(written: Mapping) -> Entry:
    settings = {key.lower(): str(value or "").strip() for key, value in written.items()}
    if lacking := [key for key in ("schema", "table", "interval", "retention") if not settings.get(key)]:
        raise ValueError(f"lacks {', '.join(lacking)}.")
    if settings["interval"].lower() not in _INTERVALS:
        raise ValueError(f"interval must be one of: {', '.join(_INTERVALS)}.")
    counts = {key: settings.get(key) or "4" for key in ("retention", "preprovisioned")}
    if not all(re.fullmatch(r"[1-9][0-9]{0,3}", count) for count in counts.values()):
        raise ValueError("retention and preProvisioned must be whole numbers from 1 to 9999.")
    interval = parse_interval(settings["interval"])
    entry = Entry(Name(settings["schema"], settings["table"]))
    entry.values = {
        "interval": str(interval),
        "ahead": str(interval * int(counts["preprovisioned"])),
        "retain": str(interval * int(counts["retention"])),
        "expire": "drop" if settings.get("cleanuppolicy", "").lower() == "drop" else "detach",
        "timezone": "UTC",
    }
    entry.remarks = {
        "retain": "whole periods before the current one",
        "timezone": "change it if the old tool ran in another",
    }
    entry.notes = [f"Not carried over: {key}." for key in written if key.lower() not in _KEYS]
    if key := settings.get("partitionkey"):
        entry.notes.append(f"partitionKey ({key}) is read from the catalog.")
    return entry
