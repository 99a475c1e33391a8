"""Which policy each table falls under."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from scheduler.planning.plan import Finding
from scheduler.planning.snapshot import Table
from scheduler.policy.model import Policy
from scheduler.policy.names import Name, Pattern


@dataclass(frozen=True)
class Match:
    name: Name | str
    policy: Policy
    table: Table | None
    finding: Finding | None = None


def _keeps(policy: Policy) -> tuple[timedelta, bool]:
    return policy.retain.typical if policy.retain else timedelta.max, policy.expire == "detach"


def match(policies: Sequence[Policy], tables: Mapping[Name, Table]) -> Iterator[Match]:
    """An exact name wins over a pattern. Between patterns, the one that keeps rows longest wins."""
    exact = {policy.table.name for policy in policies if policy.table.exact}
    roots = [table for table in tables.values() if table.kind == "p" and not table.parent]
    by_name = {name.name.lower(): name for name in tables}
    claims: dict[Name, list[Policy]] = {}
    for policy in policies:
        name = policy.table.name
        if policy.table.exact and name in tables:
            yield Match(name, policy, tables[name])
        elif policy.table.exact:
            alike = by_name.get(name.name.lower())
            advice = f"Did you mean {alike}?" if alike else "Check the policy's table and database."
            yield Match(name, policy, None, Finding("missing-table", f"does not exist. {advice}"))
        elif matched := [table.name for table in roots if policy.table.matches(table.name)]:
            for found in matched:
                claims.setdefault(found, []).append(policy)
        else:
            finding = Finding("missing-table", "matches no partitioned table. Check the pattern.")
            yield Match(str(policy.table), policy, None, finding)
    for name, rivals in claims.items():
        if name not in exact:
            policy = max(rivals, key=_keeps)
            others = ", ".join(str(rival.table) for rival in rivals if rival.settings != policy.settings)
            message = (
                f"also matches {others}; {policy.table} applies, as it keeps rows longest. Name the table to choose."
            )
            yield Match(name, policy, tables[name], Finding("ambiguous", message, False) if others else None)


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


def policy_for(policies: Sequence[Policy], name: Name) -> Policy:
    rivals = [policy for policy in policies if policy.table.matches(name)]
    return max(rivals, key=lambda policy: (policy.table.exact, _keeps(policy)))
