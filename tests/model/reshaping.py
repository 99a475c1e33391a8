"""What a split, a re-cut, a move and a conversion must and must not change. The mirror judges their rows."""

import re
from datetime import timedelta

from dateutil.relativedelta import relativedelta

from tests.model.mirror import INTERVALS, expect, time_of
from tests.servers import add_tablespace
from tests.world import month

COLD = "model_cold"
_REFUSALS = "foreign key refers to|a copy would not have|publi|large default|partitions of its own|is under way"
_CATALOG = """
    SELECT concat_ws(' ', c.oid, relname, relfilenode, relacl, pg_get_expr(relpartbound, 0), part)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
    LATERAL (SELECT '' UNION ALL SELECT conname FROM pg_constraint WHERE conrelid = c.oid
             UNION ALL SELECT tgname FROM pg_trigger WHERE tgrelid = c.oid) parts (part)
    WHERE nspname IN ('public', 'parts')
    UNION ALL SELECT proname FROM pg_proc WHERE pronamespace::regnamespace::text IN ('public', 'parts')"""
_NOT_MOVED = f"""
    SELECT relname FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid
    WHERE to_regclass(%s) IN (c.oid, indrelid)
      AND reltablespace <> (SELECT oid FROM pg_tablespace WHERE spcname = '{COLD}')"""


def tablespace(story):
    """It is on every node, and outlasts the story."""
    if not story.all(f"SELECT FROM pg_tablespace WHERE spcname = '{COLD}'"):
        add_tablespace(story.world.host, COLD)
    return COLD


def catalog(story):
    return {line for (line,) in story.all(_CATALOG)}


def is_as_before(story, before):
    if not any("lifecycle_" in line for line in before):  # What an earlier command left, this one may clear up.
        changed = sorted(before ^ catalog(story))
        expect(not changed, "refusal", f"nothing was done, yet these came or went: {changed}")
        story.totals["catalogs found unchanged"] += 1


def has_unfinished_copy(story):
    """Runs leave one for a day, but `status` must say so."""
    if story.is_plain() or not story.all("SELECT FROM pg_class WHERE relname ~ '^lifecycle_copy'"):
        return False
    return '"copying"' in story.world.run("status", "--format", "json", code=None).out


def future(story):
    """The coming days that have a partition."""
    spans = [] if story.by_ids else [span for span in story.spans().values() if span]
    days = (month(1) + timedelta(days=n) for n in range(366))
    return {day for day in days if any(lower <= day < upper for lower, upper in spans)}


def judge(story, days, records):
    """After any command, however it ended. `days` was the future before it."""
    lost = days - future(story)
    expect(not lost, "gap", f"{min(lost, default=None)} has lost its partition")
    for record in records:
        name, at = record["partition"], time_of(record["at"])
        if record["action"] == "recut":
            expect(time_of(record["from"]) > at, "not due", f"{name} was re-cut, though it had begun")
        elif record["action"] == "move":
            due = story.mirror.policy.move and time_of(record["to"]) <= at - relativedelta(months=1)
            expect(due, "not due", f"{name} was moved too early")
            behind = [relation for (relation,) in story.all(_NOT_MOVED, [name])]
            expect(not behind or story.mirror.met_ddl, "idle", f"{name} was moved, but not {behind}")


def _wide(story, since):
    """Those that have rows, or have not expired."""
    longest, kept = timedelta(days=INTERVALS[story.mirror.policy.interval]), month(-story.mirror.policy.retain)
    spans = {name: span for name, span in story.spans().items() if span and span[0] >= since}
    wide = {name: span for name, span in spans.items() if span[1] - span[0] > longest}
    return {name: span for name, span in wide.items() if span[0] >= kept or story.mirror.rows_in(span)}


def after_a_split(story, outcome):
    """Nothing disturbed it, so it has done its job, or given one of the reasons in the manual."""
    if outcome.code == 0:
        wide = _wide(story, month(-99))
        expect(not wide, "idle", f"the split exited with 0, yet {list(wide)} is too wide")
    else:
        expect(re.search(_REFUSALS, outcome.text) or story.mirror.paused_at, "refusal", outcome.text)


def after_a_complete_run(story, outcome):
    if story.by_ids or story.shape.below or not story.mirror.policy.create:
        return
    for name, span in _wide(story, month(1)).items():
        excused = story.mirror.rows_in(span) or story.leaves(table=name) != [name] or "be re-cut" in outcome.text
        expect(excused, "idle", f"the run exited with 0, yet the empty {name} is too wide")
