"""Creates and upgrades the `lifecycle` schema through numbered migrations."""

from dataclasses import replace
from importlib.resources import files

from scheduler.errors import LifecycleError, Rejected
from scheduler.postgres import citus
from scheduler.postgres.catalog import Server
from scheduler.postgres.connection import Database
from scheduler.postgres.quoting import ident, literal

LOCK_SPACE = 1818846821
"""The first half of our advisory locks: "life" in ASCII. The second half is a table's OID."""


class Forbidden(LifecycleError):
    """The ledger is there, and this role may not read it."""


def _migrations() -> list[str]:
    folder = files(__package__) / "migrations"
    return [file.read_text("utf-8") for file in sorted(folder.iterdir(), key=lambda file: file.name)]


def version(db: Database, host: Server) -> int:
    """Zero when there is no ledger yet."""
    if not host.has_ledger:
        return 0
    try:
        found: int = db.rows("SELECT coalesce(max(version), 0) FROM lifecycle.migrations")[0][0]
    except Rejected as refusal:
        raise Forbidden(
            f"{db.label}: the lifecycle schema cannot be read, so neither can its holds: {refusal}. "
            f"Grant {ident(host.role)} access to it, as docs/operations.md shows."
        ) from None
    if found > len(_migrations()):
        raise LifecycleError(
            f"{db.label}: the lifecycle schema has version {found}, newer than this program's "
            f"{len(_migrations())}. Nothing was changed. Upgrade lifecycle."
        )
    return found


def migrate(db: Database, host: Server) -> Server:
    host.require_primary(db)
    pending = list(enumerate(_migrations(), 1))[version(db, host) :]
    if not pending:
        return host
    # CREATE SCHEMA IF NOT EXISTS needs CREATE on the database even when the schema is there.
    body = """
        IF to_regnamespace('lifecycle') IS NULL THEN CREATE SCHEMA lifecycle; END IF;
        CREATE TABLE IF NOT EXISTS lifecycle.migrations (
            version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());"""
    for number, script in pending:
        body += f"""
            IF NOT EXISTS (SELECT FROM lifecycle.migrations WHERE version = {number}) THEN
                EXECUTE {literal(script)};
                INSERT INTO lifecycle.migrations (version) VALUES ({number});
            END IF;"""
    try:
        db.write(
            *(citus.COORDINATOR_ONLY if db.citus else ()),
            f"SELECT pg_advisory_xact_lock({LOCK_SPACE}, 0)",
            f"DO {literal(f'BEGIN {body} END')}",
            lock_timeout=10,
        )
    except Rejected as refusal:
        raise LifecycleError(
            f"{db.label}: nothing was changed, because the lifecycle schema could not be set up: {refusal}. "
            f"Have an administrator run: CREATE SCHEMA lifecycle AUTHORIZATION {ident(host.role)};"
        ) from None
    return replace(host, has_ledger=True)
