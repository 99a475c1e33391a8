"""Finds history that was altered: by its own hashes, and against an earlier report."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from scheduler.db.address import describe
from scheduler.errors import UsageError
from scheduler.ledger.evidence import Chain, Evidence
from scheduler.model.finding import Finding, FindingKind

_HEADS_WITHIN = 32 << 20


class Head(BaseModel):
    """Where a chain ended, as a report gives it."""

    database: str
    id: int
    table: str
    length: int
    head: str


def earlier_heads(path: Path) -> list[Head]:
    """A report has its chains near the top, so one of any size is not read whole."""
    try:
        with path.open("rb") as file:
            start = file.read(_HEADS_WITHIN)
        content = start.decode(json.detect_encoding(start), errors="ignore")
        found = re.search(r'"chains"\s*:\s*', content)
        chains = json.JSONDecoder().raw_decode(content, found.end())[0] if found else None
        return TypeAdapter(list[Head]).validate_python(chains)
    except OSError as problem:
        raise UsageError(f"{path}: {problem.strerror}.") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path}: is not a report from: lifecycle audit --format json") from None


def heads_by_database(heads: list[Head], dsns: list[str]) -> dict[str, list[Head]]:
    """With one database in both reports its address may differ, as when the auditor uses a standby."""
    named, labels = {head.database for head in heads}, {dsn: describe(dsn) for dsn in dsns}
    if len(dsns) == 1 and len(named) <= 1:
        return {dsns[0]: heads}
    if unknown := named - set(labels.values()):
        raise UsageError(f"--against: the earlier report covers {min(unknown)}, which the policy file does not name.")
    return {dsn: [head for head in heads if head.database == label] for dsn, label in labels.items()}


def alterations(
    chains: list[Chain], earlier: list[Head], evidence: Evidence | None
) -> Iterator[tuple[int, str, Finding]]:
    """Each finding with its table's id and name. `evidence` is None when there is no ledger at all."""
    for chain in chains:
        if chain.first_bad is not None:
            how = f"record {chain.first_bad:,} was changed or inserted, or the one before it was removed"
        elif (chain.length, chain.head) != (chain.noted_length, chain.noted_head):
            how = (
                f"it has {chain.length:,} records and does not end where the ledger says, at "
                f"{chain.noted_length or 0:,}"
            )
        else:
            continue
        yield chain.id, chain.table, Finding(FindingKind.HISTORY_ALTERED, f"the history was altered: {how}.")
    earlier = [head for head in earlier if head.length]
    hashes = evidence.hashes([(head.id, head.length) for head in earlier]) if evidence and earlier else {}
    for head in earlier:
        if (found := hashes.get((head.id, head.length))) != head.head:
            how = "has another hash" if found else "is gone, so the history was cut short"
            message = f"the history was altered since the earlier report: record {head.length:,} {how}."
            yield head.id, head.table, Finding(FindingKind.HISTORY_ALTERED, message)
