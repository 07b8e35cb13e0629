"""Single lines of a text: where each ends, its cells, its shape, and its kind in a table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lsqfit.read.dates import is_date
from lsqfit.read.numbers import MISSING, SPREADSHEET_ERRORS, is_number, is_quantity
from lsqfit.read.source import holds_pair
from lsqfit.read.table import SAMPLE_ROWS

SEPARATORS = "\t;|│,"
SPACES = " "  # as a delimiter: any run of spaces and tabs

# A shape has one of these letters for each cell of a line.
VALUE = "v"  # a number or a date
QUANTITY = "q"  # 2 mm or (200): a number under a header, but perhaps a name within one
ABSENT = "m"  # a mark for a missing value, such as NA
EMPTY = " "
GARBLED = "g"  # it starts like a number, as 2.2.1 and <5 do
WORD = "w"

# The labels of summary rows, by the statistic that they name. All but the sure ones are names too, as Max and SD are.
SURE_LABELS = {
    "sum": "total totals totale totales totaal gesamt sum sums summe somme suma σ 合计 合計 итого",
    "subtotal": "subtotal subtotals grandtotal zwischensumme",
    "mean": "mean means mittelwert",
    "median": "median",
    "sd": "stdev stddev standarddeviation",
    "se": "stderr standarderror",
    "variance": "variance",
}
AMBIGUOUS_LABELS = {
    "average": "average averages avg all",
    "sd": "sd std",
    "se": "se sem",
    "min": "min minimum",
    "max": "max maximum",
    "count": "n count",
}
_LABELS = {
    word: (statistic, labels is SURE_LABELS)
    for labels in (SURE_LABELS, AMBIGUOUS_LABELS)
    for statistic, words in labels.items()
    for word in words.split()
}

_ALL_ONES = str.maketrans("023456789", "1" * 9)
_ABSENT_MARKS = frozenset(mark.translate(_ALL_ONES) for mark in MISSING)
_LONGEST_CACHED = 500  # characters
_SAMPLE_CHARACTERS, _FEWEST_ROWS = 40_000, 12


class Dialect(NamedTuple):
    delimiter: str  # empty while it is unknown
    comment: str  # a pattern for the start of a comment line
    joins: str = ""  # a pattern for what is one cell though it holds spaces, such as a date and its time
    missing: tuple[str, ...] = ()
    date_format: str | None = None
    is_matrix: bool = False  # 1/3 is then a number, and no row is a summary or a setting


class Line(NamedTuple):
    """A line without its line end. Lines that a quoted cell runs across count as one."""

    number: int
    text: str

    @property
    def next_number(self) -> int:
        return self.number + self.text.count("\n") + 1

    def encoded(self) -> bytes:
        return self.text.encode(errors="surrogateescape") + b"\n"


def line_at(data: bytes, start: int, number: int, delimiter: str = "") -> tuple[Line, int]:
    """The line that begins at `start`, and where the next one does."""
    end = data.index(b"\n", start) + 1
    if data.find(b'"', start, end) >= 0 and (match := _quoted_line(delimiter).match(data, start)):
        end = match.end()
    return Line(number, data[start:end].decode(errors="surrogateescape").rstrip("\r\n")), end


def lines_from(data: bytes, start: int, number: int, delimiter: str = "") -> Iterator[Line]:
    while start < len(data):
        line, start = line_at(data, start, number, delimiter)
        number = line.next_number
        yield line


@cache
def _quoted_line(delimiter: str) -> re.Pattern[bytes]:
    """A quote counts only if it opens a cell, and its partner ends one. Any other is text, and so is a comment's."""
    marks = re.escape(",;|\t" + delimiter.strip()).encode()
    cell = rb'(?: *"[^"]*(?:""[^"]*)*"(?= *[%s\r\n]))?[^%s\n]*' % (marks, marks)
    return re.compile(rb"(?![ \t]*#\s)%s(?:[%s]%s)*\n" % (cell, marks, cell))


def cut(texts: Iterable[str], dialect: Dialect) -> list[list[str]]:
    """The cells of each line, which may end in spaces. A line that leaves a quote open swallows the next."""
    if dialect.delimiter == SPACES:
        return [_between_spaces(text, dialect.joins) for text in texts]
    if dialect.delimiter == "|":  # Markdown's bold
        texts = (re.sub(r"\*\*([^*|]+)\*\*", r"\1", text) if "**" in text else text for text in texts)
    return list(csv.reader(texts, delimiter=dialect.delimiter, skipinitialspace=True))


