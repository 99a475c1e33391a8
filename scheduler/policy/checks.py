"""Rules that tie a policy's keys to each other."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache

from scheduler.policy.amounts import Ids, is_shorter
from scheduler.policy.durations import Duration
from scheduler.policy.fields import Policy
from scheduler.policy.name_template import NameTemplate
from scheduler.policy.names import Name
from scheduler.policy.times import in_zone

MOST_PARTITIONS = 10_000
_FURTHEST_YEARS = 2000


def contradictions(policy: Policy, now: datetime) -> Iterator[tuple[str, str]]:
    """Each key that cannot hold beside the others, and why."""
    if wrong := list(_wrong_units(policy)):
        yield from wrong
        return
    yield from _about_size(policy)
    if policy.archive_retain and (why := _unmet_archive_retain(policy, policy.archive_retain)):
        yield "archive_retain", why
    yield from _about_ids(policy) if policy.by_ids else _about_periods(policy, now)
    if policy.expire == "detach":
        for key in ("grace", "archive"):
            if getattr(policy, key):
                yield key, f'goes with a drop, and "expire: detach" never drops. Write "{key}: none".'
    if policy.key == "snowflake" and not policy.key_epoch:
        yield "key", "snowflake needs key_epoch, the time that the ids count from."
    if policy.key_epoch and policy.key != "snowflake":
        yield "key_epoch", 'goes only with "key: snowflake". Write "key_epoch: none".'
    if policy.key_epoch and policy.key_epoch > now:
        yield "key_epoch", "is in the future. It is the time that the ids count from."
    if policy.start and not policy.create:
        yield "start", 'has no effect with "create: false". Write "start: none".'
    yield from _name_clashes(policy)
    for key in ("columnar_after", "move_after") if policy.subpartition else ():
        if getattr(policy, key):
            yield key, "cannot be used with subpartition."
    if policy.move_after and not policy.move_to:
        yield "move_after", "needs move_to, the tablespace."
    if policy.move_to and not policy.move_after:
        yield "move_to", "needs move_after, the age at which partitions move."
    if policy.lock_timeout.seconds > 60:
        yield "lock_timeout", "is over 1 minute. Writers would queue behind a lock request for that long."
    if policy.max_pause and policy.max_pause.seconds > 3600:
        yield "max_pause", "is over 1 hour. To allow one long step, approve it with --yes instead."


def _wrong_units(policy: Policy) -> Iterator[tuple[str, str]]:
    lengths = {
        "interval": policy.width,
        "ahead": policy.ahead,
        "retain": policy.kept_for,
        "min_retain": policy.min_retain,
    }
    for key, length in lengths.items():
        if isinstance(length, Ids) and not policy.by_ids:
            yield key, 'counts ids, which needs "key: id".'
        elif isinstance(length, Duration) and policy.by_ids and key in ("interval", "ahead"):
            yield key, 'must count ids with "key: id". Write it like "1000000 ids".'
        elif isinstance(length, Duration) and policy.by_ids and not policy.time_column:
            yield key, "is a length of time, so it needs time_column, the column that says how old a row is."
    if policy.name and policy.name.is_for_ids != policy.by_ids:
        if policy.by_ids:
            yield "name", "takes no format for ids. Write it like {table}_{start}."
        else:
            yield "name", "needs a format for its time. Write it like {table}_{start:%Y%m%d}."


def _about_size(policy: Policy) -> Iterator[tuple[str, str]]:
    if policy.max_size and not policy.min_retain:
        yield "max_size", "needs min_retain, the least that is kept however large the table is."
    if policy.min_retain and not policy.max_size:
        yield "min_retain", 'goes only with max_size. Write "min_retain: none".'
    if policy.max_size and (policy.grace or policy.expire == "detach"):
        yield "max_size", 'cannot be used with grace or "expire: detach", since a detached table frees no space.'
    if policy.min_retain and policy.kept_for and is_shorter(policy.kept_for, policy.min_retain):
        same_kind = type(policy.min_retain) is type(policy.kept_for)
        yield (
            "min_retain",
            f"{'is longer than' if same_kind else 'must be in the same units as'} retain {policy.kept_for}.",
        )


def _unmet_archive_retain(policy: Policy, length: Duration) -> str | None:
    if not policy.archive:
        return 'goes only with archive. Set that, or write "archive_retain: forever".'
    key, kept = (
        ("retain", policy.kept_for) if policy.kept_for or not policy.min_retain else ("min_retain", policy.min_retain)
    )
    if not kept:
        return 'is shorter than "retain: forever". Set retain, or write "archive_retain: forever".'
    if isinstance(kept, Duration) and _can_outlast(kept + (policy.grace or Duration()), length):
        least = f"{key} {kept}" + (f" + grace {policy.grace}" if policy.grace else "")
        return f"{length} is shorter than {least}. It counts from the period's end too, not from the drop. Raise it."
    width = policy.width if isinstance(policy.width, Duration) else Duration()
    if policy.max_age and _can_outlast(width + length, policy.max_age):
        oldest = length if policy.by_ids else f"interval {width} + {length}"
        return f"keeps rows for {oldest}, which is over max_age {policy.max_age}. Shorten it, or raise max_age."
    return None


def _about_ids(policy: Policy) -> Iterator[tuple[str, str]]:
    for key, unset in (("start", "none"), ("columnar_after", "none"), ("move_after", "none"), ("late_rows", "report")):
        if getattr(policy, key):
            yield key, f'cannot be used with "key: id". Write "{key}: {unset}".'
    if policy.max_age and not policy.time_column:
        yield "max_age", "needs time_column, the column that says how old a row is."
    elif policy.max_age and (why := _unmet_max_age(policy, policy.max_age)):
        yield "max_age", why
    kept = policy.kept_for.count if isinstance(policy.kept_for, Ids) else 0
    if (count := (kept + policy.id_lead) // policy.id_interval) > MOST_PARTITIONS:
        yield "interval", f"gives {count:,} partitions, and the limit is {MOST_PARTITIONS:,}. Widen it."


def _about_periods(policy: Policy, now: datetime) -> Iterator[tuple[str, str]]:
    if policy.time_column:
        yield "time_column", 'goes only with "key: id". Write "time_column: none".'
    if policy.name and repeats_names(policy.name, policy.interval):
        yield "name", f"gives two periods of {policy.interval} the same name. Add to its format, and give it a year."
    if (policy.interval + policy.lead).typical.days > _FURTHEST_YEARS * 366:
        reach = f"{policy.interval}, with ahead {policy.lead}, reaches over {_FURTHEST_YEARS:,} years from now"
        yield "interval", f"{reach}. Shorten interval or ahead."
    if policy.max_age and (why := _unmet_max_age(policy, policy.max_age)):
        yield "max_age", why
    if why := _too_many_partitions(policy, now):
        yield "interval", why


def _name_clashes(policy: Policy) -> Iterator[tuple[str, str]]:
    name, (many_schemas, many_tables) = policy.name, policy.table.wild
    if name and many_tables and not name.has("table"):
        yield "name", "needs {table}, since the policy is for many tables."
    if policy.partition_schema and many_schemas and not (name and name.has("schema")):
        yield "schema", "would get partitions of the same name from many schemas. Set a name with {schema} in it."


@cache
def repeats_names(template: NameTemplate, interval: Duration) -> bool:
    """Tried on neighbouring periods, and on those that are whole hours, days, weeks or years from the first."""
    first, width = datetime(2024, 12, 2, tzinfo=UTC), interval.typical
    leaps = (timedelta(hours=1), *(timedelta(days=days) for days in (1, 7, 31, 364, 365)))
    numbers = {*range(60), *(leap // width for leap in leaps)}
    starts = [(interval * number).after(first) for number in numbers if (width * number).days < 366 * _FURTHEST_YEARS]
    return len({template.name(Name("s", "t"), start, interval.after(start)) for start in starts}) < len(starts)


def _unmet_max_age(policy: Policy, limit: Duration) -> str | None:
    if not policy.kept_for:
        return 'cannot be met with "retain: forever".'
    if policy.expire == "detach":
        return 'cannot be met with "expire: detach", which keeps expired rows for good. Use grace instead.'
    lengths = {"interval": policy.width, "retain": policy.kept_for, "grace": policy.grace}
    parts = {key: length for key, length in lengths.items() if isinstance(length, Duration)}
    oldest = sum(parts.values(), Duration())
    if not _can_outlast(oldest, limit):
        return None
    total = " + ".join(f"{key} {length}" for key, length in parts.items())
    return f"{limit} cannot be met: a row may live for {total} = {oldest}. Raise max_age or shorten those."


@cache
def _can_outlast(length: Duration, limit: Duration) -> bool:
    """Months vary, so compare from the start of each month of a leap cycle."""
    starts = (datetime(2024 + month // 12, month % 12 + 1, 1, tzinfo=UTC) for month in range(48))
    return any(length.after(start) > limit.after(start) for start in starts)


def _too_many_partitions(policy: Policy, now: datetime) -> str | None:
    if policy.retain:
        past, words = policy.retain.typical, f"retain {policy.retain} + "
    elif policy.start:
        past = max(now - in_zone(policy.start, policy.timezone), timedelta())
        words = f"{past.days:,} days since start + "
    else:
        past, words = timedelta(), ""
    count = round((past + policy.lead.typical) / policy.interval.typical)
    if count <= MOST_PARTITIONS:
        return None
    return (
        f"({words}ahead {policy.lead}) / {policy.interval} = {count:,} partitions, "
        f"and the limit is {MOST_PARTITIONS:,}. Widen the interval, or shorten retain or ahead."
    )
