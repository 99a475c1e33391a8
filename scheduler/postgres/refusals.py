"""The server's errors, as ours."""

import re

import psycopg
from psycopg.pq import DiagnosticField
from psycopg.pq.abc import PGresult

from scheduler.errors import Busy, Rejected, Stale, TooSlow

_KINDS: dict[str, type[Rejected]] = {
    **dict.fromkeys(("55P03", "40P01", "40001"), Busy),
    # Our own check, and what PostgreSQL answers when someone made, dropped or changed a table meanwhile.
    **dict.fromkeys(("LC001", "42P01", "42P07", "42P17", "42704", "42710", "23514"), Stale),
    "57014": TooSlow,
}


def _field(result: PGresult, field: DiagnosticField) -> str:
    return " ".join((result.error_field(field) or b"").decode(errors="replace").split())


def raise_if_fatal(result: PGresult) -> None:
    """Such an error ends the connection, not just the transaction."""
    if _field(result, DiagnosticField.SEVERITY_NONLOCALIZED) in ("FATAL", "PANIC", ""):
        raise psycopg.OperationalError(_field(result, DiagnosticField.MESSAGE_PRIMARY) or "the connection was lost")


def refusal(result: PGresult, warning: tuple[str, str] | None) -> Rejected:
    """`warning` is the state and the message of the first one that came before the error."""
    state, message = _field(result, DiagnosticField.SQLSTATE), _field(result, DiagnosticField.MESSAGE_PRIMARY)
    if warning and "marked as essential" in message:  # Citus gives a worker's error as a warning.
        state, message = warning[0], f"{warning[1]}: {message}"
    detail = _field(result, DiagnosticField.MESSAGE_DETAIL)
    if state[:2] in ("22", "23"):  # These details quote rows, and users' data stays out of the history.
        detail = "".join(re.findall(r'still referenced from table "[^"]*"(?=\.$)', detail))
    return _KINDS.get(state, Rejected)(f"{message} ({detail})" if detail else message, state)
