"""The one place where findings become a verdict: for `status`, the audit, the metrics and the API."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from scheduler.model.finding import Finding, FindingKind


class Verdict(StrEnum):
    """Worst first."""

    NOT_MET = "not met"
    UNKNOWN = "could not tell"
    MET = "met"


_DOUBTS = (
    FindingKind.UNREADABLE,
    FindingKind.HOLDS_UNREADABLE,
    FindingKind.WORKER_DOWN,
    FindingKind.CLOCK,
    FindingKind.MISSING_TABLE,
    FindingKind.UNMANAGEABLE,
    FindingKind.PG_PARTMAN,
    FindingKind.AMBIGUOUS,
)
"""These say that something could not be checked. Every other finding shows a fault."""


def of_table(findings: Iterable[Finding]) -> Verdict:
    kinds = {finding.kind for finding in findings if finding.attention}
    if not kinds:
        return Verdict.MET
    return Verdict.UNKNOWN if kinds.issubset(_DOUBTS) else Verdict.NOT_MET


def of_all(tables: Iterable[Verdict | None], errors: Sequence[object] = ()) -> Verdict:
    """A table with no policy has no verdict. Nothing is met where nothing was checked."""
    found = set(tables) - {None}
    if Verdict.NOT_MET in found:
        return Verdict.NOT_MET
    return Verdict.MET if found == {Verdict.MET} and not errors else Verdict.UNKNOWN
