"""Which rows there should be, and when one may leave. Nothing here talks to a server."""

from collections import Counter, namedtuple
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from dateutil.relativedelta import relativedelta

from tests.invariants import Broken, Fault

Row = namedtuple("Row", "id tenant at amount padding")
Hold = namedtuple("Hold", "lower upper since")
Removal = namedtuple("Removal", "partition rows at")

MANAGED, OTHER = 1, 2
"""Tenants. The other's rows are in a sibling of the managed table, if it has a root, and never expire."""
BEGINNING, END = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
GRACES = {None: timedelta(0), "1 second": timedelta(seconds=1), "1 day": timedelta(days=1)}


def expect(condition, check, message):
    if not condition:
        raise Broken(Fault(check, message))


def expect_rows(found, wanted, check, where):
    found, wanted = Counter(found), Counter(wanted)
    missing, extra = wanted - found, found - wanted
    example = next(iter(missing or extra), None)
    message = f"{where} lacks {missing.total()} of {wanted.total()} rows and has {extra.total()} others, e.g. {example}"
    expect(found == wanted, check, message)


def time_of(text, otherwise=None):
    return otherwise if text in (None, "infinity", "-infinity") else datetime.fromisoformat(text)


@dataclass(frozen=True)
class Policy:
    retain: int = 2
    ahead: int = 1
    expire: str = "drop"
    grace: str | None = None
    archive: bool = False
    subpartition: bool = False
    columnar: bool = False
    create_with: str = "auto"
    late_rows: str = "report"

    def keeps_as_much_as(self, other):
        return (
            self.retain >= other.retain
            and GRACES[self.grace] >= GRACES[other.grace]
            and self.archive >= other.archive
            and (self.expire == "detach" or other.expire == "drop")
        )


@dataclass
class Mirror:
    policy: Policy
    approved: list = field(default_factory=list)
    """The policies that the brake may be comparing with. One must allow a removal, as well as the one in the file."""
    rows: dict = field(default_factory=dict)
    holds: dict = field(default_factory=dict)
    detached: dict = field(default_factory=dict)
    dropped: list = field(default_factory=list)
    archived: set = field(default_factory=set)
    ever_expired: set = field(default_factory=set)
    paused_at: datetime | None = None
    last_id: int = 0

    def new_row(self, at, tenant=MANAGED, padding=3):
        self.last_id += 1
        return Row(self.last_id, tenant, at, self.last_id % 7, padding)

    def add(self, rows):
        self.rows.update((row.id, row) for row in rows)

    def removed(self):
        return [*self.detached, *(removal.partition for removal in self.dropped)]

    def command_began(self, yes):
        if yes and self.approved:
            self.approved.append(self.policy)

    def run_succeeded(self, yes):
        if yes or all(self.policy.keeps_as_much_as(earlier) for earlier in self.approved):
            self.approved = [self.policy]

    def follow(self, record, found):
        """Applies one record of the history, if it was allowed. `found` is the table's rows after the command."""
        if record["action"] == "archive":
            self.archived.add(record["partition"])
        elif record["action"] in ("drop", "detach"):
            self._remove(record)
        elif record["action"] == "restore":
            self._restore(record, found)

    def _remove(self, record):
        name, at = record["partition"], time_of(record["at"])
        lower, upper = time_of(record["from"], BEGINNING), time_of(record["to"], END)
        subject = f"the {record['action']} of {name}"
        expect(not self.paused_at or at < self.paused_at, "paused", f"{subject} went ahead despite a pause")
        for number, hold in self.holds.items():
            overlaps = hold.lower < upper and lower < hold.upper
            expect(not overlaps or at < hold.since, "held", f"{subject} went ahead despite hold {number}")
        objection = self._objection(self.policy, record, upper)
        expect(not objection, "not due", f"{subject} {objection}")
        objections = [self._objection(policy, record, upper) for policy in self.approved]
        if objections and all(objections):
            expect(False, "not approved", f"{subject} {objections[0]}, by the last policy that was approved")

        if name in self.detached and record["action"] == "drop":
            rows = self.detached.pop(name).rows
        else:
            rows = [row for row in self.rows.values() if row.tenant == MANAGED and lower <= row.at < upper]
            for row in rows:
                del self.rows[row.id]
                self.ever_expired.add(row.id)
        if record["rows"] is not None and not record["rows_estimated"]:
            expect(record["rows"] == len(rows), "history", f"{subject} says {record['rows']} rows, not {len(rows)}")
        if record["action"] == "detach":
            self.detached[name] = Removal(name, rows, at)
        else:
            self.dropped.append(Removal(name, rows, at))
            self.archived.discard(name)

    def _objection(self, policy, record, upper):
        name, at = record["partition"], time_of(record["at"])
        if upper > at - relativedelta(months=policy.retain):
            return f"came before its rows were {policy.retain} months old"
        if record["action"] == "detach":
            return None
        if policy.expire == "detach":
            return "came though the policy only detaches"
        waited = at - self.detached[name].at if name in self.detached else timedelta(0)
        if waited + timedelta(seconds=0.5) < GRACES[policy.grace]:  # A record's time is not quite its step's.
            return f"came before the grace of {policy.grace} was over"
        if policy.archive and name not in self.archived:
            return "came with no archive"
        return None

    def _restore(self, record, found):
        name = record["partition"]
        if name in self.detached:
            self.add(self.detached.pop(name).rows)
            return
        copies = [removal.rows for removal in self.dropped if removal.partition == name]
        expect(copies, "rows", f"{name} was restored, but never removed")
        arrived = {row for row in found if row.id not in self.rows}
        self.add(next((rows for rows in copies if set(rows) == arrived), copies[-1]))
