"""Find the header, and the first data row, among the rows above the numbers.

A row that could be damaged data is always taken for data, so that it is reported and never skipped.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lsqfit.data.text.records import SPACES, Dialect, filled_length, is_rule, records
from lsqfit.data.text.survey import ABSENT, BLANK, DAMAGED, VALUE, WORD, Row, Survey

_UNIT = (
    r"[\[(].*[\])]|[-–%$€£]|.{0,9}[/°^²³].{0,9}|[GMkdcmµμunp]?(?:[mgsAKVWJNLlMFTBCΩ]|Pa|Hz|mol|eV|bar|Wh|rad)"
    r"|(?i:h|hr|min|sec|deg ?[CF]?|pp[mb]|dB[m]?|a\.?u\.?|rpm|psi|usd|eur|lbs?|in|ft|px"
    r"|(?:count|second|minute|hour|day|year|volt|amp|ohm|degree|met(?:er|re)|gram)s?)"
)
_LEADER = r"^\s*(?:[#%!]+|//|[A-Za-z]+:\s)"


class Header(NamedTuple):
    titles: list[str]  # empty if there is no header
    others: list[list[str]]  # the header's other rows
    line: int  # where the header starts; without one, where the data does
    data_line: int
    units: list[str] | None = None
    is_doubtful: bool = False  # whether its lower row might be data
    marked: str = ""  # in a comment, the first title with its marker


def find_header(found: Survey, lines: Mapping[int, str], forced: bool | None) -> Header:
    rows = found.rows
    if forced is False:
        return Header([], [], rows[0].line, rows[0].line)
    sound = next((row for row in rows if _is_sound(row, found)), found.body[0])
    first = rows.index(sound)
    units: list[Row] = []
    # Upwards from the first sound row: past rows with damaged cells, units and notes, to the titles.
    for place in reversed(range(first)):
        row = rows[place]
        if _is_units(row, found) and place and _is_headed(rows[place - 1], row, lines, found):
            units.append(row)
        elif titles := _titles(row, lines[row.line], found):
            return _header_from(place, titles, units, found, lines)
        elif _is_data(row, found):
            first, units = place, []
        elif row.line + 1 != rows[place + 1].line or not _may_be_within_table(row, found):
            break
    top = rows[first]
    if forced or _is_numeric_header(top, rows[first + 1 :]):
        return Header(top.cells, [], top.line, top.line + 1)
    return _header_in_comment(found, lines, top.line) or Header([], [], top.line, top.line)


def _header_from(place: int, titles: list[str], units: list[Row], found: Survey, lines: Mapping[int, str]) -> Header:
    """A row of titles just above this one either stacks on it, or is the header in its stead."""
    rows = found.rows
    upper: list[str] | None = None
    while place and rows[place - 1].line + 1 == rows[place].line:
        above = _titles(rows[place - 1], lines[rows[place - 1].line], found)
        if not above:
            break
        if _stacks(above, rows[place], found):
            upper = above
            break
        place, titles = place - 1, above
    below = place + 1
    unit_cells = rows[below].cells if rows[below] in units else None
    while rows[below] in units:
        below += 1
    if upper is None:
        return Header(titles, [], rows[place].line, rows[below].line, unit_cells)
    is_doubtful = place == 1 and not _spans_columns(upper, found) and not _names_x_and_y(titles)
    return Header(titles, [upper], rows[place - 1].line, rows[below].line, unit_cells, is_doubtful)


def _may_be_within_table(row: Row, found: Survey) -> bool:
    return WORD not in _at_numbers(row, found) or VALUE in row.shape or len(row.shape.replace(BLANK, "")) == 1


def _at_numbers(row: Row, found: Survey) -> str:
    return "".join(row.shape[place] for place in found.numeric if place < len(row.shape))


def _is_sound(row: Row, found: Survey) -> bool:
    letters = _at_numbers(row, found)
    fits = len(row.cells) >= found.length and (filled_length(row.cells) <= found.length or bool(found.beside))
    return fits and VALUE in letters and WORD not in letters and DAMAGED not in letters


def _is_data(row: Row, found: Survey) -> bool:
    letters = _at_numbers(row, found)
    if len(row.shape) > found.length > 1 and all(row.shape[place - found.length] == VALUE for place in found.numeric):
        return True  # a row with a separator too many, in its label
    is_setting = row.cells[0].endswith((":", "=")) or filled_length(row.cells) != found.length
    if (letters.startswith(WORD) or row.cells[0].endswith(":")) and is_setting:
        return False
    return VALUE in letters or (WORD not in letters and bool(letters.strip()))


def _is_units(row: Row, found: Survey) -> bool:
    cells = [cell for place, cell in enumerate(row.cells) if cell and place not in found.beside]
    known = sum(bool(re.fullmatch(_UNIT, cell)) and cell.lower() not in ("n/a", "#n/a", "#div/0!") for cell in cells)
    letters = _at_numbers(row, found)
    if VALUE in letters or _names_x_and_y(cells):
        return False
    if 0 < len(cells) < found.length and all(map(str.isalpha, cells)) and len(cells) == letters.count(WORD):
        return len(row.cells) >= found.length  # words under some of the columns of numbers, and nothing else
    return known == len(cells) or (2 * known >= len(cells) and letters.count(WORD) > 1)


def _is_headed(row: Row, units: Row, lines: Mapping[int, str], found: Survey) -> bool:
    """Whether `row` names every column of numbers, as it must if units are to follow."""
    titles = _titles(row, lines[row.line], found)
    above = row.line + 1 == units.line or is_rule(lines[row.line + 1])
    return above and bool(titles) and (all(titles[place] for place in found.numeric[1:] if place < len(titles)))


def _titles(row: Row, line: str, found: Survey) -> list[str]:
    """The row's column names, or nothing if it is no header."""
    letters = _at_numbers(row, found)
    if found.dialect.delimiter == SPACES:
        worded = WORD in row.shape and (VALUE not in letters or len(row.cells) != found.length)
        titles = _split_to_fit(line, found) if worded else []
        least = 0 if line.startswith('"') else 1  # one bare word is a title
        one_short = len(row.cells) == found.length - 1 > least and VALUE not in row.shape and has_row_names(found)
        return titles or (row.cells if worded and one_short else [])
    named = len(letters.replace(BLANK, "").replace(ABSENT, ""))
    is_wide = len(row.shape.replace(BLANK, "")) >= min(2, found.length) or (len(row.cells) > 1 and not row.cells[0])
    if VALUE in letters or WORD not in letters or not is_wide or 2 * named < len(found.numeric):
        return []
    return [*row.cells[:-1], re.sub(r"\s#\s+\D.*", "", row.cells[-1]).rstrip()]


