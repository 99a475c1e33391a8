"""A table that its policy does not name loses nothing while a policy that keeps rows longer may be meant for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.engine.matching import Match, keeps_longer
from scheduler.engine.targets import Target
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Server
from scheduler.model.tree import Kind
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name


def noted(db: Database, server: Server, target: Target, matches: Sequence[Match], chosen: list[Match]) -> list[Match]:
    """`chosen`, with a finding on each that is in doubt."""
    exposed = {id(one.policy): one.policy for one in chosen if _is_unnamed(one)}
    unmatched = [one.policy for one in matches if not one.table or one.table.kind is Kind.OTHER]
    astray = cache(lambda: _astray(db, unmatched))
    patterns = [p for policies in (target.policies, *target.others.values()) for p in policies if not p.table.exact]
    longer = {key: [rival for rival in patterns if keeps_longer(rival, policy)] for key, policy in exposed.items()}
    lost = {key: _longer(astray(), policy) for key, policy in exposed.items() if _longer(unmatched, policy)}
    served_otherwise = target.coverage(server, own=False)

    def with_doubt(one: Match) -> Match:
        if not _is_unnamed(one) or (one.finding and one.finding.attention):
            return one
        if rival := _pattern_below_the_root(one, longer[id(one.policy)], target, served_otherwise):
            why = "matches it only as a partition, which no pattern is for. Name the table to choose."
        elif rival := lost.get(id(one.policy)):
            why = "finds no table, so it may be meant for this one. Correct or remove that policy."
        else:
            return one
        message = f"nothing expires, because the policy for {rival.table} keeps rows longer, and {why}"
        return replace(one, finding=Finding(FindingKind.AMBIGUOUS, message))

    return list(map(with_doubt, chosen))


def _is_unnamed(one: Match) -> bool:
    return bool(one.table and not one.is_above and (one.root or not one.policy.table.exact))


def _longer(rivals: Sequence[Policy], policy: Policy) -> Policy | None:
    return next((rival for rival in rivals if rival.by_ids == policy.by_ids and keeps_longer(rival, policy)), None)


def _pattern_below_the_root(
    one: Match, patterns: Sequence[Policy], target: Target, served_otherwise: Callable[[Name], bool]
) -> Policy | None:
    """One that matches the root too has lost to the root's policy already."""
    if not (one.table and one.root and patterns):
        return None
    line = one.table.line
    for rival in (rival for rival in patterns if not rival.table.matches(one.root)):
        for name in filter(rival.table.matches, line[: line.index(one.root)]):
            if rival in target.policies or served_otherwise(name):
                return rival
    return None


def _astray(db: Database, policies: Sequence[Policy]) -> list[Policy]:
    """Those that find no table in the whole database."""
    present = catalog.names(db, [policy.table.name for policy in policies if policy.table.exact])
    return [
        policy
        for policy in policies
        if not (policy.table.name in present if policy.table.exact else any(map(policy.table.matches, present)))
    ]
