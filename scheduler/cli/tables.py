"""Tables that fit the terminal. No cell is cut, and any number of rows can follow without being kept."""

import sys
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, islice

from scheduler.cli import output
from scheduler.text import printable, scrub

_GAP = 2
_MEASURED = 2000
"""The first rows set the widths."""
_FEW = 200

Row = list[str]


def show(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    lift: Sequence[str] = (),
    indent: int = 0,
    many: bool = False,
) -> None:
    """If it is too wide, the columns `lift` become a caption above each run of rows that share them.

    `many` says that it is one of many tables.
    """
    from rich.cells import cell_len

    cells = ([printable(scrub("" if cell is None else str(cell))) for cell in row] for row in rows)
    first, room = list(islice(cells, _MEASURED)), (output.width() or sys.maxsize) - indent
    widths = {place: max(map(cell_len, column)) for place, column in enumerate(zip(headings, *first, strict=True))}
    words = widths
    if _total(widths.values()) > room:
        words = {n: max(map(cell_len, set(" ".join(row[n] for row in (headings, *first)).split()))) for n in widths}
    lifted = [headings.index(name) for name in lift] if _total(widths.values()) > room else []
    kept = [place for place in widths if place not in lifted]
    while len(kept) > 1 and _total(words[place] for place in kept) > room:  # So that a name can be copied whole.
        lifted.append(kept.pop(kept.index(max(kept, key=words.__getitem__))))
    fitted = _narrowed([widths[place] for place in kept], [words[place] for place in kept], room)

    def caption(row: Row) -> str:
        return "; ".join(f"{headings[place]}: {row[place]}" for place in sorted(lifted) if row[place])

    _print([[headings[place] for place in kept]], fitted, indent, many, "soft")
    many = many or len(first) > _FEW
    for words_above, run in groupby(chain(first, cells), caption):
        if lifted:
            output.show(words_above, "soft", indent)
        while some := [[row[place] for place in kept] for row in islice(run, _FEW)]:
            _print(some, fitted, indent, many)


def _total(widths: Iterable[int]) -> int:
    return sum(width + _GAP for width in widths) - _GAP


def _narrowed(widths: list[int], longest_words: list[int], room: int) -> list[int]:
    """Cells break between words first, and then inside the longest."""
    widths = list(widths)
    while _total(widths) > room and max(widths) > 1:
        breakable = [place for place, width in enumerate(widths) if width > longest_words[place]]
        widths[max(breakable or range(len(widths)), key=widths.__getitem__)] -= 1
    return widths


def _print(rows: list[Row], widths: list[int], indent: int, many: bool, style: str | None = None) -> None:
    # Rich takes about a millisecond a row. Among thousands, those that need no folding are only padded.
    if many and all(
        len(cell) <= wide and cell.isascii() for row in rows for cell, wide in zip(row, widths, strict=True)
    ):
        lines = [(" " * _GAP).join(map(str.ljust, row, widths)) for row in rows]
    else:
        lines = _folded(rows, widths)
    for line in lines:
        print(output.styled(" " * indent + line.rstrip(), style))


def _folded(rows: list[Row], widths: list[int]) -> list[str]:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table.grid(*(Column(width=wide, overflow="fold") for wide in widths), padding=(0, _GAP, 0, 0))
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=_total(widths) + _GAP, height=25, color_system=None)
    return ["".join(part.text for part in line) for line in console.render_lines(table, pad=False)]
