"""Tables that have a history and no policy. What they lost or left behind is still a finding.

One is replaced when another table has taken its name, and that name has a policy.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from scheduler import text
from scheduler.engine.matching import policy_for
from scheduler.errors import LifecycleError
from scheduler.model.archived import Archive
from scheduler.model.bounds import BEGINNING, END, Range, may_share_rows
from scheduler.model.encodings import Key
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.remembered import RETIRED, Hold, Memory, Place, State, Tracked
from scheduler.model.tree import Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name
from scheduler.schemes import layout


def holds_on(known: Memory, holds: Sequence[Hold], now: datetime) -> list[Hold]:
    """With those on a table that it was part of."""
    return [hold for hold in holds if hold.in_force(now) and (_is_on(known, hold) or known.oid in hold.parts)]


def _is_on(known: Memory, hold: Hold) -> bool:
    """Also if it is on the root of a tenant that is gone, whose archives have rows of that root."""
    names = {known.name, None if known.name_now else known.root}
    return hold.relation == known.oid or not names.isdisjoint((hold.table, *hold.names))


def is_held(known: Memory, archive: Archive, holds: Sequence[Hold], now: datetime) -> bool:
    """A hold on any other table above counts whatever its range, since that may be of another column."""
    names = set(known.names_since(archive.written_at))
    for hold in (hold for hold in holds if hold.in_force(now)):
        if _is_on(known, hold) or not names.isdisjoint((hold.table, *hold.names)):
            if may_share_rows(hold, archive):
                return True
        elif known.oid in hold.parts:
            return True
    return False


@dataclass
class Unmanaged:
    known: Memory
    tables: Mapping[Name, Table]
    policies: Sequence[Policy]
    holds: Sequence[Hold]
    now: datetime

    def findings(self, since: datetime, until: datetime) -> Iterator[Finding]:
        """No run notes when such a table loses something. That may have been at any time since its last one."""
        if not self._is_lost:
            message = "is unmanaged: it has no policy here, so it has no verdict."
            yield Finding(FindingKind.UNMANAGED, message, attention=False)
        if since <= self.now and (self.known.last_run or self.now) < until:
            yield from self._losses()
        yield from self._left_behind()

    @cached_property
    def _policy(self) -> Policy | None:
        return next(filter(None, (policy_for(self.policies, name) for name in self.known.policy_names)), None)

    @cached_property
    def _successor(self) -> Table | None:
        table = self.tables.get(self.known.name_then)
        return table if table and table.oid != self.known.oid else None

    @property
    def _is_replaced(self) -> bool:
        return bool(self._successor and self._policy)

    @property
    def _is_lost(self) -> bool:
        had_policy = self.known.policy not in (None, RETIRED)
        return had_policy and not self.known.name_now and not self._successor and bool(self._policy)

    @cached_property
    def _key(self) -> Key | None:
        own, terms = self.known.name_now and self.tables.get(self.known.name_now), self.known.trust.terms
        with suppress(LifecycleError):
            if (table := own or self._successor) and terms:
                return layout.key_of(table, terms.zone, terms.key, terms.epoch)
        return None

    def _range(self, tracked: Tracked) -> Range:
        """All time, where nothing is left to say how the bound reads."""
        with suppress(ValueError):
            if self._key:
                return layout.decode_bound(self._key, tracked.bound)
        return BEGINNING, END

    def _has_held_rows(self, tracked: Tracked) -> bool:
        lower, upper = self._range(tracked)
        return any(tracked.oid in hold.parts and hold.lower < upper and lower < hold.upper for hold in self.holds)

    def _is_held_whole(self, tracked: Tracked) -> bool:
        lower, upper = self._range(tracked)
        ids = layout.ids_of(tracked.bound) if self._key and self._key.holds_ids else None
        holds = (one for one in self.holds if not one.ids or (ids and one.ids[0] <= ids[0] and ids[1] <= one.ids[1]))
        return any(hold.lower <= lower and upper <= hold.upper for hold in holds)

    def _has_expired(self, tracked: Tracked) -> bool:
        cutoff = self._policy.cutoff(self.now) if self._policy else None
        return bool(cutoff and self._range(tracked)[1] <= cutoff)

    def _awaits_call(self, tracked: Tracked) -> bool:
        terms = self.known.trust.terms
        calls = bool(terms and terms.calls) or bool(self._policy and self._policy.before_expire)
        return not tracked.processed and (tracked.before_expire_due or (calls and tracked.state is not State.KEPT))

    def _losses(self) -> Iterator[Finding]:
        if self._is_lost:  # A later table of this name carries on the history, and its loss is another event.
            event = f"all of table {self.known.id} after {self.known.last_run}"
            yield Finding(
                FindingKind.VANISHED, "the whole table was dropped by someone else, with no record.", event=event
            )
            return
        for tracked in self.known.tracked:
            if tracked.found is not Place.GONE or tracked.state in (State.LOADING, State.BUILDING):
                continue
            live = tracked.state in (State.ATTACHED, State.DISPLACED) and not self._has_expired(tracked)
            if (self._is_replaced and live) or self._has_held_rows(tracked):
                message = f"{tracked.name} was dropped by someone else, with no record."
                yield Finding(FindingKind.VANISHED, message, event=f"{tracked.name} since {tracked.since}")

    def _left_behind(self) -> Iterator[Finding]:
        known, too_old, displaced = self.known, [], []
        if not (known.policy == RETIRED or self._successor or not known.name_now):
            return  # Another policy file may serve it.
        drops = self._is_replaced and self._policy is not None and self._policy.expire == "drop"
        for tracked in (tracked for tracked in known.tracked if tracked.found is Place.DETACHED):
            if tracked.state in (State.LOADING, State.BUILDING):
                continue
            if tracked.state is State.DETACHED or (drops and self._has_expired(tracked)):
                too_old += [] if self._is_held_whole(tracked) else [tracked]
            elif self._is_replaced and tracked.state is not State.KEPT and not self._has_expired(tracked):
                displaced.append(tracked)
        if too_old:
            held = any(map(self._has_held_rows, too_old))
            advice = "A hold may cover some of its rows" if held else "Drop that, or give this table a policy"
            if uncalled := [str(tracked.name) for tracked in too_old if self._awaits_call(tracked)]:
                missing = f"before_expire has not been called on {text.some(uncalled)}"
                remedy = "Give this table a policy with that key, or call the function yourself before you drop that"
                advice = f"{missing}. {advice if held else remedy}"
            names = text.some([str(tracked.name) for tracked in too_old])
            yield Finding(
                FindingKind.OVER_AGE, f"no run will drop {names}, which expired and was detached from it. {advice}."
            )
        for tracked in displaced:
            message = (
                f"{tracked.name} is inside retention and detached, so queries do not find its rows. "
                f"Insert them into {known.name}, and then drop it."
            )
            yield Finding(FindingKind.DISPLACED, message)
