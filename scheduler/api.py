"""`Lifecycle`: the one door for the command line, the service and users' own code."""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from enum import StrEnum
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from scheduler import planner, saved_plan, text
from scheduler.db import catalog
from scheduler.db.address import describe
from scheduler.db.connection import Database
from scheduler.engine import holding, targets
from scheduler.engine.dispatch import Control
from scheduler.engine.matching import policy_for
from scheduler.engine.observe import Depth, survey
from scheduler.engine.reconcile import Only, Run, not_owner
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError, UsageError
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.plan import TablePlan
from scheduler.model.results import ListedHold, Plan, PlannedTable, Result
from scheduler.model.step import Action, Approval, Step
from scheduler.policy import file
from scheduler.policy.file import PolicyFile
from scheduler.policy.names import Name, Pattern, parse_identifier
from scheduler.policy.schedule import Schedule
from scheduler.policy.times import in_zone

if TYPE_CHECKING:  # Each command imports only what it needs, since imports are most of an idle run.
    from scheduler.on_demand.convert_command import Convert
    from scheduler.on_demand.restore_command import Restore
    from scheduler.reports.audit import AuditReport
    from scheduler.reports.records import History
    from scheduler.reports.status import StatusReport

__all__ = ["Control", "Lifecycle", "Only"]


