"""Whether logical subscribers can follow a move, which reaches them as a delete and an insert."""

from collections.abc import Sequence

from scheduler.ddl.guards import Refusal, expect_none
from scheduler.ddl.quoting import oids
from scheduler.model.tree import Identity, Node, Publication
from scheduler.policy.names import quoted

_NOTICES_ATTACH = 150000


def publications(nodes: Sequence[Node]) -> list[Publication]:
    """Those that send inserts or deletes of any of `nodes`."""
    return list(dict.fromkeys(p for node in nodes for p in node.publications if p.inserts or p.deletes))


def root_of(publication: Publication, line: Sequence[Node]) -> Node | None:
    """The table under whose name subscribers get the rows. `line` is a table and then its ancestors."""
    return next((node for node in reversed(line) if publication in node.publications), None)


def why_not(line: Sequence[Node], touched: Sequence[Node]) -> str | None:
    """`touched` has the partitions that rows leave or enter. A table that is being converted is its own."""
    converting = touched[0] is line[0]
    for publication in publications([*line, *touched]):
        name, root = quoted(publication.name), root_of(publication, line)
        if not root:
            return (
                f"the publication {name} has a partition and not the table, so its subscribers would lose the rows. "
                f"Publish {line[0].name} with publish_via_partition_root instead"
            )
        if not publication.via_root and not converting:
            return (
                f"the subscribers of {name} know each partition by name, and would lose the rows. "
                f"Run: ALTER PUBLICATION {name} SET (publish_via_partition_root = true)"
            )
        if publication.inserts != publication.deletes:
            return (
                f"the publication {name} sends only {'inserts' if publication.inserts else 'deletes'}, so its "
                f"subscribers would {'double' if publication.inserts else 'lose'} the rows. Publish both"
            )
        if not all(_can_be_found(root, node) for node in touched if not node.fingerprint.children):
            return (
                f"the subscribers of {name} could not tell which rows moved. Give {root.name} a primary key, here "
                "and on each subscriber, and set REPLICA IDENTITY DEFAULT on it and on its partitions"
            )
    return None


def why_no_copy(line: Sequence[Node], old: Node, version: int) -> str | None:
    """Subscribers must be sent nothing of a copy while it is built, and know nothing of the partition by name."""
    for publication in dict.fromkeys(one for node in (*line, old) for one in node.publications):
        name = quoted(publication.name)
        if version < _NOTICES_ATTACH:
            return (
                f"PostgreSQL 14 would go on taking the copy for unpublished, and send the subscribers of {name} none "
                "of its later changes. Upgrade first"
            )
        if publication.takes_new_tables:
            return (
                f"the publication {name} takes in every new table, and its subscribers would halt at the copy. "
                f"Publish {line[0].name} by name, with publish_via_partition_root"
            )
        if not publication.via_root:
            return (
                f"the subscribers of {name} know each partition by name. "
                f"Run: ALTER PUBLICATION {name} SET (publish_via_partition_root = true);"
            )
    return None


def _can_be_found(root: Node, leaf: Node) -> bool:
    """Subscribers look a deleted row up by the root's replica identity, from what the leaf's has logged."""
    if root.identity is Identity.NOTHING or (root.identity is Identity.DEFAULT and not root.has_primary_key):
        return False
    return leaf.identity in (root.identity, Identity.FULL)


def compares_whole_rows(line: Sequence[Node]) -> bool:
    roots = (root_of(publication, line) for publication in publications(line))
    return any(root and root.identity is Identity.FULL for root in roots)


def expect_unsubscribed(nodes: Sequence[Node]) -> str:
    """Where this database is the subscriber. `nodes` is a table that rows are to leave, and those below it."""
    why = (
        f"a subscription writes to {nodes[0].name} by name, and its changes would no longer find the rows. "
        "Have the publisher set publish_via_partition_root, and refresh the subscription"
    )
    written = f"pg_catalog.pg_subscription_rel WHERE srrelid = ANY ({oids(node.relation.oid for node in nodes)})"
    return expect_none(written, why, Refusal.REFUSED)
