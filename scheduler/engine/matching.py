"""Which policy each table falls under."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from scheduler.model.finding import Finding, FindingKind
from scheduler.model.tree import Kind, Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, Pattern


@dataclass(frozen=True)
class Match:
    name: Name | str
    policy: Policy
    table: Table | None
    finding: Finding | None = None


def rank(policy: Policy) -> tuple[bool, timedelta, bool, bool, timedelta]:
    """An exact name wins over a pattern. After that, the policy that keeps rows longest wins."""
    retain = policy.retain.typical if policy.retain else timedelta.max
    grace = policy.grace.typical if policy.grace else timedelta()
    return policy.table.exact, retain, policy.expire == "detach", bool(policy.archive), grace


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
            policy = max(rivals, key=rank)
            yield Match(name, policy, tables[name], _ambiguity(policy, rivals))


def _ambiguity(policy: Policy, rivals: Sequence[Policy]) -> Finding | None:
    others = ", ".join(str(rival.table) for rival in rivals if rival.settings != policy.settings)
    message = f"also matches {others}; {policy.table} applies, as it keeps rows longest. Name the table to choose."
    return Finding(FindingKind.AMBIGUOUS, message, attention=False) if others else None


def only_chosen(matches: list[Match], chosen: Sequence[Pattern]) -> list[Match]:
    """Those that the command line's table arguments take in, or all if there are none."""
    written, patterns = set(map(str, chosen)), [pattern for pattern in chosen if not pattern.exact]
    return [
        found
        for found in matches
        if not chosen
        or str(found.name) in written
        or (isinstance(found.name, Name) and any(pattern.matches(found.name) for pattern in patterns))
    ]


def policy_for(policies: Sequence[Policy], name: Name) -> Policy | None:
    return max((policy for policy in policies if policy.table.matches(name)), key=rank, default=None)
