"""The column names, or the units, that one line above a table holds."""

import re
import unicodedata
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from lsqfit.data.cells import MISSING, UNIT, is_number
from lsqfit.data.text.records import SPACES
from lsqfit.data.text.structure.lines import Line, cells_of, is_mark
from lsqfit.data.text.structure.shapes import ABSENT, BLANK, VALUE, WORD
from lsqfit.data.text.structure.survey import Survey
from lsqfit.options import Reading

# What stands in a row of units: also anything in brackets, a field's width such as 15s, and a database's types.
_UNIT_CELL = (
    rf"\[.*\]|\((?![\d$.,]+\)).*\)|<[a-z]{{3,4}}>|[-–%$€£#]|---|.{{0,9}}[/°^²³].{{0,9}}|{UNIT}|\d+[sdn]"
    r"|[a-z]+(?: [a-z]+-?\d)+|(?i:utc|yr|mo|dy|mn|unitless|none|deg\w*|u?int\d+|[fiu](?:32|64)|float\d*|double|varchar)"
)
_PURE = {"1", "1e-3", "1e-6"}  # the units of pure numbers
# What may stand before the first name: a comment mark, or a keyword such as 'Data:' or '#! FIELDS'.
_LEADERS = (r"#L (?![(\[ ])", r"\s*(?:[#%!;*]+|//)", r"\W*[A-Za-z]+ ?[:=](?: [A-Z]{4,} )?", r"\s*[#~]!? ?[A-Z]+\s")


def loose(name: str) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def asked_names(reading: Reading) -> list[str]:
    """What the command gives as columns. A plain word in a formula may be a parameter, but 'mass (kg)' is none."""
    spelled_out = (text for text in reading.mentioned if not text.isidentifier())
    return [text for text in (*reading.wanted, *spelled_out) if not text.strip().isdecimal()]


def count_among(names: Iterable[str], asked: Iterable[str]) -> int:
    """How many of the names that a command asks for are there."""
    texts = {loose(text) for whole in asked for text in (whole, *whole.split(","))}
    return len(texts.intersection(map(loose, filter(None, names))))


def names_in(line: Line, table: Survey) -> list[str]:
    """Nothing, if the line cannot be the table's header."""
    cells, shape = table.cells(line), table.shape(line)
    letters = table.at_numbers(shape)
    if is_mark(line.text):
        return []
    if table.dialect.delimiter == SPACES:
        if WORD not in shape or (table.value in letters and len(cells) == table.length):
            return []
        is_one_short = len(cells) == table.length - 1 and (len(cells) > 1 or '"' in line.text)
        is_over_row_names = is_one_short and table.value not in shape and has_row_names(table)
        return (
            names_after_leader(line, table)
            or _first_fit(_splits(line.text, table), table)
            or (cells if is_over_row_names else _aligned(line, table))
        )
    if len(cells) == 1 < table.length:
        return _first_fit([re.split(r"\s{2,}|\t", cells[0])], table)
    named = len(letters) - letters.count(BLANK) - letters.count(ABSENT)
    is_wide = len(shape.replace(BLANK, "")) >= min(2, table.length) or not cells[0]
    is_enough = 2 * named >= len(table.numeric) or len(cells) >= table.length
    has_words = WORD in letters or (WORD in shape and named > 1)
    is_setting = shape[table.width : table.width + 1] == VALUE
    if (
        table.value in letters
        or is_setting
        or not (has_words and is_wide and is_enough)
        or _is_prose(line, cells, table)
    ):
        return []
    return [*cells[:-1], re.sub(r"\s#\s+\D.*", "", cells[-1]).rstrip()]


def names_after_leader(line: Line, table: Survey) -> list[str]:
    """From a comment, or a line with a keyword. It may be split otherwise than the rows, but must fit them."""
    for leader in _LEADERS:
        if match := re.match(leader, line.text):
            text = re.sub(r"\s#\s.*", "", line.text[match.end() :])
            if names := _first_fit(_splits(text, table), table):
                return names
    return []


