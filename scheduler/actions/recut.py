"""Makes empty future partitions fit the interval, so that a change of it need not wait until they are used up.

Each transaction moves one bound by a few periods, and no instant is ever without a partition.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from scheduler import text
from scheduler.ddl import citus, extras, new_partition, removal, subscribers
from scheduler.ddl.attach import attach_statement, has_large_default
from scheduler.ddl.copy_tables import FAN_OUT
from scheduler.ddl.guards import Refusal, expect, expect_none
from scheduler.ddl.locks import lock_with_subpartitions, on_referrers, on_targets, transaction
from scheduler.ddl.quoting import ident, in_batches, regclass
from scheduler.model.bounds import END, Bound
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.phase import Forget, Mode, Note, Track, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Step, Way
from scheduler.model.tree import Kind, Partition
from scheduler.retention.age import is_removable
from scheduler.retention.limit import is_wide
from scheduler.schemes import pieces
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
    future = [p for p in future if is_removable(observed, p) and (p.kind is Kind.PLAIN or policy.subpartition)]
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
        yield situation.step(
            Action.RECUT, "re-cut", group[0], reason, Way(tuple(phases)), needs_window=True, leads_on=True
        )
    for why, names in stuck.items():
        message = f"{text.some(names)} cannot be re-cut to {situation.policy.interval}: {text.sentence(why)}"
        yield Finding(FindingKind.WIDE, message, attention=False)


def _obstacle(situation: Situation, group: Sequence[Partition]) -> str | None:
    observed = situation.observed
    if tied := [what for old in group for what in observed.belongings[old.oid].tied]:
        return f"{text.some(tied)} would be lost"
    if any(not publication.via_root for publication in subscribers.publications(observed.line)):
        return "subscribers know each partition by name"
    if situation.blueprint.locked:
        return "the newest partition, which new ones are to match, is locked"
    return "the default partition is large" if has_large_default(situation) else new_partition.obstacle(situation)


def _at_once(situation: Situation) -> int:
    """Each ATTACH scans the default partition."""
    quick = citus.abilities(situation.table).quick_ddl and situation.observed.default_rows.bytes < 1 << 20
    return FAN_OUT if quick and not situation.policy.subpartition else 1


def _cutting(situation: Situation, old: Partition, reason: str) -> Iterator[Transaction]:
    policy, observed = situation.policy, situation.observed
    ranges = pieces.soonest(policy, observed, old, situation.now)
    bounds = (Bound.of(*values) for values in pieces.values(observed, old, ranges))
    news = [new._replace(bound=bound) for new, bound in zip(situation.new_partitions(ranges), bounds, strict=True)]
    for number, some in enumerate(in_batches(news, _at_once(situation))):
        rest = old._replace(lower=some[-1].upper, bound=Bound.of(some[-1].bound.values[1], old.bound.values[1]))
        kept = rest if rest.lower < old.upper or old.upper == END else None
        said = f"{reason}; makes {', '.join(new.name.name for new in some)}"
        yield _exchange(situation, said, [old], some, kept, is_first=not number)


def _joining(situation: Situation, group: Sequence[Partition], reason: str) -> Iterator[Transaction]:
    (whole,) = situation.new_partitions([(group[0].lower, group[-1].upper)])
    for number, some in enumerate(in_batches(group, _at_once(situation))):
        grown = whole._replace(upper=some[-1].upper, bound=Bound.of(group[0].bound.values[0], some[-1].bound.values[1]))
        said = f"{reason}; {whole.name.name} takes the place of {', '.join(old.name.name for old in some)}"
        yield _exchange(situation, said, some, [] if number else [grown], grown if number else None, is_first=True)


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
    # A direct drop leaves the tables that it refers to alone, but a foreign key to the table forbids that.
    change += [removal.detach_statement(table, old) for old in leaving.values() if table.incoming or old not in dropped]
    change += [f"DROP TABLE {ident(old.name)}" for old in dropped]
    change += [attach_statement(table, one) for one in (*news, *filter(None, [rebound]))]
    prepare, locks = [], [*removal.parent_and(table, olds[0]), *map(lock_with_subpartitions, olds[1:])]
    for members in (situation.likeness.members(new, situation.taken) for new in news):
        prepare += [*new_partition.build(table, situation.blueprint, members), *new_partition.triggers(table, members)]
        change += extras.foreign_keys(table, members)
        change += new_partition.secure(situation.blueprint, [member.name for member in members])
        change += extras.identities(situation.blueprint, members)
        locks += extras.locks(members)
    notes: list[Note] = [Forget(old.relation) for old in dropped]
    notes += [Track(one.name, one.bound, State.ATTACHED) for one in (*news, *filter(None, [rebound]))]
    exchanging = transaction(
        situation,
        situation.record(Action.RECUT, reason, olds[0]),
        change,
        [*locks, *on_targets(table, Mode.EXCLUSIVE), *on_referrers(table, Mode.EXCLUSIVE)],
        prepare=tuple(prepare),
        expects=tuple(observed.place(old) for old in olds) if is_first else (),
        notes=tuple(notes),
    )
    return exchanging._replace(budget=citus.budget_for_ddl(table, situation.policy))
