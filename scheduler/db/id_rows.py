"""Reads which ids rows have used, and how old those rows are. It does so only where a partition may have expired."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from scheduler.db import measure
from scheduler.db.connection import SLOW, Database
from scheduler.ddl.quoting import ident, literal, oids
from scheduler.ddl.ranges import key_column
from scheduler.errors import Busy, Rejected, TooSlow
from scheduler.model.bounds import BEGINNING, END, HIGHEST_ID, LONG_AGO, LOWEST_ID, IdRange
from scheduler.model.ids import Fill
from scheduler.model.observation import Observation
from scheduler.model.tree import Kind, Partition
from scheduler.policy.amounts import Ids
from scheduler.retention.age import has_expired
from scheduler.retention.holds import holds_on
from scheduler.schemes import id_ranges
from scheduler.situation import Situation

_HURRIED = 3.0
"""Seconds for each statement while other tables wait for their partitions."""
_MOST_SCANNED_IDS = 10_000
_MOST_SLICES = 100
_GONE = "42P01"
_MICROSECOND = "interval '1 us'"
_JUST_AFTER_LONG_AGO = "1101-01-02"

_Subject = tuple[int, Partition]
"""A table's OID, and one of its partitions."""


def with_rows_here(observed: Observation) -> list[Partition]:
    tables = [*observed.detached.values(), *observed.partitions] if observed.detached else observed.partitions
    return sorted((table for table in tables if table.kind is not Kind.FOREIGN), key=lambda table: table.span)


def may_expire(situation: Situation, reached: int) -> bool:
    """Whether anything could have expired if every id up to `reached` had been used."""
    observed, limit = situation.observed, situation.policy.floor(situation.now)
    ends = [span[1] for span in (*(p.span for p in observed.partitions[:1]), *observed.ids.in_default)]
    needed = limit.count if isinstance(limit, Ids) else 0
    return bool(observed.memory.tracked or (limit and ends and min(ends) + needed <= reached))


def _stored(observed: Observation) -> list[Partition]:
    """Not detached tables: anything may have been written to those, so their ids show nothing."""
    return [partition for partition in observed.partitions if partition.oid in observed.ids.stored]


def _highest_possible(observed: Observation) -> int:
    return next((p.span[1] - 1 for p in reversed(observed.partitions) if p.oid in observed.ids.stored), LOWEST_ID)


def read_expiry(
    db: Database, situations: Sequence[Situation], seconds: float, everything: bool, hurried: bool = False
) -> None:
    """A `hurried` look soon gives up, and marks the table as `slow`. Sizes must have been read before."""
    by_oid = {one.table.oid: one for one in situations if not one.observed.ids.unreadable}
    reader = _Reader(db, by_oid, min(seconds, _HURRIED) if hurried else seconds, hurried)
    old = reader.without_recent_rows()
    has_old = {oid for oid, _ in old}
    reader.read_stretches([oid for oid, one in by_oid.items() if everything or _needs_stretches(one, oid in has_old)])
    held = [(oid, partition) for oid, one in by_oid.items() for partition in _held_by_time(one)]
    reader.read_times([(oid, p) for oid, p in old if _is_passed(by_oid[oid], p)] + held)
    reader.leave_out_jumps()


def date_all(db: Database, situation: Situation, seconds: float) -> None:
    """Gives every partition the times that its rows have now, though more may come."""
    oid, observed = situation.table.oid, situation.observed
    undated = [(oid, p) for p in with_rows_here(observed) if p.oid not in observed.ids.times]
    _Reader(db, {oid: situation}, seconds, hurried=True).read_times(undated, even_if_empty=True)


def _needs_stretches(situation: Situation, has_old: bool) -> bool:
    policy, observed, now = situation.policy, situation.observed, situation.now
    sequence, reached = observed.ids.sequence, _highest_possible(observed)
    if sequence is None and (id_ranges.mark_is_due(observed, now) or len(id_ranges.fronts(policy, observed)) > 1):
        return True
    if isinstance(policy.floor(now), datetime):
        return has_old
    if sequence is not None and not any(partition.span[0] > sequence for partition in _stored(observed)[-1:]):
        reached = min(reached, sequence)
    return may_expire(situation, reached)


def _is_passed(situation: Situation, partition: Partition) -> bool:
    """With no sequence, the rows above it may be strays. Then creation still follows it."""
    observed, (lower, upper) = situation.observed, partition.span
    fronts = () if observed.ids.counter else id_ranges.fronts(situation.policy, observed)
    return observed.ids.used_from(upper) is not None and not any(lower <= front < upper for front in fronts)


