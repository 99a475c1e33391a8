"""A plan as a JSON document, and whether one that was saved is still today's.

A saved plan is untrusted input. Nothing in it is ever run: it is only compared with a plan made anew.
"""

import json
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from scheduler import __version__
from scheduler.ddl.quoting import stamp
from scheduler.errors import UsageError
from scheduler.model.results import Plan, PlannedTable
from scheduler.model.step import Step, Wait
from scheduler.policy.names import Name

LARGEST = 256 << 20
MOST_VALUES = 10_000_000
_DRIFTING = frozenset(
    {"reason", "database", "due", "size", "counts", "moves", "needs", "waits", "written_by", "table_bytes"}
    | {"ids_used", "gauge"}
)
"""These follow the clock, the rows or the address. None is part of what a step does."""


class SavedTable(BaseModel):
    table: str
    database_identity: str
    policy: dict[str, str]
    fingerprints: list[Any]
    steps: list[dict[str, Any]]


class SavedPlan(BaseModel):
    format: Literal[1]
    tables: list[SavedTable]


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return stamp(value)
    if isinstance(value, str | Name):
        return str(value)
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _step(step: Step) -> dict[str, Any]:
    """What a reviewer reads comes first."""
    first = {"action": step.action, "label": step.label, "reason": step.reason, "sql": step.sql}
    document: dict[str, Any] = _plain(first | step._asdict())
    return document


def _table(table: PlannedTable) -> dict[str, Any]:
    return {
        "table": table.table,
        "database": table.database,
        "database_identity": table.database_identity,
        "at": stamp(table.at),
        "policy": table.policy,
        "findings": [finding.described() for finding in table.findings],
        "steps": [_step(step) for step in table.steps],
        "fingerprints": _plain(table.fingerprints),
    }


def document(plan: Plan) -> dict[str, Any]:
    return {"format": 1, "written_by": f"lifecycle {__version__}", "tables": [_table(table) for table in plan.tables]}


def write(plan: Plan, path: Path) -> None:
    try:
        path.write_text(json.dumps(document(plan), indent=1, ensure_ascii=False) + "\n", "utf-8")
    except OSError as problem:
        raise UsageError(f"{path}: {problem.strerror}.") from None


def read(source: Plan | Path) -> SavedPlan:
    if isinstance(source, Plan):
        return SavedPlan.model_validate(document(source))
    try:
        with source.open("rb") as file:
            content = file.read(LARGEST + 1)
        if len(content) > LARGEST or sum(map(content.count, b",[{")) > MOST_VALUES:
            limits = f"{LARGEST >> 20} MB or {MOST_VALUES:,} values"
            raise UsageError(f"{source}: has over {limits}. Save a plan of fewer tables.")
        saved = SavedPlan.model_validate(json.loads(content, object_pairs_hook=_each_key_once))
    except OSError as problem:
        raise UsageError(f"{source}: {problem.strerror}.") from None
    except (ValidationError, ValueError, RecursionError):
        raise UsageError(f"{source}: is not a plan of format 1. Make one with: lifecycle plan --out FILE") from None
    # A reviewer would read one of them, and the other would run.
    if any(count > 1 for count in Counter((table.database_identity, table.table) for table in saved.tables).values()):
        raise UsageError(f"{source}: has a table twice. Make a new plan with: lifecycle plan --out FILE")
    return saved


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


def _same(saved: Any, today: Any) -> bool:
    """It goes no deeper than today's plan does, however the saved one is nested."""
    if isinstance(today, dict):
        keys = today.keys() - _DRIFTING
        comparable = isinstance(saved, dict) and saved.keys() - _DRIFTING == keys
        return comparable and all(_same(saved[key], today[key]) for key in keys)
    if isinstance(today, list):
        return isinstance(saved, list) and len(saved) == len(today) and all(map(_same, saved, today))
    return bool(saved == today)


def difference(saved: SavedTable, today: PlannedTable) -> str | None:
    """How today's plan differs. Optional steps come and go with statistics, so one may be in only one of the two."""
    if saved.policy != today.policy:
        return "its policy has changed"
    theirs = [step for step in saved.steps if step.get("optional") is not True]
    ours = [step for step in today.steps if not step.optional]
    for place in range(max(len(theirs), len(ours))):
        if place >= len(ours):
            return "it has a step that is no longer due"
        if place >= len(theirs) or not _same(theirs[place], _step(ours[place])):
            return f"today's plan differs from it at the step {ours[place].action} {ours[place].label}"
        if (waits := ours[place].waits) not in (None, Wait.LOCK) and theirs[place].get("waits") in (None, Wait.LOCK):
            return f"the step {ours[place].action} {ours[place].label} now waits for {waits}"
    for step in (step for step in today.steps if step.optional):
        if any(other.get("sql") != step.sql for other in _namesakes(saved, step)):
            return f"today's plan differs from it at the step {step.action}"
    if ours and not _same(saved.fingerprints, _plain(today.fingerprints)):
        return "the table has been altered"
    return None


def _namesakes(saved: SavedTable, step: Step) -> list[dict[str, Any]]:
    return [other for other in saved.steps if (other.get("action"), other.get("label")) == (step.action, step.label)]


def names(saved: SavedTable, step: Step) -> bool:
    return bool(_namesakes(saved, step))
