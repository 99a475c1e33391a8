"""How a row of a copy's log is found in the copy, and put there. The results are parts of templates for `format`."""

import re
from dataclasses import dataclass
from functools import cached_property

from scheduler.ddl.quoting import ident, literal
from scheduler.ddl.ranges import key_column
from scheduler.model.copies import Copy
from scheduler.model.definitions import Belongings, ColumnDefinition
from scheduler.model.tree import Node, Table

PLACES = {"new": 0, "watching": -1, "copied": -2, "broken": -3}
"""What the column `place` says of a row of the log. Above zero, it is the piece that the change is for."""
EXACT = (
    "SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC' SET extra_float_digits = 3 "
    "SET lc_monetary = 'C' SET bytea_output = hex SET xmloption = content SET array_nulls = on SET row_security = off"
)
"""With these, a row's text reads back as the same row."""
_SIMPLE = re.compile(
    r"(smallint|integer|bigint|numeric|real|double precision|text|character varying|character|uuid|date|timestamp"
    r"|boolean|jsonb|inet|bytea)(\([0-9,]+\))?( with(out)? time zone)?"
)
"""Types that can be compared and hashed."""
_MOST_HASHED = 16


def in_template(sql: str) -> str:
    return sql.replace("%", "%%")


@dataclass(frozen=True)
class Rows:
    table: Table
    source: Node
    own: Belongings
    copy: Copy

    @cached_property
    def _simple(self) -> list[ColumnDefinition]:
        columns = self.own.definition.columns
        return [column for column in columns if _SIMPLE.fullmatch(column.type) and not column.generated]

    @cached_property
    def _never_null(self) -> list[str]:
        return [column.name for column in self._simple if column.not_null or column.name == self.table.column]

    @cached_property
    def _hashed(self) -> list[str]:
        """None where an index of the partition finds a row quickly."""
        for index in self.own.definition.indexes:
            whole = index.valid and index.method == "btree" and " WHERE " not in index.body
            narrow = index.unique or (self.table.column in index.columns and len(index.columns) > 1)
            if whole and narrow and set(index.columns) <= set(self._never_null):
                return []
        return [column.name for column in self._simple[:_MOST_HASHED]]

    def _hash(self, prefix: str) -> str:
        return f"pg_catalog.hash_record(ROW({', '.join(prefix + ident(name) for name in self._hashed)}))"

    @property
    def lookup_index(self) -> str | None:
        """What the copy needs an index on until it is in place, if anything."""
        return self._hash("") if self._hashed else None

    def _as_text(self, alias: str) -> str:
        return f"ROW({', '.join(f'{alias}.{ident(name)}' for name in self.source.stored_columns)})::text"

    @cached_property
    def same(self) -> str:
        """The row `kept` of the copy is the row `logged`."""
        tests = [f"kept.{ident(name)} = logged.{ident(name)}" for name in self._never_null]
        if self._hashed:
            tests = [f"{self._hash('kept.')} = {self._hash('logged.')}"]
        return in_template(" AND ".join([*tests, f'{self._as_text("kept")} COLLATE "C" = {self._as_text("logged")}']))

    @cached_property
    def place(self) -> str:
        """Which piece the row with these columns is for. This one is plain SQL."""
        if len(self.copy.pieces) == 1:
            return "1"
        edges, kind = literal([lower for lower, _ in self.copy.pieces[1:]]), self.table.column_type
        return f"width_bucket({key_column(self.table)}::{kind}, {edges}::{kind}[]) + 1"

    @cached_property
    def columns(self) -> str:
        return in_template(", ".join(map(ident, self.source.stored_columns)))

    def values(self, alias: str) -> str:
        return in_template(", ".join(f"{alias}.{ident(name)}" for name in self.source.stored_columns))
