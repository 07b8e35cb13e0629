"""A sheet of a workbook, turned into text so that the same rules find the table in it."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any

import pandas as pd
from python_calamine import SheetVisibleEnum

from lsqfit.data.conventions import evident_decimal
from lsqfit.data.source import Source
from lsqfit.data.text.table import TextTable
from lsqfit.errors import DataError, LsqfitError, listing, quoted
from lsqfit.options import Reading
from lsqfit.results.base import Input


class WorkbookTable(TextTable):
    row_word = "row"

    def __init__(self, name: str, rows: list[list[object]], reading: Reading, sheet: str, *, is_only: bool) -> None:
        # Numbers that were typed in as text have a convention, in which the real ones are then written.
        typed = [cell.strip() for row in rows for cell in row if isinstance(cell, str)]
        decimal = reading.decimal or evident_decimal(typed) or "."
        text = Source.of_bytes(name, _as_csv(rows, decimal))
        super().__init__(text, reading._replace(delimiter=",", encoding="utf-8", decimal=decimal))
        self._sheet, self._is_only = sheet, is_only

    def describe(self, used: Sequence[str]) -> Input:
        text = super().describe(used)
        notes = text.notes if self._is_only else (f"sheet {quoted(self._sheet)}", *text.notes)
        return text._replace(encoding=None, delimiter=None, sheet=self._sheet, notes=notes)


def open_workbook(source: Source, reading: Reading) -> WorkbookTable:
    """Without --sheet, the first visible sheet that has a table of several rows."""
    with _reporting_errors(source.name), pd.ExcelFile(source.seekable(), engine="calamine") as book:

        def table(sheet: str) -> WorkbookTable:
            rows = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False).to_numpy().tolist()
            return WorkbookTable(source.name, rows, reading, sheet, is_only=len(book.sheet_names) == 1)

        sheets = _candidates(book, reading.sheet, source.name)
        for sheet in sheets:
            with suppress(DataError):
                if len((found := table(sheet)).layout.sample) > 1:
                    return found
        return table(sheets[0])


@contextmanager
def _reporting_errors(name: str) -> Iterator[None]:
    try:
        yield
    except LsqfitError:
        raise
    except Exception as error:  # calamine and pandas have many types for "this file is damaged"
        raise DataError(f"{name} cannot be read as a workbook: {error}") from None


def _candidates(book: Any, wanted: str | None, source: str) -> list[str]:
    names: list[str] = book.sheet_names
    if wanted is None:
        visible = [sheet.name for sheet in book.book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        return [name for name in names if name in visible] or names
    for matches in (
        [name for name in names if name.casefold() == wanted.casefold()],
        [name for number, name in enumerate(names, 1) if str(number) == wanted],
    ):
        if matches:
            return matches
    raise DataError(f"{source} has no sheet {quoted(wanted)}. Its sheets are {listing(list(map(quoted, names)))}.")


def _as_csv(rows: list[list[object]], decimal: str) -> bytes:
    """One line for each row of the sheet, so that line numbers are row numbers."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_as_text(cell, decimal) for cell in row] for row in rows)
    return text.getvalue().encode()


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float | timedelta):  # a duration is in days, as the sheet stores it
        return str(cell / timedelta(days=1) if isinstance(cell, timedelta) else cell).replace(".", decimal)
    if isinstance(cell, datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return " ".join(cell.splitlines()) if isinstance(cell, str) else str(cell)
