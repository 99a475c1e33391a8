"""How DDL differs where Citus keeps a table's rows in shards. Only the `citus` modules and `db/shards.py` know."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import count
from typing import NamedTuple

from scheduler.ddl.guards import Refusal, expect, expect_none
from scheduler.ddl.quoting import block, do, ident, literal, milliseconds, oids, only_if, regclass, set_local
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.observation import Observation, Server, Size
from scheduler.model.phase import Lock, Mode
from scheduler.model.tree import Partition, Publication, Table
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name, quoted
from scheduler.schemes.naming import candidates
from scheduler.schemes.periods import Grid

SLOW_TO_UNLINK = 64 << 20
SECONDS_PER_KEY_CHECK = 5e-7
_USUAL_BUDGET = 0.5

COORDINATOR_ONLY = (
    "SELECT set_config(name, 'off', true) FROM pg_settings WHERE name IN "
    "('citus.enable_ddl_propagation', 'citus.enable_schema_based_sharding', 'citus.use_citus_managed_tables')",
)

# Over one connection to each worker, DDL on all shards is several times quicker, does not wait for its
# own locks, and is allowed beside a foreign key to a reference table.
_SEQUENTIAL = "SET LOCAL citus.multi_shard_modify_mode = 'sequential'"

# create_time_partitions reads the view time_partitions, which crashes the server on MINVALUE or MAXVALUE,
# and may do so for a partition of any table.
_IS_OPEN = "relpartbound::text ~ ':kind -?1 :value <>'"
HAS_OPEN_BOUNDS = f"EXISTS (SELECT FROM pg_class WHERE relispartition AND {_IS_OPEN})"


class Abilities(NamedTuple):
    """What can be done with a table. All of it can with one that is not distributed."""

    watching_writes: bool = True
    """A trigger of ours can note the rows that are written."""
    moving_in_one_statement: bool = True
    detaching_concurrently: bool = True
    subpartitions: bool = True
    quick_ddl: bool = True
    """A step takes a millisecond or so, and its rows can be counted under its locks."""
    adding_constraints_later: bool = True
    """ATTACH recognises a CHECK or a foreign key that was added to the table after it was created."""
    seeing_statistics: bool = True
    building_keys_freely: bool = True
    """CREATE UNIQUE INDEX CONCURRENTLY asks for no lock that writers queue behind. Citus begins with a SHARE lock."""
    naming_by_itself: bool = True
    """A constraint or an index can be added without a name."""
    sharing_a_snapshot: bool = True
    """A transaction's snapshot covers the rows. Each worker takes its own, when it is first asked."""
    showing_its_locks: bool = True
    """Whoever holds a lock on the table's rows shows in `pg_locks`. A shard's locks are on its worker."""
    committing_at_once: bool = True
    """Others see all of a transaction or none of it. The workers commit one by one."""


_LOCAL = Abilities()
_DISTRIBUTED = Abilities(*[False] * len(Abilities._fields))


def abilities(table: Table) -> Abilities:
    return _DISTRIBUTED if table.distribution else _LOCAL


def settings(table: Table) -> tuple[str, ...]:
    return (_SEQUENTIAL,) if table.distribution else ()


def budget(policy: Policy) -> float:
    """For Citus's own function. It is longer, unless the policy sets `max_pause`."""
    return policy.pause if policy.max_pause else max(policy.pause, _USUAL_BUDGET)


def budget_for_ddl(table: Table, policy: Policy) -> float:
    """For a transaction that changes the shards of more than one partition."""
    return budget(policy) if table.distribution else policy.pause


def distribute(table: Table, name: Name, by: str | None = None) -> list[str]:
    """ATTACH would do this itself, but while it holds its locks. Building shards holds up no writer."""
    if not table.distribution or not table.distribution.column:
        return []
    column, like = literal(by or table.distribution.column), literal(str(table.name))
    return [
        set_local("lock_timeout", "2s"),
        f"SELECT create_distributed_table({regclass(name)}, {column}, colocate_with => {like})",
    ]


def lock_shards(table: Table) -> list[Lock]:
    """For a step that changes where rows belong. It comes after an exclusive lock on the table itself.

    The workers commit one by one, and the clients of the first can then reach the shards of the others. There they
    must wait before they choose among the partitions. LOCK TABLE does not reach the shards, and ATTACH locks them
    too weakly, so the table is given the owner that it has.
    """
    if not table.distribution:
        return []
    owner = f"(SELECT relowner::regrole::text FROM pg_class WHERE oid = {regclass(table.name)})"
    statement = do(f"EXECUTE {literal(f'ALTER TABLE {ident(table.name)} OWNER TO ')} || {owner}")
    return [Lock(table.relation, Mode.EXCLUSIVE, statement)]


