"""Makes a plain table partitioned, online and without copying its rows."""

from itertools import chain, count
from math import ceil
from typing import NamedTuple

from scheduler.ddl import citus, citus_conversion, convert_preview
from scheduler.ddl.attach import is_quick_to_scan
from scheduler.ddl.conversion import NEW_KEY, Conversion, Stage, remove_fence
from scheduler.ddl.fence import Fence, IndexedFence
from scheduler.ddl.locks import (
    CONFLICTS,
    WHOLE_TABLE,
    lock,
    on_targets,
    outlast_snapshots,
    slow_transaction,
    transaction,
)
from scheduler.ddl.plain_table import MARGIN, Keys, PlainTable, Unfinished
from scheduler.ddl.quoting import ident, oids
from scheduler.errors import LifecycleError
from scheduler.model.definitions import Index
from scheduler.model.phase import Alone, Lock, Mode, Record, Snapshots, Succession, Track, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Extension, Lane, Phase, Setback, Step, Way
from scheduler.model.tree import Partition
from scheduler.policy.names import Name, quoted
from scheduler.schemes.naming import with_suffix
from scheduler.schemes.time_ranges import grid_for, new_partitions
from scheduler.situation import Situation


class Choices(NamedTuple):
    extend_keys: bool
    default: bool


def first_partition(situation: Situation, keys: Keys) -> Partition:
    grid, now = grid_for(situation.policy, situation.observed), situation.now
    period = grid.floor(min(keys.oldest or now, now)), grid.next(max(keys.newest or now, now + MARGIN))
    policy = situation.policy.model_copy(update={"partition_schema": None})  # The table is renamed where it is.
    return new_partitions(policy, situation.observed, [period], situation.taken)[0]


def plan(situation: Situation, first: Partition, plain: PlainTable, choices: Choices) -> tuple[Step, list[str]]:
    """The step, and what will change in words."""
    table, default = situation.table, _default_name(situation) if choices.default else None
    fence = _fence(situation, first, plain.bytes)
    conversion = Conversion(
        situation, first, default, plain.definition, plain.grants, plain.sequences, plain.carried, fence
    )
    emptied = [
        f"{what} reads it with ONLY, and would find no rows. Remove ONLY"
        for what in conversion.reading_only(plain.by_hand.after)
    ]
    if (
        refusals := plain.obstacles
        + emptied
        + convert_preview.key_refusals(conversion, plain.keys, choices.extend_keys)
    ):
        raise LifecycleError(convert_preview.refusal(table.name, refusals, plain))
    swapping = _swapping(conversion)
    phases = (*_building_indexes(conversion), *_making_ready(conversion), swapping)
    way = Way(phases, tuple(_undoing(situation, bool(fence), plain.sequences)))
    reason = f"becomes partitioned by {quoted(table.column or '')}"
    step = situation.step(Action.CONVERT, "converted", None, reason, way, lane=Lane.CREATION)
    step = _with_pause(situation, step, citus_conversion.seconds_on_shards(swapping.change, plain.shards))
    return step, [*convert_preview.changes(conversion, plain), convert_preview.pause(conversion, step)]


def plan_abort(situation: Situation, left: Unfinished) -> Step | None:
    """None if there is nothing to take away."""
    phases: list[Phase] = [*_undoing(situation, left.fence, left.freed_sequences), *map(_dropping, left.indexes)]
    reason = "removes what an unfinished conversion left"
    way = Way(tuple(phases))
    return situation.step(Action.TIDY, "tidied", None, reason, way, lane=Lane.CREATION) if phases else None


def _default_name(situation: Situation) -> Name:
    name = situation.table.name
    suffixes = chain(["_default"], (f"_default_{number}" for number in count(2)))
    names = (name._replace(name=with_suffix(name.name, suffix)) for suffix in suffixes)
    return next(name for name in names if name not in situation.taken)


def _fence(situation: Situation, first: Partition, size: int | None) -> Fence | None:
    table = situation.table
    if size is not None and is_quick_to_scan(situation, 2 * size):
        return None
    kind = Fence if Fence.can_stand_on(table, table.kind) else IndexedFence
    return kind(table, table.relation, first.bound.values, keeps_range=True)


def _with_pause(situation: Situation, step: Step, expected: float) -> Step:
    """Agreeing to a conversion approves the pause that it was shown with, and no longer one."""
    if expected <= situation.policy.pause:
        return step._replace(extensions=())
    why = "a longer pause was agreed to"
    limit = Extension(ceil(4 * expected), situation.policy.lock_wait, why, (Setback.SLOW,), needs_approval=True)
    return step._replace(needs=expected, extensions=(limit,))


def _dropping(index: Name) -> Alone:
    """A build that was cut short may have left it on only some of a table's shards."""
    record = Record(Action.TIDY, f"drop {index.name}, which an unfinished conversion left")
    return Alone(record, f"DROP INDEX CONCURRENTLY IF EXISTS {ident(index)}", WHOLE_TABLE)


