"""Reads tables and their partitions from the catalog, in a fixed number of queries and with no locks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from scheduler.db import measure, partman, shards
from scheduler.db.connection import Database, Rows
from scheduler.ddl.quoting import literal, oids, query
from scheduler.errors import LifecycleError
from scheduler.model.bounds import Bound, BoundKind
from scheduler.model.encodings import TIME_TYPES
from scheduler.model.observation import Leftover, Server
from scheduler.model.tree import Ancestor, Default, ForeignKey, Kind, Relation, Strategy, Table
from scheduler.policy.names import Name
from scheduler.schemes.layout import Found

KIND = """CASE c.relkind WHEN 'p' THEN 'partitioned' WHEN 'f' THEN 'foreign' WHEN 'r' THEN
    CASE WHEN c.relam = (SELECT oid FROM pg_am WHERE amname = 'columnar') THEN 'columnar' ELSE 'plain' END
    ELSE 'other' END"""
"""The `Kind` of the `pg_class` row `c`."""
_KINDS = {kind.value: kind for kind in Kind}


def server(db: Database) -> Server:
    (facts,) = db.rows(query(__package__, "server", pid=f"{db.pid:d}"), named=True)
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


def table_queries(
    names: Sequence[Name], column: str | None, only: bool, family: bool = False, leaves: Sequence[Name] = ()
) -> list[str]:
    every = [*names, *leaves]
    parts = {"schemas": [name.schema for name in every], "names": [name.name for name in every], "count": len(names)}
    wanted = {
        part: literal(value) for part, value in {**parts, "column": column, "only": only, "family": family}.items()
    }
    return [query(__package__, "tables", kind=KIND, **wanted), query(__package__, "foreign_keys")]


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
    table_rows, key_rows = db.read(*table_queries(names, column, only, family, leaves), named=True)
    by_oid = as_tables(table_rows, as_foreign_keys(key_rows))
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
    rows = db.rows(
        f"""SELECT unnest(oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(oid)))
            FROM (SELECT oid FROM unnest({schemas}::name[], {own}::name[]) wanted (schema, name), LATERAL (
                      SELECT oid FROM pg_class WHERE relname = name
                        AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema) OFFSET 0) found
                  UNION SELECT unnest({oids(others)})) relations"""
    )
    return {oid for (oid,) in rows}


def sequences_owned_by(db: Database, relation: int) -> list[tuple[Name, str]]:
    """Each with its column."""
    rows = db.rows(
        f"""SELECT nspname, relname, attname FROM pg_depend
            JOIN pg_class c ON c.oid = objid AND relkind = 'S' JOIN pg_namespace n ON n.oid = relnamespace
            JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
            WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'a'
              AND refobjid = {relation:d}"""
    )
    return [(Name(schema, name), column) for schema, name, column in rows]


def as_foreign_keys(rows: Rows) -> list[ForeignKey]:
    def end(row: dict[str, Any], which: str) -> Relation:
        return Relation(row[which], Name(*row[f"{which}_name"]))

    return [
        ForeignKey(
            row["name"],
            end(row, "referrer"),
            end(row, "target"),
            row["columns"],
            row["target_columns"],
            row["definition"],
        )
        for row in rows
    ]


def as_tables(rows: Rows, keys: Sequence[ForeignKey]) -> dict[int, Table]:
    outgoing, incoming = defaultdict(list), defaultdict(list)
    for key in keys:
        outgoing[key.referrer.oid].append(key)
        incoming[key.target.oid].append(key)
    found = {}
    for row in rows:
        default, schema = row["default"], row.pop("schema")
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
        for oid in (table.oid, *(ancestor.oid for ancestor in table.ancestors)):
            table.outgoing += outgoing.get(oid, ())
            table.incoming += incoming.get(oid, ())
    return found


def partitions(db: Database, parents: list[int]) -> dict[int, list[Found]]:
    """Each parent's partitions, but for its default."""
    found: dict[int, list[Found]] = defaultdict(list)
    for parent, oid, schema, name, bound, kind, pending in db.rows(
        query(__package__, "partitions", parents=oids(parents))
    ):
        if bound != BoundKind.DEFAULT:
            found[parent].append(Found(oid, Name(schema, name), Bound(bound), _KINDS[kind], pending))
    return found


def leftovers(db: Database) -> list[Leftover]:
    rows = db.rows(query(__package__, "leftovers"))
    return [Leftover(Relation(oid, Name(schema, name)), constraint) for oid, schema, name, constraint in rows]


def with_stale_statistics(db: Database, parents: Sequence[int]) -> set[int]:
    rows = db.rows(query(__package__, "stale_statistics", parents=oids(parents))) if parents else []
    return {oid for (oid,) in rows}


def incomplete(db: Database, partitions: Sequence[int]) -> set[int]:
    rows = db.rows(query(__package__, "incomplete", partitions=oids(partitions))) if partitions else []
    return {oid for (oid,) in rows}


def last_replayed(db: Database) -> datetime | None:
    found: datetime | None = db.rows("SELECT pg_last_xact_replay_timestamp()")[0][0]
    return found


def taken_names(db: Database, schemas: Iterable[str], any_form: bool = False) -> set[Name]:
    """Unless `any_form`, only those that look like our default names."""
    statement = query(__package__, "taken_names", schemas=literal(list(schemas)), any_form=literal(any_form))
    return {Name(*row) for row in db.rows(statement)}


def names(db: Database, wanted: Sequence[Name]) -> set[Name]:
    """Of every partitioned table, and of those of `wanted` that are tables."""
    schemas, relations = literal([name.schema for name in wanted]), literal([name.name for name in wanted])
    return {Name(*row) for row in db.rows(query(__package__, "names", schemas=schemas, names=relations))}


def exists(db: Database, name: Name) -> bool:
    schema = f"(SELECT oid FROM pg_namespace WHERE nspname = {literal(name.schema)})"
    return bool(db.rows(f"SELECT 1 FROM pg_class WHERE relname = {literal(name.name)} AND relnamespace = {schema}"))
