"""Finds archives in a store by their files' names, with no help from a database."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from scheduler.archives import manifest, storage
from scheduler.policy.names import Name

_OURS = re.compile(
    r"([^.]+\.\d{8}_\d{6}_[0-9a-f]{8})\.(?:json|copy\.zst|parquet)(?:\.superseded|\.unfinished)?(?:\.partial)?"
)
LEVELS = 2
"""Between a policy's `archive` and the files: the database, and the table."""


class Files(NamedTuple):
    """Those of one archive."""

    folder: str
    stem: str
    sizes: dict[str, int]

    @property
    def location(self) -> str:
        """Of its manifest, or where that should be."""
        name = self.stem + manifest.SUFFIX
        superseded = name not in self.sizes and name + manifest.SUPERSEDED in self.sizes
        return f"{self.folder}/{name}{manifest.SUPERSEDED if superseded else ''}"

    @property
    def has_manifest(self) -> bool:
        return self.location.rpartition("/")[2] in self.sizes

    @property
    def data(self) -> str | None:
        return next((name for name in manifest.data_names(self.stem) if name in self.sizes), None)

    @property
    def leftover(self) -> str | None:
        """A file that is being written, or was when its run was cut off."""
        names = manifest.data_names(self.stem)
        if self.has_manifest and self.data != names.unfinished:  # A manifest is written after its data.
            return None
        return next((name for name in sorted(self.sizes) if name.endswith((manifest.UNFINISHED, ".partial"))), None)

    @property
    def table(self) -> Name:
        """As far as the folder's name tells."""
        schema, _, name = self.folder.rpartition("/")[2].partition(".")
        return Name(unquote(schema), unquote(name))

    @property
    def partition(self) -> str:
        return unquote(self.stem.partition(".")[0])


def in_folder(folder: str) -> list[Files]:
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for name, size in storage.sizes_in(folder).items():
        if ours := _OURS.fullmatch(name):
            found[ours[1]][name] = size
    return [Files(folder, stem, sizes) for stem, sizes in found.items()]


def folders_below(root: str, levels: int) -> Iterator[str]:
    """With the root itself. `lost+found` is on every new volume, and only root may read it."""
    yield (root := root.rstrip("/"))
    for name in storage.folders_in(root) if levels else ():
        if name != "lost+found":
            yield from folders_below(f"{root}/{name}", levels - 1)
