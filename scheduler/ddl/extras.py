"""SQL that gives a new table what its siblings, or the template, have of their own."""

import json
from collections.abc import Iterator, Sequence
from hashlib import sha256

from scheduler.ddl import citus
from scheduler.ddl.locks import implied
from scheduler.ddl.quoting import ident
from scheduler.model.definitions import OWN_NAME, Blueprint, Extra, ExtraKind, Index
from scheduler.model.phase import Lock, Mode
from scheduler.model.tree import Table
from scheduler.policy.names import Name
from scheduler.schemes.likeness import Member
from scheduler.schemes.naming import variant, with_suffix

_SWITCH = {"D": "DISABLE", "A": "ENABLE ALWAYS", "R": "ENABLE REPLICA"}


def _label(table: Table, name: Name, definition: str) -> str:
    """PostgreSQL finds a free name by itself. Before 11.2, Citus must be given one."""
    if citus.abilities(table).naming_by_itself:
        return ""
    return f"{ident(variant(name, '_' + sha256(f'{name} {definition}'.encode()).hexdigest()[:8]).name)} "


def _add_key(table: Table, name: Name, definition: str) -> str:
    label = _label(table, name, definition)
    return f"ALTER TABLE {ident(name)} ADD {label and 'CONSTRAINT '}{label}{definition}"


def _create_index(table: Table, name: Name, definition: str) -> str:
    body = definition.removeprefix("UNIQUE ")
    return f"CREATE {definition.removesuffix(body)}INDEX {_label(table, name, definition)}ON {ident(name)} {body}"


def _definition(index: Index) -> str:
    return index.constraint or f"{'UNIQUE ' if index.unique else ''}{index.body}"


def add_index(table: Table, index: Index, name: Name) -> str:
    return (_add_key if index.constraint else _create_index)(table, name, _definition(index))


def _own_name(member: Member, extra: Extra) -> str:
    return ident(with_suffix(extra.name.replace(OWN_NAME, member.name.name), ""))


def _of_kind(member: Member, kind: ExtraKind) -> list[Extra]:
    return [extra for extra in member.extras if extra.kind is kind]


def before_rows(table: Table, blueprint: Blueprint, member: Member) -> Iterator[str]:
    """Options, indexes, keys and triggers. The template wins where it differs from the siblings."""
    name, alter = member.name, f"ALTER TABLE {ident(member.name)}"
    for options in (", ".join(extra.definition for extra in _of_kind(member, ExtraKind.OPTION)), blueprint.options):
        if options:
            yield f"{alter} SET ({options})"
    yield from (f"{alter} ALTER {extra.definition} SET NOT NULL" for extra in _of_kind(member, ExtraKind.NOT_NULL))
    yield from (add_index(table, index, name) for index in blueprint.extra_indexes)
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
        yield f"{opening} {_own_name(member, extra)} {events} ON {ident(member.name)} {rest}"
        if mode in _SWITCH:
            yield f"ALTER TABLE {ident(member.name)} {_SWITCH[mode]} TRIGGER {_own_name(member, extra)}"


def constraints(table: Table, members: Sequence[Member], kind: ExtraKind, has_rows: bool = False) -> list[str]:
    """Checks or foreign keys. Rows from the default partition were never bound by them, so those are not checked."""
    statements = []
    for member in members:
        for extra in _of_kind(member, kind):
            definition = extra.definition + (" NOT VALID" if has_rows else "")
            if OWN_NAME in extra.name:  # Cut to fit, two such names could be the same.
                statements.append(_add_key(table, member.name, definition))
            else:
                statements.append(f"ALTER TABLE {ident(member.name)} ADD CONSTRAINT {ident(extra.name)} {definition}")
    return statements


def locks(members: Sequence[Member]) -> list[Lock]:
    """What adding their foreign keys takes."""
    targets = dict.fromkeys(extra.target for member in members for extra in member.extras if extra.target)
    return [implied(target, Mode.SHARE_ROW) for target in targets]
