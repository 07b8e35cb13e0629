"""How a table writes its numbers and dates: settled once, from the first rows, and then held to."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lsqfit.errors import DataError, quoted
from lsqfit.linalg.arrays import Floats
from lsqfit.options import Reading
from lsqfit.read import dates
from lsqfit.read.numbers import (
    AMBIGUOUS,
    MISSING,
    NumberStyle,
    grammar,
    is_number,
    is_plain,
    is_quantity,
    read_numbers,
    split_unit,
)
from lsqfit.read.table import SAMPLE_ROWS, Cells, Kind, Labels, Request
from lsqfit.results.base import Clock

Samples: TypeAlias = Mapping[str, Sequence[str]]


class Evidence(NamedTuple):
    """What a table's conventions are settled from."""

    samples: Samples  # the first cells of each column
    more: Callable[[], Samples]  # a longer look, for when those settle nothing
    is_whole: bool  # whether the longer look has every row
    has_marks: bool = True  # whether it may have a point or comma that settles the decimal mark
    delimiter: str = ","
    units: Mapping[str, str] = {}  # from a units row


class Conventions:
    def __init__(self, source: str, evidence: Evidence, reading: Reading) -> None:
        self._source, self._evidence, self._reading, self._delimiter = source, evidence, reading, evidence.delimiter
        self._precedent: Conventions | None = None
        self.missing = MISSING | {text.strip() for text in reading.missing}
        self._samples = {name: self._filled(cells) for name, cells in evidence.samples.items()}
        self.kinds = {name: self._kind(name, cells) for name, cells in self._samples.items()}
        self._styles: dict[str, NumberStyle | dates.DateStyle] = {}
        self._half_days: dict[str, dates.Cycle | None] = {}
        self.labelled: dict[str, bool] = {}  # what `has_labels` says of a column, once all its rows have been seen

    def follow(self, first: "Conventions", used: Sequence[str]) -> None:
        """For a later file of a data set: the first settles what this one leaves open, and their units must agree."""
        self._precedent = first
        for name in used:
            if name not in self.kinds or name not in first.kinds or "empty" in (self.kinds[name], first.kinds[name]):
                continue
            ours, theirs = (
                each._evidence.units.get(name) or getattr(each.style(name), "unit", "") for each in (self, first)
            )
            if ours != theirs and ((ours and theirs) or "%" in (ours, theirs)):
                raise DataError(
                    f"Column {quoted(name)} is in {ours or 'plain numbers'} in {self._source}, but in "
                    f"{theirs or 'plain numbers'} in {first._source}. Write both alike."
                )

    def read(self, name: str, cells: Any, request: Request) -> Cells:
        """`cells` are a sequence of text, or an Arrow array."""
        style = self.style(name)
        if isinstance(style, dates.DateStyle) and not (style.is_compact and request.clock is None):
            return dates.read_dates(cells, style, self.missing, self.checked_clock(name, request), exact=request.exact)
        # A model that was fitted to 20210131 as a number predicts from it as one.
        style = style if isinstance(style, NumberStyle) else NumberStyle()
        texts = cells if isinstance(cells, Sequence) else cells.to_pylist()
        return self.without_codes(read_numbers(texts, style, self.missing, exact=request.exact))

    def read_labels(self, name: str, labels: Labels, request: Request) -> Cells:
        """Each distinct cell only once."""
        cells = self.read(name, labels.values, request)
        rows = np.flatnonzero(np.isin(labels.codes, list(cells.faults))).tolist() if cells.faults else []
        literals = None if cells.literals is None else cells.literals[labels.codes]
        return Cells(cells.values[labels.codes], literals, {row: cells.faults[labels.codes[row]] for row in rows})

    def read_optional(self, name: str, cells: Any) -> Floats:
        """As `Block.optional` has them."""
        if name not in self._styles:
            return np.full(len(cells), np.nan)
        return self.read(name, cells, self.optional_request(name)).values

    def optional_request(self, name: str) -> Request:
        return Request((name,), clock=dates.UNIX_TIME._replace(zoned=getattr(self.style(name), "zoned", False)))

    def settle(self, request: Request) -> None:
        """Call this before threads read. An optional column that is text, or can be read two ways, gets no style."""
        for name in (name for name in request.numbers if name in self.kinds):
            self.style(name)
        for name in (name for name in request.optional if self.kinds.get(name, "text") != "text"):
            with suppress(DataError):
                self.style(name)

    def settled_style(self, name: str) -> NumberStyle | dates.DateStyle | None:
        return self._styles.get(name)

    def cycles(self, names: Sequence[str]) -> list[tuple[str, dates.Cycle]]:
        """Of the columns whose dates lack their AM and PM, day, year or century, and so come round again."""
        styles = {name: each for name in names if isinstance(each := self._styles.get(name), dates.DateStyle)}
        found = [(name, cycle) for name, each in styles.items() for cycle in (self._half_days.get(name), each.cycle)]
        return [(name, cycle) for name, cycle in found if cycle]

    def is_utc(self, name: str) -> bool:
        """Whether its times end in Z. An offset of +00:00 may be winter in London."""
        return {cell.strip()[-1] for cell in self._samples.get(name, ())} == {"Z"}

    def without_codes(self, cells: Cells) -> Cells:
        """A numeric --missing code matches by value, so that -999 finds -999.0."""
        if not self._reading.missing:
            return cells
        return cells._replace(values=np.where(np.isin(cells.values, self._codes), np.nan, cells.values))

    @cached_property
    def _codes(self) -> Floats:
        """Each is read as the table's own numbers are, or else with the other decimal mark."""
        own, other = (
            read_numbers(self._reading.missing, NumberStyle(mark, grouped=is_own), MISSING, exact=False).values
            for mark, is_own in ((self.decimal, True), (_other_mark(self.decimal), False))
        )
        return np.where(np.isnan(own), other, own)

    def style(self, name: str) -> NumberStyle | dates.DateStyle:
        if name not in self._styles:
            self._styles[name] = self._date_style(name) if self.kinds[name] == "date" else self._number_style(name)
        return self._styles[name]

    def clock(self, name: str, unit: str) -> Clock:
        style = self.style(name)
        assert isinstance(style, dates.DateStyle)
        ticks, is_read = dates.instants(self._samples[name], style)
        is_known = dates.without_missing(ticks, 1, is_read, dates.missing_seconds(self.missing, style))
        first = int(ticks[is_known if is_known.any() else is_read][0])
        return dates.clock_from(first, unit, zoned=style.zoned, cycle=style.cycle)

    def checked_clock(self, name: str, request: Request) -> Clock:
        style = self.style(name)
        zoned = isinstance(style, dates.DateStyle) and style.zoned
        return dates.fitting_clock(f"{self._source}, column {quoted(name)}", request.clock, zoned=zoned)

    @property
    def decimal(self) -> str:
        # Semicolons are used as separators because the comma is taken.
        return self._evident_decimal or ("," if self._delimiter == ";" else ".")

    def with_points(self, name: str, cells: list[str]) -> list[str]:
        """Cells for our own CSV, in which every number has a decimal point."""
        cells = [cell.strip() for cell in cells]
        if self.decimal == "." or self.kinds[name] != "number":
            return cells
        is_comma_number = grammar(",").fullmatch
        return [cell.replace(".", "").replace(",", ".") if is_comma_number(cell) else cell for cell in cells]

    def holds_names(self, name: str) -> bool:
        """Words, and not numbers in a form that we cannot read, such as 1+2i."""
        return self.kinds.get(name) == "text" and not all(
            re.match(r"[-+(\[]?\.?\d", cell) for cell in self._samples[name]
        )

    def has_labels(self, name: str) -> bool:
        """Whether a column of numbers has to be read as text, if it is a category. The first rows may show that."""
        return self.labelled.get(name, self.are_labels(Counter(self._samples.get(name, ()))))

    def are_labels(self, counts: Mapping[str, int]) -> bool:
        """Whether text among the numbers recurs, as a label does and damage seldom does; or two cells are one number.

        Long ids may be, and so are 1.1 and 1.10. But 4 and 4.0 are one level, since pandas writes the one as the other.
        """
        numbers = {cell: number for cell in counts if is_number(number := split_unit(cell)[0])}
        if words := [count for cell, count in counts.items() if cell not in numbers and cell not in self.missing]:
            return min(words) > 1
        plain = (number for number in numbers.values() if "e" not in number.lower())  # no label has an exponent
        spellings = [*{re.sub(rf"[{self.decimal}]0*$", "", number) for number in plain} - {"-0"}]
        values = read_numbers(spellings, NumberStyle(self.decimal, grouped=True), MISSING, exact=False).values.tolist()
        return len(set(values)) < len(values) or any(abs(value) >= 2**53 for value in values)

    def notes(self, used: Sequence[str]) -> list[str]:
        found = []
        for name in used:
            style = self.style(name)
            if isinstance(style, dates.DateStyle):
                found += [f"dates as {style.format}"] if style.format else []
                continue
            if style.decimal == "," and any("," in cell for cell in self._samples[name]):
                found.append("decimal comma")
            if not style.plain and any(match["mark"] for match in self._matches(self._samples[name])):
                found.append("thousands separators")
            if not style.plain and any(cell.endswith(")") and is_quantity(cell) for cell in self._samples[name]):
                found.append("numbers in brackets are negative")
            if not style.plain and any("±" in cell or "+/-" in cell for cell in self._samples[name]):
                found.append(f"{name} without its ±")
            found += [f"{name} in {style.unit}"] if style.unit else []
        return list(dict.fromkeys(found))

    def _filled(self, cells: Sequence[str]) -> list[str]:
        return [cell for cell in map(str.strip, cells) if cell not in self.missing]

    def _kind(self, name: str, cells: Sequence[str]) -> Kind:
        date_format, fractions = self._reading.date_format, self._reading.matrix
        if not cells:
            return "empty"
        if date_format is not None and all(dates.is_date(cell, date_format) for cell in cells[:20]):
            return "date"
        if date_format is None and not fractions and dates.are_compact_dates(cells, name):
            return "date"
        if is_number(cells[0], fractions=fractions):
            return "number"
        numbers = sum(is_number(cell, fractions=fractions) for cell in cells)
        if not fractions and sum(dates.is_date(cell, date_format) for cell in cells) > numbers:
            return "date"
        return "number" if numbers or (not fractions and _have_units(cells)) else "text"

    def _matches(self, cells: Sequence[str]) -> list[Mapping[str, str]]:
        parts = ((grammar(self.decimal).fullmatch(number), word) for number, word in map(split_unit, cells))
        return [{**match.groupdict(""), "word": word} for match, word in parts if match]

    @cached_property
    def _evident_decimal(self) -> str | None:
        if self._reading.decimal is not None:
            return self._reading.decimal
        numeric = [name for name, kind in self.kinds.items() if kind == "number"]
        cells = [cell for name in numeric for cell in self._samples[name]]
        if self._delimiter == "," and "," not in "".join(cells):
            return "."
        found = evident_decimal(cells)
        if found is None and self._evidence.has_marks:
            more = self._evidence.more()
            found = evident_decimal([cell for name in numeric for cell in self._filled(more[name])])
        if found is None and self._precedent and self._precedent._delimiter == self._delimiter:
            return self._precedent._evident_decimal
        return found

    def _number_style(self, name: str) -> NumberStyle:
        cells, decimal = self._samples[name], self.decimal
        settled = self._evident_decimal is not None or self._delimiter == ","
        if not settled:
            contrary = _other_mark(decimal)
            if doubtful := next((cell for cell in cells if contrary in cell and AMBIGUOUS.fullmatch(cell)), None):
                raise DataError(
                    f"{self._source}, column {quoted(name)}: in {quoted(doubtful)}, '{contrary}' may mark decimals or "
                    "thousands, and no other cell tells which. Give --decimal . or --decimal ,"
                )
        explicit, fractions = self._reading.decimal is not None, self._reading.matrix
        if all(is_plain(cell, decimal) for cell in cells):
            return NumberStyle(decimal, explicit or (settled and decimal not in "".join(cells)), fractions=fractions)
        matches = self._matches(cells)
        with_fraction = [match for match in matches if match["fraction"]]
        grouped = explicit or (settled and (not with_fraction or any(match["mark"] for match in with_fraction)))
        units = Counter(match["before"] + match["after"] + match["word"] for match in matches)
        is_currency = not any(match["word"] or match["after"] == "%" for match in matches)
        unit = max(units, key=lambda each: bool(each) if is_currency else units[each], default="")
        return NumberStyle(decimal, grouped, unit, fractions, plain=False)

    def _date_style(self, name: str) -> dates.DateStyle:
        date_format = self._reading.date_format
        cells = [cell for cell in self._samples[name] if dates.is_date(cell, date_format)] or self._samples[name]
        styles = dates.date_styles(cells, date_format)
        if len(styles) > 1:
            more = [*cells, *self._filled(self._evidence.more()[name])]
            days = re.sub(r"(?<=[ T])\d\d?:[\d:.,]+", "", "\0".join(more)).split("\0")  # one time a day is enough
            cells = [cells[0], *dict(zip(days, more, strict=False)).values()]
            styles = dates.date_styles(cells, date_format)
        earlier = self._precedent and self._precedent.style(name)
        if earlier in styles:
            styles = [style for style in styles if style == earlier]
        place = f"{self._source}, column {quoted(name)}"
        # If 03/03 is all that has been seen, the rows still to come may be 04/03.
        if len(styles) > 1 and not (
            self._evidence.is_whole and len({tuple(dates.instants(cells, each)[0]) for each in styles}) == 1
        ):
            choices = " or ".join(f"--date-format '{style.format}'" for style in styles)
            raise DataError(
                f"{place}: in dates such as {quoted(cells[0])}, nothing tells day from month or year. Give {choices}."
            )
        if not styles or not dates.instants(cells[:SAMPLE_ROWS], styles[0])[1].any():
            raise DataError(
                f"{place}: cannot read {quoted(cells[0])} as a date. Give a --date-format that matches it, "
                "such as '%d/%m/%Y %H:%M'."
            )
        if date_format is None:
            self._half_days[name] = dates.half_day(self._samples[name], styles[0])
        return styles[0]


