"""YAML read as text, lists and mappings, with the line of every key.

Scalars stay text, because YAML 1.1 reads `22:00` as 1320, `030` as 24 and `no` as false.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from scheduler.errors import UsageError

MOST_BYTES = 4 * 1024 * 1024
MOST_DEPTH = 20
MOST_VALUES = 500_000
_TOO_DEEP = f"the file is nested more than {MOST_DEPTH} levels deep."


@dataclass(frozen=True, order=True)
class Problem:
    line: int
    message: str


class Mapping(dict[str, Any]):
    def __init__(self, line: int) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str, int] = {}

    def line_of(self, key: object) -> int:
        return self.lines.get(str(key), self.line)

    def inherit(self, other: "Mapping") -> None:
        for key, value in other.items():
            if key not in self:
                self[key], self.lines[key] = value, other.lines[key]


class _Refused(Exception):
    pass


@dataclass
class _Reader:
    parser: Any
    problems: list[Problem] = field(default_factory=list)
    anchors: dict[str, tuple[Any, int]] = field(default_factory=dict)
    values: int = 0
    line: int = 1

    def document(self) -> Any:
        documents = []
        while not self.parser.check_event(yaml.StreamEndEvent):
            if isinstance(self.parser.get_event(), yaml.DocumentStartEvent):
                documents.append(self.value(0))
            if len([found for found in documents if found is not None]) > 1:
                raise _Refused("the file has more than one YAML document. Keep one.")
        return next((found for found in documents if found is not None), None)

    def count(self, values: int) -> None:
        self.values += values
        if self.values > MOST_VALUES:
            raise _Refused(f"the file has over {MOST_VALUES:,} values, with its aliases expanded.")

    def value(self, depth: int) -> Any:
        event = self.parser.get_event()
        self.line, before = event.start_mark.line + 1, self.values
        if depth > MOST_DEPTH:
            raise _Refused(_TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _Refused(f"*{event.anchor} names no anchor. Put quotes around a value that starts with *.")
            found, weight = self.anchors[event.anchor]
            self.count(weight)
            return found
        self.count(1)
        if isinstance(event, yaml.ScalarEvent):
            found = None if not event.style and event.value.lower() in ("", "~", "null") else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            found = []
            while not self.parser.check_event(yaml.SequenceEndEvent):
                found.append(self.value(depth + 1))
            self.parser.get_event()
        else:
            found = self.mapping(depth)
        if event.anchor:
            self.anchors[event.anchor] = found, self.values - before
        return found

    def mapping(self, depth: int) -> Mapping:
        found = Mapping(self.line)
        merged: list[Any] = []
        while not self.parser.check_event(yaml.MappingEndEvent):
            key = self.value(depth + 1)
            line, value = self.line, self.value(depth + 1)
            if not isinstance(key, str):
                self.problems.append(Problem(line, "a key must be plain text."))
            elif key == "<<":
                merged += value if isinstance(value, list) else [value]
            elif key in found:
                message = f"{key}: is set twice, first on line {found.lines[key]}. Keep one."
                self.problems.append(Problem(line, message))
            else:
                found[key], found.lines[key] = value, line
        self.parser.get_event()
        for other in merged:
            if not isinstance(other, Mapping):
                raise _Refused("<< must merge a mapping, as in <<: *defaults.")
            found.inherit(other)
        return found


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as problem:
        missing = isinstance(problem, FileNotFoundError)
        hint = " Name a policy file with -c, or write one: lifecycle init > policies.yaml" * missing
        raise UsageError(f"{path}: {problem.strerror}.{hint}") from None
    if len(content) > MOST_BYTES:
        raise UsageError(f"{path}: the file is larger than {MOST_BYTES >> 20} MB.")
    return content


def refuse(path: Path, problems: list[Problem]) -> UsageError:
    return UsageError("\n".join(f"{path}:{p.line}: {p.message}" for p in sorted(set(problems))))


def parse_document(content: bytes, path: Path) -> tuple[Any, list[Problem]]:
    """The document, and the problems that did not stop it being read."""
    reader = _Reader(yaml.CSafeLoader(content))
    try:
        return reader.document(), reader.problems
    except _Refused as refusal:
        problem = Problem(reader.line, str(refusal))
    except yaml.MarkedYAMLError as error:
        # Not str(error), which may quote a line that holds a password.
        line = error.problem_mark.line + 1 if error.problem_mark else reader.line
        hint = (
            "Use plain spaces, not tabs or non-breaking ones. Remove any ``` line. Put quotes around a value with "
            "*, @, {, \" or ': ' in it."
        )
        too_deep = "nesting depth" in str(error.problem)
        problem = Problem(line, _TOO_DEEP if too_deep else f"not valid YAML: {error.problem}. {hint}")
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        problem = Problem(line, f"not readable as text: {error.reason}. Save the file as UTF-8.")
    raise refuse(path, [*reader.problems, problem])