def _between_spaces(text: str, joins: str) -> list[str]:
    if text.isascii() and '"' not in text and not joins:
        return text.split()
    joined = rf"(?:{joins})(?=\s|$)|" if joins else ""
    cells = re.findall(rf'"((?:[^"]|"")*)"(?=[ \t\r]|$)|({joined}[^ \t\r]+)', text)
    return [bare or inner.replace('""', '"') for inner, bare in cells]


def cells_of(text: str, dialect: Dialect) -> list[str]:
    """One line's cells, trimmed. A line that cannot be cut is one cell, for the reader of rows to report."""
    text = text.strip("\ufeff\x1a\0")
    try:
        cells = cut([text], dialect)[0] or [""]
    except csv.Error:
        cells = text.split(dialect.delimiter) if '"' not in text else [text]
    return list(map(str.strip, without_comment(cells, None) if "#" in text else cells))


def without_comment(cells: list[str], width: int | None) -> list[str]:
    """Cut a comment that follows a number or the row's last cell. With `width` unknown, '#3' is kept as a label."""
    for place in range(0 if width is None else width - 1, len(cells)):
        before, mark, after = cells[place].partition("#")
        if not mark or cells[place].strip() in MISSING or (width is None and after[:1].isdigit()):
            continue
        if is_number(before.strip()) and (before[-1].isspace() or after[:1].isspace()):
            return [*cells[:place], before]
        beyond = place >= width if width is not None else place > 0 and is_number(cells[place - 1].strip())
        if beyond and not before.strip():
            return cells[:place]
    return cells


