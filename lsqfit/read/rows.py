"""The general reader, which defines what the rows of a text table mean."""

import csv
import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from lsqfit.errors import DataError, counted, quoted
from lsqfit.read.conventions import Conventions
from lsqfit.read.layout import Layout
from lsqfit.read.lines import (
    SPACES,
    WORD,
    Dialect,
    cut,
    filled_length,
    letter_of,
    lines_from,
    without_comment,
    word_spans,
)
from lsqfit.read.numbers import MULTIPLIER, UNIT, is_number
from lsqfit.read.source import Chunk, slices
from lsqfit.read.table import Block, Labels, Request
from lsqfit.results.records import csv_records

_SLICE = 1 << 18  # this much text is held as Python strings at a time


def read_block(
    source: str,
    pieces: Iterable[tuple[Layout, Chunk]],
    names: Sequence[str],
    request: Request,
    conventions: Conventions,
) -> Block:
    """Each piece may have its columns in another order. They are matched by name."""
    lines, columns = read_columns(
        source, pieces, names if request.raw_cells else [*request.numbers, *request.labels, *request.optional]
    )
    for name in names if request.raw_cells else request.labels:
        _check_decoded(source, name, columns[name], lines)
    return Block.of(
        np.array(lines, np.int64),
        {name: conventions.read(name, columns[name], request) for name in request.numbers},
        {name: Labels.of(columns[name]) for name in request.labels},
        {name: conventions.read_optional(name, columns[name]) for name in request.optional},
        csv_records([conventions.with_points(name, columns[name]) for name in names]) if request.raw_cells else b"",
    )


def read_columns(
    source: str, pieces: Iterable[tuple[Layout, Chunk]], names: Sequence[str]
) -> tuple[list[int], dict[str, list[str]]]:
    """The number of each row's line, and the cells of some columns."""
    lines: list[int] = []
    columns: dict[str, list[str]] = {name: [] for name in names}
    for layout, chunk in pieces:
        places = {name: place for place, name in enumerate(layout.names)}
        for piece in slices(chunk, _SLICE):
            numbers, rows = _rows(source, layout, piece)
            lines += numbers
            shortest = min(map(len, rows), default=0)
            for name, cells in columns.items():
                place = places.get(name, layout.width + 1)
                if place < min(shortest, layout.width):
                    cells += [row[place] for row in rows]
                else:
                    cells += [row[place] if place < min(len(row), layout.width) else "" for row in rows]
    return lines, columns


def _rows(source: str, layout: Layout, chunk: Chunk) -> tuple[Sequence[int], list[list[str]]]:
    """Line numbers and rows. A short row is not filled up, since the header may be thousands of times as wide."""
    numbers, texts, rows = _records(source, chunk, layout.dialect)
    has_comments, is_matrix = b"#" in chunk.data, layout.dialect.is_matrix
    if not has_comments and set(map(len, rows)) == {layout.width} and all(map(any, rows)):
        return numbers, rows
    lines, kept = [], []
    for line, text, cells in zip(numbers, texts, rows, strict=True):
        if has_comments:
            cells = without_comment(cells, layout.width)
            cells = cells[: cells.index("#")] if layout.dialect.delimiter == SPACES and "#" in cells else cells
        length = filled_length(cells)
        if length == 0 and not (is_matrix and len(cells) > 1):
            continue
        if length > layout.width and not is_matrix and _ends_in_note(cells, layout):
            cells, length = _without_note(cells, layout), layout.width
        if length > layout.width or (len(cells) < layout.width and is_matrix):
            raise _wrong_length(source, layout, line, max(length, min(len(cells), layout.width)))
        lines.append(line)
        kept.append(
            _in_their_columns(cells, text, layout.spans) if len(cells) < layout.width and layout.spans else cells
        )
    return lines, kept