def is_units(cells: Sequence[str], table: Survey) -> bool:
    """Whether cells under a header give units. Those beyond the rows' last cell, and beside them, do not count."""
    own = {place: cell for place, cell in enumerate(cells[: table.width]) if cell and place not in table.beside}
    filled = list(own.values())
    if MISSING.issuperset(filled) or names_x_and_y(filled) or any(map(is_number, set(filled) - _PURE)):
        return False
    if filled == [f"({number})" for number in range(1, len(filled) + 1)]:
        return True
    known = sum(bool(re.fullmatch(_UNIT_CELL, cell)) and cell.upper() not in ("N/A", "#N/A") for cell in filled)
    at_numbers = sum(place in own for place in table.numeric)
    if _PURE & set(filled):
        return known >= max(2, len(filled) / 2) and any(own.get(place, "1") not in _PURE for place in table.numeric)
    is_partial = at_numbers == len(filled) < table.length <= len(cells) and all(map(str.isalpha, filled))
    return is_partial or known == len(filled) or (2 * known >= len(filled) and at_numbers > 1)


def names_x_and_y(cells: Iterable[str]) -> bool:
    return {"x", "y"} <= {cell.lower() for cell in cells}


def has_row_names(table: Survey) -> bool:
    """Whether the first column only names or counts the rows."""
    labels = [table.cells(row)[0] for row in table.rows]
    are_counts = all(label.isdecimal() and len(label) < 19 for label in labels)
    return len(set(labels)) == len(labels) and (are_counts or 0 not in table.numeric)


def column_spans(table: Survey) -> list[tuple[int, int]]:
    """From where to where each column stands, if spaces align them and no row strays into another's."""
    rows = [spans for row in table.rows if len(spans := word_spans(row.text)) == table.length]
    spans = [(min(column)[0], max(end for _, end in column)) for column in zip(*rows, strict=True)]
    return spans if all(left[1] < right[0] for left, right in pairwise(spans)) else []


def word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer(r"\S+", text.expandtabs())]


def _is_prose(line: Line, cells: Sequence[str], table: Survey) -> bool:
    """A setting such as 'Operator:,Kim', or a sentence that happens to hold the separator."""
    if re.search(r"[:=]$|^/\w+=", cells[0]) and not all(cell.endswith(":") for cell in cells if cell):
        return True
    spaced = table.dialect.delimiter + " "
    is_sentence = spaced in line.text and spaced not in table.rows[0].text and line.text.count(" ") > 2 * len(cells)
    return is_sentence and len(cells) != table.length


def _splits(text: str, table: Survey) -> Iterator[list[str]]:
    """The ways to split a line whose names may hold spaces."""
    text = text.strip().strip("|")
    if text.count('"') % 2:
        return
    yield cells_of(text, table.dialect._replace(joins=""))
    yield cells_of(text, table.dialect._replace(delimiter=SPACES, joins="")) if "," not in text else []
    for separator in (r"\t+", r"\s{2,}|\t", r"(?<!\s)\s++(?![\[(])", ",", ";", r"\|"):
        yield [cell.strip(' "') for cell in re.split(separator, text)]


def _first_fit(splits: Iterable[list[str]], table: Survey) -> list[str]:
    """The first that has a name for each column. Words after the rows' last number need none."""
    no_name = re.compile(r"[-+.\d]+|.*[:,=|]|.* : .*|: .*").fullmatch
    splits = [
        cells for cells in splits if cells and not any(map(no_name, cells)) and not cells[0].startswith(("#", "@"))
    ]
    for lengths in ({each for each in table.lengths if each >= table.length}, {table.numeric[-1] + 1} - {1}):
        for cells in splits:
            if len(cells) in lengths:
                return cells
    return []


def _aligned(line: Line, table: Survey) -> list[str]:
    """Words that stand over the columns name them, several together if need be. Further words name empty columns."""
    spans = column_spans(table) if table.length > 1 and re.match(r"\s*[^\s#@%!]", line.text) else []
    if not spans:
        return []
    borders = [(left[1] + right[0]) / 2 for left, right in pairwise(spans)]
    words: list[list[str]] = [[] for _ in spans]
    for word, (start, end) in zip(line.text.split(), word_spans(line.text), strict=True):
        if start > spans[-1][1] + (not words[-1]) * len(word) - 1 and words[-1]:
            words.append([word])
        else:
            words[bisect(borders, (start + end) / 2)].append(word)
    names = [" ".join(each) for each in words]
    is_spaced_out = len(re.findall(r"\S\s\s+\S", line.text)) >= max(1, len(spans) // 2)
    are_names = all(names[place] and not is_number(names[place]) for place in table.numeric if place < len(names))
    ends = zip(word_spans(line.text), spans, strict=False)
    one_each = all(word[0] == span[0] or word[1] == span[1] for word, span in ends) and len(words) == len(spans) + 1
    return names if are_names and (is_spaced_out or one_each) and not re.search(r"[:=,]\s", line.text) else []
