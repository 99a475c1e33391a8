"""Reads which partitions are not yet in the tablespace that their policy moves them to."""

from collections.abc import Sequence

from scheduler.db.connection import Database
from scheduler.ddl.quoting import literal, oids, query
from scheduler.policy.names import quoted
from scheduler.situation import Situation


def read(db: Database, situations: Sequence[Situation]) -> None:
    names = literal([situation.policy.move_to for situation in situations])
    rows = db.look_up(query(__package__, "not_moved", tables=oids(s.table.oid for s in situations), names=names))
    for situation, (allowed, partitions) in zip(situations, rows, strict=True):
        name, owner = quoted(situation.policy.move_to or ""), quoted(situation.table.owner)
        if allowed is None:
            situation.observed.tablespace_problem = f"the tablespace {name} does not exist."
        elif not allowed:
            situation.observed.tablespace_problem = (
                f"{owner} may not use {name}. Run: GRANT CREATE ON TABLESPACE {name} TO {owner};"
            )
        else:
            situation.observed.not_moved = frozenset(partitions)
