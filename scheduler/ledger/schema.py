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
from scheduler.ddl.quoting import block, do, ident, literal, oids, query
from scheduler.errors import Busy, LifecycleError, Rejected
from scheduler.model.observation import Server

ENROLLING = "SELECT pg_advisory_xact_lock(1818846821, 0)"
"""The first half of our advisory locks is "life" in ASCII, or just above. The second half is an OID, or zero."""
_FOR_SUBSCRIBERS = re.compile(
    r"(?:^(?:CREATE TABLE|CREATE UNLOGGED TABLE|ALTER TABLE|DROP FUNCTION) |(?<=^-- On a subscriber: )).*?;$",
    re.MULTILINE | re.DOTALL,
)
_FIRST_WITH_HOME = 2
_NO_PRIVILEGE = "42501"
_DEPENDED_ON = ("2BP01", "0A000")
"""What PostgreSQL answers when a view uses a column that is dropped, or that gets another type."""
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


def _why_subscribers_would_halt(db: Database, found: int) -> str | None:
    """For publications that name the ledger's tables, or its schema."""
    if found in (0, newest()):
        return None
    rows = db.rows("SELECT DISTINCT quote_ident(pubname) FROM pg_publication_tables WHERE schemaname = 'lifecycle'")
    names = ", ".join(sorted(name for (name,) in rows))
    why = f"the lifecycle schema must be upgraded, and the subscribers of {names} receive it, so they would halt"
    return why if names else None


def _for_subscribers(found: int) -> str:
    statements = [one for script in _scripts("migrations")[found:] for one in _FOR_SUBSCRIBERS.findall(script)]
    return "\n".join(["CREATE SCHEMA IF NOT EXISTS lifecycle;", _MIGRATIONS, *statements])


def migrate(db: Database, server: Server, approved: bool = False) -> Server:
    require_primary(server)
    found = version(db, server)
    if found == newest() and server.has_routines:
        return server
    if not approved and (why := why_approval_is_needed(server, found) or _why_subscribers_would_halt(db, found)):
        raise LifecycleError(
            f"{db.label}: nothing was changed, because {why}. "
            + ("Stop any earlier release of lifecycle. " if found else "")
            + "Run the SQL below on each subscriber, and then "
            f"approve with: lifecycle run-now --only create --yes\n{_for_subscribers(found)}"
        )
    try:
        ((ledger_oid,),) = db.write(
            *(citus.COORDINATOR_ONLY if db.citus else ()),
            ENROLLING,
            in_one_block([*USERS_PATH, _migrating(db, server, found)]),
            "SELECT 'lifecycle.migrations'::regclass::oid",
            seconds=SLOW,
            lock_timeout=10,
        )[-1]
    except Rejected as refusal:
        raise LifecycleError(
            f"{db.label}: nothing was changed, because the lifecycle schema could not be set up: {refusal}. "
            + _remedy(refusal, server, found)
        ) from None
    return replace(server, ledger_oid=ledger_oid, has_routines=True)


def _remedy(refusal: Rejected, server: Server, found: int) -> str:
    if isinstance(refusal, Busy):
        return "Try again once the transaction that uses it, such as a backup, has ended."
    if refusal.sqlstate in _DEPENDED_ON:
        return "Drop what depends on it, run this again, and then create that anew."
    if refusal.sqlstate != _NO_PRIVILEGE:
        return "Remove that cause, and run this again."
    if found:
        return "Run this once as its owner, or as a member of that role."
    role = ident(server.role)  # A managed service's administrator is no superuser, and must be a member first.
    return f"Have an administrator run: GRANT {role} TO CURRENT_USER; CREATE SCHEMA lifecycle AUTHORIZATION {role};"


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
    if found < _FIRST_WITH_HOME:  # A later one that has no home is a subscriber's, and has the publisher's OIDs.
        home = f"{literal(server.identity + '/')} || 'lifecycle.migrations'::regclass::oid"
        lines.append(f"INSERT INTO lifecycle.home SELECT {home} WHERE NOT EXISTS (SELECT FROM lifecycle.home);")
    lines += [f"EXECUTE {block(routines)};", f"EXECUTE {block(sharing)}"]
    return do("\n".join(lines))
