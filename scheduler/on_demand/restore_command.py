"""`restore`: finds a detached table or an archive, makes sure that it is this table's, and plans its way back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from scheduler import planner
from scheduler.actions import restore, tidy
from scheduler.archives import copy_format, manifest, storage
from scheduler.db import blueprints, catalog, defaults, measure
from scheduler.db.connection import SLOW, Database
from scheduler.ddl import alignment, citus, subscribers
from scheduler.ddl.quoting import ident
from scheduler.engine import interventions
from scheduler.engine.dispatch import Control
from scheduler.engine.reconcile import ready
from scheduler.engine.targets import Target
from scheduler.errors import LifecycleError
from scheduler.ledger import archive_records, sources
from scheduler.ledger.archive_records import Trail
from scheduler.model.bounds import BEGINNING, END, Bound, overlap
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.plan import TablePlan
from scheduler.model.remembered import Hold
from scheduler.model.results import Result
from scheduler.model.step import Step
from scheduler.model.tree import Column, Partition
from scheduler.on_demand.one_table import carry_out, situation_of, verified
from scheduler.policy.names import Name, parse_name
from scheduler.retention.holds import holds_of
from scheduler.schemes import layout
from scheduler.schemes.layout import TICK
from scheduler.situation import Situation


@dataclass(frozen=True)
class Restore:
    target: Target
    table: Name
    wanted: str
    """The partition's name, as the history shows it."""
    source: str | None
    reason: str
    approved: bool

    def plan(self, db: Database) -> TablePlan:
        situation = situation_of(db, self.target, self.table, self._needs)
        observed = situation.observed
        if any(self._is_wanted(partition.name) for partition in observed.partitions):
            raise LifecycleError(f"{self.table}: {self.wanted} is attached already, so there is nothing to restore.")
        trail = Trail([], {}, {}, False, set())
        if observed.memory.id and (ledger := sources.find(db, situation.server)):
            trail = archive_records.trail(db, ledger.history, observed.memory.id, self.wanted)
        detached = self._detached(situation)
        if detached and trail.emptied:
            self._refuse("its table was emptied for a drop. Let a run drop it, and then restore it from its archive")
        step = self._from_table(db, situation, detached) if detached else self._from_archive(db, situation, trail)
        parts: list[Step | Finding] = [*tidy.plan(situation), step]
        if names := [publication.name for publication in subscribers.publications(observed.line)]:
            message = f"the subscribers of {', '.join(names)} were sent no drop, and are sent no restored rows."
            parts.append(Finding(FindingKind.PUBLISHED, message, attention=False))
        return planner.assemble(situation, parts, self.approved)

    def run(self, db: Database, control: Control) -> Result:
        """The hold comes first, so that no run can remove what is on its way back."""
        server = ready(db)
        plan = self.plan(db)
        step, hold = plan.steps[-1], None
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
        return Result((verified(db, server, self.target, self.table, result, control)[0],), hold=hold)

    def _needs(self, situation: Situation) -> list[Needs]:
        detached = self._detached(situation)
        own = [Needs(sized=(detached,), nodes=(detached.oid,), belongings=(detached.oid,))] if detached else []
        return [tidy.needs(situation), *own]

    def _is_wanted(self, name: Name) -> bool:
        return self.wanted in (name.name, str(name), ident(name.name))

    def _detached(self, situation: Situation) -> Partition | None:
        found = (partition for partition in situation.observed.detached.values() if self._is_wanted(partition.name))
        return None if self.source else next(found, None)

    def _refuse(self, why: str) -> NoReturn:
        raise LifecycleError(f"{self.table}: {self.wanted} cannot come back, because {why}. Nothing was changed.")

    def _doubt(self, why: str) -> None:
        if not self.approved:
            self._refuse(f"{why}. If you are sure that it is right, add --yes")

    def _check_columns(self, situation: Situation, stored: Sequence[Column], same_table: bool) -> None:
        current = situation.observed.node.columns
        numbered = same_table and all(column.number for column in stored)
        if why := alignment.misfit(stored, current, numbered):
            self._refuse(f"{why}. Load the rows elsewhere by hand")
        if why := alignment.doubt(stored, current, numbered):
            self._doubt(why)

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
        self._check_columns(situation, own_columns, same_table=True)
        wanted, own = blueprints.definition(db, observed.table.oid), blueprints.definition(db, old.oid)
        if why := alignment.other_generation(wanted, own):
            self._refuse(f"{why}. Drop that column from the detached table first")
        moves, rows = self._late_rows(db, situation, old), _rows_in(db, situation, old)
        return restore.from_table(situation, old, wanted, own, self.reason, moves, rows)

    def _from_archive(self, db: Database, situation: Situation, trail: Trail) -> Step:
        observed, table = situation.observed, situation.table
        location = self.source or self._find_archive(situation, trail)
        found = copy_format.verify(location)
        self._check_origin(situation, trail, location, found)
        here = found.get("database_identity") == situation.server.identity and found.get("table_oid") == table.oid
        self._check_columns(situation, manifest.columns_of(found), same_table=here)
        written_with, dropped_with = (_sql_for(location, by) for by in (trail.written_with, trail.dropped_with))
        encoding = found.get("encoding") or citus.encoding_of_old_archive(situation.server, written_with, dropped_with)
        if not encoding:
            self._refuse(f'{location} does not say how its text is encoded. Add "encoding" to it')
        name, bound = parse_name(found["partition"]), Bound(found["bound"])
        new = layout.as_partition(observed.key, 0, name, bound)
        left = any(table.name == name for table in observed.loading)
        if not left and catalog.exists(db, name):
            self._refuse(f"the name {name} is taken by another table. Rename that first")
        moves, wanted = self._late_rows(db, situation, new), blueprints.definition(db, table.oid)
        loaded = {**found, "encoding": encoding}
        return restore.from_archive(situation, new, wanted, self.reason, moves, location, loaded, left)

    def _check_origin(self, situation: Situation, trail: Trail, location: str, found: dict[str, Any]) -> None:
        """An archive that this table's history names is ours, wherever the database or the file has gone since."""
        server, name = situation.server, parse_name(found["partition"])
        if not self._is_wanted(name):
            self._refuse(f"{location} holds {name}")
        recorded = any(_same_file(known, location) for known in trail.written_with)
        if not recorded and found["table"] not in {str(self.table), *trail.names}:
            self._refuse(f"{location} has rows of another table, {found['table']}")
        if found.get("key") != situation.table.key:
            self._refuse(f"{location} is keyed by {found.get('key')}, and the table by {situation.table.key}")
        if not recorded and found.get("database_identity") != server.identity:
            whose = "was written by another database" if "database_identity" in found else "may be another database's"
            if not self.source:
                self._refuse(f"{location} {whose}. To load it all the same, name it with --from")
            if "database_identity" in found or found.get("database") != server.database:
                self._doubt(f"{location} {whose}")

    def _find_archive(self, situation: Situation, trail: Trail) -> str:
        """The archive of each drop that no restore has undone, else whatever the policy's folder has."""
        found = [location for location in trail.outstanding if storage.exists(location)]
        if not found and situation.policy.archive:
            folder = manifest.folder(situation.policy.archive, situation.server.database, self.table)
            prefix = f"{manifest.segment(self.wanted)}."
            names = [name for name in sorted(storage.sizes_in(folder)) if name.startswith(prefix)]
            found = [f"{folder}/{name}" for name in names if name.endswith(manifest.SUFFIX)]
            if trail.outstanding:  # Another archive of the partition would have other rows than those dropped.
                found = [location for location in found if any(_same_file(location, o) for o in trail.outstanding)]
        if len(found) > 1:
            listed = ", ".join(found)
            raise LifecycleError(f"{self.table}: {self.wanted} has several archives. Choose with --from: {listed}")
        if not found:
            lost = f" Its archive is no longer at {trail.outstanding[-1]}." if trail.outstanding else ""
            raise LifecycleError(
                f"{self.table}: {self.wanted} is neither a detached partition nor in an archive.{lost} "
                f"See: lifecycle history {self.table}"
            )
        return found[0]


def _rows_in(db: Database, situation: Situation, table: Partition) -> int:
    """They decide how long foreign keys take to check, and an estimate without statistics can be ten times out."""
    question = f"SELECT count(*) FROM {ident(table.name)}"
    counted = measure.probe(db, {table: question}, SLOW)[table] if situation.table.outgoing else None
    size = situation.observed.sizes.get(table.oid)
    return counted if isinstance(counted, int) else size.rows if size else 0


def _sql_for(location: str, by_archive: dict[str, str]) -> str | None:
    return next((sql for known, sql in by_archive.items() if _same_file(known, location)), None)


def _same_file(one: str, other: str) -> bool:
    """The name has a random part, so it tells an archive apart in any folder."""
    return one.rpartition("/")[2] == other.rpartition("/")[2]
