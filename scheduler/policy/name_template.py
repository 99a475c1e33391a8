"""The policy's `name`: how new partitions are named, such as `{table}_{start:%Y%m%d}`."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from string import Formatter

from scheduler.policy.names import LONGEST_NAME, Name

_DIRECTIVE = re.compile(r"%(-?.?)", re.DOTALL)
_DIRECTIVES = ("Y", "y", "m", "d", "H", "M", "S", "G", "V", "j", "q", "s", "-m", "-d", "-H", "-V")
"""All are digits, so that no name depends on a locale."""
_LONGEST_TIME = datetime(2100, 12, 28, 23, 59, tzinfo=UTC)
_EXAMPLE = "Write it like {table}_{start:%Y%m%d}."


def _digits(directive: str, local: datetime) -> str:
    if directive == "q":
        return str((local.month + 2) // 3)
    if directive == "s":
        return str(int(local.timestamp()))
    padded = local.strftime(f"%{directive[-1]}")
    return str(int(padded)) if directive.startswith("-") else padded


def format_time(form: str, local: datetime | int) -> str:
    if isinstance(local, int):
        return str(local).replace("-", "m")
    return _DIRECTIVE.sub(lambda found: _digits(found[1], local), form)


@dataclass(frozen=True)
class NameTemplate:
    text: str
    parts: tuple[tuple[str, str, str], ...]
    """Each has plain text, then a placeholder and its format. Those two may be empty."""

    @classmethod
    def parse(cls, text: str) -> "NameTemplate":
        try:
            parsed = list(Formatter().parse(text))
        except ValueError:
            raise ValueError(f"has a brace that is not matched. {_EXAMPLE}") from None
        for plain, field, form, conversion in parsed:
            if not plain.isprintable() or {*plain} & {*'."%'}:
                raise ValueError(f"is a name alone, with no quotes or schema, and % only inside braces. {_EXAMPLE}")
            if field is not None:
                _check_placeholder(field, form or "", conversion)
        template = cls(text, tuple((plain, field or "", form or "") for plain, field, form, _ in parsed))
        if not template.has("start") and not template.has("end"):
            raise ValueError(f"needs {{start}} or {{end}}, to tell periods apart. {_EXAMPLE}")
        if len({bool(form) for _, field, form in template.parts if field in ("start", "end")}) > 1:
            raise ValueError(f"needs a format for both start and end. {_EXAMPLE}")
        longest = 2**63 if template.is_for_ids else _LONGEST_TIME
        if len(template._filled(Name("s", "t"), longest, longest).encode()) > LONGEST_NAME:
            raise ValueError(f"gives names that are longer than PostgreSQL's limit of {LONGEST_NAME} bytes.")
        return template

    @property
    def is_for_ids(self) -> bool:
        return not any(form for _, _, form in self.parts)

    def has(self, placeholder: str) -> bool:
        return any(field == placeholder for _, field, _ in self.parts)

    def name(self, table: Name, start: datetime | int, end: datetime | int, suffix: str = "") -> str:
        """The times are in the policy's zone. To fit, the table's name and its schema's are cut, never the period."""
        for most in range(LONGEST_NAME, -1, -1):
            name = self._filled(Name(table.schema[:most], table.name[:most]), start, end) + suffix
            if len(name.encode()) <= LONGEST_NAME:
                break
        return name.encode()[-LONGEST_NAME:].decode(errors="ignore")

    def beginning(self, table: Name) -> str:
        """What all its names for this table begin with. That is nothing where they may have to be cut."""
        longest = -(10**40) if self.is_for_ids else _LONGEST_TIME
        if len(self._filled(table, longest, longest).encode()) + len("_9999") > LONGEST_NAME:
            return ""
        first = next(place for place, (_, field, _) in enumerate(self.parts) if field in ("start", "end"))
        return NameTemplate("", self.parts[:first])._filled(table, 0, 0) + self.parts[first][0]

    def _filled(self, table: Name, start: datetime | int, end: datetime | int) -> str:
        words, times = {"": "", "table": table.name, "schema": table.schema}, {"start": start, "end": end}
        return "".join(
            plain + (format_time(form, times[field]) if field in times else words[field])
            for plain, field, form in self.parts
        )

    def __str__(self) -> str:
        return self.text


def _check_placeholder(field: str, form: str, conversion: str | None) -> None:
    if conversion or field not in ("table", "schema", "start", "end"):
        raise ValueError(f"has {{{field[:40]}}}, which is not one of: table, schema, start, end. {_EXAMPLE}")
    directives = _DIRECTIVE.findall(form)
    if field in ("table", "schema") and form:
        raise ValueError(f"gives {{{field}}} a format, which only start and end take.")
    if form and (not directives or not form.isprintable() or {*form} & {*"{}"}):
        raise ValueError(f"needs a format for {{{field}}}. {_EXAMPLE}")
    if unknown := [directive for directive in directives if directive not in _DIRECTIVES]:
        raise ValueError(f"has %{unknown[0]}, which is not one of: {' '.join(f'%{known}' for known in _DIRECTIVES)}.")
