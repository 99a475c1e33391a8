"""What converting a plain table takes where it is distributed."""

from collections.abc import Sequence
from itertools import count

from scheduler.ddl.guards import Refusal, expect_none
from scheduler.ddl.quoting import block, ident, literal, milliseconds, only_if, regclass
from scheduler.model.tree import Table
from scheduler.policy.names import Name

_SECONDS_PER_SHARD = 0.001
"""For one statement of DDL, on a slow machine."""


def seconds_on_shards(statements: Sequence[str], shards: int) -> float:
    """How long Citus takes to run these on every shard. One that joins two tables costs about three others."""
    weights = (
        3 if " ATTACH PARTITION " in one or " FOREIGN KEY " in one else 1
        for one in statements
        if not one.startswith(("SET ", "COMMENT ", "SELECT worker_"))
    )
    return sum(weights) * shards * _SECONDS_PER_SHARD


def _equipment(relation: str) -> str:
    """One value that is the same for a table and its shards, unless something was made on a shard alone."""
    counts = (
        f"pg_trigger WHERE tgrelid = {relation} AND NOT tgisinternal",
        f"pg_rewrite WHERE ev_class = {relation}",
        f"pg_policy WHERE polrelid = {relation}",
        f"pg_class WHERE oid = {relation} AND relrowsecurity",
        f"pg_constraint WHERE {relation} IN (conrelid, confrelid) AND conparentid = 0",
        f"pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = {relation} AND relname !~ '^lifecycle_key_'",
        f"pg_publication p WHERE puballtables OR EXISTS (SELECT FROM pg_publication_rel "
        f"WHERE prpubid = p.oid AND prrelid = {relation})",
    )
    return "ARRAY[" + ", ".join(f"(SELECT count(*) FROM {rows})" for rows in counts) + "]::text"


def unlike_shards(name: Name) -> str:
    """A FROM clause for the shards that differ from their table, or do not answer."""
    each = block(f"SELECT {_equipment('%1$L::regclass')}")
    asked = f"run_command_on_placements({regclass(name)}, {each}, parallel => false)"
    return f"{asked} WHERE NOT success OR result <> {_equipment(regclass(name))}"


def expect_shards_alike(table: Table) -> list[str]:
    """What a shard has of its own would stay with the first partition, and no longer apply to new rows."""
    why = f"a shard of {table.name} did not answer, or differs from the table"
    return [expect_none(unlike_shards(table.name), why, Refusal.STALE)] if table.distribution else []


def _on_each(runner: str, why: str) -> str:
    return expect_none(f"{runner} WHERE NOT success", why, Refusal.BUSY)


def name_checks_alike(table: Table, checks: Sequence[str], lock_wait: float) -> list[str]:
    """ATTACH finds a CHECK by its name. On a shard, one that was added after distribution has the shard's number
    in that, and a hash too if it is long. Citus renames no constraint, but finds a CHECK under either name.

    Each shard is a short transaction of its own.
    """
    if not table.distribution or not checks:
        return []
    # Citus puts the shard's name in with format().
    names = literal(list(checks)).replace("%", "%%")
    tags = (f"$each{number or ''}$" for number in count())
    tag = next(tag for tag in tags if tag not in f"{table.name} {names}")
    suffixed = (
        f"SELECT conname, plain FROM unnest({names}::name[]) plain, pg_constraint, "
        "substring(%1$L::regclass::text FROM '(_[0-9]+)\"?$') suffix WHERE conrelid = %1$L::regclass AND contype = 'c' "
        "AND (conname::text = plain || suffix OR conname ~ (lpad(to_hex(hashname(plain)), 8, '0') || suffix || '$'))"
    )
    each = (
        f"DO {tag} DECLARE was name; wanted name; BEGIN "
        f"PERFORM set_config('lock_timeout', '{milliseconds(lock_wait)}', true); FOR was, wanted IN {suffixed} LOOP "
        "EXECUTE 'ALTER TABLE ' || %1$L || ' RENAME CONSTRAINT ' || quote_ident(was) || ' TO ' || quote_ident(wanted); "
        f"END LOOP; END {tag}"
    )
    runner = f"run_command_on_shards({regclass(table.name)}, {block(each)}, parallel => false)"
    return [_on_each(runner, "a worker could not rename the checks of a shard")]


# Citus refuses ALTER SEQUENCE ... OWNED BY. These two functions of its own do that on one node.
def _disown(owner: Name) -> str:
    return f"worker_drop_sequence_dependency({literal(ident(owner))})"


def _own(owner: Name, sequence: Name, column: str) -> str:
    return f"worker_record_sequence_dependency({regclass(sequence)}, {regclass(owner)}, {literal(column)})"


def _on_workers_copies(table: Table, calls: Sequence[str]) -> str:
    """Each worker commits by itself. One without Citus's metadata has no copy of the table."""
    has_copy = f"to_regclass({literal(ident(table.name))}) IS NOT NULL"
    each = only_if(has_copy, "SELECT " + ", ".join(calls))
    return _on_each(f"run_command_on_workers({block(each)})", "a worker could not change who owns a sequence")


def free_sequences_on_workers(table: Table, sequences: Sequence[tuple[Name, str]]) -> list[str]:
    """A worker's copy of a sequence would be dropped with the first partition. No transaction of ours can change
    that, so it is done beforehand: a sequence that no table owns works as before.
    """
    return [_on_workers_copies(table, [_disown(table.name)])] if table.distribution and sequences else []


def tie_sequences_on_workers(table: Table, sequences: Sequence[tuple[Name, str]]) -> list[str]:
    """Undoes `free_sequences_on_workers`."""
    calls = [_disown(table.name), *(_own(table.name, *one) for one in sequences)]
    return [_on_workers_copies(table, calls)] if table.distribution and sequences else []


def share_sequences(table: Table, parent: Name, sequences: Sequence[tuple[Name, str]]) -> list[str]:
    """For a parent that is about to be distributed. The workers then learn that it owns them."""
    return [f"SELECT {_own(parent, *one)}" for one in sequences if table.distribution]


def pass_sequences(table: Table, first: Name, sequences: Sequence[tuple[Name, str]]) -> list[str]:
    """To the parent, once that has the table's name. Else they would be dropped with the first partition."""
    if not table.distribution:
        return [
            f"ALTER SEQUENCE {ident(name)} OWNED BY {ident(table.name)}.{ident(column)}" for name, column in sequences
        ]
    calls = [_disown(first), _disown(table.name), *(_own(table.name, *one) for one in sequences)]
    return [f"SELECT {call}" for call in calls if sequences]
