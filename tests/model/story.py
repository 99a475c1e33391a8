"""One story's database, its mirror, and a journal of what has been done."""

from collections import Counter
from contextlib import ExitStack, contextmanager

from tests.model import afterlife, shapes
from tests.model.id_mirror import IdMirror
from tests.model.keys import KEYS
from tests.model.mirror import Mirror, Row

ROW = "id, tenant, at, amount, length(pad)"
READER = "lifecycle_reader"
"""A role that row security applies to."""


class Story:
    def __init__(self, world):
        self.world, self.journal, self.totals = world, [], Counter()
        self.cleanup = ExitStack()
        self.admin = self.cleanup.enter_context(world.connect(world.admin_dsn))
        self.bystanders = {}
        """The rows of tables that no command may change."""
        self.facts = {}
        """Queries that must go on returning true, by what they mean."""
        self.subscriber = None
        self.afterwards = []
        """Checks for the end of the present action."""
        self.followed = 0
        """How many records of the history the mirror has followed."""

    def begin(self, shape, policy):
        self.note("begin", shape)
        self.world.role(READER)
        self.shape, self.mirror = shape, Mirror(policy)
        self.key, self.by_ids = KEYS[shape.key], shape.key == "id"
        if self.by_ids:
            self.mirror = IdMirror(policy, has_sequence=shape.sequence, time_column=shape.time_column)
        self.top = "root" if shape.root else "events"
        self.distributed = "distributed" in shape.kind
        with self.transaction() as connection:
            for statement in shapes.statements(shape):
                connection.execute(statement)
        afterlife.prepare(self)
        self.insert(shapes.first_rows(shape, self.mirror))

    def note(self, what, *details):
        self.journal.append(" ".join(map(str, (what, *details))))
        self.totals[what] += 1

    @contextmanager
    def transaction(self):
        """The owner's, on a connection of its own."""
        with self.world.connect() as connection, connection.transaction():
            connection.execute("SET LOCAL citus.multi_shard_modify_mode = 'sequential'")
            yield connection

    def all(self, statement, values=None):
        return self.admin.execute(statement, values).fetchall()

    def now(self):
        return self.all("SELECT clock_timestamp()")[0][0]

    def rows(self, table=None, where="true", connection=None):
        cursor = (connection or self.admin).execute(f"SELECT {ROW} FROM {table or self.top} WHERE {where}", binary=True)
        return [Row(*values) for values in cursor.fetchall()]

    def insert(self, rows):
        self.move_sequence()
        with self.admin.cursor() as cursor:
            cursor.execute(
                f"""INSERT INTO {self.top} (id, tenant, at, amount, pad, stamp)
                    SELECT id, tenant, at, amount, repeat('x', n), stamp
                    FROM unnest(%s::bigint[], %s::int[], %s::timestamptz[], %s::int[], %s::int[], %s::bigint[])
                    AS given (id, tenant, at, amount, n, stamp)""",
                [*map(list, zip(*rows, strict=True)), [self.key.stamp(row.at) for row in rows]],
            )
        self.mirror.add(rows)

    def move_sequence(self):
        if self.shape.sequence:
            self.all(f"SELECT setval('{self.top}_id_seq', {self.mirror.last_id})")

    def contents(self, table, connection=None):
        return (connection or self.admin).execute(f"SELECT * FROM {table}").fetchall()

    def leaves(self, connection=None, table="events"):
        """The tables that hold the rows of `events`: the default partition first, then by name."""
        statement = """
            WITH RECURSIVE tree (oid) AS (
                SELECT %s::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = oid)
            SELECT oid::regclass::text FROM tree JOIN pg_class USING (oid) WHERE relkind = 'r' ORDER BY relname"""
        return [name for (name,) in (connection or self.admin).execute(statement, [table])]

    def spans(self):
        """Of each partition, by name. The default partition's is None."""
        statement = """SELECT oid::regclass::text, pg_get_expr(relpartbound, 0)
                       FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = 'events'::regclass"""
        return {name: self.key.span(bound) for name, bound in self.all(statement)}

    def sizes(self):
        """The bytes of each partition, by its span."""
        statement = "SELECT sum(pg_total_relation_size(leaf)) FROM unnest(%s::regclass[]) leaf"
        if self.distributed:  # The coordinator's own empty table has indexes too.
            statement = statement.replace("(leaf)", "(leaf) + citus_total_relation_size(leaf)")
        return {span: self.all(statement, [self.leaves(table=name)])[0][0] for name, span in self.spans().items()}

    def is_plain(self):
        return self.leaves() == ["events"]
