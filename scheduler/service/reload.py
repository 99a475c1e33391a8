"""Follows the policy file. A bad or half-written one leaves the last good policies in force."""

from pathlib import Path

from scheduler import logs
from scheduler.api import Lifecycle
from scheduler.errors import UsageError
from scheduler.policy import file
from scheduler.policy.amounts import is_shorter
from scheduler.policy.document import read_bytes
from scheduler.policy.fields import Policy
from scheduler.policy.file import PolicyFile
from scheduler.service.notify import require_apprise

_WITHOUT_ORDER = (
    *("archive", "expire", "before_expire", "late_rows", "window", "database"),
    *("key", "key_epoch", "time_column", "timezone"),
)
"""Any change to one of these may remove other rows, or remove them less gently."""


class Watcher:
    def __init__(self, path: Path, dsn: str | None) -> None:
        self._path, self._dsn = path, dsn
        self._good = self._judged = self._seen = read_bytes(path)
        self.current = self._parse(self._good)
        self.rejected = False

    def _parse(self, content: bytes) -> PolicyFile:
        found = file.parse(content, self._path, serving=True)
        Lifecycle(found, self._dsn)  # Refuses a connection string that is not valid.
        require_apprise(found.notify)
        return found

    def poll(self, asked: bool = False) -> bool:
        """Whether new policies are in force. Unless `asked`, a change counts once two polls agree on it."""
        unreadable = None
        try:
            content = read_bytes(self._path)
        except UsageError as problem:
            content, unreadable = b"", problem
        settled, self._seen = content == self._seen, content
        if not asked and (not settled or content == self._judged):
            return False
        self._judged = content
        try:
            if unreadable:
                raise unreadable
            found = self._parse(content)
            if looks_cut(self._good, content) and (loss := weakened(self.current, found)):
                raise UsageError(
                    f"{self._path}: seems cut short, and {loss}. If that is meant, end the file with a comment line."
                )
        except UsageError as problem:
            self.rejected = True
            logs.error(f"reload rejected, so the last good policies stay in force: {problem}")
            return False
        self._good, self.current, self.rejected = content, found, False
        logs.info(f"reloaded {self._path}", policies=len(found.policies))
        return True


def looks_cut(before: bytes, after: bytes) -> bool:
    """Whether the file stops in the middle of a line, or at a line that used to have more below it."""
    if before.startswith(after) or (b"\n" in before[-2:] and b"\n" not in after[-2:]):
        return True
    old, new = before.strip().splitlines(), after.strip().splitlines()
    return len(new) < len(old) and new[-1] != old[-1] and new[-1] in old


def weakened(before: PolicyFile, after: PolicyFile) -> str | None:
    for old in before.policies:
        heirs = [new for new in after.policies if new.table == old.table and new.database == old.database]
        for new in heirs or [new for new in after.policies if new.table.matches(old.table.name)]:
            if key := _lost(old, new):
                return f"would weaken {key} for {old.table}"
    return None


def _lost(old: Policy, new: Policy) -> str | None:
    losses = {
        "retain": is_shorter(new.kept_for, old.kept_for),
        "min_retain": old.min_retain and is_shorter(new.min_retain, old.min_retain),
        "max_size": new.max_size and (not old.max_size or new.max_size < old.max_size),
        "archive_retain": is_shorter(new.archive_retain, old.archive_retain),
        "grace": old.grace and (not new.grace or is_shorter(new.grace, old.grace)),
        **{key: getattr(old, key) != getattr(new, key) for key in _WITHOUT_ORDER},
    }
    return next((key for key, lost in losses.items() if lost), None)
