"""SQL that builds a table as a true sibling of the others, before it is attached."""

from collections.abc import Sequence

from scheduler.ddl import citus, extras
from scheduler.ddl.quoting import block, do, ident, literal, only_if, regclass
from scheduler.ddl.ranges import between, bound_clause, key_column
from scheduler.model.definitions import Blueprint
from scheduler.model.phase import Track
from scheduler.model.remembered import State
from scheduler.model.tree import Identity, Partition, Table
from scheduler.policy.names import Name, quoted
from scheduler.schemes.likeness import MOST_PARTS, Member
from scheduler.situation import Situation

# Identity is left out because ATTACH refuses it from PostgreSQL 17 on. The parent supplies those values.
LIKE = "INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION"
PROOF = "lifecycle_bounds"
"""A CHECK that says what the bound says. With it in place, ATTACH need not scan the table under its locks."""


def noted(situation: Situation, new: Partition) -> Track:
    """For the transaction that attaches a partition which it has made."""
    due = bool(situation.policy.after_create)
    return Track(new.name, new.bound, State.ATTACHED, late=situation.is_late(new), after_create_due=due)


def in_tablespace(blueprint: Blueprint) -> str:
    return f" TABLESPACE {ident(blueprint.tablespace)}" if blueprint.tablespace else ""


def build(table: Table, blueprint: Blueprint, members: Sequence[Member], indexed: bool = True) -> list[str]:
    """The first member, and those below it. Without `indexed`, its indexes are left until it has its rows."""
    name, statements = members[0].name, []
    method = f" USING {ident(blueprint.access_method)}" if blueprint.access_method else ""
    for member in members:
        storage = f" PARTITION BY {member.key}" if member.key else method
        if member.parent:
            bound = member.bound if isinstance(member.bound, str) else bound_clause(*member.bound)
            statements.append(f"CREATE TABLE {ident(member.name)} PARTITION OF {ident(member.parent)} {bound}{storage}")
        else:
            like = f"LIKE {ident(table.name)} {LIKE}{' INCLUDING INDEXES' if indexed else ''}"
            statements.append(f"CREATE TABLE {ident(name)} ({like}){storage}{in_tablespace(blueprint)}")
    return [*statements, *furnish(table, blueprint, members), *distribute(table, blueprint, name)]


def distribute(table: Table, blueprint: Blueprint, name: Name) -> list[str]:
    """Each worker applies its own default privileges, which are most likely the coordinator's."""
    statements = citus.distribute(table, name)
    return statements and [*statements, *revokes(table, blueprint, name)]


def revokes(table: Table, blueprint: Blueprint, name: Name) -> list[str]:
    """The blueprint knows the default privileges of the table's own schema. Another's are read at that moment."""
    if name.schema == table.name.schema:
        return [revoke % ident(name) for revoke in blueprint.revokes]
    beyond = (
        "SELECT DISTINCT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
        "FROM pg_class c, pg_default_acl, aclexplode(defaclacl) "
        f"WHERE c.oid = {regclass(name)} AND defaclnamespace IN (0, relnamespace) AND defaclobjtype = 'r' "
        "AND defaclrole = quote_ident(current_user)::regrole AND grantee <> relowner AND NOT has_table_privilege("
        f"grantee, {regclass(table.name)}, "
        "privilege_type || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END)"
    )
    revoke = f"EXECUTE 'REVOKE ' || what || {literal(f' ON {ident(name)} FROM ')} || who"
    return [do(f"FOR what, who IN {beyond} LOOP {revoke}; END LOOP", "what text; who text")]


def pass_identity_down(members: Sequence[Member]) -> list[str]:
    return [f"SELECT lifecycle.pass_identity_down({regclass(members[0].name)})"] if len(members) > 1 else []


def hand_over(table: Table, blueprint: Blueprint, names: Sequence[Name]) -> list[str]:
    """The table's owner, and no privilege that the table does not grant."""
    statements = [revoke for name in names for revoke in revokes(table, blueprint, name)]
    if blueprint.other_owner:
        statements += [f"ALTER TABLE {ident(name)} OWNER TO {ident(table.owner)}" for name in names]
    return statements


