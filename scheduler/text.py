"""How values are worded for people, and what must never be shown."""

import re
import shlex
from datetime import UTC, datetime, timedelta, tzinfo

_SECRETS = re.compile(
    r"""(?<=://)(?P<user>[^\s:/@]*:)\S+(?=@)
      | (?<=[?&])(?P<parameter>(?:ssl)?password=)[^\s&]+
      | (?P<key>\b(?:ssl|pg)?password\s*=\s*)(?:'(?:[^'\\]|\\.)*'|\S+)""",
    re.VERBOSE | re.IGNORECASE,
)
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def scrub(text: str) -> str:
    """Hides passwords in URLs, libpq keyword strings and PGPASSWORD."""
    if "@" not in text and "=" not in text:
        return text
    return _SECRETS.sub(lambda found: (found["user"] or found["parameter"] or found["key"]) + "***", text)


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot move the cursor or forge a line."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some(names: list[str], most: int = 6) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"... {names[-1]}"]
    return ", ".join(names)


def id_range(lower: int | None, upper: int | None) -> str:
    return f"ids {'MINVALUE' if lower is None else lower} to {'MAXVALUE' if upper is None else upper}"


def sentence(words: str) -> str:
    """With a full stop, unless it ends in something that is to be pasted."""
    return words if words.endswith((".", ";")) or "lifecycle " in words.rpartition(": ")[2] else f"{words}."


def command(*arguments: object) -> str:
    """One that a person can paste into a shell."""
    return shlex.join(["lifecycle", *map(str, arguments)])


def size(count: float) -> str:
    unit = "B"
    for larger in ("kB", "MB", "GB", "TB"):
        if count < 1000:
            break
        count, unit = count / 1024, larger
    return f"{count:.1f} {unit}" if count < 10 and unit != "B" else f"{count:.0f} {unit}"


def amount(count: int | None, rows: int | None, estimated: object) -> str:
    if count is None or rows is None:
        return ""
    return f"{size(count)}, {'~' if estimated else ''}{plural(rows, 'row')}"


def seconds(count: float) -> str:
    return span(timedelta(seconds=count))


def span(length: timedelta) -> str:
    total = length.total_seconds()
    if total < 1:
        return f"{total * 1000:.0f} ms"
    if total < 120:
        return f"{total:.0f} s"
    if total < 3600:
        return f"{total // 60:.0f} min"
    if total < 2 * 86400:
        return f"{total // 3600:.0f} h {total % 3600 // 60:.0f} min".removesuffix(" 0 min")
    return f"{length.days:,} days"


def moment(instant: datetime, zone: tzinfo = UTC, clock: bool = False) -> str:
    """A date alone at midnight, unless `clock` is set. Else the time and its zone too."""
    if instant.year in (1, 9999):
        return "-infinity" if instant.year == 1 else "infinity"
    local = instant.astimezone(zone)
    return local.strftime("%Y-%m-%d" if (local.hour, local.minute) == (0, 0) and not clock else "%Y-%m-%d %H:%M %Z")
