"""Creates and upgrades the `lifecycle` schema through numbered migrations."""

import re
from dataclasses import replace
from functools import cache
from importlib.resources import files

from scheduler.db import nodes
from scheduler.db.catalog import require_primary
from scheduler.db.connection import SLOW, Database
from scheduler.db.settings import USERS_PATH, in_one_block
from scheduler.ddl import citus
from scheduler.ddl.quoting import block, ident, literal, oids, query
from scheduler.errors import LifecycleError, Rejected
from scheduler.model.observation import Server

ENROLLING = "SELECT pg_advisory_xact_lock(1818846821, 0)"
"""The first half of our advisory locks is "life" in ASCII, or just above. The second half is an OID, or zero."""
_TABLE_STATEMENT = re.compile(r"^(?:CREATE|CREATE UNLOGGED|ALTER) TABLE .*?;$", re.MULTILINE | re.DOTALL)
_MIGRATIONS = (
    "CREATE TABLE IF NOT EXISTS lifecycle.migrations "
    "(version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());"
)


class Forbidden(LifecycleError):
    """The ledger is there, and this role may not read it."""


@cache
def _scripts(folder: str) -> list[str]:
    found = sorted((files(__package__) / folder).iterdir(), key=lambda file: file.name)
    return [file.read_text("utf-8") for file in found]


def newest() -> int:
    return len(_scripts("migrations"))


def version(db: Database, server: Server) -> int:
    """Zero when there is no ledger yet."""
    if not server.ledger_oid:
        return 0
    try:
        found: int = db.rows("SELECT coalesce(max(version), 0) FROM lifecycle.migrations")[0][0]
    except Rejected as refusal:
        raise Forbidden(
            f"{db.label}: the lifecycle schema cannot be read, so neither can its holds: {refusal}. "
            f"Grant {ident(server.role)} access to it, as docs/operations.md shows."
        ) from None
    if found > newest():
        raise LifecycleError(
            f"{db.label}: the lifecycle schema has version {found}, newer than this program's "
            f"{newest()}. Nothing was changed. Upgrade lifecycle."
        )
    return found


def why_approval_is_needed(server: Server, found: int) -> str | None:
    """A subscriber halts at the first row for a table or a column that it lacks."""
    if found == newest() or not server.publications_of_all_tables:
        return None
    return (
        f"the lifecycle schema must be {'upgraded' if found else 'created'}, and the publication "
        f"{', '.join(server.publications_of_all_tables)} takes in all tables, so its subscribers would halt"
    )


def _for_subscribers(found: int) -> str:
    statements = [one for script in _scripts("migrations")[found:] for one in _TABLE_STATEMENT.findall(script)]
    return "\n".join(["CREATE SCHEMA IF NOT EXISTS lifecycle;", _MIGRATIONS, *statements])


def migrate(db: Database, server: Server, approved: bool = False) -> Server:
    require_primary(server)
    found = version(db, server)
    if found == newest() and server.has_routines:
        return server
    if not approved and (why := why_approval_is_needed(server, found)):
        raise LifecycleError(
            f"{db.label}: nothing was changed, because {why}. Run the SQL below on each subscriber, and then "
            f"approve with: lifecycle run-now --only create --yes\n{_for_subscribers(found)}"
        )
    try:
        ((ledger_oid,),) = db.write(
            *(citus.COORDINATOR_ONLY if db.citus else ()),
            ENROLLING,
            in_one_block([*USERS_PATH, f"DO {block(_migrating(db, server, found))}"]),
            "SELECT 'lifecycle.migrations'::regclass::oid",
            seconds=SLOW,
            lock_timeout=10,
        )[-1]
    except Rejected as refusal:
        advice = f"Have an administrator run: CREATE SCHEMA lifecycle AUTHORIZATION {ident(server.role)};"
        raise LifecycleError(
            f"{db.label}: nothing was changed, because the lifecycle schema could not be set up: {refusal}. "
            + ("Run this once as its owner, or as a member of that role." if found else advice)
        ) from None
    return replace(server, ledger_oid=ledger_oid, has_routines=True)


def _migrating(db: Database, server: Server, found: int) -> str:
    """Another run may have migrated since `found` was read.

    The routines hold no data, and are put in place anew after any migration. So a release that changes one needs a
    migration too, if only an empty one.
    """
    tables = "SELECT oid FROM pg_class WHERE relnamespace = to_regnamespace('lifecycle') AND relkind = 'r'"
    sharing = query(__package__, "share", earlier=oids(oid for (oid,) in db.rows(tables)))
    routines = "\n".join(_scripts("routines")).replace("$FINGERPRINT", nodes.FINGERPRINT)
    # CREATE SCHEMA IF NOT EXISTS needs CREATE on the database even when the schema is there.
    lines = ["IF to_regnamespace('lifecycle') IS NULL THEN CREATE SCHEMA lifecycle; END IF;", _MIGRATIONS]
    for number, script in list(enumerate(_scripts("migrations"), 1))[found:]:
        lines += [
            f"IF NOT EXISTS (SELECT FROM lifecycle.migrations WHERE version = {number}) THEN",
            f"EXECUTE {block(script)}; INSERT INTO lifecycle.migrations (version) VALUES ({number}); END IF;",
        ]
    home = f"{literal(server.identity + '/')} || 'lifecycle.migrations'::regclass::oid"
    lines.append(f"INSERT INTO lifecycle.home SELECT {home} WHERE NOT EXISTS (SELECT FROM lifecycle.home);")
    lines += [f"EXECUTE {block(routines)};", f"EXECUTE {block(sharing)};"]
    return "\n".join(["BEGIN", *lines, "END"])
