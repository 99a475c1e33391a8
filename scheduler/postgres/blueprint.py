"""What a new partition needs in order to be a true sibling, beyond what LIKE and ATTACH give it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.planning.names import variant
from scheduler.planning.snapshot import Table
from scheduler.policy.model import Subpartition
from scheduler.policy.names import Name
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import ident, literal, oids, query, regclass

# Identity is left out because ATTACH refuses it from PostgreSQL 17 on. The parent supplies those values.
LIKE = "INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION"


class Index(NamedTuple):
    name: str
    unique: bool
    body: str
    """From `USING` on."""
    constraint: str | None
    valid: bool
    primary: bool
    method: str
    columns: list[str | None]

    def on(self, table: Name) -> str:
        if self.constraint:
            return f"ALTER TABLE {ident(table)} ADD {self.constraint}"
        return f"CREATE {'UNIQUE ' * self.unique}INDEX ON {ident(table)} {self.body}"

    def is_among(self, others: list["Index"]) -> bool:
        return any((self.unique, self.body) == (other.unique, other.body) for other in others)


@dataclass
class Blueprint:
    tablespace: str | None
    access_method: str | None
    other_owner: bool
    row_security: bool
    forced_row_security: bool
    replica_identity: str
    replica_index: str | None
    columns: list[str]
    """Those that take values, so not the generated ones."""
    revokes: list[str]
    insert_triggers: list[list[str]]
    """Each one's name, and when it is enabled."""
    delete_triggers: list[list[str]]
    """This and the next four are about the table that rows are moved from."""
    published: bool
    lacks_identity: bool
    file: int | None
    fences: list[str]
    unique_keys: list[list[str]]
    index_methods: list[str]
    has_row_triggers: bool
    extra_indexes: list[Index] = field(default_factory=list)
    options: str = ""


def read(db: Database, siblings: dict[int, int]) -> dict[int, Blueprint]:
    """`siblings` has each table's newest partition, or 0."""
    statement = query(__package__, "blueprints", tables=oids(list(siblings)), siblings=oids(list(siblings.values())))
    return {oid: Blueprint(*facts) for oid, *facts in db.rows(statement)}


def indexes(db: Database, tables: list[int]) -> dict[int, list[Index]]:
    found = defaultdict(list)
    for oid, *facts in db.rows(query(__package__, "indexes", tables=oids(tables))):
        found[oid].append(Index(*facts))
    return found


def storage_options(db: Database, table: int) -> str:
    statement = f"""
        SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
        FROM pg_class t, LATERAL (VALUES ('', t.oid), ('toast.', t.reltoastrelid)) part (prefix, oid)
        JOIN pg_class c ON c.oid = part.oid, pg_options_to_table(c.reloptions) WHERE t.oid = {table:d}"""
    return db.rows(statement)[0][0] or ""


def add_template(db: Database, blueprint: Blueprint, table: Table, template: Table) -> None:
    found = indexes(db, [table.oid, template.oid])
    blueprint.extra_indexes = [index for index in found[template.oid] if not index.is_among(found[table.oid])]
    blueprint.options = storage_options(db, template.oid)


def family(name: Name, split: Subpartition | None) -> list[Name]:
    """A new partition, then those below it."""
    count = split.count if split else 0
    return [name, *(variant(name, f"_h{n}") for n in range(count))]


def create_like(
    table: Table, blueprint: Blueprint, name: Name, split: Subpartition | None, indexed: bool = True
) -> list[str]:
    like = f"CREATE TABLE {ident(name)} (LIKE {ident(table.name)} {LIKE}{' INCLUDING INDEXES' * indexed})"
    method = f" USING {ident(blueprint.access_method)}" if blueprint.access_method else ""
    place = f" TABLESPACE {ident(blueprint.tablespace)}" if blueprint.tablespace else ""
    if not split:
        return [like + method + place]
    return [
        f"{like} PARTITION BY HASH ({ident(split.hash)}){place}",
        *(
            f"CREATE TABLE {ident(leaf)} PARTITION OF {ident(name)} "
            f"FOR VALUES WITH (MODULUS {split.count}, REMAINDER {number}){method}"
            for number, leaf in enumerate(family(name, split)[1:])
        ),
    ]


def furnish(table: Table, blueprint: Blueprint, names: list[Name]) -> list[str]:
    """Owner, privileges, and what the template adds."""
    leaves = names[1:] or names
    statements = [revoke % ident(name) for name in names for revoke in blueprint.revokes]
    if blueprint.other_owner:
        statements += [f"ALTER TABLE {ident(name)} OWNER TO {ident(table.owner)}" for name in names]
    if blueprint.options:
        statements += [f"ALTER TABLE {ident(leaf)} SET ({blueprint.options})" for leaf in leaves]
    return statements + [index.on(leaf) for leaf in leaves for index in blueprint.extra_indexes]


def secure(blueprint: Blueprint, names: list[Name]) -> list[str]:
    """Row security and replica identity, once the table has its rows and is attached.

    With row security on and no policy of its own, a partition shows nothing to those who query it directly.
    """
    changes = [
        *["ENABLE ROW LEVEL SECURITY"] * blueprint.row_security,
        *["FORCE ROW LEVEL SECURITY"] * blueprint.forced_row_security,
        *{"f": ["REPLICA IDENTITY FULL"], "n": ["REPLICA IDENTITY NOTHING"]}.get(blueprint.replica_identity, []),
    ]
    statements = [f"ALTER TABLE {ident(name)} {change}" for name in names for change in changes]
    if blueprint.replica_identity == "i" and blueprint.replica_index:
        for name in names:  # PostgreSQL chose the index's name.
            find = (
                "SELECT format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', indrelid::regclass, relname) "
                f"FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = {regclass(name)} "
                f"AND {literal(blueprint.replica_index)}::regclass IN (SELECT pg_partition_ancestors(indexrelid))"
            )
            statements.append(f"DO {literal(f'BEGIN EXECUTE ({find}); END')}")
    return statements


def grants(db: Database, relation: int) -> list[str]:
    """Statements with `%s` in place of the relation."""
    return [grant for (grant,) in db.rows(query(__package__, "grants", relation=f"{relation:d}"))]
