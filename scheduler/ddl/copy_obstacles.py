"""What keeps a copy from taking a partition's place."""

import re
from itertools import combinations

from scheduler import text
from scheduler.ddl import (
    citus_copies,
    copy_removal,
    subscribers,
)
from scheduler.ddl.attach import has_large_default
from scheduler.ddl.copy_tables import deferred
from scheduler.model.copies import Purpose
from scheduler.model.tree import Kind, Partition
from scheduler.policy.names import quoted
from scheduler.retention.holds import holds_on
from scheduler.situation import Situation


def obstacle(situation: Situation, old: Partition, purpose: Purpose) -> str | None:
    """Why no copy can take this partition's place without harm, and what to do."""
    table, observed = situation.table, situation.observed
    if old.kind not in (Kind.PLAIN, Kind.COLUMNAR):
        return "it is a foreign table" if old.kind is Kind.FOREIGN else "it has partitions of its own"
    if old.oid in observed.with_own_policy:
        return "another policy is for it, and would not be for its pieces. Remove that policy"
    for key in (*table.incoming, *observed.nodes[old.oid].referrers):
        alter = f"ALTER TABLE {key.referrer.name}"
        return (
            f"PostgreSQL replaces no partition that a foreign key refers to. Run {alter} DROP CONSTRAINT "
            f"{quoted(key.name)}; first, and afterwards {alter} ADD CONSTRAINT {quoted(key.name)} {key.definition};"
        )
    if old.oid not in observed.belongings:
        return "it is locked"
    if tied := observed.belongings[old.oid].tied:
        return f"a copy would not have {text.some(tied)}. Remove that from the partition"
    for key in table.outgoing:
        if table.column in key.columns and re.search("ON UPDATE CASCADE| SET (NULL|DEFAULT)", key.definition):
            return f"the foreign key {quoted(key.name)} could move rows of the copy from one period to another"
    for first, second in combinations(observed.belongings[old.oid].definition.foreign_keys, 2):
        if first.definition != second.definition and deferred(first.definition) == deferred(second.definition):
            return f"the foreign keys {quoted(first.name)} and {quoted(second.name)} differ only in timing. Drop one"
    if forbidden := [extra.definition for extra in observed.belongings[old.oid].extras if extra.forbidden]:
        return f"{quoted(table.maintainer)} may not use all that {text.some(forbidden)} needs. Grant it that"
    if why := subscribers.why_no_copy(
        observed.line, observed.nodes[old.oid], situation.server.version
    ) or citus_copies.why_no_copy(table, observed.line):
        return why
    if has_large_default(situation):
        return f"attaching would scan the large default partition. Run: {text.command('rescue', table.name)}"
    if (other := copy_removal.usable(situation, old)) and other.purpose is not purpose:
        abort = text.command("split", table.name, "--abort")
        return f"a copy of it is under way ({other.purpose}). To give that up: {abort}"
    for hold in holds_on(observed, old, situation.now) if purpose is Purpose.SPLIT else ():
        if old.oid == hold.relation or hold.table == str(old.name):
            return f"hold {hold.id} is on the partition itself. Place one on {table.name}, and release that one"
    return None
