"""Makes a plain table partitioned, online and without copying its rows."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, count

from scheduler import text
from scheduler.ddl import removal
from scheduler.ddl.attach import is_quick_to_scan
from scheduler.ddl.conversion import NEW_KEY, Carried, Conversion, Stage
from scheduler.ddl.fence import Fence
from scheduler.ddl.locks import WHOLE_TABLE, lock, on_targets, transaction
from scheduler.ddl.move_rows import seconds_to_move
from scheduler.ddl.quoting import ident
from scheduler.errors import LifecycleError
from scheduler.model.bounds import END
from scheduler.model.definitions import Definition, Index
from scheduler.model.phase import Alone, Lock, Mode, Phase, Record, Snapshots, Succession, Track
from scheduler.model.remembered import State
from scheduler.model.step import Action, Lane, Step, Way
from scheduler.model.tree import Partition
from scheduler.policy.names import Name, quoted
from scheduler.retention.age import expires_at
from scheduler.schemes.naming import with_suffix
from scheduler.schemes.time_ranges import grid_for, new_partitions
from scheduler.situation import Situation

_MARGIN = timedelta(minutes=5)
"""The first partition takes new rows for at least this long, so that the swap finds few beyond it."""


@dataclass(frozen=True)
class Keys:
    """What the time column holds."""

    rows: int
    nulls: int
    far: int
    """Rows dated before any real time, or beyond the horizon."""
    oldest: datetime | None
    newest: datetime | None


@dataclass(frozen=True)
class PlainTable:
    keys: Keys
    bytes: int
    definition: Definition
    grants: list[str]
    options: str
    carried: list[Carried]
    obstacles: list[str]


def horizon(situation: Situation) -> datetime:
    policy = situation.policy
    return grid_for(policy, situation.observed).next(policy.lead.after(situation.now + _MARGIN, policy.timezone))


def first_partition(situation: Situation, keys: Keys) -> Partition:
    grid, now = grid_for(situation.policy, situation.observed), situation.now
    period = grid.floor(min(keys.oldest or now, now)), grid.next(max(keys.newest or now, now + _MARGIN))
    policy = situation.policy.model_copy(update={"partition_schema": None})  # The table is renamed where it is.
    return new_partitions(policy, situation.observed, [period], situation.taken)[0]


def plan(situation: Situation, first: Partition, plain: PlainTable, extend_keys: bool) -> tuple[Step, list[str]]:
    """The step, and what will change in words."""
    table = situation.table
    suffixes = chain(["_default"], (f"_default_{number}" for number in count(2)))
    names = (table.name._replace(name=with_suffix(table.name.name, suffix)) for suffix in suffixes)
    default = next(name for name in names if name not in situation.taken)
    indexes = [index for index in plain.definition.indexes if not index.name.startswith(NEW_KEY)]
    small = is_quick_to_scan(situation, 2 * plain.bytes)
    fence = None if small else Fence(table, table.relation, first.bound.values, keeps_range=True)
    conversion = Conversion(situation, first, default, indexes, plain.grants, plain.carried, fence)
    emptied = [f"{what} reads it with ONLY, and would find no rows. Remove ONLY" for what in conversion.reading_only]
    if refusals := plain.obstacles + emptied + _key_refusals(conversion, plain.keys, extend_keys):
        listed = "".join(f"\n  - {refusal}." for refusal in refusals)
        built = [table.name._replace(name=index.name) for index in plain.definition.indexes if index not in indexes]
        if not built:
            raise LifecycleError(f"{table.name}: cannot be converted, and nothing was changed:{listed}")
        undo = " ".join(f"DROP INDEX CONCURRENTLY {name};" for name in built)
        raise LifecycleError(
            f"{table.name}: cannot be converted:{listed}\nThe new keys stay for the next try. To give up, run: {undo}"
        )
    phases = (*_building_keys(conversion, plain.definition.indexes), *_swapping(conversion))
    way = Way(phases, (removal.take_fence_down(situation, fence),) if fence else ())
    reason = f"becomes partitioned by {quoted(table.column or '')}"
    step = situation.step(Action.CONVERT, "converted", None, reason, way, lane=Lane.CREATION)
    # Agreeing to a conversion is no approval of a long pause.
    return step._replace(extensions=()), _changes(conversion, plain)


def _building_keys(conversion: Conversion, present: list[Index]) -> list[Phase]:
    schema, phases = conversion.table.name.schema, list[Phase]()
    wanted = {conversion.new_key(index).name: index for index in conversion.short_keys}
    for index in present:
        if index.name in wanted and index.valid:
            del wanted[index.name]
        elif index.name.startswith(NEW_KEY):
            record = Record(Action.TIDY, f"drop {index.name}, which an earlier try left")
            phases.append(Alone(record, f"DROP INDEX CONCURRENTLY {ident(Name(schema, index.name))}", WHOLE_TABLE))
    for index in wanted.values():
        record = Record(Action.CONVERT, f"build {quoted(index.name)} again with the time column, blocking no one")
        phases.append(Alone(record, conversion.build(index), WHOLE_TABLE))
    return phases


def _swapping(conversion: Conversion) -> list[Phase]:
    situation, table, fence, first = conversion.situation, conversion.table, conversion.fence, conversion.first
    whole = lock(table.relation, Mode.EXCLUSIVE)
    # Queries lock a view before its table, so we must too.
    views = [Lock(table.relation, Mode.EXCLUSIVE, statement) for statement in conversion.stage(Stage.LOCKING)]
    swapping = transaction(
        situation,
        situation.record(Action.CONVERT, "swap the tables, in one short transaction", first),
        conversion.swap(),
        [*views, whole, *on_targets(table, Mode.EXCLUSIVE)],
        outlasts=Snapshots.ALL,
        notes=(Succession(table.oid, table.name), Track(first.name, first.bound, State.ATTACHED, bool(fence))),
    )
    if not fence:
        return [swapping]
    record = Record(Action.CONVERT, "put up a fence, which rejects no write")
    return [
        transaction(situation, record, fence.put_up(), [whole]),
        swapping._replace(
            early_locks=(lock(table.relation, Mode.SHARE_UPDATE),),
            prepare=(*fence.validate(), fence.note_strays()),
            time_limit=WHOLE_TABLE,
        ),
    ]


def _key_refusals(conversion: Conversion, keys: Keys, extend_keys: bool) -> list[str]:
    situation, refusals = conversion.situation, []
    column, strays = quoted(conversion.table.column or ""), keys.nulls + keys.far
    if not extend_keys:
        refusals += [
            f"the unique key {quoted(index.name)} lacks {column}, which every unique key of a partitioned table "
            f"must have. --extend-keys adds it, and then {_consequences(column, index)}"
            for index in conversion.short_keys
        ]
    nulls = f"{column} is NULL in {text.plural(keys.nulls, 'row')}"
    outliers = (
        f"{nulls}, and in {keys.far:,} it is far in the future (from {text.moment(horizon(situation))}) or the past"
    )
    most = int(situation.policy.pause / 2 / seconds_to_move(conversion.table, 1))
    if keys.nulls and any(index.primary for index in conversion.short_keys):
        refusals.append(f"{nulls}, and a primary key cannot be. Give those a time")
    elif strays > most:
        refusals.append(
            f"{outliers}. At most {most:,} can move to the default partition within max_pause. "
            "Correct the others, or the policy's key"
        )
    elif strays and conversion.move.obstacle:
        refusals.append(f"{outliers}. Those cannot move to the default partition: {conversion.move.obstacle}")
    return refusals


def _consequences(column: str, index: Index) -> str:
    before = ", ".join(quoted(name) if name else "an expression" for name in index.columns)
    return (
        f"({before}) is unique only together with {column}: ON CONFLICT ({before}) fails "
        "until it names both, and a foreign key to this table must carry both"
    )


def _changes(conversion: Conversion, plain: PlainTable) -> list[str]:
    table, first, policy, keys = conversion.table, conversion.first, conversion.situation.policy, plain.keys
    column, zone, expiry = quoted(table.column or ""), policy.timezone, expires_at(policy, first)
    changes = [
        f"{table.name} becomes partitioned by {column}, with a new partition every {policy.interval}.",
        f"Its {text.plural(keys.rows, 'row')} stay where they are, as the partition {first.name.name}, from "
        f"{text.moment(first.lower, zone)} to {text.moment(first.upper, zone)}.",
        "That partition is kept for ever, as the policy says."
        if expiry == END
        else f"That partition expires whole on {text.moment(expiry, zone)}. Until then its oldest rows stay too.",
        f"A default partition, {conversion.default.name}, takes any row outside the periods, so that no write fails.",
        *(f"The key {quoted(i.name)} gains {column}, so {_consequences(column, i)}." for i in conversion.short_keys),
    ]
    if keys.nulls:
        nulls = text.plural(keys.nulls, "row")
        changes.append(f"{nulls} where {column} is NULL move to the default partition, and never expire.")
    if keys.far:
        beyond = text.moment(horizon(conversion.situation), zone)
        changes.append(
            f"{text.plural(keys.far, 'row')} dated far in the future (from {beyond}) or the past "
            "move to the default partition."
        )
    nullable = any(own.name == table.column and not own.not_null for own in plain.definition.columns)
    if nullable and any(index.primary for index in conversion.short_keys):
        changes.append(f"{column} becomes NOT NULL, as part of the primary key.")
    if any(not publication.via_root for publication in conversion.situation.observed.node.publications):
        changes.append("Its publications get publish_via_partition_root, so subscribers still see one table.")
    if plain.options:
        changes.append(
            f"The storage options ({plain.options}) stay with the first partition, and new ones get them too."
        )
    return changes
