"""SQL that a person runs before and after a conversion, for what cannot be carried over within `max_pause`."""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

from scheduler.ddl.conversion import list_ends
from scheduler.ddl.quoting import ident, literal
from scheduler.model.tree import ForeignKey, Table
from scheduler.policy.names import quoted
from scheduler.schemes.naming import with_suffix

_SEES_MOVES = 150000
"""Before this version, a foreign key takes a row that moves to another partition for deleted."""
_REJECTING = ("NO ACTION", "RESTRICT")


class Script(NamedTuple):
    before: list[str]
    after: list[str]
    notes: list[str]
    """What running it means for the application."""


class Referrer(NamedTuple):
    key: ForeignKey
    partitioned: bool
    validated: bool
    enforced: bool
    comment: str | None
    taken: list[str]
    """The names of its table's columns and constraints."""
    on_delete: str
    on_update: str
    writable_column: str
    published: bool
    unfillable: list[str]
    """Why an UPDATE of all its rows would fail or do harm, each with its remedy."""

    def gains_time(self, table: Table) -> bool:
        return table.column not in self.key.target_columns

    def is_validated_at_once(self, table: Table) -> bool:
        """Before PostgreSQL 18, a partitioned table's key cannot be NOT VALID."""
        return self.partitioned or self.key.referrer.oid == table.oid

    @property
    def label(self) -> str:
        return f"the foreign key {quoted(self.key.name)} of {self.key.referrer.name}"


def obstacles(table: Table, referrer: Referrer, version: int) -> Iterator[str]:
    """Why the script would fail or do harm for this key, as far as the catalog shows. Each has its remedy."""
    label, time, gains_time = referrer.label, quoted(table.column or ""), referrer.gains_time(table)
    if version < _SEES_MOVES and referrer.on_delete not in _REJECTING:
        yield (
            f"{label} is ON DELETE {referrer.on_delete}, which PostgreSQL 14 also does when an UPDATE moves a row to "
            "another partition. Upgrade to 15, or make it ON DELETE NO ACTION"
        )
    if referrer.enforced and not referrer.validated and (gains_time or referrer.is_validated_at_once(table)):
        yield f"{label} is NOT VALID, and could not come back over rows that break it. Validate or drop it"
    if not gains_time:
        return
    if referrer.on_update in ("SET NULL", "SET DEFAULT"):
        yield (
            f"{label} is ON UPDATE {referrer.on_update}, so a change of {time} would erase references. "
            "Make it ON UPDATE NO ACTION or CASCADE"
        )
    if referrer.on_delete == "SET DEFAULT":
        yield f"{label} is ON DELETE SET DEFAULT, and no default gives {time}. Make it ON DELETE NO ACTION"
    yield from (cannot_fill(referrer, why) for why in referrer.unfillable)


def cannot_fill(referrer: Referrer, why: str) -> str:
    return f"{referrer.key.referrer.name} needs a new column filled with the time, but {why}"


def try_fill(referrer: Referrer) -> str:
    """Changes nothing, but is rejected where the fill would be: for privileges, row security or a publication."""
    column = ident(referrer.writable_column)
    return f"EXPLAIN UPDATE {ident(referrer.key.referrer.name)} SET {column} = {column}"


def referred_without_time(table: Table, key: ForeignKey) -> str:
    return (
        f"SELECT FROM {ident(key.referrer.name)} referring JOIN {ident(table.name)} target ON {_matching(key)} "
        f"WHERE target.{ident(table.column or '')} IS NULL LIMIT 1"
    )


