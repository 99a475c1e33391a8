"""How a copy keeps up with a partition that takes writes: a trigger logs each row that comes or goes.

At every moment, the copy plus the sum of the log is the partition. Whatever else changes the copy, as its foreign
keys do when they cascade, is logged with the opposite sign. So the order of the log does not matter.

In the end the trigger writes to the copy too, where it can. A row then has the same visibility in both, even to a
transaction that took its snapshot while it was queued behind the swap.

A row is logged as text, so that no change to the table's columns can make the application's writes fail.
The log is unlogged, so no subscriber gets it. One row in it says that it is complete, and a crash takes that too.
"""

from dataclasses import dataclass
from functools import cached_property

from scheduler.ddl import arrival, citus_copies
from scheduler.ddl.copy_rows import EXACT, PLACES, Rows, in_template
from scheduler.ddl.copy_trigger import Reach, Trigger
from scheduler.ddl.guards import Refusal, expect
from scheduler.ddl.quoting import block, do, ident, literal, only_if, query, regclass
from scheduler.model.copies import Copy
from scheduler.model.tree import Node, Table

TRIGGER = "lifecycle_fence_copy"
"""Named as a fence is, since fingerprints and moves pass over those."""
_APPLYING = "lifecycle.applying"


def stop_watching(copy: Copy) -> str:
    return f"DROP TRIGGER IF EXISTS {TRIGGER} ON {ident(copy.root)}"


def intact(table: Table, copy: Copy, and_applied: bool = False) -> str:
    """A question: whether the log has every change that the copy lacks."""
    marks = f"count(*) FILTER (WHERE place IN ({PLACES['watching']}, {PLACES['copied']}))"
    rows = f"{ident(copy.named('log'))} WHERE place {'<=' if and_applied else '<'} {PLACES['new']}"
    return f"SELECT count(*) = {citus_copies.shard_count(table):d} AND count(*) = {marks} FROM {rows}"


@dataclass(frozen=True)
class Log:
    rows: Rows
    strict: bool
    """Any write means starting again. Columnar storage allows no trigger that sees the row as it was written."""
    deletes: bool
    """Whether rows can be deleted from the copy."""

    @property
    def table(self) -> Table:
        return self.rows.table

    @property
    def source(self) -> Node:
        return self.rows.source

    @property
    def copy(self) -> Copy:
        return self.rows.copy

    def create(self) -> list[str]:
        log, work = ident(self.copy.named("log")), ident(self.copy.named("work"))
        spread_by = citus_copies.column_to_spread_by(self.table, self.source)
        settings = f"{EXACT} SET jit = off SET enable_seqscan = on SET enable_bitmapscan = on"
        settings += " SET lock_timeout = '100ms'"  # In a deadlock, it gives way before the application has to.
        return [
            f"CREATE UNLOGGED TABLE {log} (place integer NOT NULL DEFAULT {PLACES['new']}, sign smallint, "
            f"image text{spread_by})",
            f"CREATE INDEX {ident(self.copy.named('places').name)} ON {log} (place)",
            arrival.drop_triggers(self.copy.named("log")),
            Trigger(self.rows, Reach.GIVES_UP if self.strict else Reach.LOGS).create_function(),
            f"CREATE FUNCTION {work}(task text, tables text[]) RETURNS void LANGUAGE plpgsql {settings} "
            f"AS {block(self._work)}",
            *(f"REVOKE ALL ON FUNCTION {function} FROM PUBLIC" for function in self._functions),
            *(f"ALTER FUNCTION {function} OWNER TO {ident(self.table.owner)}" for function in self._functions),
        ]

    def close_to_writers(self) -> str:
        """Default privileges may let others write to the log. Those who make backups must still read it."""
        log = self.copy.named("log")
        granted = (
            "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END FROM pg_class, "
            f"aclexplode(relacl) WHERE oid = {regclass(log)} AND grantee <> relowner AND privilege_type <> 'SELECT'"
        )
        revoke = f"EXECUTE 'REVOKE ' || what || {literal(f' ON {ident(log)} FROM ')} || who"
        return do(f"FOR what, who IN {granted} LOOP {revoke}; END LOOP", "what text; who text")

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
        """A trigger that the copy has got since could change the rows that are inserted."""
        deleting, writing = (Trigger(self.rows, reach).create_function() for reach in (Reach.DELETES, Reach.WRITES))
        return [deleting, only_if(arrival.is_quiet(self.copy.root), writing)]

    @property
    def _functions(self) -> list[str]:
        return [f"{ident(self.copy.named('note'))}()", f"{ident(self.copy.named('work'))}(text, text[])"]

    @cached_property
    def _work(self) -> str:
        columns, values = self.rows.columns, self.rows.values("logged")
        calling = f"EXECUTE FUNCTION {in_template(ident(self.copy.named('note')))}(%2$L, %3$L)"
        net = "SELECT image, -sum(sign) AS gone, sum(sign) AS come FROM %1$s WHERE place = $1 GROUP BY image"
        # A writer may update the row meanwhile, and older minor releases do not check a ctid again after waiting.
        finding = (
            "SELECT hit.ctid FROM net, unnest(ARRAY[net.image::%2$s]) logged, "
            f"LATERAL (SELECT kept.ctid FROM %2$s kept WHERE {self.rows.same} LIMIT net.gone FOR UPDATE) hit"
        )
        deleting = f"DELETE FROM %2$s WHERE ctid = ANY (ARRAY({finding})) RETURNING 1"
        timing = "BEFORE" if self.strict else "AFTER"
        templates = {
            "create_trigger": f"CREATE TRIGGER {TRIGGER} {timing} INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW "
            f"{calling}; CREATE TRIGGER {TRIGGER}_all {timing} TRUNCATE ON %1$s {calling}",
            "copy": f"WITH cleared AS (DELETE FROM %s WHERE place = {PLACES['new']}) "
            f"INSERT INTO %s ({columns}) SELECT {columns} FROM %s",
            "take": f"WITH taken AS (UPDATE %s entry SET place = (SELECT {in_template(self.rows.place)} "
            f"FROM unnest(ARRAY[entry.image::%s]) logged) WHERE entry.place = {PLACES['new']} RETURNING place) "
            "SELECT array_agg(DISTINCT place) FROM taken",
            "delete": f"WITH net AS MATERIALIZED (SELECT * FROM ({net}) every WHERE gone > 0), "
            f"deleted AS ({deleting if self.deletes else 'SELECT WHERE false'}) "
            "SELECT (SELECT coalesce(sum(gone), 0) FROM net) - (SELECT count(*) FROM deleted)",
            "insert": f"INSERT INTO %2$s ({columns}) SELECT {values} FROM ({net}) net, "
            "unnest(ARRAY[net.image::%2$s]) logged, generate_series(1, net.come) WHERE net.come > 0",
        }
        parts = {key: block(value) for key, value in templates.items()} | {k: str(n) for k, n in PLACES.items()}
        return query(__package__, "copy_work", trigger=TRIGGER, applying=_APPLYING, **parts)
