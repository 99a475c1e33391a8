"""Every error a user can meet, each with its exit code."""


class LifecycleError(Exception):
    """Something needs attention. The message says what happened, to what, and what to do next."""

    exit_code = 1


class UsageError(LifecycleError):
    """Wrong usage or a bad policy file. Nothing was touched."""

    exit_code = 2


class Unreachable(LifecycleError):
    """A database could not be reached, or stopped answering."""

    exit_code = 3


class Stopped(LifecycleError):
    """The process was asked to stop during slow work."""

    def __str__(self) -> str:
        return "Stopped. What was finished is recorded, and the same command carries on from there."


class Rejected(LifecycleError):
    """The database refused a statement, and its transaction was rolled back."""

    def __init__(self, message: str, sqlstate: str = "") -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


class Busy(Rejected):
    """A lock was not to be had in time. Trying again may work."""


class TooSlow(Rejected):
    """A statement was cancelled because it ran for longer than it was allowed."""


class Stale(Rejected):
    """The database is no longer as it was when the step was planned."""
