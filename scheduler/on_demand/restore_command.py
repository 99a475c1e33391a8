"""`restore`: finds a detached table or an archive, makes sure that it is this table's, and plans its way back."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from scheduler import planner
from scheduler.actions import restore, tidy
from scheduler.archives import manifest, storage, stored
from scheduler.db import catalog, column_types, defaults, measure, restoring
from scheduler.db.connection import SLOW, Database
from scheduler.ddl import alignment, citus, subscribers
from scheduler.ddl.loading import Source, enclosed
from scheduler.ddl.quoting import ident
from scheduler.engine import interventions
from scheduler.engine.dispatch import Control
from scheduler.engine.reconcile import ready
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError, Rejected, UsageError
from scheduler.ledger import archive_records, sources
from scheduler.ledger.archive_records import Trail, file_name
from scheduler.model.bounds import BEGINNING, END, Bound, overlap
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.phase import Outcome
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Hold
from scheduler.model.results import Result, TableResult
from scheduler.model.step import Action, Step
from scheduler.model.transfers import Changes
from scheduler.model.tree import Partition
from scheduler.on_demand import archive_choice, column_changes
from scheduler.on_demand.one_table import carry_out, is_called, situation_of, verified
from scheduler.policy.names import Name, parse_name, quoted
from scheduler.retention.holds import holds_of
from scheduler.schemes import layout
from scheduler.schemes.layout import TICK
from scheduler.situation import Situation

_OR_INTO = "To get the rows as they are, in a table of their own, add --into TABLE."


@dataclass(frozen=True)
class Restore:
    target: Target
    table: Name
    wanted: str
    """The partition's name, with or without its schema."""
    source: str | None
    reason: str
    approved: bool
    changes: Changes
    into: Name | None

    def plan(self, db: Database) -> TablePlan:
        situation = situation_of(db, self.target, self.table, self._needs)
        observed, trail = situation.observed, Trail([], {}, {}, False, set(), set(), set(), [])
        if observed.memory.id and (ledger := sources.find(db, situation.server)):
            labels = {one.partition for one in archive_records.every(db, ledger, observed.memory.id)}
            trail = archive_records.trail(db, ledger, observed.memory.id, self._as_recorded(labels))
        if self.into:
            return planner.assemble(situation, self._into_table(db, situation, trail, self.into), self.approved)
        if any(self._is_wanted(partition.name) for partition in observed.partitions):
            rest = " To read its archived rows, add --into TABLE." if trail.dropped_with or self.source else ""
            raise LifecycleError(f"{self.table}: {self.wanted} is attached already.{rest}")
        detached = self._detached(situation)
        if detached and trail.emptied:
            self._refuse("its table was emptied for a drop. Let a run drop it, and then restore it from its archive")
        step = self._from_table(db, situation, detached) if detached else self._from_archives(db, situation, trail)
        parts: list[Step | Finding] = [*tidy.plan(situation), step, *self._left_out(trail, detached)]
        if names := [publication.name for publication in subscribers.publications(observed.line)]:
            message = f"the subscribers of {', '.join(names)} were sent no drop, and are sent no restored rows."
            parts.append(Finding(FindingKind.PUBLISHED, message, attention=False))
        return planner.assemble(situation, parts, self.approved)

    def run(self, db: Database, control: Control) -> Result:
        """The hold comes first, so that no run can remove what is on its way back."""
        server = ready(db)
        plan = self.plan(db)
        if self.into:
            return Result((carry_out(db, server, plan, self.plan, self.approved, control),))
        step, hold, earlier = plan.steps[-1], None, None
        assert step.partition
        if not step.waits:
            ids = step.partition.ids
            period = (BEGINNING, END) if ids else (step.partition.lower, step.partition.upper)
            lasting = (one for one in holds_of(plan.observed, plan.now) if not one.until)
            same = (one for one in lasting if (one.lower, one.upper) == period and one.ids == ids)
            earlier = next((one for one in same if one.reason == self.reason), None)
            wanted = Hold(0, plan.oid, str(self.table), *period, None, self.reason, server.now, server.role, ids=ids)
            hold = earlier or interventions.place_holds(db, [plan.observed.table], [wanted])[0]
        result = carry_out(db, server, plan, self.plan, self.approved, control)
        is_archived = not step.partition.oid
        failed = any(one.action is Action.RESTORE and outcome is Outcome.FAILED for one, outcome in result.missed)
        if hold and failed and is_archived and not earlier and not catalog.exists(db, step.partition.name):
            interventions.release(db, hold, "the restore failed, and left nothing to hold")
            hold = None
        result = _offering_into(result) if is_archived and failed else result
        return Result((verified(db, server, self.target, self.table, result, control)[0],), hold=hold)

    def _left_out(self, trail: Trail, detached: Partition | None) -> Iterator[Finding]:
        """Rows of the same partition that this restore does not bring back."""
        for location in trail.outstanding if not self.source else ():
            if file_name(location) in trail.removed:
                message = f"some rows of {self.wanted} are gone: {location} was removed under archive_retain."
            elif detached:
                message = f"earlier rows of {self.wanted} stay in {location}. To read them, use --from and --into."
            else:
                continue
            yield Finding(FindingKind.RESTORABLE, message, attention=False)
        for location in trail.others if not self.source else ():
            message = f"{location} may have other rows of {self.wanted}. To read them, use --from and --into."
            yield Finding(FindingKind.RESTORABLE, message, attention=False)
        if self.changes.skip and not self.into:
            skipped = ", ".join(map(quoted, sorted(self.changes.skip)))
            message = f"{skipped} will be only in a superseded archive once {self.wanted} expires again."
            yield Finding(FindingKind.RESTORABLE, message, attention=False)

    def _needs(self, situation: Situation) -> list[Needs]:
        detached = self._detached(situation)
        own = [Needs(sized=(detached,), nodes=(detached.oid,), belongings=(detached.oid,))] if detached else []
        return [tidy.needs(situation), *own]

    def _is_wanted(self, name: Name) -> bool:
        return is_called(name, self.wanted)

    def _as_recorded(self, labels: set[str]) -> str:
        """The history has a partition's schema only where that is not the table's."""
        if self.wanted in labels:
            return self.wanted
        meant = sorted(label for label in labels if any(map(self._is_wanted, _readings(label, self.table.schema))))
        if len(meant) > 1:
            self._refuse(f"several partitions had that name. Name one of: {', '.join(meant)}")
        return meant[0] if meant else self.wanted

    def _detached(self, situation: Situation) -> Partition | None:
        found = (partition for partition in situation.observed.detached.values() if self._is_wanted(partition.name))
        return None if self.source else next(found, None)

    def _refuse(self, why: str) -> NoReturn:
        raise LifecycleError(f"{self.table}: {self.wanted} cannot come back, because {why}. Nothing was changed.")

    def _doubt(self, why: str) -> None:
        if not self.approved:
            self._refuse(f"{why}. If you are sure that it is right, add --yes")

    def _late_rows(self, db: Database, situation: Situation, partition: Partition) -> int:
        """Those that the default partition has for the period, which must be free."""
        observed = situation.observed
        for other in observed.partitions:
            if overlap(other.span, partition.span) and TICK not in (
                other.upper - other.lower,
                partition.upper - partition.lower,
            ):
                self._refuse(f"{other.name.name} now covers some of its period")
        if not observed.default_rows.count:
            return 0
        return sum(defaults.count_periods(db, observed, [partition.span]).values())

    def _from_table(self, db: Database, situation: Situation, old: Partition) -> Step:
        observed, tracked = situation.observed, situation.observed.tracked(old.oid)
        own_columns = manifest.with_numbers(observed.nodes[old.oid].columns, tracked.columns if tracked else ())
        if any(self.changes):
            self._refuse("it is a detached table, and --rename, --skip and --set are for archives. Use ALTER TABLE")
        current, numbered = observed.node.columns, all(column.number for column in own_columns)
        if why := alignment.misfit(own_columns, current, numbered):
            self._refuse(f"{why}. Change the detached table to match")
        if why := alignment.doubt(own_columns, current, numbered):
            self._doubt(why)
        wanted, own = restoring.definition(db, observed.table.oid), restoring.definition(db, old.oid)
        if why := alignment.other_generation(wanted, own):
            self._refuse(f"{why}. Drop that column from the detached table first")
        moves, rows = self._late_rows(db, situation, old), _rows_in(db, situation, old)
        return restore.from_table(situation, old, wanted, own, self.reason, moves, rows)

    def _sources(self, db: Database, situation: Situation, trail: Trail) -> list[Source]:
        """Each has been checked against its hash."""
        locations = [self.source] if self.source else archive_choice.find(situation, trail, self.wanted)
        found = [_past_changed_domains(db, self._manifest(situation, trail, location)) for location in locations]
        types = column_types.known(db, (c["type"] for one in found for c in one["columns"] if self.changes.set))
        lenient = [{c["name"]: types[c["type"]].lenient for c in one["columns"] if types} for one in found]
        return list(map(Source, locations, found, column_changes.for_each(self.changes, found), lenient))

    def _manifest(self, situation: Situation, trail: Trail, location: str) -> dict[str, Any]:
        if file_name(location) in trail.removed and not storage.exists(location):
            self._refuse(f"{location} was removed under archive_retain")
        if file_name(location) in trail.superseded and self.source and not self.into:
            self._refuse(f"a newer archive has the rows of {location}. Leave out --from, or add --into TABLE")
        found = stored.check(location)
        self._check_origin(situation, trail, location, found)
        history = (archive_choice.sql_for(location, by) for by in (trail.written_with, trail.dropped_with))
        encoding = found.get("encoding") or citus.encoding_of_old_archive(situation.server, *history)
        if not encoding:
            self._refuse(f'{location} does not say how its text is encoded. Add "encoding" to it')
        return {**found, "encoding": encoding}

    def _check_origin(self, situation: Situation, trail: Trail, location: str, found: dict[str, Any]) -> None:
        server, name = situation.server, parse_name(found["partition"])
        if not self._is_wanted(name):
            self._refuse(f"{location} holds {name}")
        if archive_choice.of_another_table(situation, trail, location, found):
            self._refuse(f"{location} has rows of another table, {found['table']}")
        if not self.into and found.get("key") != situation.table.key:
            self._refuse(f"{location} is keyed by {found.get('key')}, and the table by {situation.table.key}")
        if not archive_choice.is_recorded(trail, location) and found.get("database_identity") != server.identity:
            whose = "was written by another database" if "database_identity" in found else "may be another database's"
            if not self.source:
                self._refuse(f"{location} {whose}. To load it all the same, name it with --from")
            if not self.into and ("database_identity" in found or found.get("database") != server.database):
                self._doubt(f"{location} {whose}")

    def _from_archives(self, db: Database, situation: Situation, trail: Trail) -> Step:
        observed, table = situation.observed, situation.table
        found, wanted = self._sources(db, situation, trail), restoring.definition(db, table.oid)
        for source in found:
            origin = (source.manifest.get("database_identity"), source.manifest.get("table_oid"))
            here = origin == (situation.server.identity, table.oid)
            numbered = here and all(column.number for column in manifest.columns_of(source.manifest))
            if why := column_changes.misfit(source, observed.node.columns, wanted, numbered):
                self._refuse(why)
            if why := column_changes.doubt(source, observed.node.columns, numbered):
                self._doubt(why)
            _types_of_expressions(db, source, {column.name: column.type for column in wanted.columns})
        if len({source.manifest["bound"] for source in found}) > 1:
            listed = ", ".join(source.location for source in found)
            self._refuse(f"its archives have different bounds. Use --into, or choose with --from: {listed}")
        name, bound = parse_name(found[0].manifest["partition"]), Bound(found[0].manifest["bound"])
        new = layout.as_partition(observed.key, 0, name, bound)
        left = any(table.name == name for table in observed.loading)
        if not left and catalog.exists(db, name):
            self._refuse(f"the name {name} is taken by another table. Rename that first")
        moves = self._late_rows(db, situation, new)
        return restore.from_archives(situation, new, wanted, self.reason, moves, found, left)

    def _into_table(self, db: Database, situation: Situation, trail: Trail, into: Name) -> list[Step | Finding]:
        if self._detached(situation) and not trail.outstanding:
            self._refuse("it is a detached table, which SQL can read as it is. --into is for archives")
        if catalog.exists(db, into):
            self._refuse(f"{into} exists, and --into makes a new table. Choose another name")
        if not restoring.has_schema(db, into.schema):
            self._refuse(f"there is no schema {quoted(into.schema)}")
        found = self._sources(db, situation, trail)
        types, notices = self._columns_for(db, found)
        if names := restoring.publishing_new_tables(db, situation.server, into.schema):
            message = f"{into} is unlogged, so that {', '.join(names)} does not publish it. A crash empties it."
            notices.append(Finding(FindingKind.PUBLISHED, message, attention=False))
        step = restore.into_table(situation, into, types, self.reason, found, bool(names))
        return [step, *notices, *self._left_out(trail, None)]

    def _columns_for(self, db: Database, found: list[Source]) -> tuple[dict[str, str], list[Finding]]:
        """The columns of a table that takes all of these archives, with their types."""
        named: dict[str, str] = {}
        for source in found:
            for column in source.manifest["columns"]:
                target = source.carried.get(column["name"])
                if target and named.setdefault(target, column["type"]) != column["type"]:
                    self._refuse(f"its archives have {quoted(target)} in different types. Choose one with --from")
        known = column_types.known(db, named.values())
        types = {name: known[type].declared for name, type in named.items()}
        gone = (name for name in named if types[name] != named[name])
        messages = [f"{quoted(name)} is text, since the database has no type {named[name]}." for name in gone]
        computed: dict[str, str] = {}
        for source in found:
            for name, type in _types_of_expressions(db, source, types).items():
                if name not in types and computed.setdefault(name, type) != type:
                    self._refuse(f"--set gives {quoted(name)} another type in each archive. Cast it to one")
        types |= computed
        if not types:
            self._refuse("--skip leaves no column")
        return types, [Finding(FindingKind.RESTORABLE, message, attention=False) for message in messages]


