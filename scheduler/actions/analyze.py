"""Autovacuum never analyzes a partitioned parent, so runs do, in the time that they can spare."""

from collections.abc import Iterator
from datetime import timedelta

from scheduler.ddl import citus
from scheduler.ddl.locks import transaction
from scheduler.ddl.quoting import ident, milliseconds, set_local
from scheduler.model.bounds import END
from scheduler.model.observation import Needs
from scheduler.model.phase import Analyzed, Record
from scheduler.model.step import Action, Step, Way
from scheduler.schemes import id_ranges
from scheduler.schemes.time_ranges import runway_end
from scheduler.situation import Situation

ORDER = 90
_REST = timedelta(days=1)
_UNSEEN_EVERY = timedelta(days=7)


def _reason(situation: Situation) -> str | None:
    known, now = situation.observed.memory, situation.now
    if not situation.analyze_for or not situation.table.owned:
        return None
    if situation.window_is_closed or situation.pause:
        return None
    if not citus.abilities(situation.table).seeing_statistics:
        due = known.analyzed_at + _UNSEEN_EVERY if known.analyzed_at else (known.enrolled_at or now) + _REST
        return "its statistics are renewed weekly" if now >= due else None
    rested = not known.analyzed_at or now >= known.analyzed_at + _REST
    return "its statistics are missing or stale" if rested and situation.observed.stale_statistics else None


def needs(situation: Situation) -> Needs:
    return Needs(tree=bool(_reason(situation)))


def plan(situation: Situation) -> Iterator[Step]:
    if not (reason := _reason(situation)):
        return
    table, policy = situation.table, situation.policy
    # ATTACH waits for ANALYZE, so that must end well before the next partition is needed.
    if policy.by_ids:
        runway = (id_ranges.runway_end(policy, situation.observed, situation.now) or END) - situation.now or _REST
    elif situation.missing or not policy.create:
        runway = policy.lead.typical
    else:
        runway = runway_end(situation.observed, situation.now) - situation.now
    limit = min(situation.analyze_for, runway.total_seconds() / 4)
    only = "ONLY " if situation.server.version >= 180000 and citus.abilities(table).seeing_statistics else ""
    analyzing = transaction(
        situation,
        Record(Action.ANALYZE, reason),
        prepare=(set_local("lock_timeout", milliseconds(policy.lock_wait)), f"ANALYZE {only}{ident(table.name)}"),
        time_limit=limit,
        notes=(Analyzed(),),
    )
    resting = transaction(situation, None, notes=(Analyzed(),))
    yield situation.step(Action.ANALYZE, "analyzed", None, reason, Way((analyzing,), (resting,)), optional=True)
