"""An archive in its store, whatever its format."""

import json
from typing import Any

from scheduler.archives import storage
from scheduler.archives.manifest import NEWEST_FORMAT
from scheduler.errors import LifecycleError


def read_manifest(url: str) -> dict[str, Any]:
    with storage.reading(url) as file:
        manifest: dict[str, Any] = json.loads(file.read(16 << 20))
        if manifest["format"] > NEWEST_FORMAT:
            raise LifecycleError(f"{url} has format {manifest['format']}, newer than this program. Upgrade lifecycle.")
        if missing := {"table", "partition", "bound", "columns", "rows", "bytes", "sha256"} - set(manifest):
            raise LifecycleError(f"{url} is not a whole manifest: it lacks {', '.join(sorted(missing))}.")
    return manifest
