"""A policy on a table that is partitioned by something else, such as tenants, is for the tables below it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.engine.matching import Match, one_pattern_each
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.tree import Kind, Strategy, Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name
from scheduler.schemes import layout


def expand(db: Database, matches: Sequence[Match], tables: Mapping[Name, Table]) -> list[Match]:
    """Adds a match for each topmost table below that the policy fits, unless a nearer policy is for that one.

    Each table on the way gets one that `is_above`. A table of ranges that leads to none gets an ordinary one, and so
    is reported as unmanageable. A table has at most one match of each sort.
    """
    tree = _Tree(db, matches, tables)
    written = one_pattern_each(
        [replace(one, is_above=True) if tree.is_above(one) else one for one in matches], tree.owns
    )
    named = {one.name for one in written}
    # A table that is named only for its own ranges of ids leaves the periods below them to the policy above.
    closed = {one.name for one in written if not (one.policy.by_ids and tree.owns(one))}

    def below(parent: Match) -> Iterator[Match]:
        for child in tree.children[table_of(parent).oid]:
            one = Match(child.name, parent.policy, child, parent.finding, parent.root or table_of(parent).name)
            if child.name not in named and tree.owns(one):
                yield one
            elif child.name not in (named if one.policy.by_ids else closed):
                yield replace(one, is_above=True)
                yield from below(one)

    inherited = [one for top in written if top.is_above for one in below(top)]
    return _one_each([*written, *_without_dead_ends(tree, written, inherited)], tree)


def table_of(match: Match) -> Table:
    assert match.table
    return match.table


class _Tree:
    def __init__(self, db: Database, matches: Sequence[Match], tables: Mapping[Name, Table]) -> None:
        self.children: dict[int, list[Table]] = defaultdict(list)
        for table in tables.values():
            if table.ancestors and table.kind is Kind.PARTITIONED:
                self.children[table.ancestors[0].oid].append(table)
        # Only its bounds tell whether a number or a UUID holds time, or tenants.
        doubtful = {oid for one in matches if one.table and not one.policy.by_ids for oid in self._encoded(one.table)}
        self._partitions = catalog.partitions(db, doubtful)

    def _encoded(self, table: Table) -> Iterator[int]:
        """The table and those below it that have children, and a key that may hold time in some encoding."""
        if layout.has_encoded_key(table) and self.children[table.oid]:
            yield table.oid
        for child in self.children[table.oid]:
            yield from self._encoded(child)

    def owns(self, one: Match) -> bool:
        """Whether the policy is about the table's own key."""
        if not one.table:
            return False
        return layout.fits(one.table, one.policy, self._partitions.get(one.table.oid, layout.Listing()).bounds)

    def reaches_any(self, table: Table, policy: Policy) -> bool:
        return any(layout.fits(child, policy) or self.reaches_any(child, policy) for child in self.children[table.oid])

    def is_above(self, one: Match) -> bool:
        return bool(one.table and self.reaches_any(one.table, one.policy) and not self.owns(one))


def _without_dead_ends(tree: _Tree, written: Sequence[Match], inherited: Sequence[Match]) -> Iterator[Match]:
    """Where a policy fits nothing further down, it ends at a table that another one manages, or that has ranges."""
    taken = [one for one in (*written, *inherited) if one.table and not one.is_above]
    ends = {table_of(one).oid for one in taken}
    on_the_way = {above.oid for one in taken for above in table_of(one).ancestors}
    for one in inherited:
        table = table_of(one)
        parent = table.ancestors[0].oid
        if not one.is_above or tree.reaches_any(table, one.policy):
            yield one
        elif table.oid in ends or (parent in ends and parent not in on_the_way):
            ends.add(table.oid)
        elif table.strategy is Strategy.RANGE and table.oid not in on_the_way:
            ends.add(table.oid)
            yield replace(one, is_above=False)
        else:
            yield one


def _one_each(matches: Iterable[Match], tree: _Tree) -> list[Match]:
    """A table may have one policy of ids and one of time. Its own plan is by the one that fits it."""
    found: dict[tuple[Name | str, bool], Match] = {}
    for one in matches:
        if (known := found.setdefault((one.name, one.is_above), one)) is not one:
            other, best = sorted((one, known), key=lambda m: (tree.owns(m), not m.policy.by_ids))
            if tree.owns(best) and not tree.owns(other) and not other.root:
                kind = "ids" if other.policy.by_ids else "time"
                message = f"has a policy of {kind} that fits neither it nor any table below it, and so does nothing."
                best = replace(best, finding=Finding(FindingKind.UNMANAGEABLE, message))
            found[one.name, one.is_above] = best
    return list(found.values())
