"""Which policy each table falls under."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

from scheduler.model.copies import PREFIX
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.tree import Kind, Table
from scheduler.policy.amounts import Ids, Length
from scheduler.policy.durations import Duration
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, Pattern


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


def keeps_longer(rival: Policy, policy: Policy) -> bool:
    """Ids and time cannot be compared, so either may be the longer."""
    if not policy.kept_for and not policy.max_size:
        return False
    at_most = _length(rival.kept_for) > _length(policy.kept_for)  # Under its max_size, min_retain says nothing.
    return _are_incomparable([rival, policy]) or at_most or rank(rival)[1:] > rank(policy)[1:]


def _are_incomparable(policies: Sequence[Policy]) -> bool:
    return {Ids, Duration} <= {type(policy.min_retain or policy.kept_for) for policy in policies}


def _length(length: Length | None, unset: float = inf) -> float:
    return length.count if isinstance(length, Ids) else length.seconds if length else unset


def claim_on(policy: Policy, table: Table) -> tuple[object, ...] | None:
    """As `rank`, but the policy for the nearest table wins. None if it is not for this one, or one above."""
    line = table.line
    for distance, name in enumerate(line):
        if policy.table.matches(name) and (policy.table.exact or name == line[-1]):
            return -distance, *rank(policy)
    return None


def is_root(table: Table, parts: Container[int] = ()) -> bool:
    """Only these are matched by a pattern. `parts` are still under their old table's policy once detached."""
    free = not table.ancestors and table.oid not in parts and table.name.schema != "lifecycle"
    return table.kind is Kind.PARTITIONED and free and not table.name.name.startswith(PREFIX)


def match(policies: Sequence[Policy], tables: Mapping[Name, Table], parts: Container[int] = ()) -> Iterator[Match]:
    """A table that no policy names has a match for each pattern. See `one_pattern_each`."""
    exact = {policy.table.name for policy in policies if policy.table.exact}
    roots = [table for table in tables.values() if is_root(table, parts)]
    by_name = {name.name.lower(): name for name in tables}
    for policy in policies:
        name = policy.table.name
        if policy.table.exact and name in tables:
            yield Match(name, policy, tables[name])
        elif policy.table.exact:
            alike = by_name.get(name.name.lower())
            advice = f"Did you mean {alike}?" if alike else "Check the policy's table and database."
            yield Match(name, policy, None, Finding(FindingKind.MISSING_TABLE, f"does not exist. {advice}"))
        elif matched := [table for table in roots if policy.table.matches(table.name)]:
            yield from (Match(table.name, policy, table) for table in matched if table.name not in exact)
        else:
            message = "matches no partitioned table. Check the pattern, which is never for a partition."
            yield Match(str(policy.table), policy, None, Finding(FindingKind.MISSING_TABLE, message))


def one_pattern_each(matches: Sequence[Match], fits: Callable[[Match], bool]) -> list[Match]:
    """One that `fits` the table's own key comes first, then one for the tables below, and then the longest."""
    found, claims = [], dict[Name | str, list[Match]]()
    for one in matches:
        if one.table and not one.policy.table.exact:
            claims.setdefault(one.name, []).append(one)
        else:
            found.append(one)
    for rivals in claims.values():
        best = rivals[0]
        if len(rivals) > 1:
            best = max(rivals, key=lambda one: (fits(one), one.is_above, rank(one.policy)))
            serious = [one.policy for one in rivals if fits(one) or one.is_above or not fits(best)]
            best = replace(best, finding=_ambiguity(best.policy, serious))
        found.append(best)
    return found


def _ambiguity(policy: Policy, rivals: Sequence[Policy]) -> Finding | None:
    others = ", ".join(str(rival.table) for rival in rivals if rival.settings != policy.settings)
    if len({rival.by_ids for rival in rivals}) > 1 or _are_incomparable(rivals):
        why = "ids and time cannot be compared"
    elif any(keeps_longer(rival, policy) for rival in rivals):
        why = f"{policy.table} would remove rows that the other keeps"
    else:
        message = f"also matches {others}; {policy.table} applies, as it keeps rows longest. Name the table to choose."
        return Finding(FindingKind.AMBIGUOUS, message, attention=False) if others else None
    message = f"nothing expires, because {policy.table} and {others} match, and {why}. Name the table to choose."
    return Finding(FindingKind.AMBIGUOUS, message)


def only_chosen(matches: list[Match], chosen: Sequence[Pattern]) -> list[Match]:
    """Those that the command line's table arguments take in, or all if there are none."""
    written, patterns = set(map(str, chosen)), [pattern for pattern in chosen if not pattern.exact]

    def is_chosen(name: Name | str) -> bool:
        return str(name) in written or (isinstance(name, Name) and any(pattern.matches(name) for pattern in patterns))

    def line(found: Match) -> Sequence[Name | str]:
        return found.table.line if found.table else [found.name]

    return [found for found in matches if any(map(is_chosen, line(found)))] if chosen else matches


def policy_above(policies: Sequence[Policy], table: Table) -> Policy | None:
    """The policy that names the table, or else the nearest table above it."""
    claims = [(claim, policy) for policy in policies if (claim := claim_on(policy, table))]
    return max(claims, key=lambda entry: entry[0])[1] if claims else None


def policy_for(policies: Sequence[Policy], name: Name) -> Policy | None:
    return max((policy for policy in policies if policy.table.matches(name)), key=rank, default=None)
