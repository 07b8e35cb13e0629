"""One or several tables with the same columns, read as one; and where their rows stand, for messages."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np

from lsqfit.errors import DataError, UsageError, counted, listing, quoted
from lsqfit.expressions.evaluate import Computed, float_columns
from lsqfit.expressions.tree import leaves
from lsqfit.linalg.arrays import Floats, Integers
from lsqfit.options import MAX_TERMS, Reading
from lsqfit.read import dates
from lsqfit.read.conventions import Conventions
from lsqfit.read.source import Source
from lsqfit.read.table import Block, Column, Fault, Labels, Part, Request
from lsqfit.read.threads import in_order
from lsqfit.results.base import Clock, Input, Notice
from lsqfit.results.records import cell_columns, csv_records

if TYPE_CHECKING:
    from lsqfit.read.spill import ParsedBlocks, Parts

ROW_NUMBER = "row"  # a column that every table has, unless it has one of its own by that name
_LINE_BITS = 40  # a place is a line number, with the number of its file above these bits
_WORKBOOKS, _JSON = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".jsonl", ".ndjson", ".json")
# One object alone, or two in a row. One above other text is an instrument's settings.
_JSON_LINES_START = rb'(?:\xef\xbb\xbf)?\s*\{\s*"[^\r\n]*\}\s*(?:\{|\Z)'
_PLACES_NAMED, _MARKS_NAMED = 8, 5
_T = TypeVar("_T")


class Table(Protocol):
    """What a Dataset asks of each format."""

    @property
    def name(self) -> str: ...

    @property
    def row_word(self) -> str:
        """What messages call a place: 'line' or 'row'."""

    @property
    def columns(self) -> tuple[Column, ...]: ...

    @property
    def rows(self) -> int | None:
        """About how many there are, if that is known without reading on."""

    @property
    def conventions(self) -> Conventions: ...

    @property
    def header_advice(self) -> str:
        """For a message about an unknown column, if some line has names that could not be used."""

    def describe(self, used: Sequence[str]) -> Input: ...

    def clock(self, name: str, unit: str) -> Clock:
        """A clock that starts at the first date in a column."""

    def parts(self, request: Request) -> Iterator[Part]: ...


def is_in_memory(data: Any) -> bool:
    """Whether `data` is a table with named columns, and not a path or bare values."""
    has_fields = bool(getattr(getattr(data, "dtype", None), "names", None))
    return has_fields or hasattr(data, "items") or hasattr(data, "__arrow_c_stream__")


def _open_tables(source: Source, reading: Reading) -> Sequence[Table]:
    """One table, unless --table all finds some in several sheets. Each format's module is loaded only on need."""
    if source.suffix in _WORKBOOKS:
        from lsqfit.read.text import sheet_tables
        from lsqfit.read.workbook import sheets

        return sheet_tables(source.name, sheets(source, reading), reading)
    if reading.sheet is not None:
        raise UsageError(f"--sheet is for workbooks, and {source.name} is not one.")
    if not (source.is_parquet or source.suffix in _JSON or re.match(_JSON_LINES_START, source.head())):
        from lsqfit.read.text import text_table

        return [text_table(source, reading)]
    if reading.table not in (None, 1, "all"):
        raise UsageError(f"--table {reading.table}: {source.name} has 1 table.")
    if source.is_parquet:
        from lsqfit.read.parquet import ParquetTable

        return [ParquetTable(source, reading)]
    from lsqfit.read.jsonl import JsonLinesTable

    return [JsonLinesTable(source, reading)]


class _DoubtfulLevelsError(DataError):
    """Its argument names a column whose levels may not be numbers after all."""


