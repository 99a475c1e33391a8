"""What is read of a plain table before its conversion is planned."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler.ddl.by_hand import Script
from scheduler.ddl.conversion import Carried
from scheduler.model.definitions import Definition
from scheduler.policy.names import Name
from scheduler.schemes import pieces
from scheduler.situation import Situation

MARGIN = timedelta(minutes=5)
"""The first partition takes new rows for at least this long, so that the swap finds few beyond it."""


@dataclass(frozen=True)
class Keys:
    """What the time column holds."""

    rows: int
    nulls: int
    far: int
    """Rows dated before any real time, or beyond the horizon."""
    oldest: datetime | None
    newest: datetime | None


class Unfinished(NamedTuple):
    """What an earlier try has left."""

    fence: bool
    indexes: list[Name]
    freed_sequences: list[tuple[Name, str]]


@dataclass(frozen=True)
class PlainTable:
    keys: Keys
    bytes: int | None
    shards: int
    definition: Definition
    grants: list[str]
    sequences: list[tuple[Name, str]]
    options: str
    carried: list[Carried]
    obstacles: list[str]
    by_hand: Script
    unsafe_by_hand: list[str]
    """Why that script must not be shown."""
    unfinished: Unfinished


def horizon(situation: Situation) -> datetime:
    return pieces.horizon(situation.policy, situation.observed, situation.now + MARGIN)
