"""One draft from a source and its connection strings, which it names without their secrets."""

from collections.abc import Sequence
from pathlib import Path

from psycopg.conninfo import make_conninfo

from scheduler.db.address import describe, parse_dsn
from scheduler.db.connection import Database
from scheduler.errors import UsageError
from scheduler.importers import database, pg_partman, ppm
from scheduler.importers.draft import Draft, setting

_SECRETS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
_WITHOUT_SECRET = "without its password: use ~/.pgpass or PGPASSWORD"


def draft(source: str | None, dsns: Sequence[str]) -> Draft:
    """An empty connection string leaves it to libpq's own settings."""
    by_address = {_address(dsn): dsn for dsn in dsns}
    if len(by_address) == 1:
        ((address, dsn),) = by_address.items()
        found = _one(source, dsn)
        found.defaults = [setting("database", address, _remark(dsn))] if address else []
        return found
    if source and source != "pg_partman":
        raise UsageError("--dsn: a postgresql-partition-manager file is for one database. Give one.")
    if "" in by_address:
        raise UsageError("--dsn: where there are several, each must name its database.")
    drafts = {address: _one(source, dsn) for address, dsn in by_address.items()}
    joined = Draft(", and ".join(found.origin for found in drafts.values()))
    for address, found in drafts.items():
        for entry in found.entries:
            entry.values = {"database": address, **entry.values}
            entry.remarks["database"] = _remark(by_address[address])
        joined.entries += found.entries
        joined.left_out += [f"{describe(address)}: {why}" for why in found.left_out]
    return joined


def _one(source: str | None, dsn: str) -> Draft:
    if source and source != "pg_partman":
        return ppm.draft(Path(source))
    with Database(dsn) as db:
        return pg_partman.draft(db) if source else database.draft(db)


def _address(dsn: str) -> str:
    return make_conninfo(**{key: value for key, value in sorted(parse_dsn(dsn).items()) if key not in _SECRETS})


def _remark(dsn: str) -> str:
    return _WITHOUT_SECRET if parse_dsn(dsn).keys() & set(_SECRETS) else ""