class Lifecycle:
    """A policy file, and the databases that it names.

    Each method opens its own connections and closes them again, prints nothing, and raises only `LifecycleError`.
    A table is named as SQL reads it, or by a pattern; with none, all are meant. A time without a zone is in UTC,
    or for a hold in the policy's zone. Where there are several databases, one that fails is listed in the result's
    `errors`, and the others are still served.
    """

    def __init__(self, policies: PolicyFile | None = None, dsn: str | None = None, source: str = "the policy file"):
        """With no policies, only the history, holds and drafts can be used. `dsn` wins over the file."""
        self.policies = policies or PolicyFile((), Schedule.parse("@hourly"))
        self._targets, self._source = targets.targets_of(self.policies, dsn), source

    @classmethod
    def from_file(cls, path: str | PathLike[str], dsn: str | None = None) -> Self:
        return cls(file.load(Path(path)), dsn, str(path))

    def by_database(self) -> dict[str, Self]:
        """One for each connection string, which is its key."""
        parts = {target.dsn: copy(self) for target in self._targets}
        for target in self._targets:
            parts[target.dsn]._targets = [target]
        return parts

    @property
    def databases(self) -> list[str]:
        """Their addresses, with no user or password."""
        return [describe(target.dsn) for target in self._targets]

    def plan(self, *tables: str, at: datetime | None = None) -> Plan:
        """All that a run may do, now or as if it were `at`. It changes nothing."""
        chosen, wanted = self._choose(tables)

        def work(db: Database, target: Target) -> list[PlannedTable]:
            found = survey(db, target, chosen, Depth(analyze_for=Control.analyze_for), at=_utc(at))
            plans = []
            for plan in found.plans.values():
                finding = not_owner(plan, found.server) if plan.steps else None
                plans.append(replace(plan, findings=(*plan.findings, finding)) if finding else plan)
            return [PlannedTable.of(plan, found.server) for plan in plans]

        found, errors = targets.in_each(wanted, work)
        plan = Plan(tuple(table for some in found for table in some), errors)
        _require_match(chosen, plan.tables, errors)
        return plan

    def save(self, plan: Plan, path: str | PathLike[str]) -> None:
        """Writes a plan as JSON, for review and for `apply`."""
        saved_plan.write(plan, Path(path))

    def apply(
        self,
        plan: Plan | str | PathLike[str],
        approve: bool | Iterable[Step] = False,
        control: Control | None = None,
    ) -> Result:
        """Runs exactly this plan, or the one in this file.

        Each table is planned again, and is left alone with a finding unless that gives the same steps.
        """
        saved = [
            table for table in saved_plan.read(plan if isinstance(plan, Plan) else Path(plan)).tables if table.steps
        ]
        control, approval = control or Control(), _approvals(approve)
        found, errors = targets.in_each(
            self._targets, lambda db, target: Run(db, target, control, approval(db)).saved(saved), control.stop
        )
        served = {(table.database_identity, table.table) for _, some in found for table in some}
        if left := [table.table for table in saved if (table.database_identity, table.table) not in served]:
            why = "it was made for another database, or they have no policy now"
            why = f"its database failed, or {why}" if errors else why
            errors += (LifecycleError(f"the saved plan was not run on {text.some(left)}: {why}."),)
        return _joined([result for result, _ in found], errors)

    def run(
        self,
        *tables: str,
        only: Only | str | None = None,
        approve: bool | Iterable[Step] = False,
        control: Control | None = None,
    ) -> Result:
        """Plans and applies until nothing is left. `approve` is everything, or steps that wait for approval."""
        (chosen, wanted), control, approval = self._choose(tables), control or Control(), _approvals(approve)
        if only is not None and only not in list(Only):
            raise UsageError(f'only: "{only}" is not one of: {", ".join(Only)}.')
        part = Only(only) if only else None
        found, errors = targets.in_each(
            wanted, lambda db, target: Run(db, target, control, approval(db), part).routine(chosen), control.stop
        )
        result = _joined(found, errors)
        _require_match(chosen, result.tables, result.errors)
        return result

    def status(self, *tables: str, at: datetime | None = None, control: Control | None = None) -> "StatusReport":
        """Each table's health, worst first."""
        from scheduler.reports import status

        (chosen, wanted), schedule = self._choose(tables), self.policies.schedule
        found, errors = targets.in_each(
            wanted,
            lambda db, target: status.read(db, target, schedule, chosen, _utc(at)),
            control.stop if control else None,
        )
        report = status.StatusReport(status.worst_first([one for some in found for one in some]), errors)
        _require_match(chosen, report.tables, errors)
        return report

    def audit(
        self,
        *tables: str,
        since: datetime | None = None,
        against: str | PathLike[str] | None = None,
        at: datetime | None = None,
    ) -> "AuditReport":
        """Whether retention is met, with the evidence. `against` is an earlier report in JSON."""
        from scheduler.reports import audit, tampering

        (chosen, wanted), schedule = self._choose(tables), self.policies.schedule
        heads = tampering.earlier_heads(Path(against)) if against else []
        earlier = tampering.heads_by_database(heads, [target.dsn for target in self._targets])

        def work(db: Database, target: Target) -> audit.Audit:
            return audit.read(db, target, schedule, chosen, _utc(since), _utc(at), earlier[target.dsn])

        report = audit.AuditReport(*targets.in_each(wanted, work))
        _require_match(chosen, report.tables, report.errors)
        return report

    def history(self, *tables: str, since: datetime | None = None, actions: Sequence[str] = ()) -> "History":
        """The records, oldest first. They are read as you iterate."""
        from scheduler.reports.records import History, Source

        known = dict.fromkeys(map(str, (*Action, *_own_actions())))
        if unknown := [action for action in actions if action not in known]:
            raise UsageError(f'--action: "{unknown[0]}" is not one of: {", ".join(known)}.')
        chosen, wanted = self._choose(tables, need_policies=False)
        return History(*targets.in_each(wanted, lambda db, _: Source.find(db, chosen, _utc(since), actions)))

    def holds(self) -> tuple[list[ListedHold], tuple[LifecycleError, ...]]:
        """Those that have not been released, and the errors of any databases that could not be read."""
        found, errors = targets.in_each(self._targets, lambda db, _: holding.listed(db))
        return [hold for some in found for hold in some], errors

    def has_policy_for(self, table: str) -> bool:
        pattern = targets.resolve(table, self.policies.policies)
        return any(targets.overlap(pattern, policy.table) for policy in self.policies.policies)

    def zone_of(self, table: str) -> tzinfo:
        """The zone of the table's policy, or UTC."""
        target, name = self._one(table, need_policies=False)
        policy = policy_for(target.policies, name)
        return policy.timezone if policy else UTC

    def place_hold(
        self,
        table: str,
        reason: str,
        start: datetime | None = None,
        end: datetime | None = None,
        until: datetime | None = None,
    ) -> ListedHold:
        """Keeps every partition with rows from `start` to just before `end`. It is durable once this returns."""
        (target, name), zone = self._one(table, need_policies=False), self.zone_of(table)
        reason = _storable("--reason", reason)
        lower, upper = in_zone(start, zone) if start else BEGINNING, in_zone(end, zone) if end else END
        with Database(target.dsn) as db:
            return ListedHold(
                holding.place(db, name, lower, upper, until and in_zone(until, zone), reason), db.label, True
            )

    def release_hold(self, number: int, table: str | None = None) -> ListedHold:
        """`table` tells databases apart, where several have a hold of that number."""
        chosen, wanted = self._choose([table] if table else [], need_policies=False)
        listed, errors = targets.in_each(wanted, lambda db, target: [(target, one) for one in holding.listed(db)])
        if errors:  # The hold that is meant may be in the database that did not answer.
            raise errors[0]
        found = [(target, one) for some in listed for target, one in some if one.hold.id == number]
        found = [(target, one) for target, one in found if not chosen or one.hold.table == str(chosen[0])]
        if len(found) > 1:
            raise UsageError(
                f"Several databases have a hold {number}. Choose with --table, or with a file that names one."
            )
        if not found:
            raise LifecycleError(f"There is no hold {number} to release. See: lifecycle hold list")
        ((target, one),) = found
        with Database(target.dsn) as db:
            holding.release(db, one.hold)
        return replace(one, in_force=False)

    def plan_rescue(self, table: str) -> Plan:
        from scheduler.on_demand import rescue_command

        target, name = self._one(table)
        return _preview(target, lambda db: rescue_command.plan(db, target, name))

    def rescue(self, table: str, approve: bool = False, control: Control | None = None) -> Result:
        """Empties the default partition into its periods. `approve` allows a pause over `max_pause`."""
        from scheduler.on_demand import rescue_command

        (target, name), control = self._one(table), control or Control()
        with Database(target.dsn, control.stop) as db:
            return Result((rescue_command.run(db, target, name, _yes_or_no(approve), control),))

    def plan_restore(self, table: str, partition: str, source: str | None = None, approve: bool = False) -> Plan:
        command = self._restore(table, partition, source, None, approve)
        return _preview(command.target, command.plan)

    def restore(
        self,
        table: str,
        partition: str,
        source: str | None = None,
        reason: str | None = None,
        approve: bool = False,
        control: Control | None = None,
    ) -> Result:
        """Brings back a detached or archived partition, under a hold. `source` is the location of a manifest."""
        command, control = self._restore(table, partition, source, reason, approve), control or Control()
        with Database(command.target.dsn, control.stop) as db:
            return command.run(db, control)

    def plan_convert(self, table: str, by: str, extend_keys: bool = False) -> Plan:
        command = self._convert(table, by, extend_keys)
        return _preview(command.target, command.plan)

    def convert(
        self,
        table: str,
        by: str,
        extend_keys: bool = False,
        confirm: Callable[[Plan], bool] = lambda plan: True,
        control: Control | None = None,
    ) -> Result:
        """Makes a plain table partitioned by the column `by`, if `confirm` agrees to the plan."""
        command, control = self._convert(table, by, extend_keys), control or Control()
        with Database(command.target.dsn, control.stop) as db:
            plan = command.plan(db)
            if not confirm(Plan((PlannedTable.of(plan, catalog.server(db)),))) or not plan.steps:
                return Result()
            return Result((command.run(db, plan, control),))

    def draft(self, source: str | None = None) -> tuple[str, list[str]]:
        """The text of a policy file, and what was left out of it. `source` is `pg_partman`, or a ppm file."""
        from scheduler.importers import database, pg_partman, ppm

        if source and source != "pg_partman":
            found = ppm.draft(Path(source))
        else:
            with Database(self._targets[0].dsn) as db:
                found = pg_partman.draft(db) if source else database.draft(db)[0]
        return found.text(), found.left_out

    def _restore(self, table: str, partition: str, source: str | None, reason: str | None, approve: bool) -> "Restore":
        from scheduler.on_demand.restore_command import Restore

        reason = _storable("--reason", reason or f"restored {_storable('PARTITION', partition)}")
        return Restore(*self._one(table), partition, source, reason, _yes_or_no(approve))

    def _convert(self, table: str, by: str, extend_keys: bool) -> "Convert":
        from scheduler.on_demand.convert_command import Convert

        try:
            column = parse_identifier(by)
        except ValueError as problem:
            raise UsageError(f"--by: {problem}") from None
        return Convert(*self._one(table), column, extend_keys)

    def _choose(self, tables: Sequence[str], need_policies: bool = True) -> tuple[list[Pattern], list[Target]]:
        policies = self.policies.policies
        chosen = [targets.resolve(written, policies) for written in tables]
        for pattern in chosen if need_policies else ():
            if not any(targets.overlap(pattern, policy.table) for policy in policies):
                raise UsageError(f"{pattern}: has no policy in {self._source}. See: lifecycle validate")
        wanted = [t for t in self._targets if any(targets.overlap(c, p.table) for p in t.policies for c in chosen)]
        return chosen, wanted or self._targets

    def _one(self, table: str, need_policies: bool = True) -> tuple[Target, Name]:
        (pattern,), wanted = self._choose([table], need_policies)
        if not pattern.exact:
            raise UsageError(f"{pattern} is a pattern. Name one table.")
        if len(wanted) > 1:
            raise UsageError(f"{pattern} could be in several databases. Use a policy file that names only one.")
        return wanted[0], pattern.name


