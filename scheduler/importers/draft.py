"""A policy file in the making, and its text."""

import json
import re
from dataclasses import dataclass, field

from scheduler.policy.names import Name, Pattern
from scheduler.text import printable, scrub


@dataclass
class Entry:
    table: Name
    values: dict[str, str] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    """Beside a key."""
    notes: list[str] = field(default_factory=list)
    """Above the policy."""
    summary: str = ""
    """Of the table as it is, above the notes."""
    pattern: Pattern | None = None
    """Written in place of `table`, which it matches among others."""

    @property
    def by_ids(self) -> bool:
        return self.values.get("key") == "id"


@dataclass
class Draft:
    origin: str
    entries: list[Entry] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    defaults: list[str] = field(default_factory=list)
    """Lines of YAML."""

    def text(self) -> str:
        lines = [
            _comment(f"Written by lifecycle init from {self.origin}."),
            "# Check it with `lifecycle plan`. Nothing changes until `lifecycle run-now` or `lifecycle serve`.",
            'schedule: "17 * * * *"',
            *(["defaults:", *(f"  {line}" for line in self.defaults)] if self.defaults else []),
            "policies:" if self.entries else "policies: []",
        ]
        for entry in self.entries:
            table = _scalar(str(entry.pattern or entry.table))
            notes = filter(None, [entry.summary, *entry.notes])
            lines += ["", *(f"  {_comment(note)}" for note in notes), f"  - table: {table}"]
            lines += (f"    {setting(key, value, entry.remarks.get(key))}" for key, value in entry.values.items())
        if self.left_out:
            lines += ["", "# Left out:", *(_comment(f"  {why}") for why in self.left_out)]
        return "\n".join(lines) + "\n"


def setting(key: str, value: str, remark: str | None) -> str:
    written = f"{key}: {value if key == 'subpartition' else _scalar(value)}"
    return f"{written}  {_comment(remark)}" if remark else written


def _comment(words: str) -> str:
    return f"# {printable(scrub(words))}"


def _scalar(value: str) -> str:
    if re.fullmatch(r"\w[\w ./+-]*", value):
        return value
    quoted = json.dumps(value.replace("${", "$${"), ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f\u2028\u2029\ufeff]", lambda found: f"\\u{ord(found[0]):04x}", quoted)


def flow(column: str, count: int) -> str:
    return f"{{hash: {_scalar(column)}, count: {count}}}"
