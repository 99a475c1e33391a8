"""A policy on a table that is partitioned by something else, such as tenants, is for the tables below it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.engine.matching import Match
from scheduler.model.tree import Kind, Relation, Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name
from scheduler.schemes import layout
from scheduler.schemes.layout import Found


def expand(db: Database, matches: Sequence[Match], tables: Mapping[Name, Table]) -> list[Match]:
    """Adds a match for each topmost table below that the policy fits, unless a nearer policy is for that one."""
    children: dict[int, list[Table]] = defaultdict(list)
    for table in tables.values():
        if table.ancestors and table.kind is Kind.PARTITIONED:
            children[table.ancestors[0].oid].append(table)
    if not children:
        return _one_each(matches)
    named = {one.name for one in matches if one.table}
    # Only its bounds tell whether a number or a UUID holds time, or tenants.
    doubtful = [oid for one in matches if one.table and one.policy.key != "id" for oid in _encoded(one.table, children)]
    bounds = catalog.partitions(db, doubtful) if doubtful else {}

    def fits(table: Table, policy: Policy) -> bool:
        return not children[table.oid] or layout.fits(table, policy, (p.bound for p in bounds.get(table.oid, ())))

    def below(table: Table, root: Match) -> Iterator[Match]:
        for child in children[table.oid]:
            if child.name in named:
                continue
            if fits(child, root.policy) and layout.fits(child, root.policy):
                yield Match(child.name, root.policy, child, root.finding, root=table_of(root).name)
            else:
                yield from below(child, root)

    def reaches_any(table: Table, policy: Policy) -> bool:
        return any(layout.fits(child, policy) or reaches_any(child, policy) for child in children[table.oid])

    found = []
    for one in matches:
        if one.table and not fits(one.table, one.policy) and reaches_any(one.table, one.policy):
            found += [replace(one, is_above=True), *below(one.table, one)]
        else:
            found.append(one)
    return _one_each(found)


def table_of(match: Match) -> Table:
    assert match.table
    return match.table


def _encoded(table: Table, children: Mapping[int, list[Table]]) -> Iterator[int]:
    """The table and those below it that have children, and a key that may hold time in some encoding."""
    if layout.has_encoded_key(table) and children.get(table.oid):
        yield table.oid
    for child in children.get(table.oid, ()):
        yield from _encoded(child, children)


def _one_each(matches: Sequence[Match]) -> list[Match]:
    """A table may be named by one policy of ids and one of time. Its own plan is by the one that fits it."""
    found: dict[Name | str, Match] = {}
    for one in matches:
        known = found.get(one.name)
        if not known or (one.table and not one.is_above and layout.fits(one.table, one.policy)):
            found[one.name] = known if known and _is_its_own(known) and not known.policy.by_ids else one
    return list(found.values())


def _is_its_own(match: Match) -> bool:
    return bool(match.table and not match.is_above and layout.fits(match.table, match.policy))


def uncovered_leaves(
    db: Database, roots: Sequence[Match], matches: Sequence[Match], tables: Mapping[Name, Table]
) -> dict[Name | str, list[Relation]]:
    """For each of `roots`, the tables below it that have rows of their own, and so no periods to expire."""
    matched = {one.table.oid: one for one in matches if one.table}
    owners: dict[int, Match] = {}
    for table in tables.values() if roots else ():
        line = (table.oid, *(ancestor.oid for ancestor in table.ancestors))
        nearest = next((matched[oid] for oid in line if oid in matched), None)
        if nearest and nearest.is_above and table.kind is Kind.PARTITIONED:
            owners[table.oid] = nearest
    partitions: Mapping[int, list[Found]] = catalog.partitions(db, list(owners)) if owners else {}
    found: dict[Name | str, list[Relation]] = {one.name: [] for one in roots}
    partitioned = {table.oid for table in tables.values() if table.kind is Kind.PARTITIONED}
    for table in (table for table in tables.values() if table.oid in owners and owners[table.oid].name in found):
        parts = (*partitions.get(table.oid, ()), *filter(None, [table.default]))
        found[owners[table.oid].name] += (Relation(p.oid, p.name) for p in parts if p.oid not in partitioned)
    return found
