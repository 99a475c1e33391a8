"""`Lifecycle`: the one door for the command line, the service and users' own code."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from enum import StrEnum
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from scheduler import planner, saved_plan, text
from scheduler.controls import Controls
from scheduler.db import catalog
from scheduler.db.connection import SLOW, Database
from scheduler.engine import targets
from scheduler.engine.dispatch import Control
from scheduler.engine.observe import Depth, survey
from scheduler.engine.reconcile import Only, Run, not_owner
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError, UsageError
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.plan import TablePlan, shown
from scheduler.model.results import News, Plan, PlannedTable, Result
from scheduler.model.step import Action, Approval, Step
from scheduler.policy.names import Pattern, parse_identifier
from scheduler.selection import checked_reason, new_table, storable, utc, without_credentials

if TYPE_CHECKING:  # Each command imports only what it needs, since imports are most of an idle run.
    from scheduler.on_demand.convert_command import Convert
    from scheduler.on_demand.restore_command import Restore
    from scheduler.on_demand.split_command import Split
    from scheduler.reports.audit import AuditReport
    from scheduler.reports.inventory import Inventory
    from scheduler.reports.records import History
    from scheduler.reports.status import StatusReport
    from scheduler.reports.stored_archives import ArchiveReport

__all__ = ["Control", "Lifecycle", "Only", "RestoreOptions"]


class RestoreOptions(TypedDict, total=False):
    """For an archive. Columns are named as SQL reads them."""

    into: str | None
    """A new plain table to take the rows, with no hold. Without a schema, it is in the table's."""
    rename: Mapping[str, str]
    """From a column of the archive to one of the table."""
    skip: Iterable[str]
    set: Mapping[str, str]
    """SQL for the value of a column. It can read the archive's columns, and is recorded."""


