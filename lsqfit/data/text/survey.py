"""Find the separator, and the rows and columns that hold the numbers, in the first lines of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from lsqfit.data.cells import MISSING, is_number
from lsqfit.data.dates import is_date
from lsqfit.data.table import MAX_COLUMNS
from lsqfit.data.text.records import Dialect, filled_length, is_rule, records, without_comment
from lsqfit.errors import DataError
from lsqfit.options import Reading

# A row's shape has one of these letters for each cell.
VALUE, ABSENT, BLANK, DAMAGED, WORD = "vm dw"
_NEARLY_A_NUMBER = re.compile(r"[<>~≈(]? ?[-+−]?(?:\.?\d|inf(?:inity)?$)", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]
    shape: str


class Survey(NamedTuple):
    """The first lines as one dialect splits them."""

    dialect: Dialect
    rows: list[Row]  # without comments and blank lines
    body: list[Row]  # the run of rows with the most values
    length: int  # the body's usual number of cells
    numeric: list[int]  # the columns that mostly hold values
    beside: list[int]  # the columns of settings next to the table
    score: int  # the characters that it explains as values


def shape_of(cells: Sequence[str], reading: Reading) -> str:
    return "".join([_letter(cell, reading) for cell in cells])


def _letter(cell: str, reading: Reading) -> str:
    if not cell:
        return BLANK
    if cell in MISSING or cell in reading.missing:
        return ABSENT
    if is_number(cell, fractions=reading.matrix) or is_date(cell, reading.date_format):
        return VALUE
    return DAMAGED if _NEARLY_A_NUMBER.match(cell) else WORD


def survey(lines: Sequence[str], first_line: int, dialect: Dialect, reading: Reading, source: str) -> Survey | None:
    rows = []
    with suppress(DataError):  # the sample may end inside quotes; a real fault is reported when the rows are read
        for line, raw in records("\n".join(lines), first_line, dialect, source):
            cells = [cell.strip() for cell in (without_comment(raw, None) if "#" in lines[line - first_line] else raw)]
            if len(cells) > MAX_COLUMNS:
                break
            if any(cells) and not is_rule(lines[line - first_line]):
                rows.append(Row(line, cells, shape_of(cells, reading)))
    runs = groupby(rows, key=lambda row: VALUE in row.shape or WORD not in row.shape)
    body = max(_without_settings([list(run) for _, run in runs]), key=_values, default=[])
    shapes = Counter(row.shape for row in body if VALUE in row.shape)
    if not shapes:
        return None
    length = Counter(len(shape) for shape in shapes.elements()).most_common(1)[0][0]
    letters = _columns(list(shapes.elements()))
    above = [row.shape for row in rows[: rows.index(body[0])][-1:]]
    beside = [] if reading.matrix else _settings_columns(letters, _columns([*above, *shapes]))
    numeric = [
        place
        for place, column in enumerate(letters[:length])
        if column.count(VALUE) >= max(1, column.count(WORD) + column.count(DAMAGED)) and place not in beside
    ]
    score = sum(
        len(cell) - cell.count(" ")
        for row in rows
        for cell, letter in zip(row.cells, row.shape, strict=True)
        if letter == VALUE
    )
    numeric = numeric or [place for place, column in enumerate(letters) if VALUE in column]
    return Survey(dialect, rows, body, length, numeric, beside, score)


def _without_settings(runs: list[list[Row]]) -> list[list[Row]]:
    """Lines of name and value at the very top are not the table, however many, if rows of numbers follow."""
    if runs and all(row.shape[0] == WORD and len(row.shape) <= 3 for row in runs[0]) and _values(runs[0]):
        return runs[1:] if any(sum(row.shape[0] == VALUE for row in run) > 2 for run in runs[1:]) else runs
    return runs


def _values(rows: list[Row]) -> int:
    return sum(row.shape.count(VALUE) for row in rows)


def _columns(shapes: list[str]) -> list[str]:
    width = max(map(len, shapes))
    return ["".join(column) for column in zip(*(shape.ljust(width) for shape in shapes), strict=True)]


def _settings_columns(letters: list[str], with_header: list[str]) -> list[int]:
    """Columns that an empty, untitled column sets apart, and that are labelled or stop early."""
    spans = groupby(range(len(letters)), key=lambda place: bool(with_header[place].strip()))
    blocks = [list(span) for filled, span in spans if filled]
    rows = len(letters[0])
    heights = [max(len(letters[place].rstrip()) for place in block) for block in blocks]
    return [
        place
        for block, height in zip(blocks, heights, strict=True)
        if height < max(heights) and (WORD in letters[block[0]] or height <= rows / 2)
        for place in block
    ]


def is_ragged(found: Survey) -> bool:
    return len({filled_length(row.cells) for row in found.body}) > 1


def has_glued_numbers(found: Survey) -> bool:
    """Whether some cell is several numbers with spaces between them, a sign of the wrong separator."""
    return any(
        len(parts := cell.split()) > 1 and all(map(is_number, parts))
        for row in found.body[:20]
        for cell, letter in zip(row.cells, row.shape, strict=True)
        if letter != VALUE or found.dialect.delimiter == ","
    )
