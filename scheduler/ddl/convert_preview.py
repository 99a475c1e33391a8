"""What `convert` says beforehand: what it refuses, and what will change."""

from scheduler import text
from scheduler.ddl import citus
from scheduler.ddl.conversion import Conversion
from scheduler.ddl.move_rows import seconds_to_move
from scheduler.ddl.plain_table import Keys, PlainTable, horizon
from scheduler.model.bounds import END
from scheduler.model.definitions import Index
from scheduler.model.step import Step, as_script
from scheduler.model.tree import Partition
from scheduler.policy.names import Name, quoted
from scheduler.retention.age import expires_at
from scheduler.schemes.time_ranges import grid_for
from scheduler.situation import Situation


def refusal(name: Name, refusals: list[str], plain: PlainTable) -> str:
    begun, script = any(plain.unfinished), plain.by_hand
    lines = [f"{name}: cannot be converted{'' if begun else ', and nothing was changed'}:"]
    lines += [f"  - {refusal}." for refusal in refusals]
    if begun:
        abort = text.command("convert", name, "--abort")
        lines.append(f"What an earlier try built stays for the next. To give up, run: {abort}")
    if plain.unsafe_by_hand:
        lines.append("No SQL is printed yet, since it could fail midway or do harm:")
        lines += [f"  - {why}." for why in dict.fromkeys(plain.unsafe_by_hand)]
    elif script.before:
        sql = f"-- Before converting:\n{as_script(script.before)}\n\n-- After converting:\n{as_script(script.after)}"
        lines += ["Save this SQL now: once its first part has run, it cannot be shown again.", *script.notes]
        if any(text.printable(line) != line for line in sql.split("\n")) or text.scrub(sql) != sql:
            lines.append("A control character or a password in it is not shown as it is. Take that from pg_dump -s.")
        lines += ["", sql]
    return "\n".join(lines)


def key_refusals(conversion: Conversion, keys: Keys, extend_keys: bool) -> list[str]:
    situation, refusals = conversion.situation, []
    column, strays = quoted(conversion.table.column or ""), keys.nulls + keys.far
    if not extend_keys:
        refusals += [
            f"the unique key {quoted(index.name)} lacks {column}, which every unique key of a partitioned table "
            f"must have. --extend-keys adds it, and then {_consequences(column, index)}"
            for index in conversion.short_keys
        ]
    nulls = f"{column} is NULL in {text.plural(keys.nulls, 'row')}"
    outliers = (
        f"{nulls}, and in {keys.far:,} it is far in the future (from {text.moment(horizon(situation))}) or the past"
    )
    most = int(situation.policy.pause / 2 / seconds_to_move(conversion.table, 1))
    if keys.nulls and any(index.primary for index in conversion.short_keys):
        refusals.append(f"{nulls}, and a primary key cannot be. Give those a time")
    elif strays and not conversion.move:
        refusals.append(f"{outliers}. Those need a default partition. Correct them, or leave out --no-default")
    elif strays > most:
        refusals.append(
            f"{outliers}. At most {most:,} can move to the default partition within max_pause. "
            "Correct the others, or the policy's key"
        )
    elif strays and conversion.move and conversion.move.obstacle and not conversion.table.incoming:
        refusals.append(f"{outliers}. Those cannot move to the default partition: {conversion.move.obstacle}")
    return refusals


def _consequences(column: str, index: Index) -> str:
    before = ", ".join(quoted(name) if name else "an expression" for name in index.columns)
    return (
        f"({before}) is unique only together with {column}: ON CONFLICT ({before}) fails "
        "until it names both, and a foreign key to this table must carry both"
    )


def changes(conversion: Conversion, plain: PlainTable) -> list[str]:
    table, first, policy, keys = conversion.table, conversion.first, conversion.situation.policy, plain.keys
    column, zone = quoted(table.column or ""), policy.timezone
    changes = [
        f"{table.name} becomes partitioned by {column}, with a new partition every {policy.interval}.",
        f"Its {text.plural(keys.rows, 'row')} stay where they are, as the partition {first.name.name}, from "
        f"{text.moment(first.lower, zone)} to {text.moment(first.upper, zone)}.",
        _expiry(conversion.situation, first),
        *_about_default(conversion),
        *(f"The key {quoted(i.name)} gains {column}, so {_consequences(column, i)}." for i in conversion.short_keys),
    ]
    if keys.nulls:
        nulls = text.plural(keys.nulls, "row")
        changes.append(f"{nulls} where {column} is NULL move to the default partition, and never expire.")
    if keys.far:
        beyond = text.moment(horizon(conversion.situation), zone)
        changes.append(
            f"{text.plural(keys.far, 'row')} dated far in the future (from {beyond}) or the past "
            "move to the default partition."
        )
    nullable = any(own.name == table.column and not own.not_null for own in plain.definition.columns)
    if nullable and any(index.primary for index in conversion.short_keys):
        changes.append(f"{column} becomes NOT NULL, as part of the primary key.")
    if any(not publication.via_root for publication in conversion.situation.observed.node.publications):
        changes.append("Its publications get publish_via_partition_root, so subscribers still see one table.")
    if plain.options:
        changes.append(
            f"The storage options ({plain.options}) stay with the first partition, and new ones get them too."
        )
    if not citus.abilities(table).committing_at_once:
        changes.append(
            "The workers commit the swap one by one. Until all have, a statement that runs on a worker "
            'can get "relation does not exist". It changes nothing, and works when it is sent again.'
        )
    return changes


def _expiry(situation: Situation, first: Partition) -> str:
    policy = situation.policy
    expiry, wide = expires_at(policy, first), grid_for(policy, situation.observed).next(first.lower) < first.upper
    command = text.command("split", situation.table.name)
    split = f" To cut it into periods afterwards, before any foreign key refers to it, run: {command}" if wide else ""
    if expiry == END:
        return f"That partition is kept for ever, as the policy says.{split}"
    when = text.moment(expiry, policy.timezone)
    return f"That partition expires whole on {when}. Until then its oldest rows stay too.{split}"


def _about_default(conversion: Conversion) -> list[str]:
    if not conversion.default:
        begins = text.moment(conversion.first.lower, conversion.situation.policy.timezone)
        return [
            f"There is no default partition. So a write fails if its time is NULL, before {begins}, "
            "or in a period that has expired or is yet to be created."
        ]
    able = citus.abilities(conversion.table)
    costs = ["creating a partition holds up writers for a moment"]
    if not able.watching_writes:
        costs.append("once it has grown large, that waits for rescue --yes")
    if able.detaching_concurrently:
        costs.append("expiry cannot detach concurrently, and so waits for a moment when no query uses the table")
    costs.append("rows in it do not expire until they are given a partition")
    return [
        f"A default partition, {conversion.default.name}, takes any row outside the periods, so that no write fails.",
        f"That has a cost: {'; '.join(costs)}. --no-default leaves it out.",
    ]


def pause(conversion: Conversion, step: Step) -> str:
    table, pause = conversion.table, text.seconds(conversion.situation.policy.pause)
    names = dict.fromkeys(str(name) for name in (table.name, *(key.target.name for key in table.outgoing)))
    held = f"The swap holds up readers and writers of {', '.join(names)}"
    if not step.needs:
        return f"{held} for at most max_pause ({pause})."
    return (
        f"{held} for about {text.seconds(step.needs)}, which is over max_pause ({pause}). "
        f"Agreeing allows each step up to {text.seconds(step.extensions[-1].budget)}, and then the server ends it."
    )
