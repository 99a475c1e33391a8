"""Reads how far the ids of tables have got. It reads rows only where a partition may have expired."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from scheduler.db import measure
from scheduler.db.connection import Database
from scheduler.ddl.quoting import ident, literal, oids, query
from scheduler.ddl.ranges import key_column
from scheduler.errors import Rejected
from scheduler.model.bounds import BEGINNING, HIGHEST_ID, LONG_AGO, LOWEST_ID
from scheduler.model.encodings import TIME_TYPES, Key
from scheduler.model.ids import Clock, Counter, Fill
from scheduler.model.observation import Observation
from scheduler.model.tree import Kind, Partition
from scheduler.policy.amounts import Ids
from scheduler.policy.names import Name, quoted
from scheduler.schemes import id_ranges
from scheduler.situation import Situation

_Subject = tuple[int, Partition]
"""A table's OID, and one of its partitions."""


def read_positions(db: Database, situations: Sequence[Situation], everything: bool) -> None:
    """What creation needs: the sequence, and which partitions take up space."""
    _read_counters(db, situations)
    _read_clocks(db, situations)
    wanted = []
    for situation in situations:
        observed, sequence = situation.observed, situation.observed.ids.sequence
        if everything or sequence is None or _may_expire(situation, sequence):
            wanted += [(observed, partition) for partition in _with_rows_here(observed)]
        else:
            wanted += [(observed, p) for p in _with_rows_here(observed) if p.span[0] > sequence]
    heaps = measure.heaps(db, [(observed.table, partition.oid) for observed, partition in wanted])
    for observed, partition in wanted:
        if partition.oid not in heaps:
            observed.ids.unreadable = f"{observed.label(partition.name)} could not be measured"
        elif heaps[partition.oid]:
            observed.ids.stored.add(partition.oid)


def _with_rows_here(observed: Observation) -> list[Partition]:
    tables = [*observed.detached.values(), *observed.partitions] if observed.detached else observed.partitions
    return sorted((table for table in tables if table.kind is not Kind.FOREIGN), key=lambda table: table.span)


def _read_counters(db: Database, situations: Sequence[Situation]) -> None:
    owners = {situation.table.oid: situation.observed for situation in situations}
    lines = [(s.table, oid) for s in situations for oid in (s.table.oid, *(above.oid for above in s.table.ancestors))]
    statement = query(
        __package__,
        "sequences",
        tables=oids(table.oid for table, _ in lines),
        lines=oids(oid for _, oid in lines),
        columns=literal([table.column for table, _ in lines]),
    )
    found = {oid: (Name(schema, name), start, step) for oid, schema, name, start, step in db.rows(statement)}
    questions = {name: f"SELECT ARRAY[last_value, is_called::int] FROM {ident(name)}" for name, _, _ in found.values()}
    answers = measure.probe(db, questions)
    for oid, (name, start, step) in found.items():
        use, answer = owners[oid].ids, answers[name]
        if step < 0:
            use.unreadable = f"the sequence {name} counts down, and only rising ids can be followed"
        elif isinstance(answer, Rejected):
            use.unreadable = f"the sequence {name} could not be read: {answer}"
        else:
            use.counter = Counter(name, start, answer[0], unused=answer == [start, 0])


def _read_clocks(db: Database, situations: Sequence[Situation]) -> None:
    if not (timed := [situation for situation in situations if situation.policy.time_column]):
        return
    tables, columns = oids(s.table.oid for s in timed), literal([s.policy.time_column for s in timed])
    rows = db.rows(
        f"""SELECT (SELECT (SELECT coalesce((SELECT typname FROM pg_type WHERE oid = t.typbasetype), typname)
                            FROM pg_type t WHERE oid = atttypid)
                    FROM pg_attribute WHERE attrelid = relation AND attname = name)
            FROM unnest({tables}, {columns}::name[]) WITH ORDINALITY wanted (relation, name, place) ORDER BY place"""
    )
    for situation, (kind,) in zip(timed, rows, strict=True):
        policy, use = situation.policy, situation.observed.ids
        if kind in TIME_TYPES:
            use.clock = Clock(policy.time_column or "", Key(kind, policy.timezone))
        else:
            problem = "is neither a date nor a timestamp" if kind else "is not a column of the table"
            use.unreadable = f"time_column {quoted(policy.time_column or '')} {problem}"


def _may_expire(situation: Situation, reached: int) -> bool:
    """Whether anything could have expired if every id up to `reached` had been used."""
    observed, limit = situation.observed, situation.policy.floor(situation.now)
    ends = [span[1] for span in (*(p.span for p in observed.partitions[:1]), *observed.ids.in_default)]
    needed = limit.count if isinstance(limit, Ids) else 0
    return bool(observed.memory.tracked or (limit and ends and min(ends) + needed <= reached))


def _highest_possible(observed: Observation) -> int:
    tops = (p.span[1] - 1 for p in reversed(observed.partitions) if p.oid in observed.ids.stored)
    return next(tops, LOWEST_ID)


def read_expiry(db: Database, situations: Sequence[Situation], seconds: float, everything: bool) -> None:
    """Which ids have been used, and how old the rows of the partitions below them are."""
    readable = [situation for situation in situations if not situation.observed.ids.unreadable]
    by_oid = {situation.table.oid: situation for situation in readable}
    old = _without_recent_rows(db, by_oid, seconds)
    has_old = {oid for oid, _ in old}

    def is_needed(situation: Situation) -> bool:
        observed = situation.observed
        if everything or (observed.ids.sequence is None and id_ranges.mark_is_due(observed, situation.now)):
            return True
        if isinstance(situation.policy.floor(situation.now), datetime):
            return situation.table.oid in has_old
        return _may_expire(situation, _highest_possible(observed))

    _read_stretches(db, {oid: one for oid, one in by_oid.items() if is_needed(one)}, seconds)
    passed = [(oid, p) for oid, p in old if by_oid[oid].observed.ids.used_from(p.span[1]) is not None]
    _read_times(db, by_oid, passed, seconds)


