"""The server's errors, as ours."""

from psycopg.errors import Diagnostic

from scheduler.ddl.guards import Refusal
from scheduler.errors import AnotherRun, Busy, OldSnapshot, Rejected, RowsChanged, RowsInUse, Stale, TooSlow

_KINDS: dict[str, type[Rejected]] = {
    **dict.fromkeys(("55P03", "40P01", "40001"), Busy),
    # What PostgreSQL answers when someone made, dropped or changed a table meanwhile.
    **dict.fromkeys(("42P01", "42P07", "42P17", "42703", "42704", "42710", "23514"), Stale),
    "57014": TooSlow,
    Refusal.STALE: Stale,
    Refusal.ANOTHER_RUN: AnotherRun,
    Refusal.ROWS_IN_USE: RowsInUse,
    Refusal.OLD_SNAPSHOT: OldSnapshot,
    Refusal.ROWS_CHANGED: RowsChanged,
}


_WORKER_FAILED = ("MarkRemoteTransactionFailed", "CheckRemoteTransactionsHealth")
"""Where these refuse, Citus has given the worker's own error as a warning."""


def ends_the_connection(error: Diagnostic) -> bool:
    return error.severity_nonlocalized != "ERROR"


def refusal(error: Diagnostic, warning: tuple[str, str] | None) -> Rejected:
    """`warning` is the state and the message of the first one that came before the error."""
    state, message = error.sqlstate or "", " ".join((error.message_primary or "").split())
    if warning and error.source_function in _WORKER_FAILED:
        state, message = warning[0], f"{warning[1]}: {message}"
    if state[:2] not in ("22", "23") and error.message_detail:  # Those quote rows, which stay out of the history.
        message += f" ({' '.join(error.message_detail.split())})"
    if state == "23503" and error.table_name:
        message += f" (the referring table is {error.table_name})"
    # A clash in the catalog means that another run has just taken the name.
    kind = Stale if state == "23505" and error.schema_name == "pg_catalog" else _KINDS.get(state, Rejected)
    return kind(message, state, error.source_function or "")
