"""A Parquet file as a table. Only the columns that are used are read, a batch of rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lsqfit.data.arrow_values import floats_of, labels_of, present, raw_values
from lsqfit.data.source import Source
from lsqfit.data.table import Block, Column, Part, Request
from lsqfit.data.typed.arrays import ArrayTable
from lsqfit.errors import DataError
from lsqfit.numerics.arrays import Objects
from lsqfit.options import Reading
from lsqfit.results.base import Clock, Input

_BATCH_CELLS = 1 << 18
_SAMPLE_ROWS = 20_000


class ParquetTable:
    row_word = "row"

    def __init__(self, source: Source, reading: Reading) -> None:
        self.name, self._source, self._reading = source.name, source, reading
        with self._opened() as file:
            fields = [each for each in file.schema_arrow if each.name and not pa.types.is_nested(each.type)]
            self.row_groups = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        self.rows: int = sum(self.row_groups)
        self._names = [each.name for each in fields]
        self._zoned = [each.name for each in fields if getattr(each.type, "tz", None)]
        if len(set(self._names)) < len(fields) or not fields or not self.rows:
            raise DataError(f"{self.name} must have rows, and plain columns that each have a name of their own.")
        # The schema tells all about typed columns. Text, which may hold numbers or dates, needs a look.
        head = self._head([each.name for each in fields if _is_text(each.type)])
        rows = len(next(iter(head.values()), ()))
        arrays = {each.name: head.get(each.name, np.zeros(rows, _dtype(each.type))) for each in fields}
        self._sample = ArrayTable(self.name, arrays, reading, self._zoned, is_whole=rows == self.rows)
        self.conventions = self._sample.conventions
        self.columns = tuple(
            each._replace(kind="margin") if _only_names_rows(each, len(fields)) else each
            for each in self._sample.columns
        )

    def describe(self, used: Sequence[str]) -> Input:
        return self._sample.describe(used)

    def clock(self, name: str, unit: str) -> Clock:
        return ArrayTable(self.name, self._head([name]), self._reading, self._zoned).clock(name, unit)

    def parts(self, request: Request) -> Iterator[Part]:
        wanted = self._names if request.echo else list({*request.numbers, *request.labels})
        step = max(8192, _BATCH_CELLS // len(wanted) // (4 if request.echo else 1))
        with self._opened() as file:
            for group in range(len(self.row_groups)) if request.row_group is None else [request.row_group]:
                offset = sum(self.row_groups[:group])
                for batch in file.iter_batches(step, [group], wanted, use_threads=False):
                    yield Part(partial(self._read, batch, offset, request), (offset + batch.num_rows) / self.rows)
                    offset += batch.num_rows

    def _read(self, batch: Any, offset: int, request: Request) -> Block:
        arrays = {name: _to_numpy(batch[name]) for name in request.numbers}
        block = self._sample.read(arrays, slice(0, batch.num_rows), request._replace(labels=(), echo=False), offset)
        # Whole numbers with gaps came as floats, which end at 2^53.
        whole = [name for name in request.numbers if request.exact and pa.types.is_integer(batch[name].type)]
        with self._reporting_errors():
            texts = {
                name: batch[name].cast(pa.string())
                for name in (self._names if request.echo else [*whole, *request.labels])
            }
        return block._replace(
            literals={**block.literals, **{name: np.array(texts[name].to_pylist(), object) for name in whole}},
            labels={name: labels_of(texts[name].dictionary_encode("encode")) for name in request.labels},
            echo=list(texts.values()) if request.echo else (),
        )

    def _head(self, names: list[str]) -> dict[str, Objects]:
        if not names:
            return {}
        with self._opened() as file:
            batch = next(file.iter_batches(_SAMPLE_ROWS, columns=names))
        return {name: _to_numpy(batch[name]) for name in names}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with (
            self._reporting_errors(),
            pq.ParquetFile(self._source.seekable(), buffer_size=1 << 16, pre_buffer=False) as file,
        ):
            yield file

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{self.name} cannot be read as Parquet: {error}") from None


def _only_names_rows(column: Column, columns: int) -> bool:
    """pandas saves an unnamed index as a column. Dates beside a single other column are its x."""
    return column.name.startswith("__index_level_") and not (column.kind == "date" and columns == 2)


def _is_time(kind: Any) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _is_text(kind: Any) -> bool:
    is_numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return not (is_numeric or _is_time(kind) or pa.types.is_nested(kind))


def _dtype(kind: Any) -> str:
    return f"datetime64[{getattr(kind, 'unit', 's')}]" if _is_time(kind) else "float64"


def _to_numpy(column: Any) -> Objects:
    if _is_text(column.type):
        return np.array(column.to_pylist(), object)
    if _is_time(column.type):
        column = column.cast(pa.timestamp("s")) if pa.types.is_date(column.type) else column
        times = raw_values(column, np.int64).view(_dtype(column.type))
        return np.where(present(column), times, np.array("NaT", times.dtype))
    if column.type in (pa.int64(), pa.int32(), pa.float32()) and not column.null_count:
        return np.from_dlpack(column)
    return floats_of(column if column.type == pa.float64() else column.cast(pa.float64(), safe=False))