def _other_mark(decimal: str) -> str:
    return "." if decimal == "," else ","


def _have_units(cells: Sequence[str]) -> bool:
    """Whether most cells are quantities such as 2 mm, or all end in one word. Labels such as 1A and 1B do neither."""
    units = [split_unit(cell)[1] for cell in cells]
    is_one_unit = len(set(units)) == 1 and bool(units[0])
    is_spaced = [" " in cell for cell in cells]
    is_clear = (is_one_unit or spaced or len(unit) != 1 for unit, spaced in zip(units, is_spaced, strict=True))
    quantities = sum(clear and is_quantity(cell) for cell, clear in zip(cells, is_clear, strict=True))
    return 2 * quantities > len(cells) or (is_one_unit and all(is_spaced) and len(set(cells)) > 1)


def evident_decimal(cells: Sequence[str]) -> str | None:
    """The decimal mark that most cells demand, counting those that are a number under only one convention."""
    votes: Counter[str] = Counter()
    for cell in cells:
        if ("." in cell or "," in cell) and not AMBIGUOUS.fullmatch(cell):
            number = cell if cell[-1].isdigit() and cell.isascii() and "/" not in cell else split_unit(cell)[0]
            votes.update(mark for mark in ".," if grammar(mark).fullmatch(number))
            if votes.total() >= 1000:
                break
    return votes.most_common(1)[0][0] if votes else None
