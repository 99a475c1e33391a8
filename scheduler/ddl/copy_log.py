"""How a copy keeps up with a partition that takes writes: a trigger logs each row that comes or goes.

At every moment, the copy plus the sum of the log is the partition. Whatever else changes the copy, as its foreign
keys do when they cascade, is logged with the opposite sign. So the order of the log does not matter.

In the end the trigger writes to the copy too, where it can. A row then has the same visibility in both, even to a
transaction that took its snapshot while it was queued behind the swap.

A row is logged as text, so that no change to the table's columns can make the application's writes fail.
The log is unlogged, so no subscriber gets it. One row in it says that it is complete, and a crash takes that too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from scheduler.ddl import arrival, citus_copies
from scheduler.ddl.guards import Refusal, expect
from scheduler.ddl.quoting import block, ident, literal, only_if, query
from scheduler.ddl.ranges import key_column
from scheduler.model.copies import Copy
from scheduler.model.tree import Node, Table

TRIGGER = "lifecycle_fence_copy"
"""Named as a fence is, since fingerprints and moves pass over those."""
_APPLYING = "lifecycle.applying"
_PLACES = {"new": 0, "watching": -1, "copied": -2, "broken": -3}
"""What the column `place` says of a row of the log. Above zero, it is the piece that the change is for."""
_EXACT = (
    "SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC' SET extra_float_digits = 3 "
    "SET lc_monetary = 'C' SET bytea_output = hex SET xmloption = content SET array_nulls = on SET row_security = off"
)
"""With these, a row's text reads back as the same row."""


def _text(sql: str) -> str:
    """As part of a template for `format`."""
    return sql.replace("%", "%%")


def stop_watching(copy: Copy) -> str:
    return f"DROP TRIGGER IF EXISTS {TRIGGER} ON {ident(copy.root)}"


def intact(table: Table, copy: Copy, and_applied: bool = False) -> str:
    """A question: whether the log has every change that the copy lacks."""
    marks = f"count(*) FILTER (WHERE place IN ({_PLACES['watching']}, {_PLACES['copied']}))"
    rows = f"{ident(copy.named('log'))} WHERE place {'<=' if and_applied else '<'} {_PLACES['new']}"
    return f"SELECT count(*) = {citus_copies.shard_count(table):d} AND count(*) = {marks} FROM {rows}"