def has_row_names(found: Survey) -> bool:
    """Whether the first column only names or counts the rows."""
    labels = [row.cells[0] for row in found.body]
    counted = all(label.isdecimal() and len(label) < 19 for label in labels)
    return len(set(labels)) == len(labels) and (counted or 0 not in found.numeric)


def _split_to_fit(line: str, found: Survey) -> list[str]:
    """Names may hold spaces or follow a marker: try the ways of splitting until one gives a name for each column."""
    lengths = {len(row.cells) for row in found.body if len(row.cells) >= found.length}
    for text in (line, re.sub(r"\s#\s.*", "", re.sub(_LEADER, "", line))):
        if re.match(found.dialect.comment, text):
            continue
        for cells in (
            _split(text, found.dialect._replace(joins_times=False)),
            re.split(r"\s{2,}|\t", text.strip()),
            re.split(r"(?<!\s)\s++(?![\[(])", text.strip()),
            [cell.strip() for cell in text.split(",")],
        ):
            if len(cells) in lengths and not any(re.fullmatch(r"[-+.\d]+|.*[:,]", cell) for cell in cells):
                return cells
    return []


def _split(text: str, dialect: Dialect) -> list[str]:
    if text.count('"') % 2:
        return []
    return [cell.strip() for record in records(text, 1, dialect, "the header") for cell in record.cells]


def _stacks(upper: list[str], lower: Row, found: Survey) -> bool:
    """Whether two rows of words are both header. If not, the lower is data whose numbers are all damaged."""
    names = [lower.cells[place] for place in found.numeric if place < len(lower.cells)]
    is_worded = len(set(names)) > 1 or (found.length == 1 and lower.cells[0][0].isalpha())
    return _spans_columns(upper, found) or (is_worded and not _names_x_and_y(upper))


def _spans_columns(titles: list[str], found: Survey) -> bool:
    """Whether a row has too few names to be the columns' own, as one of groups or a title has."""
    over_numbers = set(titles[found.numeric[0] :]) - {""}
    return len(over_numbers) < len(found.numeric) or len(set(titles[: found.length]) - {""}) < found.length - 1


def _names_x_and_y(cells: list[str]) -> bool:
    return {"x", "y"} <= {cell.lower() for cell in cells}


def _is_numeric_header(row: Row, below: list[Row]) -> bool:
    """Columns are also named by years, after a word, and by their own numbers, after an empty corner."""
    names = [cell for cell, letter in zip(row.cells, row.shape, strict=True) if letter == VALUE]
    if not below or row.shape[0] == VALUE or not names:
        return False
    if row.shape[0] == BLANK and len(names) > 1 and names[0] in ("0", "1"):
        return names == [str(int(names[0]) + step) for step in range(len(names))] and all(r.cells[0] for r in below)
    is_year = re.compile(r"(?:19|20)\d\d").fullmatch
    place = row.shape.index(VALUE)
    years_below = any(is_year(other.cells[place]) for other in below if place < len(other.cells))
    return all(map(is_year, names)) and len(set(names)) == len(names) > 1 and not years_below


def _header_in_comment(found: Survey, lines: Mapping[int, str], data_line: int) -> Header | None:
    """The last comment that says anything, or the one above it if that gives units."""
    header = None
    for number in range(data_line - 1, min(lines) - 1, -1):
        text = re.sub(_LEADER, "", lines[number])
        if not text.strip() or is_rule(text):
            continue
        titles = _split_to_fit(text, found) if re.match(r"\s*(?:[#%]|//)", lines[number]) else []
        if not titles or header:
            return Header(titles, [], number, data_line, header and header.titles) if titles else header
        # The marker may be part of the first name, as in '# of cells'.
        header = Header(
            titles, [], number, data_line, marked=lines[number][: lines[number].find(titles[0])] + titles[0]
        )
        if not all(re.fullmatch(_UNIT, title) for title in titles):
            break
    return header
