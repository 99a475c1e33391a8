"""What is compared with the mirror."""

from datetime import timedelta

from scheduler.model.finding import PAST_EVENTS
from tests.model import afterlife, reshaping
from tests.model.mirror import INTERVALS, MANAGED, WIDTH, expect, expect_rows
from tests.model.shapes import FAR
from tests.world import month


def follow_history(story):
    """The mirror lets rows go or return only for a record, and only if the policy and the holds allowed it.

    Returns the new records of `events`.
    """
    records = story.world.history(helpers=True)
    new, story.followed = records[story.followed :], len(records)
    found = story.rows() if any(record["action"] == "restore" for record in new) else []
    for record in new:
        story.totals[f"recorded {record['action']}"] += 1
        if moved := (record["detail"] or {}).get("rows_moved"):
            story.totals["rows moved"] += moved
        story.journal.append(f"    recorded {record['action']} {record['partition'] or ''}")
        story.mirror.follow(record, found)
        if record["action"] == "drop" and story.mirror.dropped[-1].for_size:
            story.totals["drops for size"] += 1
    return [record for record in new if record["table"] == "public.events"]


def rows_match(story):
    expect_rows(story.rows(), story.mirror.rows.values(), "rows", story.top)


def pruned_queries_match(story):
    periods = {row.id // WIDTH for row in story.mirror.rows.values()} if story.by_ids else (*range(-9, 3), FAR)
    for span in map(story.key.period, periods):
        where = f"tenant = {MANAGED} AND {story.key.within(*span)}"
        found = story.all(f"SELECT array_agg(id) FROM {story.top} WHERE {where}")[0][0] or []
        expect_rows(found, [row.id for row in story.mirror.rows_in(span)], "hidden", f"a query for {where}")


def detached_tables_match(story):
    for name, removal in story.mirror.detached.items():
        expect(story.world.exists(name), "rows", f"{name} was detached, and is gone with no record")
        expect_rows(story.rows(name), removal.rows, "rows", f"the detached {name}")


def bystanders_are_unchanged(story):
    for table, rows in story.bystanders.items():
        expect_rows(story.contents(table), rows, "bystander", table)


def facts_hold(story):
    for meaning, query in story.facts.items():
        answer = story.all(query, {"ever_expired": list(story.mirror.ever_expired)})
        expect(answer == [(True,)], "schema", f"no longer true: {meaning}")


def subscriber_matches(story):
    if story.subscriber and story.subscriber.publishing:
        story.subscriber.check()


def invariants_hold(story):
    story.world.verify("placement", "changes", "history")


def after_every_action(story):
    for check in (
        rows_match,
        pruned_queries_match,
        detached_tables_match,
        bystanders_are_unchanged,
        facts_hold,
        subscriber_matches,
        afterlife.each_row_is_seen_once,
        afterlife.each_partition_is_greeted_once,
        afterlife.archives_match,
        invariants_hold,
    ):
        check(story)
    while story.afterwards:
        story.afterwards.pop()()


def the_audit_is_true(story):
    """No one else removes anything in a story, and `met` is never said above a row that is too old."""
    report, mirror = story.world.run("audit", "--format", "json", code=None).json, story.mirror
    events = [finding for finding in report["findings"] if finding["kind"] in (*PAST_EVENTS, "history-altered")]
    expect(not events, "audit", f"it reports what did not happen: {events}")
    if story.by_ids:  # No age is promised.
        return
    limit = month(-mirror.policy.longest - 1) - timedelta(days=INTERVALS[mirror.policy.interval])
    old = [row for row in mirror.rows.values() if row.tenant == MANAGED and row.at < limit]
    unheld = [row for row in old if not any(hold.lower <= row.at < hold.upper for hold in mirror.holds.values())]
    awaited = any(finding["kind"] == "late-rows" for table in report["tables"] for finding in table["findings"])
    expect(not (report["passed"] and unheld) or awaited, "audit", f"it passes above {unheld[:1]}")


def after_a_complete_run(story):
    """A run that nothing disturbed has exited with 0, so it has done its job and cleared up after any kill."""
    if not reshaping.has_unfinished_copy(story):
        nothing_is_left_over(story)
    afterlife.after_a_complete_run(story)
    spans = [span for span in story.spans().values() if span]
    for place in _coming(story):
        covered = any(lower <= place < upper for lower, upper in spans)
        expect(covered, "idle", f"the run exited with 0, yet {place} has no partition")


def nothing_is_left_over(story):
    story.world.verify("leftovers")
    loose = story.all(
        """SELECT c.oid::regclass::text FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'pad'
           WHERE relkind IN ('r', 'p') AND NOT relispartition AND relname NOT IN ('root', 'events')"""
    )
    strays = {name for (name,) in loose} - set(story.mirror.detached)
    expect(not strays, "leftovers", f"{', '.join(sorted(strays))} is neither attached nor recorded as detached")


def _coming(story):
    """The times or ids that must have a partition. With no sequence, nothing tells a run where the ids are."""
    mirror = story.mirror
    ahead = range(mirror.policy.ahead + 1 if mirror.policy.create else 0)
    if not story.by_ids:
        return [month(n) for n in ahead]
    return [mirror.last_id + n * WIDTH for n in ahead] if mirror.has_sequence else []