@dataclass(frozen=True)
class Log:
    table: Table
    source: Node
    copy: Copy
    lookup: Sequence[str]
    """Columns that are never NULL, by which a row of the copy is found before its text is compared."""
    strict: bool
    """Any write means starting again. Columnar storage allows no trigger that sees the row as it was written."""
    deletes: bool
    """Whether rows can be deleted from the copy."""

    def create(self) -> list[str]:
        """An event trigger may give the log a trigger, which must not fire."""
        log, work = ident(self.copy.named("log")), ident(self.copy.named("work"))
        spread_by = citus_copies.column_to_spread_by(self.table, self.source)
        settings = f"{_EXACT} SET jit = off SET enable_seqscan = on SET enable_bitmapscan = on"
        settings += " SET lock_timeout = '100ms'"  # In a deadlock, it gives way before the application has to.
        return [
            f"CREATE UNLOGGED TABLE {log} (place integer NOT NULL DEFAULT {_PLACES['new']}, sign smallint, "
            f"image text{spread_by})",
            f"CREATE INDEX {ident(self.copy.named('places').name)} ON {log} (place)",
            f"ALTER TABLE {log} ENABLE ROW LEVEL SECURITY",
            only_if(f"NOT {arrival.is_quiet(self.copy.named('log'))}", f"ALTER TABLE {log} DISABLE TRIGGER USER"),
            self._noting(),
            f"CREATE FUNCTION {work}(task text, tables text[]) RETURNS void LANGUAGE plpgsql {settings} "
            f"AS {block(self._work)}",
            *(f"REVOKE ALL ON FUNCTION {function} FROM PUBLIC" for function in self._functions),
            *(f"ALTER FUNCTION {function} OWNER TO {ident(self.table.owner)}" for function in self._functions),
        ]

    def run(self, task: str) -> str:
        """`watch`, `copy`, `check` that the log is whole, `apply` it, or `count` the rows and apply it."""
        root = self.copy.root if task == "copy" else self.copy.leaves[0]
        tables = [self.source.name, self.copy.named("log"), root, *self.copy.leaves]
        return citus_copies.where_the_rows_are(
            self.table, f"{ident(self.copy.named('work'))}('{task}', tables)", tables
        )

    def expect_intact(self, and_applied: bool = False) -> str:
        why = "its copy can no longer keep up with it, and is begun anew"
        return expect(f"({intact(self.table, self.copy, and_applied)})", why, Refusal.STALE)

    def watch_the_copy(self) -> list[str]:
        root, log = ident(self.copy.root), self.copy.named("log")
        arguments = ", ".join(map(literal, (ident(log.schema), f".{ident(log.name)}", "opposite")))
        return [
            f"CREATE TRIGGER {TRIGGER} AFTER UPDATE OR DELETE ON {root} FOR EACH ROW "
            f"WHEN (current_setting('{_APPLYING}', true) IS DISTINCT FROM 'on') "
            f"EXECUTE FUNCTION {ident(self.copy.named('note'))}({arguments})",
            f"ALTER TABLE {root} ENABLE ALWAYS TRIGGER {TRIGGER}",
        ]

    def writing_at_once(self) -> list[str]:
        """An event trigger may have given the copy a trigger that would change the rows which are inserted."""
        return [self._noting(deletes=True), only_if(arrival.is_quiet(self.copy.root), self._noting(True, inserts=True))]

    @property
    def _functions(self) -> list[str]:
        return [f"{ident(self.copy.named('note'))}()", f"{ident(self.copy.named('work'))}(text, text[])"]

    def _row(self, alias: str) -> str:
        return f"ROW({', '.join(f'{alias}.{ident(name)}' for name in self.source.stored_columns)})::text"

    @cached_property
    def _same(self) -> str:
        """The row `kept` of the copy is the row `logged`."""
        tests = [f"kept.{ident(name)} = logged.{ident(name)}" for name in self.lookup]
        return _text(" AND ".join([*tests, f'{self._row("kept")} COLLATE "C" = {self._row("logged")}']))

    @cached_property
    def _place(self) -> str:
        """Which piece the row with these columns is for."""
        if len(self.copy.pieces) == 1:
            return "1"
        edges, kind = literal([lower for lower, _ in self.copy.pieces[1:]]), self.table.column_type
        return f"width_bucket({key_column(self.table)}::{kind}, {edges}::{kind}[]) + 1"

    def _in_copy(self, statement: str, row: str) -> str:
        """Runs it on the row's piece. Whatever keeps it from working is left to the log."""
        leaves = literal([ident(name) for name in self.copy.leaves])
        leaf = f"({leaves}::text[])[(SELECT {self._place} FROM (SELECT {row}.*) given)]"
        return (
            f"BEGIN EXECUTE format({block(statement + ' RETURNING true')}, {leaf}) INTO lifecycle_done "
            f"USING {row}::text; EXCEPTION WHEN OTHERS THEN lifecycle_done := NULL; END;"
        )

    def _noting(self, deletes: bool = False, inserts: bool = False) -> str:
        # The writes must go on if the schema is renamed, and if the partition is put in another one.
        log = "coalesce(to_regclass(TG_ARGV[0] || TG_ARGV[1]), (quote_ident(TG_TABLE_SCHEMA) || TG_ARGV[1])::regclass)"
        insert = f"EXECUTE 'INSERT INTO ' || {log} || {{}}"
        logging = insert.format("' (sign, image) VALUES ($1, $2)' USING {}lifecycle_sign, {}::text;")
        gone, come = logging.format("-", "OLD"), logging.format("", "NEW")
        broken = insert.format(f"' (place) VALUES ({_PLACES['broken']})';")
        emptied, logged = broken, "unnest(ARRAY[$1::%1$s]) logged"
        if deletes:
            row = f"SELECT kept.ctid FROM %1$s kept, {logged} WHERE {self._same} LIMIT 1 FOR UPDATE OF kept SKIP LOCKED"
            gone += (
                f" IF lifecycle_sign > 0 THEN {self._in_copy(f'DELETE FROM %1$s WHERE ctid = ({row})', 'OLD')} END IF;"
            )
            emptied += f" BEGIN TRUNCATE {ident(self.copy.root)}; EXCEPTION WHEN OTHERS THEN NULL; END;"
        if inserts:  # Not while the row's earlier version may yet arrive from the log.
            adding = self._in_copy(f"INSERT INTO %1$s ({self._columns}) SELECT {self._values} FROM {logged}", "NEW")
            logging_it = f"IF lifecycle_done IS NULL THEN {come} END IF;"
            come = f"IF lifecycle_done OR TG_OP = 'INSERT' THEN {adding} END IF; {logging_it}"
        body = (
            f"IF TG_OP = 'TRUNCATE' THEN {emptied} END IF; IF TG_OP IN ('UPDATE', 'DELETE') THEN {gone} END IF; "
            f"IF TG_OP IN ('INSERT', 'UPDATE') THEN {come} END IF;"
        )
        variables = "lifecycle_sign int := CASE TG_NARGS WHEN 2 THEN 1 ELSE -1 END; lifecycle_done boolean;"
        program = (
            f"#variable_conflict use_column\nDECLARE {variables} "
            f"BEGIN {broken if self.strict else body} RETURN coalesce(NEW, OLD); END"
        )
        return (
            f"CREATE OR REPLACE FUNCTION {self._functions[0]} RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER "
            f"SET search_path = pg_catalog, pg_temp {_EXACT} AS {block(program)}"
        )

    @cached_property
    def _columns(self) -> str:
        return _text(", ".join(map(ident, self.source.stored_columns)))

    @cached_property
    def _values(self) -> str:
        return _text(", ".join(f"logged.{ident(name)}" for name in self.source.stored_columns))

    @cached_property
    def _work(self) -> str:
        columns, values = self._columns, self._values
        calling = f"EXECUTE FUNCTION {_text(ident(self.copy.named('note')))}(%2$L, %3$L)"
        net = "SELECT image, -sum(sign) AS gone, sum(sign) AS come FROM %1$s WHERE place = $1 GROUP BY image"
        finding = (
            "SELECT hit.ctid FROM net, unnest(ARRAY[net.image::%2$s]) logged, "
            f"LATERAL (SELECT kept.ctid FROM %2$s kept WHERE {self._same} LIMIT net.gone) hit"
        )
        deleting = f"DELETE FROM %2$s WHERE ctid = ANY (ARRAY({finding})) RETURNING 1"
        timing = "BEFORE" if self.strict else "AFTER"
        templates = {
            "create_trigger": f"CREATE TRIGGER {TRIGGER} {timing} INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW "
            f"{calling}; CREATE TRIGGER {TRIGGER}_all {timing} TRUNCATE ON %1$s {calling}",
            "copy": f"WITH cleared AS (DELETE FROM %s WHERE place = {_PLACES['new']}) "
            f"INSERT INTO %s ({columns}) SELECT {columns} FROM %s",
            "take": f"WITH taken AS (UPDATE %s entry SET place = (SELECT {_text(self._place)} "
            f"FROM unnest(ARRAY[entry.image::%s]) logged) WHERE entry.place = {_PLACES['new']} RETURNING place) "
            "SELECT array_agg(DISTINCT place) FROM taken",
            "delete": f"WITH net AS MATERIALIZED (SELECT * FROM ({net}) every WHERE gone > 0), "
            f"deleted AS ({deleting if self.deletes else 'SELECT WHERE false'}) "
            "SELECT (SELECT coalesce(sum(gone), 0) FROM net) - (SELECT count(*) FROM deleted)",
            "insert": f"INSERT INTO %2$s ({columns}) SELECT {values} FROM ({net}) net, "
            "unnest(ARRAY[net.image::%2$s]) logged, generate_series(1, net.come) WHERE net.come > 0",
        }
        parts = {key: block(value) for key, value in templates.items()} | {k: str(n) for k, n in _PLACES.items()}
        return query(__package__, "copy_work", trigger=TRIGGER, applying=_APPLYING, **parts)
