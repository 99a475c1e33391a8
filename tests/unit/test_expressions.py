"""Which expressions of time can be followed, as PostgreSQL prints them."""

import pytest

from scheduler.schemes import expressions


def at(inner, zone):
    return f"({inner} AT TIME ZONE '{zone}'::text)"


@pytest.mark.parametrize(
    ("key", "wall", "zone", "units"),
    [
        *((f"({at('at', name)})::date", True, "UTC", ["1 day"]) for name in ("utc", "Z", "+00", "UTC+0", "-00:00")),
        (at("at", "europe/berlin"), True, "Europe/Berlin", []),
        (at("wall", "Asia/Tokyo"), False, "None", []),
        (at(at("wall", "UTC"), "Asia/Tokyo"), True, "Asia/Tokyo", []),
        (at("date_trunc('day'::text, wall)", "Asia/Tokyo"), False, "Asia/Tokyo", ["1 day"]),
        ("date_trunc('month'::text, at, 'Asia/Tokyo'::text)", False, "Asia/Tokyo", ["1 month"]),
        ("""date(timezone('UTC'::text, "a ""b"))""", True, "UTC", ["1 day"]),
        ("date_trunc('month'::text, (day)::timestamp without time zone)", True, "None", ["1 month", "1 day"]),
        ("COALESCE(seen, at)", False, "None", []),
        ("to_timestamp((seconds)::double precision)", False, "None", []),
        ("to_timestamp(((ms / 1000))::double precision)", False, "None", []),
    ],
)
def test_known_steps_are_followed(key, wall, zone, units):
    reading = expressions.read(key, wall)
    assert (str(reading.zone), list(map(str, reading.units))) == (zone, units)


@pytest.mark.parametrize(
    ("key", "wall"),
    [
        (at(at("at", "America/Los_Angeles"), "UTC"), False),
        ("(at AT TIME ZONE make_interval(hours => '-8'::integer))", True),
        ("(at AT TIME ZONE ('America/Los_Angeles'::character varying)::text)", True),
        (at("at", "UTC+8"), True),
        (at("at", "CET"), True),
        ("make_date(y, m, 1)", True),
        ("public.date(wall)", True),
        ("(public.month_of(wall))::date", True),
        ("(wall - '7 days'::interval)", True),
        ("date_trunc('mil'::text, wall)", True),
        ("to_timestamp((((seconds / 86400) * 86400))::double precision)", False),
    ],
)
def test_any_other_is_refused(key, wall):
    with pytest.raises(ValueError, match=r"\w"):
        expressions.read(key, wall)
