"""Reads what sits in default partitions."""

from collections.abc import Sequence
from typing import Any

from scheduler.errors import Rejected
from scheduler.planning.creation import Range, gaps
from scheduler.planning.periods import END
from scheduler.planning.snapshot import Snapshot
from scheduler.postgres import measure
from scheduler.postgres.connection import SLOW, Database
from scheduler.postgres.quoting import ident, literal
from scheduler.postgres.ranges import between, key_column


def _source(snapshot: Snapshot) -> str:
    """A FROM clause. A role that does not own the table may have been granted only the parent."""
    table, encode = snapshot.table, snapshot.key.encode
    if table.owned and table.default:
        return ident(table.default.name)
    uncovered = [between(table, encode(a), "MAXVALUE" if b == END else encode(b)) for a, b in gaps(snapshot.partitions)]
    return f"{ident(table.name)} WHERE " + " OR ".join([f"{key_column(table)} IS NULL", *uncovered])


def _histogram(snapshot: Snapshot, periods: list[Range]) -> str:
    """A question for how many rows follow each bound of `periods`, in one scan."""
    kind, edges = snapshot.key.type, sorted({bound for period in periods for bound in period})
    values = literal([snapshot.key.encode(bound) for bound in edges])
    bucket = f"width_bucket({key_column(snapshot.table)}::{kind}, {values}::{kind}[])"
    counts = f"SELECT {bucket} AS place, count(*) FROM {_source(snapshot)} GROUP BY 1"
    return f"SELECT json_agg(json_build_array(place, count)) FROM ({counts}) counts"


def _by_period(periods: list[Range], answer: Any) -> dict[Range, int]:
    edges = sorted({bound for period in periods for bound in period})
    counts = {edges[place - 1]: count for place, count in answer or () if place}
    return {period: counts[period[0]] for period in periods if period[0] in counts}


def count_periods(db: Database, snapshot: Snapshot, periods: list[Range]) -> dict[Range, int]:
    """How many rows fall in each of `periods`, leaving out the empty ones."""
    return _by_period(periods, db.rows(_histogram(snapshot, periods), SLOW)[0][0])


def read(db: Database, wanted: Sequence[tuple[Snapshot, list[Range]]], seconds: float) -> None:
    """Fills in each snapshot's `default_rows`, with counts for the periods that come with it."""
    snapshots = {snapshot.table.default.oid: snapshot for snapshot, _ in wanted if snapshot.table.default}
    periods = {snapshot.table.default.oid: some for snapshot, some in wanted if snapshot.table.default}
    stored = measure.storage(db, [oid for oid, snapshot in snapshots.items() if not snapshot.table.sharded])
    questions = {}
    for oid, snapshot in snapshots.items():
        if snapshot.table.default_kind == "f":
            snapshot.default_rows.unreadable = "it is a foreign table"
        elif oid in stored and stored[oid].locked:
            snapshot.default_rows.unreadable = "it is locked"
        elif oid not in stored or stored[oid].heap:
            span = ", ".join(measure.extreme(snapshot, function) for function in ("min", "max"))
            questions[oid] = f"SELECT ARRAY[count(*)::text, {span}] FROM {_source(snapshot)}"
    for oid, answer in measure.probe(db, questions, seconds).items():
        rows = snapshots[oid].default_rows
        if isinstance(answer, Rejected):
            rows.unreadable = str(answer)
        else:
            rows.count = int(answer[0])
            rows.oldest, rows.newest = (measure.as_time(snapshots[oid], value) for value in answer[1:])
    # Measuring shards means asking every worker, so it is left out for a default that is known to be empty.
    occupied = [oid for oid, s in snapshots.items() if s.default_rows.count or s.default_rows.unreadable]
    stored |= measure.storage(db, [], [oid for oid in occupied if snapshots[oid].table.sharded])
    for oid, found in stored.items():
        snapshots[oid].default_rows.bytes = found.heap
    counted = [oid for oid in occupied if periods[oid] and snapshots[oid].default_rows.count]
    histograms = {oid: _histogram(snapshots[oid], periods[oid]) for oid in counted}
    for oid, answer in measure.probe(db, histograms, seconds).items():
        if not isinstance(answer, Rejected):
            snapshots[oid].default_rows.by_period = _by_period(periods[oid], answer)
