"""Reads tables and their partitions from the catalog, in a fixed number of queries and with no locks."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from scheduler.db import measure, partman, shards
from scheduler.db.connection import Database, Rows
from scheduler.ddl.quoting import literal, oids, query
from scheduler.errors import LifecycleError
from scheduler.model.encodings import TIME_TYPES
from scheduler.model.observation import Leftover, Server
from scheduler.model.tree import Ancestor, Default, ForeignKey, Kind, Relation, Strategy, Table
from scheduler.policy.names import Name
from scheduler.schemes.layout import Listing

KIND = """CASE c.relkind WHEN 'p' THEN 'partitioned' WHEN 'f' THEN 'foreign' WHEN 'r' THEN
    CASE WHEN c.relam = (SELECT oid FROM pg_am WHERE amname = 'columnar') THEN 'columnar' ELSE 'plain' END
    ELSE 'other' END"""
"""The `Kind` of the `pg_class` row `c`."""
_MANY_TABLES = 200
_KINDS = {kind.value: kind for kind in Kind}


def server(db: Database) -> Server:
    (facts,) = db.look_up(query(__package__, "server", pid=f"{db.pid:d}"), named=True)
    found = Server(label=db.label, skew=facts["now"] - datetime.now(UTC), **facts)
    if found.version < 140000:
        raise LifecycleError(f"{db.label} runs PostgreSQL {found.version // 10000}. Upgrade it to 14 or later.")
    db.citus = "citus" in found.extensions
    if db.citus:
        shards.require_coordinator(db)
    return found


def require_primary(found: Server) -> None:
    if found.standby:
        raise LifecycleError(f"{found.label} is a standby, so nothing was changed. Connect to the primary.")


def referring_to(relation: str) -> str:
    """An array with the OID of each foreign key to it, among others. No index has a key's target."""
    return (
        f"ARRAY(SELECT objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = {relation} "
        "AND refobjsubid > 0 AND classid::bigint = 'pg_constraint'::regclass::bigint)"
    )


def foreign_keys_of(relations: str) -> str:
    """A subquery for `as_foreign_keys`. `relations` is SQL for an array of OIDs."""
    return query(__package__, "foreign_keys", relations=relations, referring=referring_to("subject"))


def table_query(
    names: Sequence[Name], column: str | None, only: bool, family: bool = False, leaves: Sequence[Name] = ()
) -> str:
    every = [*names, *leaves]
    parts = {"schemas": [name.schema for name in every], "names": [name.name for name in every], "count": len(names)}
    wanted = {
        part: literal(value) for part, value in {**parts, "column": column, "only": only, "family": family}.items()
    }
    return query(__package__, "tables", kind=KIND, foreign_keys=foreign_keys_of("c.oid || above.oids"), **wanted)


def tables(
    db: Database,
    found: Server,
    names: Sequence[Name],
    column: str | None = None,
    only: bool = False,
    family: bool = False,
    leaves: Sequence[Name] = (),
) -> dict[Name, Table]:
    """Any relation in `names` and, unless `only`, every partitioned table. `column` is a plain table's key.

    `family` adds the partitioned tables above and below those named, and any of `leaves` that is below them.
    """
    by_oid = as_tables(db.look_up(table_query(names, column, only, family, leaves), named=True))
    _read_expressions(db, by_oid)
    shards.mark_distributed(db, by_oid)
    if schema := found.extensions.get("pg_partman"):
        partman.mark_maintained(db, schema, by_oid.values())
    return {table.name: table for table in by_oid.values()}


def _read_expressions(db: Database, by_oid: dict[int, Table]) -> None:
    """Apart, since printing one locks its table."""
    keyed = (t for t in by_oid.values() if t.key_columns == 1 and not t.column and t.column_type in TIME_TYPES)
    question = "SELECT pg_get_expr(partexprs, partrelid) FROM pg_partitioned_table WHERE partrelid = {:d}"
    for oid, answer in measure.probe(db, {table.oid: question.format(table.oid) for table in keyed}).items():
        by_oid[oid].expression = answer if isinstance(answer, str) else None


def lines(db: Database, named: Sequence[Name], others: Sequence[int]) -> set[int]:
    """The OIDs of these relations, given by name or by OID, and of all that is above them."""
    schemas, own = literal([name.schema for name in named]), literal([name.name for name in named])
    rows = db.look_up(
        f"""SELECT unnest(oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(oid)))
            FROM (SELECT oid FROM unnest({schemas}::name[], {own}::name[]) wanted (schema, name), LATERAL (
                      SELECT oid FROM pg_class WHERE relname = name
                        AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema) OFFSET 0) found
                  UNION SELECT unnest({oids(others)})) relations"""
    )
    return {oid for (oid,) in rows}


def sequences_owned_by(db: Database, relation: int) -> list[tuple[Name, str]]:
    """Each with its column."""
    rows = db.look_up(
        f"""SELECT nspname, relname, attname FROM pg_depend
            JOIN pg_class c ON c.oid = objid AND relkind = 'S' JOIN pg_namespace n ON n.oid = relnamespace
            JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
            WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'a'
              AND refobjid = {relation:d}"""
    )
    return [(Name(schema, name), column) for schema, name, column in rows]