def _undoing(situation: Situation, fenced: bool, sequences: list[tuple[Name, str]]) -> list[Transaction]:
    """The indexes stay, since they are costly to build."""
    table, found = situation.table, []
    # The name is another table's once a swap has been made.
    expects = (situation.observed.node.fingerprint._replace(digest=None),)
    if fenced:
        record = Record(Action.TIDY, "take down the fence of an unfinished conversion")
        whole = lock(table.relation, Mode.EXCLUSIVE)
        found.append(transaction(situation, record, remove_fence(table, table.name), [whole], expects=expects))
    if tying := citus_conversion.tie_sequences_on_workers(table, sequences):
        record = Record(Action.TIDY, "tie its sequences to it again, after an unfinished conversion")
        found.append(transaction(situation, record, tying, [lock(table.relation, Mode.SHARE_UPDATE)], expects=expects))
    return found


def _building_key(conversion: Conversion, key: Index) -> Alone:
    table, reason = conversion.table, f"build {quoted(key.name)} again with the time column"
    if citus.abilities(table).building_keys_freely:
        return Alone(Record(Action.CONVERT, f"{reason}, blocking no one"), conversion.build(key), WHOLE_TABLE)
    wait = conversion.situation.policy.lock_wait
    # The limit also ends its wait for older transactions, and leaves an invalid index. So those are awaited first.
    checks = (
        outlast_snapshots(conversion.situation),
        f"SELECT lifecycle.await_quiet({oids([table.oid])}, ARRAY['{CONFLICTS[Mode.SHARE_ROW]}'], '{wait:.3f} s', 1)",
    )
    record = Record(Action.CONVERT, f"{reason}, blocking writers for a moment as it begins")
    return Alone(record, conversion.build(key), WHOLE_TABLE, checks=checks, lock_wait=wait)


def _building_indexes(conversion: Conversion) -> list[Phase]:
    wanted = {conversion.new_key(key): _building_key(conversion, key) for key in conversion.short_keys}
    if isinstance(fence := conversion.fence, IndexedFence):
        record = Record(Action.CONVERT, "index the rows outside the first partition, blocking no one")
        wanted[conversion.index_of(fence)] = Alone(record, conversion.build_index_of(fence), WHOLE_TABLE)
    dropping = []
    for index in conversion.definition.indexes:
        name = conversion.table.name._replace(name=index.name)
        if name in wanted and index.valid:
            del wanted[name]
        elif index.name.startswith(NEW_KEY):
            dropping.append(_dropping(name))
    return [*dropping, *wanted.values()]


def _making_ready(conversion: Conversion) -> list[Phase]:
    situation, fence, phases = conversion.situation, conversion.fence, list[Phase]()
    whole, steady = (lock(conversion.table.relation, mode) for mode in (Mode.EXCLUSIVE, Mode.SHARE_UPDATE))
    if fence:
        record = Record(Action.CONVERT, "put up a fence, which rejects no write")
        function = fence.create_function() if isinstance(fence, IndexedFence) else []
        phases.append(transaction(situation, record, fence.put_up(), [whole], prepare=tuple(function)))
    if isinstance(fence, IndexedFence):
        record = Record(Action.CONVERT, "validate the fence, blocking no one")
        phases.append(slow_transaction(situation, record, fence.validate(), early_locks=(steady,)))
    if statements := conversion.make_ready():
        record = Record(Action.CONVERT, "get its checks and sequences ready to be shared with a parent")
        phases.append(slow_transaction(situation, record, statements, early_locks=(steady,)))
    return phases


def _swapping(conversion: Conversion) -> Transaction:
    situation, table, fence, first = conversion.situation, conversion.table, conversion.fence, conversion.first
    prepare = []
    if isinstance(fence, IndexedFence):
        prepare.append(fence.expect_standing())
    elif fence:
        prepare += [*fence.validate(), fence.note_strays()]
    # Another run may have been aborted since, and only now does our lock keep that out.
    prepare += citus_conversion.free_sequences_on_workers(table, conversion.sequences)
    prepare += [*citus_conversion.expect_shards_alike(table), *conversion.build_parent()]
    prepare += citus.expect_no_snapshots_on_workers(table)
    # Queries lock a view before its table, so we must too.
    views = [Lock(table.relation, Mode.EXCLUSIVE, statement) for statement in conversion.stage(Stage.LOCKING)]
    slow = bool(fence) or not citus.abilities(table).quick_ddl
    return transaction(
        situation,
        situation.record(Action.CONVERT, "swap the tables, in one short transaction", first),
        [*conversion.swap(), *citus.ask_workers_again(table)],
        [*views, lock(table.relation, Mode.EXCLUSIVE), *on_targets(table, Mode.EXCLUSIVE)],
        prepare=tuple(prepare),
        early_locks=(lock(table.relation, Mode.SHARE_UPDATE),) if slow else (),
        time_limit=WHOLE_TABLE if slow else None,
        outlasts=Snapshots.ALL,
        notes=(Succession(table.oid, table.name), Track(first.name, first.bound, State.ATTACHED, bool(fence))),
    )
