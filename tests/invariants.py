"""What must hold in every test that has a server. The fixtures check it, and `world.excuse` waives a check."""

import json
from collections import Counter, namedtuple
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from psycopg.rows import namedtuple_row

from scheduler.policy.names import Name

CHECKS = {
    "placement": "each row satisfies the constraint of the partition that it is in",
    "changes": "a command changes no table's rows, except by a drop, detach or restore that is on record",
    "leftovers": "nothing named lifecycle_* is left among the user's tables",
    "history": "the exact counts in the history are the real ones",
}

Fault = namedtuple("Fault", "check message")


class Broken(AssertionError):
    def __init__(self, *faults):
        super().__init__("\n".join(f"{check}: {message}" for check, message in faults))
        self.checks = sorted({fault.check for fault in faults})


_USERS = "nspname !~ '^(pg_|citus|columnar)' AND nspname NOT IN ('information_schema', 'lifecycle', 'hooks')"
"""The schema `hooks` is for the tables that a test's `before_expire` and `after_create` write to."""

# A partition's columns can be in another order than its parent's, so they are sorted by name.
_TABLES = f"""
    SELECT c.oid, nspname AS schema, relname AS name, format('%I.%I', nspname, relname) AS quoted,
           relkind = 'r' AS has_rows, inhparent AS parent,
           (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attname) FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN pg_inherits ON inhrelid = c.oid AND relispartition
    WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND {_USERS}
      AND coalesce(pg_partition_root(c.oid), c.oid)::regclass::text !~ '\\."?lifecycle_'
      AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')"""

_CONSTRAINTS = """SELECT oid::regclass::text, pg_get_partition_constraintdef(oid) FROM pg_class
                  WHERE relispartition AND relkind = 'r'"""

_LEFTOVERS = f"""
    SELECT format('%s %I on %s', kind, name, c.oid::regclass)
    FROM (SELECT 'constraint', conname, conrelid FROM pg_constraint
          UNION ALL SELECT 'trigger', tgname, tgrelid FROM pg_trigger
          UNION ALL SELECT 'index', relname, indrelid FROM pg_index JOIN pg_class ON oid = indexrelid
         ) AS things (kind, name, relation)
    JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace
    WHERE name ~ '^lifecycle_' AND {_USERS}
    UNION ALL
    SELECT format('table %s', c.oid::regclass) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname ~ '^lifecycle_' AND relkind IN ('r', 'p') AND {_USERS}"""


@contextmanager
def _reading(connection, lock_timeout):
    with connection.transaction():
        connection.execute("SET LOCAL citus.propagate_set_commands = 'local'")  # Or workers would wait without limit.
        connection.execute(f"SET LOCAL lock_timeout = '{lock_timeout}'")
        connection.execute("SET LOCAL constraint_exclusion = off")
        connection.execute("SET LOCAL extra_float_digits = 3")
        connection.execute("SET LOCAL search_path = pg_catalog")
        yield


def faults_now(connection, checks):
    """The faults that show in the database as it stands. The connection is a superuser's."""
    faults = []
    with _reading(connection, "10s"):
        if "placement" in checks:
            faults += [Fault("placement", message) for message in _misplaced(connection)]
        if "leftovers" in checks:
            faults += [Fault("leftovers", f"{thing} is still there") for (thing,) in connection.execute(_LEFTOVERS)]
    return faults


def _misplaced(connection):
    for partition, constraint in connection.execute(_CONSTRAINTS).fetchall():
        # In a WHERE, the planner could take the constraint on trust and skip the scan.
        statement = f"SELECT count(*) FILTER (WHERE NOT ({constraint or 'true'})) FROM {partition}"
        if count := connection.execute(statement).fetchone()[0]:
            yield f"{count} rows of {partition} are outside its bounds, where queries do not look for them"


@dataclass
class Contents:
    """The user's tables at one time, with a hash of each row."""

    at: datetime
    tables: dict
    hashes: dict

    @classmethod
    def read(cls, connection):
        with _reading(connection, "100ms"):
            tables = {table.oid: table for table in connection.cursor(row_factory=namedtuple_row).execute(_TABLES)}
            hashes = {}
            for table in tables.values():
                if table.has_rows:
                    each = f"hashtextextended(ROW({table.columns or ''})::text, 0)"
                    cursor = connection.execute(f"SELECT array_agg({each}) FROM ONLY {table.quoted}", binary=True)
                    hashes[table.oid] = cursor.fetchone()[0] or []
            return cls(connection.execute("SELECT clock_timestamp()").fetchone()[0], tables, hashes)

    def __post_init__(self):
        self.named, self.children = {}, {}
        for table in self.tables.values():
            self.named.setdefault(table.name, []).append(table)
            self.named.setdefault(str(Name(table.schema, table.name)), []).append(table)
            self.children.setdefault(table.parent, []).append(table.oid)

    def tree(self, oid):
        """The table and all below it."""
        return [oid, *(below for child in self.children.get(oid, ()) for below in self.tree(child))]

    def rows(self, oids):
        rows = Counter()
        for oid in oids:
            rows.update(self.hashes.get(oid, ()))
        return rows

    def roots(self):
        return {self.tables[oid].quoted: oid for oid in self.children.get(None, ())}

    def partition_of(self, record):
        """The OIDs of a record's partition, attached or not, and of all below it."""
        owner = record["table"].replace('"', "")
        attached, beside, elsewhere = [], [], []
        for table in self.named.get(record["partition"], ()):
            if parent := self.tables.get(table.parent):
                if f"{parent.schema}.{parent.name}".replace('"', "") == owner:
                    attached.append(table)
            else:
                (beside if owner.startswith(f"{table.schema}.") else elsewhere).append(table)
        found = attached or beside or elsewhere
        return self.tree(found[0].oid) if found else []


