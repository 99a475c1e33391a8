"""Makes empty future partitions fit the interval, so that a change of it need not wait until they are used up.

Each transaction moves one bound by a few periods, and no instant is ever without a partition.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby, pairwise

from scheduler import text
from scheduler.ddl import citus, extras, new_partition, removal, subscribers
from scheduler.ddl.attach import attach_statement, has_large_default
from scheduler.ddl.copy_tables import FAN_OUT
from scheduler.ddl.guards import Refusal, expect, expect_no_predicate_locks, expect_none
from scheduler.ddl.locks import giving_way, lock_with_subpartitions, on_referrers, on_targets, transaction
from scheduler.ddl.quoting import ident, in_batches, regclass
from scheduler.model.bounds import Bound
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.phase import Forget, Mode, Note, Snapshots, Track, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Step, Way
from scheduler.model.tree import Identity, Kind, Partition
from scheduler.retention.age import is_removable
from scheduler.retention.holds import hold_on
from scheduler.retention.limit import is_wide
from scheduler.schemes import pieces
from scheduler.schemes.naming import names_for
from scheduler.schemes.time_ranges import grid_for
from scheduler.situation import Situation

ORDER = 70


def _groups(situation: Situation) -> list[list[Partition]]:
    """A future partition that is too wide, or several that make up exactly one period."""
    policy, observed, now = situation.policy, situation.observed, situation.now
    if policy.by_ids or not policy.create or not observed.partitions or observed.partitions[-1].lower <= now:
        return []
    grid, found = grid_for(policy, observed), []
    future = [p for p in observed.partitions if p.lower > now and not grid.is_period(p.lower, p.upper)]
    future = [p for p in future if is_removable(observed, p) and p.upper - p.lower <= pieces.WIDEST_PERIOD]
    for _, some in groupby(future, lambda partition: grid.floor(partition.lower)):
        group = list(some)
        joined = all(a.bound.values[1] == b.bound.values[0] for a, b in pairwise(group))
        if joined and grid.is_period(group[0].lower, group[-1].upper):
            found.append(group)
        elif is_wide(policy, observed, group[-1]) and pieces.soonest(policy, observed, group[-1], now):
            found.append(group[-1:])
    return found


def needs(situation: Situation) -> Needs:
    olds = tuple(old for group in _groups(situation) for old in group)
    oids = tuple(old.oid for old in olds)
    return Needs(counted=olds, nodes=oids, blueprint=True, belongings=oids) if olds else Needs()


def plan(situation: Situation) -> Iterator[Step | Finding]:
    observed, stuck = situation.observed, dict[str, list[str]]()
    for group in _groups(situation):
        if not all(
            (size := observed.sizes.get(old.oid)) and size.empty and old.oid in observed.belongings for old in group
        ):
            continue
        if why := _obstacle(situation, group):
            stuck.setdefault(why, []).extend(observed.label(old.name) for old in group)
            continue
        reason = f"is empty, and does not fit the interval of {situation.policy.interval}"
        phases = _joining(situation, group, reason) if len(group) > 1 else _cutting(situation, group[0], reason)
        has_keys = situation.table.outgoing or situation.table.incoming
        subject, way = group[0]._replace(upper=group[-1].upper), Way(tuple(giving_way(phases) if has_keys else phases))
        yield situation.step(
            Action.RECUT, "re-cut", subject, reason, way, needs_window=True, leads_on=True, yields_to_holds=True
        )
    for why, names in stuck.items():
        message = f"{text.some(names)} cannot be re-cut to {situation.policy.interval}: {text.sentence(why)}"
        yield Finding(FindingKind.WIDE, message, attention=False)


def _obstacle(situation: Situation, group: Sequence[Partition]) -> str | None:
    observed = situation.observed
    if any(old.kind is not Kind.PLAIN for old in group):
        return "only plain tables are re-cut"
    for hold in filter(None, (hold_on(observed, old, situation.now) for old in group)):
        return f"hold {hold.id} keeps them"
    owns = [observed.belongings[old.oid] for old in group]
    given = {e.definition for member in situation.likeness.members(group[0], set()) for e in member.extras}
    lost = [what for own in owns for what in own.tied]
    lost += [extra.definition for own in owns for extra in own.extras if extra.definition not in given]
    lost += [what for own in owns for what in own.defaults]
    lost += ["their tablespace" for own in owns if own.tablespace != situation.blueprint.tablespace]
    identities = {observed.nodes[old.oid].identity for old in group} - {Identity.DEFAULT, situation.blueprint.identity}
    lost += ["their replica identity"] if identities else []
    lost += ["their comment" for own in owns if own.comment]
    lost += ["a grant" for own in owns if set(own.grants) != set(owns[0].grants)]
    if lost:
        return f"{text.some(list(dict.fromkeys(lost)))} would be lost"
    if unique := [extra.definition for own in owns for extra in own.extras if extra.is_unique]:
        return f"{unique[0]} holds within each partition, so it would come to mean something else"
    if any(not publication.via_root for publication in subscribers.publications(observed.line)):
        return "subscribers know each partition by name"
    if situation.blueprint.locked:
        return "the newest partition, which new ones are to match, is locked"
    return "the default partition is large" if has_large_default(situation) else new_partition.obstacle(situation)


def _at_once(situation: Situation) -> int:
    """Each ATTACH scans the default partition."""
    quick = citus.abilities(situation.table).quick_ddl and situation.observed.default_rows.bytes < 1 << 20
    return FAN_OUT if quick and not situation.policy.subpartition else 1


def _is_named_for(situation: Situation, old: Partition, lower: datetime, upper: datetime) -> bool:
    """Then it stays as that period, since a new partition could not have the name."""
    grid = grid_for(situation.policy, situation.observed)
    return old.name == next(names_for(situation.policy, situation.table.name, grid, lower, upper))


def _cutting(situation: Situation, old: Partition, reason: str) -> Iterator[Transaction]:
    policy, observed = situation.policy, situation.observed
    ranges = pieces.soonest(policy, observed, old, situation.now)
    bounds = (Bound.of(*values) for values in pieces.values(observed, old, ranges))
    news = [new._replace(bound=bound) for new, bound in zip(situation.new_partitions(ranges), bounds, strict=True)]
    from_its_end = news[-1].upper == old.upper and _is_named_for(situation, old, *ranges[0])
    for number, some in enumerate(in_batches(news[:0:-1] if from_its_end else news, _at_once(situation))):
        last, (lower, upper) = some[-1], old.bound.values
        rest = old._replace(lower=last.upper, bound=Bound.of(last.bound.values[1], upper))
        if from_its_end:
            rest = old._replace(upper=last.lower, bound=Bound.of(lower, last.bound.values[0]))
        said = f"{reason}; makes {', '.join(new.name.name for new in some)}"
        kept = rest if rest.lower < rest.upper else None
        yield _exchange(situation, said, [old], some, kept, is_first=not number)


def _joining(situation: Situation, group: Sequence[Partition], reason: str) -> Iterator[Transaction]:
    period = (group[0].lower, group[-1].upper)
    stays = _is_named_for(situation, group[0], *period)
    (whole,) = group[:1] if stays else situation.new_partitions([period])
    for number, some in enumerate(in_batches(group, _at_once(situation))):
        grown = whole._replace(upper=some[-1].upper, bound=Bound.of(group[0].bound.values[0], some[-1].bound.values[1]))
        said = f"{reason}; {whole.name.name} takes the place of {', '.join(old.name.name for old in some)}"
        exists = stays or number
        yield _exchange(situation, said, some, [] if exists else [grown], grown if exists else None, is_first=True)


def _exchange(
    situation: Situation,
    reason: str,
    olds: Sequence[Partition],
    news: Sequence[Partition],
    rebound: Partition | None,
    is_first: bool,
) -> Transaction:
    """Attaches `news`, and gives `rebound` its new bounds. The other `olds` are dropped, if they are still empty."""
    table, observed = situation.table, situation.observed
    leaving = {old.name: old for old in (*olds, *filter(None, [rebound]))}
    dropped = [old for old in olds if not rebound or old.name != rebound.name]
    change = [expect(f"{regclass(old.name)}::oid = {old.oid:d}", "it was replaced", Refusal.STALE) for old in olds]
    change += [subscribers.expect_unsubscribed(observed.family(old.oid)) for old in olds]
    change += [expect_none(ident(name), f"{name.name} has rows now", Refusal.STALE) for name in leaving]
    change.append(expect_no_predicate_locks([old.oid for old in olds]))
    # A direct drop leaves the tables that it refers to alone, but a foreign key to the table forbids that.
    change += [removal.detach_statement(table, old) for old in leaving.values() if table.incoming or old not in dropped]
    change += [f"DROP TABLE {ident(old.name)}" for old in dropped]
    change += [attach_statement(table, one) for one in (*news, *filter(None, [rebound]))]
    prepare, locks = [], [*removal.parent_and(table, olds[0]), *map(lock_with_subpartitions, olds[1:])]
    for members in (situation.likeness.members(new, situation.taken) for new in news):
        prepare += [*new_partition.build(table, situation.blueprint, members), *new_partition.triggers(table, members)]
        change += extras.foreign_keys(table, members)
        change += new_partition.secure(situation.blueprint, [member.name for member in members])
        change += [*extras.identities(situation.blueprint, members), *new_partition.pass_identity_down(members)]
        locks += extras.locks(members)
    prepare += [grant % ident(new.name) for new in news for grant in observed.belongings[olds[0].oid].grants]
    for one in (*news, *filter(None, [rebound])):
        change[:0] = [new_partition.close_like(old.name, one.name) for old in olds if old.name != one.name]
    notes: list[Note] = [Forget(old.relation) for old in dropped]
    notes += [new_partition.noted(situation, new) for new in news]
    notes += [Track(rebound.name, rebound.bound, State.ATTACHED)] if rebound else []
    exchanging = transaction(
        situation,
        situation.record(Action.RECUT, reason, olds[0]),
        [*change, *citus.ask_workers_again(table)],
        [*locks, *on_targets(table, Mode.EXCLUSIVE), *on_referrers(table, Mode.EXCLUSIVE)],
        prepare=(*prepare, *citus.expect_no_snapshots_on_workers(table)),
        outlasts=Snapshots.ALL,  # One may still see a row that has since moved out.
        expects=tuple(observed.place(old) for old in olds) if is_first else (),
        notes=tuple(notes),
    )
    return exchanging._replace(budget=citus.budget_for_ddl(table, situation.policy))
