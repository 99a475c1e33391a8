"""An archive in its store, whatever its format: a data file, and a manifest that is written after it."""

import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any, Protocol

from scheduler.archives import copy_format, storage
from scheduler.archives import manifest as manifests
from scheduler.archives.checksums import Damaged
from scheduler.archives.manifest import NEWEST_FORMAT, PARQUET, SUPERSEDED, files_of
from scheduler.errors import LifecycleError

OnRows = Callable[[int], None]
_REQUIRED = {"table": str, "partition": str, "bound": str, "columns": list, "rows": int, "bytes": int, "sha256": str}


class _Format(Protocol):
    def write(
        self, url: str, blocks: Iterable[bytearray], manifest: Mapping[str, Any], on_rows: OnRows
    ) -> dict[str, Any]: ...

    def read(self, url: str, manifest: Mapping[str, Any]) -> Iterator[tuple[bytes, int]]: ...


def require_reader(manifest: Mapping[str, Any]) -> None:
    if manifest["format"] == PARQUET and (why := manifests.missing_for_parquet()):
        raise LifecycleError(why)


def _format(manifest: Mapping[str, Any]) -> _Format:
    if manifest["format"] != PARQUET:
        return copy_format
    require_reader(manifest)
    from scheduler.archives import parquet_format  # pyarrow is optional, and slow to import.

    return parquet_format


def write(
    location: str,
    blocks: Iterable[bytearray],
    manifest: Mapping[str, Any],
    base_types: Mapping[str, str],
    on_rows: OnRows,
) -> dict[str, Any]:
    """Writes the data, reads it back, and only then writes the manifest, which it returns. `publish` comes next."""
    names, writer = manifests.data_names(location), _format(manifest)
    final = url = names.copy
    if manifest["format"] == PARQUET:
        from scheduler.archives import parquet_rows

        final, url = names.parquet, names.unfinished
        manifest = {**manifest, **parquet_rows.describe(manifest, base_types)}
    try:
        data = writer.write(url, blocks, manifest, on_rows)
    except Damaged:
        with suppress(LifecycleError):  # Else each run that fails would leave another.
            storage.discard(url)
        raise
    whole = {**manifest, "file": final.rpartition("/")[2], **data, "layout_sha256": _layout_hash(manifest)}
    if below := {c["name"]: base_types[c["name"]] for c in manifest["columns"] if c["type"] != base_types[c["name"]]}:
        whole["base_types"] = below
    with storage.writing(location) as file:
        file.write(json.dumps(whole, indent=2, ensure_ascii=False).encode())
    return read_manifest(location)


def _layout_hash(manifest: Mapping[str, Any]) -> str:
    """Of what says where each value goes."""
    parts = [manifest["bound"], *(word for column in manifest["columns"] for word in (column["name"], column["type"]))]
    return sha256("\0".join(parts).encode()).hexdigest()


def publish(location: str, manifest: Mapping[str, Any]) -> None:
    """From now on `*.parquet` matches its data. It can be repeated."""
    names = manifests.data_names(location)
    if manifest["format"] == PARQUET and (storage.exists(names.unfinished) or not storage.exists(names.parquet)):
        storage.rename(names.unfinished, names.parquet)


def supersede(location: str, is_parquet: bool) -> None:
    """From now on `*.parquet` does not match its data. It can be repeated."""
    names = manifests.data_names(location)
    if is_parquet and storage.exists(names.parquet):
        storage.rename(names.parquet, names.superseded)
    with suppress(LifecycleError):  # The ledger knows. This name is for those who look only at the files.
        if storage.exists(location):
            storage.rename(location, location + SUPERSEDED)


def read_manifest(url: str) -> dict[str, Any]:
    with storage.reading(url) as file:
        content = file.read(16 << 20)
    try:
        manifest: dict[str, Any] = json.loads(content)
        if manifest["format"] > NEWEST_FORMAT:
            raise LifecycleError(f"{url} has format {manifest['format']}, newer than this program. Upgrade lifecycle.")
        if missing := [key for key, kind in _REQUIRED.items() if not isinstance(manifest.get(key), kind)]:
            raise Damaged(f"{url} is not a whole manifest: it lacks {', '.join(sorted(missing))}.")
        words = [word for column in manifests.columns_of(manifest) for word in (column.name, column.type)]
        if manifest["format"] == PARQUET:
            words += [manifest["encoding"], manifest["exact_column"], *(c["stored_as"] for c in manifest["columns"])]
        if not all(isinstance(word, str) for word in words):
            raise TypeError
        if manifest.get("layout_sha256") not in (None, _layout_hash(manifest)):
            raise Damaged(f"{url} is damaged: its bound or its columns are not those that were written")
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Damaged(f"{url} is damaged, or is not the manifest of an archive") from None
    return manifest


def _data(location: str, manifest: Mapping[str, Any]) -> str:
    usual, *others = files_of(location, manifest)
    return next((url for url in (usual, *others) if others and storage.exists(url)), usual)


def check(location: str) -> dict[str, Any]:
    """The manifest, once its data file has proved to have the right hash."""
    manifest = read_manifest(location)
    require_reader(manifest)
    storage.check(_data(location, manifest), manifest["sha256"])
    return manifest


def read(location: str, manifest: Mapping[str, Any], on_rows: OnRows) -> Generator[bytes, None, None]:
    """The rows as COPY text. By the end it has raised if the hash or the number of rows is not the manifest's."""
    url, rows = _data(location, manifest), 0
    for block, count in _format(manifest).read(url, manifest):
        rows += count
        yield block
        on_rows(rows)
    if rows != manifest["rows"]:
        raise Damaged(f"{url} is damaged: it has {rows:,} rows, and its manifest says {manifest['rows']:,}")


def verify(location: str, on_rows: OnRows = lambda rows: None) -> dict[str, Any]:
    """Reads every row as `restore` would, and returns the manifest."""
    manifest = read_manifest(location)
    for _ in read(location, manifest, on_rows):
        pass
    return manifest
