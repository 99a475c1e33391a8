"""What else reaches the table. Each is added at the start, between commands, or while a command runs.

To add one, write a function with `@feature`. It gets an `Edit`, whose statements share one transaction.
"""

from dataclasses import dataclass

import psycopg
from hypothesis import strategies as st

from tests.model.shapes import MONTHS
from tests.model.story import READER
from tests.model.subscriber import PUBLICATIONS, Subscriber
from tests.world import month

FEATURES, _DRAWN = {}, []


def feature(weight=1):
    def register(function):
        FEATURES[function.__name__] = function
        _DRAWN.extend([function.__name__] * weight)
        return function

    return register


@dataclass(frozen=True)
class Feature:
    name: str
    level: str = "table"
    month: int = 0
    variant: int = 0


def features():
    levels = st.sampled_from(["table", "table", "ancestor", "ancestor", "first leaf", "last leaf"])
    return st.builds(Feature, st.sampled_from(_DRAWN), levels, MONTHS, st.sampled_from(range(12)))


class Unsuitable(Exception):
    """The feature does not go with this story."""


class Edit:
    def __init__(self, story, drawn, connection):
        self.story, self.drawn, self.connection = story, drawn, connection
        self.name = f"{drawn.name}_{len(story.journal)}"
        leaves = story.leaves(connection) or ["events"]
        places = {"table": "events", "ancestor": story.top, "first leaf": leaves[0], "last leaf": leaves[-1]}
        self.target = places[drawn.level]
        self.on_leaf = "leaf" in drawn.level
        self.bystanders, self.facts, self.published = {}, {}, False

    def pick(self, *variants):
        return variants[self.drawn.variant % len(variants)]

    def sql(self, *statements):
        for statement in statements:
            self.connection.execute(statement)

    def bystander(self, table):
        self.bystanders[table] = self.story.contents(table, self.connection)

    def lasts(self, meaning, query):
        """A fact about the target, unless that is a leaf, which may expire."""
        if not self.on_leaf:
            self.facts[f"{meaning} on {self.target}"] = query


def add(story, drawn, before_commit=None):
    """Returns whether it was added. The server refuses many combinations, and a command may hold the locks."""
    try:
        with story.transaction() as connection:
            connection.execute("SET LOCAL citus.propagate_set_commands = 'local'")
            connection.execute("SET LOCAL lock_timeout = '200ms'")
            edit = Edit(story, drawn, connection)
            FEATURES[drawn.name](edit)
            if before_commit:
                before_commit()
    except (psycopg.Error, Unsuitable) as error:
        story.note("feature refused", drawn, str(error).partition("\n")[0])
        return False
    story.note(f"feature {drawn.name}", drawn, "on", edit.target)
    story.bystanders.update(edit.bystanders)
    story.facts.update(edit.facts)
    if edit.published:
        story.subscriber.target = None if edit.on_leaf else edit.target
        story.subscriber.publishing = True
    return True


def prepare(story, drawn):
    """The part that must come before a command, since a slot waits for open transactions."""
    if drawn.name == "publication" and not story.subscriber and not story.world.citus:
        story.subscriber = Subscriber(story, PUBLICATIONS[drawn.variant % len(PUBLICATIONS)])
        story.note("subscriber", story.subscriber.publication)


def _constraint_stands(name, table):
    return f"SELECT convalidated FROM pg_constraint WHERE conname = '{name}' AND conrelid = '{table}'::regclass"


@feature(weight=4)
def key_in(edit):
    """Another table refers to one month's rows, or to none."""
    name, start, end = edit.name, month(edit.drawn.month), month(edit.drawn.month + 1)
    action = edit.pick("CASCADE", "NO ACTION", "CASCADE", "SET NULL", "RESTRICT", "CASCADE DEFERRABLE")
    key = "id" if edit.story.shape.keyed == "partitions" else edit.story.key.unique
    edit.sql(
        f"CREATE TABLE {name} (id bigint, tenant int, at timestamptz, stamp bigint)", f"CREATE INDEX ON {name} ({key})"
    )
    if edit.story.distributed:
        edit.sql(f"SELECT create_distributed_table('{name}', 'id', colocate_with => 'events')")
    edit.sql(
        f"""ALTER TABLE {name} ADD CONSTRAINT {name} FOREIGN KEY ({key}) REFERENCES {edit.target}
            ON DELETE {action}""",
        f"""INSERT INTO {name} SELECT id, tenant, at, stamp FROM {edit.target}
            WHERE at >= '{start}' AND at < '{end}' ORDER BY id LIMIT 5""",
    )
    edit.bystander(name)
    edit.facts[f"the key from {name}"] = _constraint_stands(name, name)


@feature(weight=2)
def key_out(edit):
    name, action = edit.name, edit.pick("CASCADE", "NO ACTION")
    edit.sql(f"CREATE TABLE {name} (tenant int PRIMARY KEY)", f"INSERT INTO {name} VALUES (1), (2)")
    if edit.story.distributed:
        edit.sql(f"SELECT create_reference_table('{name}')")
    edit.sql(
        f"ALTER TABLE {edit.target} ADD CONSTRAINT {name} FOREIGN KEY (tenant) REFERENCES {name} ON DELETE {action}"
    )
    edit.bystander(name)
    edit.lasts(f"the key to {name}", _constraint_stands(name, edit.target))


