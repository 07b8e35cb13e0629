"""The layout of a text table, worked out once from its first lines."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from lsqfit.data.cells import is_number
from lsqfit.data.table import MAX_COLUMNS
from lsqfit.data.text.chunks import Chunk, not_text
from lsqfit.data.text.header import Header, find_header, has_row_names
from lsqfit.data.text.records import SPACES, Dialect, comment_pattern, filled_length, records
from lsqfit.data.text.survey import Survey, has_glued_numbers, is_ragged, survey
from lsqfit.errors import DataError, quoted
from lsqfit.options import Reading

_SAMPLE_LINES, _SAMPLE_CHARACTERS, _LEAST_LINES = 300, 40_000, 12


class Layout(NamedTuple):
    dialect: Dialect
    header: Header
    titles: list[str]  # one for each column
    numeric: list[int]
    margins: list[int]  # the columns of row names, row numbers and settings
    sample: list[list[str]]  # the first data rows
    spans: list[tuple[int, int]]  # where the columns stand, if spaces align them

    @property
    def width(self) -> int:
        return len(self.titles)


def find_layout(head: Chunk, reading: Reading, source: str) -> Layout:
    lines = dict(_sample(head))
    if sum(line.count("\0") for line in lines.values()) > 2 + sum(map(len, lines.values())) // 50:
        raise not_text(source)
    first = next((number for number, line in lines.items() if line.strip()), None)
    if first is None:
        raise DataError(f"{source} is empty{' after --skip' if reading.skip else ''}.")
    if max(lines[number].count(mark) for number in list(lines)[-3:] for mark in ",;\t|") >= MAX_COLUMNS:
        raise DataError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns.")
    if hint := re.fullmatch(r'"?sep=(.)"?\1*', lines[first]):
        lines[first], reading = "", reading._replace(delimiter=reading.delimiter or hint[1])

    best = _best_survey(lines, comment_pattern(reading.missing), reading, source)
    if best is None or 0 not in best[0].numeric:
        # The first column holds labels, which may look like '#3' or, on every row, like '#ff0000'.
        best = _best_survey(lines, comment_pattern(reading.missing, r"\w" if best is None else r"\d"), reading, source)
    if best is None:
        if any('"' in line for line in lines.values()):  # an open quote may have swallowed the rows
            list(
                records(
                    "\n".join(lines.values()),
                    min(lines),
                    Dialect(reading.delimiter or ",", comment_pattern(())),
                    source,
                )
            )
        last = max(number for number, line in lines.items() if line.strip() or number == first)
        raise DataError(
            f"{source} has no rows of numbers up to line {last}, which is {quoted(lines[last])}. "
            "Cells must hold numbers alone, without units. If the table comes later or has an unusual separator, "
            "give --skip or --delimiter."
        )
    found, header = best
    _refuse_split_numbers(found, header, lines, reading, source)
    return _laid_out(found, header, lines)


def _sample(head: Chunk) -> Iterator[tuple[int, str]]:
    """The first lines. Comments do not count against the limits, since a file may open with any number of them."""
    comment, start, counted, characters = re.compile(comment_pattern(())), 0, 0, 0
    for number in range(head.first_line, head.first_line + head.lines):
        end = head.data.index(b"\n", start)
        line, start = head.data[start:end].decode(errors="surrogateescape").rstrip("\r"), end + 1
        yield number, line
        if line.strip() and not comment.match(line):
            counted, characters = counted + 1, characters + len(line)
        if counted >= _SAMPLE_LINES or (counted >= _LEAST_LINES and characters >= _SAMPLE_CHARACTERS):
            return


def _best_survey(lines: Mapping[int, str], comment: str, reading: Reading, source: str) -> tuple[Survey, Header] | None:
    """A separator character wins over spaces, unless spaces make better sense of the rows."""
    texts = list(lines.values())
    text = "\n".join(line for line in texts if not re.match(comment, line))

    def tried(delimiter: str) -> list[tuple[Survey, Header]]:
        joining = [True, False] if delimiter == SPACES and re.search(r"\d \d\d?:\d\d", text) else [False]
        surveys = (survey(texts, min(lines), Dialect(delimiter, comment, joins), reading, source) for joins in joining)
        return [(found, find_header(found, lines, reading.header)) for found in surveys if found]

    def fits_header(candidate: tuple[Survey, Header]) -> bool:
        return candidate[0].length in (len(candidate[1].titles), filled_length(candidate[1].titles))

    if reading.delimiter is not None:
        return max(tried(reading.delimiter), key=fits_header, default=None)
    commas = "," if reading.decimal != "," or re.search('",|,"', text) else ""
    marked = [each for mark in "\t;|" + commas if mark in text for each in tried(mark) if each[0].length > 1]
    spaced = [each for each in tried(SPACES) if each[0].length > 1] if re.search(r"\S[ \t]+\S", text) else []
    best = max(marked, key=lambda each: each[0].score, default=None)
    rival = max(spaced, key=fits_header, default=None)
    is_settled = best and best[0].dialect.delimiter in ";|" and fits_header(best)
    if best and rival and rival[0].score >= best[0].score and not is_settled:
        better_header = fits_header(rival) and not fits_header(best)
        aligned_by_tabs = best[0].dialect.delimiter == "\t" and is_ragged(best[0]) and not is_ragged(rival[0])
        if has_glued_numbers(best[0]) or better_header or (aligned_by_tabs and not fits_header(best)):
            return rival
    return best or rival or max(tried(commas or ";"), default=None)


def _refuse_split_numbers(
    found: Survey, header: Header, lines: Mapping[int, str], reading: Reading, source: str
) -> None:
    """One name above rows such as 1,5 may head one column of decimal commas, or be a title above two."""
    above = [row for row in found.rows if row.line == header.data_line - 1]
    if header.titles or not above or found.length == 1 or reading.delimiter or (reading.decimal == "."):
        return
    if len(above[0].cells) == 1 and all(is_number(lines[row.line].strip()) for row in found.body):
        raise DataError(
            f"{source}, line {header.data_line}: {quoted(lines[header.data_line])} may be one number or several. "
            f"For one column, give --decimal , or --delimiter ';'. For several, give --skip {header.data_line - 1}."
        )


def _laid_out(found: Survey, header: Header, lines: Mapping[int, str]) -> Layout:
    rows = [row for row in found.rows if row.line >= header.data_line]
    usual = max(filled_length(row.cells) for row in found.body if len(row.cells) == found.length)
    titles = list(header.titles)
    if titles and len(titles) == usual - 1 and has_row_names(found) and _names_are_marked(found, header, lines):
        titles.insert(0, "")
    if found.beside:
        width = max(filled_length(titles), *(filled_length(row.cells) for row in found.body))
    elif titles:
        filled = sorted(filled_length(row.cells) for row in found.body)
        width = max(filled_length(titles), min(len(titles), filled[len(filled) // 2]))
    else:
        width = usual
    titles = [*titles, *[""] * width][:width]
    margins = list(found.beside)
    if header.titles and width > 1 and re.fullmatch(r"|#|Unnamed: 0", titles[0]):
        labels = [row.cells[0] for row in rows if is_number(row.cells[0])]
        margins += [0] if all(map(str.isdecimal, labels)) and len(set(labels)) == len(labels) else []
    sample = [[*row.cells, *[""] * (width - len(row.cells))][:width] for row in rows]
    full = [lines[row.line] for row in rows if len(row.cells) == width]
    spans = _spans(full, width) if found.dialect.delimiter == SPACES else []
    return Layout(
        found.dialect, header, titles, [place for place in found.numeric if place < width], margins, sample, spans
    )


def _names_are_marked(found: Survey, header: Header, lines: Mapping[int, str]) -> bool:
    """Whether the first cells are row names beyond doubt. In 1,2,5 under x,y the comma may be a decimal one."""
    is_indented = found.dialect.delimiter == SPACES and lines[header.line].startswith("  ")
    if 0 not in found.numeric or is_indented or lines[found.body[0].line].lstrip().startswith('"'):
        return True
    labels = [row.cells[0] for row in found.body]
    in_order = any(labels == [str(first + number) for number in range(len(labels))] for first in (0, 1))
    whole = all(cell.lstrip("-").isdecimal() for row in found.body for cell in row.cells[1:])
    return in_order and not (whole and found.dialect.delimiter == ",")


def _spans(lines: list[str], width: int) -> list[tuple[int, int]]:
    """The stretch of each column, if no line strays into another's."""
    tokens = [[match.span() for match in re.finditer(r"\S+", line.expandtabs())] for line in lines]
    columns = zip(*(spans for spans in tokens if len(spans) == width), strict=True)
    spans = [(min(start for start, _ in column), max(end for _, end in column)) for column in columns]
    return spans if all(left[1] < right[0] for left, right in pairwise(spans)) else []
