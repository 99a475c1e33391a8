"""One set's row of `part_config`, as the keys of a policy. None removes anything sooner than pg_partman would."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from scheduler.db import partman
from scheduler.db.connection import Database
from scheduler.db.partman import Row
from scheduler.ddl.quoting import literal
from scheduler.errors import Rejected
from scheduler.importers import entries, id_inference
from scheduler.importers.draft import Entry
from scheduler.importers.stock import Stock
from scheduler.model.bounds import BEGINNING, END
from scheduler.model.tree import Table
from scheduler.policy.amounts import Ids, Length
from scheduler.policy.durations import Duration, parse_interval
from scheduler.policy.names import Name
from scheduler.policy.times import parse_zone
from scheduler.schemes import layout
from scheduler.schemes.layout import Unmanageable

# Each setting that has no counterpart, the value at which that makes no difference, and what happens now.
_NOT_CARRIED: dict[str, tuple[object, str]] = {
    "retention_schema": (None, "detached tables stay in their schema"),
    "retention_keep_index": (True, "detached tables keep their indexes"),
    "retention_keep_publication": (False, "a detached table leaves its parent's publications"),
    "constraint_cols": (None, "no constraints are added to older partitions"),
    "publications": (None, "add the parent to the publication instead"),
    "subscription_refresh": (None, "refresh the subscription yourself"),
    "inherit_privileges": (False, "grants stay on the parent alone"),
    "drop_cascade_fk": (False, "a partition that rows refer to is reported, not dropped"),
    "date_trunc_interval": (None, "new partitions follow the last real bound"),
    "maintenance_order": (None, "tables that refer to others expire first"),
    "jobmon": (False, "actions go to `lifecycle history`"),
    "infinite_time_partitions": (True, "partitions are made by the clock, even for a quiet table"),
}
_FAR_BELOW = 100
"""A retention this many times shorter than the interval most likely lacks its unit."""
_LEAST_AHEAD = Duration(milliseconds=3 * 3_600_000)
_CLOCK_CHANGE = timedelta(hours=1)


class Template(NamedTuple):
    name: Name
    unlogged: bool


def keeps_tables(row: Row) -> bool:
    return bool(row["retention"] and (row["retention_keep_table"] or row["retention_schema"]))


def without_counterpart(row: Row, by_ids: bool) -> dict[str, str]:
    """Each setting, with its value, and what happens in its place."""
    return {
        f"{setting} = {str(row[setting]).lower()}": instead
        for setting, (harmless, instead) in _NOT_CARRIED.items()
        if row.get(setting, harmless) not in (harmless, None, [])
        and not (by_ids and setting == "infinite_time_partitions")
    }


@dataclass
class Translator:
    db: Database
    stock: Stock
    templates: dict[str, Template]
    server_zone: ZoneInfo | None
    """None if it is no IANA zone."""

    @classmethod
    def read(cls, db: Database, stock: Stock, settings: Mapping[str, Row]) -> "Translator":
        wanted = literal(sorted({row["template_table"] or "" for row in settings.values()}))
        rows = db.rows(
            f"""SELECT nspname, relname, relpersistence = 'u' FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                WHERE nspname || '.' || relname = ANY ({wanted}::text[])"""
        )
        templates = [Template(Name(schema, name), unlogged) for schema, name, unlogged in rows]
        written, zone = db.rows("SELECT reset_val FROM pg_settings WHERE name = 'TimeZone'")[0][0], None
        with suppress(ValueError):
            zone = parse_zone("UTC" if written.removeprefix("Etc/") in ("UTC", "GMT") else written)
        return cls(db, stock, {partman.configured_name(one.name): one for one in templates}, zone)

    def entry_for(self, table: Table, key: str | None) -> Entry:
        """pg_partman writes and reads names in the server's zone, so that is taken wherever it fits the bounds."""
        return entries.for_table(self.stock, table, key, self.server_zone)

    def carry(self, entry: Entry, row: Row) -> bool:
        """Returns whether the policy has pg_partman's interval."""
        zone = self.server_zone
        if zone and (entry.remarks.get("timezone") == entries.NO_ZONE or entry.values.get("timezone") == str(zone)):
            self._set(entry, "timezone", zone, "the server's, which pg_partman went by")
        elif not entry.by_ids and entry.values.get("timezone", "UTC") != str(zone):
            entry.notes.append(
                "This policy's time zone is not the server's. After going back, pg_partman misreads the names of new "
                "partitions unless it runs in the policy's."
            )
        interval = self._length(entry, row["partition_interval"])
        same_interval = bool(interval) and not self._set(entry, "interval", interval)
        if not same_interval:
            entry.notes.append(
                f"Not carried over: partition_interval = {row['partition_interval']}; an interval is whole minutes, "
                "days, months or ids."
            )
        self._carry_premake(entry, row["premake"])
        if row["retention"]:
            self._carry_retention(entry, row, interval)
        if keeps_tables(row):
            entry.values["expire"], entry.remarks["expire"] = "detach", "pg_partman kept expired tables too"
        if template := self.templates.get(row["template_table"]):
            self._set(entry, "template", template.name, "keep this table when you drop pg_partman")
            if template.unlogged:
                entry.notes.append("Not carried over: the template is UNLOGGED; new partitions are logged.")
        lost = without_counterpart(row, entry.by_ids)
        entry.notes += [f"Not carried over: {setting}; {instead}." for setting, instead in lost.items()]
        return same_interval

    def _set(self, entry: Entry, key: str, value: object, remark: str = "") -> str | None:
        """Returns why not, where the policy would be refused with that value."""
        try:
            entries.check(self.stock, replace(entry, values=entry.values | {key: str(value)}))
        except Unmanageable as problem:
            return str(problem).removeprefix(entries.BY_HAND)
        entry.values[key] = str(value)
        entry.remarks.pop(key, None)
        if remark:
            entry.remarks[key] = remark
        return None

    def _length(self, entry: Entry, written: str) -> Length | None:
        """As PostgreSQL reads it."""
        if entry.by_ids:
            return Ids(max(int(written), 1)) if re.fullmatch(r"\s*[0-9]{1,19}\s*", written) else None
        parts = (
            "extract(year FROM i) * 12 + extract(month FROM i), extract(day FROM i), extract(epoch FROM i - "
            "date_trunc('day', i))"
        )
        try:
            months, days, seconds = self.db.rows(f"SELECT {parts} FROM CAST({literal(written)} AS interval) i")[0]
        except Rejected:
            return None
        length = Duration(int(months), int(days), int(seconds * 1000))
        return length if min(months, days, seconds) >= 0 and length.typical else None

    def _carry_premake(self, entry: Entry, premake: int) -> None:
        width, remark = entries.policy_of(entry).width, f"premake {premake}"
        ahead: Length = Ids(width.count * premake) if isinstance(width, Ids) else width * premake
        if isinstance(ahead, Duration) and ahead.typical < _LEAST_AHEAD.typical:
            ahead, remark = _LEAST_AHEAD, f"premake {premake} is too short for an hourly schedule"
        if why := self._set(entry, "ahead", ahead, remark):
            entry.notes.append(f"Not carried over: premake = {premake}; {why}")

    def _carry_retention(self, entry: Entry, row: Row, interval: Length | None) -> None:
        written, retain = row["retention"], self._length(entry, row["retention"])
        if not retain or not interval:
            entry.notes.append(f"Not carried over: retention = {written}; it or the interval could not be read.")
        elif not partman.is_on(row):
            entry.remarks["retain"] = (
                f"retention is {retain}, but automatic_maintenance is off: set it if it was in use"
            )
        elif isinstance(retain, Duration) and retain.typical * _FAR_BELOW < _typical(entry):
            entry.remarks["retain"] = (
                f"retention = {written} reads as {retain}, far below the interval: set what was meant"
            )
        else:
            remark = "retention"
            # pg_partman takes a partition to end one interval after its start, whatever its bound says.
            if self._has_narrower(entry, interval):
                retain, remark = _sum(retain, interval), f"retention {retain}, and one interval while some are narrower"
            if why := self._set(entry, "retain", retain, remark):
                entry.notes.append(f"Not carried over: retention = {written}; {why}")

    def _has_narrower(self, entry: Entry, interval: Length) -> bool:
        table, policy = self.stock.tables[entry.table], entries.policy_of(entry)
        partitions = layout.decode(layout.key_of(table, policy.timezone, policy.key), self.stock.partitions[table.oid])
        if isinstance(interval, Ids):
            ranges = id_inference.closed([partition.span for partition in partitions])
            return any(upper - lower < interval.count for lower, upper in ranges)
        slack = _CLOCK_CHANGE if interval.days or interval.months else timedelta()
        closed = (p for p in partitions if p.lower != BEGINNING and p.upper != END)
        return any(p.upper + slack < interval.after(p.lower, policy.timezone) for p in closed)


def _typical(entry: Entry) -> timedelta:
    return parse_interval(entry.values["interval"]).typical


def _sum(one: Length, other: Length) -> Length:
    if isinstance(one, Ids) and isinstance(other, Ids):
        return Ids(one.count + other.count)
    assert isinstance(one, Duration) and isinstance(other, Duration)
    return one + other
