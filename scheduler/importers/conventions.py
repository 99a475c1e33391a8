"""Works out how a table's partitions are named, and where they are kept, so that new ones follow suit."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from scheduler.importers.draft import Entry
from scheduler.model.bounds import BEGINNING, END, HIGHEST_ID, LOWEST_ID
from scheduler.model.tree import Kind, Partition
from scheduler.policy.checks import repeats_names
from scheduler.policy.name_template import NameTemplate, format_time
from scheduler.policy.names import Name, quoted
from scheduler.schemes.naming import candidates
from scheduler.schemes.periods import Grid

_RECENT = 3
_USUAL_FOR_IDS = NameTemplate.parse("{table}_p{start}")
_ORDERS = (
    *("Y m d H M S", "Y m d H M", "Y m d H", "Y m d", "Y m", "Y -m -d", "Y -m", "G V", "G -V", "Y q", "Y j", "Y"),
    *("y m d H M", "y m d H", "y m d", "y m", "d m Y", "m Y", "s"),
)
"""The parts of a time that a name may have, the likeliest first."""


def add_to(entry: Entry, partitions: Sequence[Partition], grid: Grid) -> None:
    ordinary = [p for p in partitions if p.lower != BEGINNING and p.upper != END and p.kind is not Kind.FOREIGN]
    if not (recent := ordinary[-_RECENT:]):
        return
    table = entry.table
    _add_schema(entry, recent)
    if all(p.name.name == next(candidates(table.name, grid, p.lower)) for p in recent):
        return
    fitting = (template for template in _guesses(table, recent[-1], grid) if _fits(template, table, recent, grid))
    _add_name(entry, next(fitting, None), recent[-1], next(candidates(table.name, grid, recent[-1].upper)))


def add_for_ids(entry: Entry, partitions: Sequence[Partition]) -> None:
    ordinary = [
        p for p in partitions if p.span[0] != LOWEST_ID and p.span[1] != HIGHEST_ID and p.kind is not Kind.FOREIGN
    ]
    if not (recent := ordinary[-_RECENT:]):
        return
    table, names = entry.table, [partition.name.name for partition in recent]
    _add_schema(entry, recent)
    if names == [_USUAL_FOR_IDS.name(table, *p.span) for p in recent]:
        return
    fitting = (one for one in _id_guesses(table, recent[-1]) if names == [one.name(table, *p.span) for p in recent])
    _add_name(entry, next(fitting, None), recent[-1], _USUAL_FOR_IDS.name(table, recent[-1].span[1], 0))


def _add_schema(entry: Entry, recent: Sequence[Partition]) -> None:
    own, schemas = entry.table.schema, {partition.name.schema for partition in recent}
    if len(schemas) > 1:
        entry.notes.append(f"Its newest partitions are in several schemas. New ones go to {quoted(own)}.")
    elif schemas != {own}:
        entry.values["schema"], entry.remarks["schema"] = quoted(*schemas), "where its newest partitions are"


def _add_name(entry: Entry, template: NameTemplate | None, newest: Partition, usual: str) -> None:
    if template:
        entry.values["name"], entry.remarks["name"] = str(template), f"as in {newest.name.name}"
    else:
        entry.notes.append(
            f"New partitions get names like {usual}. "
            'If an application creates partitions too, set "name" to match it, or "create: false".'
        )


def _with_table(table: Name, partition: Partition) -> str:
    return partition.name.name.replace("{", "{{").replace("}", "}}").replace(table.name, "{table}", 1)


def _id_guesses(table: Name, partition: Partition) -> Iterator[NameTemplate]:
    """A zero in a name may as well be the partition's number as its start."""
    name = _with_table(table, partition)
    for field, number in zip(("start", "end"), partition.span, strict=True):
        name = re.sub(rf"(?<![0-9]){format_time('', number)}(?![0-9])", f"{{{field}}}", name, count=1)
    if partition.span[0] or "{end}" in name:
        with suppress(ValueError):
            yield NameTemplate.parse(name)


def _guesses(table: Name, partition: Partition, grid: Grid) -> Iterator[NameTemplate]:
    """Templates that give this one partition its name."""
    name = _with_table(table, partition)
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
