"""Empty future partitions follow a change of the interval."""

from datetime import timedelta

from tests.actions.copying import between_phases, once_before
from tests.promises.support import PATIENT, lookup_table
from tests.world import month, named, names


def days(offset):
    count = (month(offset + 1) - month(offset)).days
    return [f"{named(offset)}_{day:02}" for day in range(1, count + 1)]


def test_empty_months_become_days_and_no_instant_is_ever_without_a_partition(plain):
    plain.table(range(3))
    lookup_table(plain)
    plain.insert(month(2), 3)
    plain.policy(interval="1 day", ahead="1 day", **PATIENT)
    probe = f"INSERT INTO events SELECT 1, generate_series('{month(0)}', '{month(2)}', interval '12 hours')"
    with between_phases(plain, lambda *_: plain.sql("BEGIN", probe, "ROLLBACK")):
        plain.converge()
    assert plain.partitions() == sorted([named(0), *days(1), named(2)])
    assert plain.count() == 3


def test_empty_months_become_a_quarter(world):
    first = 3 - (month().month - 1) % 3
    world.table(range(first + 4))
    world.policy(interval="3 months", **PATIENT)
    world.converge()
    quarter = f"events_p{month(first).year}q{(month(first).month + 2) // 3}"
    assert world.partitions() == sorted([*names([*range(first), first + 3]), quarter])


def test_empty_days_become_a_month(one):
    one.table([0])
    for number, name in enumerate(days(1)):
        one.partition(name, month(1) + timedelta(days=number), month(1) + timedelta(days=number + 1))
    one.policy()
    one.converge()
    assert one.partitions() == names([0, 1])


def test_an_empty_quarter_becomes_months(world):
    world.table([0])
    world.partition("events_later", month(1), month(4))
    world.policy(**PATIENT)
    world.converge()
    assert world.partitions() == names(range(4))


def test_a_row_that_arrives_meanwhile_keeps_its_partition(world):
    world.table([0])
    world.partition("events_later", month(1), month(4))
    world.policy(**PATIENT)
    with once_before(world, "is empty", lambda: world.insert(month(2))):
        world.run("run-now")
    assert world.count("events_later") == 1


def test_one_that_cannot_be_re_cut_is_named(one):
    one.table([0])
    one.partition("events_later", month(1), month(4))
    one.sql("CREATE VIEW soon AS SELECT * FROM events_later")
    one.policy()
    assert "events_later cannot be re-cut to 1 month" in one.run("plan").text