def _utc(moment: datetime | None) -> datetime | None:
    if moment and not 1900 <= moment.year <= 3000:
        raise UsageError(f"{moment:%Y-%m-%d} is not between the years 1900 and 3000.")
    return moment and in_zone(moment, UTC)


def _approvals(approve: bool | Iterable[Step]) -> Callable[[Database], Approval]:
    """A step is approved only in its own database, since a copy of that has the same names and OIDs."""
    if isinstance(approve, bool):
        return lambda db: approve
    steps = list(approve) if isinstance(approve, Iterable) else [approve]
    if not all(isinstance(step, Step) for step in steps):
        raise UsageError("approve: must be True, False, or a list of steps from a plan.")
    return lambda db: frozenset(step.id for step in steps if step.database == db.label)


def _yes_or_no(approve: bool) -> bool:
    """A setting that was read as text, such as "false", must not count as approval."""
    if not isinstance(approve, bool):
        raise UsageError("approve: must be True or False.")
    return approve


def _storable(label: str, written: str) -> str:
    """PostgreSQL's text has no NUL, and no stand-in for a byte that was not UTF-8."""
    if re.search("[\0\ud800-\udfff]", written):
        raise UsageError(f"{label}: has a character that cannot be stored. Write it as UTF-8, without NUL.")
    return written


def _own_actions() -> list[StrEnum]:
    """Those that a file in `actions` names by itself."""
    return [action for module in planner.routine_actions() for action in getattr(module, "ACTIONS", ())]


def _require_match(chosen: Sequence[Pattern], found: Sequence[Any], errors: Sequence[LifecycleError]) -> None:
    if chosen and not found and not errors:
        raise LifecycleError(f"{', '.join(map(str, chosen))}: matches no partitioned table.")


def _joined(results: Sequence[Result], errors: tuple[LifecycleError, ...]) -> Result:
    changes: dict[str, dict[str, str | None]] = {}
    for result in results:
        for database, some in result.changes.items():
            changes.setdefault(database, {}).update(some)
    tables = tuple(table for result in results for table in result.tables)
    return Result(tables, (*errors, *(error for result in results for error in result.errors)), changes)


def _preview(target: Target, make: Callable[[Database], TablePlan]) -> Plan:
    with Database(target.dsn) as db:
        return Plan((PlannedTable.of(make(db), catalog.server(db)),))
