"""Copies a partition to its archive, just before its drop. It stays attached and writable meanwhile."""

from collections.abc import Iterator

from scheduler.archives import manifest
from scheduler.ddl import contents, removal
from scheduler.ddl.quoting import ident, idents, literal
from scheduler.model.finding import Finding, FindingKind
from scheduler.model.observation import Needs
from scheduler.model.step import Action, Lane, Step, Way
from scheduler.model.transfers import Export
from scheduler.model.tree import Kind, Partition
from scheduler.retention.age import Leaving
from scheduler.situation import Situation

ORDER = 40


def _due(situation: Situation) -> list[Leaving]:
    return [one for one in situation.leaving if not one.becomes] if situation.policy.archive else []


def needs(situation: Situation) -> Needs:
    return Needs(nodes=tuple(one.partition.oid for one in _due(situation)))


def plan(situation: Situation) -> Iterator[Step | Finding]:
    observed, root, due = situation.observed, situation.policy.archive or "", _due(situation)
    parquet = situation.policy.archive_format == "parquet"
    if root and parquet and (why := manifest.missing_for_parquet()):
        message = f"nothing can be archived from this host, and so nothing dropped. {why}"
        yield Finding(FindingKind.CANNOT_ARCHIVE, message, attention=bool(due))
    for one in due:
        partition, reason = one.partition, f"copies to {root}{' as Parquet' if parquet else ''}"
        export = Export(
            situation.record(Action.ARCHIVE, reason, partition),
            partition,
            (
                *manifest.PORTABLE,
                f"LOCK TABLE {ident(partition.name)} IN ACCESS SHARE MODE",
                removal.expect_droppable(partition),
            ),
            contents.arguments(partition),
            _copy_out(situation, partition),
            manifest.folder(root, situation.server.database, observed.table.name),
            manifest.describe(situation.server, observed, partition, parquet),
            observed.fingerprints(partition.oid),
        )
        yield situation.step(
            Action.ARCHIVE,
            "archived",
            partition,
            reason,
            Way((export,)),
            lane=Lane.EXPIRY,
            due=one.due,
            yields_to_holds=True,
            needs_window=True,
            slow=True,
        )


def _copy_out(situation: Situation, partition: Partition) -> str:
    """In the database's own encoding, since not every character survives a trip through another."""
    name, columns = ident(partition.name), idents(situation.observed.nodes[partition.oid].stored_columns)
    # The form without a query is quicker, but cannot read a table that has partitions.
    source = f"{name} ({columns})" if partition.kind is Kind.PLAIN else f"(SELECT {columns} FROM {name})"
    return f"COPY {source} TO STDOUT (ENCODING {literal(situation.server.encoding)})"