def _records(source: str, chunk: Chunk, dialect: Dialect) -> tuple[Sequence[int], list[str], list[list[str]]]:
    """The number, the text and the cells of each line."""
    texts = chunk.text().replace("\ufeff", "").split("\n")  # a quote that is left open swallows the empty last one
    with suppress(csv.Error):
        if len(rows := cut(texts, dialect)) == len(texts):
            return range(chunk.first_line, chunk.first_line + len(texts) - 1), texts[:-1], rows[:-1]
    lines = list(lines_from(chunk.data.replace(b"\r\n", b"\n"), 0, chunk.first_line, dialect.delimiter))
    rows = []
    for number, text in lines:
        try:
            cells, *after = cut([text, ""], dialect)
        except csv.Error:
            cells, after = [], []
            if len(text) > csv.field_size_limit():
                raise DataError(
                    f"{source}, line {number}: a cell is longer than {csv.field_size_limit():,} characters."
                ) from None
        if not after or ("\n" in text and _swallows_rows(cells, dialect.delimiter)):
            raise DataError(
                f'{source}, line {number}: a quote (") opens here and is never closed. Close it, or remove it.'
            )
        rows.append(cells)
    return [line.number for line in lines], [line.text for line in lines], rows


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a quoted cell that spans lines holds what are really data rows, between two stray quotes."""
    inner = (line.split(delimiter) for cell in cells for line in cell.split("\n")[1:])
    return any(len(row) >= max(2, len(cells)) and any(is_number(cell.strip()) for cell in row) for row in inner)


def _ends_in_note(cells: Sequence[str], layout: Layout) -> bool:
    """Whether the extra cells are words after the row's last number, and not a sign that its cells have shifted."""
    table, width = layout.survey, layout.width
    if table.dialect.delimiter != SPACES and width - 1 not in table.numeric:
        return False
    is_word = [letter_of(cell.strip(), table.dialect._replace(delimiter=",")) == WORD for cell in cells[: width + 1]]
    is_in_place = not any(is_word[place] for place in table.numeric if place < width)
    return is_in_place and (is_word[width] or bool(re.fullmatch(r"[*†‡]+", cells[width].strip())))


def _without_note(cells: list[str], layout: Layout) -> list[str]:
    """A unit stays with its number, so that it is checked. Between spaces, further words belong to a last label."""
    *kept, last = cells[: layout.width]
    extra = " ".join(cells[layout.width :]).strip()
    if layout.width - 1 not in layout.survey.numeric:
        return [*kept, f"{last} {extra}"]
    word = extra.partition(" ")[0]
    is_unit = re.fullmatch(MULTIPLIER, word) or (len(extra) > 1 and re.fullmatch(UNIT, extra))
    return [*kept, f"{last} {word}" if is_unit and layout.dialect.delimiter == SPACES else last]


def _in_their_columns(cells: list[str], line: str, spans: Sequence[tuple[int, int]]) -> list[str]:
    """Cells are absent from the end of a short row, unless aligned columns show the gap to be elsewhere."""
    places = []
    for start, end in word_spans(line)[: len(cells)]:
        after = bisect(spans, (end, -1))
        places += [place for place in range(max(0, after - 2), after) if start < spans[place][1]]
    if not len(places) == len(set(places)) == len(cells) or not re.search(r"\s\s|\t", line):
        return cells
    by_place = dict(zip(places, cells, strict=True))
    return [by_place.get(place, "") for place in range(places[-1] + 1)]


def _wrong_length(source: str, layout: Layout, line: int, length: int) -> DataError:
    width = layout.width
    advice = (
        "Complete the row." if length < width else "Remove the extra cell, or quote a cell that holds the separator."
    )
    if length > width and layout.dialect.delimiter == ",":
        advice += " Decimal commas need another separator."
        advice += " For one column of them, give --decimal ," if width == 1 else ""
    if line < layout.first_sound_line and not layout.header.titles:
        advice += f" If the rows start at line {layout.first_sound_line}, give --skip {layout.first_sound_line - 1}."
    elif line == layout.first_sound_line == layout.header.data_line > 1:
        advice += f" If the lines above are only a title, give --skip {line - 1}."
    mismatch = f"has {counted(length, 'value')}, but the table has {counted(width, 'column')}"
    return DataError(f"{source}, line {line} {mismatch}. {advice}")


def _check_decoded(source: str, name: str, cells: list[str], lines: list[int]) -> None:
    stray = re.compile("[\udc80-\udcff]").search
    if stray("".join(cells)):
        line = next(line for line, cell in zip(lines, cells, strict=True) if stray(cell))
        raise DataError(
            f"{source}, line {line}, column {quoted(name)} is not valid UTF-8. Give --encoding, such as cp1252."
        )
