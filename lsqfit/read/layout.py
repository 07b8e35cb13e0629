"""The layout of one table: its separator, its header and its columns."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from lsqfit.options import Reading
from lsqfit.read.dates import STAMP, are_compact_dates, is_date
from lsqfit.read.header import Header, are_counts, column_spans, find_header, has_row_names
from lsqfit.read.lines import (
    EMPTY,
    QUANTITY,
    SEPARATORS,
    SPACES,
    VALUE,
    WORD,
    Dialect,
    Line,
    Survey,
    comment_pattern,
    filled_length,
    is_setting,
    says_nothing,
    shape_of,
    survey_of,
    word_spans,
)
from lsqfit.read.numbers import PLUS_MINUS, UNIT, is_number
from lsqfit.read.table import SAMPLE_ROWS, unique_names

_LINES_FOR_SEPARATOR = 20
_LONG_LINE = 500  # characters; a few such lines show the separator
# Between spaces, these may be one cell, as a date and its time may: a number and its unit, and a name of several words.
_QUANTITY = rf"[-+]?[\d.,]+(?:(?:{PLUS_MINUS})? (?:{UNIT})|{PLUS_MINUS})"
_WORDS = r"[^\W\d]\S*(?: (?!NA\b|NaN\b|nan\b)[(&]?[^\W\d]\S*)+"


class Layout(NamedTuple):
    survey: Survey
    header: Header
    first_sound_line: int
    titles: list[str]  # one for each column
    margins: list[int]  # the columns of row names, row numbers and settings
    spans: list[tuple[int, int]]  # where the columns stand, if spaces align them

    @property
    def dialect(self) -> Dialect:
        return self.survey.dialect

    @property
    def width(self) -> int:
        return len(self.titles)

    @property
    def names(self) -> list[str]:
        return unique_names([" ".join(title.split()) for title in self.titles])

    @property
    def units(self) -> dict[str, str]:
        return {name: unit for name, unit in zip(self.names, self.header.units, strict=False) if unit}

    @property
    def frame(self) -> int:
        """1 if a bar opens each row, as in Markdown. The empty cell before it is no column."""
        is_barred = self.dialect.delimiter in "|│" and any(self.header.titles) and not self.titles[0]
        return int(is_barred and all(shape[0] == EMPTY for shape in self.survey.shapes))

    @property
    def outline(self) -> object:
        """The same for tables that may be parts of one."""
        return self.dialect.delimiter, self.survey.length, self.survey.numeric[0], self.survey.is_labelled

    def is_read_like(self, other: "Layout") -> bool:
        return (self.dialect, self.titles) == (other.dialect, other.titles)


def may_be_first_row(
    line: Line, below: Callable[[], Iterator[Line]], above: Sequence[Line], plain: Dialect, alike: int
) -> bool:
    """Prose has numbers too. A line that has words needs `alike` rows like it below, or else a header."""
    for delimiter in plain.delimiter or [*(mark for mark in SEPARATORS if mark in line.text), SPACES]:
        dialect = plain._replace(delimiter=delimiter)
        shape = shape_of(line.text, dialect)
        if VALUE not in shape and QUANTITY not in shape:
            # A header such as well,OD 450 has a number too, if it is split at its spaces.
            shapes = (shape_of(each.text, dialect) for each in islice(below(), 3))
            if len(shape) > 1 and any(len(each) == len(shape) and VALUE in each for each in shapes):
                return False
            continue
        if WORD not in shape:
            return True
        texts = (each.text for each in islice(below(), 10))
        following = list(islice((text for text in texts if not says_nothing(text, dialect)), alike)) or [""]
        titles = shape_of(
            next((each.text for each in reversed(above) if not says_nothing(each.text, dialect)), ""), dialect
        )
        is_headed = len(titles) == len(shape) and VALUE not in titles
        if is_headed and not re.search(r"\d", following[0]):
            return True
        if all(_are_alike(shape, shape_of(text, dialect), dialect) for text in following[: 1 if is_headed else None]):
            return True
    return False


def _are_alike(one: str, other: str, dialect: Dialect) -> bool:
    """As many cells, and a value in the same place. Lines that are mostly words, between spaces, must be the same."""
    if dialect.delimiter == SPACES and one.count(WORD) > one.count(VALUE):
        return one == other
    return len(one) == len(other) and any(a == b and a in (VALUE, QUANTITY) for a, b in zip(one, other, strict=True))


def find_layout(
    ahead: Callable[[], Iterator[Line]], above: Sequence[Line], plain: Dialect, reading: Reading
) -> Layout | None:
    """Of the table that has the first line `ahead` for a sound row, if there is one."""
    lines = list(islice(ahead(), _LINES_FOR_SEPARATOR if len(next(ahead()).text) < _LONG_LINE else 5))
    best = _best_candidate(lines, above, plain, reading)
    if best is None or not best.table.is_sound(best.table.shapes[0]) or len(best.table.shapes[0]) != best.table.length:
        return None
    dialect = best.table.dialect
    if len(best.table.rows) == 1 and is_setting(lines[0].text, dialect):
        return None
    if best.table.is_labelled and dialect.comment == comment_pattern(reading.missing):
        dialect = dialect._replace(comment=comment_pattern(reading.missing, r"\d"))  # '#3' is a label here
    rows = list(islice(ahead(), SAMPLE_ROWS))
    table = survey_of(rows, dialect, best.header.titles) or best.table
    header = find_header(table, above, rows[0], reading)
    # The rows above the first sound one count too, and a header of numbers does not.
    rows = [line for line in (*above, *rows) if line.number >= header.data_line]
    if rows and rows[0] != table.rows[0]:
        whole = survey_of(rows, dialect, header.titles)
        table = whole if whole and whole.rows[-1].number >= table.rows[:_LINES_FOR_SEPARATOR][-1].number else table
    return laid_out(table, header, above, lines[0])


def laid_out(table: Survey, header: Header, above: Sequence[Line], first: Line) -> Layout:
    filled = sorted(len(shape.rstrip()) for shape in table.shapes)
    titles = list(header.titles)
    if titles and len(titles) == table.width - 1 and has_row_names(table) and _lacks_first_name(table, header, above):
        titles.insert(0, "")
    if table.beside:
        width = max(filled_length(titles), filled[-1])
    elif titles:
        width = max(filled_length(titles), min(len(titles), filled[len(filled) // 2]))
    else:
        width = table.width
    titles = _over_replicates([*titles, *[""] * width][:width], table)
    has_unnamed_index = bool(header.titles) and width > 1 and re.fullmatch(r"|#|Unnamed: 0", titles[0])
    margins = table.beside + ([0] if has_unnamed_index and _only_tells_rows_apart(table, width) else [])
    spans = column_spans(table) if table.dialect.delimiter == SPACES and table.length == width else []
    return Layout(table._replace(columns=width), header, first.number, titles, margins, spans)


def _only_tells_rows_apart(table: Survey, width: int) -> bool:
    """Of a first column without a name. Dates say more. Without another x, so do 1990, 1995 and 2021Q1."""
    cells = [table.cells(row)[0] for row in table.rows]
    numbers = list(filter(is_number, cells))
    dates = [is_date(cell, table.dialect.date_format) for cell in cells[:9]]
    if 2 * sum(dates) > len(dates) or are_compact_dates(numbers, ""):
        return False
    if not all(map(str.isdecimal, numbers)) or len(set(numbers)) < len(numbers):
        return False
    return width > 2 or (are_counts(numbers) and (bool(numbers) or not cells[0][:1].isdigit()))


def _over_replicates(titles: list[str], table: Survey) -> list[str]:
    """In dose,Control,,Treated, each name stands over the untitled columns of numbers after it too."""
    numeric = set(table.numeric)
    spread = list(titles)
    for place in range(1, len(titles)):
        if not titles[place] and {place - 1, place} <= numeric:
            spread[place] = spread[place - 1]
    return spread if sum(map(str.__ne__, titles, spread)) > 1 and sum(map(bool, titles)) > 1 else titles


def _lacks_first_name(table: Survey, header: Header, above: Sequence[Line]) -> bool:
    """Whether a header that is one short leaves out row names, and not a note at the end or a decimal comma."""
    first_row = table.rows[0].text
    text = next((line.text for line in above if line.number == header.line), "")
    indent = len(text) - len(text.lstrip())
    is_indented = table.dialect.delimiter == SPACES and indent >= max(2, word_spans(first_row)[0][1])
    if 0 not in table.numeric or is_indented or first_row.lstrip().startswith('"'):
        return True
    rows = [table.cells(row) for row in table.rows]
    if table.length - 1 in table.worded and (len(table.lengths) > 1 or len({row[-1] for row in rows}) == 1):
        return False  # a note, since only some rows have it, or it is the same on all
    are_whole = all(cell.lstrip("-").isdecimal() for row in rows for cell in row[1:])
    return are_counts([row[0] for row in rows]) and not (are_whole and table.dialect.delimiter == ",")


class _Split(NamedTuple):
    """The rows and their header, as one separator splits them."""

    table: Survey
    header: Header

    @property
    def fits_header(self) -> bool:
        return self.table.length in (len(self.header.titles), filled_length(self.header.titles))

    @property
    def explained(self) -> int:
        """How many characters it reads as values."""
        rows = zip(map(self.table.cells, self.table.rows), self.table.shapes, strict=True)
        pairs = (pair for cells, shape in rows for pair in zip(cells, shape, strict=True))
        return sum(len(cell) - cell.count(" ") for cell, letter in pairs if letter in (VALUE, QUANTITY))

    @property
    def is_ragged(self) -> bool:
        return len({len(shape.rstrip()) for shape in self.table.shapes}) > 1

    @property
    def has_glued_numbers(self) -> bool:
        """Whether some cell is several numbers with spaces between them, a sign of the wrong separator."""
        dialect = self.table.dialect
        # There, 600 800 is no number with its thousands set apart. A bar in a matrix may only part A from b.
        is_never_grouped = dialect.delimiter == "," or (dialect.delimiter == "|" and dialect.is_matrix)
        return any(
            len(parts := cell.split()) > 1 and all(map(is_number, parts))
            for row, shape in zip(self.table.rows, self.table.shapes, strict=True)
            for cell, letter in zip(self.table.cells(row), shape, strict=True)
            if letter != VALUE or is_never_grouped
        )


def _best_candidate(lines: list[Line], above: Sequence[Line], plain: Dialect, reading: Reading) -> _Split | None:
    """A separator character wins over spaces, unless spaces make better sense of the rows."""
    text = "\n".join(line.text for line in lines)

    def tried(delimiters: Iterable[str], least: int = 2) -> list[_Split]:
        dialects = [
            plain._replace(delimiter=delimiter, joins=joins)
            for delimiter in delimiters
            for joins in (_joins(lines) if delimiter == SPACES else [""])
        ]
        surveys = filter(None, (survey_of(lines, dialect) for dialect in dialects))
        tables = (each for each in surveys if each.length >= least or (each.dialect.joins and each.value == QUANTITY))
        return [_Split(table, find_header(table, above, lines[0], reading)) for table in tables]

    def evenness(each: _Split) -> tuple[bool, bool]:
        return each.fits_header, not each.is_ragged

    if plain.delimiter:
        return max(tried(plain.delimiter, least=1), key=evenness, default=None)
    is_comma_taken = reading.decimal == "," and not re.search('",|,"', text)
    marks = SEPARATORS.replace(",", "") if is_comma_taken else SEPARATORS
    marked = tried(mark for mark in marks if mark in text)
    best = marked[0] if len(marked) == 1 else max(marked, key=lambda each: each.explained, default=None)
    is_settled = best and best.table.dialect.delimiter in ";|" and best.fits_header
    spaced = tried(SPACES) if not is_settled and re.search(r"\S[ \t]+\S", text) else []
    rival = max(spaced, key=evenness, default=None)
    if best and rival and rival.explained >= best.explained:
        is_aligned_by_tabs = best.table.dialect.delimiter == "\t" and best.is_ragged and not rival.is_ragged
        if best.has_glued_numbers or (not best.fits_header and (rival.fits_header or is_aligned_by_tabs)):
            return rival
    return best or rival or next(iter(tried(";" if is_comma_taken else ",", least=1)), None)  # one column


def _joins(lines: Sequence[Line]) -> list[str]:
    """The ways to split between spaces, in the order in which they win a tie."""

    def is_in(pattern: str, line: Line) -> bool:
        return bool(re.search(rf"(?<!\S)(?:{pattern})(?!\S)", line.text))

    stamps = [STAMP] if any(is_in(STAMP, line) for line in lines) else []
    ways = [stamps, []]
    if all(is_in(_QUANTITY, line) for line in lines[:2]):  # on some rows alone, a letter is rather a note
        ways.append([*stamps, _QUANTITY])
    if any(is_in(_WORDS, line) for line in lines):
        ways.append([*stamps, _WORDS])
    return list(dict.fromkeys(map("|".join, ways)))