class Lifecycle(Controls):
    """A policy file, and the databases that it names.

    Each method opens its own connections and closes them again, prints nothing, and raises only `LifecycleError`.
    A table is named as SQL reads it, or by a pattern; with none, all are meant. A time without a zone is in UTC,
    or for a hold in the policy's zone. Where there are several databases, one that fails is listed in the result's
    `errors`, and the others are still served.
    """

    def plan(self, *tables: str, at: datetime | None = None) -> Plan:
        """All that a run may do, now or as if it were `at`. It changes nothing."""
        chosen, wanted = self._choose(tables)

        def work(db: Database, target: Target) -> list[PlannedTable]:
            found = survey(db, target, chosen, Depth(analyze_for=Control.analyze_for), at=utc(at))
            plans = []
            for plan in shown(list(found.plans.values())):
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
        ignore_window: bool = False,
    ) -> Result:
        """Plans and applies until nothing is left. `approve` is everything, or steps that wait for approval."""
        (chosen, wanted), control, approval = self._choose(tables), control or Control(), _approvals(approve)
        if only is not None and only not in list(Only):
            raise UsageError(f'only: "{only}" is not one of: {", ".join(Only)}.')
        part = Only(only) if only else None

        def work(db: Database, target: Target) -> Result:
            return Run(db, target, control, approval(db), part, ignore_window).routine(chosen)

        found, errors = targets.in_each(wanted, work, control.stop)
        result = _joined(found, errors)
        _require_match(chosen, result.tables, result.errors)
        return result

    def status(
        self, *tables: str, at: datetime | None = None, thorough: bool = False, control: Control | None = None
    ) -> "StatusReport":
        """Each table's health, worst first. `thorough` also checks the whole history and the archives, as an audit."""
        from scheduler.reports import status
        from scheduler.reports.examination import Extent, examine

        (chosen, wanted), extent = self._choose(tables), Extent(utc(at), thorough=thorough)
        found, errors = targets.in_each(
            wanted,
            lambda db, target: examine(db, target, self.policies.schedule, chosen, extent),
            control.stop if control else None,
        )
        report = status.report(found, errors, self.policies.path, thorough)
        _require_match(chosen, report.tables, errors)
        return report

    def audit(
        self,
        *tables: str,
        since: datetime | None = None,
        until: datetime | None = None,
        against: str | PathLike[str] | None = None,
        at: datetime | None = None,
        archives: bool = True,
    ) -> "AuditReport":
        """Whether retention is met, with the evidence. `against` is an earlier report in JSON."""
        from scheduler.reports import audit, tampering
        from scheduler.reports.examination import Extent, examine

        (chosen, wanted), schedule, since, until = self._choose(tables), self.policies.schedule, utc(since), utc(until)
        extent = Extent(utc(at), SLOW, thorough=True, archives=archives, since=since or BEGINNING, until=until or END)
        if extent.since >= extent.until:
            raise UsageError("--since must be before --until.")
        heads = tampering.earlier_heads(Path(against)) if against else []
        earlier = tampering.heads_by_database(heads, [target.dsn for target in self._targets])

        def work(db: Database, target: Target) -> audit.Audit:
            examination = examine(db, target, schedule, chosen, replace(extent, earlier=earlier[target.dsn]))
            return audit.read(db, examination, schedule)

        found, errors = targets.in_each(wanted, work)
        report = audit.AuditReport(audit.with_each_removal_once(found), errors, since, until)
        _require_match(chosen, report.tables, errors)
        return report

    def history(self, *tables: str, since: datetime | None = None, actions: Sequence[str] = ()) -> "History":
        """The records, oldest first. They are read as you iterate."""
        from scheduler.reports.records import History, Source

        known = dict.fromkeys(map(str, (*Action, *_own_actions())))
        if unknown := [action for action in actions if action not in known]:
            raise UsageError(f'--action: "{unknown[0]}" is not one of: {", ".join(known)}.')
        chosen, wanted = self._choose(tables, need_policies=False)
        return History(*targets.in_each(wanted, lambda db, _: Source.find(db, chosen, utc(since), actions)))

    def partitions(self, table: str, at: datetime | None = None) -> "Inventory":
        """Each partition's bounds, size and state, why it is kept, and when it goes. For tenants, those of all."""
        from scheduler.reports import inventory

        target, name = self._one(table)
        with Database(target.dsn) as db:
            return inventory.read(db, target, name, utc(at))

    def news(self, status: "StatusReport", *results: Result) -> list[News]:
        """The findings that are new after these runs, and the tables that have recovered. Each is given out once."""
        from scheduler.reports.news import since_last_told

        def work(db: Database, target: Target) -> list[News]:
            statuses = [one for one in status.tables if one.database == db.label]
            runs = [one for result in results for one in result.tables if one.plan.database == db.label]
            return since_last_told(db, statuses, runs, status.thorough)

        return [one for some in targets.in_each(self._targets, work)[0] for one in some]

    def take_back(self, lost: Sequence[News]) -> None:
        """This news reached no one, so it is given out again."""
        from scheduler.reports import news

        targets.in_each(self._targets, lambda db, _: news.take_back(db, lost))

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

    def plan_restore(
        self,
        table: str,
        partition: str,
        source: str | None = None,
        approve: bool = False,
        **options: Unpack[RestoreOptions],
    ) -> Plan:
        command = self._restore(table, partition, source, None, approve, options)
        return _preview(command.target, command.plan)

    def restore(
        self,
        table: str,
        partition: str,
        source: str | None = None,
        reason: str | None = None,
        approve: bool = False,
        control: Control | None = None,
        **options: Unpack[RestoreOptions],
    ) -> Result:
        """Brings back a detached or archived partition, under a hold. `source` is the location of a manifest."""
        command, control = self._restore(table, partition, source, reason, approve, options), control or Control()
        with Database(command.target.dsn, control.stop) as db:
            return command.run(db, control)

    def archives(
        self, *tables: str, source: str | None = None, verify: bool = False, control: Control | None = None
    ) -> "ArchiveReport":
        """What is stored. `verify` reads it all back. `source` is a folder to look in, with no database asked."""
        from scheduler.reports import stored_archives

        chosen = [targets.resolve(written, self.policies.policies) for written in tables]
        if source is None:
            report = stored_archives.of_policies(self._targets, chosen)
        else:
            report = stored_archives.of_folder(without_credentials("--from", source), chosen)
        if chosen and not report.archives and not report.errors:
            raise LifecycleError(f"{', '.join(map(str, chosen))}: has no archive.")
        return stored_archives.verified(report, control or Control()) if verify else report

    def plan_convert(self, table: str, by: str, extend_keys: bool = False, *, default: bool = True) -> Plan:
        command = self._convert(table, by, extend_keys, default)
        return _preview(command.target, command.plan)

    def convert(
        self,
        table: str,
        by: str,
        extend_keys: bool = False,
        confirm: Callable[[Plan], bool] = lambda plan: True,
        control: Control | None = None,
        *,
        default: bool = True,
    ) -> Result:
        """Makes a plain table partitioned by the column `by`, if `confirm` agrees to the plan.

        That covers the pause in its step's `needs`. Without `default`, the table gets no default partition.
        """
        command, control = self._convert(table, by, extend_keys, default), control or Control()
        with Database(command.target.dsn, control.stop) as db:
            plan = command.plan(db)
            if not confirm(Plan((PlannedTable.of(plan, catalog.server(db)),))) or not plan.steps:
                return Result()
            return Result((command.run(db, plan, control),))

    def abort_convert(self, table: str, approve: bool = False, control: Control | None = None) -> Result:
        """Removes what an unfinished conversion left, if anything. `approve` allows a pause over `max_pause`."""
        from scheduler.on_demand.convert_command import Abort

        command, control = Abort(*self._one(table)), control or Control()
        with Database(command.target.dsn, control.stop) as db:
            return command.run(db, _yes_or_no(approve), control)

    def plan_split(self, table: str, partition: str | None = None) -> Plan:
        command = self._split(table, partition)
        return _preview(command.target, command.plan)

    def split(
        self,
        table: str,
        partition: str | None = None,
        confirm: Callable[[Plan], bool] = lambda plan: True,
        control: Control | None = None,
    ) -> Result:
        """Cuts partitions that are wider than `interval` into periods, if `confirm` agrees to the plan.

        That also approves a pause which the plan announces.
        """
        command, control = self._split(table, partition), control or Control()
        with Database(command.target.dsn, control.stop) as db:
            plan = command.plan(db)
            if not confirm(Plan((PlannedTable.of(plan, catalog.server(db)),))):
                return Result()
            return Result((command.run(db, plan, control),))

    def abort_split(self, table: str) -> Result:
        """Removes every copy of the table's partitions that is not yet in place."""
        command = self._split(table, None, abort=True)
        with Database(command.target.dsn) as db:
            return Result((command.run(db, command.plan(db), Control()),))

    def draft(self, source: str | None = None, dsns: Sequence[str] = ()) -> tuple[str, list[str]]:
        """The text of a policy file, and what was left out of it. `source` is `pg_partman`, or a ppm file.

        `dsns` are the databases to read, in place of this object's own.
        """
        from scheduler.importers import drafting

        if isinstance(dsns, str):
            raise UsageError("dsns: must be a list of connection strings.")
        found = drafting.draft(source, dsns or [target.dsn for target in self._targets])
        return found.text(), found.left_out

    def _split(self, table: str, partition: str | None, abort: bool = False) -> "Split":
        from scheduler.on_demand.split_command import Split

        return Split(*self._one(table), partition, abort)

    def _restore(
        self, table: str, partition: str, source: str | None, reason: str | None, approve: bool, options: RestoreOptions
    ) -> "Restore":
        from scheduler.on_demand import column_changes
        from scheduler.on_demand.restore_command import Restore

        if unknown := sorted(options.keys() - RestoreOptions.__optional_keys__):
            raise UsageError(f"restore has no option {unknown[0]}.")
        changes = column_changes.parse(options.get("rename", {}), options.get("skip", ()), options.get("set", {}))
        storable("--rename, --skip or --set", "".join([*changes.rename.values(), *changes.set, *changes.set.values()]))
        (target, name), written = self._one(table), options.get("into")
        into = None if written is None else new_table("--into", written, name.schema)
        source = source and without_credentials("--from", source)
        reason = checked_reason(reason or f"restored {storable('PARTITION', partition)}")
        return Restore(target, name, partition, source, reason, _yes_or_no(approve), changes, into)

    def _convert(self, table: str, by: str, extend_keys: bool, default: bool) -> "Convert":
        from scheduler.actions.convert import Choices
        from scheduler.on_demand.convert_command import Convert

        try:
            column = parse_identifier(by)
        except ValueError as problem:
            raise UsageError(f"--by: {problem}") from None
        return Convert(*self._one(table), column, Choices(extend_keys, default))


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


def _own_actions() -> list[StrEnum]:
    """Those that a file in `actions` names by itself."""
    return [action for module in planner.routine_actions() for action in getattr(module, "ACTIONS", ())]


def _require_match(chosen: Sequence[Pattern], found: Sequence[Any], errors: Sequence[LifecycleError]) -> None:
    if chosen and not found and not errors:
        raise LifecycleError(f"{', '.join(map(str, chosen))}: matches no partitioned table.")


def _joined(results: Sequence[Result], errors: tuple[LifecycleError, ...]) -> Result:
    tables = tuple(table for result in results for table in result.tables)
    return Result(tables, (*errors, *(error for result in results for error in result.errors)))


def _preview(target: Target, make: Callable[[Database], TablePlan]) -> Plan:
    with Database(target.dsn) as db:
        return Plan((PlannedTable.of(make(db), catalog.server(db)),))
