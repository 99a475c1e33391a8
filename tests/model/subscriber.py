"""A real logical subscriber, in another database of the same server, kept up as its operator would keep it."""

import time
from collections import namedtuple
from itertools import count

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL

from tests.model.mirror import expect, expect_rows

Publication = namedtuple("Publication", "all_tables via_root publish")
_EVERYTHING = "insert, update, delete, truncate"
PUBLICATIONS = [
    Publication(False, True, _EVERYTHING),
    Publication(False, False, _EVERYTHING),
    Publication(True, True, _EVERYTHING),
    Publication(False, True, "insert"),
    Publication(False, True, _EVERYTHING),
    Publication(False, True, "update, delete"),
    Publication(True, False, _EVERYTHING),
    Publication(False, True, "insert, delete"),
]
PATIENCE = 15

Table = namedtuple("Table", "name schema columns definition has_events")
_PUBLISHED = """
    SELECT c.oid::regclass::text, quote_ident(schemaname), string_agg(quote_ident(attname), ', '),
           concat_ws(', ', string_agg(format('%I %s', attname, CASE WHEN typnamespace = 'pg_catalog'::regnamespace
                                             THEN format_type(atttypid, atttypmod) ELSE 'text' END), ', '),
                     (SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')),
           bool_or(attname = 'pad')
    FROM pg_publication_tables JOIN pg_class c ON c.oid = format('%I.%I', schemaname, tablename)::regclass
    JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    JOIN pg_type t ON t.oid = atttypid
    WHERE pubname = 'feed' AND tablename <> 'pulse' GROUP BY c.oid, schemaname"""


class Subscriber:
    """The slot comes first and the subscription last, so that a table can be published while a command runs."""

    def __init__(self, story, publication):
        self.story, self.publication = story, publication
        self.publishing, self.subscribed, self.said_yes = False, False, False
        self.target = None
        """The table whose rows should all arrive. None for a leaf, whose name may pass to another table."""
        self.beats = count(1)
        dsn = story.cleanup.enter_context(story.world.host.database())
        self.connection = story.cleanup.enter_context(story.world.connect(dsn))
        self.slot = conninfo_to_dict(dsn)["dbname"]

        for connection in (story.admin, self.connection):
            connection.execute("CREATE TABLE pulse (beat int)")
        story.admin.execute("CREATE PUBLICATION pulse FOR TABLE pulse")
        options = f"publish = '{publication.publish}', publish_via_partition_root = {publication.via_root}"
        if publication.all_tables:
            story.admin.execute(f"CREATE PUBLICATION feed FOR ALL TABLES WITH ({options})")
            self.take_first_copy(story.admin)
            self.publishing, self.target = True, story.top
        else:
            story.world.sql(f"CREATE PUBLICATION feed WITH ({options})")
        story.all("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [self.slot])
        story.cleanup.callback(self._close)

    def carries(self, *operations):
        return all(operation in self.publication.publish for operation in operations)

    def take_first_copy(self, publisher):
        """Of the tables that are published, as the connection `publisher` sees it."""
        self.first_copy = {}
        with self.story.world.connect(self.story.world.admin_dsn) as reader:
            reader.execute("SET lock_timeout = '200ms'")
            for table in map(Table._make, publisher.execute(_PUBLISHED)):
                with reader.cursor().copy(f"COPY (SELECT {table.columns} FROM {table.name}) TO STDOUT") as copy:
                    self.first_copy[table] = b"".join(copy)

    def check(self):
        story = self.story
        if not self.subscribed:
            self._subscribe()
        published = [Table._make(values) for values in story.all(_PUBLISHED)]
        self._refresh(published)
        self._catch_up()
        holders = [table.name for table in published if table.has_events]
        found = [row for name in holders for row in story.rows(name, connection=self.connection)]
        wanted = [row for name in ([self.target] if self.target else holders) for row in story.rows(name)]
        # Drops, detaches and restores are not replicated.
        found, wanted = ([row for row in rows if row.id not in story.mirror.ever_expired] for rows in (found, wanted))
        expect_rows(found, wanted, "subscriber", "the subscriber")

    def _create(self, table):
        self.connection.execute(f"CREATE SCHEMA IF NOT EXISTS {table.schema}")
        self.connection.execute(f"CREATE TABLE IF NOT EXISTS {table.name} ({table.definition})")

    def _subscribe(self):
        for table in self.first_copy:
            self._create(table)
        for table, data in self.first_copy.items():
            try:
                with self.connection.cursor().copy(f"COPY {table.name} ({table.columns}) FROM STDIN") as copy:
                    copy.write(data)
            except psycopg.Error as error:
                expect(False, "subscriber", f"{table.name} cannot be copied: {error}")
        self.tables = {table.name for table in self.first_copy}
        # Tables that the last command made join by a refresh, as any later ones do.
        later = [table for table in map(Table._make, self.story.all(_PUBLISHED)) if table.name not in self.tables]
        for table in later:
            self._create(table)
        statement = """CREATE SUBSCRIPTION feed CONNECTION {} PUBLICATION feed, pulse
                       WITH (create_slot = false, slot_name = {}, copy_data = false, enabled = false)"""
        self.connection.execute(SQL(statement).format(self.story.world.admin_dsn, self.slot))
        self.subscribed = True
        for table in later:
            self.connection.execute("DELETE FROM pg_subscription_rel WHERE srrelid = %s::regclass", [table.name])
        self.connection.execute("ALTER SUBSCRIPTION feed ENABLE")

    def _refresh(self, published):
        had_ledger = any(name.startswith("lifecycle.") for name in self.tables)
        for table in published:
            if table.name not in self.tables:
                approved = table.schema != "lifecycle" or had_ledger or self.said_yes
                expect(approved, "subscriber", f"{table.name}, which the subscriber lacks, was made without --yes")
                self._create(table)
                self.connection.execute(f"TRUNCATE {table.name}")
        if self.tables != (names := {table.name for table in published}):
            self.connection.execute("ALTER SUBSCRIPTION feed REFRESH PUBLICATION")
            self.tables = names

    def _catch_up(self):
        deadline, awaited = time.monotonic() + PATIENCE, None
        while True:
            beat = next(self.beats)
            self.story.admin.execute(f"INSERT INTO pulse VALUES ({beat})")
            if not awaited and not self._finds("pg_subscription_rel WHERE srsubstate <> 'r'"):
                awaited = beat
            if awaited and self._finds(f"pulse WHERE beat >= {awaited}"):
                return
            if time.monotonic() > deadline:
                expect(False, "subscriber", f"replication has stopped. {self._last_error()}")
            time.sleep(0.01)

    def _finds(self, rows):
        return self.connection.execute(f"SELECT EXISTS (SELECT FROM {rows})").fetchone()[0]

    def _last_error(self):
        server = self.story.world.host.server
        lines = (server.folder / "log").read_text(errors="replace").splitlines() if server else []
        return next((line.partition("ERROR:")[2].strip() for line in reversed(lines) if "ERROR:" in line), "")

    def _close(self):
        if self.subscribed:
            self.connection.execute("DROP SUBSCRIPTION feed")
        else:
            self.story.all("SELECT pg_drop_replication_slot(%s)", [self.slot])
