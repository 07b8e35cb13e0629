"""Arrow's columns as `Values`, and any object with Arrow's stream interface as a table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lsqfit.data.arrow_values import present, raw_values
from lsqfit.data.table import Request, unique_names
from lsqfit.data.typed.indexes import Level, index_name
from lsqfit.data.typed.table import HEAD_ROWS, Batch, Batches, TypedTable, batch_rows, row_numbers
from lsqfit.data.typed.values import Values, values_of
from lsqfit.errors import DataError, quoted
from lsqfit.numerics.arrays import Objects
from lsqfit.options import Reading

_NUMPY_NAMES = {"halffloat": "float16", "float": "float32"}


def from_arrow(column: Any) -> Values:
    kind, types = column.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _from_extension(column)
    if types.is_null(kind):
        return Values(np.full(len(column), None), np.ones(len(column), bool))
    if types.is_dictionary(kind):
        places = from_arrow(column.indices)
        return Values(places.array, places.gaps, from_arrow(column.dictionary), is_category=True)
    if types.is_date(kind):
        return from_arrow(column.cast(pa.timestamp("ms")))._replace(arrow=column)
    if types.is_decimal(kind):  # by way of text, which is the one cast that rounds correctly
        return from_arrow(column.cast(pa.string()).cast(pa.float64()))._replace(arrow=column, is_decimal=True)
    gaps = ~present(column) if column.null_count and not types.is_nested(kind) else None
    if types.is_time(kind) or kind in (pa.string(), pa.large_string(), pa.string_view()):
        text = column.cast(pa.string())
        coded = text.dictionary_encode()
        return Values(raw_values(coded.indices, np.int32), gaps, _objects(coded.dictionary), arrow=text)
    if types.is_timestamp(kind):
        return Values(raw_values(column, f"M8[{kind.unit}]"), gaps, is_zoned=bool(kind.tz), arrow=column)
    if types.is_duration(kind):
        return Values(raw_values(column, f"m8[{kind.unit}]"), gaps)
    if types.is_interval(kind) and (durations := _durations(column)) is not None:
        return Values(durations, gaps)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        array = raw_values(column, _NUMPY_NAMES.get(str(kind), str(kind)))
        return Values(array, gaps, arrow=None if types.is_float16(kind) else column)
    return _objects(column)._replace(gaps=gaps)


def whole_column(column: Any, name: str) -> Values:
    with reporting_errors(f"Column {quoted(name)} cannot be read"):
        whole = (
            pa.chunked_array(column) if hasattr(column, "__arrow_c_stream__") else pa.chunked_array([pa.array(column)])
        )
        return from_arrow(_in_one_piece(whole))


class Fields:
    """The columns of an Arrow schema, with what pandas has noted there about its index and its categories."""

    def __init__(self, schema: Any, rows: int, reading: Reading) -> None:
        notes = schema.pandas_metadata or {}
        described = {each.get("field_name"): each for each in notes.get("columns", [])}
        levels = notes.get("index_columns", [])
        plain = [place for place, field in enumerate(schema) if not pa.types.is_nested(field.type)]
        own = [place for place in plain if schema.names[place] not in levels]
        titles = [schema.names[place] for place in own]
        self.places = dict(zip(unique_names(titles), own, strict=True))  # of each stored column, in the schema
        self.titles = dict(zip(self.places, titles, strict=True))
        self.ranges: dict[str, range] = {}  # an evenly spaced index is not stored, but described
        self.indexes: list[str] = []
        for level in [] if reading.matrix else levels:
            if isinstance(level, dict):
                self._add_range(level.get("name"), range(level["start"], level["stop"], level["step"]), rows)
            elif level in schema.names:
                self._add_stored(described.get(level, {}).get("name"), schema, schema.names.index(level))
        self._categories = {key for key, each in described.items() if each.get("pandas_type") == "categorical"}

    @property
    def names(self) -> list[str]:
        return [*self.places, *self.ranges]

    def values(self, name: str, column: Any) -> Values:
        values = from_arrow(_in_one_piece(column))
        return values._replace(is_category=True) if name in self._categories else values

    def counted(self, names: Sequence[str], start: int, rows: int) -> dict[str, Values]:
        """Those of `names` that are ranges, from the row `start` on."""
        spans = {name: span[start : start + rows] for name, span in self.ranges.items() if name in names}
        return {name: Values(np.arange(span.start, span.stop, span.step)) for name, span in spans.items()}

    def _add_range(self, title: str | None, span: range, rows: int) -> None:
        name = index_name(Level(title, "i", only_counts=span == range(rows)), self.names)
        if name and len(span) == rows:  # or else the rows have been filtered since
            self.ranges[name] = span
            self.indexes.append(name)

    def _add_stored(self, title: str | None, schema: Any, place: int) -> None:
        if name := index_name(Level(title, empty_values(schema.field(place).type).form), self.names):
            self.places[name] = place
            self.indexes.append(name)


class ArrowTable(TypedTable):
    """The stream is read once and kept, since some can be read no more than that. A table in memory is not copied."""

    def __init__(self, name: str, data: Any, reading: Reading) -> None:
        self._failure = f"{name} cannot be read as an Arrow table"
        with reporting_errors(self._failure):
            self._table = pa.RecordBatchReader.from_stream(data).read_all()
        rows = self._table.num_rows
        self._fields = fields = Fields(self._table.schema, rows, reading)
        if not rows or not fields.places:
            raise DataError(f"{name} has no rows, or no plain columns. If it is a stream, has it been read already?")
        head = self._batch(fields.names, 0, min(rows, HEAD_ROWS)).columns
        super().__init__(name, reading, head, rows, fields.titles, fields.indexes)

    def batches(self, names: Sequence[str], request: Request) -> Batches:
        step, rows = batch_rows(len(request.numbers)), self._table.num_rows
        for start in range(0, rows, step):
            yield partial(self._batch, names, start, min(step, rows - start)), min(1, (start + step) / rows)

    def _batch(self, names: Sequence[str], start: int, rows: int) -> Batch:
        fields = self._fields
        with reporting_errors(self._failure):
            stored = {
                name: fields.values(name, self._table.column(fields.places[name]).slice(start, rows))
                for name in names
                if name in fields.places
            }
        return Batch(row_numbers(start, rows), stored | fields.counted(names, start, rows))


def empty_values(kind: Any) -> Values:
    return from_arrow(pa.nulls(0, kind))


@contextmanager
def reporting_errors(failure: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{failure}: {error}") from None


def _durations(intervals: Any) -> Objects | None:
    """SQL's intervals, unless one has months, whose length is not fixed."""
    parts = raw_values(intervals, [("months", "i4"), ("days", "i4"), ("rest", "m8[ns]")])
    if parts["months"][present(intervals)].any():
        return None
    durations: Objects = parts["days"].astype("m8[D]") + parts["rest"].astype("m8[us]")  # SQL has no finer unit
    return durations


def _objects(column: Any) -> Values:
    return Values(np.fromiter(column.to_pylist(), object, len(column)))


def _in_one_piece(column: Any) -> Any:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _from_extension(column: Any) -> Values:
    """pandas keeps a period as a bare count, which only pandas can read."""
    if column.type.extension_name == "pandas.period":
        return values_of(column.to_pandas(), "")
    return from_arrow(column.storage)
