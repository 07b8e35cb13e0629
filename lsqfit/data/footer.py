"""Totals and notes under a table."""

import re

from lsqfit.data.chunks import Chunk
from lsqfit.data.layout import Layout
from lsqfit.data.records import SPACES, is_rule, records
from lsqfit.data.survey import DAMAGED, VALUE, WORD, shape_of
from lsqfit.errors import quoted
from lsqfit.options import Reading
from lsqfit.results.base import Notice

_MOST_LINES = 100
_TOTAL = (
    r"(?i)(?:(?:grand|sub)[- ]?)?(?:totals?|totale|totaal|sums?|summe|somme|suma|gesamt|Σ|合计|合計|итого"
    r"|means?|averages?|avg|mittelwert|median|min(?:imum)?|max(?:imum)?|count|sd|st?d\.? ?dev|std)(?: \(.*\))?[:.]?"
)


def without_footer(chunk: Chunk, layout: Layout, reading: Reading, source: str) -> tuple[Chunk, tuple[Notice, ...]]:
    """Take the footer off the last chunk, with a warning for each line of it. A matrix loses only blank lines."""
    tail = chunk.data.rsplit(b"\n", _MOST_LINES + 1)[:-1][-_MOST_LINES:]
    lines = [line.decode(errors="surrogateescape") for line in tail]
    first = chunk.first_line + chunk.lines - len(lines)
    kept = len(lines)
    notices: list[Notice] = []
    apart: list[Notice] = []  # rows of words, which are notes only below a blank line
    for place in reversed(range(len(lines))):
        line = lines[place]
        if line.count('"') % 2:
            break
        cells = [
            cell.strip() for record in records(line, first + place, layout.dialect, source) for cell in record.cells
        ]
        if not any(cells) or is_rule(line) or line.strip() == "\x1a":
            notices, apart, kept = notices + apart, [], place
            continue
        where = f"{source}, line {first + place}: left out {quoted(line.strip())}"
        shape = shape_of(cells, reading)
        at_numbers = "".join(shape[column] for column in layout.numeric if column < len(shape))
        if reading.matrix:
            break
        if _is_total(cells, layout):
            notice = Notice("totals-row", f"{where}, which is a summary and no observation.")
        elif _is_prose(cells, shape, layout) or not (VALUE in at_numbers or DAMAGED in at_numbers):
            notice = Notice("footer", f"{where}, a note under the table.")
            if not _is_prose(cells, shape, layout):
                apart.append(notice)
                continue
        else:
            break
        if apart:
            break
        notices, kept = [*notices, notice], place
    if kept == len(lines):
        return chunk, ()
    size = len(chunk.data) - sum(len(line) + 1 for line in tail[kept:])
    return chunk._replace(data=chunk.data[:size], lines=chunk.lines - len(lines) + kept), tuple(reversed(notices))


def _is_total(cells: list[str], layout: Layout) -> bool:
    """A label such as 'min' may also be a category that the rows above use."""
    for place, cell in enumerate(cells[: layout.width]):
        if re.fullmatch(_TOTAL, cell):
            return sum(row[place] == cell for row in layout.sample) < 2 and not (
                cell == "Max" and place not in layout.numeric  # a name, more often than not
            )
    return False


def _is_prose(cells: list[str], shape: str, layout: Layout) -> bool:
    """A line of words that cannot be a row of this table."""
    starts_with_word = shape[0] == WORD and not cells[0].startswith("<")
    if layout.dialect.delimiter == SPACES:
        return starts_with_word and len(cells) != layout.width and (0 in layout.numeric or VALUE not in shape)
    return starts_with_word and layout.width > 1 and not any(cells[1:])
