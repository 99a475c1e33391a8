"""SQL that puts an archive's rows into a table whose columns may be others by now."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.ddl.encoding import OWN_ENCODING, USUAL_ENCODING
from scheduler.ddl.quoting import ident, idents, literal
from scheduler.model.transfers import Changes, Load
from scheduler.policy.names import Name

_STAGE = Name("pg_temp", "lifecycle_archive")


class Source(NamedTuple):
    """An archive, and what is to become of its columns."""

    location: str
    manifest: Mapping[str, Any]
    changes: Changes
    lenient_types: Mapping[str, str]
    """By column, for those that only an expression reads."""

    @property
    def stored(self) -> list[str]:
        return [column["name"] for column in self.manifest["columns"]]

    @property
    def carried(self) -> dict[str, str]:
        """The stored columns whose values arrive as they are, each with the column that it goes to."""
        return {name: target for name in self.stored if (target := self.changes.target_of(name))}

    def staged_types(self, types: Mapping[str, str]) -> dict[str, str]:
        """`types` are those of the receiving table. A value that nothing reads may be of a type that is gone."""
        carried, unread = self.carried, dict.fromkeys(self.stored, "text")
        others = self.lenient_types if self.changes.set else unread
        return {name: types[carried[name]] if name in carried else others[name] for name in self.stored}


def declarations(types: Mapping[str, str]) -> str:
    return ", ".join(f"{ident(name)} {type}" for name, type in types.items())


def enclosed(expression: str) -> str:
    """It may end in a comment."""
    return f"({expression}\n)" if "--" in expression else f"({expression})"


def load(source: Source, into: Name, types: Mapping[str, str]) -> Load:
    """COPY can neither leave a field out nor compute one. For those, the rows pass through a temporary table."""
    carried, computed, manifest = source.carried, source.changes.set, source.manifest

    def copy(table: Name, columns: list[str]) -> str:
        return f"COPY {ident(table)} ({idents(columns)}) FROM STDIN (ENCODING {literal(manifest['encoding'])})"

    if len(carried) == len(source.stored) and not computed:
        return Load(source.location, manifest, (), copy(into, list(carried.values())), ())
    values = ", ".join([*map(ident, carried), *map(enclosed, computed.values())])
    inserting = (
        f"INSERT INTO {ident(into)} ({idents([*carried.values(), *computed])}) "
        f"SELECT {values} FROM {ident(_STAGE)} archive"
    )
    creating = f"CREATE TEMPORARY TABLE {ident(_STAGE)} ({declarations(source.staged_types(types))})"
    after = (OWN_ENCODING, inserting, USUAL_ENCODING, f"DROP TABLE {ident(_STAGE)}")
    return Load(source.location, manifest, (creating,), copy(_STAGE, source.stored), after)
