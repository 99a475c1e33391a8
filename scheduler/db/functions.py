"""Finds out whether the functions that policies name can be called."""

from collections.abc import Sequence
from typing import Any

from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal, query
from scheduler.policy.names import Name, quoted
from scheduler.situation import Situation


def check(db: Database, situations: Sequence[Situation]) -> None:
    """One query for all tables, and none where no policy names a function."""
    if not (names := list(dict.fromkeys(name for one in situations for name in one.policy.hooks.values()))):
        return
    lists = {"schemas": literal([name.schema for name in names]), "names": literal([name.name for name in names])}
    lists["roles"] = literal(sorted({one.table.maintainer for one in situations}))
    found: dict[Name, list[dict[str, Any]]] = {}
    for row in db.look_up(query(__package__, "functions", **lists), named=True):
        found.setdefault(Name(row["schema"], row["name"]), []).append(row)
    for situation in situations:
        problems = {key: _problem(situation, name, found.get(name, [])) for key, name in situation.policy.hooks.items()}
        situation.observed.hook_problems = {key: problem for key, problem in problems.items() if problem}


def _problem(situation: Situation, name: Name, namesakes: list[dict[str, Any]]) -> str | None:
    fitting = next((row for row in namesakes if row["takes_regclass"]), None)
    if not namesakes:
        return f"the function {name}(regclass) does not exist. Create it, or correct the policy"
    if not fitting:
        return f"{name} takes ({namesakes[0]['arguments']}). Make it take one regclass"
    if not fitting["is_function"]:
        return f"{name}(regclass) is a procedure, an aggregate or a trigger function. Make it a plain function"
    if (role := situation.table.maintainer) not in fitting["allowed"]:
        return f"{quoted(role)} may not call {name}. Grant it EXECUTE, and USAGE on the schema"
    return None
