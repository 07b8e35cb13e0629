"""Predictions, forward and inverse, and their tables."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from lsqfit.errors import counted
from lsqfit.results.base import Clock, MadeBy, Notice, plain
from lsqfit.results.fits import Inverse, Prediction
from lsqfit.results.predictions import Annotated, input_clocks
from lsqfit.results.records import cell_columns
from lsqfit.show.calibration import in_percent
from lsqfit.show.layout import Grid, Paragraph, Section, beside_error, date_beside, percent, shown
from lsqfit.show.result import Result, side_by_side

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_DISPLAYED = 200


@dataclass(frozen=True, repr=False, eq=False)
class Predictions(Result):
    """What `predict` gives: arrays by name, as in `result["fit"]`, with NaN where there is no value."""

    at: Mapping[str, NDArray[Any]]  # the inputs; when x is read from y, those that were held
    columns: Mapping[str, NDArray[Any]]
    groups: Mapping[str, NDArray[Any]]
    x: tuple[str, ...]
    y: str
    level: float
    clock: Clock | None
    warnings: tuple[Notice, ...]
    family: str | None = None  # of counts
    made_by: MadeBy | None = None

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def head(self, rows: int) -> Predictions:
        at, columns, groups = (
            {name: values[:rows] for name, values in part.items()} for part in (self.at, self.columns, self.groups)
        )
        return replace(self, at=at, columns=columns, groups=groups)

    @property
    def is_inverse(self) -> bool:
        return "x" in self.columns

    @property
    def predictions(self) -> tuple[Prediction, ...]:
        return () if self.is_inverse else self._answers(Prediction)

    @property
    def inverse(self) -> tuple[Inverse, ...]:
        return self._answers(Inverse) if self.is_inverse else ()

    def dates(self) -> dict[str, list[str | None]]:
        """A column `date` with each x as a date, if an input holds dates."""
        for name, clock in input_clocks(self.clock, self.x).items():
            if not (self.is_inverse and name in self.at):
                return {"date": list(map(clock.date, (self["x"] if self.is_inverse else self.at[name]).tolist()))}
        return {}

    def _answers(self, kind: Any) -> tuple[Any, ...]:
        points = {"at": [dict(zip(self.at, row, strict=True)) for row in _rows(self.at)]} if self.at else {}
        found, nothing = {**self.columns, **self.dates(), **points}, [None] * len(self["extrapolated"])
        return tuple(map(kind._make, _rows({name: found.get(name, nothing) for name in kind._fields})))

    def to_document(self) -> dict[str, Any]:
        entries = plain(self.predictions or self.inverse)
        for entry, key in zip(entries, _rows(self.groups), strict=False):
            entry["group"] = dict(zip(self.groups, key, strict=True))
        others = {name: plain(getattr(self, name)) for name in ("level", "warnings", "made_by")}
        return {"inverse" if self.is_inverse else "predictions": entries, **others}

    def to_sections(self) -> Iterator[Section]:
        head, more = self.head(_MOST_DISPLAYED), len(self["extrapolated"]) - _MOST_DISPLAYED
        entries: Sequence[Prediction | Inverse] = head.predictions or head.inverse
        keys = list(zip(*head.groups.values(), strict=True)) or [()] * len(entries)
        yield [
            answer_grid(list(self.groups), list(zip(keys, entries, strict=True)), _about(self)),
            *missing_interval_note(entries, _about(self)),
        ]
        if more > 0:
            yield [Paragraph(f"... and {counted(more, 'more row')}, which CSV and JSON include.", "dim")]

    def to_columns(self) -> dict[str, Any]:
        return side_by_side(self.groups, self.at, self.columns, self.dates())


def _rows(columns: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    lists = [
        [None if isinstance(value, float) and not math.isfinite(value) else value for value in column]
        for column in (each if isinstance(each, list) else each.tolist() for each in columns.values())
    ]
    return list(zip(*lists, strict=True))


def answer_rows(
    predictions: Sequence[Prediction], inverse: Sequence[Inverse], clock: Clock | None
) -> list[dict[str, Any]]:
    """What --at and --at-y asked for takes the coefficients' place."""

    def figures(answer: Prediction | Inverse) -> dict[str, Any]:
        return {name: value for name, value in plain(answer).items() if name != "at" and (clock or name != "date")}

    answers: list[Prediction | Inverse] = [*predictions, *inverse]
    return [side_by_side(each.at or {}, figures(each)) for each in answers]


class About(NamedTuple):
    y: str
    x: Sequence[str]
    level: float
    clock: Clock | None
    family: str | None


def answer_grid(
    keys: Sequence[str], entries: Sequence[tuple[Sequence[str], Prediction | Inverse]], about: About
) -> Grid:
    """Each entry comes with its cells for the `keys` columns."""
    answers = [each for _, each in entries]
    asked = [*(answers[0].at or ()), *_reading(answers[0], about)] if answers else about.x
    grid = _grid([*keys, *asked], [[*key, *_question(each, about)] for key, each in entries], answers, about)
    first = len(keys) + len(asked)
    spare = [first + 1] if answers and isinstance(answers[0], Prediction) else []  # the standard error
    return grid._replace(keys=first, bound=[first + 1], spare=spare)


