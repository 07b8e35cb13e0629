"""CSV: named columns, or the input's own rows with our columns after them.

orjson writes numbers in bulk, with all the digits that they need. The input's rows may be millions, so those are
joined as arrays of bytes, in half the time that Python takes.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import groupby
from typing import Any

import numpy as np
import orjson

from lsqfit.arrow import Pieces, cut_at, raw_values, row_by_row, taken
from lsqfit.results.predictions import Annotated
from lsqfit.results.records import csv_quoted
from lsqfit.show.result import distinct_names

_BATCH_ROWS = 8192
_COMMA, _NEWLINE, _QUOTE, _APOSTROPHE, _MINUS = b",\n\"'-"
_FORMULA_STARTS = frozenset("=+-@\t\r")  # a spreadsheet runs a cell that starts so, unless it is a number or a dash
_NUMBER_OR_DASH = re.compile(r"-+|[-+][$€£]?[0-9.,]+(?:[eEdD][-+]?[0-9]+)? ?[%€]?")


def csv_pieces(columns: Mapping[str, Any]) -> Iterator[bytes]:
    yield csv_header([], list(columns))
    for start in range(0, max(map(len, columns.values()), default=0), _BATCH_ROWS):
        parts: list[Sequence[str]] = []
        for number_type, run in groupby(columns.values(), _number_type):
            alike = [each[start : start + _BATCH_ROWS] for each in run]
            parts += [_number_rows(alike)] if number_type else [_escaped(_texts(each)) for each in alike]
        yield "\n".join([*map(",".join, zip(*parts, strict=True)), ""]).encode(errors="replace")


def csv_header(titles: Sequence[str], ours: Sequence[str]) -> bytes:
    return (",".join(_escaped([*titles, *distinct_names(titles, ours)])) + "\n").encode(errors="replace")


def csv_block(block: Annotated) -> bytes:
    """Each piece of a line starts with its separator, so that pieces cut from a longer text need no trimming."""
    columns = list(block.columns.values())
    if not len(columns[0]):
        return b""
    pieces = [_records(block.raw_cells)._replace(rows=block.rows)]
    for kind, run in groupby(columns, lambda column: column.dtype.kind):
        alike = list(run)
        pieces += map(_flags, alike) if kind == "b" else [_numbers(alike)]
    return b"".join((row_by_row(pieces)[1:].data, b"\n"))


def _number_type(column: Any) -> str:
    return column.dtype.name if isinstance(column, np.ndarray) and column.dtype.kind in "fiub" else ""


def _as_json(values: Any) -> bytes:
    """With nothing in the place of what is undefined."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    return text if np.isfinite(values).all() else text.replace(b"null", b"")


def _number_rows(columns: Sequence[Any]) -> list[str]:
    """JSON writes a matrix as [[1,2],[3,4]], which holds the rows of the CSV."""
    return _as_json(np.column_stack(columns))[2:-2].decode().split("],[")


def _texts(column: Any) -> list[str]:
    values = column.tolist() if isinstance(column, np.ndarray) else column
    return [value if type(value) is str else "" if value is None else _spelled(value) for value in values]


def _spelled(value: Any) -> str:
    if isinstance(value, float):
        return orjson.dumps(float(value)).decode() if math.isfinite(value) else ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return f"{value:e}" if isinstance(value, Decimal) else str(value)


def _escaped(texts: list[str]) -> Sequence[str]:
    """Text that a spreadsheet will not run, quoted where CSV needs it."""
    return csv_quoted(
        ["'" + text if text[:1] in _FORMULA_STARTS and not _NUMBER_OR_DASH.fullmatch(text) else text for text in texts]
    )


def _flags(column: Any) -> Pieces:
    return Pieces(np.frombuffer(b",false,true", np.uint8), np.array([0, len(",false")]), column.astype(int))


def _numbers(columns: Sequence[Any]) -> Pieces:
    """Each row's cells, with a comma before each."""
    codes = np.frombuffer(_as_json(np.column_stack(columns).ravel()), np.uint8)[:-1].copy()
    codes[0] = _COMMA
    return Pieces(codes, np.flatnonzero(codes == _COMMA)[:: len(columns)])


def _records(raw_cells: bytes) -> Pieces:
    """Each of the input's rows after a line end, with its formulas made text as by `_escaped`."""
    codes = np.roll(np.frombuffer(raw_cells, np.uint8), 1)
    quotes = np.flatnonzero(codes == _QUOTE) if _QUOTE in raw_cells else None

    def unquoted(is_separator: Any) -> Any:
        places = np.flatnonzero(is_separator)
        return places if quotes is None else places[np.searchsorted(quotes, places) % 2 == 0]

    starts = unquoted(codes == _NEWLINE)
    if signs := _signs_to_check(raw_cells):
        formulas = _formulas(codes, unquoted((codes == _NEWLINE) | (codes == _COMMA)), signs)
        if len(formulas):
            codes, starts = np.insert(codes, formulas, _APOSTROPHE), starts + np.searchsorted(formulas, starts)
    return Pieces(codes, starts)


def _signs_to_check(raw_cells: bytes) -> list[int]:
    """The signs that may start a formula here. Most rows have none, or only those of plain negative numbers."""
    signs = [ord(sign) for sign in _FORMULA_STARTS if ord(sign) in raw_cells]
    if signs != [_MINUS] or _QUOTE in raw_cells:
        return signs
    rest = np.frombuffer(raw_cells.translate(None, b"0123456789."), np.uint8)
    is_last = (rest[1:] == _COMMA) | (rest[1:] == _NEWLINE)
    return signs if ((rest[:-1] == _MINUS) & ~is_last).any() else []


def _formulas(codes: Any, separators: Any, signs: list[int]) -> Any:
    """Where the text starts of each cell that a spreadsheet would run."""
    firsts = separators + 1 + (codes.take(separators + 1, mode="clip") == _QUOTE)
    suspects = np.flatnonzero(np.isin(codes.take(firsts, mode="clip"), signs))
    if not len(suspects):
        return suspects
    import pyarrow.compute as pc

    cells = taken(cut_at(codes, separators), suspects)
    is_number = pc.match_substring_regex(cells, rf'^[,\n]"?(?:{_NUMBER_OR_DASH.pattern})"?$')
    return firsts[suspects[~raw_values(is_number, bool)]]
