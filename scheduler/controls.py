"""The methods of `Lifecycle` by which a person steps in: holds, pauses and acknowledgements."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from threading import Lock

from scheduler.db import catalog
from scheduler.db.connection import Database
from scheduler.engine import interventions, targets
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError, UsageError
from scheduler.model.bounds import BEGINNING, END, HIGHEST_ID, LOWEST_ID, IdRange
from scheduler.model.finding import ONLY_IF_THOROUGH, PAST_EVENTS, Finding, FindingKind
from scheduler.model.remembered import Hold
from scheduler.model.results import ListedHold, ListedPause
from scheduler.policy.names import Pattern
from scheduler.policy.times import in_zone
from scheduler.selection import Selection, checked_reason, utc

Errors = tuple[LifecycleError, ...]
"""One for each database that failed, where there are several."""


class Controls(Selection):
    def place_hold(
        self,
        table: str,
        reason: str,
        start: datetime | None = None,
        end: datetime | None = None,
        until: datetime | None = None,
        dry_run: bool = False,
        start_id: int | None = None,
        end_id: int | None = None,
    ) -> tuple[list[ListedHold], Errors]:
        """Keeps every partition with rows from `start` to just before `end`. It is durable once this returns.

        On ranges of ids, `start_id` and `end_id` may say which instead. Each table that a pattern matches now gets
        a hold of its own, which says what it keeps.
        """
        from scheduler.reports import hold_effect

        (pattern, wanted), reason = self._some(table), checked_reason(reason)
        start, end, until = (self._in_its_zone(table, moment) for moment in (start, end, until))
        if (lower := start or BEGINNING) >= (upper := end or END):
            raise UsageError("--from must be before --to. The range includes --from and stops short of --to.")
        ids = _id_range(start_id, end_id)
        if ids and (start or end):
            raise UsageError("A hold has a range of times or one of ids. Place one of each, if you need both.")

        def work(db: Database, target: Target) -> list[ListedHold]:
            server = catalog.server(db)
            interventions.check_end(server, until)
            tables = interventions.tables_for(db, server, target, pattern)
            holds = [
                Hold(0, t.oid, str(t.name), lower, upper, until, reason, server.now, server.role, ids=ids)
                for t in tables
            ]
            if holds and not dry_run:
                holds = interventions.place_holds(db, tables, holds)
            listed = [ListedHold(hold, db.label, in_force=not dry_run) for hold in holds]
            with suppress(*([] if dry_run else [LifecycleError])):  # The holds stand, measured or not.
                effects = hold_effect.read(db, target, holds) if holds else []
                listed = [replace(one, effect=effect) for one, effect in zip(listed, effects, strict=True)]
            return listed

        found, errors = targets.in_each(wanted, work)
        if not any(found) and not errors:
            raise LifecycleError(f"{_not_found(pattern)}, so no hold was placed.")
        return [hold for some in found for hold in some], errors

    def holds(self, released_too: bool = False) -> tuple[list[ListedHold], Errors]:
        found, errors = targets.in_each(self._targets, lambda db, _: interventions.list_holds(db, released_too))
        # Several connection strings may lead to one database.
        return list(dict.fromkeys(hold for some in found for hold in some)), errors

    def release_hold(self, number: int, table: str | None = None, reason: str | None = None) -> ListedHold:
        """`table` tells databases apart, where several have a hold of that number."""
        chosen, wanted = self._choose([table] if table else [], need_policies=False)
        reason = None if reason is None else checked_reason(reason)
        listed, errors = targets.in_each(wanted, lambda db, to: [(to, one) for one in interventions.list_holds(db)])
        if errors:  # The hold that is meant may be in the database that did not answer.
            raise errors[0]
        numbered = {one: target for some in reversed(listed) for target, one in some if one.hold.id == number}
        found = [(target, one) for one, target in numbered.items() if not chosen or one.hold.table == str(chosen[0])]
        if len(found) > 1:
            raise UsageError(f"Several databases have a hold {number}. Choose with --database, or with --table.")
        if not found:
            raise LifecycleError(f"There is no hold {number} to release. See: lifecycle hold list")
        ((target, one),) = found
        with Database(target.dsn) as db:
            return ListedHold(interventions.release(db, one.hold, reason), db.label, in_force=False)

    def pause(self, table: str, reason: str, until: datetime | None = None) -> tuple[list[ListedPause], Errors]:
        """Stops all but creation, in every run. Once this returns, no step that is under way removes anything."""
        (pattern, wanted), reason = self._some(table), checked_reason(reason)

        def work(db: Database, target: Target) -> list[ListedPause]:
            placed = interventions.pause(db, target, pattern, reason, utc(until))
            return [ListedPause(pause, db.label, in_force=True) for pause in placed]

        found, errors = targets.in_each(wanted, work)
        if not any(found) and not errors:
            raise LifecycleError(f"{_not_found(pattern)}, so nothing was paused.")
        return [pause for some in found for pause in some], errors

    def resume(self, table: str, reason: str | None = None) -> tuple[list[ListedPause], Errors]:
        """The pauses that it ended. One that is still `in_force` is on a table above."""
        (pattern, wanted), why = self._some(table), "resumed" if reason is None else checked_reason(reason)

        def work(db: Database, target: Target) -> list[ListedPause]:
            ended, above = interventions.resume(db, pattern, why)
            return [ListedPause(pause, db.label, in_force=pause in above) for pause in (*ended, *above)]

        found, errors = targets.in_each(wanted, work)
        if not any(found) and not errors:
            raise LifecycleError(f"{pattern}: is not paused. See: lifecycle status")
        return [pause for some in found for pause in some], errors

    def acknowledge(self, table: str, finding: str, reason: str) -> tuple[list[Finding], Errors]:
        """Settles the table's past events of one kind, and returns them. A later one is a finding again."""
        from scheduler.reports.examination import Extent, examine

        (pattern, wanted), reason = self._some(table), checked_reason(reason)
        if finding not in PAST_EVENTS:
            known = finding in list(FindingKind)
            why = "stands until its cause ends, and cannot be acknowledged" if known else "is no kind of finding"
            raise UsageError(f'"{finding}" {why}. These can be: {", ".join(PAST_EVENTS)}.')
        extent = Extent(thorough=finding in ONLY_IF_THOROUGH, archives=finding == FindingKind.ARCHIVE_MISSING)
        in_turn = Lock()  # Several connection strings may lead to one database.

        def work(db: Database, target: Target) -> list[Finding]:
            settled: list[Finding] = []
            with in_turn:
                interventions.notice_departures(db, target, pattern)
                for one in examine(db, target, self.policies.schedule, [pattern], extent).tables:
                    if (events := [f for f in one.findings if f.kind == finding and f.event]) and one.memory.id:
                        interventions.acknowledge(db, one.memory.id, one.name, events, reason)
                        settled += [replace(event, table=one.name, database=db.label) for event in events]
            return settled

        found, errors = targets.in_each(wanted, work)
        if not any(found) and not errors:
            raise LifecycleError(f"{pattern}: has no past event {finding} to acknowledge. See: lifecycle audit")
        return [event for some in found for event in some], errors

    def _in_its_zone(self, table: str, moment: datetime | None) -> datetime | None:
        if not moment or moment.tzinfo:
            return utc(moment)
        if len(zones := self.zones_of(table)) > 1:
            raise UsageError(f"{table} may match policies in several time zones. Write each time with its zone.")
        return utc(in_zone(moment, zones[0]))


def _id_range(start: int | None, end: int | None) -> IdRange | None:
    if start is None and end is None:
        return None
    lower, upper = LOWEST_ID if start is None else start, HIGHEST_ID if end is None else end
    if not LOWEST_ID <= lower < upper <= HIGHEST_ID:
        raise UsageError("--from-id must be below --to-id, and both within 10^40 of zero. --to-id is left out.")
    return lower, upper


def _not_found(pattern: Pattern) -> str:
    return f"{pattern}: {'does not exist' if pattern.exact else 'matches no partitioned table'}"
