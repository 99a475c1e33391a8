"""The function that logs each change to a partition, and in the end makes it in the copy too.

The same function logs the changes to the copy, with the opposite sign. It must never make a write fail.
"""

from dataclasses import dataclass
from enum import IntEnum

from scheduler.ddl.copy_rows import EXACT, PLACES, Rows, in_template
from scheduler.ddl.quoting import block, ident, literal

# The writes must go on if the schema is renamed, and if the partition is put in another one.
_LOG = "coalesce(to_regclass(TG_ARGV[0] || TG_ARGV[1]), (quote_ident(TG_TABLE_SCHEMA) || TG_ARGV[1])::regclass)"
_BROKEN = f"EXECUTE 'INSERT INTO ' || {_LOG} || ' (place) VALUES ({PLACES['broken']})';"


class Reach(IntEnum):
    """What the function does. Each does all that the one before does, but for the first."""

    GIVES_UP = 0
    """Any write means starting again."""
    LOGS = 1
    DELETES = 2
    WRITES = 3


def _logging(row: str, sign: str) -> str:
    return f"EXECUTE 'INSERT INTO ' || {_LOG} || ' (sign, image) VALUES ($1, $2)' USING {sign}, {row}::text;"


def _trying(work: str, otherwise: str = "NULL;") -> str:
    return f"BEGIN {work} EXCEPTION WHEN OTHERS THEN {otherwise} END;"


def _unless_changed_again(work: str) -> str:
    """Another trigger may have changed the new row before ours fires. Where that cannot be seen, it has not."""
    question = "format('SELECT NOT EXISTS (SELECT FROM %s WHERE ctid = $1)', TG_RELID::regclass)"
    asking = _trying(f"EXECUTE {question} INTO changed USING NEW.ctid;")
    return f"DECLARE changed boolean; BEGIN {asking} IF changed IS NOT TRUE THEN {work} END IF; END;"


def _read(parameter: str, alias: str) -> str:
    return f"unnest(ARRAY[{parameter}::%1$s]) {alias}"


