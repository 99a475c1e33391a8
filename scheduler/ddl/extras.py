"""SQL that gives a new table what its siblings, or the template, have of their own."""

import json
from collections.abc import Iterator, Sequence
from hashlib import sha256

from scheduler.ddl import citus
from scheduler.ddl.locks import implied
from scheduler.ddl.quoting import block, do, ident, literal, only_if, regclass
from scheduler.model.definitions import OWN_NAME, Blueprint, Extra, ExtraKind, Index
from scheduler.model.phase import Lock, Mode
from scheduler.model.tree import Identity, Table
from scheduler.policy.names import LONGEST_NAME, Name
from scheduler.schemes.likeness import Member
from scheduler.schemes.naming import variant

_SWITCH = {"D": "DISABLE", "A": "ENABLE ALWAYS", "R": "ENABLE REPLICA"}


def _label(table: Table, name: Name, definition: str) -> str:
    """PostgreSQL finds a free name by itself. Before 11.2, Citus must be given one."""
    if citus.abilities(table).naming_by_itself:
        return ""
    return f"{ident(variant(name, '_' + sha256(f'{name} {definition}'.encode()).hexdigest()[:8]).name)} "


def _unless_there(rows: str, statement: str) -> str:
    """The siblings may have it from an event trigger, which has then given it to the new table too."""
    return only_if(f"NOT EXISTS (SELECT FROM pg_catalog.{rows})", statement)


def _add_key(table: Table, name: Name, definition: str) -> str:
    label = _label(table, name, definition)
    same = f"pg_catalog.pg_get_constraintdef(oid) = {literal(definition)}"
    return _unless_there(
        f"pg_constraint WHERE conrelid = {regclass(name)} AND {same}",
        f"ALTER TABLE {ident(name)} ADD {label and 'CONSTRAINT '}{label}{definition}",
    )


def _create_index(table: Table, name: Name, definition: str) -> str:
    body = definition.removeprefix("UNIQUE ")
    same = (
        f"indimmediate AND indisunique = {literal(body != definition)} AND "
        f"pg_catalog.right(pg_catalog.pg_get_indexdef(indexrelid), {len(body):d}) = {literal(body)}"
    )
    return _unless_there(
        f"pg_index WHERE indrelid = {regclass(name)} AND {same}",
        f"CREATE {definition.removesuffix(body)}INDEX {_label(table, name, definition)}ON {ident(name)} {body}",
    )


def _definition(index: Index) -> str:
    return index.constraint or f"{'UNIQUE ' if index.unique else ''}{index.body}"


def add_index(table: Table, index: Index, name: Name) -> str:
    return (_add_key if index.constraint else _create_index)(table, name, _definition(index))


def _own_name(member: Member, extra: Extra) -> str:
    """The table's name is what is cut to fit. The rest tells triggers apart, and sets their order."""
    pieces = extra.name.split(OWN_NAME)
    room = (LONGEST_NAME - len("".join(pieces).encode())) // max(len(pieces) - 1, 1)
    return member.name.name.encode()[:room].decode(errors="ignore").join(pieces)


def _of_kind(member: Member, kind: ExtraKind) -> list[Extra]:
    return [extra for extra in member.extras if extra.kind is kind]


def before_rows(table: Table, blueprint: Blueprint, member: Member) -> Iterator[str]:
    """Options, checks, indexes and keys. The template is for leaves, and wins where it differs from the siblings."""
    name, alter = member.name, f"ALTER TABLE {ident(member.name)}"
    for options in (", ".join(extra.definition for extra in _of_kind(member, ExtraKind.OPTION)), blueprint.options):
        if options and not member.key:
            yield f"{alter} SET ({options})"
    yield from (f"{alter} ALTER {extra.definition} SET NOT NULL" for extra in _of_kind(member, ExtraKind.NOT_NULL))
    yield from (_add_constraint(table, member, extra) for extra in _of_kind(member, ExtraKind.CHECK))
    yield from (add_index(table, index, name) for index in blueprint.extra_indexes if not member.key)
    given = {_definition(index) for index in blueprint.extra_indexes}
    has_primary = any(index.primary for index in blueprint.extra_indexes)
    for extra in (extra for extra in member.extras if extra.definition not in given):
        if extra.kind is ExtraKind.INDEX:
            yield _create_index(table, name, extra.definition)
        elif extra.kind is ExtraKind.KEY and not (has_primary and extra.definition.startswith("PRIMARY KEY")):
            yield _add_key(table, name, extra.definition)


