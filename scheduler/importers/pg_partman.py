"""Policies for pg_partman's sets, each with the SQL that hands it over and the SQL that hands it back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from scheduler import text
from scheduler.db import partman
from scheduler.db.connection import Database
from scheduler.db.partman import Row
from scheduler.ddl.quoting import oids
from scheduler.errors import LifecycleError, Rejected
from scheduler.importers import entries, partman_detached, tenants
from scheduler.importers import stock as stocks
from scheduler.importers.draft import Draft, Entry
from scheduler.importers.partman_settings import Translator, keeps_tables, without_counterpart
from scheduler.importers.stock import Stock
from scheduler.model.encodings import TIME_TYPES
from scheduler.model.ids import LARGEST
from scheduler.model.tree import Strategy, Table
from scheduler.policy.names import quoted
from scheduler.schemes.layout import Unmanageable


@dataclass
class _Set:
    """A table of `part_config`, with all that is below it."""

    top: Table
    below: list[Table]
    """The partitioned tables, the newest last."""
    settings: Mapping[str, Row]

    def row(self, table: Table) -> Row:
        """Empty for a table that pg_partman does not know."""
        return self.settings.get(partman.configured_name(table.name), {})

    def key(self, table: Table) -> str | None:
        if table.column_type not in LARGEST:
            return None
        return "id" if self.row(table)["epoch"] == "none" else f"epoch_{self.row(table)['epoch']}"

    def depth(self, table: Table) -> int:
        return len(table.ancestors) - len(self.top.ancestors)

    @cached_property
    def levels(self) -> dict[int, list[Table]]:
        """By depth, the sub-parents that pg_partman knows."""
        found = defaultdict(list)
        for table in filter(self.row, self.below):
            found[self.depth(table)].append(table)
        return dict(sorted(found.items()))


def draft(db: Database) -> Draft:
    stock = stocks.read(db)
    if not (schema := stock.server.extensions.get("pg_partman")):
        raise LifecycleError(f"{db.label} does not have pg_partman. Run lifecycle init without --from.")
    try:
        settings = partman.settings(db, schema)
    except Rejected as refusal:
        raise LifecycleError(f"{schema}.part_config cannot be read: {refusal}. Connect as a role that may.") from None
    result, translator = Draft(f"pg_partman's settings in {db.label}"), Translator.read(db, stock, settings)
    detached = partman_detached.find(db, stock, settings)
    loose = {name for names in detached.values() for name in names}
    for root in (root for root in stock.roots if root.name not in loose):
        sets = list(_sets(stock, root, settings))
        for one in sets:
            try:
                result.entries += _entries(db, translator, one)
            except Unmanageable as problem:
                result.left_out.append(f"{one.top.name} stays with pg_partman. It {problem}")
        if others := [str(table.name) for table in _without_sets(stock, root, settings)]:
            result.left_out.append(
                f"{text.some(others)} {'are' if others[1:] else 'is'} not in part_config. See: lifecycle init"
            )
    result.left_out += [
        f"{name} is partitioned by triggers, so it stays with pg_partman."
        for name, row in sorted(settings.items())
        if row["partition_type"] in ("partman", "time-custom")
    ]
    result.left_out += [
        f"{table} has {text.plural(len(names), 'table')} that pg_partman seems to have detached. No run or audit knows "
        f"their rows, so drop them or attach them again: {', '.join(map(str, names))}"
        for table, names in detached.items()
    ]
    return result


def _sets(stock: Stock, table: Table, settings: Mapping[str, Row]) -> Iterator[_Set]:
    if partman.configured_name(table.name) in settings:
        yield _Set(table, sorted(stock.below(table), key=lambda below: below.oid), settings)
    else:
        for child in stock.children[table.oid]:
            yield from _sets(stock, child, settings)


def _without_sets(stock: Stock, table: Table, settings: Mapping[str, Row]) -> Iterator[Table]:
    """The topmost tables that have no set in them."""
    if not any(_sets(stock, table, settings)):
        yield table
    elif partman.configured_name(table.name) not in settings:
        for child in stock.children[table.oid]:
            yield from _without_sets(stock, child, settings)


def _entries(db: Database, translator: Translator, one: _Set) -> list[Entry]:
    if one.top.strategy is not Strategy.RANGE:
        raise Unmanageable("is partitioned by list, and only ranges can be managed.")
    if any(one.row(table).get("undo_in_progress") for table in (one.top, *one.below)):
        raise Unmanageable("has an undo in progress.")
    entry = translator.entry_for(one.top, one.key(one.top))
    same_interval = translator.carry(entry, one.row(one.top))
    # A partition is never dropped while another policy is for it, so the set's own retention comes first.
    may_nest = entry.by_ids and not one.row(one.top)["retention"]
    inner, depth = _for_time_below(db, translator, one, entry) if may_nest else (None, 0)
    for level, tables in one.levels.items():
        entry.notes += _about_level(one, tables, has_policy=level == depth)
    if any(keeps_tables(one.row(table)) for tables in one.levels.values() for table in tables):
        entry.values["expire"], entry.remarks["expire"] = "detach", "pg_partman kept expired sub-partitions too"
    new_interval = None if same_interval else entry.values["interval"].removesuffix(" ids")
    entry.notes += [*_about_owners(db, one), *_handover(one, new_interval)]
    return [entry, inner] if inner else [entry]


def _for_time_below(db: Database, translator: Translator, one: _Set, outer: Entry) -> tuple[Entry | None, int]:
    """A second policy on the top table, for its first level of time, and the depth of that."""
    for depth, tables in one.levels.items():
        if (newest := tables[-1]).column_type not in TIME_TYPES and one.key(newest) in (None, "id"):
            continue
        try:
            own = [translator.entry_for(table, one.key(table)) for table in tables]
        except Unmanageable:
            break
        # A sub-parent for the future has a single partition, which shows little.
        stock = translator.stock
        model = max(own, key=lambda entry: len(stock.partitions[stock.tables[entry.table].oid].oids))
        model.notes.clear()
        translator.carry(model, one.row(newest) | {"retention": None})
        shared = Entry(one.top.name, model.values, model.remarks, model.notes)
        shared.summary = f"For the level by {quoted(newest.column or '')} below it."
        if tenants.means_the_same(db, translator.stock, one.top, [outer, shared], [outer, *own]):
            outer.remarks["retain"] = entries.KEPT_FOR_INNER
            return shared, depth
        break
    return None, 0


def _about_level(one: _Set, tables: list[Table], has_policy: bool) -> Iterator[str]:
    level, rows = f"the level by {quoted(tables[-1].column or '')}", [one.row(table) for table in tables]
    above = [one.row(table) for table in (one.top, *one.below) if one.depth(table) == one.depth(tables[0]) - 1]
    written = [*(row["retention"] for row in rows), *(row["sub"]["sub_retention"] for row in above if row.get("sub"))]
    if retentions := sorted(set(filter(None, written))):
        instead = 'set "retain" in the next policy' if has_policy else "its rows go with the partition that they are in"
        yield f"Not carried over: retention = {text.some(retentions)} of {level}; {instead}."
    if has_policy:
        return
    if tables[-1].column == one.top.column:
        new = "A new partition gets all its sub-partitions at once"
    elif one.key(tables[-1]) == "id":
        new = "A new partition gets the same ranges as the newest"
    else:
        new = "A new partition gets the same ranges as the newest two, or none if those differ"
    yield (
        f"Not carried over: premake = {rows[-1]['premake']} of {level}. {new}. An existing one gets no more, and rows "
        "beyond those that it has go to its default partition."
    )
    named = without_counterpart(one.row(one.top), by_ids=True)
    for setting, instead in without_counterpart(rows[-1], by_ids=True).items():
        if setting not in named:
            yield f"Not carried over: {setting} of {level}; {instead}."


def _about_owners(db: Database, one: _Set) -> Iterator[str]:
    parents = oids(table.oid for table in (one.top, *one.below))
    rows = db.rows(
        f"""SELECT DISTINCT pg_get_userbyid((SELECT relowner FROM pg_class WHERE oid = inhrelid))
            FROM pg_inherits WHERE inhparent = ANY ({parents})"""
    )
    if others := sorted(quoted(owner) for (owner,) in rows if owner != one.top.owner):
        owner = quoted(one.top.owner)
        yield f"Some partitions belong to {text.some(others)}. For runs as {owner}, give them to that role."


def _handover(one: _Set, new_interval: str | None) -> Iterator[str]:
    if not one.top.partman:
        yield "automatic_maintenance is off. Stop any job that calls run_maintenance for this table by name."
        return
    yield f"Left alone until pg_partman hands it over: {partman.handover(one.top, one.top.owner)}"
    models, left_off = {}, []
    for table in (one.top, *one.below):
        if not (row := one.row(table)) or not partman.is_on(row):
            left_off += [partman.configured_name(table.name)] if row or one.depth(table) in one.levels else []
    for depth, tables in one.levels.items():
        if active := [row for table in tables if partman.is_on(row := one.row(table))]:
            agreed = len({(row["retention"], keeps_tables(row)) for row in active}) == 1
            models[depth] = active[-1] if agreed else active[-1] | {"retention": None}
    yield (
        "Going back restarts the retention in part_config, whatever retain says by then: change it there first. "
        "pg_partman heeds no hold, so the SQL refuses while one is active."
    )
    statement = partman.way_back(one.top, models, left_off, new_interval)
    yield f"To go back, remove the table's policies and run: {statement}"
