"""From a policy file and a caller's arguments to the databases and tables that are meant."""

import re
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime, tzinfo
from os import PathLike
from pathlib import Path
from typing import Self

from scheduler import text
from scheduler.db.address import describe, parse_dsn
from scheduler.engine import targets
from scheduler.engine.matching import rank
from scheduler.engine.targets import Target
from scheduler.errors import UsageError
from scheduler.policy import file
from scheduler.policy.fields import Policy
from scheduler.policy.file import PolicyFile
from scheduler.policy.names import Name, Pattern, parse_identifier
from scheduler.policy.schedule import Schedule
from scheduler.policy.times import in_zone

LONGEST_REASON = 2000


class Selection:
    def __init__(self, policies: PolicyFile | None = None, dsn: str | None = None):
        """With no policies, only the history, holds, pauses and drafts can be used. `dsn` wins over the file."""
        self.policies = policies or PolicyFile((), Schedule.parse("@hourly"))
        self._targets = targets.targets_of(self.policies, dsn)

    @classmethod
    def from_file(cls, path: str | PathLike[str], dsn: str | None = None) -> Self:
        return cls(file.load(Path(path)), dsn)

    def by_database(self) -> dict[str, Self]:
        """One for each connection string, which is its key."""
        parts = {target.dsn: copy(self) for target in self._targets}
        for target in self._targets:
            parts[target.dsn]._targets = [target]
        return parts

    def in_database(self, database: str) -> Self:
        """For one of the file's databases, given by its name or as `databases` shows it."""
        narrowed = copy(self)
        narrowed._targets = [t for t in self._targets if database in (describe(t.dsn), parse_dsn(t.dsn).get("dbname"))]
        if len({describe(target.dsn) for target in narrowed._targets}) != 1:
            raise UsageError(f"--database: must be one of: {', '.join(self.databases)}.")
        return narrowed

    @property
    def databases(self) -> list[str]:
        """Their addresses, with no user or password."""
        return [describe(target.dsn) for target in self._targets]

    def with_policy(self, tables: Sequence[str]) -> list[str]:
        """Those of `tables` that a policy is for."""
        chosen = [targets.resolve(written, self.policies.policies) for written in tables]
        found = self._policies_of(chosen)
        return [written for written, pattern in zip(tables, chosen, strict=True) if found[pattern]]

    def zones_of(self, table: str) -> list[tzinfo]:
        """The zone of the table's policy, or UTC. A pattern may have several."""
        pattern, wanted = self._some(table)
        policies = [policy for target, policy in self._policies_of([pattern])[pattern] if target in wanted]
        if pattern.exact and not any(policy.table.exact and policy.table == pattern for policy in policies):
            # A pattern never matches a partition, so the policy of a table above may be the one.
            above = targets.through_ancestors(wanted, [pattern]).get(pattern, []) if policies else []
            policies = [policy for _, policy in above] or policies
        if pattern.exact and policies:
            return [max(policies, key=rank).timezone]
        return list(dict.fromkeys(policy.timezone for policy in policies)) or [UTC]

    def _policies_of(self, chosen: Sequence[Pattern], ask: bool = True) -> dict[Pattern, list[tuple[Target, Policy]]]:
        """With `ask`, the databases are asked about the tables that no policy names."""
        pairs = [(target, policy) for target in self._targets for policy in target.policies]
        found = {one: [pair for pair in pairs if targets.overlap(one, pair[1].table)] for one in chosen}
        if ask and pairs and (unnamed := [one for one in chosen if not found[one]]):
            found |= targets.through_ancestors(self._targets, unnamed)
        return found

    def _choose(self, tables: Sequence[str], need_policies: bool = True) -> tuple[list[Pattern], list[Target]]:
        chosen = [targets.resolve(written, self.policies.policies) for written in tables]
        found = self._policies_of(chosen, ask=need_policies or len(self._targets) > 1)
        for pattern in chosen if need_policies else ():
            if not found[pattern]:
                raise UsageError(f"{pattern}: has no policy in {self.policies.path}. See: lifecycle validate")
        dsns = {target.dsn for pairs in found.values() for target, _ in pairs}
        return chosen, [target for target in self._targets if target.dsn in dsns] or self._targets

    def _some(self, table: str, need_policies: bool = False) -> tuple[Pattern, list[Target]]:
        """A pattern reaches every database. A name must be in one."""
        (pattern,), wanted = self._choose([table], need_policies)
        if pattern.exact and len(wanted) == 1 and not need_policies:
            # A tenant may have a policy of its own in one database, and that of its root in another.
            others = (target for target in self._targets if describe(target.dsn) != describe(wanted[0].dsn))
            wanted = [*wanted, *(target for target in others if targets.may_have(target, pattern.name))]
        if pattern.exact and len(wanted) > 1:
            listed = ", ".join(describe(target.dsn) for target in wanted)
            raise UsageError(f"{pattern} could be in several databases. Choose with --database: {listed}")
        return pattern, wanted if pattern.exact else self._targets

    def _one(self, table: str, need_policies: bool = True) -> tuple[Target, Name]:
        pattern, wanted = self._some(table, need_policies)
        if not pattern.exact:
            raise UsageError(f"{pattern} is a pattern. Name one table.")
        return wanted[0], pattern.name


def utc(moment: datetime | None) -> datetime | None:
    if moment and not 1900 <= moment.year <= 3000:
        raise UsageError(f"{moment:%Y-%m-%d} is not between the years 1900 and 3000.")
    return moment and in_zone(moment, UTC)


def storable(label: str, written: str) -> str:
    """PostgreSQL's text has no NUL, and no stand-in for a byte that was not UTF-8."""
    if re.search("[\0\ud800-\udfff]", written):
        raise UsageError(f"{label}: has a character that cannot be stored. Write it as UTF-8, without NUL.")
    return written


def without_credentials(label: str, location: str) -> str:
    if re.search(r"://[^/]*:[^/]*@|://.*\?", location):
        raise UsageError(f"{label}: must not hold credentials, since it is shown. Pass them in the environment.")
    return storable(label, location)


def new_table(label: str, written: str, schema: str) -> Name:
    """It is in `schema`, unless it names one."""
    try:
        pattern = Pattern.parse(storable(label, written))
    except ValueError as problem:
        raise UsageError(f"{label}: {problem}") from None
    if not pattern.exact:
        raise UsageError(f"{label}: {pattern} is a pattern. Name one table.")
    with suppress(ValueError):
        return Name(schema, parse_identifier(written))
    return pattern.name


def checked_reason(reason: str) -> str:
    """It is recorded for good, so a password in it is hidden first."""
    if not reason.strip() or len(reason) > LONGEST_REASON:
        raise UsageError(f"--reason must say why, in at most {LONGEST_REASON:,} characters.")
    return text.scrub(storable("--reason", reason))