@feature(weight=3)
def trigger(edit):
    """It logs each firing in a table of its own."""
    name = edit.name
    kind, when, each = edit.pick(
        ("TRIGGER", "AFTER DELETE", "FOR EACH ROW"),
        ("TRIGGER", "AFTER INSERT OR UPDATE", "FOR EACH ROW"),
        ("TRIGGER", "BEFORE DELETE", "FOR EACH ROW"),
        ("TRIGGER", "BEFORE INSERT", "FOR EACH ROW"),
        ("TRIGGER", "AFTER INSERT OR DELETE OR TRUNCATE", "FOR EACH STATEMENT"),
        ("CONSTRAINT TRIGGER", "AFTER INSERT OR DELETE", "DEFERRABLE INITIALLY DEFERRED FOR EACH ROW"),
    )
    always = edit.drawn.variant >= 6
    edit.sql(
        f"CREATE TABLE {name} (operation text)",
        f"""CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO public.{name} VALUES (TG_OP);
                IF TG_OP = 'DELETE' THEN RETURN OLD; END IF;
                RETURN NEW;
            END $$""",
        f"CREATE {kind} {name} {when} ON {edit.target} {each} EXECUTE FUNCTION {name}()",
    )
    if always:
        edit.sql(f"ALTER TABLE {edit.target} ENABLE ALWAYS TRIGGER {name}")
    edit.bystander(name)
    edit.facts[f"no copy of the trigger {name} is disabled"] = (
        f"SELECT count(*) = 0 FROM pg_trigger WHERE tgname = '{name}' AND tgenabled = 'D'"
    )
    edit.lasts(
        f"the trigger {name}",
        f"""SELECT tgenabled = '{"A" if always else "O"}' FROM pg_trigger
            WHERE tgname = '{name}' AND tgrelid = '{edit.target}'::regclass""",
    )


@feature()
def row_security(edit):
    """A reader may see some rows through the table. New tables would show it all, by a default privilege."""
    target = edit.target
    edit.sql(
        f"ALTER TABLE {target} ENABLE ROW LEVEL SECURITY, {edit.pick('FORCE', 'NO FORCE')} ROW LEVEL SECURITY",
        f"CREATE POLICY {edit.name} ON {target} USING (amount < 3)",
    )
    if not edit.on_leaf:
        edit.sql(
            f"GRANT SELECT ON {target} TO {READER}", f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {READER}"
        )
    edit.lasts(
        "no way around row security",
        f"""SELECT count(*) = 0 FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'pad'
            WHERE relkind IN ('r', 'p') AND NOT relrowsecurity AND has_table_privilege('{READER}', c.oid, 'SELECT')""",
    )
    edit.lasts(
        f"the policy {edit.name}",
        f"SELECT true FROM pg_policy WHERE polname = '{edit.name}' AND polrelid = '{target}'::regclass",
    )


@feature()
def generated_column(edit):
    top = edit.story.top
    edit.sql(f"ALTER TABLE {top} ADD COLUMN twice int GENERATED ALWAYS AS (amount * 2) STORED")
    edit.facts["generated values"] = f"SELECT count(*) = 0 FROM {top} WHERE twice IS DISTINCT FROM amount * 2"


@feature()
def new_column(edit):
    """The rows that are there get a value that no later default would give them."""
    story = edit.story
    if story.subscriber:
        raise Unsuitable("the subscriber would need the column first")
    statements = [f"ALTER TABLE {story.top} ADD COLUMN {edit.name} int DEFAULT 7"]
    if not story.world.citus:  # Columnar storage fills a newer column with whatever its default is today.
        statements.append(f"ALTER TABLE {story.top} ALTER COLUMN {edit.name} DROP DEFAULT")
    edit.sql(*statements)
    edit.facts[
        f"the values of {edit.name}"
    ] = f"""SELECT count(*) = 0 FROM {story.top} WHERE {edit.name} IS DISTINCT FROM 7
            AND id <= {story.mirror.last_id} AND id <> ALL (%(ever_expired)s::bigint[])"""


@feature()
def index(edit):
    edit.sql(f"CREATE INDEX {edit.name} ON {edit.target} {edit.pick('(amount)', '(at) WHERE amount > 2')}")
    edit.lasts(
        f"the index {edit.name}",
        f"""SELECT indisvalid FROM pg_index
            WHERE indexrelid = to_regclass('{edit.name}') AND indrelid = '{edit.target}'::regclass""",
    )


@feature()
def replica_identity_full(edit):
    for table in dict.fromkeys([edit.story.top, "events", *edit.story.leaves(edit.connection)]):
        edit.sql(f"ALTER TABLE {table} REPLICA IDENTITY FULL")


@feature(weight=3)
def publication(edit):
    subscriber = edit.story.subscriber
    if subscriber and subscriber.publication.all_tables:
        return  # It took effect when it was created.
    if not subscriber or subscriber.publishing:
        raise Unsuitable("the story has its publication already, or is on Citus")
    edit.sql(f"ALTER PUBLICATION feed ADD TABLE {edit.target}")
    if not subscriber.publication.via_root:
        # The first copy is of each leaf, so no row may change its leaf until the publication commits.
        edit.sql("LOCK ONLY events IN SHARE UPDATE EXCLUSIVE MODE")
    subscriber.take_first_copy(edit.connection)
    edit.published = True
