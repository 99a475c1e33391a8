"""Which rows there should be, and when one may leave. Nothing here talks to a server."""

from collections import Counter, namedtuple
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import inf

from dateutil.relativedelta import relativedelta

from tests.invariants import Broken, Fault

Row = namedtuple("Row", "id tenant at amount padding")
Hold = namedtuple("Hold", "lower upper since ids", defaults=[None])
Removal = namedtuple("Removal", "partition rows at for_size", defaults=[False])

MANAGED, OTHER = 1, 2
"""Tenants. The other's rows are in a sibling of the managed table, if it has a root, and never expire."""
BEGINNING, END = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
GRACES = {None: timedelta(0), "1 second": timedelta(seconds=1), "1 day": timedelta(days=1)}
INTERVALS = {"15 days": 15, "1 month": 31, "3 months": 92}
"""The most days in each."""
WIDTH = 10_000
"""Of a range of ids."""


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
    over_by: int | None = None
    """If set, `max_size` is this many kB below the table's size when the file is written."""
    max_size: int | None = None
    """In bytes. With it, `retain` is written as `min_retain`."""
    own_names: bool = False
    schema: str | None = None
    create: bool = True
    interval: str = "1 month"
    move: bool = False
    before_expire: bool = False
    after_create: bool = False
    archive_for: int | None = None
    """If set, `archive_retain` is this many months more than `retain`."""

    @property
    def archive_months(self):
        limited = self.archive and self.expire == "drop" and self.archive_for is not None
        return self.longest + self.archive_for if limited else inf

    @property
    def longest(self):
        """What is written as `retain`."""
        return self.retain + 3 if self.max_size else self.retain

    def keeps_as_much_as(self, other):
        return (
            self.retain >= other.retain
            and self.longest >= other.longest
            and (self.max_size or inf) >= (other.max_size or inf)
            and GRACES[self.grace] >= GRACES[other.grace]
            and self.archive >= other.archive
            and self.archive_months >= other.archive_months
            and self.before_expire >= other.before_expire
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
    archives: dict = field(default_factory=dict)
    """By its manifest, whether each is "stored", "going" or "gone"."""
    due_a_call: set = field(default_factory=set)
    """The rows that were dropped under a policy with `before_expire`."""
    ungreeted: set = field(default_factory=set)
    ever_expired: set = field(default_factory=set)
    paused_at: datetime | None = None
    last_id: int = 0
    sizes: dict | None = None
    """The most bytes that each partition can have had during the command, by its span."""
    met_ddl: bool = False
    """Whether DDL, or writes that change sizes, landed during the command."""

    def new_row(self, at, tenant=MANAGED, padding=3):
        self.last_id += 1
        return Row(self.last_id, tenant, at, self.last_id % 7, padding)

    def add(self, rows):
        self.rows.update((row.id, row) for row in rows)

    def removed(self):
        return [*self.detached, *(removal.partition for removal in self.dropped)]

    def command_began(self, yes):
        self.met_ddl = False
        if yes and self.approved:
            self.approved.append(self.policy)

    def run_succeeded(self, yes):
        if yes or all(self.policy.keeps_as_much_as(earlier) for earlier in self.approved):
            self.approved = [self.policy]

    def follow(self, record, found):
        """Applies one record of the history, if it was allowed. `found` is the table's rows after the command."""
        if record["table"] != "public.events":
            expect(record["action"] not in ("drop", "detach"), "not due", f"{record['table']} lost a partition")
        elif record["action"] == "create":
            self.judge_creation(record)
            self.ungreeted |= {record["partition"]} if self.policy.after_create else set()
        elif record["action"] == "after_create":
            self.ungreeted.discard(record["partition"])
        elif record["action"] == "before_expire":
            self._judge_freedom(record, self.detached[record["partition"]].rows)
        elif record["action"] == "prepare" and record["reason"].startswith("begins to remove"):
            self._remove_archive(record, "going")
        elif record["action"] == "remove_archive":
            self._remove_archive(record, "gone")
        elif record["action"] == "archive":
            self.archived.add(record["partition"])
            self.archives[record["detail"]["archive"]] = "stored"
        elif record["action"] in ("drop", "detach"):
            self._remove(record)
        elif record["action"] == "restore":
            self._restore(record, found)
        elif record["action"] == "unfold":
            self.sizes = None  # The pieces were measured as one.

    def place_of(self, row):
        return row.at

    def span_of(self, record):
        return time_of(record["from"], BEGINNING), time_of(record["to"], END)

    def rows_in(self, span):
        return [row for row in self.rows.values() if row.tenant == MANAGED and span[0] <= self.place_of(row) < span[1]]

    def too_early(self, policy, length, span, rows, at):
        """Why a partition is not yet `length` old, if it is not."""
        return f"came before its rows were {length} months old" if span[1] > at - relativedelta(months=length) else None

    def keeps(self, hold, span, rows):
        return hold.lower < span[1] and span[0] < hold.upper

    def judge_creation(self, record):
        """With `max_size`, a period that has left is made again only for rows that have come since."""
        span, policy = self.span_of(record), self.policy
        if policy.max_size and not self.rows_in(span):
            inside = self.too_early(policy, policy.retain, span, [], time_of(record["at"]))
            expect(inside, "refilled", f"{record['partition']} was made, though it is past min_retain")

    def _judge_freedom(self, record, rows):
        subject, at = f"the {record['action']} of {record['partition']}", time_of(record["at"])
        expect(not self.paused_at or at < self.paused_at, "paused", f"{subject} went ahead despite a pause")
        for number, hold in self.holds.items():
            held = self.keeps(hold, self.span_of(record), rows) and at >= hold.since
            expect(not held, "held", f"{subject} went ahead despite hold {number}")

    def archive_is_due(self, policy, record):
        months = policy.archive_months
        return months < inf and time_of(record["to"]) <= time_of(record["at"]) - relativedelta(months=months)

    def _remove_archive(self, record, state):
        name, subject = record["partition"], f"the removal of an archive of {record['partition']}"
        self._judge_freedom(record, [row for one in self.dropped if one.partition == name for row in one.rows][:1])
        expect(self.archive_is_due(self.policy, record), "not due", f"{subject} came early")
        approved = not self.approved or any(self.archive_is_due(policy, record) for policy in self.approved)
        expect(approved, "not approved", f"{subject} came early, by the last policy that was approved")
        self.archives[record["detail"]["archive"]] = state

    def _remove(self, record):
        name, at, span = record["partition"], time_of(record["at"]), self.span_of(record)
        subject = f"the {record['action']} of {name}"
        was_detached = name in self.detached and record["action"] == "drop"
        rows = self.detached[name].rows if was_detached else self.rows_in(span)
        self._judge_freedom(record, rows)
        self.ungreeted.discard(name)
        objection = self._objection(self.policy, record, rows)
        expect(not objection, "not due", f"{subject} {objection}")
        objections = [self._objection(policy, record, rows) for policy in self.approved]
        if objections and all(objections):
            expect(False, "not approved", f"{subject} {objections[0]}, by the last policy that was approved")

        for_size = bool(self.too_early(self.policy, self.policy.longest, span, rows, at))
        if was_detached:
            del self.detached[name]
        else:
            for row in rows:
                del self.rows[row.id]
                self.ever_expired.add(row.id)
            if self.sizes:
                self.sizes.pop(span, None)
        if record["rows"] is not None and not record["rows_estimated"]:
            expect(record["rows"] == len(rows), "history", f"{subject} says {record['rows']} rows, not {len(rows)}")
        if record["action"] == "detach":
            self.detached[name] = Removal(name, rows, at, for_size)
        else:
            self.dropped.append(Removal(name, rows, at, for_size))
            self.archived.discard(name)
            self.due_a_call.update(rows if self.policy.before_expire else ())
            relied_on = (record.get("detail") or {}).get("archive")
            expect(not relied_on or self.archives[relied_on] == "stored", "archives", f"{subject} has lost its archive")

    def _fits(self, policy, record):
        """Why the table's size is no reason to remove it. Older partitions that are not held must go first."""
        if begun := self.detached.get(record["partition"]):
            return None if begun.for_size else "came early, though it was not detached for its size"
        if self.sizes is None or self.met_ddl:  # DDL may have made a partition larger that then left.
            return None
        span, left = self.span_of(record), 0
        for other, size in self.sizes.items():
            older = other and other < span
            if not older or any(self.keeps(hold, other, self.rows_in(other)) for hold in self.holds.values()):
                left += size
        return f"came when at most {left} bytes were left without older partitions" if left <= policy.max_size else None

    def _objection(self, policy, record, rows):
        name, at, span = record["partition"], time_of(record["at"]), self.span_of(record)
        if objection := self.too_early(policy, policy.retain, span, rows, at):
            return objection
        if self.too_early(policy, policy.longest, span, rows, at) and (objection := self._fits(policy, record)):
            return objection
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