class Dataset:
    """`data` is a path, a Source or several of them, a DataFrame, or a mapping of columns."""

    def __init__(self, data: Any, reading: Reading, name: str = "the data") -> None:
        self.reading = reading
        self.paths: list[str] = []
        self.sources: list[Source] = []  # one for each table
        self._tables: dict[int, Table] = {}
        self._levels: dict[str, set[str]] = defaultdict(set)  # the cells met in each of `Request.levels`
        self._keeps_blocks = False
        self._parsed: ParsedBlocks | None = None
        if is_in_memory(data):
            from lsqfit.read.frames import memory_table

            self._tables[0] = memory_table(name, data, reading)
            return
        paths = data if isinstance(data, list | tuple) else [data]
        if not paths or not all(isinstance(path, str | os.PathLike | Source) for path in paths):
            raise UsageError("The data must be a path, a list of paths, a DataFrame or a mapping of columns.")
        self.sources = [path if isinstance(path, Source) else Source(os.fspath(path)) for path in paths]
        if sum(source.path == "-" for source in self.sources) > 1:
            raise UsageError("Standard input ('-') can be read only once.")
        self.paths = [source.path for source in self.sources]
        if reading.table == "all" and any(source.suffix in _WORKBOOKS for source in self.sources):
            self._open_every_sheet()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *_: object) -> None:
        self._parsed = None
        for source in self.sources:
            source.close()

    def expect_another_pass(self) -> None:
        """Call this before the first, so that pipes are kept. Without it, a second pass over one raises."""
        for source in self.sources:
            source.again = True

    def keep_blocks(self) -> None:
        """For several passes over the same columns: long text is then parsed only in the first."""
        self._keeps_blocks = bool(self.sources)

    def with_levels_settled(self, work: Callable[[], _T]) -> _T:
        """Do `work`, which binds a model and fits it. It starts again if a late row shows a category to be text."""
        while True:
            try:
                return work()
            except _DoubtfulLevelsError as doubt:
                (name,) = doubt.args
            counts = Counter[str]()
            for labels in self.map(Request((), (name,)), lambda block: block.labels[name]):  # noqa: B023
                counts.update(labels.counts())
            self._parsed = None
            conventions = self.table().conventions
            conventions.labelled[name] = conventions.are_labels(counts)

    def table(self, number: int = 0) -> Table:
        if number not in self._tables:
            (table,) = _open_tables(self.sources[number], self.reading)
            if number:
                self._check_same_columns(table)
            self._tables[number] = table
        return self._tables[number]

    def rows(self, most: int) -> int | None:
        """About how many rows there are, or None if that is unknown or more than `most`."""
        total = 0
        for number in self.numbers():
            rows = self.table(number).rows
            if rows is None or (total := total + rows) > most:
                return None
        return total

    def numbers(self) -> range:
        return range(len(self.sources) or 1)

    def describe(self, request: Request) -> Input:
        first = self.table().describe(self._stored(request).numbers)
        files = tuple(source.name for source in dict.fromkeys(self.sources)) or first.files
        if (clock := request.clock) is None:
            return first._replace(files=files)
        notes = (*first.notes, f"time in {clock.unit}s since {clock.origin}")
        return first._replace(files=files, time_origin=clock.origin, time_unit=clock.unit, notes=notes)

    def map(self, request: Request, function: Callable[[Block], _T], only: int | None = None) -> Iterator[_T]:
        """Read each block, of all tables or `only` one, and apply `function` to it, on several threads."""
        if computed := [name for name in request.labels if isinstance(name, Computed)]:
            return self.map(_for_inputs(request, computed), lambda block: function(_labelled(block, computed)), only)
        is_numbered, conventions = self.is_numbered(request), self.table().conventions
        watched = [name for name in request.levels if name not in conventions.labelled]
        as_text = [name for name in watched if name in conventions.kinds]
        request = self._stored(request)._replace(labels=tuple(dict.fromkeys([*request.labels, *as_text])))
        above = _RowsAbove(request.clock, is_numbered=is_numbered)

        def apply(block: Block) -> _T:
            with np.errstate(all="ignore"):  # a value that is not finite is reported with its line
                return function(block)

        def read(number: int, part: Part) -> Callable[[], _T]:
            """On any thread. What depends on the rows above is left to the function that this returns."""
            with np.errstate(all="ignore"):
                block = self._placed(part.read(), number)
            for name in watched:
                self._watch_levels(name, block)
            cycles = self.table(number).conventions.cycles(request.numbers)
            if is_numbered or cycles:
                return lambda: apply(above.carried_on(block, number, cycles))
            result = apply(block)
            return lambda: result

        def tasks() -> Iterator[Callable[[], Callable[[], _T]]]:
            for number, part in self._parts(request, only):
                if self.reading.progress:
                    doing = "Writing the rows of" if request.raw_cells else "Reading"
                    share = None if part.done is None else (number + part.done) / len(self.numbers())
                    self.reading.progress(f"{doing} {self.table(number).name}", share)
                yield partial(read, number, part)

        return (finish() for finish in in_order(tasks(), self.reading.jobs))

    def place(self, places: Sequence[int], total: int | None = None) -> str:
        """'data.csv, lines 8 and 9', for the first file among `places`; `total` counts places not listed too."""
        number = places[0] >> _LINE_BITS
        lines = [place - (number << _LINE_BITS) for place in places if place >> _LINE_BITS == number]
        total, table = total or len(places), self.table(number)
        return f"{table.name}, {table.row_word}{'s' if total > 1 else ''} {listing(lines, total=total)}"

    def cell(self, block: Block, row: int, column: str) -> str:
        return f"{self.place([int(block.places[row])])}, column {quoted(column)}"

    def titles(self) -> list[str]:
        """The header to write when the rows are written out again."""
        has_header = self.table().describe(()).header
        return [column.title if has_header else column.name for column in self.table().columns]

    def file_and_line(self, place: int) -> tuple[str, int]:
        number, line = divmod(place, 1 << _LINE_BITS)
        return self.table(number).name, line

    def is_numbered(self, request: Request) -> bool:
        """Whether the request asks for row numbers, which only one reader going in order can give."""
        return self._stored(request) != request

    def _open_every_sheet(self) -> None:
        """Each sheet counts as a file of its own."""
        opened = [(source, table) for source in self.sources for table in _open_tables(source, self.reading)]
        self.sources = [source for source, _ in opened]
        self._tables = {number: table for number, (_, table) in enumerate(opened)}
        for table in self._tables.values():
            self._check_same_columns(table)

    def _stored(self, request: Request) -> Request:
        names = {column.name for column in self.table().columns}
        return request._replace(numbers=tuple(name for name in request.numbers if name in names))

    def _watch_levels(self, name: str, block: Block) -> None:
        if name not in block.labels:  # typed numbers
            is_doubtful = bool((np.abs(block.numbers[name]) >= 2**53).any())
        else:
            self._levels[name].update(block.labels[name].values[: MAX_TERMS + 1])
            is_doubtful = self.table().conventions.are_labels(dict.fromkeys(self._levels[name].copy(), 2))
        if is_doubtful:
            raise _DoubtfulLevelsError(name)

    def _parts(self, request: Request, only: int | None) -> Parts:
        if not self._keeps_blocks or request.exact or request.raw_cells or only is not None:
            return self._unread_parts(request, only)
        if self._parsed is None:
            from lsqfit.read.spill import ParsedBlocks

            self._parsed = ParsedBlocks(request)
            return self._parsed.keeping(self._unread_parts(request, None))
        return (self._parsed.request == request and self._parsed.parts()) or self._unread_parts(request, None)

    def _unread_parts(self, request: Request, only: int | None) -> Parts:
        for number in self.numbers() if only is None else [only]:
            if number:
                self.table(number).conventions.follow(self.table().conventions, request.numbers)
            yield from ((number, part) for part in self.table(number).parts(request))

    def _placed(self, block: Block, number: int) -> Block:
        """A later file's block, with its own places and its cells in the first file's order."""
        if not number:
            return block
        raw_cells = block.raw_cells
        ours, theirs = ([each.name for each in self.table(at).columns] for at in (0, number))
        if raw_cells and ours != theirs:
            columns = dict(zip(theirs, cell_columns(raw_cells), strict=True))
            raw_cells = csv_records([columns[name] for name in ours])
        return block._replace(places=block.places + (number << _LINE_BITS), raw_cells=raw_cells)

    def _check_same_columns(self, table: Table) -> None:
        first = self.table()
        ours, theirs = ({column.name: column.kind for column in each.columns} for each in (first, table))
        if ours.keys() != theirs.keys():
            raise DataError(
                f"{table.name} has the columns {listing(list(map(quoted, theirs)))}, but {first.name} has "
                f"{listing(list(map(quoted, ours)))}. Several files need the same columns."
            )
        for name, kind in ours.items():
            if {kind, theirs[name]} == {"date", "number"}:
                raise DataError(f"Column {quoted(name)} holds dates in only one of {first.name} and {table.name}.")


