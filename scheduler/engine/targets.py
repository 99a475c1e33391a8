"""From a policy file and the names that a caller gives to the databases and tables to work on."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from threading import Event
from typing import TypeVar

from scheduler.db import catalog
from scheduler.db.address import parse_dsn
from scheduler.db.connection import Database
from scheduler.engine.matching import Match, claim_on, policy_above, policy_for
from scheduler.errors import LifecycleError, UsageError
from scheduler.model.observation import Server
from scheduler.policy.fields import Policy
from scheduler.policy.file import PolicyFile
from scheduler.policy.names import Name, Pattern

T = TypeVar("T")


class Claim(Enum):
    """Whether a table is this target's to manage."""

    OURS = auto()
    THEIRS = auto()
    IN_DOUBT = auto()


@dataclass(frozen=True)
class Target:
    """One connection string, with its policies."""

    dsn: str = field(repr=False)
    policies: Sequence[Policy]
    others: dict[str, list[Policy]] = field(default_factory=dict, repr=False)
    """The file's other connection strings. Any may be another spelling of this database."""
    policy_file: str = ""
    _different: set[str] = field(default_factory=set, repr=False)
    """Those of them that are known to lead to another cluster or database."""

    def coverage(self, server: Server, own: bool = True) -> Callable[[Name], bool]:
        """Whether a table has a policy: one of its `own`, or under another string that may lead here too."""
        leads_here = cache(lambda dsn: self._compare(server, dsn) is not Claim.OURS)

        def has_policy(name: Name) -> bool:
            others = (dsn for dsn, policies in self.others.items() if policy_for(policies, name))
            return bool(own and policy_for(self.policies, name)) or any(map(leads_here, others))

        return has_policy

    def claims(self, server: Server, matches: Sequence[Match]) -> list[Claim]:
        """Another string is tried only if it has a policy that would win a table here."""
        answers: dict[str, Claim] = {}
        found = []
        for one in matches:
            rivals = [dsn for dsn, policies in self.others.items() if any(_wins(p, one) for p in policies)]
            for dsn in rivals:
                answers[dsn] = answers.get(dsn) or self._compare(server, dsn)
            claims = {answers[dsn] for dsn in rivals}
            found.append(next((claim for claim in (Claim.THEIRS, Claim.IN_DOUBT) if claim in claims), Claim.OURS))
        return found

    def _compare(self, server: Server, dsn: str) -> Claim:
        if dsn in self._different:
            return Claim.OURS
        try:
            with Database(dsn) as db:
                other = catalog.server(db)
        except LifecycleError:
            return Claim.IN_DOUBT if parse_dsn(dsn).get("dbname") == server.database else Claim.OURS
        if other.identity != server.identity:
            self._different.add(dsn)
        return Claim.THEIRS if other.place == server.place else Claim.OURS


def _wins(policy: Policy, found: Match) -> bool:
    if not found.table or not (claim := claim_on(policy, found.table)):
        return False
    return claim > (claim_on(found.policy, found.table) or ())


def targets_of(file: PolicyFile, dsn: str | None) -> list[Target]:
    groups = file.by_database(dsn)
    for known in groups:
        parse_dsn(known)
    return [Target(own, groups[own], {key: groups[key] for key in groups if key != own}, file.path) for own in groups]


def overlap(chosen: Pattern, covered: Pattern) -> bool:
    if chosen.exact or covered.exact:
        return covered.matches(chosen.name) or chosen.matches(covered.name)
    return True


def through_ancestors(
    targets: Sequence[Target], chosen: Sequence[Pattern]
) -> dict[Pattern, list[tuple[Target, Policy]]]:
    """The policies of the tables above those that `chosen` names. Only a database knows what is above what."""

    def work(db: Database, target: Target) -> list[tuple[Pattern, Target, Policy]]:
        tables = {name: t for name, t in catalog.tables(db, catalog.server(db), []).items() if t.ancestors}
        named = ((one, t) for one in chosen for t in ([tables.get(one.name)] if one.exact else tables.values()))
        policies = ((one, policy_above(target.policies, t)) for one, t in named if t and one.matches(t.name))
        return [(one, target, policy) for one, policy in policies if policy]

    found: dict[Pattern, list[tuple[Target, Policy]]] = {}
    for pattern, target, policy in (entry for some in in_each(targets, work)[0] for entry in some):
        found.setdefault(pattern, []).append((target, policy))
    return found


def may_have(target: Target, name: Name) -> bool:
    """Whether one of its policies is for the table, or that cannot be told because the database does not answer."""
    try:
        return bool(through_ancestors([target], [Pattern(name)]))
    except LifecycleError:
        return True


def resolve(written: str, policies: Sequence[Policy]) -> Pattern:
    """A name without a schema is in `public`, unless the only policy for such a name says otherwise."""
    try:
        pattern = Pattern.parse(written)
    except ValueError as problem:
        raise UsageError(f"TABLE: {problem}") from None
    bare = pattern.exact and "." not in written.replace(pattern.name.name, "")
    if bare and not any(policy.table.matches(pattern.name) for policy in policies):
        alike = {p.table for p in policies if p.table.exact and p.table.name.name == pattern.name.name}
        if len(alike) == 1:
            return alike.pop()
    return pattern


def in_each(
    targets: Sequence[Target], work: Callable[[Database, Target], T], stop: Event | None = None
) -> tuple[list[T], tuple[LifecycleError, ...]]:
    """Works on the databases side by side, so that one that is down holds up no other.

    The error of an only database is raised. Those of several are returned.
    """

    def attempt(target: Target) -> T | LifecycleError:
        try:
            with Database(target.dsn, stop) as db:
                return work(db, target)
        except LifecycleError as error:
            if len(targets) == 1:
                raise
            return error

    if len(targets) == 1:
        found = [attempt(targets[0])]
    else:
        with ThreadPoolExecutor(16) as pool:
            found = list(pool.map(attempt, targets))
    errors = tuple(one for one in found if isinstance(one, LifecycleError))
    return [one for one in found if not isinstance(one, LifecycleError)], errors
