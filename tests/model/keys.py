"""What the table is partitioned by, and how its bounds are written and read. None of it is the product's code."""

import re
from datetime import UTC, datetime, timedelta
from math import inf

from tests.model.mirror import BEGINNING, END, WIDTH
from tests.world import month, named


class Time:
    """The column `at`. The other keys of time follow from it."""

    expression, settings, ends = "at", (), (BEGINNING, END)
    unique = "id, tenant, at"
    """The columns of the table's primary key. None where it can have none."""

    def stamp(self, at):
        """What the application writes in the column `stamp`."""
        return

    def encode(self, at):
        return f"'{at}'"

    def decode(self, text):
        return datetime.fromisoformat(text).replace(tzinfo=UTC)

    def period(self, number):
        return month(number), month(number + 1)

    def name(self, number, table):
        return named(number, table)

    def bound(self, number, periods=1):
        return f"FROM ({self.encode(self.period(number)[0])}) TO ({self.encode(self.period(number + periods)[0])})"

    def within(self, lower, upper):
        return f"{self.expression} >= {self.encode(lower)} AND {self.expression} < {self.encode(upper)}"

    def span(self, bound):
        """Of a bound as the catalog words it. None for the default partition."""
        if not (texts := re.findall(r"\('?(.*?)'?\)", bound)):
            return None
        return tuple(
            end if text in ("MINVALUE", "MAXVALUE", "-infinity", "infinity") else self.decode(text)
            for text, end in zip(texts, self.ends, strict=True)
        )


class Expression(Time):
    expression, unique = "((at AT TIME ZONE 'UTC')::date)", None

    def encode(self, at):
        return f"'{at:%Y-%m-%d}'"


class Stamped(Time):
    expression, unique = "stamp", "id, tenant, at, stamp"

    def encode(self, at):
        return str(self.stamp(at))


class Day(Stamped):
    settings = (("key", "yyyymmdd"),)

    def stamp(self, at):
        return int(f"{at:%Y%m%d}")

    def decode(self, text):
        return datetime.strptime(text, "%Y%m%d").replace(tzinfo=UTC)


class Snowflake(Stamped):
    epoch = month(-60)
    settings = (("key", "snowflake"), ("key_epoch", f"{epoch:%Y-%m-%d}"))

    def encode(self, at):
        return str((at - self.epoch) // timedelta(milliseconds=1) << 22)

    def stamp(self, at):
        # The last instant of a month gets the last id of its millisecond.
        return int(self.encode(at)) + (2**22 - 1 if at.microsecond else 0)

    def decode(self, text):
        return self.epoch + timedelta(milliseconds=int(text) >> 22)


class Id(Time):
    expression, settings, ends = "id", (("key", "id"), ("interval", f"{WIDTH} ids")), (-inf, inf)

    def encode(self, number):
        return str(number)

    def decode(self, text):
        return int(text)

    def period(self, number):
        return number * WIDTH, (number + 1) * WIDTH

    def name(self, number, table):
        return f"{table}_p{number * WIDTH}"


KEYS = {"at": Time(), "expression": Expression(), "yyyymmdd": Day(), "snowflake": Snowflake(), "id": Id()}