def _for_inputs(request: Request, computed: Sequence[Computed]) -> Request:
    """In place of labels such as month(date), the columns that they are made from."""
    nodes = [name.node for name in computed]
    labels = [*(name for name in request.labels if name not in computed), *leaves("label", *nodes)]
    numbers = [*request.numbers, *leaves("column", *nodes)]
    return request._replace(numbers=tuple(dict.fromkeys(numbers)), labels=tuple(dict.fromkeys(labels)))


def _labelled(block: Block, computed: Sequence[Computed]) -> Block:
    columns = float_columns([name.node for name in computed], block)
    return block._replace(labels={**block.labels, **dict(zip(computed, map(Labels.of_numbers, columns), strict=True))})


class _RowsAbove:
    """What a block needs to know of those before it. It must be shown all of them, in order."""

    def __init__(self, clock: Clock | None, *, is_numbered: bool) -> None:
        self._clock, self._is_numbered = clock, is_numbered
        self._count = 0
        self._last_times: dict[tuple[int, str, dates.Cycle], Floats] = {}  # by table, column and cycle

    def carried_on(self, block: Block, table: int, cycles: Sequence[tuple[str, dates.Cycle]]) -> Block:
        """With its row numbers, and with a fault where a time that is not written in full comes round."""
        numbers, faults = dict(block.numbers), dict(block.faults)
        for name, cycle in cycles:
            assert self._clock is not None
            # Only complete rows count, since an instrument may fill up a run with 0:00:00.
            rows = np.flatnonzero(~np.isnan(sum(block.numbers.values())))
            before = self._last_times.get((table, name, cycle), np.empty(0))
            times = np.append(before, numbers[name][rows])
            self._last_times[table, name, cycle] = times[-1:]
            if late := rows[dates.jumps(times, cycle, self._clock) - len(before)].tolist():
                faults[name] = {**faults.get(name, {}), **dict.fromkeys(late, Fault(cycle.complaint))}
        if self._is_numbered:
            numbers[ROW_NUMBER] = np.arange(self._count + 1.0, self._count + len(block.places) + 1)
        self._count += len(block.places)
        return block._replace(numbers=numbers, faults=faults)


