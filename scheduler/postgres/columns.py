"""A table's columns."""

from typing import NamedTuple

from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import ident, query


class Column(NamedTuple):
    name: str
    type: str
    collation: str | None
    not_null: bool
    default: str | None
    generated: str
    identity: str

    @property
    def definition(self) -> str:
        parts = [ident(self.name), self.type, *[f"COLLATE {self.collation}"] * bool(self.collation)]
        if self.generated:
            parts.append(f"GENERATED ALWAYS AS ({self.default}) {'STORED' if self.generated == 's' else 'VIRTUAL'}")
        elif self.default:
            parts.append(f"DEFAULT {self.default}")
        return " ".join(parts + ["NOT NULL"] * self.not_null)


def columns_of(db: Database, relation: int, inside: bool = False) -> list[Column]:
    """`inside` reads within a transaction that is open."""
    statement = query(__package__, "columns", relation=f"{relation:d}")
    return [Column(*row) for row in (db.send([statement])[0] if inside else db.rows(statement))]