def furnish(table: Table, blueprint: Blueprint, members: Sequence[Member]) -> list[str]:
    """Owner, privileges, and the options, checks and indexes that the template and the siblings add."""
    statements = hand_over(table, blueprint, [member.name for member in members])
    return statements + [one for member in members for one in extras.before_rows(table, blueprint, member)]


def triggers(table: Table, members: Sequence[Member]) -> list[str]:
    found = [one for member in members for one in extras.triggers(member)]
    return found and [*citus.allow_triggers(table), *found]


def close_to_direct_readers(blueprint: Blueprint, names: Sequence[Name]) -> list[str]:
    """With row security on and no policy of its own, a partition shows nothing to those who query it directly."""
    return [f"ALTER TABLE {ident(name)} ENABLE ROW LEVEL SECURITY" for name in names if blueprint.row_security]


def row_security(blueprint: Blueprint, names: Sequence[Name]) -> list[str]:
    """Forcing it stops the owner too, so this is for a table that has its rows."""
    forced = [f"ALTER TABLE {ident(name)} FORCE ROW LEVEL SECURITY" for name in names if blueprint.forced_row_security]
    return [*close_to_direct_readers(blueprint, names), *forced]


def close_like(original: Name, copy: Name) -> str:
    """A copy that has the original's grants needs its row security too."""
    secured = f"(SELECT relrowsecurity FROM pg_class WHERE oid = {regclass(original)})"
    return only_if(secured, f"ALTER TABLE {ident(copy)} ENABLE ROW LEVEL SECURITY")


def secure(blueprint: Blueprint, names: Sequence[Name]) -> list[str]:
    """Row security and replica identity, once the table has its rows and is attached."""
    statements = row_security(blueprint, names)
    for name in names:
        if blueprint.identity in (Identity.FULL, Identity.NOTHING):
            statements.append(f"ALTER TABLE {ident(name)} REPLICA IDENTITY {blueprint.identity.name}")
        elif blueprint.identity is Identity.INDEX and blueprint.identity_index:
            parent_index = f"{literal(blueprint.identity_index)}::regclass"
            statements.append(f"SELECT lifecycle.identify_by({regclass(name)}, {parent_index})")
        elif blueprint.identity is Identity.INDEX:  # The index is a sibling's own, which this table may lack.
            statements.append(f"ALTER TABLE {ident(name)} REPLICA IDENTITY FULL")
    return statements


def add_proof(table: Table, name: Name, values: tuple[str, str], validated: bool = True, label: str = "") -> str:
    """The function adds the bounds of the table's ancestors, which ATTACH checks too. `label` ends its name."""
    subject, inside = f"{regclass(name)}, '{PROOF}{label}'", block(between(key_column(table), *values))
    return f"SELECT lifecycle.add_proof({subject}, {regclass(table.name)}, {inside}, {literal(validated)})"


def keep_empty(name: Name) -> str:
    """In the proof's place, while the table may yet be tidied away. Some applications write to partitions by name."""
    return f"ALTER TABLE {ident(name)} ADD CONSTRAINT {PROOF} CHECK (false)"


def drop_proof(name: Name) -> str:
    return f"ALTER TABLE {ident(name)} DROP CONSTRAINT IF EXISTS {PROOF}"


def obstacle(situation: Situation, partitions: Sequence[Partition] = ()) -> str | None:
    """Why no partition can be built as the policy asks."""
    split = situation.policy.subpartition
    if any(len(situation.likeness.members(new, set())) > MOST_PARTS + 1 for new in partitions[:2]):
        return f"like the newest, each would have over {MOST_PARTS:,} partitions of its own. Narrow the interval."
    if situation.observed.blueprint_problem or not split:
        return situation.observed.blueprint_problem
    column = quoted(split.hash)
    if not citus.abilities(situation.table).subpartitions:
        return "Citus allows no second level of partitioning. Remove subpartition from the policy."
    if split.hash not in situation.observed.node.stored_columns:
        return f"subpartition names {column}, which is not an ordinary column of the table."
    if any(split.hash not in key for key in situation.blueprint.unique_keys):
        return f"every unique index must include {column}, the column of subpartition. Add it, or choose another."
    return None