@dataclass(frozen=True)
class Trigger:
    rows: Rows
    reach: Reach

    def create_function(self) -> str:
        variables = "lifecycle_sign int := CASE TG_NARGS WHEN 2 THEN 1 ELSE -1 END; lifecycle_done boolean;"
        body = _BROKEN if self.reach is Reach.GIVES_UP else self._body()
        program = f"#variable_conflict use_column\nDECLARE {variables} BEGIN {body} RETURN coalesce(NEW, OLD); END"
        return (
            f"CREATE OR REPLACE FUNCTION {ident(self.rows.copy.named('note'))}() RETURNS trigger LANGUAGE plpgsql "
            f"SECURITY DEFINER SET search_path = pg_catalog, pg_temp {EXACT} AS {block(program)}"
        )

    def _body(self) -> str:
        emptied, gone, come = _BROKEN, _logging("OLD", "-lifecycle_sign"), _logging("NEW", "lifecycle_sign")
        gone, checking = self._checking_text("OLD") + gone, self._checking_text("NEW") + self._checking_generated()
        if self.reach is Reach.WRITES:
            # As a DELETE and an INSERT, it would lock the rows that it refers to, which an UPDATE does not.
            gone += f" IF TG_OP = 'UPDATE' AND lifecycle_sign > 0 THEN {self._updating()} END IF;"
            gone += f" IF lifecycle_done THEN {checking} {come} RETURN NEW; END IF;"
            # Not while the row's earlier version may yet arrive from the log.
            inserting = f"IF lifecycle_done OR TG_OP = 'INSERT' THEN {self._inserting()} END IF;"
            come = f"{inserting} IF lifecycle_done IS NULL THEN {come} END IF;"
        if self.reach >= Reach.DELETES:
            root = ident(self.rows.copy.root)
            gone += f" IF lifecycle_sign > 0 THEN {self._deleting()} END IF;"
            emptied += _trying(f"TRUNCATE {root};", otherwise=_trying(f"DELETE FROM {root};"))
        return (
            f"IF TG_OP = 'TRUNCATE' THEN {emptied} END IF; IF TG_OP IN ('UPDATE', 'DELETE') THEN {gone} END IF; "
            f"IF TG_OP IN ('INSERT', 'UPDATE') THEN {checking} {come} END IF;"
        )

    def _in_copy(self, statement: str, row: str, values: str) -> str:
        """Runs it on the row's piece. Whatever keeps it from working is left to the log."""
        place = f"(SELECT {self.rows.place} FROM (SELECT {row}.*) given)"
        leaf = f"(({literal([ident(name) for name in self.rows.copy.leaves])}::text[])[{place}])"
        template = block(f"{statement} RETURNING true")
        work = f"EXECUTE format({template}, {leaf}) INTO lifecycle_done USING {values};"
        if any(" DEFERRABLE" in (index.constraint or "") for index in self.rows.own.definition.indexes):
            # At the commit, the copy's key would reject a row whose predecessor's removal is still in the log.
            keys = f"pg_constraint WHERE conrelid = {leaf}::regclass AND condeferrable AND contype IN ('p', 'u', 'x')"
            names = "string_agg(format('%s.%I', connamespace::regnamespace, conname), ', ')"
            work = f"EXECUTE (SELECT 'SET CONSTRAINTS ' || {names} || ' IMMEDIATE' FROM {keys}); {work}"
        return _trying(work, otherwise="lifecycle_done := NULL;")

    def _finding(self, lock: str) -> str:
        rows = f"%1$s kept, {_read('$1', 'logged')} WHERE {self.rows.same}"
        return f"ctid = (SELECT kept.ctid FROM {rows} LIMIT 1 FOR {lock} OF kept SKIP LOCKED)"

    def _deleting(self) -> str:
        return self._in_copy(f"DELETE FROM %1$s WHERE {self._finding('UPDATE')}", "OLD", "OLD::text")

    def _inserting(self) -> str:
        row = f"SELECT {self.rows.values('logged')} FROM {_read('$1', 'logged')}"
        inserting = self._in_copy(f"INSERT INTO %1$s ({self.rows.columns}) {row}", "NEW", "NEW::text")
        return f"lifecycle_done := NULL; {_unless_changed_again(inserting)}"

    def _updating(self) -> str:
        """The piece itself rejects a row that now belongs to another."""
        values = f"({self.rows.columns}) = (SELECT {self.rows.values('later')} FROM {_read('$2', 'later')})"
        statement = f"UPDATE %1$s SET {values} WHERE {self._finding('NO KEY UPDATE')}"
        return _unless_changed_again(self._in_copy(statement, "OLD", "OLD::text, NEW::text"))

    def _giving_up_if(self, question: str, values: str) -> str:
        asking = f"EXECUTE format({block(question)}, TG_RELID::regclass) INTO differs USING {values};"
        return f"DECLARE differs boolean; {_trying(f'{asking} IF differs THEN {_BROKEN} END IF;', _BROKEN)}"

    def _checking_text(self, row: str) -> str:
        """The text of some values, such as XML with a declaration, does not read back as the same value."""
        if not (columns := self.rows.own.perhaps_inexact):
            return ""
        own, again = (in_template(", ".join(f"{r}.{ident(name)}" for name in columns)) for r in ("($2)", "again"))
        question = f"SELECT record_image_ne(ROW({own}), ROW({again})) FROM {_read('$1', 'again')}"
        return self._giving_up_if(question, f"{row}::text, {row}")

    def _checking_generated(self) -> str:
        """The copy computes these anew, and a function that is marked immutable may depend on the writer's settings."""
        tests = [
            f'{ident(column.name)}::text COLLATE "C" IS DISTINCT FROM ({column.expression})::{column.type}::text'
            for column in self.rows.own.definition.columns
            if column.generated == "s"
        ]
        question = in_template(f"SELECT {' OR '.join(tests)} FROM (SELECT ($1).*) given")
        return self._giving_up_if(question, "NEW") if tests else ""