def triggers(member: Member) -> Iterator[str]:
    for extra in _of_kind(member, ExtraKind.TRIGGER):
        opening, events, rest, mode = json.loads(extra.definition)
        name = _own_name(member, extra)
        yield _unless_there(
            f"pg_trigger WHERE tgrelid = {regclass(member.name)} AND tgname = {literal(name)}",
            f"{opening} {ident(name)} {events} ON {ident(member.name)} {rest}",
        )
        if mode in _SWITCH:
            yield f"ALTER TABLE {ident(member.name)} {_SWITCH[mode]} TRIGGER {ident(name)}"


def _add_constraint(table: Table, member: Member, extra: Extra, ending: str = "") -> str:
    if OWN_NAME in extra.name:  # Cut to fit, two such names could be the same.
        return _add_key(table, member.name, extra.definition + ending)
    taken = f"pg_constraint WHERE conrelid = {regclass(member.name)} AND conname = {literal(extra.name)}"
    named = f"ALTER TABLE {ident(member.name)} ADD CONSTRAINT {ident(extra.name)} {extra.definition}{ending}"
    if extra.kind is not ExtraKind.FOREIGN_KEY:
        return _unless_there(taken, named)
    # A key of the table itself may have come to have the same name.
    unnamed = _add_key(table, member.name, extra.definition + ending)
    return do(
        f"IF EXISTS (SELECT FROM pg_catalog.{taken} AND conparentid <> 0) THEN EXECUTE {block(unnamed)}; "
        f"ELSE EXECUTE {block(_unless_there(taken, named))}; END IF"
    )


def foreign_keys(table: Table, members: Sequence[Member], has_rows: bool = False) -> list[str]:
    """Rows from the default partition were never bound by them, so those are not checked."""
    return [
        _add_constraint(table, member, extra, " NOT VALID" if has_rows else "")
        for member in members
        for extra in _of_kind(member, ExtraKind.FOREIGN_KEY)
    ]


def identities(blueprint: Blueprint, members: Sequence[Member]) -> Iterator[str]:
    """The siblings' replica identity, where the table gives none. Without its index it is FULL, so updates work."""
    if blueprint.identity_index or blueprint.identity in (Identity.FULL, Identity.NOTHING):
        return
    for member in members:
        alter = f"ALTER TABLE {ident(member.name)} REPLICA IDENTITY "
        if member.identity is Identity.INDEX:
            columns = ", ".join(map(literal, member.identity_columns)) or "NULL"
            index = (
                "SELECT 'USING INDEX ' || quote_ident(relname) FROM pg_index JOIN pg_class x ON x.oid = indexrelid "
                f"WHERE indrelid = {regclass(member.name)} AND indisunique AND indimmediate AND indpred IS NULL "
                f"AND indnkeyatts = {len(member.identity_columns)} AND indnkeyatts = (SELECT count(*) "
                "FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1]) AND "
                f"attnotnull AND attname::text IN ({columns})) LIMIT 1"
            )
            yield do(f"EXECUTE {literal(alter)} || coalesce(({index}), 'FULL')")
        elif member.identity is not Identity.DEFAULT:
            yield alter + member.identity.name


def locks(members: Sequence[Member]) -> list[Lock]:
    """What adding their foreign keys takes."""
    targets = dict.fromkeys(extra.target for member in members for extra in member.extras if extra.target)
    return [implied(target, Mode.SHARE_ROW) for target in targets]
