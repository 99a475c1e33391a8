"""Reads pg_partman's settings, versions 4 and 5, and words the SQL that hands a set over and back."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from scheduler.db.connection import Database
from scheduler.ddl.quoting import do, ident, literal, regclass
from scheduler.errors import Rejected
from scheduler.model.tree import Keeper, Table
from scheduler.policy.names import LONGEST_NAME, Name, quoted

Row = dict[str, Any]
"""One of `part_config`, whatever its columns. Its row of `part_config_sub`, or None, is under `sub`."""

_CLASSES = "pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
_NAME = "nspname || '.' || relname"
_UNCUT = 30
"""pg_partman shortens a table's name to make room for each level's suffix. It keeps at least this much."""


class _Level(NamedTuple):
    name: Name
    parent: int | None
    may_refuse_rows: bool


def configured_name(name: Name) -> str:
    """pg_partman stores the two parts without quotes."""
    return f"{name.schema}.{name.name}"


def settings(db: Database, schema: str) -> dict[str, Row]:
    rows = db.rows(
        f"""SELECT to_jsonb(c) || jsonb_build_object('sub', (
                SELECT to_jsonb(s) FROM {ident(Name(schema, "part_config_sub"))} s WHERE sub_parent = c.parent_table))
            FROM {ident(Name(schema, "part_config"))} c"""
    )
    return {row["parent_table"]: row for (row,) in rows}


def is_on(row: Row) -> bool:
    return bool(row["automatic_maintenance"] != "off")


def mark_maintained(db: Database, schema: str, tables: Iterable[Table]) -> None:
    """pg_partman fails on a level that is gone, so a table is its own while it maintains any level of the set."""
    levels = _levels(db)
    configured = _configured(db, schema, levels)
    below, tops, active = defaultdict(list), {}, set[int]()
    for oid, level in levels.items():
        line = list(_line(oid, levels))
        tops[oid] = next((one for one in reversed(line) if one in configured), oid)
        for above in line[1:]:
            below[above].append(level)
        if configured.get(oid):
            active.update(line)
    keepers = {
        top: Keeper(schema, levels[top].name, bool(below[top]), any(level.may_refuse_rows for level in below[top]))
        for top in active.intersection(tops.values())
    }
    for table in tables:
        table.partman = keepers.get(tops.get(table.oid, 0))


def _levels(db: Database) -> dict[int, _Level]:
    rows = db.rows(
        """SELECT c.oid, (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname,
                  (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid), partdefid = 0 AND partstrat <> 'h'
           FROM pg_partitioned_table, LATERAL (SELECT * FROM pg_class WHERE oid = partrelid OFFSET 0) c"""
    )
    return {oid: _Level(Name(schema, name), parent, refuses) for oid, schema, name, parent, refuses in rows}


def _line(oid: int | None, levels: Mapping[int, _Level]) -> Iterator[int]:
    while oid is not None and oid in levels:
        yield oid
        oid = levels[oid].parent


def _configured(db: Database, schema: str, levels: Mapping[int, _Level]) -> dict[int, bool]:
    """The tables that pg_partman knows, and whether it maintains each."""
    try:
        known = {name: is_on(row) for name, row in settings(db, schema).items()}
    except Rejected:
        # A role that may not read the settings still sees the template that pg_partman keeps for each set.
        namespace = f"(SELECT oid FROM pg_namespace WHERE nspname = {literal(schema)})"
        templates = {name for (name,) in db.rows(f"SELECT relname FROM pg_class WHERE relnamespace = {namespace}")}
        return {
            oid: True for oid, one in levels.items() if f"template_{'_'.join(one.name)}"[:LONGEST_NAME] in templates
        }
    return {oid: known[name] for oid, one in levels.items() if (name := configured_name(one.name)) in known}


def handover(table: Table, role: str) -> str:
    """It deletes no setting, so that there is a way back."""
    keeper = table.partman
    assert keeper
    config = Name(keeper.schema, "part_config")
    statements = [
        *([_add_defaults(keeper)] if keeper.lacks_defaults else []),
        f"UPDATE {config} SET automatic_maintenance = 'off' WHERE {_is_in_set(keeper)}",
        f"GRANT USAGE ON SCHEMA {quoted(config.schema)} TO {ident(role)}",
        f"GRANT SELECT ON {config}, {Name(config.schema, 'part_config_sub')} TO {ident(role)}",
    ]
    return "; ".join(statements) + ";"


def _under(top: Name) -> str:
    """Whether `c` is the table or a level below it. Unlike `pg_partition_tree`, this locks no partition."""
    return f"relkind = 'p' AND {regclass(top)} IN (SELECT pg_partition_ancestors(c.oid))"


def _is_in_set(keeper: Keeper) -> str:
    if not keeper.is_nested:
        return f"parent_table = {literal(configured_name(keeper.top))}"
    return f"parent_table IN (SELECT {_NAME} FROM {_CLASSES} WHERE {_under(keeper.top)})"


def _add_defaults(keeper: Keeper) -> str:
    """No run adds to the sub-partitions of an existing period, so its later rows need a default partition."""
    schema = quoted(keeper.schema)
    lacking = (
        "SELECT c.oid, nspname, relname, relowner, parent_table, template_table, "
        "CASE WHEN octet_length(relname) <= 55 THEN "
        f"relname || '_default' ELSE 'default_' || c.oid END AS name FROM {_CLASSES} "
        f"JOIN pg_partitioned_table ON partrelid = c.oid JOIN {schema}.part_config ON parent_table = {_NAME} "
        f"WHERE partdefid = 0 AND c.oid <> {regclass(keeper.top)} AND {_under(keeper.top)}"
    )
    return do(
        f"FOR t IN {lacking} LOOP "
        "EXECUTE format('CREATE TABLE %1$I.%2$I PARTITION OF %1$I.%3$I DEFAULT', t.nspname, t.name, t.relname); "
        "EXECUTE format('ALTER TABLE %I.%I OWNER TO %s', t.nspname, t.name, t.relowner::regrole); "
        "IF t.template_table IS NOT NULL THEN "
        f"PERFORM {schema}.inherit_template_properties(t.parent_table, t.nspname::text, t.name); END IF; "
        f"{_copy_identity()}; END LOOP",
        "t record",
    )


def _copy_identity() -> str:
    """From the siblings and ancestors of the default partition of `t`. Without their index it is FULL."""
    kin = "SELECT pg_partition_ancestors(t.oid)::oid UNION SELECT inhrelid FROM pg_inherits WHERE inhparent = t.oid"
    own, theirs = (f"substring(pg_get_indexdef({index}.indexrelid) FROM ' USING .*')" for index in ("own", "theirs"))
    index = (
        "SELECT 'USING INDEX ' || quote_ident(relname) FROM pg_index own JOIN pg_class x ON x.oid = own.indexrelid "
        f"JOIN pg_index theirs ON theirs.indisreplident AND theirs.indrelid IN ({kin}) AND {own} = {theirs} "
        "WHERE own.indrelid = format('%I.%I', t.nspname, t.name)::regclass AND own.indisunique AND own.indimmediate "
        "AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = own.indrelid AND attnum = ANY (own.indkey) "
        "AND NOT attnotnull) LIMIT 1"
    )
    return (
        f"IF EXISTS (SELECT FROM pg_class WHERE relreplident IN ('f', 'i') AND oid IN ({kin})) THEN EXECUTE "
        f"format('ALTER TABLE %I.%I REPLICA IDENTITY %s', t.nspname, t.name, coalesce(({index}), 'FULL')); END IF"
    )


def _refuse_if_held(top: Name) -> str:
    """For a hold on the table, above it or below it, under any name that the held table has had."""
    held = (
        f"SELECT FROM lifecycle.holds h, {_CLASSES} WHERE released_at IS NULL AND (until IS NULL OR until > now()) "
        "AND (c.oid = ANY (h.parts || h.relation) OR EXISTS (SELECT FROM unnest(h.names || h.table_name) had "
        "WHERE parse_ident(had) = ARRAY[nspname, relname]::text[])) "
        f"AND ({regclass(top)} IN (SELECT pg_partition_ancestors(c.oid)) "
        f"OR c.oid IN (SELECT pg_partition_ancestors({regclass(top)})))"
    )
    why = literal(f"{top} is under a hold, which pg_partman would not heed. Nothing was changed.")
    return (
        f"IF to_regclass('lifecycle.holds') IS NOT NULL THEN IF EXISTS ({held}) THEN "
        f"RAISE USING MESSAGE = {why}; END IF; END IF"
    )


def way_back(table: Table, models: Mapping[int, Row], left_off: Collection[str], interval: str | None) -> str:
    """`models` has, by depth, the settings for the sub-parents that runs will have made by then.

    `left_off` are the levels that pg_partman does not maintain now, and so must not maintain afterwards.
    `interval` is the policy's, where pg_partman's own would overlap the partitions that runs make.
    """
    keeper = table.partman
    assert keeper
    config, sub = (ident(Name(keeper.schema, name)) for name in ("part_config", "part_config_sub"))
    statements = []
    if interval:
        top = literal(configured_name(keeper.top))
        statements.append(f"UPDATE {config} SET partition_interval = {literal(interval)} WHERE parent_table = {top}")
    for depth, model in models.items():
        at_depth = (
            f"relkind = 'p' AND (ARRAY(SELECT pg_partition_ancestors(c.oid)))[{depth + 1}] = {regclass(keeper.top)}"
        )
        chosen = at_depth + _but_for(_NAME, left_off)
        own = {key: value for key, value in model.items() if key != "sub"} | {"sub_partition_set_full": False}
        statements.append(_register(config, "parent_table", own, chosen))
        if model["sub"]:
            statements.append(_register(sub, "sub_parent", model["sub"], chosen))
    if models:
        start = configured_name(keeper.top._replace(name=f"{keeper.top.name}_p"[:_UNCUT]))
        statements += [
            f"DELETE FROM {config} WHERE automatic_maintenance = 'off' AND starts_with(parent_table, {literal(start)}) "
            f"AND parent_table NOT IN (SELECT {_NAME} FROM {_CLASSES})",
            # All of pg_partman's maintenance fails once it tries to make a partition for rows in a default one.
            f"UPDATE {config} SET sub_partition_set_full = true WHERE parent_table IN (SELECT {_NAME} FROM {_CLASSES} "
            f"JOIN pg_partitioned_table ON partrelid = c.oid WHERE c.oid <> {regclass(keeper.top)} "
            f"AND {_under(keeper.top)} AND pg_relation_size(partdefid) > 0)",
        ]
    chosen = _is_in_set(keeper) + _but_for("parent_table", left_off)
    statements.append(f"UPDATE {config} SET automatic_maintenance = 'on' WHERE {chosen}")
    # As one statement, since psql carries on after an error.
    return do("; ".join([_refuse_if_held(table.name), *statements])) + ";"


def _but_for(column: str, names: Collection[str]) -> str:
    return f" AND {column} NOT IN ({', '.join(map(literal, sorted(names)))})" if names else ""


def _register(config: str, column: str, model: Row, chosen: str) -> str:
    values = {key: value for key, value in model.items() if value is not None and key != column}
    row = f"{literal(json.dumps(values, ensure_ascii=False))} || jsonb_build_object('{column}', {_NAME})"
    return (
        f"INSERT INTO {config} SELECT r.* FROM {_CLASSES}, jsonb_populate_record(NULL::{config}, {row}) r "
        f"WHERE {chosen} ON CONFLICT DO NOTHING"
    )
