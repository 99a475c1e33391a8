"""Every error a user can meet, each with its exit code."""


class LifecycleError(Exception):
    """Something needs attention. The message says what happened, to what, and what to do next."""

    exit_code = 1


def as_known(problem: Exception) -> LifecycleError:
    return problem if isinstance(problem, LifecycleError) else LifecycleError(f"unexpected error: {problem!r}")


class UsageError(LifecycleError):
    """Wrong usage or a bad policy file. Nothing was touched."""

    exit_code = 2


class Unreachable(LifecycleError):
    """A database could not be reached, or stopped answering."""

    exit_code = 3


class Silent(Unreachable):
    """A server took a statement and never answered. Connecting again would only wait as long."""


class Stopped(LifecycleError):
    """The process was asked to stop during slow work."""

    def __str__(self) -> str:
        return "Stopped. What was finished is recorded, and the same command carries on from there."


class Rejected(LifecycleError):
    """The database refused a statement, and its transaction was rolled back."""

    def __init__(self, message: str, sqlstate: str = "", routine: str = "") -> None:
        super().__init__(message)
        self.sqlstate = sqlstate
        self.routine = routine
        """The function in PostgreSQL's source that refused. It tells apart causes that share a SQLSTATE."""


class Busy(Rejected):
    """A lock was not to be had in time. Trying again may work."""

    holders: frozenset[tuple[str, str]] = frozenset()
    """The node and the transaction of each one that was in the way, where that is known."""


class AnotherRun(Busy):
    """Another run is working on the same table."""


class RowsInUse(Busy):
    """Someone waits for a row that was being moved, so the move gave way."""


class OldSnapshot(Busy):
    """A transaction that began earlier would not see every row after the change."""


class TooSlow(Rejected):
    """The server ended a statement that ran for longer than it was allowed."""


class Stale(Rejected):
    """The database is no longer as it was when the step was planned."""


class RowsChanged(Stale):
    """A table's rows are no longer those that were copied."""