def _readings(label: str, schema: str) -> Iterator[Name]:
    yield Name(schema, label)
    if "." in label:
        with suppress(ValueError):
            yield parse_name(label)


def _past_changed_domains(db: Database, found: dict[str, Any]) -> dict[str, Any]:
    """A domain's name may be gone, or stand for another type by now. Its values are of the type that it had then."""
    then = found.get("base_types", {})
    domains = {column["name"]: column["type"] for column in found["columns"] if column["name"] in then}
    now = column_types.known(db, domains.values())
    return manifest.with_types(found, {name: then[name] for name in domains if now[domains[name]].base != then[name]})


def _types_of_expressions(db: Database, source: Source, types: Mapping[str, str]) -> dict[str, str]:
    """It also finds a mistake in one before anything is changed."""
    found = {}
    for name, expression in source.changes.set.items():
        try:
            found[name] = column_types.of_expression(db, enclosed(expression), source.staged_types(types))
        except Rejected as refusal:
            raise UsageError(f"--set {quoted(name)}: {refusal}. Nothing was changed.") from None
    return found


def _offering_into(result: TableResult) -> TableResult:
    findings = (
        replace(one, message=f"{one.message} {_OR_INTO}") if one.kind is FindingKind.FAILED else one
        for one in result.findings
    )
    return replace(result, findings=tuple(findings))


def _rows_in(db: Database, situation: Situation, table: Partition) -> int:
    """They decide how long foreign keys take to check, and an estimate without statistics can be ten times out."""
    question = f"SELECT count(*) FROM {ident(table.name)}"
    counted = measure.probe(db, {table: question}, SLOW)[table] if situation.table.outgoing else None
    size = situation.observed.sizes.get(table.oid)
    return counted if isinstance(counted, int) else size.rows if size else 0
