"""The one way that rows move between a table's partitions: every value stays as it is, and no trigger fires."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from scheduler.ddl import arrival, citus, subscribers
from scheduler.ddl.guards import Refusal
from scheduler.ddl.locks import lock, lock_with_shards
from scheduler.ddl.quoting import block, ident, idents, literal, regclass
from scheduler.model.observation import Observation
from scheduler.model.phase import Lock, Mode, Snapshots
from scheduler.model.tree import ForeignKey, Kind, Node, Publication, Table, Trigger
from scheduler.policy.names import Name, quoted

_ENABLE = {"O": "ENABLE", "A": "ENABLE ALWAYS", "R": "ENABLE REPLICA"}
_SECONDS_PER_WRITE = 7.5e-6
_SECONDS_PER_BYTE = 3e-9
CHECK_NOW = "SET CONSTRAINTS ALL IMMEDIATE"
"""ALTER TABLE refuses a table with deferred checks pending, and at the commit no budget would cover them."""


def seconds_to_move(table: Table, rows: int) -> float:
    """On a slow machine."""
    return rows * _SECONDS_PER_WRITE * (1 + table.index_cost + 2 * len(table.incoming) + 3 * len(table.outgoing))


def seconds_to_scan(size: int) -> float:
    return size * _SECONDS_PER_BYTE


@dataclass(frozen=True)
class Move:
    observed: Observation
    source: int
    """The OID of the partition that the rows leave, or of a plain table that is being converted."""
    target: Sequence[Name]
    """Where they go, and then the tables below that."""
    attached_target: int = 0
    """The target's OID, if it is attached already."""

    @cached_property
    def _sources(self) -> list[Node]:
        return self.observed.family(self.source)

    @cached_property
    def _targets(self) -> list[Node]:
        return self.observed.family(self.attached_target) if self.attached_target else []

    @property
    def _published(self) -> list[Publication]:
        return subscribers.publications([*self.observed.line, *self._sources, *self._targets])

    @property
    def obstacle(self) -> str | None:
        """Why the rows cannot move without harm, and what to do."""
        for node in (*self._sources, *self._targets):
            if node.kind is Kind.FOREIGN:
                return f"{node.name} is a foreign table. Move the rows by hand"
            if node.rules:
                return f"the rule {quoted(node.rules[0])} on {node.name} would rewrite the move. Drop or disable it"
        for node in self._sources:
            for key in node.referrers:
                whose = f"the foreign key {quoted(key.name)} of {key.referrer.name}"
                return f"{whose} refers to {node.name} itself. Point it at the parent"
        return citus.why_rows_cannot_move(self.observed.table, self._published) or subscribers.why_not(
            self.observed.line, [*self._sources, *self._targets]
        )

    @property
    def can_sweep(self) -> bool:
        """Whether rows can move before any lock is taken.

        Switching triggers off needs a lock, and so does knowing that nothing refers to a row. Subscribers see
        rows arrive only in a partition that is attached.
        """
        table, source = self.observed.table, self._sources[0]
        local = source.kind is Kind.PLAIN and citus.abilities(table).moving_in_one_statement
        watched = self._published or table.incoming or any(trigger.on_delete for trigger in source.triggers)
        return local and not watched and not self.attached_target

    @property
    def locks(self) -> list[Lock]:
        """Readers wait at the parent too, or they would look for the rows in their old place."""
        relations = dict.fromkeys(node.relation for node in (*self._sources, *self._targets))
        return [*lock_with_shards(self.observed.table), *(lock(relation, Mode.EXCLUSIVE) for relation in relations)]

    @property
    def outlasts(self) -> Snapshots:
        """A dump finds the rows in their old place only if its snapshot covers them."""
        return Snapshots.READERS if citus.abilities(self.observed.table).sharing_a_snapshot else Snapshots.ALL

    @property
    def checks_on_workers(self) -> list[str]:
        """These are too slow to run under the locks."""
        table, source = self.observed.table, self._sources[0].name
        return [*citus.expect_nothing_on_shards_alone(table, source), *citus.expect_no_snapshots_on_workers(table)]

    def sweep(self, condition: str) -> list[str]:
        """Others see the rows in their old place until the commit."""
        source = self._sources[0].name
        move = self._in_one_statement(f"ctid >= $1 AND ctid < $2 AND {condition}", self.target[0])
        pages = max(int(0.00075 / seconds_to_move(self.observed.table, 1)), 4)
        sweeping = f"SELECT lifecycle.sweep({regclass(source)}, {block(move)}, {pages})"
        return [CHECK_NOW, *self._expect_same_generated(condition), arrival.quietly(self.target[0], sweeping)]

    def _expect_same_generated(self, condition: str) -> list[str]:
        like = self.target[0] if self.attached_target else self.observed.table.name
        return arrival.expect_same_generated(self._sources[0], condition, like)

    def expect_free_to_leave(self, condition: str) -> list[str]:
        """Deleting a row that is referred to would fail, or cascade."""
        source, statements = self._sources[0].name, [subscribers.expect_unsubscribed(self._sources)]
        for key in self.observed.table.incoming:
            moved = f"SELECT {idents(key.target_columns)} FROM {ident(source)} WHERE {condition}"
            why = (
                f"rows of {key.referrer.name} refer, through {key.name}, to rows that must leave {source}. "
                "Move or remove the referring rows first"
            )
            joining = f"SELECT 1 FROM {ident(key.referrer.name)} referring JOIN ({moved}) moved ON "
            query = f"{block(joining)} || ({_matching(key)})"
            statements.append(f"SELECT lifecycle.expect_none({query}, {literal(why)}, '{Refusal.ROWS_REFERRED_TO}')")
        return statements

    def under_lock(self, condition: str, attach: Sequence[str] = ()) -> list[str]:
        """The move, with the statements that attach the target in their place."""
        statements = [CHECK_NOW, *self.expect_free_to_leave(condition), *self._expect_same_generated(condition)]
        source, target = self._sources[0].name, self.target[0]
        columns = idents(self.observed.node.stored_columns)
        if subscribers.compares_whole_rows(self.observed.line):
            # A subscriber halts on a type with no equality, such as json. PostgreSQL refuses this for the same.
            statements.append(f"SELECT DISTINCT {columns} FROM {ident(source)} LIMIT 0")
        if self.attached_target or not self._published:
            return [*statements, *self._take_out(condition, target), *attach]
        staging = Name("lifecycle", f"moving_{self.source}")
        arrive = f"{_insert_into(target, columns)} SELECT {columns} FROM {ident(staging)}"
        return [
            *statements,
            f"CREATE UNLOGGED TABLE {ident(staging)} AS SELECT {columns} FROM {ident(source)} WITH NO DATA",
            *self._take_out(condition, staging),
            *attach,
            arrival.quietly(target, arrive),
            f"DROP TABLE {ident(staging)}",
        ]

    def _take_out(self, condition: str, target: Name) -> list[str]:
        source, columns = ident(self._sources[0].name), idents(self.observed.node.stored_columns)
        if citus.abilities(self.observed.table).moving_in_one_statement:
            parts = [self._in_one_statement(condition, target)]
        else:  # Each of these runs on the workers alone.
            parts = [
                f"INSERT INTO {ident(target)} ({columns}) SELECT {columns} FROM {source} WHERE {condition}",
                f"DELETE FROM {source} WHERE {condition}",
            ]
        triggers = [(node.name, trigger) for node in self._sources for trigger in node.triggers if trigger.on_delete]
        moving = f"SELECT lifecycle.move({', '.join(map(block, parts))})"
        return _without(triggers, [arrival.quietly(target, moving)])

    def _in_one_statement(self, condition: str, target: Name) -> str:
        source, columns = ident(self._sources[0].name), idents(self.observed.node.stored_columns)
        return (
            f"WITH moved AS (DELETE FROM {source} WHERE {condition} RETURNING {columns}) "
            f"{_insert_into(target, columns)} SELECT {columns} FROM moved"
        )


