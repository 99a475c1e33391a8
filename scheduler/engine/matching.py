"""Which policy each table falls under."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from scheduler.model.finding import Finding, FindingKind
from scheduler.model.tree import Kind, Table
from scheduler.policy.amounts import Ids, Length
from scheduler.policy.durations import Duration
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, Pattern
from scheduler.schemes import layout


@dataclass(frozen=True)
class Match:
    name: Name | str
    policy: Policy
    table: Table | None
    finding: Finding | None = None
    root: Name | None = None
    """The table above it that the policy names, if it does not name this one."""
    is_above: bool = False
    """The policy is for the tables below this one."""


def rank(policy: Policy) -> tuple[object, ...]:
    """An exact name wins over a pattern. After that, the policy that keeps rows longest wins."""
    least, most = (_length(length) for length in (policy.min_retain or policy.kept_for, policy.kept_for))
    size = policy.max_size.count if policy.max_size else inf
    return (
        policy.table.exact,
        least,
        most,
        size,
        policy.expire == "detach",
        bool(policy.archive),
        _length(policy.grace, 0),
    )


def _length(length: Length | None, unset: float = inf) -> float:
    return length.count if isinstance(length, Ids) else length.seconds if length else unset


def claim_on(policy: Policy, table: Table) -> tuple[object, ...] | None:
    """As `rank`, but the policy for the nearest table wins. None if it is not for this one, or one above."""
    line = [table.name, *(ancestor.name for ancestor in table.ancestors)]
    for distance, name in enumerate(line):
        if policy.table.matches(name) and (policy.table.exact or name == line[-1]):
            return -distance, *rank(policy)
    return None


def is_root(table: Table) -> bool:
    """Only these are matched by a pattern."""
    return table.kind is Kind.PARTITIONED and not table.ancestors


def match(policies: Sequence[Policy], tables: Mapping[Name, Table]) -> Iterator[Match]:
    exact = {policy.table.name for policy in policies if policy.table.exact}
    roots = [table for table in tables.values() if is_root(table)]
    by_name = {name.name.lower(): name for name in tables}
    claims: dict[Name, list[Policy]] = {}
    for policy in policies:
        name = policy.table.name
        if policy.table.exact and name in tables:
            yield Match(name, policy, tables[name])
        elif policy.table.exact:
            alike = by_name.get(name.name.lower())
            advice = f"Did you mean {alike}?" if alike else "Check the policy's table and database."
            yield Match(name, policy, None, Finding(FindingKind.MISSING_TABLE, f"does not exist. {advice}"))
        elif matched := [table.name for table in roots if policy.table.matches(table.name)]:
            for found in matched:
                claims.setdefault(found, []).append(policy)
        else:
            finding = Finding(FindingKind.MISSING_TABLE, "matches no partitioned table. Check the pattern.")
            yield Match(str(policy.table), policy, None, finding)
    for name, rivals in claims.items():
        if name not in exact:
            rivals = [rival for rival in rivals if layout.fits(tables[name], rival)] or rivals
            policy = max(rivals, key=rank)
            yield Match(name, policy, tables[name], _ambiguity(policy, rivals))


def _ambiguity(policy: Policy, rivals: Sequence[Policy]) -> Finding | None:
    others = ", ".join(str(rival.table) for rival in rivals if rival.settings != policy.settings)
    kinds = {(rival.by_ids, type(rival.min_retain or rival.kept_for)) for rival in rivals}
    if len({by_ids for by_ids, _ in kinds}) > 1 or {Ids, Duration} <= {kind for _, kind in kinds}:
        message = f"nothing expires, because {policy.table} and {others} match, and ids and time cannot be compared."
        return Finding(FindingKind.AMBIGUOUS, f"{message} Name the table to choose.")
    message = f"also matches {others}; {policy.table} applies, as it keeps rows longest. Name the table to choose."
    return Finding(FindingKind.AMBIGUOUS, message, attention=False) if others else None


def only_chosen(matches: list[Match], chosen: Sequence[Pattern]) -> list[Match]:
    """Those that the command line's table arguments take in, or all if there are none."""
    written, patterns = set(map(str, chosen)), [pattern for pattern in chosen if not pattern.exact]

    def is_chosen(name: Name | str) -> bool:
        return str(name) in written or (isinstance(name, Name) and any(pattern.matches(name) for pattern in patterns))

    def line(found: Match) -> list[Name | str]:
        return [found.name, *(ancestor.name for ancestor in (found.table.ancestors if found.table else ()))]

    return [found for found in matches if any(map(is_chosen, line(found)))] if chosen else matches


def policy_above(policies: Sequence[Policy], table: Table) -> Policy | None:
    """The policy that names the table, or else the nearest table above it."""
    claims = [(claim, policy) for policy in policies if (claim := claim_on(policy, table))]
    return max(claims, key=lambda entry: entry[0])[1] if claims else None


def policy_for(policies: Sequence[Policy], name: Name) -> Policy | None:
    return max((policy for policy in policies if policy.table.matches(name)), key=rank, default=None)