@dataclass
class Change:
    """What one command did, while nothing else wrote."""

    before: Contents
    after: Contents
    records: list

    def faults(self):
        yield from (Fault("changes", message) for message in self._unrecorded())
        yield from (Fault("history", message) for message in self._miscounted())

    def _done(self, *actions):
        return [record for record in self.records if record["action"] in actions]

    def _recorded(self, contents, *actions):
        return {oid for record in self._done(*actions) for oid in contents.partition_of(record)}

    def _unrecorded(self):
        before, after = self.before, self.after
        dropped = self._recorded(before, "drop")
        restored = self._recorded(after, "restore")
        # These change their place whole, so each is compared with itself and not as part of a tree.
        shifted = self._recorded(before, "detach", "restore") - dropped
        for record in self._done("detach", "restore"):
            old = before.partition_of(record)
            if shifted.intersection(old) and self._lost_rows(old, after.partition_of(record)):
                yield f"{record['partition']} lost rows, though it was only detached or attached"
        for oid in dropped & set(after.tables):
            yield f"{before.tables[oid].quoted} is still there, though its drop is on record"

        apart = dropped | shifted
        old_roots, new_roots = before.roots(), after.roots()
        for name in sorted(old_roots | new_roots):
            old = [oid for oid in before.tree(old_roots[name]) if oid not in apart] if name in old_roots else []
            new = after.tree(new_roots[name]) if name in new_roots else []
            new = [oid for oid in new if oid not in apart or oid in restored]
            if bool(old) != bool(new):
                if not self._explains(name):
                    yield f"{name} {'is gone' if old else 'has appeared'}, with no record"
                continue
            old_rows, new_rows = before.rows(old), after.rows(new)
            lost = (old_rows - new_rows).total() - self._passed_through(old)
            gained = (new_rows - old_rows - after.rows(restored)).total()
            if lost > 0 or gained:
                yield f"{name} lost {max(lost, 0)} rows and gained {gained}, with no record"

    def _lost_rows(self, old, new):
        old_rows, new_rows = self.before.rows(old), self.after.rows(new)
        if new and self.before.tables[old[0]].columns != self.after.tables[new[0]].columns:
            return new_rows.total() < old_rows.total()  # A restore adds the columns that the table lacks.
        return not new or bool(old_rows - new_rows)

    def _explains(self, quoted):
        """Whether a record accounts for a whole table: one that is being built, or was detached as soon as made."""
        name = quoted.partition(".")[2].strip('"')
        records = self._done("prepare", "tidy", "create")
        records += [record for record in self._done("restore") if "into" in (record["detail"] or {})]
        return any(name in json.dumps(record, ensure_ascii=False) for record in records if self._may_build(record))

    def _may_build(self, record):
        return record["action"] != "create" or self._left_again(record)

    def _left_again(self, create):
        later = self.records[self.records.index(create) :]
        place = create["table"], create["partition"]
        return any((r["table"], r["partition"]) == place and r["action"] in ("drop", "detach") for r in later)

    def _passed_through(self, oids):
        """How many rows went from a default partition among these to a new partition that then expired."""
        names = {f"{self.before.tables[oid].schema}.{self.before.tables[oid].name}" for oid in oids}
        creates = [r for r in self._done("create") if _moved(r) and r["table"].replace('"', "") in names]
        return sum(_moved(record) for record in creates if self._left_again(record))

    def _miscounted(self):
        for record in self.records:
            old, new = self.before.partition_of(record), self.after.partition_of(record)
            subject = f"the {record['action']} of {record['partition']}"
            if record["action"] == "create" and new and _moved(record) != (real := self.after.rows(new).total()):
                yield f"{subject} says that {_moved(record)} rows moved, but {real} did"
            if record["action"] == "remove_archive":  # Its count is the archive's, and no table's.
                continue
            if record["rows"] is None or record["rows_estimated"] or not (old or new):
                continue
            rows = self.before.rows(old) if old else self.after.rows(new)
            if record["action"] == "restore" and not old:
                partitions = [oid for oid, table in self.before.tables.items() if table.parent]
                rows -= self.before.rows(partitions)  # Those that joined it from the default partition.
            if record["rows"] != rows.total():
                yield f"{subject} says exactly {record['rows']} rows, but there were {rows.total()}"


def _moved(record):
    return (record["detail"] or {}).get("rows_moved", 0)
