"""Connection strings, handled so that no part of a password is ever shown."""

import os
import re
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from scheduler.errors import UsageError

_PLACE = {"host": "PGHOST", "hostaddr": "PGHOSTADDR", "port": "PGPORT", "dbname": "PGDATABASE"}
_UNLESS_SET = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}


def parse_dsn(dsn: str) -> dict[str, Any]:
    """libpq's own complaints quote the string, password and all."""
    with suppress(psycopg.Error, UnicodeError):
        parts = conninfo_to_dict(dsn)
        misread = "://" in dsn and "@" in f"{parts.get('host', '')}{parts.get('dbname', '')}".lstrip("@")
        if not misread and re.fullmatch(r"[\d,]*", str(parts.get("port", ""))):
            return parts
    raise UsageError(
        "The connection string is not valid. Write postgresql://user:password@host:5432/name, with any "
        "@ / : % in the password percent-encoded, or host=... dbname=... user=..."
    )


def describe(dsn: str) -> str:
    parts = parse_dsn(dsn)
    host, number, port, name = (parts.get(key) or os.environ.get(variable, "") for key, variable in _PLACE.items())
    place = parts.get("service") or (f"{host}({number})" if host and number else host or number) or "localhost"
    return f"{place}{f':{port}' if port else ''}/{name}".rstrip("/")


def parameters(dsn: str) -> dict[str, Any]:
    defaults = {name: value for name, value in _UNLESS_SET.items() if f"PG{name.upper()}" not in os.environ}
    return {"fallback_application_name": "lifecycle", **defaults, **parse_dsn(dsn), "client_encoding": "utf8"}