def _matching(key: ForeignKey) -> str:
    """A query for the condition that joins `moved` and `referring`, with the operators that the key itself uses.

    A plain `=` may be another one: that of text, for char(n) or for a citext that is outside the search path.
    """

    def operand(alias: str, relation: str, number: str, wanted: str) -> str:
        return (
            f"(SELECT '{alias}.' || quote_ident(attname) || CASE WHEN atttypid = t.oid OR typtype = 'p' THEN '' "
            "ELSE '::' || format_type(t.oid, -1) END FROM pg_attribute, pg_type t "
            f"WHERE attrelid = {relation} AND attnum = {number} AND t.oid = {wanted})"
        )

    left = operand("moved", "confrelid", "pair.target", "oprleft")
    right = operand("referring", "conrelid", "pair.own", "oprright")
    return (
        f"SELECT string_agg({left} || ' OPERATOR(' || oprnamespace::regnamespace::text || '.' || oprname::text || ') ' "
        f"|| {right}, ' AND ') FROM pg_constraint, unnest(confkey, conkey, conpfeqop) pair (target, own, equals) "
        "JOIN pg_operator o ON o.oid = pair.equals "
        f"WHERE conrelid = {regclass(key.referrer.name)} AND conname = {literal(key.name)}"
    )


def _insert_into(target: Name, columns: str) -> str:
    return f"INSERT INTO {ident(target)} ({columns}) OVERRIDING SYSTEM VALUE"


def _without(triggers: Sequence[tuple[Name, Trigger]], statements: list[str]) -> list[str]:
    """Each table is named with ONLY, since releases differ in whether the change would reach its partitions."""
    return [
        *(f"ALTER TABLE ONLY {ident(name)} DISABLE TRIGGER {ident(trigger.name)}" for name, trigger in triggers),
        *statements,
        *(f"ALTER TABLE ONLY {ident(name)} {_ENABLE[t.mode]} TRIGGER {ident(t.name)}" for name, t in triggers),
    ]