def as_foreign_keys(listed: list[Any] | None) -> list[ForeignKey]:
    def end(oid: int, schema: str, name: str) -> Relation:
        return Relation(oid, Name(schema, name))

    return [ForeignKey(name, end(*own), end(*target), *rest) for name, own, target, *rest in listed or ()]


def as_tables(rows: Rows) -> dict[int, Table]:
    found = {}
    for row in rows:
        default, schema, keys = row["default"], row.pop("schema"), as_foreign_keys(row.pop("foreign_keys"))
        row |= {
            "name": Name(schema, row["name"]),
            "kind": _KINDS[row["kind"]],
            "strategy": row["strategy"] and Strategy(row["strategy"]),
            "default": default
            and Default(default["oid"], Name(*default["name"]), _KINDS[default["kind"]], bool(default["readable"])),
            "ancestors": [
                Ancestor(above["oid"], Name(*above["name"]), Strategy(above["strategy"]), above["time_column"])
                for above in row["ancestors"] or ()
            ],
        }
        table = found[row["oid"]] = Table(**row)
        for oid in (table.oid, *(ancestor.oid for ancestor in table.ancestors)) if keys else ():
            table.outgoing += (key for key in keys if key.referrer.oid == oid)
            table.incoming += (key for key in keys if key.target.oid == oid)
    return found


def partitions(db: Database, parents: Iterable[int], statistics: bool = False) -> dict[int, Listing]:
    """Each parent's partitions, but for its default. With `statistics`, also whether the parent's are stale."""
    wanted, read = list(parents), partial(_partitions, statistics=statistics)
    if len(wanted) < _MANY_TABLES:
        return read(db, wanted)
    first, second = db.side_by_side(read, wanted[::2], wanted[1::2])
    return first | second


def _partitions(db: Database, parents: list[int], statistics: bool) -> dict[int, Listing]:
    found = dict.fromkeys(parents, Listing())
    statement = query(__package__, "partitions", parents=oids(found), statistics=literal(statistics))
    for parent, own, members, schemas, names, bounds, kinds, pending, stale in db.look_up(statement) if found else ():
        found[parent] = Listing(
            members or (),
            [Name(schema or own, name) for schema, name in zip(schemas or (), names or (), strict=True)],
            bounds or (),
            [_KINDS[kind] if kind else Kind.PLAIN for kind in kinds or ()],
            pending or (),
            stale,
        )
    return found


def leftovers(db: Database) -> list[Leftover]:
    rows = db.look_up(query(__package__, "leftovers"))
    return [Leftover(Relation(oid, Name(schema, name)), constraint) for oid, schema, name, constraint in rows]


def incomplete(db: Database, partitions: Sequence[int]) -> set[int]:
    rows = db.look_up(query(__package__, "incomplete", partitions=oids(partitions))) if partitions else []
    return {oid for (oid,) in rows}


def own_targets(
    db: Database, partitions: Sequence[int], copies: Sequence[tuple[int, Name]]
) -> dict[int, list[Relation]]:
    """Those of each of `copies` count for the partition that it is given with."""
    found: dict[int, list[Relation]] = {}
    if not partitions and not copies:
        return found
    statement = query(
        __package__,
        "own_targets",
        partitions=oids(partitions),
        sources=oids(source for source, _ in copies),
        schemas=literal([name.schema for _, name in copies]),
        names=literal([name.name for _, name in copies]),
    )
    for partition, oid, schema, name in db.look_up(statement):
        found.setdefault(partition, []).append(Relation(oid, Name(schema, name)))
    return found


def last_replayed(db: Database) -> datetime | None:
    found: datetime | None = db.look_up("SELECT pg_last_xact_replay_timestamp()")[0][0]
    return found


def taken_names(db: Database, beginnings: Iterable[Name], any_form: bool = False) -> set[Name]:
    """At least those that begin like one of `beginnings`. Unless `any_form`, only those in our default form."""
    # Only after an ASCII character is the next one the same in every encoding.
    firsts = {Name(schema, re.sub(r"[^ -}]+\Z", "", beginning)) for schema, beginning in beginnings}
    ranges = {
        "schemas": [schema for schema, _ in firsts],
        "firsts": [first for _, first in firsts],
        "ends": [first[:-1] + chr(ord(first[-1]) + 1) if first else None for _, first in firsts],
        "any_form": any_form,
    }
    statement = query(__package__, "taken_names", **{part: literal(value) for part, value in ranges.items()})
    return {Name(*row) for row in db.look_up(statement)}


def names(db: Database, wanted: Sequence[Name]) -> set[Name]:
    """Of every partitioned table, and of those of `wanted` that are tables."""
    schemas, relations = literal([name.schema for name in wanted]), literal([name.name for name in wanted])
    return {Name(*row) for row in db.look_up(query(__package__, "names", schemas=schemas, names=relations))}


def exists(db: Database, name: Name) -> bool:
    schema = f"(SELECT oid FROM pg_namespace WHERE nspname = {literal(name.schema)})"
    return bool(db.look_up(f"SELECT 1 FROM pg_class WHERE relname = {literal(name.name)} AND relnamespace = {schema}"))
