"""SQL that moves rows between tables, leaving every value as it is and firing no trigger."""

from scheduler.planning.snapshot import Relation, Table
from scheduler.policy.names import Name
from scheduler.postgres.blueprint import Blueprint
from scheduler.postgres.quoting import ident, idents, literal, regclass

SWEPT_ROWS = 50_000
"""The most that a run moves for one period when it can do so before it takes any lock."""

_ENABLE = {"O": "ENABLE", "A": "ENABLE ALWAYS", "R": "ENABLE REPLICA"}


def locked_rows(table: Table) -> int:
    """How many rows can be moved in about 30 ms."""
    return 10_000 // (1 + table.index_cost + 2 * len(table.incoming))


def can_sweep(table: Table, blueprint: Blueprint) -> bool:
    """Switching triggers off needs a lock, and so does knowing that nothing refers to a row."""
    plain = table.default_kind == "r" and not table.sharded
    return plain and not (blueprint.delete_triggers or blueprint.published or table.incoming)


def _move(blueprint: Blueprint, source: Name, condition: str, target: Name) -> str:
    columns = idents(blueprint.columns)
    return (
        f"WITH moved AS (DELETE FROM {ident(source)} WHERE {condition} RETURNING {columns}) "
        f"INSERT INTO {ident(target)} ({columns}) SELECT {columns} FROM moved"
    )


def sweep(table: Table, blueprint: Blueprint, source: Relation, condition: str, target: Name) -> str:
    """Moves rows without locking the table. Others see them in their old place until the commit."""
    move = _move(blueprint, source.name, f"ctid >= $1 AND ctid < $2 AND {condition}", target)
    return f"SELECT lifecycle.sweep({regclass(source.name)}, {literal(move)}, {max(locked_rows(table) // 100, 4)})"


def _without_triggers(name: Name, triggers: list[list[str]], statements: list[str]) -> list[str]:
    if not triggers:
        return statements
    return [
        *(f"ALTER TABLE {ident(name)} DISABLE TRIGGER {ident(trigger)}" for trigger, _ in triggers),
        *statements,
        "SET CONSTRAINTS ALL IMMEDIATE",  # ALTER TABLE refuses a table with deferred checks pending.
        *(f"ALTER TABLE {ident(name)} {_ENABLE[mode]} TRIGGER {ident(trigger)}" for trigger, mode in triggers),
    ]


def expect_columns(table: Table, blueprint: Blueprint) -> str:
    """Rows are copied by the columns that were planned for, so one added since would lose its values."""
    current = (
        f"SELECT attname::text FROM pg_attribute WHERE attrelid = {table.oid:d} AND attnum > 0 "
        "AND NOT attisdropped AND attgenerated = '' ORDER BY attnum"
    )
    same = f"ARRAY({current}) = {literal(blueprint.columns)}::text[]"
    return f"SELECT lifecycle.expect({same}, 'the columns were changed meanwhile')"


def _expect_known_referrers(table: Table, source: Relation) -> list[str]:
    """A foreign key that was not planned for could turn the move's DELETE into a cascade."""

    def keys_to(oid: int) -> str:
        triggered = f"oid = ANY (ARRAY(SELECT tgconstraint FROM pg_trigger WHERE tgrelid = {oid:d}))"
        return f"(SELECT count(*) FROM pg_constraint WHERE {triggered} AND confrelid = {oid:d} AND conparentid = 0)"

    direct = literal(f"a foreign key refers to {source.name} itself, so rows cannot leave it. Point it at the parent")
    return [
        f"SELECT lifecycle.expect({keys_to(table.oid)} = {len(table.incoming)}, 'a foreign key was changed meanwhile')",
        f"SELECT lifecycle.expect({keys_to(source.oid)} = 0, {direct}, '23503')",
    ]


def take_out(table: Table, blueprint: Blueprint, source: Relation, condition: str, target: Name) -> list[str]:
    """Under lock, to a table that is not attached."""
    statements = [expect_columns(table, blueprint), *_expect_known_referrers(table, source)]
    for key in table.incoming:  # Deleting a row that is referred to would fail, or cascade.
        moved = f"SELECT {idents(key.target_columns)} FROM {ident(source.name)} WHERE {condition}"
        refers = f"SELECT FROM {ident(key.referrer.name)} WHERE ({idents(key.columns)}) IN ({moved})"
        why = (
            f"rows of {key.referrer.name} refer, through {key.name}, to rows that must leave {source.name}. "
            "Move or remove the referring rows first"
        )
        statements.append(f"SELECT lifecycle.expect(NOT EXISTS ({refers}), {literal(why)}, '23503')")
    columns = idents(blueprint.columns)
    move = [_move(blueprint, source.name, condition, target)]
    if table.sharded:  # Each of these runs on the workers alone.
        move = [
            f"INSERT INTO {ident(target)} ({columns}) SELECT {columns} FROM {ident(source.name)} WHERE {condition}",
            f"DELETE FROM {ident(source.name)} WHERE {condition}",
        ]
    if blueprint.published and blueprint.lacks_identity:  # Else PostgreSQL refuses the DELETE.
        identity = f"ALTER TABLE {ident(source.name)} REPLICA IDENTITY"
        move = [
            f"{identity} FULL",
            *move,
            f"{identity} {'NOTHING' if blueprint.replica_identity == 'n' else 'DEFAULT'}",
        ]
    statements += _without_triggers(source.name, blueprint.delete_triggers, move)
    return statements + ["SET CONSTRAINTS ALL IMMEDIATE"] * bool(table.incoming)


def via_staging(
    table: Table, blueprint: Blueprint, source: Relation, condition: str, target: Name
) -> tuple[list[str], list[str]]:
    """What to run before and after `target` is attached. Subscribers see the rows arrive only if it is."""
    staging, columns = Name("lifecycle", f"moving_{source.oid}"), idents(blueprint.columns)
    insert = f"INSERT INTO {ident(target)} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {ident(staging)}"
    return (
        [
            f"CREATE UNLOGGED TABLE {ident(staging)} AS SELECT {columns} FROM {ident(source.name)} WITH NO DATA",
            *take_out(table, blueprint, source, condition, staging),
        ],
        [
            *_without_triggers(target, blueprint.insert_triggers, [insert]),
            "SET CONSTRAINTS ALL IMMEDIATE",
            f"DROP TABLE {ident(staging)}",
        ],
    )
