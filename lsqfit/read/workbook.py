"""The sheets of a workbook, turned into text so that the same rules find the table in them."""

import csv
import io
import posixpath
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from typing import IO, Any, NamedTuple, TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from lsqfit.errors import DataError, LsqfitError, listing, quoted
from lsqfit.options import TIME_UNITS, Reading
from lsqfit.read.conventions import evident_decimal
from lsqfit.read.source import Source

_WIDEST_GAP = 50  # of empty columns; a wider one is narrowed, or a stray cell would widen every row
_Rows: TypeAlias = dict[int, dict[int, Any]]  # the filled cells, by row and then by column, from 0
MAX_SPAN = 8_000_000  # calamine takes 32 bytes for each cell up to the last row and column, even an empty one
_PIECE = 1 << 22
_BUILT_IN_PERCENT = {"9", "10"}
_FORMULA = rb'c r="([A-Z]+)(\d+)"[^>]*><(?:\w+:)?f\b(?:[^>]*/>|[^<]*<[^>]*>)(?:<(?:\w+:)?v>([^<]*))?'
_FILLED_CELL = rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"%s[^>]*(?<!/)><(?!/)'


class Sheet(NamedTuple):
    name: str
    source: Source  # CSV, with a line for each row
    reading: Reading
    notes: tuple[str, ...]
    uncalculated: list[tuple[int, int]]  # the line and the place, in the CSV, of each formula that has no value yet


def sheets(source: Source, reading: Reading) -> Iterator[Sheet]:
    """The one that --sheet names, or else the visible ones. Each is read only when it is reached."""
    with _reporting_errors(source.name):
        file = source.seekable()
        book = CalamineWorkbook.from_object(file)
        archive = ZipFile(file) if is_zipfile(file) else ZipFile(io.BytesIO(), "w")
    with book, archive:
        for name in _candidates(book, reading.sheet, source.name):
            with _reporting_errors(source.name):
                rows, notes = _read(book, archive, name, f"{source.name}, sheet {quoted(name)}")
                formulas = _uncalculated(archive, name)
            for row, column in formulas:  # so that the table is found as it will be once they are calculated
                rows.setdefault(row, {})[column] = 0
            if len(book.sheet_names) > 1:
                notes.insert(0, f"sheet {quoted(name)}")
            if any(type(cell) is timedelta for row in rows.values() for cell in row.values()):
                notes.append(f"durations in {reading.time_unit}s")
            # Numbers that were typed in as text have a convention, in which the real ones are then written.
            typed = [cell.strip() for row in rows.values() for cell in row.values() if type(cell) is str]
            own = reading._replace(
                delimiter=",", encoding="utf-8", decimal=reading.decimal or evident_decimal(typed) or "."
            )
            places = _places(rows)
            text = Source.of_bytes(source.name, _as_csv(rows, places, own))
            yield Sheet(name, text, own, tuple(notes), [(row + 1, places[column]) for row, column in formulas])


@contextmanager
def _reporting_errors(name: str) -> Iterator[None]:
    try:
        yield
    except LsqfitError:
        raise
    except Exception as error:  # calamine, zipfile and the XML parser have many types for "this file is damaged"
        raise DataError(f"{name} cannot be read as a workbook: {error}") from None


def _candidates(book: CalamineWorkbook, wanted: str | None, source: str) -> list[str]:
    names = book.sheet_names
    if wanted is None:
        shown = (SheetVisibleEnum.Visible, SheetTypeEnum.WorkSheet)
        return [sheet.name for sheet in book.sheets_metadata if (sheet.visible, sheet.typ) == shown] or names
    for matches in (
        [name for name in names if name.casefold() == wanted.casefold()],
        [name for number, name in enumerate(names, 1) if str(number) == wanted],
    ):
        if matches:
            return matches
    raise DataError(f"{source} has no sheet {quoted(wanted)}. Its sheets are {listing(list(map(quoted, names)))}.")


def _read(book: CalamineWorkbook, archive: ZipFile, name: str, place: str) -> tuple[_Rows, list[str]]:
    """The cells of a sheet, and what the report should say about them."""
    notes = []
    is_open_document = "content.xml" in archive.namelist()
    if "xl/workbook.xml" in archive.namelist():
        _check_span(archive, name, place)
        if letters := _percent_columns(archive, name):
            notes.append(f"12% is 0.12 in {'columns' if len(letters) > 1 else 'column'} {listing(letters, most=5)}")
    elif is_open_document and _has_percent_cells(archive):
        notes.append("a cell shown as 12% is 0.12")
    sheet: Any = book.get_sheet_by_name(name, load_merged_cells=not is_open_document)
    if sheet.start is None:
        return {}, notes
    left, width = sheet.start[1], sheet.width  # the rows start at the top of the sheet, but not at its left edge
    rows = {
        number: {column: cell for column, cell in enumerate(row, left) if cell != ""}
        for number, row in enumerate(sheet.iter_rows(preserve_errors=True))
        if row.count("") < width
    }
    if not is_open_document and _repeat_merged(rows, sheet.merged_cell_ranges):
        notes.append("merged cells count in each of their rows")
    return rows, notes


def _repeat_merged(rows: _Rows, ranges: Sequence[tuple[tuple[int, int], tuple[int, int]]]) -> bool:
    """A merged cell is stored in its first row alone. Rows of data get a copy, and those of a header need none."""
    with_data = [number for number, row in rows.items() if any(type(cell) is not str for cell in row.values())]
    has_copied = False
    for (top, column), (bottom, _) in ranges:
        if column in rows.get(top, {}):
            for number in with_data[bisect(with_data, top) : bisect(with_data, bottom)]:
                rows[number][column], has_copied = rows[top][column], True
    return has_copied