def _held_by_time(situation: Situation) -> list[Partition]:
    """Those that have expired by their ids, and that a hold keeps unless their rows' times are outside it."""
    observed, now, floor = situation.observed, situation.now, situation.policy.floor(situation.now)
    if not (observed.ids.clock and observed.memory.holds and isinstance(floor, Ids)):
        return []
    expired = (partition for partition in with_rows_here(observed) if has_expired(observed, partition, floor))
    return [p for p in expired if any((h.lower, h.upper) != (BEGINNING, END) for h in holds_on(observed, p, now))]


@dataclass
class _Reader:
    db: Database
    by_oid: Mapping[int, Situation]
    seconds: float
    hurried: bool

    def _is_readable(self, oid: int) -> bool:
        return not self.by_oid[oid].observed.ids.unreadable

    def _ask(self, questions: Mapping[_Subject, str], by_index: bool = False) -> dict[_Subject, Any]:
        """A table of which one partition is refused counts as unreadable, and all its answers are left out."""
        questions = {subject: question for subject, question in questions.items() if self._is_readable(subject[0])}
        answers = measure.probe(self.db, questions, self.seconds, by_index, self.hurried)
        for (oid, partition), answer in answers.items():
            if isinstance(answer, Rejected):
                self._refused(self.by_oid[oid].observed, partition, answer)
        return {key: one for key, one in answers.items() if self._is_readable(key[0]) and not isinstance(one, Rejected)}

    def _refused(self, observed: Observation, partition: Partition, refusal: Rejected) -> None:
        use, slow = observed.ids, isinstance(refusal, TooSlow) and self.seconds < SLOW
        if slow:
            use.slow = use.passing = True
            use.unreadable = "its rows could not be read in time. A run takes as long as it needs, and an index helps"
        elif partition.oid in observed.detached and refusal.sqlstate != _GONE:
            use.unread[partition.oid] = str(refusal)
        else:
            use.passing = isinstance(refusal, Busy) or refusal.sqlstate == _GONE
            use.unreadable = f"{observed.label(partition.name)} could not be read: {refusal}"

    def without_recent_rows(self) -> list[_Subject]:
        """In a recent partition, the first row that is read settles it."""
        questions, empty = {}, []
        for oid, situation in self.by_oid.items():
            observed, limit = situation.observed, situation.policy.floor(situation.now)
            if not isinstance(limit, datetime) or not (clock := observed.ids.clock):
                continue
            reached, recent = _highest_possible(observed), f"{ident(clock.column)} > {literal(clock.key.encode(limit))}"
            for partition in (p for p in with_rows_here(observed) if p.span[1] <= reached):
                if partition.oid in observed.ids.stored:
                    rows = measure.rows_of(observed, partition)
                    questions[oid, partition] = f"SELECT 1 FROM {rows} AND {recent} LIMIT 1"
                else:
                    empty.append((oid, partition))
        return empty + [subject for subject, found in self._ask(questions, by_index=True).items() if not found]

    def read_stretches(self, wanted: Sequence[int]) -> None:
        """From the ends of each run of partitions, so a jump inside a run does not show yet."""
        stored = {oid: _stored(self.by_oid[oid].observed) for oid in wanted}
        rows = {(oid, p): measure.rows_of(self.by_oid[oid].observed, p) for oid, some in stored.items() for p in some}
        has_rows = self._ask({subject: f"SELECT 1 FROM {of} LIMIT 1" for subject, of in rows.items()})
        runs = {oid: id_ranges.runs_of([p for p in some if has_rows.get((oid, p))]) for oid, some in stored.items()}
        questions = {}
        for oid, partition in ((oid, p) for oid, some in runs.items() for run in some for p in (run[0], *run[-2:])):
            column, source = key_column(self.by_oid[oid].table), rows[oid, partition]
            highest = f"ARRAY(SELECT DISTINCT {column} FROM {source} ORDER BY 1 DESC LIMIT 2)"
            questions[oid, partition] = f"((SELECT min({column}) FROM {source}) || {highest})::text[]"
        fills: dict[int, Fill] = {}
        for (oid, partition), (lowest, *highest_ids) in self._ask(questions).items():
            if lowest is None or not highest_ids:
                use = self.by_oid[oid].observed.ids
                use.unreadable, use.passing = f"{partition.name.name} was emptied while it was read", True
            else:
                fills[partition.oid] = Fill(_whole(lowest), sorted(map(_whole, highest_ids), reverse=True))
        for oid in filter(self._is_readable, wanted):
            use = self.by_oid[oid].observed.ids
            use.stretches = id_ranges.stretches(runs[oid], fills, use.sequence)

    def leave_out_jumps(self) -> None:
        """Before anything goes for the ids after it, the rows must show that those were used."""
        steps, subjects = {}, list[_Subject]()
        for oid, situation in self.by_oid.items():
            observed, floor = situation.observed, situation.policy.floor(situation.now)
            # A situation remembers what is leaving, so a copy is asked.
            if observed.ids.stretches and isinstance(floor, Ids) and (leaving := replace(situation).leaving):
                first = min(one.partition.span[1] for one in leaving)
                steps[oid] = id_ranges.longest_step(situation.policy, floor)
                subjects += [(oid, p) for p in _stored(observed) if first <= p.span[0] and p.span[1] != HIGHEST_ID]
        indexed = self._indexed(subjects)
        questions = {(o, p): _clusters(self.by_oid[o].observed, p, steps[o], p.oid in indexed) for o, p in subjects}
        clusters: dict[int, list[IdRange]] = {oid: [] for oid in steps}
        for (oid, _), answer in self._ask(questions).items():
            clusters[oid] += [(_whole(low), _whole(high)) for low, high in answer or () if low]
        for oid in filter(self._is_readable, steps):
            use = self.by_oid[oid].observed.ids
            use.stretches = id_ranges.without_jumps(use.stretches or (), clusters[oid], steps[oid])

    def _indexed(self, subjects: Sequence[_Subject]) -> set[int]:
        """The partitions that have an index which begins with the id."""
        if not subjects:
            return set()
        relations, columns = oids(p.oid for _, p in subjects), [self.by_oid[oid].table.column for oid, _ in subjects]
        rows = self.db.rows(
            f"""SELECT relation FROM unnest({relations}, {literal(columns)}::name[]) wanted (relation, name), LATERAL (
                    SELECT FROM pg_index WHERE indrelid = relation AND indisvalid AND indpred IS NULL
                      AND pg_index_column_has_property(indexrelid, 1, 'orderable')
                      AND indkey[0] = (SELECT attnum FROM pg_attribute WHERE attrelid = relation AND attname = name)
                    LIMIT 1) found"""
        )
        return {oid for (oid,) in rows}

    def read_times(self, subjects: Sequence[_Subject], even_if_empty: bool = False) -> None:
        questions = {}
        for oid, partition in subjects:
            observed = self.by_oid[oid].observed
            clock = observed.ids.clock
            assert clock
            column, rows = ident(clock.column), measure.rows_of(observed, partition)
            ends = f"min({column})::text, (max({column}) + {'1' if clock.key.holds_days else _MICROSECOND})::text"
            undated = f"SELECT 'yes'::text FROM {rows} AND {column} IS NULL LIMIT 1"
            questions[oid, partition] = f"(SELECT ARRAY[{ends}] FROM {rows}) || ({undated})"
        for (oid, partition), (oldest, beyond, undated) in self._ask(questions, by_index=True).items():
            policy, observed = self.by_oid[oid].policy, self.by_oid[oid].observed
            if undated:
                observed.ids.undated.append(partition.oid)
            elif oldest or even_if_empty or (observed.ids.used_from(partition.span[1]) or 0) >= policy.id_lead:
                # An empty partition has no age. It stays while a slow transaction may yet bring a row for it.
                _date(observed, partition, oldest, beyond)


