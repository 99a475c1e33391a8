"""A partition lifecycle scheduler for PostgreSQL and Citus. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from scheduler.api import Control, Lifecycle
    from scheduler.errors import LifecycleError, Unreachable, UsageError
    from scheduler.model.finding import Finding, FindingKind
    from scheduler.model.results import Plan, Result
    from scheduler.model.step import Action, Step
    from scheduler.model.verdict import Verdict

__all__ = [
    "Action",
    "Control",
    "Finding",
    "FindingKind",
    "Lifecycle",
    "LifecycleError",
    "Plan",
    "Result",
    "Step",
    "Unreachable",
    "UsageError",
    "Verdict",
]
_HOMES = ("errors", "model.finding", "model.verdict", "model.step", "model.results", "api")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `lifecycle --help` need not load the driver."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"{__name__}.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
