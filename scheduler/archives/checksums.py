"""The SHA-256 of a data file, taken as it is written and as it is read."""

from hashlib import sha256
from typing import BinaryIO, Protocol

from scheduler.errors import LifecycleError


class Damaged(LifecycleError):
    """A file could be read, and is not what was written."""


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class Writer:
    closed = False
    """pyarrow asks."""

    def __init__(self, file: Writable) -> None:
        self._file, self._digest, self.length = file, sha256(), 0

    def write(self, data: bytes) -> None:
        self._digest.update(data)
        self._file.write(data)
        self.length += len(data)

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()


class Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._digest = file, sha256()

    def read(self, size: int) -> bytes:
        block = self._file.read(size)
        self._digest.update(block)
        return block

    def finish(self) -> str:
        """The hash of the whole file, however much of it has been read."""
        while self.read(1 << 20):
            pass
        return self._digest.hexdigest()


def expect(url: str, found: str, expected: str) -> None:
    if found != expected:
        raise Damaged(f"{url} is damaged: its SHA-256 is not that of what was written")
