"""Works out how a table's partitions are named, and where they are kept, so that new ones follow suit."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from scheduler.importers.draft import Entry
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.tree import Kind, Partition
from scheduler.policy.checks import repeats_names
from scheduler.policy.name_template import NameTemplate, format_time
from scheduler.policy.names import Name, quoted
from scheduler.schemes.naming import candidates
from scheduler.schemes.periods import Grid

_RECENT = 3
_ORDERS = (
    *("Y m d H M S", "Y m d H M", "Y m d H", "Y m d", "Y m", "Y -m -d", "Y -m", "G V", "G -V", "Y q", "Y j", "Y"),
    *("y m d H M", "y m d H", "y m d", "y m", "d m Y", "m Y", "s"),
)
"""The parts of a time that a name may have, the likeliest first."""


def add_to(entry: Entry, partitions: Sequence[Partition], grid: Grid) -> None:
    ordinary = [p for p in partitions if p.lower != BEGINNING and p.upper != END and p.kind is not Kind.FOREIGN]
    if not (recent := ordinary[-_RECENT:]):
        return
    table, schemas = entry.table, {partition.name.schema for partition in recent}
    if len(schemas) > 1:
        entry.notes.append(f"Its newest partitions are in several schemas. New ones go to {quoted(table.schema)}.")
    elif schemas != {table.schema}:
        entry.values["schema"], entry.remarks["schema"] = quoted(*schemas), "where its newest partitions are"
    if all(p.name.name == next(candidates(table.name, grid, p.lower)) for p in recent):
        return
    fitting = (template for template in _guesses(table, recent[-1], grid) if _fits(template, table, recent, grid))
    if template := next(fitting, None):
        entry.values["name"], entry.remarks["name"] = str(template), f"as in {recent[-1].name.name}"
    else:
        entry.notes.append(
            f"New partitions get names like {next(candidates(table.name, grid, recent[-1].upper))}. "
            'If an application creates partitions too, set "name" to match it, or "create: false".'
        )


def _guesses(table: Name, partition: Partition, grid: Grid) -> Iterator[NameTemplate]:
    """Templates that give this one partition its name."""
    name = partition.name.name.replace("{", "{{").replace("}", "}}").replace(table.name, "{table}", 1)
    for field, instant in (("start", partition.lower), ("end", partition.upper)):
        for order in _ORDERS:
            if text := _with_time(name, field, order.split(), instant.astimezone(grid.zone)):
                with suppress(ValueError):
                    yield NameTemplate.parse(text)


def _with_time(name: str, field: str, directives: list[str], local: datetime) -> str | None:
    digits = "([A-Za-z_-]{0,2})".join(format_time(f"%{directive}", local) for directive in directives)
    if not (found := re.search(rf"(?<![0-9]){digits}(?![0-9])", name)):
        return None
    form = "".join(f"%{one}{between}" for one, between in zip(directives, [*found.groups(), ""], strict=True))
    return f"{name[: found.start()]}{{{field}:{form}}}{name[found.end() :]}"


def _fits(template: NameTemplate, table: Name, recent: Sequence[Partition], grid: Grid) -> bool:
    names = [template.name(table, p.lower.astimezone(grid.zone), p.upper.astimezone(grid.zone)) for p in recent]
    return names == [p.name.name for p in recent] and not repeats_names(template, grid.interval)
