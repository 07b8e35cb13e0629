"""The results of `solve` and `cond`."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lsqfit.results.base import Input, Notice, Number, Record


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
class System(Record):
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


@dataclass(frozen=True, repr=False)
class SolutionRecord(System):
    x: tuple[Number, ...]
    kind: str
    consistent: bool
    residual_norm: Number
    null_space: tuple[tuple[Number, ...], ...]
    check_error: Number | None
    methods: tuple[Method, ...]
    fractions: tuple[str | None, ...] = field(repr=False)  # x as short fractions, where it is one
    x_digits: tuple[int, ...] = field(repr=False)  # the sure digits of each unknown


@dataclass(frozen=True, repr=False)
class ConditioningRecord(System):
    condition_numbers: dict[str, Number | None]
    matrix_norm: Number
    inverse_norm: Number | None
    scaled_condition_number: Number | None
    singular_values: tuple[Number | None, ...]
    digits_lost: float | None
    inverse: tuple[tuple[Number, ...], ...] | None
    fractions: tuple[tuple[str | None, ...], ...] = field(repr=False)  # of the inverse
