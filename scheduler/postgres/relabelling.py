"""SQL that turns the default partition into a period's partition, without copying its rows."""

from scheduler.planning.names import with_suffix
from scheduler.planning.plan import Plan, Step
from scheduler.planning.snapshot import Relation
from scheduler.policy.names import Name
from scheduler.postgres import blueprint as sibling
from scheduler.postgres import moving
from scheduler.postgres.blueprint import Blueprint, Index
from scheduler.postgres.creating import can_fence
from scheduler.postgres.fence import Fence, take_down
from scheduler.postgres.locks import EXCLUSIVE, Lock, Script, on_neighbours, on_table
from scheduler.postgres.quoting import ident
from scheduler.postgres.ranges import bound_clause


def can_relabel(plan: Plan, blueprint: Blueprint) -> bool:
    """Not where the result would be no true sibling, or subscribers would see a table change its name."""
    table = plan.state.table
    unlike = plan.policy.subpartition or blueprint.extra_indexes or blueprint.published or table.incoming
    return (
        can_fence(plan.state) and not unlike and bool(table.default and table.default.name.schema == table.name.schema)
    )


def rename(old: Name, new: Name, indexes: list[Index]) -> list[str]:
    """The indexes are renamed too, which frees their names for the table that takes the old one's place."""
    statements, used = [f"ALTER TABLE {ident(old)} RENAME TO {ident(new.name)}"], set()
    for number, index in enumerate(indexes):
        name = f"{new.name}_{index.name.removeprefix(old.name).lstrip('_')}"
        if with_suffix(name, "") != name or name in used:
            name = with_suffix(new.name, f"{new.name[-10:]}_i{number}")
        used.add(name)
        statements.append(f"ALTER INDEX {ident(Name(old.schema, index.name))} RENAME TO {ident(name)}")
    return statements


def relabel(plan: Plan, step: Step, blueprint: Blueprint, fence: Fence, indexes: list[Index]) -> Script:
    table, default, name = plan.state.table, fence.relation, step.partition.name
    alter = f"ALTER TABLE {ident(table.name)}"
    leave, arrive = moving.via_staging(table, blueprint, default, fence.strays, default.name)
    options = [f"ALTER TABLE {ident(name)} SET ({blueprint.options})"] * bool(blueprint.options)
    change = [
        fence.expect_standing(),
        *leave,
        f"{alter} DETACH PARTITION {ident(default.name)}",
        *rename(default.name, name, indexes),
        *fence.closed_for(f"{alter} ATTACH PARTITION {ident(name)} {bound_clause(*step.values)}"),
        *take_down(Relation(default.oid, name), [fence.name]),
        *options,
        *sibling.create_like(table, blueprint, default.name, None),
        *sibling.furnish(table, blueprint, [default.name]),
        f"{alter} ATTACH PARTITION {ident(default.name)} DEFAULT",
        *arrive,
        *sibling.secure(blueprint, [default.name, name]),
    ]
    locks = [on_table(table, EXCLUSIVE), Lock(default, EXCLUSIVE), *on_neighbours(table, EXCLUSIVE, None)]
    return Script(locks, change, [fence.expect_few(2 * moving.locked_rows(table))])