def allow_triggers(table: Table) -> list[str]:
    """For those that the siblings have, and so were allowed there."""
    return [set_local("citus.enable_unsafe_triggers", "on")] if table.distribution else []


def is_slow_to_drop(table: Table, size: Size | None) -> bool:
    """Citus keeps a transaction's locks until the workers have removed the files."""
    spread = table.distribution and table.distribution.column
    return bool(spread and size and not size.empty and size.bytes > SLOW_TO_UNLINK)


def drop_keys_of_shards(table: Table, name: Name, lock_wait: float) -> list[str]:
    """The shards of a detached table keep their old parents' names for its foreign keys, where Citus's own DROP
    CONSTRAINT does not find them. Each shard is a short transaction of its own, and ATTACH would add them again.
    """
    if not table.distribution:
        return []
    # Citus puts each shard's name inside the block, so the tag must not be part of that.
    tags = (f"$each{number or ''}$" for number in count())
    tag = next(tag for tag in tags if tag not in str(name))
    each = (
        f"DO {tag} DECLARE key name; BEGIN PERFORM set_config('lock_timeout', '{milliseconds(lock_wait)}', true); "
        "FOR key IN SELECT conname FROM pg_constraint WHERE conrelid = %1$L::regclass AND contype = 'f' "
        "AND conparentid = 0 LOOP EXECUTE 'ALTER TABLE ' || %1$L || ' DROP CONSTRAINT ' || quote_ident(key); "
        f"END LOOP; END {tag}"
    )
    failed = f"run_command_on_shards({regclass(name)}, {block(each)}, parallel => false) WHERE NOT success"
    return [expect_none(failed, "a worker could not drop the foreign keys of a shard", Refusal.BUSY)]


def total_size(table: Table, name: Name) -> str:
    return f"{'citus' if table.distribution else 'pg_catalog.pg'}_total_relation_size({regclass(name)})"


def expect_over(table: Table, most: int, left_out: Sequence[int]) -> tuple[str, ...]:
    """Measures the table again, and puts that on the record. Asking for every shard again would take too long."""
    return () if table.distribution else (f"SELECT lifecycle.expect_over({table.oid:d}, {most:d}, {oids(left_out)})",)


def why_rows_cannot_move(table: Table, publications: Sequence[Publication] = ()) -> str | None:
    if table.distribution and (publications or table.distribution.captured):
        setting = "citus.enable_change_data_capture"
        cause = f"the publication {quoted(publications[0].name)}" if publications else setting
        return (
            f"with {cause}, Citus would send on the deletes and not the inserts. "
            "Copy the rows aside and delete them, let a run create the partition, and insert them again"
        )
    return None


def _reactions(relation: str) -> str:
    """How many triggers, rules, keys and publications a row that enters or leaves `relation` would meet."""
    return (
        f"(SELECT count(*) FROM pg_trigger WHERE tgrelid = {relation} AND tgenabled <> 'D' AND tgtype & 12 > 0 "
        f"AND tgconstrrelid = 0) + (SELECT count(*) FROM pg_rewrite WHERE ev_class = {relation} AND ev_enabled <> 'D') "
        f"+ (SELECT count(*) FROM pg_constraint WHERE confrelid = {relation}) "
        "+ (SELECT count(*) FROM pg_publication p WHERE (pubinsert OR pubdelete) AND (puballtables OR EXISTS ("
        "SELECT FROM pg_publication_rel WHERE prpubid = p.oid "
        f"AND prrelid IN (SELECT relid FROM pg_partition_ancestors({relation})))))"
    )


def expect_nothing_on_shards_alone(table: Table, name: Name) -> list[str]:
    """What was made on a worker does not show on the coordinator, and cannot be switched off from there."""
    if not table.distribution:
        return []
    each = block(f"SELECT {_reactions('%1$L::regclass')}")
    more = f"CASE WHEN success THEN result::int > {_reactions(regclass(name))} ELSE true END"
    why = (
        f"a shard of {name} did not answer, or has a trigger, rule, foreign key or publication that was made on its "
        "worker and would react to the move. Remove that until the rows have moved"
    )
    shards = f"run_command_on_placements({regclass(name)}, {each}, parallel => false) WHERE {more}"
    return [expect_none(shards, why, Refusal.REFUSED)]


