"""A fence proves which keys a large table holds, so that ATTACH need not scan it under a lock.

A plain CHECK would do that too, but would reject writes while it stands. A fence's CHECK is true for every
writer, and a trigger notes each row that lands on the wrong side. Three rules keep it honest:

- A table has one fence at most, and only a transaction that names it can lean on it.
- That transaction validates it and scans the table itself, under a lock that keeps out all DDL. So a fence is
  never committed as valid, and one that a crash leaves behind proves nothing and rejects nothing.
- The partition is then marked unchecked, until a `verify` step has scanned it.
"""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from scheduler.ddl import citus
from scheduler.ddl.quoting import ident, literal, regclass, set_local
from scheduler.ddl.ranges import between, key_column, outside
from scheduler.model.tree import Kind, Relation, Table
from scheduler.policy.names import Name

PREFIX = "lifecycle_fence_"


@dataclass(frozen=True)
class Fence:
    table: Table
    relation: Relation
    values: tuple[str, str]
    keeps_range: bool
    """Whether the rows that stay are those inside `values`, or those outside."""

    @staticmethod
    def can_stand_on(table: Table, kind: Kind) -> bool:
        """Its trigger names the key as a column of the new row, and notes a row by its place in one table."""
        return bool(table.column) and kind is Kind.PLAIN and citus.abilities(table).watching_writes

    def wrong_side(self, row: str = "") -> str:
        return (outside if self.keeps_range else between)(row + key_column(self.table), *self.values)

    @cached_property
    def name(self) -> str:
        return PREFIX + sha256(self.wrong_side().encode()).hexdigest()[:12]

    @property
    def strays(self) -> str:
        """A condition that finds the rows on the wrong side without a scan."""
        return f"ctid = ANY (lifecycle.strays_of({self.relation.oid:d})) AND {self.wrong_side()}"

    def put_up(self) -> list[str]:
        table, name = ident(self.relation.name), ident(self.name)
        right_side = (between if self.keeps_range else outside)(key_column(self.table), *self.values)
        is_open = f"lifecycle.fence_is_open({literal(self.name)})"
        return [
            take_down(self.relation.name),
            f"ALTER TABLE {table} ADD CONSTRAINT {name} CHECK ({right_side} OR {is_open}) NOT VALID",
            f"CREATE TRIGGER {name} AFTER INSERT OR UPDATE ON {table} FOR EACH ROW "
            f"WHEN {self.wrong_side('NEW.')} EXECUTE FUNCTION lifecycle.note_stray()",
            f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}",
        ]

    def expect_standing(self) -> str:
        return f"SELECT lifecycle.expect_fence({self.relation.oid:d}, {literal(self.name)})"

    def validate(self) -> list[str]:
        """Starts the transaction that leans on the fence. It must go on to find every row on the wrong side."""
        validate = f"ALTER TABLE {ident(self.relation.name)} VALIDATE CONSTRAINT {ident(self.name)}"
        return [validate, self.expect_standing()]

    def note_strays(self) -> str:
        return f"SELECT lifecycle.note_strays({regclass(self.relation.name)}, {literal(self.wrong_side())})"

    def closed_for(self, statement: str) -> list[str]:
        return [set_local("lifecycle.fence", self.name), statement, set_local("lifecycle.fence", "open")]


def take_down(name: Name) -> str:
    return f"SELECT lifecycle.take_down_fences({regclass(name)})"