class Tally(NamedTuple):
    """How many rows of some kind there are, and where the first few stand."""

    rows: int = 0
    places: tuple[int, ...] = ()

    @staticmethod
    def of(places: Integers) -> Tally:
        return Tally(len(places), tuple(places[:_PLACES_NAMED].tolist()))

    def merged(self, other: Tally) -> Tally:
        return Tally(self.rows + other.rows, tuple(sorted(self.places + other.places)[:_PLACES_NAMED]))

    def where(self, dataset: Dataset) -> str:
        return dataset.place(self.places, self.rows)

    def as_dropped(self, dataset: Dataset) -> Notice:
        text = f"Left out {counted(self.rows, 'row')} with a missing value: {self.where(dataset)}."
        return Notice("rows-dropped", text)


def raise_first_fault(dataset: Dataset, block: Block, counts: Callable[[str, int], bool] = lambda *_: True) -> None:
    """`counts` says whether the cell in a column and row matters."""
    faults = {(row, name): each[row] for name, each in block.faults.items() for row in each if counts(name, row)}
    if not faults:
        return
    row, name = min(faults)
    if any(each.name == name and each.kind == "text" for each in dataset.table().columns):
        advice = " The column holds text, where numbers are needed."
    else:
        advice = _advice_for_top(dataset, block, {row for row, _ in faults}) or _advice_for_missing(faults.values())
    raise DataError(f"{dataset.cell(block, row, name)}: {faults[row, name].complaint}{advice}")


def _advice_for_top(dataset: Dataset, block: Block, rows: Collection[int]) -> str:
    """In a table without a header, faulty rows that all stand at the top may be its header or titles."""
    described = dataset.table().describe(())
    is_at_top = max(rows) == len(rows) - 1 < len(block.places) - 1 and block.places[0] == described.skipped_lines + 1
    if described.header or not is_at_top:
        return ""
    skip = f"--skip {block.places[max(rows)]}"
    if len(rows) > 1:
        return f" If the lines down to {block.places[max(rows)]} are not data, give {skip}."
    return f" If this line is a title, give {skip}; if it names the columns, --header. Otherwise correct it."


def _advice_for_missing(faults: Iterable[Fault]) -> str:
    """--missing is a way out only if a few marks account for every fault."""
    marks = list(dict.fromkeys(fault.could_be_missing for fault in faults))
    if len(marks) > _MARKS_NAMED or not all(mark and len(mark) <= 80 and mark.isprintable() for mark in marks):
        return ""
    flags = " ".join(f"--missing {_in_quotes(mark or '')}" for mark in marks)
    return f" Correct it, or leave such rows out with {flags}."


def _in_quotes(text: str) -> str:
    return shlex.quote(text) if "'" in text else f"'{text}'"
