"""Works out from its bounds whether a whole number holds ids, and how many go in a partition."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from scheduler.model.bounds import HIGHEST_ID, LOWEST_ID, IdRange

WIDEST = 10**11
"""An hour of Snowflake ids, or of any clock that ticks in nanoseconds, is wider than this."""
_NAMED_AS_ID = re.compile(r"(^|_)(id|ID|Id)$|[a-z](Id|ID)$")


def closed(ranges: Sequence[IdRange]) -> list[IdRange]:
    return [(lower, upper) for lower, upper in ranges if lower != LOWEST_ID and upper != HIGHEST_ID]


def width_of(ranges: Sequence[IdRange]) -> int:
    """The commonest of the three newest. People take an upper bound for inclusive, and so end one short."""
    newest = ranges[-3:]
    holes = {later[0] - earlier[1] for earlier, later in pairwise(newest)}
    width = Counter(upper - lower for lower, upper in reversed(newest)).most_common(1)[0][0]
    return width + 1 if holes == {1} and width > 1 else width


def cannot_be_time(column: str, ranges: Sequence[IdRange]) -> bool:
    """Rules out the times that no `key` reads: years, 202701, 2027010112, Snowflake ids, counts of days or seconds."""
    if not ranges or (width := width_of(ranges)) >= WIDEST:
        return False
    regular = [(lower, upper) for lower, upper in ranges if upper - lower in (width, width - 1)]
    lowest, highest, is_named = regular[0][0], regular[-1][1], bool(_NAMED_AS_ID.search(column))
    # A calendar is far from its zero. Small numbers that start there may be months or hours, or a count of seconds.
    if width % 3600 == 0 and not is_named:
        return False
    if 2 * lowest <= highest:
        return is_named or width >= 1000
    starts_with_year = 1990 <= int(str(abs(lowest))[:4]) <= 2100
    return width % 1000 == 0 and width % 3600 != 0 and not starts_with_year
