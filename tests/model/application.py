"""The application's writes, made to the table and to the mirror alike."""

from contextlib import contextmanager, suppress

import psycopg
from psycopg import errors

from tests.model import checks
from tests.model.mirror import BEGINNING, WIDTH, expect
from tests.model.shapes import STEP, times_in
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
    if what:
        story.note(*what)
    try:
        yield
    except psycopg.Error as error:
        no_partition = "no partition of relation" in str(error)
        expect(no_partition or isinstance(error, _OWN_FAULT) or _is_columnar(error), "write refused", str(error))
        story.note("write refused", error.diag.message_primary)
    # Triggers and cascades are meant to fire for these writes.
    story.bystanders = {table: story.contents(table) for table in story.bystanders}


@contextmanager
def _briefly(story):
    """A command may be running, so a row may be locked, or have left."""
    with suppress(errors.LockNotAvailable), story.admin.transaction():
        story.admin.execute("SET LOCAL citus.propagate_set_commands = 'local'; SET LOCAL lock_timeout = '200ms'")
        yield


def _is_columnar(error):
    return "ColumnarScan" in str(error)


def _may(story, *operations):
    """A subscriber can only be compared while it is sent every write."""
    if not story.subscriber:
        return True
    if story.shape.keyed == "partitions" and story.subscriber.publication.via_root and operations != ("insert",):
        return False  # Its table has no key to find the row by.
    return story.subscriber.carries(*operations)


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
    name, bound = f"events_old_{len(story.journal)}", story.key.bound(offset)
    try:
        with story.transaction() as connection:
            connection.execute(f"CREATE TABLE {name} PARTITION OF events FOR VALUES {bound}")
            connection.execute(f"REVOKE ALL ON {name} FROM {READER}")
    except (errors.InvalidObjectDefinition, errors.WrongObjectType):
        return  # The month has a partition, or the table is still plain.
    story.note("backfill", name, f"for month {offset}")
    insert(story, offset)


def use_ids(story, ids, step, offset):
    """Rows of one month, over the next `ids` ids. Those of a refused insert are lost, as a sequence's are."""
    if _may(story, "insert"):
        with _attempt(story, "insert", f"over {ids} ids, {step} apart, in month {offset}"):
            story.insert([story.mirror.new_row(month(offset), step=step) for _ in range(ids // step)])


def stray(story, ranges_ahead):
    """One row with an id that the application has not reached."""
    number = story.mirror.last_id + ranges_ahead * WIDTH + STEP // 2
    if _may(story, "insert") and number not in story.mirror.written:
        with _attempt(story, "stray", number):
            story.insert([story.mirror.row_with(number, month(-5))])


def jump(story, ranges):
    story.mirror.last_id += ranges * WIDTH
    story.move_sequence()
    story.note("jump", "to", story.mirror.last_id)


def redate_oldest(story):
    """Gives the lowest id today's date."""
    rows = story.mirror.rows_in((0, story.mirror.last_id))
    if rows and _may(story, "insert", "update", "delete"):
        row = min(rows)
        with _attempt(story, "redate", row), _briefly(story):
            if story.admin.execute(f"UPDATE {story.top} SET at = '{month()}' WHERE {_only(row)}").rowcount:
                story.mirror.add([row._replace(at=month())])


def update(story, offset, which, new_offset):
    """With a `new_offset`, the row changes its month."""
    row = _some_row(story, offset, which)
    if row and _may(story, "insert", "update", "delete"):
        new = row._replace(amount=row.amount + 1, at=row.at if new_offset is None else times_in(new_offset)[2])
        with _attempt(story, "update", row, "to", new.at):
            story.admin.execute(
                f"UPDATE {story.top} SET amount = %s, at = %s, stamp = %s WHERE {_only(row)}",
                [new.amount, new.at, story.key.stamp(new.at)],
            )
            story.mirror.add([new])


def delete(story, offset, which):
    row = _some_row(story, offset, which)
    if row and _may(story, "delete"):
        with _attempt(story, "delete", row):
            story.admin.execute(f"DELETE FROM {story.top} WHERE {_only(row)}")
            del story.mirror.rows[row.id]


def churn(story, turn, across):
    """Updates or deletes an old row, while a command may run. With `across`, an update may change its month."""
    rows = sorted(story.mirror.rows_in((BEGINNING, month())), key=lambda row: row.at)[:20]
    if not rows or not _may(story, "insert", "update", "delete"):
        return
    row, deletes = rows[turn * 7 % len(rows)], turn % 25 == 4 and len(rows) > 6
    new = row._replace(amount=row.amount + 1, at=rows[turn % len(rows)].at if across and turn % 4 == 3 else row.at)
    change = f"DELETE FROM {story.top}" if deletes else f"UPDATE {story.top} SET at = %s, stamp = %s"
    change += "" if deletes else ", amount = amount + 1"  # So that no later update makes up for a lost one.
    values = [] if deletes else [new.at, story.key.stamp(new.at)]
    checks.bystanders_are_unchanged(story)  # Now, since the write will excuse whatever has happened to them.
    with _attempt(story), _briefly(story):
        found = story.admin.execute(f"{change} WHERE {_only(row)}", values).rowcount
        expect(found == 1 or (not found and not across), "rows", f"a write found {row} {found} times")
        if found:
            story.totals["writes to old rows"] += 1
            story.mirror.add([new])
            if deletes:
                del story.mirror.rows[row.id]
