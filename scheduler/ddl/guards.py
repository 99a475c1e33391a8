"""Statements that end their transaction unless something holds. The functions are in the `lifecycle` schema."""

from collections.abc import Sequence
from enum import StrEnum

from scheduler.ddl.quoting import block, literal, oids, regclass
from scheduler.model.remembered import State
from scheduler.model.tree import Table
from scheduler.policy.names import Name


class Refusal(StrEnum):
    """The SQLSTATEs of our own checks."""

    STALE = "LC001"
    REFUSED = "LC002"
    ANOTHER_RUN = "LC003"
    ROWS_IN_USE = "LC004"
    OLD_SNAPSHOT = "LC005"
    ROWS_CHANGED = "LC006"
    ROWS_MISPLACED = "LC007"
    HOOK_FAILED = "LC008"
    PROCESSED_OTHER_ROWS = "LC009"
    BUSY = "55P03"
    ROWS_REFERRED_TO = "23503"


def expect(condition: str, otherwise: str, refusal: Refusal) -> str:
    return f"SELECT lifecycle.expect({condition}, {literal(otherwise)}, '{refusal}')"


def expect_none(rows: str, otherwise: str, refusal: Refusal) -> str:
    """`rows` is a FROM clause. It runs as a query of its own, so that Citus sends no function of ours to a worker."""
    return f"SELECT lifecycle.expect_none({block(f'SELECT 1 FROM {rows}')}, {literal(otherwise)}, '{refusal}')"


def expect_no_predicate_locks(relations: Sequence[int]) -> str:
    """For tables that others replace. What a SERIALIZABLE transaction has read of them would be forgotten.

    The server keeps those locks after a commit, until each transaction that overlapped with it has ended too.
    """
    tables = oids(relations)
    indexes = f"ARRAY(SELECT indexrelid FROM pg_catalog.pg_index WHERE indrelid = ANY ({tables}))"
    locks = (
        f"pg_catalog.pg_locks WHERE mode = 'SIReadLock' AND relation = ANY ({tables} || {indexes}) AND database = "
        "(SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database())"
    )
    why = "a SERIALIZABLE transaction is yet to be checked against one that has read it"
    return expect_none(locks, why, Refusal.OLD_SNAPSHOT)


def expect_state(table: Table, name: Name, state: State, contents: str | None = None) -> str:
    """The table called `name` is attached to nothing, and the ledger has it in this state."""
    return f"SELECT lifecycle.expect_state({table.oid:d}, {regclass(name)}, '{state}', {literal(contents)})"
