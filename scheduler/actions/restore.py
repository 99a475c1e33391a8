"""Brings back a detached table, or an archive, as a partition."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from scheduler.archives import manifest as manifests
from scheduler.ddl import alignment, arrival, citus, new_partition, removal, subscribers
from scheduler.ddl.attach import Attachment
from scheduler.ddl.guards import Refusal, expect_none, expect_state
from scheduler.ddl.loading import Source, declarations, load
from scheduler.ddl.locks import lock, on_targets, outlast_snapshots, slow_transaction, transaction
from scheduler.ddl.quoting import ident, set_local
from scheduler.ddl.swap import Swap
from scheduler.errors import LifecycleError
from scheduler.model.bounds import BEGINNING, END, Bound
from scheduler.model.copies import PREFIX, Purpose
from scheduler.model.definitions import Constraint, Definition
from scheduler.model.observation import Size
from scheduler.model.phase import Mode, Record, Snapshots, Track, Transaction
from scheduler.model.remembered import State
from scheduler.model.step import Action, Lane, Phase, Step, Way
from scheduler.model.transfers import Import
from scheduler.model.tree import Kind, Partition
from scheduler.policy.names import Name
from scheduler.schemes.likeness import Member
from scheduler.situation import Situation


def from_archives(
    situation: Situation,
    new: Partition,
    wanted: Definition,
    reason: str,
    moves: int,
    sources: Sequence[Source],
    half_loaded: bool,
) -> Step:
    """`half_loaded` says that a restore which was cut off has left a table of this name."""
    table, name = situation.table, new.name
    # Some applications write to partitions by name. Until it is attached the table may be dropped, so it takes no row
    # but the archive's.
    only_ours = "pg_catalog.current_setting('lifecycle.loading', true) IS NOT DISTINCT FROM 'on'"
    closing = f"ALTER TABLE {ident(name)} ADD CONSTRAINT lifecycle_loading CHECK ({only_ours}) NOT VALID"
    opening = f"ALTER TABLE {ident(name)} DROP CONSTRAINT lifecycle_loading"
    # A publication of all tables, or of a schema, would send the rows of a table that no subscriber has.
    published = bool(subscribers.publications(situation.observed.line))
    # LIKE makes every check valid. Those that are not come after the rows, as they did in the table.
    can_wait = citus.abilities(table).adding_constraints_later
    later = [check for check in wanted.checks if can_wait and _is_unproven(check)]
    build = [
        *_empty_table(situation, name),
        *(f"ALTER TABLE {ident(name)} DROP CONSTRAINT {ident(check.name)}" for check in later),
        new_partition.add_proof(table, name, new.bound.values),
        closing,
    ]
    if published:
        build.append(f"ALTER TABLE {ident(name)} SET UNLOGGED")
    loading = Track(name, new.bound, State.LOADING)
    discarding = removal.discard(situation, name, State.LOADING)
    phases: list[Phase] = [discarding] if half_loaded else []
    phases.append(
        transaction(
            situation,
            _preparing(situation, new, "builds the empty table"),
            # A dump that began before the drop would copy this table in the old one's place.
            prepare=(outlast_snapshots(situation), *build),
            notes=(loading,),
        )
    )
    types, size = {column.name: column.type for column in wanted.columns}, _size_of(sources)
    location, locations = sources[0].location, [source.location for source in sources]
    phases.append(
        Import(
            _preparing(situation, new, f"loads {', '.join(locations)}")._replace(size=size),
            (
                *manifests.PORTABLE,
                f"LOCK TABLE {ident(name)} IN EXCLUSIVE MODE",
                expect_state(table, name, State.LOADING),
                expect_none(ident(name), "another restore has loaded it", Refusal.STALE),
                arrival.expect_quiet(name),
                set_local("lifecycle.contents", location),
                set_local("lifecycle.loading", "on"),
            ),
            tuple(load(source, name, types) for source in sources),
            (),
            (loading,),
        )
    )
    ours = expect_state(table, name, State.LOADING, location)
    checks = [check for check in wanted.checks if check not in later]
    rework = alignment.rework(table, name, wanted, replace(wanted, indexes=[], checks=checks))
    if published:
        rework.insert(0, f"ALTER TABLE {ident(name)} SET LOGGED")
    phases += [*_reworking(situation, new, ours, rework), *_adding_keys(situation, new, ours, wanted.foreign_keys)]
    detail: dict[str, object] = {"archive": location, **({"archives": locations} if len(sources) > 1 else {})}
    reason = f"{reason}; from {', '.join(locations)}"
    record = situation.record(Action.RESTORE, reason, new, size=size, detail=detail | _changes_in(sources))
    return _step(Attachment(situation, new, record, moves, True, [ours, opening]), phases, [discarding], size.rows)


def into_table(
    situation: Situation, into: Name, types: Mapping[str, str], reason: str, sources: Sequence[Source], published: bool
) -> Step:
    """One transaction, so nothing is left if it fails. The table has no constraint that could refuse a row."""
    table, blueprint, label = situation.table, situation.blueprint, situation.observed.label(into)
    locations = [source.location for source in sources]
    # The rows are not back in the table, so the record names neither a period nor an `archive`.
    detail = {"into": str(into), "sources": locations, **_changes_in(sources)}
    reason = f"{reason}; into a table of its own, from {', '.join(locations)}"
    record = Record(Action.RESTORE, reason, label, size=_size_of(sources), detail=detail)
    prepare = (
        *manifests.PORTABLE,
        # A publication of all tables, or of a schema, would send the rows of a table that no subscriber has.
        f"CREATE {'UNLOGGED ' if published else ''}TABLE {ident(into)} ({declarations(types)})",
        *new_partition.revokes(table, blueprint, into),
        arrival.expect_quiet(into),
    )
    finish = tuple(new_partition.row_security(blueprint, [into]))
    phase = Import(record, prepare, tuple(load(source, into, types) for source in sources), finish, ())
    subject = Partition(0, into, Bound(into.name), BEGINNING, END)
    return situation.step(Action.RESTORE, "restored", subject, reason, Way((phase,)), lane=Lane.CREATION)


def _size_of(sources: Sequence[Source]) -> Size:
    size, rows = (sum(source.manifest[key] for source in sources) for key in ("bytes", "rows"))
    return Size(size, rows, counted=True)


def _changes_in(sources: Sequence[Source]) -> dict[str, object]:
    found: dict[str, object] = {
        "renamed": {old: new for source in sources for old, new in source.changes.rename.items()},
        "skipped": sorted({name for source in sources for name in source.changes.skip}),
        "set": {name: sql for source in sources for name, sql in source.changes.set.items()},
    }
    return {key: value for key, value in found.items() if value}


def _is_unproven(constraint: Constraint) -> bool:
    """Rows from before it was added may break it."""
    return constraint.definition.endswith((" NOT VALID", " NOT ENFORCED"))


def from_table(
    situation: Situation, old: Partition, wanted: Definition, own: Definition, reason: str, moves: int, rows: int
) -> Step:
    table, name, tracked = situation.table, old.name, situation.observed.tracked(old.oid)
    assert tracked
    ours = expect_state(table, name, tracked.state)
    phases: list[Phase] = []
    cleanup: list[Transaction] = []
    if alignment.missing_checks(wanted, own) and not citus.abilities(table).adding_constraints_later:
        record = _preparing(situation, old, "replaces it with a copy that has the table's checks")
        empty = _empty_table(situation, Name(name.schema, f"{PREFIX}{old.oid}"))
        copying = Swap(situation, old, Purpose.RESTORE, record, build=empty).way()
        phases, cleanup = [*copying.phases], [*copying.cleanup]
        ours, own = expect_state(table, name, State.KEPT), replace(wanted, indexes=[], foreign_keys=[])
    free = alignment.expect_no_keys_to_rebuild(name, wanted, own)
    rework = [*free, *alignment.rework(table, name, wanted, own)]
    keys = [key for key in wanted.foreign_keys if key.definition not in {k.definition for k in own.foreign_keys}]
    if own.foreign_keys and (rework or keys):
        phases.append(removal.drop_foreign_keys(situation, old, [ours, *free], comes_back=True))
        keys = wanted.foreign_keys
    alone = [lock(old.relation, Mode.EXCLUSIVE)]
    proof = [
        ours,
        new_partition.drop_proof(name),
        new_partition.add_proof(table, name, old.bound.values, validated=False),
    ]
    phases += [
        *_reworking(situation, old, ours, rework, Snapshots.ALL if alignment.may_rewrite(wanted, own) else None),
        transaction(situation, _preparing(situation, old, "adds a CHECK on its bounds"), proof, alone),
        slow_transaction(
            situation, _preparing(situation, old, "checks its bounds"), alignment.validate(name, [new_partition.PROOF])
        ),
        *_adding_keys(situation, old, ours, keys),
    ]
    undone = Record(Action.TIDY, "removes the CHECK of a restore that was given up", situation.observed.label(name))
    cleanup.append(transaction(situation, undone, [ours, new_partition.drop_proof(name)], alone))
    record = situation.record(Action.RESTORE, f"{reason}; from the detached table", old)
    return _step(Attachment(situation, old, record, moves, True, [ours]), phases, cleanup, rows)


def _preparing(situation: Situation, partition: Partition, what: str) -> Record:
    return situation.record(Action.PREPARE, what, partition)


def _empty_table(situation: Situation, name: Name) -> list[str]:
    blueprint = replace(situation.blueprint, extra_indexes=())
    build = new_partition.build(situation.table, blueprint, [Member(name)], indexed=False)
    return [*build, *new_partition.close_to_direct_readers(blueprint, [name])]


def _reworking(
    situation: Situation, partition: Partition, ours: str, statements: list[str], outlasts: Snapshots | None = None
) -> list[Transaction]:
    if not statements:
        return []
    record = _preparing(situation, partition, "gives it the table's columns, indexes and checks")
    alone = (lock(partition.relation, Mode.EXCLUSIVE),)
    return [slow_transaction(situation, record, [ours, *statements], early_locks=alone, outlasts=outlasts)]


def _takes_keys_ahead(situation: Situation, partition: Partition) -> bool:
    """Before PostgreSQL 18, a partitioned table cannot have a foreign key that is NOT VALID."""
    allowed = partition.kind is not Kind.PARTITIONED or situation.server.version >= 180000
    return allowed and citus.abilities(situation.table).adding_constraints_later


def _adding_keys(
    situation: Situation, partition: Partition, ours: str, keys: Sequence[Constraint]
) -> list[Transaction]:
    """Where they cannot be added ahead, ATTACH adds them and checks every row under its locks."""
    keys = [key for key in keys if not key.definition.endswith(" NOT ENFORCED")]
    if not keys or not _takes_keys_ahead(situation, partition):
        return []
    locks = [lock(partition.relation, Mode.EXCLUSIVE), *on_targets(situation.table, Mode.SHARE_ROW)]
    adding, checking = (
        alignment.add_keys(partition.name, keys),
        alignment.validate(partition.name, [key.name for key in keys if not _is_unproven(key)]),
    )
    phases = [transaction(situation, _preparing(situation, partition, "adds its foreign keys"), [ours, *adding], locks)]
    if checking:
        phases.append(
            slow_transaction(situation, _preparing(situation, partition, "checks its foreign keys"), checking)
        )
    return phases


def _step(attachment: Attachment, phases: list[Phase], cleanup: list[Transaction], rows: int) -> Step:
    situation, partition, table = attachment.situation, attachment.partition, attachment.situation.table
    attachment = replace(attachment, may_sweep=False)
    if attachment.obstacle:
        raise LifecycleError(
            f"{table.name}: {partition.name.name} cannot take its late rows from the default partition: "
            f"{attachment.obstacle}. Nothing was changed."
        )
    (way,) = attachment.ways()
    needs = attachment.needs
    if not citus.abilities(table).adding_constraints_later:
        checking = rows * len(table.outgoing) * citus.SECONDS_PER_KEY_CHECK
        needs = (needs or 0) + checking if checking > situation.policy.pause else needs
    way = way._replace(phases=(*phases, *way.phases), cleanup=(*way.cleanup, *cleanup))
    return situation.step(
        Action.RESTORE,
        "restored",
        partition,
        attachment.record.reason,
        way,
        lane=Lane.CREATION,
        moves=attachment.moves,
        needs=needs,
    )
