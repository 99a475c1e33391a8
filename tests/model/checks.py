"""What is compared with the mirror."""

from scheduler.model.finding import PAST_EVENTS
from tests.model.mirror import MANAGED, expect, expect_rows
from tests.model.shapes import FAR
from tests.world import month


def follow_history(story):
    """The mirror lets rows go or return only for a record, and only if the policy and the holds allowed it."""
    records = story.world.history(helpers=True)
    new, story.followed = records[story.followed :], len(records)
    found = story.rows() if any(record["action"] == "restore" for record in new) else []
    for record in new:
        story.totals[f"recorded {record['action']}"] += 1
        if moved := (record["detail"] or {}).get("rows_moved"):
            story.totals["rows moved"] += moved
        story.journal.append(f"    recorded {record['action']} {record['partition'] or ''}")
        story.mirror.follow(record, found)


def rows_match(story):
    expect_rows(story.rows(), story.mirror.rows.values(), "rows", story.top)


def pruned_queries_match(story):
    for offset in (*range(-9, 3), FAR):
        start, end = month(offset), month(offset + 1)
        wanted = [row.id for row in story.mirror.rows.values() if row.tenant == MANAGED and start <= row.at < end]
        where = f"tenant = {MANAGED} AND at >= '{start}' AND at < '{end}'"
        found = story.all(f"SELECT array_agg(id) FROM {story.top} WHERE {where}")[0][0] or []
        expect_rows(found, wanted, "hidden", f"a query for {start:%Y-%m}")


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
    limit = month(-mirror.policy.retain - 2)
    old = [row for row in mirror.rows.values() if row.tenant == MANAGED and row.at < limit]
    unheld = [row for row in old if not any(hold.lower <= row.at < hold.upper for hold in mirror.holds.values())]
    awaited = any(finding["kind"] == "late-rows" for table in report["tables"] for finding in table["findings"])
    expect(not (report["passed"] and unheld) or awaited, "audit", f"it passes above {unheld[:1]}")


def after_a_complete_run(story):
    """A run that nothing disturbed has exited with 0, so it has done its job and cleared up after any kill."""
    story.world.verify("leftovers")
    loose = story.all(
        """SELECT relname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'pad'
           WHERE relkind IN ('r', 'p') AND NOT relispartition AND relname NOT IN ('root', 'events')"""
    )
    strays = {name for (name,) in loose} - set(story.mirror.detached)
    expect(not strays, "leftovers", f"{', '.join(sorted(strays))} is neither attached nor recorded as detached")

    bounds = story.world.bounds().values()
    spans = [[text.split("'")[1] if "'" in text else None for text in b.split(" TO ")] for b in bounds if " TO " in b]
    for offset in range(story.mirror.policy.ahead + 1):
        at = f"{month(offset):%Y-%m-%d %H:%M:%S}+00"
        covered = any((lower or at) <= at and (not upper or at < upper) for lower, upper in spans)
        expect(covered, "idle", f"the run exited with 0, yet {month(offset):%Y-%m} has no partition")