def missing_interval_note(entries: Sequence[Prediction | Inverse], about: About) -> Section:
    def lacks_interval(each: Prediction | Inverse) -> bool:
        if isinstance(each, Prediction):
            return each.std_error is not None and each.prediction_low is None
        return each.x is not None and each.low is None and each.high is None

    text = (
        "An interval is left out where the data sets it no limit, or where the new row's σ or weight is unknown. "
        "Give that as a column of the new rows, or fit with a formula for it, such as --sigma '0.02*x'."
    )
    return [Paragraph(text, "dim")] if any(map(lacks_interval, entries)) and not about.family else []


def annotated_section(result: Predictions, block: Annotated, titles: Sequence[str]) -> Section:
    """Rows of a file, with their answers."""
    raw_cells = list(zip(*cell_columns(block.raw_cells), strict=True))
    raw_cells = raw_cells if block.rows is None else [raw_cells[row] for row in block.rows.tolist()]
    about = _about(result)
    entries: Sequence[Prediction | Inverse] = result.predictions or result.inverse
    if "n" in result.columns:
        titles = [*titles, *_reading(entries[0], about)]
        raw_cells = [(*cells, *_reading(each, about).values()) for cells, each in zip(raw_cells, entries, strict=True)]
    return [_grid(titles, raw_cells, entries, about)._replace(wraps=False), *missing_interval_note(entries, about)]


def _reading(entry: Prediction | Inverse, about: About) -> dict[str, str]:
    """The cells for the y that was given, by their titles."""
    if isinstance(entry, Prediction):
        return {}
    if entry.n is None:
        return {about.y: shown(entry.y, 15)}
    return {"n": f"{entry.n:,}", f"mean {about.y}": shown(entry.y), "CV": in_percent(entry.cv)}


def _about(result: Predictions) -> About:
    return About(result.y, result.x, result.level, result.clock, result.family)


def _grid(
    titles: Sequence[str], before: Sequence[Sequence[str]], entries: Sequence[Prediction | Inverse], about: About
) -> Grid:
    """Each answer, after its cells for the `titles`."""
    level, first = percent(about.level), entries[0] if entries else None
    if isinstance(first, Inverse):
        answer, rest = next(name for name in about.x if name not in (first.at or ())), [f"{level} interval"]
    else:
        answer, rest = about.y, ["std error", f"{level} confidence", f"{level} prediction"]
    header = [*titles, f"fitted {answer}" if answer in titles else answer, *rest]
    rows = [[*cells, *_answer(each, about)] for cells, each in zip(before, entries, strict=True)]
    if about.family and all(isinstance(each, Prediction) and each.prediction_low is None for each in entries):
        return Grid(header[:-1], [row[:-1] for row in rows])  # the trials or the exposure of a new row are not given
    if any(marks := list(map(_limit_mark, entries))):
        return Grid([*header, ""], [[*row, mark] for row, mark in zip(rows, marks, strict=True)])
    return Grid(header, rows)


def _limit_mark(entry: Prediction | Inverse) -> str:
    if not isinstance(entry, Inverse) or not entry.below_quantitation_limit:
        return ""
    return "undetected" if entry.below_decision_limit else "unquantified"


def _question(entry: Prediction | Inverse, about: About) -> list[str]:
    clocks = input_clocks(about.clock, about.x)
    cells = [
        value if isinstance(value, str) else (name in clocks and clocks[name].date(value)) or shown(value, 15)
        for name, value in (entry.at or {}).items()
    ]
    return [*cells, *_reading(entry, about).values()]


def _answer(entry: Prediction | Inverse, about: About) -> list[str]:
    mark, clock = " *" if entry.extrapolated else "  ", about.clock
    if isinstance(entry, Inverse):
        clock = clock if entry.date else None
        return [_value(entry.x, _error(entry.low, entry.high), clock) + mark, _interval(entry.low, entry.high, clock)]
    clock = clock if clock and about.y in clock.columns else None
    return [
        _value(entry.fit, entry.std_error, clock) + mark,
        shown(entry.std_error, 3),
        _interval(entry.confidence_low, entry.confidence_high, clock),
        _interval(entry.prediction_low, entry.prediction_high, clock),
    ]


def _value(value: float | None, error: float | None, clock: Clock | None, least: int = 6) -> str:
    """As a date, if there is a clock and the calendar reaches that far."""
    return (clock and date_beside(clock, value, error)) or beside_error(value, error, least)


def _error(low: float | None, high: float | None) -> float | None:
    return None if low is None or high is None else high / 4 - low / 4


def _interval(low: float | None, high: float | None, clock: Clock | None) -> str:
    ends = ["open" if end is None else _value(end, _error(low, high), clock, 4) for end in (low, high)]
    return "-" if low is None and high is None else " to ".join(ends)
