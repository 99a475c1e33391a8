"""From a command's arguments to the databases, policies and tables it works on."""

import re
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from threading import Event
from typing import TypeVar

import typer

from scheduler.cli import output
from scheduler.cli.options import DEFAULT_CONFIG
from scheduler.errors import LifecycleError, UsageError
from scheduler.maintenance.runner import in_each
from scheduler.policy import file
from scheduler.policy.durations import parse_duration
from scheduler.policy.file import PolicyFile
from scheduler.policy.model import Policy
from scheduler.policy.names import Name, Pattern
from scheduler.policy.schedule import Schedule
from scheduler.policy.times import in_zone, parse_moment
from scheduler.postgres.address import parse_dsn
from scheduler.postgres.connection import Database

T = TypeVar("T")


def parsed(label: str, parse: Callable[[str], T], written: str) -> T:
    try:
        return parse(written)
    except ValueError as problem:
        raise UsageError(f"{label}: {problem}") from None


def moment(label: str, written: str | None, zone: tzinfo = UTC, sign: int = 0) -> datetime | None:
    """With a `sign`, a duration counts too: that long from now, or ago."""
    if written is None:
        return None
    if sign and not re.match(r"\s*\d{4}([-/.]\d|\d{4})", written):
        return (parsed(label, parse_duration, written) * sign).after(datetime.now(UTC))
    return in_zone(parsed(label, parse_moment, written), zone)


def stop_on_signal() -> Event:
    """The first signal lets the step under way finish. A second one ends the process, which is safe too."""
    stop = Event()

    def handle(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


@dataclass
class Scope:
    file: PolicyFile
    groups: dict[str, list[Policy]]
    chosen: list[Pattern]
    errors: list[LifecycleError] = field(default_factory=list)

    @classmethod
    def of(
        cls, config: Path, dsn: str | None, tables: Sequence[str] | None = None, needs_policies: bool = True
    ) -> "Scope":
        """The history and the holds can be used with no policy file, and for tables that it does not name."""
        skip = not needs_policies and config == DEFAULT_CONFIG and not config.exists()
        found = PolicyFile((), Schedule.parse("@hourly")) if skip else file.load(config)
        chosen = [_resolve(written, found.policies) for written in tables or ()]
        groups = found.by_database(dsn)
        for known in groups:
            parse_dsn(known)
        for pattern in chosen if needs_policies else ():
            if not any(_overlap(pattern, policy.table) for policy in found.policies):
                raise UsageError(f"{pattern}: has no policy in {config}. See: lifecycle validate")
        wanted = {dsn: ps for dsn, ps in groups.items() if any(_overlap(c, p.table) for c in chosen for p in ps)}
        return cls(found, wanted or groups, chosen)

    def only(self) -> tuple[str, list[Policy], Name]:
        """For a command that takes one table."""
        (pattern,) = self.chosen
        if not pattern.exact:
            raise UsageError(f"{pattern} is a pattern. Name one table.")
        if len(self.groups) > 1:
            raise UsageError(f"{pattern} could be in several databases. Use a policy file that names only one.")
        ((dsn, policies),) = self.groups.items()
        return dsn, policies, pattern.name

    def each(self, work: Callable[[Database, Sequence[Policy]], T]) -> list[T]:
        """A database that fails is reported, and does not stop the others."""

        def attempt(dsn: str, policies: Sequence[Policy]) -> list[T]:
            try:
                with Database(dsn) as db:
                    return [work(db, policies)]
            except LifecycleError as error:
                self.errors.append(error)
                return []

        results = [result for found in in_each(self.groups, attempt) for result in found]
        if len(self.groups) == 1 and self.errors:
            raise self.errors[0]
        return results

    def require_match(self, found: int) -> None:
        if self.chosen and not found and not self.errors:
            raise LifecycleError(f"{', '.join(map(str, self.chosen))}: matches no partitioned table.")

    def finish(self, attention: bool = False) -> None:
        for error in self.errors:
            output.say(str(error))
        raise typer.Exit(max([int(attention), *(error.exit_code for error in self.errors)]))


def _overlap(chosen: Pattern, covered: Pattern) -> bool:
    if chosen.exact or covered.exact:
        return covered.matches(chosen.name) or chosen.matches(covered.name)
    return True


def _resolve(written: str, policies: Sequence[Policy]) -> Pattern:
    """A name without a schema is in `public`, unless the only policy for such a name says otherwise."""
    pattern = parsed("TABLE", Pattern.parse, written)
    bare = pattern.exact and "." not in written.replace(pattern.name.name, "")
    if bare and not any(policy.table.matches(pattern.name) for policy in policies):
        alike = {
            policy.table for policy in policies if policy.table.exact and policy.table.name.name == pattern.name.name
        }
        if len(alike) == 1:
            return alike.pop()
    return pattern
