"""Statements that end their transaction unless something holds. The functions are in the `lifecycle` schema."""

from enum import StrEnum

from scheduler.ddl.quoting import block, literal, regclass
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


def expect_state(table: Table, name: Name, state: State, contents: str | None = None) -> str:
    """The table called `name` is attached to nothing, and the ledger has it in this state."""
    return f"SELECT lifecycle.expect_state({table.oid:d}, {regclass(name)}, '{state}', {literal(contents)})"
