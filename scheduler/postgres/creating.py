"""SQL that adds a partition."""

from dataclasses import dataclass

from scheduler.planning.creation import grid_for
from scheduler.planning.plan import Plan, Step
from scheduler.planning.snapshot import Snapshot
from scheduler.postgres import blueprint as sibling
from scheduler.postgres import citus, moving
from scheduler.postgres.blueprint import Blueprint
from scheduler.postgres.fence import SCANNED_BYTES, Fence, take_down
from scheduler.postgres.locks import EXCLUSIVE, SHARE_ROW, SHARE_UPDATE, Lock, Script, on_neighbours, on_table
from scheduler.postgres.quoting import ident, literal
from scheduler.postgres.ranges import between, bound_clause


def has_large_default(snapshot: Snapshot) -> bool:
    return bool(snapshot.table.default) and snapshot.default_rows.bytes > SCANNED_BYTES


def can_fence(snapshot: Snapshot) -> bool:
    return snapshot.table.default_kind == "r" and not snapshot.table.sharded


def most_moved(snapshot: Snapshot, blueprint: Blueprint) -> int:
    """How many rows a run may move for one period. -1 when even the scan of the default would stall writers."""
    if has_large_default(snapshot) and not can_fence(snapshot):
        return -1
    return moving.SWEPT_ROWS if moving.can_sweep(snapshot.table, blueprint) else moving.locked_rows(snapshot.table)


@dataclass(frozen=True)
class Creation:
    plan: Plan
    step: Step
    blueprint: Blueprint
    may_pause: bool = False
    """Set by `rescue`, once it has said so: all rows move under the lock, however many."""

    @property
    def sweeps(self) -> bool:
        table = self.plan.state.table
        many = self.step.moves > moving.locked_rows(table)
        return many and not self.may_pause and moving.can_sweep(table, self.blueprint)

    @property
    def fence(self) -> Fence | None:
        snapshot = self.plan.state
        if not snapshot.table.default or self.may_pause or not can_fence(snapshot):
            return None
        if not has_large_default(snapshot):
            return None
        return Fence(
            snapshot.table,
            snapshot.table.default,
            self.blueprint.file,
            self.step.values,
            False,
            not self.step.moves,
            not self.sweeps,
        )

    @property
    def suits_citus(self) -> bool:
        policy, snapshot = self.plan.policy, self.plan.state
        if policy.create_with != "auto" or policy.subpartition or self.step.moves or has_large_default(snapshot):
            return False
        return citus.can_create(snapshot.table, grid_for(policy, snapshot), snapshot.partitions, self.step.partition)

    def with_citus(self) -> Script:
        table, new = self.plan.state.table, self.step.partition
        locks = [on_table(table, EXCLUSIVE), *on_neighbours(table, SHARE_ROW, SHARE_ROW)]
        change = [
            *citus.create(table, grid_for(self.plan.policy, self.plan.state), new, self.step.values),
            *sibling.furnish(table, self.blueprint, [new.name]),
            *sibling.secure(self.blueprint, [new.name]),
        ]
        return Script(locks, change, settings=citus.settings(table), cap=citus.CREATE_CAP)

    def with_attach(self) -> Script:
        """LIKE plus ATTACH, because PARTITION OF would lock the parent exclusively."""
        table, name, split = self.plan.state.table, self.step.partition.name, self.plan.policy.subpartition
        names = sibling.family(name, split)
        script = self.attach_existing()
        script.prepare[:0] = [
            *sibling.create_like(table, self.blueprint, name, split),
            *sibling.furnish(table, self.blueprint, names),
            *citus.distribute(table, name),
        ]
        script.change += sibling.secure(self.blueprint, names)
        return script

    def attach_existing(self) -> Script:
        table, new = self.plan.state.table, self.step.partition
        attach = f"ALTER TABLE {ident(table.name)} ATTACH PARTITION {ident(new.name)} {bound_clause(*self.step.values)}"
        neighbours = on_neighbours(table, SHARE_ROW, SHARE_ROW)
        script = Script([on_table(table, SHARE_UPDATE), *neighbours], [attach], settings=citus.settings(table))
        if table.default:
            self._around_default(script, attach)
        return script

    def _around_default(self, script: Script, attach: str) -> None:
        """An insert that was routed to the default partition before the ATTACH would fail after it, so writers
        wait at the parent. When rows move, readers wait there too, or they would look in the old place.
        """
        table, name, blueprint, fence = (self.plan.state.table, self.step.partition.name, self.blueprint, self.fence)
        assert table.default
        moves = bool(self.step.moves or fence or self.may_pause)
        script.locks[:1] = [on_table(table, EXCLUSIVE if moves else SHARE_ROW), Lock(table.default, EXCLUSIVE)]
        in_range = between(table, *self.step.values)
        before: list[str] = []
        after = take_down(table.default, blueprint.fences + ([fence.name] if fence else []))
        if self.sweeps or self.may_pause:  # Spares ATTACH a scan of the new table.
            proof = ident("lifecycle_bounds")
            script.prepare.append(f"ALTER TABLE {ident(name)} ADD CONSTRAINT {proof} CHECK {in_range}")
            after.append(f"ALTER TABLE {ident(name)} DROP CONSTRAINT {proof}")
            script.slow = True
        if self.sweeps:
            script.prepare.append(moving.sweep(table, blueprint, table.default, in_range, name))
        elif fence:
            script.prepare.append(fence.expect_few(2 * moving.locked_rows(table)))
        if moves:
            left = fence.strays if fence else in_range
            if blueprint.published and not table.sharded:
                before, arrive = moving.via_staging(table, blueprint, table.default, left, name)
                after = arrive + after
            else:
                before = moving.take_out(table, blueprint, table.default, left, name)
            if table.incoming and not self.may_pause:  # How long the checks take depends on the other table.
                script.cap = self.plan.policy.lock_timeout.seconds * (10 if table.sharded else 1)
        if fence:
            script.change = [fence.expect_standing(), *before, *fence.closed_for(attach), *after]
        else:
            script.change = [*before, attach, *after]

    def expect_absent(self) -> str:
        name = literal(ident(self.step.partition.name))
        return f"SELECT lifecycle.expect(to_regclass({name}) IS NULL, 'the partition was created meanwhile')"