def _ask(
    db: Database, by_oid: dict[int, Situation], questions: dict[_Subject, str], seconds: float
) -> dict[_Subject, Any]:
    """A table of which one question is refused counts as unreadable, and all its answers are left out."""
    answers = measure.probe(db, questions, seconds)
    for (oid, partition), answer in answers.items():
        if isinstance(answer, Rejected):
            observed = by_oid[oid].observed
            observed.ids.unreadable = f"{observed.label(partition.name)} could not be read: {answer}"
    return {subject: answer for subject, answer in answers.items() if not by_oid[subject[0]].observed.ids.unreadable}


def _without_recent_rows(db: Database, by_oid: dict[int, Situation], seconds: float) -> list[_Subject]:
    """In a recent partition, the first row that is read settles it."""
    questions, empty = {}, []
    for oid, situation in by_oid.items():
        observed, limit = situation.observed, situation.policy.floor(situation.now)
        if not isinstance(limit, datetime) or not (clock := observed.ids.clock):
            continue
        reached, recent = _highest_possible(observed), f"{ident(clock.column)} > {literal(clock.key.encode(limit))}"
        for partition in (p for p in _with_rows_here(observed) if p.span[1] <= reached):
            if partition.oid in observed.ids.stored:
                questions[oid, partition] = f"SELECT 1 FROM {measure.rows_of(observed, partition)} AND {recent} LIMIT 1"
            else:
                empty.append((oid, partition))
    return empty + [subject for subject, found in _ask(db, by_oid, questions, seconds).items() if not found]


def _read_stretches(db: Database, by_oid: dict[int, Situation], seconds: float) -> None:
    stored = {
        oid: [p for p in _with_rows_here(one.observed) if p.oid in one.observed.ids.stored]
        for oid, one in by_oid.items()
    }
    rows = {(oid, p): measure.rows_of(by_oid[oid].observed, p) for oid, some in stored.items() for p in some}
    has_rows = _ask(db, by_oid, {subject: f"SELECT 1 FROM {of} LIMIT 1" for subject, of in rows.items()}, seconds)
    runs = {oid: id_ranges.runs_of([p for p in some if has_rows.get((oid, p))]) for oid, some in stored.items()}
    questions = {}
    for oid, partition in ((oid, p) for oid, some in runs.items() for run in some for p in (run[0], *run[-2:])):
        column, source = key_column(by_oid[oid].table), rows[oid, partition]
        highest = f"ARRAY(SELECT DISTINCT {column} FROM {source} ORDER BY 1 DESC LIMIT 2)"
        questions[oid, partition] = f"((SELECT min({column}) FROM {source}) || {highest})::text[]"
    fills: dict[int, Fill] = {}
    for (oid, partition), (lowest, *highest_ids) in _ask(db, by_oid, questions, seconds).items():
        if lowest is None or not highest_ids:
            by_oid[oid].observed.ids.unreadable = f"{partition.name.name} was emptied while it was read"
        else:
            fills[partition.oid] = Fill(_whole(lowest), sorted(map(_whole, highest_ids), reverse=True))
    for oid, situation in by_oid.items():
        if not (use := situation.observed.ids).unreadable:
            use.stretches = id_ranges.stretches(runs[oid], fills, use.sequence)


def _whole(value: str) -> int:
    """NaN sorts above every number."""
    number = Decimal(value)
    return HIGHEST_ID if number.is_nan() else int(max(min(number, Decimal(HIGHEST_ID)), Decimal(LOWEST_ID)))


def _read_times(db: Database, by_oid: dict[int, Situation], subjects: list[_Subject], seconds: float) -> None:
    questions = {}
    for oid, partition in subjects:
        observed = by_oid[oid].observed
        assert observed.ids.clock
        column, step = ident(observed.ids.clock.column), "1" if observed.ids.clock.key.holds_days else "interval '1 us'"
        ends = f"min({column})::text, (max({column}) + {step})::text, (count(*) - count({column}))::text"
        questions[oid, partition] = f"SELECT ARRAY[{ends}] FROM {measure.rows_of(observed, partition)}"
    for (oid, partition), (oldest, beyond, undated) in _ask(db, by_oid, questions, seconds).items():
        situation = by_oid[oid]
        observed, use = situation.observed, situation.observed.ids
        if int(undated):
            use.undated.append(partition.oid)
        elif oldest or (use.used_from(partition.span[1]) or 0) >= situation.policy.id_lead:
            # An empty partition has no age. It stays while a slow transaction may yet bring a row for it.
            _date(observed, partition, oldest, beyond)


def _date(observed: Observation, partition: Partition, oldest: str | None, beyond: str | None) -> None:
    """Gives a partition the range of its rows' times."""
    assert observed.ids.clock
    key = observed.ids.clock.key
    upper = key.latest(key.decode(beyond)) if beyond and key.decode(beyond) > LONG_AGO else LONG_AGO
    beyond = beyond if beyond and upper > LONG_AGO else "1100-01-01"
    observed.ids.times[partition.oid] = (oldest or beyond, beyond)
    dated = partition._replace(lower=key.decode(oldest) if oldest else BEGINNING, upper=upper)
    if partition.oid in observed.detached:
        observed.detached[partition.oid] = dated
    else:
        observed.partitions[observed.partitions.index(partition)] = dated
