"""What an archive says of itself, and where it goes."""

from collections.abc import Mapping
from hashlib import sha256
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import quote

from scheduler import __version__
from scheduler.ddl.quoting import stamp
from scheduler.model.bounds import id_ends
from scheduler.model.observation import Observation, Server
from scheduler.model.tree import Column, Partition
from scheduler.policy.names import Name

PARQUET = NEWEST_FORMAT = 3
"""Format 1 is COPY text in UTF-8. Format 2 is the same in another encoding, which a reader of 1 would get wrong."""
SUFFIX = ".json"
SUPERSEDED = ".superseded"
"""Is added to the manifest's name once the partition's rows have changed and been archived again."""
UNFINISHED = ".unfinished"
COPY_DATA, PARQUET_DATA = ".copy.zst", ".parquet"

PORTABLE = (
    "SET LOCAL lc_monetary = 'C'",
    "SET LOCAL bytea_output = 'hex'",
    "SET LOCAL xmloption = 'content'",
    "SET LOCAL array_nulls = on",
)
"""With these, and the settings of every transaction, a value's text reads back as the same value."""


def segment(name: str) -> str:
    """Any name as one harmless part of a path, short enough for any file system."""
    encoded = quote(name, safe="").replace(".", "%2E")
    return encoded if len(encoded) <= 100 else f"{encoded[:80]}~{sha256(name.encode()).hexdigest()[:16]}"


def folder(root: str, database: str, table: Name) -> str:
    return f"{root.rstrip('/')}/{segment(database)}/{'.'.join(map(segment, table))}"


def missing_for_parquet() -> str | None:
    return None if find_spec("pyarrow") else 'Parquet needs an extra. Install it with: pip install ".[parquet]"'


def format_name(manifest: Mapping[str, Any]) -> str:
    """As `archive_format` has it."""
    return "parquet" if manifest["format"] == PARQUET else "copy"


class DataNames(NamedTuple):
    copy: str
    parquet: str
    superseded: str
    unfinished: str


def stem(manifest_url: str) -> str:
    return manifest_url.removesuffix(SUPERSEDED).removesuffix(SUFFIX)


def data_names(manifest_url: str) -> DataNames:
    """Every name that a manifest's data file can have. At most one is in use, except during a rename.

    A Parquet file has a further suffix while it is unfinished and once it is superseded, so that `*.parquet` finds
    each row once.
    """
    parquet = stem(manifest_url) + PARQUET_DATA
    return DataNames(stem(manifest_url) + COPY_DATA, parquet, parquet + SUPERSEDED, parquet + UNFINISHED)


def files_of(manifest_url: str, manifest: Mapping[str, Any]) -> list[str]:
    """The URLs at which this archive's data can be, the usual one first. Not all of them exist.

    They come from the manifest's own name, so no manifest can point at another archive's file.
    """
    copy, *parquet = data_names(manifest_url)
    return parquet if str(manifest.get("file", "")).endswith(PARQUET_DATA) else [copy]


def describe(server: Server, observed: Observation, partition: Partition, parquet: bool) -> dict[str, Any]:
    """All of a manifest that is known before the rows are copied."""
    own, tracked = observed.nodes[partition.oid].columns, observed.tracked(partition.oid)
    # Column numbers are the parent's, from when the rows were last part of it.
    layout = tracked.columns if tracked and partition.oid in observed.detached else observed.node.columns
    return {
        "format": PARQUET if parquet else 1 if server.encoding == "UTF8" else 2,
        "written_by": f"lifecycle {__version__}",
        "database": server.database,
        "database_identity": server.identity,
        "table": str(observed.table.name),
        "table_oid": observed.table.oid,
        "partition": str(partition.name),
        "key": observed.table.key,
        "bound": partition.bound,
        "from": stamp(partition.lower),
        "to": stamp(partition.upper),
        **(id_ends(partition.ids) if partition.ids else {}),
        "encoding": server.encoding,
        "columns": [{"name": column.name, "type": column.type} for column in own if not column.generated],
        "table_columns": [column._asdict() for column in with_numbers(own, layout)],
    }


def with_numbers(own: tuple[Column, ...], layout: tuple[Column, ...]) -> list[Column]:
    """A partition's columns, with the numbers and in the order that its parent had. Zero where it had none."""
    numbers = {column.name: column.number for column in layout}
    numbered = [column._replace(number=numbers.get(column.name, 0)) for column in own]
    return sorted(numbered, key=lambda column: column.number) if numbers else numbered


def with_types(manifest: Mapping[str, Any], types: Mapping[str, str]) -> dict[str, Any]:
    """The same, but for the types of these columns."""
    lists = (key for key in ("columns", "table_columns") if key in manifest)
    changed = {key: [{**one, "type": types.get(one["name"], one["type"])} for one in manifest[key]] for key in lists}
    return {**manifest, **changed}


def columns_of(manifest: Mapping[str, Any]) -> list[Column]:
    stored = [Column(column["name"], column["type"]) for column in manifest["columns"]]
    return [Column(**column) for column in manifest.get("table_columns", ())] or stored
