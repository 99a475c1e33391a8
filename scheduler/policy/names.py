"""Table names as SQL reads them, and patterns of names."""

import re
import string
from dataclasses import dataclass
from fnmatch import translate
from functools import cached_property
from typing import NamedTuple

LONGEST_NAME = 63

_PART = r'\s*("(?:[^"\x00]|"")+"|[^\s".,;\x00]+)\s*'
_NAME = re.compile(rf"{_PART}(?:\.{_PART})?")
_PLAIN = re.compile(r"[a-z_][a-z0-9_$]*")
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # PostgreSQL folds ASCII only.


def quoted(part: str) -> str:
    """An identifier as a person would type it. For output; SQL is composed with psycopg."""
    return part if _PLAIN.fullmatch(part) else in_quotes(part)


def in_quotes(part: str) -> str:
    return '"' + part.replace('"', '""') + '"'


class Name(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.name)}"


def _wild(part: str) -> bool:
    return not part.startswith('"') and ("*" in part or "?" in part)


def parse_identifier(part: str) -> str:
    part = part.strip()
    if not re.fullmatch(_PART, part):
        raise ValueError(f'"{part}" is not a name. Put double quotes around one with spaces or dots.')
    name = part[1:-1].replace('""', '"') if part.startswith('"') else part.translate(_FOLD)
    if len(name.encode()) > LONGEST_NAME:
        raise ValueError(f'"{name[:80]}" is longer than PostgreSQL\'s limit of {LONGEST_NAME} bytes.')
    return name


@dataclass(frozen=True)
class Pattern:
    """Names one table, or many when an unquoted part has `*` or `?`."""

    name: Name
    wild: tuple[bool, ...] = (False, False)

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        found = _NAME.fullmatch(text)
        if not found:
            raise ValueError(f'"{text[:200]}" is not a table name. Write events, iot.events or iot."My Events".')
        parts = found.groups() if found[2] else ("public", found[1])
        return cls(Name(*map(parse_identifier, parts)), tuple(map(_wild, parts)))

    @property
    def exact(self) -> bool:
        return not any(self.wild)

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        parts = zip(self.name, self.wild, strict=True)
        return re.compile(translate("\0".join(p if wild else re.sub(r"([*?[])", r"[\1]", p) for p, wild in parts)))

    def matches(self, name: Name) -> bool:
        return name == self.name if self.exact else bool(self._expression.match("\0".join(name)))

    def __str__(self) -> str:
        return ".".join(part if wild else quoted(part) for part, wild in zip(self.name, self.wild, strict=True))


def parse_name(text: str) -> Name:
    pattern = Pattern.parse(text)
    if not pattern.exact:
        raise ValueError(f'"{text}" is a pattern. Name one table.')
    return pattern.name


def parse_function(text: str) -> Name:
    if not _NAME.fullmatch(text) or re.search(r"[()*?]", re.sub(r'"[^"]*"', "", text)):
        raise ValueError(f'"{text[:200]}" is not the name of a function. Write it like iot.roll_up, with no brackets.')
    return parse_name(text)
