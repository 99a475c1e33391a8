"""One policy with a pattern, in place of the same policy for a table in each of many schemas."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import takewhile

from scheduler.engine.matching import is_root
from scheduler.importers.draft import Draft, Entry
from scheduler.model.tree import Table
from scheduler.policy.names import Name, Pattern

_FEWEST = 3


def fold(draft: Draft, tables: Mapping[Name, Table]) -> None:
    """Tables that differ keep a policy of their own, which wins over the pattern."""
    alike: dict[object, list[Entry]] = defaultdict(list)
    policies = Counter(entry.table for entry in draft.entries)
    # Of two patterns that match a table only one applies, so a table with two policies is named.
    for entry in (entry for entry in draft.entries if policies[entry.table] == 1):
        table = tables[entry.table]
        if is_root(table) and not table.partman and not entry.notes and "schema" not in entry.values:
            alike[table.name.name, tuple(entry.values.items())].append(entry)
    drafted, folded = {entry.table for entry in draft.entries}, set[str]()
    without_policy = [table.name for table in tables.values() if is_root(table) and table.name not in drafted]
    for group in sorted(alike.values(), key=len, reverse=True):
        name = group[0].table.name
        prefix = _shared_start([entry.table.schema for entry in group]).rstrip("0123456789")
        if len(group) < _FEWEST or name in folded or not re.fullmatch(r"[a-z_][a-z0-9_]*", prefix):
            continue
        pattern = Pattern(Name(f"{prefix}*", name), (True, False))
        if not any(map(pattern.matches, without_policy)):
            first, rest = group[0], {entry.table for entry in group[1:]}
            first.pattern = pattern
            first.summary = f"{len(group):,} tables like {first.table}. It also takes in any that are added later."
            draft.entries = [entry for entry in draft.entries if entry.table not in rest]
            folded.add(name)


def _shared_start(names: list[str]) -> str:
    same = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in same)
