"""Reads what sits in default partitions."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from scheduler.db import measure, shards
from scheduler.db.connection import SLOW, Database
from scheduler.ddl.quoting import ident, literal
from scheduler.ddl.ranges import belongs_in, in_any, key_column, misplaced, unheld
from scheduler.errors import LifecycleError, Rejected
from scheduler.model.bounds import BEGINNING, END, LOWEST_ID, Range, Span
from scheduler.model.encodings import ULID
from scheduler.model.observation import Observation
from scheduler.model.remembered import Hold
from scheduler.model.tree import Kind, Partition
from scheduler.policy.checks import MOST_PARTITIONS
from scheduler.retention.holds import held_ranges, holds_of
from scheduler.schemes import id_ranges, pieces
from scheduler.schemes.time_ranges import gaps, grid_for, holes, uncovered, values_of
from scheduler.situation import Situation


class TooManyPeriods(LifecycleError):
    pass


def _source(observed: Observation) -> str:
    """A FROM clause. A role that does not own the table may have been granted only the parent."""
    table, encode, column = observed.table, observed.key.encode, key_column(observed.table)
    if table.default and table.default.readable:
        return ident(table.default.name)
    if observed.key.holds_ids:
        free = [id_ranges.values(ids) for ids in id_ranges.gaps(observed.partitions)]
    else:
        free = [(encode(a), "MAXVALUE" if b == END else encode(b)) for a, b in gaps(observed.partitions)]
        free += holes(observed).values()
    return f"{ident(table.name)} WHERE ({column} IS NULL OR {in_any(column, free)})"


def _histogram(observed: Observation, periods: list[Span], inside: Partition | None = None, share: float = 1) -> str:
    """A question for how many rows are in each of `periods`, and between them, in one scan."""
    kind, ordered = observed.key.type, sorted(set(periods))
    bounds: Iterable[tuple[str, str]]
    if inside:
        bounds = pieces.values(observed, inside, ordered)
    else:
        bounds = map(id_ranges.values, ordered) if observed.key.holds_ids else values_of(observed, ordered).values()
    source = ident(inside.name) if inside else _source(observed)
    if share < 1:
        source += f" TABLESAMPLE SYSTEM ({100 * share:f})"
    edges = [value for pair in bounds for value in pair]
    open_below = int(edges[0] == "MINVALUE")  # Not every key has a value for the beginning of time.
    values = literal([value for value in edges[open_below:] if value != "MAXVALUE"])
    bucket = f"width_bucket({key_column(observed.table)}::{kind}, {values}::{kind}[]) + {open_below}"
    counts = f"SELECT {bucket} AS place, count(*) FROM {source} GROUP BY 1"
    return f"SELECT json_agg(json_build_array(place, count)) FROM ({counts}) counts"


def _by_period(periods: list[Span], answer: Any) -> dict[Span, int]:
    ordered = sorted(set(periods))
    counts = {ordered[place // 2]: count for place, count in answer or () if place and place % 2}
    return {period: counts[period] for period in periods if period in counts}


def count_periods(db: Database, observed: Observation, periods: list[Span], seconds: float = SLOW) -> dict[Span, int]:
    """How many rows fall in each of `periods`, leaving out the empty ones."""
    return _by_period(periods, db.rows(_histogram(observed, periods), seconds)[0][0])


def count_in(
    db: Database, observed: Observation, partition: Partition, periods: list[Span], share: float = 1
) -> dict[Span, int]:
    """The same for another partition than the default one. With a `share` of its pages, these are estimates."""
    counts = _by_period(periods, db.rows(_histogram(observed, periods, partition, share), SLOW)[0][0])
    return {period: round(count / share) for period, count in counts.items()}


def _id_buckets(situation: Situation) -> str:
    """A question for the ranges of the grid that have most rows."""
    observed, grid = situation.observed, id_ranges.grid_for(situation.policy, situation.observed)
    number = f"{key_column(observed.table)}::numeric"
    bucket = f"CASE WHEN abs({number}) < 1e39 THEN div({number} - {grid.floor(LOWEST_ID)}, {grid.width}) END"
    counts = f"SELECT {bucket} AS place, count(*) FROM {_source(observed)} GROUP BY 1 ORDER BY 2 DESC, 1"
    return f"SELECT json_agg(json_build_array(place, count)) FROM ({counts} LIMIT {MOST_PARTITIONS + 1}) counts"


def _take_buckets(situation: Situation, answer: Any) -> None:
    grid = id_ranges.grid_for(situation.policy, situation.observed)
    for place, count in answer or ():
        if place is not None:
            lower = grid.floor(LOWEST_ID) + int(place) * grid.width
            situation.observed.ids.in_default[lower, lower + grid.width] = count


def to_rescue(db: Database, situation: Situation) -> dict[Span, int]:
    """The rows in each range of ids, or in each period up to the end of `ahead`. Rows dated later stay."""
    observed, policy = situation.observed, situation.policy
    if not policy.by_ids:
        return occupied(db, situation, policy.lead.after(situation.now, policy.timezone))
    if len(observed.ids.in_default) > MOST_PARTITIONS:
        raise _too_many(situation)
    ranges = id_ranges.uncovered(policy, observed, sorted(observed.ids.in_default))
    return count_periods(db, observed, ranges) if ranges else {}


def _too_many(situation: Situation) -> TooManyPeriods:
    return TooManyPeriods(
        f"{situation.table.name}: its rows need over {MOST_PARTITIONS:,} partitions. Widen the interval."
    )


def occupied(db: Database, situation: Situation, until: datetime, seconds: float = SLOW) -> dict[Range, int]:
    """The rows in each period up to the one that has `until`."""
    observed, policy, rows = situation.observed, situation.policy, situation.observed.default_rows
    if not rows.count or not rows.oldest or not rows.newest:
        return {}
    grid = grid_for(policy, observed)
    dawn, last = grid.next(observed.key.earliest), min(rows.newest, until)
    spans = [(max(rows.oldest, dawn), last)] if last >= max(rows.oldest, dawn) else []
    # One row from 1970 must not mean counting every hour since. Narrow down to where rows are.
    while sum((b - a for a, b in spans), timedelta()) / policy.interval.typical > 2 * MOST_PARTITIONS:
        if len(spans) > MOST_PARTITIONS:
            raise _too_many(situation)
        parts, width = max(MOST_PARTITIONS // len(spans), 2), policy.interval.typical
        cuts = [sorted({grid.floor(a + (b - a) * n / parts) for n in range(parts)} | {grid.next(b)}) for a, b in spans]
        found = count_periods(db, observed, list(pairwise(sorted({cut for some in cuts for cut in some}))), seconds)
        spans = [(a, max(a, min(b - width / 2, last))) for a, b in found]
    slivers = (sliver for sliver in holes(observed) if sliver[1] <= until)
    periods = sorted({*slivers, *(period for a, b in spans for period in uncovered(observed, grid, a, b))})
    lower, upper = next(gaps(observed.partitions), (dawn, dawn))
    if rows.oldest < dawn and lower == BEGINNING:  # Zeros and other stand-ins for a time share one partition.
        from_zero = observed.key.counts_from_zero and observed.key.lowest <= rows.oldest  # Citus can crash on MINVALUE.
        periods.insert(0, (observed.key.lowest if from_zero else BEGINNING, min(upper, dawn)))
    return count_periods(db, observed, periods, seconds) if periods else {}


def _is_a_time(observed: Observation) -> str:
    """A key such as NaN must not hide the oldest of the others."""
    value = f'{key_column(observed.table)}::text COLLATE "C"'
    if observed.key.type in ("numeric", "float8"):
        return f"{value} !~ 'NaN|Infinity'"
    return f"{value} ~ '^{ULID}$'" if observed.key.encoding == "ulid" and observed.key.type != "uuid" else "true"


def _summary(observed: Observation, now: datetime) -> str:
    assert observed.default
    hidden, times = f"count(*) FILTER (WHERE {misplaced(observed, observed.default)})", "NULL, NULL, NULL"
    if not (by_time := observed.timed).key.holds_ids:
        timed, held = _is_a_time(by_time), held_ranges(observed, observed.default, now)
        span = ", ".join(measure.extreme(by_time, function, timed) for function in ("min", "max"))
        times = f"{span}, {measure.extreme(by_time, 'min', f'{timed} AND {unheld(by_time, held, now)}')}"
    return f"SELECT ARRAY[count(*)::text, ({hidden})::text, {times}] FROM {_source(observed)}"


def read(db: Database, wanted: Sequence[Situation], seconds: float, most_bytes: float, insist: bool) -> None:
    """Fills in each `default_rows`. Larger ones are deferred. With `insist`, it waits a moment for a lock."""
    situations = {situation.table.default.oid: situation for situation in wanted if situation.table.default}
    owners = {oid: situation.observed for oid, situation in situations.items()}
    # Measuring shards means asking every worker, so it waits until the partition is known to have rows.
    here, spread = shards.apart([(observed.table, oid) for oid, observed in owners.items()])
    stored = measure.storage(db, [(owners[oid].table, oid) for oid in here])
    questions = {}
    for oid, observed in owners.items():
        rows, found = observed.default_rows, stored.get(oid)
        if observed.default and observed.default.kind is Kind.FOREIGN:
            rows.unreadable = "it is a foreign table"
        elif found and found.locked and not insist:
            rows.unreadable = "it is locked"
        elif found and found.heap > most_bytes:
            rows.deferred = True
        elif not found or found.heap or found.locked:
            questions[oid] = _summary(observed, situations[oid].now)
    for oid, answer in measure.probe(db, questions, seconds).items():
        _take_summary(owners[oid], answer)
    with_rows = [oid for oid in spread if owners[oid].default_rows.count or owners[oid].default_rows.unreadable]
    stored |= measure.storage(db, [(owners[oid].table, oid) for oid in with_rows])
    for oid, measured in stored.items():
        owners[oid].default_rows.bytes = measured.heap
    filled = {oid: situation for oid, situation in situations.items() if owners[oid].default_rows.count}
    buckets = {oid: _id_buckets(situation) for oid, situation in filled.items() if situation.policy.by_ids}
    for oid, answer in measure.probe(db, buckets, seconds).items():
        if isinstance(answer, Rejected):
            owners[oid].default_rows.unreadable = str(answer)
        else:
            _take_buckets(situations[oid], answer)
    # A situation remembers what is missing, and for ids that also depends on rows that are read later.
    early = {oid: replace(situation) if situation.policy.by_ids else situation for oid, situation in filled.items()}
    periods = {oid: situation.missing + situation.long_gap for oid, situation in early.items()}
    histograms = {oid: _histogram(owners[oid], some) for oid, some in periods.items() if some}
    for oid, answer in measure.probe(db, histograms, seconds).items():
        if not isinstance(answer, Rejected):
            owners[oid].default_rows.by_period = _by_period(periods[oid], answer)
    for situation in situations.values():
        if situation.policy.late_rows and (limit := situation.has_late_rows_before):
            with suppress(Rejected, TooManyPeriods):  # Then they are a finding, as without the key.
                _read_late(db, situation, limit, seconds)


def _read_late(db: Database, situation: Situation, limit: datetime, seconds: float) -> None:
    observed, now = situation.observed, situation.now
    late = occupied(db, situation, limit - timedelta(microseconds=1), seconds)
    if observed.default and (stuck := [period for period in late if not _is_free(situation, period)]):
        inside = in_any(
            key_column(observed.table), [(observed.key.encode(a), observed.key.encode(b)) for a, b in stuck]
        )
        free = unheld(observed, held_ranges(observed, observed.default, now), now)
        oldest = measure.extreme(observed, "min", f"{_is_a_time(observed)} AND {inside} AND {free}")
        answer = db.rows(f"SELECT {oldest} FROM {_source(observed)}", seconds)[0][0]
        observed.default_rows.oldest_stuck = measure.as_time(observed, answer)
    observed.default_rows.late = {period: rows for period, rows in late.items() if _is_free(situation, period)}


def _is_free(situation: Situation, period: Range) -> bool:
    """A partition for a period that is held, or on its way back, would stay, and be in the way of `restore`."""
    taken: list[Hold | Partition] = [*holds_of(situation.observed, situation.now), *situation.observed.loading]
    return not any(other.lower < period[1] and period[0] < other.upper for other in taken)


def _take_summary(observed: Observation, answer: Any) -> None:
    rows, default = observed.default_rows, observed.table.default
    assert default
    if isinstance(answer, Rejected):
        rows.unreadable = str(answer)
        return
    count, hidden, oldest, newest, oldest_unheld = answer
    rows.count = int(count)
    times = (measure.as_time(observed.timed, value) for value in (oldest, newest, oldest_unheld))
    rows.oldest, rows.newest, rows.oldest_unheld = times
    if int(hidden):
        observed.hidden[default.relation] = int(hidden)


def read_unchecked(db: Database, observations: Sequence[Observation], seconds: float) -> None:
    """Looks for hidden rows where a fence vouched for the bounds. `read` has done so for a default it could read."""
    questions, owners = {}, {}
    for observed in observations:
        default = observed.table.default
        for partition in observed.unchecked:
            if not partition.is_default or (default and not default.readable):
                rows = f"{ident(partition.name)} WHERE {misplaced(observed, partition)}"
                questions[partition.relation], owners[partition.relation] = f"SELECT count(*) FROM {rows}", observed
    for relation, answer in measure.probe(db, questions, seconds).items():
        if answer:
            owners[relation].hidden[relation] = str(answer) if isinstance(answer, Rejected) else answer


def count_by_partition(db: Database, observed: Observation, source: Partition) -> dict[int, int]:
    """How many of the rows that `source` should not have belong in each other partition, by its OID."""
    cases = " ".join(f"WHEN {belongs_in(observed, p)} THEN {p.oid:d}" for p in observed.partitions if not p.pending)
    place = f"CASE WHEN false THEN 0 {cases} ELSE {observed.default.oid if observed.default else 0:d} END"
    rows = f"{ident(source.name)} WHERE {misplaced(observed, source)}"
    return dict(db.rows(f"SELECT {place}, count(*) FROM {rows} GROUP BY 1", SLOW))