def script(table: Table, referrers: Sequence[Referrer], views: Script, version: int) -> Script:
    before, after, notes = [*views.before], list[str](), [*views.notes]
    taken = {name for referrer in referrers for name in referrer.taken}
    validations = list[str]()
    for referrer in referrers:
        key = referrer.key
        before.append(f"ALTER TABLE {ident(key.referrer.name)} DROP CONSTRAINT {ident(key.name)}")
        definition = key.definition.removesuffix(" NOT VALID")
        unvalidated = [] if referrer.is_validated_at_once(table) else [key.name]
        if referrer.gains_time(table):
            column = ident(_free_name(key.columns[-1], f"_{table.column}", taken))
            unvalidated.append(check := _free_name(key.name, "_has_time", taken))
            after += _add_column(table, referrer, column, ident(check))
            definition = _with_time(table, key, column, definition)
            notes += _about_column(table, referrer, column)
        after += _add_key(table, referrer, definition)
        if referrer.validated:
            validations += [
                f"ALTER TABLE {ident(key.referrer.name)} VALIDATE CONSTRAINT {ident(n)}" for n in unvalidated
            ]
    if referrers:
        notes += [
            "In between, the foreign keys neither check nor cascade. If a row breaks one meanwhile, correct it and "
            "go on from the statement that failed. Afterwards, a partition does not expire while a row refers to it.",
            "If you want to split the first partition, do so before the second part: split refuses a table that a "
            "foreign key refers to.",
        ]
        if version < _SEES_MOVES:
            notes.append("On PostgreSQL 14, an UPDATE that moves a referred row to another partition will fail.")
    # Validation comes last, so that every key is back even if it fails.
    return Script(before, [*after, *views.after, *validations], notes)


def _about_column(table: Table, referrer: Referrer, column: str) -> Iterator[str]:
    key, time = referrer.key, ident(table.column or "")
    yield (
        f"{key.referrer.name} gains the column {column}. From then on, whoever writes a row that refers to "
        f"{table.name} must set it to that row's {time}."
    )
    if referrer.enforced and referrer.on_update in _REJECTING:
        # Adding CASCADE unasked would let through the changes of an id that the key rejects today.
        remedy = "" if table.distribution else " ON UPDATE CASCADE would allow that, and a change of its key too."
        yield f"An UPDATE that changes {time} of a row that {key.referrer.name} refers to will fail.{remedy}"
    if referrer.published:
        yield f"{key.referrer.name} is published. Add {column} on its subscribers first, or they stop."
    yield (
        "To give up after the first part, add this key as it was instead: "
        f"ALTER TABLE {ident(key.referrer.name)} ADD CONSTRAINT {ident(key.name)} {key.definition};"
    )


def _matching(key: ForeignKey) -> str:
    pairs = zip(key.columns, key.target_columns, strict=True)
    return " AND ".join(f"referring.{ident(own)} = target.{ident(other)}" for own, other in pairs)


def _free_name(stem: str, suffix: str, taken: set[str]) -> str:
    suffix = suffix.encode()[:40].decode(errors="ignore")
    names = (with_suffix(stem, f"{suffix}{number}") for number in chain([""], count(2)))
    taken.add(name := next(name for name in names if name not in taken))
    return name


def _add_column(table: Table, referrer: Referrer, column: str, check: str) -> list[str]:
    """A foreign key passes any row with a NULL in it, so a CHECK demands the time wherever the old key applied."""
    key, alter = referrer.key, f"ALTER TABLE {ident(referrer.key.referrer.name)}"
    fill = (
        f"UPDATE {ident(key.referrer.name)} referring SET {column} = target.{ident(table.column or '')} "
        f"FROM {ident(table.name)} target WHERE {_matching(key)} AND referring.{column} IS NULL"
    )
    statements = [f"{alter} ADD COLUMN {column} {table.declared_type}", fill]
    if referrer.enforced:
        unchecked = " OR ".join(f"{ident(own)} IS NULL" for own in key.columns)
        # The second fill is for the rows that were written during the first.
        statements += [f"{alter} ADD CONSTRAINT {check} CHECK ({column} IS NOT NULL OR {unchecked}) NOT VALID", fill]
    return statements


def _with_time(table: Table, key: ForeignKey, column: str, definition: str) -> str:
    own, target = (", ".join(map(ident, names)) for names in (key.columns, key.target_columns))
    rest = definition[list_ends(definition)[1] + 1 :]
    return f"FOREIGN KEY ({own}, {column}) REFERENCES {ident(table.name)} ({target}, {ident(table.column or '')}){rest}"


def _add_key(table: Table, referrer: Referrer, definition: str) -> list[str]:
    """Validating apart blocks no writer."""
    key, name = referrer.key, ident(referrer.key.name)
    alter = f"ALTER TABLE {ident(key.referrer.name)}"
    at_once = not referrer.enforced or referrer.is_validated_at_once(table)
    statements = [f"{alter} ADD CONSTRAINT {name} {definition}{'' if at_once else ' NOT VALID'}"]
    if referrer.comment:
        statements.append(f"COMMENT ON CONSTRAINT {name} ON {ident(key.referrer.name)} IS {literal(referrer.comment)}")
    return statements
