"""Totals and notes under a table."""

import math
import re

from lsqfit.data.text.chunks import Chunk
from lsqfit.data.text.layout import Layout
from lsqfit.data.text.records import SPACES, is_rule, records
from lsqfit.data.text.survey import DAMAGED, VALUE, WORD, shape_of
from lsqfit.errors import quoted
from lsqfit.options import Reading
from lsqfit.results.base import Notice

_MOST_LINES = 100
_TOTAL = (
    r"(?i)(?:grand[- ]?|sub-?)?(?:totals?(?: .*)?|totale|totaal|sums?|summe|somme|suma|gesamt|Σ|合计|合計|итого|all"
    r"|means?|averages?|avg|mittelwert|median)(?: \(.*\))?[:.]?"
)
# These are also names and categories, so they count only in the company of the others or below a blank line.
_STATISTIC = r"(?i)(?:min(?:imum)?|max(?:imum)?|n|count|sd|se|sem|st?d\.? ?dev|std|variance)[:.]?"


def without_footer(chunk: Chunk, layout: Layout, reading: Reading, source: str) -> tuple[Chunk, tuple[Notice, ...]]:
    """Take the footer off the last chunk, with a warning for each line of it. A matrix loses only blank lines."""
    tail = chunk.data.rsplit(b"\n", _MOST_LINES + 1)[:-1][-_MOST_LINES:]
    lines = [line.decode(errors="surrogateescape") for line in tail]
    first = chunk.first_line + chunk.lines - len(lines)
    kept = len(lines)
    notices: list[Notice] = []
    unsure: list[Notice] = []  # rows that are footer only if something above them is
    for place, line in reversed(list(enumerate(lines))):
        if line.count('"') % 2:
            break
        cells = [cell.strip() for row in records(line, first + place, layout.dialect, source) for cell in row.cells]
        if any(cells) and not is_rule(line) and line.strip("\x1a\0\r"):
            code, is_sure = (None, False) if reading.matrix else _classified(cells, layout, reading)
            if code is None:
                break
            reason = "which is a summary and no observation" if code == "totals-row" else "a note under the table"
            unsure.append(Notice(code, f"{source}, line {first + place}: left out {quoted(line.strip())}, {reason}."))
            if not (is_sure or code == "totals-row" in {each.code for each in notices}):
                continue
        notices, unsure, kept = notices + unsure, [], place
    if kept == len(lines):
        return chunk, ()
    size = len(chunk.data) - sum(len(line) + 1 for line in tail[kept:])
    return chunk._replace(data=chunk.data[:size], lines=chunk.lines - len(lines) + kept), tuple(reversed(notices))


def _classified(cells: list[str], layout: Layout, reading: Reading) -> tuple[str | None, bool]:
    """The warning's code, or None for a data row; and whether the row is footer whatever stands above it."""
    for place, cell in enumerate(cells[: layout.width]):
        is_total = bool(re.fullmatch(_TOTAL, cell))
        # A label that other rows use too is a category.
        if (is_total or re.fullmatch(_STATISTIC, cell)) and sum(row[place] == cell for row in layout.sample) < 2:
            return "totals-row", is_total or place in layout.numeric
    if _adds_up(cells, layout):
        return "totals-row", True
    shape = shape_of(cells, reading)
    if _is_prose(cells, shape, layout):
        return "footer", True
    at_numbers = {shape[column] for column in layout.numeric if column < len(shape)}
    return "footer" if at_numbers.isdisjoint((VALUE, DAMAGED)) and WORD in at_numbers else None, False


def _adds_up(cells: list[str], layout: Layout) -> bool:
    """Whether the row lacks the label that the others have, and holds their sums."""
    if cells[0] or 0 in layout.numeric or len(cells) < layout.width:
        return False
    above = [row for row in layout.sample if row[0]]
    try:
        columns = [[float(row[place].replace(",", ".")) for row in (cells, *above)] for place in layout.numeric]
    except ValueError:
        return False
    return len(above) > 1 and all(math.isclose(total, sum(rest), rel_tol=1e-6) for total, *rest in columns)


def _is_prose(cells: list[str], shape: str, layout: Layout) -> bool:
    """A line of words that cannot be a row of this table."""
    if shape[0] != WORD or cells[0].startswith("<") or layout.width == 1:
        return False
    if layout.dialect.delimiter == SPACES:
        return len(cells) != layout.width and (0 in layout.numeric or VALUE not in shape)
    could_be_label = 0 not in layout.numeric and ":" not in cells[0] and len(cells[0].split()) < 4
    return not (any(cells[1:]) or could_be_label) or bool(re.match(r"(?i)(?:source|note)s?:", cells[0]))
