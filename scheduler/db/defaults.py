"""Reads what sits in default partitions."""

from collections.abc import Sequence
from typing import Any

from scheduler.db import measure, shards
from scheduler.db.connection import SLOW, Database
from scheduler.ddl.quoting import ident, literal
from scheduler.ddl.ranges import belongs_in, between, key_column, misplaced
from scheduler.errors import Rejected
from scheduler.model.bounds import END, Range
from scheduler.model.observation import Observation
from scheduler.model.tree import Kind, Partition
from scheduler.schemes.time_ranges import gaps


def _source(observed: Observation) -> str:
    """A FROM clause. A role that does not own the table may have been granted only the parent."""
    table, encode, column = observed.table, observed.key.encode, key_column(observed.table)
    if table.default and table.default.readable:
        return ident(table.default.name)
    uncovered = [
        between(column, encode(a), "MAXVALUE" if b == END else encode(b)) for a, b in gaps(observed.partitions)
    ]
    return f"{ident(table.name)} WHERE " + " OR ".join([f"{column} IS NULL", *uncovered])


def _histogram(observed: Observation, periods: list[Range]) -> str:
    """A question for how many rows follow each bound of `periods`, in one scan."""
    kind, edges = observed.key.type, sorted({bound for period in periods for bound in period})
    values = literal([observed.key.encode(bound) for bound in edges])
    bucket = f"width_bucket({key_column(observed.table)}::{kind}, {values}::{kind}[])"
    counts = f"SELECT {bucket} AS place, count(*) FROM {_source(observed)} GROUP BY 1"
    return f"SELECT json_agg(json_build_array(place, count)) FROM ({counts}) counts"


def _by_period(periods: list[Range], answer: Any) -> dict[Range, int]:
    edges = sorted({bound for period in periods for bound in period})
    counts = {edges[place - 1]: count for place, count in answer or () if place}
    return {period: counts[period[0]] for period in periods if period[0] in counts}


def count_periods(db: Database, observed: Observation, periods: list[Range]) -> dict[Range, int]:
    """How many rows fall in each of `periods`, leaving out the empty ones."""
    return _by_period(periods, db.rows(_histogram(observed, periods), SLOW)[0][0])


def _summary(observed: Observation) -> str:
    assert observed.default
    span = ", ".join(measure.extreme(observed, function) for function in ("min", "max"))
    hidden = f"count(*) FILTER (WHERE {misplaced(observed, observed.default)})"
    return f"SELECT ARRAY[count(*)::text, ({hidden})::text, {span}] FROM {_source(observed)}"


def read(db: Database, wanted: Sequence[tuple[Observation, list[Range]]], seconds: float, most_bytes: float) -> None:
    """Fills in each `default_rows`, with counts for the periods that come with it. Larger ones are deferred."""
    owners = {observed.table.default.oid: observed for observed, _ in wanted if observed.table.default}
    periods = {observed.table.default.oid: some for observed, some in wanted if observed.table.default}
    # Measuring shards means asking every worker, so it waits until the partition is known to have rows.
    here, spread = shards.apart([(observed.table, oid) for oid, observed in owners.items()])
    stored = measure.storage(db, [(owners[oid].table, oid) for oid in here])
    questions = {}
    for oid, observed in owners.items():
        rows, found = observed.default_rows, stored.get(oid)
        if observed.default and observed.default.kind is Kind.FOREIGN:
            rows.unreadable = "it is a foreign table"
        elif found and found.locked:
            rows.unreadable = "it is locked"
        elif found and found.heap > most_bytes:
            rows.deferred = True
        elif not found or found.heap:
            questions[oid] = _summary(observed)
    for oid, answer in measure.probe(db, questions, seconds).items():
        _take_summary(owners[oid], answer)
    occupied = [oid for oid in spread if owners[oid].default_rows.count or owners[oid].default_rows.unreadable]
    stored |= measure.storage(db, [(owners[oid].table, oid) for oid in occupied])
    for oid, measured in stored.items():
        owners[oid].default_rows.bytes = measured.heap
    histograms = {
        oid: _histogram(o, periods[oid]) for oid, o in owners.items() if periods[oid] and o.default_rows.count
    }
    for oid, answer in measure.probe(db, histograms, seconds).items():
        if not isinstance(answer, Rejected):
            owners[oid].default_rows.by_period = _by_period(periods[oid], answer)


def _take_summary(observed: Observation, answer: Any) -> None:
    rows, default = observed.default_rows, observed.table.default
    assert default
    if isinstance(answer, Rejected):
        rows.unreadable = str(answer)
        return
    count, hidden, oldest, newest = answer
    rows.count = int(count)
    rows.oldest, rows.newest = measure.as_time(observed, oldest), measure.as_time(observed, newest)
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
