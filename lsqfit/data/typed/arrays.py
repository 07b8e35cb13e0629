"""Typed columns in memory (a DataFrame, a mapping of arrays) as a table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from lsqfit.data import dates
from lsqfit.data.conventions import Conventions, Evidence, Samples
from lsqfit.data.table import Block, Cells, Column, Fault, Kind, Labels, Part, Request, unique_names
from lsqfit.errors import DataError, listing, quoted
from lsqfit.numerics.arrays import Mask, Objects
from lsqfit.options import Reading
from lsqfit.results.base import Clock, Input

_BLOCK_CELLS = 1 << 18
_SAMPLE_ROWS = 300


class ArrayTable:
    """Columns of text go through the same grammar as a file's. Rows are numbered from 1."""

    row_word = "row"

    def __init__(
        self, name: str, columns: Any, reading: Reading, zoned: Sequence[str] = (), *, is_whole: bool = True
    ) -> None:
        columns = columns.to_frame() if hasattr(columns, "to_frame") else columns
        pairs = [(str(title), values) for title, values in columns.items()]
        index = None if reading.matrix else _meaningful_index(columns)
        pairs += [index] if index else []
        titles = [title for title, _ in pairs]
        names = unique_names(titles)
        self.name = name
        self._arrays = {key: _as_array(values, key) for key, (_, values) in zip(names, pairs, strict=True)}
        self._zoned = {*zoned, *(key for key, (_, values) in zip(names, pairs, strict=True) if _zone(values))}
        lengths = {len(array) for array in self._arrays.values()}
        if len(lengths) != 1:
            sizes = listing([f"{key} has {len(array):,}" for key, array in self._arrays.items()])
            raise DataError(f"The columns must have the same number of rows, but {sizes or 'there are none'}.")
        self.rows: int = lengths.pop()
        evidence = Evidence(self._texts(_SAMPLE_ROWS), partial(self._texts, self.rows), is_whole)
        self.conventions = Conventions(name, evidence, reading)
        kinds = [self._kind(key) for key in names]
        if index and index[0] != "x" and sum(kind in ("number", "date") for kind in kinds[:-1]) > 1:
            kinds[-1] = "margin"
        self.columns = tuple(map(Column, names, titles, kinds))

    def describe(self, used: Sequence[str]) -> Input:
        worded = [name for name in used if name in self.conventions.kinds]
        return Input((self.name,), notes=tuple(self.conventions.notes(worded)))

    def clock(self, name: str, unit: str) -> Clock:
        array = self._arrays[name]
        if array.dtype.kind != "M":
            return self.conventions.clock(name, unit)
        ticks, tick = _ticks(array[self._has_date(array)][:1])
        return dates.clock_from(int(ticks[0]) * tick if len(ticks) else 0, unit, zoned=name in self._zoned)

    def parts(self, request: Request) -> Iterator[Part]:
        step = max(_BLOCK_CELLS // max(2, len(request.numbers)), 8192)
        for start in range(0, max(1, self.rows), step):
            rows = slice(start, min(start + step, self.rows))
            yield Part(partial(self.read, self._arrays, rows, request), rows.stop / max(1, self.rows))

    def read(self, arrays: Mapping[str, Objects], rows: slice, request: Request, offset: int = 0) -> Block:
        """`arrays` are this table's own, or a later stretch of the same columns."""
        return Block.of(
            np.arange(offset + rows.start + 1, offset + rows.stop + 1),
            {name: self._cells(name, arrays[name][rows], request) for name in request.numbers},
            {name: Labels.of(_as_texts(arrays[name][rows])) for name in request.labels},
            [_as_texts(arrays[name][rows]) for name in self._arrays] if request.echo else (),
        )

    def _cells(self, name: str, array: Objects, request: Request) -> Cells:
        if array.dtype.kind == "M":
            place = f"{self.name}, column {quoted(name)}"
            clock = dates.fitting_clock(place, request.clock, zoned=name in self._zoned)
            return dates.elapsed(*_ticks(array), self._has_date(array), clock, exact=request.exact)
        if array.dtype.kind not in "fiub":
            return self.conventions.read(name, _as_texts(array), request)
        values = array.astype(float, copy=False)
        # Whole numbers past 2^53, and float32, would not come back from float64 as they were written.
        by_text = request.exact and (array.dtype.kind in "iu" or array.dtype == np.float32)
        faults = {}
        if np.isinf(values).any():
            infinite = np.flatnonzero(np.isinf(values)).tolist()
            faults = {row: Fault(f"'{values[row]}' is infinite. Correct it, or make it NaN.") for row in infinite}
            values = np.where(np.isinf(values), np.nan, values)
        literals = array.astype(str) if by_text else None
        if literals is not None and array.dtype == np.float32:
            values = np.where(np.isnan(values), np.nan, literals.astype(float))
        return self.conventions.without_codes(
            Cells(values, None if literals is None else literals.astype(object), faults)
        )

    def _has_date(self, array: Objects) -> Mask:
        """A --missing date is in ISO form, and matches to the second."""
        found = dates.instants(self.conventions.missing_dates, dates.DateStyle(None, zoned=False))
        codes = [instant // dates.SECOND for instant in found if instant is not None]
        known: Mask = ~np.isnat(array)
        return known & ~np.isin(array.astype("datetime64[s]").view(np.int64), codes) if codes else known

    def _texts(self, rows: int) -> Samples:
        return {
            name: _as_texts(array[:rows]) for name, array in self._arrays.items() if array.dtype.kind not in "fiubM"
        }

    def _kind(self, name: str) -> Kind:
        return self.conventions.kinds.get(name) or ("date" if self._arrays[name].dtype.kind == "M" else "number")


def _meaningful_index(frame: Any) -> tuple[str, Any] | None:
    """A DataFrame's index is a column too, if it has a name or holds dates."""
    index = getattr(frame, "index", None)
    if index is None or not (index.name or index.dtype.kind == "M") or index.name in frame.columns:
        return None
    return str(index.name or "index"), index


def _zone(values: Any) -> bool:
    return getattr(getattr(values, "dtype", None), "tz", None) is not None


def _as_array(values: Any, name: str) -> Objects:
    if _zone(values):
        values = getattr(values, "dt", values).tz_convert(None)
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.empty((0, 0))
    if array.ndim != 1:
        raise DataError(f"Column {quoted(name)} must be one row of real numbers, dates or text.")
    return array.astype(str) if array.dtype.kind in "cm" else array


def _as_texts(array: Objects) -> list[str]:
    if array.dtype.kind == "M":
        return [text.replace("NaT", "") for text in np.datetime_as_string(array, unit="auto").tolist()]
    return ["" if value is None or str(value) == "nan" else str(value) for value in array.tolist()]


def _ticks(array: Objects) -> tuple[Objects, int]:
    unit = np.datetime_data(array.dtype)[0]
    if unit not in ("ms", "us", "ns"):
        array, unit = array.astype("datetime64[s]"), "s"
    return array.view(np.int64), dates.tick_of(unit)
