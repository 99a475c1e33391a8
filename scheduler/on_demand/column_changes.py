"""`--rename`, `--skip` and `--set`: reads them, and says whether an archive fits a table once they are applied."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from scheduler.archives import manifest
from scheduler.ddl import alignment
from scheduler.ddl.loading import Source
from scheduler.errors import UsageError
from scheduler.model.definitions import Definition
from scheduler.model.transfers import Changes
from scheduler.model.tree import Column
from scheduler.policy.names import parse_identifier, quoted

REMEDY = "Say what is to become of it with --rename OLD=NEW, --skip COLUMN or --set COLUMN=SQL, or use --into TABLE"


def parse(rename: Mapping[str, str], skip: Iterable[str], computed: Mapping[str, str]) -> Changes:
    """Columns are named as SQL reads them."""
    if isinstance(skip, str):
        raise UsageError("skip: must be a list of columns.")
    old, new = _names("--rename", rename), _names("--rename", rename.values())
    skipped, targets = _names("--skip", skip), _names("--set", computed)
    for options, names in (("--rename and --skip", old + skipped), ("--rename and --set", new + targets)):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise UsageError(f"{options}: the column {quoted(twice[0])} is named twice.")
    for name, expression in computed.items():
        if not isinstance(expression, str) or not expression.strip():
            raise UsageError(f"--set: {name} needs SQL as text, such as false, 'none' or NULL.")
    expressions = dict(zip(targets, computed.values(), strict=True))
    return Changes(dict(zip(old, new, strict=True)), frozenset(skipped), expressions)


def _names(option: str, written: Iterable[str]) -> list[str]:
    try:
        return [parse_identifier(name) for name in written]
    except ValueError as problem:
        raise UsageError(f"{option}: {problem}") from None


def for_each(changes: Changes, manifests: Sequence[Mapping[str, Any]]) -> list[Changes]:
    """What applies to each of a period's archives. A later one may have been written after the table had changed."""
    stored = [{column["name"] for column in one["columns"]} for one in manifests]
    for option, names in (("--rename", changes.rename), ("--skip", changes.skip)):
        if unknown := sorted(set(names).difference(*stored)):
            listed = ", ".join(map(quoted, sorted(set().union(*stored))))
            raise UsageError(f"{option}: the archive has no column {quoted(unknown[0])}. It has: {listed}")
    renames = [_renames_for(changes, columns) for columns in stored]
    if unused := sorted(set(changes.rename).difference(*renames)):
        taken = quoted(changes.rename[unused[0]])
        raise UsageError(f"--rename: the archive has a column {taken} too. Rename or skip that one as well.")
    found = [Changes(rename, changes.skip, {}) for rename in renames]
    _refuse_namesakes(found, manifests)
    present = [set(map(one.target_of, columns)) for one, columns in zip(found, stored, strict=True)]
    # An expression replaces stored values only if every archive has some. Else it fills in for those that have none.
    everywhere = set.intersection(*present)
    return [
        one._replace(set={name: sql for name, sql in changes.set.items() if name in everywhere or name not in own})
        for one, own in zip(found, present, strict=True)
    ]


def _refuse_namesakes(changes: Sequence[Changes], manifests: Sequence[Mapping[str, Any]]) -> None:
    """A name may have passed to another column between two archives, and the user can have meant only one."""
    numbered = len({one.get("table_oid") for one in manifests}) == 1 and all("table_columns" in m for m in manifests)
    seen: dict[str, int | str] = {}
    for own, one in zip(changes, manifests, strict=True):
        for column in manifest.columns_of(one):
            mark = column.number if numbered else column.type
            if column.name in (*own.rename, *own.skip) and seen.setdefault(column.name, mark) != mark:
                raise UsageError(
                    f"--rename and --skip: the period's archives have different columns named {quoted(column.name)}. "
                    "Load each with --from and --into."
                )


def _renames_for(changes: Changes, stored: set[str]) -> dict[str, str]:
    """Leaves out those whose new name the archive has already."""
    staying = stored - changes.skip - set(changes.rename)
    return {old: new for old, new in changes.rename.items() if old in stored and new not in staying}


def misfit(source: Source, current: Sequence[Column], wanted: Definition, numbered: bool) -> str | None:
    """Why the rows could not come back whole."""
    changes, ordinary = source.changes, {column.name for column in current if not column.generated}
    if unknown := [name for name in (*changes.rename.values(), *changes.set) if name not in ordinary]:
        return f"the table has no ordinary column {quoted(unknown[0])}"
    if why := alignment.misfit(_as_they_arrive(source, current), current, numbered):
        return f"{why}. {REMEDY}"
    filled = {*source.carried.values(), *changes.set}
    for column in wanted.columns if source.manifest["rows"] else ():
        if column.not_null and not column.expression and column.name not in filled:
            name = quoted(column.name)
            return f"the column {name} is NOT NULL and has no default. Give its value with --set COLUMN=SQL"
    return None


def doubt(source: Source, current: Sequence[Column], numbered: bool) -> str | None:
    """Why values may go to another column than their own."""
    changes, names = source.changes, {column.number: column.name for column in current}
    for old in manifest.columns_of(source.manifest) if numbered else ():
        if (new := changes.rename.get(old.name)) and names.get(old.number, new) != new:
            return f"the column that was {quoted(old.name)} is now {quoted(names[old.number])}, not {quoted(new)}"
    # What the user has placed by name says nothing of the order of the others.
    placed = {*changes.rename.values(), *changes.set, *(changes.skip - set(source.carried.values()))}
    stored, others = ([c for c in some if c.name not in placed] for some in (_as_they_arrive(source, current), current))
    return alignment.doubt(stored, others, numbered)


def _as_they_arrive(source: Source, current: Sequence[Column]) -> list[Column]:
    numbers, found = {column.name: column.number for column in current}, []
    for old in manifest.columns_of(source.manifest):
        if target := source.changes.target_of(old.name):
            found.append(old if target == old.name else old._replace(name=target, number=numbers[target]))
    return found
