"""The mirror of a table that is partitioned by ids. It judges from the ids that the application wrote."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

from dateutil.relativedelta import relativedelta

from tests.model.mirror import MANAGED, WIDTH, Mirror, Row, expect


@dataclass
class IdMirror(Mirror):
    """A policy's numbers count partitions' worth of ids, except that with `time_column` it retains months."""

    has_sequence: bool = True
    time_column: bool = False
    written: set = field(default_factory=set)
    """Every id that the table has had, strays included."""

    def row_with(self, number, at, tenant=MANAGED, padding=3):
        return Row(number, tenant, at, number % 7, padding)

    def new_row(self, at, tenant=MANAGED, padding=3, step=1):
        self.last_id += step
        while self.last_id in self.written:
            self.last_id += 1
        return self.row_with(self.last_id, at, tenant, padding)

    def add(self, rows):
        super().add(rows)
        self.written.update(row.id for row in rows if row.tenant == MANAGED)

    def place_of(self, row):
        return row.id

    def span_of(self, record):
        lower, upper = record["id_from"], record["id_to"]
        return -inf if lower is None else lower, inf if upper is None else upper

    def used_from(self, first):
        """How many ids from `first` on the rows have run through. A step over a whole partition is a jump."""
        ids = sorted(self.written)
        ids = [number for number in ids if number <= self.last_id] if self.has_sequence else ids[:-1]
        used = 1 if ids and ids[0] >= first else 0
        for before, number in pairwise(ids):
            if number >= first:
                jumped = number // WIDTH - before // WIDTH > 1
                used += 1 if jumped else number - max(before, first - 1)
        return used

    def too_early(self, policy, length, span, rows, at):
        used = self.used_from(span[1])
        if not self.time_column:
            return f"came when only {used} ids had been used after it" if used < length * WIDTH else None
        if not self.used_from(span[1] - 1):
            return "came before the ids had moved past it"
        if not rows and used < policy.ahead * WIDTH:
            return f"came while it was empty, and the ids were only {used} past it"
        if any(row.at > at - relativedelta(months=length) for row in rows):
            return f"came before its rows were {length} months old"
        return None

    def keeps(self, hold, span, rows):
        if hold.ids:
            return hold.ids[0] < span[1] and span[0] < hold.ids[1]
        return not self.time_column or any(hold.lower <= row.at < hold.upper for row in rows)

    def archive_is_due(self, policy, record):
        """One with no rows has no times."""
        return (
            super().archive_is_due(policy, record) if self.time_column and record["to"] else policy.archive_months < inf
        )

    def judge_creation(self, record):
        lower, upper = self.span_of(record)
        reach = (self.policy.ahead + 1) * WIDTH
        near = any(lower - reach <= number < upper for number in (self.last_id, *self.written))
        expect(near, "flood", f"{record['partition']} was made far from every row, and from the sequence")
