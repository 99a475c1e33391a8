"""A fence proves which keys a large table holds, so that ATTACH need not scan it under a lock.

A plain CHECK would do that too, but would reject writes while it stands. A fence's CHECK is true for every
writer, and a trigger notes each row that lands on the wrong side. Three rules keep it honest:

- A table has one fence at most, and only a transaction that names it can lean on it.
- That transaction validates it and scans the table itself, under a lock that keeps out all DDL. So a fence is
  never committed as valid, and one that a crash leaves behind proves nothing and rejects nothing.
- The partition is then marked unchecked, until a `verify` step has scanned it.

Where no trigger can stand, `IndexedFence` finds the rows on the wrong side with an index.
"""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from scheduler.ddl import citus
from scheduler.ddl.guards import Refusal, expect
from scheduler.ddl.quoting import block, ident, literal, regclass, set_local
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

    def _add_check(self, function: str) -> str:
        right_side = (between if self.keeps_range else outside)(key_column(self.table), *self.values)
        check = f"CHECK ({right_side} OR {function}({literal(self.name)}))"
        return f"ALTER TABLE {ident(self.relation.name)} ADD CONSTRAINT {ident(self.name)} {check} NOT VALID"

    def put_up(self) -> list[str]:
        table, name = ident(self.relation.name), ident(self.name)
        return [
            take_down(self.relation.name),
            self._add_check("lifecycle.fence_is_open"),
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


class IndexedFence(Fence):
    """Its partial index has exactly the rows on the wrong side, so PostgreSQL itself keeps track of them.

    A query for those is right with or without the index, whenever they were written. So this fence may be validated
    ahead, and a swap that is refused its locks need not scan again. Its CHECK calls a function of its own, in the
    table's schema, since the `lifecycle` schema need not exist where the rows are.
    """

    @property
    def strays(self) -> str:
        return self.wrong_side()

    @property
    def index_body(self) -> str:
        return f"({key_column(self.table)}) WHERE {self.wrong_side()}"

    def create_function(self) -> list[str]:
        """As `lifecycle.fence_is_open`, which says why it is marked immutable."""
        function = f"{ident(function_of(self.relation))}(text)"
        body = block("BEGIN RETURN pg_catalog.current_setting('lifecycle.fence', true) IS DISTINCT FROM $1; END")
        return [
            f"CREATE OR REPLACE FUNCTION {function} RETURNS boolean LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS {body}",
            f"GRANT EXECUTE ON FUNCTION {function} TO PUBLIC",
            f"ALTER FUNCTION {function} OWNER TO {ident(self.table.owner)}",
        ]

    def put_up(self) -> list[str]:
        return [take_down(self.relation.name), self._add_check(ident(function_of(self.relation)))]

    def validate(self) -> list[str]:
        return super().validate()[:1]

    def expect_standing(self) -> str:
        own = f"conrelid = {self.relation.oid:d} AND conname = {literal(self.name)}"
        valid = f"EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE {own} AND convalidated)"
        return expect(valid, "the fence was taken down meanwhile", Refusal.STALE)

    @staticmethod
    def by_index(statements: list[str]) -> list[str]:
        """For those that look for `strays`. Without statistics, the planner would expect many and scan."""
        return [set_local("enable_seqscan", "off"), *statements, set_local("enable_seqscan", "on")]


def function_of(relation: Relation) -> Name:
    return Name(relation.name.schema, f"{PREFIX}{relation.oid:d}")


def drop_function(relation: Relation) -> str:
    return f"DROP FUNCTION IF EXISTS {ident(function_of(relation))}(text)"


def take_down(name: Name) -> str:
    return f"SELECT lifecycle.take_down_fences({regclass(name)})"
