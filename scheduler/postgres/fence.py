"""A fence proves which keys a large table holds, so that ATTACH need not scan it under a lock.

A plain CHECK would do that too, but would reject writes while it stands. A fence's CHECK is true for
every writer. A trigger notes each row that lands on the wrong side, and the transaction that closes the
fence moves those strays first. One left behind by a crash rejects nothing, and is used again or removed.
"""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from scheduler.planning.snapshot import Relation, Table
from scheduler.postgres.quoting import ident, literal
from scheduler.postgres.ranges import between, outside
from scheduler.postgres.settings import set_local

SCANNED_BYTES = 8 << 20
"""A table up to this size is scanned in about 10 ms, and needs no fence."""


@dataclass(frozen=True)
class Fence:
    table: Table
    relation: Relation
    file: int | None
    """Strays are noted by their place in this file. A rewrite of the table makes another."""
    values: tuple[str, str]
    keeps_range: bool
    """Whether the rows that stay are those inside `values`, or those outside."""
    expects_none: bool
    """No row was on the wrong side when the table was last read."""
    notes_existing: bool = True
    """False when the closing transaction sweeps the whole table by itself."""

    def wrong_side(self, row: str = "") -> str:
        return (outside if self.keeps_range else between)(self.table, *self.values, row)

    @cached_property
    def name(self) -> str:
        essence = f"{self.relation.oid} {self.file} {self.wrong_side()} {self.notes_existing}"
        return "lifecycle_fence_" + sha256(essence.encode()).hexdigest()[:12]

    @property
    def stands(self) -> str:
        """A condition: the fence is up, has been validated, and has seen every write since."""
        oid, name = self.relation.oid, literal(self.name)
        return (
            f"EXISTS (SELECT FROM pg_constraint WHERE conrelid = {oid} AND conname = {name} AND convalidated) "
            f"AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = {oid} AND tgname = {name} AND tgenabled = 'A') "
            f"AND (SELECT relfilenode FROM pg_class WHERE oid = {oid}) = {literal(self.file)}"
        )

    @property
    def strays(self) -> str:
        noted = f"SELECT at FROM lifecycle.strays WHERE relation = {self.relation.oid}"
        return f"ctid = ANY (ARRAY({noted})) AND {self.wrong_side()}"

    def put_up(self, earlier: list[str]) -> list[str]:
        table, name = ident(self.relation.name), ident(self.name)
        right_side = (between if self.keeps_range else outside)(self.table, *self.values)
        return [
            *take_down(self.relation, [*earlier, self.name]),
            f"ALTER TABLE {table} ADD CONSTRAINT {name} CHECK ({right_side} OR lifecycle.fence_is_open()) NOT VALID",
            f"CREATE TRIGGER {name} AFTER INSERT OR UPDATE ON {table} FOR EACH ROW "
            f"WHEN {self.wrong_side('NEW.')} EXECUTE FUNCTION lifecycle.note_stray()",
            f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}",
        ]

    def validate(self) -> list[str]:
        """Blocks no one. VALIDATE goes first, because its lock keeps other runs from replacing the fence."""
        table, oid = ident(self.relation.name), self.relation.oid
        note = f"INSERT INTO lifecycle.strays SELECT {oid}, ctid FROM {table} WHERE {self.wrong_side()}"
        return [f"ALTER TABLE {table} VALIDATE CONSTRAINT {ident(self.name)}", *[note] * self.notes_existing]

    def expect_few(self, most: int) -> str:
        count = f"SELECT count(*) FROM {ident(self.relation.name)} WHERE {self.strays}"
        return f"SELECT lifecycle.expect(({count}) <= {most}, 'there are more rows to move than were planned for')"

    def expect_standing(self) -> str:
        return f"SELECT lifecycle.expect({self.stands}, 'the table was rewritten or altered meanwhile')"

    @staticmethod
    def closed_for(statement: str) -> list[str]:
        return [set_local("lifecycle.fence", "closed"), statement, set_local("lifecycle.fence", "open")]


def take_down(relation: Relation, names: list[str]) -> list[str]:
    table, statements = ident(relation.name), []
    for name in dict.fromkeys(names):
        statements += [
            f"DROP TRIGGER IF EXISTS {ident(name)} ON {table}",
            f"ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {ident(name)}",
        ]
    return statements + [f"DELETE FROM lifecycle.strays WHERE relation = {relation.oid}"] * bool(names)
