"""Policies from pg_partman's `part_config`. None removes anything sooner than pg_partman would."""

from contextlib import suppress
from typing import Any

from scheduler.db import catalog, partman
from scheduler.db.connection import Database
from scheduler.ddl.quoting import ident, literal
from scheduler.errors import LifecycleError, Rejected
from scheduler.importers import database
from scheduler.importers.draft import Draft, Entry
from scheduler.policy.durations import Duration, parse_interval
from scheduler.policy.names import Name
from scheduler.policy.times import parse_zone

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
    "undo_in_progress": (False, "finish the undo before handing the table over"),
    "sub_partitioned": (False, "only hash subpartitions can be made"),
    "jobmon": (False, "actions go to `lifecycle history`"),
    "infinite_time_partitions": (True, "partitions are made by the clock, even for a quiet table"),
}
_FAR_BELOW = 100
"""A retention this many times shorter than the interval most likely lacks its unit."""


def draft(db: Database) -> Draft:
    if not (schema := catalog.server(db).extensions.get("pg_partman")):
        raise LifecycleError(f"{db.label} does not have pg_partman. Run lifecycle init without --from.")
    try:
        settings = partman.settings(db, schema)
    except Rejected as refusal:
        raise LifecycleError(f"{schema}.part_config cannot be read: {refusal}. Connect as a role that may.") from None
    found, _, tables = database.draft(db, {name: row["epoch"] for name, row in settings.items()})
    result = Draft(f"pg_partman's settings in {db.label}")
    entries = {partman.configured_name(entry.table): entry for entry in found.entries}
    templates = {
        partman.configured_name(Name(*row)): Name(*row)
        for row in db.rows(
            f"""SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                WHERE nspname || '.' ||
                relname = ANY ({literal([row["template_table"] or "" for row in settings.values()])}::text[])"""
        )
    }
    zone = db.rows("SELECT reset_val FROM pg_settings WHERE name = 'TimeZone'")[0][0]
    known = {partman.configured_name(name): table for name, table in tables.items()}
    for name, row in sorted(settings.items()):
        if entry := entries.pop(name, None):
            _carry(db, entry, row, templates.get(row["template_table"]), zone)
            result.entries.append(entry)
        elif name in known and known[name].parent:
            result.left_out.append(f"{name} is a partition of {known[name].parent}, and expires with it.")
        else:
            result.left_out.append(f"{name} is not natively partitioned by time, so it stays with pg_partman.")
    result.left_out += [f"{entry.table} is not in part_config. See: lifecycle init" for entry in entries.values()]
    return result


def _length(db: Database, written: str) -> Duration | None:
    """As PostgreSQL reads it."""
    parts = (
        "extract(year FROM i) * 12 + extract(month FROM i), extract(day FROM i), extract(epoch FROM i - "
        "date_trunc('day', i))"
    )
    try:
        months, days, seconds = db.rows(f"SELECT {parts} FROM CAST({literal(written)} AS interval) i")[0]
    except Rejected:
        return None
    length = Duration(int(months), int(days), int(seconds * 1000))
    return length if min(months, days, seconds) >= 0 and length.typical else None


def _carry(db: Database, entry: Entry, row: dict[str, Any], template: Name | None, zone: str) -> None:
    values, remarks = entry.values, entry.remarks
    try:
        values["interval"] = str(parse_interval(str(_length(db, row["partition_interval"]))))
    except ValueError:
        entry.notes.append(
            f"Not carried over: partition_interval = {row['partition_interval']}; an interval is whole minutes, "
            "days or months."
        )
    ahead = parse_interval(values["interval"]) * row["premake"]
    if ahead.seconds > 2 * 3600:
        values["ahead"], remarks["ahead"] = str(ahead), f"premake {row['premake']}"
    else:
        entry.notes.append(f"Not carried over: premake = {row['premake']}; it is too short for an hourly schedule.")
    retain = _length(db, row["retention"]) if row["retention"] else None
    if retain and row["automatic_maintenance"] == "off":
        remarks["retain"] = f"retention is {retain}, but automatic_maintenance is off: set it if it was in use"
    elif retain and retain.typical * _FAR_BELOW < parse_interval(values["interval"]).typical:
        remarks["retain"] = (
            f"retention = {row['retention']} reads as {retain}, far below the interval: set what was meant"
        )
    elif retain:
        values["retain"], remarks["retain"] = str(retain), "retention"
    elif row["retention"]:
        entry.notes.append(f"Not carried over: retention = {row['retention']}; it is not a length of time.")
    if row["retention"] and (row["retention_keep_table"] or row["retention_schema"]):
        values["expire"], remarks["expire"] = "detach", "pg_partman kept expired tables too"
    if remarks.get("timezone", "").startswith("the key has no zone"):
        with suppress(ValueError):
            values["timezone"], remarks["timezone"] = (str(parse_zone(zone)), "the server's, which pg_partman went by")
    if template:
        values["template"], remarks["template"] = str(template), "keep this table when you drop pg_partman"
        named = f"relname = {literal(template.name)} AND relnamespace = {literal(ident(template.schema))}::regnamespace"
        if db.rows(f"SELECT 1 FROM pg_class WHERE relpersistence = 'u' AND {named}"):
            entry.notes.append("Not carried over: the template is UNLOGGED; new partitions are logged.")
    for setting, (harmless, instead) in _NOT_CARRIED.items():
        if row.get(setting, harmless) not in (harmless, None, []):
            entry.notes.append(f"Not carried over: {setting} = {str(row[setting]).lower()}; {instead}.")
