"""Reads how far the ids of tables have got, from their sequences and the catalog."""

from collections.abc import Sequence

from scheduler.db import measure
from scheduler.db.connection import Database
from scheduler.db.id_rows import may_expire, with_rows_here
from scheduler.ddl.quoting import ident, literal, oids, query
from scheduler.errors import Rejected
from scheduler.model.encodings import TIME_TYPES, Key
from scheduler.model.ids import Clock, Counter
from scheduler.policy.names import Name, quoted
from scheduler.situation import Situation


def read_positions(db: Database, situations: Sequence[Situation], everything: bool) -> None:
    """What creation needs: the sequence, and which partitions take up space."""
    _read_counters(db, situations)
    _read_clocks(db, situations)
    wanted = []
    for situation in situations:
        observed, sequence = situation.observed, situation.observed.ids.sequence
        if everything or sequence is None or may_expire(situation, sequence):
            wanted += [(observed, partition) for partition in with_rows_here(observed)]
        else:
            wanted += [(observed, p) for p in with_rows_here(observed) if p.span[0] > sequence]
    heaps = measure.heaps(db, [(observed.table, partition.oid) for observed, partition in wanted])
    for observed, partition in wanted:
        if (stored := heaps.get(partition.oid, False)) is not False:
            observed.ids.stored.add(partition.oid)
            observed.ids.locked |= set() if stored else {partition.oid}
        elif partition.oid not in heaps and not observed.ids.unreadable:
            observed.ids.unreadable = f"{observed.label(partition.name)} could not be measured"
            observed.ids.passing = True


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
    found = {oid: (Name(schema, name), rest) for oid, schema, name, *rest in db.look_up(statement)}
    questions = {name: f"SELECT ARRAY[last_value, is_called::int] FROM {ident(name)}" for name, _ in found.values()}
    answers = measure.probe(db, questions)
    for oid, (name, (start, step, cache, last, cycles)) in found.items():
        use, answer = owners[oid].ids, answers[name]
        if step < 0:
            use.unreadable = f"the sequence {name} counts down, and only rising ids can be followed"
        elif isinstance(answer, Rejected):
            use.unreadable = f"the sequence {name} could not be read: {answer}"
        else:
            use.counter = Counter(name, start, answer[0], answer == [start, 0], (cache - 1) * step, last, cycles)


def _read_clocks(db: Database, situations: Sequence[Situation]) -> None:
    if not (timed := [situation for situation in situations if situation.policy.time_column]):
        return
    tables, columns = oids(s.table.oid for s in timed), literal([s.policy.time_column for s in timed])
    rows = db.look_up(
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
