"""The parts of a table, whatever its format: named columns, requests for some of them, and blocks of rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lsqfit.linalg.arrays import Floats, Integers, Mask, Objects, Range, range_of
from lsqfit.results.base import Clock, Notice

MAX_COLUMNS = 10_000
SAMPLE_ROWS = 300  # from which a table's layout and conventions are settled
# Those that stand in a name without brackets. Not any word will do: 't_max' and 'time_of_flight' have no unit.
_TIME_UNITS = r"[mμunp]?s|(?:m?sec|second|min|minute|hr|hour|day|week|month|yr|year)s?|[hd]|utc"

# A margin holds row numbers, row names or settings: it can be asked for, and is never picked by default.
# Other cells, such as raw bytes, cannot be used at all.
Kind: TypeAlias = Literal["number", "date", "text", "empty", "margin", "other"]


class Column(NamedTuple):
    name: str  # unique in its table
    title: str  # as the header has it
    kind: Kind
    aliases: tuple[str, ...] = ()  # from the other rows of a header
    is_index: bool = False  # of a pandas table, which makes it x by default
    needs_exact: bool = False  # its numbers differ mainly in digits that float64 does not have
    is_category: bool = False  # declared as one, so its cells are levels even where they look like numbers

    @property
    def bare_name(self) -> str:
        """In lower case and without its unit: 'time' for 'Time (s)', 'time/min' and 'time_ms'."""
        return re.sub(rf"(?<=.)(?: ?[(\[{{/,].*|(?: in |[ _.-])(?:{_TIME_UNITS}))$", "", loose_name(self.name))


class Request(NamedTuple):
    """Which columns to read, and as what."""

    numbers: tuple[str, ...]
    labels: tuple[str, ...] = ()
    clock: Clock | None = None
    exact: bool = False  # keep the decimal text of the numbers
    raw_cells: bool = False  # keep every cell's text, to write it out again
    row_group: int | None = None  # of a Parquet file, if only one is wanted
    optional: tuple[str, ...] = ()  # read as far as they can be, into `Block.optional`
    levels: tuple[str, ...] = ()  # the numbers that are a category's levels; see `Dataset.with_levels_settled`


class Fault(NamedTuple):
    """What is wrong with a cell."""

    complaint: str
    could_be_missing: str | None = None  # the cell's text, if --missing is a way out


class Cells(NamedTuple):
    """One column as numbers. A missing or faulty cell is NaN."""

    values: Floats
    literals: Objects | None = None
    faults: Mapping[int, Fault] = {}  # by row


class Labels(NamedTuple):
    """One column as text: row i holds values[codes[i]]."""

    codes: Integers
    values: Sequence[str]

    @staticmethod
    def of(cells: Sequence[str]) -> "Labels":
        index: dict[str, int] = {}
        # Fixed-width exports pad with NULs, and an accent can be encoded in two ways.
        texts = (unicodedata.normalize("NFC", cell.replace("\0", "").strip()) for cell in cells)
        return Labels(np.array([index.setdefault(text, len(index)) for text in texts], np.int64), list(index))

    @staticmethod
    def of_numbers(numbers: Floats) -> "Labels":
        """To 15 digits, so that rounding parts no two. A missing number is an empty cell."""
        distinct, places = np.unique(numbers + 0.0, return_inverse=True)  # -0 + 0 is 0
        codes, values = Labels.of([f"{each:.15g}" if each == each else "" for each in distinct.tolist()])
        return Labels(codes[places], values)

    @staticmethod
    def joined(parts: "Sequence[Labels]") -> "Labels":
        index: dict[str, int] = {}
        places = [np.array([index.setdefault(text, len(index)) for text in part.values], np.int64) for part in parts]
        codes = [place[part.codes] for place, part in zip(places, parts, strict=True)]
        return Labels(np.concatenate(codes), list(index))

    def texts(self) -> Objects:
        return np.array(self.values, object)[self.codes]

    def counts(self) -> dict[str, int]:
        """How many rows hold each value."""
        return dict(zip(self.values, np.bincount(self.codes, minlength=len(self.values)).tolist(), strict=True))


class Block(NamedTuple):
    places: Integers  # physical line numbers; a Dataset adds the number of the file
    numbers: Mapping[str, Floats]
    literals: Mapping[str, Objects] = {}
    labels: Mapping[str, Labels] = {}
    faults: Mapping[str, Mapping[int, Fault]] = {}
    raw_cells: bytes = b""  # every cell as it was written, as a CSV record for each row, with decimal points
    notices: tuple[Notice, ...] = ()
    # NaN where a cell is missing or cannot be read. Dates are in seconds since 1970, whatever the request's clock.
    optional: Mapping[str, Floats] = {}
    # Of the numbers as they were read, by the `id` of each array. Holding the array keeps that from being used again.
    ranges: Mapping[int, tuple[Floats, Range]] = {}

    @staticmethod
    def of(
        places: Integers,
        cells: Mapping[str, Cells],
        labels: Mapping[str, Labels],
        optional: Mapping[str, Floats],
        raw_cells: bytes,
    ) -> "Block":
        return Block(
            places,
            {name: column.values for name, column in cells.items()},
            {name: column.literals for name, column in cells.items() if column.literals is not None},
            labels,
            {name: column.faults for name, column in cells.items() if column.faults},
            raw_cells,
            optional=optional,
            ranges={id(column.values): (column.values, range_of(column.values)) for column in cells.values()},
        )

    @staticmethod
    def joined(blocks: "Sequence[Block]") -> "Block":
        """The places, numbers and labels of several blocks, as one."""
        first = blocks[0]
        if len(blocks) == 1:
            return Block(first.places, first.numbers, first.literals, first.labels, optional=first.optional)
        with_text = [name for name in first.literals if all(name in block.literals for block in blocks)]
        return Block(
            np.concatenate([block.places for block in blocks]),
            {name: np.concatenate([block.numbers[name] for block in blocks]) for name in first.numbers},
            {name: np.concatenate([block.literals[name] for block in blocks]) for name in with_text},
            {name: Labels.joined([block.labels[name] for block in blocks]) for name in first.labels},
            optional={name: np.concatenate([block.optional[name] for block in blocks]) for name in first.optional},
        )

    def range_of(self, values: Floats) -> Range:
        """Most checks need no more than this, so for a column that is still as it was read, it is found only once."""
        known, found = self.ranges.get(id(values), (None, None))
        return found if found and known is values else range_of(values)

    def take(self, rows: Mask | Integers | slice) -> "Block":
        return self.mapped(itemgetter(rows))

    def mapped(self, function: Callable[[Any], Any]) -> "Block":
        """With `function` applied to each array that has an entry for each row. The rest is left behind."""
        return Block(
            function(self.places),
            {name: function(values) for name, values in self.numbers.items()},
            {name: function(texts) for name, texts in self.literals.items()},
            {name: Labels(function(labels.codes), labels.values) for name, labels in self.labels.items()},
            optional={name: function(values) for name, values in self.optional.items()},
        )


class Part(NamedTuple):
    """A block that is yet to be read, by whichever thread is free."""

    read: Callable[[], Block]
    done: float | None  # the share of the table that ends with this part, if known


def loose_name(text: str) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def unique_names(titles: Sequence[str]) -> list[str]:
    """An untitled column is c1, c2, ...; a repeated title gets its column's number."""
    names = [title or f"c{number}" for number, title in enumerate(titles, 1)]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]