def filled_length(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that holds something."""
    length = len(cells)
    while length and not cells[length - 1].strip():
        length -= 1
    return length


def word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer(r"\S+", text.expandtabs())]


def shape_of(text: str, dialect: Dialect) -> str:
    # Which digits a line has does not matter, and without them most lines are repeats.
    text = text if "#" in text else text.translate(_ALL_ONES)
    return (_shape if len(text) < _LONGEST_CACHED else _shape.__wrapped__)(text, dialect)


@lru_cache(4096)
def _shape(text: str, dialect: Dialect) -> str:
    return "".join([letter_of(cell, dialect) for cell in cells_of(text, dialect)])


def letter_of(cell: str, dialect: Dialect) -> str:
    return _letter(cell[:_LONGEST_CACHED].translate(_ALL_ONES), dialect)


@lru_cache(4096)
def _letter(cell: str, dialect: Dialect) -> str:
    if not cell:
        return EMPTY
    if dialect.delimiter == SPACES and cell.endswith(","):
        return GARBLED if cell[0].isdigit() else WORD  # in '1, 2' the comma is a separator
    if is_number(cell, fractions=dialect.is_matrix) or is_date(cell, dialect.date_format):
        return VALUE
    if cell in _ABSENT_MARKS or any(cell == mark.translate(_ALL_ONES) for mark in dialect.missing):
        return ABSENT
    if is_quantity(cell):
        return QUANTITY
    return GARBLED if re.match(r"(?i)[<>~≈(]? ?[-+−]?(?:\.?\d|inf(?:inity)?$)", cell) else WORD


def comment_pattern(missing: Sequence[str], labels: str | None = None) -> str:
    """A missing value that starts with # is no comment. Nor is a row's label: `labels` matches what follows its #."""
    marks = [re.escape(text[1:]) for text in (*SPREADSHEET_ERRORS, *missing) if re.match("#.", text)]
    hashed = "#(?!" + "|".join([*marks, "##+[,;|][^,;|]", *filter(None, [labels])]) + ")"
    return rf"[ \t]*{hashed}" if labels else rf"[ \t]*(?:{hashed}|%[%\s]|//|@\s)"


def is_comment(text: str, dialect: Dialect) -> bool:
    return text.lstrip(" \t").startswith(("#", "%", "/", "@")) and bool(re.match(dialect.comment, text))


def comment_starts(data: bytes, dialect: Dialect) -> list[int]:
    """Where the comment lines of a long text begin."""
    marks = [mark for mark in b"#%@" if mark in data] + [ord("/")] * holds_pair(data, b"//")
    if not marks:
        return []
    codes, comment = np.frombuffer(data, np.uint8), re.compile(dialect.comment.encode())
    opens_word = np.logical_or.reduce([codes[1:] == mark for mark in marks]) & (codes[:-1] <= ord(" "))
    starts = (data.rfind(b"\n", 0, position) + 1 for position in [0, *(np.flatnonzero(opens_word) + 1).tolist()])
    return [start for start in dict.fromkeys(starts) if comment.match(data, start)]


def is_blank(text: str, dialect: Dialect) -> bool:
    """Whether a line is empty, has only separators, or is only drawn, as under a header."""
    return not text.strip(f' \t"\x1a\0{dialect.delimiter}') or is_rule(text)


def says_nothing(text: str, dialect: Dialect) -> bool:
    return is_blank(text, dialect) or is_comment(text, dialect)


def is_rule(text: str) -> bool:
    is_drawn = not text.strip("-=_+:| \t─━═│┃┆┌┐└┘├┤┬┴┼╞╡╪╌")
    return is_drawn and bool(re.search(r"[-=_─━═╌]{4}|\| ?:?-(?:--|-?:)|:-|-\+-|^\| ?-+ ?\| ?-", text))


def is_mark(text: str) -> bool:
    """Whether a line only marks where something begins or ends, as [Data] and *** end of header *** do."""
    framed = r"([-*<>=])\1[^,;\t|A-Za-z]*[A-Za-z][^,;\t|]*[-*<>=]"
    return bool(re.fullmatch(rf"(?:{framed}|\[[^\],;\t]+\]|</?\w+>|```\w*)[\s,;]*", text.lstrip()))


def is_note(text: str) -> bool:
    return bool(re.match(r'(?i)"?(?:source|note)s?:', text))


def is_setting(text: str, dialect: Dialect) -> bool:
    """Whether a line starts with a key, as 'Gain: 5', 'Operator:,Kim' and '/station=7' do. 'x:,y:' are names."""
    if ":" not in text and "=" not in text:
        return False
    cells = list(filter(None, cells_of(text, dialect)))
    keys = [bool(re.match(r"[A-Za-z][\w ]*[:=]\s|/\w+=|[^:]*[:=]$", cell)) for cell in cells]
    if dialect.delimiter == SPACES and re.match(r"[A-Za-z][\w ]*[:=]\s", text):
        return True
    return keys[:1] == [True] and not (len(keys) > 1 and all(keys))


def is_one_word(text: str, dialect: Dialect) -> bool:
    """Whether a line says one thing, once or in every cell, as ERROR and ERR,ERR do."""
    return len(set(cells_of(text, dialect)) - {""}) == 1


def first_lines(lines: Iterable[Line]) -> Iterator[Line]:
    """As many as are needed to judge a table by."""
    characters = 0
    for count, line in enumerate(lines):
        if count == SAMPLE_ROWS or (characters > _SAMPLE_CHARACTERS and count >= _FEWEST_ROWS):
            return
        characters += len(line.text)
        yield line


class LineKind(Enum):
    BLANK = auto()
    COMMENT = auto()
    ROW = auto()  # wherever it stands, even if some cell of it is damaged
    DAMAGED = auto()  # a row if it stands next to one. It is read as one, so that it is reported and never skipped
    SUMMARY = auto()  # beyond doubt. A row with a label such as Total is left for summaries.py to check
    WORDS = auto()


class SummaryLabel(NamedTuple):
    text: str
    statistic: str  # a key of SURE_LABELS or AMBIGUOUS_LABELS, or "phrase", as in 'Total sales' and 'Total Recall'
    is_sure: bool
    place: int


class Survey(NamedTuple):
    """What the first rows of a table show: how many cells they have, and which columns hold the numbers."""

    dialect: Dialect
    rows: list[Line]
    shapes: list[str]
    length: int  # the usual number of cells
    width: int  # the same, without the empty ones that a separator at the end of each row leaves
    columns: int  # the same, or more if the header names columns that the first rows leave empty
    lengths: set[int]  # every number of cells that a row has
    value: str  # the letter of its values: QUANTITY if none is a bare number
    numeric: list[int]  # the columns that mostly hold values
    worded: list[int]  # the columns that mostly hold words
    beside: list[int]  # the columns of settings next to the table

    @property
    def is_labelled(self) -> bool:
        """Whether the rows start with a word."""
        return bool(self.worded) and self.worded[0] < self.numeric[0]

    @property
    def first(self) -> int:
        """The first column of the table proper."""
        return min(self.numeric[:1] + self.worded[:1])

    def shape(self, line: Line) -> str:
        return shape_of(line.text, self.dialect)

    def cells(self, line: Line) -> list[str]:
        return cells_of(line.text, self.dialect)

    def at_numbers(self, shape: str) -> str:
        """The letters of a shape that stand in the columns of numbers."""
        return "".join([shape[place] for place in self.numeric if place < len(shape)])

    def kind(self, line: Line) -> LineKind:
        if is_blank(line.text, self.dialect):
            return LineKind.BLANK
        if is_comment(line.text, self.dialect):
            return LineKind.COMMENT
        shape = self.shape(line)
        if WORD in shape and (label := self.label(line)) and self._is_beyond_doubt(label, shape):
            return LineKind.SUMMARY
        if WORD in shape and (is_note(line.text) or is_mark(line.text)):
            return LineKind.WORDS
        if self.is_sound(shape):
            return LineKind.ROW
        letters, is_as_long = self.at_numbers(shape), len(shape) == self.length
        if shape in (GARBLED, QUANTITY) and self.width > 1:  # '3 samples' is a title, and '(5 rows)' a note
            return LineKind.WORDS if re.search(r"[^\W\d]{3}", line.text) else LineKind.DAMAGED
        if WORD not in letters and GARBLED not in letters:  # its numbers are missing
            says_so = ABSENT in letters or QUANTITY in letters or (is_as_long and len(shape.replace(EMPTY, "")) > 1)
            return LineKind.ROW if says_so else LineKind.WORDS
        if self.starts_as_row(self.cells(line)):
            return LineKind.ROW if len(shape.rstrip()) == self.width and not self.is_labelled else LineKind.DAMAGED
        is_one_error = is_as_long and len(letters.strip()) > 1 and is_one_word(line.text, self.dialect)
        is_no_header = self.value in letters or is_one_error
        return LineKind.DAMAGED if WORD not in letters or (is_no_header and self.has_outline(line)) else LineKind.WORDS

    def is_sound(self, shape: str) -> bool:
        letters = self.at_numbers(shape)
        return self.value in letters and WORD not in letters and GARBLED not in letters

    def starts_as_row(self, cells: Sequence[str]) -> bool:
        """Whether the first column of numbers has one. That is enough for a row, sound or not, and quick to see."""
        place = self.numeric[0]
        is_in_place = len(cells) == self.length or (len(cells) > place and not self.is_labelled)
        return is_in_place and letter_of(cells[place], self.dialect) == self.value

    def has_outline(self, line: Line) -> bool:
        """Whether a line has as many cells as the rows, whatever is in them. Words may then be a header, or damage."""
        shape = self.shape(line)
        filled = len(shape.rstrip())
        if is_note(line.text) or is_mark(line.text) or (self.is_other_setting(line) and not self.is_labelled):
            return False
        if self.is_labelled and not self.at_numbers(shape).strip():  # a label alone, unless it is a sentence
            return len(shape) <= self.length and len(line.text.split()) < 4 and ":" not in line.text
        if filled > self.columns:  # its label may hold a separator
            extra, own = len(shape) - self.length, [place for place in self.numeric if place < self.length]
            return self.is_labelled and extra > 0 and all(shape[place + extra] == self.value for place in own)
        if filled == 1 < self.width:
            return shape[0] == GARBLED and not re.search(r"[^\W\d]{3}", line.text)
        return len(shape) == self.length or filled in (self.width, self.columns)

    def is_other_setting(self, line: Line) -> bool:
        """Whether a line is a setting, and the rows are none. A row's label may hold a colon, though not at its end."""
        if not is_setting(line.text, self.dialect) or is_setting(self.rows[0].text, self.dialect):
            return False
        is_row = self.is_labelled and len(self.shape(line)) == self.length
        return not is_row or self.cells(line)[0].endswith((":", "="))

    def label(self, line: Line) -> SummaryLabel | None:
        """The cell that could name a summary. A row of words alone is rather a header, such as mean,sd."""
        shape = self.shape(line)
        if self.dialect.is_matrix or (self.value not in shape and len(shape.strip()) > 1):
            return None
        cells = enumerate(self.cells(line)[: self.length])
        words = ((place, cell) for place, cell in cells if shape[place] == WORD and place not in self.beside)
        return next((SummaryLabel(cell, *named, place) for place, cell in words if (named := _statistic(cell))), None)

    def _is_beyond_doubt(self, label: SummaryLabel, shape: str) -> bool:
        """A label that stands in place of a number, or that shifts the cells after it, cannot be a name."""
        is_shifted = len(shape) > self.length or (len(shape) < self.length and self.dialect.delimiter == SPACES)
        return label.place in self.numeric or label.statistic == "subtotal" or (label.is_sure and is_shifted)


@lru_cache(4096)
def _statistic(cell: str) -> tuple[str, bool] | None:
    """What a label names, and whether it is sure to."""
    text = cell[:80].lower()
    words = re.sub(r"[:.]", " ", text.partition(" (")[0]).replace("-", " ").split()
    if named := _LABELS.get("".join(words)):
        return named
    if _LABELS.get("".join(words[:2])) == ("subtotal", True) or {*words[:1], *words[-1:]} & {"subtotal", "subtotals"}:
        return "subtotal", True
    return ("phrase", False) if {*words[:1], *words[-1:]} & {"total", "totals"} else None


def survey_of(lines: Iterable[Line], dialect: Dialect, titles: Sequence[str] = ()) -> Survey | None:
    """Of the run of rows that starts with the first line, if that has a value."""
    rows, shapes = _run(lines, dialect)
    value = VALUE if any(VALUE in shape for shape in shapes) else QUANTITY
    if not shapes or value not in shapes[0]:
        return None
    valued = [shape for shape in shapes if value in shape]
    lengths = list(map(len, valued))
    # An instrument that is stopped early may go on writing only the time.
    usual = [each for each in lengths if each > 1] if min(lengths[:2]) > 1 else lengths
    length, longest = Counter(usual).most_common(1)[0][0], max(lengths)
    columns = ["".join(column) for column in zip(*(shape.ljust(longest, EMPTY) for shape in valued), strict=True)]
    beside = [] if dialect.is_matrix else _settings_columns(columns, titles)
    own = {place: letters for place, letters in enumerate(columns[:length]) if place not in beside}
    numeric = [
        place for place, each in own.items() if each.count(value) >= max(1, each.count(WORD) + each.count(GARBLED))
    ]
    numeric = numeric or [place for place, letters in enumerate(columns) if value in letters]
    worded = [place for place, letters in own.items() if place not in numeric and WORD in letters]
    width = max(len(shape.rstrip()) for shape in valued if len(shape) == length)
    return Survey(dialect, rows, shapes, length, width, width, set(map(len, shapes)), value, numeric, worded, beside)


def _run(lines: Iterable[Line], dialect: Dialect) -> tuple[list[Line], list[str]]:
    """It ends at a line of words, where settings end or begin, or where rows of another outline follow a break."""
    rows: list[Line] = []
    shapes: list[str] = []
    are_settings = False
    for line in first_lines(lines):
        shape = shape_of(line.text, dialect)
        is_worded = WORD in shape and VALUE not in shape and QUANTITY not in shape
        if says_nothing(line.text, dialect) or (is_worded and is_one_word(line.text, dialect)):
            if rows:
                continue
            break
        has_key = shape[0] == WORD and is_setting(line.text, dialect)
        if is_worded or (rows and has_key != are_settings):
            break
        if rows and line.number > rows[-1].next_number and _is_other_outline(shape, shapes):
            break
        rows.append(line)
        shapes.append(shape)
        are_settings = has_key
    # Three or more lines with names of their own, above rows that start with a value, are settings too.
    named = next((place for place, shape in enumerate(shapes) if not shape.startswith(WORD)), 0)
    are_above_rows = named >= 3 and all(shape.startswith(VALUE) for shape in shapes[named:])
    if are_above_rows and len({cells_of(row.text, dialect)[0] for row in rows[:named]}) > 1:
        return rows[:named], shapes[:named]
    return rows, shapes


def _is_other_outline(shape: str, above: Sequence[str]) -> bool:
    """One row above, a cell longer or shorter, may be damaged."""
    is_other_length = all(abs(len(shape) - len(each)) > (len(above) == 1) for each in above)
    return is_other_length or all(shape.startswith(WORD) != each.startswith(WORD) for each in above)


def _settings_columns(columns: Sequence[str], titles: Sequence[str]) -> list[int]:
    """Columns that an empty, untitled column sets apart, and that stop early: with labels, or halfway."""
    spans = groupby(
        range(len(columns)), key=lambda place: bool(columns[place].strip()) or any(titles[place : place + 1])
    )
    blocks = [list(span) for is_filled, span in spans if is_filled]
    heights = [max(len(columns[place].rstrip()) for place in block) for block in blocks]
    return [
        place
        for block, height in zip(blocks, heights, strict=True)
        if height < max(heights) and (WORD in columns[block[0]] or height <= len(columns[0]) / 2)
        for place in block
    ]