def _clusters(observed: Observation, partition: Partition, step: int, indexed: bool) -> str:
    """A question for the lowest and the highest id in each slice of `step` ids: by the index, or in one scan."""
    column, rows, (lower, upper) = key_column(observed.table), measure.rows_of(observed, partition), partition.span
    ends = f"SELECT ARRAY[min({column})::text, max({column})::text] AS ends FROM {rows}"
    if indexed and _MOST_SCANNED_IDS < upper - lower <= _MOST_SLICES * step:
        slices = (f"({ends} AND {column} >= {n} AND {column} < {n + step})" for n in range(lower, upper, step))
        return f"ARRAY[{', '.join(slices)}]"
    return f"SELECT array_agg(ends) FROM ({ends} GROUP BY div({column}::numeric - {lower}, {step})) slices"


def _whole(value: str) -> int:
    """NaN sorts above every number."""
    number = Decimal(value)
    return HIGHEST_ID if number.is_nan() else int(max(min(number, Decimal(HIGHEST_ID)), Decimal(LOWEST_ID)))


def _date(observed: Observation, partition: Partition, oldest: str | None, beyond: str | None) -> None:
    """Gives a partition the range of its rows' times."""
    assert observed.ids.clock
    key = observed.ids.clock.key
    upper = key.latest(key.decode(beyond)) if beyond and key.decode(beyond) > LONG_AGO else LONG_AGO
    beyond = beyond if beyond and upper > LONG_AGO else _JUST_AFTER_LONG_AGO
    observed.ids.times[partition.oid] = (oldest or beyond, beyond)
    dated = partition._replace(lower=key.decode(oldest) if oldest else BEGINNING, upper=upper)
    if partition.oid in observed.detached:
        observed.detached[partition.oid] = dated
    else:
        observed.partitions[observed.partitions.index(partition)] = dated