def _expect_no_snapshots(condition: str = "true") -> str:
    older = (
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_xmin IS NOT NULL "
        "AND usesysid IS NOT NULL AND application_name !~* '^citus' "
        f"AND (xact_start > clock_timestamp() - interval '50 ms') IS NOT TRUE AND {condition}"
    )
    rows = f"run_command_on_workers({block(older)}) WHERE NOT success OR result <> '0'"
    return expect_none(rows, "a transaction on a worker has an older snapshot", Refusal.OLD_SNAPSHOT)


def expect_no_snapshots_on_workers(table: Table) -> list[str]:
    """For transactions that came in through a worker. The others show on the coordinator."""
    asked = "SELECT set_config('lifecycle.workers_asked_at', clock_timestamp()::text, true)"
    return [_expect_no_snapshots(), asked] if table.distribution else []


def ask_workers_again(table: Table) -> list[str]:
    """For the end of that transaction. Asking takes a good part of `max_pause`, so a quick one is spared it.

    Any statement that is queued behind our locks has a snapshot. Of those, only pg_dump's counts.
    """
    if not table.distribution:
        return []
    asking = _expect_no_snapshots("(application_name = 'pg_dump' OR pg_blocking_pids(pid) = '{}')")
    long_ago = "current_setting('lifecycle.workers_asked_at')::timestamptz < clock_timestamp() - interval '200 ms'"
    return [only_if(long_ago, asking)]


def encoding_of_old_archive(server: Server, written_with: str | None, dropped_with: str | None) -> str | None:
    """The real encoding of an archive whose manifest names none, from the history's SQL. None if it cannot be known.

    It is UTF-8, except that `COPY table` passes a shard's bytes on as the worker stores them. The drop shows
    whether the table had shards then.
    """
    if server.encoding == "UTF8" or (written_with or "").startswith("COPY ("):
        return "UTF8"
    if written_with and dropped_with:
        return server.encoding if dropped_with.startswith(_SEQUENTIAL) else "UTF8"
    return None if "citus" in server.extensions else "UTF8"


def can_create(server: Server, observed: Observation, grid: Grid, new: Partition) -> bool:
    """Whether `create_time_partitions` is safe to call, and would give `new` its name and bounds.

    Its grid is the oldest partition plus whole intervals.
    """
    table = observed.table
    if "citus" not in server.extensions or server.open_bounds:
        return False
    if table.declared_type not in ("date", "timestamp without time zone", "timestamp with time zone"):
        return False
    oldest = observed.partitions[0] if observed.partitions else new
    if oldest.lower == BEGINNING or oldest.upper == END or new.lower == BEGINNING:
        return False
    natural = next(candidates(table.name.name, grid, new.lower))
    on_grid = grid.is_period(new.lower, new.upper) and grid.is_period(oldest.lower, oldest.upper)
    return new.name == Name(table.name.schema, natural) and on_grid


def create(table: Table, grid: Grid, new: Partition) -> list[str]:
    """The call for one period, from its exact start and in its own zone, and a check of what it made."""
    parent, start, end = regclass(table.name), literal(new.lower), literal(new.lower + timedelta(seconds=1))
    bound = "FOR VALUES FROM ('{}') TO ('{}')".format(*(_as_printed(table, value) for value in new.bound.values))
    found = f"pg_catalog.to_regclass({literal(str(new.name))})"
    made = f"SELECT pg_catalog.pg_get_expr(relpartbound, 0) FROM pg_class WHERE oid = {found}"
    is_open = f"(SELECT {_IS_OPEN} FROM pg_class WHERE oid = inhrelid)"
    opened = f"EXISTS (SELECT FROM pg_inherits WHERE inhparent = {parent} AND {is_open})"
    return [
        expect(f"{found} IS NULL", "the partition was created meanwhile", Refusal.STALE),
        expect(f"NOT {opened}", "a partition is open-ended", Refusal.REFUSED),
        set_local("TimeZone", grid.zone),
        f"SELECT create_time_partitions({parent}, {literal(str(grid.interval * 1))}, {end}, {start})",
        set_local("TimeZone", "UTC"),
        expect(f"({made}) = {literal(bound)}", "Citus made another partition", Refusal.REFUSED),
    ]


def _as_printed(table: Table, value: str) -> str:
    return value if table.column_type == "date" or " " in value else f"{value} 00:00:00"
