"""The application's writes, made to the table and to the mirror alike."""

from contextlib import contextmanager

import psycopg
from psycopg import errors

from tests.model.mirror import expect
from tests.model.shapes import times_in
from tests.model.story import READER
from tests.world import month

# The story's own doing: a foreign key, a columnar partition, or a publication without a replica identity.
_OWN_FAULT = (
    errors.ForeignKeyViolation,
    errors.RestrictViolation,
    errors.FeatureNotSupported,
    errors.ObjectNotInPrerequisiteState,
    errors.InvalidColumnReference,
)


@contextmanager
def _attempt(story, *what):
    story.note(*what)
    try:
        yield
    except psycopg.Error as error:
        no_partition = "no partition of relation" in str(error)
        expect(no_partition or isinstance(error, _OWN_FAULT) or _is_columnar(error), "write refused", str(error))
        story.note("write refused", error.diag.message_primary)
    # Triggers and cascades are meant to fire for these writes.
    story.bystanders = {table: story.contents(table) for table in story.bystanders}


def _is_columnar(error):
    return "ColumnarScan" in str(error)


def _may(story, *operations):
    """A subscriber can only be compared while it is sent every write."""
    return not story.subscriber or story.subscriber.carries(*operations)


def _some_row(story, offset, which):
    first, last, _ = times_in(offset)
    rows = [row for row in story.mirror.rows.values() if first <= row.at <= last]
    return rows[which % len(rows)] if rows else None


def _only(row):
    return f"id = {row.id} AND tenant = {row.tenant} AND at = '{row.at}'"


def insert(story, offset):
    if _may(story, "insert"):
        with _attempt(story, "insert", f"into month {offset}"):
            story.insert([story.mirror.new_row(at) for at in times_in(offset)])


def backfill(story, offset):
    """A partition made by hand for an old month, so that there is more to expire."""
    name, bound = f"events_old_{len(story.journal)}", f"FROM ('{month(offset)}') TO ('{month(offset + 1)}')"
    try:
        with story.transaction() as connection:
            connection.execute(f"CREATE TABLE {name} PARTITION OF events FOR VALUES {bound}")
            connection.execute(f"REVOKE ALL ON {name} FROM {READER}")
    except (errors.InvalidObjectDefinition, errors.WrongObjectType):
        return  # The month has a partition, or the table is still plain.
    story.note("backfill", name, f"for month {offset}")
    insert(story, offset)


def update(story, offset, which, new_offset):
    """With a `new_offset`, the row changes its month."""
    row = _some_row(story, offset, which)
    if row and _may(story, "insert", "update", "delete"):
        new = row._replace(amount=row.amount + 1, at=row.at if new_offset is None else times_in(new_offset)[2])
        with _attempt(story, "update", row, "to", new.at):
            story.admin.execute(f"UPDATE {story.top} SET amount = {new.amount}, at = '{new.at}' WHERE {_only(row)}")
            story.mirror.add([new])


def delete(story, offset, which):
    row = _some_row(story, offset, which)
    if row and _may(story, "delete"):
        with _attempt(story, "delete", row):
            story.admin.execute(f"DELETE FROM {story.top} WHERE {_only(row)}")
            del story.mirror.rows[row.id]
