"""Rows that we insert keep their values, and set off none of the user's triggers and rules.

Those of the receiving table are read from the catalog at that moment. No plan can know them, since an event
trigger may add some to a table as it is created.
"""

from scheduler.ddl.guards import Refusal, expect_none
from scheduler.ddl.quoting import block, each_of, ident, literal, regclass
from scheduler.model.tree import Node
from scheduler.policy.names import Name


def _reactions(target: Name) -> str:
    """A FROM clause for what an insert into `target` sets off, there or below it."""
    family = f"(SELECT {regclass(target)} UNION SELECT relid FROM pg_partition_tree({regclass(target)}))"
    return (
        f"{family} family (relation), LATERAL ("
        "SELECT 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE tgrelid = relation AND tgtype & 4 > 0 "
        "AND NOT starts_with(tgname, 'lifecycle_fence_') "
        "AND (tgconstraint = 0 OR (SELECT contype FROM pg_constraint WHERE oid = tgconstraint) = 't') "
        "UNION ALL SELECT 'RULE', rulename, ev_enabled FROM pg_rewrite WHERE ev_class = relation AND ev_type = '3'"
        ") reaction (kind, name, mode) WHERE mode <> 'D'"
    )


def quietly(target: Name, statement: str) -> str:
    """Runs a statement that inserts into `target`, and leaves each trigger and rule enabled as it was."""
    switch = "array_agg(format('ALTER TABLE ONLY %s %s %s %I', relation, {}, kind, name))"
    enable = "CASE mode WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE' END"
    off, on = switch.format("'DISABLE'"), switch.format(enable)
    return each_of(f"(SELECT {off} || ARRAY[{block(statement)}] || {on} FROM {_reactions(target)})")


def drop_triggers(new: Name) -> str:
    """Those that an event trigger has given to a table that we have just made."""
    dropping = f"format('DROP TRIGGER %I ON %s', tgname, {regclass(new)})"
    own = f"tgrelid = {regclass(new)} AND NOT tgisinternal AND tgparentid = 0"
    return each_of(f"ARRAY(SELECT {dropping} FROM pg_trigger WHERE {own})")


def is_quiet(target: Name) -> str:
    return f"NOT EXISTS (SELECT FROM {_reactions(target)})"


def expect_quiet(target: Name) -> str:
    """For COPY, which cannot run inside another statement."""
    why = f"an event trigger gave {target} a trigger or a rule that could change its rows. Disable it for the restore"
    return expect_none(_reactions(target), why, Refusal.REFUSED)


def expect_same_generated(source: Node, condition: str, like: Name) -> list[str]:
    """An insert computes generated columns anew, here with the expressions of `like`."""
    if not any(column.generated for column in source.columns):
        return []
    differs = (
        "SELECT coalesce(string_agg(CASE WHEN adbin::text ~ ':varattno -' THEN 'true' ELSE "  # It uses tableoid.
        'format(\'%I::text COLLATE "C" IS DISTINCT FROM (%s)::%s::text COLLATE "C"\', attname, '
        "pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod)) END, ' OR '), 'false') "
        "FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) "
        f"WHERE attrelid = {regclass(like)} AND attgenerated = 's'"
    )
    rows = f"{block(f'SELECT 1 FROM {ident(source.name)} WHERE {condition} AND (')} || ({differs}) || ')'"
    why = (
        f"a generated column of {source.name} would change, since {like} now computes other values. "
        "Update the rows, or put the old expression back"
    )
    return [f"SELECT lifecycle.expect_none({rows}, {literal(why)}, '{Refusal.REFUSED}')"]
