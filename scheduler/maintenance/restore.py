"""Brings back a detached or archived partition, under a hold."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from scheduler import text
from scheduler.errors import LifecycleError
from scheduler.ledger import history, memory
from scheduler.ledger.history import Entry
from scheduler.maintenance import archive, holding, sealing, store
from scheduler.maintenance.retry import persist
from scheduler.maintenance.runner import one_table
from scheduler.maintenance.transaction import claim_partition, expect_unchanged, put_up, recorder, transact
from scheduler.planning.expiry import hold_on
from scheduler.planning.layout import decode_bound
from scheduler.planning.names import variant
from scheduler.planning.plan import Step
from scheduler.planning.snapshot import Hold, Partition, Size
from scheduler.policy.model import Policy
from scheduler.policy.names import Name, parse_name
from scheduler.postgres import aligning, blueprint, citus, defaults, removing
from scheduler.postgres.columns import columns_of
from scheduler.postgres.connection import SLOW, Database
from scheduler.postgres.creating import Creation
from scheduler.postgres.locks import EXCLUSIVE, SHARE_ROW, Script, on_neighbours
from scheduler.postgres.quoting import ident, idents, literal, regclass
from scheduler.postgres.ranges import between
from scheduler.postgres.settings import USERS_PATH, set_local


@dataclass
class Restore:
    db: Database
    policies: Sequence[Policy]
    table: Name
    reason: str

    def __post_init__(self) -> None:
        self.survey, self.plan = one_table(self.db, self.policies, self.table)
        self.blueprint = self.survey.blueprints[self.plan.oid]
        self.sql: list[str] = []

    def run(self, wanted: str, manifest_url: str | None = None) -> tuple[Partition, Hold]:
        """`wanted` is the partition's name as the history shows it."""
        snapshot = self.plan.state
        if any(self._is(p.name, wanted) for p in snapshot.partitions):
            raise LifecycleError(f"{self.table}: {wanted} is attached already, so there is nothing to restore.")
        detached = next((p for p in snapshot.detached.values() if self._is(p.name, wanted)), None)
        if detached and not manifest_url:
            hold, size = self._hold(detached), None
            partition = self._rebuilt(detached) if snapshot.table.sharded else detached
        else:
            manifest_url = manifest_url or self._find_archive(wanted)
            partition, hold, size = self._load(manifest_url, wanted)
        self._attach(partition, manifest_url, size)
        return partition, hold

    def _is(self, name: Name, wanted: str) -> bool:
        return wanted in (name.name, str(name), ident(name.name))

    def _find_archive(self, wanted: str) -> str:
        """The archive of each drop that no restore has undone, else whatever the policy's folder has."""
        outstanding: list[str] = []
        for values in history.read(self.db, [self.plan.memory.id or 0], None, ["drop", "restore"], "done"):
            record = dict(zip(history.FIELDS, values, strict=True))
            if record["partition"] == wanted and (url := json.loads(record["detail"] or "{}").get("archive")):
                outstanding = [other for other in outstanding if other != url]
                if record["action"] == "drop":
                    outstanding.append(url)
        found = [url for url in outstanding if store.exists(url)]
        if not found and self.plan.policy.archive:
            database = self.db.rows("SELECT current_database()")[0][0]
            found = store.manifests(archive.folder(self.plan.policy.archive, database, self.table), wanted)
        if len(found) > 1:
            raise LifecycleError(f"{self.table}: {wanted} has several archives. Choose with --from: {', '.join(found)}")
        if not found:
            lost = f" Its archive is no longer at {outstanding[-1]}." if outstanding else ""
            raise LifecycleError(
                f"{self.table}: {wanted} is neither a detached partition nor in an archive.{lost} "
                f"See: lifecycle history {self.table}"
            )
        return found[0]

    def _hold(self, partition: Partition) -> Hold:
        snapshot = self.plan.state
        for other in snapshot.partitions:
            if other.lower < partition.upper and partition.lower < other.upper:
                raise LifecycleError(
                    f"{self.table}: {partition.name.name} cannot come back, because {other.name.name} now covers "
                    "some of its period. Nothing was changed."
                )
        hold = hold_on(snapshot, partition, self.plan.now)
        if hold and (hold.lower, hold.upper, hold.reason, hold.until) == (*partition[3:5], self.reason, None):
            return hold  # From an earlier try.
        return holding.place(self.db, self.table, partition.lower, partition.upper, None, self.reason)

    def _change(self, script: Script, checks: Sequence[str] = (), after: Sequence[str] = ()) -> None:
        table, policy = self.plan.state.table, self.plan.policy
        self._persist(partial(transact, self.db, table, policy, script, checks=checks, after=after))

    def _persist(self, attempt: Callable[[], object]) -> None:
        persist(attempt, self.plan.policy.retry_for.seconds, self.db.stop)

    def _empty_table(self, name: Name) -> list[str]:
        table = self.plan.state.table
        return [
            *blueprint.create_like(table, self.blueprint, name, None, indexed=False),
            *blueprint.furnish(table, replace(self.blueprint, extra_indexes=[]), [name]),
            *[f"ALTER TABLE {ident(name)} ENABLE ROW LEVEL SECURITY"] * self.blueprint.row_security,
            *citus.distribute(table, name),
        ]

    def _made(self, partition: Partition) -> Partition:
        made = partition._replace(oid=self.db.rows(f"SELECT {regclass(partition.name)}::oid")[0][0])
        self.plan.state.detached[made.oid] = made
        return made

    def _rebuilt(self, old: Partition) -> Partition:
        """Citus renames a CHECK that is added to a distributed table, and ATTACH then does not know it."""
        table, table_id, copy = self.plan.state.table, self.plan.memory.id, variant(old.name, "_r")
        if not aligning.lacks_checks(self.db, table, old):
            return old
        stored = {c.name: c.type for c in columns_of(self.db, old.oid) if not c.generated}
        aligning.check_columns(stored, {c.name: c.type for c in columns_of(self.db, table.oid)}, str(old.name))
        columns = idents(list(stored))
        fill = f"INSERT INTO {ident(copy)} ({columns}) SELECT {columns} FROM {ident(old.name)}"
        swap = [f"DROP TABLE {ident(old.name)}", f"ALTER TABLE {ident(copy)} RENAME TO {ident(old.name.name)}"]
        prepare = [f"LOCK TABLE {ident(old.name)} IN SHARE MODE", *self._empty_table(copy), fill]
        locks = [removing.on_partition(old), *on_neighbours(table, EXCLUSIVE, None)]
        script = Script(locks, swap, prepare, citus.settings(table), slow=True)
        self._change(script, after=[memory.forget(table_id, [old.oid]), memory.track(table_id, [old], "kept")])
        self.sql += script.statements
        return self._made(old)

    def _load(self, url: str, wanted: str) -> tuple[Partition, Hold, Size]:
        table, table_id = self.plan.state.table, self.plan.memory.id
        manifest = store.verify(url)
        name = parse_name(manifest["partition"])
        if not self._is(name, wanted) or manifest.get("key") != table.column:
            raise LifecycleError(
                f"{url} holds {name}, keyed by {manifest.get('key')}, which is not what was asked for."
            )
        stored = {column["name"]: column["type"] for column in manifest["columns"]}
        aligning.check_columns(stored, {c.name: c.type for c in columns_of(self.db, table.oid)}, url)
        partition = Partition(0, name, manifest["bound"], *decode_bound(self.plan.state.key, manifest["bound"]))
        left = [t for t in self.plan.memory.tracked if (t.name, t.state, t.found) == (name, "loading", "detached")]
        if not left and self.db.rows(f"SELECT to_regclass({literal(ident(name))})")[0][0]:
            raise LifecycleError(f"{self.table}: the name {name} is taken by another table. Rename that first.")
        hold = self._hold(partition)
        made = self._empty_table(name)
        if left:  # From a restore that was cut off.
            made[:0] = [f"DROP TABLE {ident(name)}", memory.forget(table_id, [left[0].oid])]
        self._change(
            Script([], [], made, citus.settings(table)), after=[memory.track(table_id, [partition], "loading")]
        )
        partition = self._made(partition)
        copy = f"COPY {ident(name)} ({idents(list(stored))}) FROM STDIN"
        loading = f"SELECT state = 'loading' FROM lifecycle.partitions WHERE {memory.row_of(table_id, partition.oid)}"
        with self.db.transaction():
            self.db.send(
                [
                    *archive.PORTABLE,
                    claim_partition(partition.oid),
                    f"SELECT lifecycle.expect(({loading}), 'another restore is under way')",
                    *USERS_PATH,
                ]
            )
            if (loaded := self.db.copy_in(copy, store.read(url, manifest))) != manifest["rows"]:
                raise LifecycleError(f"{url}: {loaded:,} of its {manifest['rows']:,} rows arrived. Try again.")
            self.db.send([set_local("search_path", ""), memory.track(table_id, [partition], "kept")])
        self.sql += [*made, copy]
        return partition, hold, Size(manifest["bytes"], manifest["rows"], True)

    def _attach(self, partition: Partition, url: str | None, size: Size | None) -> None:
        plan, snapshot, table, name = self.plan, self.plan.state, self.plan.state.table, ident(partition.name)
        step = Step("restore", partition, self.reason, plan.now)
        self._persist(partial(sealing.unseal, self.db, plan, step))
        for statement, locks_others in aligning.alignment(self.db, table, partition):
            if locks_others:
                self._change(
                    Script([removing.on_partition(partition), *on_neighbours(table, SHARE_ROW, None)], [statement])
                )
            else:
                self.db.write(*citus.settings(table), statement, seconds=SLOW)
            self.sql.append(statement)
        # With this CHECK in place, ATTACH need not scan the table while it holds its locks.
        drop_proof = f"ALTER TABLE {name} DROP CONSTRAINT IF EXISTS lifecycle_restored"
        proof = f"ALTER TABLE {name} ADD CONSTRAINT lifecycle_restored CHECK {between(table, *step.values)}"
        self.db.write(*citus.settings(table), drop_proof, proof, seconds=SLOW)
        if table.default and snapshot.default_rows.count:
            step.moves = sum(defaults.count_periods(self.db, snapshot, [partition[3:5]]).values())
        if table.default and step.moves > min(snapshot.most_moved, 1000):
            raise LifecycleError(
                f"{self.table}: {partition.name.name} is kept as a plain table, since attaching it would hold up "
                f"writers: the default partition has {text.plural(snapshot.default_rows.count, 'row')}."
            )
        creation = Creation(plan, step, self.blueprint)
        if fence := creation.fence:
            self._persist(partial(put_up, self.db, plan.policy, fence, self.blueprint.fences))
        script = creation.attach_existing()
        # ATTACH replaces the table's own foreign keys, which locks their targets.
        script.locks = [lock._replace(mode=EXCLUSIVE) if not lock.explicit else lock for lock in script.locks]
        script.locks.append(removing.on_partition(partition))
        script.change += [drop_proof, *blueprint.secure(self.blueprint, [partition.name])]
        entry = Entry(
            "restore",
            f"{self.reason}; from {url or 'the detached table'}",
            plan.label(partition.name),
            partition.lower,
            partition.upper,
            [*self.sql, proof, *script.statements],
            size,
            detail={"archive": url} if url else None,
        )
        after = [recorder(plan).statement(entry), memory.track(plan.memory.id, [partition], "attached")]
        self._change(script, [expect_unchanged(plan, [step])], after)
        recorder(plan).log(entry)