def _places(rows: _Rows) -> dict[int, int]:
    """Of each column of the sheet, in the text."""
    places: dict[int, int] = {}
    width = previous = 0
    for column in sorted({column for row in rows.values() for column in row}):
        places[column] = width + min(column - previous, _WIDEST_GAP)
        width, previous = places[column] + 1, column + 1
    return places


def _as_csv(rows: _Rows, places: dict[int, int], reading: Reading) -> bytes:
    text, written, width = io.StringIO(), 0, max(places.values(), default=-1) + 1
    writer = csv.writer(text, lineterminator="\n")
    blank = "," * (width - 1) + "\n" if reading.matrix else "\n"  # in a matrix, an empty row is a hole
    for number, row in sorted(rows.items()):
        text.write(blank * (number - written))
        cells = [""] * width
        for column, cell in row.items():
            cells[places[column]] = _as_text(cell, reading)
        writer.writerow(cells)
        written = number + 1
    return text.getvalue().encode()


def _as_text(cell: float | str | date | time | timedelta | CellError, reading: Reading) -> str:
    if isinstance(cell, timedelta):
        cell = cell / timedelta(seconds=TIME_UNITS[reading.time_unit])
    if isinstance(cell, float | int):  # TRUE and FALSE are 1 and 0
        return repr(cell + 0).removesuffix(".0").replace(".", reading.decimal or ".")
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    if isinstance(cell, datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return "NA" if isinstance(cell, CellError) else cell.isoformat()


# What calamine does not tell has to come from the XML of the workbook.


def _check_span(book: ZipFile, sheet: str, place: str) -> None:
    """Refuse a sheet in which one stray cell would cost gigabytes."""
    declared = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', next(_xml_of(book, sheet), b""))
    if declared and _column_number(declared[1]) * int(declared[2]) <= MAX_SPAN:
        return
    # The declared size also counts cells that have only a format.
    filled, last_row, last_column = 0, (0, b""), (0, b"")
    for piece in _xml_of(book, sheet):
        if cells := re.findall(_FILLED_CELL % b"", piece):
            filled += len(cells)
            lowest, widest = cells[-1], max(cells, key=lambda cell: (len(cell[0]), cell[0]))
            last_row = int(lowest[1]), b"".join(lowest)
            last_column = max(last_column, (_column_number(widest[0]), b"".join(widest)))
    if last_row[0] * last_column[0] > max(MAX_SPAN, 10 * filled):
        corners = " and ".join(dict.fromkeys([last_row[1].decode(), last_column[1].decode()]))
        raise DataError(
            f"{place} has {filled:,} cells, but reaches out to {corners}, and the limit for a mostly empty sheet is "
            f"{MAX_SPAN:,} cells. Delete the stray cells there."
        )


def _percent_columns(book: ZipFile, sheet: str) -> list[str]:
    """The letters of the columns in which some number is shown as a percentage."""
    if "xl/styles.xml" not in book.namelist():
        return []
    styles = ElementTree.fromstring(book.read("xl/styles.xml"))
    percent = _BUILT_IN_PERCENT | {
        each.get("numFmtId", "")
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in re.sub(r'"[^"]*"|\\.', "", each.get("formatCode", ""))  # in quotes, it is only a label
    }
    numbers = [
        b"%d" % number
        for number, each in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if each.get("numFmtId") in percent
    ]
    if not numbers:
        return []
    pattern = re.compile(_FILLED_CELL % (rb'(?![^>]*t="(?:s|inlineStr)")[^>]*? s="(?:%s)"' % b"|".join(numbers)))
    letters = {column for piece in _xml_of(book, sheet) for column, _ in pattern.findall(piece)}
    return [each.decode() for each in sorted(letters, key=_column_number)]


def _uncalculated(book: ZipFile, sheet: str) -> list[tuple[int, int]]:
    """The row and column of such formulas. A library stores 0 or nothing for one, and asks for a calculation."""
    if "xl/workbook.xml" not in book.namelist() or not re.search(
        rb'fullCalcOnLoad="(?:1|true)"', book.read("xl/workbook.xml")
    ):
        return []
    formulas = [
        cell
        for piece in _xml_of(book, sheet)
        if b"<f" in piece or b":f>" in piece
        for cell in re.findall(_FORMULA, piece)
    ]
    if any(value not in (b"", b"0") for _, _, value in formulas):  # its writer has supplied the values
        return []
    return [(int(row) - 1, _column_number(column) - 1) for column, row, _ in formulas]


def _has_percent_cells(book: ZipFile) -> bool:
    """For an OpenDocument workbook, which keeps all its sheets in one file."""
    with book.open("content.xml") as content:
        return any(b'value-type="percentage"' in piece for piece in _whole_rows(content))


def _xml_of(book: ZipFile, sheet: str) -> Iterator[bytes]:
    listed = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    attributes = next(each.attrib for each in listed if each.get("name") == sheet)
    link = next(value for key, value in attributes.items() if key.endswith("}id"))
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    with book.open(posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")) as stream:
        yield from _whole_rows(stream)


def _whole_rows(stream: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while piece := stream.read(_PIECE):
        rows, end, rest = (rest[-_PIECE:] + piece).rpartition(b"row>")
        yield rows + end
    yield rest


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
