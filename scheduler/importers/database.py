"""A policy for every table in a database that is partitioned by ranges of time or of ids, at any depth."""

from scheduler import text
from scheduler.db.connection import Database
from scheduler.importers import entries, patterns, tenants
from scheduler.importers import stock as stocks
from scheduler.importers.draft import Draft, Entry
from scheduler.importers.stock import Stock
from scheduler.model.tree import Strategy, Table
from scheduler.policy.names import Name, quoted
from scheduler.schemes.layout import BY_INHERITANCE, Unmanageable

_Refusals = dict[Name, str]


def draft(db: Database) -> Draft:
    stock, result = stocks.read(db), Draft(f"the database {db.label}")
    for root in stock.roots:
        refused: _Refusals = {}
        found = tenants.fold(db, stock, root, _entries(stock, root, refused))
        if found and root.partman:
            found[0].notes.append("Left alone while pg_partman maintains it. See: lifecycle init --from pg_partman")
        result.entries += found
        result.left_out += _grouped(refused)
    result.left_out += [f"{name} {BY_INHERITANCE}" for name in stocks.by_inheritance(db)]
    patterns.fold(result, stock.tables)
    return result


def _entries(stock: Stock, table: Table, refused: _Refusals, time_only: bool = False) -> list[Entry]:
    """For the topmost tables of time and of ids. What is below a period is copied from one period to the next."""
    entry, why = None, None
    try:
        entry = entries.for_table(stock, table)
    except Unmanageable as problem:
        why = str(problem)
    if entry and not entry.by_ids:
        return [entry]
    inner: _Refusals = {}
    children = stock.children[table.oid]
    below = [one for child in children for one in _entries(stock, child, inner, time_only or bool(entry))]
    if time_only:
        return below
    if entry and below and table.oid not in stock.sequence_steps:
        refused[table.name] = (
            f"gets no new ranges of {quoted(table.column or '')}, which no sequence fills, so they may be tenants. "
            f'To create them, add a policy with "key: id" and "interval: {entry.values["interval"]}".'
        )
        return below
    if entry and below:
        entry.remarks["retain"] = entries.KEPT_FOR_INNER
    if entry:
        return [entry, *below]
    if why and (table.strategy is Strategy.RANGE or not children):
        refused[table.name] = why
    refused |= inner
    return below


def _grouped(refused: _Refusals) -> list[str]:
    """A thousand tenants with the same trouble take one line."""
    names: dict[str, list[str]] = {}
    for name, why in refused.items():
        names.setdefault(why, []).append(str(name))
    return [f"{some[0]} {why}" if len(some) == 1 else f"Each of {text.some(some)} {why}" for why, some in names.items()]
