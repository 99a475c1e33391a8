"""Properties of ranges of ids and of `max_size`, which need no server."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.errors import UsageError
from scheduler.model.bounds import Bound
from scheduler.model.encodings import Key
from scheduler.model.ids import Counter, Fill, IdUse
from scheduler.policy import file
from scheduler.policy.fields import Policy
from scheduler.policy.names import Name
from scheduler.schemes import id_ranges
from tests.unit.test_planning import make_plan, observation_of

NOW = datetime(2027, 1, 15, tzinfo=UTC)


def ids_policy(width, keep, ahead):
    lengths = {"interval": width, "retain": keep, "ahead": ahead}
    return Policy.model_validate({"table": "e", "key": "id"} | {key: f"{n} ids" for key, n in lengths.items()})


def observed_with(ranges, rows, sequence):
    """What would be read from a table with these partitions, and the ids `rows` in them."""
    bounds = [(Name("public", f"old{a}"), Bound.of(str(a), str(b))) for a, b in ranges]
    observed = observation_of(Key("int8", UTC, "id"), bounds)
    inside = {p.oid: sorted({n for n in rows if p.ids[0] <= n < p.ids[1]}) for p in observed.partitions}
    fills = {oid: Fill(some[0], some[:-3:-1]) for oid, some in inside.items() if some}
    runs = id_ranges.runs_of([p for p in observed.partitions if p.oid in fills])
    counter = None if sequence is None else Counter(Name("public", "s"), 1, sequence, False)
    return replace(
        observed, ids=IdUse(counter, stored=set(fills), stretches=id_ranges.stretches(runs, fills, sequence))
    )


@given(st.sets(st.integers(0, 300), min_size=2), st.integers(1, 30), st.integers(0, 300))
def test_no_step_longer_than_the_longest_counts_and_every_other_does(rows, step, first):
    rows = sorted(rows)
    slices = [list(some) for _, some in groupby(rows, lambda number: number // step)]
    dense = id_ranges.without_jumps([(0, 301)], [(some[0], some[-1]) for some in slices], step)
    used = {*rows, *(n for a, b in pairwise(rows) if b - a <= step for n in range(a, b))}
    assert (IdUse(stretches=dense).used_from(first) or 0) == sum(number >= first for number in used)


def spans(plan, action):
    return [step.partition.ids for step in plan.steps if step.action == action]


tables = st.tuples(st.integers(5, 40), st.integers(1, 300), st.integers(1, 200), st.integers(1, 100), st.booleans())


@given(tables, st.lists(st.integers(-30, 400), min_size=2, max_size=12, unique=True))
def test_a_plan_covers_the_ids_ahead_keeps_the_last_ones_and_leaves_nothing_to_do(table, edges):
    width, last, keep, ahead, has_sequence = table
    ranges = list(pairwise(sorted({0, last + 1, *edges})))
    policy, sequence = ids_policy(width, keep, ahead), last if has_sequence else None
    plan = make_plan(policy, observed_with(ranges, range(last + 1), sequence), NOW, approved=True)
    assert spans(plan, "drop") == [(a, b) for a, b in ranges if b + keep <= last]
    after = sorted({*ranges, *spans(plan, "create")} - {*spans(plan, "drop")})
    assert all(one[1] <= other[0] for one, other in pairwise(after))
    assert all(any(a <= n < b for a, b in after) for n in range(last, last + ahead + 1))
    assert make_plan(policy, observed_with(after, range(last + 1), sequence), NOW, approved=True).steps == ()


@given(tables, st.integers(2, 10**4) | st.integers(2, 10**15))
def test_a_stray_id_expires_nothing_more_and_makes_few_partitions(table, distance):
    width, last, keep, ahead, has_sequence = table
    policy, stray, sequence = ids_policy(width, keep, ahead), last + distance, last if has_sequence else None
    ranges = sorted({(n - n % width, n - n % width + width) for n in (*range(last + ahead + 1), stray)})
    calm, disturbed = (
        make_plan(policy, observed_with(ranges, [*range(last + 1), *more], sequence), NOW, approved=True)
        for more in ([], [stray])
    )
    assert all(b + keep <= last + 1 for _, b in spans(disturbed, "drop"))
    assert set(spans(calm, "drop")) <= set(spans(disturbed, "drop"))
    assert len(spans(disturbed, "create")) <= 2 * (ahead // width + 2)


@given(tables, st.integers(10**4, 10**15), st.integers(0, 30))
def test_the_ids_that_a_sequence_skips_do_not_count(table, target, written):
    width, last, keep, ahead, _ = table
    rows = [*range(last + 1), *range(target, target + written)]
    ranges = sorted({(n - n % width, n - n % width + width) for n in rows})
    plan = make_plan(ids_policy(width, keep, ahead), observed_with(ranges, rows, target + written), NOW, approved=True)
    assert all(sum(n >= b for n in rows) >= keep for _, b in spans(plan, "drop"))
    assert all(b > target for _, b in spans(plan, "create")) and len(spans(plan, "create")) <= ahead // width + 2


@given(st.lists(st.integers(1, 50), min_size=1, max_size=20), st.integers(1, 400), st.integers(1, 15))
def test_size_removes_the_fewest_oldest_partitions_and_none_inside_the_floor(megabytes, most, floor):
    key, days = Key("timestamptz", UTC), [NOW - timedelta(days=n) for n in range(len(megabytes) - 1, -2, -1)]
    bounds = [(Name("public", f"d{a:%j}"), Bound.of(key.encode(a), key.encode(b))) for a, b in pairwise(days)]
    observed = observation_of(key, bounds)
    observed.stored_bytes = {p.oid: size << 20 for p, size in zip(observed.partitions, megabytes, strict=True)}
    settings = {"retain": "forever", "max_size": f"{most} MB", "min_retain": f"{floor} days", "start": "2026-01-01"}
    plan = make_plan(
        Policy.model_validate({"table": "e", "interval": "1 day", **settings}), observed, NOW, approved=True
    )
    dropped = [step.partition for step in plan.steps if step.action == "drop"]
    cutoff, left = NOW - timedelta(days=floor), sum(megabytes[len(dropped) :])
    assert dropped == observed.partitions[: len(dropped)] and all(p.upper <= cutoff for p in dropped)
    assert not dropped or left + megabytes[len(dropped) - 1] > most
    assert left <= most or observed.partitions[len(dropped)].upper > cutoff
    assert (left > most) == any(finding.kind == "over-size" for finding in plan.findings)
    assert all(step.partition.upper > cutoff for step in plan.steps if step.action == "create")


def parsed(**settings):
    written = {"table": "e", "key": "id", "interval": "1000 ids", "retain": "forever"} | settings
    lines = "".join(f"\n    {key}: {value}" for key, value in written.items())
    return file.parse(f"policies:\n  -{lines}".encode(), Path("p.yaml"), serving=True).policies[0]


@pytest.mark.parametrize("written", ["1000000 ids", "1,000,000 IDs", "1_000_000ids", "1 000 000 id", "1 million ids"])
def test_ids_are_read_as_people_write_them(written):
    assert parsed(interval=written).settings["interval"] == "1000000 ids"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"interval": "1000"}, 'Write "1000 ids"'),
        ({"interval": "1.000 ids"}, "not a whole number of ids"),
        ({"interval": "0 ids"}, "not a whole number of ids"),
        ({"interval": "1 day"}, "must count ids"),
        ({"key": "none"}, 'needs "key: id"'),
        ({"retain": "30 days"}, "needs time_column"),
        ({"retain": "100000000 ids"}, "the limit is 10,000"),
        ({"name": "'{table}_{start:%Y}'"}, "takes no format"),
        ({"max_size": "5 GB"}, "needs min_retain"),
        ({"min_retain": "5 ids"}, "only with max_size"),
        ({"max_size": "5000", "min_retain": "5 ids"}, "is not a size"),
        ({"max_size": "1.000 GB", "min_retain": "5 ids"}, "is not a size"),
        ({"max_size": "5 GB", "min_retain": "9 ids", "retain": "5 ids"}, "is longer than retain"),
        ({"max_size": "5 GB", "min_retain": "9 ids", "grace": "1 day"}, "frees no space"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_its_cause(settings, message):
    with pytest.raises(UsageError, match=message):
        parsed(**settings)
