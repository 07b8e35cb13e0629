"""The results of `solve` and `cond`, and their reports."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lsqfit.errors import counted
from lsqfit.results.base import Input, MadeBy, Notice, Number
from lsqfit.show.layout import Facts, Grid, Paragraph, Section, shown
from lsqfit.show.result import Result, columns_of, how_read

_NORMS = {"1": "1-norm", "2": "2-norm", "inf": "∞-norm", "fro": "Frobenius norm"}
_DIGITS = 13
_MOST_VECTORS = 8


class Bounds(NamedTuple):
    """Bounds on ‖δx‖/‖x‖; None where none was asked for, or none holds."""

    b_error: Number | None = None
    a_error: Number | None = None
    residual: Number | None = None


class Method(NamedTuple):
    method: str
    precision: str
    x: tuple[float | None, ...] | None  # None if the method broke down
    correct_digits: float


@dataclass(frozen=True, repr=False)
class System(Result):
    """What both commands report."""

    shape: tuple[int, int]
    columns: tuple[str, ...]
    rank: int
    norm: str
    condition_number: Number | None
    condition_at_least: Number | None  # if the matrix is singular only as far as the rounding lets us tell
    bounds: Bounds
    arithmetic: str
    input: Input
    warnings: tuple[Notice, ...]
    verdict: str  # "fine", "badly scaled", "nearly dependent" or "singular"
    explanation: str
    error_growth: Number | None  # the most that a small relative error in the data is multiplied on its way to x
    sensitive_columns: tuple[str, ...]  # whose unknowns move most; of a singular matrix, those that are free to
    sure_digits: int = field(repr=False)  # how many digits of κ the arithmetic vouches for
    made_by: MadeBy | None = field(default=None, kw_only=True, compare=False)


@dataclass(frozen=True, repr=False)
class Solution(System):
    """What `solve` gives."""

    x: tuple[Number, ...]
    kind: str
    consistent: bool
    residual_norm: Number
    null_space: tuple[tuple[Number, ...], ...]
    check_error: Number | None
    methods: tuple[Method, ...]
    fractions: tuple[str | None, ...] = field(repr=False)  # x as short fractions, where it is one
    x_digits: tuple[int, ...] = field(repr=False)  # the sure digits of each unknown
    residual_digits: int = field(repr=False)

    def to_sections(self) -> Iterator[Section]:
        rows, columns = self.shape
        sizes = f"{counted(rows, 'equation')}, {counted(columns, 'unknown')}; {self.arithmetic} arithmetic."
        yield [Paragraph(_case(self), "bold"), Paragraph(sizes, "dim"), *how_read(self.input)]
        names = [f"x{number}" if name == f"c{number}" else name for number, name in enumerate(self.columns, 1)]
        table = {
            "": names,
            "value": [_sure(value, min(digits, _DIGITS)) for value, digits in zip(self.x, self.x_digits, strict=True)],
        }
        if any(self.fractions):
            table["exactly"] = [fraction or "" for fraction in self.fractions]
        for number, vector in enumerate(self.null_space[:_MOST_VECTORS], 1):
            table[f"null vector {number}" if self.null_space[1:] else "null vector"] = [
                shown(entry, 7) for entry in vector
            ]
        yield [Grid(list(table), list(zip(*table.values(), strict=True)))]
        if len(self.null_space) > _MOST_VECTORS:
            yield [Paragraph(f"--json has all {len(self.null_space):,} null vectors.", "dim")]
        residual = _sure(self.residual_norm, min(7, self.residual_digits)) if self.residual_norm else "0"
        facts = [("rank", f"{self.rank}"), ("residual ‖Ax - b‖", residual)]
        yield [Facts([*facts, (f"condition number, {_NORMS[self.norm]}", _condition(self.condition_number, self))])]
        yield _bounds(self, self.check_error)
        yield [Paragraph(self.explanation)]
        if self.methods:
            count = min(columns, 3)
            lines = [["exact", "", *(shown(value, 10) for value in self.x[:count]), ""]]
            for each in self.methods:
                values = (
                    [shown(value, 10) for value in each.x[:count]] if each.x else ["breaks down", *[""] * (count - 1)]
                )
                lines.append([each.method, each.precision, *values, f"{each.correct_digits:.1f}"])
            yield [Grid(["method", "", *names[:count], "correct digits"], lines, keys=2)]
            if count < columns:
                yield [Paragraph(f"These are the first {count} of {columns:,} unknowns; --json has them all.", "dim")]

    def to_columns(self) -> dict[str, Sequence[Any]]:
        null = {f"null_{number}": vector for number, vector in enumerate(self.null_space, 1)}
        return {"name": self.columns, "x": self.x, **null}


@dataclass(frozen=True, repr=False)
class Conditioning(System):
    """What `cond` gives."""

    condition_numbers: dict[str, Number | None]
    matrix_norm: Number
    inverse_norm: Number | None
    scaled_condition_number: Number | None
    singular_values: tuple[Number | None, ...]
    digits_lost: float | None
    inverse: tuple[tuple[Number, ...], ...] | None
    fractions: tuple[tuple[str | None, ...], ...] = field(repr=False)  # of the inverse

    def to_sections(self) -> Iterator[Section]:
        rows, columns = self.shape
        title = f"Condition number ({_NORMS[self.norm]}): {_condition(self.condition_number, self)}"
        about = f"{rows:,} × {columns:,}, rank {self.rank}; {self.arithmetic} arithmetic."
        yield [Paragraph(title, "bold"), Paragraph(about, "dim"), *how_read(self.input)]
        inverse = "inverse" if rows == columns == self.rank else "pseudo-inverse"
        digits = min(7, self.sure_digits)
        facts = [(f"κ, {_NORMS[name]}", _condition(value, self)) for name, value in self.condition_numbers.items()]
        facts += [
            ("norm of A", shown(self.matrix_norm, 7)),
            (f"norm of its {inverse}", shown(self.inverse_norm, digits)),
        ]
        lost = "all" if self.digits_lost is None or self.digits_lost >= 16 else f"{self.digits_lost:.1f} of 16"
        scaled = "infinite" if self.scaled_condition_number is None else shown(self.scaled_condition_number, digits)
        yield [
            Facts(
                [
                    *facts,
                    ("κ, columns scaled", scaled if self.condition_at_least is None else "-"),
                    ("float64 digits at risk", lost),
                ]
            )
        ]
        values = [shown(value, min(6, digits)) for value in self.singular_values]
        yield [
            Paragraph(
                "Singular values: " + ", ".join(values if len(values) <= 24 else [*values[:8], "...", *values[-8:]])
            )
        ]
        yield _bounds(self, None)
        yield [Paragraph(self.explanation)]
        if self.inverse:
            cells = [
                [fraction or text for fraction, text in zip(fractions, texts, strict=True)]
                for texts, fractions in zip(_inverse_cells(self.inverse, self), self.fractions, strict=True)
            ]
            yield [Paragraph(f"The {inverse}:"), Grid(None, cells, keys=0, wraps=False)]

    def to_columns(self) -> Mapping[str, Sequence[Any]]:
        if self.inverse:
            return {f"c{number}": column for number, column in enumerate(zip(*self.inverse, strict=True), 1)}
        names = ("rank", "norm", "condition_number", "condition_at_least", "matrix_norm", "inverse_norm")
        row = {name: getattr(self, name) for name in (*names, "scaled_condition_number", "digits_lost", "verdict")}
        kinds = {f"condition_{name}": value for name, value in self.condition_numbers.items()}
        bounds = {"b_error_bound": self.bounds.b_error, "a_error_bound": self.bounds.a_error}
        return columns_of([{"rows": self.shape[0], "columns": self.shape[1], **row, **kinds, **bounds}])


def _case(result: Solution) -> str:
    if result.kind == "unique":
        return "The system has exactly one solution."
    if result.kind == "least-squares":
        return "No x meets every equation. This is the least-squares solution."
    free = "any multiple of the null vector" if len(result.null_space) == 1 else "any combination of the null vectors"
    if result.consistent:
        return (
            f"The system is consistent, with many solutions. This is the one of least norm; add {free} for the others."
        )
    return f"The system is inconsistent. This is the least-squares solution of least norm; adding {free} fits as well."


def _sure(value: Number, digits: int) -> str:
    return shown(value, digits) if digits > 0 else "~0"


def _inverse_cells(inverse: Sequence[Sequence[Number]], result: System) -> Iterator[list[str]]:
    """In float64, an entry has fewer sure digits the smaller it is than the others in its row and its column."""
    sizes = [[abs(float(value)) for value in row] for row in inverse]
    largest = list(map(max, zip(*sizes, strict=True)))
    for row, row_sizes in zip(inverse, sizes, strict=True):
        largest_in_row, cells = max(row_sizes), []
        for value, size, largest_in_column in zip(row, row_sizes, largest, strict=True):
            is_rounded = 0 < size < math.inf and result.arithmetic != "exact"
            lost = math.log10(min(largest_in_row, largest_in_column, size * 1e16) / size) if is_rounded else 0
            cells.append(_sure(value, min(10, int(result.sure_digits - lost))))
        yield cells


def _condition(value: Number | None, result: System) -> str:
    if value is not None:
        return f"{value:.{min(10, result.sure_digits)}g}"
    return "infinite" if result.condition_at_least is None else f"at least {result.condition_at_least:.0e}"


def _bounds(result: System, check_error: Number | None) -> Section:
    labels = ("from the error in b", "from the error in A", "of the checked solution")
    rows = [
        [label, f"≤ {shown(value, 5)}"] for label, value in zip(labels, result.bounds, strict=True) if value is not None
    ]
    rows += [["of the checked solution, true", shown(check_error, 5)]] if check_error is not None else []
    return [Grid(["relative error in x", "‖δx‖/‖x‖"], rows)] if rows else []
