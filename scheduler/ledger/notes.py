"""The statements that make the ledger remember what a phase has done, in that phase's own transaction."""

import json
from collections.abc import Sequence

from scheduler.ddl.quoting import block, ident, literal, oids, query, regclass
from scheduler.model.phase import Analyzed, Checked, Forget, Note, Succession, Track
from scheduler.model.remembered import State


def statements_for(table_id: int, notes: Sequence[Note]) -> list[str]:
    statements, table = [], f"WHERE id = {table_id:d}"
    forget = f"DELETE FROM lifecycle.partitions WHERE table_id = {table_id:d}"
    gone = [note.relation for note in notes if isinstance(note, Forget)]
    for schema, name in (relation.name for relation in gone if not relation.oid):
        statements.append(f"{forget} AND schema = {literal(schema)} AND name = {literal(name)} AND state <> 'attached'")
    if tracked := [_described(note) for note in notes if isinstance(note, Track)]:
        partitions = block(json.dumps(tracked, ensure_ascii=False))
        statements.append(query(__package__, "track", id=f"{table_id:d}", partitions=partitions))
    for note in notes:
        if isinstance(note, Forget) and note.processed:
            statements.append(f"SELECT lifecycle.mark_archives({note.relation.oid:d})")
        elif isinstance(note, Track) and note.state in (State.LOADING, State.BUILDING):
            statements.append(_link(f"{regclass(note.name)}::oid"))
        elif isinstance(note, Succession):
            statements += _succession(table_id, note)
        elif isinstance(note, Analyzed):
            statements.append(f"UPDATE lifecycle.tables SET analyzed_at = pg_catalog.now() {table}")
        elif isinstance(note, Checked) and note.is_default:
            statements.append(f"UPDATE lifecycle.tables SET default_unchecked = {literal(not note.checked)} {table}")
        elif isinstance(note, Checked):
            row = f"WHERE table_id = {table_id:d} AND relation = {note.oid:d}::oid"
            statements.append(f"UPDATE lifecycle.partitions SET unchecked = {literal(not note.checked)} {row}")
    # Last, since a successor inherits from the row. A table that is only set aside has been noted anew.
    set_aside = [f"{regclass(n.name)}::oid" for n in notes if isinstance(n, Track) and n.state is State.BUILDING]
    if gone:
        others = "".join(f" AND relation <> {oid}" for oid in set_aside)
        statements.append(f"{forget} AND relation = ANY ({oids(relation.oid for relation in gone)}){others}")
    return statements


def _described(note: Track) -> dict[str, object]:
    return {
        "relation": ident(note.name),
        "schema": note.name.schema,
        "name": note.name.name,
        "bound": note.bound,
        "state": note.state,
        "unchecked": note.unchecked,
        "late": note.late,
        "table_bytes": note.table_bytes,
        "after_create_due": note.after_create_due,
        "before_expire_due": note.before_expire_due,
        "columns": json.dumps(note.columns, ensure_ascii=False) if note.columns else None,
    }


def _link(oid: str) -> str:
    return f"INSERT INTO lifecycle.links VALUES ({oid}, {oid}) ON CONFLICT DO NOTHING"


def _succession(table_id: int, note: Succession) -> list[str]:
    earlier, later = f"{note.earlier:d}::oid", f"{regclass(note.name)}::oid"
    return [
        f"UPDATE lifecycle.tables SET relation = {later} WHERE relation = {earlier}",
        f"UPDATE lifecycle.holds SET relation = {later} WHERE relation = {earlier}",
        f"UPDATE lifecycle.holds SET parts = parts || {later} WHERE {earlier} = ANY (parts) AND released_at IS NULL",
        "UPDATE lifecycle.partitions p SET after_create_due = old.after_create_due, processed = "
        f"lifecycle.tally_for({later}, lifecycle.tally_for({earlier}, lifecycle.processed({earlier})))::text "
        f"FROM lifecycle.partitions old WHERE (p.table_id, p.relation) = ({table_id:d}, {later}) "
        f"AND (old.table_id, old.relation) = ({table_id:d}, {earlier})",
        _link(later),
        "INSERT INTO lifecycle.lineage (table_id, earlier, later, name) "
        f"VALUES ({table_id:d}, {earlier}, {later}, {literal(str(note.name))}) ON CONFLICT DO NOTHING",
    ]
